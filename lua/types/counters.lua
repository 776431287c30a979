---@meta
--- Declares the counting and timing functions of the agent's C module for the type checker.

---@class luaperf.AgentCore
local core = {}

--- Counts a list of events. It is closed by `close`, `finish`, a `<close>` variable or the collector.
---@class luaperf.Counters
local Counters = {}

--- Starts counting. The counts add up over rounds of start and stop.
---@return boolean?, string?, integer?
function Counters:start() end

---@return boolean?, string?, integer?
function Counters:stop() end

--- Sets the counts to zero, whether or not the counters are running.
---@return boolean?, string?, integer?
function Counters:reset() end

--- Returns the counts since the last reset.
---@param into? table A table to refill. From its second use on, reading allocates nothing.
---@return luaperf.Reading?, string?, integer?
function Counters:read(into) end

--- Stops, reads and closes.
---@param into? table
---@return luaperf.Reading?, string?, integer?
function Counters:finish(into) end

function Counters:close() end

--- Returns a handle with an empty slot for each name.
---@param names string[]
---@param make_reading fun(into: table?): luaperf.Reading Turns a table into a Reading for this handle.
---@return luaperf.Counters
function core.counters(names, make_reading) end

--- Says where the count of a slot comes from.
---@param counters luaperf.Counters
---@param slot integer
---@param source string The name of a lua.* event, "switches" (getrusage), "kernel" or "none".
function core.counters_source(counters, slot, source) end

--- Opens a kernel counter that adds into a slot.
---@param counters luaperf.Counters
---@param slot integer
---@param request table Has the fields of CounterRequest in csrc/counter/set.h, and of perf_event_attr.
---@param group? integer The group to join. By default, the counter leads a new group.
---@return integer? group
---@return string message
---@return integer errno
function core.counters_add(counters, slot, request, group) end

--- Closes the groups from `first` on.
---@param counters luaperf.Counters
---@param first integer
function core.counters_drop(counters, first) end

--- Switches to reading in user space where that works. Reset the counters afterwards.
---@param counters luaperf.Counters
---@return integer groups How many groups it works for.
function core.counters_map(counters) end

--- Reads and resets with one sample, so that nothing falls in between.
---@param counters luaperf.Counters
---@param into? table
---@return luaperf.Reading?, string?, integer?
function core.counters_lap(counters, into) end

--- Starts the counters, calls `fn` and stops them. An error in `fn` leaves the counters running.
---@param counters luaperf.Counters
---@param fn function
---@param ... any
---@return any ...
function core.counters_call(counters, fn, ...) end

--- Calls `fn`, and leaves what it does out of the lua.* counts.
---@param fn function
---@param ... any
---@return any ...
function core.unmetered(fn, ...) end

--- Times `calls` calls of `run(state)`, or of `run(prepare(state))` with prepare left out.
---@param counters luaperf.Counters They must be running.
---@param calls integer
---@param run function
---@param state any
---@param prepare function?
---@param counts table<string, integer> This gets the count of each event.
---@param coverage table<string, number> For each event that was counted only part of the time, this gets that share.
---@param perf? luaperf.PerfStat This is switched on while the calls are timed.
---@return any result The result of the last call.
---@return integer wall_ns
---@return integer preempted_ns The part of `wall_ns` in which the thread was kept off the CPU.
---@return integer busy_ns How long the batch took, including `prepare` but not preemption.
---@return integer handovers The calls that seem to have given the CPU to another task themselves.
---@return integer waited_ns The part of `wall_ns` in which the thread was off the CPU of its own accord.
function core.time_batch(counters, calls, run, state, prepare, counts, coverage, perf) end

--- The steps of core.time_batch, for a loop in Lua. Each window of a batch is between an `open` and a `close`.
---@class luaperf.BatchSteps
---@field begin fun(counters: luaperf.Counters, has_prepare: boolean)
---@field open fun(perf: luaperf.PerfStat?)
---@field close fun(perf: luaperf.PerfStat?, calls: integer)
--- Returns the results of core.time_batch, without the first.
---@field finish fun(counts: table, coverage: table): integer, integer, integer, integer, integer

---@return luaperf.BatchSteps
function core.batch_steps() end

--- Leaves all that happens out of the lua.* counts, or ends that.
---@param is_paused boolean
function core.pause_meter(is_paused) end

--- An external `perf stat`. After a failure, its functions return nil, what went wrong, an errno and what
--- perf printed.
---@class luaperf.PerfStat
local PerfStat = {}

--- Switches perf's counters on or off, and waits until it has done so.
---@param on boolean
---@return boolean?, string, integer, string
function PerfStat:switch(on) end

--- Ends perf, and returns what it printed.
---@return string? output
---@return string, integer, string
function PerfStat:finish() end

function PerfStat:close() end

--- Starts perf with its counters off.
---@param argv string[] A `perf stat` command that is controlled through the FIFOs "ctl" and "ack".
---@param timeout_ns integer How long perf gets for each answer.
---@return luaperf.PerfStat?, string, integer, string
function core.perf_stat(argv, timeout_ns) end
