--- What the formats that hold only figures say in words: what was not measured, and what has no figure.
local complexity = require "luaperf.report.complexity"
local figures = require "luaperf.report.figures"
local gate_report = require "luaperf.report.gate"
local metrics = require "luaperf.results.metrics"
local remarks = require "luaperf.report.remarks"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local ON_REQUEST = tables.join({ metrics.THROUGHPUT.bytes, metrics.THROUGHPUT.items }, metrics.PERCENTILES)

--- Returns a sentence for each throughput and percentile that was asked for and could not be taken.
---@param run luaperf.Run
---@return string[]
function M.missing(run)
  local sentences = {}
  for _, entry in ipairs(run.benchmarks) do
    for _, metric in ipairs(ON_REQUEST) do
      local reason = entry.missing and entry.missing[metric]
      if reason then
        table.insert(sentences, ("%s has no %s: %s"):format(remarks.name_of(entry), metric, reason))
      end
    end
  end
  return sentences
end

--- Returns words such as "the collector is incremental" for each entry, if the modes differ.
---@param run luaperf.Run
---@return table<luaperf.Entry, string?>
function M.collectors(run)
  local words = {}
  for entry, mode in pairs(figures.collector_modes(run)) do
    -- Only a command has a peak of memory, and it has no collector.
    if entry.summary and not entry.summary["peak-memory"] then
      words[entry] = "the collector is " .. mode
    end
  end
  return words
end

--- Returns a sentence for each case that failed or was removed, and for an interrupt.
---@param run luaperf.Run
---@return string[]
function M.list(run)
  local sentences = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.error then
      table.insert(sentences, ("%s failed: %s"):format(remarks.name_of(entry), entry.error))
    end
  end
  for _, name in ipairs(run.removed or {}) do
    table.insert(sentences, name .. " was removed")
  end
  if run.meta.interrupted then
    table.insert(sentences, "the run was interrupted, and may lack cases")
  end
  return sentences
end

--- Returns all of that, the run's growth and the gate's outcome, as lines that start with "# ".
---@param run luaperf.Run
---@param names_failures boolean? The format has named the cases that failed in its own way.
---@return string
function M.as_comments(run, names_failures)
  local sentences = M.missing(run)
  local collectors = M.collectors(run)
  for _, entry in ipairs(run.benchmarks) do
    if collectors[entry] then
      table.insert(sentences, remarks.name_of(entry) .. ": " .. collectors[entry])
    end
  end
  local omitted = M.list(names_failures and tables.merge(run, { benchmarks = {} }) or run)
  local lines = {}
  for i, sentence in ipairs(tables.join(sentences, complexity.lines(run), omitted, gate_report.lines(run))) do
    lines[i] = "# " .. text.printable(sentence) .. "\n"
  end
  return table.concat(lines)
end

return M
