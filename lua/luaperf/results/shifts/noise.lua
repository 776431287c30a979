--- Estimates how far the points of a series stray by chance, and removes the outliers.
---
--- A point is one value of the series, and a gap is the distance between two neighbours. A point's noise is its
--- standard deviation. It has two parts: what the point's own interval shows, and the drift, which is whatever
--- else differs from one run to the next. The gaps show their total, and a few shifts hardly change the gaps.
local quantile = require "luaperf.util.quantile"
local tables = require "luaperf.util.tables"

local M = {}

--- A lone point that is this many deviations from its neighbours is taken for a disturbed run.
local OUTLIER_DEVIATIONS = 4

--- For normal noise, the median of the absolute values is this many standard deviations.
local MEDIAN_DEVIATIONS = 0.6745

--- Half of a 99% interval is about this many standard deviations.
local MARGIN_DEVIATIONS = 2.7

--- The expected noise counts as this many gaps. In a short series they outvote the gaps that are shifts.
local EXPECTED_GAPS = 3

--- If the noise is as expected, it is known as well as with this many more degrees of freedom.
local EXPECTED_FREEDOM = 8

--- An interval may be narrow by luck, so only this share of what it claims over the usual one is believed.
local TRUST_IN_NARROW_INTERVAL = 0.6

--- At least this share of the variance is taken to be drift, in judging how well the noise is known.
local LEAST_UNEXPLAINED = 0.3

--- Every point keeps this weight, so that no stretch of points has none.
local LEAST_WEIGHT = 1e-6

---@class luaperf.Noise
---@field usual number The noise of most points.
---@field expected number? What the intervals and the usual drift predict. It is absent without intervals.
---@field weights number[] For each point: 1 if it has the usual noise, and less if it has more.
---@field freedom number The degrees of freedom of `usual`.

--- Estimates the noise from the gaps. A gap holds the noise of two points, so its variance is twice that of one.
---@param values number[]
---@param weights number[]
---@param least_noise number The estimate is never lower.
---@param expected number?
---@return number
local function noise_of(values, weights, least_noise, expected)
  local gaps = {}
  for i = 2, #values do
    gaps[i - 1] = math.abs(values[i] - values[i - 1]) / math.sqrt((1 / weights[i] + 1 / weights[i - 1]) / 2)
  end
  table.sort(gaps)
  local votes = tables.join(gaps)
  if expected then
    for _ = 1, EXPECTED_GAPS do
      table.insert(votes, expected * math.sqrt(2) * MEDIAN_DEVIATIONS)
    end
  end
  local typical_gap = quantile.median(votes) / MEDIAN_DEVIATIONS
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
  local from_squares = math.sqrt(squares / math.max(count, 1) / 2)
  -- The median is the rougher estimate. With intervals to set a floor, it is needed only if no gap is noise.
  if least_noise > 0 and count > EXPECTED_GAPS then
    return math.max(from_squares, least_noise)
  end
  return math.max(typical_gap / math.sqrt(2), from_squares, least_noise)
end

--- Returns each point's weight, which is the usual variance divided by its own.
---@param margins number[]
---@param usual_own number The deviation that the median interval shows.
---@param usual number The noise of a point with that interval.
---@return number[]
local function weights_of(margins, usual_own, usual)
  local weights = {}
  for i, margin in ipairs(margins) do
    local excess = (margin / MARGIN_DEVIATIONS) ^ 2 - usual_own ^ 2
    if excess < 0 then
      excess = excess * TRUST_IN_NARROW_INTERVAL
    end
    weights[i] = usual > 0 and math.max(usual ^ 2 / (usual ^ 2 + excess), LEAST_WEIGHT) or 1
  end
  return weights
end

--- Returns the noise of a series of at least two points.
---@param values number[]
---@param margins number[] Half the width of each point's interval, or 0 if it has none.
---@param drift number? The drift that is usual for such a series.
---@return luaperf.Noise
function M.estimate(values, margins, drift)
  local usual_own = quantile.median(margins) / MARGIN_DEVIATIONS
  local expected = drift and usual_own > 0 and math.sqrt(usual_own ^ 2 + drift ^ 2) or nil
  local usual = noise_of(values, weights_of(margins, usual_own, expected or usual_own), usual_own, expected)
  local weights = weights_of(margins, usual_own, usual)
  -- Neighbouring gaps share a point, so they say less about the noise than their number suggests.
  local freedom = #values * 0.75
  if expected then
    local agreement = math.min(usual / expected, expected / usual) ^ 2
    -- Only the part of the noise that the intervals do not show is as uncertain as the gaps are few.
    local unexplained = math.max(1 - (usual_own / usual) ^ 2, LEAST_UNEXPLAINED)
    freedom = freedom / unexplained + EXPECTED_FREEDOM * agreement
  end
  return { usual = usual, expected = expected, weights = weights, freedom = freedom }
end

--- Returns the level around a point: the median of three neighbours, or of five.
---@param values number[]
---@param i integer
---@param tolerance number
---@param removes_pairs boolean
---@return number
local function level_around(values, i, tolerance, removes_pairs)
  local last = #values
  local value = values[i]
  -- A point at an end has no neighbour on one side, so the next but one on the other side stands in.
  local left = values[i > 1 and i - 1 or 3]
  local right = values[i < last and i + 1 or last - 2]
  local has_four_neighbours = i > 2 and i < last - 1
  if
    removes_pairs
    and has_four_neighbours
    and math.abs(value - left) + math.abs(value - right) > tolerance
  then
    return quantile.median({ table.unpack(values, i - 2, i + 2) })
  end
  -- This is the median of the three, without the cost of a table.
  return math.max(math.min(left, right), math.min(math.max(left, right), value))
end

--- Returns a copy of the values in which each outlier is replaced by the level around it. A lone point at
--- either end counts as an outlier too.
---@param values number[]
---@param noise luaperf.Noise
---@param removes_pairs boolean Up to two outliers among five neighbours are removed, instead of one among three.
---@return number[]
function M.without_outliers(values, noise, removes_pairs)
  local cleaned = tables.join(values)
  if #values < 3 then
    return cleaned
  end
  local tolerance = (OUTLIER_DEVIATIONS - 1) * noise.usual
  for i, value in ipairs(values) do
    local level = level_around(values, i, tolerance, removes_pairs)
    if math.abs(value - level) > tolerance then
      cleaned[i] = level
    end
  end
  return cleaned
end

return M
