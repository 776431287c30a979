--- Signal numbers, and stopping work in good order after Ctrl-C or a deadline.
local core = require "luaperf.core"

local M = {}

M.SIGINT, M.SIGQUIT, M.SIGTERM = 2, 3, 15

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

return M
