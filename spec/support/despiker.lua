-- A reader that shares nothing with ours, and fails on whatever Despiker would abort on or misread.
local M = {}

local function number(payload, at, count)
  local value = 0
  for i = 0, count - 1 do
    assert(payload:byte(at + i), "a chunk ends inside an event")
    assert(payload:byte(at + i) >= 0x80, "a group without its top bit")
    value = value + (payload:byte(at + i) - 0x80 << 7 * i)
  end
  return value, at + count
end

local function name_at(payload, at)
  assert(payload:byte(at) == 3, "no name follows")
  local name, after = string.unpack("s1", payload, at + 1)
  assert(#name > 0 and not name:find("\0", 1, true), "a bad name")
  return name, after
end

local function read_chunk(thread, payload)
  local at, clock, open = 1, 0, thread.open
  thread.chunks = thread.chunks + 1
  assert(thread.chunks <= 216000, "too many chunks")
  assert(thread.chunks == 1 or payload:byte() == 0, "a later chunk lacks its checkpoint")
  while at <= #payload do
    local first = payload:byte(at)
    local gap
    local kind, top = first % 32, open[#open]
    gap, at = number(payload, at + 1, first // 32)
    clock = clock + gap
    if first == 0 then
      clock, at = number(payload, at, 8)
    elseif kind == 1 then
      local zone = { start = clock, level = #open + 1, variables = {} }
      zone.name, at = name_at(payload, at)
      table.insert(top or thread, zone)
      table.insert(thread.zones, zone)
      open[#open + 1] = zone
      assert(#open <= 640, "too deep")
    elseif kind == 2 then
      assert(table.remove(open), "an end without a start").finish = clock
    else
      assert(kind == 4, "an unknown or stray event")
      assert(assert(top, "a variable outside any zone").start < clock, "a variable at its zone's start")
      local format, bits = ({ ">i4", ">I4", ">f" })[payload:byte(at)], number(payload, at + 1, 5)
      local name
      name, at = name_at(payload, at + 6)
      top.variables[name] = format:unpack(string.pack("<I4", bits))
    end
    assert(clock >= thread.clock, "time goes backwards")
    thread.clock = clock
  end
end

-- Returns the threads from 1. Each is a list of its top zones, which are lists of theirs, and has `frames`.
function M.read(bytes, name, level)
  local threads, at = {}, 1
  while at <= #bytes do
    local index, payload
    index, payload, at = string.unpack("=I4s4", bytes, at)
    assert(index <= #threads and index < 1024, "thread indexes are not dense")
    threads[index + 1] = threads[index + 1] or { zones = {}, open = {}, chunks = 0, clock = 0, frames = {} }
    read_chunk(threads[index + 1], payload)
  end
  for _, thread in ipairs(threads) do
    for _, zone in ipairs(thread.zones) do
      local named = name == false or zone.name == (name or "frame")
      thread.frames[#thread.frames + 1] = zone.finish
          and named
          and (level or zone.level) == zone.level
          and zone
        or nil
    end
  end
  return threads
end

-- "a(b c) d"
function M.shape(zones)
  local parts = {}
  for i, zone in ipairs(zones) do
    parts[i] = zone.name .. (zone[1] and "(" .. M.shape(zone) .. ")" or "")
  end
  return table.concat(parts, " ")
end

return M
