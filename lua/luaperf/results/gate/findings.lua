--- Judges one case against its thresholds. It is pure, and runs in the tool.
local aging = require "luaperf.results.gate.aging"
local import = require "luaperf.results.import"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local throughput = require "luaperf.results.throughput"
local unpaired = require "luaperf.results.unpaired"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.util.warnings"

local M = {}

--- This margin keeps 102 against 100 from being "over 2%" through rounding.
M.ROUNDING = 1e-12

--- An undecided case may pass if it is surely within this much over its threshold. Two stored runs get more, because
--- they cannot be measured on.
local TOLERANCE = 0.05
local STORED_TOLERANCE = 0.25

--- The two sides of one target of one case, or of one phase of it.
---@class luaperf.Pair
---@field base luaperf.Entry
---@field head luaperf.Entry
---@field conditions luaperf.Conditions? Only sides that were measured at different times have them.
---@field lives luaperf.LifePair[]? Only sides that took turns have them.
---@field interval_remedy string What would give the pair an interval, if it has none.
---@field width_remedy string What would make its intervals narrower.
---@field doubts string[]? Reasons why a side may not have measured its own version, each with its remedy.

--- The terms on which data is judged.
---@class luaperf.Look
---@field alarm_risk number? The chance of a false alarm that each judgement may take. Without it, nothing is a regression.
---@field clearing_risk number? That of the interval which must clear a case. By default, it is the usual one.

--- "unjudged" keeps the gate from passing. "ungated" is for what the gate was not asked to judge.
---@alias luaperf.GateOutcome "regression"|"cleared"|"undecided"|"unjudged"|"ungated"

--- What the gate says of one metric of a case, of a whole case, or of the whole run.
---@class luaperf.GateFinding
---@field outcome luaperf.GateOutcome
---@field name string? The case, such as "sort/n=100" or "decode/cjson [LuaJIT 2.1]".
---@field benchmark_name string? With the next three, the luaperf.Identity of a case that head has.
---@field target string?
---@field lua string?
---@field lua_from string?
---@field metric string?
---@field fail_over number? The threshold.
---@field worse_by number? The estimate, as a share of the base. It is negative for an improvement.
---@field worse_by_at_most number? The worse end of the 99% interval.
---@field unconfirmed boolean? It looks like a regression, but chance could explain that among all the cases.
---@field too_wide boolean? It is undecided, and could hide so large a regression that the gate does not pass.
---@field lacks_interval boolean? It is unjudged because there is too little data.
---@field calls integer? The most calls of one process of head that the metric was measured over.
---@field reason string? What keeps it from passing or from being gated, or a regression in words. It names the case.
---@field remedy string?

---@param name string?
---@param reason string
---@param remedy string?
---@return luaperf.GateFinding
function M.unjudged(name, reason, remedy)
  return { outcome = "unjudged", name = name, reason = reason, remedy = remedy }
end

--- Returns a finding with the identity of the case that it is about.
---@param item luaperf.Identity
---@param finding luaperf.GateFinding
---@return luaperf.GateFinding
function M.about(item, finding)
  return tables.merge(finding, summary.identity(item))
end

--- Compares one metric of a pair.
---@param pair luaperf.Pair
---@param metric string
---@param risk number? The chance that the interval misses the truth. By default, it is the usual one.
---@return luaperf.Comparison?
function M.compare(pair, metric, risk)
  local method = pair.conditions and unpaired.method(pair.conditions)
  return verdict.judge(pair.base, pair.head, metric, risk, method)
end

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

--- Returns words such as "5.1% worse", or for a cost that the base did not have, "worse by any amount".
---@param share number?
---@param prefix string Goes before a percentage.
---@return string
function M.worse(share, prefix)
  if not share or share == math.huge then
    return "worse by any amount"
  end
  return prefix .. number.percent(share) .. " worse"
end

--- Returns words such as "sort: runtime could be up to 3.4% worse".
---@param finding luaperf.GateFinding
---@return string
function M.what_could_hide(finding)
  return ("%s: %s could be %s"):format(
    finding.name,
    finding.metric,
    M.worse(finding.worse_by_at_most, "up to ")
  )
end

--- Returns whether a metric stands for the fit of an entry's complexity. It does not if the entry has a figure of
--- that name.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
function M.is_complexity(entry, metric)
  return metric == "complexity" and entry.complexity ~= nil and not (entry.summary or {})[metric]
end

--- Returns whether either side of a pair measured a metric, or tried to.
---@param pair luaperf.Pair
---@param metric string
---@return boolean
local function is_present(pair, metric)
  for _, entry in ipairs({ pair.base, pair.head }) do
    if (entry.summary or {})[metric] or (entry.missing or {})[metric] then
      return true
    end
  end
  return false
end

--- Returns whether a metric applies to a pair: it is present, or could have been.
---@param pair luaperf.Pair
---@param metric string
---@return boolean
local function applies(pair, metric)
  local is_vm_count = metrics.is_from_vm(metric) and metrics.is_known(metric)
  -- Only a command has a peak of memory.
  local ran_in_worker = not import.is_imported(pair.head) and not pair.head.summary["peak-memory"]
  return (is_vm_count and ran_in_worker) or is_present(pair, metric)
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
  if (pair.head.better or {})[metric] == "unknown" then
    local remedy =
      "say which way is better with --better %s=higher or =lower, or with 'better' in .luaperf.lua"
    return ("%s: it is not known which way %s is better"):format(name, metric), remedy:format(metric)
  end
end

---@param entry luaperf.Entry
---@param code string
---@return string? words Nil if the entry has no such warning.
---@return table? values
local function warning_of(entry, code)
  for _, warning in ipairs(warnings.of(entry)) do
    if warning.code == code then
      return warnings.text(warning), warning.values
    end
  end
  return nil
end

--- Returns by what share one entry's time may be too long against another's. Code that has helpers is charged for
--- other work on its CPU, and code without them is not.
---@param entry luaperf.Entry
---@param other luaperf.Entry
---@return number share
---@return string? remedy
local function overcharge(entry, other)
  local words, values = warning_of(entry, "preemption_charged")
  if not values or warning_of(other, "preemption_charged") then
    return 0, nil
  end
  return values.share / (1 - values.share), words
end

---@param pair luaperf.Pair
---@param metric string
---@return boolean
local function follows_time(pair, metric)
  return metric == "runtime" or throughput.amount(pair.head, metric) ~= nil
end

--- Returns the most that collecting head's extra garbage costs, as a share of base's time.
---@param pair luaperf.Pair
---@return number
local function collecting_share(pair)
  local base = assert(pair.base.summary)
  local head = assert(pair.head.summary)
  if not (base["lua.bytes"] and head["lua.bytes"]) then
    return 0
  end
  local extra_bytes = math.max(head["lua.bytes"].value - base["lua.bytes"].value, 0)
  return extra_bytes * metrics.COLLECTING_NS_PER_BYTE / math.max(base.runtime.value, 1)
end

---@param pair luaperf.Pair
---@return number share
---@return string? remedy
local function share_of_time(pair)
  -- Sides that took turns have lives, which measure what these two warnings can only point at.
  for _, code in ipairs(pair.lives and {} or { "single_spike", "cost_depends_on_age" }) do
    if warning_of(pair.head, code) and not warning_of(pair.base, code) then
      return math.huge, "its cost changes as its process gets older, which only `luaperf compare` can judge"
    end
  end
  local share, remedy = overcharge(pair.base, pair.head)
  local uncollected = warning_of(pair.head, "growing_heap") or warning_of(pair.head, "prepare_allocates")
  return share + (uncollected and collecting_share(pair) or 0), remedy or uncollected
end

--- Returns the most that head could be worse in work that a metric's figure leaves out, as a share of base.
---@param pair luaperf.Pair
---@param metric string
---@return number share
---@return string? remedy
local function share_left_out(pair, metric)
  local left_running = warning_of(pair.head, "left_running")
  if left_running then
    return math.huge, left_running
  elseif follows_time(pair, metric) then
    return share_of_time(pair)
  elseif
    metric == "peak-memory"
    and (pair.base.notes or {})[metric]
    and not import.is_imported(pair.base)
  then
    -- The only note that luaperf makes on a peak of its own measuring says so.
    return math.huge, "base's figure is only an upper bound; give the command more to do"
  end
  local other_threads = warning_of(pair.head, "other_threads")
  if other_threads and metrics.is_known(metric) and not metrics.is_from_vm(metric) then
    return math.huge, other_threads
  end
  return 0, nil
end

--- Returns the most calls of one process that a metric was measured over, or nil if that is not known.
---@param entry luaperf.Entry
---@param metric string
---@return integer?
local function calls_seen(entry, metric)
  if not entry.lifetime_calls then
    return nil
  end
  local is_lifelong = metric == "runtime" or metric == "lua.bytes" or metric == "lua.allocations"
  local in_life = (is_lifelong or throughput.amount(entry, metric)) and entry.lifetime_calls or 0
  return math.max(in_life, summary.longest_process(summary.series(entry, metric)))
end

--- Judges one metric by its interval.
---@param pair luaperf.Pair
---@param metric string
---@param threshold number
---@param look luaperf.Look
---@return luaperf.GateFinding
---@return boolean is_open More data could change the outcome.
local function judge_metric(pair, metric, threshold, look)
  local finding = { name = summary.label(pair.head), metric = metric, fail_over = threshold }
  finding.reason, finding.remedy = explain_unusable_metric(pair, metric)
  local comparison = not finding.reason and M.compare(pair, metric)
  if not (comparison and comparison.low) then
    finding.outcome = "unjudged"
    if not finding.reason then
      finding.lacks_interval = true
      finding.reason = ("%s has no interval for %s"):format(finding.name, metric)
      finding.remedy = pair.interval_remedy
    end
    return finding, finding.lacks_interval == true
  end

  finding.worse_by, finding.worse_by_at_most = worsening(comparison)
  -- Head may seem worse than it is by this share.
  local excess = 0
  local excess_remedy
  if follows_time(pair, metric) then
    excess, excess_remedy = overcharge(pair.head, pair.base)
  end
  local is_over = finding.worse_by > (1 + threshold) * (1 + excess) - 1 + M.ROUNDING
  local looks_like_regression = comparison.verdict == "slower" and is_over
  if
    looks_like_regression
    and look.alarm_risk
    and M.compare(pair, metric, look.alarm_risk).verdict == "slower"
  then
    finding.outcome = "regression"
    return finding, false
  end

  local left_out, left_out_remedy = share_left_out(pair, metric)
  local _, clearing_bound =
    worsening(look.clearing_risk and M.compare(pair, metric, look.clearing_risk) or comparison)
  finding.worse_by_at_most = finding.worse_by_at_most + left_out
  if clearing_bound + left_out <= threshold + M.ROUNDING then
    finding.outcome = "cleared"
    return finding, false
  end

  finding.outcome = "undecided"
  finding.unconfirmed = looks_like_regression or nil
  local tolerated = threshold + (pair.conditions and STORED_TOLERANCE or TOLERANCE)
  if finding.worse_by_at_most > tolerated + M.ROUNDING then
    finding.too_wide = true
    finding.reason = M.what_could_hide(finding)
    finding.remedy = left_out > 0 and left_out_remedy or excess_remedy or pair.width_remedy
  end
  -- More data still shows a regression in what was measured, but it cannot clear what was left out.
  return finding, clearing_bound > threshold + M.ROUNDING or left_out < threshold
end

--- Returns whether only one of two stored runs has `first-call`, and that hides no large regression. A run leaves the
--- figure out unless it is far above the time, so the time is a bound for it.
---@param pair luaperf.Pair
---@return boolean
local function first_call_is_bounded(pair)
  local base_first = pair.base.summary[metrics.FIRST_CALL]
  local head_first = pair.head.summary[metrics.FIRST_CALL]
  if (base_first and head_first) or (pair.head.missing or {})[metrics.FIRST_CALL] then
    return false
  end
  -- Whether a figure near that bound is left out is chance, so there is a factor of 2 to spare.
  return not head_first or not metrics.is_far_slower(head_first.value / 2, pair.base.summary.runtime.value)
end

--- Judges `first-call` with the time's threshold. Only a sure regression counts, so a figure that stays undecided
--- is named as not gated.
---@param pair luaperf.Pair
---@param threshold number
---@param look luaperf.Look
---@return luaperf.GateFinding
---@return boolean is_open
local function judge_first_call(pair, threshold, look)
  local finding, is_open = judge_metric(pair, metrics.FIRST_CALL, threshold, look)
  if finding.outcome ~= "undecided" then
    return finding, is_open
  end
  local reason = M.what_could_hide(finding) .. ", but only a sure regression of it counts"
  local is_suspect = finding.worse_by > threshold or finding.worse_by_at_most > threshold + STORED_TOLERANCE
  return { outcome = "ungated", name = finding.name, metric = finding.metric, reason = reason }, is_suspect
end

--- What a look at a case found.
---@class luaperf.Judged
---@field findings luaperf.GateFinding[]
---@field open table<string, true> The metrics of which more data could change the outcome.

--- Judges each gated metric that a pair has. The threshold of the time also holds for the first call and for a long
--- life. Neither side may have failed.
---@param pair luaperf.Pair
---@param thresholds table<string, number>
---@param look luaperf.Look
---@return luaperf.Judged
function M.of_pair(pair, thresholds, look)
  local name = summary.label(pair.head)
  local judged = { findings = {}, open = {} }
  local function add(finding, is_open)
    table.insert(judged.findings, M.about(pair.head, finding))
    if is_open then
      judged.open[finding.metric] = true
    end
  end
  if not next(thresholds) then
    add({ outcome = "ungated", name = name, reason = name .. " has no threshold" })
    return judged
  elseif pair.doubts and #pair.doubts > 0 then
    add(M.unjudged(name, name .. " may not have measured the right files", table.concat(pair.doubts, "; ")))
    return judged
  end

  local time_threshold = pair.base.summary.runtime and pair.head.summary.runtime and thresholds.runtime
  local gates_first_call = time_threshold
    and not thresholds[metrics.FIRST_CALL]
    and is_present(pair, metrics.FIRST_CALL)
    and not first_call_is_bounded(pair)
  -- The first call takes its share of the risk from that of the time.
  local time_look =
    tables.merge(look, { alarm_risk = gates_first_call and look.alarm_risk and look.alarm_risk / 2 or nil })
  for _, metric in ipairs(text.keys(thresholds)) do
    if applies(pair, metric) then
      local finding, is_open =
        judge_metric(pair, metric, thresholds[metric], metric == "runtime" and time_look or look)
      finding.calls = calls_seen(pair.head, metric)
      add(finding, is_open)
    elseif not M.is_complexity(pair.head, metric) then
      local reason = ("%s has no %s"):format(name, metric)
      add({ outcome = "ungated", name = name, metric = metric, reason = reason })
    end
  end
  if gates_first_call then
    add(judge_first_call(pair, time_threshold, time_look))
  end

  local regressed = M.has_outcome(judged.findings, "regression")
  if time_threshold and pair.lives and not regressed then
    local finding, doubts_time = aging.finding(name, pair.lives, time_threshold)
    if finding then
      regressed = finding.outcome == "regression"
      add(finding, true)
      judged.open.runtime = judged.open.runtime or doubts_time or nil
    end
  end
  -- A case that got worse needs more data only for the intervals that it lacks.
  for _, finding in ipairs(regressed and judged.findings or {}) do
    judged.open[finding.metric] = finding.lacks_interval
  end
  return judged
end

--- Returns whether some finding has an outcome.
---@param findings luaperf.GateFinding[]
---@param outcome luaperf.GateOutcome
---@return boolean
function M.has_outcome(findings, outcome)
  for _, finding in ipairs(findings) do
    if finding.outcome == outcome then
      return true
    end
  end
  return false
end

return M
