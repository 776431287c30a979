--- perf.run and perf.bench: measuring, and then reporting.
local bench = require "luaperf.bench"
local check = require "luaperf.util.check"
local measuring = require "luaperf.bench.options"
local output = require "luaperf.report.output"
local progress = require "luaperf.report.progress"
local suite = require "luaperf.bench.suite"

local M = {}

---@class luaperf.RunOptions: luaperf.MeasureOptions, luaperf.OutputOptions
---@field filter (string|string[])? Only the cases whose name contains one of these texts or Lua patterns.
---@field target (string|string[])? Only these targets.
---@field backend "native"|"perf"? With "perf", an external `perf stat` counts the timed batches.
---@field progress boolean? Show progress on standard error.

M.RULES = check.merge(measuring.RULES, output.RULES, {
  filter = check.strings,
  target = check.strings,
  backend = require("luaperf.counters").BACKEND,
  progress = check.of_type("boolean"),
})

--- The cases that a run would measure.
---@param paths string|string[]|nil
---@param options luaperf.RunOptions
---@return luaperf.Case[]
function M.cases(paths, options)
  check.value(paths or {}, check.strings, "run: paths")
  local selection = { filter = options.filter, target = options.target, timeout = options.timeout }
  return suite.select(suite.load(suite.files(check.as_list(paths)), selection), selection)
end

--- Calls `measure` between checking the output and writing it.
---@param options luaperf.RunOptions|luaperf.DiffOptions
---@param measure fun(observer: luaperf.Observer?): luaperf.Run?, string?
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten What was measured, if only the writing failed.
function M.reported(options, measure)
  local done, message, errno = output.check(options)
  local run
  if done then
    local observer <close> = options.progress and progress.new() or nil
    run, message = measure(observer)
    done = run and output.printable(run) and true
  end
  if run then
    done, message, errno = output.write(run, options)
  end
  if not done then
    return nil, message, errno, run
  end
  return run
end

---@param paths? string|string[]
---@param options? luaperf.RunOptions
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten
function M.run(paths, options)
  options = check.fields(options, M.RULES, "run: options")
  local cases = M.cases(paths, options)
  local works, message, errno = bench.try_perf(bench.settle(cases, options))
  if not works then
    return nil, message, errno
  end
  return M.reported(options, function(observer)
    return bench.run(cases, options, observer)
  end)
end

---@param benchmark function|luaperf.Benchmark
---@param options? luaperf.MeasureOptions
---@return luaperf.Run
function M.bench(benchmark, options)
  if type(benchmark) == "function" then
    benchmark = { name = "function", run = benchmark }
  elseif type(benchmark) ~= "table" then
    check.fail("bench: the benchmark must be a function or a table, not %s", check.show(benchmark))
  end
  options = check.fields(options, measuring.RULES, "bench: options")
  return output.printable(bench.here(check.merge({ name = "benchmark" }, benchmark), options))
end

return M
