--- Accounts for the change of one case between two revisions, which are the ends: base and head. It runs in the tool.
---
--- This file compares the ends on every case, and chooses the largest change. search.lua splits that into pieces, by
--- the comparisons of comparer.lua, and outcome.lua says which of the pieces still count at head.
local comparers = require "luaperf.compare.bisect.comparer"
local comparing = require "luaperf.compare"
local errors = require "luaperf.util.errors"
local findings_of = require "luaperf.results.gate.findings"
local format_version = require "luaperf.util.format_version"
local git = require "luaperf.versions.git"
local measure_cases = require "luaperf.measure.cases"
local outcome = require "luaperf.compare.bisect.outcome"
local schedule = require "luaperf.measure.schedule"
local search = require "luaperf.compare.bisect.search"
local sequential = require "luaperf.compare.sequential"
local sides_of = require "luaperf.versions.sides"
local signals = require "luaperf.util.signals"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local thresholds = require "luaperf.results.gate.thresholds"
local trees = require "luaperf.versions.trees"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Unless the user sets a threshold, a change below this is searched for only in an exact count. The time of code that
--- only moved can change by that much.
local SMALLEST_CHANGE = 0.005

--- The resolution is this share of the whole change, for a time and for a count that is not quite exact.
local TIME_RESOLUTION_SHARE = 1 / 3
local COUNT_RESOLUTION_SHARE = 1 / 50

--- However large the whole change is, the resolution is no coarser than this, unless a count varies widely.
local COARSEST_RESOLUTION = 0.02
local COARSEST_COUNT_RESOLUTION = 0.25

---@class luaperf.BisectOptions: luaperf.CompareOptions
---@field base string An earlier revision, or "A...B" for the merge base of two.
---@field head string? A later revision that is slower. The default is HEAD.
---@field faster boolean? Search for a speed-up.

--- With the outcome "none", it has only the fields up to `explanations`, and an account's empty lists.
---@class luaperf.Bisection: luaperf.Account
---@field format integer
---@field kind "bisection"
---@field meta luaperf.Meta
---@field faster boolean? A speed-up was searched for.
---@field commits integer How many commits lead from base to head.
---@field findings luaperf.GateFinding[] How head compares with base in every case, or with `faster`, base with head.
---@field steps luaperf.BisectStep[]
---@field explanations luaperf.Explanation[] Those of the largest change.
---@field benchmark_name string? What was searched for, with the next five.
---@field target string?
---@field lua string?
---@field lua_from string?
---@field metric string?
---@field unit string?
---@field ends luaperf.CommitChange? Head against base.

--- Returns the commits from base to head. Raises unless base comes before head.
---@param options luaperf.BisectOptions
---@return luaperf.Line
local function line_between_ends(options)
  local head_name = options.head or "HEAD"
  local head = git.commit_of(head_name, "head")
  local base = trees.revision(options.base, "base", head).commit --[[@as string]]
  if base == head then
    errors.fail("base and head are the same commit, %s; name an earlier base", comparers.label(head))
  end
  local line = git.line(base, head)
  if line then
    return line
  elseif git.line(head, base) then
    errors.fail("base must come before head, but %s comes after %s", options.base, head_name)
  end
  local message = "%s is not an ancestor of %s; to start where they parted, write --base %s...%s"
  return errors.fail(message, options.base, head_name, options.base, head_name)
end

--- Returns the options with which the ends are judged, and whether the user chose their thresholds.
---@param options luaperf.BisectOptions
---@param cases luaperf.Case[]
---@return luaperf.BisectOptions
---@return boolean is_users_threshold
local function with_thresholds(options, cases)
  if options.fail_over then
    return options, true
  end
  if not options.metric then
    for _, case in ipairs(cases) do
      if next(thresholds.resolve(options, case.fail_over)) then
        return options, true
      end
    end
  end
  return tables.merge(options, { fail_over = SMALLEST_CHANGE }), false
end

--- The finding on which the ends differ most.
---@class luaperf.WorstFinding
---@field finding luaperf.GateFinding
---@field experiment luaperf.VersionExperiment
---@field pair luaperf.Pair

--- Settles a question of each experiment. If the options name metrics, the thresholds of any others are left out.
--- Raises on an interrupt.
---@param experiments luaperf.VersionExperiment[]
---@param question luaperf.Question
---@param options luaperf.BisectOptions
---@param is_users_threshold boolean
---@return luaperf.GateFinding[]
---@return luaperf.WorstFinding? worst Nil if no case is surely worse.
local function judge_ends(experiments, question, options, is_users_threshold)
  local project_metric = (options.project or {}).metric
  local named =
    thresholds.resolve({ fail_over = options.fail_over, metric = options.metric or project_metric })
  local kept = {}
  local worst
  for _, experiment in ipairs(experiments) do
    for _, finding in ipairs(sequential.settle(experiment, question)) do
      local has_threshold = experiment.plan.thresholds[finding.metric] ~= nil
      if not has_threshold or not next(named) or named[finding.metric] then
        table.insert(kept, finding)
        local pair = has_threshold and finding.worse_by and comparers.pair_named(experiment, finding.name)
        local any_rise_counts = pair
          and not is_users_threshold
          and findings_of.compare(pair, finding.metric).exact
        local counts = pair
          and (finding.outcome == "regression" or (any_rise_counts and finding.worse_by > 0))
        if counts and (not worst or finding.worse_by > worst.finding.worse_by) then
          worst = { finding = finding, experiment = experiment, pair = pair }
        end
      end
    end
  end
  signals.check_interrupt()
  return kept, worst
end

--- Returns a finding for each case that failed at an end, or that only base's specs have.
---@param experiments luaperf.VersionExperiment[]
---@param in_base table<string, true>?
---@param faster boolean?
---@return luaperf.GateFinding[]
local function unmeasured_cases(experiments, in_base, faster)
  local found = {}
  for _, experiment in ipairs(experiments) do
    for _, pair in ipairs(experiment.pairs) do
      local name = summary.label(pair.head)
      local head_error = (faster and pair.base or pair.head).error
      local failure = head_error or pair.base.error or pair.head.error
      if failure then
        local reason = ("%s failed on %s: %s"):format(
          name,
          head_error and "head" or "base",
          failure:match("[^\n]*")
        )
        table.insert(found, findings_of.unjudged(name, reason))
      end
    end
  end
  for _, name in ipairs(comparing.removed(experiments, in_base)) do
    table.insert(found, findings_of.unjudged(name, name .. " was removed"))
  end
  return found
end

--- Compares the ends on every case. Only if that shows no sure change are the open cases measured on.
--- Raises on an interrupt.
---@param sides luaperf.Sides
---@param listing luaperf.CaseListing
---@param given luaperf.BisectOptions
---@param observer luaperf.Observer?
---@return luaperf.GateFinding[]
---@return luaperf.WorstFinding?
---@return boolean is_users_threshold
local function compare_ends(sides, listing, given, observer)
  local options, is_users_threshold = with_thresholds(given, listing.cases)
  if options.faster then
    -- Head is faster if base is slower.
    sides = sides_of.new(sides.head.tree, sides.base.tree, given, sides.head.tree)
  end
  local risk = comparing.risk_of_each(listing.cases, options)
  local experiments = {}
  schedule.each_case(listing.cases, options, observer, function(job, case)
    tables.append(experiments, comparing.measure_case(sides, job, case, options, risk))
  end)
  signals.check_interrupt()
  local findings, worst =
    judge_ends(experiments, { risk = risk, within_time = true }, options, is_users_threshold)
  if not worst then
    findings, worst = judge_ends(experiments, { risk = risk }, options, is_users_threshold)
  end
  tables.append(findings, unmeasured_cases(experiments, listing.in_base, options.faster))
  return findings, worst, is_users_threshold
end

--- Returns the resolution of the search for a change. See luaperf.Sensitivity.
---@param metric string
---@param whole luaperf.CommitChange
---@return number
local function resolution_for(metric, whole)
  local size = math.abs(whole.ratio - 1)
  if not comparers.is_count(metric, whole) then
    local share = math.min(TIME_RESOLUTION_SHARE * size, COARSEST_RESOLUTION)
    return math.min(math.max(share, 2 * SMALLEST_CHANGE), size)
  end
  -- A resolution that is finer than the count's own variation would not be reached.
  local has_width = whole.low > 0 and whole.low < whole.high
  local width = has_width and math.log(whole.high / whole.low) or 0
  local share = math.min(COUNT_RESOLUTION_SHARE * size, COARSEST_RESOLUTION)
  return math.max(share, math.min(2 * width, TIME_RESOLUTION_SHARE * size, COARSEST_COUNT_RESOLUTION))
end

--- Returns what is to be searched for.
---@param worst luaperf.WorstFinding
---@param is_users_threshold boolean
---@param faster boolean?
---@return luaperf.BisectGoal
local function goal_of(worst, is_users_threshold, faster)
  local finding = worst.finding
  local metric = finding.metric --[[@as string]]
  local pair = faster and tables.merge(worst.pair, { base = worst.pair.head, head = worst.pair.base })
    or worst.pair
  local whole = comparers.change_of(pair, metric)
  local threshold = is_users_threshold and finding.fail_over or 0
  return {
    plan = worst.experiment.plan,
    name = finding.name,
    metric = metric,
    whole = whole,
    sensitivity = {
      -- The threshold is a share of the better figure, which a speed-up has at its later end.
      threshold = faster and threshold / (1 + threshold) or threshold,
      resolution = resolution_for(metric, whole),
    },
  }
end

--- Returns a function that may ask git after an interrupt too, so that what was found until then can be reported.
---@param ask function
---@return function
local function despite_signal(ask)
  return function(...)
    local finished, result = signals.despite_signal(ask, ...)
    if not finished then
      error(result, 0)
    end
    return result
  end
end

--- Raises on a mistake in the options or in a spec, and on an interrupt before the ends are judged.
---@param paths string[]
---@param options luaperf.BisectOptions
---@param observer luaperf.Observer?
---@return luaperf.Bisection?
---@return string? message Why an end could not be built.
function M.run(paths, options, observer)
  -- A mistake in the settings is found before the checkouts and builds.
  measure_cases.resolve_settings({}, options)
  local line = line_between_ends(options)
  local comparer <close> = comparers.new(options, observer)
  local base, base_failure = comparer:tree(line[0].commit)
  if not base then
    return nil, base_failure
  end
  local head, head_failure = comparer:tree(line[#line].commit)
  if not head then
    return nil, head_failure
  end

  local sides = sides_of.new(base, head, options)
  local listing = errors.must(sides:list(paths))
  local findings, worst, is_users_threshold = compare_ends(sides, listing, options, observer)
  local bisection = {
    format = format_version.CURRENT,
    kind = "bisection",
    meta = tables.merge(measure_cases.new_run(listing.cases).meta, {
      base = { label = options.base, commit = base.commit },
      head = { label = options.head or "HEAD", commit = head.commit },
    }),
    faster = options.faster or nil,
    outcome = "none",
    commits = #line,
    findings = findings,
    steps = comparer.steps,
    explanations = {},
    changes = {},
    ranges = {},
    undone = {},
    opposite = {},
  }
  local all_warnings = { listing.doubt }
  if not options.head and trees.current().dirty then
    table.insert(all_warnings, warnings.new("changes_not_bisected"))
  end

  if worst then
    local goal = goal_of(worst, is_users_threshold, options.faster)
    comparer:aim(goal, line)
    local pieces = search.run(line, goal.whole, goal.sensitivity, {
      compare = function(earlier, later, risk)
        return comparer:compare(earlier, later, risk)
      end,
      branches = despite_signal(git.merged_lines),
    })
    local is_count = comparers.is_count(goal.metric, goal.whole)
    local account = outcome.account(line, goal.whole, pieces, despite_signal(git.changed_files), is_count)
    local entry = worst.pair.head
    bisection.meta.lua_release = bisection.meta.lua and entry.lua_release
    bisection = tables.merge(bisection, account, summary.identity(entry), {
      metric = goal.metric,
      unit = entry.summary[goal.metric].unit,
      ends = goal.whole,
    })
    if options.profile ~= false and not comparer.interrupted then
      bisection.explanations =
        comparer:explain(bisection.since, bisection.suspects[#bisection.suspects].commit)
    end
    bisection.meta.interrupted = comparer.interrupted
    tables.append(all_warnings, tables.join(warnings.of(worst.pair.base), warnings.of(worst.pair.head)))
  end
  bisection.meta = tables.merge(bisection.meta, warnings.fields(all_warnings))
  return bisection
end

return M
