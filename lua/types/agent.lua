---@meta luaperf.agent.core
--- Declares the agent's C module for the type checker, with counters.lua, profiling.lua and tracing.lua. The module
--- is private: only the methods of its handles reach users.
---
--- A deadline is a time of `now()`. When the system refuses a call, it returns nil, a message and an errno.
---@class luaperf.AgentCore
local core = {}

--- The text with which the running Lua names its release and its authors, if the program exports it.
---@type string?
core.LUA_IDENT = nil

--- Whether this Lua has another version than the tool's.
---@type boolean?
core.IS_FOREIGN = nil

-- This process

--- Returns the time on the monotonic clock.
---@return integer ns
function core.now() end

--- Returns the time since 1970.
---@return integer ns
function core.unix_now() end

--- Returns the time between two of the kernel's timer interrupts.
---@return integer ns
function core.tick_period() end

--- Sleeps until the deadline.
---@param deadline_ns integer
---@return boolean reached False if a signal came first.
function core.sleep_until(deadline_ns) end

--- Waits until a descriptor can be read.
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

--- Sets a variable of this process's environment. It is for luaperf's own processes only.
---@param name string
---@param value? string Without it, the variable is removed.
---@return boolean?, string?, integer?
function core.set_variable(name, value) end

--- Starts to log the files that this process and its descendants open, and returns in a fork. It is only for
--- a worker that is not timed. csrc/base/opens.h has the details.
---@return string? path Where this process can read the log.
---@return string?, integer?
function core.log_opens() end

--- Returns the number of the CPU that the calling thread is on.
---@return integer
function core.current_cpu() end

--- Keeps the calling thread on some CPUs until the result is closed. If it is never closed, that is for good.
---@param cpu integer
---@param ... integer More CPUs.
---@return userdata?, string?, integer?
function core.pin(cpu, ...) end

--- Returns the CPU time of the other threads, plus that of the children that were waited for.
---@return integer ns
function core.cpu_elsewhere() end

--- Returns whether this process has a child that has not been waited for.
---@return boolean
function core.has_children() end

--- Returns whether this process has more than one thread.
---@return boolean
function core.has_threads() end

--- Returns false if it is certain that no child has left a process behind, as a daemon does. It may read
--- all of /proc.
---@return boolean
function core.may_have_orphans() end

--- Installs a handler that records the signal and interrupts blocking calls, and cancels any pending
--- "interrupted". It is for luaperf's own processes only.
---@param signal integer
---@param raise? boolean Whether the signal also raises "interrupted" in the running coroutine. A second
--- signal raises it at every instruction, until a message handler calls this again or clears the hook.
---@return boolean?, string?, integer?
function core.catch_signal(signal, raise) end

--- Removes the hook of the running coroutine, such as one that an error left behind. It is for
--- luaperf's own processes only.
function core.clear_hook() end

--- Returns false if the collector has been stopped.
---@return boolean
function core.collects() end

--- Returns the last signal that was caught, if there was one.
---@param forget? boolean Whether later calls return nil until another signal comes.
---@return integer? signal
function core.caught_signal(forget) end

--- Arranges for the process group to be killed when the parent dies, if this process leads that group.
function core.end_group_with_parent() end

-- Text

--- Stands for JSON's null. It is the same value as cjson.null.
---@type lightuserdata
core.null = nil

--- Returns whether `a` sorts before `b` by bytes. Unlike `<`, it does not depend on the locale.
---@param a string
---@param b string
---@return boolean
function core.precedes(a, b) end

--- Returns a finite number in its shortest form, whatever the locale. A whole number has no decimal point.
---@param number number
---@return string
function core.number_text(number) end

--- Returns a file's text as UTF-8 without a byte order mark. A file that starts with the mark of UTF-16, as one
--- from PowerShell's ">" does, is converted.
---@param bytes string
---@return string?, string?, integer?
function core.file_text(bytes) end

-- Files

--- Returns what kind of file a path names, after following symbolic links.
---@param path string
---@return "file"|"directory"|"fifo"|"other"|nil
---@return string?, integer?
function core.file_kind(path) end

--- Returns the absolute path of an existing file, with symbolic links resolved.
---@param path string
---@return string?, string?, integer?
function core.real_path(path) end

---@param path string
---@return boolean
function core.is_executable(path) end

--- Returns the contents of a file or a pipe. Raises if descriptors have run out.
---@param path string
---@param limit integer A file with more bytes than this is refused with EFBIG.
---@return string?, string?, integer?
function core.read_file(path, limit) end

-- Processes

--- Forks this worker into a sibling with the same address layout, and returns in both processes. The
--- parent must then call `adopt`. csrc/base/sibling.h has the details.
---@param channel luaperf.Channel In the sibling, this becomes a new channel to the parent.
---@param directory string? The sibling's working directory.
function core.fork_sibling(channel, directory) end

--- The measurements of one run of a command. It also has the counts "task-clock", "page-faults" and
--- "context-switches", from the command's rusage.
---@class luaperf.CommandRun
---@field wall_ns integer
---@field system_ns integer The part of its CPU time that was in the kernel.
---@field voluntary_switches integer How often it left the CPU of its own accord. Its exit is one.
---@field peak_bytes integer The most memory that was resident.
---@field floor_bytes integer `peak_bytes` cannot read lower than this.
---@field output string The last 4096 bytes of standard output and standard error.
---@field left_running boolean Some process that the command started outlived it, and was killed.
---@field [string] integer

--- Runs a command once, and measures it.
---@param program string The file to execute.
---@param argv string[]
---@return luaperf.CommandRun?
---@return string how This is "exit" or "signal", or the message of a refusal.
---@return integer code
function core.run_command(program, argv) end

--- A socket between two processes that carries lists of values.
---@class luaperf.Channel
local Channel = {}

--- Sends nils, booleans, numbers, strings and tables of those, as one message.
---@param ... any The first value must not be nil.
---@return boolean?, string?, integer?
function Channel:send(...) end

--- Returns the values of the next message. It returns nil and "again" at the deadline or on a signal, and
--- nil and "closed" if the peer has gone.
---@param deadline_ns? integer
---@return any ...
function Channel:receive(deadline_ns) end

--- Reads from a peer that sends plain bytes. It returns "" if none came by the deadline, and nil at the end.
---@param deadline_ns? integer
---@return string? bytes
function Channel:read(deadline_ns) end

function Channel:close() end

--- Returns two channels that are connected to each other.
---@return luaperf.Channel? ours
---@return luaperf.Channel theirs After a refusal, this is the message.
---@return integer? errno
function core.channel_pair() end

--- Returns the channel that the parent passed to this process as descriptor 3.
---@return luaperf.Channel?, string?, integer?
function core.inherited_channel() end

--- Collects all garbage. Returns false in a finalizer, where that cannot be done.
---@return boolean
function core.collect_all() end

--- Reads the whole heap, and returns its holders in the form that profile/retained.lua reads.
---@param own_chunks string The names of luaperf's own chunks start with this.
---@param root_name string? The name of one more root, which is preferred to the others.
---@param root any
---@return string? holders
---@return string? message
function core.heap(own_chunks, root_name, root) end

--- Calls `fn(handle, ...)`, and closes the handle however that ends. A foreign Lua lacks this; see agent/closing.lua.
---@param handle any
---@param fn function
---@param ... any
---@return any ...
function core.with(handle, fn, ...) end

--- Returns the bytes that a channel would send for a value.
---@param value any
---@return string
function core.encode(value) end

-- Child processes

---@class luaperf.Process
local Process = {}

--- Waits for the process to end. Returns nothing at the deadline, or when a signal interrupts the wait.
---@param deadline_ns? integer
---@return "exit"|"signal"|nil how
---@return integer code The exit status, or the number of the signal.
function Process:wait(deadline_ns) end

---@param signal integer
function Process:signal(signal) end

---@return integer
function Process:pid() end

--- Kills the process if it still runs, and reaps it.
function Process:close() end

--- Says what a child gets as one of its descriptors. False means /dev/null, and nil means the parent's own.
---@alias luaperf.Stream false|integer|luaperf.Channel|nil

---@class luaperf.SpawnOptions
---@field stdin luaperf.Stream
---@field stdout luaperf.Stream
---@field stderr luaperf.Stream
---@field channel luaperf.Stream The child gets this as descriptor 3.
---@field own_group boolean? Whether the child leads a process group, which is killed when the child ends.
---@field directory string?
---@field environment string[]? Each item is "NAME=VALUE". The default is this process's.
---@field goes_on boolean? Whether the child outlives this process and its handle.

--- Starts a child process. Without `goes_on`, it is killed when the calling thread ends.
---@param argv string[]
---@param options luaperf.SpawnOptions
---@return luaperf.Process?, string?, integer?
function core.spawn(argv, options) end

return core
