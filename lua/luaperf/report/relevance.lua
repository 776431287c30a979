--- Decides which metrics a report shows when it is not verbose.
---
--- A default metric is one that every benchmark has without asking. Any other was asked for: it is an event
--- that the user named, a benchmark's own metric, or one that a setting turned on. All of this is read from
--- the run, so a stored run is shown as it was when it was measured.
local events = require "luaperf.counters.events"
local metrics = require "luaperf.results.metrics"
local verdict = require "luaperf.results.verdict"

local M = {}

--- A count that nobody asked for, and that is not exact, must change by this share to be worth showing.
local LEAST_CHANGE = 0.02

---@type table<string, true>
local DEFAULT_METRICS = { ["lua.instructions"] = true, ["peak-memory"] = true, [metrics.LATE_CALL] = true }
for name in events.DEFAULTS:gmatch("[^,]+") do
  DEFAULT_METRICS[name] = true
end

--- Returns whether an entry has each default event of the kernel, as a figure or with a reason for its absence.
---@param entry luaperf.Entry
---@return boolean
local function has_default_events(entry)
  local figures = entry.summary or {}
  local missing = entry.missing or {}
  for name in events.KERNEL_DEFAULTS:gmatch("[^,]+") do
    if not figures[name] and not missing[name] then
      return false
    end
  end
  return true
end

--- Returns whether the user named an event when an entry was measured.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
function M.is_named(entry, metric)
  return entry.named ~= nil and entry.named[metric] == true
end

--- Returns whether a metric of an entry was asked for. The time is always shown, and does not count.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
function M.is_asked_for(entry, metric)
  if metric == "runtime" then
    return false
  elseif not DEFAULT_METRICS[metric] or M.is_named(entry, metric) then
    return true
  end
  -- Other tools' results have no `named`. Events other than the defaults were chosen.
  return not entry.named and not has_default_events(entry)
end

--- Returns whether a comparison found a difference.
---@param comparison luaperf.Comparison?
---@return boolean
function M.differs(comparison)
  return comparison ~= nil and comparison.verdict ~= "same" and comparison.verdict ~= "unsure"
end

--- Returns whether a count that nobody asked for differs by enough to be shown.
---@param comparison luaperf.Comparison?
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return boolean
function M.is_notable(comparison, base, head)
  if not comparison or not M.differs(comparison) or metrics.follows_machine(comparison.metric) then
    return false
  elseif verdict.is_constant(comparison) then
    return true
  end
  local largest = 0
  for _, entry in ipairs({ base, head }) do
    local estimate = entry.summary and entry.summary[comparison.metric]
    largest = math.max(largest, estimate and estimate.value or 0)
  end
  return largest >= metrics.RARE_PER_CALL and math.abs(comparison.ratio - 1) >= LEAST_CHANGE
end

return M
