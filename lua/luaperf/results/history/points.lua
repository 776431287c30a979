--- Chooses the best figure that each version has of one metric, and brings them all to one scale.
---
--- A point's basis is what it is drawn from. "anchor" is its ratio to a fixed commit (anchored.lua),
--- "reference" is its figure corrected for the machine's speed (speed.lua), and "raw" is its figure as it was
--- measured. A count does not depend on the machine's speed, so it is always raw.
local anchored = require "luaperf.results.history.anchored"
local anchors = require "luaperf.results.anchors"
local quantile = require "luaperf.util.quantile"
local speed = require "luaperf.results.history.speed"

local M = {}

---@alias luaperf.Basis "anchor"|"reference"|"raw"

--- One version's figure of one metric.
---@class luaperf.Point
---@field at integer The place of the version in its list, from 0.
---@field version luaperf.StoredVersion
---@field result luaperf.StoredResult
---@field basis luaperf.Basis
---@field value number
---@field low number?
---@field high number?
---@field anchored luaperf.AnchoredPoint? Present if the basis is "anchor".
---@field unanchored luaperf.Point? If the basis is "anchor", the point as it would be without its ratio.

--- Returns a raw point for each version that has the metric in this unit.
---@param case luaperf.StoredCase
---@param versions luaperf.StoredVersion[]
---@param metric string
---@param unit string
---@return luaperf.Point[]
local function raw_points(case, versions, metric, unit)
  local points = {}
  for i, version in ipairs(versions) do
    local result = case.results[version]
    local estimate = result and result.summary[metric]
    if estimate and estimate.unit == unit then
      table.insert(points, {
        at = i - 1,
        version = version,
        result = result,
        basis = "raw",
        value = estimate.value,
        low = estimate.low,
        high = estimate.high,
      })
    end
  end
  return points
end

---@param point luaperf.Point
---@param factor number?
---@return luaperf.Point
local function corrected(point, factor)
  if not factor then
    return point
  end
  return {
    at = point.at,
    version = point.version,
    result = point.result,
    basis = "reference",
    value = point.value * factor,
    low = point.low and point.low * factor,
    high = point.high and point.high * factor,
  }
end

--- Returns, for each chain of anchors, the figure that a ratio of 1 to its first anchor stands for. It is
--- chosen so that the chain's points lie amid their figures without the anchor.
---@param lists luaperf.Point[][]
---@param places table<luaperf.StoredVersion, luaperf.AnchoredPoint>
---@return table<string, number>
local function chain_scales(lists, places)
  local estimates = {}
  for _, points in ipairs(lists) do
    for _, point in ipairs(points) do
      local place = places[point.version]
      if place and point.value > 0 then
        estimates[place.chain] = estimates[place.chain] or {}
        table.insert(estimates[place.chain], point.value / math.exp(place.value))
      end
    end
  end
  local scales = {}
  for chain, list in pairs(estimates) do
    scales[chain] = quantile.median(list)
  end
  return scales
end

---@param point luaperf.Point
---@param place luaperf.AnchoredPoint
---@param scale number
---@return luaperf.Point
local function from_anchor(point, place, scale)
  return {
    at = point.at,
    version = point.version,
    result = point.result,
    basis = "anchor",
    value = scale * math.exp(place.value),
    low = scale * math.exp(place.value - place.margin),
    high = scale * math.exp(place.value + place.margin),
    anchored = place,
    unanchored = point,
  }
end

--- Returns the points of one metric of a case.
---@param case luaperf.StoredCase
---@param commits luaperf.StoredVersion[] The main branch, in order.
---@param others luaperf.StoredVersion[]
---@param metric string
---@param unit string
---@return luaperf.Point[] of_commits
---@return luaperf.Point[] of_others
function M.of(case, commits, others, metric, unit)
  local lists = { raw_points(case, commits, metric, unit), raw_points(case, others, metric, unit) }
  local exponent = anchors.speed_exponent(metric, unit)
  local versions = {}
  local all_exact = true
  for _, points in ipairs(lists) do
    for _, point in ipairs(points) do
      table.insert(versions, point.version)
      all_exact = all_exact and point.result.summary[metric].exact == true
    end
  end
  -- A rate that is exact is computed by the benchmark, and not from the clock.
  if not exponent or all_exact then
    return lists[1], lists[2]
  end

  local factors = speed.factors(case, versions, metric, exponent)
  for _, points in ipairs(lists) do
    for i, point in ipairs(points) do
      points[i] = corrected(point, factors[point.version])
    end
  end
  local places = anchored.points(case, versions, metric)
  local scales = chain_scales(lists, places)
  for _, points in ipairs(lists) do
    for i, point in ipairs(points) do
      local place = places[point.version]
      if place and scales[place.chain] then
        points[i] = from_anchor(point, place, scales[place.chain])
      end
    end
  end
  return lists[1], lists[2]
end

return M
