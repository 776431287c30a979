--- Measures one case, and returns its entries. This folder runs in the tool, and gives orders to workers.
---
--- 1. pilot.lua runs one long-lived worker of each contender, to learn how the others must be run.
--- 2. timing.lua times teams of fresh workers (team.lua), which plan.lua sizes and a host starts (hosts.lua).
--- 3. counting.lua counts the events of the Lua VM, in passes of their own.
--- 4. first_call.lua, retained.lua, lives.lua and single_calls.lua run more teams, for the figures that matter.
--- 5. entry.lua turns what they found into rows (rows.lua), a summary and warnings (warnings.lua).
---
--- This folder has four words of its own. The budget is the part of the case's time that is left for the timed teams.
--- A period is the number of calls after which a cost comes again. A window is the stretch between two readings of
--- the clock and the counters. Helpers are the threads and processes that the measured code has started.
local cases_of = require "luaperf.suite.cases"
local countings = require "luaperf.measure.counting"
local entries = require "luaperf.measure.entry"
local first_call = require "luaperf.measure.first_call"
local lanes = require "luaperf.measure.lanes"
local lives = require "luaperf.measure.lives"
local metrics = require "luaperf.results.metrics"
local pilots = require "luaperf.measure.pilot"
local plans = require "luaperf.measure.plan"
local retained = require "luaperf.measure.retained"
local rows = require "luaperf.measure.rows"
local single_calls = require "luaperf.measure.single_calls"
local tables = require "luaperf.util.tables"
local timings = require "luaperf.measure.timing"
local worker = require "luaperf.runtime.worker"

local M = {}

--- The timing never gets less than this share of the case's time.
local MIN_BUDGET_SHARE = 0.5

--- After the measuring, it takes about this long to record and inspect the files that one contender reads.
local RECORDING_NS = 30e6

local TOO_SLOW_FOR_LIFE = "too few calls fit in a life; raise --time"

---@class luaperf.Job
---@field host luaperf.Host
---@field settings luaperf.Settings
---@field run string The id of the run, which every row carries.
---@field observer { say: fun(words: string) }? Is told of work that was not in the plan.
---@field progress (fun(share: number))? Is told which share of the measuring is done.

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

--- All that the stages have found of some contenders. Each method raises a luaperf.Failure as soon as one fails.
---@class luaperf.Stages
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field pilot luaperf.Pilot
---@field counting luaperf.Counting
---@field timing luaperf.Timing
---@field start_team fun(): luaperf.Team Starts a team that is warmed up as the timed ones are.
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
local function start_stages(job, contenders)
  local time_ns = job.settings.time_ns
  local pilot = pilots.run(job, contenders)
  -- Code that waits does so for a disk or a server, which another case may be using.
  if pilot.any_threaded or tables.set(tables.column(pilot.results, "waits"))[true] then
    lanes.need_machine(job)
  end
  ---@type luaperf.Timing
  local timing
  local function start_team()
    return timing:start_team()
  end
  local counting = countings.new(job, pilot.results, start_team)
  local recording_ns = contenders[1].modules and #contenders * RECORDING_NS or 0
  local other_stages_ns = pilot.spent_ns
    + counting.total_ns
    + recording_ns
    + single_calls.reserved_ns(job.settings)
  local budget_ns = math.max(time_ns - other_stages_ns, MIN_BUDGET_SHARE * time_ns)
  timing = timings.new(job, contenders, pilot, counting, budget_ns)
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
    start_team = start_team,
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
      lifetime_calls = math.max(rows.total(own_lives[#own_lives], "calls"), 1),
      allocates_rarely = self.allocates_rarely,
    }
    measurement.charges_preemption = select(2, rows.charged_processes(measurement))
    measurements[i] = measurement
  end
  return measurements
end

--- Times calls one by one, for the percentiles and for lua.peak.
function Stages:sample_single_calls()
  local samples, facts =
    single_calls.run(self.job, self:measurements(), self.pilot.overhead.user_ns, self.start_team)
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
  local samples, missing = stage.run(self.job, self:measurements(), self.start_team)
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
    table.insert(self.lives, lives.run(self.job, measurements, self.start_team, calls))
    late_samples[nth] = lives.late_calls(measurements, self.lives[#self.lives])
  end
  self.late_samples = late_samples
  if not self.counting:check("heap", self.lives[#self.lives]) then
    self.allocates_rarely = true
    self:replace_single_calls()
  end
end

--- Measures all that is not the time, once the first teams have shown what a call costs.
function Stages:measure_the_rest()
  self.counting:finish()
  self.allocates_rarely = not self.counting:check("heap", self.lives[1])
  self.counting:check_instructions(self.pilot.results)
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
    first_call.more(self.job, self:measurements(), self.start_team, plans.MIN_PROCESSES)
  )
end

--- Adds a few processes to the figure `lua.retained`.
function Stages:more_retained()
  self:sample(metrics.RETAINED, retained)
end

--- Adds a few processes to the counts of the Lua VM.
function Stages:more_counts()
  self.counting:more()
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

--- Groups entries by their benchmark's name, and keeps them in the order of the contenders.
---@param contenders luaperf.Contender[]
---@param entries_of table<luaperf.Contender, luaperf.Entry[]>
---@return luaperf.Entry[][]
local function group_by_name(contenders, entries_of)
  local groups = {}
  local by_name = {}
  for _, contender in ipairs(contenders) do
    for _, entry in ipairs(entries_of[contender]) do
      local name = entry.benchmark_name
      if not by_name[name] then
        by_name[name] = {}
        table.insert(groups, by_name[name])
      end
      table.insert(by_name[name], entry)
    end
  end
  return groups
end

--- A case that is being measured. No process is alive between two calls of its methods.
---@class luaperf.Measuring
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field failures table<luaperf.Contender, string> The message of each contender that failed.
---@field stages luaperf.Stages? Those of the other contenders. Nil if all have failed.
local Measuring = {}
Measuring.__index = Measuring

--- Runs the pilot of the contenders that have not failed, and times them for a share of the case's time.
---@param measuring luaperf.Measuring
---@param share number
local function begin(measuring, share)
  local remaining = {}
  for _, contender in ipairs(measuring.contenders) do
    if not measuring.failures[contender] then
      table.insert(remaining, contender)
    end
  end
  measuring.stages = nil
  if #remaining > 0 then
    measuring.stages = start_stages(measuring.job, remaining)
    measuring.stages:time(share)
  end
end

--- Calls a function that measures. Whenever a contender fails, the others start again without it, and get all
--- their time.
---@param measuring luaperf.Measuring
---@param fn function
---@param ... any
local function attempt(measuring, fn, ...)
  local failure = worker.try(fn, ...)
  while failure do
    assert(failure.contender and not measuring.failures[failure.contender], failure.message)
    measuring.failures[failure.contender] = failure.message
    failure = worker.try(begin, measuring, 1)
  end
end

--- Measures every figure of the contenders, and spends a share of the case's time on timing them.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param share number
---@return luaperf.Measuring
function M.start(job, contenders, share)
  local measuring = setmetatable({ job = job, contenders = contenders, failures = {} }, Measuring)
  attempt(measuring, begin, measuring, share)
  return measuring
end

--- Measures more, by one of the methods of luaperf.Stages. No contender may have failed.
---@param method "time"|"measure_on"|"live"
---@param ... any Its arguments.
function Measuring:continue(method, ...)
  local stages = assert(self.stages)
  attempt(self, stages[method], stages, ...)
end

--- What has been measured of a case so far.
---@class luaperf.CaseData
---@field groups luaperf.Entry[][] One for the case, or for each of its phases. It has an entry for each contender.
---@field loaded table<luaperf.Contender, luaperf.Loaded> What the pilot of each contender loaded.
---@field lives table<luaperf.Entry, luaperf.Life[]> The lives of each entry. The pilot's comes first.
---@field next_life_ns number? What the calls of another life would take. Nil if they are too slow for one.
---@field life_is_overdue boolean The pilot made fewer calls than a usual life does, and no life has followed.

--- Returns what has been measured so far. A contender that failed gets an entry with an error.
---@return luaperf.CaseData
function Measuring:data()
  local data = { loaded = {}, lives = {}, life_is_overdue = false }
  local entries_of = {}
  for contender, message in pairs(self.failures) do
    entries_of[contender] = entries.failed(contender, message)
  end
  local measurements = self.stages and self.stages:measurements() or {}
  for _, measurement in ipairs(measurements) do
    local own_entries = entries.measured(measurement, self.job, #measurements)
    entries_of[measurement.contender] = own_entries
    data.loaded[measurement.contender] = measurement.pilot.loaded
    for phase, entry in ipairs(own_entries) do
      data.lives[entry] = lives.of_phase(measurement, phase)
    end
  end
  if self.stages then
    local calls, is_overdue = self.stages:next_life()
    data.next_life_ns = calls and lives.expected_ns(measurements, calls)
    data.life_is_overdue = is_overdue
  end
  data.groups = group_by_name(self.contenders, entries_of)
  return data
end

--- Measures contenders side by side, for all of the case's time.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Entry[][] groups
---@return table<luaperf.Contender, luaperf.Loaded> loaded
function M.case(job, contenders)
  local data = M.start(job, contenders, 1):data()
  return data.groups, data.loaded
end

return M
