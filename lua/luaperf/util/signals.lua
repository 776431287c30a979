--- Names signals, and stops work in good order after Ctrl-C or a deadline.
local core = require "luaperf.core"

local M = {}

M.SIGHUP = 1
M.SIGINT = 2
M.SIGQUIT = 3
M.SIGPIPE = 13
M.SIGTERM = 15

M.STOP_REQUESTS = { [M.SIGHUP] = true, [M.SIGINT] = true, [M.SIGQUIT] = true, [M.SIGTERM] = true }

--- Makes Ctrl-C, `kill` and a closed terminal unwind the stack, rather than end the process on the spot.
--- Only luaperf's own command may call this.
function M.catch_stop_requests()
  core.catch_signal(M.SIGHUP)
  core.catch_signal(M.SIGINT)
  core.catch_signal(M.SIGTERM)
end

--- This error is raised to unwind the stack once luaperf's own command has caught a signal.
M.INTERRUPTED = setmetatable({}, {
  __tostring = function()
    return "interrupted"
  end,
})

--- Once this time has passed, check_interrupt raises as if a signal had been caught.
---@type integer?
M.deadline_ns = nil

--- This is a signal that despite_signal took from the C module, and that still has to be acted on.
---@type integer?
local deferred

--- Returns the number of the signal that was caught, if one was.
---@return integer?
function M.caught_signal()
  return core.caught_signal() or deferred
end

--- Works like pcall, but hides a signal that was already caught, so only a second one stops `fn`.
--- That lets results be saved after Ctrl-C.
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

--- Raises INTERRUPTED if a signal was caught or the deadline has passed.
function M.check_interrupt()
  local too_late = M.deadline_ns and core.now() > M.deadline_ns
  if M.caught_signal() or too_late then
    error(M.INTERRUPTED)
  end
end

return M
