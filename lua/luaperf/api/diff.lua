--- perf.diff: judges two stored runs, applies the gate and writes the result.
local check = require "luaperf.util.check"
local diff = require "luaperf.results.diff"
local load = require "luaperf.results.load"
local output = require "luaperf.api.output"
local rules = require "luaperf.api.rules"
local tables = require "luaperf.util.tables"
local thresholds = require "luaperf.results.gate.thresholds"

local M = {}

M.RULES = tables.merge(output.RULES, rules.GATE, { force = check.of_type("boolean") })

---@param base string
---@param head string
---@param options? luaperf.DiffOptions
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten The run, if only writing it failed.
function M.diff(base, head, options)
  options = check.fields(options, M.RULES, "diff: options")
  check.value(base, check.of_type("string"), "diff: base")
  check.value(head, check.of_type("string"), "diff: head")
  thresholds.check(options)
  output.refuse_to_overwrite(options.output, { base, head })
  return output.deliver(options, function()
    return diff.runs(load.run(base), load.run(head), { base, head }, options)
  end)
end

return M
