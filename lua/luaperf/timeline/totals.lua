--- Adds up the calls and the times of a trace's zones by name, and finds the names that could stand for a frame. It
--- runs in the tool.
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.ZoneTotal
---@field name string
---@field calls integer
---@field total_ns integer It leaves out zones inside another of the same name, whose time would count twice.
---@field self_ns integer
---@field max_ns integer
---@field suspended_ns integer? The part of the total for which the zones were suspended, if there is any.
---@field suspension_unknown boolean? True if some ran in a coroutine whose yields were not all recorded.
---@field cut_short integer? How many of them an error left at an unknown time, if any.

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
        if zone.suspended_ns then
          total.suspended_ns = (total.suspended_ns or 0) + zone.suspended_ns
        end
      end
      if zone.track.thread and not zone.track.has_suspensions then
        total.suspension_unknown = true
      end
      if zone.args and zone.args.unfinished and zone.args.error then
        total.cut_short = (total.cut_short or 0) + 1
      end
    end
  end
end

--- Returns the items of a table by name as a list, with the greatest value of a field first.
---@generic T
---@param by_name table<string, T>
---@param field string
---@return T[]
function M.ranked(by_name, field)
  local items = text.values(by_name)
  core.sort_by(items, "-" .. field)
  return items
end

---@class luaperf.FrameCandidate
---@field name string
---@field kind "zone"|"async span"
---@field count integer
---@field total_ns integer

--- Returns up to `most` names that could stand for a frame, the likeliest first. A likely one recurs, and covers
--- much time. Where zones and spans have the same name, it stands for the zones.
---@param zone_totals luaperf.ZoneTotal[]
---@param spans luaperf.AsyncSpan[]
---@param most integer
---@return luaperf.FrameCandidate[]
function M.candidates(zone_totals, spans, most)
  local by_name = {}
  for _, span in ipairs(spans) do
    local candidate = by_name[span.name] or { name = span.name, kind = "async span", count = 0, total_ns = 0 }
    by_name[span.name] = candidate
    candidate.count = candidate.count + 1
    candidate.total_ns = candidate.total_ns + span.end_ns - span.start_ns
  end
  for _, zone in ipairs(zone_totals) do
    by_name[zone.name] = { name = zone.name, kind = "zone", count = zone.calls, total_ns = zone.total_ns }
  end

  local recurring = {}
  for _, candidate in ipairs(M.ranked(by_name, "total_ns")) do
    if candidate.count > 1 and #recurring < most then
      table.insert(recurring, candidate)
    end
  end
  return recurring
end

return M
