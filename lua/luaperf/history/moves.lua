--- Searches the points of a series for its moves, which are its shifts and its creeps, and tells those of the code from
--- those of the workload. It runs in the tool.
---
--- An edit of one benchmark changes the workload of all the others in its spec. Most changes of workload therefore
--- move nothing, and a series goes on across them.
local metrics = require "luaperf.results.metrics"
local shifts = require "luaperf.history.shifts"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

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

--- Returns whether one chain of anchors has points at both levels of a change.
---@param points luaperf.Point[]
---@param change luaperf.LevelShift
---@return boolean
local function is_spanned_by_chain(points, change)
  local at_old_level = {}
  for i = change.first or change.at - 1, change.last or change.at do
    local chain = points[i].anchored and points[i].anchored.chain
    if chain and i < change.at then
      at_old_level[chain] = true
    elseif at_old_level[chain] then
      return true
    end
  end
  return false
end

--- A change of workload somewhere after the point `since`, and no later than the point `at`.
---@class luaperf.WorkloadChange
---@field since luaperf.Point
---@field at luaperf.Point
---@field from string The earlier digest.
---@field to string The later one.

--- Returns the digest of a point's spec file, which is all that a result of an earlier release may have.
---@param point luaperf.Point
---@return string?
local function spec_of(point)
  local anchor = point.result.anchors[1]
  return anchor and anchor.spec
end

--- Returns the changes of workload, in order. Each digest is compared with the last one of its kind, so a result
--- that has none is no change by itself.
---@param points luaperf.Point[]
---@return luaperf.WorkloadChange[]
function M.workload_changes(points)
  local changes = {}
  local with_workload
  local with_spec
  for _, point in ipairs(points) do
    local workload = point.result.workload
    local spec = spec_of(point)
    if workload and with_workload and workload ~= with_workload.result.workload then
      table.insert(
        changes,
        { since = with_workload, at = point, from = with_workload.result.workload, to = workload }
      )
    elseif
      spec
      and with_spec
      and spec ~= spec_of(with_spec)
      and not (workload and with_spec.result.workload)
    then
      table.insert(changes, { since = with_spec, at = point, from = spec_of(with_spec), to = spec })
    end
    with_workload = workload and point or with_workload
    with_spec = spec and point or with_spec
  end
  return changes
end

--- Returns by how much the workload has multiplied each point since the first, as far as an anchor that ran each
--- workload shows that. A series that is divided by these factors has only the code's changes.
---@param points luaperf.Point[]
---@param changes luaperf.WorkloadChange[]
---@return table<luaperf.Point, number>
local function factors_of(points, changes)
  local steps = {}
  local latest_by_chain = {}
  for _, point in ipairs(points) do
    local latest = point.anchored and latest_by_chain[point.anchored.chain]
    if latest and latest.scale ~= point.scale then
      -- Points without an anchor may have had the new workload already.
      local start = point
      for _, change in ipairs(changes) do
        if change.at.at > latest.at and change.at.at < start.at then
          start = change.at
        end
      end
      steps[start] = (steps[start] or 1) * point.scale.value / latest.scale.value
    end
    if point.anchored then
      latest_by_chain[point.anchored.chain] = point
    end
  end
  local factors = {}
  local factor = 1
  for _, point in ipairs(points) do
    factor = factor * (steps[point] or 1)
    factors[point] = factor
  end
  return factors
end

--- Returns whether two points are known to have run the same code, or nil if that is not known.
---@param earlier luaperf.Point
---@param later luaperf.Point
---@return boolean?
local function is_same_code(earlier, later)
  if earlier.result.code and later.result.code then
    return earlier.result.code == later.result.code
  end
  return nil
end

--- Returns whether the ratios on both sides of a change show only the code. They do if an anchor ran each
--- side's own workload. Even then a new workload can reveal an old difference, so the code must have changed too.
---@param change luaperf.WorkloadChange
---@return boolean
local function is_cancelled_by_anchor(change)
  local before = change.since.anchored
  local after = change.at.anchored
  return before ~= nil
    and after ~= nil
    and before.chain == after.chain
    and before.shares_workload
    and is_same_code(change.since, change.at) == false
end

--- Returns whether the workload changed within a move, and whether that may be its cause. A long creep usually
--- spans some edit of the spec, so it stays the code's if most of it lies between the edits.
---@param move luaperf.LevelShift
---@param points luaperf.Point[]
---@param changes luaperf.WorkloadChange[]
---@param factors table<luaperf.Point, number>
---@return boolean has_changed
---@return boolean may_be_cause
local function workload_within(move, points, changes, factors)
  local first = move.earliest and points[move.earliest].at or points[move.since or move.at - 1].at + 1
  local last = points[move.latest or move.at].at
  local has_changed = false
  local is_suspect = false
  local jumps = 0
  for _, change in ipairs(changes) do
    if change.at.at >= first and change.since.at < last then
      has_changed = true
      if not is_cancelled_by_anchor(change) then
        is_suspect = true
        jumps = jumps + change.at.value / factors[change.at] - change.since.value / factors[change.since]
      end
    end
  end
  return has_changed, is_suspect and (not move.since or jumps / (move.after - move.before) >= 0.5)
end

--- Returns what two points tell of a shift between them. Its basis is the worse one that they have without anchors.
---@param since luaperf.Point
---@param at luaperf.Point
---@return table
local function shift_between(since, at)
  return {
    since = since.at,
    at = at.at,
    version = at.version.version,
    basis = (since.is_corrected and at.is_corrected) and "reference" or "raw",
    other_machine = at.result.machine ~= since.result.machine or nil,
  }
end

--- Returns a move on the scale on which the points are drawn, and the list of the history that it belongs in.
---@param move luaperf.LevelShift One of the points as divided by the factors.
---@param points luaperf.Point[]
---@param changes luaperf.WorkloadChange[]
---@param factors table<luaperf.Point, number>
---@return luaperf.HistoryShift
---@return "shifts"|"creeps"|"workload_shifts"
local function attribute(move, points, changes, factors)
  local since = points[move.since or move.at - 1]
  local at = points[move.at]
  local has_changed, may_be_cause = workload_within(move, points, changes, factors)
  local shift = tables.merge(shift_between(since, at), {
    before = move.before * factors[may_be_cause and since or at],
    after = move.after * factors[at],
    earliest = move.earliest and points[move.earliest].at,
    latest = move.latest and points[move.latest].at,
    basis = is_spanned_by_chain(points, move) and "anchor" or nil,
    other_spec = has_changed or nil,
  })
  if not may_be_cause then
    return shift, move.since and "creeps" or "shifts"
  elseif not move.earliest then
    shift.same_code = is_same_code(since, at)
  end
  shift.creep = move.since and true
  return shift, "workload_shifts"
end

--- Returns the moves of a series, by the list of the history that they belong in. They do not name the series yet.
--- A change in a rare event is no move, unless it is counted exactly.
---@param points luaperf.Point[] Those of the main branch.
---@param changes luaperf.WorkloadChange[]
---@param metric string
---@param unit string
---@param risk number The chance of a move in a flat series.
---@return table<"shifts"|"creeps"|"workload_shifts", luaperf.HistoryShift[]>
function M.find(points, changes, metric, unit, risk)
  local factors = factors_of(points, changes)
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
  local moves = { shifts = {}, creeps = {}, workload_shifts = {} }
  local is_listed = {}
  for _, move in ipairs(tables.join(shifts.find(values, margins, exact, options))) do
    if exact or math.max(math.abs(move.before), math.abs(move.after)) >= metrics.RARE_PER_CALL then
      local shift, list = attribute(move, points, changes, factors)
      shift.unconfirmed = not exact and not move.since and move.at == #points or nil
      is_listed[move.at] = list == "workload_shifts"
      table.insert(moves[list], shift)
    end
  end
  -- The steps that the factors took out of the search are surely the workload's.
  for i = 2, #points do
    local since = points[i - 1]
    local at = points[i]
    if factors[at] ~= factors[since] and not is_listed[i] then
      local shift = tables.merge(shift_between(since, at), {
        before = since.value,
        after = since.value * factors[at] / factors[since],
        other_spec = true,
        same_code = is_same_code(since, at),
        from_anchor = true,
      })
      table.insert(moves.workload_shifts, shift)
    end
  end
  return moves
end

return M
