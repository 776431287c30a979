--- Reads a stream in Despiker's format, piece by piece as it comes. docs/formats.md has the layout.
local tables = require "luaperf.util.tables"

local M = {}

local CHECKPOINT, ZONE_START, ZONE_END, INFO, VARIABLE = 0, 1, 2, 3, 4
local TICK_NS, MAX_TICKS, MAX_THREADS, MAX_DEPTH = 100, 1 << 55, 1024, 640
local VALUE_FORMATS = { ">i4", ">I4", ">f" }

--- A frame that stays open holds back no more zones than this.
local MAX_HELD = 200000

--- A variable is also an argument of the zone that it is in, up to this many in a row.
local MAX_ARGS = 100

local byte, sub = string.byte, string.sub

---@class luaperf.StreamThread: luaperf.Track
---@field zones luaperf.NestedZone[] In the order of their starts; one that is open has no end.
---@field now integer In ticks.
---@field top luaperf.NestedZone? The innermost open zone.
---@field open table<string, integer> How many of the open zones have each name.
---@field variables integer Since a zone last ended.
---@field unnamed table? The zone or variable that the next Info names.
---@field taken luaperf.Track What `take` gives out, the same table each time.

---@class luaperf.Decoder
---@field fault string? Where and why the reading stopped.
---@field package threads luaperf.StreamThread[] In the order of their first chunks.
---@field package by_index table<integer, luaperf.StreamThread>
---@field package values table[]
---@field package rest string Bytes that are not a whole header or event yet.
---@field package offset integer Of the first of those.
---@field package left integer Bytes of the present chunk that are still to come.
---@field package thread luaperf.StreamThread? Of the present chunk; nil if that is skipped.
---@field package fresh boolean? Nothing of the present chunk has been read.
---@field package skipped integer? The offset of the first chunk that was.
local Decoder = {}
Decoder.__index = Decoder

---@param bytes string
---@param at integer
---@param count integer
---@return integer? value Nil if a byte is not a group.
local function groups(bytes, at, count)
  local value = 0
  for i = at + count - 1, at, -1 do
    local group = byte(bytes, i)
    if group < 128 then
      return nil
    end
    value = value << 7 | group - 128
  end
  return value
end

---@param thread luaperf.StreamThread
---@param end_ns integer
local function end_zone(thread, end_ns)
  local open, zone = thread.open, thread.top --[[@as luaperf.NestedZone]]
  local parent, duration_ns = zone.parent, end_ns - zone.start_ns
  zone.end_ns, zone.self_ns, thread.top = end_ns, zone.self_ns + duration_ns, parent
  open[zone.name] = open[zone.name] and open[zone.name] > 1 and open[zone.name] - 1 or nil
  if parent then
    parent.self_ns = parent.self_ns - duration_ns
  end
end

---@param self luaperf.Decoder
---@param thread luaperf.StreamThread
---@param name string
local function give_name(self, thread, name)
  local item, top = thread.unnamed, thread.top
  if item and item == top then
    local same = thread.open[name] or 0
    item.name, item.recursive, thread.open[name] = name, same > 0 or nil, same + 1
  elseif item and item.value - item.value == 0 then
    item.name, self.values[#self.values + 1] = name, item
    thread.variables = thread.variables + 1
    if top and (top.args or {})[name] or top and thread.variables <= MAX_ARGS then
      top.args = top.args or {}
      top.args[name] = item.value
    end
  end
  thread.unnamed = nil
end

--- Reads the whole events from `at` to `last`.
---@param self luaperf.Decoder
---@param bytes string
---@param at integer
---@param last integer
---@return integer at The first byte that is not read.
---@return string? fault
local function read_events(self, bytes, at, last)
  local thread = self.thread --[[@as luaperf.StreamThread]]
  local zones, now = thread.zones, self.fresh and 0 or thread.now
  while at <= last do
    local first = byte(bytes, at)
    local id, body = first & 31, at + 1 + (first >> 5)
    local after = id == INFO and body + 1 + (byte(bytes, body) or 0)
      or body + (id == CHECKPOINT and 8 or id == VARIABLE and 6 or 0)
    if id > VARIABLE then
      return at, ("there is no kind of event %d"):format(id)
    elseif after > last + 1 then
      break
    end
    local gap = first < 32 and 0 or groups(bytes, at + 1, first >> 5)
    now = gap and (id == CHECKPOINT and groups(bytes, body, 8) or id ~= CHECKPOINT and now + gap) or -1
    if now < thread.now or now > MAX_TICKS then
      return at, now >= 0 and now < thread.now and "the time goes backwards" or "the time is not valid"
    end
    local top = thread.top
    if id == INFO then
      give_name(self, thread, sub(bytes, body + 1, after - 1))
    elseif id == ZONE_START then
      local level = top and top.level + 1 or 1
      if level > MAX_DEPTH then
        return at, ("zones are more than %d deep"):format(MAX_DEPTH)
      end
      local zone = {
        name = "(unnamed)",
        start_ns = now * TICK_NS,
        level = level,
        self_ns = 0,
        track = thread.taken,
        parent = top,
      }
      zones[#zones + 1], thread.top, thread.unnamed = zone, zone, zone
    elseif id == ZONE_END then
      if not top then
        return at, "a zone ends that never began"
      end
      thread.unnamed, thread.variables = nil, 0
      end_zone(thread, now * TICK_NS)
    elseif id == VARIABLE then
      local format, bits = VALUE_FORMATS[byte(bytes, body)], groups(bytes, body + 1, 5)
      if not (format and bits) then
        return at, "a variable is not valid"
      end
      thread.unnamed = { time_ns = now * TICK_NS, value = format:unpack(("<I4"):pack(bits & 0xffffffff)) + 0 }
    end
    at, thread.now, self.fresh = after, now, false
  end
  return at
end

---@param self luaperf.Decoder
---@param bytes string
---@param at integer
local function begin_chunk(self, bytes, at)
  local index, size = ("=I4I4"):unpack(bytes, at)
  if index >= MAX_THREADS then
    self.skipped = self.skipped or self.offset + at - 1
  elseif size > 0 and not self.by_index[index] then
    local taken = { name = "thread " .. index, zones = {}, instants = {}, nested = true }
    self.by_index[index] =
      tables.merge(taken, { zones = {}, now = 0, open = {}, variables = 0, taken = taken })
    table.insert(self.threads, self.by_index[index])
  end
  self.thread, self.left, self.fresh = self.by_index[index], size, true
end

--- After a fault, all else is ignored.
---@param bytes string
function Decoder:feed(bytes)
  local at, fault = 1, nil
  bytes = self.fault and "" or self.rest .. bytes
  while not fault and at <= #bytes and (self.left > 0 or at + 7 <= #bytes) do
    if self.left == 0 then
      begin_chunk(self, bytes, at)
      at = at + 8
    end
    local from, last = at, math.min(at + self.left - 1, #bytes)
    at = last + 1
    if self.thread then
      at, fault = read_events(self, bytes, from, last)
    end
    self.left = self.left - (at - from)
    if at <= last and not fault and at + self.left - 1 > #bytes then
      break
    end
    fault = fault or at <= last and "an event runs past the end of its chunk" or nil
  end
  self.rest, self.offset = sub(bytes, at), self.offset + at - 1
  self.fault = self.fault or fault and ("the stream is corrupt at offset %d: %s"):format(self.offset, fault)
end

--- There is no more: zones that are still open end at their thread's last event.
function Decoder:finish()
  if not self.fault and (self.rest ~= "" or self.left > 0) then
    self.fault = ("the stream is cut off at offset %d"):format(self.offset + #self.rest)
  end
  for _, thread in ipairs(self.threads) do
    while thread.top do
      thread.top.args = tables.merge(thread.top.args or {}, { unfinished = true })
      end_zone(thread, thread.now * TICK_NS)
    end
  end
end

--- The zones that have ended since the last time, and the variables. The tracks are the same tables each time.
---@param holds? fun(zone: luaperf.NestedZone): boolean Whether an open zone keeps back those inside it.
---@return luaperf.Trace
function Decoder:take(holds)
  local trace = { tracks = {}, values = self.values, own = {}, warnings = {} }
  for i, thread in ipairs(self.threads) do
    local ended, kept, held = {}, {}, false
    for place, zone in ipairs(thread.zones) do
      held = held or not zone.end_ns and holds ~= nil and #thread.zones - place < MAX_HELD and holds(zone)
      local list = (held or not zone.end_ns) and kept or ended
      list[#list + 1] = zone
    end
    trace.tracks[i], thread.taken.zones, thread.zones = thread.taken, ended, kept
  end
  self.values = {}
  trace.warnings[1] = self.skipped
    and ("chunks of threads beyond 1023 are left out, the first at offset %d"):format(self.skipped)
  trace.warnings[#trace.warnings + 1] = self.fault and self.fault .. "; this is what came before"
  return trace
end

---@return luaperf.Decoder
function M.decoder()
  return setmetatable({ threads = {}, by_index = {}, values = {}, rest = "", offset = 0, left = 0 }, Decoder)
end

--- A stream has no magic number, but no text starts with a number below 1024 in 32 bits.
---@param bytes string At least 4, if there are that many.
---@return boolean
function M.recognises(bytes)
  return #bytes >= 4 and ("=I4"):unpack(bytes) < MAX_THREADS
end

---@param bytes string
---@return luaperf.Trace
function M.parse(bytes)
  local decoder = M.decoder()
  decoder:feed(bytes)
  decoder:finish()
  return decoder:take()
end

return M
