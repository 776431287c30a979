--- Estimates how each function's own cost changed between two versions, and picks the sure changes. Pure. It
--- runs in the tool.
---
--- A pair is a fresh process of base and one of head, which made the same calls in turns. A function's change
--- is the mean of its differences in the pairs, so what the machine does to both of a pair cancels.
--- docs/internals/method.md explains the method.
local statistics = require "luaperf.results.statistics"
local tables = require "luaperf.util.tables"

local M = {}

--- A change in time is not named if it is below this share of a call. The same code at other addresses or with
--- another heap can differ by less, in every process.
local SMALLEST_TIME_SHARE = 0.01

--- This keeps the resolution finite where no stack could be read.
local LEAST_KNOWN_SHARE = 0.01

--- With this many degrees of freedom, Student's t is the normal distribution.
local NORMAL_DEGREES = math.huge

---@type luaperf.OwnCost
local NO_COST = { value = 0, samples = 0 }

--- The own cost of one function, per call.
---@class luaperf.CostChange
---@field match luaperf.FunctionMatch
---@field base number The mean over the pairs.
---@field head number
---@field change number
---@field differences number[] The change in each pair.
---@field samples integer Of both sides.
---@field sampling_variance number Of the mean difference.
---@field margin number Half the width of the change's interval. Only a change that was tested has one.

---@class luaperf.CostChanges
---@field sure luaperf.CostChange[] The greatest rise first.
---@field total number The change of all functions together.
---@field resolution number No function whose change is much larger than this can have been missed.

---@class luaperf.ProcessPair
---@field base luaperf.ProcessCosts
---@field head luaperf.ProcessCosts
---@field scale number Turns a value of either process into a cost per call.

--- Returns the sum of both sides' costs per call, as the profiles have them.
---@param base luaperf.ProfiledProcesses
---@param head luaperf.ProfiledProcesses
---@return number
function M.profiled_sum(base, head)
  local total = 0
  for i, process in ipairs(base.processes) do
    total = total + process.total + head.processes[i].total
  end
  return total / base.calls
end

--- Returns the pairs and their weights. Times are scaled so that the sides of each pair add up to `sum`. That
--- takes out the machine's speed while the pair ran, and what the sampling itself took.
---@param base luaperf.ProfiledProcesses
---@param head luaperf.ProfiledProcesses
---@param sum number
---@return luaperf.ProcessPair[]
---@return number[] weights
local function pair_up(base, head, sum)
  local all = {}
  local weights = {}
  for i, base_process in ipairs(base.processes) do
    local pair = { base = base_process, head = head.processes[i], scale = 1 / base_process.calls }
    local total = pair.base.total + pair.head.total
    if base.profile.unit == "ns" and total > 0 then
      pair.scale = sum / total
    end
    all[i] = pair
    weights[i] = base_process.calls
  end
  return all, weights
end

--- Returns the variance that a cost has because only some of it was sampled.
---@param cost luaperf.OwnCost
---@param process luaperf.ProcessCosts
---@param unit string
---@return number
local function sampling_variance(cost, process, unit)
  if cost.samples == 0 or cost.value == 0 then
    return 0
  end
  local variance = cost.value ^ 2 / cost.samples
  -- A process's total time is read from a clock, so only the function's share of it is a matter of chance.
  return unit == "ns" and variance * math.max(1 - cost.value / process.total, 0) or variance
end

---@param match luaperf.FunctionMatch
---@param all luaperf.ProcessPair[]
---@param weights number[]
---@param unit string
---@return luaperf.CostChange
local function change_of(match, all, weights, unit)
  local base_costs = {}
  local head_costs = {}
  local differences = {}
  local samples = 0
  local variance = 0
  local total_weight = 0
  for i, pair in ipairs(all) do
    local base = pair.base.own[match.base] or NO_COST
    local head = pair.head.own[match.head] or NO_COST
    base_costs[i] = base.value * pair.scale
    head_costs[i] = head.value * pair.scale
    differences[i] = head_costs[i] - base_costs[i]
    local in_pair = sampling_variance(base, pair.base, unit) + sampling_variance(head, pair.head, unit)
    variance = variance + in_pair * (pair.scale * weights[i]) ^ 2
    samples = samples + base.samples + head.samples
    total_weight = total_weight + weights[i]
  end
  local base_mean = statistics.mean(base_costs, weights)
  local head_mean = statistics.mean(head_costs, weights)
  return {
    match = match,
    base = base_mean,
    head = head_mean,
    change = head_mean - base_mean,
    differences = differences,
    samples = samples,
    sampling_variance = variance / total_weight ^ 2,
  }
end

--- Returns half the width of the interval for a change. A few samples can fall evenly over the pairs by
--- chance, so it is never less than what the number of samples allows.
---@param cost luaperf.CostChange
---@param weights number[]
---@param risk number
---@return number
local function margin_of(cost, weights, risk)
  local degrees_of_freedom = statistics.effective_size(weights, #weights) - 1
  local variance = statistics.mean_covariance(cost.differences, cost.differences, weights)
  local between_pairs = statistics.t_critical(degrees_of_freedom, risk) * math.sqrt(variance)
  local from_sampling = statistics.t_critical(NORMAL_DEGREES, risk) * math.sqrt(cost.sampling_variance)
  -- This is the continuity correction: what one sample adds to the cost.
  local one_sample = (cost.base + cost.head) / math.max(cost.samples, 1)
  return math.max(between_pairs, from_sampling + one_sample)
end

--- Returns the share of a profile's cost that has a stack.
---@param profile luaperf.ProfileData
---@return number
local function known_share(profile)
  for _, fn in ipairs(profile.functions) do
    if fn.kind == "unknown" and profile.total > 0 then
      return math.max(1 - fn.self / profile.total, LEAST_KNOWN_SHARE)
    end
  end
  return 1
end

--- Estimates the change of each function that costs enough to matter. The risk is shared out over those.
---@param base luaperf.ProfiledProcesses At least two processes.
---@param head luaperf.ProfiledProcesses Each process made as many calls as base's at the same place.
---@param matches luaperf.FunctionMatch[]
---@param sum number For times: what a call of base and a call of head take together.
---@param risk number The chance that any function is named although it did not change.
---@return luaperf.CostChanges
function M.estimate(base, head, matches, sum, risk)
  local unit = base.profile.unit
  local all, weights = pair_up(base, head, sum)
  local smallest = unit == "ns" and SMALLEST_TIME_SHARE * sum / 2 or 0
  local result = { sure = {}, total = 0, resolution = smallest }
  local tested = {}
  for _, match in ipairs(matches) do
    local cost = change_of(match, all, weights, unit)
    result.total = result.total + cost.head - cost.base
    if cost.base + cost.head > smallest then
      table.insert(tested, cost)
    end
  end

  for _, cost in ipairs(tested) do
    cost.margin = margin_of(cost, weights, risk / #tested)
    result.resolution = math.max(result.resolution, cost.margin)
    if math.abs(cost.change) > math.max(cost.margin, smallest) then
      table.insert(result.sure, cost)
    end
  end
  -- A function shows only the part of its change that has a stack.
  result.resolution = result.resolution / math.min(known_share(base.profile), known_share(head.profile))
  result.sure = tables.ranked(result.sure, function(cost)
    return cost.change
  end)
  return result
end

return M
