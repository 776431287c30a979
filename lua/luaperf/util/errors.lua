--- Raises errors whose message is meant for the user, with no position in luaperf's own code.
local M = {}

local ENFILE = 23
local EMFILE = 24

--- Raises a formatted message.
---@param format string As for string.format.
---@param ... any
function M.fail(format, ...)
  error(format:format(...), 0)
end

--- Works like assert, but adds no position to the message.
---@generic T
---@param value T?
---@param message any
---@param ... any
---@return T value
---@return any ...
function M.must(value, message, ...)
  if not value then
    error(message, 0)
  end
  return value, message, ...
end

--- Returns whether an errno says that the process or the system has no descriptor left.
---@param errno integer?
---@return boolean
function M.is_out_of_descriptors(errno)
  return errno == EMFILE or errno == ENFILE
end

return M
