--- Gates the growth of a benchmark's time with its size, for a threshold on the metric "complexity". Pure.
---
--- A class is worse or it is not, so the size of that threshold does not matter. results/complexity/init.lua
--- describes a complexity, and the family of entries that it is fitted to.
local complexities = require "luaperf.results.complexity"
local summary = require "luaperf.results.summary"
local thresholds = require "luaperf.results.gate.thresholds"

local M = {}

M.METRIC = "complexity"

--- Returns whether a metric stands for an entry's growth. It does not if the entry has a figure of that name.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
function M.is_meant(entry, metric)
  return metric == M.METRIC and entry.complexity ~= nil and not (entry.summary or {})[metric]
end

--- Returns the threshold of each family that has one, by summary.key.
---@param run luaperf.Run
---@param options luaperf.GateOptions
---@return table<string, number>
local function thresholds_by_family(run, options)
  local by_family = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side == "head" and M.is_meant(entry, M.METRIC) then
      local family =
        { benchmark_name = entry.complexity.benchmark_name, target = entry.target, side = "head" }
      by_family[summary.key(family)] = thresholds.resolve(options, entry.fail_over)[M.METRIC]
    end
  end
  return by_family
end

---@param base luaperf.Complexity?
---@param head luaperf.Complexity
---@param threshold number
---@return luaperf.GateFinding
local function finding_of(base, head, threshold)
  local name = summary.label(head)
  local finding = { name = name, metric = M.METRIC, fail_over = threshold }
  if not base then
    return { outcome = "ungated", name = name, reason = name .. " has no growth on base" }
  elseif head.verdict == "slower" then
    finding.outcome = "regression"
    finding.reason = ("%s: its time grows faster with %s than it did"):format(name, head.param)
  elseif head.no_worse then
    finding.outcome = "cleared"
  else
    finding.outcome = "unjudged"
    finding.reason = ("%s may grow faster with %s than it did"):format(name, head.param)
    finding.remedy = head.reason or base.reason
  end
  return finding
end

--- Returns a finding for each family that is gated.
---@param run luaperf.Run
---@param options luaperf.GateOptions
---@return luaperf.GateFinding[]
function M.findings(run, options)
  local list = run.complexity or {}
  local find_base = complexities.base_finder(list)
  local by_family = thresholds_by_family(run, options)
  local found = {}
  for _, complexity in ipairs(list) do
    local threshold = by_family[summary.key(complexity)]
    if threshold then
      table.insert(found, finding_of(find_base(complexity), complexity, threshold))
    end
  end
  return found
end

return M
