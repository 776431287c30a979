--- Reads the zones of a Chrome trace, ours or another program's: an array or an object, with B and E
--- or X events, whole or cut off at the end.
local check = require "luaperf.util.check"
local system = require "luaperf.util.system"
local text = require "luaperf.util.text"

local M = {}

local MAX_BYTES = 1 << 30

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
---@field marks table[] Its B and E events.
---@field host luaperf.Track? For a coroutine's, its thread's.

---@class luaperf.Trace
---@field tracks luaperf.Track[]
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

--- Calls `visit` with each event of the array whose items start at `at`.
---@param json string
---@param at integer
---@param decode fun(json: string): any
---@param visit fun(event: table)
---@return integer? after The array; nil if it is cut off.
local function each_event(json, at, decode, visit)
  local by_line = true
  while true do
    local start = json:find("[^ \t\r\n,]", at)
    if not start or json:byte(start) == 93 then
      return start and start + 1
    elseif json:byte(start) ~= 123 then
      check.fail("byte %d: expected an event, found %s", start, check.show(json:sub(start, start + 19)))
    end
    -- Most writers put an event on a line, and finding that is much quicker.
    local line = by_line and json:match("^[^\n]*}", start)
    local valid, event = pcall(decode, line or "")
    local finish = valid and start + #line - 1 or object_end(json, start)
    if not finish then
      return nil
    elseif not valid then
      by_line, valid, event = false, pcall(decode, json:sub(start, finish))
    end
    if not valid then
      check.fail("the event at byte %d is not valid JSON (%s)", start, event)
    end
    visit(event)
    at = finish + 1
  end
end

---@param microseconds any
---@return integer? ns
local function nanoseconds(microseconds)
  local value = tonumber(microseconds)
  if value and math.abs(value) < 4e15 then
    -- In two parts, because microseconds since 1970 leave a float no room for more digits.
    return math.floor(value) * 1000 + math.floor(value % 1 * 1000 + 0.5)
  end
end

---@param event table
---@param track luaperf.Track
---@param order integer
---@return luaperf.Zone
local function new_zone(event, track, order)
  local args, cpu_ns =
    type(event.args) == "table" and next(event.args) and event.args or nil, nanoseconds(event.tdur)
  args = cpu_ns and check.merge({ ["task-clock"] = cpu_ns }, args or {}) or args
  local name = type(event.name) == "string" and event.name or "(unnamed)"
  return { name = name, start_ns = event.ns, end_ns = event.ns, args = args, track = track, order = order }
end

--- Pairs a track's B and E events, which need not have been written in the order of time.
---@param track luaperf.Track
---@param last_ns integer
---@return integer unpaired
local function pair_marks(track, last_ns)
  local open, unpaired = {}, 0
  table.sort(track.marks, function(a, b)
    return a.ns < b.ns or a.ns == b.ns and a.order < b.order
  end)
  for _, event in ipairs(track.marks) do
    local zone = event.ph == "E" and table.remove(open)
    if event.ph == "B" then
      open[#open + 1] = new_zone(event, track, event.order)
      table.insert(track.zones, open[#open])
    elseif zone then
      zone.end_ns = event.ns
      zone.args = type(event.args) == "table" and check.merge(zone.args or {}, event.args) or zone.args
    else
      unpaired = unpaired + 1
    end
  end
  for _, zone in ipairs(open) do
    zone.end_ns, zone.args = last_ns, check.merge(zone.args or {}, { unfinished = true })
  end
  track.marks = {}
  return unpaired
end

--- Collects events into tracks.
---@return fun(event: table) add
---@return fun(): luaperf.Track[], integer finish The tracks, and how many events were unusable.
local function collector()
  local tracks, by_id, count, unusable, last_ns = {}, {}, 0, 0, math.mininteger
  local function track_of(pid, tid)
    pid, tid =
      type(pid) ~= "table" and pid == pid and pid or "", type(tid) ~= "table" and tid == tid and tid or ""
    by_id[pid] = by_id[pid] or {}
    if not by_id[pid][tid] then
      tracks[#tracks + 1] =
        { name = "thread " .. tostring(math.tointeger(tid) or tid), zones = {}, marks = {} }
      by_id[pid][tid] = tracks[#tracks]
    end
    return by_id[pid][tid]
  end
  local function add(event)
    local phase, args = event.ph, type(event.args) == "table" and event.args or {}
    if phase == "M" and event.name == "thread_name" and type(args.name) == "string" then
      local track = track_of(event.pid, event.tid)
      track.name, track.host =
        args.name, args.thread ~= event.tid and args.thread and track_of(event.pid, args.thread) or nil
    elseif phase == "X" or phase == "B" or phase == "E" then
      local track, duration_ns = track_of(event.pid, event.tid), phase ~= "X" and 0 or nanoseconds(event.dur)
      count, event.ns = count + 1, nanoseconds(event.ts)
      if not (event.ns and duration_ns and duration_ns >= 0) then
        unusable = unusable + 1
        return
      elseif phase == "X" then
        -- A whole zone is usually written when it ends, after those inside it.
        track.zones[#track.zones + 1] = new_zone(event, track, -count)
        track.zones[#track.zones].end_ns = event.ns + duration_ns
      else
        track.marks[#track.marks + 1], event.order = event, count
      end
      last_ns = math.max(last_ns, event.ns + duration_ns)
    end
  end
  return add,
    function()
      for _, track in ipairs(tracks) do
        unusable = unusable + pair_marks(track, last_ns)
      end
      return tracks, unusable
    end
end

--- Raises if it is not a trace.
---@param json string
---@return luaperf.Trace
function M.parse(json)
  local cjson = require("cjson").new()
  cjson.decode_max_depth(100)
  local array = json:match("^[ \t\r\n]*%[()[ \t\r\n]*[{%]]") or json:match("^[ \t\r\n]*%[()[ \t\r\n]*$")
  local start = array
    or json:match('"traceEvents"[ \t\r\n]*:[ \t\r\n]*%[()')
    or json:match("\n%[()[ \t\r\n]*{")
  if not start then
    check.fail(
      json:find("[^ \t\r\n]") and "not a Chrome trace: it is no array of events, and has no 'traceEvents'"
        or "the file is empty"
    )
  end
  local add, finish = collector()
  local after = each_event(json, start, cjson.decode, add)
  local tracks, unusable = finish()
  local _, rest = pcall(cjson.decode, "{" .. (after and json:match("^[ \t\r\n]*,(.*})", after) or "}"))
  local metadata = type(rest) == "table" and type(rest.metadata) == "table" and rest.metadata.luaperf
  local trace = { tracks = tracks, own = type(metadata) == "table" and metadata or {}, warnings = {} }
  if type(trace.own.format) == "number" and trace.own.format > 1 then
    check.fail("a newer luaperf wrote it; upgrade luaperf")
  end
  trace.warnings[1] = not after and "the file is cut off; this is what it has" or nil
  trace.warnings[#trace.warnings + 1] = unusable > 0
      and ("%d events lack a time, a duration or a beginning, and are left out"):format(unusable)
    or nil
  return trace
end

--- Raises, naming the file and the cause.
---@param path string
---@return luaperf.Trace
function M.read(path)
  local valid, result = pcall(M.parse, text.from_file(check.must(system.read(path, MAX_BYTES))))
  return valid and result or check.fail("%s: %s", path, result)
end

return M
