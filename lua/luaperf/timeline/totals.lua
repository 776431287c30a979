--- Adds up the calls and the times of a trace's zones, by name.
---
--- A zone is a named span of time. Its self time is the time for which it ran and no zone inside it did.
local core = require "luaperf.core"

local M = {}

---@class luaperf.ZoneTotal
---@field name string
---@field calls integer
---@field total_ns integer It leaves out zones inside another of the same name, whose time would count twice.
---@field self_ns integer
---@field max_ns integer
---@field suspended_ns integer? The part of the total for which the zones were suspended, if there is any.
---@field suspension_unknown boolean? True if some ran in a coroutine whose yields were not all recorded.

--- Adds the time for which a thread's coroutines were suspended to the totals of their zones.
---@param by_name table<string, luaperf.ZoneTotal>
---@param zones luaperf.ThreadZones
local function add_suspended_times(by_name, zones)
  for _, zone in ipairs(zones) do
    if zone.track.thread then
      local total = by_name[zone.name]
      if zone.suspended_ns and not zone.recursive then
        total.suspended_ns = (total.suspended_ns or 0) + zone.suspended_ns
      end
      if not zone.track.has_suspensions then
        total.suspension_unknown = true
      end
    end
  end
end

--- Adds zones to the totals of their names.
---@param by_name table<string, luaperf.ZoneTotal>
---@param threads luaperf.ThreadZones[]
function M.add(by_name, threads)
  for _, zones in ipairs(threads) do
    for i = 1, #zones do
      local zone = zones[i]
      local total = by_name[zone.name]
      if not total then
        total = { name = zone.name, calls = 0, total_ns = 0, self_ns = 0, max_ns = 0 }
        by_name[zone.name] = total
      end
      local duration_ns = zone.end_ns - zone.start_ns
      total.calls = total.calls + 1
      total.self_ns = total.self_ns + zone.self_ns
      if duration_ns > total.max_ns then
        total.max_ns = duration_ns
      end
      if not zone.recursive then
        total.total_ns = total.total_ns + duration_ns
      end
    end
    if zones.segments then -- A thread with coroutines always has segments.
      add_suspended_times(by_name, zones)
    end
  end
end

--- Returns the totals with the most self time first.
---@param by_name table<string, luaperf.ZoneTotal>
---@return luaperf.ZoneTotal[]
function M.ranked(by_name)
  local totals = {}
  for _, total in pairs(by_name) do
    table.insert(totals, total)
  end
  table.sort(totals, function(a, b)
    if a.self_ns ~= b.self_ns then
      return a.self_ns > b.self_ns
    end
    return core.precedes(a.name, b.name)
  end)
  return totals
end

return M
