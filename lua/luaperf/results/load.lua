--- Reads a run file or another tool's results, and refuses one that is not sound, in words.
local application = require "luaperf.util.application"
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local foreign = require "luaperf.results.import"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local json = require "luaperf.util.json"
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local MAX_BYTES = 1 << 30

local STRING, BOOLEAN = check.of_type("string"), check.of_type("boolean")

---@type luaperf.Rule
local LIST = { "a list", tables.is_list }

---@type luaperf.Rule
local NUMBER = {
  "a finite number",
  function(value)
    return type(value) == "number" and value - value == 0
  end,
}

---@type luaperf.Rule
local OBJECT = {
  "an object",
  function(value)
    return type(value) == "table" and value[1] == nil
  end,
}

---@type luaperf.Rule
local SCALAR = {
  "a string, a number or a boolean",
  function(value)
    return type(value) == "string" or type(value) == "boolean" or NUMBER[2](value)
  end,
}

--- Checks the fields that have a rule, and drops their nulls. Others may come from a later version.
---@param object any
---@param rules table<string, luaperf.Rule>
---@param where string
---@param ... string The fields that are required.
local function vet(object, rules, where, ...)
  check.value(object, OBJECT, where)
  for key, value in pairs(object) do
    local rule = rules[key]
    if rule and value == core.null then
      object[key] = nil
    elseif rule and not rule[2](value) then
      check.value(value, rule, where .. "." .. key)
    end
  end
  for _, key in ipairs({ ... }) do
    check.value(object[key], rules[key], where .. "." .. key)
  end
end

--- cjson reads every number as a float.
---@param object table?
local function restore_integers(object)
  for key, value in pairs(object or {}) do
    if math.type(value) == "float" and math.abs(value) <= 2 ^ 53 then
      object[key] = math.tointeger(value) or value
    end
  end
end

local ROW = { run = STRING, process = NUMBER, iterations = check.integer(1, 1 << 53), side = STRING }

--- There may be millions, so only a row that lacks something, or is at fault, is looked at in Lua.
---@param rows luaperf.Row[]
---@param keys table<string, true> Gains those of the rows.
---@param where string
---@param id fun(): string For rows that have none.
local function vet_rows(rows, keys, where, id)
  local null, settle = core.null, core.normalize_row
  for i = 1, #rows do
    local row = rows[i]
    local calls = settle(row, keys) and row.run and row.process and row.process ~= null and row.iterations
    if math.type(calls) ~= "integer" or calls < 1 then
      vet(row, ROW, ("%s[%d]"):format(where, i))
      row.run, row.process, row.iterations = row.run or id(), row.process or 1, row.iterations or 1
      for key, value in pairs(row) do
        if not ROW[key] and value ~= null and (not NUMBER[2](value) or key == "runtime" and value < 0) then
          errors.fail("%s[%d].%s cannot be %s", where, i, key, check.show(value))
        end
      end
      settle(row, keys)
    end
  end
end

local ENTRY = {
  benchmark_name = STRING,
  target = STRING,
  side = STRING,
  error = STRING,
  baseline = STRING,
  gc = STRING,
  unresolved = BOOLEAN,
  results = LIST,
  counts = LIST,
  warnings = LIST,
  params = OBJECT,
  summary = OBJECT,
  missing = OBJECT,
  notes = OBJECT,
  coverage = OBJECT,
}

local ESTIMATE = { value = NUMBER, low = NUMBER, high = NUMBER, unit = STRING, exact = BOOLEAN }

--- A quick look at one that luaperf wrote.
---@param estimate any
---@return boolean
function M.is_estimate(estimate)
  local value = type(estimate) == "table" and type(estimate.unit) == "string" and estimate.value
  local low, high = value and estimate.low or value, value and estimate.high or value
  local numbers = type(value) == "number" and type(low) == "number" and type(high) == "number"
  return numbers and (value - value) + (low - low) + (high - high) == 0
end

---@param entry luaperf.Entry
---@param where string
---@param id fun(): string
---@return table<string, string> units Of its metrics.
local function vet_entry(entry, where, id)
  vet(entry, ENTRY, where, "benchmark_name")
  entry.target, entry.results = entry.target or "default", entry.results or {}
  for key, rule in pairs({
    warnings = STRING,
    missing = STRING,
    notes = STRING,
    coverage = NUMBER,
    params = SCALAR,
  }) do
    for name, value in pairs(entry[key] or {}) do
      check.value(value, rule, ("%s.%s.%s"):format(where, key, name))
    end
  end
  local units, keys = {}, {}
  for metric, estimate in pairs(entry.summary or {}) do
    vet(estimate, ESTIMATE, where .. ".summary." .. metric, "value")
    estimate.unit = estimate.unit or metrics.usual_unit(metric)
    estimate.low, estimate.high = estimate.high and estimate.low, estimate.low and estimate.high
    estimate.exact = estimate.unit ~= "ns"
        and estimate.low == estimate.value
        and estimate.high == estimate.value
      or nil
    units[metric] = estimate.unit
    restore_integers(estimate)
  end
  restore_integers(entry.params)
  vet_rows(entry.results, keys, where .. ".results", id)
  vet_rows(entry.counts or {}, keys, where .. ".counts", id)
  for key in pairs(keys) do
    local metric = not (summary.RESERVED[key] or summary.EVIDENCE[key])
    units[key] = metric and (units[key] or metrics.usual_unit(key)) or nil
  end
  entry.total_iterations = entry.total_iterations and summary.iterations(entry)
  if not (entry.error or next(units)) then
    errors.fail("%s has neither a result nor an error", where)
  end
  return units
end

--- With standard error in the same file, other lines come first and last.
---@param bytes string
---@return any
local function decode(bytes)
  local valid, document = pcall(json.decode, bytes)
  local first = not valid and (bytes:match('^[ \t\r\n]*(){[ \t\r\n]*"') or bytes:match('\n(){[ \t\r\n]*"'))
  for _, pattern in ipairs(first and { "^.*\n}()", "^[^\n]*}()" } or {}) do
    local found, inner = pcall(json.decode, bytes:sub(first, (bytes:match(pattern, first) or 1) - 1))
    if found then
      return inner
    end
  end
  return valid and document or errors.fail("not valid JSON (%s), nor Go benchmark text", document)
end

-- stylua: ignore
local META = {
  luaperf = STRING, date = STRING, lua = STRING, gc = STRING, cpu = STRING, host = STRING, kernel = STRING,
  backend = STRING, commit = STRING, dirty = BOOLEAN, changes = STRING, branch = STRING, subject = STRING,
  skipped = NUMBER, committed = NUMBER, depth = NUMBER, fork = STRING, label = STRING, try = BOOLEAN, interrupted = BOOLEAN,
  base = OBJECT, head = OBJECT, warnings = { "a list of strings", function(value)
    return tables.is_list(value) and check.strings[2](value)
  end },
}

--- Raises unless it is what a run file's `meta` may be.
---@param meta any
---@param where string
function M.vet_meta(meta, where)
  vet(meta, META, where)
  restore_integers(meta)
  for _, side in ipairs((meta.base or meta.head) and { "base", "head" } or {}) do
    vet(meta[side], { label = STRING, commit = STRING, dirty = BOOLEAN }, where .. "." .. side, "label")
  end
end

--- A run whose summaries are as they were stored.
---@class luaperf.Loaded
---@field source string
---@field run luaperf.Run
---@field units table<luaperf.Entry, table<string, string>>

---@param bytes string
---@param source string
---@return luaperf.Loaded
local function parse(bytes, source)
  if not bytes:find("[^ \t\r\n]") then
    errors.fail("the file is empty")
  end
  local run, digest = foreign.go(bytes) or decode(bytes), nil
  local function id()
    digest = digest or foreign.ID_PREFIX .. core.digest(bytes)
    return digest
  end
  if type(run) ~= "table" or type(run.format) ~= "number" or run.format < 1 then
    run = foreign.convert(run, source)
  end
  format_version.check(run.format)
  vet(
    run,
    { meta = OBJECT, benchmarks = LIST, comparisons = LIST, added = LIST, removed = LIST },
    "run",
    "benchmarks"
  )
  run.format, run.meta, run.comparisons = format_version.CURRENT, run.meta or {}, run.comparisons or {}
  M.vet_meta(run.meta, "meta")
  for i, comparison in ipairs(run.comparisons) do
    vet(
      comparison,
      { benchmark_name = STRING, baseline = STRING },
      ("comparisons[%d]"):format(i),
      "benchmark_name"
    )
  end
  local loaded, seen = { source = source, run = run, units = {} }, {}
  for i, entry in ipairs(run.benchmarks) do
    loaded.units[entry] = vet_entry(entry, ("benchmarks[%d]"):format(i), id)
    seen[summary.key(entry)] = not seen[summary.key(entry)]
      or errors.fail("it has '%s' twice", summary.label(entry))
    if
      (run.meta.base ~= nil) ~= (entry.side == "base" or entry.side == "head")
      and (entry.side or run.meta.base)
    then
      errors.fail("benchmarks[%d].side must be base or head in a comparison, and absent elsewhere", i)
    end
  end
  return loaded
end

--- Raises, naming the source and the cause.
---@param bytes string
---@param source string
---@return luaperf.Loaded
function M.bytes(bytes, source)
  local valid, result = pcall(parse, text.from_file(bytes), source)
  return valid and result or errors.fail("%s: %s", source, result)
end

---@param path string
---@return luaperf.Loaded
function M.file(path)
  application.expect_large_heap()
  return M.bytes(errors.must(fs.read(path, MAX_BYTES)), path)
end

--- The summaries are computed again from the rows; a metric that has none keeps its stored figure.
---@param loaded luaperf.Loaded
---@return luaperf.Run
function M.summarized(loaded)
  for _, entry in ipairs(loaded.run.benchmarks) do
    local stored = entry.summary or {}
    summary.summarize(entry, loaded.units[entry])
    entry.summary = not entry.error and tables.merge(stored, entry.summary) or nil
  end
  return loaded.run
end

---@param path string
---@return luaperf.Run
function M.run(path)
  return M.summarized(M.file(path))
end

return M
