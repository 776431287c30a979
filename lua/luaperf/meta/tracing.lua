---@meta
--- Declares the tracing functions of the C module, luaperf.core, for the type checker.

---@class luaperf.Core
local core = {}

--- Adds a luaperf.Zone to its track for each event from `at` on, while they are plain: see trace/plain.h.
---@param json string
---@param at integer
---@param count integer Of the events so far.
---@param track_of fun(pid: integer, tid: integer): luaperf.Track
---@return integer at
---@return integer count
---@return integer last_ns
function core.add_plain_zones(json, at, count, track_of) end

--- A stream on its way to a reader. Closing it sends the rest.
---@class luaperf.Feed
---@field update fun(self: luaperf.Feed): boolean?, string?, integer? False once the reader has gone.
---@field open fun(self: luaperf.Feed): boolean Whether the reader is still there.
---@field ending fun(self: luaperf.Feed): "exit"|"signal"|nil, integer Of the viewer, once it has ended.
---@field dropped fun(self: luaperf.Feed): integer Frames.
---@field close fun(self: luaperf.Feed)

--- The tracer's C side, with the recording calls of luaperf.trace and these.
---@class luaperf.Tracing
---@field new fun(options: table): luaperf.Tracer See TracerOptions in trace/tracer.h.
---@field methods table<string, function> Of a Tracer.
---@field snapshot fun(tracer: luaperf.Tracer): luaperf.TraceEvent[] In no order.
---@field missing fun(tracer: luaperf.Tracer): string As JSON.
---@field frame_of fun(tracer: luaperf.Tracer): string, integer Its frames' name and level.
---@field feed fun(tracers: luaperf.Tracer[], to: string|string[], options: table): luaperf.Feed?, string?, integer?
---@field write_at_exit fun(tracer: luaperf.Tracer, path: string): boolean?, string? See trace/write_at_exit.h.
---@field hook_calls fun(fn: function, ...: any) Calls `fn`, with a zone for each call of a Lua function.
---@field [string] function

---@return luaperf.Tracing
function core.open_tracing() end
