--- Finds other programs, runs them, and says how they ended.
local core = require "luaperf.core"
local signals = require "luaperf.util.signals"

local M = {}

--- A wait for a process looks for an interrupt this often.
local INTERRUPT_CHECK_NS = 100000000

--- A program's two outputs are read in turn, and each is waited for this long.
local READ_WAIT_NS = 1000000

local SIGNAL_NAMES = {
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

--- Describes how a process ended, such as "exited with status 3" or "died of SIGSEGV".
---@param how "exit"|"signal"
---@param code integer
---@return string
function M.ending(how, code)
  if how == "exit" then
    return "exited with status " .. code
  end
  return "died of " .. (SIGNAL_NAMES[code] or ("signal " .. code))
end

--- Returns the exit status that a shell would give.
---@param how "exit"|"signal"
---@param code integer
---@return integer
function M.status(how, code)
  return how == "exit" and code or 128 + code
end

--- Quotes a word for a shell, if it needs that. This is for commands that a user is told to paste.
---@param word string
---@return string
function M.quoted(word)
  if word:find("^[A-Za-z0-9_./:@%%+=,-]+$") then
    return word
  end
  return "'" .. word:gsub("'", "'\\''") .. "'"
end

--- Returns the path of a program on PATH, or nil if there is none.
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

--- Waits for a process to end. Raises signals.INTERRUPTED on an interrupt.
---@param process luaperf.Process
---@return "exit"|"signal" how
---@return integer code
function M.wait(process)
  while true do
    local how, code = process:wait(core.now() + INTERRUPT_CHECK_NS)
    signals.check_interrupt()
    if how then
      return how, code
    end
  end
end

--- Appends all that has arrived on a channel to `chunks`.
---@param channel luaperf.Channel
---@param chunks string[]
---@return boolean open It is false once the writer has closed its end.
local function read_available(channel, chunks)
  local bytes = channel:read(core.now() + READ_WAIT_NS)
  while bytes and bytes ~= "" do
    table.insert(chunks, bytes)
    bytes = channel:read(0)
  end
  return bytes == ""
end

---@param chunks string[]
---@return string
local function join_without_last_newline(chunks)
  return (table.concat(chunks):gsub("\n$", ""))
end

--- Reads both outputs of a program to their ends. They are read in turn, so that the program never
--- blocks on one that is full.
---@param stdout luaperf.Channel
---@param stderr luaperf.Channel
---@return string output
---@return string error_output
local function read_outputs(stdout, stderr)
  local stdout_chunks = {}
  local stderr_chunks = {}
  local stdout_open = true
  local stderr_open = true
  while stdout_open or stderr_open do
    signals.check_interrupt()
    if stdout_open then
      stdout_open = read_available(stdout, stdout_chunks)
    end
    if stderr_open then
      stderr_open = read_available(stderr, stderr_chunks)
    end
  end
  return join_without_last_newline(stdout_chunks), join_without_last_newline(stderr_chunks)
end

--- Runs a program, with no shell and no input, and returns what it prints.
---@param argv string[]
---@param directory? string
---@return string? output It lacks the last newline, and is nil unless the program exited with status 0.
---@return string? message The program's standard error, or else why it failed.
---@return integer? status
function M.capture(argv, directory)
  local stdout <close>, child_stdout = assert(core.channel_pair())
  local _ <close> = child_stdout
  local stderr <close>, child_stderr = assert(core.channel_pair())
  local _ <close> = child_stderr
  local options = { stdin = false, stdout = child_stdout, stderr = child_stderr, directory = directory }
  local process <close>, message = core.spawn(argv, options)
  if not process then
    return nil, message
  end
  -- An output reaches its end only once no process has the writing end open.
  child_stdout:close()
  child_stderr:close()
  local output, error_output = read_outputs(stdout, stderr)
  local how, code = M.wait(process)
  local status = M.status(how, code)
  if status == 0 then
    return output
  elseif error_output ~= "" then
    return nil, error_output, status
  end
  return nil, argv[1] .. " " .. M.ending(how, code), status
end

return M
