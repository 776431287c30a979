--- perf.bench: measures a function or a benchmark in the calling process.
local check = require "luaperf.agent.check"
local errors = require "luaperf.util.errors"
local in_process = require "luaperf.measure.in_process"
local output = require "luaperf.report.output"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.BenchOptions: luaperf.MeasureOptions
---@field verbose boolean? The run prints with every figure, and not only the main ones.

local RULES = tables.merge(setting_rules.RULES, { verbose = output.RULES.verbose })
RULES.lua = nil

---@param benchmark function|luaperf.Benchmark
---@param options? luaperf.BenchOptions
---@return luaperf.Run
function M.bench(benchmark, options)
  if type(benchmark) == "function" then
    benchmark = { name = "function", run = benchmark }
  elseif type(benchmark) ~= "table" then
    errors.fail("bench: the benchmark must be a function or a table, not %s", check.show(benchmark))
  end
  options = check.fields(options, RULES, "bench: options")
  local named = tables.merge({ name = "benchmark" }, benchmark)
  return output.printable(in_process.run(named, options), options.verbose)
end

return M
