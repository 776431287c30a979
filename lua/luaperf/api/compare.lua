--- perf.compare and perf.diff: judging two versions, and then reporting.
local check = require "luaperf.util.check"
local errors = require "luaperf.util.errors"
local gates = require "luaperf.results.gate"
local output = require "luaperf.api.output"
local runs = require "luaperf.api.run"
local tables = require "luaperf.util.tables"

local M = {}

local STRING = check.of_type("string")

M.COMPARE_RULES = tables.merge(runs.SHARED_RULES, gates.RULES, { base = STRING, head = STRING })

M.DIFF_RULES = tables.merge(output.RULES, gates.RULES, { force = check.of_type("boolean") })

---@param options luaperf.GateOptions
local function check_gate(options)
  if options.metric and not options.fail_over then
    errors.fail("a metric is for the gate, which needs a threshold: add --fail-over, as in --fail-over 2%%")
  end
end

---@param paths? string|string[]
---@param options luaperf.CompareOptions
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten
function M.compare(paths, options)
  options = check.fields(options, M.COMPARE_RULES, "compare: options")
  check.value(options.base, STRING, "compare: options: 'base'")
  check.value(paths or {}, check.strings, "compare: paths")
  check_gate(options)
  return runs.reported(options, function(observer)
    return require("luaperf.bench.compare").run(tables.as_list(paths), options, observer)
  end)
end

---@param base string
---@param head string
---@param options? luaperf.DiffOptions
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten
function M.diff(base, head, options)
  options = check.fields(options, M.DIFF_RULES, "diff: options")
  check.value(base, STRING, "diff: base")
  check.value(head, STRING, "diff: head")
  check_gate(options)
  return runs.reported(options, function()
    local load = require("luaperf.results.load").run
    return require("luaperf.results.diff").runs(load(base), load(head), { base, head }, options)
  end)
end

return M
