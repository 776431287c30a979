--- Measures one target of one case on both sides of a comparison, in as many rounds as a gate asks for.
local bench = require "luaperf.bench"
local measure = require "luaperf.bench.measure"
local measure_on = require "luaperf.bench.measure_on"
local plans = require "luaperf.bench.measure.plan"
local pooling = require "luaperf.results.merge.entries"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.results.warnings"

local M = {}

--- What all rounds of an experiment have in common.
---@class luaperf.ExperimentPlan
---@field sides luaperf.Sides
---@field case luaperf.Case
---@field target string
---@field job luaperf.Job Its settings have this target's share of the case's time.
---@field observer luaperf.Observer?

---@class luaperf.VersionExperiment: luaperf.Experiment
---@field plan luaperf.ExperimentPlan
---@field extend fun(): luaperf.VersionExperiment?
---@field doubts luaperf.Warning[] Reasons why a side may not have run its own code.
---@field effort luaperf.Effort
---@field rounds integer

---@param plan luaperf.ExperimentPlan
---@param job luaperf.Job
---@return luaperf.Entry[][] groups Base and head, for the case or for each of its phases.
---@return luaperf.Warning[] doubts
local function measure_round(plan, job)
  local contenders = plan.sides:contenders(plan.case, plan.target)
  local groups, loaded = measure.case(job, contenders)
  return groups, plan.sides:inspect(contenders, loaded, job.settings)
end

--- Returns the time of all timed calls, on both sides.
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

--- Adds a round to the effort so far.
---@param before luaperf.Effort?
---@param groups luaperf.Entry[][] The round's entries.
---@param settings luaperf.Settings The round's settings.
---@return luaperf.Effort
local function add_effort(before, groups, settings)
  local head = groups[1][2]
  local processes = head.error and 0 or #summary.series(head, "runtime").ids
  local timed_ns = timed_ns_of(groups)
  local effort = before
    or { spent_ns = 0, timed_ns = 0, processes = 0, slow = processes < plans.MIN_PROCESSES }
  return {
    -- Slow calls overrun the time of a round.
    spent_ns = effort.spent_ns + math.max(settings.time_ns, timed_ns),
    timed_ns = effort.timed_ns + timed_ns,
    processes = effort.processes + processes,
    slow = effort.slow,
  }
end

--- Pools one side's entries of two rounds. A failure in either round is a failure of the side.
---@param earlier luaperf.Entry
---@param later luaperf.Entry
---@return luaperf.Entry
local function pool(earlier, later)
  if later.error then
    return later
  end
  local parts = {}
  for i, entry in ipairs({ earlier, later }) do
    local units = {}
    for metric, estimate in pairs(entry.summary) do
      units[metric] = estimate.unit
    end
    parts[i] = { entry = entry, units = units, loaded = { run = { meta = {} } } }
  end
  return pooling.pool(parts)
end

---@param settings luaperf.Settings
---@return string
local function interval_remedy(settings)
  if settings.processes then
    return "raise --processes to 5 or more"
  end
  return "raise --max-time, so that there is time for 5 processes"
end

---@param entries luaperf.Entry[] Base and head.
---@param doubts luaperf.Warning[]
---@param settings luaperf.Settings
---@return luaperf.Pair
local function new_pair(entries, doubts, settings)
  local base, head = table.unpack(entries)
  return {
    base = base,
    head = head,
    doubts = warnings.fields(doubts).warnings,
    interval_remedy = interval_remedy(settings),
    judge = function(metric, risk)
      return verdict.judge(base, head, metric, risk)
    end,
  }
end

local extend

---@param plan luaperf.ExperimentPlan
---@param groups luaperf.Entry[][] With the data of all rounds.
---@param doubts luaperf.Warning[]
---@param effort luaperf.Effort
---@param rounds integer
---@return luaperf.VersionExperiment
local function new_experiment(plan, groups, doubts, effort, rounds)
  local experiment = { plan = plan, pairs = {}, doubts = doubts, effort = effort, rounds = rounds }
  for i, entries in ipairs(groups) do
    experiment.pairs[i] = new_pair(entries, doubts, plan.job.settings)
  end
  function experiment.extend()
    return extend(plan, experiment)
  end
  return experiment
end

--- Measures one more round. Returns nil if the time is up, or if the round was interrupted.
---@param plan luaperf.ExperimentPlan
---@param earlier luaperf.VersionExperiment
---@return luaperf.VersionExperiment?
function extend(plan, earlier)
  local settings = measure_on.next_round(plan.job.settings, earlier.effort)
  if not settings then
    return nil
  end
  local rounds = earlier.rounds + 1
  if plan.observer and rounds == 2 then
    local name = summary.label({ benchmark_name = plan.case.name, target = plan.target })
    plan.observer.say("not decided yet, so measuring on: " .. name)
  end
  -- Processes are numbered from 1 in each round, so each round's rows need an id of their own.
  local job = { host = plan.job.host, settings = settings, run = ("%s-%d"):format(plan.job.run, rounds) }
  local _ <close> = bench.hold_events(settings)
  local groups, doubts
  local finished = bench.unless_interrupted(function()
    groups, doubts = measure_round(plan, job)
  end)
  if not finished then
    return nil
  end
  local pooled = {}
  for i, pair in ipairs(earlier.pairs) do
    pooled[i] = { pool(pair.base, groups[i][1]), pool(pair.head, groups[i][2]) }
  end
  local effort = add_effort(earlier.effort, groups, settings)
  return new_experiment(plan, pooled, tables.join(earlier.doubts, doubts), effort, rounds)
end

--- Measures the first round.
---@param plan luaperf.ExperimentPlan
---@return luaperf.VersionExperiment
function M.start(plan)
  local groups, doubts = measure_round(plan, plan.job)
  return new_experiment(plan, groups, doubts, add_effort(nil, groups, plan.job.settings), 1)
end

return M
