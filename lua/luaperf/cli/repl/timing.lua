--- Times the REPL's expressions.
---
--- They are measured as `luaperf run` measures a spec, in fresh processes, which get a copy of the variables
--- that the expressions use. If that copy cannot be made, they are measured in this process, and get no verdict.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local evaluate = require "luaperf.cli.repl.evaluate"
local figures = require "luaperf.report.figures"
local perf = require "luaperf"
local signals = require "luaperf.util.signals"
local snapshots = require "luaperf.cli.repl.snapshot"
local tables = require "luaperf.util.tables"
local temporary = require "luaperf.util.temporary"
local warnings = require "luaperf.util.warnings"

local M = {}

local STDERR = 2

--- Someone is waiting at the prompt, so this is less than the default of `luaperf run`.
local DEFAULT_SECONDS = 1

---@param expressions luaperf.Expression[]
---@return luaperf.Benchmark
local function benchmark_of(expressions)
  if #expressions == 1 then
    return { name = expressions[1].name, run = expressions[1].run }
  end
  local targets = {}
  for _, expression in ipairs(expressions) do
    targets[expression.name] = expression.run
  end
  return { name = "rivals", targets = targets, baseline = expressions[1].name }
end

--- Removes the place that a worker puts before a message. It is in a file that the user has never seen.
---@param message string
---@param file string
---@return string
local function without_place(message, file)
  local _, last = message:find(file, 1, true)
  return last and (message:sub(last + 1):gsub("^:%d+: ", "")) or message
end

--- Returns the run, or nil and the reason why a fresh process cannot restore the snapshot.
---@param snapshot luaperf.Snapshot
---@param options luaperf.RunOptions
---@return luaperf.Run?
---@return string? reason
local function in_fresh_processes(snapshot, options)
  -- Ctrl-C must not raise just anywhere, or workers and files would be left behind. perf.run looks for it.
  evaluate.record_interrupts()
  local directory <close> = temporary.directory()
  local data_path = directory.path .. "/snapshot"
  local spec_path = directory.path .. "/luaperf-repl.lua"
  local spec = ('return require("luaperf.agent.snapshot").restore(%q)\n'):format(data_path)
  errors.must(core.replace_file(data_path, snapshot.data))
  errors.must(core.replace_file(spec_path, spec))
  local progress = core.terminal_columns(STDERR) ~= nil
  local loaded, run = pcall(perf.run, spec_path, tables.merge(options, { progress = progress }))
  signals.check_interrupt()
  if not loaded and tostring(run):find(spec_path, 1, true) then
    return nil, without_place(tostring(run), spec_path)
  elseif not loaded then
    error(run, 0)
  end
  ---@cast run luaperf.Run
  for _, entry in ipairs(run.benchmarks) do
    entry.error = entry.error and without_place(entry.error, spec_path)
  end
  return run
end

---@param benchmark luaperf.Benchmark
---@param options luaperf.RunOptions
---@return luaperf.Run
local function in_this_process(benchmark, options)
  evaluate.raise_on_interrupt()
  -- The copy that was given up is garbage, and the expressions must not pay for it.
  collectgarbage()
  local run = perf.bench(benchmark, options --[[@as luaperf.BenchOptions]])
  for _, entry in ipairs(run.benchmarks) do
    entry.error = entry.error and without_place(entry.error, "bench")
  end
  return run
end

---@param run luaperf.Run
---@param warning luaperf.Warning
local function add_warning(run, warning)
  run.meta = tables.merge(run.meta, warnings.fields(tables.join(warnings.of(run.meta), { warning })))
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
---@param environment luaperf.Environment
---@return luaperf.Run
function M.measure(expressions, options, environment)
  options = tables.merge({ time = DEFAULT_SECONDS }, options)
  local benchmark = benchmark_of(expressions)
  local snapshot, reason = snapshots.take(benchmark, environment)
  local run
  if snapshot then
    run, reason = in_fresh_processes(snapshot, options)
  end
  if not run then
    run = in_this_process(benchmark, options)
    add_warning(run, warnings.new("measured_at_prompt", { reason = tostring(reason) }))
  elseif snapshot and #snapshot.reloaded > 0 then
    add_warning(run, warnings.new("loaded_anew", { modules = table.concat(snapshot.reloaded, ", ") }))
  end
  if #expressions == 1 and run.benchmarks[1].error then
    error(run.benchmarks[1].error, 0)
  end
  sort_as_typed(run, expressions)
  add_shortcuts(run)
  return run
end

return M
