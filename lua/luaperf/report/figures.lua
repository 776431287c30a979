--- A run's figures as text. The table, Markdown and the page share these.
local display = require "luaperf.counters.display"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local runtimes = require "luaperf.results.runtimes"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- Two columns are not metrics: the instructions per cycle, and the number of timed calls.
M.IPC = "IPC"
M.ITERATIONS = "iterations"

--- A brief figure leaves out a margin of up to this share, and is rounded from this size up.
local WIDEST_UNSAID = 0.05
local LEAST_ROUNDED = 1e4

--- The colour of each verdict. "same" has none.
---@type table<luaperf.Verdict, luaperf.Style>
M.VERDICT_STYLES = { slower = "red", faster = "green", unsure = "dim" }

--- Returns the ends of an interval that is too wide to be written with ±, because that would reach across zero.
---@param estimate luaperf.Estimate It has an interval.
---@return number? low Nil if ± suits the interval.
---@return number? high
function M.wide_interval(estimate)
  local margin = estimate.high - estimate.value
  if margin <= math.abs(estimate.value) then
    return nil
  end
  local low = estimate.low or estimate.value - margin
  if estimate.unit == "ns" and estimate.value >= 0 then
    low = math.max(low, 0)
  end
  return low, estimate.high
end

--- Returns text such as "±1.2%", or "(0 to 2.99)" for a wide interval. It is empty if there is no interval,
--- or if the count never varied.
---@param estimate luaperf.Estimate
---@return string
function M.margin(estimate)
  if not estimate.high or summary.is_constant(estimate) then
    return ""
  end
  local low, high = M.wide_interval(estimate)
  if low and high then
    local low_text = low == 0 and "0" or number.quantity(low, estimate.unit)
    return ("(%s to %s)"):format(low_text, number.quantity(high, estimate.unit))
  elseif estimate.value == 0 then
    return "±" .. number.quantity(estimate.high, estimate.unit)
  end
  return "±" .. number.percent((estimate.high - estimate.value) / math.abs(estimate.value))
end

--- Returns a metric's value, with the marks that docs/reference/formats.md explains.
---@param entry luaperf.Entry
---@param metric string
---@param rounded boolean? Even a whole count gets only three digits.
---@return string
function M.value(entry, metric, rounded)
  local estimate = entry.summary and entry.summary[metric]
  if not estimate then
    return entry.error and "failed" or "-"
  end
  local shown
  local is_single_count = not estimate.high and estimate.unit ~= "ns"
  if (summary.is_constant(estimate) or is_single_count) and not rounded then
    shown = number.whole(estimate.value, estimate.unit)
  else
    shown = number.quantity(estimate.value, estimate.unit)
  end
  if metric == "runtime" and entry.unresolved then
    shown = "≤" .. shown
  elseif not estimate.high or (summary.is_constant(estimate) and not estimate.exact) then
    shown = "~" .. shown
  end
  if entry.coverage and entry.coverage[metric] then
    shown = shown .. "*"
  end
  return shown
end

---@param entry luaperf.Entry
---@return number?
function M.instructions_per_cycle(entry)
  local values = {}
  for metric, estimate in pairs(entry.summary or {}) do
    values[metric] = estimate.value
  end
  return display.ipc(values)
end

--- Returns the text of one cell of a table: usually a value and its margin.
---@param entry luaperf.Entry
---@param column string A metric, M.IPC or M.ITERATIONS.
---@return string
function M.cell(entry, column)
  if column == M.IPC then
    local ipc = M.instructions_per_cycle(entry)
    return ipc and number.significant(ipc) or "-"
  elseif column == M.ITERATIONS then
    return number.whole(summary.iterations(entry))
  end
  local estimate = entry.summary and entry.summary[column]
  if estimate and metrics.is_rare(estimate) then
    -- Of an event this rare, all that is worth reading is how rare it is.
    local decimals = math.floor(-math.log(estimate.high, 10))
    return "<" .. number.fixed(10 ^ -decimals, decimals)
  end
  local margin = estimate and M.margin(estimate) or ""
  return M.value(entry, column) .. (margin ~= "" and " " .. margin or "")
end

--- Returns a metric in few characters: rounded, and with its margin only if that is wide.
---@param entry luaperf.Entry
---@param metric string
---@return string
function M.brief(entry, metric)
  local estimate = entry.summary and entry.summary[metric]
  if not estimate or metrics.is_rare(estimate) then
    return M.cell(entry, metric)
  elseif estimate.high and estimate.high - estimate.value > WIDEST_UNSAID * math.abs(estimate.value) then
    return M.cell(entry, metric)
  end
  return M.value(entry, metric, math.abs(estimate.value) >= LEAST_ROUNDED)
end

--- Returns a ratio of times and its interval, such as "11.9×" and "(11.3–12.6)". The text goes with the
--- verdict, so for "faster" it says how many times faster.
---@param comparison luaperf.Comparison
---@return string ratio
---@return string interval It is empty if there is none.
function M.ratio(comparison)
  local ratio = comparison.ratio
  local low, high = comparison.low, comparison.high
  if comparison.verdict == "faster" then
    ratio = 1 / ratio
    low, high = 1 / high, 1 / low
  end
  local function show(value)
    -- Near 1, three significant digits would hide the difference.
    return math.abs(ratio - 1) < 0.1 and number.fixed(value, 3) or number.significant(value)
  end
  local interval = ""
  if low and high then
    interval = ("(%s–%s)"):format(show(low), show(high))
  end
  return show(ratio) .. "×", interval
end

---@alias luaperf.ComparisonFinder fun(entry: luaperf.Entry, metric: string): luaperf.Comparison?

--- Returns a function that finds the comparison of an entry's metric in a run.
---@param run luaperf.Run
---@return luaperf.ComparisonFinder
function M.comparison_finder(run)
  local function key(item, metric)
    return summary.case_key(item) .. metric
  end
  local by_key = {}
  for _, comparison in ipairs(run.comparisons) do
    by_key[key(comparison, comparison.metric)] = comparison
  end
  return function(entry, metric)
    return by_key[key(entry, metric)]
  end
end

--- Returns the entries of a run, each in a list with its rivals.
---@param run luaperf.Run
---@return luaperf.Entry[][]
function M.cases(run)
  return (tables.group(run.benchmarks, summary.rivals_key))
end

--- Returns the collector's mode of each entry. It is empty if each runtime has one mode in all its entries.
---@param run luaperf.Run
---@return table<luaperf.Entry, string?>
function M.collector_modes(run)
  local modes = {}
  local by_runtime = {}
  local differ = false
  -- The two sides of a `diff` may be on two runtimes that no label names. Their modes then tell them apart.
  local has_choice = runtimes.any_chosen(run.benchmarks)
  for _, entry in ipairs(run.benchmarks) do
    -- An entry names its mode only if it is not that of the run.
    modes[entry] = entry.gc or run.meta.gc
    if not entry.error then
      local runtime = has_choice and entry.lua or ""
      by_runtime[runtime] = by_runtime[runtime] or modes[entry] or ""
      differ = differ or by_runtime[runtime] ~= (modes[entry] or "")
    end
  end
  return differ and modes or {}
end

--- Returns an entry's name for the formats that have only a name, such as "decode/cjson@head".
---@param entry luaperf.Entry
---@return string
function M.flat_name(entry)
  return summary.label(entry) .. (entry.side and "@" .. entry.side or "")
end

return M
