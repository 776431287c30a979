--- Finds, in the events of one LuaJIT's compiler, what kept which lines from being compiled. Pure. It runs in the tool.
local reasons = require "luaperf.profile.jit_reasons"
local tables = require "luaperf.util.tables"

local M = {}

--- A line that has kept code from being compiled.
---@class luaperf.JitCause
---@field at luaperf.JitPosition
---@field line integer The line to show for that.
---@field start luaperf.JitPosition Where the trace started.
---@field reason string
---@field callee string? The C function that the reason names.
---@field count integer How often it has ended a trace.

--- Some code that is not compiled, and why.
---@class luaperf.JitGap
---@field span luaperf.JitSpan
---@field causes luaperf.JitCause[]
---@field is_cut boolean? It is only the way out to a C function and back.
---@field is_whole "loop"|"function"|nil No trace starts at this loop or function. Otherwise only some paths lack one.

--- Returns the time that was interpreted on a line, in all processes.
---@alias luaperf.JitLineTime fun(position: luaperf.JitPosition): number

---@class luaperf.JitCauseSearch
---@field events luaperf.JitEvents
---@field time_at luaperf.JitLineTime
---@field roots table<string, luaperf.JitStart> The loops and functions that have no trace, by their positions.
---@field known table<luaperf.JitStart, luaperf.JitCause[]>
local Search = {}
Search.__index = Search

---@param position luaperf.JitPosition
---@return string
local function key_of(position)
  return position.pc .. ":" .. position.fn
end

---@param start luaperf.JitStart
---@return boolean
local function has_failed(start)
  return start.outcome == "aborted" or start.outcome == "given up"
end

---@param start luaperf.JitStart
---@return boolean
local function is_root(start)
  return start.kind == "loop" or start.kind == "function"
end

--- Returns the cause that an abort itself stands for, or nil if it is harmless.
---@param start luaperf.JitStart
---@param abort luaperf.JitAbort
---@return luaperf.JitCause?
---@return boolean? is_passing
function Search:own_cause(start, abort)
  local callee = abort.callee and self.events.callee_names[abort.callee]
  local reason = reasons.of_abort(abort, callee)
  -- A closure that no event has named is a cause only if it was seen to be made.
  if reason.is_harmless or (abort.count == 0 and self.time_at(abort) == 0) then
    return nil
  end
  local at = reason.is_of_trace and start or abort
  local line = abort.instruction and abort.closure_line or at.line
  local cause =
    { at = at, line = line, start = start, reason = reason.words, callee = callee, count = abort.count }
  return cause, reason.is_passing
end

--- Returns the cause for a start that was given up although none of its traces has failed.
---@param start luaperf.JitStart
---@return luaperf.JitCause
function Search:silent_cause(start)
  local words = is_root(start) and reasons.of_blacklisted(start.kind, self.events.is_partial)
  return {
    at = start,
    line = start.line,
    start = start,
    reason = words or reasons.TOO_MANY_BRANCHES,
    count = 1,
  }
end

--- Returns why a start has no trace. One that failed at a loop or a function without a trace has the causes of that.
---@param start luaperf.JitStart
---@return luaperf.JitCause[]
function Search:causes_of(start)
  if self.known[start] then
    return self.known[start]
  end
  -- Two starts may have failed at each other.
  self.known[start] = {}
  local lasting = {}
  local passing = {}
  local has_events = false
  for _, abort in ipairs(start.aborts) do
    has_events = has_events or abort.count > 0
    local other = abort.code and self.roots[key_of(abort)]
    local inherited = other and self:causes_of(other) or {}
    if inherited[1] then
      tables.append(lasting, inherited)
    elseif not abort.is_at_blacklisted then
      local cause, is_passing = self:own_cause(start, abort)
      tables.append(is_passing and passing or lasting, { cause })
    end
  end
  local causes = tables.distinct(lasting)
  if not causes[1] and start.outcome == "given up" then
    causes = has_events and passing or { self:silent_cause(start) }
  end
  self.known[start] = causes
  return causes
end

--- Returns the gaps of a start: its own code, that of the traces before it, and the functions in which it failed.
---@param start luaperf.JitStart
---@return luaperf.JitGap[]
function Search:gaps_of(start)
  local causes = start.outcome ~= "compiled" and start.outcome and self:causes_of(start) or {}
  local gaps = {}
  if causes[1] then
    for i, span in ipairs(start.spans) do
      gaps[i] = {
        span = span,
        causes = causes,
        is_whole = is_root(start) and has_failed(start) and start.kind or nil,
      }
    end
    for _, abort in ipairs(start.aborts) do
      gaps[#gaps + 1] = abort.fn ~= start.fn and { span = abort.span, causes = causes } or nil
    end
  end
  if start.kind == "sequel" then
    local callee = start.callee and self.events.callee_names[start.callee]
    local cut = {
      at = start,
      line = start.line,
      start = start,
      reason = reasons.of_cut(callee),
      callee = callee,
      count = 1,
    }
    local span = { fn = start.fn, first = start.line, last = start.line }
    table.insert(gaps, { span = span, causes = { cut }, is_cut = true })
  end
  return gaps
end

--- Returns the gaps in each function, by its key.
---@param events luaperf.JitEvents
---@param time_at luaperf.JitLineTime
---@return table<string, luaperf.JitGap[]>
function M.gaps(events, time_at)
  local search = setmetatable({ events = events, time_at = time_at, roots = {}, known = {} }, Search)
  for _, start in ipairs(events.starts) do
    if is_root(start) and has_failed(start) then
      search.roots[key_of(start)] = start
    end
  end
  local gaps = {}
  for _, start in ipairs(events.starts) do
    tables.append(gaps, search:gaps_of(start))
  end
  local _, by_function = tables.group(gaps, function(gap)
    return gap.span.fn
  end)
  return by_function
end

return M
