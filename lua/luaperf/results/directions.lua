--- Works out an entry's `better`, which says which way each metric is better. It is pure, and runs in the tool.
---
--- A figure that another program reports may be a cost or a score, and neither its name nor its unit tells
--- which. Its direction is "unknown" until the program's file, a spec or the user states it.
local metrics = require "luaperf.results.metrics"
local tables = require "luaperf.util.tables"

local M = {}

--- The direction of each metric that has one of its own. metrics.direction gives that of the others.
---@alias luaperf.Directions table<string, luaperf.Direction>

---@class luaperf.DirectionOptions
---@field better table<string, "higher"|"lower">? By metric: which way it is better.
---@field project table? The project's settings, which may have `better` too.

---@param metric any
---@param direction any
---@return boolean
local function can_be_stated(metric, direction)
  if type(metric) ~= "string" then
    return false
  end
  return direction == "lower" or (direction == "higher" and metric ~= "runtime")
end

--- The rule of the option `better`.
---@type luaperf.Rule
M.RULE = {
  '"higher" or "lower" by metric, as in { score = "higher" }, with no higher runtime',
  function(value)
    if type(value) ~= "table" then
      return false
    end
    for metric, direction in pairs(value) do
      if not can_be_stated(metric, direction) then
        return false
      end
    end
    return true
  end,
}

--- Returns the directions of two sources together. The later one wins, unless it does not know.
---@param earlier luaperf.Directions?
---@param later luaperf.Directions?
---@return luaperf.Directions? directions Nil if there are none.
function M.combine(earlier, later)
  local combined = tables.merge(earlier or {})
  for metric, direction in pairs(later or {}) do
    if direction ~= "unknown" or not combined[metric] then
      combined[metric] = direction
    end
  end
  return next(combined) and combined or nil
end

--- Returns the directions of the metrics that another program reported.
---@param stated luaperf.Directions? Those that its file states.
---@param units table<string, string> The unit of each of the metrics.
---@return luaperf.Directions?
function M.of_foreign(stated, units)
  local unusual = {}
  for metric, unit in pairs(units) do
    local direction = metrics.standard_direction(metric, unit) or "unknown"
    if direction ~= metrics.direction(metric, unit) then
      unusual[metric] = direction
    end
  end
  return M.combine(unusual, stated)
end

--- Adds the directions that the user has stated. An option wins over a spec or a file, and those win over
--- the project's settings.
---@param own luaperf.Directions? Those of an entry.
---@param present table<string, any> Has a key for each of the entry's metrics.
---@param options luaperf.DirectionOptions
---@return luaperf.Directions?
function M.resolve(own, present, options)
  -- The gate takes a direction for a metric that no case has for a misspelling. The project's settings are
  -- for all of its cases, of which only some may be at hand.
  local of_project = {}
  for metric, direction in pairs((options.project or {}).better or {}) do
    if present[metric] then
      of_project[metric] = direction
    end
  end
  return M.combine(M.combine(of_project, own), options.better)
end

return M
