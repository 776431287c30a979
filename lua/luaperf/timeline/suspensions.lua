--- Finds when the zones of a coroutine were suspended, and splits them into the pieces in which they ran.
---
--- A zone is a named span of time. A track holds the events of one thread or one coroutine. The edges of a
--- zone are its start and its end.
local bisect = require "luaperf.timeline.bisect"
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

--- On a coroutine's track, a zone with this name is a suspension: the time from a yield to the next resume.
M.NAME = "(suspended)"

--- A piece is a stretch of time for which a zone was open and not suspended.
--- A zone that was never suspended is its own piece, and then has no field `zone`.
---@class luaperf.ZonePiece
---@field start_ns integer
---@field end_ns integer
---@field zone luaperf.NestedZone?

--- Returns the times at which some zones start or end, in order.
---@param zones luaperf.Zone[]
---@return integer[]
function M.edges(zones)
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
function M.separate(track)
  local zones = {}
  local suspensions = {}
  for _, zone in ipairs(track.zones) do
    local list = zone.name == M.NAME and suspensions or zones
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
function M.infer(track, recorded, thread_edges)
  local own_times = M.edges(track.zones)
  for _, instant in ipairs(track.instants) do
    table.insert(own_times, instant.time_ns)
  end
  table.sort(own_times)
  local is_recorded = {}
  for _, suspension in ipairs(recorded) do
    is_recorded[suspension.start_ns] = true
  end

  local suspensions = tables.join(recorded)
  local next_edge = bisect(thread_edges, function(time_ns)
    return time_ns <= (own_times[1] or math.maxinteger)
  end)
  for i = 2, #own_times do
    local from_ns = own_times[i - 1]
    local to_ns = own_times[i]
    if thread_edges[next_edge] and thread_edges[next_edge] < to_ns then
      local start_ns = thread_edges[bisect(thread_edges, function(time_ns)
        return time_ns <= from_ns
      end)]
      next_edge = bisect(thread_edges, function(time_ns)
        return time_ns < to_ns
      end)
      local end_ns = thread_edges[next_edge - 1]
      if start_ns and start_ns < end_ns and not is_recorded[from_ns] then
        table.insert(suspensions, {
          name = M.NAME,
          start_ns = start_ns,
          end_ns = end_ns,
          args = { inferred = true },
          track = track,
        })
      end
    end
  end
  core.sort_by(suspensions, "start_ns")
  return suspensions
end

--- Adds the pieces of one zone to a list, and sets its `suspended_ns` if it was suspended.
---@param pieces luaperf.ZonePiece[]
---@param zone luaperf.NestedZone
---@param suspensions luaperf.NestedZone[]
---@param index integer That of the first suspension that may be in the zone.
local function add_pieces(pieces, zone, suspensions, index)
  local running_from_ns = zone.start_ns
  local suspended_ns = 0
  while suspensions[index] and suspensions[index].start_ns < zone.end_ns do
    local suspension = suspensions[index]
    local start_ns = math.max(suspension.start_ns, running_from_ns)
    local end_ns = math.min(suspension.end_ns, zone.end_ns)
    if start_ns < end_ns then
      table.insert(pieces, { start_ns = running_from_ns, end_ns = start_ns, zone = zone })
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
    pieces[#pieces + 1] = { start_ns = running_from_ns, end_ns = zone.end_ns, zone = zone }
  else
    pieces[#pieces + 1] = zone --[[@as luaperf.ZonePiece]]
  end
end

--- Splits a track's zones at its suspensions. Both lists must be sorted by start.
--- Like nesting, this completes the zones in place.
---@param zones luaperf.NestedZone[]
---@param suspensions luaperf.NestedZone[]
---@return luaperf.ZonePiece[] pieces Those of an outer zone come before those of the zones inside it.
---@return luaperf.NestedZone[] in_zones The suspensions that interrupted a zone, each with a level below it.
function M.split(zones, suspensions)
  local pieces = {}
  local first = 1
  for _, zone in ipairs(zones) do
    while suspensions[first] and suspensions[first].end_ns <= zone.start_ns do
      first = first + 1
    end
    add_pieces(pieces, zone, suspensions, first)
  end
  local in_zones = {}
  for _, suspension in ipairs(suspensions) do
    if suspension.level then
      table.insert(in_zones, suspension)
    end
  end
  return pieces, in_zones
end

--- Returns whether a moment lies within one of a track's suspensions, or of any such periods.
---@param suspensions luaperf.Period[] They must be sorted by start.
---@param time_ns integer
---@return boolean
function M.cover(suspensions, time_ns)
  local after = bisect(suspensions, function(suspension)
    return suspension.start_ns <= time_ns
  end)
  return after > 1 and time_ns < suspensions[after - 1].end_ns
end

return M
