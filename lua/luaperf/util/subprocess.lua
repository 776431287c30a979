--- Finding other programs, running them, and saying how they ended.
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local signals = require "luaperf.util.signals"

local M = {}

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

--- Waits for a process to end, or for an interrupt.
---@param process luaperf.Process
---@return "exit"|"signal" how
---@return integer code
function M.wait(process)
  while true do
    local how, code = process:wait(core.now() + 100000000)
    signals.check_interrupt()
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
  local _ <close> = cleanup.on_close(function()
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
    signals.check_interrupt()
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
