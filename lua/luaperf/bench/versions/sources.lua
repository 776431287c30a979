--- Searches a tree for the source of a module or a program that was taken from outside it. If there
--- is one, what ran was an installed copy of the project's own code.
---
--- A tree is the files of one version (trees.lua).
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.bench.versions.paths"
local search_paths = require "luaperf.bench.versions.search_path"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- The extensions of the files from which a Lua module, or a C module, is made.
local LUA_SOURCES = tables.set({ "lua", "tl", "fnl", "moon" })
local NATIVE_SOURCES = tables.set({ "c", "cc", "cpp", "cxx", "rs", "zig" })

--- Lists the files below the current directory, except hidden ones and npm's. A directory that
--- cannot be read must not fail the search.
local LIST_FILES = [[find . \( -name '.?*' -o -name node_modules \) -prune -o -type f -print0; true]]

--- The files of one tree. They are listed when they are first needed, which is after the build.
---@class luaperf.Sources
---@field search_path luaperf.SearchPath
---@field tree luaperf.Tree
---@field root string
---@field listed string[]?
---@field entry_points table<string, string>? The file that defines each luaopen_ function.
local Sources = {}
Sources.__index = Sources

--- Returns the sources of a tree. They include all of its repository, if that belongs to the tree.
---@param search_path luaperf.SearchPath
---@param tree luaperf.Tree
---@return luaperf.Sources
function M.new(search_path, tree)
  local root = tree.directory
  if tree.top and search_path:belongs_to(tree, tree.top) then
    root = tree.top --[[@as string]]
  end
  return setmetatable({ search_path = search_path, tree = tree, root = root }, Sources)
end

--- Returns whether a file is in a directory of benchmarks or tests, where names often repeat those
--- of other people's modules.
---@param file string A relative path.
---@return boolean
local function is_among_specs(file)
  for name in file:gmatch("([^/]+)/") do
    if search_paths.SPEC_DIRECTORY_NAMES[name] then
      return true
    end
  end
  return false
end

--- Returns the real paths of the files that may be the project's own code.
---@return string[]
function Sources:files()
  if self.listed then
    return self.listed
  end
  local files = {}
  local listing = subprocess.capture({ "sh", "-c", LIST_FILES }, self.root) or ""
  for file in listing:gmatch("%./([^\0]+)") do
    local path = self.root .. "/" .. file
    local is_excluded = is_among_specs(file) or search_paths.is_installed(path)
    if not is_excluded and self.search_path:belongs_to(self.tree, path) then
      table.insert(files, path)
    end
  end
  self.listed = text.sort(files)
  return self.listed
end

--- Returns the file that defines the luaopen_ function of a C module.
---@param name string
---@return string?
function Sources:defining(name)
  if not self.entry_points then
    self.entry_points = {}
    for _, path in ipairs(self:files()) do
      local source = NATIVE_SOURCES[path:match("%.(%w+)$")] and fs.read(path) or ""
      for suffix in source:gmatch("luaopen_([%w_]+)%s*%b()%s*{") do
        self.entry_points[suffix] = path
      end
    end
  end
  -- As in `require`, the function's name drops all from a hyphen on, and has "_" for each dot.
  return self.entry_points[name:gsub("%-.*", ""):gsub("%.", "_")]
end

--- Returns whether a directory is part of a package. The file pkg/json.lua is then the module
--- "pkg.json", and says nothing about a module "json".
---@param directory string
---@param packages table<string, true> The first parts of the dotted names of the loaded modules.
---@return boolean
function Sources:is_in_package(directory, packages)
  while directory ~= self.root and paths.contains(self.root, directory) do
    if packages[directory:match("[^/]*$")] or core.file_kind(directory .. "/init.lua") then
      return true
    end
    directory = fs.directory_of(directory)
  end
  return false
end

--- Returns the directory from which a module's name leads to a file, whatever its extension is.
---@param path string
---@param name string
---@return string?
local function directory_for(path, name)
  local stem = path:gsub("%.%w+$", "")
  local ending = "/" .. name:gsub("%.", "/")
  for _, suffix in ipairs({ ending, ending .. "/init" }) do
    if stem:sub(-#suffix) == suffix then
      return stem:sub(1, -#suffix - 1)
    end
  end
  return nil
end

--- Returns the files that look like the source of a module.
---@param name string
---@param modules table<string, string> The file of each loaded module, this one included.
---@return string[]
function Sources:of_module(name, modules)
  local is_native = modules[name]:find("%.lua$") == nil
  local extensions = is_native and NATIVE_SOURCES or LUA_SOURCES
  local packages = {}
  for loaded_name in pairs(modules) do
    local package_name = loaded_name:match("^([^.]+)%.")
    if package_name then
      packages[package_name] = true
    end
  end
  local found = {}
  if is_native then
    found = { self:defining(name) }
  end
  for _, path in ipairs(self:files()) do
    local directory = extensions[path:match("%.(%w+)$")] and directory_for(path, name)
    if directory and not self:is_in_package(directory, packages) then
      table.insert(found, path)
    end
  end
  return found
end

--- Returns an executable file that has the name of a program.
---@param name string
---@return string?
function Sources:of_program(name)
  for _, path in ipairs(self:files()) do
    if path:match("[^/]*$") == name and core.is_executable(path) then
      return path
    end
  end
  return nil
end

return M
