--- Measures for a bisection: it checks commits out, builds each once, and compares two of them on one case and metric.
--- It runs in the tool.
local experiments = require "luaperf.compare.experiment"
local explaining = require "luaperf.compare.explaining"
local findings = require "luaperf.results.gate.findings"
local measure_cases = require "luaperf.measure.cases"
local metrics = require "luaperf.results.metrics"
local search = require "luaperf.compare.bisect.search"
local sequential = require "luaperf.compare.sequential"
local sides_of = require "luaperf.versions.sides"
local signals = require "luaperf.util.signals"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.versions.trees"
local verdict = require "luaperf.results.verdict"

local M = {}

--- Messages name a commit by this many digits of its hash.
local LABEL_DIGITS = 10

--- A probe is looked at several times, so each look takes less than the usual risk.
local PROBE_RISK = 0.002

--- A count is measured for this long, after this much warm-up, if that reproduces the counts of base and head.
local BRIEF_TIME_NS = 20e6
local BRIEF_WARMUP_NS = 2e6

--- What is searched for.
---@class luaperf.BisectGoal
---@field plan luaperf.ExperimentPlan That of the comparison of the ends.
---@field name string The name under which the target, or its phase, is shown.
---@field metric string
---@field whole luaperf.CommitChange Head against base.
---@field sensitivity luaperf.Sensitivity

--- One comparison of two commits.
---@class luaperf.BisectStep
---@field commit string
---@field subject string
---@field against string The commit that it was compared with.
---@field outcome "slower"|"faster"|"same"|"unsure"|"skipped"
---@field ratio number?
---@field low number?
---@field high number?
---@field reason string? Why it was skipped.

---@class luaperf.Comparer
---@field options luaperf.BisectOptions
---@field observer luaperf.Observer?
---@field trees table<string, luaperf.Tree> By commit.
---@field failures table<string, string> By commit: why it could not be checked out or built.
---@field steps luaperf.BisectStep[]
---@field full_experiments table<string, luaperf.VersionExperiment> By their two commits, those that can be explained.
---@field interrupted boolean?
---@field goal luaperf.BisectGoal Comparer:aim sets this and the next two.
---@field probe_settings luaperf.Settings
---@field confirm_settings luaperf.Settings
local Comparer = {}
Comparer.__index = Comparer

--- Returns a comparer that has no checkout yet. Keep it in a `<close>` variable.
---@param options luaperf.BisectOptions
---@param observer luaperf.Observer?
---@return luaperf.Comparer
function M.new(options, observer)
  return setmetatable({
    options = options,
    observer = observer,
    trees = {},
    failures = {},
    steps = {},
    full_experiments = {},
  }, Comparer)
end

--- Removes every checkout.
function Comparer:__close()
  for _, tree in pairs(self.trees) do
    tree:close()
  end
end

--- Returns the name by which messages call a commit.
---@param commit string
---@return string
function M.label(commit)
  return commit:sub(1, LABEL_DIGITS)
end

--- Returns a commit's tree, which is checked out and built. Raises on an interrupt.
---@param commit string
---@return luaperf.Tree?
---@return string? failure
function Comparer:tree(commit)
  if not self.trees[commit] then
    local tree = trees.revision(commit, "bisect")
    tree.label = M.label(commit)
    self.trees[commit] = tree
    -- It raises the failure of a checkout, and returns that of a build.
    local goal = self.goal
    local _, failure =
      pcall(tree.prepare, tree, self.options, goal and goal.plan.case.runtimes[goal.plan.target])
    signals.check_interrupt()
    if failure then
      tree:close()
      self.failures[commit] = tostring(failure)
    end
  end
  local failure = self.failures[commit]
  return not failure and self.trees[commit] or nil, failure
end

--- Returns the pair of an experiment that has a name.
---@param experiment luaperf.VersionExperiment
---@param name string
---@return luaperf.Pair?
function M.pair_named(experiment, name)
  for _, pair in ipairs(experiment.pairs) do
    if summary.label(pair.head) == name then
      return pair
    end
  end
  return nil
end

--- Returns how a metric differs between the sides of a pair. Both must have it.
---@param pair luaperf.Pair
---@param metric string
---@return luaperf.CommitChange
function M.change_of(pair, metric)
  local comparison = assert(findings.compare(pair, metric))
  return {
    base = pair.base.summary[metric].value,
    head = pair.head.summary[metric].value,
    ratio = comparison.ratio,
    low = comparison.low,
    high = comparison.high,
    exact = comparison.exact,
  }
end

---@class luaperf.MeasuredReading: luaperf.BisectReading
---@field verdict luaperf.Verdict?
---@field reason string? Why it has no change.

--- Returns the reading that an experiment gives so far.
---@param experiment luaperf.VersionExperiment
---@param all luaperf.GateFinding[]
---@param goal luaperf.BisectGoal
---@param risk number? Without it, the experiment is a probe.
---@return luaperf.MeasuredReading
local function reading_of(experiment, all, goal, risk)
  local pair = assert(M.pair_named(experiment, goal.name))
  local failure = pair.head.error or pair.base.error
  if failure then
    return { reason = ("%s failed: %s"):format(goal.name, failure:match("[^\n]*")) }
  end
  for _, finding in ipairs(all) do
    local is_on_goal = finding.name == goal.name and (finding.metric or goal.metric) == goal.metric
    if is_on_goal and (finding.outcome == "unjudged" or finding.outcome == "ungated") then
      local has_data = finding.lacks_interval and findings.compare(pair, goal.metric)
      local reason = table.concat({ finding.reason, finding.remedy }, "; ")
      return has_data and { change = M.change_of(pair, goal.metric) } or { reason = reason }
    end
  end
  local look_risk = risk and sequential.look(experiment.effort, risk).alarm_risk or PROBE_RISK
  local comparison = assert(findings.compare(pair, goal.metric, look_risk))
  return {
    change = M.change_of(pair, goal.metric),
    is_sure = comparison.verdict == "slower" or comparison.verdict == "faster",
    is_confirmed = comparison.exact,
    verdict = comparison.verdict,
  }
end

--- Compares two commits until it is known whether they differ, or the time is up. Raises on an interrupt.
---@param earlier string A commit's hash.
---@param later string Another commit's hash.
---@param settings luaperf.Settings
---@param risk number? Without it, the comparison is a probe, which may stop early.
---@return luaperf.MeasuredReading
function Comparer:measure(earlier, later, settings, risk)
  local goal = self.goal
  local base, base_failure = self:tree(earlier)
  local head, head_failure = self:tree(later)
  if not (base and head) then
    return { reason = head_failure or base_failure }
  end
  local job = tables.merge(goal.plan.job, { settings = settings })
  -- The progress bar is that of the ends.
  job.progress = nil
  local plan = {
    sides = sides_of.new(base, head, self.options, goal.plan.sides.spec_tree),
    case = goal.plan.case,
    target = goal.plan.target,
    thresholds = { [goal.metric] = goal.sensitivity.resolution },
    job = job,
  }
  local _ <close> = measure_cases.hold_events(settings)
  local experiment = experiments.start(plan, risk and 1 or sequential.first_share(plan))
  local all = sequential.settle(experiment, {
    risk = risk or PROBE_RISK,
    is_settled = function(so_far)
      return search.classify(reading_of(experiment, so_far, goal, risk), goal.sensitivity) ~= "unsure"
    end,
  })
  signals.check_interrupt()
  local reading = reading_of(experiment, all, goal, risk)
  if risk and reading.change and settings == goal.plan.job.settings then
    self.full_experiments[earlier .. later] = experiment
  end
  return reading
end

--- Returns settings that count no more events than a metric needs.
---@param settings luaperf.Settings
---@param goal luaperf.BisectGoal
---@return luaperf.Settings
local function only_for(settings, goal)
  for _, event in ipairs(settings.events) do
    if event.name == goal.metric then
      return tables.merge(settings, { events = { event } })
    end
  end
  local needs_no_event = goal.metric == "runtime" or goal.whole.exact
  return needs_no_event and tables.merge(settings, { events = {} }) or settings
end

--- Returns whether a metric is a count, which repeats exactly or nearly so.
---@param metric string
---@param whole luaperf.CommitChange
---@return boolean
function M.is_count(metric, whole)
  return verdict.is_constant(whole --[[@as luaperf.Comparison]]) or metrics.is_from_vm(metric)
end

--- Returns whether a brief comparison of the ends gave the counts that the full one did. It does not if it missed a
--- rare cost, or ended before a cache was full.
---@param brief luaperf.CommitChange?
---@param goal luaperf.BisectGoal
---@return boolean
local function reproduces(brief, goal)
  local whole = goal.whole
  if not (brief and brief.low) then
    return false
  end
  local tolerance = whole.exact and 0 or goal.sensitivity.resolution / 2
  return math.abs(brief.base - whole.base) <= tolerance * whole.base
    and math.abs(brief.head - whole.head) <= tolerance * whole.head
end

--- Sets what is searched for, and chooses how it is measured.
---@param goal luaperf.BisectGoal
---@param line luaperf.Line From base to head.
function Comparer:aim(goal, line)
  local settings = goal.plan.job.settings
  self.goal = goal
  self.probe_settings = only_for(settings, goal)
  self.confirm_settings = settings
  if #line == 1 or settings.time_ns <= BRIEF_TIME_NS or not M.is_count(goal.metric, goal.whole) then
    return
  end
  local brief = tables.merge(self.probe_settings, {
    time_ns = BRIEF_TIME_NS,
    warmup_ns = settings.always_warm and settings.warmup_ns or BRIEF_WARMUP_NS,
    processes = summary.PROCESSES_FOR_EXACT,
    samples = 1,
  })
  local finished, reading =
    measure_cases.unless_interrupted(self.measure, self, line[0].commit, line[#line].commit, brief)
  self.interrupted = not finished or nil
  if finished and reproduces(reading.change, goal) then
    self.probe_settings = brief
    self.confirm_settings = brief
  end
end

--- Compares two commits for the search, and logs the step. After an interrupt, it measures nothing more.
---@param earlier luaperf.LineCommit
---@param later luaperf.LineCommit
---@param risk number? Without it, the comparison is a probe.
---@return luaperf.BisectReading
function Comparer:compare(earlier, later, risk)
  if self.interrupted then
    return { interrupted = true }
  elseif self.observer then
    local words = "step %d: %s against %s"
    self.observer.say(words:format(#self.steps + 1, M.label(later.commit), M.label(earlier.commit)))
  end
  local settings = risk and self.confirm_settings or self.probe_settings
  local finished, reading =
    measure_cases.unless_interrupted(self.measure, self, earlier.commit, later.commit, settings, risk)
  if not finished then
    self.interrupted = true
    return { interrupted = true }
  end
  local class = search.classify(reading, self.goal.sensitivity)
  local change = reading.change or {}
  table.insert(self.steps, {
    commit = later.commit,
    subject = later.subject,
    against = earlier.commit,
    outcome = class == "differs" and reading.verdict or class,
    ratio = change.ratio,
    low = change.low,
    high = change.high,
    reason = reading.reason,
  })
  return reading
end

--- Returns the explanations of the change between two commits. They set profiles against the times and allocations
--- of a comparison with all the case's settings, which is made now unless the search made one.
---@param earlier string A commit's hash.
---@param later string Another commit's hash.
---@return luaperf.Explanation[]
function Comparer:explain(earlier, later)
  local goal = self.goal
  if self.observer then
    self.observer.say("profiling, to explain the change")
  end
  local key = earlier .. later
  -- No profile explains a benchmark's own metric.
  if not self.full_experiments[key] and metrics.is_known(goal.metric) then
    local settings = goal.plan.job.settings
    measure_cases.unless_interrupted(self.measure, self, earlier, later, settings, statistics.RISK)
  end
  local experiment = self.full_experiments[key]
  if not experiment then
    return {}
  end
  local pair = assert(M.pair_named(experiment, goal.name))
  local explanations = {}
  for i, metric in ipairs(explaining.metrics_to_explain(pair, { goal.metric }, false)) do
    explanations[i] = explaining.metric(experiment.plan, pair, metric).explanation
  end
  return explanations
end

return M
