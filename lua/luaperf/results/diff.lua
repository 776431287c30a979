--- Judges two runs that were made at different times. Pure.
local drifts = require "luaperf.results.drift"
local foreign = require "luaperf.results.import"
local gates = require "luaperf.results.gate"
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"

local M = {}

---@class luaperf.DiffOptions: luaperf.GateOptions, luaperf.OutputOptions
---@field force boolean? Judge times even across CPUs, Lua versions or collector modes.

--- How far runs of the same code lie apart, at 99%, for reasons that neither shows: with the
--- reference workload to go by, and without.
local UNSEEN, UNSEEN_BLIND = 0.05, 0.15

local MIN_PROCESSES = 3

--- What follows the machine's speed.
---@param metric string
---@param estimate luaperf.Estimate
---@return boolean
local function is_time(metric, estimate)
  return estimate.unit == "ns"
    or text.lower(metric):find("cycles") ~= nil
    or text.lower(metric):find("tsc") ~= nil
end

--- Half the width of an entry's interval; nil if it has too few processes for one.
---@param entry luaperf.Entry
---@param metric string
---@param drift luaperf.Drift?
---@param risk number
---@return number?
local function margin_of(entry, metric, drift, risk)
  local estimate, series = entry.summary[metric], summary.series(entry, metric)
  -- Other tools repeat within one process. What differs between processes is well inside UNSEEN_BLIND.
  if
    series.ids[1]
    and #series.ids < MIN_PROCESSES
    and series.ids[1]:find(foreign.ID_PREFIX, 1, true) == 1
  then
    series = summary.series(entry, metric, true)
    series.constant = false
  end
  if estimate.exact or not series.ids[1] then
    local widening = statistics.t_critical(summary.WITNESSES - 1, risk)
      / statistics.t_critical(summary.WITNESSES - 1)
    return estimate.high and (estimate.high - estimate.value) * widening
  elseif #series.ids < (series.constant and summary.WITNESSES or MIN_PROCESSES) then
    return nil
  elseif drift then
    drifts.steady(series, entry, drift.slope)
  end
  return statistics.margin(series.values, series.calls, risk)
end

---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@param risk number
---@return table judgement
local function judge_apart(base, head, metric, risk)
  local before, after = base.summary[metric], head.summary[metric]
  local timed = is_time(metric, after)
  local drift = timed and drifts.between(base, head, metric) or nil
  local margins = { margin_of(base, metric, drift, risk), margin_of(head, metric, drift, risk) }
  local certain = before.exact and after.exact or false
  if certain or not (margins[1] and margins[2]) or before.value < 0 or after.value < 0 then
    return verdict.point(before.value, after.value, certain)
  end
  local means = { base = before.value, head = after.value, covariance = 0 }
  means.base_variance, means.head_variance = margins[1] ^ 2, margins[2] ^ 2
  local ratio, low, high =
    verdict.point(before.value, after.value, false).ratio, statistics.ratio_interval(means, 1)
  local unseen = metric:find("^lua%.") and 0 or timed and not drift and UNSEEN_BLIND or UNSEEN
  unseen = unseen * statistics.t_critical(30, risk) / statistics.t_critical(30)
  local shift = drift and drift.speed ^ drift.slope or 1
  unseen = math.sqrt(unseen ^ 2 + (drift and math.log(drift.speed) * drift.slope_margin or 0) ^ 2)
  -- Independent errors add in squares. A bound of 0 or infinity stays as it is.
  local function widen(bound, sign)
    local distance = math.abs(math.log(bound / ratio))
    return (distance < math.huge and ratio * math.exp(sign * math.sqrt(distance ^ 2 + unseen ^ 2)) or bound)
      / shift
  end
  low, high = widen(low, -1), widen(high, 1)
  return {
    ratio = ratio / shift,
    low = low,
    high = high,
    verdict = verdict.name(low, high),
    drift = drift and drift.speed,
  }
end

--- In words; nil if the times of the two can be compared.
---@param runs table<"base"|"head", luaperf.Run>
---@param pair luaperf.Pair
---@return string?
local function mismatch(runs, pair)
  local differences = {}
  for _, row in ipairs({
    { "cpu", "CPU" },
    { "host", "host" },
    { "lua", "Lua version" },
    { "gc", "collector mode" },
  }) do
    local before, after =
      pair.base[row[1]] or runs.base.meta[row[1]], pair.head[row[1]] or runs.head.meta[row[1]]
    if before and after and before ~= after then
      differences[#differences + 1] = ("%s (%s, and %s)"):format(row[2], before, after)
    end
  end
  return differences[1] and table.concat(differences, " and ")
end

--- Of a stored comparison, the head's.
---@param run luaperf.Run
---@param side "base"|"head"
---@return luaperf.Entry[]
---@return table<string, luaperf.Entry> by_key
local function entries_of(run, side)
  local entries, by_key = {}, {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side ~= "base" then
      entries[#entries + 1] = tables.merge(entry, { side = side })
      by_key[("ss"):pack(entry.benchmark_name, entry.target)] = entries[#entries]
    end
  end
  return entries, by_key
end

---@param runs table<"base"|"head", luaperf.Run>
---@param pair luaperf.Pair
---@param force boolean?
---@param warn fun(format: string, ...: any)
local function equip(runs, pair, force, warn)
  local base, head, differs = pair.base, pair.head, mismatch(runs, pair)
  if differs then
    warn(
      "the runs differ in %s, %s",
      differs,
      force and "so a change of time may be due to that" or "so times get no verdict; --force gives one"
    )
  end
  function pair.judge(metric, risk)
    local before, after = base.summary[metric], head.summary[metric]
    if not (before and after) then
      return nil
    end
    local judgement = judge_apart(base, head, metric, risk or statistics.RISK)
    if before.unit ~= after.unit then
      warn(
        "%s is in %s in one run and in %s in the other, so it gets no verdict",
        metric,
        before.unit,
        after.unit
      )
    elseif not differs or force or metric:find("^lua%.") or before.exact and after.exact then
      if metric == "runtime" and judgement.low and not judgement.drift then
        warn("a run does not record the machine's speed, so intervals of time allow for a drift of 15%%")
      end
      return verdict.comparison(judgement, base, head, metric)
    end
    return verdict.comparison(verdict.point(before.value, after.value, false), base, head, metric)
  end
end

---@param base luaperf.Run
---@param head luaperf.Run
---@param labels string[] Of the two.
---@param options luaperf.DiffOptions
---@return luaperf.Run
function M.runs(base, head, labels, options)
  local run = {
    format = head.format,
    meta = tables.merge(head.meta),
    benchmarks = {},
    comparisons = {},
    added = {},
    removed = {},
  }
  local runs, warnings, matched = { base = base, head = head }, {}, {}
  local function warn(format, ...)
    warnings[format:format(...)] = true
  end
  local bases, base_by_key = entries_of(base, "base")
  local heads, head_by_key = entries_of(head, "head")
  for _, entry in ipairs(heads) do
    local pair = { base = base_by_key[("ss"):pack(entry.benchmark_name, entry.target)], head = entry }
    run.benchmarks[#run.benchmarks + 1] = pair.base
    run.benchmarks[#run.benchmarks + 1] = entry
    run.added[#run.added + 1] = not pair.base and summary.label(entry) or nil
    if pair.base and not pair.base.error and not entry.error then
      equip(runs, pair, options.force, warn)
      matched[#matched + 1] = pair
      for _, metric in ipairs(metrics.names({ entry })) do
        run.comparisons[#run.comparisons + 1] = pair.judge(metric)
      end
    end
  end
  for _, entry in ipairs(bases) do
    run.removed[#run.removed + 1] = not head_by_key[("ss"):pack(entry.benchmark_name, entry.target)]
        and summary.label(entry)
      or nil
  end
  for i, side in ipairs({ "base", "head" }) do
    run.meta[side] =
      { label = labels[i], commit = runs[side].meta.commit, dirty = runs[side].meta.dirty == true or nil }
    if runs[side].meta.interrupted then
      warn("%s was interrupted, and may lack cases", labels[i])
    end
  end
  local gate = gates.apply(matched, options)
  run.meta.interrupted, run.meta.warnings, run.gate =
    nil, text.keys(warnings), gate and gates.conclude(gate, run)
  return run
end

return M
