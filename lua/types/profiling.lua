---@meta
--- Declares the sampler of the agent's C module for the type checker.

---@class luaperf.AgentCore
local core = {}

--- The samples of one stack, or those of one `kind` that have no stack.
---@class luaperf.SampleSum
---@field weight integer The nanoseconds or bytes that the samples stand for.
---@field samples integer
---@field waiting boolean Whether the thread was off the CPU. In the mode heap, whether a fork inherited the bytes.
---@field frames? integer[] Places in `functions`, outermost first.
---@field line? integer Where the innermost Lua function was.
---@field kind? "lost"|"unknown"|"outside" There was no room; it could not be read; it was all left out.

--- What one process has sampled, as it is in its store.
---@class luaperf.Samples
---@field mode luaperf.ProfileMode
---@field rate integer
---@field method "signal"|"hook"
---@field functions { kind: string, key: integer, chunk: string?, line: integer?, last_line: integer? }[]
---@field names table<integer, string> By the key of a function. Lua code adds these.
---@field sums luaperf.SampleSum[]
---@field clock ("perf"|"timer")? It and the next three are for the modes cpu and wall.
---@field tick_ns integer The length of the kernel's tick.
---@field cpu_ns integer The total over the rounds.
---@field wall_ns integer
---@field has_ended boolean Until then, the two totals are those at the last sample.
---@field was_collected boolean In the mode heap, whether the garbage was collected at the end.

---@class luaperf.Sampler
--- Starts a round. `below` is a level of the stack, where 1 is the caller. That call and those outside it are
--- left out of each stack, and a sample with no other call is dropped.
---@field start fun(self: luaperf.Sampler, options?: { below: integer? }): boolean?, string?, integer?
---@field stop fun(self: luaperf.Sampler): boolean Ends the round, if there is one.
--- Calls a function in a round of its own, with only its own frames. It raises if the round cannot start.
---@field call fun(self: luaperf.Sampler, fn: function, ...: any): ...: any
--- Ends the sampling for good. Returns Lua's registry, or nil, a message and an errno.
---@field finish fun(self: luaperf.Sampler, may_collect: boolean): table?, string?, integer?
---@field samples fun(self: luaperf.Sampler): luaperf.Samples
---@field key_of fun(self: luaperf.Sampler, fn: function): integer?, boolean As luaperf.FunctionKeyer.
---@field close fun(self: luaperf.Sampler)

--- Returns a stopped sampler of this Lua state.
---@param settings luaperf.SamplerOptions It must have `mode` and `rate`.
---@return luaperf.Sampler?
---@return string? message
---@return integer? errno
function core.sampler(settings) end
