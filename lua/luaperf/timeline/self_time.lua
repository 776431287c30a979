--- Works out which zone had a thread at each moment, and from that each zone's level and self time. That is
--- simple where zones nest. Where they overlap or were suspended, the thread's time is cut into segments.
--- The zones are completed in place, because a trace may have millions and a copy of each would be slow. It runs in the
--- tool.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

--- A program that rounds starts and durations to microseconds can make a zone outlast its parent by this
--- much.
local ROUNDING_NS = 2000

---@class luaperf.NestedZone: luaperf.Zone
---@field level integer Its depth on its track. A zone that is inside no other has level 1.
---@field self_ns integer Its duration, less the time for which it was suspended or a zone inside it ran.
---@field suspended_ns integer? The time for which its coroutine was suspended in it, if there was any.
---@field recursive boolean? True if it is inside a zone of the same name.
---@field parent luaperf.NestedZone? The zone directly around it on its track.

--- The zones of a thread and its coroutines, in the order of their starts.
--- A thread is interleaved if it has coroutines, or zones that overlap. Only then has it these fields.
---@class luaperf.ThreadZones
---@field [integer] luaperf.NestedZone
---@field segments luaperf.Segments?
---@field suspensions table<luaperf.Track, luaperf.NestedZone[]>? Those of each coroutine, sorted by start.

--- On a coroutine's track, a zone with this name is a suspension: the time from a yield to the next resume.
M.SUSPENSION = "(suspended)"

--- A stint is a stretch of time for which a zone was open and not suspended.
--- A zone that was never suspended is its own stint, and then has no field `zone`.
---@class luaperf.ZoneStint
---@field start_ns integer
---@field end_ns integer
---@field zone luaperf.NestedZone?

--- A segment is a stretch of one zone's self time. A thread's segments are in order, and never overlap.
--- They are kept in three lists, because there may be millions.
---@class luaperf.Segments
---@field starts_ns integer[]
---@field ends_ns integer[]
---@field zones luaperf.NestedZone[]

--- Sorts zones by their starts, with each zone before the zones inside it.
---@param zones luaperf.Zone[]
local function sort(zones)
  core.sort_by(zones, "start_ns", "-end_ns", "order") -- A "-" sorts by that field in descending order.
end

--- Returns whether a zone ends within an earlier one, or outlasts it only by rounding. Rounding explains
--- at most ROUNDING_NS, and only if most of the zone lies inside the earlier one.
---@param zone luaperf.Zone
---@param outer_end_ns integer The end of the earlier zone.
---@return boolean
function M.ends_within(zone, outer_end_ns)
  local beyond_ns = zone.end_ns - outer_end_ns
  return beyond_ns <= 0 or (beyond_ns <= ROUNDING_NS and beyond_ns < outer_end_ns - zone.start_ns)
end

--- Returns whether a zone shares at least half of the shorter of the two with an earlier one that it outlasts.
---@param zone luaperf.Zone
---@param earlier luaperf.Zone
---@return boolean
local function shares_half(zone, earlier)
  local shared_ns = earlier.end_ns - zone.start_ns
  local shorter_ns = math.min(zone.end_ns - zone.start_ns, earlier.end_ns - earlier.start_ns)
  return shared_ns >= shorter_ns - shared_ns
end

--- Sorts the zones of one track, and fills in the fields that make each a luaperf.NestedZone.
---@param zones luaperf.Zone[]
---@return boolean all_nest False if a zone overlaps another without being inside it. The self times are then wrong.
local function nest(zones)
  ---@cast zones luaperf.NestedZone[]
  sort(zones)
  local all_nest = true
  local parent = nil
  local outermost_by_name = {}
  for i = 1, #zones do
    local zone = zones[i]
    local start_ns = zone.start_ns
    local end_ns = zone.end_ns
    -- Leave the zones that have ended. A zone of no duration at its parent's very end is still inside it.
    while parent and parent.end_ns < end_ns do
      if parent.end_ns > start_ns then
        all_nest = false
        if shares_half(zone, parent) then
          break
        end
      end
      parent = parent.parent
    end
    zone.parent = parent
    zone.level = parent and parent.level + 1 or 1
    zone.self_ns = end_ns - start_ns
    if parent then
      parent.self_ns = parent.self_ns - zone.self_ns
    end
    parent = zone

    local outermost = outermost_by_name[zone.name]
    if outermost and start_ns <= outermost.end_ns and M.ends_within(zone, outermost.end_ns) then
      -- A recursive zone adds nothing to the total, so the outermost one must cover all of its time.
      zone.recursive = true
      outermost.end_ns = math.max(outermost.end_ns, end_ns)
    else
      outermost_by_name[zone.name] = zone
    end
  end
  return all_nest
end

--- Returns the times at which some zones start or end, in order.
---@param zones luaperf.Zone[]
---@return integer[]
local function edges_of(zones)
  local times = {}
  for i, zone in ipairs(zones) do
    times[2 * i - 1] = zone.start_ns
    times[2 * i] = zone.end_ns
  end
  table.sort(times)
  return times
end

--- Divides the events on a coroutine's track into its real zones and its suspensions, sorted by start.
---@param track luaperf.Track
---@return luaperf.Zone[] zones
---@return luaperf.Zone[] suspensions
local function separate_suspensions(track)
  local zones = {}
  local suspensions = {}
  for _, zone in ipairs(track.zones) do
    local list = zone.name == M.SUSPENSION and suspensions or zones
    list[#list + 1] = zone
  end
  core.sort_by(suspensions, "start_ns")
  return zones, suspensions
end

--- Returns the recorded suspensions of a track together with those that can be inferred, sorted by start.
--- A coroutine was not running when its thread began or ended a zone. So between two of its own events,
--- the coroutine is taken to have been suspended from the first such moment to the last.
---@param track luaperf.Track
---@param recorded luaperf.Zone[]
---@param thread_edges integer[] The times at which the thread's own zones start or end, in order.
---@return luaperf.Zone[]
local function infer_suspensions(track, recorded, thread_edges)
  local own_times = edges_of(track.zones)
  for _, instant in ipairs(track.instants) do
    table.insert(own_times, instant.time_ns)
  end
  table.sort(own_times)
  local is_recorded = {}
  for _, suspension in ipairs(recorded) do
    is_recorded[suspension.start_ns] = true
  end

  local suspensions = tables.join(recorded)
  for i = 2, #own_times do
    local from_ns = own_times[i - 1]
    local first = tables.lower_bound(thread_edges, function(time_ns)
      return time_ns <= from_ns
    end)
    local after = tables.lower_bound(thread_edges, function(time_ns)
      return time_ns < own_times[i]
    end)
    if first < after and thread_edges[first] < thread_edges[after - 1] and not is_recorded[from_ns] then
      table.insert(suspensions, {
        name = M.SUSPENSION,
        start_ns = thread_edges[first],
        end_ns = thread_edges[after - 1],
        args = { inferred = true },
        track = track,
      })
    end
  end
  core.sort_by(suspensions, "start_ns")
  return suspensions
end

--- Adds the stints of one zone to a list, and sets its `suspended_ns` if it was suspended.
---@param stints luaperf.ZoneStint[]
---@param zone luaperf.NestedZone
---@param suspensions luaperf.NestedZone[]
---@param index integer That of the first suspension that may be in the zone.
local function add_stints(stints, zone, suspensions, index)
  local running_from_ns = zone.start_ns
  local suspended_ns = 0
  while suspensions[index] and suspensions[index].start_ns < zone.end_ns do
    local suspension = suspensions[index]
    local start_ns = math.max(suspension.start_ns, running_from_ns)
    local end_ns = math.min(suspension.end_ns, zone.end_ns)
    if start_ns < end_ns then
      table.insert(stints, { start_ns = running_from_ns, end_ns = start_ns, zone = zone })
      if zone.level >= (suspension.level or 0) then
        suspension.level = zone.level + 1
        suspension.parent = zone
      end
      suspension.self_ns = 0
      suspended_ns = suspended_ns + end_ns - start_ns
      running_from_ns = end_ns
    end
    index = index + 1
  end
  if suspended_ns > 0 then
    zone.suspended_ns = suspended_ns
    stints[#stints + 1] = { start_ns = running_from_ns, end_ns = zone.end_ns, zone = zone }
  else
    stints[#stints + 1] = zone --[[@as luaperf.ZoneStint]]
  end
end

--- Splits a track's zones at its suspensions. Both lists must be sorted by start.
---@param zones luaperf.NestedZone[]
---@param suspensions luaperf.NestedZone[]
---@return luaperf.ZoneStint[] stints Those of an outer zone come before those of the zones inside it.
---@return luaperf.NestedZone[] in_zones The suspensions that interrupted a zone, each with a level below it.
local function split_at_suspensions(zones, suspensions)
  local stints = {}
  local first = 1
  for _, zone in ipairs(zones) do
    while suspensions[first] and suspensions[first].end_ns <= zone.start_ns do
      first = first + 1
    end
    add_stints(stints, zone, suspensions, first)
  end
  local in_zones = {}
  for _, suspension in ipairs(suspensions) do
    if suspension.level then
      table.insert(in_zones, suspension)
    end
  end
  return stints, in_zones
end

--- Returns whether the stint with index `a` belongs above that with index `b` in a binary heap. The shortest
--- is on top, and of equal ones the last added.
---@param lengths integer[]
---@param a integer
---@param b integer
---@return boolean
local function is_above(lengths, a, b)
  return lengths[a] < lengths[b] or (lengths[a] == lengths[b] and a > b)
end

--- Adds a stint to the heap.
---@param heap integer[] The indexes of stints.
---@param lengths integer[] The length of each stint.
---@param index integer
local function push(heap, lengths, index)
  local at = #heap + 1
  while at > 1 and lengths[heap[at // 2]] >= lengths[index] do
    heap[at] = heap[at // 2]
    at = at // 2
  end
  heap[at] = index
end

--- Removes the top of the heap.
---@param heap integer[]
---@param lengths integer[]
local function pop(heap, lengths)
  local size = #heap - 1
  local moved = heap[size + 1]
  heap[size + 1] = nil
  local at = 1
  while 2 * at <= size do
    local child = 2 * at
    if child < size and is_above(lengths, heap[child + 1], heap[child]) then
      child = child + 1
    end
    if is_above(lengths, moved, heap[child]) then
      break
    end
    heap[at] = heap[child]
    at = child
  end
  if size > 0 then
    heap[at] = moved
  end
end

--- Returns the segments of some stints, which it sorts. Each moment goes to the zone with the shortest stint at
--- that moment. Where stints nest, that is the innermost, so the result is the ordinary self time.
---@param stints luaperf.ZoneStint[] Of two with the same times, the inner one must come later.
---@return luaperf.Segments
function M.segments_of(stints)
  core.sort_by(stints, "start_ns")
  local starts_ns = {}
  local ends_ns = {}
  local zones = {}
  local count = 0
  local heap = {} -- It has the stints that have started. One that has ended stays until it gets to the top.
  local lengths = {}
  local now_ns = math.mininteger
  -- Each turn shares out the time until the next stint starts. One more turn shares out the rest.
  for index = 1, #stints + 1 do
    local next_stint = stints[index]
    local next_start_ns = next_stint and next_stint.start_ns or math.maxinteger
    while heap[1] and now_ns < next_start_ns do
      local stint = stints[heap[1]]
      local end_ns = stint.end_ns
      if end_ns <= next_start_ns then
        pop(heap, lengths)
      else
        end_ns = next_start_ns
      end
      if end_ns > now_ns then
        count = count + 1
        starts_ns[count] = now_ns
        ends_ns[count] = end_ns
        zones[count] = stint.zone or stint
        now_ns = end_ns
      end
    end
    if next_stint then
      now_ns = next_start_ns
      lengths[index] = next_stint.end_ns - next_start_ns
      push(heap, lengths, index)
    end
  end
  return { starts_ns = starts_ns, ends_ns = ends_ns, zones = zones }
end

--- Joins the zones of a thread and its coroutines, and gives each its share of the thread's time.
---@param own_zones luaperf.Zone[] The zones on the thread's own track, which must be nested already.
---@param coroutines luaperf.Track[]
---@return luaperf.ThreadZones
local function interleave(own_zones, coroutines)
  local thread = tables.join(own_zones) --[[@as luaperf.ThreadZones]]
  local stints = tables.join(own_zones)
  local suspensions_by_track = {}
  local own_edges = nil
  for _, track in ipairs(coroutines) do
    local zones, track_suspensions = separate_suspensions(track)
    nest(zones)
    if not track.has_suspensions then
      own_edges = own_edges or edges_of(own_zones)
      track_suspensions = infer_suspensions(track, track_suspensions, own_edges)
    end
    local track_stints, in_zones = split_at_suspensions(zones, track_suspensions)
    tables.append(thread, zones)
    tables.append(stints, track_stints)
    suspensions_by_track[track] = in_zones
  end
  if #coroutines > 0 then
    sort(thread)
  end

  local segments = M.segments_of(stints)
  for _, zone in ipairs(thread) do
    zone.self_ns = 0
  end
  for i, zone in ipairs(segments.zones) do
    zone.self_ns = zone.self_ns + segments.ends_ns[i] - segments.starts_ns[i]
  end
  thread.segments = segments
  thread.suspensions = suspensions_by_track
  return thread
end

--- Returns the zones of each thread, with those of its coroutines, and with their levels and self times set.
---@param tracks luaperf.Track[]
---@return luaperf.ThreadZones[]
function M.threads(tracks)
  local families = tables.group(tracks, function(track)
    return track.thread or track
  end)
  local _, coroutines_of = tables.group(tracks, function(track)
    return track.thread
  end)
  local threads = {}
  for i, family in ipairs(families) do
    local track = family[1].thread or family[1]
    -- In a damaged trace, a coroutine's thread may itself be a coroutine. Its zones must not count twice.
    local own_zones = track.thread and {} or track.zones
    local all_nest = track.nested or nest(own_zones)
    local is_plain = all_nest and not coroutines_of[track]
    threads[i] = is_plain and own_zones or interleave(own_zones, coroutines_of[track] or {})
  end
  return threads
end

return M
