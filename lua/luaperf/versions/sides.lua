--- The two versions of a comparison: what there is to compare, and whether each ran its own code. It runs in the tool.
local cases_of = require "luaperf.suite.cases"
local git = require "luaperf.versions.git"
local search_paths = require "luaperf.versions.search_path"
local selecting = require "luaperf.suite.selection"
local signals = require "luaperf.util.signals"
local suite = require "luaperf.suite"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local versions = require "luaperf.versions"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.Sides
---@field base luaperf.Version
---@field head luaperf.Version
---@field spec_tree luaperf.Tree Both sides run its specs.
local Sides = {}
Sides.__index = Sides

--- Checks two trees out and builds them. Raises if the files of one cannot be had.
---@param base luaperf.Tree
---@param head luaperf.Tree
---@param options luaperf.RunOptions
---@return string? failure Why a build failed.
function M.prepare(base, head, options)
  for _, tree in ipairs({ base, head }) do
    tree:check_lfs_contents()
    tree:check_out()
  end
  if head.directory ~= base.directory then
    return base:prepare(options) or head:prepare(options)
  end
  local failure = head:prepare(options)
  base.build_command = head.build_command
  base.build_runtime = head.build_runtime
  base.built_ns = head.built_ns
  return failure
end

--- Returns the sides of two trees that are checked out and built. The caller still owns the trees.
---@param base luaperf.Tree
---@param head luaperf.Tree
---@param options luaperf.RunOptions
---@param spec_tree? luaperf.Tree The built tree whose specs both sides run; by default, head.
---@return luaperf.Sides
function M.new(base, head, options, spec_tree)
  spec_tree = spec_tree or head
  local third = spec_tree ~= head and spec_tree ~= base and spec_tree or nil
  local search_path = search_paths.new(options.path, { head, base, third })
  local sides = setmetatable({
    base = versions.new(base, options, search_path, head),
    head = versions.new(head, options, search_path, base),
    spec_tree = spec_tree,
  }, Sides)
  -- From here on, no file of either may change.
  sides.base:inspecting()
  sides.head:inspecting()
  return sides
end

--- Returns the names under which the cases' results are shown, such as "decode/cjson", by summary.case_key.
---@param cases luaperf.Case[]
---@return table<string, string>
local function labels_of(cases)
  local labels = {}
  for _, case in ipairs(cases) do
    for _, target in ipairs(case.targets) do
      for _, identity in ipairs(cases_of.identities(case, target)) do
        labels[summary.case_key(identity)] = summary.label(identity)
      end
    end
  end
  return labels
end

--- Returns the labels of what base would measure by itself, or nil if that cannot be known.
---@param paths string[]
---@param head_specs luaperf.SpecFile[]
---@return table<string, string>? labels
---@return string? failure Why its own specs do not load. Without specs of its own, it lost no case.
function Sides:list_base(paths, head_specs)
  local base = self.base
  local selection = tables.merge(base.options, { specs = paths })
  local options = base.options
  local project = options.project
  if project and project.selection_in then
    -- Head's project settings may have dropped a spec, a group or a runtime that base's still choose.
    local readable, result = pcall(project.selection_in, base.tree.directory)
    if not readable then
      return nil, tostring(result)
    end
    if result then
      selection = result
      local own_project = tables.merge(project)
      own_project.lua = result.lua
      options = tables.merge(options, { project = own_project })
    end
  end
  local own_specs = suite.own_files(selection.specs, base.tree, base.search_path)
  local has_specs = #own_specs > 0
  local listed, result =
    pcall(base.load, base, has_specs and own_specs or head_specs, has_specs and base.tree or nil, options)
  signals.check_interrupt()
  if listed then
    return labels_of(selecting.matching(result, selection))
  end
  return nil, has_specs and tostring(result) or nil
end

--- What there is to compare.
---@class luaperf.CaseListing
---@field cases luaperf.Case[] The cases to measure, which are those of head's specs.
---@field in_base table<string, string>? By summary.case_key, the labels in base's own specs, if they are known.
---@field doubt luaperf.Warning? It says that base's own specs do not load. That fails the gate.

--- Returns what head's specs have to compare. Raises if a spec cannot be found, or if the options select no case.
---@param paths string[]
---@return luaperf.CaseListing?
---@return string? fault Why one of head's specs does not load.
function Sides:list(paths)
  local head = self.head
  local specs = head:specs(paths)
  local loaded, result = pcall(head.load, head, specs)
  signals.check_interrupt()
  if not loaded then
    return nil, tostring(result)
  end
  local cases = selecting.select(result, head.options)
  local in_base, failure = self:list_base(paths, specs)
  local doubt = failure and warnings.new("base_not_listed", { base = self.base.tree.label, reason = failure })
  return { cases = cases, in_base = in_base, doubt = doubt }
end

--- Returns base's contender and head's, for one target of a case. Both have the spec's workload. Raises if
--- that cannot be put in place.
---@param case luaperf.Case
---@param target string
---@return luaperf.Contender[]
function Sides:contenders(case, target)
  return { self.base:contender(case, target, "base"), self.head:contender(case, target, "head") }
end

--- Returns whether a side ran a file of its own tree that the other side did not run too.
---@param inspection luaperf.Inspection
---@param other luaperf.Inspection
---@return boolean
local function ran_own_code(inspection, other)
  local run_by_other = {}
  for _, file in ipairs(other.files) do
    run_by_other[file.original] = true
  end
  for _, path in ipairs(inspection.own) do
    if not run_by_other[path] then
      return true
    end
  end
  return false
end

--- Returns what each side measured, and the reasons why that may not be the two versions' own code on one workload.
---@param contenders luaperf.Contender[] As Sides:contenders gave them.
---@param loaded table<luaperf.Contender, luaperf.Loaded> What the pilot of each reported.
---@param settings luaperf.Settings Those of the case.
---@return table<string, luaperf.Inspection> inspections By side. One that failed has none, and is reported already.
---@return luaperf.Warning[] doubts Each fails the gate.
function Sides:inspect(contenders, loaded, settings)
  local inspections = {}
  local doubts = {}
  for _, contender in ipairs(contenders) do
    if loaded[contender] then
      local inspection = self[contender.side]:inspecting():inspect(contender, loaded[contender])
      inspections[contender.side] = inspection
      tables.append(doubts, tables.join({ inspection.edit }, inspection.doubts))
    end
  end
  local base = inspections.base
  local head = inspections.head
  local needs_own_code = base
    and head
    and not settings.allow_no_modules
    and not self.base.tree:is_same_as(self.head.tree)
  if needs_own_code and #doubts == 0 and not ran_own_code(base, head) and not ran_own_code(head, base) then
    local case = contenders[1].case
    local code = case.commands[contenders[1].target] and "no_own_program" or "no_own_module"
    table.insert(doubts, warnings.new(code, { case = case.name }))
  end
  return inspections, doubts
end

--- Returns a warning about two trees as a whole, if one is due. It does not fail the gate.
---@param base luaperf.Tree
---@param head luaperf.Tree
---@return luaperf.Warning?
function M.warning(base, head)
  if base:is_same_as(head) then
    return warnings.new("same_version", { base = base.label, head = head.label })
  end
  local commits = base.commit and head.commit and git.commits_ahead(base.commit, head.commit) or 0
  if commits == 0 then
    return nil
  end
  return warnings.new("base_is_ahead", {
    base = base.is_revision and base.label or base.commit,
    head = head.is_revision and head.label or "HEAD",
    commits = commits,
  })
end

--- Returns the fields of a run's meta that name the two trees.
---@param base luaperf.Tree
---@param head luaperf.Tree
---@return table
function M.describe(base, head)
  return {
    commit = head.commit,
    dirty = head.dirty,
    base = { label = base.label, commit = base.commit, dirty = base.dirty },
    head = { label = head.label, commit = head.commit, dirty = head.dirty },
  }
end

return M
