--- One target of one case as it is measured on both sides of a comparison. It takes the steps that it is told to, and
--- gives what it has as plain data. sequential.lua chooses the steps. It runs in the tool.
local measure_cases = require "luaperf.measure.cases"
local measure = require "luaperf.measure"
local plans = require "luaperf.measure.plan"
local summary = require "luaperf.results.summary"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.ExperimentPlan
---@field sides luaperf.Sides
---@field case luaperf.Case
---@field target string
---@field thresholds table<string, number> By metric.
---@field job luaperf.Job Its settings have this target's share of the case's time.
---@field observer { say: fun(words: string) }?

--- How much has been measured.
---@class luaperf.Effort
---@field share number The share of the case's `time` that has been spent on timing.
---@field rounds integer The first is that time.
---@field spent_ns number The part of `max_time` that the rounds have used up.
---@field timed_ns number The time of the timed calls, on both sides.
---@field processes integer The number of timed processes on each side.
---@field slow boolean The calls are so slow that the first round had fewer processes than usual.
---@field lives integer The number of lives after the pilot's.
---@field lives_ns number What their calls took.
---@field next_life_ns number? What the calls of another life would take. Nil if they are too slow for one.
---@field life_is_overdue boolean The pilot made fewer calls than a usual life does, and no life has followed.

--- What to measure next. It has exactly one of `share`, `round` and `life`.
---@class luaperf.NextStep
---@field share number? Time the case until this share of its `time` is spent.
---@field round luaperf.Settings? Measure one more round, with these settings.
---@field metrics string[]? What that round is for.
---@field life boolean? Run a longer life.

---@class luaperf.VersionExperiment
---@field plan luaperf.ExperimentPlan
---@field contenders luaperf.Contender[]
---@field measuring luaperf.Measuring
---@field pairs luaperf.Pair[] One for each phase, or just one.
---@field doubts luaperf.Warning[] Reasons why a side may not have measured its own version.
---@field runs_native_code boolean Head loaded compiled code of its own, whose work lua.instructions do not show.
---@field needs_machine boolean A side failed or wrote a file, and so may have clashed with a case that ran at the same time.
---@field effort luaperf.Effort
local Experiment = {}
Experiment.__index = Experiment

---@param groups luaperf.Entry[][]
---@return number
local function timed_ns_of(groups)
  local total_ns = 0
  for _, entries in ipairs(groups) do
    for _, entry in ipairs(entries) do
      for _, row in ipairs(entry.results) do
        total_ns = total_ns + row.runtime * row.iterations
      end
    end
  end
  return total_ns
end

---@param data luaperf.CaseData
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return luaperf.LifePair[]? lives Nil if a side failed.
local function life_pairs(data, base, head)
  if base.error or head.error then
    return nil
  end
  local lives = {}
  for nth, life in ipairs(data.lives[head]) do
    lives[nth] = { base = data.lives[base][nth], head = life }
  end
  return lives
end

--- Takes over all that has been measured so far.
---@param round_ns number The time that was allowed since the last call.
function Experiment:take_data(round_ns)
  local settings = self.plan.job.settings
  local data = self.measuring:data()
  local inspections, doubts = self.plan.sides:inspect(self.contenders, data.loaded, settings)
  self.doubts = doubts
  self.runs_native_code = inspections.head ~= nil and inspections.head.runs_native_code
  self.needs_machine = self:has_failed() or inspections.base.may_write or inspections.head.may_write
  self.pairs = {}
  for i, entries in ipairs(data.groups) do
    for _, entry in ipairs(entries) do
      entry.digests = inspections[entry.side] and inspections[entry.side].digests
    end
    self.pairs[i] = {
      base = entries[1],
      head = entries[2],
      lives = life_pairs(data, entries[1], entries[2]),
      doubts = warnings.fields(self.doubts).warnings,
      interval_remedy = settings.processes and "raise --processes to 5 or more"
        or "raise --max-time, so that there is time for 5 processes",
      width_remedy = "raise --max-time, or stop other work on this machine",
    }
  end

  local effort = self.effort
  local head = self.pairs[1].head
  local timed_ns = timed_ns_of(data.groups)
  -- Slow calls overrun the time of a round.
  effort.spent_ns = effort.spent_ns + math.max(round_ns, timed_ns - effort.timed_ns)
  effort.timed_ns = timed_ns
  effort.processes = head.error and 0 or #summary.series(head, "runtime").ids
  if effort.rounds == 1 then
    effort.spent_ns = math.max(settings.time_ns, timed_ns)
    effort.slow = effort.processes < plans.MIN_PROCESSES
  end
  effort.next_life_ns = data.next_life_ns
  effort.life_is_overdue = data.life_is_overdue
end

--- Returns whether a side has failed. Nothing more can then be measured.
---@return boolean
function Experiment:has_failed()
  return next(self.measuring.failures) ~= nil
end

--- Measures more. If that is interrupted, the experiment keeps the data that it had.
---@param step luaperf.NextStep
function Experiment:advance(step)
  local effort = self.effort
  local _ <close> = measure_cases.hold_events(self.plan.job.settings)
  if step.share then
    self.measuring:continue("time", step.share)
    effort.share = step.share
  elseif step.life then
    self.measuring:continue("live")
    effort.lives = effort.lives + 1
    effort.lives_ns = effort.lives_ns + effort.next_life_ns
  else
    self.measuring:continue("measure_on", step.round, step.metrics)
    effort.rounds = effort.rounds + 1
  end
  self:take_data(step.round and step.round.time_ns or 0)
end

--- Measures every figure, and spends a share of the case's time on timing.
---@param plan luaperf.ExperimentPlan
---@param share number
---@return luaperf.VersionExperiment
function M.start(plan, share)
  local contenders = plan.sides:contenders(plan.case, plan.target)
  local experiment = setmetatable({
    plan = plan,
    contenders = contenders,
    measuring = measure.start(plan.job, contenders, share),
    effort = { share = share, rounds = 1, spent_ns = 0, timed_ns = 0, lives = 0, lives_ns = 0 },
  }, Experiment)
  experiment:take_data(0)
  return experiment
end

return M
