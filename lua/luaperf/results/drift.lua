--- Estimates how the machine's speed differed between stored runs, and what that did to a metric. Reads no clock and no
--- file. It runs in the tool.
---
--- Each row has the time of a fixed reference workload. As the machine's speed varies within a run, the
--- rows also show how far the case follows it: about fully for Lua code, and not at all for a sleep.
---
--- The slope says how far. It is that of the line through the rows, with the logarithm of the reference's time
--- as x and that of the metric as y. Logarithms turn "10% slower" into the same step at any size.
--- The slope is 1 for a metric that is proportional to the reference's time, and 0 for one that does not
--- depend on it.
local quantile = require "luaperf.util.quantile"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- The rows of a run are averaged in this many consecutive blocks, which evens out the noise of single rows.
local BLOCKS = 16

--- The range in which a slope can lie. Code that misses the caches can suffer more than the reference does.
--- If the rows do not tell the slope, it may be anywhere in this range.
local MIN_SLOPE = 0
local MAX_SLOPE = 1.5

--- Noise in the reference makes a fitted slope too flat, by up to about this much.
local FLATTENING = 0.2

--- How far the slope of a case usually is from its share of time on the CPU, as the margin of an interval.
local EXPECTED_SLOPE_MARGIN = 0.5

--- A difference between two versions is taken for a change of the code if it is this many times the median one.
local CODE_CHANGE = 4

---@class luaperf.Drift
---@field speed number The reference's time in head, divided by its time in base.
---@field slope number The metric is proportional to `speed` raised to this power.
---@field slope_margin number How far the true slope may be from `slope`.

--- Returns the rows that have both the reference and a metric.
---@param entry luaperf.Entry
---@param metric string
---@return luaperf.Row[]
local function rows_with_reference(entry, metric)
  local rows = {}
  for _, row in ipairs(entry.results) do
    if type(row.reference) == "number" and type(row[metric]) == "number" then
      rows[#rows + 1] = row
    end
  end
  return rows
end

--- Returns the logarithm of a field's mean in each block of rows, less the mean of those logarithms.
---@param rows luaperf.Row[]
---@param field string
---@return number[]
local function centred_logarithms(rows, field)
  local logarithms = {}
  for block = 1, BLOCKS do
    -- The total starts above 0 so that it always has a logarithm.
    local total = 1e-9
    local calls = 0
    for i = (block - 1) * #rows // BLOCKS + 1, block * #rows // BLOCKS do
      local row = rows[i]
      total = total + math.abs(row[field] + 0.0) * row.iterations
      calls = calls + row.iterations
    end
    logarithms[block] = math.log(total / calls)
  end
  local mean = statistics.mean(logarithms)
  for block = 1, BLOCKS do
    logarithms[block] = logarithms[block] - mean
  end
  return logarithms
end

--- Returns the nearest slope that is in the possible range.
---@param slope number
---@return number
local function possible_slope(slope)
  return math.min(math.max(slope, MIN_SLOPE), MAX_SLOPE)
end

--- Fits a line through the origin by least squares. Returns nothing if there are too few points, or if the
--- machine's speed hardly varied.
---@param x number[] Logarithms of the reference's time.
---@param y number[] Those of the metric.
---@param degrees integer The degrees of freedom: the points, less the figures that were fitted to them.
---@return number? slope
---@return number? margin It grows with the scatter around the line, and shrinks with the spread of x.
local function fit_line(x, y, degrees)
  local sum_xx = 0
  local sum_xy = 0
  local sum_yy = 0
  for i = 1, #x do
    sum_xx = sum_xx + x[i] ^ 2
    sum_xy = sum_xy + x[i] * y[i]
    sum_yy = sum_yy + y[i] ^ 2
  end
  if degrees < 1 or sum_xx < 1e-6 then
    return nil, nil
  end
  local unexplained = math.max(sum_yy - sum_xy ^ 2 / sum_xx, 0)
  local margin = statistics.t_critical(degrees) * math.sqrt(unexplained / degrees / sum_xx)
  return possible_slope(sum_xy / sum_xx), margin
end

--- Fits one slope to the rows of all the entries. Returns the middle of the possible range, with a margin that
--- covers all of it, if the rows do not tell the slope.
---@param entries luaperf.Entry[]
---@param metric string
---@return number slope
---@return number margin
function M.fit_slope(entries, metric)
  local x = {}
  local y = {}
  for _, entry in ipairs(entries) do
    local rows = rows_with_reference(entry, metric)
    if #rows >= 2 * BLOCKS then
      tables.append(x, centred_logarithms(rows, "reference"))
      tables.append(y, centred_logarithms(rows, metric))
    end
  end
  -- The slope and each run's mean were fitted.
  local slope, margin = fit_line(x, y, #x - #x // BLOCKS - 1)
  local middle = (MIN_SLOPE + MAX_SLOPE) / 2
  local half_range = middle - MIN_SLOPE
  if not slope or margin + FLATTENING >= half_range then
    return middle, half_range
  end
  return slope, margin + FLATTENING
end

--- Returns the differences between versions that a slope explains about as well as it explains most of them.
---@param x number[] The differences in the logarithm of the reference's time.
---@param y number[] Those of the metric.
---@param slope number
---@return number[] x
---@return number[] y
local function without_code_changes(x, y, slope)
  local surprises = {}
  for i = 1, #x do
    surprises[i] = math.abs(y[i] - slope * x[i])
  end
  local limit = surprises[1] and CODE_CHANGE * quantile.median(surprises)
  local kept_x = {}
  local kept_y = {}
  for i, surprise in ipairs(surprises) do
    if surprise <= limit and surprise < math.huge then
      table.insert(kept_x, x[i])
      table.insert(kept_y, y[i])
    end
  end
  return kept_x, kept_y
end

--- Returns the median of the slopes that single differences have, or nil if the machine's speed never changed.
--- It is rougher than a fit, but a few changes of the code do not move it.
---@param x number[]
---@param y number[]
---@return number?
local function median_slope(x, y)
  local slopes = {}
  for i = 1, #x do
    if x[i] ~= 0 then
      table.insert(slopes, possible_slope(y[i] / x[i]))
    end
  end
  return slopes[1] and quantile.median(slopes)
end

--- Fits the slope to the differences between the neighbouring versions of a history, which has no rows. The less
--- those tell, the nearer the result is to the expected slope.
---@param references number[] The reference's time at each version.
---@param times number[] The metric's. All are positive.
---@param expected number
---@return number
function M.slope_over_versions(references, times, expected)
  local x = {}
  local y = {}
  for i = 2, #times do
    x[i - 1] = math.log(references[i] / references[i - 1])
    y[i - 1] = math.log(times[i] / times[i - 1])
  end
  -- Either slope alone can hide a change of the code. The expected one may be wrong for this case, and the median
  -- one is a matter of chance if the machine's speed seldom changed.
  x, y = without_code_changes(x, y, expected)
  x, y = without_code_changes(x, y, median_slope(x, y) or expected)
  local slope, margin = fit_line(x, y, #x - 1)
  if not slope then
    return expected
  end
  local trust = EXPECTED_SLOPE_MARGIN ^ 2 / (EXPECTED_SLOPE_MARGIN ^ 2 + margin ^ 2)
  return expected + trust * (slope - expected)
end

--- Returns the mean time of the reference, or 0 if the entry has none.
---@param entry luaperf.Entry
---@return number
function M.reference_time(entry)
  local series = summary.series(entry, "reference")
  if #series.ids == 0 then
    return 0
  end
  return statistics.mean(series.values, series.calls)
end

--- Returns the drift between two entries, or nil unless both have the reference. Its time depends on the runtime,
--- so it shows no drift between two runtimes.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@return luaperf.Drift?
function M.between(base, head, metric)
  local before = M.reference_time(base)
  local after = M.reference_time(head)
  if not (before > 0 and after > 0) or base.lua ~= head.lua then
    return nil
  end
  local slope, margin = M.fit_slope({ base, head }, metric)
  return { speed = after / before, slope = slope, slope_margin = margin }
end

--- Returns a series without the part of each process's value that the machine's speed at that time explains.
---@param series luaperf.Series
---@param entry luaperf.Entry The one that the series is from.
---@param slope number
---@return luaperf.Series
function M.corrected(series, entry, slope)
  local references = summary.series(entry, "reference")
  local mean = statistics.mean(references.values, references.calls)
  local reference_by_id = {}
  for i, id in ipairs(references.ids) do
    if references.values[i] > 0 then
      reference_by_id[id] = references.values[i]
    end
  end
  local values = {}
  for i, id in ipairs(series.ids) do
    local speed = (reference_by_id[id] or mean) / mean
    values[i] = series.values[i] / speed ^ slope
  end
  return tables.merge(series, { values = values })
end

return M
