--- Judges two entries that were measured at different times, and so not side by side.
--- Reads no clock and no file.
local drifts = require "luaperf.results.drift"
local import = require "luaperf.results.import"
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.results.warnings"

local M = {}

--- Two runs of the same code differ for reasons that neither of them shows. In 99% of cases they differ by
--- less than this share. It is larger for a time if the runs do not record the machine's speed.
local ALLOWANCE = 0.05
local ALLOWANCE_WITHOUT_DRIFT = 0.15

--- An entry with fewer samples than this gets no interval.
local MIN_SAMPLES = 3

--- What can be said of two entries, given the circumstances in which each was measured.
---@class luaperf.Conditions
---@field same_machine boolean Figures that depend on the machine can be compared.

--- Returns the independent samples of a metric: a value for each process.
---
--- Other tools repeat a benchmark within one process, and there each row is taken as a sample.
--- What differs between processes is well inside ALLOWANCE_WITHOUT_DRIFT.
---@param entry luaperf.Entry
---@param metric string
---@return luaperf.Series
local function samples_of(entry, metric)
  local series = summary.series(entry, metric)
  local is_imported = #series.ids > 0 and series.ids[1]:find(import.ID_PREFIX, 1, true) == 1
  if is_imported and #series.ids < MIN_SAMPLES then
    series = summary.series(entry, metric, true)
    series.constant = false
  end
  return series
end

--- Returns half the width of an entry's interval, or nil if it has too few samples for one.
---@param entry luaperf.Entry
---@param metric string
---@param drift luaperf.Drift?
---@param risk number
---@return number?
local function margin_of(entry, metric, drift, risk)
  local estimate = entry.summary[metric]
  local series = samples_of(entry, metric)
  if estimate.exact or #series.ids == 0 then
    local degrees = summary.WITNESSES - 1
    local widening = statistics.t_critical(degrees, risk) / statistics.t_critical(degrees)
    return estimate.high and (estimate.high - estimate.value) * widening
  end
  local needed = series.constant and summary.WITNESSES or MIN_SAMPLES
  if #series.ids < needed then
    return nil
  end
  if drift then
    drifts.steady(series, entry, drift.slope)
  end
  return statistics.margin(series.values, series.calls, risk)
end

--- Returns how far the logarithm of a ratio may be off for reasons that the samples do not show.
---@param metric string
---@param is_time boolean
---@param drift luaperf.Drift?
---@param risk number
---@return number
local function allowance_for(metric, is_time, drift, risk)
  local allowance = ALLOWANCE
  if metrics.is_from_vm(metric) then
    allowance = 0
  elseif is_time and not drift then
    allowance = ALLOWANCE_WITHOUT_DRIFT
  end
  allowance = allowance * statistics.t_critical(30, risk) / statistics.t_critical(30)
  if not drift then
    return allowance
  end
  local error_of_correction = math.log(drift.speed) * drift.slope_margin
  return math.sqrt(allowance ^ 2 + error_of_correction ^ 2)
end

--- Moves a bound of a ratio's interval outwards. Independent errors add in squares.
--- A bound of 0 or infinity stays as it is.
---@param bound number
---@param ratio number
---@param allowance number
---@param sign -1|1 Negative for the lower bound.
---@return number
local function widened(bound, ratio, allowance, sign)
  local distance = math.abs(math.log(bound / ratio))
  if distance < math.huge then
    return ratio * math.exp(sign * math.sqrt(distance ^ 2 + allowance ^ 2))
  end
  return bound
end

--- Returns the ratio, its interval and the verdict, corrected for the change in the machine's speed.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@param risk number
---@return table judgement
local function judgement_of(base, head, metric, risk)
  local before = base.summary[metric]
  local after = head.summary[metric]
  if before.exact and after.exact then
    return verdict.point(before.value, after.value, true)
  end
  local is_time = metrics.is_time(metric, after.unit)
  local drift = is_time and drifts.between(base, head, metric) or nil
  local base_margin = margin_of(base, metric, drift, risk)
  local head_margin = margin_of(head, metric, drift, risk)
  local point = verdict.point(before.value, after.value, false)
  if not (base_margin and head_margin) or before.value < 0 or after.value < 0 then
    return point
  end
  local low, high = statistics.ratio_interval({
    base = before.value,
    head = after.value,
    base_variance = base_margin ^ 2,
    head_variance = head_margin ^ 2,
    covariance = 0,
  }, 1)
  local allowance = allowance_for(metric, is_time, drift, risk)
  local correction = drift and drift.speed ^ drift.slope or 1
  low = widened(low, point.ratio, allowance, -1) / correction
  high = widened(high, point.ratio, allowance, 1) / correction
  return {
    ratio = point.ratio / correction,
    low = low,
    high = high,
    verdict = verdict.name(low, high),
    drift = drift and drift.speed,
  }
end

--- The fields of an entry, or else of its run's meta, that must agree for times to be compared.
local MACHINE_FIELDS = {
  { field = "cpu", label = "CPU" },
  { field = "host", label = "host" },
  { field = "lua", label = "Lua version" },
  { field = "gc", label = "collector mode" },
}

--- Returns what can be compared between two entries of one name, and warnings of how they differ.
---@param base_meta luaperf.Meta
---@param head_meta luaperf.Meta
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param force boolean? Compare everything in spite of the differences.
---@return luaperf.Conditions
---@return luaperf.Warning[]
function M.conditions(base_meta, head_meta, base, head, force)
  local differences = {}
  for _, row in ipairs(MACHINE_FIELDS) do
    local before = base[row.field] or base_meta[row.field]
    local after = head[row.field] or head_meta[row.field]
    if before and after and before ~= after then
      table.insert(differences, ("%s (%s, and %s)"):format(row.label, before, after))
    end
  end
  if #differences == 0 then
    return { same_machine = true }, {}
  end
  local values = { differences = table.concat(differences, " and "), forced = force == true }
  return { same_machine = force == true }, { warnings.new("machines_differ", values) }
end

--- Judges one metric of two entries. Where they cannot be compared, the result has a ratio and no interval.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@param risk number? The chance that the interval misses the truth; statistics.RISK by default.
---@param conditions luaperf.Conditions
---@return luaperf.Comparison? comparison Nil unless both entries have the metric.
---@return luaperf.Warning[]
function M.judge(base, head, metric, risk, conditions)
  local before = base.summary[metric]
  local after = head.summary[metric]
  if not (before and after) then
    return nil, {}
  end
  local doubts = {}
  local judgement = verdict.point(before.value, after.value, false)
  local is_same_everywhere = metrics.is_from_vm(metric) or (before.exact and after.exact)
  if before.unit ~= after.unit then
    local values = { metric = metric, base = before.unit, head = after.unit }
    table.insert(doubts, warnings.new("units_differ", values))
  elseif conditions.same_machine or is_same_everywhere then
    judgement = judgement_of(base, head, metric, risk or statistics.RISK)
    if metric == "runtime" and judgement.low and not judgement.drift then
      table.insert(doubts, warnings.new("drift_unknown"))
    end
  end
  return verdict.comparison(judgement, base, head, metric), doubts
end

return M
