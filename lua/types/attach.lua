---@meta
--- Declares sampling from outside, which is in the tool's C module, for the type checker.

---@class luaperf.Core
local core = {}

---@class luaperf.AttachSettings
---@field pid integer For this process's own, it becomes the parent of its descendants' orphans.
---@field rate integer Samples a second.
---@field children boolean? Samples the descendants too.
---@field spares_root boolean? Samples only the descendants.
---@field only_commands boolean? Of those, samples only the commands that it runs with core.run_command.
---@field waits boolean? Samples waiting threads too, for the mode wall.
---@field native boolean?
---@field keeps_last boolean? Keeps each thread's last stack, with a line for every frame.

--- One program under one root directory. Its processes share their functions.
---@class luaperf.Origin
---@field program string The path of its file, as it sees that.
---@field lua string? The Lua that has been seen to run in it, such as "Lua 5.4".
---@field root integer? A descriptor of its root directory, unless that is this process's. The session owns it.
---@field start_ticks integer When its first process started, in clock ticks since the boot.
---@field started_ns integer The Unix time at which its first process started, rounded down to a hundredth of a second.
---@field directory string? A working directory that it had, as this process names that. Lua code adds it and the next.
---@field first_directory string? The one that it started in, as it names that itself.
---@field has_run_traces boolean Whether a sample fell in code that LuaJIT compiled.
---@field lacks_collector boolean Whether its collector cannot be told from other code.

---@class luaperf.AttachedProcess
---@field pid integer
---@field origin integer? Its place among the origins. It is absent while the process may not be read.
---@field states integer[] The addresses of the Lua states that samples have shown.

---@class luaperf.AttachedThread
---@field pid integer
---@field tid integer
---@field name string
---@field waiting boolean
---@field stopped boolean Whether a signal or a debugger has stopped it.
---@field has_missed boolean Whether it has stood still for a read that gave no stack.
---@field frames { place: integer, line: integer? }[]? Its last stack, outermost first, as places in `functions`.

--- What is known besides the samples. The times are totals over the rounds.
---@class luaperf.AttachFacts
---@field sums string What all the samples so far add up to. It is only for a later call of `samples`.
---@field cpu_ns integer
---@field system_ns integer The part of that in the kernel, to within a tick of the clock for each process.
---@field delay_ns integer Time in which threads that run Lua were ready to run, in the mode wall.
---@field unproven_ns integer The weight of the samples during which the thread may have moved.
---@field unregistered integer How many samples could not be read for lack of the registers.
---@field sees_kernel boolean Whether time in the kernel is sampled.
---@field refusal string? Why a process or a thread could not be followed.
---@field is_forbidden boolean? Whether that is a lack of permission.
---@field perf_refusal string? Why perf events are not used.

---@class luaperf.AttachSession
---@field start fun(self: luaperf.AttachSession) Begins a round. Samples between rounds are dropped.
---@field stop fun(self: luaperf.AttachSession)
---@field finish fun(self: luaperf.AttachSession) Ends the sampling for good. All else can still be called.
--- Given the `sums` of earlier facts, it returns only the samples since then. The facts are always totals.
---@field samples fun(self: luaperf.AttachSession, sums: string?): luaperf.Samples, luaperf.AttachFacts
---@field processes fun(self: luaperf.AttachSession): luaperf.AttachedProcess[] Those that have not ended.
---@field threads fun(self: luaperf.AttachSession): luaperf.AttachedThread[]
---@field origins fun(self: luaperf.AttachSession): luaperf.Origin[]
---@field inspect fun(self: luaperf.AttachSession, pid: integer, origin: integer): luaperf.Inspector
--- Raises this process's limit on descriptors until the session is closed. Only a session of this process's own
--- descendants has not done so already, since they would inherit the limit.
---@field allow_many_threads fun(self: luaperf.AttachSession)
---@field close fun(self: luaperf.AttachSession)

--- A function of another process. Only a C function has `code`.
---@alias luaperf.ForeignFunction { key: integer?, code: integer?, object: integer? }

---@alias luaperf.ForeignFields table<string, integer|luaperf.ForeignFunction>

--- Reads a process while it runs. A table is given by its address.
---@class luaperf.Inspector
---@field registry fun(self: luaperf.Inspector, state: integer): integer? It must come before the next two.
--- Returns the fields that have a name and hold a table or a function, and how many fields were looked at.
---@field fields fun(self: luaperf.Inspector, table: integer, limit: integer): luaperf.ForeignFields, integer
--- Returns the keys of the C functions that a function of the standard library may return.
---@field returned_by fun(self: luaperf.Inspector, fn: luaperf.ForeignFunction): integer[]
---@field find_lua fun(self: luaperf.Inspector): string? Searches the memory for a Lua state, and returns its kind.
---@field has_lua_code fun(self: luaperf.Inspector): boolean Whether one of the process's programs and libraries is a Lua.
---@field close fun(self: luaperf.Inspector)

--- Returns a session that samples another process.
---@param settings luaperf.AttachSettings
---@return luaperf.AttachSession?
---@return string? message
---@return integer? errno
function core.attach(settings) end

--- Reaps the children that have ended, up to one that is left for its handle. Returns whether any child is left.
---@param spared_pid integer
---@return boolean
function core.reap_orphans(spared_pid) end
