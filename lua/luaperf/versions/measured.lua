--- One version of the code as `run` measures it: its tree, its build, its cases, and whether it ran its own code.
---
--- The tree is the version's files: the working tree, or a checkout of a git revision. A case is a benchmark
--- with one combination of its parameters, and a contender is one of its targets as it runs in this tree.
local committed = require "luaperf.versions.committed"
local inspectors = require "luaperf.versions.inspector"
local search_paths = require "luaperf.versions.search_path"
local suite = require "luaperf.suite"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.Version
---@field tree luaperf.Tree
---@field working_tree luaperf.Tree The current directory. It is also `tree`, unless that is a revision.
---@field options luaperf.RunOptions
---@field search_path luaperf.SearchPath Made by check_out. That of the working tree knows no tree, and so
--- leaves all paths as they are.
---@field owners luaperf.SearchPath Made by check_out. It always knows the tree.
---@field is_built boolean?
---@field build_failure string?
---@field inspector luaperf.Inspector? Made on first use, because it looks at the files that the build left.
---@field anchors table<luaperf.Version, luaperf.Version>? Each anchor as it runs this version's workload.
---@field committed luaperf.Committed?
---@field measured luaperf.Version? Is set if this is such an anchor.
local Version = {}
Version.__index = Version

--- Returns a version that is not checked out yet. The caller closes its tree.
---@param tree luaperf.Tree
---@param working_tree luaperf.Tree
---@param options luaperf.RunOptions
---@return luaperf.Version
function M.new(tree, working_tree, options)
  return setmetatable({ tree = tree, working_tree = working_tree, options = options }, Version)
end

--- Checks a revision out, unless that is done. Raises if its files cannot be had.
function Version:check_out()
  if self.search_path then
    return
  elseif self.tree.is_revision then
    self.tree:check_out()
    self.search_path = search_paths.new(self.options.path, { self.tree }, self.working_tree)
    self.owners = self.search_path
  else
    self.search_path = search_paths.new(self.options.path, {})
    self.owners = search_paths.new(self.options.path, { self.tree }, self.tree)
  end
end

--- Runs the build command, if there is one. A second call only repeats the outcome of the first.
---@return boolean? built
---@return string? message
function Version:build()
  if not self.options.build then
    return true
  elseif not self.is_built and not self.build_failure then
    self.is_built, self.build_failure = self.tree:build(self.options.build)
  end
  return self.is_built, self.build_failure
end

--- Returns whether a revision runs a spec that is not its own.
---@param spec_path string
---@return boolean
function Version:borrows(spec_path)
  return self.tree.is_revision and not self.search_path:belongs_to(self.tree, spec_path)
end

--- Returns the inspector. The version must be built.
---@return luaperf.Inspector
function Version:inspecting()
  if not self.inspector then
    self.inspector =
      inspectors.new(self.owners, self.tree, self.options, self.measured and self.measured.tree)
  end
  return self.inspector
end

--- Returns an anchor as a version that runs the workload of this one. Both must be built.
---@param anchor luaperf.Version
---@return luaperf.Version
function Version:beside(anchor)
  if anchor == self then
    return self
  end
  self.anchors = self.anchors or {}
  if not self.anchors[anchor] then
    local version = M.new(anchor.tree, self.working_tree, self.options)
    version.search_path = search_paths.new(self.options.path, { anchor.tree, self.tree }, self.working_tree)
    version.owners = version.search_path
    version.measured = self
    self.anchors[anchor] = version
  end
  return self.anchors[anchor]
end

--- Returns what a worker needs to know about modules.
---@param spec_path string
---@param tree luaperf.Tree The tree in which it runs.
---@return luaperf.Modules
function Version:modules_for(spec_path, tree)
  return self.owners:modules(
    self.search_path:directories(spec_path, self:borrows(spec_path)),
    spec_path,
    tree
  )
end

--- Returns where the processes of a spec run. Raises if a borrowed workload cannot be put in place.
---@param spec_path string
---@param case? luaperf.Case
---@return luaperf.ContenderPlace
function Version:place_for(spec_path, case)
  local tree = self.tree
  local awaits_build = self.options.build and not tree.build_command
  if self:borrows(spec_path) and not awaits_build then
    return self:inspecting():workload(spec_path, case):place_in(tree)
  end
  return {
    directory = tree.is_revision and tree.directory or nil,
    modules = self:modules_for(spec_path, tree),
  }
end

--- Returns the spec files at some paths. Where a revision has none, they are the working tree's.
---@param paths string[]
---@return luaperf.SpecFile[]
function Version:specs(paths)
  if self.tree.is_revision then
    return suite.files_for(paths, self.tree, self.search_path)
  end
  return suite.files(paths)
end

--- Returns all the cases of some specs. Raises if one does not load.
---@param specs luaperf.SpecFile[]
---@param directory string Where the specs are loaded, and so whose modules they find.
---@return luaperf.Case[]
function Version:load(specs, directory)
  return suite.load(specs, self.options, function(spec_path)
    if directory == self.tree.directory then
      return self:place_for(spec_path)
    end
    return { directory = directory, modules = self:modules_for(spec_path, self.working_tree) }
  end)
end

--- Returns the fields that make a contender of a case run in this version.
---@param case luaperf.Case
---@return luaperf.ContenderPlace
function Version:place_of(case)
  local place = self:place_for(case.path, case)
  return { directory = place.directory, modules = place.modules }
end

--- What a version makes of one measurement.
---@class luaperf.Appraisal
---@field digests luaperf.Digests?
---@field objection string? Why the measurement must not be taken for this version's.
---@field doubts luaperf.Warning[] The same, for a run that may be of any code because it is not stored.

--- Returns the reasons why a measurement is not that of the tree's commit, beyond those of any tree.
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
    self.committed = self.committed or committed.new(inspector.sources)
    return claims_commit and inspector:warning("not_committed", self.committed:find_other(inspection.files))
      or nil
  end
  -- A spec of the revision's own that needs nothing from outside is itself what is measured.
  local needs_own_code = inspection.uses_outside_code or (self:borrows(case.path) and not self.measured)
  if needs_own_code and #inspection.own == 0 and not settings.allow_no_modules then
    local values = { version = tree.label, is_command = case.commands[contender.target] == true }
    return warnings.new("revision_not_run", values)
  end
  return nil
end

--- Returns what a contender measured, and whether that was this version.
---@param contender luaperf.Contender
---@param loaded luaperf.Loaded? What its pilot reported; nil if it failed.
---@param settings luaperf.Settings
---@return luaperf.Appraisal
function Version:appraise(contender, loaded, settings)
  if not loaded then
    return { doubts = {} }
  end
  local inspection = self:inspecting():inspect(contender, loaded)
  local doubts = tables.join(inspection.doubts, { self:doubt_commit(contender, inspection, settings) })
  local is_strict = self.tree.is_revision or self.options.store
  local objection = inspection.edit or (is_strict and doubts[1])
  if objection then
    return { objection = warnings.text(objection), doubts = {} }
  end
  return { digests = inspection.digests, doubts = doubts }
end

return M
