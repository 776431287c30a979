--- Works out which zones lie inside which, and from that each zone's depth and self time.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.NestedZone: luaperf.Zone
---@field level integer Its depth on its track. A zone that is inside no other has level 1.
---@field self_ns integer Its duration, less that of the zones directly inside it.
---@field recursive boolean? True if it is inside a zone of the same name.
---@field parent luaperf.NestedZone? The zone directly around it on its track.

--- Sorts zones by their starts, with each zone before the zones inside it.
---@param zones luaperf.Zone[]
local function sort(zones)
  core.sort_by(zones, "start_ns", "-end_ns", "order")
end

--- Subtracts from a zone's self time the part of it that a child covers.
--- Another program's zones may overlap, so the child may end after its parent.
---@param parent luaperf.NestedZone
---@param child luaperf.NestedZone
local function subtract_child(parent, child)
  local end_ns = child.end_ns < parent.end_ns and child.end_ns or parent.end_ns
  local self_ns = parent.self_ns - (end_ns - child.start_ns)
  parent.self_ns = self_ns > 0 and self_ns or 0
end

--- Sorts the zones of one track, and fills in the fields that make each a luaperf.NestedZone.
---@param zones luaperf.NestedZone[]
local function nest(zones)
  local parent = nil
  local open_by_name = {} -- Counts the zones of each name among `parent` and its ancestors.
  sort(zones)
  for _, zone in ipairs(zones) do
    local name = zone.name
    local start_ns = zone.start_ns
    local end_ns = zone.end_ns
    -- Leave the zones that have ended. A zone of no duration at its parent's very end is still inside it.
    while parent and parent.end_ns <= start_ns and parent.end_ns < end_ns do
      open_by_name[parent.name] = open_by_name[parent.name] - 1
      parent = parent.parent
    end

    zone.self_ns = end_ns - start_ns
    if parent then
      zone.parent = parent
      zone.level = parent.level + 1
      subtract_child(parent, zone)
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
end

--- Sorts the zones of a thread and its coroutines together, and corrects the thread's self times.
--- A coroutine's zone that lies within a zone of its thread ran inside that zone.
---@param zones luaperf.NestedZone[]
local function subtract_coroutines(zones)
  local thread_zone = nil -- The innermost zone that is open on the thread's own track.
  sort(zones)
  for _, zone in ipairs(zones) do
    while thread_zone and thread_zone.end_ns <= zone.start_ns do
      thread_zone = thread_zone.parent
    end
    if not zone.track.thread then
      thread_zone = zone
    elseif thread_zone and zone.end_ns <= thread_zone.end_ns then
      local parent = zone.parent
      local subtracted_with_parent = parent
        and parent.start_ns >= thread_zone.start_ns
        and parent.end_ns <= thread_zone.end_ns
      if not subtracted_with_parent then
        subtract_child(thread_zone, zone)
      end
    end
  end
end

--- Returns a list for each thread, with its zones and those of its coroutines in the order of their starts.
--- The zones are completed in place, because a trace may have millions and a copy of each would be slow.
---@param tracks luaperf.Track[]
---@return luaperf.NestedZone[][]
function M.threads(tracks)
  local threads = {}
  local zones_by_thread = {}
  local has_coroutines = {}
  for _, track in ipairs(tracks) do
    if not track.nested then
      nest(track.zones)
    end
    local thread = track.thread or track
    if not zones_by_thread[thread] then
      zones_by_thread[thread] = {}
      table.insert(threads, zones_by_thread[thread])
    end
    tables.append(zones_by_thread[thread], track.zones)
    if track.thread then
      has_coroutines[thread] = true
    end
  end
  for thread in pairs(has_coroutines) do
    subtract_coroutines(zones_by_thread[thread])
  end
  return threads
end

return M
