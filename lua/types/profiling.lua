---@meta
--- Declares the sampler of the agent's C module for the type checker. Only agent/profiler.lua uses it.

---@class luaperf.AgentCore
local core = {}

--- The samples of one stack, or those of one `kind` that have no stack.
---@class luaperf.SampleSum
---@field weight integer The nanoseconds or bytes that the samples stand for.
---@field samples integer
---@field waiting boolean Whether the thread was off the CPU.
---@field frames? integer[] Places in `functions`, outermost first.
---@field line? integer Where the innermost Lua function was.
---@field kind? "lost"|"unknown"|"outside" There was no room; it could not be read; it was all left out.

--- The fields from `clock` on are only in the modes cpu and wall. The last two are totals over the rounds.
---@class luaperf.Samples
---@field method "signal"|"hook"
---@field functions { kind: string, chunk: string?, line: integer?, last_line: integer? }[]
---@field sums luaperf.SampleSum[]
---@field clock "perf"|"timer"
---@field tick_ns integer The length of the kernel's tick.
---@field cpu_ns integer
---@field wall_ns integer

--- The methods that C gives a luaperf.Recorder.
---@class luaperf.StackSampler
--- Starts a round. `below` is a level of the stack, where 1 is the caller. That call and those outside it are
--- left out of each stack, and a sample with no other call is dropped.
---@field start fun(self: luaperf.StackSampler, options?: { below: integer? }): boolean?, string?, integer?
---@field stop fun(self: luaperf.StackSampler): boolean Ends the round, if there is one.
--- Calls a function in a round of its own, with only its own frames. It raises if the round cannot start.
---@field call fun(self: luaperf.StackSampler, fn: function, ...: any): ...: any
---@field settings fun(self: luaperf.StackSampler): luaperf.RecorderOptions
--- Ends the sampling for good. Returns the samples and Lua's registry, or nil, a message and an errno.
---@field collect fun(self: luaperf.StackSampler): luaperf.Samples?, any, integer?
--- Returns a function's place in the samples' `functions`, if it has one, and whether it is written in C.
---@field place_of fun(self: luaperf.StackSampler, fn: function): integer?, boolean
---@field close fun(self: luaperf.StackSampler)

--- Returns a stopped sampler of this Lua state.
---@param settings luaperf.RecorderOptions It must have `mode` and `rate`.
---@return luaperf.Recorder?
---@return string? message
---@return integer? errno
function core.sampler(settings) end
