--- Reads the zones of a Chrome trace, ours or another program's: an array or an object, with B and E
--- or X events, whole or cut off at the end.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local tables = require "luaperf.util.tables"

local M = {}

local PIECE_BYTES = 1 << 12

local type = type

---@class luaperf.Zone
---@field name string
---@field start_ns integer
---@field end_ns integer
---@field args table?
---@field track luaperf.Track
---@field order integer Among zones with the same start and end, the lower is outside.

---@class luaperf.Track
---@field name string
---@field zones luaperf.Zone[]
---@field marks table[]? Its B and E events.
---@field instants { name: string, time_ns: integer }[]
---@field nested boolean? Its zones are in order, and have the fields of a luaperf.NestedZone.
---@field host luaperf.Track? For a coroutine's, its thread's.

---@class luaperf.Trace
---@field tracks luaperf.Track[]
---@field values { name: string, time_ns: integer, value: number }[] Of counters.
---@field own table What luaperf put in the metadata; empty for another program's.
---@field warnings string[]

--- The end of the object that starts at `start`; nil if it is cut off.
---@param json string
---@param start integer
---@return integer?
local function object_end(json, start)
  local depth, at = 0, start
  repeat
    local found, _, mark = json:find('([{}"])', at)
    while found and mark ~= "{" and mark ~= "}" do
      local from = found + (mark == "\\" and 2 or 1)
      found, _, mark = json:find('(["\\])', from)
      if mark == '"' then
        break
      end
    end
    if not found then
      return nil
    end
    depth, at = depth + (mark == "{" and 1 or mark == "}" and -1 or 0), found + 1
  until depth == 0
  return at - 1
end

--- Many events in one call, which is much quicker than finding the end of each. The cut is a guess.
---@param json string
---@param start integer
---@param decode fun(json: string): any
---@return table[]? events Nil if the guess was wrong.
---@return integer finish
local function decode_piece(json, start, decode)
  local finish = json:find("}[ \t\r\n]*,[ \t\r\n]*{", start + PIECE_BYTES)
  local valid, events = pcall(decode, finish and "[" .. json:sub(start, finish) .. "]" or "")
  for i = 1, valid and #events or 0 do
    valid = valid and type(events[i]) == "table"
  end
  return valid and events or nil, finish or #json
end

--- Calls `visit` with each event of the array whose items start at `at`.
---@param json string
---@param at integer
---@param decode fun(json: string): any
---@param visit fun(event: table)
---@param skip fun(json: string, at: integer): integer Takes the events that need no decoding.
---@return integer? after The array; nil if it is cut off.
local function each_event(json, at, decode, visit, skip)
  local singly_until = 0
  while true do
    local start = json:find("[^ \t\r\n,]", skip(json, at))
    if not start or json:byte(start) == 93 then
      return start and start + 1
    elseif json:byte(start) ~= 123 then
      errors.fail("byte %d: expected an event, found %s", start, check.show(json:sub(start, start + 19)))
    end
    local events, finish
    if start > singly_until then
      events, singly_until = decode_piece(json, start, decode)
    end
    finish = events and singly_until or object_end(json, start)
    if not finish then
      return nil
    elseif not events then
      local valid, event = pcall(decode, json:sub(start, finish))
      events = { valid and event or errors.fail("the event at byte %d is not valid JSON (%s)", start, event) }
    end
    for i = 1, #events do
      visit(events[i])
    end
    at = finish + 1
  end
end

---@param microseconds any
---@return integer? ns
local function nanoseconds(microseconds)
  local value = type(microseconds) == "number" and microseconds or tonumber(microseconds or "")
  if value and value > -4e15 and value < 4e15 then
    -- In two parts, because microseconds since 1970 leave a float no room for more digits.
    local whole = value // 1
    return (whole | 0) * 1000 + (((value - whole) * 1000 + 0.5) // 1 | 0)
  end
end

---@param event table
---@return string
local function name_of(event)
  return type(event.name) == "string" and event.name or "(unnamed)"
end

---@param event table
---@param track luaperf.Track
---@param order integer
---@param start_ns integer
---@param end_ns integer
---@return luaperf.Zone
local function new_zone(event, track, order, start_ns, end_ns)
  local args, cpu_ns = event.args, event.tdur and nanoseconds(event.tdur)
  args = args and type(args) == "table" and next(args) and args or nil
  args = cpu_ns and tables.merge({ ["task-clock"] = cpu_ns }, args or {}) or args
  return {
    name = name_of(event),
    start_ns = start_ns,
    end_ns = end_ns,
    args = args,
    track = track,
    order = order,
  }
end

--- Pairs a track's B and E events, which need not have been written in the order of time.
---@param track luaperf.Track
---@param last_ns integer
---@return integer unpaired
local function pair_marks(track, last_ns)
  local open, unpaired = {}, 0
  core.sort_by(track.marks, "ns")
  for _, event in ipairs(track.marks) do
    local zone = event.ph == "E" and table.remove(open)
    if event.ph == "B" then
      open[#open + 1] = new_zone(event, track, event.order, event.ns, event.ns)
      table.insert(track.zones, open[#open])
    elseif zone then
      zone.end_ns = event.ns
      zone.args = type(event.args) == "table" and tables.merge(zone.args or {}, event.args) or zone.args
    else
      unpaired = unpaired + 1
    end
  end
  for _, zone in ipairs(open) do
    zone.end_ns, zone.args = last_ns, tables.merge(zone.args or {}, { unfinished = true })
  end
  track.marks = {}
  return unpaired
end

--- Each number among the arguments is a counter of its own.
---@param event table
---@param values table[]
local function add_values(event, values)
  local time_ns = nanoseconds(event.ts)
  for key, value in pairs(time_ns and type(event.args) == "table" and event.args or {}) do
    if type(value) == "number" and value - value == 0 then
      local name = name_of(event) .. (key == "value" and "" or " " .. key)
      values[#values + 1] = { name = name, time_ns = time_ns, value = value }
    end
  end
end

--- Collects events into a trace.
---@param trace luaperf.Trace
---@return fun(event: table) add
---@return fun(json: string, at: integer): integer add_plain
---@return fun(): integer finish Returns how many events were unusable.
local function collector(trace)
  local tracks, by_id, count, unusable, last_ns = trace.tracks, {}, 0, 0, math.mininteger
  local function track_of(pid, tid)
    local known = by_id[pid] and by_id[pid][tid]
    if known then
      return known
    end
    pid, tid =
      type(pid) ~= "table" and pid == pid and pid or "", type(tid) ~= "table" and tid == tid and tid or ""
    by_id[pid] = by_id[pid] or {}
    if not by_id[pid][tid] then
      tracks[#tracks + 1] =
        { name = "thread " .. tostring(math.tointeger(tid) or tid), zones = {}, marks = {}, instants = {} }
      by_id[pid][tid] = tracks[#tracks]
    end
    return by_id[pid][tid]
  end
  local function add(event)
    local phase = event.ph
    if phase == "X" or phase == "B" or phase == "E" then
      local track, duration_ns = track_of(event.pid, event.tid), phase ~= "X" and 0 or nanoseconds(event.dur)
      local start_ns = nanoseconds(event.ts)
      count = count + 1
      if not (start_ns and duration_ns and duration_ns >= 0) then
        unusable = unusable + 1
        return
      elseif phase == "X" then
        -- A whole zone is usually written when it ends, after those inside it.
        track.zones[#track.zones + 1] = new_zone(event, track, -count, start_ns, start_ns + duration_ns)
      else
        track.marks[#track.marks + 1], event.order, event.ns = event, count, start_ns
      end
      last_ns = start_ns + duration_ns > last_ns and start_ns + duration_ns or last_ns
    elseif phase == "C" then
      add_values(event, trace.values)
    elseif (phase == "I" or phase == "i") and nanoseconds(event.ts) then
      local instant = { name = name_of(event), time_ns = nanoseconds(event.ts) }
      table.insert(track_of(event.pid, event.tid).instants, instant)
    elseif phase == "M" and event.name == "thread_name" and type(event.args) == "table" then
      local track, args = track_of(event.pid, event.tid), event.args
      track.name = type(args.name) == "string" and args.name or track.name
      track.host = args.thread ~= event.tid and args.thread and track_of(event.pid, args.thread) or nil
    end
  end
  local function add_plain(json, at)
    local until_ns
    at, count, until_ns = core.add_plain_zones(json, at, count, track_of)
    last_ns = math.max(last_ns, until_ns)
    return at
  end
  return add,
    add_plain,
    function()
      for _, track in ipairs(tracks) do
        unusable = unusable + pair_marks(track, last_ns)
      end
      return unusable
    end
end

--- Raises if it is not a trace.
---@param json string
---@return luaperf.Trace
function M.parse(json)
  local decode = require("luaperf.util.json").decoder()
  local array = json:match("^[ \t\r\n]*%[()[ \t\r\n]*[{%]]") or json:match("^[ \t\r\n]*%[()[ \t\r\n]*$")
  local start = array
    or json:match('"traceEvents"[ \t\r\n]*:[ \t\r\n]*%[()')
    or json:match("\n%[()[ \t\r\n]*{")
  if not start then
    errors.fail(
      json:find("[^ \t\r\n]") and "not a Chrome trace: it is no array of events, and has no 'traceEvents'"
        or "the file is empty"
    )
  end
  local trace = { tracks = {}, values = {}, own = {}, warnings = {} }
  local add, add_plain, finish = collector(trace)
  local after = each_event(json, start, decode, add, add_plain)
  local unusable = finish()
  local tail = after and json:match("^[ \t\r\n]*,.*", after) or ""
  local _, rest =
    pcall(decode, "{" .. tail:sub((tail:find(",") or 0) + 1, object_end("{" .. tail:sub(2), 1) or 0))
  local metadata = type(rest) == "table" and type(rest.metadata) == "table" and rest.metadata.luaperf
  trace.own = type(metadata) == "table" and metadata or {}
  if type(trace.own.format) == "number" and trace.own.format > format_version.CURRENT then
    errors.fail("a newer luaperf wrote it; upgrade luaperf")
  end
  trace.warnings[1] = not after and "the file is cut off; this is what it has" or nil
  trace.warnings[#trace.warnings + 1] = unusable > 0
      and ("%d events lack a time, a duration or a beginning, and are left out"):format(unusable)
    or nil
  return trace
end

return M
