--- Checks the outline of what a spec returned, and expands it into cases.
local benchmark_rules = require "luaperf.suite.benchmark_rules"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local runtimes = require "luaperf.runtime"
local setting_rules = require "luaperf.suite.setting_rules"
local spec = require "luaperf.agent.spec"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local MAX_CASES = 10000

--- One benchmark with one combination of its parameters.
---@class luaperf.Case
---@field name string It includes the parameters, as in "sort/n=100".
---@field benchmark string The benchmark's own name.
---@field file string The spec file, as the user wrote it.
---@field path string? The spec file's absolute path.
---@field params table<string, string|number|boolean>
---@field targets string[] The baseline comes first.
---@field runtimes table<string, luaperf.Runtime> By target. It is the tool's own until loading.lua has set it.
---@field target_lua table<string, string> For the targets that name a runtime of their own.
---@field lua_from "setting"|"target"? As in luaperf.Identity.
---@field baseline string? It is set only if the spec names one.
---@field phases table<string, string[]> The names of the phases, for each target that has some.
---@field commands table<string, true> The targets that run a command.
---@field group string
---@field options luaperf.MeasureOptions The benchmark's settings, with its file's defaults.
---@field fail_over luaperf.Thresholds?
---@field better table<string, luaperf.Direction>?
---@field complexity luaperf.FamilyName?
---@field has_throughput boolean?
---@field target_gc table<string, luaperf.CollectorMode>? For the targets that set a mode of their own.
---@field units table<string, string>
---@field prepared boolean The benchmark has a `prepare`.
---@field line integer
---@field lines table<string, integer> The lines on which "setup", "check" and so on are defined.
---@field target_lines table<string, integer>

--- Returns the names of a benchmark's targets, with the baseline first.
---@param benchmark luaperf.Benchmark
---@return string[]
local function list_targets(benchmark)
  return tables.distinct(
    tables.join({ benchmark.baseline }, text.keys(benchmark.targets or { default = true }))
  )
end

---@param value string|number|boolean
---@return string
local function show_parameter(value)
  if type(value) == "string" then
    return value
  end
  return type(value) == "number" and core.number_text(value) or tostring(value)
end

--- Returns the name of a case, such as "sort/n=100".
---@param benchmark luaperf.Benchmark
---@param params table
---@param left_out? string A parameter that the name does not show.
---@return string
local function name_of(benchmark, params, left_out)
  local parts = { benchmark.name }
  for _, key in ipairs(text.keys(params)) do
    if key ~= left_out then
      table.insert(parts, key .. "=" .. show_parameter(params[key]))
    end
  end
  return table.concat(parts, "/")
end

--- Returns each combination of a benchmark's parameters.
---@param benchmark luaperf.Benchmark
---@param where string
---@return table[]
local function expand_grid(benchmark, where)
  local points = { {} }
  for _, key in ipairs(text.keys(benchmark.params or {})) do
    local values = benchmark.params[key]
    if #points * #values > MAX_CASES then
      errors.fail("%s: the grid has more than %d cases", where, MAX_CASES)
    end
    local extended = {}
    for _, point in ipairs(points) do
      for _, value in ipairs(values) do
        table.insert(extended, tables.merge(point, { [key] = value }))
      end
    end
    points = extended
  end
  return points
end

--- For each stand-in for a function of the spec file, the line on which that is defined.
---@type table<any, integer>
local lines = setmetatable({}, { __mode = "k" })

--- Returns a value with the shape that an outline describes. Its functions are stand-ins, and are never called.
---@param outline luaperf.Outline
---@return any
local function rebuild(outline)
  if type(outline) ~= "table" then
    return outline
  elseif outline.type == "function" then
    local function stand_in()
      return outline
    end
    lines[stand_in] = outline.line
    return stand_in
  elseif outline.type ~= "table" then
    return outline.type == "thread" and coroutine.running() or io.stdin
  end
  local rebuilt = {}
  for i, key in ipairs(outline.keys or {}) do
    rebuilt[rebuild(key)] = rebuild(outline.values[i])
  end
  return setmetatable(rebuilt, { __index = rebuild(outline.inherited) })
end

--- A table has no line of its own. This returns the line of a benchmark's first function, or else of its name.
---@param benchmark table
---@param source string
---@return integer
local function find_line(benchmark, source)
  local first
  for _, value in pairs(benchmark) do
    local line = lines[value]
    if line and (not first or line < first) then
      first = line
    end
  end
  if first or type(benchmark.name) ~= "string" then
    return first or 1
  end
  local position = source:find('"' .. benchmark.name .. '"', 1, true)
    or source:find("'" .. benchmark.name .. "'", 1, true)
  local _, newlines_before = source:sub(1, position or 0):gsub("\n", "")
  return newlines_before + 1
end

--- Lays a benchmark's thresholds over its file's, metric by metric. A bare number is a threshold for the
--- time, and false turns them all off.
---@param of_file luaperf.Thresholds?
---@param own luaperf.Thresholds?
---@return luaperf.Thresholds?
local function combine_thresholds(of_file, own)
  if own == nil then
    return of_file
  elseif not own or not of_file then
    return own
  end
  local function by_metric(thresholds)
    return type(thresholds) == "table" and thresholds or { runtime = thresholds }
  end
  return tables.merge(by_metric(of_file), by_metric(own))
end

--- Returns the fields that all cases of a benchmark have in common.
---@param benchmark luaperf.Benchmark
---@param defaults table
---@param file string
---@param line integer
---@return table
local function common_fields(benchmark, defaults, file, line)
  local common = {
    benchmark = benchmark.name,
    file = file,
    targets = list_targets(benchmark),
    baseline = benchmark.baseline,
    runtimes = {},
    target_lua = {},
    phases = {},
    commands = {},
    group = benchmark.group or "default",
    options = tables.merge(setting_rules.pick(defaults), setting_rules.pick(benchmark)),
    fail_over = combine_thresholds(defaults.fail_over, benchmark.fail_over),
    better = next(benchmark.better or {}) and benchmark.better,
    units = benchmark.units or {},
    prepared = benchmark.prepare ~= nil,
    has_throughput = benchmark.throughput and true,
    line = line,
    lines = {},
    target_lines = {},
  }
  for key, value in pairs(benchmark) do
    common.lines[key] = lines[value]
  end
  for _, target in ipairs(common.targets) do
    local body = spec.body(benchmark, target) --[[@as luaperf.Body]]
    common.runtimes[target] = runtimes.OWN
    common.target_lua[target] = body ~= benchmark and body.lua or nil
    common.target_lines[target] = lines[body.run]
    if body.gc and body ~= benchmark then
      common.target_gc = tables.merge(common.target_gc or {}, { [target] = body.gc })
    end
    if body.command or body.shell then
      common.commands[target] = true
    elseif body.phases then
      common.phases[target] = tables.column(body.phases, "name")
    end
  end
  return common
end

--- Returns the cases of one benchmark. Raises if it is at fault.
---@param benchmark luaperf.Benchmark
---@param file string
---@param source string The text of the file.
---@param defaults? table The file's `defaults`.
---@return luaperf.Case[]
local function expand(benchmark, file, source, defaults)
  local line = find_line(benchmark, source)
  local where = ("%s:%d: a benchmark"):format(file, line)
  if type(benchmark.name) == "string" then
    where = ("%s:%d: benchmark %s"):format(file, line, check.show(benchmark.name))
  end
  benchmark_rules.check_benchmark(benchmark, where)
  local common = common_fields(benchmark, defaults or {}, file, line)
  local cases = {}
  local size = benchmark.complexity
  for i, params in ipairs(expand_grid(benchmark, where)) do
    cases[i] = tables.merge(common, { name = name_of(benchmark, params), params = params })
    if size then
      cases[i].complexity = { benchmark_name = name_of(benchmark, params, size), param = size }
    end
  end
  return cases
end

--- Returns the names under which a target of a case is reported: one for each phase, or the case's own.
---@param case luaperf.Case
---@param target string
---@return string[]
function M.names(case, target)
  local phases = case.phases[target]
  if not phases then
    return { case.name }
  end
  local names = {}
  for i, phase in ipairs(phases) do
    names[i] = case.name .. "/" .. phase
  end
  return names
end

--- Returns what the results of a target of a case are of: one identity for each phase, or just one.
---@param case luaperf.Case
---@param target string
---@return luaperf.Identity[]
function M.identities(case, target)
  local identities = {}
  for i, name in ipairs(M.names(case, target)) do
    identities[i] =
      { benchmark_name = name, target = target, lua = case.runtimes[target].name, lua_from = case.lua_from }
  end
  return identities
end

--- Returns a spec's benchmarks without its `defaults`. Raises if they are not a list.
---@param returned any
---@param file string
---@return luaperf.Benchmark[]
local function benchmarks_of(returned, file)
  if returned == nil then
    errors.fail("%s:1: the spec returns nothing; end it with: return { { name = ..., run = ... } }", file)
  elseif type(returned) ~= "table" then
    errors.fail("%s:1: the spec must return a list of benchmarks, not %s", file, check.show(returned))
  end
  local benchmarks = tables.merge(returned)
  benchmarks.defaults = nil
  if check.is_list(benchmarks) then
    return benchmarks
  end
  local advice = benchmarks[1] == nil and "; put even a single one inside { }"
    or ", with no other key than 'defaults'"
  error(("%s:1: the spec must return a list of benchmarks%s"):format(file, advice), 0)
end

--- Returns the cases of a whole spec. Raises if it is at fault.
---@param outline luaperf.Outline What the spec file returned.
---@param file string
---@param source string The text of the file.
---@return luaperf.Case[]
function M.of_spec(outline, file, source)
  local returned = rebuild(outline)
  local benchmarks = benchmarks_of(returned, file)
  if #benchmarks == 0 then
    errors.fail("%s:1: the spec returns no benchmarks", file)
  end
  local defaults = check.fields(returned.defaults, benchmark_rules.DEFAULTS, file .. ":1: 'defaults'")
  local cases = {}
  local seen = {}
  for i, benchmark in ipairs(benchmarks) do
    check.value(benchmark, check.of_type("table"), ("%s:1: benchmark number %d"):format(file, i))
    local more = expand(benchmark, file, source, defaults)
    if seen[benchmark.name] then
      errors.fail("%s:%d: duplicate benchmark name '%s'", file, more[1].line, benchmark.name)
    elseif #cases + #more > MAX_CASES then
      errors.fail("%s:1: the spec has more than %d cases", file, MAX_CASES)
    end
    seen[benchmark.name] = true
    tables.append(cases, more)
  end
  return cases
end

return M
