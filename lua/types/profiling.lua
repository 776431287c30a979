---@meta
--- Declares the sampler of the agent's C module for the type checker.

---@class luaperf.AgentCore
local core = {}

--- How LuaJIT runs a function. The last is interpreted too, while the compiler is turned off.
---@alias luaperf.Tier "interpreted"|"compiled"|"compiler off"

--- The samples of one stack, or those of one `kind` that have no stack.
---@class luaperf.SampleSum
---@field weight integer The nanoseconds or bytes that the samples stand for.
---@field samples integer
---@field waiting boolean Whether the thread was off the CPU. In the mode heap, whether a fork inherited the bytes.
---@field frames? integer[] Places in `functions`, outermost first.
---@field line? integer Where the innermost Lua function was.
---@field call_lines? integer[] Where each Lua function outside that one was, or 0. The outermost is first.
---@field vm? luaperf.Tier How LuaJIT ran that function, if that is known. It is for the modes cpu and wall.
---@field kind? "lost"|"unknown"|"outside" There was no room; it could not be read; it was all left out.

--- A function in a store.
---@class luaperf.SampledFunction
---@field kind "lua"|"c"|"require"|"native"|"collector"|"compiler"|"inlined"|"kernel"|"host"|"unknown"|"truncated"
---@field key integer
---@field origin integer? Its place among the `origins`.
---@field chunk string? This and the next four are for a Lua function.
---@field line integer?
---@field last_line integer?
---@field words string? Some names that its code has as constants, each with a space after it.
---@field directory string? The working directory when it was first seen, if its chunk has a relative path.
--- Of a Lua function's code, as in core.code_digests, or of a native function's file. With native frames, a C function
--- of another file than Lua's has that of its file.
---@field digest integer?
---@field module string? The one that is required.
---@field file string? This and `address` say where a native function is. The address is 0 if that is not known.
---@field address integer?

--- What one process has sampled, as it is in its store.
---@class luaperf.Samples
---@field mode luaperf.ProfileMode
---@field rate integer
---@field method luaperf.ProfileMethod
---@field release integer? It is the same for two Luas that compile alike. It is absent if that is not known.
---@field started_ns integer? Inside another version of Lua than the tool's, when its process started, since 1970.
---@field is_luajit boolean? From outside, it is true if any stack was of LuaJIT.
---@field functions luaperf.SampledFunction[]
---@field origins luaperf.Origin[]? This and `warnings` are for samples from outside. Lua code adds them.
---@field warnings luaperf.Warning[]?
---@field names table<integer, string> By the key of a function. Lua code adds these.
---@field jit_events luaperf.JitEvents? What kept LuaJIT from compiling. Lua code adds it, for the modes cpu and wall.
---@field sums luaperf.SampleSum[]
---@field clock ("perf"|"timer")? It and the next three are for the modes cpu and wall.
---@field tick_ns integer The length of the kernel's tick.
---@field cpu_ns integer The total over the rounds.
---@field wall_ns integer
---@field has_ended boolean Until then, the two totals are those at the last sample.
---@field was_collected boolean In the mode heap, whether the garbage was collected at the end.

---@class luaperf.Sampler
--- Starts a round. `below` is a level of the stack, where 1 is the caller. That call and those outside it are
--- left out of each stack, and a sample with no other call is dropped. With 0, so is each call that the caller makes
--- itself. `callee` is the only function that the innermost of those calls. It gets the cost of that one's compiled code.
---@field start fun(self: luaperf.Sampler, options?: { below: integer?, callee: function? }): boolean?, string?, integer?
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

--- Returns the digests of a Lua function's code and of all the functions that it defines, as a set, and this Lua's
--- `release`. Returns nothing if this Lua's layout is not known.
---@param fn function
---@return table<integer, true>?
---@return integer? release
function core.code_digests(fn) end
