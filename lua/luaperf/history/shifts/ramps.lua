--- Tells a slow change from sudden ones, and both from the errors that whole groups of points share. Splitting a series
--- into levels turns a slope into a staircase, so each run of splits in one direction is also fitted as a ramp, and the
--- better fit is kept. It runs in the tool.
local splits_of = require "luaperf.history.shifts.splits"

local M = {}

--- A ramp changes over at least this many commits.
local MIN_LENGTH = 4

--- Noise can make a step look like a short ramp, but hardly like one that is this long.
local LONG = 8

--- How much higher than a step's the gain of a ramp must be, in squares of the noise.
local LEAD_IF_SHORT = 10
local LEAD_IF_LONG = 3

--- Each further step fits some noise too. This much of its gain is discounted, in squares of the noise.
local GAIN_BY_CHANCE = 7

--- The search for a ramp moves each of its ends this many times.
local ROUNDS = 3

--- Points that were brought to the series' scale by one factor are all off by that factor's error, their offset, and
--- share this table. More points do not average it out, so the place where one group follows another looks like a step.
---@class luaperf.Offset
---@field deviation number The standard error of the offset.

--- Weighted totals of one group. `x` is how far a point is through the change, from 0 to 1, and `y` is its value.
---@class luaperf.OffsetTotals
---@field offset luaperf.Offset
---@field weight number
---@field x number
---@field y number
---@field xx number
---@field xy number

--- A change from the point `since` to the point `at`, between levels that start at `first` and end at `last`.
---@alias luaperf.ChangeExtent { first: integer, since: integer?, at: integer, last: integer }

--- It is flat up to one point, changes evenly up to a later one, and is flat again.
---@class luaperf.Ramp
---@field since integer The last point at the old level.
---@field at integer The first point at the new level.
---@field before number
---@field after number
---@field gain number

--- Running totals as in luaperf.RunningSums, and those that a straight line needs. A place is a point's index.
---@class luaperf.RampFitter: luaperf.RunningSums
---@field places number[]
---@field squared_places number[]
---@field products number[] Of place and value.
---@field points number[] The values themselves.
---@field noise luaperf.SeriesNoise
---@field offsets luaperf.Offset[] For each point, or for none.
local Fitter = {}
Fitter.__index = Fitter

---@param values number[]
---@param noise luaperf.SeriesNoise
---@param offsets luaperf.Offset[]
---@return luaperf.RampFitter
function M.fitter(values, noise, offsets)
  local sums = splits_of.sums(values, noise.weights)
  local places = { [0] = 0 }
  local squared_places = { [0] = 0 }
  local products = { [0] = 0 }
  for i, value in ipairs(values) do
    local weighted_place = noise.weights[i] * i
    places[i] = places[i - 1] + weighted_place
    squared_places[i] = squared_places[i - 1] + weighted_place * i
    products[i] = products[i - 1] + weighted_place * value
  end
  return setmetatable({
    weights = sums.weights,
    values = sums.values,
    places = places,
    squared_places = squared_places,
    products = products,
    points = values,
    noise = noise,
    offsets = offsets,
  }, Fitter)
end

--- Fits a ramp with given ends to a stretch. That is a regression of the values on each point's progress, which
--- is 0 up to `since` and 1 from `at` on.
---@param from integer
---@param since integer
---@param at integer
---@param to integer
---@return luaperf.Ramp
function Fitter:fit(from, since, at, to)
  local length = at - since
  local function on_slope(totals)
    return totals[at] - totals[since]
  end
  local weight_after = self.weights[to] - self.weights[at]
  local weight = on_slope(self.weights)
  local progress = (on_slope(self.places) - since * weight) / length + weight_after
  local squares = on_slope(self.squared_places) - 2 * since * on_slope(self.places) + since ^ 2 * weight
  local squared_progress = squares / length ^ 2 + weight_after
  local product = (on_slope(self.products) - since * on_slope(self.values)) / length
    + (self.values[to] - self.values[at])

  local mean, total_weight = splits_of.mean(self, from, to)
  local covariance = product - progress * mean
  local rise = covariance / (squared_progress - progress ^ 2 / total_weight)
  local before = mean - rise * progress / total_weight
  return { since = since, at = at, before = before, after = before + rise, gain = rise * covariance }
end

--- Returns the ramp that fits a stretch best, or nil if the stretch is too short for one.
---@param from integer
---@param to integer
---@return luaperf.Ramp?
function Fitter:best(from, to)
  if to - from <= MIN_LENGTH then
    return nil
  end
  local best = self:fit(from, from + 1, to, to)
  local function try(since, at)
    local ramp = self:fit(from, since, at, to)
    if ramp.gain > best.gain then
      best = ramp
    end
  end
  for _ = 1, ROUNDS do
    for since = from + 1, best.at - MIN_LENGTH do
      try(since, best.at)
    end
    for at = best.since + MIN_LENGTH, to do
      try(best.since, at)
    end
  end
  return best
end

---@param change luaperf.ChangeExtent|luaperf.LevelShift
---@return luaperf.OffsetTotals[]
function Fitter:totals_by_group(change)
  local weights = self.noise.weights
  local since = change.since or change.at - 1
  local groups = {}
  local by_offset = {}
  for i = change.first, change.last do
    local group = by_offset[self.offsets[i]]
    if not group then
      group = { offset = self.offsets[i], weight = 0, x = 0, y = 0, xx = 0, xy = 0 }
      by_offset[self.offsets[i]] = group
      table.insert(groups, group)
    end
    local x = math.min(math.max((i - since) / (change.at - since), 0), 1)
    local y = self.points[i] - self.points[since]
    group.weight = group.weight + weights[i]
    group.x = group.x + weights[i] * x
    group.y = group.y + weights[i] * y
    group.xx = group.xx + weights[i] * x * x
    group.xy = group.xy + weights[i] * x * y
  end
  return groups
end

--- Returns by how many standard errors a change stands out once the offsets are allowed for, by generalised least
--- squares. What a group shows within itself counts in full, and its mean only as far as its offset is known.
---@param change luaperf.ChangeExtent|luaperf.LevelShift
---@return number? Nil unless the levels have several offsets. A single one cancels.
function Fitter:significance(change)
  local groups = self.offsets[1] and self:totals_by_group(change) or {}
  if #groups <= 1 then
    return nil
  end
  local all = { weight = 0, x = 0, y = 0, xx = 0, xy = 0 }
  for _, group in ipairs(groups) do
    local kept = 1 / (1 + group.weight * (group.offset.deviation / self.noise.usual) ^ 2)
    all.weight = all.weight + kept * group.weight
    all.x = all.x + kept * group.x
    all.y = all.y + kept * group.y
    all.xx = all.xx + group.xx - (1 - kept) * group.x * group.x / group.weight
    all.xy = all.xy + group.xy - (1 - kept) * group.x * group.y / group.weight
  end
  local covariance = all.xy - all.x * all.y / all.weight
  local spread = all.xx - all.x * all.x / all.weight
  return math.abs(covariance) / math.sqrt(spread) / self.noise.usual
end

--- Returns whether a ramp explains a stretch better than steps at some splits do. An offset next to a step looks
--- like a ramp, so the ramp must also beat each step once the offsets are allowed for.
---@param ramp luaperf.Ramp
---@param from integer
---@param splits integer[]
---@param to integer
---@return boolean
function Fitter:beats_steps(ramp, from, splits, to)
  local of_ramp = self:significance({ first = from + 1, since = ramp.since, at = ramp.at, last = to })
  local gain_of_steps = 0
  for i, split in ipairs(splits) do
    if of_ramp and of_ramp <= self:significance({ first = from + 1, at = split + 1, last = to }) then
      return false
    end
    gain_of_steps = gain_of_steps + splits_of.gain(self, splits[i - 1] or from, split, to)
  end
  local lead = ramp.at - ramp.since >= LONG and LEAD_IF_LONG or LEAD_IF_SHORT
  return ramp.gain - gain_of_steps > (lead - GAIN_BY_CHANCE * (#splits - 1)) * self.noise.usual ^ 2
end

--- Explains a stretch whose splits all go one way. If one ramp does not do, the most sudden split is a step,
--- and the two sides of it are explained by themselves.
---@param from integer
---@param splits integer[]
---@param to integer
---@param found (integer|luaperf.Ramp)[] Gains the splits that are steps, and the ramps, in order.
function Fitter:explain_run(from, splits, to, found)
  if #splits == 0 then
    return
  end
  local ramp = self:best(from, to)
  if ramp and self:beats_steps(ramp, from, splits, to) then
    table.insert(found, ramp)
    return
  end
  local sharpest = 1
  for i, split in ipairs(splits) do
    if self:gap(split) > self:gap(splits[sharpest]) then
      sharpest = i
    end
  end
  local step = splits[sharpest]
  self:explain_run(from, table.move(splits, 1, sharpest - 1, 1, {}), step, found)
  table.insert(found, step)
  self:explain_run(step, table.move(splits, sharpest + 1, #splits, 1, {}), to, found)
end

--- Returns the distance between the two points at a split, as it would be if they had the usual noise.
---@param split integer
---@return number
function Fitter:gap(split)
  local distance = math.abs(self.points[split + 1] - self.points[split])
  local noisier = math.max(table.unpack(self.noise.of_kind, split, split + 1))
  return noisier > 0 and distance * self.noise.usual / noisier or distance
end

--- Returns the splits that are steps, and the ramps that replace the others, in order.
---@param splits integer[]
---@return (integer|luaperf.Ramp)[]
function Fitter:explain(splits)
  local count = #self.points
  local function rises(i)
    local before = splits_of.mean(self, splits[i - 1] or 0, splits[i])
    return splits_of.mean(self, splits[i], splits[i + 1] or count) > before
  end
  local found = {}
  local first = 1
  for last = 1, #splits do
    if last == #splits or rises(last + 1) ~= rises(last) then
      local run = table.move(splits, first, last, 1, {})
      self:explain_run(splits[first - 1] or 0, run, splits[last + 1] or count, found)
      first = last + 1
    end
  end
  return found
end

return M
