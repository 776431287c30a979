--- Finds code of the project that a version took from elsewhere. `require`, PATH and the dynamic linker all fall back
--- on any copy that is installed, and then a change goes unseen, or is filed under the wrong commit. It runs in the
--- tool.
local contents = require "luaperf.versions.contents"
local core = require "luaperf.core"
local inventories = require "luaperf.versions.inventory"
local paths = require "luaperf.util.paths"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- What one contender read, as far as it matters for a file from outside its tree.
---@class luaperf.Origins
---@field inventory luaperf.Inventory That of its tree.
---@field search_path luaperf.SearchPath
---@field tree luaperf.Tree
---@field workload luaperf.Workload
---@field directories string[] Where its `require` looks first.
---@field is_read table<string, true> The files that it read.
---@field modules table<string, string> The file of each module that its worker loaded.
---@field packages table<string, true> The packages of which it read a module.
local Origins = {}
Origins.__index = Origins

--- A file from outside a tree that is the project's code.
---@class luaperf.ForeignFile
---@field file luaperf.UsedFile
---@field source string? The file of the tree that it is a copy of, or was built from.
---@field warning luaperf.Warning

--- Returns whether a file of a tree is the project's code, and neither a dependency nor workload.
--- A spec is often named after the module that it measures.
---@param path string
---@param module? string
---@return boolean
function Origins:is_project_code(path, module)
  local is_in_a_tree = self.search_path:owner(path) ~= nil
  return is_in_a_tree and not paths.below_installed(path) and not self.workload:has(path, module)
end

--- Returns the project's file that `require` would find for a module in some version, if there is one.
---@param name string
---@return string?
function Origins:find_on_search_path(name)
  for _, tree in ipairs(self.search_path.trees) do
    for _, directory in ipairs(self.directories) do
      local stem = paths.resolve(directory, tree.directory) .. "/" .. name:gsub("%.", "/")
      for _, ending in ipairs({ ".lua", "/init.lua", ".so" }) do
        local path = core.real_path(stem .. ending)
        if path and self:is_project_code(path, name) then
          return path
        end
      end
    end
  end
  return nil
end

--- Returns whether a file is in a directory that the user named with --path.
---@param path string
---@return boolean
function Origins:is_named(path)
  for _, directory in ipairs(self.search_path.named) do
    local real = paths.resolve(directory, self.tree.directory)
    if paths.contains(real, path) then
      return true
    end
  end
  return false
end

--- Returns the first of some files that is the project's code and was not read itself.
---@param candidates string[]
---@return string?
function Origins:first_unread(candidates)
  for _, path in ipairs(candidates) do
    if not self.is_read[path] and self:is_project_code(path) then
      return path
    end
  end
  return nil
end

--- Returns the file of this tree from which an outside module seems to be made.
---@param file luaperf.UsedFile
---@return string? source
---@return string? name The name of the module.
function Origins:find_module_source(file)
  local is_native = contents.extension(file.path) ~= "lua"
  for _, name in ipairs(file.module and { file.module } or inventories.names_of(file.original)) do
    local by_name = self.inventory:of_module(name, is_native, self.packages)
    local source = self:first_unread(tables.join({ self.inventory:declaring(name, is_native) }, by_name))
    if source then
      return source, name
    end
  end
  return nil
end

--- Returns the tree's own module to whose package an outside module belongs, as "m.core" does to "m".
---@param module string
---@return string?
function Origins:find_own_parent(module)
  local parent = self.modules[module:match("^(.*)%.")]
  local is_own = parent and self.search_path:belongs_to(self.tree, parent)
  return is_own and self:is_project_code(parent) and parent or nil
end

--- Returns whether a file of another version stands in for this version's code. Data that only the other
--- has is an input that both share, and a hidden directory there holds tools.
---@param file luaperf.UsedFile
---@return boolean
function Origins:is_others_code(file)
  local owner = self.search_path:owner(file.original)
  if not owner or not self:is_project_code(file.original, file.module) then
    return false
  end
  local own_digest = contents.digest(owner:counterpart(file.original, self.tree))
  if own_digest and own_digest ~= contents.digest(file.path) then
    return true
  end
  local name = "/" .. paths.relative(self.search_path:root_of(owner), file.original)
  local is_tool = name:find("/%.[^./]") or name:find("/node_modules/")
  return file.module ~= nil or (contents.is_code(file.path) and not is_tool)
end

--- Returns what is known of a file from outside a contender's tree, if it is the project's code.
---@param file luaperf.UsedFile
---@return luaperf.ForeignFile?
function Origins:check(file)
  local extension = contents.extension(file.path)
  local is_module = file.module
    or extension == "lua"
    or (extension == "so" and not file.path:find("/lib[^/]*$"))
  local name = file.module or file.path:match("[^/]*$")
  local function found(code, source)
    local values = { version = self.tree.label, file = file.original }
    values[is_module and "module" or "program"] = name
    values.source = code == "installed_module" and paths.relative(self.tree.directory, source) or nil
    return { file = file, source = source, warning = warnings.new(code, values) }
  end

  if self:is_others_code(file) then
    return found(is_module and "foreign_module" or "foreign_program")
  end
  local on_search_path = file.module and self:find_on_search_path(file.module)
  if on_search_path then
    return found("foreign_module", on_search_path)
  end
  -- Beside a spec outside the project there may be a copy of a project's module. Other helpers are meant to be
  -- shared. What follows is judged by names alone, so the user can overrule it with --path.
  if (file.is_workload and self.workload.source) or self:is_named(file.original) then
    return nil
  elseif is_module then
    local source, module = self:find_module_source(file)
    name = module or name
    source = source or (file.module and self:find_own_parent(file.module))
    return source and found("installed_module", source) or nil
  elseif contents.is_code(file.path) then
    local source = self:first_unread({ self.inventory:of_executable(file.original) })
    return source and found("foreign_program", source) or nil
  end
  return nil
end

--- Returns the files from outside a contender's tree that are the project's code.
---@param files luaperf.UsedFile[] All that it read.
---@param inventory luaperf.Inventory
---@param workload luaperf.Workload
---@param directories string[] Where its `require` looks first.
---@return luaperf.ForeignFile[]
function M.find_foreign(files, inventory, workload, directories)
  local origins = setmetatable({
    inventory = inventory,
    search_path = inventory.search_path,
    tree = inventory.tree,
    workload = workload,
    directories = directories,
    is_read = {},
    modules = {},
    packages = inventory:packages_of(files),
  }, Origins)
  for _, file in ipairs(files) do
    origins.is_read[file.original] = true
    if file.module then
      origins.modules[file.module] = file.original
    end
  end
  local found = {}
  for _, file in ipairs(files) do
    tables.append(found, { not file.is_own and origins:check(file) or nil })
  end
  return found
end

--- Returns whether an installed copy is up to date with its source, as it is after `luarocks make`.
---@param foreign luaperf.ForeignFile
---@return boolean
function M.is_up_to_date(foreign)
  local path = foreign.file.path
  local source = foreign.source
  if not source then
    return false
  elseif contents.extension(path) == "lua" and contents.extension(source) == "lua" then
    return contents.digest(path) == contents.digest(source)
  end
  local installed = core.file_status(path)
  local own = core.file_status(source)
  return installed ~= nil and own ~= nil and installed.changed_ns >= own.modified_ns
end

return M
