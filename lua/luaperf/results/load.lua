--- Reads a run file, and refuses one that is not sound, in words.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local summary = require "luaperf.results.summary"
local system = require "luaperf.util.system"
local text = require "luaperf.util.text"

local M = {}

M.FORMAT = 1
local MAX_BYTES = 1 << 30

local STRING, TABLE, BOOLEAN = check.of_type("string"), check.of_type("table"), check.of_type("boolean")

---@type luaperf.Rule
local LIST = { "a list", check.is_list }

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

--- Checks the fields that have a rule, and drops their nulls. Others may come from a later version.
---@param object any
---@param rules table<string, luaperf.Rule>
---@param where string
---@param ... string The fields that are required.
local function vet(object, rules, where, ...)
  check.value(object, OBJECT, where)
  for key, rule in pairs(rules) do
    if object[key] == core.null then
      object[key] = nil
    elseif object[key] ~= nil then
      check.value(object[key], rule, where .. "." .. key)
    end
  end
  for _, key in ipairs({ ... }) do
    check.value(object[key], rules[key], where .. "." .. key)
  end
end

--- cjson reads every number as a float.
---@param object table
local function restore_integers(object)
  for key, value in pairs(object) do
    if type(value) == "table" then
      restore_integers(value)
    elseif type(value) == "number" and key ~= "runtime" and math.abs(value) <= 2 ^ 53 then
      object[key] = math.tointeger(value) or value
    end
  end
end

local ROW = { run = STRING, process = NUMBER, iterations = check.integer(1, math.maxinteger), side = STRING }

---@param rows luaperf.Row[]
---@param units table<string, string> Gains the metrics that the rows have.
---@param where string
local function vet_rows(rows, units, where)
  for i, row in ipairs(rows) do
    vet(row, ROW, ("%s[%d]"):format(where, i))
    row.run, row.process, row.iterations = row.run or "", row.process or 1, row.iterations or 1
    for key, value in pairs(row) do
      if not summary.RESERVED[key] and value ~= core.null then
        if not NUMBER[2](value) or key == "runtime" and value < 0 then
          check.fail("%s[%d].%s cannot be %s", where, i, key, check.show(value))
        end
        units[key] = units[key] or not summary.EVIDENCE[key] and (key == "runtime" and "ns" or "count") or nil
      end
    end
  end
end

local ENTRY = {
  benchmark_name = STRING,
  target = STRING,
  side = STRING,
  error = STRING,
  gc = STRING,
  unresolved = BOOLEAN,
  results = LIST,
  counts = LIST,
  warnings = LIST,
  params = TABLE,
  summary = OBJECT,
  missing = OBJECT,
  notes = OBJECT,
  coverage = OBJECT,
}

local ESTIMATE = { value = NUMBER, low = NUMBER, high = NUMBER, unit = STRING, exact = BOOLEAN }

--- The summary is computed again from the rows; a metric that has none keeps its stored figure.
---@param entry luaperf.Entry
---@param where string
local function vet_entry(entry, where)
  vet(entry, ENTRY, where, "benchmark_name")
  entry.target, entry.results = entry.target or "default", entry.results or {}
  for key, rule in pairs({ warnings = STRING, missing = STRING, notes = STRING, coverage = NUMBER }) do
    for name, value in pairs(entry[key] or {}) do
      check.value(value, rule, ("%s.%s.%s"):format(where, key, name))
    end
  end
  local stored, units = entry.summary or {}, {}
  for metric, estimate in pairs(stored) do
    vet(estimate, ESTIMATE, where .. ".summary." .. metric, "value")
    estimate.unit = estimate.unit or metric == "runtime" and "ns" or "count"
    estimate.low, estimate.high = estimate.high and estimate.low, estimate.low and estimate.high
    estimate.exact = estimate.unit ~= "ns"
        and estimate.low == estimate.value
        and estimate.high == estimate.value
      or nil
    units[metric] = estimate.unit
  end
  vet_rows(entry.results, units, where .. ".results")
  vet_rows(entry.counts or {}, units, where .. ".counts")
  summary.summarize(entry, units)
  entry.summary = not entry.error and check.merge(stored, entry.summary) or nil
  if not (entry.error or entry.summary.runtime) then
    check.fail("%s has neither a runtime nor an error", where)
  end
end

---@param bytes string
---@return any
local function decode(bytes)
  if not bytes:find("[^ \t\r\n]") then
    check.fail("the file is empty")
  end
  -- A new instance, because cjson remembers the locale in which it was made.
  local cjson = require("cjson").new()
  cjson.decode_max_depth(100)
  -- With standard error in the same file, progress lines come first and warnings last.
  local valid, document = pcall(cjson.decode, bytes)
  local first, last = bytes:match("\n(){"), bytes:match("^.*\n}()")
  if not valid and last then
    local found, inner = pcall(cjson.decode, bytes:sub(bytes:find("^{") or first or 1, last - 1))
    valid, document = found, found and inner or document
  end
  return valid and document
    or check.fail("not valid JSON (%s); make it with `luaperf run -o FILE.json`", document)
end

---@param run any
---@return luaperf.Run
local function vet_run(run)
  if type(run) ~= "table" or type(run.format) ~= "number" or run.format < 1 then
    check.fail("not a luaperf run file: it has no 'format'")
  elseif run.format > M.FORMAT then
    check.fail(
      "its format is %s, and this luaperf reads up to %d; upgrade luaperf",
      check.show(run.format),
      M.FORMAT
    )
  end
  vet(run, { meta = OBJECT, benchmarks = LIST }, "run", "benchmarks")
  run.meta = run.meta or {}
  vet(
    run.meta,
    { cpu = STRING, lua = STRING, gc = STRING, commit = STRING, date = STRING, interrupted = BOOLEAN },
    "meta"
  )
  local seen = {}
  for i, entry in ipairs(run.benchmarks) do
    vet_entry(entry, ("benchmarks[%d]"):format(i))
    local key = ("sss"):pack(entry.benchmark_name, entry.target, entry.side or "")
    seen[key] = not seen[key] or check.fail("it has '%s' twice", summary.label(entry))
  end
  return run
end

--- Raises, naming the file and the cause.
---@param path string
---@return luaperf.Run
function M.run(path)
  local bytes = check.must(system.read(path, MAX_BYTES))
  local valid, result = pcall(function()
    local document = decode(text.from_file(bytes))
    restore_integers(type(document) == "table" and document or {})
    return vet_run(document)
  end)
  return valid and result or check.fail("%s: %s", path, result)
end

return M
