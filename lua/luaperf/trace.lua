--- The public module luaperf.trace. It records zones, instants, counters and async spans in the program that
--- requires it, and keeps them outside the Lua heap.
---
--- The recording calls are plain functions, because a method costs twice as much. They go to the
--- installed tracer, and do nothing while there is none or it is disabled. A `category` and a table of
--- `args` may follow wherever they are shown, and either may be left out.
local check = require "luaperf.agent.check"
local compiled_zones = require "luaperf.agent.compiled_zones"
local core = require "luaperf.agent.core"
local tool = require "luaperf.agent.tool"
local tracing = require "luaperf.agent.tracing"
local wrappers = require "luaperf.agent.zone_wrappers"

local recording = compiled_zones or tracing

---@class luaperf.trace
local M = {}

---@class luaperf.TraceEvent
---@field name string
---@field category string It is "lua" unless one was given.
---@field phase "X"|"I"|"C"|"b"|"e" Chrome's letter for a zone, an instant, a counter, or an async span's ends.
---@field time integer In nanoseconds, on the clock of perf.now().
---@field duration integer? Only a zone has one.
---@field thread integer The OS thread's id, or a number above 4194304 for a coroutine.
---@field id (integer|string)? Only an async span has one.
---@field args table? It also has a counter's `value`, a zone's counts, and `error`, `unclosed` or `unfinished`.

--- A tracer holds the recorded events. It also has the recording calls as methods, for a library that
--- keeps a tracer of its own.
---@class luaperf.Tracer
---@field install fun(self: luaperf.Tracer): luaperf.Tracer? Installs it process-wide; returns the previous one.
---@field enable fun(self: luaperf.Tracer)
---@field disable fun(self: luaperf.Tracer) Stops recording, and ends the zones that are open.
---@field enabled fun(self: luaperf.Tracer): boolean
---@field clear fun(self: luaperf.Tracer)
---@field dropped fun(self: luaperf.Tracer): integer Returns how many events were not kept.
--- Writes a stream if the path ends in .despiker, and otherwise Chrome Trace JSON.
---@field write fun(self: luaperf.Tracer, path: string): boolean?, string?, integer?
---@field json fun(self: luaperf.Tracer): string
---@field close fun(self: luaperf.Tracer) Disables and uninstalls it.
---@field [string] function
local Tracer = tracing.methods

for name, method in pairs(recording.methods) do
  Tracer[name] = method
end

Tracer.call = wrappers.call_method()

--- Returns the events so far, in the order of time. A zone comes before those inside it.
---@return luaperf.TraceEvent[]
function Tracer:events()
  local events = tracing.snapshot(self)
  -- The snapshot has a zone after those inside it. So at equal times zones go first, in reverse.
  local tie_break = {}
  for i, event in ipairs(events) do
    tie_break[event] = event.duration and -i or i
  end
  table.sort(events, function(a, b)
    if a.time ~= b.time then
      return a.time < b.time
    end
    return tie_break[a] < tie_break[b]
  end)
  return events
end

--- Returns the counters that were asked for and cannot be counted, each with the reason.
---@return table<string, string>
function Tracer:missing()
  local text = tracing.missing(self)
  return text == "{}" and {} or tool.call("luaperf.util.json", "decode", text)
end

--- Resolving the names of events takes the tool's modules, so only a tracer with `counters` loads them.
---@param names string|string[]
local function gauges_for(names)
  return tool.recall("luaperf.counters.gauges", "for_events", names)
end

--- Returns the command of `luaperf view` with some flags, or nil and the reason why it cannot run.
---@type luaperf.ViewCommand
local function view_command(flags)
  local has_answered, answer = pcall(tool.call, "luaperf.web.viewer.server", "why_unavailable")
  if not has_answered or answer then
    return nil, answer
  end
  return tool.command("luaperf.cli", ("exit({ 'view', %q, %q })"):format(flags[1], flags[2]))
end

--- Makes a tracer, which starts disabled.
---@param options? luaperf.TracerOptions
---@return luaperf.Tracer
function M.new(options)
  -- This work is left out of any lua.* counts that are running.
  local settings = core.unmetered(require("luaperf.agent.tracer_options").resolve, options, gauges_for)
  return tracing.new(settings)
end

--- Makes a sender, which streams frames to a viewer once it is started. A frame is the zone for one turn of
--- a program's main loop.
---@param tracers luaperf.Tracer|luaperf.Tracer[]
---@param options? luaperf.SenderOptions
---@return luaperf.Sender
function M.sender(tracers, options)
  return require("luaperf.agent.sender").new(tracers, options, view_command)
end

--- Returns the installed tracer, if there is one.
---@type fun(): luaperf.Tracer?
M.installed = tracing.installed

--- Uninstalls the installed tracer, and returns it.
---@type fun(): luaperf.Tracer?
M.uninstall = tracing.uninstall

--- Begins a zone, which `leave` ends.
---@type fun(name: string, category?: string|table, args?: table)
M.enter = recording.enter

--- Ends the zone of the running coroutine's last `enter`.
---@type fun()
M.leave = recording.leave

--- Begins a zone. Keep the result in a `<close>` variable, and the zone ends on return and on error.
--- It raises before Lua 5.4.
---@type fun(name: string, category?: string|table, args?: table): any
M.zone = tracing.zone

--- Calls `fn(...)` in a zone, and returns its results. `fn` may yield.
---@type fun(name: string, fn: function, ...: any): ...: any
M.call = wrappers.call()

--- Marks a moment.
---@type fun(name: string, category?: string|table, args?: table)
M.instant = recording.instant

--- Records a number, which viewers plot over time.
---@type fun(name: string, value: number, category?: string)
M.counter = recording.counter

--- Begins a span. It is known by its name and id, and may end in another coroutine or thread.
---@type fun(name: string, id: integer|string, category?: string|table, args?: table)
M.async_begin = recording.async_begin

--- Ends the span with this name and id.
---@type fun(name: string, id: integer|string, category?: string|table, args?: table)
M.async_end = recording.async_end

-- The set of the functions that `instrument` has made.
local is_wrapper = setmetatable({}, { __mode = "k" })

--- Makes each call of a module's functions a zone, named "prefix.key". Doing it twice changes nothing.
---@generic T: table
---@param module T It is changed in place.
---@param prefix? string
---@return T module
function M.instrument(module, prefix)
  check.value(module, check.of_type("table"), "instrument: the module")
  check.value(prefix or "", check.of_type("string"), "instrument: the prefix")
  prefix = prefix or ""
  -- A dot is added unless the prefix is empty or ends in a separator.
  if prefix:find("[^.:/]$") then
    prefix = prefix .. "."
  end
  for key, fn in next, module do
    local is_named_function = type(key) == "string" and type(fn) == "function"
    if is_named_function and not key:find("^__") and not is_wrapper[fn] then
      local wrapper = wrappers.for_field(prefix .. key, key, fn)
      is_wrapper[wrapper] = true
      module[key] = wrapper
    end
  end
  return module
end

return M
