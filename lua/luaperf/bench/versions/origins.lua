--- Checks that a version ran its own modules. `require` falls back on any copy that is installed, and
--- then a change goes unseen, or is filed under the wrong commit.
---
--- A tree is the files of one version (trees.lua). A contender is one implementation of a benchmark, as it
--- runs in one tree. A spec is a file that returns benchmarks, and its helpers are the modules beside it that
--- are not the code to measure. `modules` has the file of each loaded module by its name.
local commands = require "luaperf.bench.versions.commands"
local core = require "luaperf.core"
local paths = require "luaperf.bench.versions.paths"
local search_paths = require "luaperf.bench.versions.search_path"
local sources = require "luaperf.bench.versions.sources"
local spec = require "luaperf.worker.spec"
local text = require "luaperf.util.text"
local warnings = require "luaperf.results.warnings"

local M = {}

--- Where the code that one contender ran came from.
---@class luaperf.Origin
---@field own string[] The files of its own tree that it ran, without the spec's helpers.
---@field uses_outside_code boolean It ran a module or a program from outside its tree.
---@field foreign luaperf.Warning? Names code of the project that it took from elsewhere.

--- Inspects the contenders that run in one tree.
---@class luaperf.Inspector
---@field search_path luaperf.SearchPath
---@field tree luaperf.Tree
---@field sources luaperf.Sources
local Inspector = {}
Inspector.__index = Inspector

--- Returns the inspector for one tree.
---@param search_path luaperf.SearchPath
---@param tree luaperf.Tree
---@return luaperf.Inspector
function M.inspector(search_path, tree)
  local inspector = { search_path = search_path, tree = tree, sources = sources.new(search_path, tree) }
  return setmetatable(inspector, Inspector)
end

--- Returns the real paths of all the files in some directories that `require` would take for a module.
---@param name string
---@param directories string[]
---@param tree luaperf.Tree Relative directories start in it.
---@return string[]
local function files_for(name, directories, tree)
  local files = {}
  for _, directory in ipairs(directories) do
    local stem = paths.resolve(directory, tree.directory) .. "/" .. name:gsub("%.", "/")
    for _, ending in ipairs({ ".lua", "/init.lua", ".so" }) do
      local path = core.real_path(stem .. ending)
      if path then
        table.insert(files, path)
      end
    end
  end
  return files
end

--- Returns whether a file of a tree is the project's code: not a dependency, a helper or the spec.
--- A spec is often named after the module that it measures.
---@param path string
---@param case luaperf.Case
---@return boolean
function Inspector:is_project_code(path, case)
  local search_path = self.search_path
  local owner = search_path:owner(path)
  if not owner or search_paths.is_installed(path) or search_path:is_helper(path, case.path) then
    return false
  end
  local spec_file = search_path:spec_directory(case.path) .. case.path:match("/[^/]*$")
  return path ~= paths.resolve(spec_file, owner.directory)
end

--- Returns whether some version has a module where `require` looks.
---@param name string
---@param contender luaperf.Contender
---@return boolean
function Inspector:is_on_search_path(name, contender)
  for _, tree in ipairs(self.search_path.trees) do
    for _, path in ipairs(files_for(name, contender.modules, tree)) do
      if self:is_project_code(path, contender.case) then
        return true
      end
    end
  end
  return false
end

--- Returns whether a module came from a directory that the user named with --path.
---@param name string
---@param path string
---@return boolean
function Inspector:is_named(name, path)
  for _, file in ipairs(files_for(name, self.search_path.named, self.tree)) do
    if file == path then
      return true
    end
  end
  return false
end

--- Returns the file of this tree from which a module seems to be made, or nil if there is none.
---@param name string
---@param modules table<string, string>
---@param case luaperf.Case
---@return string?
function Inspector:find_source(name, modules, case)
  local is_loaded = {}
  for _, path in pairs(modules) do
    is_loaded[path] = true
  end
  for _, path in ipairs(self.sources:of_module(name, modules)) do
    if not is_loaded[path] and self:is_project_code(path, case) then
      return path
    end
  end
  return nil
end

--- Returns a warning if a module that came from outside this tree is the project's, and otherwise nil.
---@param name string
---@param modules table<string, string>
---@param contender luaperf.Contender
---@return luaperf.Warning?
function Inspector:check_outside_module(name, modules, contender)
  local path = modules[name]
  local case = contender.case
  local values = { version = self.tree.label, module = name, file = path }
  if self:is_project_code(path, case) or self:is_on_search_path(name, contender) then
    return warnings.new("foreign_module", values)
  end

  -- Beside a spec outside the project there may be a copy of a project's module, and beside any spec a
  -- library that was built from one version's source. Other helpers are meant to be shared.
  local search_path = self.search_path
  if search_path:owner(path) and search_path:is_helper(path, case.path) and path:find("%.lua$") then
    return nil
  end
  -- What follows is judged by names alone, so the user can overrule it with --path.
  if self:is_named(name, path) then
    return nil
  end
  local source = self:find_source(name, modules, case)
  local parent = modules[name:match("^(.*)%.")]
  local has_own_parent = parent
    and search_path:belongs_to(self.tree, parent)
    and self:is_project_code(parent, case)
  if not source and has_own_parent then
    source = parent
  end
  if not source then
    return nil
  end
  values.source = paths.relative(self.tree.directory, source)
  return warnings.new("installed_module", values)
end

--- Returns where the code that a contender ran came from.
---@param contender luaperf.Contender
---@param loaded table<string, string> What its worker reported.
---@return luaperf.Origin
function Inspector:inspect(contender, loaded)
  local modules, argv = spec.split_report(loaded)
  ---@type luaperf.Origin
  local origin = { own = {}, uses_outside_code = false }
  for _, name in ipairs(text.keys(modules)) do
    local path = modules[name]
    local is_helper = self.search_path:is_helper(path, contender.case.path)
    if not self.search_path:belongs_to(self.tree, path) then
      origin.uses_outside_code = true
      origin.foreign = origin.foreign or self:check_outside_module(name, modules, contender)
    elseif not is_helper then
      table.insert(origin.own, path)
    end
  end
  if not argv then
    return origin
  end
  -- A command runs in another process, so the modules that its spec loaded are not what is measured.
  local command = commands.inspect(argv, self.sources)
  return { own = command.own, uses_outside_code = true, foreign = origin.foreign or command.foreign }
end

return M
