--- A run for github-action-benchmark, in the form of its tool `customSmallerIsBetter`.
local core = require "luaperf.core"
local figures = require "luaperf.report.figures"
local gate_report = require "luaperf.report.gate"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local omissions = require "luaperf.report.omissions"

local M = {}

--- That action has one direction for a whole file, so a metric that is better when higher cannot be in it.
--- It alerts on the ratio of two values, which for a rare event is chance.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
local function is_left_out(entry, metric)
  local estimate = entry.summary[metric]
  return metrics.direction(metric, estimate.unit, entry.better) == "higher" or metrics.is_rare(estimate)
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
---@return table
local function item_of(entry, metric)
  local estimate = entry.summary[metric]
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

---@param run luaperf.Run
---@return string
function M.render(run)
  local items = {}
  for _, entry in ipairs(run.benchmarks) do
    for _, metric in ipairs(metrics.names({ entry })) do
      if not is_left_out(entry, metric) then
        table.insert(items, item_of(entry, metric))
      end
    end
  end
  -- The file can hold nothing but items, so what is to be said goes in their `extra`.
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
