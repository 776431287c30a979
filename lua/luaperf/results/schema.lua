--- Checks a decoded run file, and brings it to the form that the rest of luaperf relies on: nulls are dropped, defaults
--- are filled in, and whole numbers are integers. That is done in place, because a file may have millions of rows. A
--- fault raises a message that names its place in the file, `where`. It runs in the tool.
---
--- Comparisons, profiles and explanations only add to the measurements. One that is damaged is dropped with a
--- warning, and the file is not refused.
local anchors = require "luaperf.results.anchors"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local metrics = require "luaperf.results.metrics"
local profile_schema = require "luaperf.profile.schema"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

local STRING = check.STRING
local BOOLEAN = check.BOOLEAN
local NUMBER = check.NUMBER
local LIST = check.LIST
local STRINGS = check.list_of(STRING)
local COUNT = check.integer(0, 1 << 31)

---@type luaperf.Rule
local SCALAR = {
  "a string, a number or a boolean",
  function(value)
    return type(value) == "string" or type(value) == "boolean" or check.is_finite(value)
  end,
}

---@type luaperf.Rule
local THRESHOLD = {
  "false or a number of 0 or more",
  function(value)
    return value == false or check.obeys(value, check.AMOUNT)
  end,
}

---@type luaperf.Rule
local THRESHOLDS = {
  "false, a number of 0 or more, or an object of those",
  function(value)
    return check.obeys(value, THRESHOLD) or check.is_object(value)
  end,
  items = THRESHOLD,
}

--- The rule for a stored `better`.
M.DIRECTIONS = check.map_of(check.one_of({ "higher", "lower", "unknown" }))

--- The rules for the fields of a luaperf.Identity.
M.IDENTITY =
  { benchmark_name = STRING, target = STRING, lua = STRING, lua_from = check.one_of({ "setting", "target" }) }

--- Returns the rule for an object that has an identity and some more fields.
---@param fields table<string, luaperf.Rule>
---@param ... string The fields that are required.
---@return luaperf.Rule
local function identified(fields, ...)
  return check.object(tables.merge(M.IDENTITY, fields), ...)
end

local RUN = check.object(
  { meta = check.OBJECT, benchmarks = LIST, comparisons = LIST, added = STRINGS, removed = STRINGS },
  "benchmarks"
)

local SIDE = check.object({ label = STRING, commit = STRING, dirty = BOOLEAN }, "label")

local META = check.object({
  luaperf = STRING,
  date = STRING,
  lua = STRING,
  lua_release = STRING,
  gc = STRING,
  cpu = STRING,
  cpu_mhz = NUMBER,
  core_kind = STRING,
  host = STRING,
  kernel = STRING,
  backend = STRING,
  commit = STRING,
  dirty = BOOLEAN,
  changes = STRING,
  branch = STRING,
  subject = STRING,
  skipped = NUMBER,
  jobs = NUMBER,
  committed = NUMBER,
  depth = NUMBER,
  parents = STRINGS,
  fork = STRING,
  remote = STRING,
  label = STRING,
  try = BOOLEAN,
  interrupted = BOOLEAN,
  base = SIDE,
  head = SIDE,
  warnings = STRINGS,
})

local WARNING_CODES = check.list_of(check.object({ values = check.map_of(SCALAR) }))

local ESTIMATE =
  check.object({ value = NUMBER, low = NUMBER, high = NUMBER, unit = STRING, exact = BOOLEAN }, "value")

local ROW = check.object({ run = STRING, process = NUMBER, iterations = summary.ITERATIONS, side = STRING })

local ENTRY = identified({
  side = STRING,
  error = STRING,
  baseline = STRING,
  gc = STRING,
  lua_release = STRING,
  unresolved = BOOLEAN,
  results = LIST,
  counts = LIST,
  anchors = anchors.RULE,
  warnings = STRINGS,
  params = check.map_of(SCALAR),
  summary = check.map_of(ESTIMATE),
  named = check.map_of(BOOLEAN),
  missing = check.map_of(STRING),
  notes = check.map_of(STRING),
  coverage = check.map_of(NUMBER),
  better = M.DIRECTIONS,
  assume_exact = check.map_of(BOOLEAN),
  throughput = check.map_of(check.AMOUNT),
  complexity = check.object({ benchmark_name = STRING, param = STRING }, "benchmark_name", "param"),
  digests = check.map_of(STRING),
  lifetime_calls = check.integer(0, check.MAX_WHOLE),
  fail_over = THRESHOLDS,
}, "benchmark_name")

local COMPARISON = identified({
  baseline = STRING,
  metric = STRING,
  verdict = check.one_of({ "slower", "faster", "higher", "lower", "same", "unsure" }),
  ratio = NUMBER,
  low = NUMBER,
  high = NUMBER,
  drift = NUMBER,
  exact = BOOLEAN,
}, "benchmark_name", "metric", "verdict")

local EXPLAINED_FUNCTIONS = check.list_of(check.object({
  name = STRING,
  kind = STRING,
  source = STRING,
  line = COUNT,
  status = STRING,
  base_name = STRING,
  hottest_line = COUNT,
  hottest_source = STRING,
  hottest_text = STRING,
  reached_from = check.object({ source = STRING, line = COUNT, text = STRING }, "source", "line"),
  callee = STRING,
  native_callees = check.list_of(STRING),
  base = NUMBER,
  head = NUMBER,
  base_interpreted = NUMBER,
  head_interpreted = NUMBER,
  change = NUMBER,
  low = NUMBER,
  high = NUMBER,
}, "name", "source", "line", "base", "head", "change", "low", "high"))

local EXPLAINED_PLACES = check.list_of(check.object({
  source = STRING,
  line = COUNT,
  reason = STRING,
  callee = STRING,
  base = NUMBER,
  head = NUMBER,
  change = NUMBER,
  low = NUMBER,
  high = NUMBER,
  base_processes = COUNT,
  head_processes = COUNT,
}, "source", "line", "reason", "base", "head", "change", "low", "high", "base_processes", "head_processes"))

local EXPLANATION = identified({
  metric = STRING,
  unit = STRING,
  functions = EXPLAINED_FUNCTIONS,
  jit = EXPLAINED_PLACES,
  holders = require("luaperf.profile.schema").HOLDERS,
  mode = STRING,
  processes = COUNT,
  resolution = NUMBER,
  longer_time = NUMBER,
  warnings = STRINGS,
  error = STRING,
  redacted = BOOLEAN,
  redaction = check.object(
    { functions = EXPLAINED_FUNCTIONS, jit = EXPLAINED_PLACES, warnings = STRINGS },
    "functions"
  ),
}, "benchmark_name", "target", "metric", "unit", "functions")

--- Restores the integers in the values of stored warnings. A damaged code is no fault, because util/warnings
--- then goes by the stored words.
---@param holder luaperf.HasWarnings|luaperf.Entry|luaperf.Meta
local function restore_warning_values(holder)
  if holder.warning_codes then
    pcall(check.value, holder.warning_codes, WARNING_CODES, "warning_codes")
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

--- Checks a row that has a null or a fault.
---@param row luaperf.Row
---@param where string
local function check_unusual_row(row, where)
  check.value(row, ROW, where)
  for key, value in pairs(row) do
    if not ROW.fields[key] and value ~= core.null then
      if not check.is_finite(value) or (key == "runtime" and value < 0) then
        errors.fail("%s.%s cannot be %s", where, key, check.show(value))
      elseif key == "runtime" then
        -- As in core.normalize_row, a time is a float even if it is whole.
        row[key] = value + 0.0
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
    local iterations = normalize_row(row, keys) and row.process ~= null and (row.iterations or 1)
    local is_usual = math.type(iterations) == "integer" and iterations >= 1
    if not is_usual then
      check_unusual_row(row, ("%s[%d]"):format(where, i))
    end
    if not (is_usual and row.run and row.process and row.iterations) then
      row.run = row.run or default_id()
      row.process = row.process or 1
      row.iterations = row.iterations or 1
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
  return check.is_finite(value)
    and check.is_finite(estimate.low or value)
    and check.is_finite(estimate.high or value)
end

---@param entry luaperf.Entry
---@param where string
---@param default_id fun(): string
---@return table<string, string> units The unit of each of its metrics.
local function check_entry(entry, where, default_id)
  check.value(entry, ENTRY, where)
  entry.target = entry.target or "default"
  entry.results = entry.results or {}
  if entry.throughput and entry.throughput.runtime then
    errors.fail("%s.throughput cannot have 'runtime'", where)
  end
  restore_warning_values(entry)

  local units = {}
  for metric, estimate in pairs(entry.summary or {}) do
    estimate.unit = estimate.unit or metrics.usual_unit(metric)
    drop_lone_bound(estimate)
    -- In an entry that has `lifetime_calls`, a figure may be constant and not exact.
    estimate.exact = summary.is_constant(estimate) and (estimate.exact or not entry.lifetime_calls) or nil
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

--- JSON has no infinity, so an infinite ratio or bound is stored as null.
---@param comparison luaperf.Comparison
---@param where string
local function check_comparison(comparison, where)
  check.value(comparison, check.OBJECT, where)
  local stored = tables.merge(comparison)
  check.value(comparison, COMPARISON, where)
  comparison.target = comparison.target or "default"
  if stored.ratio == core.null then
    comparison.ratio = math.huge
    comparison.low = stored.low == core.null and math.huge or comparison.low
  else
    check.value(comparison.ratio, NUMBER, where .. ".ratio")
  end
  if stored.high == core.null then
    comparison.high = math.huge
  end
  drop_lone_bound(comparison)
end

---@param stored any A run's `explanations`.
---@param passes fun(code: string, checker: function, ...: any): boolean Makes a warning of what the checker raises.
---@return luaperf.Explanation[]?
local function sound_explanations(stored, passes)
  if stored == nil or stored == core.null then
    return nil
  elseif not passes("profile_damaged", check.value, stored, LIST, "explanations") then
    return nil
  end
  local sound = {}
  for i, explanation in ipairs(stored) do
    if passes("profile_damaged", check.value, explanation, EXPLANATION, ("explanations[%d]"):format(i)) then
      table.insert(sound, explanation)
    end
  end
  -- An empty list would say that no case changed.
  return (#sound > 0 or #stored == 0) and sound or nil
end

--- Raises unless a value is an entry's profile, which has its costs per call.
---@param profile any
---@param where string
local function check_profile(profile, where)
  profile_schema.check(profile, where)
  check.value(profile.calls, NUMBER, where .. ".calls")
end

--- Raises unless a value is what a run file's `meta` may be.
---@param meta any
---@param where string Names the value in a message.
function M.check_meta(meta, where)
  check.value(meta, META, where)
  restore_warning_values(meta)
  if meta.base or meta.head then
    check.value(meta.base, check.OBJECT, where .. ".base")
    check.value(meta.head, check.OBJECT, where .. ".head")
  end
end

--- Raises unless a document is a run file. Its `gate` is left as it is. Its `complexity` is dropped, because
--- every reader derives that from the entries.
---@param run table With a number as its `format`.
---@param default_id fun(): string Gives the id of the run to rows that have none.
---@return table<luaperf.Entry, table<string, string>> units For each entry, the unit of each metric.
function M.check_run(run, default_id)
  format_version.check(run.format)
  check.value(run, RUN, "run")
  run.format = format_version.CURRENT
  run.complexity = nil
  run.meta = run.meta or {}
  M.check_meta(run.meta, "meta")

  local faults = {}
  local function passes(code, checker, ...)
    local passed, fault = pcall(checker, ...)
    if not passed then
      table.insert(faults, warnings.new(code, { fault = fault }))
    end
    return passed
  end
  local comparisons = {}
  for i, comparison in ipairs(run.comparisons or {}) do
    if passes("comparison_damaged", check_comparison, comparison, ("comparisons[%d]"):format(i)) then
      table.insert(comparisons, comparison)
    end
  end
  run.comparisons = comparisons
  run.explanations = sound_explanations(run.explanations, passes)
  for _, item in ipairs(tables.join(comparisons, run.explanations or {})) do
    item.lua = item.lua or run.meta.lua
  end

  local units = {}
  local seen = {}
  for i, entry in ipairs(run.benchmarks) do
    local where = ("benchmarks[%d]"):format(i)
    units[entry] = check_entry(entry, where, default_id)
    entry.lua = entry.lua or run.meta.lua
    local has_profile = entry.profile ~= nil and entry.profile ~= core.null
    if not (has_profile and passes("profile_damaged", check_profile, entry.profile, where .. ".profile")) then
      entry.profile = nil
    end
    local key = summary.key(entry)
    if seen[key] then
      errors.fail("it has '%s' twice", summary.label(entry))
    end
    seen[key] = true
    local names_a_side = entry.side == "base" or entry.side == "head"
    if names_a_side ~= (run.meta.base ~= nil) then
      errors.fail("%s.side must be base or head in a comparison, and absent elsewhere", where)
    end
  end
  if #faults > 0 then
    run.meta = tables.merge(run.meta, warnings.fields(tables.join(warnings.of(run.meta), faults)))
  end
  return units
end

return M
