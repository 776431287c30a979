--- One version of the code as it is measured: its cases, where their processes run, and whether they ran this version.
--- `run`, its anchors, `compare` and `bisect` all measure their trees through this. It runs in the tool.
local inspectors = require "luaperf.versions.inspector"
local loading = require "luaperf.suite.loading"
local search_paths = require "luaperf.versions.search_path"
local suite = require "luaperf.suite"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Where the processes of a contender run.
---@class luaperf.ContenderPlace
---@field directory string?
---@field modules luaperf.Modules
---@field helper_of fun(path: string): string Returns the file in the spec's own tree that one there stands for.

---@class luaperf.Version
---@field tree luaperf.Tree
---@field options luaperf.RunOptions
---@field search_path luaperf.SearchPath It knows the tree, and those that it is measured with.
---@field lookup luaperf.SearchPath The same, but that of a plain run of the working tree leaves all paths as they are.
---@field other luaperf.Tree? The tree that it takes turns with. Both then run one workload.
---@field inspector luaperf.Inspector? Made on first use, because it looks at the files that the build left.
---@field anchors table<luaperf.Tree, luaperf.Version> Each anchor as it runs this version's workload.
local Version = {}
Version.__index = Version

--- Returns the version of a tree that takes turns with another. Both must be checked out.
---@param tree luaperf.Tree
---@param options luaperf.RunOptions
---@param search_path luaperf.SearchPath
---@param other luaperf.Tree?
---@return luaperf.Version
function M.new(tree, options, search_path, other)
  local self = {
    tree = tree,
    options = options,
    search_path = search_path,
    lookup = search_path,
    other = other,
    anchors = {},
  }
  return setmetatable(self, Version)
end

--- Checks a tree out, and returns its version as it runs by itself. Raises if its files cannot be had.
---@param tree luaperf.Tree A revision, or the working tree. The caller closes it.
---@param options luaperf.RunOptions
---@return luaperf.Version
function M.alone(tree, options)
  tree:check_out()
  if tree.is_revision then
    return M.new(tree, options, search_paths.new(options.path, { tree }))
  end
  local version = M.new(tree, options, search_paths.new(options.path, { tree }, tree))
  version.lookup = search_paths.new(options.path, {})
  return version
end

--- Returns an anchor as a version that runs the workload of this one. Both must be built.
---@param anchor luaperf.Tree
---@return luaperf.Version
function Version:beside(anchor)
  if anchor == self.tree then
    return self
  elseif not self.anchors[anchor] then
    local search_path =
      search_paths.new(self.options.path, { anchor, self.tree }, self.search_path.working_tree)
    self.anchors[anchor] = M.new(anchor, self.options, search_path, self.tree)
  end
  return self.anchors[anchor]
end

--- Returns the inspector. The tree must be built, and from the first call on none of its files may change.
---@return luaperf.Inspector
function Version:inspecting()
  self.inspector = self.inspector or inspectors.new(self.search_path, self.tree, self.options, self.other)
  return self.inspector
end

--- Returns whether a revision runs a spec that is not its own.
---@param spec_path string
---@return boolean
function Version:borrows(spec_path)
  return self.tree.is_revision and not self.search_path:belongs_to(self.tree, spec_path)
end

--- Returns where the processes of a spec run in a tree as it is, with no workload put in place. Raises if it cannot be
--- built for the runtime.
---@param spec_path string
---@param runtime luaperf.Runtime
---@param tree luaperf.Tree
---@return luaperf.ContenderPlace
function Version:plain_place(spec_path, runtime, tree)
  local copy = tree:copy_for(self.search_path:root_of(tree), runtime)
  local lookup = copy and self.search_path or self.lookup
  local directories = lookup:directories(spec_path, self:borrows(spec_path), runtime)
  return {
    directory = copy and copy:path_of(tree.directory) or not tree:is_current() and tree.directory or nil,
    modules = self.search_path:modules(directories, spec_path, tree),
    helper_of = function(path)
      return copy and copy:original_of(path) or path
    end,
  }
end

--- Returns where the processes of a spec run. Raises if a shared workload cannot be put in place.
---@param spec_path string
---@param runtime luaperf.Runtime
---@param case? luaperf.Case
---@return luaperf.ContenderPlace
function Version:place(spec_path, runtime, case)
  local awaits_build = self.options.build and not self.tree.build_command
  if self.other or (self:borrows(spec_path) and not awaits_build) then
    return self:inspecting():workload(spec_path, runtime, case):place_in(self.tree)
  end
  return self:plain_place(spec_path, runtime, self.tree)
end

--- Returns the spec files at some paths. Where the tree has none, they are the working tree's.
---@param paths string[]
---@return luaperf.SpecFile[]
function Version:specs(paths)
  if self.tree.is_revision or self.other then
    return suite.files_for(paths, self.tree, self.search_path)
  end
  return suite.files(paths)
end

--- Returns all the cases of some specs. Raises if one does not load.
---@param specs luaperf.SpecFile[]
---@param plain_tree luaperf.Tree? Load them in this tree as it is.
---@return luaperf.Case[]
function Version:load(specs, plain_tree)
  return loading.cases(specs, self.options, function(spec_path, runtime)
    return plain_tree and self:plain_place(spec_path, runtime, plain_tree) or self:place(spec_path, runtime)
  end)
end

--- Returns one target of a case as it runs in this version. Raises if a shared workload cannot be put in place.
---@param case luaperf.Case
---@param target string
---@param side? "base"|"head"|"anchor"|"bridge"
---@return luaperf.Contender
function Version:contender(case, target, side)
  local runtime = case.runtimes[target]
  local place = self:place(case.path, runtime, case)
  return {
    case = case,
    target = target,
    runtime = runtime,
    side = side,
    directory = place.directory,
    modules = place.modules,
  }
end

--- Returns why a measurement is not that of the tree's commit, beyond the reasons that any tree may have.
---@param contender luaperf.Contender
---@param inspection luaperf.Inspection
---@param settings luaperf.Settings
---@return luaperf.Warning?
function Version:doubt_commit(contender, inspection, settings)
  local tree = self.tree
  local case = contender.case
  if not tree.is_revision then
    local claims_commit = tree.commit and not tree.dirty and not self.options.label
    local inspector = self:inspecting()
    local uncommitted = claims_commit and inspector.inventory:find_uncommitted(inspection.files) or nil
    return inspector:warning("not_committed", uncommitted)
  end
  -- A spec of the revision's own that needs nothing from outside is itself what is measured.
  local needs_own_code = inspection.uses_outside_code or (self:borrows(case.path) and not self.other)
  if needs_own_code and #inspection.own == 0 and not settings.allow_no_modules then
    local values = { version = tree.label, is_command = case.commands[contender.target] == true }
    return warnings.new("revision_not_run", values)
  end
  return nil
end

--- What `run` makes of one measurement.
---@class luaperf.Appraisal
---@field digests luaperf.Digests?
---@field needs_machine boolean It failed or wrote a file, and so may have clashed with a case that ran at the same time.
---@field objection string? Why the measurement must not be taken for this version's.
---@field doubts luaperf.Warning[] The same, for a run that may be of any code because it is not stored.

--- Returns what a contender measured, and whether that was this version.
---@param contender luaperf.Contender
---@param loaded luaperf.Loaded? What its pilot reported; nil if it failed.
---@param settings luaperf.Settings
---@return luaperf.Appraisal
function Version:appraise(contender, loaded, settings)
  if not loaded then
    return { doubts = {}, needs_machine = true }
  end
  local inspection = self:inspecting():inspect(contender, loaded)
  local doubts = tables.join(inspection.doubts, { self:doubt_commit(contender, inspection, settings) })
  local is_strict = self.tree.is_revision or self.options.store
  local objection = inspection.edit or (is_strict and doubts[1])
  if objection then
    return { objection = warnings.text(objection), doubts = {}, needs_machine = inspection.may_write }
  end
  return { digests = inspection.digests, doubts = doubts, needs_machine = inspection.may_write }
end

return M
