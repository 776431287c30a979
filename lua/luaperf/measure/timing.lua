--- Times one team of fresh processes after another, until a round's budget is spent. The plan is made again after
--- each team, from what the teams so far have cost.
local team_length = require "luaperf.measure.team_length"
local pilots = require "luaperf.measure.pilot"
local plans = require "luaperf.measure.plan"
local tables = require "luaperf.util.tables"
local team_run = require "luaperf.measure.team_run"

local M = {}

--- The estimate of a team's overhead is an average over about this many of the latest teams.
local OVERHEAD_TEAMS = 8

--- The fractional parts of this number's multiples spread evenly from 0 to 1, however many are taken.
local GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

--- What the teams so far have timed of one contender.
---@class luaperf.Tally
---@field timed luaperf.Timed[]
---@field busy_ns number The total of the timed batches.
---@field calls integer

--- A stretch of timing with a budget of its own. Only a gate asks for more than one.
---@class luaperf.Round
---@field settings luaperf.Settings
---@field budget_ns number
---@field spent_ns number
---@field earlier_processes integer Those that were timed before it.

---@class luaperf.Timing
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field pilot luaperf.Pilot
---@field counting luaperf.Counting The first teams also run its passes.
---@field round luaperf.Round
---@field plan luaperf.Plan The latest one.
---@field overhead luaperf.Overhead The latest estimate.
---@field ratios luaperf.TeamRatio[] Of the first two contenders, in each team so far.
---@field tallies luaperf.Tally[] One for each contender.
---@field offset number Where in its period the latest team began to time, from 0 to 1.
local Timing = {}
Timing.__index = Timing

--- Returns the number of processes that have been timed for each contender.
---@return integer
function Timing:processes()
  return #self.tallies[1].timed
end

---@param timed luaperf.Timed[] One for each contender.
function Timing:add_timed(timed)
  for i, tally in ipairs(self.tallies) do
    table.insert(tally.timed, timed[i])
    for _, batch in ipairs(timed[i].batches) do
      tally.busy_ns = tally.busy_ns + batch.busy_ns
      tally.calls = tally.calls + batch.calls
    end
  end
end

--- Returns the best estimate so far of what a call of a contender costs.
---@param i integer
---@return number
function Timing:cost_ns(i)
  local tally = self.tallies[i]
  if tally.calls == 0 then
    return self.pilot.results[i].pattern.cost_ns
  end
  return math.max(tally.busy_ns, 1) / tally.calls
end

--- Returns the patterns that the pilot found, with the latest estimates of the costs.
---@return luaperf.CallPattern[]
function Timing:patterns()
  local patterns = {}
  for i, result in ipairs(self.pilot.results) do
    patterns[i] = tables.merge(result.pattern, { cost_ns = self:cost_ns(i) })
  end
  return patterns
end

--- Moves on to the next team, and returns what that team is to do.
---@return luaperf.TeamTask
function Timing:next_task()
  self.offset = (self.offset + GOLDEN_RATIO) % 1
  return {
    contenders = self.contenders,
    quotas = self.plan.quotas,
    offset = self.offset,
    pinned = not self.pilot.any_threaded,
  }
end

--- Keeps the pilot's timings as the results of the first process, and charges the budget for them.
function Timing:keep_pilot_timings()
  local timed = {}
  for i, result in ipairs(self.pilot.results) do
    timed[i] = {
      batches = result.steady_steps,
      references_ns = {},
      metrics = result.metrics,
      amounts = result.amounts,
    }
  end
  self:add_timed(timed)
  for _, tally in ipairs(self.tallies) do
    self.round.spent_ns = self.round.spent_ns + tally.busy_ns
  end
end

--- Returns whether the plan's minimum is not yet reached, or its maximum and the time both leave room.
---@param until_ns number
---@return boolean
function Timing:wants_another_team(until_ns)
  local processes = self:processes() - self.round.earlier_processes
  if processes < self.plan.min_processes then
    return true
  end
  local half_a_team_fits = self.round.spent_ns + self.plan.team_ns / 2 < until_ns
  return processes < self.plan.max_processes and half_a_team_fits
end

--- Returns how much of the first round is done, from 0 to 1.
---@return number
function Timing:share_done()
  local processes = self:processes()
  local nearest_limit =
    math.max(self.round.spent_ns / self.round.budget_ns, processes / self.plan.max_processes)
  return math.min(nearest_limit, processes / self.plan.min_processes, 1)
end

--- Runs one team, and updates the estimates that the next plan is made from.
function Timing:time_team()
  local task = tables.merge(self:next_task(), { passes = self.counting:take_passes() })
  local result = team_run.time(self.job, task)
  self:add_timed(result.timed)
  if result.counted then
    self.counting:add(result.counted)
  end
  self.round.spent_ns = self.round.spent_ns + result.spent_ns

  local ratio = result.timed[2] and team_length.team_ratio(result.timed[1].batches, result.timed[2].batches)
  if ratio then
    table.insert(self.ratios, ratio)
  end
  local own_ns = self.overhead.own_ns
  local correction_ns = (result.overhead.own_ns - own_ns) / math.min(self:processes(), OVERHEAD_TEAMS)
  self.overhead = { own_ns = own_ns + correction_ns, user_ns = result.overhead.user_ns }
end

--- Times teams until a share of the round's budget is spent. The teams are sized as if that share were all.
---@param share number
function Timing:time(share)
  local round = self.round
  local until_ns = share * round.budget_ns
  local function plan_again()
    local start_share = self.plan and team_length.best_start_share(self.ratios, self.plan.start_ns)
    self.plan = plans.make(self:patterns(), self.overhead, until_ns, round.settings, start_share)
  end
  plan_again()
  while self:wants_another_team(until_ns) do
    self:time_team()
    plan_again()
    if self.job.progress and round.earlier_processes == 0 then
      self.job.progress(self:share_done())
    end
  end
end

---@param settings luaperf.Settings
---@param budget_ns number
function Timing:begin_round(settings, budget_ns)
  self.round =
    { settings = settings, budget_ns = budget_ns, spent_ns = 0, earlier_processes = self:processes() }
end

--- Returns a timing whose first round has begun.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param pilot luaperf.Pilot
---@param counting luaperf.Counting
---@param budget_ns number
---@return luaperf.Timing
function M.new(job, contenders, pilot, counting, budget_ns)
  local settings = job.settings
  local tallies = {}
  local slowest_ns = 0
  for i, result in ipairs(pilot.results) do
    tallies[i] = { timed = {}, busy_ns = 0, calls = 0 }
    slowest_ns = math.max(slowest_ns, result.pattern.cost_ns)
  end
  local timing = setmetatable({
    job = job,
    contenders = contenders,
    pilot = pilot,
    counting = counting,
    overhead = pilot.overhead,
    ratios = {},
    tallies = tallies,
    offset = job.host.random(),
  }, Timing)
  timing:begin_round(job.host.single and tables.merge(settings, { processes = 1 }) or settings, budget_ns)

  -- Slow calls cost too much to throw away. The pilot's cannot be used if the user fixed the number
  -- of samples, or if an external perf counts.
  local can_keep = not (pilot.has_counted or settings.samples or settings.backend == "perf")
  if can_keep and pilots.is_slow(slowest_ns, settings) then
    timing:keep_pilot_timings()
  end
  return timing
end

return M
