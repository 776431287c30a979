--- Works out an entry's metrics that do not come from its timed batches: throughput, and those of its samples.
---
--- A benchmark may have a metric of its own under one of these names. That one is kept, and a note says so.
--- A measurement is all that was measured of one contender (sampling.lua), here as if it had only one phase.
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local percentiles = require "luaperf.measure.percentiles"
local rows = require "luaperf.measure.rows"
local statistics = require "luaperf.results.statistics"
local tables = require "luaperf.util.tables"

local M = {}

--- The amount of work in a call may differ by this factor between processes. Its mean is then used.
local MAX_AMOUNT_SPREAD = 1.05

local NAME_TAKEN = "this is the benchmark's own metric, so luaperf's figure of that name is left out"
local MAX_IS_MEAN = "the slowest call of each process, averaged over the processes"
local ALL_PHASES = "this is what all the phases keep together"
local TOO_FAST = "the call is too short for the clock; do more work in each call"

--- Every other figure of a sample is in bytes.
local IS_TIME = tables.set({ metrics.FIRST_CALL, metrics.LATE_CALL, table.unpack(metrics.PERCENTILES) })

---@class luaperf.ExtraMetrics
---@field rows luaperf.Row[] They belong in the entry's `counts`.
---@field units table<string, string> Of the metrics in those rows.
---@field throughput table<string, number>? The amount of work in a call, by the name of its rate.
---@field missing table<string, string>
---@field notes table<string, string>

--- Returns the mean of each figure over the processes.
---@param samples luaperf.ProcessSample[]
---@return table<string, number> means
---@return table<string, number[]> values
local function means_of(samples)
  local values = {}
  for _, sample in ipairs(samples) do
    for name, value in pairs(sample.figures) do
      values[name] = values[name] or {}
      table.insert(values[name], value)
    end
  end
  local means = {}
  for name, list in pairs(values) do
    means[name] = statistics.mean(list)
  end
  return means, values
end

--- Returns the metrics that come from samples.
---@param measurement luaperf.Measurement
---@param run string The id of the run.
---@param own table<string, any> The benchmark's own metrics, by name.
---@return luaperf.ExtraMetrics
function M.of_samples(measurement, run, own)
  local extra = { rows = {}, units = {}, missing = {}, notes = {} }
  local samples = measurement.samples[1]
  local means, values = means_of(samples)
  if measurement.percentile_facts then
    extra.missing = percentiles.missing(measurement.percentile_facts, means)
  end
  for name, reason in pairs(measurement.unmeasured) do
    if not means[name] then
      extra.missing[name] = reason
    end
  end
  for name in pairs(tables.merge(means, extra.missing)) do
    if own[name] then
      extra.missing[name] = nil
      extra.notes[name] = NAME_TAKEN
    elseif not extra.missing[name] then
      extra.units[name] = IS_TIME[name] and "ns" or "bytes"
    end
  end
  if extra.units.max and #values.max > 1 then
    extra.notes.max = MAX_IS_MEAN
  end
  if extra.units[metrics.RETAINED] and measurement.contender.case.phases[measurement.contender.target] then
    extra.notes[metrics.RETAINED] = ALL_PHASES
  end
  for _, sample in ipairs(samples) do
    local figures = {}
    for name in pairs(extra.units) do
      figures[name] = sample.figures[name]
    end
    if next(figures) then
      -- These processes are numbered after those that were timed or counted.
      local process = math.max(#measurement.timed, #measurement.counted) + sample.process
      table.insert(extra.rows, tables.merge(rows.origin(measurement, run, process, sample.calls), figures))
    end
  end
  return extra
end

--- Returns the mean amount of work in a call, or else nil and the reason. Returns nothing if no process gave it.
---@param measurement luaperf.Measurement
---@param kind "bytes"|"items"
---@return number? amount
---@return string? reason
local function amount_of(measurement, kind)
  local amounts = {}
  local least = math.huge
  local most = -1
  for i, timed in ipairs(measurement.timed) do
    local amount = timed.amounts[kind]
    amounts[i] = amount or 0
    least = math.min(least, amounts[i])
    most = math.max(most, amount or -1)
  end
  if most < 0 then
    return nil, nil
  elseif most > MAX_AMOUNT_SPREAD * least then
    local words = "'throughput' gave from %s to %s %s in different processes; give each the same input"
    return nil, words:format(number.whole(least), number.whole(most), kind)
  end
  return statistics.mean(amounts), nil
end

--- Returns the metrics that come from the benchmark's `throughput`.
---@param measurement luaperf.Measurement
---@param is_unresolved boolean The time is only an upper bound.
---@param own table<string, any> The benchmark's own metrics, by name.
---@return luaperf.ExtraMetrics
function M.of_throughput(measurement, is_unresolved, own)
  local extra = { rows = {}, units = {}, missing = {}, notes = {} }
  if not measurement.contender.case.has_throughput then
    return extra
  end
  for kind, name in pairs(metrics.THROUGHPUT) do
    local amount, reason = amount_of(measurement, kind)
    if (amount or reason) and own[name] then
      extra.notes[name] = NAME_TAKEN
    elseif amount and not is_unresolved then
      extra.throughput = tables.merge(extra.throughput or {}, { [name] = amount })
    elseif amount or reason then
      extra.missing[name] = reason or TOO_FAST
    end
  end
  return extra
end

return M
