--- A run's summary as CSV, with a record for each benchmark, target, runtime and metric.
local complexity_report = require "luaperf.report.complexity"
local core = require "luaperf.core"
local figures = require "luaperf.report.figures"
local gate_report = require "luaperf.report.gate"
local metrics = require "luaperf.results.metrics"
local omissions = require "luaperf.report.omissions"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

-- stylua: ignore
local COLUMNS = {
  "benchmark_name", "target", "side", "metric", "value", "low", "high", "unit", "exact",
  "ratio", "ratio_low", "ratio_high", "verdict", "note", "error", "lua",
}

---@param fields table<string, any> By column. Other keys are ignored.
---@return string
local function record(fields)
  local values = {}
  for i, column in ipairs(COLUMNS) do
    values[i] = fields[column] or nil
  end
  return core.csv(table.unpack(values, 1, #COLUMNS))
end

--- The entry's warnings go with its time, and so does its collector's mode.
---@param entry luaperf.Entry
---@param metric string
---@param collector string?
---@return string
local function note_of(entry, metric, collector)
  local notes = {}
  if metric == "runtime" then
    tables.append(notes, entry.warnings or {})
    tables.append(notes, { collector })
  end
  if entry.notes and entry.notes[metric] then
    table.insert(notes, entry.notes[metric])
  end
  if entry.coverage and entry.coverage[metric] then
    table.insert(notes, "scaled up from part of the time")
  end
  return table.concat(notes, ". ")
end

---@param entry luaperf.Entry
---@param find_comparison fun(entry: luaperf.Entry, metric: string): luaperf.Comparison?
---@param collector string? Words about its collector's mode.
---@return string[]
local function records_of_entry(entry, find_comparison, collector)
  local records = {}
  if entry.error then
    table.insert(records, record(entry))
  end
  for _, metric in ipairs(metrics.names({ entry })) do
    local fields = tables.merge(
      entry,
      entry.summary[metric],
      { metric = metric, note = note_of(entry, metric, collector) }
    )
    local comparison = entry.side ~= "base" and find_comparison(entry, metric)
    if comparison then
      fields.ratio = comparison.ratio
      fields.ratio_low = comparison.low
      fields.ratio_high = comparison.high
      fields.verdict = comparison.verdict
    end
    table.insert(records, record(fields))
  end
  for _, metric in ipairs(text.keys(entry.missing or {})) do
    local note = "not counted: " .. entry.missing[metric]
    table.insert(records, record(tables.merge(entry, { metric = metric, note = note })))
  end
  return records
end

--- Returns the record of one target's growth. Its value is the exponent, and its note starts with the fit.
---@param complexity luaperf.Complexity
---@return string
local function record_of_complexity(complexity)
  return record(tables.merge(complexity, {
    metric = "complexity",
    value = complexity.exponent,
    unit = "exponent of " .. complexity.param,
    note = complexity_report.describe(complexity),
  }))
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local records = { core.csv(table.unpack(COLUMNS)) }
  local find_comparison = figures.comparison_finder(run)
  local collectors = omissions.collectors(run)
  for _, entry in ipairs(run.benchmarks) do
    tables.append(records, records_of_entry(entry, find_comparison, collectors[entry]))
  end
  for _, complexity in ipairs(run.complexity or {}) do
    table.insert(records, record_of_complexity(complexity))
  end
  for _, name in ipairs(run.removed or {}) do
    table.insert(records, record({ benchmark_name = name, side = "head", error = "it was removed" }))
  end
  if run.meta.interrupted then
    table.insert(records, record({ error = "the run was interrupted, and may lack cases" }))
  end
  for _, line in ipairs(gate_report.lines(run)) do
    table.insert(records, record({ metric = "gate", note = line }))
  end
  return table.concat(records)
end

return M
