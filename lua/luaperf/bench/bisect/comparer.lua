--- Compares two commits of a bisection on the one case and metric whose slowdown is searched for.
local comparing = require "luaperf.bench.compare"
local findings = require "luaperf.results.gate.findings"
local sequential = require "luaperf.bench.sequential"
local sides_of = require "luaperf.bench.versions.sides"
local signals = require "luaperf.util.signals"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- What is searched for.
---@class luaperf.Slowdown
---@field case luaperf.Case It has only the target that got slower.
---@field name string The name under which the target, or its phase, is shown.
---@field metric string

--- What came of comparing two commits.
---@class luaperf.Trial
---@field finding luaperf.GateFinding If it is unjudged, it has the reason.
---@field comparison luaperf.Comparison?
---@field pair luaperf.Pair?
---@field experiment luaperf.VersionExperiment?

---@class luaperf.Comparer
---@field checkouts luaperf.Checkouts
---@field spec_tree luaperf.Tree Every commit runs its specs.
---@field slowdown luaperf.Slowdown
---@field options luaperf.BisectOptions
local Comparer = {}
Comparer.__index = Comparer

---@param checkouts luaperf.Checkouts
---@param spec_tree luaperf.Tree
---@param slowdown luaperf.Slowdown
---@param options luaperf.BisectOptions
---@return luaperf.Comparer
function M.new(checkouts, spec_tree, slowdown, options)
  local comparer = { checkouts = checkouts, spec_tree = spec_tree, slowdown = slowdown, options = options }
  return setmetatable(comparer, Comparer)
end

--- Returns the pair of an experiment that has a name.
---@param experiment luaperf.VersionExperiment
---@param name string
---@return luaperf.Pair?
function M.pair_named(experiment, name)
  for _, pair in ipairs(experiment.pairs) do
    if summary.label(pair.head) == name then
      return pair
    end
  end
  return nil
end

--- Returns the finding on the slowdown's case and metric.
---@param all luaperf.GateFinding[]
---@param slowdown luaperf.Slowdown
---@return luaperf.GateFinding
local function finding_on(all, slowdown)
  for _, finding in ipairs(all) do
    if finding.name == slowdown.name and (finding.metric or slowdown.metric) == slowdown.metric then
      return finding
    end
  end
  return findings.unjudged(slowdown.name, slowdown.name .. " was not judged")
end

---@param experiment luaperf.VersionExperiment
---@param slowdown luaperf.Slowdown
---@param all luaperf.GateFinding[]
---@return luaperf.Trial
local function trial_of(experiment, slowdown, all)
  local pair = assert(M.pair_named(experiment, slowdown.name))
  local failure = pair.head.error or pair.base.error
  if failure then
    local first_line = failure:match("[^\n]*")
    return { finding = findings.unjudged(slowdown.name, ("%s failed: %s"):format(slowdown.name, first_line)) }
  end
  return {
    finding = finding_on(all, slowdown),
    comparison = findings.compare(pair, slowdown.metric),
    pair = pair,
    experiment = experiment,
  }
end

--- Compares two commits, and measures on until `is_settled` accepts the finding or the time is up.
--- Raises on an interrupt.
---@param base string A commit's hash.
---@param head string Another commit's hash.
---@param threshold number
---@param is_settled fun(finding: luaperf.GateFinding): boolean
---@return luaperf.Trial
function Comparer:compare(base, head, threshold, is_settled)
  local slowdown = self.slowdown
  local base_tree, base_failure = self.checkouts:tree(base)
  local head_tree, head_failure = self.checkouts:tree(head)
  if not (base_tree and head_tree) then
    return {
      finding = findings.unjudged(slowdown.name, head_failure or base_failure --[[@as string]]),
    }
  end
  -- The threshold makes the metric one that the workers must count.
  local options = tables.merge(self.options, { fail_over = { [slowdown.metric] = threshold } })
  local sides = sides_of.of_built(base_tree, head_tree, options, self.spec_tree)
  local experiment = comparing.measure(sides, { slowdown.case }, options)[1]
  signals.check_interrupt()
  local all = sequential.settle(experiment, {
    risk = statistics.RISK,
    is_settled = function(so_far)
      return is_settled(finding_on(so_far, slowdown))
    end,
  })
  return trial_of(experiment, slowdown, all)
end

return M
