--- One version of the code as `run` measures it: its tree, its build, its cases, and whether it ran its own code.
---
--- The tree is the version's files: the working tree, or a checkout of a git revision. A case is a benchmark
--- with one combination of its parameters, and a contender is one of its targets as it runs in this tree.
local origins = require "luaperf.bench.versions.origins"
local search_paths = require "luaperf.bench.versions.search_path"
local suite = require "luaperf.bench.suite"
local warnings = require "luaperf.results.warnings"

local M = {}

---@class luaperf.Version
---@field tree luaperf.Tree
---@field working_tree luaperf.Tree The current directory. It is also `tree`, unless that is a revision.
---@field options luaperf.RunOptions
---@field search_path luaperf.SearchPath Made by check_out.
---@field is_built boolean?
---@field build_failure string?
---@field inspector luaperf.Inspector? Made on first use, because it looks at the files that the build left.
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
  else
    self.search_path = search_paths.new(self.options.path, {})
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

--- Returns where a spec's `require` looks first.
---@param spec_path string
---@return string[]
function Version:modules_for(spec_path)
  return self.search_path:directories(spec_path, self:borrows(spec_path))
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
  return suite.load(specs, self.options, {
    directory = directory,
    modules_for = function(spec_path)
      return self:modules_for(spec_path)
    end,
  })
end

--- Returns the fields that make a contender of a case run in this version.
---@param case luaperf.Case
---@return { directory: string?, modules: string[] }
function Version:place_of(case)
  local directory = self.tree.is_revision and self.tree.directory or nil
  return { directory = directory, modules = self:modules_for(case.path) }
end

--- Returns the reason why a measurement must not be taken for this version's, or nil if there is none.
---@param contender luaperf.Contender
---@param loaded table<string, string>? What its worker reported; nil if it failed.
---@param settings luaperf.Settings
---@return string?
function Version:objection(contender, loaded, settings)
  if not loaded or not self.tree.is_revision then
    return nil
  end
  self.inspector = self.inspector or origins.inspector(self.search_path, self.tree)
  local origin = self.inspector:inspect(contender, loaded)
  if origin.foreign then
    return warnings.text(origin.foreign)
  end
  local case = contender.case
  -- A spec of the revision's own that needs nothing from outside is itself the code that is measured.
  local needs_own_code = origin.uses_outside_code or self:borrows(case.path)
  if needs_own_code and #origin.own == 0 and not settings.allow_no_modules then
    local values = { version = self.tree.label, is_command = case.commands[contender.target] == true }
    return warnings.text(warnings.new("revision_not_run", values))
  end
  return nil
end

return M
