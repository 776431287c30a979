--- Judges two entries that were measured at different times, and so not side by side. The machine's speed may have
--- drifted between them; see drift.lua. It is pure, and runs in the tool.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local drifts = require "luaperf.results.drift"
local hardware = require "luaperf.results.hardware"
local import = require "luaperf.results.import"
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Two runs of the same code differ for reasons that neither of them shows. In 99% of cases they differ by
--- less than this share. The second share is for a figure that follows the machine's speed, when the drift
--- is not known and so cannot be corrected for.
local ALLOWANCE = 0.05
local ALLOWANCE_WITHOUT_DRIFT = 0.15

--- The digest of the code of a case that loaded none.
local NO_CODE = core.digest("")

--- An entry with fewer samples than this gets no interval.
local MIN_SAMPLES = 3

--- One CPU's clock rate varies with its load. Between hosts, a factor above this is taken for another CPU.
local CLOCK_FACTOR_OF_OTHER_CPU = 1.4

--- A smaller factor between two clock rates is not worth a warning.
local CLOCK_FACTOR_TO_WARN_OF = 1.05

--- What can be said of two entries, given the circumstances in which each was measured.
---@class luaperf.Conditions
---@field same_case boolean They did the same work. Otherwise no figure can be compared.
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
  if import.is_imported(entry) and #series.ids < MIN_SAMPLES then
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
  if summary.is_constant(estimate) then
    return 0
  end
  local series = samples_of(entry, metric)
  if #series.ids == 0 then
    -- With no rows, only the stored interval is left. It is rescaled from the default risk to this one.
    local degrees = summary.PROCESSES_FOR_EXACT - 1
    local widening = statistics.t_critical(degrees, risk) / statistics.t_critical(degrees)
    return estimate.high and (estimate.high - estimate.value) * widening
  end
  local needed = series.constant and summary.PROCESSES_FOR_EXACT or MIN_SAMPLES
  if #series.ids < needed then
    return nil
  end
  if drift then
    series = drifts.corrected(series, entry, drift.slope)
  end
  return math.max(statistics.margin(series.values, series.calls, risk), import.least_margin(entry, metric))
end

--- Returns how far the logarithm of a ratio may be off for reasons that the samples do not show.
---@param metric string
---@param unit string
---@param drift luaperf.Drift?
---@param risk number
---@return number
local function allowance_for(metric, unit, drift, risk)
  local allowance = ALLOWANCE
  if metrics.is_from_vm(metric) then
    allowance = 0
  elseif metrics.is_rate(metric, unit) or (metrics.is_time(metric, unit) and not drift) then
    allowance = ALLOWANCE_WITHOUT_DRIFT
  end
  -- The allowances hold at the default risk, and are rescaled to this one. With 30 degrees of freedom, the
  -- factor is about that for a large sample.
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
---@return luaperf.Judgement
local function judgement_of(base, head, metric, risk)
  local before = base.summary[metric]
  local after = head.summary[metric]
  local drift
  if metrics.is_time(metric, after.unit) then
    drift = drifts.between(base, head, metric)
  end
  local base_margin = margin_of(base, metric, drift, risk)
  local head_margin = margin_of(head, metric, drift, risk)
  local point = verdict.point(before.value, after.value, false)
  if not (base_margin and head_margin) or before.value < 0 or after.value < 0 then
    return point
  end
  -- The margins already allow for the risk, so the last argument, which would multiply them, is 1.
  local low, high = statistics.ratio_interval({
    base = before.value,
    head = after.value,
    base_variance = base_margin ^ 2,
    head_variance = head_margin ^ 2,
    covariance = 0,
  }, 1)
  local allowance = allowance_for(metric, after.unit, drift, risk)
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

---@param label string
---@param before string
---@param after string
---@return string
local function difference(label, before, after)
  return ("%s (%s, and %s)"):format(label, before, after)
end

--- Returns the parameters that both entries have with different values, in words.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return string[]
local function parameter_differences(base, head)
  local before = base.params or {}
  local after = head.params or {}
  local differences = {}
  for _, name in ipairs(text.keys(before)) do
    if after[name] ~= nil and after[name] ~= before[name] then
      table.insert(differences, difference(name, check.show(before[name]), check.show(after[name])))
    end
  end
  return differences
end

--- The fields of an entry, or else of its run's meta, that must agree for times to be compared.
local MACHINE_FIELDS = {
  { field = "cpu", label = "CPU" },
  { field = "lua", label = "Lua version" },
  { field = "gc", label = "collector mode" },
}

--- Returns how two entries' machines differ. A host's name alone says nothing, since CI makes up a new one
--- for each job.
---@param base_meta luaperf.Meta
---@param head_meta luaperf.Meta
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return string[] differences Those that keep times from being compared, in words.
---@return luaperf.Warning[] doubts About lesser differences, if there is none of the others.
local function machine_differences(base_meta, head_meta, base, head)
  local differences = {}
  for _, row in ipairs(MACHINE_FIELDS) do
    local before = base[row.field] or base_meta[row.field]
    local after = head[row.field] or head_meta[row.field]
    if before and after and before ~= after then
      table.insert(differences, difference(row.label, before, after))
    end
  end
  local base_cores = hardware.core_kind(base_meta)
  local head_cores = hardware.core_kind(head_meta)
  if base_cores and head_cores and base_cores ~= head_cores then
    table.insert(differences, difference("kind of core", base_cores, head_cores))
  end
  local doubts = {}
  local base_release = base.lua_release or base_meta.lua_release
  local head_release = head.lua_release or head_meta.lua_release
  if base_release and head_release and base_release ~= head_release then
    table.insert(doubts, warnings.new("lua_releases_differ", { base = base_release, head = head_release }))
  end
  local is_other_host = base_meta.host and head_meta.host and base_meta.host ~= head_meta.host
  if is_other_host then
    table.insert(doubts, warnings.new("hosts_differ", { base = base_meta.host, head = head_meta.host }))
  end
  local before = base_meta.cpu_mhz
  local after = head_meta.cpu_mhz
  if before and after then
    local factor = math.max(before / after, after / before)
    if is_other_host and factor > CLOCK_FACTOR_OF_OTHER_CPU then
      table.insert(
        differences,
        difference("CPU clock", ("%.0f MHz"):format(before), ("%.0f MHz"):format(after))
      )
    elseif factor > CLOCK_FACTOR_TO_WARN_OF then
      table.insert(doubts, warnings.new("clocks_differ", { base = before, head = after }))
    end
  end
  return differences, #differences == 0 and doubts or {}
end

--- Returns whether two entries are known to have run their code on different workloads. A spec that loads no code of
--- the project is itself what is measured, so a change to it is a change of the code.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return boolean
function M.workloads_differ(base, head)
  local before = base.digests or {}
  local after = head.digests or {}
  local is_spec_alone = before.code == NO_CODE and after.code == NO_CODE
  return before.workload ~= nil
    and after.workload ~= nil
    and before.workload ~= after.workload
    and not is_spec_alone
end

--- Returns the method for two entries. Where they cannot be compared, it gives a ratio and no interval.
---@param conditions luaperf.Conditions
---@return luaperf.Method
function M.method(conditions)
  return function(base, head, metric, risk)
    local before = base.summary[metric]
    local after = head.summary[metric]
    local is_comparable = conditions.same_case and before.unit == after.unit
    if is_comparable and summary.is_constant(before) and summary.is_constant(after) then
      return verdict.point(before.value, after.value, true)
    elseif is_comparable and (conditions.same_machine or metrics.is_from_vm(metric)) then
      return judgement_of(base, head, metric, risk or statistics.RISK)
    end
    return verdict.point(before.value, after.value, false)
  end
end

--- Judges each metric that two entries of one name both have.
---@param base_meta luaperf.Meta
---@param head_meta luaperf.Meta
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param force boolean? Compare everything in spite of the differences.
---@return luaperf.Comparison[]
---@return luaperf.Conditions
---@return luaperf.Warning[]
function M.compare(base_meta, head_meta, base, head, force)
  local forced = force == true
  local machine, doubts = machine_differences(base_meta, head_meta, base, head)
  local function doubt(code, values)
    table.insert(doubts, warnings.new(code, values))
  end
  local name = summary.label(head)
  if #machine > 0 then
    doubt("machines_differ", { differences = table.concat(machine, " and "), forced = forced })
  end
  local params = parameter_differences(base, head)
  if #params > 0 then
    doubt("params_differ", { name = name, differences = table.concat(params, " and "), forced = forced })
  end
  local workloads_differ = M.workloads_differ(base, head)
  if workloads_differ then
    doubt("workloads_differ", { forced = forced })
  end
  local is_same_case = #params == 0 and not workloads_differ
  local conditions = { same_case = forced or is_same_case, same_machine = forced or #machine == 0 }

  local comparisons = verdict.compare(base, head, M.method(conditions))
  for _, comparison in ipairs(comparisons) do
    local metric = comparison.metric
    for _, entry in ipairs({ base, head }) do
      if import.is_assumed_exact(entry, metric) and not entry.summary[metric].exact then
        doubt("not_exact", { metric = metric, name = name })
      end
    end
    local units = { metric = metric, base = base.summary[metric].unit, head = head.summary[metric].unit }
    if units.base ~= units.head then
      doubt("units_differ", units)
    elseif metric == "runtime" and comparison.low and not comparison.drift then
      local runtimes_differ = base.lua and head.lua and base.lua ~= head.lua
      doubt(runtimes_differ and "drift_between_runtimes" or "drift_unknown")
    end
  end
  return comparisons, conditions, doubts
end

return M
