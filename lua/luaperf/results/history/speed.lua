--- Corrects the times of a history for the speed that the machine had when each was measured.
---
--- The reference is a fixed workload that is timed beside every case. The slope says how far a metric follows
--- it: 1 if it is proportional to the reference's time, as Lua code is, and 0 if it does not depend on it, as a
--- sleep does not. results/drift.lua does the same for two runs, from their rows.
local quantile = require "luaperf.util.quantile"

local M = {}

--- Code that misses the caches can suffer more from a busy machine than the reference does.
local MAX_SLOPE = 1.5

--- The expected slope counts at least as much as a change of the machine's speed by this share.
local LEAST_EXPECTATION_WEIGHT = 0.1

--- Returns the slope to expect without evidence: the share of its time that the case is on the CPU.
---@param results luaperf.StoredResult[]
---@return number
local function expected_slope(results)
  local shares = {}
  for _, result in ipairs(results) do
    local on_cpu = result.summary["task-clock"]
    local runtime = result.summary.runtime
    if on_cpu and runtime and runtime.value > 0 then
      table.insert(shares, math.min(on_cpu.value / runtime.value, 1))
    end
  end
  return shares[1] and quantile.median(shares) or 1
end

---@param slopes { value: number, weight: number }[] The list is sorted in place.
---@return number
local function weighted_median(slopes)
  table.sort(slopes, function(a, b)
    return a.value < b.value
  end)
  local remaining = 0
  for _, slope in ipairs(slopes) do
    remaining = remaining + slope.weight / 2
  end
  for _, slope in ipairs(slopes) do
    remaining = remaining - slope.weight
    if remaining <= 0 then
      return slope.value
    end
  end
  return slopes[#slopes].value
end

--- Returns the slope that leaves the smallest differences between neighbouring results. It is a median, so
--- the few differences that the code made hardly change it.
---@param results luaperf.StoredResult[] In order. Each has a reference, and a positive figure of the metric.
---@param metric string
---@param exponent integer 1 for a time, and -1 for a rate.
---@return number
local function fit_slope(results, metric, exponent)
  local slopes = {}
  local heaviest = LEAST_EXPECTATION_WEIGHT
  for i = 2, #results do
    local speed_change = math.log(results[i].reference) - math.log(results[i - 1].reference)
    local change = math.log(results[i].summary[metric].value) - math.log(results[i - 1].summary[metric].value)
    if speed_change ~= 0 then
      table.insert(slopes, { value = exponent * change / speed_change, weight = math.abs(speed_change) })
      heaviest = math.max(heaviest, math.abs(speed_change))
    end
  end
  -- The expectation outweighs any one difference, which may be a change in the code.
  table.insert(slopes, { value = expected_slope(results), weight = 1.5 * heaviest })
  return math.min(math.max(weighted_median(slopes), 0), MAX_SLOPE)
end

--- Returns the factor that brings each version's figure to the machine's median speed. A version that has no
--- reference has no factor.
---@param case luaperf.StoredCase
---@param versions luaperf.StoredVersion[] Those that have the metric, in order.
---@param metric string
---@param exponent integer 1 for a time, and -1 for a rate.
---@return table<luaperf.StoredVersion, number>
function M.factors(case, versions, metric, exponent)
  local usable = {}
  local results = {}
  local references = {}
  for _, version in ipairs(versions) do
    local result = case.results[version]
    if result.reference and result.summary[metric].value > 0 then
      table.insert(usable, version)
      table.insert(results, result)
      table.insert(references, result.reference)
    end
  end
  if #usable == 0 then
    return {}
  end
  local usual = quantile.median(references)
  local slope = fit_slope(results, metric, exponent)
  local factors = {}
  for i, version in ipairs(usable) do
    factors[version] = (usual / references[i]) ^ (exponent * slope)
  end
  return factors
end

return M
