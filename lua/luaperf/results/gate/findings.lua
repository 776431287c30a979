--- Judges one case against its thresholds. Pure.
local growth = require "luaperf.results.gate.growth"
local import = require "luaperf.results.import"
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"
local text = require "luaperf.util.text"
local throughput = require "luaperf.results.throughput"
local warnings = require "luaperf.results.warnings"

local M = {}

--- This margin keeps 102 against 100 from being "over 2%" through rounding.
local ROUNDING = 1e-12

--- The two sides of one target of one case, or of one phase of it.
---@class luaperf.Pair
---@field base luaperf.Entry
---@field head luaperf.Entry
---@field judge fun(metric: string, risk: number?): luaperf.Comparison?
---@field interval_remedy string What would give the pair an interval, if it has none.
---@field doubts string[]? Reasons why a side may not have run its own code, each with its remedy.

--- "unjudged" keeps the gate from passing. "ungated" is for what the gate was not asked to judge.
---@alias luaperf.GateOutcome "regression"|"cleared"|"undecided"|"unjudged"|"ungated"

--- What the gate says of one metric of a case, of a whole case, or of the whole run.
---@class luaperf.GateFinding
---@field outcome luaperf.GateOutcome
---@field name string? The case, such as "sort/n=100" or "decode/cjson".
---@field metric string?
---@field fail_over number? The threshold.
---@field worse_by number? The estimate, as a share of the base. It is negative for an improvement.
---@field worse_by_at_most number? The worse end of the 99% interval.
---@field unconfirmed boolean? It looks like a regression, but chance could explain that among all the cases.
---@field lacks_interval boolean? It is unjudged because there is too little data.
---@field reason string? Why it is unjudged or ungated, or a regression that has no size. The sentence names the case.
---@field remedy string?

--- Returns by what share a comparison says that head is worse: its estimate, and the most that it may be.
---@param comparison luaperf.Comparison With an interval.
---@return number estimate
---@return number at_most
local function worsening(comparison)
  if comparison.better == "higher" then
    return 1 - comparison.ratio, 1 - comparison.low
  end
  return comparison.ratio - 1, comparison.high - 1
end

---@param name string?
---@param reason string
---@param remedy string?
---@return luaperf.GateFinding
function M.unjudged(name, reason, remedy)
  return { outcome = "unjudged", name = name, reason = reason, remedy = remedy }
end

--- Returns whether an entry measured Lua code in one of luaperf's workers. Only a command has a peak of memory.
---@param entry luaperf.Entry
---@return boolean
local function ran_in_lua_vm(entry)
  return not import.is_imported(entry) and not entry.summary["peak-memory"]
end

--- Returns whether a metric applies to a pair: either side measured it or tried to, or could have.
---@param pair luaperf.Pair
---@param metric string
---@return boolean
local function applies(pair, metric)
  if metrics.is_from_vm(metric) and metrics.is_known(metric) and ran_in_lua_vm(pair.head) then
    return true
  end
  for _, entry in ipairs({ pair.base, pair.head }) do
    if (entry.summary or {})[metric] or (entry.missing or {})[metric] then
      return true
    end
  end
  return false
end

--- Explains why no amount of data would let a metric be judged. Returns nothing if more data would do.
---@param pair luaperf.Pair
---@param metric string
---@return string? reason
---@return string? remedy
local function explain_unusable_metric(pair, metric)
  local name = summary.label(pair.head)
  for _, side in ipairs({ "head", "base" }) do
    local entry = pair[side] --[[@as luaperf.Entry]]
    local estimate = entry.summary[metric]
    if not estimate then
      local remedy = (entry.missing or {})[metric] or "measure it on both sides"
      return ("%s has no %s on %s"):format(name, metric, side), remedy
    elseif estimate.value < 0 then
      return ("%s has a negative %s"):format(name, metric), "a threshold needs a metric that is 0 or more"
    end
  end
end

--- Returns the finding for a comparison that has an interval.
---@param name string
---@param metric string
---@param comparison luaperf.Comparison
---@param threshold number
---@param confirmed boolean Chance cannot explain a "slower", even among all the cases.
---@return luaperf.GateFinding
function M.of_comparison(name, metric, comparison, threshold, confirmed)
  local finding = { name = name, metric = metric, fail_over = threshold }
  finding.worse_by, finding.worse_by_at_most = worsening(comparison)
  local looks_like_regression = comparison.verdict == "slower" and finding.worse_by > threshold + ROUNDING
  if looks_like_regression and confirmed then
    finding.outcome = "regression"
  elseif finding.worse_by_at_most <= threshold + ROUNDING then
    finding.outcome = "cleared"
  else
    finding.outcome = "undecided"
    finding.unconfirmed = looks_like_regression or nil
  end
  return finding
end

---@param entry luaperf.Entry
---@param code string
---@return boolean
local function has_warning(entry, code)
  for _, warning in ipairs(warnings.of(entry)) do
    if warning.code == code then
      return true
    end
  end
  return false
end

--- Returns whether a warning says that head does work which a metric's figure leaves out.
--- A regression of any size could hide in that work.
---@param pair luaperf.Pair
---@param metric string
---@return boolean
local function misses_work(pair, metric)
  if has_warning(pair.head, "input_used_up") or has_warning(pair.head, "left_running") then
    return true
  end
  -- A large cost that came only once is not in the time. If base has one too, it is nothing new.
  local has_new_spike = has_warning(pair.head, "single_spike") and not has_warning(pair.base, "single_spike")
  return has_new_spike and (metric == "runtime" or throughput.amount(pair.head, metric) ~= nil)
end

---@param pair luaperf.Pair
---@param metric string
---@param threshold number
---@param risk number The chance of a false alarm that this one judgement may take.
---@return luaperf.GateFinding
local function judge_metric(pair, metric, threshold, risk)
  local finding = { name = summary.label(pair.head), metric = metric, fail_over = threshold }
  local comparison = pair.judge(metric)
  if not (comparison and comparison.low) then
    finding.outcome = "unjudged"
    finding.reason, finding.remedy = explain_unusable_metric(pair, metric)
    if not finding.reason then
      finding.lacks_interval = true
      finding.reason = ("%s has no interval for %s"):format(finding.name, metric)
      finding.remedy = pair.interval_remedy
    end
    return finding
  end
  local confirmed = comparison.verdict == "slower" and pair.judge(metric, risk).verdict == "slower"
  finding = M.of_comparison(finding.name, metric, comparison, threshold, confirmed)
  if misses_work(pair, metric) and finding.outcome ~= "regression" then
    finding.outcome = "undecided"
    finding.worse_by_at_most = math.huge
  end
  return finding
end

--- Judges each gated metric that a pair has. Neither side may have failed.
---@param pair luaperf.Pair
---@param thresholds table<string, number>
---@param risk number The chance of a false alarm that each judgement may take.
---@return luaperf.GateFinding[]
function M.of_pair(pair, thresholds, risk)
  local findings = {}
  local name = summary.label(pair.head)
  if not next(thresholds) then
    return { { outcome = "ungated", name = name, reason = name .. " has no threshold" } }
  elseif pair.doubts and #pair.doubts > 0 then
    return {
      M.unjudged(name, name .. " may not have run each side's own code", table.concat(pair.doubts, "; ")),
    }
  end
  for _, metric in ipairs(text.keys(thresholds)) do
    if applies(pair, metric) then
      table.insert(findings, judge_metric(pair, metric, thresholds[metric], risk))
    elseif not growth.is_meant(pair.head, metric) then
      local reason = ("%s has no %s"):format(name, metric)
      table.insert(findings, { outcome = "ungated", name = name, metric = metric, reason = reason })
    end
  end
  return findings
end

return M
