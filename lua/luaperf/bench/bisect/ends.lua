--- Compares the two ends of a bisection on every case, and chooses the slowdown that is searched for.
local comparer = require "luaperf.bench.bisect.comparer"
local comparing = require "luaperf.bench.compare"
local findings_of = require "luaperf.results.gate.findings"
local levels = require "luaperf.bench.bisect.levels"
local signals = require "luaperf.util.signals"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local thresholds = require "luaperf.results.gate.thresholds"

local M = {}

---@class luaperf.Ends
---@field findings luaperf.GateFinding[] For every case, and each metric that may be searched.
---@field slowdown luaperf.Slowdown? The largest. It is nil if no case is surely slower.
---@field trial luaperf.Trial? The comparison of the ends for that slowdown.
---@field levels luaperf.Levels? Those with which its search starts.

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
  return tables.merge(options, { fail_over = levels.SMALLEST_SLOWDOWN }), false
end

--- Judges the experiments. If the options name metrics, the findings on any other metric are left out.
---@param experiments luaperf.VersionExperiment[]
---@param options luaperf.BisectOptions
---@param question luaperf.Question
---@return luaperf.GateFinding[]
local function decide(experiments, options, question)
  local all = comparing.decide(experiments, question)
  local project_metric = (options.project or {}).metric
  local named =
    thresholds.resolve({ fail_over = options.fail_over, metric = options.metric or project_metric })
  local kept = {}
  for _, finding in ipairs(all) do
    if not next(named) or not finding.metric or named[finding.metric] then
      table.insert(kept, finding)
    end
  end
  return kept
end

---@param findings luaperf.GateFinding[]
---@return luaperf.GateFinding?
local function worst_regression(findings)
  local worst
  for _, finding in ipairs(findings) do
    if finding.outcome == "regression" and (not worst or finding.worse_by > worst.worse_by) then
      worst = finding
    end
  end
  return worst
end

--- Judges the data that is there. Only if that shows no regression are the open cases measured on.
---@param experiments luaperf.VersionExperiment[]
---@param options luaperf.BisectOptions
---@param risk number
---@return luaperf.GateFinding[]
local function decide_soon(experiments, options, risk)
  local findings = decide(experiments, options, { risk = risk, within_time = true })
  if worst_regression(findings) then
    return findings
  end
  return decide(experiments, options, { risk = risk })
end

---@param experiments luaperf.VersionExperiment[]
---@return luaperf.GateFinding[]
local function failures_of(experiments)
  local found = {}
  for _, experiment in ipairs(experiments) do
    for _, pair in ipairs(experiment.pairs) do
      local failed = pair.head.error and pair.head or pair.base.error and pair.base
      if failed then
        local name = summary.label(failed)
        local reason = ("%s failed on %s: %s"):format(name, failed.side, failed.error:match("[^\n]*"))
        table.insert(found, findings_of.unjudged(name, reason))
      end
    end
  end
  return found
end

--- Returns a finding for each case that only base's specs have.
---@param experiments luaperf.VersionExperiment[]
---@param in_base table<string, true>?
---@return luaperf.GateFinding[]
local function removals_of(experiments, in_base)
  local only_in_base = tables.merge(in_base or {})
  for _, experiment in ipairs(experiments) do
    for _, pair in ipairs(experiment.pairs) do
      only_in_base[summary.label(pair.head)] = nil
    end
  end
  local found = {}
  for i, name in ipairs(text.keys(only_in_base)) do
    found[i] = findings_of.unjudged(name, name .. " was removed")
  end
  return found
end

--- Raises on an interrupt.
---@param sides luaperf.Sides
---@param listing luaperf.CaseListing
---@param given luaperf.BisectOptions
---@param observer luaperf.Observer?
---@return luaperf.Ends
function M.compare(sides, listing, given, observer)
  local cases = listing.cases
  local options, is_users_threshold = with_thresholds(given, cases)
  local experiments = comparing.measure(sides, cases, options, observer)
  signals.check_interrupt()
  local findings = decide_soon(experiments, options, comparing.risk_of_each(cases, options))
  signals.check_interrupt()
  local unmeasured = tables.join(failures_of(experiments), removals_of(experiments, listing.in_base))
  local ends = { findings = tables.join(findings, unmeasured) }
  local worst = worst_regression(findings)
  if not worst then
    return ends
  end
  for _, experiment in ipairs(experiments) do
    local pair = comparer.pair_named(experiment, worst.name)
    if pair then
      local case = tables.merge(experiment.plan.case, { targets = { experiment.plan.target } })
      ends.slowdown = { case = case, name = worst.name, metric = worst.metric }
      ends.trial = {
        finding = worst,
        comparison = findings_of.compare(pair, worst.metric),
        pair = pair,
        experiment = experiment,
      }
      ends.levels = levels.initial(worst, is_users_threshold)
    end
  end
  return ends
end

return M
