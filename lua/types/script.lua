---@meta
--- Declares the C functions that run a script, for the type checker.

---@class luaperf.AgentCore
local agent = {}

--- What the agent does when a script starts and ends. Each function gets `subject`.
---@class luaperf.ScriptWatch
---@field subject any
---@field starting function? It is called before `start`.
---@field start function It is called just before the script. If its second result is a message, that is raised.
---@field stop function It is called once in each process, as soon as the script ends or the tool asks.
--- It is called after `stop`. Its second argument says whether the garbage may be collected.
---@field finish function?
---@field mark function? It is called like `finish` when the tool first asks, and the watch then goes on.
---@field interrupted function? It is called if an error ends the script after Ctrl-C.
---@field takes_heap boolean? Finishes before the stack unwinds, and at the first Ctrl-C. The registry then has a value
--- under "luaperf.main_chunk", which finishes when it is closed.
---@field is_in_host boolean? The script's caller is no interpreter.
---@field leaves_signals boolean? Ctrl-C and the other requests to end are left to the host.
---@field call_hook lightuserdata? The hook that gets every call and return.

--- Maps the arena, closes its descriptor, and returns the tool's task.
---@param descriptor integer
---@param tool_pid integer Only that process may ask for the result.
---@return luaperf.ScriptTask
function agent.join_arena(descriptor, tool_pid) end

--- Leaves a message for the tool in the arena.
---@param message luaperf.ScriptReport
function agent.post(message) end

--- Takes the interpreter's next call for that of the script.
---@param watch luaperf.ScriptWatch
function agent.watch_script(watch) end

---@class luaperf.Core
local core = {}

--- The tool's side of csrc/base/arena.h.
---@class luaperf.Arena
---@field withhold fun(self: luaperf.Arena) Keeps its descriptor from the children that start from now on.
---@field is_in_use fun(self: luaperf.Arena): boolean Returns whether any process of the script is left.
--- Returns the parts so far, whether there was no room for something, and whether the arena has its full size.
---@field parts fun(self: luaperf.Arena): { kind: string, process: integer, pid: integer }[], boolean, boolean
--- Returns the value of a message, or the luaperf.Samples of a store. Returns nothing if the store was overwritten,
--- and raises if a message is corrupt.
---@field read fun(self: luaperf.Arena, place: integer): any
--- Writes the trace of `options.process`, if it has events or `options.even_empty` is true. The model has the settings
--- of the script's tracer. csrc/trace/import.h describes the options `ran_until_now` and `labels`. Returns how many
--- events it has and how many frames were within the budget, or nil and a message.
---@field write_trace fun(self: luaperf.Arena, model: luaperf.Tracer, path: string, options: table): integer?, any
---@field close fun(self: luaperf.Arena)

--- Returns an arena and the descriptor that a child inherits, or nil and a message.
---@param name string It shows in /proc/PID/maps.
---@param task luaperf.ScriptTask
---@param bytes integer? By default, it is as large as the limits allow.
---@return luaperf.Arena?
---@return any
function core.arena(name, task, bytes) end

--- Blocks the signals that are meant for a script, and waits for one or for the end of a child.
---@param deadline_ns integer
---@return integer? signal
---@return boolean? from_keyboard
function core.take_signal(deadline_ns) end

--- Lets Ctrl-C reach this process again.
function core.release_interrupt() end

--- Asks a process of a script to finish.
---@param pid integer
function core.ask_for_result(pid) end
