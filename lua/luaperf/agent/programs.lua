--- Finds other programs, and says how they ended. Both the agent and the tool use it.
local core = require "luaperf.agent.core"

local M = {}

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

--- Returns the path of a program on PATH, or nil if there is none.
---@param name string
---@return string?
function M.find(name)
  for directory in (os.getenv("PATH") or "/usr/bin:/bin"):gmatch("[^:]+") do
    local path = directory .. "/" .. name
    if core.file_kind(path) == "file" and core.is_executable(path) then
      return path
    end
  end
end

return M
