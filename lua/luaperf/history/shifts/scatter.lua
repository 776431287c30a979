--- Estimates how far the points of a series stray by chance, and removes the outliers. It runs in the tool.
---
--- A point's noise is its standard deviation. It has two parts: what the point's own interval shows, and the drift,
--- which is whatever else differs from one run to the next. The gaps between neighbours show their total, and a few
--- shifts hardly change the gaps.
local quantile = require "luaperf.util.quantile"
local tables = require "luaperf.util.tables"

local M = {}

--- A lone point that is this many deviations from its neighbours is taken for a disturbed run.
local OUTLIER_DEVIATIONS = 4

--- For normal noise, the median of the absolute values is this many standard deviations.
local MEDIAN_DEVIATIONS = 0.6745

--- Half of a 99% interval is about this many standard deviations.
M.MARGIN_DEVIATIONS = 2.7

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

--- Points that were measured in the same way share this table, and their noise is estimated together.
---@class luaperf.PointKind
---@field drift number? The usual standard deviation between runs that the intervals do not cover, as a share.
---@field is_steady boolean? A disturbed run is so rare that two points which agree make a level.

---@class luaperf.Noise
---@field usual number The noise of most points.
---@field expected number? What the intervals and the usual drift predict. It is absent without intervals.
---@field weights number[] For each point: 1 if it has the usual noise, and less if it has more.
---@field freedom number The degrees of freedom of `usual`.

--- The noise of a whole series. Its inherited fields are those of the commonest kind, but it has a weight for
--- every point.
---@class luaperf.SeriesNoise: luaperf.Noise
---@field of_kind number[] For each point, the usual noise of its kind.
---@field alone (number|false)[] Its variance as a level by itself, or false if its kind has no intervals.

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
    local excess = (margin / M.MARGIN_DEVIATIONS) ^ 2 - usual_own ^ 2
    if excess < 0 then
      excess = excess * TRUST_IN_NARROW_INTERVAL
    end
    weights[i] = usual > 0 and math.max(usual ^ 2 / (usual ^ 2 + excess), LEAST_WEIGHT) or 1
  end
  return weights
end

--- Returns the noise of some points of one kind.
---@param values number[]
---@param margins number[] Half the width of each point's interval, or 0 if it has none.
---@param drift number? The drift that is usual for such a series.
---@return luaperf.Noise
local function estimate_kind(values, margins, drift)
  local usual_own = quantile.median(margins) / M.MARGIN_DEVIATIONS
  local expected = drift and usual_own > 0 and math.sqrt(usual_own ^ 2 + drift ^ 2) or nil
  if #values == 1 then
    return { usual = expected or 0, expected = expected, weights = { 1 }, freedom = EXPECTED_FREEDOM }
  end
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

--- Returns the noise of a series of at least two points. A kind whose noise is known less well than the commonest
--- kind's gets less weight, so that one threshold serves all points.
---@param values number[]
---@param margins number[]
---@param kinds luaperf.PointKind[] For each point. If they differ, each must have a drift.
---@param critical fun(freedom: number): number Returns how many deviations are significant.
---@return luaperf.SeriesNoise
function M.estimate(values, margins, kinds, critical)
  local groups = {}
  local by_kind = {}
  for i, kind in ipairs(kinds) do
    if not by_kind[kind] then
      by_kind[kind] = { drift = kind.drift, points = {}, values = {}, margins = {} }
      table.insert(groups, by_kind[kind])
    end
    local group = by_kind[kind]
    local size = #group.points + 1
    group.points[size] = i
    group.values[size] = values[i]
    group.margins[size] = margins[i]
  end
  local commonest = groups[1]
  for _, group in ipairs(groups) do
    group.noise = estimate_kind(group.values, group.margins, group.drift)
    -- A few points without intervals may agree by luck, and must not outweigh those of other kinds.
    if #groups > 1 and not group.noise.expected then
      group.noise.usual = math.max(group.noise.usual, group.drift)
    end
    commonest = #group.points > #commonest.points and group or commonest
  end

  local noise = tables.merge(commonest.noise, { weights = {}, of_kind = {}, alone = {} })
  for _, group in ipairs(groups) do
    local own = group.noise
    local doubt = critical(own.freedom) / critical(noise.freedom)
    local share = group == commonest and 1 or (noise.usual / (own.usual * doubt)) ^ 2
    for k, i in ipairs(group.points) do
      noise.weights[i] = own.weights[k] * share
      noise.of_kind[i] = own.usual
      noise.alone[i] = own.expected ~= nil
        and math.max(own.usual, own.expected) ^ 2 + own.usual ^ 2 * (1 / own.weights[k] - 1)
    end
  end
  return noise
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
--- either end counts as an outlier too. That level comes from points that are no noisier than the outlier's kind.
--- They may be far away, so the outlier's next neighbours must be nearer to the level than to the outlier.
---@param values number[]
---@param noise luaperf.SeriesNoise
---@param kinds luaperf.PointKind[] Unless a point's is steady, two outliers among five neighbours are removed too.
---@return number[]
function M.without_outliers(values, noise, kinds)
  local cleaned = tables.join(values)
  for own in pairs(tables.set(noise.of_kind)) do
    local peers = {}
    local points = {}
    for i, value in ipairs(values) do
      if noise.of_kind[i] <= own then
        table.insert(peers, value)
        table.insert(points, i)
      end
    end
    local tolerance = (OUTLIER_DEVIATIONS - 1) * own
    for k, i in ipairs(#peers >= 3 and points or {}) do
      local removes_pairs = not kinds[i].is_steady
      local level = level_around(peers, k, tolerance, removes_pairs)
      if noise.of_kind[i] == own and math.abs(values[i] - level) > tolerance then
        local nearby = level_around(values, i, tolerance, removes_pairs)
        cleaned[i] = math.abs(nearby - level) < math.abs(nearby - values[i]) and level or values[i]
      end
    end
  end
  return cleaned
end

return M
