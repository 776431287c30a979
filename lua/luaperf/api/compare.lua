--- perf.compare: measures two versions side by side, applies the gate and writes the result.
local check = require "luaperf.agent.check"
local comparing = require "luaperf.compare"
local output = require "luaperf.report.output"
local runs = require "luaperf.api.run"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"
local thresholds = require "luaperf.results.gate.thresholds"

local M = {}

local STRING = check.of_type("string")

M.RULES = tables.merge(
  runs.MEASURING_RULES,
  setting_rules.GATE_OPTIONS,
  setting_rules.GATE_RULES,
  { base = STRING, head = STRING }
)

---@param paths? string|string[]
---@param options luaperf.CompareOptions
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten The run, if only writing it failed.
function M.compare(paths, options)
  options = check.fields(options, M.RULES, "compare: options")
  check.value(options.base, STRING, "compare: options: 'base'")
  check.value(paths or {}, check.strings, "compare: paths")
  thresholds.check(options)
  output.refuse_to_overwrite_code(options.output, tables.as_list(paths))
  return output.deliver(options, function(observer)
    return comparing.run(tables.as_list(paths), options, observer)
  end)
end

return M
