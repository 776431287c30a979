--- Implements perf.counters, and opens the counters for perf.stat.
---
--- The words of this folder: A PMU is a unit that has counters. A hybrid CPU has several kinds of core, with a PMU
--- for each. A generic event has the same name on every machine, a raw event is given by the CPU's number for it,
--- and a vendor event by its name in the CPU's manual. A tracepoint is a named place in the kernel's code.
local check = require "luaperf.agent.check"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local open = require "luaperf.counters.open"
local scopes = require "luaperf.counters.scope"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.CounterOptions: luaperf.PerfOptions
---@field required boolean? If true, opening fails unless every event can be counted.
---@field backend "native"|"perf"? With "perf", an external `perf stat` does the counting.

M.BACKEND = check.one_of({ "native", "perf" })

local RULES = tables.merge(scopes.RULES, {
  required = check.of_type("boolean"),
  backend = M.BACKEND,
  perf = check.of_type("string"),
  timeout = check.seconds,
})

local ENOENT = 2
local ENFILE = 23
local EMFILE = 24

--- The counters are opened at most this many times while new threads keep appearing.
local MAX_TRIES = 5
local THREADS_LEFT_OUT = "threads kept starting while the counters were opened, so some may be left out"

--- Returns whether a scope has every thread that a process has now.
---@param scope luaperf.Scope
---@param pid integer
---@return boolean
local function has_all_threads(scope, pid)
  local threads = scopes.threads(pid)
  return #tables.common(threads, tables.column(scope.places, "pid")) == #threads
end

--- Opens the kernel's counters. A thread that starts later inherits them, but one that starts while
--- they are being opened may get only some. In that case they are all opened again.
---@param wanted luaperf.Event[]
---@param options luaperf.CounterOptions
---@param tries_left integer
---@return luaperf.Counters?
---@return luaperf.Layout|string layout The layout, or the message if there are no counters.
---@return integer? errno
local function open_native(wanted, options, tries_left)
  local scope, message, errno = scopes.of(options)
  if not scope then
    return nil, message, errno
  end
  local counters, layout, first_errno = open.some(wanted, scope)
  if options.pid and not has_all_threads(scope, options.pid) then
    if tries_left > 1 then
      counters:close()
      return open_native(wanted, options, tries_left - 1)
    end
    for _, event in ipairs(wanted) do
      layout.notes[event.name] = THREADS_LEFT_OUT
    end
  end
  return counters, layout, first_errno
end

--- Starts an external perf. What perf could count is known only when it ends, so with `required`
--- the events are first tried on the kernel.
---@param wanted luaperf.Event[]
---@param options luaperf.CounterOptions
---@return table? counters
---@return luaperf.Layout|string layout The layout, or the message if there are no counters.
---@return integer? errno
local function open_with_perf(wanted, options)
  if options.pid and options.cpus then
    errors.fail("counters: options: the perf backend takes 'pid' or 'cpus', not both")
  end
  local scope, message, errno = scopes.of(options)
  if not scope then
    return nil, message, errno
  end
  local counters, layout, perf_errno = require("luaperf.counters.external").open(wanted, options, scope)
  if counters and options.required then
    local _ <close>, trial = open.some(wanted, tables.merge(scope, { own = false }))
    for _, event in ipairs(wanted) do
      -- A name that luaperf does not know is left for perf to judge.
      if not event.unknown then
        layout.missing[event.name] = trial.missing[event.name]
      end
    end
  end
  return counters, layout, perf_errno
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
  local missing_count = #text.keys(layout.missing)
  local none_works = missing_count == #layout.events
  local out_of_descriptors = errno == EMFILE or errno == ENFILE
  if missing_count > 0 and (need_all or none_works or out_of_descriptors) then
    counters:close()
    local reasons = require("luaperf.util.grid").by_reason(layout.missing)
    return nil, "cannot count " .. table.concat(reasons, "; "), errno or ENOENT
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
  -- The Lua VM cannot be counted from outside its process.
  local defaults = (options.pid or options.cpus) and events.KERNEL_DEFAULTS or events.DEFAULTS
  -- `required` applies only to events that the caller named.
  local need_all = names and options.required
  if options.backend == "perf" then
    return M.require_events(need_all, open_with_perf(events.parse(names or defaults, true), options))
  end
  return M.require_events(need_all, open_native(events.parse(names or defaults), options, MAX_TRIES))
end

--- Implements perf.counters. Returns a handle that is stopped, or nil, a message and an errno.
---@param names? string|string[]
---@param options? luaperf.CounterOptions
---@return luaperf.Counters?
---@return string? message
---@return integer? errno
function M.counters(names, options)
  local counters, message, errno = M.open(names, check.fields(options, RULES, "counters: options"))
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
  local counters = open.some(events.parse(names or events.DEFAULTS))
  return counters
end

return M
