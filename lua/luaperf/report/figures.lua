--- The words for a run's figures, shared by the table and Markdown.
local display = require "luaperf.counters.display"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"

local M = {}

--- Such as "±1.2%"; empty if there is no interval, or no need for one.
---@param estimate luaperf.Estimate
---@return string
function M.margin(estimate)
  if not estimate.high or estimate.exact then
    return ""
  elseif estimate.value == 0 then
    return "±" .. number.quantity(estimate.high, estimate.unit)
  end
  return "±" .. number.percent((estimate.high - estimate.value) / math.abs(estimate.value))
end

---@param entry luaperf.Entry
---@param metric string
---@return string
function M.value(entry, metric)
  local estimate = entry.summary and entry.summary[metric]
  if not estimate then
    return entry.error and "failed" or "-"
  end
  local mark = metric == "runtime" and entry.unresolved and "≤" or not estimate.high and "~" or ""
  local shown = (
    (estimate.exact or not estimate.high and estimate.unit ~= "ns") and number.whole or number.quantity
  )(estimate.value, estimate.unit)
  return mark .. shown .. (entry.coverage and entry.coverage[metric] and "*" or "")
end

--- The value and its margin.
---@param entry luaperf.Entry
---@param metric string
---@return string
function M.cell(entry, metric)
  if metric == M.IPC then
    local ipc = M.ipc(entry)
    return ipc and number.significant(ipc) or "-"
  elseif metric == "iterations" then
    return number.whole(summary.iterations(entry))
  end
  local estimate = entry.summary and entry.summary[metric]
  if
    estimate
    and estimate.high
    and estimate.value > 0
    and estimate.high < 0.1
    and estimate.high > 1.3 * estimate.value
  then
    -- Of an event this rare, all that is worth reading is how rare.
    local decimals = math.floor(-math.log(estimate.high, 10))
    return "<" .. number.fixed(10 ^ -decimals, decimals)
  end
  local margin = estimate and M.margin(estimate) or ""
  return M.value(entry, metric) .. (margin ~= "" and " " .. margin or "")
end

M.IPC = "IPC"

---@param entry luaperf.Entry
---@return number?
function M.ipc(entry)
  local values = {}
  for metric, estimate in pairs(entry.summary or {}) do
    values[metric] = estimate.value
  end
  return display.ipc(values)
end

--- The metrics besides the time: those of the Lua VM, and all the others with IPC where it is known.
---@param run luaperf.Run
---@return string[] others
---@return string[] vm
function M.counts(run)
  local entries, others, vm = run.benchmarks, { run.meta.backend and "iterations" }, {}
  for _, metric in ipairs(metrics.names(entries)) do
    table.insert(metric:find("^lua%.") and vm or metric ~= "runtime" and others or {}, metric)
  end
  for _, entry in ipairs(entries) do
    if M.ipc(entry) then
      others[#others + 1] = M.IPC
      break
    end
  end
  return others, vm
end

--- Such as "11.9×" and "(11.3–12.6)". Near 1, three digits would say nothing. It goes with its
--- verdict, so for one that is faster it is how many times.
---@param comparison luaperf.Comparison
---@return string ratio
---@return string interval
function M.ratio(comparison)
  local ratio, low, high = comparison.ratio, comparison.low, comparison.high
  if comparison.verdict == "faster" then
    ratio, low, high = 1 / ratio, 1 / high, 1 / low
  end
  local function show(value)
    return math.abs(ratio - 1) < 0.1 and number.fixed(value, 3) or number.significant(value)
  end
  return show(ratio) .. "×", low and high and ("(%s–%s)"):format(show(low), show(high)) or ""
end

--- The comparisons of a run, to look up by entry and metric.
---@param run luaperf.Run
---@return fun(entry: luaperf.Entry, metric: string): luaperf.Comparison?
function M.index(run)
  local index = {}
  for _, comparison in ipairs(run.comparisons) do
    index[("s"):rep(3):pack(comparison.benchmark_name, comparison.target, comparison.metric)] = comparison
  end
  return function(entry, metric)
    return index[("s"):rep(3):pack(entry.benchmark_name, entry.target, metric)]
  end
end

--- The entries of a run, by case.
---@param run luaperf.Run
---@return luaperf.Entry[][]
function M.cases(run)
  local cases, by_name = {}, {}
  for _, entry in ipairs(run.benchmarks) do
    if not by_name[entry.benchmark_name] then
      by_name[entry.benchmark_name] = {}
      cases[#cases + 1] = by_name[entry.benchmark_name]
    end
    table.insert(by_name[entry.benchmark_name], entry)
  end
  return cases
end

return M
