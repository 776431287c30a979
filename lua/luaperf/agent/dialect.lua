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

---@param resource { close: function }
---@param finished boolean
---@param ... any
---@return any ...
local function close_and_pass_on(resource, finished, ...)
  resource:close()
  if not finished then
    error((...), 0)
  end
  return ...
end

local function with_by_pcall(resource, fn, ...)
  return close_and_pass_on(resource, pcall(fn, resource, ...))
end

local with_by_close = M.load(
  "return function(resource, fn, ...) local _ <close> = resource; return fn(resource, ...) end",
  debug.getinfo(1, "S").source
)

--- Calls `fn(resource, ...)`, and closes the resource however that ends. Before Lua 5.4, an error loses its traceback.
---@type fun(resource: any, fn: function, ...: any): ...: any
M.with = with_by_close and with_by_close() or with_by_pcall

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
