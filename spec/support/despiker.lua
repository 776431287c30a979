-- Reads a stream for the tests. It shares no code with luaperf's own reader, and it is strict: it raises an
-- error for whatever Despiker would abort on or misread. docs/reference/formats.md has the layout of a stream.
local M = {}

local CHECKPOINT = 0
local ZONE_START = 1
local ZONE_END = 2
local NAME = 3
local VARIABLE = 4

local VALUE_FORMATS = { ">i4", ">I4", ">f" }

-- These are Despiker's limits.
local MAX_THREADS = 1024
local MAX_CHUNKS = 216000
local MAX_DEPTH = 640

-- Returns a number that is stored in `count` groups of 7 bits, and the position after it.
local function read_number(payload, at, count)
  local value = 0
  for i = 0, count - 1 do
    local group = assert(payload:byte(at + i), "a chunk ends inside an event")
    assert(group >= 0x80, "a group lacks its top bit")
    value = value + ((group - 0x80) << (7 * i))
  end
  return value, at + count
end

-- Returns the name that must follow a zone's start or a variable, and the position after it.
local function read_name(payload, at)
  assert(payload:byte(at) == NAME, "no name follows")
  local name, after = string.unpack("s1", payload, at + 1)
  assert(#name > 0 and not name:find("\0", 1, true), "a name is empty or has a NUL")
  return name, after
end

-- Opens a zone, and returns the position after its name.
local function start_zone(thread, ticks, payload, at)
  local name, after = read_name(payload, at)
  local zone = { name = name, start = ticks, level = #thread.open + 1, variables = {} }
  local parent = thread.open[#thread.open] or thread
  table.insert(parent, zone)
  table.insert(thread.zones, zone)
  table.insert(thread.open, zone)
  assert(#thread.open <= MAX_DEPTH, "zones are too deep")
  return after
end

-- Sets a variable of the innermost open zone, and returns the position after its name.
local function read_variable(thread, ticks, payload, at)
  local zone = assert(thread.open[#thread.open], "a variable is outside any zone")
  assert(zone.start < ticks, "a variable is at its zone's start")
  local format = VALUE_FORMATS[payload:byte(at)]
  local bits, name_at = read_number(payload, at + 1, 5)
  local name, after = read_name(payload, name_at)
  zone.variables[name] = format:unpack(string.pack("<I4", bits))
  return after
end

local function read_chunk(thread, payload)
  thread.chunks = thread.chunks + 1
  assert(thread.chunks <= MAX_CHUNKS, "there are too many chunks")
  assert(thread.chunks == 1 or payload:byte() == CHECKPOINT, "a later chunk lacks its checkpoint")
  local at = 1
  local ticks = 0
  while at <= #payload do
    local first = payload:byte(at)
    local kind = first % 32
    local gap
    gap, at = read_number(payload, at + 1, first // 32)
    ticks = ticks + gap
    if first == CHECKPOINT then -- The whole byte is compared, because a checkpoint must not have a gap.
      ticks, at = read_number(payload, at, 8)
    elseif kind == ZONE_START then
      at = start_zone(thread, ticks, payload, at)
    elseif kind == ZONE_END then
      local zone = assert(table.remove(thread.open), "a zone ends without a start")
      zone.finish = ticks
    else
      assert(kind == VARIABLE, "an event is unknown or out of place")
      at = read_variable(thread, ticks, payload, at)
    end
    assert(ticks >= thread.ticks, "time goes backwards")
    thread.ticks = ticks
  end
end

local function find_frames(zones, name, level)
  local frames = {}
  for _, zone in ipairs(zones) do
    local has_name = name == false or zone.name == (name or "frame")
    local has_level = not level or zone.level == level
    if zone.finish and has_name and has_level then
      table.insert(frames, zone)
    end
  end
  return frames
end

-- Returns a list of the threads. A thread is a list of its outermost zones, and a zone is a list of those
-- directly inside it. A thread also has all its `zones`, those still `open`, its `frames`, and a count of
-- its `chunks`. Times are in ticks.
-- Frames are the ended zones that have this `name` ("frame" by default, or any for false) and this `level`
-- (any by default).
function M.read(bytes, name, level)
  local threads = {}
  local at = 1
  while at <= #bytes do
    local index, payload, after = string.unpack("=I4s4", bytes, at)
    assert(index <= #threads and index < MAX_THREADS, "thread indexes are not dense")
    if index == #threads then
      table.insert(threads, { zones = {}, open = {}, chunks = 0, ticks = 0 })
    end
    read_chunk(threads[index + 1], payload)
    at = after
  end
  for _, thread in ipairs(threads) do
    thread.frames = find_frames(thread.zones, name, level)
  end
  return threads
end

-- Describes how zones nest. In "a(b c) d", the zones b and c are inside a, and d follows a.
function M.shape(zones)
  local parts = {}
  for _, zone in ipairs(zones) do
    if #zone > 0 then
      table.insert(parts, ("%s(%s)"):format(zone.name, M.shape(zone)))
    else
      table.insert(parts, zone.name)
    end
  end
  return table.concat(parts, " ")
end

return M
