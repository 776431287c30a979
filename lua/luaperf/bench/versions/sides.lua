--- The two versions of a comparison: their trees, their cases, and whether each ran its own code.
local fs = require "luaperf.util.fs"
local origins = require "luaperf.bench.versions.origins"
local signals = require "luaperf.util.signals"
local spec = require "luaperf.worker.spec"
local suite = require "luaperf.bench.suite"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.bench.versions.trees"
local warnings = require "luaperf.results.warnings"

local M = {}

---@class luaperf.Sides
---@field base luaperf.Tree
---@field head luaperf.Tree
---@field modules string[] Relative, so that both sides have the very same names in their heaps.
---@field options luaperf.CompareOptions
local Sides = {}
Sides.__index = Sides

function Sides:__close()
  local _ <close> = self.base
  self.head:close()
end

--- Raises if a version does not exist. Use the result in a `<close>` variable, and then call prepare.
---@param options luaperf.CompareOptions
---@return luaperf.Sides
function M.open(options)
  local base, head = trees.new(options.base, "base"), trees.new(options.head, "head")
  return setmetatable(
    { base = base, head = head, modules = trees.modules(options.path), options = options },
    Sides
  )
end

--- Checks both versions out and builds them.
---@return boolean? ready
---@return string? message Why a build failed.
function Sides:prepare()
  local base, head, options = self.base, self.head, self.options
  base:fill()
  head:fill()
  for _, tree in ipairs(options.build and { base, head.directory ~= base.directory and head or nil } or {}) do
    local built, message = tree:build(options.build)
    if not built then
      return nil, message
    end
  end
  return true
end

--- The names of what base would measure by itself; nil if that cannot be known.
---@param sides luaperf.Sides
---@param paths string[]
---@param head_specs luaperf.SpecFile[]
---@return table<string, true>?
local function listed_by_base(sides, paths, head_specs)
  local options = sides.options
  local listed, cases = pcall(function()
    local own = suite.files_of(paths, sides.base, false)
    local selection = {
      timeout = options.timeout,
      project = options.project,
      directory = sides.base.directory,
      modules = sides.modules,
    }
    return suite.load(own[1] and own or head_specs, selection)
  end)
  signals.check_interrupt()
  local names = {}
  for _, case in ipairs(listed and suite.matching(cases, options) or {}) do
    for _, target in ipairs(case.targets) do
      for _, name in ipairs(spec.names(case, target)) do
        names[summary.label({ benchmark_name = name, target = target })] = true
      end
    end
  end
  return listed and names or nil
end

--- Returns the cases to measure, which are head's.
---@param paths string[]
---@return luaperf.Case[] cases
---@return table<string, true>? in_base The labels of what base's own specs have; nil if that cannot be known.
function Sides:cases(paths)
  local specs = suite.files_of(paths, self.head, true)
  local selection = tables.merge(self.options, { directory = self.head.directory, modules = self.modules })
  return suite.select(suite.load(specs, selection), selection), listed_by_base(self, paths, specs)
end

---@param case luaperf.Case
---@param target string
---@return luaperf.Contender[]
function Sides:contenders(case, target)
  local contenders, beside = {}, fs.directory_of(case.path)
  -- Base may use the helpers beside head's spec, but not where head's own modules are.
  local shared = not self.head:shares(case, self.modules)
  for i, side in ipairs({ "base", "head" }) do
    local modules = tables.join(self.modules, shared and { beside } or {})
    contenders[i] =
      { case = case, target = target, side = side, directory = self[side].directory, modules = modules }
  end
  return contenders
end

--- Returns the reasons why a measurement may not be of the two versions' own code. No gate passes over one.
---@param contenders luaperf.Contender[] As Sides:contenders gave them.
---@param loaded table<luaperf.Contender, table<string, string>> As measure.case gave it.
---@param settings luaperf.Settings Those of the case.
---@return luaperf.Warning[]
function Sides:inspect(contenders, loaded, settings)
  local found, any_own = {}, settings.allow_no_modules
  for _, contender in ipairs(contenders) do
    local other = contender.side == "base" and self.head or self.base
    local stray, own = origins.inspect(contender, loaded[contender] or {}, self[contender.side], other)
    any_own = any_own or own or contender.case.commands[contender.target] or not loaded[contender]
    found[#found + 1] = stray and warnings.new("foreign_module", { text = stray })
  end
  found[#found + 1] = not any_own and warnings.new("no_own_module") or nil
  return found
end

--- Returns what a run's meta says of the two versions.
---@return table meta The fields base, head, commit and dirty of a luaperf.Meta.
---@return luaperf.Warning[] warnings About the versions as a whole. A gate may pass over these.
function Sides:describe()
  local meta = { commit = self.head.commit, dirty = self.head.dirty }
  for _, side in ipairs({ "base", "head" }) do
    meta[side] = { label = self[side].label, commit = self[side].commit, dirty = self[side].dirty }
  end
  return meta, {}
end

return M
