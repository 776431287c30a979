--- Judges whether one thing costs more than another.
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"

local M = {}

---@alias luaperf.Verdict "slower"|"faster"|"same"|"unsure"

---@class luaperf.Comparison
---@field benchmark_name string
---@field target string
---@field baseline string? The target that this one was set against.
---@field metric string
---@field ratio number Infinite for a cost that the base does not have at all.
---@field low number? The 99% interval, absent when there was too little data.
---@field high number?
---@field verdict luaperf.Verdict For a count, "slower" is more and "faster" fewer.
---@field drift number? Between stored runs: how the reference workload's time changed. `ratio` is corrected for it.
---@field exact boolean? Both counts were exact.

local SAME_WITHIN = 0.01
local MIN_PAIRS = 3

---@param low number?
---@param high number?
---@return luaperf.Verdict
function M.name(low, high)
  if not (low and high) then
    return "unsure"
  elseif low > 1 or high < 1 then
    return low > 1 and "slower" or "faster"
  end
  return low >= 1 - SAME_WITHIN and high <= 1 + SAME_WITHIN and "same" or "unsure"
end

--- With an interval of one point, or none.
---@param base number
---@param head number
---@param certain boolean
---@return table
function M.point(base, head, certain)
  local ratio = base == head and 1 or head / base
  -- A ratio says nothing about which of two negative numbers is larger.
  local bound = certain and (base == head or base >= 0 and head >= 0) and ratio or nil
  return { ratio = ratio, low = bound, high = bound, verdict = M.name(bound, bound) }
end

--- Judges values that were measured side by side, a pair of processes at a time.
---@param base number[]
---@param head number[]
---@param risk? number
---@param weights? number[]
---@return table judgement The ratio, low, high and verdict of a Comparison.
function M.paired(base, head, risk, weights)
  local means = { base = statistics.mean(base, weights), head = statistics.mean(head, weights) }
  if #base < MIN_PAIRS or means.base < 0 or means.head < 0 then
    return M.point(means.base, means.head, false)
  end
  means.base_variance = statistics.mean_covariance(base, base, weights)
  means.head_variance = statistics.mean_covariance(head, head, weights)
  means.covariance = statistics.mean_covariance(base, head, weights)
  if means.base_variance + means.head_variance == 0 then
    return M.point(means.base, means.head, #base >= summary.WITNESSES)
  end
  local ratio = means.head == means.base and 1 or means.head / means.base
  local low, high = statistics.ratio_interval(
    means,
    statistics.t_critical(statistics.effective_size(weights or {}, #base) - 1, risk)
  )
  -- Rounding must not push the interval off its own estimate.
  low, high = math.min(low, ratio), math.max(high, ratio)
  return { ratio = ratio, low = low, high = high, verdict = M.name(low, high) }
end

--- A metric's value in each pair of processes that has it on both sides.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@return number[] base
---@return number[] head
---@return number[] weights The calls that each pair made.
function M.pairs(base, head, metric)
  local ours, theirs, by_id = summary.series(base, metric), summary.series(head, metric), {}
  for i, id in ipairs(ours.ids) do
    by_id[id] = i
  end
  local a, b, weights = {}, {}, {}
  for i, id in ipairs(theirs.ids) do
    if by_id[id] then
      a[#a + 1], b[#b + 1] = ours.values[by_id[id]], theirs.values[i]
      weights[#a] = ours.calls[by_id[id]] + theirs.calls[i]
    end
  end
  return a, b, weights
end

--- Names a judgement.
---@param judgement table
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@return luaperf.Comparison
function M.comparison(judgement, base, head, metric)
  judgement.benchmark_name, judgement.target, judgement.metric = head.benchmark_name, head.target, metric
  judgement.baseline = base.target ~= head.target and base.target or nil
  judgement.exact = base.summary[metric].exact and head.summary[metric].exact
  return judgement
end

--- Judges one metric of two entries that were measured interleaved.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@param risk? number
---@return luaperf.Comparison? comparison Nil unless both have the metric.
function M.judge(base, head, metric, risk)
  local a, b, weights = M.pairs(base, head, metric)
  if a[1] and base.summary[metric] and head.summary[metric] then
    return M.comparison(M.paired(a, b, risk, weights), base, head, metric)
  end
end

--- Judges each metric.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return luaperf.Comparison[]
function M.compare(base, head)
  local comparisons = {}
  for _, metric in ipairs(metrics.names({ head })) do
    comparisons[#comparisons + 1] = M.judge(base, head, metric)
  end
  return comparisons
end

return M
