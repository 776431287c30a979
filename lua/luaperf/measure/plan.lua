--- Shares a case's time out over processes and batches. It runs in the tool, reads no clock and gives no order.
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

--- A case is measured in at least this many processes, if its time allows.
M.MIN_PROCESSES = 5

local MAX_PROCESSES = 400

--- Calls are slow if they take this long. Unless the user set the time, their case may then overrun it.
M.SLOW_CALL_NS = 50e6

--- A slow case gets up to this many processes, which halves the interval that MIN_PROCESSES give.
local SLOW_CASE_PROCESSES = 10

--- A slow case may take this long to get those processes, and as long again to count its allocations.
M.SLOW_CASE_NS = 10e9

--- A case's calls may take this long to reach MIN_PROCESSES.
local SLOW_CASE_LIMIT_NS = 60e9

--- Rivals take turns this short, so that they meet the same machine. Shorter turns make the ratio less precise.
local TURN_NS = 0.8e6

--- Rivals are close if their costs are within this ratio of each other.
local CLOSE_RATIO = 1.5

--- The turns of close rivals last at most this share of the tick's period, or else they could not keep clear of it.
local TICK_SHARE = 0.35

--- Without a rival, a longer batch loses no accuracy and makes fewer rows.
local LONE_BATCH_NS = 4e6

--- The share of the budget that goes to starting and warming processes, and the least that is timed whatever those cost.
--- On LuaJIT most of the noise is the luck of each process, so many short teams are better than a few long ones.
local USUAL_SHARES = { start = 0.25, least_timed = 0.6 }
local COMPILED_SHARES = { start = 0.7, least_timed = 0.2 }

--- The user's setups are outside the budget, but should take no more than this share of it in all. Otherwise a
--- setup of seconds would be run hundreds of times.
local SETUP_SHARE = 0.5

--- What one worker does before it is measured.
---@class luaperf.Warmup
---@field cost_ns number The expected cost of a call.
---@field warmup_calls integer The calls to discard first.
---@field offset_range integer Up to this many more are discarded, so that each call of a period is as likely to be timed.

--- All that one timed worker does.
---@class luaperf.Quota: luaperf.Warmup
---@field calls integer The calls to time.
---@field batches integer The number of batches that they are divided into.
---@field avoids_ticks boolean? Its batches are kept clear of the kernel's tick. Only close rivals' are, all alike.

---@class luaperf.Plan
---@field quotas luaperf.Quota[] One for each contender.
---@field min_processes integer This many are run even if the budget is spent.
---@field max_processes integer
---@field team_ns number What one team should take.

--- What a team costs besides its calls.
---@class luaperf.Overhead
---@field own_ns number The time that luaperf takes, mostly to start and end the processes.
---@field user_ns number The time that the benchmark's setup, check and teardown take.

--- Returns the value rounded down and kept within bounds. If they conflict, `low` wins.
---@param value number
---@param low number
---@param high number
---@return integer
local function clamp(value, low, high)
  return math.floor(math.max(math.min(value, high), low))
end

--- Returns the lowest and the highest cost of a call among some contenders.
---@param contenders { cost_ns: number }[] Their patterns or their measurements.
---@return number cheapest_ns
---@return number dearest_ns
function M.cost_range(contenders)
  local cheapest_ns = math.huge
  local dearest_ns = 0
  for _, contender in ipairs(contenders) do
    cheapest_ns = math.min(cheapest_ns, contender.cost_ns)
    dearest_ns = math.max(dearest_ns, contender.cost_ns)
  end
  return cheapest_ns, dearest_ns
end

--- Replaces each pattern by one that suits them all. Close rivals then get the very same orders, so that
--- nothing but their code differs. Otherwise a cost that changes with age would set identical code apart.
---@param patterns luaperf.CallPattern[]
---@return luaperf.CallPattern[]
local function equalize(patterns)
  local common = { cost_ns = 0, warmup_calls = 0, period = 1, step_calls = 1, is_command = false }
  local equal = {}
  for i, pattern in ipairs(patterns) do
    common.cost_ns = common.cost_ns + pattern.cost_ns / #patterns
    common.warmup_calls = math.max(common.warmup_calls, pattern.warmup_calls)
    common.period = math.max(common.period, pattern.period)
    common.step_calls = math.max(common.step_calls, pattern.step_calls)
    common.is_command = common.is_command or pattern.is_command
    equal[i] = common
  end
  return equal
end

--- Returns the most calls by which the start of the timing is delayed. A period that is shorter than one of
--- the pilot's steps was not seen, but a random offset of up to a step covers it too. Without an offset every
--- worker would time the same calls, and they would agree on a wrong figure.
---@param pattern luaperf.CallPattern
---@return integer
local function offset_range(pattern)
  return math.max(pattern.period, pattern.step_calls)
end

--- Returns what one worker does. It times a whole number of periods.
---@param pattern luaperf.CallPattern
---@param timed_ns number How long the worker should be timed for.
---@param batch_ns number How long a batch should be.
---@param samples integer? The number of batches, if the user fixed it.
---@return luaperf.Quota
local function quota_of(pattern, timed_ns, batch_ns, samples)
  if pattern.is_command then
    -- Each call is then a batch of its own.
    batch_ns = 0
  end
  if samples then
    timed_ns = samples * math.max(batch_ns, pattern.cost_ns)
  end
  local nearest_periods = math.floor(timed_ns / pattern.cost_ns / pattern.period + 0.5)
  local fewest_periods = math.ceil((samples or 1) / pattern.period)
  local calls = math.max(nearest_periods, fewest_periods) * pattern.period
  local batch_calls = clamp(batch_ns / pattern.cost_ns, 1, calls)
  return {
    cost_ns = pattern.cost_ns,
    warmup_calls = pattern.warmup_calls,
    offset_range = offset_range(pattern),
    calls = calls,
    batches = samples or math.ceil(calls / batch_calls),
  }
end

--- Returns the longest that a case is timed for if the user set no time.
---@param settings luaperf.Settings
---@return number
function M.slow_case_limit_ns(settings)
  return settings.max_time_given and settings.max_time_ns or SLOW_CASE_LIMIT_NS
end

--- Returns the number of processes that a case gets even if they overrun its budget.
---@param patterns luaperf.CallPattern[]
---@param calls_ns number The least that the calls of a team can take.
---@param overhead luaperf.Overhead
---@param budget_ns number
---@param settings luaperf.Settings
---@return integer
local function fewest_processes(patterns, calls_ns, overhead, budget_ns, settings)
  local _, slowest_ns = M.cost_range(patterns)
  -- However small the budget is, half a second may be spent on reaching MIN_PROCESSES.
  local in_budget = clamp(math.max(budget_ns, 0.5e9) / calls_ns, 2, M.MIN_PROCESSES)
  local in_limit = math.floor(M.slow_case_limit_ns(settings) / calls_ns)
  -- The time is overrun only for enough processes to give a verdict.
  if settings.time_given or in_limit < verdict.MIN_PAIRS then
    return slowest_ns > settings.time_ns and 1 or in_budget
  end
  local wanted = M.MIN_PROCESSES
  if slowest_ns >= M.SLOW_CALL_NS and not settings.samples then
    local team_ns = calls_ns + overhead.own_ns + overhead.user_ns
    wanted = clamp(M.SLOW_CASE_NS / team_ns, M.MIN_PROCESSES, SLOW_CASE_PROCESSES)
  end
  return math.max(math.min(wanted, in_limit), in_budget)
end

--- Returns how many teams to run, and what each of their workers does.
---@param patterns luaperf.CallPattern[] One for each contender.
---@param overhead luaperf.Overhead
---@param budget_ns number
---@param settings luaperf.Settings
---@param tick_ns integer? The period of the kernel's tick.
---@return luaperf.Plan
function M.make(patterns, overhead, budget_ns, settings, tick_ns)
  local batch_ns = #patterns == 1 and LONE_BATCH_NS or TURN_NS
  local shares = tables.set(tables.column(patterns, "is_compiled"))[true] and COMPILED_SHARES or USUAL_SHARES
  local cheapest_ns, dearest_ns = M.cost_range(patterns)
  local has_close_rivals = #patterns > 1 and dearest_ns < CLOSE_RATIO * cheapest_ns
  if has_close_rivals then
    batch_ns = math.min(batch_ns, TICK_SHARE * (tick_ns or math.huge))
    patterns = equalize(patterns)
  end

  local untimed_ns = 0
  local one_period_ns = 0
  for _, pattern in ipairs(patterns) do
    local mean_offset = (offset_range(pattern) - 1) / 2
    untimed_ns = untimed_ns + (pattern.warmup_calls + mean_offset) * pattern.cost_ns
    one_period_ns = one_period_ns + pattern.period * pattern.cost_ns
  end
  local start_ns = overhead.own_ns + untimed_ns
  local fewest = fewest_processes(patterns, untimed_ns + one_period_ns, overhead, budget_ns, settings)
  local by_starts = shares.start * budget_ns / math.max(start_ns, 1)
  local by_setups = SETUP_SHARE * budget_ns / math.max(overhead.user_ns, 1)
  local affordable = clamp(math.min(by_starts, by_setups), M.MIN_PROCESSES, MAX_PROCESSES)
  local processes = settings.processes or math.max(affordable, fewest)
  local timed_ns = math.max(budget_ns / processes - start_ns, shares.least_timed * budget_ns / processes)

  local quotas = {}
  local team_ns = start_ns
  for i, pattern in ipairs(patterns) do
    quotas[i] = quota_of(pattern, timed_ns / #patterns, batch_ns, settings.samples)
    quotas[i].avoids_ticks = has_close_rivals
    team_ns = team_ns + quotas[i].calls * pattern.cost_ns
  end

  local has_fixed_size = settings.processes or settings.samples
  return {
    quotas = quotas,
    min_processes = settings.processes or fewest,
    max_processes = has_fixed_size and processes or 2 * MAX_PROCESSES,
    team_ns = team_ns,
  }
end

--- One batch of one contender.
---@class luaperf.Turn
---@field contender integer
---@field round integer The batch's place among those of its contender.
---@field calls integer
---@field position number When it comes in the team's timing, from 0 to 1.

--- Returns the batches of one team in the order in which they run. Those of each contender are spread evenly
--- over the timing, and in each round any contender may go first.
---@param quotas luaperf.Quota[]
---@param random luaperf.Random
---@return luaperf.Turn[]
function M.turns(quotas, random)
  local turns = {}
  for contender, quota in ipairs(quotas) do
    for round = 1, quota.batches do
      local calls_before = (round - 1) * quota.calls // quota.batches
      local calls_after = round * quota.calls // quota.batches
      table.insert(turns, {
        contender = contender,
        round = round,
        calls = calls_after - calls_before,
        position = (round - 1 + random()) / quota.batches,
      })
    end
  end
  table.sort(turns, function(a, b)
    return a.position < b.position
  end)
  return turns
end

return M
