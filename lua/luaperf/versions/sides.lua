--- The two versions of a comparison: their trees, their cases, and whether each ran its own code.
---
--- A side is one of the two: base, or head, which is compared with it. A tree is a side's files (trees.lua).
--- A case is a benchmark with one combination of parameters, and a target is one implementation of it. A
--- contender is one side of a target. The gate is the check that fails a comparison.
local cases_of = require "luaperf.suite.cases"
local contents = require "luaperf.versions.contents"
local git = require "luaperf.versions.git"
local inspectors = require "luaperf.versions.inspector"
local search_paths = require "luaperf.versions.search_path"
local signals = require "luaperf.util.signals"
local suite = require "luaperf.suite"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.versions.trees"
local warnings = require "luaperf.util.warnings"

local M = {}

local SIDES = { "base", "head" }

---@class luaperf.Sides
---@field base luaperf.Tree
---@field head luaperf.Tree
---@field options luaperf.CompareOptions
---@field spec_tree luaperf.Tree Both sides run its specs. It is head, unless M.of_built was given another.
---@field owns_trees boolean Closing the sides removes their checkouts.
---@field search_path luaperf.SearchPath Made by prepare, because it needs the checkouts.
---@field inspectors table<string, luaperf.Inspector> By side; made by prepare, after the builds.
---@field inspections table<luaperf.Loaded, luaperf.Inspection> The latest one of each contender.
local Sides = {}
Sides.__index = Sides

--- Removes both checkouts, the second even if removing the first raises.
function Sides:__close()
  if self.owns_trees then
    local _ <close> = self.base
    self.head:close()
  end
end

--- Makes the inspectors. The trees must be built.
---@param sides luaperf.Sides
local function start_inspecting(sides)
  sides.inspections = setmetatable({}, { __mode = "k" })
  sides.inspectors = {
    base = inspectors.new(sides.search_path, sides.base, sides.options, sides.head),
    head = inspectors.new(sides.search_path, sides.head, sides.options, sides.base),
  }
end

--- Returns the two versions, which are not checked out yet. Raises if one does not exist. Keep the result in
--- a `<close>` variable, and then call prepare.
---@param options luaperf.CompareOptions
---@return luaperf.Sides
function M.open(options)
  local head = options.head and trees.named(options.head, "head") or trees.current()
  local base = trees.named(options.base, "base", head.is_revision and head.commit or nil)
  local sides = { base = base, head = head, options = options, spec_tree = head, owns_trees = true }
  return setmetatable(sides, Sides)
end

--- Returns the sides for two trees that are already checked out and built, so prepare is not to be called.
--- The caller still owns the trees, and can use them in other comparisons.
---@param base luaperf.Tree
---@param head luaperf.Tree
---@param options luaperf.CompareOptions Its `base`, `head` and `build` are not used.
---@param spec_tree? luaperf.Tree The built tree whose specs both sides run; by default, head.
---@return luaperf.Sides
function M.of_built(base, head, options, spec_tree)
  spec_tree = spec_tree or head
  local sides = { base = base, head = head, options = options, spec_tree = spec_tree, owns_trees = false }
  local versions = { head, base }
  if spec_tree ~= head and spec_tree ~= base then
    table.insert(versions, spec_tree)
  end
  local current = trees.current()
  local has_revision = false
  for _, tree in ipairs(versions) do
    has_revision = has_revision or tree.is_revision
    if tree.directory == current.directory then
      current = tree
    end
  end
  sides.search_path = search_paths.new(options.path, versions, has_revision and current or nil)
  start_inspecting(sides)
  return setmetatable(sides, Sides)
end

--- Checks both versions out and builds them. Raises if a version's files cannot be had.
---@return boolean? ready
---@return string? message Why a build failed.
function Sides:prepare()
  local base = self.base
  local head = self.head
  for _, tree in ipairs({ base, head }) do
    tree:check_lfs_contents()
    tree:check_out()
  end

  local working_tree
  if base.is_revision or head.is_revision then
    working_tree = self.options.head and trees.current() or head
  end
  self.search_path = search_paths.new(self.options.path, { head, base }, working_tree)

  local to_build = head.directory == base.directory and { head } or { base, head }
  for _, tree in ipairs(self.options.build and to_build or {}) do
    local built, message = tree:build(self.options.build)
    if not built then
      return nil, message
    end
  end
  if head.directory == base.directory then
    base.build_command = head.build_command
    base.built_ns = head.built_ns
  end
  start_inspecting(self)
  return true
end

--- Loads specs in one of the trees, and returns their cases.
---@param specs luaperf.SpecFile[]
---@param tree luaperf.Tree
---@param is_shared boolean They are the specs that both sides run.
---@return luaperf.Case[]
function Sides:load(specs, tree, is_shared)
  return suite.load(specs, self.options, function(spec_path)
    if is_shared then
      return self.inspectors[tree == self.base and "base" or "head"]:workload(spec_path):place_in(tree)
    end
    local directories = self.search_path:directories(spec_path, false)
    return { directory = tree.directory, modules = self.search_path:modules(directories, spec_path, tree) }
  end)
end

--- Returns the set of the names under which the cases' results are shown, such as "decode/cjson".
---@param cases luaperf.Case[]
---@return table<string, true>
local function labels_of(cases)
  local labels = {}
  for _, case in ipairs(cases) do
    for _, target in ipairs(case.targets) do
      for _, name in ipairs(cases_of.names(case, target)) do
        labels[summary.label({ benchmark_name = name, target = target })] = true
      end
    end
  end
  return labels
end

--- Returns the labels of what base would measure by itself, or nil if that cannot be known.
---@param paths string[]
---@param head_specs luaperf.SpecFile[]
---@return table<string, true>? labels
---@return string? failure Why its own specs do not load. Without specs of its own, it lost no case.
function Sides:list_base(paths, head_specs)
  local selection = tables.merge(self.options, { specs = paths })
  local project = self.options.project
  if project and project.selection_in then
    -- Head's project settings may have dropped a spec or a group that base's still choose.
    local readable, result = pcall(project.selection_in, self.base.directory)
    if not readable then
      return nil, tostring(result)
    end
    selection = result or selection
  end
  local own_specs = suite.own_files(selection.specs, self.base, self.search_path)
  local has_specs = #own_specs > 0
  local listed, result =
    pcall(self.load, self, has_specs and own_specs or head_specs, self.base, not has_specs)
  signals.check_interrupt()
  if listed then
    return labels_of(suite.matching(result, selection))
  end
  return nil, has_specs and tostring(result) or nil
end

--- What there is to compare.
---@class luaperf.CaseListing
---@field cases luaperf.Case[] The cases to measure, which are those of the spec tree.
---@field in_base table<string, true>? The labels of what base's own specs have; nil if that cannot be known.
---@field doubt luaperf.Warning? It says that base's own specs do not load. That fails the gate.

--- Returns what there is to compare. Raises if a spec cannot be found, or if the options select no case.
---@param paths string[]
---@return luaperf.CaseListing?
---@return string? fault Why one of head's specs does not load.
function Sides:list(paths)
  local specs = suite.files_for(paths, self.spec_tree, self.search_path)
  local loaded, result = pcall(self.load, self, specs, self.spec_tree, true)
  signals.check_interrupt()
  if not loaded then
    return nil, tostring(result)
  end
  local cases = suite.select(result, self.options)
  local in_base, failure = self:list_base(paths, specs)
  local doubt = failure and warnings.new("base_not_listed", { base = self.base.label, reason = failure })
  return { cases = cases, in_base = in_base, doubt = doubt }
end

--- Returns base's contender and head's, for one target of a case. Both have the spec's workload. Raises if
--- that cannot be put in place.
---@param case luaperf.Case
---@param target string
---@return luaperf.Contender[]
function Sides:contenders(case, target)
  local contenders = {}
  for i, side in ipairs(SIDES) do
    local place = self.inspectors[side]:workload(case.path, case):place_in(self[side])
    contenders[i] =
      { case = case, target = target, side = side, directory = place.directory, modules = place.modules }
  end
  return contenders
end

--- Returns what a contender measured.
---@param contender luaperf.Contender
---@param loaded luaperf.Loaded
---@return luaperf.Inspection
function Sides:inspection(contender, loaded)
  self.inspections[loaded] = self.inspections[loaded]
    or self.inspectors[contender.side]:inspect(contender, loaded)
  return self.inspections[loaded]
end

--- Returns the digests of what a contender measured. Returns nil if it failed or could not be recorded.
---@param contender luaperf.Contender As Sides:contenders gave it.
---@param loaded luaperf.Loaded? What measure.case gave for it.
---@return luaperf.Digests?
function Sides:digests(contender, loaded)
  return loaded and self:inspection(contender, loaded).digests
end

--- Returns whether a contender ran machine code of its own tree, whose work no count of the Lua VM shows.
---@param contender luaperf.Contender As Sides:contenders gave it.
---@param loaded luaperf.Loaded? What measure.case gave for it.
---@return boolean
function Sides:runs_own_native_code(contender, loaded)
  for _, file in ipairs(loaded and self:inspection(contender, loaded).files or {}) do
    if file.is_own and contents.is_native(file.path) then
      return true
    end
  end
  return false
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

--- Returns the reasons why a measurement may not be of the two versions' own code on one workload. Each
--- fails the gate.
---@param contenders luaperf.Contender[] As Sides:contenders gave them.
---@param loaded table<luaperf.Contender, luaperf.Loaded> As measure.case gave it.
---@param settings luaperf.Settings Those of the case.
---@return luaperf.Warning[]
function Sides:inspect(contenders, loaded, settings)
  local found = {}
  local inspections = {}
  for _, contender in ipairs(contenders) do
    -- A side that failed has loaded nothing, and is reported already.
    if loaded[contender] then
      -- A file may have been edited since the last look.
      self.inspections[loaded[contender]] = nil
      local inspection = self:inspection(contender, loaded[contender])
      table.insert(inspections, inspection)
      tables.append(found, tables.join({ inspection.edit }, inspection.doubts))
    end
  end
  local first, second = table.unpack(inspections)
  local needs_own_code = second
    and not settings.allow_no_modules
    and not self.base:is_same_as(self.head)
    and not ran_own_code(first, second)
    and not ran_own_code(second, first)
  if needs_own_code and #found == 0 then
    local case = contenders[1].case
    local is_command = case.commands[contenders[1].target]
    table.insert(
      found,
      warnings.new(is_command and "no_own_program" or "no_own_module", { case = case.name })
    )
  end
  return found
end

--- Returns the warnings about the two versions as a whole.
---@return luaperf.Warning[]
function Sides:general_warnings()
  local base = self.base
  local head = self.head
  local found = {}
  if base:is_same_as(head) then
    table.insert(found, warnings.new("same_version", { base = base.label, head = head.label }))
  elseif base.commit and head.commit then
    local commits = git.commits_ahead(base.commit, head.commit)
    if commits > 0 then
      local values = {
        base = base.is_revision and base.label or base.commit,
        head = head.is_revision and head.label or "HEAD",
        commits = commits,
      }
      table.insert(found, warnings.new("base_is_ahead", values))
    end
  end
  return found
end

--- Returns what a run's meta says of the two versions.
---@return table meta The fields base, head, commit and dirty of a luaperf.Meta.
---@return luaperf.Warning[] warnings About the versions as a whole. These do not fail the gate.
function Sides:describe()
  ---@type table<string, any>
  local meta = { commit = self.head.commit, dirty = self.head.dirty }
  for _, side in ipairs(SIDES) do
    local tree = self[side]
    meta[side] = { label = tree.label, commit = tree.commit, dirty = tree.dirty }
  end
  return meta, self:general_warnings()
end

return M
