--- Finds the spec files. loading.lua gives their cases, and selection.lua those that are to be measured. This folder runs
--- in the tool.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local DEFAULT_PATHS = { "bench" }

---@class luaperf.SpecFile
---@field file string The name that messages use.
---@field path string The real path.
---@field may_be_module boolean It was found in a directory, so it may be a module that a spec loads.

--- Returns the spec file at a path, or those in the directory there. A directory may have none.
---@param location string Where the file or directory is.
---@param name string What messages call it.
---@return luaperf.SpecFile[]
local function specs_at(location, name)
  local kind = core.file_kind(location)
  if kind == "file" then
    return { { file = name, path = errors.must(core.real_path(location)), may_be_module = false } }
  elseif kind ~= "directory" then
    errors.fail("%s: a spec must be a regular file, because every process loads it again", name)
  end
  local specs = {}
  for _, entry in ipairs(text.sort(errors.must(core.list_directory(location)))) do
    local path = location .. "/" .. entry
    -- A file whose name starts with "." or "_" is not a spec.
    if entry:find("^[^._].*%.lua$") and core.file_kind(path) == "file" then
      local file = name:gsub("/+$", "") .. "/" .. entry
      table.insert(specs, { file = file, path = errors.must(core.real_path(path)), may_be_module = true })
    end
  end
  return specs
end

--- Returns the specs of some paths, or of bench/ if there are no paths. Raises if a path has none.
---@param paths string[]
---@return luaperf.SpecFile[]
function M.files(paths)
  local specs = {}
  for _, path in ipairs(#paths > 0 and paths or DEFAULT_PATHS) do
    local kind, message = core.file_kind(path)
    if not kind then
      errors.fail("%s%s", message, #paths > 0 and "" or "; name a spec file, or put some in bench/")
    end
    local found = specs_at(path, path)
    if #found == 0 then
      errors.fail("%s: there is no spec file (*.lua) in this directory", path)
    end
    tables.append(specs, found)
  end
  return specs
end

--- Returns the specs that a tree itself has at some paths. It may have none.
---@param paths string[]
---@param tree luaperf.Tree
---@param search_path luaperf.SearchPath Tells what a path stands for in the tree.
---@return luaperf.SpecFile[]
function M.own_files(paths, tree, search_path)
  local specs = {}
  for _, path in ipairs(#paths > 0 and paths or DEFAULT_PATHS) do
    for _, reading in ipairs(search_path:translate(path)) do
      local location = tree.directory .. "/" .. reading
      if not reading:find("^/") and core.file_kind(location) then
        tables.append(specs, specs_at(location, reading))
        break
      end
    end
  end
  return specs
end

--- Returns the specs to measure in a tree. For a path at which it has none, M.files gives them.
---@param paths string[]
---@param tree luaperf.Tree
---@param search_path luaperf.SearchPath
---@return luaperf.SpecFile[]
function M.files_for(paths, tree, search_path)
  local function own_or_users(some_paths)
    local own = M.own_files(some_paths, tree, search_path)
    return #own > 0 and own or M.files(some_paths)
  end
  if #paths == 0 then
    return own_or_users(paths)
  end
  local specs = {}
  for _, path in ipairs(paths) do
    tables.append(specs, own_or_users({ path }))
  end
  return specs
end

return M
