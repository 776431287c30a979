--- Files, programs and signals.
local core = require "luaperf.core"

local M = {}

M.SIGINT, M.SIGQUIT, M.SIGTERM = 2, 3, 15

local EFBIG = 27

local SIGNALS = {
  [1] = "SIGHUP",
  [2] = "SIGINT",
  [3] = "SIGQUIT",
  [4] = "SIGILL",
  [5] = "SIGTRAP",
  [6] = "SIGABRT",
  [7] = "SIGBUS",
  [8] = "SIGFPE",
  [9] = "SIGKILL",
  [11] = "SIGSEGV",
  [13] = "SIGPIPE",
  [15] = "SIGTERM",
}

--- Set by luaperf's own command. In any other program, luaperf is a guest.
M.own_process = false

--- Freeing it piece by piece at the end would take a while.
M.large_heap = false

--- For reading large files, of which most stays alive: generational collection only wastes time on
--- that. A host's collector is left alone.
function M.expect_large_heap()
  if M.own_process then
    M.large_heap = true
    collectgarbage("incremental", 250, 400)
  end
end

--- Raised to unwind once luaperf's own command has caught a signal.
M.INTERRUPTED = setmetatable({}, {
  __tostring = function()
    return "interrupted"
  end,
})

--- Once this has passed, waits end as if on a signal.
---@type integer?
M.deadline_ns = nil

--- One that was caught, and has been put aside.
local deferred

---@return integer?
function M.caught_signal()
  return core.caught_signal() or deferred
end

--- Like pcall, for saving what was measured: only a second signal stops it.
---@param fn function
---@param ... any
---@return boolean finished
---@return any result
function M.despite_signal(fn, ...)
  local first = core.caught_signal(true) or deferred
  deferred = nil
  local finished, result = pcall(fn, ...)
  deferred = first
  return finished, result
end

function M.check_interrupt()
  if M.caught_signal() or M.deadline_ns and core.now() > M.deadline_ns then
    error(M.INTERRUPTED)
  end
end

--- Such as "exited with status 3" or "died of SIGSEGV".
---@param how "exit"|"signal"
---@param code integer
---@return string
function M.ending(how, code)
  return how == "exit" and "exited with status " .. code
    or "died of " .. (SIGNALS[code] or ("signal " .. code))
end

--- The exit status, as a shell gives it.
---@param how "exit"|"signal"
---@param code integer
---@return integer
function M.status(how, code)
  return how == "exit" and code or 128 + code
end

---@param path string
---@param limit? integer Refuse a file with more bytes; 64 MiB.
---@return string? contents
---@return string? message
---@return integer? errno
function M.read(path, limit)
  limit = limit or (1 << 26)
  local bytes, message, errno = core.read_file(path, limit)
  if errno == EFBIG then
    message = ("%s: larger than the limit of %d MiB"):format(path, limit >> 20)
  end
  if not bytes then
    return nil, message, errno
  end
  return bytes
end

--- The first line of a file, as in /proc and /sys.
---@param path string
---@return string?
function M.line(path)
  local contents = M.read(path)
  return contents and contents:match("[^\n]*")
end

---@param path string
---@return string
function M.directory_of(path)
  return path:match("^(.+)/[^/]*$") or path:match("^/") or "."
end

---@param path string
---@return string
function M.absolute(path)
  return path:find("^/") and path or (core.real_path(".") or ".") .. "/" .. path:gsub("^%./", "")
end

--- As a shell reads it back, for advice that is to be pasted.
---@param word string
---@return string
function M.quoted(word)
  return word:find("^[A-Za-z0-9_./:@%%+=,-]+$") and word or "'" .. word:gsub("'", "'\\''") .. "'"
end

--- Where a program is on PATH.
---@param name string
---@return string?
function M.find_program(name)
  for directory in (os.getenv("PATH") or "/usr/bin:/bin"):gmatch("[^:]+") do
    local path = directory .. "/" .. name
    if core.file_kind(path) == "file" and core.is_executable(path) then
      return path
    end
  end
end

--- A value for a `<close>` variable.
---@param action fun()
---@return table
function M.on_close(action)
  return setmetatable({}, { __close = action })
end

--- With those above it.
---@param path string
---@return boolean?, string?, integer?
function M.make_directories(path)
  if not core.file_kind(M.directory_of(path)) then
    M.make_directories(M.directory_of(path))
  end
  return core.make_directory(path)
end

---@class luaperf.Scratch
---@field path string
---@field close fun()

--- A private temporary directory, which goes when it is closed.
---@return luaperf.Scratch
function M.scratch()
  local made, message = M.capture({ "mktemp", "-d", "-t", "luaperf-XXXXXX" })
  local scratch = { path = core.real_path(made or error(message, 0)) }
  function scratch.close()
    -- A build may leave directories read-only. In a group of its own, a second Ctrl-C cannot stop this.
    local argv = { "sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', scratch.path }
    local process <close> = core.spawn(argv, { stdin = false, own_group = true })
    repeat
    until not process or process:wait()
  end
  return setmetatable(scratch, { __close = scratch.close })
end

--- Waits for a process to end, or for an interrupt.
---@param process luaperf.Process
---@return "exit"|"signal" how
---@return integer code
function M.wait(process)
  while true do
    local how, code = process:wait(core.now() + 100000000)
    M.check_interrupt()
    if how then
      return how, code
    end
  end
end

--- Runs a program, with no shell, for what it prints.
---@param argv string[]
---@param directory? string
---@return string? output Without the last newline; nil unless the program exited with status 0.
---@return string? message Its standard error, or why it could not start.
---@return integer? status
function M.capture(argv, directory)
  local ours, theirs = {}, {}
  local _ <close> = M.on_close(function()
    for i = 1, #ours do
      ours[i]:close()
      theirs[i]:close()
    end
  end)
  for i = 1, 2 do
    ours[i], theirs[i] = assert(core.channel_pair())
  end
  local options = { stdin = false, stdout = theirs[1], stderr = theirs[2], directory = directory }
  local process <close>, message = core.spawn(argv, options)
  if not process then
    return nil, message
  end
  theirs[1]:close()
  theirs[2]:close()
  local parts, open = { {}, {} }, { true, true }
  while open[1] or open[2] do
    M.check_interrupt()
    for i = 1, 2 do
      local bytes = open[i] and ours[i]:read(core.now() + 1000000)
      while bytes and bytes ~= "" do
        table.insert(parts[i], bytes)
        bytes = ours[i]:read(0)
      end
      open[i] = bytes == ""
    end
  end
  local how, code = M.wait(process)
  local output, errors = table.concat(parts[1]):gsub("\n$", ""), table.concat(parts[2]):gsub("\n$", "")
  if how == "exit" and code == 0 then
    return output
  end
  return nil, errors ~= "" and errors or argv[1] .. " " .. M.ending(how, code), M.status(how, code)
end

return M
