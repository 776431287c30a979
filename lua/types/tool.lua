---@meta luaperf.core
--- Declares the tool's C module for the type checker. It is private, and also has the functions of agent.lua.
---@class luaperf.Core: luaperf.AgentCore
local core = {}

--- The version of the files that luaperf stores. It is defined in csrc/base/format_version.h.
---@type integer
core.FORMAT_VERSION = nil

-- This process

--- Returns the size of a terminal, or nothing if the descriptor is not a terminal.
---@param fd integer
---@return integer? columns
---@return integer? rows
function core.terminal_columns(fd) end

--- While it is open, the terminal gives each key at once and shows none. Ctrl-C and Ctrl-Z are keys like any other.
---@class luaperf.Keyboard
--- Returns the keys that have been typed, without waiting. It returns nothing if the process has been asked to stop,
--- which it then does when the keyboard is closed, or if it has been stopped and continued.
---@field read fun(self: luaperf.Keyboard): string?
---@field close fun(self: luaperf.Keyboard) Puts the terminal's modes back.

--- Returns the keyboard of this process's terminal, or nothing if it has none or is in the background.
---@return luaperf.Keyboard?
function core.keyboard() end

--- Stops this process's group as Ctrl-Z does, and returns when it is continued.
function core.suspend_job() end

--- Makes readline restore the modes of the terminal.
---@param path string The path of a loaded C module that is linked with readline.
function core.restore_terminal(path) end

-- Text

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

--- Returns one CSV record as RFC 4180 defines it, ending in CRLF. A nil, `null`, NaN or infinity is an empty field.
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

--- Returns the names in a directory, in no order, and without "." and "..". Raises if descriptors have run out.
---@param path string
---@return string[]? names
---@return string?, integer?
function core.list_directory(path) end

--- Returns the permission bits of a file's mode. It follows links.
---@param path string
---@return integer? bits
---@return string? message
---@return integer? errno
function core.file_permissions(path) end

--- What the kernel knows of a file. A change is stamped with a time from `file_time` to `unix_now`.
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

--- Returns the earliest time with which a change of a file can still be stamped. It follows `unix_now` in steps, and
--- can be several ticks behind it.
---@return integer ns
function core.file_time() end

--- Returns the text of a symbolic link.
---@param path string
---@return string?, string?, integer?
function core.read_link(path) end

--- Opens a regular file for reading, as a process with another root directory would: no link and no ".." leads out
--- of that. Any other kind of file is not opened, and is refused with EINVAL. It needs Linux 5.6.
---@param root integer A descriptor of the directory.
---@param path string
---@return luaperf.Descriptor?, string?, integer?
function core.open_in_root(root, path) end

--- Makes a symbolic link.
---@param target string
---@param path string
---@return boolean?, string?, integer?
function core.make_link(target, path) end

--- Returns whether two descriptors are open on the same file.
---@param a integer
---@param b integer
---@return boolean
function core.same_file(a, b) end

--- Makes a directory. It also succeeds if the path already exists.
---@param path string
---@return boolean?, string?, integer?
function core.make_directory(path) end

--- Makes a new directory that only this user can read, and returns its path.
---@param template string It ends in XXXXXX.
---@return string?, string?, integer?
function core.make_temporary_directory(template) end

--- Removes a directory and all that is in it, as far as it can. It follows no link.
---@param path string
function core.remove_tree(path) end

---@class luaperf.Gunzip
---@field read fun(self: luaperf.Gunzip, _: any): string?, string? The next bytes, nothing at the end, or nil and why.
---@field close fun(self: luaperf.Gunzip)

--- Returns a stream of what some gzip data unpacks to.
---@param packed string
---@return luaperf.Gunzip
function core.gunzip(packed) end

--- Returns some bytes packed with gzip.
---@param bytes string
---@return string
function core.gzip(bytes) end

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

--- A file or a pipe that is read piece by piece, with deadlines.
---@class luaperf.Descriptor
local Descriptor = {}

--- Returns the next bytes. It returns "" if none came by the deadline, and nil at the end.
---@param deadline_ns integer
---@return string?, string?, integer?
function Descriptor:read(deadline_ns) end

--- Returns its number, which is valid until it is closed.
---@return integer
function Descriptor:number() end

--- Writes as many of the bytes as fit into a FIFO, and returns their number.
---@param bytes string
---@return integer written
function Descriptor:write(bytes) end

function Descriptor:close() end

--- Opens a file or a pipe for reading.
---@param path? string By default, it reads standard input.
---@return luaperf.Descriptor?, string?, integer?
function core.input(path) end

--- Makes a new file that only this user can read, and opens it for appending.
---@param path string
---@return luaperf.Descriptor?, string?, integer?
function core.output(path) end

--- Makes a FIFO with mode 0600, or takes over one that is there. Any other file is refused with EEXIST.
--- It never blocks and never ends. Closing it also removes it, unless another file has taken its path since.
---@param path string
---@return luaperf.Descriptor?, string?, integer?
function core.fifo(path) end

-- Processes

--- Returns this process's environment, as items "NAME=VALUE".
---@return string[]
function core.environment() end

--- Waits until one of some channels has more to read, a signal comes, or the deadline passes.
---@param channels luaperf.Channel[]
---@param deadline_ns integer
function core.wait_for_channels(channels, deadline_ns) end

--- Forks this process. The child gets false, leads a process group, has an empty input, and prints to standard
--- error. It must end with `end_fork`.
---@return luaperf.Process|false|nil, string?, integer?
function core.fork() end

--- Writes a fork's buffered output, and ends it. Finalizers, `<close>` variables and the C library's exit
--- handlers do not run, since what they would release is the parent's.
---@param status integer
function core.end_fork(status) end

--- Returns the sibling that the worker at the other end made with `fork_sibling`, or nothing if it could not.
---@param channel luaperf.Channel
---@param deadline_ns integer
---@return luaperf.Channel?, luaperf.Process?
function core.adopt_sibling(channel, deadline_ns) end

--- Starts a program that may outlive this process, and does not wait for it.
---@param argv string[]
---@return boolean?, string?, integer?
function core.launch(argv) end

-- Counters

--- Looks up an event name of the CPU's maker in libpfm4.
---@param name string
---@return luaperf.Encoding? encoding
---@return string? mode The name's "u" or "k", if it has one. After a failure, this says what is wrong.
function core.vendor_encode(name) end

--- Returns the description of each of this CPU's events by its name, or nil without libpfm4.
---@return table<string, string>? descriptions
function core.vendor_events() end

-- Symbols

--- What a file says of the code at one address.
---@class luaperf.ElfSymbol
---@field address integer One of those that were asked for.
---@field name string
---@field binding "global"|"weak"|"local"

--- Returns the digest of a program's or a library's file, as a sampled function has it, and the bytes of its build id.
---@param file luaperf.Descriptor
---@return integer digest
---@return string? build_id
function core.elf_identity(file) end

--- Returns each symbol whose function has one of some addresses. If this process has loaded the same library, the
--- function that an IFUNC chooses here has that name too.
---@param file luaperf.Descriptor
---@param addresses integer[] In rising order, and as the file has them.
---@return luaperf.ElfSymbol[]
function core.elf_symbols(file, addresses) end

--- Returns the address and the size of a section, or nothing.
---@param file luaperf.Descriptor
---@param name string
---@return integer? address
---@return integer? size
function core.elf_section(file, name) end

--- Returns a C++ symbol as it is written in source, or nil if it is none or libstdc++ cannot be loaded.
---@param symbol string
---@return string?
function core.demangle(symbol) end

-- Traces

--- Adds a luaperf.Zone to its track for each event of a Chrome trace from `at` on. It stops at the first
--- event that the fast parser of csrc/tool/zone_parser.h does not handle.
---@param json string
---@param at integer
---@param count integer How many events have been read so far.
---@param track_of fun(pid: integer, tid: integer): luaperf.Track
---@return integer at
---@return integer count
---@return integer last_ns
function core.add_simple_zones(json, at, count, track_of) end

return core
