--- Sets up the search paths in an interpreter that luaperf started. It begins with paths that lead to luaperf alone.
local dialect = require "luaperf.agent.dialect"

local M = {}

--- In a script's state, the registry has the paths that lead to luaperf under this key.
M.OWN_PATHS = "luaperf.own_paths"

---@param name string
---@return boolean
local function is_own_module(name)
  return (name .. "."):find("^luaperf%.") ~= nil
end

-- The measured code may replace these globals.
local loadfile = loadfile
local loadlib = package.loadlib
local searchpath = dialect.searchpath

--- Returns the loader of one of luaperf's modules, in Lua or in C.
---@param name string
---@param own { path: string, cpath: string } The paths that lead to luaperf.
---@return function?
local function own_loader(name, own)
  local source = searchpath(name, own.path)
  if source then
    local chunk = loadfile(source)
    -- Compiling the agent would take time from the measured code, and could draw that code into the agent's traces.
    if chunk and dialect.jit then
      dialect.jit.off(chunk, true)
    end
    return chunk
  end
  local library = searchpath(name, own.cpath)
  return library and assert(loadlib(library, "luaopen_" .. name:gsub("%.", "_")))
end

--- Switches to the parent's search paths. luaperf's own modules still load from where the parent has
--- them, whatever the current directory is and whatever the measured code does to package.path.
---@param path string
---@param cpath string
---@return fun(name: string): function? searcher It finds luaperf's own modules.
function M.adopt(path, cpath)
  local own = { path = package.path, cpath = package.cpath }

  local function search_luaperf(name)
    if not is_own_module(name) or package.preload[name] then
      return nil
    end
    return own_loader(name, own)
  end

  table.insert(dialect.searchers(), 1, search_luaperf)
  package.path = path
  package.cpath = cpath
  return search_luaperf
end

--- Undoes M.adopt in a script's state, gives it its own search paths, and unloads luaperf's modules. The script can still
--- require them. It gets this copy of luaperf, because another copy would not know the installed tracer.
--- They come from a metatable of package.preload, so that no table that the script may list has changed.
---@param path string
---@param cpath string
---@param host_cpath string Where luaperf's command finds lua-cjson, for a script whose own path has none.
function M.hide(path, cpath, host_cpath)
  local own = { path = package.path, cpath = package.cpath }
  -- The script may replace these globals.
  local package = package
  local type = type

  table.remove(dialect.searchers(), 1)
  local unloaded = {}
  for name, module in pairs(package.loaded) do
    if is_own_module(name) then
      unloaded[name] = module
      package.loaded[name] = nil
    end
  end

  local function take_unloaded(name)
    local module = unloaded[name]
    unloaded[name] = nil
    return module
  end

  local function find_loader(_, name)
    if unloaded[name] then
      return take_unloaded
    elseif name == "cjson" then
      local luaperf_needs_it = package.loaded["luaperf.util.json"] and not searchpath(name, package.cpath)
      return luaperf_needs_it and loadlib(searchpath(name, host_cpath) or "", "luaopen_cjson") or nil
    end
    return type(name) == "string" and is_own_module(name) and own_loader(name, own) or nil
  end

  setmetatable(package.preload, { __index = find_loader })
  debug.getregistry()[M.OWN_PATHS] = own
  package.path = path
  package.cpath = cpath
end

return M
