--- Decides where `require` looks, for every command that loads a spec, and which tree a file belongs to. It runs in the
--- tool.
---
--- A directory inside a tree is given to the workers as a relative path. Each worker runs in its own
--- tree, so it finds its own files there, and all workers have the very same strings in their heaps.
--- An absolute path in the result is a directory that all trees share.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local interpreter = require "luaperf.runtime.interpreter"
local paths = require "luaperf.util.paths"
local tables = require "luaperf.util.tables"
local trees_of = require "luaperf.versions.trees"

local M = {}

--- Where a project usually keeps its modules.
local PROJECT_DIRECTORIES = { ".", "./lua", "./src" }

--- A module beside a spec is a helper of the spec if their directory has one of these names. Anywhere
--- else it may be the very code that is measured, so no tree may borrow it from another.
M.SPEC_DIRECTORY_NAMES = tables.set({
  "bench",
  "benches",
  "benchmark",
  "benchmarks",
  "perf",
  "performance",
  "spec",
  "specs",
  "test",
  "tests",
})

--- A directory whose files belong to a tree, unless they are in a deeper root.
---@class luaperf.Root
---@field path string
---@field tree luaperf.Tree

---@class luaperf.SearchPath
---@field trees luaperf.Tree[] The versions, and the working tree if one of them is a revision.
---@field working_tree luaperf.Tree? Present if one of the versions is a revision.
---@field roots luaperf.Root[]
---@field named string[] The directories of --path.
---@field inherited string[] The directories of LUA_PATH and LUA_CPATH that lie in a tree.
---@field helpers table<string, [string?, boolean]> What find_helpers gave for each spec.
local SearchPath = {}
SearchPath.__index = SearchPath

--- Returns whether all of a tree's repository belongs to it. That is not so when the versions are two
--- directories of one repository, or when only one of them is in a repository, which may be unrelated.
---@param tree luaperf.Tree
---@param trees luaperf.Tree[]
---@return boolean
local function owns_repository(tree, trees)
  for _, other in ipairs(trees) do
    local shares_repository = other.top == tree.top and other.directory ~= tree.directory
    if not other.top or shares_repository then
      return false
    end
  end
  return true
end

--- Returns the directories that decide which tree a file belongs to.
---@param trees luaperf.Tree[]
---@param working_tree luaperf.Tree?
---@param named string[] The directories of --path, as the user wrote them.
---@return luaperf.Root[]
local function find_roots(trees, working_tree, named)
  local roots = {}
  for _, tree in ipairs(trees) do
    table.insert(roots, { path = tree.directory, tree = tree })
    if tree.top and (tree.is_revision or tree == working_tree or owns_repository(tree, trees)) then
      table.insert(roots, { path = tree.top, tree = tree })
    end
  end
  if working_tree or #trees < 2 then
    return roots
  end
  -- Without git, only a path such as ../src shows that a version reaches above its directory.
  for _, directory in ipairs(named) do
    local first = paths.resolve(directory, trees[1].directory)
    local second = paths.resolve(directory, trees[2].directory)
    if first ~= second then
      table.insert(roots, { path = first, tree = trees[1] })
      table.insert(roots, { path = second, tree = trees[2] })
    end
  end
  return roots
end

--- Returns the tree that a real path belongs to, or nil. One tree may lie inside another, as a
--- checkout does when TMPDIR is in the project, and then the inner one has the path.
---@param path string
---@return luaperf.Tree?
function SearchPath:owner(path)
  local deepest
  for _, root in ipairs(self.roots) do
    local is_deeper = not deepest or #root.path > #deepest.path
    if is_deeper and paths.contains(root.path, path) then
      deepest = root
    end
  end
  return deepest and deepest.tree
end

--- Returns whether a real path belongs to a tree. Two versions may be the same directory.
---@param tree luaperf.Tree
---@param path string
---@return boolean
function SearchPath:belongs_to(tree, path)
  local owner = self:owner(path)
  return owner ~= nil and owner.directory == tree.directory
end

--- Returns the directory that holds all of a tree: the top of its repository, if that belongs to it.
---@param tree luaperf.Tree
---@return string
function SearchPath:root_of(tree)
  return tree.top and self:belongs_to(tree, tree.top) and tree.top or tree.directory
end

--- Returns the paths that a path from the user may stand for, the likeliest first. A relative one starts in
--- whichever tree a worker runs in, and an absolute one is the same for all trees.
---@param path string
---@return string[]
function SearchPath:translate(path)
  local working_tree = self.working_tree
  local readings = {}
  if not paths.is_absolute(path) then
    if not working_tree then
      return { path }
    end
    -- A path that leaves the repository would lead from a checkout into TMPDIR.
    local depth = #paths.components(paths.relative(working_tree.top or "/", working_tree.directory))
    if paths.levels_up(path) <= depth then
      table.insert(readings, path)
    end
  end
  local real = paths.resolve(path)
  local owner = self:owner(real)
  if owner then
    table.insert(readings, paths.relative(owner.directory, real))
  end
  if not owner or paths.below_installed(real) then
    table.insert(readings, real)
  end
  return readings
end

--- Returns the current directory as a tree, if one of some versions is a revision. It may be one of them.
---@param versions luaperf.Tree[]
---@return luaperf.Tree?
local function working_tree_of(versions)
  local has_revision = false
  local current
  for _, tree in ipairs(versions) do
    has_revision = has_revision or tree.is_revision
    current = current or (tree:is_current() and tree)
  end
  return has_revision and (current or trees_of.current()) or nil
end

--- Makes the search path of some versions, which must be checked out. With no versions, every path stays what it is.
---@param named string|string[]|nil The directories of --path.
---@param versions luaperf.Tree[]
---@param working_tree? luaperf.Tree The current directory, if it is known already.
---@return luaperf.SearchPath
function M.new(named, versions, working_tree)
  named = tables.as_list(named)
  working_tree = working_tree or working_tree_of(versions)
  local trees = tables.join(versions, { working_tree })
  local self = setmetatable({
    trees = trees,
    working_tree = working_tree,
    roots = find_roots(trees, working_tree, named),
    named = {},
    inherited = {},
    helpers = {},
  }, SearchPath)
  for _, directory in ipairs(named) do
    tables.append(self.named, self:translate(directory))
  end
  for directory in (";" .. package.path .. ";" .. package.cpath):gmatch(";(/[^?;]*)/%?") do
    local real = paths.resolve(directory)
    local owner = self:owner(real)
    if owner then
      table.insert(self.inherited, paths.relative(owner.directory, real))
    end
  end
  return self
end

--- Returns the directories of a tree in which `require` finds the project's modules, without the tree's own.
---@param tree luaperf.Tree
---@return string[]
function SearchPath:module_directories(tree)
  local directories = {}
  for _, directory in ipairs(tables.join(self.named, PROJECT_DIRECTORIES)) do
    local real = paths.resolve(directory, tree.directory)
    if not paths.contains(real, tree.directory) then
      table.insert(directories, real)
    end
  end
  return directories
end

--- Returns the directory of benchmarks that holds a spec and its helpers, or nil if the spec lies beside code.
---@param spec_path string A real path.
---@return string? directory A real path.
---@return boolean is_package `require` can also reach it as a package of the project, such as src/perf/.
function SearchPath:find_helpers(spec_path)
  local directory = fs.directory_of(spec_path)
  local owner = self:owner(directory)
  if not owner then
    return directory, false
  end
  local first_name = paths.relative(owner.directory, directory):match("^[^/]*")
  local last_name = paths.relative(owner.top or owner.directory, directory):match("[^/]*$")
  local helpers = M.SPEC_DIRECTORY_NAMES[first_name] and paths.join(owner.directory, first_name)
    or M.SPEC_DIRECTORY_NAMES[last_name] and directory
  if not helpers then
    return nil, false
  end
  for _, named in ipairs(self.named) do
    if paths.resolve(named, owner.directory) == directory then
      return nil, false
    end
  end
  local is_package = core.file_kind(helpers .. "/init.lua") ~= nil or core.file_kind(helpers .. ".lua") ~= nil
  for _, modules in ipairs(self:module_directories(owner)) do
    if modules == helpers then
      -- The user has named bench/ as code, and only bench/micro/ is left.
      helpers = directory
    end
    -- A project may itself be called "perf" or "test", and then has its modules below it.
    local is_project = helpers == owner.directory
      and paths.contains(helpers, modules)
      and core.file_kind(modules)
    if is_project then
      return nil, false
    end
    is_package = is_package or paths.contains(modules, helpers)
  end
  return helpers, is_package
end

--- Does the same, but decides only once for each spec.
---@param spec_path string
---@return string? directory
---@return boolean is_package
function SearchPath:helpers_of(spec_path)
  self.helpers[spec_path] = self.helpers[spec_path] or { self:find_helpers(spec_path) }
  local decided = self.helpers[spec_path]
  return decided[1], decided[2]
end

--- Returns the directory of a spec: relative if it is in a tree, and otherwise absolute.
---@param spec_path string A real path.
---@return string
function SearchPath:spec_directory(spec_path)
  local directory = fs.directory_of(spec_path)
  local owner = self:owner(directory)
  return owner and paths.relative(owner.directory, directory) or directory
end

--- Returns the directories in which a spec's `require` looks, in order, before package.path.
---@param spec_path string A real path.
---@param is_shared boolean The spec also runs in a tree that it is not from, and takes its helpers along.
---@param runtime luaperf.Runtime
---@return string[]
function SearchPath:directories(spec_path, is_shared, runtime)
  local inherited = {}
  for i, directory in ipairs(self.inherited) do
    inherited[i] = interpreter.counterpart(directory, runtime) or directory
  end
  local beside = self:spec_directory(spec_path)
  local helpers, is_package = self:helpers_of(spec_path)
  if not (is_shared and helpers) then
    return tables.distinct(tables.join(self.named, { beside }, PROJECT_DIRECTORIES, inherited))
  end
  -- The helpers come after the tree's own directories, so that they never hide one of its modules. Each
  -- version has them in place (workload.lua), unless their directory is a package.
  local places = tables.join(is_package and {} or { beside }, { fs.directory_of(spec_path) })
  return tables.distinct(tables.join(self.named, PROJECT_DIRECTORIES, places, inherited))
end

--- Returns what a worker needs to know about modules.
---@param directories string[] Where its `require` looks first.
---@param spec_path string A real path.
---@param tree luaperf.Tree The tree in which it runs.
---@return luaperf.Modules
function SearchPath:modules(directories, spec_path, tree)
  local modules = tables.merge(directories, { withheld = tree:withheld_variables(), of_spec = {} })
  local helpers, is_package = self:helpers_of(spec_path)
  local is_for_code = tables.set(tables.join(self.named, PROJECT_DIRECTORIES))
  for _, directory in ipairs(helpers and { self:spec_directory(spec_path), fs.directory_of(spec_path) } or {}) do
    modules.of_spec[directory] = not is_for_code[directory] or nil
  end
  local owner = self:owner(spec_path)
  if helpers and owner and not is_package then
    modules.helpers = paths.relative(owner.directory, helpers)
  end
  return modules
end

--- Returns whether a file or a directory lies among the helpers of a spec, in whichever tree it is.
---@param path string A real path.
---@param spec_path string
---@return boolean
function SearchPath:is_helper(path, spec_path)
  local helpers = self:helpers_of(spec_path)
  if not helpers or paths.below_installed(path) then
    return false
  end
  local owner = self:owner(path)
  local source = self:owner(spec_path)
  if not owner or not source then
    return owner == source and paths.contains(helpers, path)
  end
  helpers = source:counterpart(helpers, owner)
  if not paths.contains(helpers, path) then
    return false
  end
  -- A directory of the project's modules may lie below the spec's, and its files are not helpers.
  for _, modules in ipairs(self:module_directories(owner)) do
    if modules ~= helpers and paths.contains(helpers, modules) and paths.contains(modules, path) then
      return false
    end
  end
  return true
end

return M
