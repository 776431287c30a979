--- Spends a case's time: runs the pilot, and then one team of fresh processes after another. The plan is
--- made again after each team, from what the teams so far have cost.
---
--- The pilot is a first, long-lived worker of each contender, which shows how the others must be run. A team
--- is one fresh worker for each contender, and the budget is the time that all the teams may take. A counting
--- pass is some untimed calls in which the Lua VM's events are counted.
local counting_passes = require "luaperf.bench.measure.counting_passes"
local noise = require "luaperf.bench.measure.noise"
local pilots = require "luaperf.bench.measure.pilot"
local plans = require "luaperf.bench.measure.plan"
local single_calls = require "luaperf.bench.measure.single_calls"
local tables = require "luaperf.util.tables"
local team_run = require "luaperf.bench.measure.team_run"

local M = {}

--- The timing never gets less than this share of the case's time.
local MIN_BUDGET_SHARE = 0.5

--- A job that may stop early is asked whether to, when these shares of the budget are spent.
local EARLY_LOOKS = { 0.05, 0.075, 0.11, 0.17, 0.25, 0.5 }

--- The estimate of a team's overhead is an average over about this many of the latest teams.
local OVERHEAD_TEAMS = 8

--- The fractional parts of this number's multiples spread evenly from 0 to 1, however many are taken.
local GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

--- Everything that was measured of one contender.
---@class luaperf.Measurement
---@field contender luaperf.Contender
---@field pilot luaperf.PilotResult
---@field timed luaperf.Timed[] One for each process.
---@field counted luaperf.Batch[][][] The batches of the counting passes, by process and then by pass.
---@field skipped table<string, string> For each event whose counting pass was skipped, the reason.
---@field calls integer The number of calls that were timed.
---@field cost_ns number The average cost of those calls, with prepare.
---@field stopped_early boolean? The data was enough for a gate before the time was up.
---@field single luaperf.SingleCalls? What its calls showed one by one, if percentiles or lua.peak were asked for.

--- What the teams so far have measured of one contender.
---@class luaperf.Tally
---@field timed luaperf.Timed[]
---@field counted luaperf.Batch[][][]
---@field busy_ns number The total of the timed batches.
---@field calls integer

--- The state of one case's measuring. It does not leave this file.
---@class luaperf.Sampling
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field pilot luaperf.Pilot
---@field counting luaperf.CountingPlan
---@field spent_ns number The part of the budget that is spent.
---@field overhead luaperf.Overhead The latest estimate.
---@field ratios luaperf.TeamRatio[] Of the first two contenders, in each team so far.
---@field tallies luaperf.Tally[] One for each contender.
---@field offset number Where in its period the latest team began to time, from 0 to 1.
local Sampling = {}
Sampling.__index = Sampling

---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param pilot luaperf.Pilot
---@param counting luaperf.CountingPlan
---@return luaperf.Sampling
local function new_sampling(job, contenders, pilot, counting)
  local tallies = {}
  for i in ipairs(contenders) do
    tallies[i] = { timed = {}, counted = {}, busy_ns = 0, calls = 0 }
  end
  return setmetatable({
    job = job,
    contenders = contenders,
    pilot = pilot,
    counting = counting,
    spent_ns = 0,
    overhead = pilot.overhead,
    ratios = {},
    tallies = tallies,
    offset = job.host.random(),
  }, Sampling)
end

--- Returns the number of processes that have been timed for each contender.
---@return integer
function Sampling:processes()
  return #self.tallies[1].timed
end

---@param timed luaperf.Timed[] One for each contender.
function Sampling:add_timed(timed)
  for i, tally in ipairs(self.tallies) do
    table.insert(tally.timed, timed[i])
    for _, batch in ipairs(timed[i].batches) do
      tally.busy_ns = tally.busy_ns + batch.busy_ns
      tally.calls = tally.calls + batch.calls
    end
  end
end

---@param counted luaperf.Batch[][][] By contender, and then by pass.
function Sampling:add_counted(counted)
  for i, tally in ipairs(self.tallies) do
    table.insert(tally.counted, counted[i])
  end
end

--- Returns the best estimate so far of what a call of a contender costs.
---@param i integer
---@return number
function Sampling:cost_ns(i)
  local tally = self.tallies[i]
  if tally.calls == 0 then
    return self.pilot.results[i].pattern.cost_ns
  end
  return math.max(tally.busy_ns, 1) / tally.calls
end

--- Returns the patterns that the pilot found, with the latest estimates of the costs.
---@return luaperf.CallPattern[]
function Sampling:patterns()
  local patterns = {}
  for i, result in ipairs(self.pilot.results) do
    patterns[i] = tables.merge(result.pattern, { cost_ns = self:cost_ns(i) })
  end
  return patterns
end

--- Returns the counting passes of the next team, or nil if enough processes have counted.
---@return luaperf.CountingPass[]?
function Sampling:next_passes()
  local finished = #self.tallies[1].counted
  if self.job.host.single and finished > 0 then
    return nil
  end
  local passes = counting_passes.for_process(self.counting.passes, finished + 1)
  return #passes > 0 and passes or nil
end

--- Moves on to the next team, and returns what that team is to do.
---@param plan luaperf.Plan
---@return luaperf.TeamTask
function Sampling:next_task(plan)
  self.offset = (self.offset + GOLDEN_RATIO) % 1
  return {
    contenders = self.contenders,
    workloads = plan.workloads,
    offset = self.offset,
    pinned = not self.pilot.any_threaded,
    passes = self:next_passes(),
  }
end

--- Keeps the pilot's timings as the results of the first process, and charges the budget for them.
function Sampling:keep_pilot_timings()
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
    self.spent_ns = self.spent_ns + tally.busy_ns
  end
end

--- Returns whether the plan's minimum is not yet reached, or its maximum and the budget both leave room.
---@param plan luaperf.Plan
---@param processes integer The number that have been timed.
---@param spent_ns number
---@param budget_ns number
---@return boolean
local function wants_another_team(plan, processes, spent_ns, budget_ns)
  if processes < plan.min_processes then
    return true
  end
  local half_a_team_fits = spent_ns + plan.team_ns / 2 < budget_ns
  return processes < plan.max_processes and half_a_team_fits
end

--- Returns how much of the measuring is done, from 0 to 1.
---@param plan luaperf.Plan
---@param processes integer The number that have been timed.
---@param spent_ns number
---@param budget_ns number
---@return number
local function share_done(plan, processes, spent_ns, budget_ns)
  local nearest_limit = math.max(spent_ns / budget_ns, processes / plan.max_processes)
  return math.min(nearest_limit, processes / plan.min_processes, 1)
end

--- Runs one team, and updates the estimates that the next plan is made from.
---@param plan luaperf.Plan
function Sampling:time_team(plan)
  local result = team_run.time(self.job, self:next_task(plan))
  self:add_timed(result.timed)
  if result.counted then
    self:add_counted(result.counted)
  end
  self.spent_ns = self.spent_ns + result.spent_ns

  local ratio = result.timed[2] and noise.team_ratio(result.timed[1].batches, result.timed[2].batches)
  if ratio then
    table.insert(self.ratios, ratio)
  end
  local own_ns = self.overhead.own_ns
  local correction_ns = (result.overhead.own_ns - own_ns) / math.min(self:processes(), OVERHEAD_TEAMS)
  self.overhead = { own_ns = own_ns + correction_ns, user_ns = result.overhead.user_ns }
end

--- Times teams until a share of the budget is spent. The teams are sized as if that share were all.
---@param settings luaperf.Settings
---@param budget_ns number
---@param share number
---@return luaperf.Plan plan The latest one.
function Sampling:time_teams(settings, budget_ns, share)
  local until_ns = share * budget_ns
  local plan = plans.make(self:patterns(), self.overhead, until_ns, settings)
  while wants_another_team(plan, self:processes(), self.spent_ns, until_ns) do
    self:time_team(plan)
    local start_share = noise.best_start_share(self.ratios, plan.start_ns)
    plan = plans.make(self:patterns(), self.overhead, until_ns, settings, start_share)
    if self.job.progress then
      self.job.progress(share_done(plan, self:processes(), self.spent_ns, budget_ns))
    end
  end
  return plan
end

--- Returns all that has been measured of each contender.
---@return luaperf.Measurement[]
function Sampling:measurements()
  local measurements = {}
  for i, tally in ipairs(self.tallies) do
    measurements[i] = {
      contender = self.contenders[i],
      pilot = self.pilot.results[i],
      timed = tally.timed,
      counted = tally.counted,
      skipped = self.counting.skipped[i],
      calls = tally.calls,
      cost_ns = self:cost_ns(i),
    }
  end
  return measurements
end

--- Times teams until the budget is spent, or until `is_enough` accepts the data at one of the early looks.
---@param settings luaperf.Settings
---@param budget_ns number
---@param is_enough (fun(so_far: luaperf.Measurement[]): boolean)?
---@return luaperf.Plan plan The latest one.
---@return boolean stopped_early
function Sampling:spend(settings, budget_ns, is_enough)
  local has_fixed_size = settings.processes or settings.samples
  if is_enough and not has_fixed_size then
    for _, share in ipairs(EARLY_LOOKS) do
      local plan = self:time_teams(settings, budget_ns, share)
      if self:processes() >= plans.MIN_PROCESSES and is_enough(self:measurements()) then
        return plan, true
      end
    end
  end
  return self:time_teams(settings, budget_ns, 1), false
end

--- Starts teams that only count, if too few were timed to tell whether a count is exact.
---@param plan luaperf.Plan
function Sampling:finish_counting(plan)
  while self:next_passes() do
    self:add_counted(team_run.count(self.job, self:next_task(plan)))
  end
end

--- Returns the time that is left for the teams.
---@param time_ns number The case's time.
---@param other_stages_ns number What the pilot took, and what the counting passes and single calls will take.
---@return number
local function budget_of(time_ns, other_stages_ns)
  return math.max(time_ns - other_stages_ns, MIN_BUDGET_SHARE * time_ns)
end

--- Measures contenders side by side. Raises a luaperf.Failure as soon as one of them fails.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param is_enough? fun(so_far: luaperf.Measurement[]): boolean Says whether to stop before the time is up.
---@return luaperf.Measurement[] measurements One for each contender.
function M.run(job, contenders, is_enough)
  local settings = job.settings
  local pilot = pilots.run(job, contenders)
  local counting = counting_passes.plan(pilot.results, settings)
  local sampling = new_sampling(job, contenders, pilot, counting)

  local slowest_ns = 0
  for _, result in ipairs(pilot.results) do
    slowest_ns = math.max(slowest_ns, result.pattern.cost_ns)
  end
  -- Calls this slow cost too much to throw away. The pilot's cannot be used if the user fixed the number
  -- of samples, or if an external perf counts.
  if slowest_ns > settings.time_ns / 10 and not settings.samples and settings.backend ~= "perf" then
    sampling:keep_pilot_timings()
  end
  if job.host.single then
    settings = tables.merge(settings, { processes = 1 })
  end

  local other_stages_ns = pilot.spent_ns + counting.total_ns + single_calls.reserved_ns(settings)
  local budget_ns = budget_of(settings.time_ns, other_stages_ns)
  local plan, stopped_early = sampling:spend(settings, budget_ns, is_enough)
  sampling:finish_counting(plan)

  local measurements = sampling:measurements()
  for _, measurement in ipairs(measurements) do
    measurement.stopped_early = stopped_early
  end
  if single_calls.are_wanted(settings) then
    local function next_task()
      return sampling:next_task(plan)
    end
    for i, single in ipairs(single_calls.run(job, measurements, pilot.overhead.user_ns, next_task)) do
      measurements[i].single = single
    end
  end
  return measurements
end

return M
