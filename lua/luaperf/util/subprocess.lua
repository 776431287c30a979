--- Runs other programs, and waits for them.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local programs = require "luaperf.agent.programs"
local signals = require "luaperf.util.signals"

local M = {}

--- A wait for a process looks for an interrupt this often.
local INTERRUPT_CHECK_NS = 100000000

--- A program's two outputs are read in turn, and each is waited for this long.
local READ_WAIT_NS = 1000000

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

--- Runs a program, with no shell and no input, and returns what it prints. Raises if descriptors have run out,
--- since a caller would take that for the program's answer.
---@param argv string[]
---@param directory? string
---@return string? output It lacks the last newline, and is nil unless the program exited with status 0.
---@return string? message The program's standard error, or else why it failed.
---@return integer? status
function M.capture(argv, directory)
  local stdout <close>, child_stdout = errors.must(core.channel_pair())
  local _ <close> = child_stdout
  local stderr <close>, child_stderr = errors.must(core.channel_pair())
  local _ <close> = child_stderr
  local options = { stdin = false, stdout = child_stdout, stderr = child_stderr, directory = directory }
  local process <close>, message, errno = core.spawn(argv, options)
  if errors.is_out_of_descriptors(errno) then
    errors.fail("cannot start %s", message)
  elseif not process then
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
  return nil, argv[1] .. " " .. programs.ending(how, code), status
end

return M
