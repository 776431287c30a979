--- Gives the agent the functions that differ between the Luas, as Lua 5.4 has them. It changes no global.
local M = {}

--- LuaJIT's library, or nil. It is taken from package.loaded, because a host may forbid reading an unset global.
---@type table?
M.jit = package.loaded.jit

--- Compiles a string.
---@type fun(text: string, name: string?, mode: string?): function?, string?
M.load = _VERSION == "Lua 5.1" and rawget(_G, "loadstring") or load

--- Returns the list of functions with which `require` searches.
---@return function[]
function M.searchers()
  return rawget(package, "searchers") or rawget(package, "loaders")
end

local open = io.open

---@param name string
---@param templates string
---@return string? path
local function search_templates(name, templates)
  local stem = name:gsub("%.", "/")
  for template in templates:gmatch("[^;]+") do
    local path = template:gsub("%?", { ["?"] = stem })
    local file = open(path)
    if file then
      file:close()
      return path
    end
  end
  return nil
end

--- Returns the first file that some templates give for a module.
---@type fun(name: string, templates: string): string?
M.searchpath = rawget(package, "searchpath") or search_templates

return M
