---@meta luaperf.core
--- Declares the C module, luaperf.core, for the type checker. The module is private: only the methods
--- of luaperf.Counters reach users. Its other functions are declared in counters.lua and tracing.lua.
---
--- A deadline is a time of `now()`. When the system refuses a call, it returns nil, a message and an errno.
---@class luaperf.Core
local core = {}

--- The version of the files that luaperf stores. It is defined in csrc/base/format_version.h.
---@type integer
core.FORMAT_VERSION = nil

--- The text with which the running Lua names its release and its authors, if the program exports it.
---@type string?
core.LUA_IDENT = nil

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

--- Returns the width of a terminal, or nil if the descriptor is not a terminal.
---@param fd integer
---@return integer? columns
function core.terminal_columns(fd) end

--- Installs a handler that records the signal and interrupts blocking calls. It is for luaperf's own
--- processes only.
---@param signal integer
---@param raise? boolean Whether the signal also raises "interrupted" in the running coroutine. A second
--- signal raises it at every instruction, until a message handler calls this again or clears the hook.
---@return boolean?, string?, integer?
function core.catch_signal(signal, raise) end

--- Removes the hook of the running coroutine, such as one that an error left behind. It is for
--- luaperf's own processes only.
function core.clear_hook() end

--- Returns the last signal that was caught, if there was one.
---@param forget? boolean Whether later calls return nil until another signal comes.
---@return integer? signal
function core.caught_signal(forget) end

--- Makes readline restore the modes of the terminal.
---@param path string The path of a loaded C module that is linked with readline.
function core.restore_terminal(path) end

--- Arranges for the process group to be killed when the parent dies, if this process leads that group.
function core.end_group_with_parent() end

-- Text

--- Stands for JSON's null. It is the same value as cjson.null.
---@type lightuserdata
core.null = nil

--- Returns strict JSON with sorted keys. An empty table is a list, unless its metatable has `__jsonobject`.
---@param value any
---@param pretty? boolean Whether to indent. A table that holds no table still takes one line.
---@return string
function core.json(value, pretty) end

--- Writes indented JSON and a newline, without holding all of the text in memory.
---@param to string|integer A file to replace, or a descriptor.
---@param value any
---@return boolean?, string?, integer?
function core.write_json(to, value) end

--- Turns the whole numbers of a decoded row into integers, except for its runtime.
---@param row any
---@param keys table<string, true> The keys of the row are added to this set.
---@return boolean valid Whether `run` and `side` are strings, and all else is a finite number or null.
function core.normalize_row(row, keys) end

--- Returns one CSV record as RFC 4180 defines it, ending in CRLF.
---@param ... string|number|boolean|nil
---@return string record
function core.csv(...) end

--- Replaces each byte that is not valid UTF-8 with U+FFFD.
---@param bytes string
---@return string text
function core.utf8(bytes) end

--- Returns the number of columns that the text takes on a terminal.
---@param text string
---@return integer columns
function core.width(text) end

--- Returns whether `a` sorts before `b` by bytes. Unlike `<`, it does not depend on the locale.
---@param a string
---@param b string
---@return boolean
function core.precedes(a, b) end

--- Returns a hash of 16 hexadecimal digits, which is the same in every release.
---@param bytes string
---@return string digest
function core.digest(bytes) end

--- Sorts a list of tables in place by their integer fields. The sort is stable.
---@param list table[]
---@param ... string Up to three keys. With "-" before a key, the greatest value comes first.
function core.sort_by(list, ...) end

--- Packs the zones from `first` to `last` as letters, for the viewer's page; see csrc/tool/packed_zones.c.
---@param zones luaperf.NestedZone[]
---@param first integer
---@param last integer
---@param track_ids table<luaperf.Track, integer>
---@param name_ids table<string, integer>
---@param previous_start_ns integer The first zone's start is given as its distance from this.
---@return string
function core.pack_zones(zones, first, last, track_ids, name_ids, previous_start_ns) end

-- Files

--- Returns the names in a directory, in no order, and without "." and "..".
---@param path string
---@return string[]? names
---@return string?, integer?
function core.list_directory(path) end

--- Returns what kind of file a path names, after following symbolic links.
---@param path string
---@return "file"|"directory"|"fifo"|"other"|nil
---@return string?, integer?
function core.file_kind(path) end

--- Returns the permission bits of a file's mode. It follows links.
---@param path string
---@return integer? bits
---@return string? message
---@return integer? errno
function core.file_permissions(path) end

--- What the kernel knows of a file. Its times are those of `unix_now`, and may lag by one `tick_period`.
---@class luaperf.FileStatus
---@field kind "file"|"directory"|"link"|"fifo"|"other"
---@field identity string Its device and its inode.
---@field size integer
---@field modified_ns integer When its contents were last written. A program can set this to any time.
---@field changed_ns integer When anything about it last changed. No program can set this.

--- Returns the status of a file, or of a symbolic link itself.
---@param path string
---@return luaperf.FileStatus?, string?, integer?
function core.file_status(path) end

--- Returns the text of a symbolic link.
---@param path string
---@return string?, string?, integer?
function core.read_link(path) end

--- Makes a symbolic link.
---@param target string
---@param path string
---@return boolean?, string?, integer?
function core.make_link(target, path) end

--- Returns the absolute path of an existing file, with symbolic links resolved.
---@param path string
---@return string?, string?, integer?
function core.real_path(path) end

---@param path string
---@return boolean
function core.is_executable(path) end

--- Returns the contents of a file or a pipe.
---@param path string
---@param limit integer A file with more bytes than this is refused with EFBIG.
---@return string?, string?, integer?
function core.read_file(path, limit) end

--- Returns whether two descriptors are open on the same file.
---@param a integer
---@param b integer
---@return boolean
function core.same_file(a, b) end

--- Makes a directory. It also succeeds if the path already exists.
---@param path string
---@return boolean?, string?, integer?
function core.make_directory(path) end

--- Replaces or creates a file, so that readers see the old contents or the new, and never a part.
---@param path string
---@param bytes string
---@return boolean?, string?, integer?
function core.replace_file(path, bytes) end

--- Returns true if `replace_file` can be expected to work. It changes nothing.
---@param path string
---@return boolean?, string?, integer?
function core.check_replaceable(path) end

--- Writes every byte to a descriptor. If the reader has gone, it returns EPIPE and raises no SIGPIPE.
---@param fd integer
---@param bytes string
---@return boolean?, string?, integer?
function core.write(fd, bytes) end

--- A file or a pipe that is read piece by piece.
---@class luaperf.Input
local Input = {}

--- Returns the next bytes. It returns "" if none came by the deadline, and nil at the end.
---@param deadline_ns integer
---@return string?, string?, integer?
function Input:read(deadline_ns) end

function Input:close() end

--- Opens a file or a pipe for reading.
---@param path? string By default, it reads standard input.
---@return luaperf.Input?, string?, integer?
function core.input(path) end

--- A named pipe that never blocks. Closing it also removes it.
---@class luaperf.Fifo
local Fifo = {}

--- Returns the next bytes, or "" if none came by the deadline.
---@param deadline_ns integer
---@return string bytes
function Fifo:read(deadline_ns) end

--- Writes as many of the bytes as fit into the pipe, and returns their number.
---@param bytes string
---@return integer written
function Fifo:write(bytes) end

function Fifo:close() end

--- Makes a FIFO with mode 0600, or takes over one that is there. Any other file is refused with EEXIST.
---@param path string
---@return luaperf.Fifo?, string?, integer?
function core.fifo(path) end

-- Processes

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

--- Starts a child process. The child is killed when the calling thread ends.
---@param argv string[]
---@param options luaperf.SpawnOptions
---@return luaperf.Process?, string?, integer?
function core.spawn(argv, options) end

--- Forks this worker into a sibling with the same address layout, and returns in both processes. The
--- parent must then call `adopt`. csrc/base/sibling.h has the details.
---@param channel luaperf.Channel In the sibling, this becomes a new channel to the parent.
---@param directory string? The sibling's working directory.
function core.fork_sibling(channel, directory) end

--- Returns the sibling that the worker at the other end made with `split`, or nothing if it could not.
---@param channel luaperf.Channel
---@param deadline_ns integer
---@return luaperf.Channel?, luaperf.Process?
function core.adopt_sibling(channel, deadline_ns) end

--- The measurements of one run of a command. It also has the counts "task-clock", "page-faults" and
--- "context-switches", from the command's rusage.
---@class luaperf.CommandRun
---@field wall_ns integer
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

--- Starts a program that may outlive this process, and does not wait for it.
---@param argv string[]
---@return boolean?, string?, integer?
function core.launch(argv) end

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
function core.channel_pair() end

--- Returns the channel that the parent passed to this process as descriptor 3.
---@return luaperf.Channel?, string?, integer?
function core.inherited_channel() end

return core
