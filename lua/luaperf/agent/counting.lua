--- Implements perf.counters, and opens the counters for perf.stat. The tool knows the events and has the words.
local agent_counters = require "luaperf.agent.counters"
local check = require "luaperf.agent.check"
local core = require "luaperf.agent.core"
local reading = require "luaperf.agent.reading"
local tool = require "luaperf.agent.tool"

local M = {}

local ENOENT = 2
local ENFILE = 23
local EMFILE = 24

--- The counters are opened at most this many times while new threads keep appearing.
local MAX_TRIES = 5
local THREADS_LEFT_OUT = "threads kept starting while the counters were opened, so some may be left out"

--- Opens the events that can be counted, and returns a handle that is stopped. The layout says why
--- the others cannot.
---@param events luaperf.Event[]
---@param scope? luaperf.Scope The default is the calling thread.
---@return luaperf.Counters
---@return luaperf.Layout
---@return integer? errno That of the first refusal.
function M.some(events, scope)
  local layout = { events = events }
  local counters, outcomes, user_reads = agent_counters.open(events, scope, reading.adopter(layout))
  layout.missing, layout.notes = tool.recall("luaperf.counters.outcomes", "explain", events, outcomes)
  layout.user_reads = user_reads
  local errno
  for _, opened in ipairs(outcomes) do
    errno = errno or opened.errno
  end
  return counters, layout, errno
end

--- Opens the kernel's counters. A thread that starts later inherits them, but one that starts while
--- they are being opened may get only some. In that case they are all opened again.
---@param events luaperf.Event[]
---@param options luaperf.CounterOptions
---@param tries_left integer
---@return luaperf.Counters?
---@return luaperf.Layout|string layout The layout, or the message if there are no counters.
---@return integer? errno
local function open_native(events, options, tries_left)
  -- Threads and CPUs come and go.
  local ask = (options.pid or options.cpus) and tool.call or tool.recall
  local scope, message, errno = ask("luaperf.counters.scope", "of", options, nil, core.pid())
  if not scope then
    return nil, message, errno
  end
  local counters, layout, first_errno = M.some(events, scope)
  if options.pid and not tool.call("luaperf.counters.scope", "has_all_threads", scope, options.pid) then
    if tries_left > 1 then
      counters:close()
      return open_native(events, options, tries_left - 1)
    end
    layout.notes = {}
    for _, event in ipairs(events) do
      layout.notes[event.name] = THREADS_LEFT_OUT
    end
  end
  return counters, layout, first_errno
end

--- Takes the results of opening counters, and turns them into a failure if too few events work.
--- Too few means that none works, that descriptors ran out, or that one fails and `need_all` is set.
---@param need_all boolean?
---@param counters luaperf.Counters? They are closed on a failure.
---@param layout luaperf.Layout|string
---@param errno integer?
---@return luaperf.Counters?
---@return any layout The layout, or the message if there are no counters.
---@return integer? errno
function M.require_events(need_all, counters, layout, errno)
  if not counters then
    return nil, layout, errno
  end
  local missing_count = 0
  for _ in pairs(layout.missing) do
    missing_count = missing_count + 1
  end
  local none_works = missing_count == #layout.events
  local out_of_descriptors = errno == EMFILE or errno == ENFILE
  if missing_count > 0 and (need_all or none_works or out_of_descriptors) then
    counters:close()
    return nil, tool.recall("luaperf.counters.outcomes", "refusal", layout.missing), errno or ENOENT
  end
  return counters, layout, nil
end

--- Works like perf.counters, but trusts its options and also returns the layout.
---@param names? string|string[]
---@param options luaperf.CounterOptions
---@return luaperf.Counters?
---@return any layout The layout, or the message if there are no counters.
---@return integer? errno
function M.open(names, options)
  local events = tool.recall("luaperf.counters", "events_for", names, options)
  -- `required` applies only to events that the caller named.
  local need_all = names and options.required
  if options.backend == "perf" then
    tool.refuse_if_foreign("the perf backend", "stat --backend perf -- COMMAND")
    return M.require_events(need_all, tool.call("luaperf.counters", "open_with_perf", events, options))
  end
  return M.require_events(need_all, open_native(events, options, MAX_TRIES))
end

--- Implements perf.counters. Returns a handle that is stopped, or nil, a message and an errno.
---@param names? string|string[]
---@param options? luaperf.CounterOptions
---@return luaperf.Counters?
---@return string? message
---@return integer? errno
function M.counters(names, options)
  local counters, message, errno = M.open(names, tool.recall("luaperf.counters", "checked", options))
  if not counters then
    return nil, message, errno
  end
  return counters
end

--- Opens counters for perf.stat. They are returned even if nothing can be counted, because perf.stat
--- calls its function in any case.
---@param fn function It is only checked here.
---@param names? string|string[]
---@return luaperf.Counters
function M.for_call(fn, names)
  local meta = getmetatable(fn)
  local is_callable_object = type(meta) == "table" and meta.__call
  if not is_callable_object then
    check.value(fn, check.of_type("function"), "stat: fn")
  end
  local counters = M.some(tool.recall("luaperf.counters", "events_for", names, {}))
  return counters
end

return M
