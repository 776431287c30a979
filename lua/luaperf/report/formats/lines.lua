--- A run as scores for an emitter, and the emitter that prints them as Dart's benchmark_harness does.
local core = require "luaperf.core"
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Emitter
---@field emit fun(self: luaperf.Emitter, name: string, value: number, metric: string, unit: string)

local NAMES = { runtime = "RunTime", cycles = "CpuCycles" }

--- "page-faults" is "PageFaults".
---@param metric string
---@return string
local function camel_case(metric)
  return NAMES[metric]
    or ("-" .. metric):gsub("[\0-/:-@[-`{-\127]+([a-z]?)", function(letter)
      return letter ~= "" and string.char(letter:byte() - 32) or ""
    end)
end

--- The time comes last, in microseconds; a plain count has the unit "".
---@param run luaperf.Run
---@param emit fun(name: string, value: number, metric: string, unit: string)
function M.scores(run, emit)
  for _, entry in ipairs(run.benchmarks) do
    local name = summary.label(entry) .. (entry.side and "@" .. entry.side or "")
    for _, metric in ipairs(metrics.names({ entry })) do
      local estimate = entry.summary[metric]
      if metric ~= "runtime" then
        emit(name, estimate.value, camel_case(metric), estimate.unit == "count" and "" or estimate.unit)
      end
    end
    if not entry.error and entry.summary.runtime then
      emit(name .. ".totalIterations", summary.iterations(entry), "Count", "")
      emit(name, entry.summary.runtime.value / 1000, NAMES.runtime, "us")
    end
  end
end

--- Calls `emitter:emit(...)`, or `emitter.emit(...)` if that is how it was written.
---@param run luaperf.Run
---@param emitter luaperf.Emitter
function M.send(run, emitter)
  local emit = emitter.emit --[[@as function]]
  local info = debug.getinfo(emit, "u")
  local first = debug.getlocal(emit, 1)
  local plain = info.nparams > 0
    and info.nparams <= 4
    and first ~= "self"
    and not (first == "_" and info.nparams < 4)
  M.scores(run, plain and not info.isvararg and emit or function(...)
    emit(emitter, ...)
  end)
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local lines = {}
  M.scores(run, function(name, value, metric, unit)
    local ending = (unit ~= "" and " " .. unit or "") .. (metric == NAMES.runtime and "." or "")
    lines[#lines + 1] = text.printable(("%s(%s): %s%s"):format(name, metric, core.json(value + 0.0), ending))
      .. "\n"
  end)
  return table.concat(lines)
end

return M
