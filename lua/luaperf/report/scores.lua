--- A run as a flat list of scores, with the names and units of Dart's benchmark_harness.
local figures = require "luaperf.report.figures"
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"

local M = {}

---@class luaperf.Score
---@field name string
---@field value number
---@field metric string
---@field unit string It is empty for a plain count.

M.RUNTIME = "RunTime"

local DART_NAMES = { runtime = M.RUNTIME, cycles = "CpuCycles" }

--- Matches ASCII punctuation, and the lower-case letter after it. %p and %l would follow the locale.
local WORD_START = "[\0-/:-@[-`{-\127]+([a-z]?)"

--- Turns "page-faults" into "PageFaults".
---@param metric string
---@return string
local function camel_case(metric)
  if DART_NAMES[metric] then
    return DART_NAMES[metric]
  end
  local name = ("-" .. metric):gsub(WORD_START, function(letter)
    return letter ~= "" and string.char(letter:byte() - 32) or ""
  end)
  return name
end

--- Each entry's time comes after its other scores, in microseconds.
---@param run luaperf.Run
---@return luaperf.Score[]
function M.list(run)
  local scores = {}
  local function add(name, value, metric, unit)
    table.insert(scores, { name = name, value = value, metric = metric, unit = unit })
  end
  for _, entry in ipairs(run.benchmarks) do
    local name = figures.flat_name(entry)
    for _, metric in ipairs(metrics.names({ entry })) do
      local estimate = entry.summary[metric]
      if metric ~= "runtime" then
        add(name, estimate.value, camel_case(metric), estimate.unit == "count" and "" or estimate.unit)
      end
    end
    if not entry.error and entry.summary.runtime then
      add(name .. ".totalIterations", summary.iterations(entry), "Count", "")
      add(name, entry.summary.runtime.value / 1000, M.RUNTIME, "us")
    end
  end
  return scores
end

return M
