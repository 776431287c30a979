--- luaperf.trace: zones, instants, counters and async spans, recorded outside the Lua heap.
---
--- The recording calls are plain functions, because a method costs twice as much. They go to the
--- installed tracer, and do nothing while there is none or it is disabled. A `category` and a table of
--- `args` may follow wherever they are shown, and either may be left out.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local tracing = require "luaperf.trace.native"

---@class luaperf.trace
local M = {}

---@class luaperf.TraceEvent
---@field name string
---@field category string "lua" unless one was given.
---@field phase "X"|"I"|"C"|"b"|"e" A zone, an instant, a counter, and the ends of an async span.
---@field time integer In the ns of perf.now().
---@field duration integer? Of a zone.
---@field thread integer The OS thread's id, or a number above 4194304 for a coroutine.
---@field id (integer|string)? Of an async span.
---@field args table? Also a counter's `value`, a zone's counters, and `error`, `unclosed` or `unfinished`.

--- It also has the recording calls as methods, for a library that keeps a tracer of its own.
---@class luaperf.Tracer
---@field install fun(self: luaperf.Tracer): luaperf.Tracer? For the whole process. Returns the one before.
---@field enable fun(self: luaperf.Tracer)
---@field disable fun(self: luaperf.Tracer) Ends the zones that are open.
---@field enabled fun(self: luaperf.Tracer): boolean
---@field clear fun(self: luaperf.Tracer)
---@field dropped fun(self: luaperf.Tracer): integer Events that were not kept.
---@field write fun(self: luaperf.Tracer, path: string): boolean?, string?, integer? A .despiker is a stream, else JSON.
---@field json fun(self: luaperf.Tracer): string
---@field close fun(self: luaperf.Tracer) Disables and uninstalls it.
---@field [string] function
local Tracer = tracing.methods

--- A snapshot, in the order of time; a zone comes before those inside it.
---@return luaperf.TraceEvent[]
function Tracer:events()
  local events, place = tracing.snapshot(self), {}
  for i, event in ipairs(events) do
    place[event] = event.duration and -i or i
  end
  table.sort(events, function(a, b)
    if a.time ~= b.time then
      return a.time < b.time
    end
    return place[a] < place[b]
  end)
  return events
end

--- The counters that it was asked for and cannot take, each with the reason.
---@return table<string, string>
function Tracer:missing()
  return require("luaperf.util.json").decode(tracing.missing(self))
end

--- Makes a tracer, disabled.
---@param options? luaperf.TracerOptions
---@return luaperf.Tracer
function M.new(options)
  return tracing.new(core.unmetered(require("luaperf.trace.options").settle, options))
end

--- Makes a sender, which streams frames to a viewer once it is started.
---@param tracers luaperf.Tracer|luaperf.Tracer[]
---@param options? luaperf.SenderOptions
---@return luaperf.Sender
function M.sender(tracers, options)
  return require("luaperf.trace.sender").new(tracers, options)
end

---@type fun(): luaperf.Tracer?
M.installed = tracing.installed

--- Returns the one that was installed.
---@type fun(): luaperf.Tracer?
M.uninstall = tracing.uninstall

---@type fun(name: string, category?: string|table, args?: table)
M.enter = tracing.enter

--- Ends the running coroutine's last `enter`.
---@type fun()
M.leave = tracing.leave

--- For a `<close>` variable: the zone ends on return and on error.
---@type fun(name: string, category?: string|table, args?: table): any
M.zone = tracing.zone

--- Calls `fn(...)` in a zone, and returns its results. `fn` may yield.
---@type fun(name: string, fn: function, ...: any): ...: any
M.call = tracing.call

---@type fun(name: string, category?: string|table, args?: table)
M.instant = tracing.instant

---@type fun(name: string, value: number, category?: string)
M.counter = tracing.counter

--- A span is known by its name and id, and may end in another coroutine or thread.
---@type fun(name: string, id: integer|string, category?: string|table, args?: table)
M.async_begin = tracing.async_begin

---@type fun(name: string, id: integer|string, category?: string|table, args?: table)
M.async_end = tracing.async_end

local wrappers = setmetatable({}, { __mode = "k" })

--- Makes each call of a module's functions a zone, named "prefix.key". Doing it twice changes nothing.
---@generic T: table
---@param module T Changed in place.
---@param prefix? string
---@return T module
function M.instrument(module, prefix)
  check.value(module, check.of_type("table"), "instrument: the module")
  check.value(prefix or "", check.of_type("string"), "instrument: the prefix")
  local call, start = tracing.call, (prefix or ""):gsub("[^.:/]$", "%0.")
  for key, fn in next, module do
    if type(key) == "string" and type(fn) == "function" and not wrappers[fn] and not key:find("^__") then
      local name = start .. key
      local function wrapper(...)
        return call(name, fn, ...)
      end
      wrappers[wrapper], module[key] = true, wrapper
    end
  end
  return module
end

return M
