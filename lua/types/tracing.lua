---@meta
--- Declares the tracing functions of the agent's C module for the type checker.

---@class luaperf.AgentCore
local core = {}

--- A sender's connection to its reader.
---@class luaperf.Connection
--- Sends what is new. Returns false once the reader has gone.
---@field update fun(self: luaperf.Connection): boolean?, string?, integer?
---@field is_open fun(self: luaperf.Connection): boolean Returns whether the reader is still there.
--- Returns how the viewer ended, or nothing if there is none or it still runs.
---@field ending fun(self: luaperf.Connection): "exit"|"signal"|nil, integer
---@field dropped fun(self: luaperf.Connection): integer Returns how many frames were left out.
---@field close fun(self: luaperf.Connection) Sends the rest, and closes it.

--- The tracer's C side. It has the recording calls of luaperf.trace, and these fields.
---@class luaperf.Tracing
---@field new fun(settings: luaperf.TracerSettings): luaperf.Tracer
---@field methods table<string, function> The methods of every luaperf.Tracer.
--- Returns the events unsorted. A zone comes after those inside it.
---@field snapshot fun(tracer: luaperf.Tracer): luaperf.TraceEvent[]
---@field missing fun(tracer: luaperf.Tracer): string Returns the JSON that the tracer's settings had.
---@field frame_of fun(tracer: luaperf.Tracer): string, integer Returns the name and level of its frames.
--- Connects to a path, or to a viewer's command. The options are `name`, `level` and `for_despiker`.
---@field connect fun(tracers: luaperf.Tracer[], to: string|string[], options: table): luaperf.Connection?, string?, integer?
---@field prepare_calls fun(): lightuserdata Returns the hook that records each call of a script.
---@field key_of luaperf.FunctionKeyer It knows the functions that the hook has seen.
--- Returns whether the given or the installed tracer would record a zone now. One that is too deep is
--- counted as dropped.
---@field can_record fun(tracer?: luaperf.Tracer): boolean
--- Before Lua 5.4, this begins a wrapper's zone, and returns its depth if it is recorded. A nil tracer is the installed one.
---@field open_call fun(tracer: luaperf.Tracer?, name: string): integer?
--- Ends that zone, and returns its further arguments.
---@field close_call (fun(tracer: luaperf.Tracer?, depth: integer, ...: any): ...: any)?
---@field close_caught_call fun(tracer: luaperf.Tracer?, depth: integer, succeeded: boolean) Ends it after a pcall.
---@field addresses fun(): table<string, lightuserdata>? On LuaJIT, returns what agent/compiled_zones.lua needs.
---@field set_compiler_switch fun(switch: fun(on: boolean)) The switch is called when the VM's gauges start or stop.
---@field add_compiler_time fun(ns: integer) Adds to the gauge `compiler-time`.
---@field cpu_time fun(): integer Returns the CPU time of the calling thread, in ns.
---@field [string] function

--- Sets the tracer's bindings up in this Lua state. Only agent/tracing.lua calls it.
---@return luaperf.Tracing
function core.open_tracing() end
