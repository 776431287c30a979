--- A run's summary as CSV, a record for each benchmark, target and metric.
local core = require "luaperf.core"
local figures = require "luaperf.report.figures"
local metrics = require "luaperf.results.metrics"
local text = require "luaperf.util.text"

local M = {}

-- stylua: ignore
local COLUMNS = {
  "benchmark_name", "target", "side", "metric", "value", "low", "high", "unit", "exact",
  "ratio", "ratio_low", "ratio_high", "verdict", "note", "error",
}

---@param ... table<string, any> Where a field comes from: the first that has it.
---@return string
local function record(...)
  local fields = {}
  for i, column in ipairs(COLUMNS) do
    for _, source in ipairs({ ... }) do
      fields[i] = fields[i] or source[column]
    end
  end
  return core.csv(table.unpack(fields, 1, #COLUMNS))
end

---@param entry luaperf.Entry
---@param metric string
---@return string
local function note(entry, metric)
  local notes = metric == "runtime" and table.move(entry.warnings or {}, 1, #(entry.warnings or {}), 1, {})
    or {}
  notes[#notes + 1] = entry.notes and entry.notes[metric]
  notes[#notes + 1] = entry.coverage and entry.coverage[metric] and "scaled up from part of the time"
  return table.concat(notes, ". ")
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local records, find = { core.csv(table.unpack(COLUMNS)) }, figures.index(run)
  for _, entry in ipairs(run.benchmarks) do
    records[#records + 1] = entry.error and record(entry)
    for _, metric in ipairs(metrics.names({ entry })) do
      local judged = entry.side ~= "base" and find(entry, metric) or {}
      local fields = { metric = metric, note = note(entry, metric), verdict = judged.verdict }
      fields.ratio, fields.ratio_low, fields.ratio_high = judged.ratio, judged.low, judged.high
      records[#records + 1] = record(fields, entry.summary[metric], entry)
    end
    for _, metric in ipairs(text.keys(entry.missing or {})) do
      records[#records + 1] =
        record({ metric = metric, note = "not counted: " .. entry.missing[metric] }, entry)
    end
  end
  return table.concat(records)
end

return M
