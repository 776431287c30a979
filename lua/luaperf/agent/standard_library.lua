--- Lets luaperf's own code run in a program that has removed or replaced parts of Lua's standard library.
local core = require "luaperf.agent.core"

local getmetatable, next, pcall, error = getmetatable, next, pcall, error
local rawget, rawset, collectgarbage = rawget, rawset, collectgarbage

local M = {}

local LIBRARIES = { "coroutine", "debug", "io", "math", "os", "string", "table", "utf8" }

--- What each table of the library had when this module was loaded.
---@type table<table, table<string, any>>
local originals = { [_G] = { package = package } }
for name, value in next, _G do
  if type(value) == "function" then
    originals[_G][name] = value
  end
end
for _, name in ipairs(LIBRARIES) do
  local library = rawget(_G, name)
  originals[_G][name] = library
  if type(library) == "table" and not getmetatable(library) then
    originals[library] = {}
    for key, value in next, library do
      originals[library][key] = value
    end
  end
end

---@param removed { [1]: table, [2]: string }[]
---@param restarts boolean?
---@param finished boolean
---@param ... any
---@return any ...
local function remove_again(removed, restarts, finished, ...)
  for _, field in next, removed do
    rawset(field[1], field[2], nil)
  end
  if restarts then
    collectgarbage("restart")
  end
  if not finished then
    error((...), 0)
  end
  return ...
end

--- Calls a function while all that has been removed is back. The collector is stopped if there is any, so that
--- no finalizer of a sandboxed program sees it.
---@param fn function
---@param ... any
---@return any ... The results of `fn`.
function M.call(fn, ...)
  local removed = {}
  for library, fields in next, originals do
    for key in next, fields do
      if rawget(library, key) == nil then
        removed[#removed + 1] = { library, key }
      end
    end
  end
  if #removed == 0 then
    return fn(...)
  end
  local restarts = core.collects()
  collectgarbage("stop")
  for _, field in next, removed do
    rawset(field[1], field[2], originals[field[1]][field[2]])
  end
  return remove_again(removed, restarts, pcall(fn, ...))
end

return M
