--- Searches the points of a series for its moves, which are its shifts and its creeps.
local metrics = require "luaperf.results.metrics"
local shifts = require "luaperf.history.shifts"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.Move
---@field since luaperf.Point The last point at the old level.
---@field at luaperf.Point The first point at the new level.
---@field before number
---@field after number
---@field earliest luaperf.Point? With `latest`, the range in which `at` may be, if the noise hides its place.
---@field latest luaperf.Point?
---@field basis luaperf.Basis What the two levels have in common.
---@field is_creep boolean?
---@field is_alone boolean? Only the newest point is at the new level.
---@field has_other_workload boolean? workloads.lua adds this and the next two.
---@field is_same_code boolean?
---@field is_anchors_own boolean? The anchor's own figure moved, so the workload is surely the cause.

--- Returns whether a series has no noise. A size with no interval, such as that of a compiler's output,
--- counts as exact. The peak memory of a process does not.
---@param points luaperf.Point[]
---@param metric string
---@param unit string
---@return boolean
local function is_exact(points, metric, unit)
  local is_size = unit == "bytes" and metric ~= "peak-memory"
  for _, point in ipairs(points) do
    local estimate = point.result.summary[metric]
    local is_single_size = is_size and not estimate.high
    if not summary.is_constant(estimate) and not is_single_size then
      return false
    end
  end
  return true
end

--- Returns "anchor" if one chain has points at both levels of a change, and otherwise the worse basis that its
--- two points have without their anchors.
---@param points luaperf.Point[]
---@param change luaperf.LevelShift
---@return luaperf.Basis
local function basis_of(points, change)
  local since = change.since or change.at - 1
  local at_old_level = {}
  for i = change.first or since, change.last or change.at do
    local chain = points[i].anchored and points[i].anchored.chain
    if chain and i < change.at then
      at_old_level[chain] = true
    elseif at_old_level[chain] then
      return "anchor"
    end
  end
  return (points[since].is_corrected and points[change.at].is_corrected) and "reference" or "raw"
end

--- Returns the moves of a series. A change in a rare event is none, unless it is counted exactly.
---@param points luaperf.Point[] Those of the main branch.
---@param factors table<luaperf.Point, number> Each point is divided by its own.
---@param metric string
---@param unit string
---@param risk number The chance of a move in a flat series.
---@return luaperf.Move[]
function M.find(points, factors, metric, unit, risk)
  local values = {}
  local margins = {}
  local options = { kinds = {}, offsets = {}, risk = risk }
  for i, point in ipairs(points) do
    local margin = point.high and math.max(point.high - point.value, 0) * point.kind.margin_share or 0
    -- A division by 1 would cost a large integer its last digits.
    values[i] = factors[point] == 1 and point.value or point.value / factors[point]
    margins[i] = margin / factors[point]
    options.kinds[i] = point.kind
    options.offsets[i] = point.offset
  end
  local exact = is_exact(points, metric, unit)
  local moves = {}
  for _, found in ipairs(tables.join(shifts.find(values, margins, exact, options))) do
    if exact or math.max(math.abs(found.before), math.abs(found.after)) >= metrics.RARE_PER_CALL then
      table.insert(moves, {
        since = points[found.since or found.at - 1],
        at = points[found.at],
        earliest = points[found.earliest],
        latest = points[found.latest],
        before = found.before,
        after = found.after,
        basis = basis_of(points, found),
        is_creep = found.since ~= nil,
        is_alone = not exact and not found.since and found.at == #points,
      })
    end
  end
  return moves
end

return M
