--- An explanation names the functions whose own cost changed between two versions of a case. Pure.
local changes = require "luaperf.results.explanation.changes"
local lines = require "luaperf.results.explanation.lines"

local M = {}

--- The costs are per call of the benchmark. `name`, `source` and `line` are head's, unless only base has them.
---@class luaperf.ExplainedFunction
---@field name string
---@field kind luaperf.FunctionKind
---@field source string
---@field line integer
---@field status "same"|"new"|"gone"|"renamed"
---@field base_name string? The name that a renamed function had.
---@field hottest_line integer?
---@field hottest_source string? The source of that line, if it is not `source`.
---@field hottest_text string?
---@field callee string? The C function that has most of the change.
---@field base number
---@field head number
---@field change number
---@field low number The interval of the change.
---@field high number

---@class luaperf.Explanation
---@field benchmark_name string
---@field target string
---@field metric "runtime"|"lua.bytes"
---@field unit "ns"|"bytes"
---@field functions luaperf.ExplainedFunction[] Those that confidently changed, the worst first.
---@field mode luaperf.ProfileMode?
---@field processes integer? On each side.
---@field resolution number? A function could have changed by about this much without being named.
---@field warnings string[]? Those of the two profiles.
---@field redacted boolean? The rule for source text has been applied to it.
---@field redaction luaperf.RedactedExplanation? What that rule would leave of it.
---@field error string? Why the case could not be profiled.

M.UNITS = { runtime = "ns", ["lua.bytes"] = "bytes" }

--- Returns a change as it is stored and shown.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param change luaperf.CostChange
---@return luaperf.ExplainedFunction
local function describe(base, head, change)
  local match = change.match
  local in_base = match.base and base.functions[match.base + 1]
  local fn = match.head and head.functions[match.head + 1] or in_base --[[@as luaperf.ProfileFunction]]
  local row = {
    name = fn.name,
    kind = fn.kind,
    source = fn.source,
    line = fn.line,
    -- Only the text of a Lua function can show that a version lacks it.
    status = fn.kind == "lua" and match.status or "same",
    base = change.base,
    head = change.head,
    change = change.change,
    low = change.change - change.margin,
    high = change.change + change.margin,
  }
  if in_base and row.status == "renamed" then
    row.base_name = in_base.name
  end
  -- The line that is shown for a function that got cheaper is head's, and may no longer make the call.
  if change.change > 0 or change.head == 0 then
    row.callee = lines.callee(base, head, match)
  end
  local hottest = lines.hottest(base, head, change)
  if hottest then
    row.hottest_line = hottest.line
    row.hottest_text = hottest.text
    if hottest.source ~= fn.source then
      row.hottest_source = hottest.source
    end
  end
  return row
end

--- Returns the functions whose own cost confidently changed. The arguments are those of changes.estimate.
---@param base luaperf.ProfiledProcesses
---@param head luaperf.ProfiledProcesses
---@param matches luaperf.FunctionMatch[]
---@param sum number
---@param risk number
---@return luaperf.ExplainedFunction[] functions
---@return luaperf.CostChanges estimate
function M.functions(base, head, matches, sum, risk)
  local estimate = changes.estimate(base, head, matches, sum, risk)
  local functions = {}
  for i, change in ipairs(estimate.sure) do
    functions[i] = describe(base.profile, head.profile, change)
  end
  return functions, estimate
end

return M
