--- What the formats that hold only figures say in words about throughput, percentiles, growth and the
--- collector's mode.
local complexity_report = require "luaperf.report.complexity"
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

--- Returns a function that gives words such as "the collector is incremental" for an entry. It gives nil if
--- all entries of the run have one mode.
---@param run luaperf.Run
---@return fun(entry: luaperf.Entry): string?
function M.collector_describer(run)
  local modes_differ = false
  for _, entry in ipairs(run.benchmarks) do
    modes_differ = modes_differ or entry.gc ~= nil
  end
  return function(entry)
    local mode = entry.gc or run.meta.gc
    -- Only a command has a peak of memory, and it has no collector.
    local has_collector = entry.summary ~= nil and not entry.summary["peak-memory"]
    return modes_differ and has_collector and mode and "the collector is " .. mode or nil
  end
end

--- Returns all of that and the run's growth, as lines that start with "# ".
---@param run luaperf.Run
---@return string
function M.as_comments(run)
  local sentences = M.missing(run)
  local describe_collector = M.collector_describer(run)
  for _, entry in ipairs(run.benchmarks) do
    local words = describe_collector(entry)
    if words then
      table.insert(sentences, remarks.name_of(entry) .. ": " .. words)
    end
  end
  local lines = {}
  for i, sentence in ipairs(tables.join(sentences, complexity_report.lines(run))) do
    lines[i] = "# " .. text.printable(sentence) .. "\n"
  end
  return table.concat(lines)
end

return M
