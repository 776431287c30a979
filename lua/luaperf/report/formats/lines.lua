--- A run as the scores of Dart's benchmark_harness: as the lines that it prints, such as
--- "sort(RunTime): 8.12 us.", or as calls of the caller's emitter.
local core = require "luaperf.core"
local figures = require "luaperf.report.figures"
local metrics = require "luaperf.results.metrics"
local omissions = require "luaperf.report.omissions"
local summary = require "luaperf.results.summary"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Score
---@field name string
---@field value number
---@field metric string
---@field unit string It is empty for a plain count.

---@class luaperf.Emitter
---@field emit fun(self: luaperf.Emitter, name: string, value: number, metric: string, unit: string)

local RUNTIME = "RunTime"

local DART_NAMES = { runtime = RUNTIME, cycles = "CpuCycles" }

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
local function scores_of(run)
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
      add(name, entry.summary.runtime.value / 1000, RUNTIME, "us")
    end
  end
  return scores
end

--- Calls `emitter:emit(...)` for each score.
---@param run luaperf.Run
---@param emitter luaperf.Emitter
function M.emit(run, emitter)
  for _, score in ipairs(scores_of(run)) do
    emitter:emit(score.name, score.value, score.metric, score.unit)
  end
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local lines = {}
  for i, score in ipairs(scores_of(run)) do
    local line = ("%s(%s): %s"):format(score.name, score.metric, core.json(score.value + 0.0))
    if score.unit ~= "" then
      line = line .. " " .. score.unit
    end
    if score.metric == RUNTIME then
      line = line .. "."
    end
    lines[i] = text.printable(line) .. "\n"
  end
  return table.concat(lines) .. omissions.as_comments(run)
end

return M
