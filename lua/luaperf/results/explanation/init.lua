--- An explanation names the functions whose own cost changed between two versions of a case, and the line to
--- look at in each. Pure. It runs in the tool.
---
--- Both profiles are sums over the same number of calls, so their values can be subtracted.
local alignment = require "luaperf.profile.alignment"
local callees = require "luaperf.results.explanation.callees"
local changes = require "luaperf.results.explanation.changes"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"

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

--- The part of one line's cost that belongs to the function that is explained.
---@class luaperf.LineCost
---@field source string
---@field line integer
---@field value number

--- Returns the lines that have a function's own cost. The collector's lines are those that set it off.
---@param profile luaperf.ProfileData
---@param place integer? Nil if the profile lacks the function.
---@return luaperf.LineCost[]
local function lines_of(profile, place)
  local is_collector = place and profile.functions[place + 1].kind == "collector"
  local lines = {}
  for _, row in ipairs(profile.lines) do
    if is_collector or row["function"] == place then
      local in_collector = 0
      for _, callee in ipairs(row.callees or {}) do
        if profile.functions[callee["function"] + 1].kind == "collector" then
          in_collector = in_collector + callee.value
        end
      end
      local value = is_collector and in_collector or row.self - in_collector
      table.insert(lines, { source = row.source, line = row.line, value = value })
    end
  end
  return lines
end

--- Returns what base spent on the same line as each of head's. A line that is new or edited has nothing.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param base_function luaperf.ProfileFunction?
---@param base_lines luaperf.LineCost[]
---@return fun(cost: luaperf.LineCost): number
local function base_cost_finder(base, head, base_function, base_lines)
  local costs = {}
  for _, cost in ipairs(base_lines) do
    local key = cost.source .. ":" .. cost.line
    costs[key] = (costs[key] or 0) + cost.value
  end
  local alignments = {}
  return function(cost)
    local source = base_function and base_function.kind == "lua" and base_function.source or cost.source
    if not base.sources[source] or not head.sources[cost.source] then
      return 0
    elseif not alignments[cost.source] then
      local head_lines = alignment.lines(head.sources[cost.source])
      alignments[cost.source] = alignment.align(head_lines, alignment.lines(base.sources[source]))
    end
    local line = alignments[cost.source][cost.line]
    return line and costs[source .. ":" .. line] or 0
  end
end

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

--- Returns the line that costs most, or with `base_cost_of`, the one whose cost rose most.
---@param lines luaperf.LineCost[]
---@param base_cost_of (fun(cost: luaperf.LineCost): number)?
---@return luaperf.LineCost? hottest Nil if no line has a cost.
local function hottest_line(lines, base_cost_of)
  local with_cost = {}
  for _, cost in ipairs(lines) do
    if cost.value > 0 then
      table.insert(with_cost, cost)
    end
  end
  return tables.ranked(with_cost, function(cost)
    return cost.value - (base_cost_of and base_cost_of(cost) or 0)
  end)[1]
end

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
  local base_lines = lines_of(base, match.base)
  local head_lines = lines_of(head, match.head)
  -- The line that is shown for a function that got cheaper is head's, and may no longer make the call.
  if change.change > 0 or change.head == 0 then
    row.callee, row.native_callees = callees.of_change(base, head, match)
  end
  local base_cost_of = change.change > 0 and base_cost_finder(base, head, in_base, base_lines) or nil
  -- The line is head's, unless only base has a cost in the function.
  local in_head = change.head > 0
  local hottest = hottest_line(in_head and head_lines or base_lines, base_cost_of)
  if hottest then
    row.hottest_line = hottest.line
    row.hottest_text = M.text_at((in_head and head or base).sources[hottest.source], hottest.line)
    row.hottest_source = hottest.source ~= fn.source and hottest.source or nil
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
  local functions = {}
  for i, change in ipairs(estimate.sure) do
    functions[i] = describe(base.profile, head.profile, change)
    functions[i].base_interpreted = interpreted_part(base, change.match.base, change.base)
    functions[i].head_interpreted = interpreted_part(head, change.match.head, change.head)
  end
  return functions, estimate
end

return M
