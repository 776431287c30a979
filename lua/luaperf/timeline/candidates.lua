--- Lists the names of the zones and async spans that could stand for a frame, the likeliest first.
---
--- A frame is the unit of work whose slowest instances are explained, such as a turn of a main loop or a
--- request. A good one recurs, and covers much time.
local core = require "luaperf.core"

local M = {}

---@class luaperf.FrameCandidate
---@field name string
---@field kind "zone"|"async span"
---@field count integer
---@field total_ns integer

--- Returns up to `most` names that occur more than once. Where zones and spans have the same name, it stands
--- for the zones.
---@param zone_totals luaperf.ZoneTotal[]
---@param spans luaperf.AsyncSpan[]
---@param most integer
---@return luaperf.FrameCandidate[]
function M.of(zone_totals, spans, most)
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
  for _, candidate in pairs(by_name) do
    if candidate.count > 1 then
      table.insert(recurring, candidate)
    end
  end
  table.sort(recurring, function(a, b)
    if a.total_ns ~= b.total_ns then
      return a.total_ns > b.total_ns
    end
    return core.precedes(a.name, b.name)
  end)
  return table.move(recurring, 1, math.min(#recurring, most), 1, {})
end

return M
