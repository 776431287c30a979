--- An explanation names the functions whose own cost changed between two versions of a case, and the line to
--- look at in each. Pure.
---
--- Both profiles are sums over the same number of calls, so their values can be subtracted.
local alignment = require "luaperf.profile.alignment"
local changes = require "luaperf.results.explanation.changes"
local profiles = require "luaperf.profile"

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

--- The text of a line is cut to this many characters, since a minified file is one line.
local MAX_TEXT_CHARACTERS = 200

--- A C function is named if it has more than this share of the function's change.
local CALLEE_SHARE = 0.5

--- The part of one line's cost that belongs to the function that is explained.
---@class luaperf.LineCost
---@field row luaperf.ProfileLine
---@field value number

---@class luaperf.HottestLine
---@field source string
---@field line integer
---@field text string?

--- Returns what a line spent in the collector.
---@param row luaperf.ProfileLine
---@param profile luaperf.ProfileData
---@return number
local function in_collector(row, profile)
  local value = 0
  for _, callee in ipairs(row.callees or {}) do
    if profile.functions[callee["function"] + 1].kind == "collector" then
      value = value + callee.value
    end
  end
  return value
end

--- Returns the own cost of each line of a function. The collector's lines are those that set it off.
---@param profile luaperf.ProfileData
---@param place integer?
---@return luaperf.LineCost[]
local function line_costs(profile, place)
  local is_collector = place and profile.functions[place + 1].kind == "collector"
  local costs = {}
  for _, row in ipairs(profile.lines) do
    if is_collector then
      table.insert(costs, { row = row, value = in_collector(row, profile) })
    elseif row["function"] == place then
      table.insert(costs, { row = row, value = row.self - in_collector(row, profile) })
    end
  end
  return costs
end

--- Returns what base spent on the same line as each of head's. A line that is new or edited has nothing.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param match luaperf.FunctionMatch
---@return fun(row: luaperf.ProfileLine): number
local function base_cost_finder(base, head, match)
  local costs = {}
  for _, cost in ipairs(line_costs(base, match.base)) do
    local key = cost.row.source .. ":" .. cost.row.line
    costs[key] = (costs[key] or 0) + cost.value
  end
  local base_function = match.base and base.functions[match.base + 1]
  local alignments = {}
  return function(row)
    local source = base_function and base_function.kind == "lua" and base_function.source or row.source
    if not base.sources[source] or not head.sources[row.source] then
      return 0
    elseif not alignments[row.source] then
      local head_lines = alignment.lines(head.sources[row.source])
      alignments[row.source] = alignment.align(head_lines, alignment.lines(base.sources[source]))
    end
    local line = alignments[row.source][row.line]
    return line and costs[source .. ":" .. line] or 0
  end
end

--- Returns a line of a source as an explanation has it.
---@param source_text string?
---@param line integer
---@return string?
function M.text_at(source_text, line)
  local text = profiles.source_line(source_text, line)
  if not text then
    return nil
  end
  local first = text:find("[^ \t]") or 1
  local beyond = utf8.offset(text, MAX_TEXT_CHARACTERS + 1, first) or #text + 1
  return text:sub(first, beyond - 1):match("^.*[^ \t]")
end

--- Returns the line whose cost rose most or, if the function got cheaper, the one that now costs most. It is a
--- line of head, unless only base has a cost in the function.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param change luaperf.CostChange
---@return luaperf.HottestLine? hottest Nil if the function has no lines.
local function hottest_line(base, head, change)
  local in_head = change.head > 0
  local profile = in_head and head or base
  local base_cost_of = change.change > 0 and base_cost_finder(base, head, change.match)
  local hottest
  local most = -math.huge
  for _, cost in ipairs(line_costs(profile, in_head and change.match.head or change.match.base)) do
    local value = cost.value
    if value > 0 and base_cost_of then
      value = value - base_cost_of(cost.row)
    end
    if cost.value > 0 and value > most then
      hottest = cost.row
      most = value
    end
  end
  if not hottest then
    return nil
  end
  local text = M.text_at(profile.sources[hottest.source], hottest.line)
  return { source = hottest.source, line = hottest.line, text = text }
end

--- Returns a function's own cost, and what each C function had of it, by name.
---@param profile luaperf.ProfileData
---@param place integer?
---@return number own
---@return table<string, number> by_callee
local function callee_costs(profile, place)
  local own = 0
  local by_callee = {}
  for _, row in ipairs(profile.lines) do
    if row["function"] == place then
      own = own + row.self - in_collector(row, profile)
      for _, callee in ipairs(row.callees or {}) do
        local fn = profile.functions[callee["function"] + 1]
        if fn.kind == "c" then
          by_callee[fn.name] = (by_callee[fn.name] or 0) + callee.value
        end
      end
    end
  end
  return own, by_callee
end

--- Returns the name of the C function that has most of a function's change, if there is one.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param match luaperf.FunctionMatch
---@return string?
local function main_callee(base, head, match)
  local base_own, base_callees = callee_costs(base, match.base)
  local head_own, head_callees = callee_costs(head, match.head)
  if base_own == head_own then
    return nil
  end
  local found
  local most = CALLEE_SHARE
  for name in pairs(head_own > base_own and head_callees or base_callees) do
    local share = ((head_callees[name] or 0) - (base_callees[name] or 0)) / (head_own - base_own)
    if share > most then
      found = name
      most = share
    end
  end
  return found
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
  -- The line that is shown for a function that got cheaper is head's, and may no longer make the call.
  if change.change > 0 or change.head == 0 then
    row.callee = main_callee(base, head, match)
  end
  local hottest = hottest_line(base, head, change)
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
