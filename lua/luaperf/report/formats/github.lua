--- A run for github-action-benchmark, in the form of its tool `customSmallerIsBetter`.
local complexity_report = require "luaperf.report.complexity"
local core = require "luaperf.core"
local figures = require "luaperf.report.figures"
local gate_report = require "luaperf.report.gate"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local omissions = require "luaperf.report.omissions"
local tables = require "luaperf.util.tables"
local throughput = require "luaperf.results.throughput"

local M = {}

--- A throughput is better when higher, so it is given as the time for one unit of the work.
local INVERSE_UNITS = { [metrics.THROUGHPUT.bytes] = "ns/byte", [metrics.THROUGHPUT.items] = "ns/item" }

--- That action has one direction for a whole file, so only a metric that is better when lower can be in it.
--- It alerts on the ratio of two values, which for a rare event is chance.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
local function is_left_out(entry, metric)
  local estimate = entry.summary[metric]
  return metrics.direction(metric, estimate.unit, entry.better) ~= "lower" or metrics.is_rare(estimate)
end

---@param estimate luaperf.Estimate It has an interval.
---@return string
local function range_of(estimate)
  local low, high = figures.wide_interval(estimate)
  if low and high then
    return ("%s to %s"):format(number.significant(low), number.significant(high))
  end
  return "± " .. number.significant(estimate.high - estimate.value)
end

---@param entry luaperf.Entry
---@param metric string
---@param estimate luaperf.Estimate
---@return table
local function item_of(entry, metric, estimate)
  local item = { name = figures.flat_name(entry), unit = estimate.unit, value = estimate.value }
  if metric ~= "runtime" then
    item.name = ("%s (%s)"):format(item.name, metric)
  end
  if estimate.high then
    item.range = range_of(estimate)
    item.extra = estimate.exact and "exact" or "99% interval, across processes"
  end
  return item
end

--- Returns the time for one unit of the work in a call.
---@param runtime luaperf.Estimate
---@param amount number
---@param unit string
---@return luaperf.Estimate
local function time_per_unit(runtime, amount, unit)
  local low = runtime.low and runtime.low / amount
  local high = runtime.high and runtime.high / amount
  return { value = runtime.value / amount, low = low, high = high, unit = unit }
end

---@param entry luaperf.Entry
---@param collector string? Words about its collector's mode.
---@return table[]
local function items_of_entry(entry, collector)
  local items = {}
  for _, metric in ipairs(metrics.names({ entry })) do
    local amount = throughput.amount(entry, metric)
    local inverse_unit = INVERSE_UNITS[metric]
    if amount and amount > 0 and inverse_unit and entry.summary.runtime then
      table.insert(
        items,
        item_of(entry, inverse_unit, time_per_unit(entry.summary.runtime, amount, inverse_unit))
      )
    elseif not is_left_out(entry, metric) then
      table.insert(items, item_of(entry, metric, entry.summary[metric]))
    end
  end
  if collector and items[1] then
    items[1].extra = table.concat(tables.join({ items[1].extra }, { collector }), "; ")
  end
  return items
end

--- An exponent may be near 0, where a ratio of two means nothing. So the value is the factor by which the time
--- grows when the size doubles.
---@param complexity luaperf.Complexity It has an exponent.
---@return table
local function item_of_complexity(complexity)
  return {
    name = figures.flat_name(complexity --[[@as luaperf.Entry]]) .. " (complexity)",
    unit = "times for twice the " .. complexity.param,
    value = 2 ^ complexity.exponent,
    extra = complexity_report.describe(complexity),
  }
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local items = {}
  local collectors = omissions.collectors(run)
  for _, entry in ipairs(run.benchmarks) do
    tables.append(items, items_of_entry(entry, collectors[entry]))
  end
  for _, complexity in ipairs(run.complexity or {}) do
    if complexity.exponent then
      table.insert(items, item_of_complexity(complexity))
    end
  end
  -- The file can hold nothing but items, so what is to be said goes in their `extra`.
  local missing = omissions.missing(run)
  if #missing > 0 then
    local extra = table.concat(missing, "\n")
    table.insert(items, { name = "luaperf: not taken", unit = "figures", value = #missing, extra = extra })
  end
  local omitted = omissions.list(run)
  if #omitted > 0 then
    local extra = table.concat(omitted, "\n")
    table.insert(items, { name = "luaperf: not measured", unit = "cases", value = #omitted, extra = extra })
  end
  if run.gate then
    local extra = table.concat(gate_report.lines(run), "\n")
    local failures = run.gate.passed and 0 or 1
    table.insert(items, { name = "luaperf: gate", unit = "failures", value = failures, extra = extra })
  end
  return core.json(items, true) .. "\n"
end

return M
