--- Shares a case's time out over processes and batches. Pure.
local statistics = require "luaperf.results.statistics"

local M = {}

M.MIN_PROCESSES = 5
local MAX_PROCESSES = 400

--- Rivals take turns this short, so that they meet the same machine.
local TURN_NS = 0.8e6

--- Close rivals need the precision more than the last percent of their absolute times, which each
--- switch costs in cooled caches. Shorter turns than this gain less than the switching takes.
local CLOSE_TURN_NS = 0.35e6

--- Alone, a longer batch costs nothing in truth and makes fewer rows.
local LONE_BATCH_NS = 4e6

-- Shares of the budget: for starting and settling processes, for the user's setups, and the least
-- that is timed whatever those cost.
local OVERHEAD_SHARE, SETUP_SHARE, TIMED_SHARE = 0.25, 0.5, 0.6

--- The range of the first, when the measured spread sets it. With fewer processes than are enough, an
--- interval is wide for that reason alone, so up to the most is spent on getting them.
local MIN_SHARE, MAX_SHARE, ENOUGH_PROCESSES = 0.15, 0.4, 20

--- What one worker does.
---@class luaperf.Shift
---@field cost_ns number
---@field settle integer Calls to discard first.
---@field phase integer Then up to this many more, so that any call of a period is as likely to be timed.
---@field calls integer To time.
---@field batches integer

---@class luaperf.Plan
---@field shifts luaperf.Shift[]
---@field least integer Processes to run even if the budget is spent.
---@field most integer
---@field team_ns number What one team should take.
---@field start_ns number The part of that before its first timed call.

--- What a team costs besides its calls.
---@class luaperf.Overhead
---@field own_ns number
---@field user_ns number
---@field share number? Of the budget, that starting processes is worth; see best_share.

---@param value number
---@param low number
---@param high number
---@return integer
local function clamp(value, low, high)
  return math.floor(math.max(math.min(value, high), low))
end

--- Rivals of about the same cost get the very same orders, so that nothing but their code differs.
---@param paces luaperf.Pace[]
---@return luaperf.Pace[]
---@return number batch_ns
local function level(paces)
  local common, cheapest_ns, dearest_ns = { cost_ns = 0, settle = 0, period = 1, step = 1 }, math.huge, 0
  for _, pace in ipairs(paces) do
    common.command = common.command or pace.command
    common.cost_ns = common.cost_ns + pace.cost_ns / #paces
    cheapest_ns, dearest_ns = math.min(cheapest_ns, pace.cost_ns), math.max(dearest_ns, pace.cost_ns)
    for _, key in ipairs({ "settle", "period", "step" }) do
      common[key] = math.max(common[key], pace[key])
    end
  end
  local levelled = {}
  for i, pace in ipairs(paces) do
    levelled[i] = dearest_ns < 1.5 * cheapest_ns and common or pace
  end
  return levelled, #paces == 1 and LONE_BATCH_NS or levelled[1] == common and CLOSE_TURN_NS or TURN_NS
end

---@param pace luaperf.Pace
---@param window_ns number
---@param batch_ns number
---@param samples integer?
---@return luaperf.Shift
local function shift(pace, window_ns, batch_ns, samples)
  batch_ns = pace.command and 0 or batch_ns
  if samples then
    window_ns = samples * math.max(batch_ns, pace.cost_ns)
  end
  local periods =
    clamp(window_ns / pace.cost_ns / pace.period + 0.5, math.ceil((samples or 1) / pace.period), math.huge)
  local calls = periods * pace.period
  return {
    cost_ns = pace.cost_ns,
    settle = pace.settle,
    phase = math.max(pace.period, pace.step),
    calls = calls,
    batches = samples or math.ceil(calls / clamp(batch_ns / pace.cost_ns, 1, calls)),
  }
end

---@param paces luaperf.Pace[]
---@param overhead luaperf.Overhead
---@param budget_ns number
---@param settings luaperf.Settings
---@return luaperf.Plan
function M.make(paces, overhead, budget_ns, settings)
  local batch_ns
  paces, batch_ns = level(paces)
  local idle_ns, period_ns = 0, 0
  for _, pace in ipairs(paces) do
    idle_ns = idle_ns + (pace.settle + (math.max(pace.period, pace.step) - 1) / 2) * pace.cost_ns
    period_ns = period_ns + pace.period * pace.cost_ns
  end
  local fixed_ns = overhead.own_ns + idle_ns
  local teams = budget_ns / math.max(fixed_ns, 1)
  local affordable = math.min(
    math.max((overhead.share or OVERHEAD_SHARE) * teams, math.min(MAX_SHARE * teams, ENOUGH_PROCESSES)),
    SETUP_SHARE * budget_ns / math.max(overhead.user_ns, 1)
  )
  local processes = settings.processes or clamp(affordable, M.MIN_PROCESSES, MAX_PROCESSES)
  local timed_ns = math.max(budget_ns / processes - fixed_ns, TIMED_SHARE * budget_ns / processes)
  local plan = { shifts = {}, team_ns = fixed_ns, start_ns = fixed_ns }
  for i, pace in ipairs(paces) do
    plan.shifts[i] = shift(pace, timed_ns / #paces, batch_ns, settings.samples)
    plan.team_ns = plan.team_ns + plan.shifts[i].calls * pace.cost_ns
  end
  plan.least = settings.processes
    or clamp(math.max(budget_ns, 0.5e9) / (idle_ns + period_ns), 2, M.MIN_PROCESSES)
  plan.most = settings.processes or settings.samples and processes or 2 * MAX_PROCESSES
  return plan
end

--- One team's log ratio of two rivals, and the same from its odd and its even rounds alone.
---@class luaperf.Spread
---@field whole number
---@field odd number
---@field even number
---@field timed_ns number

local MIN_TEAMS = 8

--- How much of the budget fresh processes are worth. Noise within a team shrinks with its length;
--- what differs between processes shrinks only with their number. For a cost c of starting a team, the
--- variance of the ratio is least when it is timed for sqrt(c × within / between).
---@param spreads luaperf.Spread[]
---@param start_ns number
---@return number? share Nil while there are too few teams to tell.
function M.best_share(spreads, start_ns)
  if #spreads < MIN_TEAMS then
    return nil
  end
  local wholes, within, within_ns = {}, 0, 0
  for i, spread in ipairs(spreads) do
    local variance = (spread.odd - spread.even) ^ 2 / 4 / #spreads
    wholes[i], within, within_ns = spread.whole, within + variance, within_ns + variance * spread.timed_ns
  end
  local between = statistics.mean_covariance(wholes, wholes) * #wholes - within
  local share = between > 0 and start_ns / (start_ns + math.sqrt(start_ns * within_ns / between)) or 0
  return math.max(math.min(share, MAX_SHARE), MIN_SHARE)
end

--- Nil unless each had two batches or more.
---@param first luaperf.Batch[]
---@param second luaperf.Batch[]
---@return luaperf.Spread?
function M.spread(first, second)
  local spread = { whole = 0, odd = 0, even = 0, timed_ns = 0 }
  for sign, batches in pairs({ [-1] = first, [1] = second }) do
    local ns, calls = { 1, 1 }, { 0, 0 }
    for round, batch in ipairs(batches) do
      local half = 2 - round % 2
      ns[half], calls[half] = ns[half] + batch.wall_ns - batch.preempted_ns, calls[half] + batch.calls
    end
    spread.odd, spread.even =
      spread.odd + sign * math.log(ns[1] / calls[1]), spread.even + sign * math.log(ns[2] / calls[2])
    spread.whole = spread.whole + sign * math.log((ns[1] + ns[2]) / (calls[1] + calls[2]))
    spread.timed_ns = spread.timed_ns + ns[1] + ns[2]
  end
  return first[2] and second[2] and spread or nil
end

---@class luaperf.Turn
---@field contender integer
---@field round integer
---@field calls integer
---@field at number

--- The batches of one team, in order: each contender's spread evenly, and in each round any may go first.
---@param shifts luaperf.Shift[]
---@param random luaperf.Random
---@return luaperf.Turn[]
function M.turns(shifts, random)
  local turns = {}
  for contender, one in ipairs(shifts) do
    for round = 1, one.batches do
      local calls = round * one.calls // one.batches - (round - 1) * one.calls // one.batches
      local at = (round - 1 + random()) / one.batches
      turns[#turns + 1] = { contender = contender, round = round, calls = calls, at = at }
    end
  end
  table.sort(turns, function(a, b)
    return a.at < b.at
  end)
  return turns
end

return M
