--- Judges whether head costs more than base, by default from pairs of their processes that were measured in turns.
--- docs/internals/method.md explains the method. It is pure, and runs in the tool.
local directions = require "luaperf.results.directions"
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local throughput = require "luaperf.results.throughput"

local M = {}

--- "slower" always means worse: more of a cost, or less of a metric that is better when higher. A metric
--- whose direction is unknown is only "higher" or "lower".
---@alias luaperf.Verdict "slower"|"faster"|"higher"|"lower"|"same"|"unsure"

--- The ratio of two figures, head over base. Its verdict takes a higher figure for a worse one.
---@class luaperf.Judgement
---@field ratio number It is infinite for a cost that the base does not have at all.
---@field low number? The 99% interval. It is absent when there was too little data.
---@field high number?
---@field verdict luaperf.Verdict
---@field drift number? Between stored runs: how the reference workload's time changed. `ratio` is corrected for it.

--- A judgement of one metric of one case. Its verdict follows the metric's direction.
---@class luaperf.Comparison: luaperf.Judgement, luaperf.Identity
---@field baseline string? The target that this one was set against.
---@field metric string
---@field better "higher"|"unknown"? It is absent for a metric that is better when lower.
---@field exact boolean? Both counts were exact.

--- Judges a metric that two entries both have. `risk` is the chance that the interval misses the truth.
---@alias luaperf.Method fun(base: luaperf.Entry, head: luaperf.Entry, metric: string, risk: number?): luaperf.Judgement?

--- Two things are the same when the whole interval of their ratio is this close to 1.
local SAME_WITHIN = 0.01

--- With fewer pairs of processes than this, a ratio gets no interval.
M.MIN_PAIRS = 3

--- For each direction but "lower", the verdicts that replace those of a cost.
local VERDICTS_BY_DIRECTION = {
  higher = { slower = "faster", faster = "slower" },
  unknown = { slower = "higher", faster = "lower" },
}

--- Returns whether a ratio never varied, so that any difference is sure.
---@param comparison luaperf.Comparison
---@return boolean
function M.is_constant(comparison)
  return comparison.exact or (comparison.low ~= nil and comparison.low == comparison.high)
end

--- Returns the verdict for the interval of a ratio of costs.
---@param low number?
---@param high number?
---@return luaperf.Verdict
function M.name(low, high)
  if not (low and high) then
    return "unsure"
  elseif low > 1 then
    return "slower"
  elseif high < 1 then
    return "faster"
  elseif low >= 1 - SAME_WITHIN and high <= 1 + SAME_WITHIN then
    return "same"
  end
  return "unsure"
end

---@param base number
---@param head number
---@return number
local function ratio_of(base, head)
  return base == head and 1 or head / base
end

--- Judges two single figures. If they are certain, the interval is one point; otherwise there is none.
---@param base number
---@param head number
---@param certain boolean
---@return luaperf.Judgement
function M.point(base, head, certain)
  local ratio = ratio_of(base, head)
  -- A ratio says nothing about which of two negative numbers is larger.
  local ratio_shows_order = base == head or (base >= 0 and head >= 0)
  if certain and ratio_shows_order then
    return { ratio = ratio, low = ratio, high = ratio, verdict = M.name(ratio, ratio) }
  end
  return { ratio = ratio, verdict = "unsure" }
end

--- Judges values that were measured side by side, one pair of processes at a time.
---@param base number[]
---@param head number[]
---@param risk? number
---@param weights? number[]
---@return luaperf.Judgement
function M.paired(base, head, risk, weights)
  local base_mean = statistics.mean(base, weights)
  local head_mean = statistics.mean(head, weights)
  if #base < M.MIN_PAIRS or base_mean < 0 or head_mean < 0 then
    return M.point(base_mean, head_mean, false)
  end
  local means = {
    base = base_mean,
    head = head_mean,
    base_variance = statistics.mean_covariance(base, base, weights),
    head_variance = statistics.mean_covariance(head, head, weights),
    covariance = statistics.mean_covariance(base, head, weights),
  }
  -- No value varied. That counts as certain only if enough processes agree.
  if means.base_variance + means.head_variance == 0 then
    return M.point(base_mean, head_mean, #base >= summary.PROCESSES_FOR_EXACT)
  end
  local degrees_of_freedom = statistics.effective_size(weights or {}, #base) - 1
  local low, high = statistics.ratio_interval(means, statistics.t_critical(degrees_of_freedom, risk))
  local ratio = ratio_of(base_mean, head_mean)
  -- Rounding must not push the interval off its own estimate.
  low = math.min(low, ratio)
  high = math.max(high, ratio)
  return { ratio = ratio, low = low, high = high, verdict = M.name(low, high) }
end

--- Judges a metric by the pairs of processes that have it on both sides.
---@type luaperf.Method
local function in_turns(base, head, metric, risk)
  local base_series = summary.series(base, metric)
  local head_series = summary.series(head, metric)
  local places_in_base = {}
  for place, id in ipairs(base_series.ids) do
    places_in_base[id] = place
  end
  local base_values = {}
  local head_values = {}
  local weights = {}
  for head_place, id in ipairs(head_series.ids) do
    local base_place = places_in_base[id]
    if base_place then
      table.insert(base_values, base_series.values[base_place])
      table.insert(head_values, head_series.values[head_place])
      table.insert(weights, base_series.calls[base_place] + head_series.calls[head_place])
    end
  end
  return base_values[1] and M.paired(base_values, head_values, risk, weights)
end

--- Judges a throughput from the judgement of the time and the amounts of work in a call.
---@param of_time luaperf.Judgement
---@param base_amount number
---@param head_amount number
---@return luaperf.Judgement
local function from_time(of_time, base_amount, head_amount)
  if base_amount == 0 or head_amount == 0 then
    return M.point(base_amount, head_amount, of_time.low ~= nil)
  end
  local factor = head_amount / base_amount
  local low = of_time.high and factor / of_time.high
  local high = of_time.low and factor / of_time.low
  return {
    ratio = factor / of_time.ratio,
    low = low,
    high = high,
    verdict = M.name(low, high),
    drift = of_time.drift,
  }
end

--- Judges one metric of two entries.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@param risk? number
---@param method? luaperf.Method By default, they were measured in turns.
---@return luaperf.Comparison? comparison Nil unless both have the metric.
function M.judge(base, head, metric, risk, method)
  if not ((base.summary or {})[metric] and (head.summary or {})[metric]) then
    return nil
  end
  local base_amount = throughput.amount(base, metric)
  local head_amount = throughput.amount(head, metric)
  local judgement
  if base_amount and head_amount then
    local of_time = M.judge(base, head, "runtime", risk, method)
    judgement = of_time and from_time(of_time, base_amount, head_amount)
  else
    judgement = (method or in_turns)(base, head, metric, risk)
  end
  if not judgement then
    return nil
  end

  local comparison = tables.merge(judgement, summary.identity(head), {
    metric = metric,
    exact = base.summary[metric].exact and head.summary[metric].exact,
  })
  if base.target ~= head.target then
    comparison.baseline = base.target
  end
  local direction =
    metrics.direction(metric, head.summary[metric].unit, directions.combine(base.better, head.better))
  if direction ~= "lower" then
    comparison.better = direction
    comparison.verdict = VERDICTS_BY_DIRECTION[direction][judgement.verdict] or judgement.verdict
  end
  return comparison
end

--- Judges each metric that two entries both have.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param method? luaperf.Method
---@return luaperf.Comparison[]
function M.compare(base, head, method)
  local comparisons = {}
  for _, metric in ipairs(metrics.names({ head })) do
    comparisons[#comparisons + 1] = M.judge(base, head, metric, nil, method)
  end
  return comparisons
end

return M
