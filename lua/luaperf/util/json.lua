--- Reading JSON, with lua-cjson. core.json writes it.
local M = {}

--- Below what core.json writes, so that what was read can be put inside something and written again.
local MAX_DEPTH = 90

local decode, decimal_point

--- An instance of our own: cjson has settings, and remembers the locale in which it was made.
---@return fun(json: string): any
function M.decoder()
  if decimal_point ~= ("%.1f"):format(0.5) then
    local cjson = require("cjson").new()
    cjson.decode_max_depth(MAX_DEPTH)
    decode, decimal_point = cjson.decode, ("%.1f"):format(0.5)
  end
  return decode
end

--- Raises if it is not valid. Every number is a float.
---@param json string
---@return any
function M.decode(json)
  local valid, value = pcall(M.decoder(), json)
  if not valid then
    error(value, 0)
  end
  return value
end

local OBJECT = { __jsonobject = true }

--- Makes core.json write a table as `{}` when it is empty, rather than as `[]`.
---@generic T: table
---@param map T
---@return T map
function M.object(map)
  return setmetatable(map, OBJECT)
end

return M
