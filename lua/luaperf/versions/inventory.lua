--- Lists the files of a tree, checks that they are its commit's, and searches them for the source of a module or a
--- program. If one that came from outside the tree has a source there, what ran was an installed copy of the project's
--- own code. It runs in the tool.
local contents = require "luaperf.versions.contents"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.util.paths"
local programs = require "luaperf.agent.programs"
local search_paths = require "luaperf.versions.search_path"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Lists the files below the current directory, except hidden ones and npm's. A directory that
--- cannot be read must not fail the search.
local LIST_FILES = [[find . \( -name '.?*' -o -name node_modules \) -prune -o -type f -print0; true]]

--- A module's name is guessed from at most this many of the last parts of its path.
local MAX_NAME_PARTS = 3

--- What a tree had when it was first listed, which is after its build.
---@class luaperf.InventoryListing
---@field tracked table<string, true> The files that git tracks.
---@field known table<string, true> All that git does not ignore, or without git all files.
---@field by_name table<string, string[]> The known files by the last part of their path.

---@class luaperf.Inventory
---@field search_path luaperf.SearchPath
---@field tree luaperf.Tree
---@field root string
---@field is_committed table<string, true> The files that were found to be the commit's.
---@field listed luaperf.InventoryListing?
---@field candidates string[]? The known files that are not among the benchmarks or tests.
---@field on_disk string[]? All files, also those that git ignores.
---@field executables table<string, string>? The programs and libraries among those, by their names.
---@field declared table<string, string>? The source of each module that a rockspec or a luaopen_ function names.
local Inventory = {}
Inventory.__index = Inventory

--- Returns the inventory of a tree. It has all of its repository, if that belongs to the tree.
---@param search_path luaperf.SearchPath
---@param tree luaperf.Tree
---@return luaperf.Inventory
function M.new(search_path, tree)
  local root = search_path:root_of(tree)
  return setmetatable({ search_path = search_path, tree = tree, root = root, is_committed = {} }, Inventory)
end

--- Returns whether a file is in a directory of benchmarks or tests, where names often repeat those
--- of other people's modules.
---@param path string
---@return boolean
function Inventory:is_among_specs(path)
  for name in path:sub(#self.root + 1):gmatch("([^/]+)/") do
    if search_paths.SPEC_DIRECTORY_NAMES[name] then
      return true
    end
  end
  return false
end

--- Returns the real paths in a listing that belong to this tree, without the rocks that are installed there.
---@param listing string? Relative paths, each ended by a NUL byte.
---@param directory string
---@return string[]
function Inventory:own_paths(listing, directory)
  local own = {}
  -- A project may have a hundred thousand files, so each directory is judged only once.
  local is_own = {}
  for name in (listing or ""):gmatch("[^\0]+") do
    local path = directory .. (name:find("^%./") and name:sub(2) or "/" .. name)
    local parent = path:match("^.*/")
    if is_own[parent] == nil then
      is_own[parent] = not paths.below_installed(parent) and self.search_path:belongs_to(self.tree, parent)
    end
    if is_own[parent] then
      table.insert(own, path)
    end
  end
  return own
end

---@return string[]
function Inventory:all_on_disk()
  self.on_disk = self.on_disk
    or self:own_paths(subprocess.capture({ "sh", "-c", LIST_FILES }, self.root), self.root)
  return self.on_disk
end

---@return luaperf.InventoryListing
function Inventory:listing()
  if self.listed then
    return self.listed
  end
  local tree = self.tree
  local tracked = {}
  local untracked = {}
  if tree.top then
    tracked = self:own_paths(tree:git("ls-files", "-z", "--recurse-submodules"), tree.top)
    untracked = self:own_paths(tree:git("ls-files", "-z", "--others", "--exclude-standard"), tree.top)
  end
  -- A directory may lie in a repository that ignores all of it.
  local known = #tracked > 0 and tables.join(tracked, untracked) or self:all_on_disk()
  local _, by_name = tables.group(known, function(path)
    return path:match("^.*/(.*)")
  end)
  self.listed = { tracked = tables.set(tracked), known = tables.set(known), by_name = by_name }
  return self.listed
end

--- Returns the real paths of the files that may be the project's own code.
---@return string[]
function Inventory:files()
  if not self.candidates then
    self.candidates = {}
    for path in pairs(self:listing().known) do
      if not self:is_among_specs(path) then
        table.insert(self.candidates, path)
      end
    end
    text.sort(self.candidates)
  end
  return self.candidates
end

--- Returns whether the tree had a file when it was listed, and git does not ignore it.
---@param path string
---@return boolean
function Inventory:has(path)
  return self:listing().known[path] == true
end

---@param path string
---@return boolean
function Inventory:is_tracked(path)
  return self:listing().tracked[path] == true
end

--- Returns the files whose path ends in a name.
---@param name string
---@return string[]
function Inventory:named(name)
  return self:listing().by_name[name] or {}
end

--- Returns the first of some tracked files whose contents are not those that the commit has.
---@param files string[]
---@return string?
function Inventory:find_changed(files)
  local tree = self.tree
  local blobs = {}
  local listing = tree:git("ls-tree", "-z", assert(tree.commit), "--", table.unpack(files)) or ""
  for blob, name in listing:gmatch("blob (%x+)\t([^\0]+)") do
    blobs[paths.join(tree.top, name)] = blob
  end
  local next_hash = (tree:git("hash-object", "--", table.unpack(files)) or ""):gmatch("%x+")
  for _, path in ipairs(files) do
    local hash = next_hash()
    -- The commit lists no file of a submodule. A file may have been committed before a filter was set for it.
    local blob = blobs[path] or hash
    if hash ~= blob and tree:git("hash-object", "--no-filters", "--", path) ~= blob then
      return path
    end
    self.is_committed[path] = true
  end
  return nil
end

--- Returns a file that is not the commit's, or nil. `git status` does not show that: it passes over new files and
--- those that git was told to assume unchanged, and a build comes after it. What was built counts as its sources do.
--- What git ignores is no part of any commit, and a workload that is not committed is told apart by its digest.
---@param files luaperf.UsedFile[]
---@return string?
function Inventory:find_uncommitted(files)
  local tracked = {}
  for _, file in ipairs(files) do
    local is_rebuilt = file.build and (self.tree:has_built(file.path) or not self:is_tracked(file.path))
    local parts =
      tables.join({ not is_rebuilt and file.path or nil }, file.build and file.build.sources or {})
    for _, path in ipairs(file.is_own and parts or {}) do
      local is_guessed = path ~= file.path and not file.build.is_certain[path]
      if self:is_tracked(path) then
        tables.append(tracked, { not self.is_committed[path] and path or nil })
      elseif self:has(path) and not (file.is_workload or is_guessed or self.tree:has_built(path)) then
        return path
      end
    end
  end
  return #tracked > 0 and self:find_changed(tracked) or nil
end

--- Returns the names under which a file may have been required, the likeliest first.
---@param path string
---@return string[]
function M.names_of(path)
  local stem = path:gsub("%.%w+$", ""):gsub("/init$", "")
  local exact = paths.below_installed(stem)
  if exact then
    return { (exact:gsub("/", ".")) }
  end
  local parts = paths.components(stem)
  local names = {}
  for first = #parts, math.max(1, #parts - MAX_NAME_PARTS + 1), -1 do
    table.insert(names, table.concat(parts, ".", first))
  end
  return names
end

--- Returns the name of the luaopen_ function of a module. As in `require`, it drops all from a hyphen on,
--- and has "_" for each dot.
---@param name string
---@return string
local function opener_of(name)
  return "luaopen_" .. name:gsub("%-.*", ""):gsub("%.", "_")
end

--- Returns the file that a rockspec installs as a module, or that defines the luaopen_ function of a C module.
---@param name string
---@param is_native boolean
---@return string?
function Inventory:declaring(name, is_native)
  if not self.declared then
    self.declared = {}
    for _, path in ipairs(self:files()) do
      local extension = contents.extension(path)
      local code = (extension == "rockspec" or contents.NATIVE_SOURCES[extension]) and fs.read(path) or ""
      if extension == "rockspec" then
        for module, file in code:gmatch("([%w_.-]+)[\"']?%]?%s*=%s*[\"']([^\"'\n\0]+%.lua)[\"']") do
          local source = paths.join(self.root, file)
          self.declared[module] = self:has(source) and source or self.declared[module]
        end
      else
        for opener in code:gmatch("(luaopen_[%w_]+)%s*%b()%s*{") do
          self.declared[opener] = path
        end
      end
    end
  end
  return self.declared[is_native and opener_of(name) or name]
end

--- Returns the names of the packages of which a contender read a module, such as "app" for lua/app/work.lua.
---@param files luaperf.UsedFile[]
---@return table<string, true>
function Inventory:packages_of(files)
  local packages = {}
  local directories = self.search_path:module_directories(self.tree)
  for _, file in ipairs(files) do
    packages[file.module and file.module:match("^([^.]+)%.") or ""] = true
    for _, directory in ipairs(directories) do
      local below = paths.contains(directory, file.original) and paths.relative(directory, file.original)
      packages[below and below:match("^([^/]+)/") or ""] = true
    end
  end
  return packages
end

--- Returns whether a directory is part of a package. The file pkg/json.lua is then the module
--- "pkg.json", and says nothing about a module "json".
---@param directory string
---@param packages table<string, true> The packages of which a contender read a module.
---@return boolean
function Inventory:is_in_package(directory, packages)
  while directory ~= self.root and paths.contains(self.root, directory) do
    if packages[directory:match("[^/]*$")] or core.file_kind(directory .. "/init.lua") then
      return true
    end
    directory = fs.directory_of(directory)
  end
  return false
end

--- Returns the sources to which a module's name leads from some directory of the tree.
---@param name string
---@param is_native boolean
---@param packages table<string, true>
---@return string[]
function Inventory:of_module(name, is_native, packages)
  local found = {}
  local stem = "/" .. name:gsub("%.", "/")
  for _, extension in ipairs(text.keys(is_native and contents.NATIVE_SOURCES or contents.LUA_SOURCES)) do
    for _, ending in ipairs({ stem .. "." .. extension, stem .. "/init." .. extension }) do
      for _, path in ipairs(self:named(ending:match("[^/]*$"))) do
        local matches = path:sub(-#ending) == ending and not self:is_among_specs(path)
        if matches and not self:is_in_package(path:sub(1, -#ending - 1), packages) then
          table.insert(found, path)
        end
      end
    end
  end
  return found
end

--- Returns the name of a program, or that of a shared library without its version.
---@param path string
---@return string
local function plain_name(path)
  return (path:match("^.*/(.*)"):gsub("%.so%.[%d.]+$", ".so"))
end

--- Returns the program or the shared library of this tree that an installed one has the name of. A program
--- also has the name of each link to it on PATH.
---@param path string A real path.
---@return string?
function Inventory:of_executable(path)
  if not self.executables then
    self.executables = {}
    for _, own in ipairs(self:all_on_disk()) do
      local name = plain_name(own)
      if not self:is_among_specs(own) and (name:find("^lib.*%.so$") or core.is_executable(own)) then
        self.executables[name] = own
        -- LuaRocks puts a script named lua into a project, and that is no source of the interpreter.
        local on_path = name ~= "lua" and programs.find(name)
        self.executables[on_path and core.real_path(on_path) or name] = own
      end
    end
  end
  return self.executables[path] or self.executables[plain_name(path)]
end

return M
