--- Works out in which range the time at each size would lie if the machine had kept one speed. Pure.
---
--- The reference workload shows the machine's speed at each size. Lua code follows that speed and a sleep does
--- not. The slope of drift.lua says how far the code does, but is known only roughly. So there is a set of
--- bands for each of several slopes, and one of those sets holds the true times.
local drift = require "luaperf.results.drift"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"

local M = {}

--- Two cases differ by up to this share for reasons that neither their intervals nor the reference workload
--- show. The second share is for a case that lacks one of those.
local ALLOWANCE = 0.1
local ALLOWANCE_WITHOUT_EVIDENCE = 0.4

--- The range of the slope is tried in this many steps.
local SLOPE_STEPS = 6

--- A band reaches no further than this factor, so that its ends are finite.
local MAX_FACTOR = 1e6

--- What is known of one size.
---@class luaperf.SizeEvidence
---@field entry luaperf.Entry
---@field times luaperf.Series
---@field reference_ns number The mean time of the reference workload, or 0 if the entry has none.

--- Returns a band for one size, at the speed at which the reference workload takes `usual_ns`.
---@param evidence luaperf.SizeEvidence
---@param usual_ns number
---@param slope number
---@return luaperf.Band
local function band_of(evidence, usual_ns, slope)
  local entry = evidence.entry
  local runtime = entry.summary.runtime
  local value = runtime.value
  local margin = (runtime.high or value) / value - 1
  local allowance = ALLOWANCE_WITHOUT_EVIDENCE
  if evidence.reference_ns > 0 then
    value = value * (usual_ns / evidence.reference_ns) ^ slope
  end
  if evidence.reference_ns > 0 and #evidence.times.ids > 1 then
    local corrected = drift.corrected(evidence.times, entry, slope)
    margin = statistics.margin(corrected.values, corrected.calls) / runtime.value
    allowance = ALLOWANCE
  end
  -- Independent errors add in squares.
  local factor = math.min(math.exp(math.sqrt(margin ^ 2 + allowance ^ 2)), MAX_FACTOR)
  local size = entry.params[entry.complexity.param] --[[@as number]]
  return { size = size, value = value, low = value / factor, high = value * factor }
end

--- Returns the sets of bands, of which there is at least one. Each has a band for each entry.
---@param entries luaperf.Entry[] Each has a size, and a time above 0.
---@return luaperf.Band[][]
function M.family(entries)
  local all = {}
  local references_ns = {}
  for i, entry in ipairs(entries) do
    all[i] =
      { entry = entry, times = summary.series(entry, "runtime"), reference_ns = drift.reference_time(entry) }
    if all[i].reference_ns > 0 then
      table.insert(references_ns, all[i].reference_ns)
    end
  end
  local usual_ns = #references_ns > 0 and statistics.mean(references_ns) or 0
  local slope, slope_margin = drift.fit_slope(entries, "runtime")
  local least = math.max(slope - slope_margin, 0)
  local most = slope + slope_margin
  local band_sets = {}
  for step = 0, SLOPE_STEPS do
    local bands = {}
    for i, evidence in ipairs(all) do
      bands[i] = band_of(evidence, usual_ns, least + (most - least) * step / SLOPE_STEPS)
    end
    table.insert(band_sets, bands)
  end
  return band_sets
end

return M
