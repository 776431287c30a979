--- Decides whether a comparison may pass in CI, and asks for more data where a case is still open.
local errors = require "luaperf.util.errors"
local findings = require "luaperf.results.gate.findings"
local growth = require "luaperf.results.gate.growth"
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local thresholds = require "luaperf.results.gate.thresholds"

local M = {}

--- What has been measured of one target of one case.
---@class luaperf.Experiment
---@field pairs luaperf.Pair[] One for each phase, or just one.
---@field extend (fun(): luaperf.Experiment?)? Measures more, and returns all the data. Nil means that time is up.

---@class luaperf.Gate
---@field passed boolean
---@field strict boolean An undecided case does not pass.
---@field findings luaperf.GateFinding[] The other fields are derived from these.
---@field regressions string[] The names of cases, as are the next three.
---@field undecided string[]
---@field unconfirmed string[] The undecided cases that look like regressions.
---@field unjudged string[]
---@field problems string[] Why each unjudged case, or the run, could not be judged.
---@field judged integer The number of cases that have an interval for a gated metric.
---@field metric string The first gated metric.
---@field fail_over number? Its threshold.

---@param pair luaperf.Pair
---@return boolean
local function has_failed(pair)
  return pair.base.error ~= nil or pair.head.error ~= nil
end

--- Returns whether there is a gate, which takes a threshold for some case.
--- Raises if an option is about a gate and there is none.
---@param options luaperf.GateOptions|luaperf.CompareOptions
---@param holders { fail_over: luaperf.Thresholds? }[] Cases, or head's entries.
---@return boolean
function M.is_wanted(options, holders)
  if next(thresholds.resolve(options)) then
    return true
  end
  for _, holder in ipairs(holders) do
    if next(thresholds.resolve(options, holder.fail_over)) then
      return true
    end
  end
  if options.strict or options.max_time then
    local flag = options.strict and "--strict" or "--max-time"
    errors.fail("%s is for the gate, which needs a threshold: add --fail-over, as in --fail-over 2%%", flag)
  end
  return false
end

--- Counts the judgements over which the risk of a false alarm is shared out.
---@param experiments luaperf.Experiment[]
---@param options luaperf.GateOptions
---@return integer
local function count_judgements(experiments, options)
  local count = 0
  for _, experiment in ipairs(experiments) do
    for _, pair in ipairs(experiment.pairs) do
      count = count + #text.keys(thresholds.resolve(options, pair.head.fail_over))
    end
  end
  return count
end

---@param experiment luaperf.Experiment
---@param options luaperf.GateOptions
---@param risk number
---@return luaperf.GateFinding[]
local function judge_experiment(experiment, options, risk)
  local found = {}
  for _, pair in ipairs(experiment.pairs) do
    if not has_failed(pair) then
      tables.append(found, findings.of_pair(pair, thresholds.resolve(options, pair.head.fail_over), risk))
    end
  end
  -- A gated case may lack one of its metrics, as a command lacks lua.bytes. It may not lack all of them.
  for _, finding in ipairs(found) do
    if finding.outcome ~= "ungated" then
      return found
    end
  end
  for i, finding in ipairs(found) do
    if finding.metric then
      local remedy = "measure that metric, or set its threshold only on the benchmarks that have it"
      found[i] = tables.merge(finding, { outcome = "unjudged", remedy = remedy })
    end
  end
  return found
end

--- Returns whether a case needs more data: for an interval, or because it is undecided and not a regression
--- on another of its metrics.
---@param found luaperf.GateFinding[]
---@return boolean
local function is_open(found)
  local regressed = {}
  for _, finding in ipairs(found) do
    if finding.outcome == "regression" then
      regressed[finding.name] = true
    end
  end
  for _, finding in ipairs(found) do
    if finding.lacks_interval or (finding.outcome == "undecided" and not regressed[finding.name]) then
      return true
    end
  end
  return false
end

--- Judges an experiment, and extends it for as long as it is open. Each look at the data is a chance of
--- a false alarm, so each look takes half of the risk that is left. All of them together stay below it.
---@param experiment luaperf.Experiment
---@param options luaperf.GateOptions
---@param risk number
---@return luaperf.GateFinding[]
---@return luaperf.Experiment final
local function decide_experiment(experiment, options, risk)
  if not experiment.extend then
    return judge_experiment(experiment, options, risk), experiment
  end
  while true do
    risk = risk / 2
    local found = judge_experiment(experiment, options, risk)
    local extended = is_open(found) and experiment.extend()
    if not extended then
      return found, experiment
    end
    experiment = extended
  end
end

--- Judges every gated case. The risk of a false alarm is shared out over the cases and their metrics,
--- so many of them trip the gate no more often than one does.
---@param experiments luaperf.Experiment[]
---@param options luaperf.GateOptions
---@return luaperf.GateFinding[]
---@return luaperf.Experiment[] final With the data that was added.
function M.decide(experiments, options)
  local risk = statistics.RISK / math.max(count_judgements(experiments, options), 1)
  local all = {}
  local final = {}
  for i, experiment in ipairs(experiments) do
    local found
    found, final[i] = decide_experiment(experiment, options, risk)
    tables.append(all, found)
  end
  return all, final
end

--- Returns a finding for each case that failed, was removed, or has no base to be set against.
---@param run luaperf.Run
---@return luaperf.GateFinding[]
local function find_unmeasured(run)
  local found = {}
  local is_accounted_for = {}
  for _, entry in ipairs(run.benchmarks) do
    local name = summary.label(entry)
    if entry.side == "base" or entry.error then
      is_accounted_for[name] = true
    end
    if entry.error then
      table.insert(
        found,
        findings.unjudged(name, ("%s failed on %s"):format(name, entry.side), "see its error")
      )
    end
  end
  if run.meta.interrupted then
    table.insert(found, findings.unjudged(nil, "the comparison was interrupted", "run it again"))
  end
  for _, name in ipairs(run.removed) do
    local remedy = "restore it, unless it was meant to go"
    table.insert(found, findings.unjudged(name, name .. " was removed", remedy))
  end
  for _, name in ipairs(run.added) do
    if not is_accounted_for[name] then
      table.insert(found, { outcome = "ungated", name = name, reason = name .. " is new" })
    end
  end
  return found
end

--- Returns a finding for each metric that a threshold or a direction names but that no case has.
--- Such a name is probably misspelt, and the metric that was meant is then not gated, or is gated the wrong way.
---@param run luaperf.Run
---@param options luaperf.GateOptions
---@return luaperf.GateFinding[]
local function find_unknown_metrics(run, options)
  local known = metrics.names(run.benchmarks)
  if run.complexity then
    table.insert(known, growth.METRIC)
  end
  local is_known = tables.set(known)
  local is_missing = {}
  local reasons = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side == "head" and not entry.error then
      for metric in pairs(entry.missing or {}) do
        is_missing[metric] = true
      end
      for metric in pairs(entry.better or {}) do
        reasons[metric] = "'better' names '%s', which no case has"
      end
      for metric in pairs(thresholds.resolve(options, entry.fail_over)) do
        reasons[metric] = "no case could be judged on '%s'"
      end
    end
  end
  local found = {}
  for _, metric in ipairs(text.keys(reasons)) do
    -- A count of the Lua VM is not misspelt just because only commands were measured.
    local is_vm_count = metrics.is_from_vm(metric) and metrics.is_known(metric)
    if not is_known[metric] and not is_missing[metric] and not is_vm_count then
      local remedy = "the metrics are " .. table.concat(known, ", ")
      if metrics.is_percentile(metric, "ns") then
        remedy = "add --percentiles; without it, " .. remedy
      end
      table.insert(found, findings.unjudged(nil, reasons[metric]:format(metric), remedy))
    end
  end
  return found
end

--- Returns the values of one field in the findings that a test accepts, each value once.
---@param all luaperf.GateFinding[]
---@param field "name"|"reason"
---@param accepts fun(finding: luaperf.GateFinding): any
---@return string[]
local function collect(all, field, accepts)
  local values = {}
  local seen = {}
  for _, finding in ipairs(all) do
    local value = finding[field]
    if value and accepts(finding) and not seen[value] then
      seen[value] = true
      table.insert(values, value)
    end
  end
  return values
end

---@param outcome luaperf.GateOutcome
---@return fun(finding: luaperf.GateFinding): boolean
local function has_outcome(outcome)
  return function(finding)
    return finding.outcome == outcome
  end
end

--- Makes a gate of its findings.
---@param all luaperf.GateFinding[]
---@param strict boolean
---@return luaperf.Gate
function M.from_findings(all, strict)
  local gate = {
    strict = strict,
    findings = all,
    regressions = collect(all, "name", has_outcome("regression")),
    undecided = collect(all, "name", has_outcome("undecided")),
    unjudged = collect(all, "name", has_outcome("unjudged")),
    problems = collect(all, "reason", has_outcome("unjudged")),
    metric = "runtime",
  }
  gate.unconfirmed = collect(all, "name", function(finding)
    return finding.unconfirmed
  end)
  gate.judged = #collect(all, "name", function(finding)
    return finding.outcome ~= "unjudged" and finding.outcome ~= "ungated"
  end)
  for _, finding in ipairs(all) do
    if finding.fail_over then
      gate.metric = finding.metric
      gate.fail_over = finding.fail_over
      break
    end
  end
  local undecided_fails = strict and #gate.undecided > 0
  gate.passed = #gate.regressions == 0 and #gate.problems == 0 and not undecided_fails
  return gate
end

--- Adds what was not measured to what was decided. The gate does not pass over any of that.
---@param decided luaperf.GateFinding[]
---@param run luaperf.Run
---@param options luaperf.GateOptions
---@return luaperf.Gate
function M.conclude(decided, run, options)
  local all = tables.join(
    decided,
    growth.findings(run, options),
    find_unmeasured(run),
    find_unknown_metrics(run, options)
  )
  local strict = options.strict
  if strict == nil then
    strict = (options.project or {}).strict
  end
  local gate = M.from_findings(all, strict == true)
  if gate.judged > 0 or not gate.passed then
    return gate
  end
  table.insert(
    all,
    findings.unjudged(nil, "no case could be judged", "choose a gated case that both sides have")
  )
  return M.from_findings(all, gate.strict)
end

return M
