--- Times the REPL's expressions as `luaperf run` times a spec, with forks of the prompt as the workers.
local cases_of = require "luaperf.suite.cases"
local code = require "luaperf.cli.repl.code"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local evaluate = require "luaperf.cli.repl.evaluate"
local figures = require "luaperf.report.figures"
local forks = require "luaperf.cli.repl.forks"
local measure = require "luaperf.measure"
local measure_cases = require "luaperf.measure.cases"
local outline = require "luaperf.agent.outline"
local output = require "luaperf.report.output"
local signals = require "luaperf.util.signals"
local schedule = require "luaperf.measure.schedule"
local tables = require "luaperf.util.tables"

local M = {}

local STDERR = 2

--- Someone is waiting at the prompt, so this is less than the default of `luaperf run`.
local DEFAULT_SECONDS = 1

--- Compiles the expressions anew. Each fork does that, so that no rival has a lucky address in all of them.
---@param expressions luaperf.Expression[]
---@return luaperf.Benchmark
local function benchmark_of(expressions)
  if #expressions == 1 then
    return { name = expressions[1].name, run = expressions[1].compile() }
  end
  local targets = {}
  for _, expression in ipairs(expressions) do
    targets[expression.name] = expression.compile()
  end
  return { name = "rivals", targets = targets, baseline = expressions[1].name }
end

---@param expressions luaperf.Expression[]
---@param options luaperf.RunOptions
---@param observer luaperf.Observer?
---@return luaperf.Run
local function measure_in_forks(expressions, options, observer)
  local cases = cases_of.of_spec(outline.of({ benchmark_of(expressions) }, code.SOURCE), code.SOURCE, "")
  local host = forks.host(function()
    return benchmark_of(expressions)
  end)
  local run, results = schedule.each_case(cases, options, observer, function(job, case)
    return measure.case(tables.merge(job, { host = host }), measure_cases.rivals(case))[1]
  end)
  for _, entries in ipairs(results) do
    measure_cases.add(run, entries)
  end
  return run
end

--- Puts the entries in the order in which their expressions were typed.
---@param run luaperf.Run
---@param expressions luaperf.Expression[]
local function sort_as_typed(run, expressions)
  local places = {}
  for place, expression in ipairs(expressions) do
    places[expression.name] = place
  end
  table.sort(run.benchmarks, function(a, b)
    return (places[a.target] or 0) < (places[b.target] or 0)
  end)
end

--- Gives a run the fields `time`, `ratio` and `verdict`. They are not stored in it, so it stays a plain run.
---@param run luaperf.Run
local function add_shortcuts(run)
  local first, second = run.benchmarks[1], run.benchmarks[2]
  local comparison = second and figures.comparison_finder(run)(second, "runtime")
  getmetatable(run).__index = {
    time = first.summary and first.summary.runtime.value,
    ratio = comparison and comparison.ratio,
    verdict = comparison and comparison.verdict,
  }
end

--- Measures expressions side by side. The first is the baseline. Raises if a lone expression fails.
---@param expressions luaperf.Expression[]
---@param options luaperf.RunOptions
---@return luaperf.Run
function M.measure(expressions, options)
  local progress = core.terminal_columns(STDERR) ~= nil
  options = tables.merge({ time = DEFAULT_SECONDS, progress = progress }, options)
  output.refuse_to_overwrite_code(options.output, {})
  -- Ctrl-C must not raise just anywhere, or workers would be left behind. The measuring looks for it.
  evaluate.record_interrupts()
  local run = errors.must(output.deliver(options, function(observer)
    return measure_in_forks(expressions, options, observer)
  end))
  signals.check_interrupt()
  if #expressions == 1 and run.benchmarks[1].error then
    error(run.benchmarks[1].error, 0)
  end
  sort_as_typed(run, expressions)
  add_shortcuts(run)
  return run
end

return M
