--- Takes contenders through the stages of measuring, and holds all that those found. init.lua lists the stages.
--- Each method raises a luaperf.Failure as soon as a contender fails.
local cases_of = require "luaperf.suite.cases"
local countings = require "luaperf.measure.counting"
local first_call = require "luaperf.measure.first_call"
local lives = require "luaperf.measure.lives"
local metrics = require "luaperf.results.metrics"
local pilots = require "luaperf.measure.pilot"
local plans = require "luaperf.measure.plan"
local preemption = require "luaperf.measure.preemption"
local retained = require "luaperf.measure.retained"
local rows = require "luaperf.measure.rows"
local timings = require "luaperf.measure.timing"
local single_calls = require "luaperf.measure.single_calls"
local tables = require "luaperf.util.tables"

local M = {}

--- The timing never gets less than this share of the case's time.
local MIN_BUDGET_SHARE = 0.5

--- After the measuring, it takes about this long to record and inspect the files that one contender reads.
local RECORDING_NS = 30e6

local TOO_SLOW_FOR_LIFE = "too few calls fit in a life; raise --time"

--- A sample is what one process found of some figures, outside its timed batches.
---@class luaperf.Sample
---@field calls integer
---@field figures table<string, number>

--- The samples of one team: by contender, and then by phase or under "all_phases". A contender may have none.
---@alias luaperf.TeamSamples table<integer, table<integer|"all_phases", luaperf.Sample>>

---@class luaperf.ProcessSample: luaperf.Sample
---@field process integer Counts the processes that gave samples, from 1.

--- Everything that was measured of one contender.
---@class luaperf.Measurement
---@field contender luaperf.Contender
---@field pilot luaperf.PilotResult
---@field timed luaperf.Timed[] One for each process.
---@field calls integer The number of calls that were timed.
---@field cost_ns number The average cost of those calls, with prepare.
---@field charges_preemption boolean In most processes, the time includes that in which other work had the CPU.
---@field stopped_early boolean The timing has had only a part of the case's time.
---@field counted luaperf.CountedBatches[] By process.
---@field skipped table<string, string> For each event whose counting pass was skipped, the reason.
---@field samples luaperf.ProcessSample[][] By phase. A contender without phases counts as having one.
---@field unmeasured table<string, string> By figure, why the contender has no samples of it, if it has none.
---@field percentile_facts luaperf.PercentileFacts?
---@field lives luaperf.Batch[][] The pilot's comes first.
---@field lifetime_calls integer The calls of the longest life.
---@field allocates_rarely boolean Some contender's life had allocations that its counting pass missed.

---@class luaperf.Stages
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field pilot luaperf.Pilot
---@field counting luaperf.Counting
---@field timing luaperf.Timing
---@field next_task fun(): luaperf.TeamTask
---@field share number The share of the first round that has been timed.
---@field samples luaperf.TeamSamples[]
---@field single_samples luaperf.TeamSamples[] Those of single calls.
---@field late_samples luaperf.TeamSamples[] Those of the longest lives.
---@field allocates_rarely boolean
---@field unmeasured table<string, string>
---@field percentile_facts luaperf.PercentileFacts[]?
---@field lives luaperf.Batch[][][] By life, and then by contender.
local Stages = {}
Stages.__index = Stages

--- Runs the pilot.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Stages
function M.start(job, contenders)
  local time_ns = job.settings.time_ns
  local pilot = pilots.run(job, contenders)
  local counting = countings.new(job, contenders, pilot.results)
  local recording_ns = contenders[1].modules and #contenders * RECORDING_NS or 0
  local other_stages_ns = pilot.spent_ns
    + counting.total_ns
    + recording_ns
    + single_calls.reserved_ns(job.settings)
  local budget_ns = math.max(time_ns - other_stages_ns, MIN_BUDGET_SHARE * time_ns)
  local timing = timings.new(job, contenders, pilot, counting, budget_ns)
  local first_lives = {}
  for i, result in ipairs(pilot.results) do
    first_lives[i] = result.life
  end
  return setmetatable({
    job = job,
    contenders = contenders,
    pilot = pilot,
    counting = counting,
    timing = timing,
    next_task = function()
      return timing:next_task()
    end,
    share = 0,
    samples = {},
    single_samples = {},
    late_samples = {},
    allocates_rarely = false,
    unmeasured = {},
    lives = { first_lives },
  }, Stages)
end

--- Returns one contender's samples by phase, each with the number of its process.
---@param stages luaperf.Stages
---@param i integer
---@return luaperf.ProcessSample[][]
local function samples_of(stages, i)
  local contender = stages.contenders[i]
  local by_phase = {}
  for phase in ipairs(cases_of.names(contender.case, contender.target)) do
    by_phase[phase] = {}
    for process, team in ipairs(tables.join(stages.samples, stages.single_samples, stages.late_samples)) do
      local sample = team[i] and (team[i][phase] or team[i].all_phases)
      if sample then
        table.insert(by_phase[phase], tables.merge(sample, { process = process }))
      end
    end
  end
  return by_phase
end

--- Returns all that has been measured of each contender.
---@return luaperf.Measurement[]
function Stages:measurements()
  local measurements = {}
  for i, tally in ipairs(self.timing.tallies) do
    local pilot = self.pilot.results[i]
    local own_lives = {}
    for life, by_contender in ipairs(self.lives) do
      own_lives[life] = by_contender[i]
    end
    local measurement = {
      contender = self.contenders[i],
      pilot = pilot,
      timed = tally.timed,
      calls = tally.calls,
      cost_ns = self.timing:cost_ns(i),
      stopped_early = self.share < 1,
      counted = self.counting.counted[i],
      skipped = self.counting.skipped[i],
      samples = samples_of(self, i),
      unmeasured = self.unmeasured,
      percentile_facts = self.percentile_facts and self.percentile_facts[i],
      lives = own_lives,
      lifetime_calls = math.max(rows.total_calls(own_lives[#own_lives]), 1),
      allocates_rarely = self.allocates_rarely,
    }
    measurement.charges_preemption = preemption.is_mostly_charged(measurement)
    measurements[i] = measurement
  end
  return measurements
end

--- Times calls one by one, for the percentiles and for lua.peak.
function Stages:sample_single_calls()
  local samples, facts =
    single_calls.run(self.job, self:measurements(), self.pilot.overhead.user_ns, self.next_task)
  tables.append(self.single_samples, samples)
  self.percentile_facts = facts
end

--- Times calls one by one, if that is wanted, in place of any earlier samples.
function Stages:replace_single_calls()
  if single_calls.are_wanted(self.job.settings) then
    self.single_samples = {}
    self:sample_single_calls()
  end
end

--- Runs a stage that decides for itself whether its figure matters.
---@param metric string
---@param stage { run: function }
function Stages:sample(metric, stage)
  local samples, missing = stage.run(self.job, self:measurements(), self.next_task)
  tables.append(self.samples, samples)
  self.unmeasured[metric] = missing
end

--- Returns the calls of the next life: those of a usual life, or twice those of the longest so far if that is more.
--- The second life after the pilot only has to confirm the first, so it is as long. Returns nil if the calls are too slow.
---@return integer? calls
---@return boolean is_overdue No life so far had the calls of a usual one.
function Stages:next_life()
  local measurements = self:measurements()
  local usual = lives.usual_calls(measurements, self.job.settings)
  local longest = math.huge
  for _, measurement in ipairs(measurements) do
    longest = math.min(longest, measurement.lifetime_calls)
  end
  local factor = #self.lives == 2 and 1 or 2
  return usual and math.max(usual, factor * longest), usual ~= nil and #self.lives == 1 and longest < usual
end

--- Runs a longer life of each contender, or several if `late-call` is to have an interval.
function Stages:live()
  local calls = self:next_life()
  if not calls then
    self.unmeasured[metrics.LATE_CALL] = TOO_SLOW_FOR_LIFE
    return
  end
  local measurements = self:measurements()
  local wants_interval = self.job.settings.figures[metrics.LATE_CALL] and not self.job.host.single
  local late_samples = {}
  for nth = 1, wants_interval and plans.MIN_PROCESSES or 1 do
    table.insert(self.lives, lives.run(self.job, measurements, self.next_task(), calls))
    late_samples[nth] = lives.late_calls(measurements, self.lives[#self.lives])
  end
  self.late_samples = late_samples
  if not self.counting:check("heap", self.lives[#self.lives], self.next_task) then
    self.allocates_rarely = true
    self:replace_single_calls()
  end
end

--- Measures all that is not the time, once the first teams have shown what a call costs.
function Stages:measure_the_rest()
  self.counting:finish(self.next_task)
  self.allocates_rarely = not self.counting:check("heap", self.lives[1], self.next_task)
  self.counting:check_instructions(self.pilot.results, self.next_task)
  self:sample(metrics.FIRST_CALL, first_call)
  self:sample(metrics.RETAINED, retained)
  self:replace_single_calls()
  if self.job.settings.figures[metrics.LATE_CALL] then
    self:live()
  end
end

--- Times teams until a share of the first round is spent. The first time, it measures all the other figures too.
---@param share number
function Stages:time(share)
  local is_first = self.share == 0
  self.timing:time(share)
  self.share = share
  if is_first then
    self:measure_the_rest()
  end
end

--- Adds a few processes to the figure `first-call`.
function Stages:more_first_calls()
  tables.append(
    self.samples,
    first_call.more(self.job, self:measurements(), self.next_task, plans.MIN_PROCESSES)
  )
end

--- Adds a few processes to the figure `lua.retained`.
function Stages:more_retained()
  self:sample(metrics.RETAINED, retained)
end

--- Adds a few processes to the counts of the Lua VM.
function Stages:more_counts()
  self.counting:more(self.next_task)
end

--- Returns the method that adds a few processes to a metric, or nil if the timed teams give the metric.
---@param metric string
---@param settings luaperf.Settings
---@return fun(stages: luaperf.Stages)?
local function source_of(metric, settings)
  if metric == metrics.FIRST_CALL then
    return Stages.more_first_calls
  elseif metric == metrics.RETAINED then
    return Stages.more_retained
  elseif metric == "lua.peak" or (settings.percentiles and metrics.is_percentile(metric, "ns")) then
    return Stages.sample_single_calls
  elseif metrics.is_from_vm(metric) and metrics.is_known(metric) then
    return Stages.more_counts
  end
  return nil
end

--- Measures one more round. The stages that give some metrics share its time.
---@param settings luaperf.Settings Its `time_ns` is that of the round.
---@param wanted string[] The metrics.
function Stages:measure_on(settings, wanted)
  local sources = {}
  local wants_timing = false
  for _, metric in ipairs(wanted) do
    local source = source_of(metric, settings)
    if not source then
      wants_timing = true
    elseif not tables.set(sources)[source] then
      table.insert(sources, source)
    end
  end
  local each_ns = settings.time_ns / (#sources + (wants_timing and 1 or 0))
  if wants_timing then
    self.timing:begin_round(settings, each_ns)
    self.timing:time(1)
  end
  for _, source in ipairs(sources) do
    local ends_ns = self.job.host.now() + each_ns
    repeat
      source(self)
    until self.job.host.now() >= ends_ns
  end
end

return M
