--- Tells which entries came from another tool, and how far their figures can be trusted. Each other file of this folder
--- reads one tool's results as a run file, which results/load.lua then checks. It runs in the tool.
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- Rows that come without the id of a run get one made of this prefix and a digest of their file. So a
--- file that is merged twice counts once.
M.ID_PREFIX = "file-"

--- Returns whether an entry's rows came from another tool.
---@param entry luaperf.Entry
---@return boolean
function M.is_imported(entry)
  local first = entry.results[1]
  return first ~= nil and first.run:sub(1, #M.ID_PREFIX) == M.ID_PREFIX
end

--- The peak memory of one command differs from one use of hyperfine to the next by up to about this many bytes.
local PEAK_MARGIN_BYTES = 256 * 1024

--- Returns the least half-width of a metric's interval, whatever its rows say. hyperfine's peak of memory is
--- the largest so far, so its rows agree even where the runs did not.
---@param entry luaperf.Entry
---@param metric string
---@return number
function M.least_margin(entry, metric)
  local is_running_peak = metric == "peak-memory" and M.is_imported(entry)
  return (is_running_peak and not M.is_assumed_exact(entry, metric)) and PEAK_MARGIN_BYTES or 0
end

--- Returns whether an entry's file says that a metric never varies.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
function M.is_assumed_exact(entry, metric)
  return entry.assume_exact ~= nil and entry.assume_exact[metric] == true
end

--- Returns whether a metric is the same in enough rows, and is neither a time nor a rate. Other tools repeat a
--- benchmark within one process, so it is the rows that must agree, and not processes. If the file says that the
--- metric is exact, it may be of any kind, and one row is enough.
---@param entry luaperf.Entry
---@param metric string
---@param unit string
---@return boolean
local function is_exact(entry, metric, unit)
  local is_assumed = M.is_assumed_exact(entry, metric)
  if not is_assumed and (metrics.is_time(metric, unit) or metrics.is_rate(metric, unit)) then
    return false
  end
  local rows = summary.series(entry, metric, true)
  local needed = is_assumed and 1 or summary.PROCESSES_FOR_EXACT
  return rows.constant and #rows.ids >= needed
end

--- Returns the estimates that replace those in an entry's summary, because they are exact or only seem to be.
---@param entry luaperf.Entry
---@return table<string, luaperf.Estimate>
function M.estimates(entry)
  local estimates = {}
  if not M.is_imported(entry) then
    return estimates
  end
  for metric, estimate in pairs(entry.summary) do
    local margin = M.least_margin(entry, metric)
    if margin > 0 and estimate.low then
      estimates[metric] = {
        value = estimate.value,
        unit = estimate.unit,
        low = math.max(math.min(estimate.low, estimate.value - margin), 0),
        high = math.max(estimate.high, estimate.value + margin),
      }
    elseif margin == 0 and is_exact(entry, metric, estimate.unit) then
      estimates[metric] =
        tables.merge(estimate, { low = estimate.value, high = estimate.value, exact = true })
    end
  end
  return estimates
end

return M
