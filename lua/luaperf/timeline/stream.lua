--- Decodes a stream in Despiker's binary format, piece by piece as it arrives. A stream is a series of chunks, each
--- with events of one thread. docs/reference/formats.md has the layout. It runs in the tool.
---
--- A variable is a named number at one moment, such as a counter's value. A tick is the format's unit of time.
--- A checkpoint is an event that gives the time in full, whereas the others give the ticks since the last event.
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- These are the kinds of event. A name belongs to the zone or the variable just before it.
local CHECKPOINT <const> = 0
local ZONE_START <const> = 1
local ZONE_END <const> = 2
local NAME <const> = 3
local VARIABLE <const> = 4

local HEADER_BYTES <const> = 8
local TICK_NS <const> = 100
local MAX_TICKS <const> = 1 << 55 -- Up to this, a time in ns fits in an integer.
local MAX_THREADS <const> = 1024
local MAX_DEPTH <const> = 640

--- A variable's type byte chooses one of these formats of string.unpack: signed, unsigned or float.
local VALUE_FORMATS = { ">i4", ">I4", ">f" }

--- A variable also becomes an argument of the zone that it is in. Only this many in a row become new ones.
local MAX_ARGS <const> = 100

--- A tracer with a budget gives each frame that it keeps these two variables. They are not plotted.
local FRAME_NUMBER <const> = "frame-number"
local FRAME_BUDGET <const> = "frame-budget"

local byte = string.byte
local sub = string.sub

--- The decoder's state for one thread.
---@class luaperf.StreamThread
---@field track luaperf.Track `take` returns this same table each time, with other zones in it.
---@field zones luaperf.NestedZone[] The zones not yet taken, sorted by start. Open ones have no end.
---@field ticks integer The time of the thread's last event.
---@field innermost luaperf.NestedZone? The innermost open zone.
---@field open_by_name table<string, integer> How many of the open zones have each name.
---@field variables integer The number of variables since a zone last ended.
---@field unnamed table? The zone or the variable that is waiting for its name.

---@class luaperf.Decoder
---@field problem string? Says where and why the decoding stopped, if it did.
---@field package threads luaperf.StreamThread[] In the order of their first chunks.
---@field package by_index table<integer, luaperf.StreamThread>
---@field package values luaperf.CounterValue[] The variables not yet taken.
---@field package metadata table What the stream has said about its tracer, as a Chrome trace would say it.
---@field package pending string Bytes that do not make a whole header or event yet.
---@field package offset integer The offset of `pending` in the stream.
---@field package chunk_left integer The number of bytes of the current chunk that are not decoded yet.
---@field package chunk_thread luaperf.StreamThread? It is nil if the current chunk is skipped.
---@field package at_chunk_start boolean? True until the first event of the current chunk is decoded.
---@field package skipped_offset integer? The offset of the first chunk that was skipped.
local Decoder = {}
Decoder.__index = Decoder

--- Reads a number that is stored 7 bits to a byte, the lowest bits first.
---@param bytes string
---@param at integer
---@param count integer The number of bytes.
---@return integer? value Nil if one of the bytes lacks its top bit, which all must have.
local function read_number(bytes, at, count)
  local value = 0
  for i = at + count - 1, at, -1 do
    local group = byte(bytes, i)
    if group < 128 then
      return nil
    end
    value = (value << 7) | (group - 128)
  end
  return value
end

--- Reads a variable's type byte and its 32 bits. Returns nil if they are not valid.
---@param bytes string
---@param at integer
---@return number?
local function read_value(bytes, at)
  local format = VALUE_FORMATS[byte(bytes, at)]
  local bits = read_number(bytes, at + 1, 5)
  if not format or not bits then
    return nil
  end
  -- The stream has the value's four bytes reversed, so they are packed in one order and read in the other.
  local value = format:unpack(("<I4"):pack(bits & 0xffffffff))
  return value
end

--- Ends the thread's innermost open zone.
---@param thread luaperf.StreamThread
---@param end_ns integer
local function end_zone(thread, end_ns)
  local zone = thread.innermost --[[@as luaperf.NestedZone]]
  local parent = zone.parent
  local duration_ns = end_ns - zone.start_ns
  zone.end_ns = end_ns
  zone.self_ns = zone.self_ns + duration_ns
  if parent then
    parent.self_ns = parent.self_ns - duration_ns
  end
  thread.innermost = parent

  -- A count of 0 is removed, so that a long stream with ever new names does not fill the table.
  local open_by_name = thread.open_by_name
  local same_name = open_by_name[zone.name] or 0
  open_by_name[zone.name] = same_name > 1 and same_name - 1 or nil
end

--- Records a variable once it has its name, also as an argument of the zone that it is in.
---@param self luaperf.Decoder
---@param thread luaperf.StreamThread
---@param variable luaperf.CounterValue
local function add_variable(self, thread, variable)
  local zone = thread.innermost
  if variable.name == FRAME_BUDGET and zone then
    self.metadata.frame = zone.name
    self.metadata.budget_ns = variable.value
    return
  elseif variable.name == FRAME_NUMBER and zone then
    zone.args = zone.args or {}
    zone.args[FRAME_NUMBER] = variable.value
    return
  end
  self.values[#self.values + 1] = variable
  thread.variables = thread.variables + 1
  if not zone then
    return
  end
  local replaces_argument = zone.args and zone.args[variable.name]
  if replaces_argument or thread.variables <= MAX_ARGS then
    zone.args = zone.args or {}
    zone.args[variable.name] = variable.value
  end
end

--- Gives a name to the zone or the variable that is waiting for one.
---@param self luaperf.Decoder
---@param thread luaperf.StreamThread
---@param name string
local function give_name(self, thread, name)
  local item = thread.unnamed
  if not item then
    return
  end
  thread.unnamed = nil
  item.name = name
  if item == thread.innermost then
    local same_name = thread.open_by_name[name] or 0
    thread.open_by_name[name] = same_name + 1
    if same_name > 0 then
      item.recursive = true
    end
  elseif item.value - item.value == 0 then -- The subtraction rules out NaN and infinities.
    add_variable(self, thread, item)
  end
end

--- Decodes the events of the current chunk that lie wholly between `at` and `last`.
--- This is the decoder's inner loop, so the common steps are written out rather than called.
---@param self luaperf.Decoder
---@param bytes string
---@param at integer
---@param last integer
---@return integer at The position of the first byte that was not decoded.
---@return string? problem What is wrong with the event at that position, if anything is.
local function read_events(self, bytes, at, last)
  local thread = self.chunk_thread --[[@as luaperf.StreamThread]]
  local zones = thread.zones
  local ticks = self.at_chunk_start and 0 or thread.ticks ---@type integer?
  while at <= last do
    -- An event is a byte with its kind, then the ticks since the last event, then a body.
    -- The first byte has the kind in its low 5 bits, and the size of the ticks in its high 3.
    local first = byte(bytes, at)
    local kind = first & 31
    local gap_bytes = first >> 5
    local body = at + 1 + gap_bytes
    local after = body
    if kind == NAME then
      after = body + 1 + (byte(bytes, body) or 0) -- A byte with the length, and then the text.
    elseif kind == CHECKPOINT then
      after = body + 8 -- The time, 7 bits to a byte.
    elseif kind == VARIABLE then
      after = body + 6 -- A type byte, and then 32 bits at 7 to a byte.
    elseif kind > VARIABLE then
      return at, ("there is no kind of event %d"):format(kind)
    end
    if after > last + 1 then
      break
    end

    if gap_bytes == 1 then
      local group = byte(bytes, at + 1)
      ticks = group >= 128 and ticks + group - 128 or nil
    elseif gap_bytes > 1 then
      local gap = read_number(bytes, at + 1, gap_bytes)
      ticks = gap and ticks + gap
    end
    if kind == CHECKPOINT and ticks then
      ticks = read_number(bytes, body, 8)
    end
    if not ticks or ticks > MAX_TICKS then
      return at, "the time is not valid"
    elseif ticks < thread.ticks then
      return at, "the time goes backwards"
    end

    if kind == NAME then
      give_name(self, thread, sub(bytes, body + 1, after - 1))
    elseif kind == ZONE_START then
      local parent = thread.innermost
      local level = parent and parent.level + 1 or 1
      if level > MAX_DEPTH then
        return at, ("zones are more than %d deep"):format(MAX_DEPTH)
      end
      local zone = {
        name = "(unnamed)",
        start_ns = ticks * TICK_NS,
        level = level,
        self_ns = 0,
        track = thread.track,
        parent = parent,
      }
      zones[#zones + 1] = zone
      thread.innermost = zone
      thread.unnamed = zone
    elseif kind == ZONE_END then
      if not thread.innermost then
        return at, "a zone ends that never began"
      end
      thread.unnamed = nil
      thread.variables = 0
      end_zone(thread, ticks * TICK_NS)
    elseif kind == VARIABLE then
      local value = read_value(bytes, body)
      if not value then
        return at, "a variable is not valid"
      end
      thread.unnamed = { time_ns = ticks * TICK_NS, value = value + 0 } -- Adding 0 turns -0.0 into 0.0.
    end
    thread.ticks = ticks
    self.at_chunk_start = false
    at = after
  end
  return at
end

--- Reads a chunk's header, and makes the state of its thread if this is the thread's first chunk.
---@param self luaperf.Decoder
---@param bytes string
---@param at integer
local function begin_chunk(self, bytes, at)
  local index, size = ("=I4I4"):unpack(bytes, at)
  if index >= MAX_THREADS then
    self.skipped_offset = self.skipped_offset or self.offset + at - 1
  elseif size > 0 and not self.by_index[index] then
    local track = { name = "thread " .. index, zones = {}, instants = {}, nested = true }
    local thread = { track = track, zones = {}, ticks = 0, open_by_name = {}, variables = 0 }
    self.by_index[index] = thread
    table.insert(self.threads, thread)
  end
  self.chunk_thread = self.by_index[index]
  self.chunk_left = size
  self.at_chunk_start = true
end

--- Decodes as many headers and events as are whole.
---@param self luaperf.Decoder
---@param bytes string
---@return integer at The position of the first byte that was not decoded.
---@return string? problem What is wrong at that position, if anything is.
local function read_chunks(self, bytes)
  local at = 1
  while at <= #bytes do
    if self.chunk_left == 0 then
      if at + HEADER_BYTES - 1 > #bytes then
        break
      end
      begin_chunk(self, bytes, at)
      at = at + HEADER_BYTES
    end

    local chunk_end = at + self.chunk_left - 1
    local last = math.min(chunk_end, #bytes)
    local problem
    if self.chunk_thread then
      at, problem = read_events(self, bytes, at, last)
    else
      at = last + 1
    end
    self.chunk_left = chunk_end - at + 1

    if problem or chunk_end > #bytes then
      return at, problem
    elseif self.chunk_left > 0 then
      return at, "an event runs past the end of its chunk"
    end
  end
  return at
end

--- Decodes the next bytes of the stream, which may be split anywhere. After a problem, it ignores them.
---@param bytes string
function Decoder:feed(bytes)
  if self.problem then
    return
  end
  bytes = self.pending .. bytes
  local at, problem = read_chunks(self, bytes)
  self.pending = sub(bytes, at)
  self.offset = self.offset + at - 1
  if problem then
    self.problem = ("the stream is corrupt at offset %d: %s"):format(self.offset, problem)
  end
end

--- Ends the stream. An open zone ends at its thread's last event, and gets the argument `unfinished`.
function Decoder:finish()
  local is_cut_off = self.pending ~= "" or self.chunk_left > 0
  if is_cut_off and not self.problem then
    self.problem = ("the stream is cut off at offset %d"):format(self.offset + #self.pending)
  end
  for _, thread in ipairs(self.threads) do
    while thread.innermost do
      local zone = thread.innermost --[[@as luaperf.NestedZone]]
      zone.args = tables.merge(zone.args or {}, { unfinished = true })
      end_zone(thread, thread.ticks * TICK_NS)
    end
  end
end

--- Divides a thread's zones into those that can be taken now and those that must wait.
---@param zones luaperf.NestedZone[]
---@param holds_back? fun(zone: luaperf.NestedZone): boolean
---@param most_held? integer
---@return luaperf.NestedZone[] ready
---@return luaperf.NestedZone[] waiting
local function divide_zones(zones, holds_back, most_held)
  local ready = {}
  local waiting = {}
  for i = 1, #zones do
    local zone = zones[i]
    if zone.end_ns then
      ready[#ready + 1] = zone
    elseif holds_back and #zones - i < most_held and holds_back(zone) then
      -- The zone is still open, so all the later ones are inside it.
      if #ready == 0 then
        return ready, zones
      end
      table.move(zones, i, #zones, #waiting + 1, waiting)
      break
    else
      waiting[#waiting + 1] = zone
    end
  end
  return ready, waiting
end

--- Returns a trace of the zones that have ended and the variables that have come since the last call.
--- A thread's track is the same table in each of these traces, so it can serve as a key.
---@param holds_back? fun(zone: luaperf.NestedZone): boolean Whether an open zone's children wait for it.
---@param most_held? integer With `holds_back`: they no longer wait once there are this many.
---@return luaperf.Trace
function Decoder:take(holds_back, most_held)
  local tracks = {}
  for i, thread in ipairs(self.threads) do
    thread.track.zones, thread.zones = divide_zones(thread.zones, holds_back, most_held)
    tracks[i] = thread.track
  end
  local values = self.values
  self.values = {}

  local found = {}
  if self.skipped_offset then
    table.insert(
      found,
      warnings.new("threads_left_out", { last = MAX_THREADS - 1, offset = self.skipped_offset })
    )
  end
  if self.problem then
    table.insert(found, warnings.new("stream_broken", { problem = self.problem }))
  end
  return {
    tracks = tracks,
    values = values,
    spans = {},
    metadata = self.metadata,
    warnings = warnings.texts(found),
  }
end

--- Returns a decoder for a new stream. Give it bytes with `feed`, and get the result with `take`.
---@return luaperf.Decoder
function M.decoder()
  local decoder = { threads = {}, by_index = {}, values = {}, pending = "", offset = 0, chunk_left = 0 }
  decoder.metadata = { from_stream = true }
  return setmetatable(decoder, Decoder)
end

--- `recognises` needs this many bytes to decide.
M.RECOGNISE_BYTES = 4

--- Returns whether some bytes are the start of a stream. A stream has no magic number, but it starts with
--- a thread's index in 32 bits, and no text starts with such a small number.
---@param bytes string
---@return boolean
function M.recognises(bytes)
  return #bytes >= M.RECOGNISE_BYTES and ("=I4"):unpack(bytes) < MAX_THREADS
end

return M
