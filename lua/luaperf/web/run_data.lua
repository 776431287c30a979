--- The data of a run's page. docs/formats.md describes it.
local figures = require "luaperf.report.figures"
local format_version = require "luaperf.util.format_version"
local gate_report = require "luaperf.report.gate"
local json = require "luaperf.util.json"
local metrics = require "luaperf.results.metrics"
local remarks = require "luaperf.report.remarks"

local M = {}

local MAX_SAMPLES = 500

--- Returns the time per call in each row, sorted. Of many rows it returns evenly spaced ones, from the
--- least to the most.
---@param entry luaperf.Entry
---@return number[]
local function samples_of(entry)
  local times = {}
  for _, row in ipairs(entry.results) do
    if type(row.runtime) == "number" then
      table.insert(times, row.runtime)
    end
  end
  table.sort(times)
  if #times <= MAX_SAMPLES then
    return times
  end
  local spaced = {}
  for i = 1, MAX_SAMPLES do
    spaced[i] = times[1 + (i - 1) * (#times - 1) // (MAX_SAMPLES - 1)]
  end
  return spaced
end

---@param entry luaperf.Entry
---@param metric_names string[]
---@param comparison luaperf.Comparison? That of its time.
---@return table
local function benchmark_data(entry, metric_names, comparison)
  local data = {
    benchmark_name = entry.benchmark_name,
    target = entry.target,
    side = entry.side,
    params = json.object(entry.params or {}),
    summary = json.object(entry.summary or {}),
    error = entry.error,
    samples = samples_of(entry),
    shown = {},
  }
  for i, metric in ipairs(metric_names) do
    data.shown[i] = figures.cell(entry, metric)
  end
  if comparison and entry.side ~= "base" then
    local ratio, interval = figures.ratio(comparison)
    data.ratio = ratio .. " " .. interval
    data.verdict = comparison.verdict
  end
  return data
end

---@param run luaperf.Run
---@return table
function M.of_run(run)
  local data = {
    format = format_version.CURRENT,
    kind = "run",
    meta = json.object(run.meta),
    metrics = metrics.names(run.benchmarks),
    benchmarks = {},
    comparisons = run.comparisons,
    added = run.added,
    removed = run.removed,
    gate = run.gate,
    outcome = gate_report.describe(run),
    legend = remarks.legend(run),
    notes = {},
  }
  local find_comparison = figures.comparison_finder(run)
  for i, entry in ipairs(run.benchmarks) do
    data.benchmarks[i] = benchmark_data(entry, data.metrics, find_comparison(entry, "runtime"))
  end
  for i, remark in ipairs(remarks.all(run)) do
    data.notes[i] = remark.label .. " " .. remark.words
  end
  for _, name in ipairs(run.removed or {}) do
    table.insert(data.notes, "removed: " .. name)
  end
  return data
end

return M
