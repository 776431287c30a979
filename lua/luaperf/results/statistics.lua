--- Means, and intervals for them and their ratios. Nothing is trimmed: a rare cost is still a cost.
local M = {}

--- The chance that an interval misses the true value.
M.RISK = 0.01

--- The chance that Student's t lies within ±sqrt(df) tan(angle). Exact for whole `df`.
---@param angle number
---@param df integer
---@return number
local function t_within(angle, df)
  local odd, cosine = df % 2, math.cos(angle)
  local term, sum = odd == 1 and cosine or 1, 0
  for power = odd, df - 2, 2 do
    sum, term = sum + term, term * cosine ^ 2 * (power + 1) / (power + 2)
  end
  return odd == 1 and (angle + math.sin(angle) * sum) * 2 / math.pi or math.sin(angle) * sum
end

local critical_values = {}

--- The t that is exceeded, in either direction, with the chance `risk`.
---@param df number At least 1. Rounding it down errs on the wide side.
---@param risk? number
---@return number
function M.t_critical(df, risk)
  df, risk = math.floor(math.min(df, 500)), risk or M.RISK
  local key = string.pack("jn", df, risk)
  if not critical_values[key] then
    local low, high = 0.0, math.pi / 2
    for _ = 1, 45 do
      local middle = (low + high) / 2
      if t_within(middle, df) < 1 - risk then
        low = middle
      else
        high = middle
      end
    end
    critical_values[key] = math.sqrt(df) * math.tan(high)
  end
  return critical_values[key]
end

--- Of equal values, that very value.
---@param values number[]
---@param weights? number[]
---@return number
function M.mean(values, weights)
  local offset, total = 0, 0
  for i, value in ipairs(values) do
    local weight = weights and weights[i] or 1
    offset, total = offset + (value + 0.0 - values[1]) * weight, total + weight
  end
  return offset == 0 and values[1] or values[1] + offset / total
end

--- The covariance of the means of two paired samples, each of two values or more.
---@param a number[]
---@param b number[]
---@param weights? number[]
---@return number
function M.mean_covariance(a, b, weights)
  local mean_a, mean_b, sum, total = M.mean(a, weights), M.mean(b, weights), 0.0, 0
  for i = 1, #a do
    local weight = weights and weights[i] or 1
    sum, total = sum + (weight + 0.0) ^ 2 * (a[i] - mean_a) * (b[i] - mean_b), total + weight
  end
  return sum / total ^ 2 * #a / (#a - 1)
end

--- How many equal samples some unequal ones are worth; at least 2.
---@param weights number[]
---@param otherwise integer For no weights.
---@return number
function M.effective_size(weights, otherwise)
  local sum, squares = 0.0, 0.0
  for _, weight in ipairs(weights) do
    sum, squares = sum + weight, squares + (weight + 0.0) ^ 2
  end
  return weights[1] and math.max(sum ^ 2 / squares + 0.5, 2) or otherwise
end

local BLOCKS = 8

--- Half the width of the interval for a mean. A machine that drifts makes neighbours alike, and
--- then they say less than their number suggests; so the means of consecutive blocks are tried
--- too, and the wider answer stands.
---@param values number[] In the order of time; two or more.
---@param weights number[]
---@param risk? number
---@return number
function M.margin(values, weights, risk)
  local margin = M.t_critical(#values - 1, risk) * math.sqrt(M.mean_covariance(values, values, weights))
  if #values < 2 * BLOCKS then
    return margin
  end
  local means, totals = {}, {}
  for block = 1, BLOCKS do
    local first, last = (block - 1) * #values // BLOCKS + 1, block * #values // BLOCKS
    local part = table.move(weights, first, last, 1, {})
    means[block], totals[block] = M.mean(table.move(values, first, last, 1, {}), part), M.mean(part) * #part
  end
  return math.max(margin, M.t_critical(BLOCKS - 1, risk) * math.sqrt(M.mean_covariance(means, means, totals)))
end

--- Two means that are not negative, and how well they are known.
---@class luaperf.Means
---@field base number
---@field head number
---@field base_variance number Of the mean, as are the next two.
---@field head_variance number
---@field covariance number

--- The ratios head / base that a t test would not reject (Fieller's interval). Unlike an interval
--- of logarithms, it holds for counts that are mostly or wholly zero.
---@param means luaperf.Means
---@param t number
---@return number low
---@return number high Infinite when the base may be zero.
function M.ratio_interval(means, t)
  local base, head = means.base + 0.0, means.head + 0.0
  local vb, vh, cov = t ^ 2 * means.base_variance, t ^ 2 * means.head_variance, t ^ 2 * means.covariance
  local a, b, c = base ^ 2 - vb, base * head - cov, head ^ 2 - vh
  -- b² - ac, expanded so that the large terms cancel on paper.
  local root =
    math.sqrt(math.max(base ^ 2 * vh + head ^ 2 * vb - 2 * base * head * cov + cov ^ 2 - vb * vh, 0))
  return c > 0 and c / math.max(b + root, 0.0) or 0, a > 0 and (b + root) / a or math.huge
end

return M
