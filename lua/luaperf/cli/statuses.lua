--- The exit statuses of the `luaperf` command.
local signals = require "luaperf.util.signals"

local M = {}

M.FINE = 0

--- Something could not be measured, judged or written.
M.FAILED = 1

--- The command line or an input is at fault.
M.USAGE = 2

M.REGRESSION = 3

--- A shell gives these for a command that it cannot start.
M.CANNOT_EXECUTE = 126
M.NOT_FOUND = 127

--- Returns the status for work that a signal stopped. It is the one that a shell would report.
---@return integer
function M.interrupted()
  return 128 + (signals.caught_signal() or signals.SIGINT)
end

return M
