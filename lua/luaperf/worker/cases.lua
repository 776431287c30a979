--- Checks what a spec returned, and expands it into cases: plain data that can leave the worker.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local setting_rules = require "luaperf.worker.setting_rules"
local spec = require "luaperf.worker.spec"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

M.MAX_CASES = 10000

---@class luaperf.Case
---@field name string With its parameters: "sort/n=100".
---@field benchmark string
---@field file string As the user wrote it.
---@field path string? Absolute.
---@field params table<string, string|number|boolean>
---@field targets string[] The baseline first.
---@field baseline string? If the spec names one.
---@field phases table<string, string[]> Of the targets that have them.
---@field commands table<string, true> The targets that are.
---@field group string
---@field options luaperf.MeasureOptions
---@field units table<string, string>
---@field prepared boolean
---@field line integer
---@field lines table<string, integer> Where "setup", "check" and so on are defined.
---@field target_lines table<string, integer>

local FUNCTION, STRING, TABLE = check.of_type("function"), check.of_type("string"), check.of_type("table")

---@type luaperf.Rule
local NAME = {
  "a string of 1 to 1000 bytes",
  function(value)
    return type(value) == "string" and #value > 0 and #value <= 1000
  end,
}

---@type luaperf.Rule
local TEXT = {
  "a string, or a function that returns one",
  function(value)
    return type(value) == "function" or type(value) == "string" and value ~= ""
  end,
}

local MAX_PHASES, MAX_TARGETS = 100, 100

local BODY = {
  run = FUNCTION,
  shell = TEXT,
  result_file = TEXT,
  command = {
    "a list such as { 'gzip', file }, or a function that returns one (a line for a shell goes in 'shell')",
    function(value)
      return type(value) == "function" or require("luaperf.worker.command").is_argv(value)
    end,
  },
  phases = {
    ("a list of 1 to %d tables, each with a name and a run"):format(MAX_PHASES),
    function(value)
      return tables.is_list(value) and #value > 0 and #value <= MAX_PHASES
    end,
  },
}

local RULES = tables.merge(setting_rules.RULES, BODY, {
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
  teardown = FUNCTION,
})

---@type luaperf.Rule
local SCALAR = {
  "a string of up to 1000 bytes, a finite number or a boolean (build anything else in setup)",
  function(value)
    return type(value) == "string" and #value <= 1000
      or type(value) == "boolean"
      or type(value) == "number" and value - value == 0
  end,
}

---@param map table?
---@param what string
---@return string[]
local function names_of(map, what)
  for key in pairs(map or {}) do
    check.value(key, NAME, what .. ": each key")
  end
  return text.keys(map or {})
end

---@param body luaperf.Body|luaperf.Benchmark
---@param kinds string[] It must have just one.
---@param where string
local function check_body(body, kinds, where)
  local given, seen = {}, {}
  for _, kind in ipairs(kinds) do
    given[#given + 1] = body[kind] and kind
  end
  if given[2] then
    errors.fail("%s: needs either '%s' or '%s', not both", where, given[1], given[2])
  elseif not given[1] then
    errors.fail("%s: needs one of '%s'", where, table.concat(kinds, "', '"))
  elseif body.result_file and (body.run or body.phases) then
    errors.fail("%s: 'result_file' is for a command; a function has 'metrics'", where)
  end
  for i, phase in ipairs(body.phases or {}) do
    local what = ("%s: phase %d"):format(where, i)
    check.value(check.fields(phase, { name = NAME, run = FUNCTION }, what).run, FUNCTION, what .. ": 'run'")
    check.value(phase.name, NAME, what .. ": 'name'")
    seen[phase.name] = not seen[phase.name] or errors.fail("%s: duplicate name '%s'", what, phase.name)
  end
end

---@param benchmark luaperf.Benchmark
---@param where string
---@return string[] targets The baseline first.
local function list_targets(benchmark, where)
  check_body(benchmark, { "run", "targets", "phases", "command", "shell" }, where)
  local names = names_of(benchmark.targets or { default = true }, where .. ": 'targets'")
  for _, name in ipairs(benchmark.targets and names or {}) do
    local target, what = benchmark.targets[name], ("%s: target '%s'"):format(where, name)
    if type(target) == "table" then
      check_body(check.fields(target, BODY, what), { "run", "phases", "command", "shell" }, what)
    else
      check.value(target, FUNCTION, what)
    end
  end
  if #names > MAX_TARGETS then
    errors.fail("%s: it has more than %d targets", where, MAX_TARGETS)
  elseif not names[1] then
    errors.fail("%s: 'targets' is empty", where)
  end
  for i, name in ipairs(names) do
    if name == (benchmark.baseline or name) then
      table.insert(names, 1, table.remove(names, i))
      return names
    end
  end
  local hint = text.suggest(benchmark.baseline, names)
  error(("%s: the baseline '%s' is not one of its targets%s"):format(where, benchmark.baseline, hint), 0)
end

---@param benchmark luaperf.Benchmark
---@param where string
---@return { name: string, params: table }[]
local function expand_grid(benchmark, where)
  local points = { { name = benchmark.name, params = {} } }
  for _, key in ipairs(names_of(benchmark.params, where .. ": 'params'")) do
    local values, what, longer = benchmark.params[key], ("%s: params.%s"):format(where, key), {}
    if not tables.is_list(values) or #values == 0 then
      errors.fail("%s must be a list of one value or more, such as { 10, 100 }", what)
    elseif #points * #values > M.MAX_CASES then
      errors.fail("%s: the grid has more than %d cases", where, M.MAX_CASES)
    end
    for _, point in ipairs(points) do
      for _, value in ipairs(values) do
        check.value(value, SCALAR, what .. ": each value")
        -- 1e4 is a float in Lua, but nobody means "10000.0" by it.
        local shown = type(value) == "string" and value or core.json(math.tointeger(value) or value)
        local name = ("%s/%s=%s"):format(point.name, key, shown)
        longer[#longer + 1] = { name = name, params = tables.merge(point.params, { [key] = value }) }
      end
    end
    points = longer
  end
  return points
end

---@param fn any
---@param file string
---@return integer?
local function line_of(fn, file)
  local info = type(fn) == "function" and debug.getinfo(fn, "S")
  return info and info.source == "@" .. file and info.linedefined or nil
end

--- A table has no line of its own, so this looks for its name, and then for its functions.
---@param benchmark table
---@param file string
---@param source string
---@return integer
local function find_line(benchmark, file, source)
  local first = math.huge
  for _, value in pairs(benchmark) do
    first = math.min(first, line_of(value, file) or first)
  end
  if first == math.huge and type(benchmark.name) == "string" then
    local at = source:find('"' .. benchmark.name .. '"', 1, true)
      or source:find("'" .. benchmark.name .. "'", 1, true)
    first = 1 + select(2, source:sub(1, at or 0):gsub("\n", ""))
  end
  return math.tointeger(first) or 1
end

---@param benchmark luaperf.Benchmark
---@param file string
---@param source string
---@return luaperf.Case[]
function M.expand(benchmark, file, source)
  local line = find_line(benchmark, file, source)
  local named = type(benchmark.name) == "string" and "benchmark " .. check.show(benchmark.name)
  local where = ("%s:%d: %s"):format(file, line, named or "a benchmark")
  check.value(check.fields(benchmark, RULES, where).name, NAME, where .. ": 'name'")
  for _, metric in ipairs(names_of(benchmark.units, where .. ": 'units'")) do
    check.value(benchmark.units[metric], NAME, ("%s: units.%s"):format(where, metric))
  end
  local shared = {
    benchmark = benchmark.name,
    file = file,
    targets = list_targets(benchmark, where),
    baseline = benchmark.baseline,
    phases = {},
    commands = {},
    group = benchmark.group or "default",
    options = setting_rules.pick(benchmark),
    units = benchmark.units or {},
    prepared = benchmark.prepare ~= nil,
    line = line,
    lines = {},
    target_lines = {},
  }
  for key, value in pairs(benchmark) do
    shared.lines[key] = line_of(value, file)
  end
  for _, target in ipairs(shared.targets) do
    local body = spec.body(benchmark, target) --[[@as luaperf.Body]]
    shared.target_lines[target] = line_of(body.run, file)
    shared.commands[target] = (body.command or body.shell) and true
    shared.phases[target] = body.phases and {}
    for i, phase in ipairs(body.phases or {}) do
      shared.phases[target][i] = phase.name
    end
  end
  local cases = {}
  for i, point in ipairs(expand_grid(benchmark, where)) do
    cases[i] = tables.merge(shared, point)
  end
  return cases
end

--- Whether a file's result looks like a module's rather than like a spec's, even a faulty one's.
---@param returned any
---@return boolean
function M.is_module(returned)
  if type(returned) ~= "table" then
    return type(returned) == "function"
  end
  return next(returned) ~= nil
    and returned[1] == nil
    and not (
      returned.name
      and (returned.run or returned.targets or returned.phases or returned.command or returned.shell)
    )
end

---@param returned any What the spec file returned.
---@param file string
---@param source string
---@return luaperf.Case[]
function M.of_spec(returned, file, source)
  if returned == nil then
    errors.fail("%s:1: the spec returns nothing; end it with: return { { name = ..., run = ... } }", file)
  elseif not tables.is_list(returned) then
    local hint = type(returned) == "table" and "; put even a single one inside { }"
      or ", not " .. check.show(returned)
    errors.fail("%s:1: the spec must return a list of benchmarks%s", file, hint)
  elseif #returned == 0 then
    errors.fail("%s:1: the spec returns no benchmarks", file)
  end
  local cases, seen = {}, {}
  for i, benchmark in ipairs(returned) do
    check.value(benchmark, TABLE, ("%s:1: benchmark number %d"):format(file, i))
    local more = M.expand(benchmark, file, source)
    if seen[benchmark.name] then
      errors.fail("%s:%d: duplicate benchmark name '%s'", file, more[1].line, benchmark.name)
    elseif #cases + #more > M.MAX_CASES then
      errors.fail("%s:1: the spec has more than %d cases", file, M.MAX_CASES)
    end
    seen[benchmark.name] = true
    table.move(more, 1, #more, #cases + 1, cases)
  end
  return cases
end

return M
