--- Checks a decoded run file, and brings it to the form that the rest of luaperf relies on: nulls are
--- dropped, defaults are filled in, and whole numbers are integers. That is done in place, because a file
--- may have millions of rows. A fault raises a message that names its place in the file.
---
--- A run has entries, one for each benchmark, target and side. An entry has rows, each with the figures of
--- one batch of calls, and an estimate for each metric: a value, with the bounds `low` and `high` of its
--- interval. field_rules.lua has the rule of each field. `where` is a value's place in the file.
local anchors = require "luaperf.results.anchors"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local field_rules = require "luaperf.results.field_rules"
local format_version = require "luaperf.util.format_version"
local metrics = require "luaperf.results.metrics"
local explanation_schema = require "luaperf.results.explanation.schema"
local profile_schema = require "luaperf.profile.schema"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Checks the fields that have a rule, and drops those that are null. A field without a rule is left alone,
--- since it may come from a later version.
---@param object any
---@param rules table<string, luaperf.Rule>
---@param where string
---@param ... string The fields that are required.
local function check_fields(object, rules, where, ...)
  check.value(object, field_rules.OBJECT, where)
  for key, value in pairs(object) do
    local rule = rules[key]
    if rule and value == core.null then
      object[key] = nil
    elseif rule and not rule[2](value) then
      -- rule[2] is the rule's test. The value has failed it, so this raises.
      check.value(value, rule, where .. "." .. key)
    end
  end
  for _, key in ipairs({ ... }) do
    check.value(object[key], rules[key], where .. "." .. key)
  end
end

--- Turns an object's whole numbers into integers, because cjson reads every number as a float.
---@param object table
local function restore_integers(object)
  for key, value in pairs(object) do
    if math.type(value) == "float" and math.abs(value) <= 2 ^ 53 then
      object[key] = math.tointeger(value) or value
    end
  end
end

--- Restores the integers in the values of stored warnings. A damaged warning is no fault, because
--- results/warnings then goes by its stored words.
---@param holder luaperf.HasWarnings|luaperf.Entry|luaperf.Meta
local function restore_warning_values(holder)
  if type(holder.warning_codes) ~= "table" then
    return
  end
  for _, warning in ipairs(holder.warning_codes) do
    if type(warning) == "table" and type(warning.values) == "table" then
      restore_integers(warning.values)
    end
  end
end

--- Drops one bound of an interval that lacks the other.
---@param bounded { low: number?, high: number? }
local function drop_lone_bound(bounded)
  if not (bounded.low and bounded.high) then
    bounded.low = nil
    bounded.high = nil
  end
end

--- Checks a row that lacks a field or has a fault, and fills in what it lacks.
---@param row luaperf.Row
---@param where string
---@param default_id fun(): string
local function complete_row(row, where, default_id)
  check_fields(row, field_rules.ROW, where)
  row.run = row.run or default_id()
  row.process = row.process or 1
  row.iterations = row.iterations or 1
  for key, value in pairs(row) do
    if not field_rules.ROW[key] and value ~= core.null then
      local is_valid = field_rules.is_finite(value) and (key ~= "runtime" or value >= 0)
      if not is_valid then
        errors.fail("%s.%s cannot be %s", where, key, check.show(value))
      end
    end
  end
end

--- Checks rows. There may be millions, so they are looked at in C, and only an unusual one in Lua.
---@param rows luaperf.Row[]
---@param keys table<string, true> Gains the keys of the rows.
---@param where string
---@param default_id fun(): string
local function check_rows(rows, keys, where, default_id)
  local null = core.null
  local normalize_row = core.normalize_row
  for i = 1, #rows do
    local row = rows[i]
    local has_ids = normalize_row(row, keys) and row.run and row.process and row.process ~= null
    if not (has_ids and math.type(row.iterations) == "integer" and row.iterations >= 1) then
      complete_row(row, ("%s[%d]"):format(where, i), default_id)
      normalize_row(row, keys)
    end
  end
end

--- Returns whether a value has the shape of an estimate. This is a quick look, for one that luaperf wrote.
---@param estimate any
---@return boolean
function M.is_estimate(estimate)
  if type(estimate) ~= "table" or type(estimate.unit) ~= "string" then
    return false
  end
  local value = estimate.value
  return field_rules.is_finite(value)
    and field_rules.is_finite(estimate.low or value)
    and field_rules.is_finite(estimate.high or value)
end

---@param estimate luaperf.Estimate
---@param metric string
---@param where string
---@param has_lives boolean The entry has `lifetime_calls`, so a figure may be constant and not exact.
local function check_estimate(estimate, metric, where, has_lives)
  check_fields(estimate, field_rules.ESTIMATE, where, "value")
  estimate.unit = estimate.unit or metrics.usual_unit(metric)
  drop_lone_bound(estimate)
  estimate.exact = summary.is_constant(estimate) and (estimate.exact or not has_lives) or nil
  restore_integers(estimate)
end

---@param entry luaperf.Entry
---@param where string
local function check_items(entry, where)
  for field, rule in pairs(field_rules.ENTRY_ITEMS) do
    if type(entry[field]) == "table" then
      for key, value in pairs(entry[field]) do
        check.value(value, rule, ("%s.%s.%s"):format(where, field, key))
      end
    end
  end
end

---@param entry luaperf.Entry
---@param where string
---@param default_id fun(): string
---@return table<string, string> units The unit of each of its metrics.
local function check_entry(entry, where, default_id)
  check_fields(entry, field_rules.ENTRY, where, "benchmark_name")
  entry.target = entry.target or "default"
  entry.results = entry.results or {}
  check_items(entry, where)
  if entry.throughput and entry.throughput.runtime then
    errors.fail("%s.throughput cannot have 'runtime'", where)
  end
  if entry.complexity then
    check_fields(entry.complexity, field_rules.FAMILY, where .. ".complexity", "benchmark_name", "param")
  end
  anchors.check(entry.anchors or {}, where .. ".anchors")
  entry.lifetime_calls = entry.lifetime_calls and math.tointeger(entry.lifetime_calls)
  restore_integers(entry.params or {})
  restore_warning_values(entry)
  if entry.profile then
    profile_schema.check(entry.profile, where .. ".profile")
  end

  local units = {}
  for metric, estimate in pairs(entry.summary or {}) do
    check_estimate(estimate, metric, where .. ".summary." .. metric, entry.lifetime_calls ~= nil)
    units[metric] = estimate.unit
  end
  local keys = {}
  check_rows(entry.results, keys, where .. ".results", default_id)
  check_rows(entry.counts or {}, keys, where .. ".counts", default_id)
  for key in pairs(keys) do
    if summary.RESERVED[key] or summary.EVIDENCE[key] then
      units[key] = nil
    else
      units[key] = units[key] or metrics.usual_unit(key)
    end
  end

  if entry.total_iterations then
    entry.total_iterations = summary.iterations(entry)
  end
  if not (entry.error or next(units)) then
    errors.fail("%s has neither a result nor an error", where)
  end
  return units
end

--- Checks all of a comparison but its interval. JSON has no infinity, so an infinite ratio is stored as null.
---@param comparison luaperf.Comparison
---@param where string
local function check_comparison(comparison, where)
  check_fields(comparison, field_rules.COMPARISON, where, "benchmark_name", "metric", "verdict")
  comparison.target = comparison.target or "default"
  if comparison.ratio == core.null then
    comparison.ratio = math.huge
  else
    check.value(comparison.ratio, field_rules.NUMBER, where .. ".ratio")
  end
end

--- Checks a comparison's interval, in which an infinite bound is stored as null.
---@param comparison luaperf.Comparison
---@param where string
local function check_interval(comparison, where)
  local low_is_infinite = comparison.low == core.null and comparison.ratio == math.huge
  local high_is_infinite = comparison.high == core.null
  check_fields(comparison, { low = field_rules.NUMBER, high = field_rules.NUMBER }, where)
  if low_is_infinite then
    comparison.low = math.huge
  end
  if high_is_infinite then
    comparison.high = math.huge
  end
  drop_lone_bound(comparison)
end

--- Returns the comparisons that can be shown, and a warning for each fault. Comparisons are derived from the
--- rows, so a fault in one is no reason to refuse the file. One with a faulty interval loses its verdict.
---@param comparisons any[]
---@return luaperf.Comparison[]
---@return luaperf.Warning[]
local function sound_comparisons(comparisons)
  local sound = {}
  local faults = {}
  for i, comparison in ipairs(comparisons) do
    local where = ("comparisons[%d]"):format(i)
    local is_sound, fault = pcall(check_comparison, comparison, where)
    if is_sound then
      table.insert(sound, comparison)
      is_sound, fault = pcall(check_interval, comparison, where)
      if not is_sound then
        comparison.low = nil
        comparison.high = nil
        comparison.verdict = "unsure"
      end
      restore_integers(comparison)
    end
    if not is_sound then
      table.insert(faults, warnings.new("comparison_damaged", { fault = fault }))
    end
  end
  return sound, faults
end

--- Raises unless a value is what a run file's `meta` may be.
---@param meta any
---@param where string Names the value in a message.
function M.check_meta(meta, where)
  check_fields(meta, field_rules.META, where)
  restore_integers(meta)
  restore_warning_values(meta)
  if meta.base or meta.head then
    check_fields(meta.base, field_rules.SIDE, where .. ".base", "label")
    check_fields(meta.head, field_rules.SIDE, where .. ".head", "label")
  end
end

--- Returns whether an entry names a side exactly if its run is a comparison, which has a `meta.base`.
---@param entry luaperf.Entry
---@param meta luaperf.Meta
---@return boolean
local function has_fitting_side(entry, meta)
  local names_a_side = entry.side == "base" or entry.side == "head"
  return names_a_side == (meta.base ~= nil)
end

--- Raises unless a document is a run file. Its `gate` is left as it is. Its `complexity` is dropped, because
--- every reader derives that from the entries.
---@param run table With a number as its `format`.
---@param default_id fun(): string Gives the id of the run to rows that have none.
---@return table<luaperf.Entry, table<string, string>> units For each entry, the unit of each metric.
function M.check_run(run, default_id)
  format_version.check(run.format)
  check_fields(run, field_rules.RUN, "run", "benchmarks")
  run.format = format_version.CURRENT
  run.complexity = nil
  run.meta = run.meta or {}
  M.check_meta(run.meta, "meta")
  local comparisons, faults = sound_comparisons(run.comparisons or {})
  run.comparisons = comparisons
  local units = {}
  local seen = {}
  for i, entry in ipairs(run.benchmarks) do
    units[entry] = check_entry(entry, ("benchmarks[%d]"):format(i), default_id)
    local key = summary.key(entry)
    if seen[key] then
      errors.fail("it has '%s' twice", summary.label(entry))
    end
    seen[key] = true
    if not has_fitting_side(entry, run.meta) then
      errors.fail("benchmarks[%d].side must be base or head in a comparison, and absent elsewhere", i)
    end
  end
  tables.append(faults, explanation_schema.check(run))
  if #faults > 0 then
    run.meta = tables.merge(run.meta, warnings.fields(tables.join(warnings.of(run.meta), faults)))
  end
  return units
end

return M
