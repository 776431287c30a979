--- Finds the shifts and the creeps of a series of values. It runs in the tool.
---
--- scatter.lua estimates the noise, and splits.lua divides the points into levels of two points or more. A point
--- with an interval of its own may then be split off as a level by itself. ramps.lua finds which of the splits
--- are only parts of a slope, and which changes are only errors of scale.
local scatter = require "luaperf.history.shifts.scatter"
local quantile = require "luaperf.util.quantile"
local ramps = require "luaperf.history.shifts.ramps"
local splits_of = require "luaperf.history.shifts.splits"
local statistics = require "luaperf.results.statistics"
local tables = require "luaperf.util.tables"

local M = {}

--- The default of the option `risk`.
local RISK = 0.001

--- A shift by less than this share is not reported, though several of them may add up to a creep.
local MIN_CHANGE = 0.01

--- Nor is a creep by less than this share, or by less than the usual drift.
local MIN_CREEP = 0.02

--- A shift may be at another place if the gain there is lower by less than this many squares of the noise.
--- Such a place is at least a twentieth as likely as the best one.
local PLACING_SLACK = 6

--- A step at the end of a creep is a part of it, unless its two points are this many deviations apart.
local SUDDEN_DEVIATIONS = 6

---@class luaperf.ShiftOptions
---@field kinds luaperf.PointKind[]? For each point. By default all are of one kind, whose drift is not known.
---@field offsets luaperf.Offset[]? For each point, or for none.
---@field risk number? Roughly the chance that anything is found in a flat series.

---@class luaperf.LevelShift
---@field at integer The first point of the new level.
---@field before number The median of the old level.
---@field after number The median of the new level.
---@field earliest integer? With `latest`, the range in which `at` may be. Both are absent if it is certain.
---@field latest integer?
---@field since integer? Only a creep has it: the last point of the old level.
---@field first integer? With `last`, where the old level starts and the new one ends. An exact series has neither.
---@field last integer?

--- A series on the scale on which it is searched.
---@class luaperf.ScaledSeries
---@field values number[]
---@field margins number[]
---@field kinds luaperf.PointKind[]
---@field offsets luaperf.Offset[]
---@field restore fun(value: number): number Brings a value back from that scale.

--- Noise grows with the level, so the scale is that of logarithms if all values are positive. Drifts and
--- offsets are shares, so they apply only on that scale.
---@param values number[]
---@param margins number[]
---@param options luaperf.ShiftOptions
---@return luaperf.ScaledSeries
local function rescaled(values, margins, options)
  local all_positive = true
  for _, value in ipairs(values) do
    all_positive = all_positive and value > 0
  end
  local scaled = { values = {}, margins = {}, kinds = {}, offsets = all_positive and options.offsets or {} }
  local unknown_kind = {}
  for i, value in ipairs(values) do
    scaled.kinds[i] = all_positive and options.kinds and options.kinds[i] or unknown_kind
    if all_positive then
      scaled.values[i] = math.log(value)
      scaled.margins[i] = margins[i] / value
    else
      scaled.values[i] = value + 0.0
      scaled.margins[i] = margins[i] + 0.0
    end
  end
  function scaled.restore(value)
    return all_positive and math.exp(value) or value
  end
  return scaled
end

--- Returns the points that are levels by themselves, and the splits around them. Such a point is at an end of
--- the series, or it lies between the levels on both of its sides.
---@param values number[] With their outliers.
---@param sums luaperf.RunningSums Without them.
---@param splits integer[]
---@param noise luaperf.SeriesNoise
---@param critical number How many deviations are significant at one given place.
---@return table<integer, integer> lone_points By the split that sets each apart from its level.
local function find_lone_points(values, sums, splits, noise, critical)
  --- Returns by how many times the significant distance a point lies above a stretch.
  local function distance(i, from, to)
    local mean, weight = splits_of.mean(sums, from, to)
    local variance = (noise.alone[i] or math.huge) + noise.usual ^ 2 / weight
    return (values[i] - mean) / (critical * math.sqrt(variance))
  end
  local function is_lone(from_own, from_other)
    local is_between = not from_other or (math.abs(from_other) > 1 and from_own * from_other < 0)
    return math.abs(from_own) > 1 and is_between
  end

  local bounds = tables.join({ 0 }, splits, { #values })
  local lone_points = {}
  for i = 2, #bounds do
    local from = bounds[i - 1]
    local to = bounds[i]
    local first = from + 1
    if is_lone(distance(first, first, to), bounds[i - 2] and distance(first, bounds[i - 2], from)) then
      lone_points[first] = first
    end
    if is_lone(distance(to, from, to - 1), bounds[i + 1] and distance(to, to, bounds[i + 1])) then
      lone_points[to - 1] = to
    end
  end
  return lone_points
end

--- Divides a series into levels.
---@param scaled luaperf.ScaledSeries
---@param noise luaperf.SeriesNoise
---@param needed_gain number
---@param critical number
---@return integer[] splits
---@return number[] cleaned The values without their outliers.
local function divide(scaled, noise, needed_gain, critical)
  local cleaned = scatter.without_outliers(scaled.values, noise, scaled.kinds)
  local sums = splits_of.sums(cleaned, noise.weights)
  local splits = splits_of.find(sums, needed_gain)
  for split, point in pairs(find_lone_points(scaled.values, sums, splits, noise, critical)) do
    cleaned[point] = scaled.values[point]
    table.insert(splits, split)
  end
  table.sort(splits)
  return splits, cleaned
end

--- Returns the median of those points of a level whose kind has the least noise.
---@param values number[]
---@param noises_of_kind number[]
---@param first integer
---@param last integer
---@return number
local function level_of(values, noises_of_kind, first, last)
  local least = math.huge
  local best = {}
  for i = first, last do
    if noises_of_kind[i] < least then
      least = noises_of_kind[i]
      best = {}
    end
    if noises_of_kind[i] == least then
      table.insert(best, values[i])
    end
  end
  return quantile.median(best)
end

--- Returns the step at each split, by that split.
---@param values number[]
---@param splits integer[]
---@param noises_of_kind number[]
---@return table<integer, luaperf.LevelShift>
local function steps_at(values, splits, noises_of_kind)
  local steps = {}
  local before
  for i, split in ipairs(splits) do
    before = before or level_of(values, noises_of_kind, 1, split)
    local after = level_of(values, noises_of_kind, split + 1, splits[i + 1] or #values)
    steps[split] = { at = split + 1, before = before, after = after }
    before = after
  end
  return steps
end

---@param change luaperf.LevelShift
---@param share number
---@return boolean
local function is_larger_than(change, share)
  return math.abs(change.after - change.before) > share * math.abs(change.before)
end

--- Returns whether a change is a creep or a part of one: a ramp, a step too small to report, or a step that
--- touches a ramp and is not sudden.
---@param changes luaperf.LevelShift[]
---@param i integer
---@param fitter luaperf.RampFitter
---@return boolean
local function is_gradual(changes, i, fitter)
  local change = changes[i]
  if change.since or not is_larger_than(change, MIN_CHANGE) then
    return true
  end
  local earlier = changes[i - 1] or {}
  local later = changes[i + 1] or {}
  local ends_ramp = earlier.since and change.at - earlier.at <= 2
  local starts_ramp = later.since and later.since - change.at <= 1
  return (ends_ramp or starts_ramp or false)
    and fitter:gap(change.at - 1) < SUDDEN_DEVIATIONS * fitter.noise.usual
end

--- Separates the shifts from the rest, and joins gradual changes that follow each other in one direction.
---@param changes luaperf.LevelShift[] In order.
---@param fitter luaperf.RampFitter
---@param kinds luaperf.PointKind[]
---@return luaperf.LevelShift[] shifts
---@return luaperf.LevelShift[] creeps
local function sort_out(changes, fitter, kinds)
  local shifts = {}
  local joined = {}
  local open
  for i, change in ipairs(changes) do
    if not is_gradual(changes, i, fitter) then
      table.insert(shifts, change)
      open = nil
    elseif open and (open.after > open.before) == (change.after > change.before) then
      open.at = change.at
      open.after = change.after
      open.last = change.last
    else
      open = tables.merge(change, { since = change.since or change.at - 1 })
      open.earliest = nil
      open.latest = nil
      table.insert(joined, open)
    end
  end
  local creeps = {}
  for _, creep in ipairs(joined) do
    local drifts = {}
    for i = creep.since, creep.at do
      table.insert(drifts, kinds[i].drift or 0)
    end
    if is_larger_than(creep, math.max(MIN_CREEP, quantile.median(drifts))) then
      table.insert(creeps, creep)
    end
  end
  return shifts, creeps
end

--- Returns the steps and the ramps of a noisy series, in order.
---@param values number[]
---@param splits integer[]
---@param fitter luaperf.RampFitter
---@param needed_gain number
---@param restore fun(value: number): number
---@return luaperf.LevelShift[]
local function changes_of(values, splits, fitter, needed_gain, restore)
  local found = fitter:explain(splits)
  -- A slope may be significant although no step is.
  if #splits == 0 and fitter:fit(0, 1, #values, #values).gain > needed_gain then
    found = { fitter:best(0, #values) }
  end
  local steps = steps_at(values, splits, fitter.noise.of_kind)
  for i, split in ipairs(splits) do
    local slack = PLACING_SLACK * fitter.noise.usual ^ 2
    local first, last =
      splits_of.alternatives(fitter, splits[i - 1] or 0, split, splits[i + 1] or #values, slack)
    if first < last then
      steps[split].earliest = first + 1
      steps[split].latest = last + 1
    end
  end
  local changes = {}
  for i, item in ipairs(found) do
    if type(item) == "table" then
      changes[i] =
        { since = item.since, at = item.at, before = restore(item.before), after = restore(item.after) }
    else
      changes[i] = steps[item]
    end
  end
  for i, change in ipairs(changes) do
    local later = changes[i + 1] or { since = #values }
    change.first = math.min(changes[i - 1] and changes[i - 1].at or 1, change.since or change.at - 1)
    change.last = math.max(later.since or later.at - 1, change.at)
  end
  return changes
end

--- Returns a shift for every change of value.
---@param values number[]
---@return luaperf.LevelShift[]
local function exact_shifts(values)
  local shifts = {}
  for i = 2, #values do
    if values[i] ~= values[i - 1] then
      table.insert(shifts, { at = i, before = values[i - 1], after = values[i] })
    end
  end
  return shifts
end

--- Returns the shifts and the creeps of a series, each in the order of its points.
---@param values number[]
---@param margins number[] Half the width of each value's interval, or 0 if it has none.
---@param exact boolean The values have no noise, so every change is a shift.
---@param options? luaperf.ShiftOptions
---@return luaperf.LevelShift[] shifts
---@return luaperf.LevelShift[] creeps
function M.find(values, margins, exact, options)
  if exact then
    return exact_shifts(values), {}
  elseif #values < 2 then
    return {}, {}
  end
  options = options or {}
  local risk = options.risk or RISK
  local scaled = rescaled(values, margins, options)
  -- The risk is shared among the places that are tried, each of them in several windows.
  local tries = math.max(#values * math.min(#values / 10, 4), 1)
  local function critical_anywhere(freedom)
    return statistics.t_critical(freedom, risk / tries)
  end
  local noise = scatter.estimate(scaled.values, scaled.margins, scaled.kinds, critical_anywhere)
  if not noise.expected and #values < 2 * splits_of.MIN_POINTS then
    return {}, {}
  end
  -- The last term keeps errors of rounding from splitting a series that has no noise at all.
  local needed_gain = (noise.usual * critical_anywhere(noise.freedom)) ^ 2 + 1e-18
  local splits, cleaned = divide(scaled, noise, needed_gain, statistics.t_critical(noise.freedom, risk / 2))
  local fitter = ramps.fitter(cleaned, noise, scaled.offsets)
  local changes = {}
  for _, change in ipairs(changes_of(values, splits, fitter, needed_gain, scaled.restore)) do
    local significance = fitter:significance(change)
    if not significance or significance > critical_anywhere(noise.freedom) then
      table.insert(changes, change)
    end
  end
  return sort_out(changes, fitter, scaled.kinds)
end

return M
