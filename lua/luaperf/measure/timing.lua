--- Times one team of fresh workers after another, until a round's budget is spent. It runs in the tool. The plan is
--- made again after each team, from what the teams so far have cost. The pilot alone can misjudge that by a factor.
local pilots = require "luaperf.measure.pilot"
local plans = require "luaperf.measure.plan"
local rows = require "luaperf.measure.rows"
local settings_of = require "luaperf.suite.settings"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"
local ticks = require "luaperf.measure.ticks"

local M = {}

--- The fractional parts of this number's multiples spread evenly from 0 to 1, however many are taken. Random
--- offsets would cover a period unevenly, and the mean of a few teams would be further off.
local GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

--- How often the reference workload is timed between batches.
local REFERENCE_EVERY_NS = 3e6

--- What one process timed.
---@class luaperf.Timed
---@field batches luaperf.Batch[] One for each round.
---@field references_ns table<integer, number> By round, the latest time of the reference workload.
---@field metrics table<string, number> The benchmark's own metrics.
---@field amounts luaperf.Amounts? The work in one call.
---@field perf luaperf.Counted? What an external perf counted in all these batches together.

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
---@field overhead luaperf.Overhead That of the latest team.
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
    tally.busy_ns = tally.busy_ns + rows.total(timed[i].batches, "busy_ns")
    tally.calls = tally.calls + rows.total(timed[i].batches, "calls")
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

--- Starts the next team, and brings each worker to the call at which it is measured. The caller must close it.
---@param perf_events luaperf.Event[]? What an external perf is to count.
---@return luaperf.Team
function Timing:start_team(perf_events)
  self.offset = (self.offset + GOLDEN_RATIO) % 1
  return teams.start(self.job, self.contenders, {
    quotas = self.plan.quotas,
    offset = self.offset,
    pinned = not self.pilot.any_threaded,
    events = settings_of.events_of(self.job.settings, "kernel"),
    perf_events = perf_events,
  })
end

--- Keeps the pilot's timings as the results of the first process, and charges the budget for them.
function Timing:keep_pilot_timings()
  local timed = {}
  for i, result in ipairs(self.pilot.results) do
    timed[i] = {
      batches = table.move(result.steps, result.warmup_steps + 1, #result.steps, 1, {}),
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

--- Times the workers in turns.
---@param team luaperf.Team
---@param quotas luaperf.Quota[]
---@return luaperf.Timed[] timed For each contender, only its batches and references.
local function take_turns(team, quotas)
  local host = team.host
  local timed = {}
  for i in ipairs(quotas) do
    timed[i] = { batches = {}, references_ns = {} }
  end
  -- Two versions are compared only with each other, so they need no reference. But a fit of the growth
  -- sets cases of different moments against each other.
  -- Only the contenders of a comparison of versions have a `side`.
  local first = team.contenders[1]
  local needs_reference = not first.side or first.case.complexity ~= nil
  -- Each runtime has a reference of its own.
  local reference_due_ns = {}
  local reference_ns = {}
  local _ <close> = #quotas > 1 and team:join_cpu()
  for _, turn in ipairs(plans.turns(quotas, host.random)) do
    local quota = quotas[turn.contender]
    if quota.avoids_ticks then
      ticks.await_gap(host, turn.calls * quota.cost_ns)
    end
    timed[turn.contender].batches[turn.round] = team:batch(turn.contender, turn.calls, true)
    local runtime = team.contenders[turn.contender].runtime
    if needs_reference and host.now() >= (reference_due_ns[runtime] or 0) then
      reference_ns[runtime] = team:call(turn.contender, "reference")
      reference_due_ns[runtime] = host.now() + REFERENCE_EVERY_NS
    end
    timed[turn.contender].references_ns[turn.round] = reference_ns[runtime]
  end
  return timed
end

--- Times one team, has it run the counting passes that are due, and updates the estimates for the next plan.
function Timing:time_team()
  local now = self.job.host.now
  local started_ns = now()
  local quotas = self.plan.quotas
  local perf_events = settings_of.events_of(self.job.settings, "perf")
  local has_perf = #perf_events > 0
  local team <close> = self:start_team(has_perf and perf_events or nil)

  local turns_started_ns = now()
  local timed = take_turns(team, quotas)
  local calls_ns = now() - turns_started_ns
  for _, i in ipairs(team.order) do
    timed[i].perf = has_perf and team:finish_perf(i, perf_events) or nil
    calls_ns = calls_ns + team:untimed_calls(quotas[i]) * quotas[i].cost_ns
  end

  local counting_started_ns = now()
  self.counting:count_in(team)
  local counting_ns = now() - counting_started_ns

  local metrics, amounts = team:finish()
  team:close()
  local spent_ns = now() - started_ns - counting_ns - team.user_ns
  for i, own in ipairs(timed) do
    own.metrics = metrics[i]
    own.amounts = amounts[i]
  end
  self:add_timed(timed)
  self.round.spent_ns = self.round.spent_ns + spent_ns
  self.overhead = { own_ns = math.max(spent_ns - calls_ns, 0), user_ns = team.user_ns }
end

--- Times teams until a share of the round's budget is spent. The teams are sized as if that share were all.
---@param share number
function Timing:time(share)
  local round = self.round
  local until_ns = share * round.budget_ns
  self.plan = plans.make(self:patterns(), self.overhead, until_ns, round.settings, self.job.host.tick_ns)
  while self:wants_another_team(until_ns) do
    self:time_team()
    self.plan = plans.make(self:patterns(), self.overhead, until_ns, round.settings, self.job.host.tick_ns)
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
  for i in ipairs(contenders) do
    tallies[i] = { timed = {}, busy_ns = 0, calls = 0 }
  end
  local timing = setmetatable({
    job = job,
    contenders = contenders,
    pilot = pilot,
    counting = counting,
    overhead = pilot.overhead,
    tallies = tallies,
    offset = job.host.random(),
  }, Timing)
  timing:begin_round(job.host.single and tables.merge(settings, { processes = 1 }) or settings, budget_ns)

  -- Slow calls cost too much to throw away. The pilot's cannot be used if the user fixed the number
  -- of samples, or if an external perf counts.
  local can_keep = not (pilot.has_counted or settings.samples or settings.backend == "perf")
  local _, slowest_ns = plans.cost_range(timing:patterns())
  if can_keep and pilots.is_slow(slowest_ns, settings) then
    timing:keep_pilot_timings()
  end
  return timing
end

return M
