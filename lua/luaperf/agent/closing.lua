--- Stands in for a <close> variable, which the agent cannot have.
local core = require "luaperf.agent.core"

local pcall, error = pcall, error

local M = {}

---@param handle { close: function }
---@param finished boolean
---@param ... any
---@return any ...
local function close_and_pass_on(handle, finished, ...)
  handle:close()
  if not finished then
    error((...), 0)
  end
  return ...
end

local function with_by_pcall(handle, fn, ...)
  return close_and_pass_on(handle, pcall(fn, handle, ...))
end

--- Calls `fn(handle, ...)`, and closes the handle however that ends. In a foreign Lua, an error loses its traceback.
---@type fun(handle: any, fn: function, ...: any): ...: any
M.with = core.IS_FOREIGN and with_by_pcall or core.with

return M
