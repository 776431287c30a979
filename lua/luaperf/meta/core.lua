---@meta luaperf.core
--- The C module. It is private: only the methods of luaperf.Counters reach users.
--- Deadlines are in the nanoseconds of now(). A refusal is nil, a message and an errno.
---@class luaperf.Core
local core = {}

--- See emit/format_version.h.
---@type integer
core.FORMAT_VERSION = nil

-- This process

---@return integer ns On the monotonic clock.
function core.now() end

---@return integer ns Since 1970.
function core.unix_now() end

---@param deadline_ns integer
---@return boolean reached False if a signal came first.
function core.sleep_until(deadline_ns) end

---@param fd integer
---@param deadline_ns integer
---@return boolean readable False at the deadline, or on a signal.
function core.wait_readable(fd, deadline_ns) end

---@return integer
function core.pid() end

--- Changes the working directory of the whole process. It is for luaperf's own command only: the
--- library must leave the directory of its host alone.
---@param path string
---@return boolean?, string?, integer?
function core.change_directory(path) end

---@return integer
function core.current_cpu() end

--- Keeps the calling thread on one CPU: for good, or until the result is closed.
---@param cpu integer
---@return userdata?, string?, integer?
function core.pin(cpu) end

---@return integer ns CPU time of the other threads, and of children that were waited for.
function core.cpu_elsewhere() end

---@param fd integer
---@return integer? columns Nil unless it is a terminal.
function core.terminal_columns(fd) end

--- For luaperf's own processes only.
---@param signal integer
---@param raise? boolean Also raise "interrupted" in the main coroutine.
---@return boolean?, string?, integer?
function core.catch_signal(signal, raise) end

--- Removes the hook of the running coroutine, such as one that an error left behind. It is for
--- luaperf's own processes only.
function core.clear_hook() end

---@param forget? boolean
---@return integer? signal
function core.caught_signal(forget) end

--- Has readline give the terminal its modes back.
---@param path string Of a loaded C module that is linked with readline.
function core.restore_terminal(path) end

--- For the leader of a process group: the group is killed when the parent dies.
function core.end_group_with_parent() end

-- Text

--- JSON's null; the same value as cjson.null.
---@type lightuserdata
core.null = nil

--- Strict JSON with sorted keys. An empty table is a list, unless its metatable has `__jsonobject`.
---@param value any
---@param pretty? boolean
---@return string
function core.json(value, pretty) end

--- The pretty form and a newline, a piece at a time.
---@param to string|integer A file to replace, or a descriptor.
---@param value any
---@return boolean?, string?, integer?
function core.write_json(to, value) end

--- Makes integers of a decoded row's whole numbers, but for its runtime.
---@param row any
---@param keys table<string, true> Gains the row's.
---@return boolean usual It has only finite numbers and nulls, and strings as `run` and `side`.
function core.normalize_row(row, keys) end

---@param ... string|number|boolean|nil
---@return string record As in RFC 4180, with its CRLF.
function core.csv(...) end

---@param bytes string
---@return string text With U+FFFD for each byte that is not UTF-8.
function core.utf8(bytes) end

---@param text string
---@return integer columns On a terminal.
function core.width(text) end

---@param a string
---@param b string
---@return boolean before By bytes.
function core.precedes(a, b) end

---@param bytes string
---@return string digest 16 hex digits.
function core.digest(bytes) end

--- Sorts tables in place by their integer fields; "-key" puts the greatest first. It is stable.
---@param list table[]
---@param ... string Up to three keys.
function core.sort_by(list, ...) end

-- Files

---@param path string
---@return string[]? names In no order.
---@return string?, integer?
function core.list_directory(path) end

---@param path string
---@return "file"|"directory"|"fifo"|"other"|nil
---@return string?, integer?
function core.file_kind(path) end

---@param path string
---@return string?, string?, integer?
function core.real_path(path) end

---@param path string
---@return boolean
function core.is_executable(path) end

---@param path string
---@param limit integer More bytes are EFBIG.
---@return string?, string?, integer?
function core.read_file(path, limit) end

---@param a integer A descriptor.
---@param b integer
---@return boolean
function core.same_file(a, b) end

--- It is fine if it exists.
---@param path string
---@return boolean?, string?, integer?
function core.make_directory(path) end

--- Readers see the old contents or the new, never a part.
---@param path string
---@param bytes string
---@return boolean?, string?, integer?
function core.replace_file(path, bytes) end

---@param path string
---@return boolean?, string?, integer?
function core.check_replaceable(path) end

--- Writes every byte, with no SIGPIPE.
---@param fd integer
---@param bytes string
---@return boolean?, string?, integer?
function core.write(fd, bytes) end

---@class luaperf.Input
---@field read fun(self: luaperf.Input, deadline_ns: integer): string?, string? Empty if none came; nil at the end.
---@field close fun(self: luaperf.Input)

---@param path? string By default, standard input.
---@return luaperf.Input?, string?, integer?
function core.input(path) end

--- Never blocks. Closing removes it.
---@class luaperf.Fifo
local Fifo = {}

---@param deadline_ns integer
---@return string bytes Empty if none came.
function Fifo:read(deadline_ns) end

---@param bytes string
---@return integer written Fewer when it is full.
function Fifo:write(bytes) end

function Fifo:close() end

--- Makes a FIFO with mode 0600, or takes over one that is there. Any other file is EEXIST.
---@param path string
---@return luaperf.Fifo?, string?, integer?
function core.fifo(path) end

-- Processes

---@class luaperf.Process
local Process = {}

---@param deadline_ns? integer
---@return "exit"|"signal"|nil how Nil at the deadline, or on a signal.
---@return integer code
function Process:wait(deadline_ns) end

---@param signal integer
function Process:signal(signal) end

---@return integer
function Process:pid() end

--- Kills it if it still runs, and reaps it.
function Process:close() end

--- False is /dev/null; nil is the parent's.
---@alias luaperf.Stream false|integer|luaperf.Channel|nil

---@class luaperf.SpawnOptions
---@field stdin luaperf.Stream
---@field stdout luaperf.Stream
---@field stderr luaperf.Stream
---@field channel luaperf.Stream Descriptor 3.
---@field own_group boolean? What it starts ends with it.
---@field directory string?

--- The child is killed when the calling thread ends.
---@param argv string[]
---@param options luaperf.SpawnOptions
---@return luaperf.Process?, string?, integer?
function core.spawn(argv, options) end

--- See os/twin.h.
---@param channel luaperf.Channel
---@param directory string?
function core.split(channel, directory) end

--- The twin that the channel's peer split off; nothing if it could not.
---@param channel luaperf.Channel
---@param deadline_ns integer
---@return luaperf.Channel?, luaperf.Process?
function core.adopt(channel, deadline_ns) end

--- See os/command.h. Also has "task-clock", "page-faults" and "context-switches", from its rusage.
---@class luaperf.CommandRun
---@field wall_ns integer
---@field peak_bytes integer
---@field floor_bytes integer
---@field output string
---@field [string] integer

---@param program string
---@param argv string[]
---@return luaperf.CommandRun?
---@return string how "exit" or "signal"; or the message.
---@return integer code
function core.run_command(program, argv) end

--- Starts a program that is on its own from then on.
---@param argv string[]
---@return boolean?, string?, integer?
function core.launch(argv) end

---@class luaperf.Channel
local Channel = {}

---@param ... any Plain data; the first is not nil.
---@return boolean?, string?, integer?
function Channel:send(...) end

---@param deadline_ns? integer
---@return any ... What was sent; or nil, and "again" or "closed".
function Channel:receive(deadline_ns) end

--- For a peer that sends plain bytes.
---@param deadline_ns? integer
---@return string? bytes Empty if none came; nil at the end.
function Channel:read(deadline_ns) end

function Channel:close() end

---@return luaperf.Channel? ours
---@return luaperf.Channel theirs Or the message.
function core.channel_pair() end

---@return luaperf.Channel?, string?, integer?
function core.inherited_channel() end

-- Counters

--- Closed by `close`, `finish`, a `<close>` variable or the collector.
---@class luaperf.Counters
local Counters = {}

--- Counts add up over rounds of start and stop.
---@return boolean?, string?, integer?
function Counters:start() end

---@return boolean?, string?, integer?
function Counters:stop() end

--- Sets the counts to zero, running or not.
---@return boolean?, string?, integer?
function Counters:reset() end

---@param into? table Refilled; from its second use on, without allocating.
---@return luaperf.Reading?, string?, integer?
function Counters:read(into) end

--- Stops, reads and closes.
---@param into? table
---@return luaperf.Reading?, string?, integer?
function Counters:finish(into) end

function Counters:close() end

--- A handle with an empty slot for each name.
---@param names string[]
---@param adopt fun(into: table?): luaperf.Reading
---@return luaperf.Counters
function core.counters(names, adopt) end

---@param counters luaperf.Counters
---@param slot integer
---@param source string The name of a lua.* event, "switches" (getrusage), "kernel" or "none".
function core.counters_source(counters, slot, source) end

--- Opens a kernel counter that adds into a slot.
---@param counters luaperf.Counters
---@param slot integer
---@param request table pid, cpu, times and user_read (see counter/set.h), and fields of perf_event_attr.
---@param group? integer To join; by default, a new one.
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
---@return integer groups
function core.counters_map(counters) end

--- Reads and resets with one sample, so that nothing falls in between.
---@param counters luaperf.Counters
---@param into? table
---@return luaperf.Reading?, string?, integer?
function core.counters_lap(counters, into) end

--- Starts, calls and stops. An error leaves the counters running.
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
---@param counters luaperf.Counters Running.
---@param calls integer
---@param run function
---@param state any
---@param prepare function?
---@param counts table<string, integer> Filled in.
---@param coverage table<string, number> Filled in with the shares below 1.
---@param perf? luaperf.PerfStat Is switched on for each window.
---@return any result Of the last call.
---@return integer wall_ns
---@return integer preempted_ns
---@return integer busy_ns
function core.time_batch(counters, calls, run, state, prepare, counts, coverage, perf) end

---@param name string
---@return luaperf.Encoding? encoding
---@return string? mode "u" or "k" if the name has one; or what is wrong with the name.
function core.vendor_encode(name) end

---@return table<string, string>? descriptions By name; nil without libpfm4.
function core.vendor_events() end

--- A failure here is nil, what happened, an errno and what perf printed.
---@class luaperf.PerfStat
local PerfStat = {}

---@param on boolean
---@return boolean?, string, integer, string
function PerfStat:switch(on) end

---@return string? output
---@return string, integer, string
function PerfStat:finish() end

function PerfStat:close() end

---@param argv string[] A `perf stat` that is controlled through the FIFOs "ctl" and "ack".
---@param timeout_ns integer For each answer.
---@return luaperf.PerfStat?, string, integer, string
function core.perf_stat(argv, timeout_ns) end

---@class luaperf.PerfRow
---@field event string
---@field absent string? "not supported" or "not counted"; or else it has the next three.
---@field value integer
---@field run_ns integer?
---@field share number

---@param output string Of `perf stat -x`, with tabs or commas.
---@return luaperf.PerfRow[]
function core.perf_rows(output) end

return core
