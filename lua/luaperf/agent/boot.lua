--- Sets up the search paths in an interpreter or a Lua state that luaperf started.
--- Either begins with paths that lead to luaperf alone, so the C module is loaded here,
--- before they are replaced.
require "luaperf.core"

local M = {}

--- In a script's state, the registry has the paths that lead to luaperf under this key.
M.OWN_PATHS = "luaperf.own_paths"

---@param name string
---@return boolean
local function is_own_module(name)
  return name:find("^luaperf%f[.\0]") ~= nil
end

--- Switches to the parent's search paths. luaperf's own modules still load from where the parent has
--- them, whatever the current directory is and whatever the measured code does to package.path.
---@param path string
---@param cpath string
function M.adopt(path, cpath)
  local luaperf_path = package.path
  -- The measured code may replace these two globals.
  local searchpath = package.searchpath
  local loadfile = loadfile

  local function search_luaperf(name)
    if not is_own_module(name) or package.preload[name] then
      return nil
    end
    local file = searchpath(name, luaperf_path)
    if not file then
      return nil
    end
    return loadfile(file), file
  end

  table.insert(package.searchers, 1, search_luaperf)
  package.path = path
  package.cpath = cpath
end

--- Gives a script's state its own search paths back, and unloads luaperf's modules. The script can still
--- require them. It gets this copy of luaperf, because another copy would not know the installed tracer.
--- They come from a metatable of package.preload, so that no table that the script may list has changed.
---@param path string
---@param cpath string
---@param host_cpath string Where luaperf's command finds lua-cjson, for a script whose own path has none.
function M.hide(path, cpath, host_cpath)
  local own = { path = package.path, cpath = package.cpath }
  -- The script may replace these globals.
  local package = package
  local searchpath = package.searchpath
  local loadlib = package.loadlib
  local loadfile = loadfile
  local type = type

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
    local file = type(name) == "string" and is_own_module(name) and searchpath(name, own.path)
    return file and loadfile(file) or nil
  end

  setmetatable(package.preload, { __index = find_loader })
  debug.getregistry()[M.OWN_PATHS] = own
  package.path = path
  package.cpath = cpath
end

return M
