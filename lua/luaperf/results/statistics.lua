--- Computes means, and confidence intervals for means and their ratios. No outlier is trimmed, because a rare cost is
--- still a cost. It runs in the tool.
---
--- An interval holds the true value, except with the chance `risk`. Its margin is half its width: the standard
--- error of the mean, times a critical value of Student's t distribution.
---
--- Adding 0.0 to a value makes it a float, so that a product or a sum of large integers cannot wrap around.
local M = {}

--- The chance that an interval misses the true value.
M.RISK = 0.01

--- Beyond this many degrees of freedom, a critical value hardly changes.
local MAX_DEGREES_OF_FREEDOM = 500

--- Each step halves the range in which a critical value is known to lie.
local HALVINGS = 45

--- The number of consecutive blocks into which M.margin divides a long sample.
local BLOCKS = 8

--- Returns the chance that Student's t lies within ±sqrt(df) tan(angle). For a whole number of degrees of
--- freedom, that is a finite series in the angle's cosine.
---@param angle number
---@param df integer The degrees of freedom.
---@return number
local function chance_within(angle, df)
  local is_odd = df % 2 == 1
  local cosine = math.cos(angle)
  local term = is_odd and cosine or 1
  local sum = 0
  for power = df % 2, df - 2, 2 do
    sum = sum + term
    term = term * cosine ^ 2 * (power + 1) / (power + 2)
  end
  if is_odd then
    return (angle + math.sin(angle) * sum) * 2 / math.pi
  end
  return math.sin(angle) * sum
end

--- Computes what M.t_critical returns, by a binary search for the angle of chance_within.
---@param df integer
---@param risk number
---@return number
local function find_critical_value(df, risk)
  local low = 0.0
  local high = math.pi / 2
  for _ = 1, HALVINGS do
    local middle = (low + high) / 2
    if chance_within(middle, df) < 1 - risk then
      low = middle
    else
      high = middle
    end
  end
  return math.sqrt(df) * math.tan(high)
end

--- The critical values that were computed so far, by degrees of freedom and risk.
---@type table<string, number>
local critical_values = {}

--- Returns the value that Student's t exceeds, in either direction, with the chance `risk`.
---@param df number The degrees of freedom; at least 1. They are rounded down, which errs on the wide side.
---@param risk? number By default, M.RISK.
---@return number
function M.t_critical(df, risk)
  local whole_df = math.floor(math.min(df, MAX_DEGREES_OF_FREEDOM))
  risk = risk or M.RISK
  local key = string.pack("jn", whole_df, risk)
  if not critical_values[key] then
    critical_values[key] = find_critical_value(whole_df, risk)
  end
  return critical_values[key]
end

--- Returns the weighted mean. It sums the differences from the first value, so that the mean of equal
--- values is exactly that value, with no error of rounding.
---@param values number[] At least one.
---@param weights? number[] By default, all are 1.
---@return number
function M.mean(values, weights)
  local first = values[1]
  local offset = 0
  local total_weight = 0
  for i, value in ipairs(values) do
    local weight = weights and weights[i] or 1
    offset = offset + (value + 0.0 - first) * weight
    total_weight = total_weight + weight
  end
  if offset == 0 then
    return first
  end
  return first + offset / total_weight
end

--- Returns the covariance of the means of two paired samples, which says how far their errors go together.
--- For one sample given twice, that is the variance of its mean.
---@param a number[] At least two values.
---@param b number[] As many as `a`.
---@param weights? number[]
---@return number
function M.mean_covariance(a, b, weights)
  local mean_a = M.mean(a, weights)
  local mean_b = M.mean(b, weights)
  local sum = 0.0
  local total_weight = 0
  for i = 1, #a do
    local weight = weights and weights[i] or 1
    sum = sum + (weight + 0.0) ^ 2 * (a[i] - mean_a) * (b[i] - mean_b)
    total_weight = total_weight + weight
  end
  return sum / total_weight ^ 2 * #a / (#a - 1)
end

--- Returns how many equally weighted values a weighted sample is worth, which is at least 2. A half is
--- added, so that rounding the result down gives the nearest whole number.
---@param weights number[]
---@param unweighted_size integer The result if there are no weights.
---@return number
function M.effective_size(weights, unweighted_size)
  if #weights == 0 then
    return unweighted_size
  end
  local sum = 0.0
  local squares = 0.0
  for _, weight in ipairs(weights) do
    sum = sum + weight
    squares = squares + (weight + 0.0) ^ 2
  end
  return math.max(sum ^ 2 / squares + 0.5, 2)
end

--- Returns the margin of a mean, on the assumption that no value is related to its neighbours.
---@param values number[]
---@param weights number[]
---@param risk number?
---@return number
local function margin_if_independent(values, weights, risk)
  return M.t_critical(#values - 1, risk) * math.sqrt(M.mean_covariance(values, values, weights))
end

--- Returns half the width of the interval for a mean. On a machine whose speed drifts, neighbouring values
--- are alike, and then they say less than their number suggests. So the margin is also computed from the
--- means of consecutive blocks, and the wider of the two is returned.
---@param values number[] At least two, in the order in which they were measured.
---@param weights number[]
---@param risk? number
---@return number
function M.margin(values, weights, risk)
  local margin = margin_if_independent(values, weights, risk)
  if #values < 2 * BLOCKS then
    return margin
  end
  local block_means = {}
  local block_weights = {}
  for block = 1, BLOCKS do
    local first = (block - 1) * #values // BLOCKS + 1
    local last = block * #values // BLOCKS
    local own_values = table.move(values, first, last, 1, {})
    local own_weights = table.move(weights, first, last, 1, {})
    block_means[block] = M.mean(own_values, own_weights)
    block_weights[block] = M.mean(own_weights) * #own_weights
  end
  return math.max(margin, margin_if_independent(block_means, block_weights, risk))
end

--- Fits a line to values of equal stretches, and returns how far it rises from the start of the first to the end of
--- the last.
---@param values number[] At least three.
---@return number rise
---@return number margin
function M.rise(values)
  local count = #values
  local places = {}
  for i = 1, count do
    places[i] = i / count
  end
  local place_variance = M.mean_covariance(places, places)
  local rise = M.mean_covariance(places, values) / place_variance
  local unexplained = math.max(M.mean_covariance(values, values) - rise ^ 2 * place_variance, 0)
  return rise, M.t_critical(count - 2) * math.sqrt(unexplained / place_variance / (count - 2))
end

--- Two means that are not negative, and how well they are known.
---@class luaperf.Means
---@field base number
---@field head number
---@field base_variance number The variance of the mean, not that of single values.
---@field head_variance number The same for head.
---@field covariance number The covariance of the two means.

--- Returns the confidence interval of the ratio head / base by Fieller's method: the range of the ratios r
--- for which head - r * base is within its margin of zero.
--- Unlike an interval of logarithms, it also holds for counts that are mostly or wholly zero.
---@param means luaperf.Means
---@param t number The critical value.
---@return number low It is 0 when head may be zero.
---@return number high It is infinite when base may be zero.
function M.ratio_interval(means, t)
  local base = means.base + 0.0
  local head = means.head + 0.0
  local base_error = t ^ 2 * means.base_variance
  local head_error = t ^ 2 * means.head_variance
  local shared_error = t ^ 2 * means.covariance

  -- The bounds are the roots r of a r² - 2 b r + c = 0.
  local a = base ^ 2 - base_error
  local b = base * head - shared_error
  local c = head ^ 2 - head_error
  -- This is b² - a c, expanded so that its two largest terms cancel exactly instead of losing digits.
  local discriminant = base ^ 2 * head_error
    + head ^ 2 * base_error
    - 2 * base * head * shared_error
    + shared_error ^ 2
    - base_error * head_error
  local root = math.sqrt(math.max(discriminant, 0))

  local low = c > 0 and c / math.max(b + root, 0.0) or 0
  local high = a > 0 and (b + root) / a or math.huge
  return low, high
end

return M
