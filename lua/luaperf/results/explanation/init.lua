--- An explanation names the functions whose own cost changed between two versions of a case, and the line to
--- look at in each. Pure. It runs in the tool.
---
--- Both profiles are sums over the same number of calls, so their values can be subtracted.
local callees = require "luaperf.results.explanation.callees"
local changes = require "luaperf.results.explanation.changes"
local explained_lines = require "luaperf.results.explanation.lines"
local line_match = require "luaperf.profile.line_match"
local profiles = require "luaperf.profile"

local M = {}

--- A line of head that makes a call.
---@class luaperf.ExplainedCall
---@field source string
---@field line integer
---@field text string?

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
---@field reached_from luaperf.ExplainedCall? The call through which most of its growth comes.
---@field callee string? The C function that has most of the change.
---@field native_callees string[]? The native functions inside that which have most of the change, the outermost first.
---@field base number
---@field head number
---@field base_interpreted number? On LuaJIT, the part of `base` that ran in the interpreter.
---@field head_interpreted number?
---@field change number
---@field low number The interval of the change.
---@field high number

---@alias luaperf.ExplainedMetric "runtime"|"lua.bytes"|"lua.retained"

---@class luaperf.Explanation: luaperf.Identity
---@field metric luaperf.ExplainedMetric
---@field unit "ns"|"bytes"
---@field functions luaperf.ExplainedFunction[] Those that confidently changed, the worst first.
---@field jit luaperf.ExplainedPlace[]? On LuaJIT, the places that keep more or less code from being compiled.
---@field holders luaperf.Holder[]? For lua.retained, the paths that hold what head keeps of a call and base does not.
---@field mode luaperf.ProfileMode?
---@field processes integer? On each side.
---@field resolution number? A function could have changed by about this much without being named.
---@field longer_time number? If it ran out of time, a value of the option `time` that would give it much more.
---@field warnings string[]? Those of the two profiles.
---@field redacted boolean? The rule for source text has been applied to it.
---@field redaction luaperf.RedactedExplanation? What that rule would leave of it.
---@field error string? Why the case could not be profiled.

M.UNITS = { runtime = "ns", ["lua.bytes"] = "bytes", ["lua.retained"] = "bytes" }

--- The text of a line is cut to this many characters, since a minified file is one line.
local MAX_TEXT_CHARACTERS = 200

--- Returns a line of a source as an explanation has it.
---@param source_text string?
---@param line integer
---@return string?
function M.text_at(source_text, line)
  local code = profiles.source_line(source_text, line) or ""
  local first = code:find("[^ \t]") or 1
  local beyond = utf8.offset(code, MAX_TEXT_CHARACTERS + 1, first) or #code + 1
  return code:sub(first, beyond - 1):match("^.*[^ \t]")
end

--- Returns a change as it is stored and shown.
---@param base_side luaperf.ProfiledProcesses
---@param head_side luaperf.ProfiledProcesses
---@param change luaperf.CostChange
---@param lines luaperf.LineMatch[]
---@return luaperf.ExplainedFunction
local function describe(base_side, head_side, change, lines)
  local base = base_side.profile
  local head = head_side.profile
  local match = change.match
  local in_base = match.base and base.functions[match.base + 1]
  local fn = match.head and head.functions[match.head + 1] or in_base --[[@as luaperf.ProfileFunction]]
  local row = {
    name = fn.name,
    kind = fn.kind,
    source = fn.source,
    line = fn.line,
    status = match.status,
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
    row.callee, row.native_callees = callees.of_change(base, head, match)
  end
  local hottest = explained_lines.hottest(base_side, head_side, change, lines)
  if hottest then
    row.hottest_line = hottest.line
    row.hottest_text = M.text_at((change.head > 0 and head or base).sources[hottest.source], hottest.line)
    row.hottest_source = hottest.source ~= fn.source and hottest.source or nil
  end
  local has_grown = fn.kind == "lua" and change.change > 0
  local call = has_grown and explained_lines.reached_from(base_side, head_side, match, lines)
  if call then
    local text = M.text_at(head.sources[call.source], call.line)
    row.reached_from = { source = call.source, line = call.line, text = text }
  end
  return row
end

--- Returns the part of a function's own cost per call that LuaJIT interpreted, or nil if the profile does not tell.
---@param side luaperf.ProfiledProcesses
---@param place integer?
---@param cost number
---@return number?
local function interpreted_part(side, place, cost)
  local interpreted = place and side.profile.functions[place + 1].interpreted
  local own = 0
  for _, process in ipairs(side.processes) do
    own = own + (process.own[place] and process.own[place].value or 0)
  end
  return interpreted and own > 0 and cost * math.min(interpreted / own, 1) or nil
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
  local lines = estimate.sure[1] and line_match.lines(base.profile, head.profile, matches) or {}
  local functions = {}
  for i, change in ipairs(estimate.sure) do
    functions[i] = describe(base, head, change, lines)
    functions[i].base_interpreted = interpreted_part(base, change.match.base, change.base)
    functions[i].head_interpreted = interpreted_part(head, change.match.head, change.head)
  end
  return functions, estimate
end

return M
