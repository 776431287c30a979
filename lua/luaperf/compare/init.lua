--- Measures two versions side by side on head's specs, applies the gate, and has the changes explained. It runs in the
--- tool.
local cases_of = require "luaperf.suite.cases"
local complexity = require "luaperf.results.complexity"
local experiments_of = require "luaperf.compare.experiment"
local explaining = require "luaperf.compare.explaining"
local findings_of = require "luaperf.results.gate.findings"
local gates = require "luaperf.results.gate"
local lanes = require "luaperf.measure.lanes"
local measure_cases = require "luaperf.measure.cases"
local schedule = require "luaperf.measure.schedule"
local sequential = require "luaperf.compare.sequential"
local settings_of = require "luaperf.suite.settings"
local sides_of = require "luaperf.versions.sides"
local signals = require "luaperf.util.signals"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local thresholds = require "luaperf.results.gate.thresholds"
local trees = require "luaperf.versions.trees"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.CompareOptions: luaperf.RunOptions, luaperf.GateOptions
---@field base string A git revision, "A...B" for the merge base of two, or a directory.
---@field head string? A revision or a directory. By default, it is the current directory as it is.

--- What came of one target of one case. It is plain data.
---@class luaperf.Compared
---@field pairs luaperf.Pair[] An entry that was profiled has its profile.
---@field doubts luaperf.Warning[]
---@field findings luaperf.GateFinding[]?
---@field explanations luaperf.Explanation[]?
---@field is_interrupted boolean? The gate would have measured on.

--- The command measures at most this many cases at once, unless it is told otherwise. Each needs its own memory.
local MOST_DEFAULT_JOBS = 4

--- Returns the job for one target of a case. The targets share the case's time.
---@param job luaperf.Job
---@param case luaperf.Case
---@param index integer The target's place in the case.
---@param limits table<string, number> Its thresholds.
---@return luaperf.Job
local function job_for_target(job, case, index, limits)
  local count = #case.targets
  local settings = job.settings
  if not case.commands[case.targets[index]] then
    settings = settings_of.requiring(settings, limits)
  end
  local share = { time_ns = settings.time_ns / count, max_time_ns = settings.max_time_ns / count }
  return tables.merge(job, {
    settings = tables.merge(settings, share),
    progress = function(done)
      job.progress((index - 1 + done) / count)
    end,
  })
end

--- Returns the names of the cases that only base's specs have.
---@param experiments (luaperf.VersionExperiment|luaperf.Compared)[]
---@param in_base table<string, true>? The cases of base's own specs. Nil if they could not be listed.
---@return string[]
function M.removed(experiments, in_base)
  local only_in_base = tables.merge(in_base or {})
  for _, experiment in ipairs(experiments) do
    for _, pair in ipairs(experiment.pairs) do
      only_in_base[summary.label(pair.head)] = nil
    end
  end
  return text.keys(only_in_base)
end

--- Returns a run with the entries of some experiments, and with the cases that only one side's specs have.
---@param empty luaperf.Run
---@param meta table The fields that its meta gains.
---@param experiments luaperf.Compared[]
---@param in_base table<string, true>?
---@return luaperf.Run
local function with_entries(empty, meta, experiments, in_base)
  local run = tables.merge(empty, {
    meta = tables.merge(empty.meta, meta),
    benchmarks = {},
    comparisons = {},
    added = {},
    -- After an interrupt, a case may be missing only because its turn never came.
    removed = meta.interrupted and {} or M.removed(experiments, in_base),
  })
  for _, experiment in ipairs(experiments) do
    for _, pair in ipairs(experiment.pairs) do
      local name = summary.label(pair.head)
      local is_new = in_base ~= nil and not in_base[name]
      if is_new then
        table.insert(run.added, name)
      end
      -- That base cannot run what it never had is no failure.
      measure_cases.add(run, is_new and pair.base.error and { pair.head } or { pair.base, pair.head })
    end
  end
  run.complexity = complexity.of(run.benchmarks)
  return run
end

--- Returns the doubts of some experiments, and a warning if the two sides ran on different releases of Lua, as when
--- each builds its own.
---@param experiments luaperf.Compared[]
---@return luaperf.Warning[]
local function warnings_of(experiments)
  local doubts = {}
  local of_releases
  for _, experiment in ipairs(experiments) do
    tables.append(doubts, experiment.doubts)
    local base = experiment.pairs[1].base.lua_release
    local head = experiment.pairs[1].head.lua_release
    if base and head and base ~= head then
      of_releases = of_releases or warnings.new("lua_releases_differ", { base = base, head = head })
    end
  end
  return tables.join(doubts, { of_releases })
end

--- Returns a comparison with no cases, whose gate says why.
---@param meta table The fields that its meta gains.
---@param reason string
---@param cause string?
---@return luaperf.Run
local function failed_comparison(meta, reason, cause)
  local run = measure_cases.new_run({})
  return tables.merge(run, {
    meta = tables.merge(run.meta, meta),
    added = {},
    removed = {},
    gate = gates.from_findings({ findings_of.unjudged(nil, reason, cause) }, false),
  })
end

--- Returns the chance of a false alarm that each gated metric of some cases may take.
---@param cases luaperf.Case[]
---@param options luaperf.GateOptions
---@return number
function M.risk_of_each(cases, options)
  local judgements = 0
  for _, case in ipairs(cases) do
    local metric_count = #text.keys(thresholds.resolve(options, case.fail_over))
    for _, target in ipairs(case.targets) do
      judgements = judgements + metric_count * #cases_of.names(case, target)
    end
  end
  return gates.risk_of_each(judgements)
end

--- Measures each target of a case until it is cleared, or its `time` is spent.
---@param sides luaperf.Sides
---@param job luaperf.Job
---@param case luaperf.Case
---@param options luaperf.CompareOptions
---@param risk number
---@return luaperf.VersionExperiment[]
function M.measure_case(sides, job, case, options, risk)
  local limits = thresholds.resolve(options, case.fail_over)
  local experiments = {}
  for index, target in ipairs(case.targets) do
    local plan = {
      sides = sides,
      case = case,
      target = target,
      thresholds = limits,
      job = job_for_target(job, case, index, limits),
      observer = job.observer,
    }
    local experiment = experiments_of.start(plan, sequential.first_share(plan))
    if experiment.needs_machine then
      lanes.need_machine(job)
    end
    sequential.settle(experiment, { risk = risk, within_time = true })
    experiments[index] = experiment
  end
  return experiments
end

--- Returns the first step of the work on a case. The second measures on until the gate has decided, and the third
--- explains the changes.
---@param sides luaperf.Sides
---@param cases luaperf.Case[]
---@param options luaperf.CompareOptions
---@return luaperf.FirstStep
local function steps_for(sides, cases, options)
  local question = { risk = M.risk_of_each(cases, options) }
  local has_gate = gates.is_wanted(options, cases)
  return function(job, case)
    local experiments = M.measure_case(sides, job, case, options, question.risk)
    local compared = {}

    local function explain()
      for i, experiment in ipairs(experiments) do
        local findings = compared[i].findings or {}
        compared[i].explanations, compared[i].pairs =
          explaining.experiment(experiment, findings, options.profile)
      end
      return compared
    end

    --- After an interrupt, it judges the data that is there.
    local function decide()
      for i, experiment in ipairs(experiments) do
        local is_finished = measure_cases.unless_interrupted(sequential.settle, experiment, question)
        compared[i] = {
          pairs = experiment.pairs,
          doubts = experiment.doubts,
          findings = sequential.judge(experiment, question).findings,
          is_interrupted = not is_finished or signals.caught_signal() ~= nil,
        }
      end
      return compared, explain
    end

    for i, experiment in ipairs(experiments) do
      compared[i] = { pairs = experiment.pairs, doubts = experiment.doubts }
    end
    return compared, has_gate and decide or explain
  end
end

--- Raises on a mistake in the options or in a spec.
---@param paths string[]
---@param options luaperf.CompareOptions
---@param observer luaperf.Observer?
---@return luaperf.Run?
---@return string? message Why a build failed.
function M.run(paths, options, observer)
  -- A mistake in the settings is found before the checkouts and builds.
  measure_cases.resolve_settings({}, options)
  local head <close> = options.head and trees.named(options.head, "head") or trees.current()
  local base <close> = trees.named(options.base, "base", head.is_revision and head.commit or nil)
  local meta = sides_of.describe(base, head)
  local build_failure = sides_of.prepare(base, head, options)
  -- The command writes a gate's failure in place of the results, so that an older report does not stand.
  -- The library returns a build's failure, and raises a spec's.
  local reports_failure = options.owns_process and next(thresholds.resolve(options)) ~= nil
  if build_failure and reports_failure then
    return failed_comparison(meta, "a version could not be built", build_failure)
  elseif build_failure then
    return nil, build_failure
  end
  local sides = sides_of.new(base, head, options)
  local listing, fault = sides:list(paths)
  if not listing and reports_failure then
    return failed_comparison(meta, "a spec could not be loaded", fault)
  elseif not listing then
    error(fault, 0)
  end
  local cases = listing.cases
  local versions_warning = sides_of.warning(base, head)
  local has_gate = gates.is_wanted(options, cases)

  local jobs = options.jobs or (options.owns_process and MOST_DEFAULT_JOBS or 1)
  local empty, by_case = schedule.each_case(
    cases,
    tables.merge(options, { jobs = jobs }),
    observer,
    steps_for(sides, cases, options)
  )
  local finished = not empty.meta.interrupted
  local experiments = {}
  local findings = {}
  local explanations = {}
  for _, of_case in ipairs(by_case) do
    for _, compared in ipairs(of_case) do
      table.insert(experiments, compared)
      tables.append(findings, compared.findings or {})
      tables.append(explanations, compared.explanations or {})
      finished = finished and not compared.is_interrupted
    end
  end
  local is_explained = finished and (options.profile or #explanations > 0)

  local all_warnings = tables.join(warnings_of(experiments), { versions_warning }, { listing.doubt })
  meta = tables.merge(meta, warnings.fields(all_warnings), { interrupted = not finished or nil })
  local run = with_entries(empty, meta, experiments, listing.in_base)
  if listing.doubt then
    table.insert(
      findings,
      findings_of.unjudged(nil, "the cases of base are not known", warnings.text(listing.doubt))
    )
  end
  return tables.merge(
    run,
    {
      explanations = is_explained and explanations or nil,
      gate = has_gate and gates.conclude(findings, run, options) or nil,
    }
  )
end

return M
