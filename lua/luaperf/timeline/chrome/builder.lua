--- Turns the events of a Chrome trace into tracks of zones and instants, async spans, and values of counters. Any
--- program may have written the events, so any field may be missing or have the wrong type. It runs in the tool.
---
--- An event's field `ph` is a letter for its kind: X is a whole zone, B and E begin and end one, b and e begin
--- and end an async span, C is a counter, I or i is an instant, and M is metadata.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

--- Times are limited to this, so that a start plus a duration fits an integer in ns.
local MAX_MICROSECONDS = 4e15

local type = type

--- A B or an E event, which begins or ends a zone. The builder adds `time_ns` and `order` to the decoded
--- event, because a trace may have millions and a copy of each would be slow.
---@class luaperf.ZoneEdge
---@field ph "B"|"E"
---@field args any
---@field time_ns integer
---@field order integer

--- An async span is a named span of time that need not nest, and that may end on another track than the one
--- on which it began. Its two events have the same process, category, name, id and scope.
---@class luaperf.AsyncSpan
---@field name string
---@field id string
---@field category string?
---@field start_ns integer
---@field end_ns integer
---@field args table? Those of both its events. It has `unfinished` if the span did not end.
---@field track luaperf.Track The track on which it began.
---@field end_track luaperf.Track

--- The beginning or the end of a span.
---@class luaperf.SpanEdge
---@field event table The decoded event.
---@field name string
---@field time_ns integer
---@field track luaperf.Track

---@class luaperf.TracksBuilder
---@field package tracks luaperf.Track[] In the order of their first events.
---@field package by_id table<any, table<any, luaperf.Track>> The tracks by process id and then thread id.
---@field package track_of fun(pid: any, tid: any): luaperf.Track Finds or makes the track with these ids.
---@field package edges table<luaperf.Track, luaperf.ZoneEdge[]> They are paired once all have been read.
---@field package span_edges luaperf.SpanEdge[]
---@field package values luaperf.CounterValue[]
---@field package zone_events integer The number of X, B and E events so far.
---@field package unusable integer The number of events that lack a valid time or duration.
---@field package last_ns integer The latest time of any zone or async span so far.
local Builder = {}
Builder.__index = Builder

--- Converts a time in an event to ns. Returns nil if it is not a number or is out of range.
---@param microseconds any A number, or a string that holds one.
---@return integer?
local function nanoseconds(microseconds)
  if type(microseconds) ~= "number" then
    microseconds = tonumber(microseconds or "")
  end
  if microseconds and microseconds > -MAX_MICROSECONDS and microseconds < MAX_MICROSECONDS then
    -- The fraction is converted apart, because microseconds since 1970 leave a float no room for more digits.
    local whole = microseconds // 1
    local fraction_ns = ((microseconds - whole) * 1000 + 0.5) // 1
    return (whole | 0) * 1000 + (fraction_ns | 0) -- `| 0` makes an integer without a call.
  end
  return nil
end

---@param event table
---@return string
local function name_of(event)
  return type(event.name) == "string" and event.name or "(unnamed)"
end

--- Makes the zone of an X or a B event. The event's CPU time, `tdur`, becomes the argument "task-clock".
---@param event table
---@param track luaperf.Track
---@param order integer
---@param start_ns integer
---@param end_ns integer
---@return luaperf.Zone
local function new_zone(event, track, order, start_ns, end_ns)
  local args = event.args
  if not args or type(args) ~= "table" or not next(args) then
    args = nil
  end
  local cpu_ns = event.tdur and nanoseconds(event.tdur)
  if cpu_ns then
    args = tables.merge({ ["task-clock"] = cpu_ns }, args or {})
  end
  return {
    name = name_of(event),
    start_ns = start_ns,
    end_ns = end_ns,
    args = args,
    track = track,
    order = order,
  }
end

--- Returns a process or thread id as a table key. Ids that are missing, tables or NaN all share one key.
---@param id any
---@return any
local function key_of(id)
  if not id or type(id) == "table" or id ~= id then
    return ""
  end
  return id
end

--- Returns the track with these ids, and makes it if there is none yet.
---@param self luaperf.TracksBuilder
---@param pid any
---@param tid any
---@return luaperf.Track
local function track_of(self, pid, tid)
  local by_id = self.by_id
  local known = by_id[pid] and by_id[pid][tid]
  if known then
    return known
  end
  pid = key_of(pid)
  tid = key_of(tid)
  by_id[pid] = by_id[pid] or {}
  if not by_id[pid][tid] then
    local track = { name = "thread " .. tostring(math.tointeger(tid) or tid), zones = {}, instants = {} }
    by_id[pid][tid] = track
    self.edges[track] = {}
    table.insert(self.tracks, track)
  end
  return by_id[pid][tid]
end

--- Adds an X event, which is a whole zone, or a B or an E event, which is one edge of a zone.
---@param self luaperf.TracksBuilder
---@param event table
---@param whole boolean True for an X event.
local function add_zone_event(self, event, whole)
  local track = track_of(self, event.pid, event.tid)
  local order = self.zone_events + 1
  self.zone_events = order

  local start_ns = nanoseconds(event.ts)
  local duration_ns = 0 ---@type integer?
  if whole then
    duration_ns = nanoseconds(event.dur)
  end
  if not start_ns or not duration_ns or duration_ns < 0 then
    self.unusable = self.unusable + 1
    return
  end

  local end_ns = start_ns + duration_ns
  if whole then
    -- A whole zone is usually written when it ends, after the zones inside it. So its order is reversed.
    local zones = track.zones
    zones[#zones + 1] = new_zone(event, track, -order, start_ns, end_ns)
  else
    local edges = self.edges[track]
    event.order = order
    event.time_ns = start_ns
    edges[#edges + 1] = event
  end
  if end_ns > self.last_ns then
    self.last_ns = end_ns
  end
end

--- Adds a b or an e event.
---@param self luaperf.TracksBuilder
---@param event table
local function add_span_edge(self, event)
  local time_ns = nanoseconds(event.ts)
  if not time_ns then
    self.unusable = self.unusable + 1
    return
  end
  local track = track_of(self, event.pid, event.tid)
  table.insert(self.span_edges, { event = event, name = name_of(event), time_ns = time_ns, track = track })
  self.last_ns = math.max(self.last_ns, time_ns)
end

--- Adds a C event. Each number among its arguments is a counter of its own.
---@param self luaperf.TracksBuilder
---@param event table
local function add_counter_values(self, event)
  local time_ns = nanoseconds(event.ts)
  if not time_ns or type(event.args) ~= "table" then
    return
  end
  local values = self.values
  for key, value in pairs(event.args) do
    if type(value) == "number" and value - value == 0 then -- The subtraction rules out NaN and infinities.
      local name = name_of(event)
      if key ~= "value" then
        name = name .. " " .. key
      end
      values[#values + 1] = { name = name, time_ns = time_ns, value = value }
    end
  end
end

---@param self luaperf.TracksBuilder
---@param event table
local function add_instant(self, event)
  local time_ns = nanoseconds(event.ts)
  if time_ns then
    local track = track_of(self, event.pid, event.tid)
    table.insert(track.instants, { name = name_of(event), time_ns = time_ns })
  end
end

--- Applies a "thread_name" event. For a coroutine's track, luaperf adds the id of its thread as `thread`,
--- and `suspensions` if it recorded them all. A later event for the same track replaces an earlier one.
---@param self luaperf.TracksBuilder
---@param event table
local function name_track(self, event)
  local args = event.args
  if type(args) ~= "table" then
    return
  end
  local track = track_of(self, event.pid, event.tid)
  if type(args.name) == "string" then
    track.name = args.name
  end
  track.has_suspensions = args.suspensions == true
  if args.thread and args.thread ~= event.tid then
    track.thread = track_of(self, event.pid, args.thread)
  else
    track.thread = nil
  end
end

--- Adds a decoded event. Events of the kinds that luaperf does not show are ignored.
---@param event table
function Builder:add(event)
  local kind = event.ph
  if kind == "X" or kind == "B" or kind == "E" then
    add_zone_event(self, event, kind == "X")
  elseif kind == "C" then
    add_counter_values(self, event)
  elseif kind == "I" or kind == "i" then
    add_instant(self, event)
  elseif kind == "b" or kind == "e" then
    add_span_edge(self, event)
  elseif kind == "M" and event.name == "thread_name" then
    name_track(self, event)
  end
end

--- Adds X events straight from the text, for as long as they are simple enough for the fast reader in C.
---@param json string
---@param at integer
---@return integer at The position of the first byte that was not read.
function Builder:add_simple_zones(json, at)
  local after, zone_events, last_ns = core.add_simple_zones(json, at, self.zone_events, self.track_of)
  self.zone_events = zone_events
  self.last_ns = math.max(self.last_ns, last_ns)
  return after
end

---@param span luaperf.Zone|luaperf.AsyncSpan
---@param args any
local function add_args(span, args)
  if type(args) == "table" and next(args) then
    span.args = tables.merge(span.args or {}, args)
  end
end

--- Makes zones of a track's B and E events, which need not have been written in the order of time.
--- A zone that has no E event lasts until `last_ns`, and gets the argument `unfinished`.
---@param track luaperf.Track
---@param edges luaperf.ZoneEdge[]
---@param last_ns integer
---@return integer unpaired The number of E events that have no B event.
local function pair_zone_edges(track, edges, last_ns)
  local open = {}
  local unpaired = 0
  core.sort_by(edges, "time_ns")
  for _, edge in ipairs(edges) do
    if edge.ph == "B" then
      local zone = new_zone(edge, track, edge.order, edge.time_ns, edge.time_ns)
      open[#open + 1] = zone
      table.insert(track.zones, zone)
    elseif #open > 0 then
      local zone = table.remove(open)
      zone.end_ns = edge.time_ns
      add_args(zone, edge.args)
    else
      unpaired = unpaired + 1
    end
  end
  for _, zone in ipairs(open) do
    zone.end_ns = last_ns
    add_args(zone, { unfinished = true })
  end
  return unpaired
end

--- Returns an event's id as text, and the process within which that id is unique.
--- Chrome may give the id as `id2`, which says whether it is `local` to the process or `global`.
---@param event table
---@return string id
---@return any process
local function id_of(event)
  local id = event.id
  local process = event.pid
  if type(event.id2) == "table" and event.id2.global then
    id = event.id2.global
    process = nil
  elseif type(event.id2) == "table" then
    id = event.id2["local"]
  end
  if type(id) == "number" then
    return tostring(math.tointeger(id) or id), process
  end
  return type(id) == "string" and id or "", process
end

--- Returns the spans in the order of their starts. An end belongs to the latest open span that it matches.
--- A span that has no end lasts until `last_ns`, and gets the argument `unfinished`.
---@param edges luaperf.SpanEdge[] They need not be in the order of time. This sorts them.
---@param last_ns integer
---@return luaperf.AsyncSpan[] spans
---@return integer unpaired The number of ends that have no beginning.
local function pair_span_edges(edges, last_ns)
  core.sort_by(edges, "time_ns")
  local spans = {}
  local open_by_key = {}
  local unpaired = 0
  for _, edge in ipairs(edges) do
    local event = edge.event
    local id, process = id_of(event)
    local category = type(event.cat) == "string" and event.cat or nil
    local scope = type(event.scope) == "string" and event.scope or ""
    local key = table.concat({ tostring(process), category or "", edge.name, id, scope }, "\0")
    local open = open_by_key[key] or {}
    if event.ph == "b" then
      local span = {
        name = edge.name,
        id = id,
        category = category,
        start_ns = edge.time_ns,
        end_ns = last_ns,
        track = edge.track,
        end_track = edge.track,
      }
      add_args(span, event.args)
      table.insert(spans, span)
      table.insert(open, span)
    elseif #open > 0 then
      local span = table.remove(open)
      span.end_ns = edge.time_ns
      span.end_track = edge.track
      add_args(span, event.args)
    else
      unpaired = unpaired + 1
    end
    open_by_key[key] = open[1] and open
  end
  for _, open in pairs(open_by_key) do
    for _, span in ipairs(open) do
      add_args(span, { unfinished = true })
    end
  end
  return spans, unpaired
end

--- Returns what was built. Call it once, after the last event.
---@return luaperf.Track[] tracks
---@return luaperf.CounterValue[] values
---@return luaperf.AsyncSpan[] spans
---@return integer unusable The number of events that lack a time, a duration or a beginning.
function Builder:finish()
  local spans, unpaired = pair_span_edges(self.span_edges, self.last_ns)
  local unusable = self.unusable + unpaired
  for _, track in ipairs(self.tracks) do
    unusable = unusable + pair_zone_edges(track, self.edges[track], self.last_ns)
    self.edges[track] = nil
  end
  return self.tracks, self.values, spans, unusable
end

--- Returns an empty builder. Give it events with `add`, and get the result with `finish`.
---@return luaperf.TracksBuilder
function M.new()
  local builder
  builder = setmetatable({
    tracks = {},
    by_id = {},
    track_of = function(pid, tid)
      return track_of(builder, pid, tid)
    end,
    edges = {},
    span_edges = {},
    values = {},
    zone_events = 0,
    unusable = 0,
    last_ns = math.mininteger,
  }, Builder)
  return builder
end

return M
