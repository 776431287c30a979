--- Runs an action when a block ends.
local M = {}

--- Returns a value for a `<close>` variable. Closing it calls `action`.
---@param action fun()
---@return table
function M.on_close(action)
  return setmetatable({}, { __close = action })
end

return M
