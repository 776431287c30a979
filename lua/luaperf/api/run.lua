--- perf.run and perf.bench: measuring, and then reporting.
local bench = require "luaperf.bench"
local check = require "luaperf.util.check"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.store.filing"
local measuring = require "luaperf.worker.setting_rules"
local output = require "luaperf.api.output"
local progress = require "luaperf.api.progress"
local sessions = require "luaperf.bench.session"
local suite = require "luaperf.bench.suite"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.RunOptions: luaperf.MeasureOptions, luaperf.OutputOptions, luaperf.FilingOptions
---@field filter (string|string[])? Only the cases whose name contains one of these texts or Lua patterns.
---@field target (string|string[])? Only these targets.
---@field group (string|string[])? These groups, instead of "default".
---@field shard string? "K/N": the Kth of N parts of the cases.
---@field rev string? A git revision to measure, instead of the working tree.
---@field build string? A shell command, run once before all.
---@field path (string|string[])? More directories in which `require` looks first.
---@field skip_existing boolean? Measure only what the store lacks.
---@field backend "native"|"perf"? With "perf", an external `perf stat` counts the timed batches.
---@field progress boolean? Show progress on standard error.
---@field project table? Set by the command alone: the settings of .luaperf.lua, which a spec may override.

--- What `compare` takes too.
M.SHARED_RULES = tables.merge(measuring.RULES, output.RULES, {
  filter = check.strings,
  target = check.strings,
  group = check.strings,
  build = check.of_type("string"),
  path = check.strings,
  progress = check.of_type("boolean"),
})

M.RULES = tables.merge(M.SHARED_RULES, filing.RULES, {
  backend = require("luaperf.counters").BACKEND,
  rev = check.of_type("string"),
  shard = { "K/N with K from 1 to N, such as 2/4", suite.parse_shard },
  skip_existing = check.of_type("boolean"),
})

--- The cases that a run would measure.
---@param paths string|string[]|nil
---@param options luaperf.RunOptions
---@return luaperf.Case[]? cases
---@return string? message Why the build failed.
function M.cases(paths, options)
  local session <close> = sessions.open(paths, options)
  return session:prepare()
end

--- Calls `measure` between checking the output and writing it.
---@param options luaperf.RunOptions|luaperf.DiffOptions|luaperf.MergeOptions
---@param measure fun(observer: luaperf.Observer?): luaperf.Run?, string?, integer?
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten What was measured, if only the writing failed.
function M.reported(options, measure)
  local done, message, errno = output.check(options)
  local run
  if done then
    local observer <close> = options.progress and progress.new() or nil
    run, message, errno = measure(observer)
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
  local unsent
  local run, message, errno, unwritten = M.reported(options, function(observer)
    local session <close> = sessions.open(paths, options)
    local measured, why, code = session:measure(observer)
    unsent = measured and session:file(measured)
    return measured, why, code
  end)
  if run and unsent then
    return nil, unsent, nil, run
  end
  return run, message and message .. (unsent and "\n" .. unsent or ""), errno, unwritten
end

---@param benchmark function|luaperf.Benchmark
---@param options? luaperf.MeasureOptions
---@return luaperf.Run
function M.bench(benchmark, options)
  if type(benchmark) == "function" then
    benchmark = { name = "function", run = benchmark }
  elseif type(benchmark) ~= "table" then
    errors.fail("bench: the benchmark must be a function or a table, not %s", check.show(benchmark))
  end
  options = check.fields(options, measuring.RULES, "bench: options")
  return output.printable(bench.here(tables.merge({ name = "benchmark" }, benchmark), options))
end

return M
