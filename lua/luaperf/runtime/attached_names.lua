--- Finds where the functions of another process are stored, by the rules that an agent uses in its own. It runs in the
--- tool.
local stored_names = require "luaperf.agent.stored_names"

local M = {}

---@param value integer|luaperf.ForeignFunction|nil
---@return string
local function type_of(value)
  if value == nil then
    return "nil"
  end
  return type(value) == "number" and "table" or "function"
end

--- Adds the names of one Lua state's functions, by their keys.
---@param names table<integer, string>
---@param inspector luaperf.Inspector
---@param state integer
function M.add(names, inspector, state)
  local registry = inspector:registry(state)
  if not registry then
    return
  end
  local c_functions = {}
  ---@type luaperf.NameSpace
  local space = {
    type = type_of,
    fields = function(address, limit)
      return inspector:fields(address, limit)
    end,
    key_of = function(fn)
      if fn.code then
        c_functions[fn.key] = fn
      end
      return fn.key, fn.code ~= nil
    end,
  }
  local found = stored_names.search(space, registry)
  for key, name in pairs(found) do
    names[key] = name
  end
  for key, maker in pairs(c_functions) do
    local name = stored_names.RETURNED_BY[found[key]]
    for _, returned in ipairs(name and inspector:returned_by(maker) or {}) do
      names[returned] = found[returned] or name
    end
  end
end

return M
