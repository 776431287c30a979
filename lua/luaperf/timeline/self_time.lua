--- Works out which zones lie inside which, and from that each zone's depth and self time.
--- The zones are completed in place, because a trace may have millions and a copy of each would be slow.
---
--- - A zone is a named span of time. A track holds the events of one thread or one coroutine.
--- - A zone's self time is the time for which it ran and no zone inside it did.
--- - A suspension is the time from a coroutine's yield to its next resume.
local core = require "luaperf.core"
local segments = require "luaperf.timeline.segments"
local suspensions = require "luaperf.timeline.suspensions"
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

--- Fills in the fields that make each of a track's sorted zones a luaperf.NestedZone.
---@param zones luaperf.NestedZone[]
---@return boolean nested False if it stopped at a zone that overlaps another without being inside it.
local function nest(zones)
  local parent = nil
  local open_by_name = {} -- Counts the zones of each name among `parent` and its ancestors.
  for i = 1, #zones do
    local zone = zones[i]
    local name = zone.name
    local start_ns = zone.start_ns
    local end_ns = zone.end_ns
    -- Leave the zones that have ended. A zone of no duration at its parent's very end is still inside it.
    while parent and parent.end_ns < end_ns do
      if parent.end_ns > start_ns then
        return false
      end
      open_by_name[parent.name] = open_by_name[parent.name] - 1
      parent = parent.parent
    end

    zone.self_ns = end_ns - start_ns
    if parent then
      zone.parent = parent
      zone.level = parent.level + 1
      parent.self_ns = parent.self_ns - (end_ns - start_ns)
    else
      zone.level = 1
    end
    local same_name = open_by_name[name] or 0
    if same_name > 0 then
      zone.recursive = true
    end
    open_by_name[name] = same_name + 1
    parent = zone
  end
  return true
end

--- Returns whether a zone belongs below an earlier one: they share at least half of the shorter of the two.
---@param zone luaperf.Zone
---@param earlier luaperf.Zone
---@return boolean
local function is_below(zone, earlier)
  if zone.end_ns <= earlier.end_ns then
    return true
  end
  local shared_ns = earlier.end_ns - zone.start_ns
  local shorter_ns = math.min(zone.end_ns - zone.start_ns, earlier.end_ns - earlier.start_ns)
  return shared_ns > 0 and shared_ns >= shorter_ns - shared_ns
end

--- Does what `nest` does for zones that overlap, but leaves their self times to be worked out.
---@param zones luaperf.NestedZone[]
local function nest_overlapping(zones)
  local parent = nil
  local outermost_by_name = {}
  for _, zone in ipairs(zones) do
    while parent and not is_below(zone, parent) do
      parent = parent.parent
    end
    zone.parent = parent
    zone.level = parent and parent.level + 1 or 1
    parent = zone

    local outermost = outermost_by_name[zone.name]
    if outermost and M.ends_within(zone, outermost.end_ns) then
      -- A recursive zone adds nothing to the total, so the outermost one must cover all of its time.
      zone.recursive = true
      outermost.end_ns = math.max(outermost.end_ns, zone.end_ns)
    else
      outermost_by_name[zone.name] = zone
    end
  end
end

--- Sorts and nests the zones of one track. Returns false if they overlap, and so still lack self times.
---@param zones luaperf.Zone[]
---@return boolean
local function arrange(zones)
  ---@cast zones luaperf.NestedZone[]
  sort(zones)
  local nested = nest(zones)
  if not nested then
    nest_overlapping(zones)
  end
  return nested
end

--- Joins the zones of a thread and its coroutines, and gives each its share of the thread's time.
---@param own_zones luaperf.Zone[] The zones on the thread's own track, which must be arranged already.
---@param coroutines luaperf.Track[]
---@return luaperf.ThreadZones
local function interleave(own_zones, coroutines)
  local thread = tables.join(own_zones) --[[@as luaperf.ThreadZones]]
  local pieces = tables.join(own_zones)
  local suspensions_by_track = {}
  local own_edges = nil
  for _, track in ipairs(coroutines) do
    local zones, track_suspensions = suspensions.separate(track)
    arrange(zones)
    if not track.has_suspensions then
      own_edges = own_edges or suspensions.edges(own_zones)
      track_suspensions = suspensions.infer(track, track_suspensions, own_edges)
    end
    local track_pieces, in_zones = suspensions.split(zones, track_suspensions)
    tables.append(thread, zones)
    tables.append(pieces, track_pieces)
    suspensions_by_track[track] = in_zones
  end
  if #coroutines > 0 then
    sort(thread)
  end

  local shares = segments.of(pieces)
  for _, zone in ipairs(thread) do
    zone.self_ns = 0
  end
  for i, zone in ipairs(shares.zones) do
    zone.self_ns = zone.self_ns + shares.ends_ns[i] - shares.starts_ns[i]
  end
  thread.segments = shares
  thread.suspensions = suspensions_by_track
  return thread
end

--- Returns the zones of each thread, with those of its coroutines, and with their levels and self times set.
---@param tracks luaperf.Track[]
---@return luaperf.ThreadZones[]
function M.threads(tracks)
  local thread_tracks = {}
  local coroutines_by_thread = {}
  for _, track in ipairs(tracks) do
    local thread = track.thread or track
    if not coroutines_by_thread[thread] then
      coroutines_by_thread[thread] = {}
      table.insert(thread_tracks, thread)
    end
    if track.thread then
      table.insert(coroutines_by_thread[thread], track)
    end
  end

  local threads = {}
  for i, track in ipairs(thread_tracks) do
    -- In a damaged trace, a coroutine's thread may itself be a coroutine. Its zones must not count twice.
    local own_zones = track.thread and {} or track.zones
    local nested = track.nested or arrange(own_zones)
    local coroutines = coroutines_by_thread[track]
    if nested and #coroutines == 0 then
      threads[i] = own_zones
    else
      threads[i] = interleave(own_zones, coroutines)
    end
  end
  return threads
end

return M
