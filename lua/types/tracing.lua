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
--- Writes the trace however the process ends; see csrc/trace/write_at_exit.h.
---@field write_at_exit fun(tracer: luaperf.Tracer, path: string): boolean?, string?
--- Returns whether the given or the installed tracer would record a zone now. One that is too deep is
--- counted as dropped.
---@field can_record fun(tracer?: luaperf.Tracer): boolean
---@field [string] function

--- Counts a script. Each function gets `counters` as its argument.
---@class luaperf.ScriptObserver
---@field counters luaperf.Counters|luaperf.Recorder
---@field start function It is called just before the script. If it returns a message, the script does not run.
---@field stop function It is called when the script returns, raises or calls os.exit.
---@field report function It is called after `stop`.

--- Runs a script in a new Lua state. Only runtime/script.lua calls it, and explains it. `setup` is Lua code that
--- may return a luaperf.ScriptObserver, and `chunk` is the compiled script.
---@param script { setup: string, chunk: string, argv: string[], interpreter: string, [string]: any }
---@return boolean finished
---@return boolean interrupted
function core.run_script(script) end

--- Sets the tracer's bindings up in this Lua state. Only agent/tracing.lua calls it.
---@return luaperf.Tracing
function core.open_tracing() end
