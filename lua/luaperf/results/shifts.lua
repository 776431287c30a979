--- Finds the places where a noisy series of values shifted from one level to another.
---
--- A point is one value of the series. A split divides the points in two, and is given as the index of the
--- last point before it. Its gain is how much better two means fit the points than one does. A split is
--- significant if noise alone is unlikely to give that gain. The noise is a point's standard deviation, or
--- typical error.
---
--- The method is seeded binary segmentation. It looks for the most significant split of a stretch of points,
--- or of any of its halves, quarters and so on. It takes that split and searches both sides again. The noise
--- is estimated from the differences between neighbours, which a few shifts hardly change.
local quantile = require "luaperf.util.quantile"
local statistics = require "luaperf.results.statistics"

local M = {}

--- Roughly the chance that a shift is found in a flat series.
local RISK = 0.001

--- A change of level by less than this share is not reported.
local MIN_CHANGE = 0.01

--- The fewest points that make a level.
local MIN_POINTS = 2

--- A lone point that is this many deviations from its neighbours is taken for a disturbed run.
local OUTLIER_DEVIATIONS = 4

--- For normal noise, the median of the absolute values is this many standard deviations.
local MEDIAN_DEVIATIONS = 0.6745

---@class luaperf.LevelShift
---@field at integer The first point of the new level.
---@field before number The median of the old level.
---@field after number The median of the new level.

--- Estimates the standard deviation of a point from the gaps between neighbours. A gap holds the noise of
--- two points, so its variance is twice that of one.
---@param values number[]
---@param least_noise number The estimate is never lower.
---@return number
local function noise_of(values, least_noise)
  local gaps = {}
  for i = 2, #values do
    gaps[i - 1] = math.abs(values[i] - values[i - 1])
  end
  table.sort(gaps)
  local typical_gap = quantile.median(gaps) / MEDIAN_DEVIATIONS
  -- Where most neighbours are equal the median says nothing, so all but the three largest gaps count as noise.
  -- Those three may be shifts.
  local mostly_equal = typical_gap == 0 and least_noise == 0
  local squares = 0
  local count = 0
  for i, gap in ipairs(gaps) do
    local is_noise = gap <= OUTLIER_DEVIATIONS * typical_gap or (mostly_equal and i <= #gaps - 3)
    if is_noise then
      squares = squares + gap ^ 2
      count = count + 1
    end
  end
  local from_median = typical_gap / math.sqrt(2)
  local from_squares = math.sqrt(squares / math.max(count, 1) / 2)
  return math.max(from_median, from_squares, least_noise)
end

--- Returns a point's value, or the level around it if the point is an outlier. That removes up to two
--- outliers among five neighbours, and one at either end of the series.
---@param values number[]
---@param i integer
---@param tolerance number How far a point may be from the level around it.
---@return number
local function without_outlier(values, i, tolerance)
  local last = #values
  local value = values[i]
  -- A point at an end has no neighbour on one side, so the next but one on the other side stands in.
  local left = values[i > 1 and i - 1 or 3]
  local right = values[i < last and i + 1 or last - 2]
  local has_four_neighbours = i > 2 and i < last - 1
  local level
  if has_four_neighbours and math.abs(value - left) + math.abs(value - right) > tolerance then
    level = quantile.median({ table.unpack(values, i - 2, i + 2) })
  else
    -- This is the median of the three, without the cost of a table.
    level = math.max(math.min(left, right), math.min(math.max(left, right), value))
  end
  return math.abs(value - level) > tolerance and level or value
end

--- Returns the sum of the first i points at each index i from 0, with outliers replaced.
---@param values number[]
---@param noise number
---@return number[]
local function running_sums(values, noise)
  local tolerance = (OUTLIER_DEVIATIONS - 1) * noise
  local sums = { [0] = 0 }
  for i = 1, #values do
    sums[i] = sums[i - 1] + without_outlier(values, i, tolerance)
  end
  return sums
end

--- Finds the best split of the points from `from` + 1 to `to`. A split is given as the last point before it.
---@param sums number[]
---@param from integer
---@param to integer
---@return number gain How much the split lowers the sum of squared deviations.
---@return integer? split Nil if no split gains anything.
local function best_split(sums, from, to)
  local size = to - from
  local sum_before = sums[from]
  local mean = (sums[to] - sum_before) / size
  local best_gain = 0
  local best
  for split = from + MIN_POINTS, to - MIN_POINTS do
    local excess = sums[split] - sum_before - mean * (split - from)
    local gain = excess * excess * size / ((split - from) * (to - split))
    if gain > best_gain then
      best_gain = gain
      best = split
    end
  end
  return best_gain, best
end

--- Finds the significant splits of the points from `from` + 1 to `to`.
---@param sums number[]
---@param from integer
---@param to integer
---@param needed_gain number
---@param splits integer[] The splits are appended to it, in order.
local function add_splits(sums, from, to, needed_gain, splits)
  local best_gain = needed_gain
  local best
  local size = to - from
  while size >= 2 * MIN_POINTS do
    -- The windows overlap by half, and the last one is moved back to end at `to`.
    local step = size // 2
    for start = from, to - size + step - 1, step do
      local gain, split = best_split(sums, math.min(start, to - size), math.min(start + size, to))
      if gain > best_gain then
        best_gain = gain
        best = split
      end
    end
    size = step
  end
  if best then
    add_splits(sums, from, best, needed_gain, splits)
    table.insert(splits, best)
    add_splits(sums, best, to, needed_gain, splits)
  end
end

--- Looks for each split again between its two neighbours, and drops it if it is not significant there.
---@param sums number[]
---@param splits integer[]
---@param needed_gain number
---@return integer[]
local function refined(sums, splits, needed_gain)
  local kept = {}
  for i = 1, #splits do
    local gain, split = best_split(sums, kept[#kept] or 0, splits[i + 1] or #sums)
    if gain > needed_gain then
      table.insert(kept, split)
    end
  end
  return kept
end

--- Returns the values and margins to search. Noise grows with the level, so they are on the scale of
--- logarithms if all values are positive.
---@param values number[]
---@param margins number[]
---@return number[] values
---@return number[] margins On the same scale.
local function rescaled(values, margins)
  local all_positive = true
  for _, value in ipairs(values) do
    if value <= 0 then
      all_positive = false
    end
  end
  local scaled_values = {}
  local scaled_margins = {}
  for i, value in ipairs(values) do
    if all_positive then
      scaled_values[i] = math.log(value)
      scaled_margins[i] = margins[i] / value
    else
      scaled_values[i] = value + 0.0
      scaled_margins[i] = margins[i] + 0.0
    end
  end
  return scaled_values, scaled_margins
end

--- Returns the gain above which a split is significant.
---@param noise number
---@param count integer The points of the series.
---@return number
local function needed_gain_for(noise, count)
  -- The risk is shared among the places that are tried, each of them in several windows.
  local risk = RISK / count / math.min(count / 10, 4)
  -- Neighbouring gaps share a point, so they say less about the noise than their number suggests.
  local degrees_of_freedom = count * 0.75
  -- The last term keeps errors of rounding from splitting a series that has no noise at all.
  return (noise * statistics.t_critical(degrees_of_freedom, risk)) ^ 2 + 1e-18
end

--- Returns the significant splits of a series that has noise.
---@param values number[]
---@param margins number[]
---@return integer[]
local function noisy_splits(values, margins)
  if #values < 2 * MIN_POINTS then
    return {}
  end
  local scaled_values, scaled_margins = rescaled(values, margins)
  -- A point is at least as noisy as its own interval says, and a margin is about four deviations.
  local noise = noise_of(scaled_values, quantile.median(scaled_margins) / 4)
  local needed_gain = needed_gain_for(noise, #values)
  local sums = running_sums(scaled_values, noise)
  local splits = {}
  add_splits(sums, 0, #values, needed_gain, splits)
  return refined(sums, splits, needed_gain)
end

--- Returns a split for every change of value.
---@param values number[]
---@return integer[]
local function exact_splits(values)
  local splits = {}
  for i = 1, #values - 1 do
    if values[i] ~= values[i + 1] then
      table.insert(splits, i)
    end
  end
  return splits
end

---@param values number[]
---@param first integer
---@param last integer
---@return number
local function median_between(values, first, last)
  return quantile.median(table.move(values, first, last, 1, {}))
end

--- Returns the shifts of a series, in the order of its points.
---@param values number[]
---@param margins number[] Half the width of each value's interval, or 0 if it has none.
---@param exact boolean The values have no noise, so every change is a shift.
---@return luaperf.LevelShift[]
function M.find(values, margins, exact)
  local splits = exact and exact_splits(values) or noisy_splits(values, margins)
  local shifts = {}
  for i, split in ipairs(splits) do
    local before = median_between(values, (splits[i - 1] or 0) + 1, split)
    local after = median_between(values, split + 1, splits[i + 1] or #values)
    if exact or math.abs(after - before) > MIN_CHANGE * math.abs(before) then
      table.insert(shifts, { at = split + 1, before = before, after = after })
    end
  end
  return shifts
end

return M
