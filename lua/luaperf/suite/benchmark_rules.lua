--- The fields that a benchmark may have, and the checks that name a mistake in them. `where` starts each message.
local check = require "luaperf.agent.check"
local errors = require "luaperf.util.errors"
local setting_rules = require "luaperf.suite.setting_rules"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local MAX_NAME_BYTES = 1000
local MAX_PHASES = 100
local MAX_TARGETS = 100

local FUNCTION = check.of_type("function")
local STRING = check.of_type("string")
local TABLE = check.of_type("table")
local DIRECTION = check.one_of({ "higher", "lower" })

---@type luaperf.Rule
local NAME = {
  ("a string of 1 to %d bytes"):format(MAX_NAME_BYTES),
  function(value)
    return type(value) == "string" and #value > 0 and #value <= MAX_NAME_BYTES
  end,
}

---@type luaperf.Rule
local STRING_OR_FUNCTION = {
  "a string, or a function that returns one",
  function(value)
    return type(value) == "function" or (type(value) == "string" and value ~= "")
  end,
}

---@type luaperf.Rule
local PARAMETER_VALUE = {
  ("a string of up to %d bytes, a finite number or a boolean (build anything else in setup)"):format(
    MAX_NAME_BYTES
  ),
  function(value)
    if type(value) == "string" then
      return #value <= MAX_NAME_BYTES
    elseif type(value) == "number" then
      return math.abs(value) < math.huge
    end
    return type(value) == "boolean"
  end,
}

---@type luaperf.Rule
local SIZE = {
  "a number of 1 or more",
  function(value)
    return type(value) == "number" and value >= 1
  end,
}

--- The fields that say what is measured. A benchmark has them, or each of its targets does.
local BODY_RULES = {
  run = FUNCTION,
  shell = STRING_OR_FUNCTION,
  result_file = STRING_OR_FUNCTION,
  command = {
    "a list such as { 'gzip', file }, or a function that returns one (a line for a shell goes in 'shell')",
    function(value)
      return type(value) == "function" or require("luaperf.agent.command").is_argv(value)
    end,
  },
  phases = {
    ("a list of 1 to %d tables, each with a name and a run"):format(MAX_PHASES),
    function(value)
      return check.is_list(value) and #value > 0 and #value <= MAX_PHASES
    end,
  },
}

local TARGET_RULES = tables.merge(BODY_RULES, { gc = setting_rules.RULES.gc, lua = NAME })

---@type luaperf.Rule
local THROUGHPUT = {
  "a table such as { bytes = 4096 }, or a function that returns one",
  function(value)
    return type(value) == "function" or type(value) == "table"
  end,
}

--- The fields of a spec's `defaults`.
M.DEFAULTS =
  tables.merge(setting_rules.RULES, setting_rules.GATE_RULES, { fail_over = setting_rules.THRESHOLDS })

local BENCHMARK_RULES = tables.merge(M.DEFAULTS, BODY_RULES, {
  name = STRING,
  group = NAME,
  params = TABLE,
  setup = FUNCTION,
  prepare = FUNCTION,
  targets = TABLE,
  baseline = STRING,
  check = FUNCTION,
  metrics = FUNCTION,
  units = TABLE,
  better = TABLE,
  throughput = THROUGHPUT,
  complexity = STRING,
  teardown = FUNCTION,
})

--- Returns the sorted keys of one of a benchmark's tables. Raises if a key is not a name.
---@param benchmark luaperf.Benchmark
---@param field string
---@param where string
---@return string[]
local function checked_keys(benchmark, field, where)
  local map = benchmark[field] or {}
  for key in pairs(map) do
    check.value(key, NAME, ("%s: '%s': each key"):format(where, field))
  end
  return text.keys(map)
end

---@param phases table[]
---@param where string
local function check_phases(phases, where)
  local seen = {}
  for i, phase in ipairs(phases) do
    local what = ("%s: phase %d"):format(where, i)
    check.fields(phase, { name = NAME, run = FUNCTION }, what)
    check.value(phase.run, FUNCTION, what .. ": 'run'")
    check.value(phase.name, NAME, what .. ": 'name'")
    if seen[phase.name] then
      errors.fail("%s: duplicate name '%s'", what, phase.name)
    end
    seen[phase.name] = true
  end
end

--- Raises unless a body has exactly one way to run, and its other fields suit that way.
---@param body luaperf.Body|luaperf.Benchmark
---@param kinds string[] The body must have exactly one of these fields.
---@param where string
local function check_body(body, kinds, where)
  local given = tables.filter(kinds, function(kind)
    return body[kind]
  end)
  if #given > 1 then
    errors.fail("%s: needs either '%s' or '%s', not both", where, given[1], given[2])
  elseif #given == 0 then
    errors.fail("%s: needs one of '%s'", where, table.concat(kinds, "', '"))
  elseif body.result_file and (body.run or body.phases) then
    errors.fail("%s: 'result_file' is for a command; a function has 'metrics'", where)
  end
  check_phases(body.phases or {}, where)
end

---@param benchmark luaperf.Benchmark
---@param where string
local function check_targets(benchmark, where)
  local names = checked_keys(benchmark, "targets", where)
  for _, name in ipairs(names) do
    local target = benchmark.targets[name]
    local what = ("%s: target '%s'"):format(where, name)
    if type(target) == "table" then
      check.fields(target, TARGET_RULES, what)
      check_body(target, { "run", "phases", "command", "shell" }, what)
      if target.gc and (target.command or target.shell) then
        errors.fail("%s: 'gc' is for Lua code, and cannot reach into a command", what)
      end
    else
      check.value(target, FUNCTION, what)
    end
  end
  if not benchmark.targets then
    names = { "default" }
  end
  if #names > MAX_TARGETS then
    errors.fail("%s: it has more than %d targets", where, MAX_TARGETS)
  elseif #names == 0 then
    errors.fail("%s: 'targets' is empty", where)
  elseif benchmark.baseline and not tables.set(names)[benchmark.baseline] then
    local hint = spelling.suggest(benchmark.baseline, names)
    errors.fail("%s: the baseline '%s' is not one of its targets%s", where, benchmark.baseline, hint)
  end
end

---@param benchmark luaperf.Benchmark
---@param where string
local function check_params(benchmark, where)
  for _, key in ipairs(checked_keys(benchmark, "params", where)) do
    local values = benchmark.params[key]
    local what = ("%s: params.%s"):format(where, key)
    if not check.is_list(values) or #values == 0 then
      errors.fail("%s must be a list of one value or more, such as { 10, 100 }", what)
    end
    for _, value in ipairs(values) do
      check.value(value, PARAMETER_VALUE, what .. ": each value")
    end
  end
end

--- Raises unless `complexity` is absent, or names a parameter whose values can be sizes.
---@param benchmark luaperf.Benchmark
---@param where string
local function check_complexity(benchmark, where)
  local name = benchmark.complexity
  if not name then
    return
  end
  local params = benchmark.params or {}
  if not params[name] then
    local hint = spelling.suggest(name, text.keys(params))
    errors.fail("%s: 'complexity' names %s, which is not one of its params%s", where, check.show(name), hint)
  end
  for _, size in ipairs(params[name]) do
    check.value(size, SIZE, ("%s: for 'complexity', each value of params.%s"):format(where, name))
  end
end

--- Raises if a benchmark has a field that is unknown or wrong.
---@param benchmark luaperf.Benchmark
---@param where string Starts each message.
function M.check_benchmark(benchmark, where)
  check.fields(benchmark, BENCHMARK_RULES, where)
  check.value(benchmark.name, NAME, where .. ": 'name'")
  for _, metric in ipairs(checked_keys(benchmark, "units", where)) do
    check.value(benchmark.units[metric], NAME, ("%s: units.%s"):format(where, metric))
  end
  for _, metric in ipairs(checked_keys(benchmark, "better", where)) do
    check.value(benchmark.better[metric], DIRECTION, ("%s: better.%s"):format(where, metric))
    if metric == "runtime" and benchmark.better[metric] == "higher" then
      errors.fail("%s: 'better' is for metrics of your own; a lower runtime is always better", where)
    end
  end
  check_body(benchmark, { "run", "targets", "phases", "command", "shell" }, where)
  check_targets(benchmark, where)
  check_params(benchmark, where)
  check_complexity(benchmark, where)
  if type(benchmark.throughput) == "table" then
    require("luaperf.agent.throughput").check(benchmark.throughput, where .. ": 'throughput'")
  end
end

return M
