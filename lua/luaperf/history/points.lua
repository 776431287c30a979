--- Makes the points of a series: the best figure that each version has of one metric, all on one scale. It runs in the
--- tool.
local anchored = require "luaperf.history.anchored"
local anchors = require "luaperf.results.anchors"
local drift = require "luaperf.results.drift"
local scatter = require "luaperf.history.shifts.scatter"
local quantile = require "luaperf.util.quantile"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- What a point is drawn from. "anchor" is its ratio to a fixed commit (anchored.lua), "reference" is its figure
--- corrected for the machine's speed (results/drift.lua), and "raw" is its figure as it was measured. A count does not
--- depend on the machine's speed, so it is always raw.
---@alias luaperf.Basis "anchor"|"reference"|"raw"

---@class luaperf.BasisKind: luaperf.PointKind
---@field basis luaperf.Basis
---@field margin_share number How much of a point's interval is noise.

--- The noise of a count, and of a time on each basis. The interval of a corrected time is still that of the raw
--- time, so a part of it is a change of the machine's speed that the correction removes.
---@type table<string, luaperf.BasisKind>
local KINDS = {
  count = { basis = "raw", drift = 0.02, margin_share = 1 },
  raw = { basis = "raw", drift = 0.15, margin_share = 1 },
  reference = { basis = "reference", drift = 0.05, margin_share = 0.6 },
  anchor = { basis = "anchor", drift = 0.003, margin_share = 1, is_steady = true },
}

--- The error of a median is this many times that of a mean.
local MEDIAN_ERROR = 1.25

--- A workload gets a scale of its own if that differs from the one before it by this many standard errors.
local NEW_SCALE_ERRORS = 3

--- One version's figure of one metric.
---@class luaperf.Point
---@field at integer The place of the version in its list.
---@field version luaperf.StoredVersion
---@field result luaperf.StoredResult
---@field kind luaperf.BasisKind
---@field value number
---@field low number?
---@field high number?
---@field is_corrected boolean? The reference has corrected its figure, or the scale of its chain.
---@field anchored luaperf.AnchoredPoint? Present if the basis is "anchor".
---@field scale luaperf.ChainScale? Likewise.
---@field offset luaperf.Offset? The error that it shares with the other points of its anchor, or of none.

--- Returns a raw point for each version that has the metric in this unit.
---@param case luaperf.StoredCase
---@param versions luaperf.StoredVersion[]
---@param metric string
---@param unit string
---@return luaperf.Point[]
local function raw_points(case, versions, metric, unit)
  local kind = anchors.speed_exponent(metric, unit) and KINDS.raw or KINDS.count
  local points = {}
  for i, version in ipairs(versions) do
    local result = case.results[version]
    local estimate = result and result.summary[metric]
    if estimate and estimate.unit == unit then
      table.insert(points, {
        at = i - 1,
        version = version,
        result = result,
        kind = kind,
        value = estimate.value,
        low = estimate.low,
        high = estimate.high,
      })
    end
  end
  return points
end

--- Returns the share of its time that a result is on the CPU, or 1 if that is not known.
---@param result luaperf.StoredResult
---@return number
local function share_on_cpu(result)
  local on_cpu = result.summary["task-clock"]
  local runtime = result.summary.runtime
  return on_cpu and runtime and runtime.value > 0 and math.min(on_cpu.value / runtime.value, 1) or 1
end

--- Brings each point that has a reference to the machine's median speed.
---@param points luaperf.Point[] Changed in place.
---@param exponent integer 1 for a time, and -1 for a rate.
local function correct_by_reference(points, exponent)
  local usable = {}
  local references = {}
  local times = {}
  local shares = {}
  for _, point in ipairs(points) do
    if point.result.reference and point.value > 0 then
      table.insert(usable, point)
      table.insert(references, point.result.reference)
      table.insert(times, point.value ^ exponent)
      table.insert(shares, share_on_cpu(point.result))
    end
  end
  if #usable == 0 then
    return
  end
  local usual = quantile.median(references)
  local slope = drift.slope_over_versions(references, times, quantile.median(shares))
  for i, point in ipairs(usable) do
    local factor = (usual / references[i]) ^ (exponent * slope)
    point.kind = KINDS.reference
    point.is_corrected = true
    point.value = point.value * factor
    point.low = point.low and point.low * factor
    point.high = point.high and point.high * factor
  end
end

--- The figure that a ratio of 1 to a chain's first anchor stands for. That is the anchor's own figure, so it depends
--- on the workload that the anchor ran.
---@class luaperf.ChainScale
---@field points luaperf.Point[] Those that it is for.
---@field value number It makes them lie amid their figures without the anchor.
---@field deviation number Its standard error, as a share.

---@param points luaperf.Point[]
---@param places table<luaperf.StoredVersion, luaperf.AnchoredPoint>
---@return luaperf.ChainScale
local function scale_of(points, places)
  local estimates = {}
  local variance = 0
  for i, point in ipairs(points) do
    estimates[i] = point.value / math.exp(places[point.version].value)
    variance = variance + point.kind.drift ^ 2
  end
  local deviation = MEDIAN_ERROR * math.sqrt(variance) / #points
  return { points = points, value = quantile.median(estimates), deviation = deviation }
end

--- Returns the scales of all chains. Most changes of workload leave a case's cost as it was, and keep the scale.
---@param points luaperf.Point[]
---@param places table<luaperf.StoredVersion, luaperf.AnchoredPoint>
---@return luaperf.ChainScale[]
local function chain_scales(points, places)
  local groups = tables.group(points, function(point)
    local place = point.value > 0 and places[point.version]
    return place and place.chain .. "\0" .. (place.shares_workload and point.result.workload or "") or nil
  end)
  local scales = {}
  local latest_by_chain = {}
  for _, group in ipairs(groups) do
    local chain = places[group[1].version].chain
    local scale = scale_of(group, places)
    local latest = scales[latest_by_chain[chain]]
    local limit = latest and NEW_SCALE_ERRORS * math.sqrt(scale.deviation ^ 2 + latest.deviation ^ 2)
    if latest and math.abs(math.log(scale.value / latest.value)) <= limit then
      scales[latest_by_chain[chain]] = scale_of(tables.join(latest.points, group), places)
    else
      table.insert(scales, scale)
      latest_by_chain[chain] = #scales
    end
  end
  return scales
end

--- Draws each point that has a ratio to an anchor from that ratio.
---@param scales luaperf.ChainScale[] Their points are changed in place.
---@param places table<luaperf.StoredVersion, luaperf.AnchoredPoint>
local function draw_from_anchors(scales, places)
  for _, scale in ipairs(scales) do
    for _, point in ipairs(scale.points) do
      local place = places[point.version]
      point.kind = KINDS.anchor
      point.anchored = place
      point.scale = scale
      point.value = scale.value * math.exp(place.value)
      point.low = scale.value * math.exp(place.value - place.margin)
      point.high = scale.value * math.exp(place.value + place.margin)
    end
  end
end

--- Gives each point its offset from the first anchor of the series. An anchor's is the error of its links. In a later
--- chain, and with no anchor, it also has the errors of the scales that it was lined up by.
---@param points luaperf.Point[] Changed in place.
---@param first_scale luaperf.ChainScale
local function add_offsets(points, first_scale)
  local latest = first_scale
  local chain_variances = { [first_scale.points[1].anchored.chain] = 0 }
  local offsets = {}
  for _, point in ipairs(points) do
    local place = point.anchored
    if place then
      chain_variances[place.chain] = chain_variances[place.chain]
        or latest.deviation ^ 2 + point.scale.deviation ^ 2
      local variance = chain_variances[place.chain] + (place.link_margin / scatter.MARGIN_DEVIATIONS) ^ 2
      offsets[place.anchor] = offsets[place.anchor] or { deviation = math.sqrt(variance) }
      point.offset = offsets[place.anchor]
      latest = point.scale
    else
      offsets[latest] = offsets[latest] or { deviation = latest.deviation }
      point.offset = offsets[latest]
    end
  end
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
  local of_commits = raw_points(case, commits, metric, unit)
  local of_others = raw_points(case, others, metric, unit)
  local all = tables.join(of_commits, of_others)
  local versions = {}
  local all_exact = true
  for i, point in ipairs(all) do
    versions[i] = point.version
    all_exact = all_exact and summary.is_constant(point.result.summary[metric])
  end
  local exponent = anchors.speed_exponent(metric, unit)
  -- A rate that is exact is computed by the benchmark, and not from the clock.
  if exponent and not all_exact then
    correct_by_reference(all, exponent)
    local places = anchored.points(case, versions, metric)
    local scales = chain_scales(all, places)
    draw_from_anchors(scales, places)
    if scales[1] then
      add_offsets(of_commits, scales[1])
    end
  end
  return of_commits, of_others
end

return M
