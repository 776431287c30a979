--- Chooses between many short teams and few long ones, from the noise in the ratio of two rivals.
---
--- The noise within a team shrinks as the team runs longer. The differences between processes shrink only
--- as there are more teams. The first kind is estimated by comparing a team's odd rounds with its even ones.
---
--- Rivals are the targets that are measured side by side. A team is one fresh process for each, and in a
--- round each times one batch of calls. The budget is the time that all the teams may take.
local plans = require "luaperf.measure.plan"
local statistics = require "luaperf.results.statistics"

local M = {}

--- The two kinds of noise cannot be told apart with fewer teams than this.
local MIN_TEAMS = 8

--- The least of the budget that goes to starting processes, however alike they seem.
local MIN_START_SHARE = 0.15

--- The logarithm of the ratio between two rivals' times in one team.
---@class luaperf.TeamRatio
---@field whole number From all the rounds.
---@field odd number From the odd rounds alone.
---@field even number From the even rounds alone.
---@field timed_ns number The time that both rivals were timed for.

--- Adds up every second batch, from batch `first` on.
---@param batches luaperf.Batch[]
---@param first integer
---@return number total_ns It starts at 1, so that it has a logarithm.
---@return integer calls
local function sum_alternate(batches, first)
  local total_ns = 1
  local calls = 0
  for round = first, #batches, 2 do
    total_ns = total_ns + batches[round].wall_ns - batches[round].preempted_ns
    calls = calls + batches[round].calls
  end
  return total_ns, calls
end

--- Returns the logarithms of one rival's time for a call.
---@param batches luaperf.Batch[]
---@return { whole: number, odd: number, even: number, timed_ns: number }
local function log_times(batches)
  local odd_ns, odd_calls = sum_alternate(batches, 1)
  local even_ns, even_calls = sum_alternate(batches, 2)
  return {
    whole = math.log((odd_ns + even_ns) / (odd_calls + even_calls)),
    odd = math.log(odd_ns / odd_calls),
    even = math.log(even_ns / even_calls),
    timed_ns = odd_ns + even_ns,
  }
end

--- Returns the ratio of two rivals in one team, or nil unless each had at least two batches.
---@param first_batches luaperf.Batch[]
---@param second_batches luaperf.Batch[]
---@return luaperf.TeamRatio?
function M.team_ratio(first_batches, second_batches)
  if #first_batches < 2 or #second_batches < 2 then
    return nil
  end
  local first = log_times(first_batches)
  local second = log_times(second_batches)
  return {
    whole = second.whole - first.whole,
    odd = second.odd - first.odd,
    even = second.even - first.even,
    timed_ns = first.timed_ns + second.timed_ns,
  }
end

--- Returns the share of the budget that is best spent on starting processes. The variance of the final ratio
--- is least when each team is timed for sqrt(start_ns × within_ns / between). Here `between` is the variance
--- between processes, and `within_ns` is the variance within a team multiplied by the team's length.
---@param ratios luaperf.TeamRatio[]
---@param start_ns number What it takes to start a team.
---@return number? share Nil while there are too few teams to tell.
function M.best_start_share(ratios, start_ns)
  if #ratios < MIN_TEAMS then
    return nil
  end
  local wholes = {}
  local within = 0
  local within_ns = 0
  for i, ratio in ipairs(ratios) do
    -- Each half has twice the variance of the whole, so their difference has four times as much.
    local variance = (ratio.odd - ratio.even) ^ 2 / 4 / #ratios
    wholes[i] = ratio.whole
    within = within + variance
    within_ns = within_ns + variance * ratio.timed_ns
  end
  local between = statistics.mean_covariance(wholes, wholes) * #wholes - within
  local share = 0
  if between > 0 then
    local best_timed_ns = math.sqrt(start_ns * within_ns / between)
    share = start_ns / (start_ns + best_timed_ns)
  end
  return math.max(math.min(share, plans.MAX_START_SHARE), MIN_START_SHARE)
end

return M
