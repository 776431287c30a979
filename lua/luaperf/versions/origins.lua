--- Finds code of the project that a version took from elsewhere. `require`, PATH and the dynamic linker all fall
--- back on any copy that is installed, and then a change goes unseen, or is filed under the wrong commit.
local contents = require "luaperf.versions.contents"
local core = require "luaperf.core"
local paths = require "luaperf.util.paths"
local search_paths = require "luaperf.versions.search_path"
local tree_files = require "luaperf.versions.tree_files"
local warnings = require "luaperf.util.warnings"

local M = {}

--- What one contender read, as far as it matters for a file from outside its tree.
---@class luaperf.OriginQuestion
---@field sources luaperf.Sources Those of its tree.
---@field workload luaperf.Workload
---@field directories string[] Where its `require` looks first.
---@field is_read table<string, true> The files that it read.
---@field modules table<string, string> The file of each module that its worker loaded.
---@field packages table<string, true> The packages of which it read a module.

--- A file from outside a tree that is the project's code.
---@class luaperf.ForeignFile
---@field file luaperf.UsedFile
---@field source string? The file of the tree that it is a copy of, or was built from.
---@field warning luaperf.Warning

--- Returns whether a file of a tree is the project's code, and neither a dependency nor workload.
--- A spec is often named after the module that it measures.
---@param question luaperf.OriginQuestion
---@param path string
---@param module? string
---@return boolean
local function is_project_code(question, path, module)
  local is_in_a_tree = question.sources.search_path:owner(path) ~= nil
  return is_in_a_tree and not search_paths.is_installed(path) and not question.workload:has(path, module)
end

--- Returns the project's file that `require` would find for a module in some version, if there is one.
---@param question luaperf.OriginQuestion
---@param name string
---@return string?
local function find_on_search_path(question, name)
  for _, tree in ipairs(question.sources.search_path.trees) do
    for _, directory in ipairs(question.directories) do
      local stem = paths.resolve(directory, tree.directory) .. "/" .. name:gsub("%.", "/")
      for _, ending in ipairs({ ".lua", "/init.lua", ".so" }) do
        local path = core.real_path(stem .. ending)
        if path and is_project_code(question, path, name) then
          return path
        end
      end
    end
  end
  return nil
end

--- Returns whether a file is in a directory that the user named with --path.
---@param question luaperf.OriginQuestion
---@param path string
---@return boolean
local function is_named(question, path)
  local sources = question.sources
  for _, directory in ipairs(sources.search_path.named) do
    local real = paths.resolve(directory, sources.tree.directory)
    if paths.contains(real, path) then
      return true
    end
  end
  return false
end

--- Returns the first of some files that is the project's code and was not read itself.
---@param question luaperf.OriginQuestion
---@param candidates string[]
---@return string?
local function first_unread(question, candidates)
  for _, path in ipairs(candidates) do
    if not question.is_read[path] and is_project_code(question, path) then
      return path
    end
  end
  return nil
end

--- Returns the file of this tree from which an outside module seems to be made.
---@param question luaperf.OriginQuestion
---@param file luaperf.UsedFile
---@return string? source
---@return string? name The name of the module.
local function find_module_source(question, file)
  local sources = question.sources
  local is_native = contents.extension(file.path) ~= "lua"
  for _, name in ipairs(file.module and { file.module } or tree_files.names_of(file.original)) do
    local source = first_unread(question, sources:of_module(name, is_native, question.packages))
    if source then
      return source, name
    end
  end
  return nil
end

--- Returns the tree's own module to whose package an outside module belongs, as "m.core" does to "m".
---@param question luaperf.OriginQuestion
---@param module string
---@return string?
local function find_own_parent(question, module)
  local sources = question.sources
  local parent = question.modules[module:match("^(.*)%.")]
  local is_own = parent and sources.search_path:belongs_to(sources.tree, parent)
  return is_own and is_project_code(question, parent) and parent or nil
end

--- Returns whether a file of another version stands in for this version's code. Data that only the other
--- has is an input that both share, and a hidden directory there holds tools.
---@param question luaperf.OriginQuestion
---@param file luaperf.UsedFile
---@return boolean
local function is_others_code(question, file)
  local sources = question.sources
  local owner = sources.search_path:owner(file.original)
  if not owner or not is_project_code(question, file.original, file.module) then
    return false
  end
  local own_digest = contents.digest(owner:counterpart(file.original, sources.tree))
  if own_digest and own_digest ~= contents.digest(file.path) then
    return true
  end
  local name = "/" .. paths.relative(sources.search_path:root_of(owner), file.original)
  local is_tool = name:find("/%.[^./]") or name:find("/node_modules/")
  return file.module ~= nil or (contents.is_code(file.path) and not is_tool)
end

--- Returns what is known of a file from outside a contender's tree, if it is the project's code.
---@param question luaperf.OriginQuestion
---@param file luaperf.UsedFile
---@return luaperf.ForeignFile?
function M.check(question, file)
  local tree = question.sources.tree
  local extension = contents.extension(file.path)
  local is_module = file.module
    or extension == "lua"
    or (extension == "so" and not file.path:find("/lib[^/]*$"))
  local name = file.module or file.path:match("[^/]*$")
  local function found(code, source)
    local values = { version = tree.label, file = file.original }
    values[is_module and "module" or "program"] = name
    values.source = code == "installed_module" and paths.relative(tree.directory, source) or nil
    return { file = file, source = source, warning = warnings.new(code, values) }
  end

  if is_others_code(question, file) then
    return found(is_module and "foreign_module" or "foreign_program")
  end
  local on_search_path = file.module and find_on_search_path(question, file.module)
  if on_search_path then
    return found("foreign_module", on_search_path)
  end
  -- Beside a spec outside the project there may be a copy of a project's module. Other helpers are meant to be
  -- shared. What follows is judged by names alone, so the user can overrule it with --path.
  if (file.is_workload and question.workload.source) or is_named(question, file.original) then
    return nil
  elseif is_module then
    local source, module = find_module_source(question, file)
    name = module or name
    source = source or (file.module and find_own_parent(question, file.module))
    return source and found("installed_module", source) or nil
  elseif contents.is_code(file.path) then
    local source = first_unread(question, { question.sources:of_executable(file.original) })
    return source and found("foreign_program", source) or nil
  end
  return nil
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
