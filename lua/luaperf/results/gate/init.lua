--- Decides whether a comparison may pass in CI. It is pure, and runs in the tool.
local complexities = require "luaperf.results.complexity"
local errors = require "luaperf.util.errors"
local findings = require "luaperf.results.gate.findings"
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local thresholds = require "luaperf.results.gate.thresholds"

local M = {}

---@class luaperf.Gate
---@field passed boolean
---@field strict boolean An undecided case does not pass.
---@field findings luaperf.GateFinding[] The other fields are derived from these.
---@field regressions string[] The names of cases, as are the next three.
---@field undecided string[]
---@field unconfirmed string[] The undecided cases that look like regressions.
---@field unjudged string[]
---@field problems string[] Why each unjudged case, or the run, could not be judged, and what too wide a case could hide.
---@field judged integer The number of cases that have an interval for a gated metric.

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

--- Returns the chance of a false alarm that each judgement may take, so that many of them trip the gate no more often
--- than one does.
---@param judgements integer One for each gated metric of each case.
---@return number
function M.risk_of_each(judgements)
  return statistics.RISK / math.max(judgements, 1)
end

--- Judges one target of one case.
---@param all_pairs luaperf.Pair[] One for each phase, or just one.
---@param limits table<string, number> The thresholds, by metric.
---@param look luaperf.Look
---@return luaperf.Judged
function M.judge(all_pairs, limits, look)
  local judged = { findings = {}, open = {} }
  for _, pair in ipairs(all_pairs) do
    if not pair.base.error and not pair.head.error then
      local of_pair = findings.of_pair(pair, limits, look)
      tables.append(judged.findings, of_pair.findings)
      judged.open = tables.merge(judged.open, of_pair.open)
    end
  end
  -- A gated case may lack one of its metrics, as a command lacks lua.bytes. It may not lack all of them.
  for _, finding in ipairs(judged.findings) do
    if finding.outcome ~= "ungated" then
      return judged
    end
  end
  for i, finding in ipairs(judged.findings) do
    if finding.metric then
      local remedy = "measure that metric, or set its threshold only on the benchmarks that have it"
      judged.findings[i] = tables.merge(finding, { outcome = "unjudged", remedy = remedy })
    end
  end
  return judged
end

--- Judges stored runs, at which there is only one look.
---@param all_pairs luaperf.Pair[]
---@param options luaperf.GateOptions
---@return luaperf.GateFinding[]
function M.judge_once(all_pairs, options)
  local limits = {}
  local judgements = 0
  for i, pair in ipairs(all_pairs) do
    limits[i] = thresholds.resolve(options, pair.head.fail_over)
    judgements = judgements + #text.keys(limits[i])
  end
  local found = {}
  for i, pair in ipairs(all_pairs) do
    tables.append(found, M.judge({ pair }, limits[i], { alarm_risk = M.risk_of_each(judgements) }).findings)
  end
  return found
end

--- A class is worse or it is not, so the size of the threshold does not matter.
---@param base luaperf.Complexity?
---@param head luaperf.Complexity
---@param threshold number
---@return luaperf.GateFinding
local function judge_complexity(base, head, threshold)
  local name = summary.label(head)
  local finding = { name = name, metric = "complexity", fail_over = threshold }
  if not base then
    return { outcome = "ungated", name = name, reason = name .. " has no growth on base" }
  elseif head.verdict == "slower" then
    finding.outcome = "regression"
    finding.reason = ("%s: its time grows faster with %s than it did"):format(name, head.param)
  elseif head.no_worse then
    finding.outcome = "cleared"
  else
    finding.outcome = "unjudged"
    finding.reason = ("%s may grow faster with %s than it did"):format(name, head.param)
    finding.remedy = head.reason or base.reason
  end
  return finding
end

--- Returns a finding for each family that is gated.
---@param run luaperf.Run
---@param options luaperf.GateOptions
---@return luaperf.GateFinding[]
local function judge_families(run, options)
  local list = run.complexity or {}
  local find_base = complexities.base_finder(list)
  local by_family = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side == "head" and findings.is_complexity(entry, "complexity") then
      local family = tables.merge(summary.family(entry), { side = "head" })
      by_family[summary.key(family)] = thresholds.resolve(options, entry.fail_over).complexity
    end
  end
  local found = {}
  for _, complexity in ipairs(list) do
    local threshold = by_family[summary.key(complexity)]
    if threshold then
      local finding = judge_complexity(find_base(complexity), complexity, threshold)
      table.insert(found, findings.about(complexity, finding))
    end
  end
  return found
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
      local reason = ("%s failed on %s"):format(name, entry.side)
      table.insert(found, findings.about(entry, findings.unjudged(name, reason, "see its error")))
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
    table.insert(known, "complexity")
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

--- Makes a gate of its findings.
---@param all luaperf.GateFinding[]
---@param strict boolean
---@return luaperf.Gate
function M.from_findings(all, strict)
  --- Returns the distinct values that a function picks from the findings.
  local function collect(pick)
    local values = {}
    for _, finding in ipairs(all) do
      values[#values + 1] = pick(finding) or nil
    end
    return tables.distinct(values)
  end
  local function names_with(outcome)
    return collect(function(finding)
      return finding.outcome == outcome and finding.name
    end)
  end
  local gate = {
    strict = strict,
    findings = all,
    regressions = names_with("regression"),
    undecided = names_with("undecided"),
    unjudged = names_with("unjudged"),
  }
  local has_regressed = tables.set(gate.regressions)
  gate.problems = collect(function(finding)
    local keeps_from_passing = finding.outcome == "unjudged"
      or (finding.too_wide and not has_regressed[finding.name])
    return keeps_from_passing and finding.reason
  end)
  gate.unconfirmed = collect(function(finding)
    return finding.unconfirmed and finding.name
  end)
  gate.judged = #tables.distinct(tables.join(gate.regressions, gate.undecided, names_with("cleared")))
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
    judge_families(run, options),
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
  local remedy = "choose a gated case that both sides have"
  table.insert(all, findings.unjudged(nil, "no case could be judged", remedy))
  return M.from_findings(all, gate.strict)
end

return M
