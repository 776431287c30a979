--- Builds a contender's entries in a run, from what was measured or from the reason that it failed.
---
--- A contender is one of the things that are measured side by side. Its entry has its rows, each with the
--- figures of one batch of calls, and their summary. A benchmark with phases has an entry for each phase.
local cases_of = require "luaperf.suite.cases"
local count_quality = require "luaperf.measure.count_quality"
local directions = require "luaperf.results.directions"
local doubts = require "luaperf.measure.warnings"
local extra_metrics = require "luaperf.measure.extra_metrics"
local metrics = require "luaperf.results.metrics"
local rows = require "luaperf.measure.rows"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local throughput = require "luaperf.results.throughput"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Returns the family in which the growth of an entry's time is fitted. Each phase has its own.
---@param case luaperf.Case
---@param name string The case's name, followed by that of the phase if there is one.
---@return luaperf.FamilyName?
local function family_of(case, name)
  if not case.complexity then
    return nil
  end
  local phase = name:sub(#case.name + 1)
  return { benchmark_name = case.complexity.benchmark_name .. phase, param = case.complexity.param }
end

--- Returns the fields that say what an entry is of, and how it is to be judged.
---@param contender luaperf.Contender
---@param name string
---@return table
local function identity(contender, name)
  local case = contender.case
  return {
    benchmark_name = name,
    target = contender.target,
    side = contender.side,
    baseline = case.baseline,
    params = case.params,
    better = case.better,
    fail_over = case.fail_over,
    complexity = family_of(case, name),
  }
end

--- Returns an entry that has an error in place of the given one's results, for a measurement that is void.
---@param entry luaperf.Entry
---@param message string
---@return luaperf.Entry
function M.as_failed(entry, message)
  return {
    benchmark_name = entry.benchmark_name,
    target = entry.target,
    side = entry.side,
    baseline = entry.baseline,
    params = entry.params,
    better = entry.better,
    fail_over = entry.fail_over,
    complexity = entry.complexity,
    results = {},
    error = message,
  }
end

--- Returns the entries of a contender that failed: one for each phase, or just one.
---@param contender luaperf.Contender
---@param message string
---@return luaperf.Entry[]
function M.failed(contender, message)
  local entries = {}
  for i, name in ipairs(cases_of.names(contender.case, contender.target)) do
    entries[i] = M.as_failed(identity(contender, name), message)
  end
  return entries
end

--- Returns the unit of each of the benchmark's own metrics.
---@param measurement luaperf.Measurement
---@return table<string, string>
local function own_units(measurement)
  local stated = measurement.contender.case.units
  local units = {}
  for _, timed in ipairs(measurement.timed) do
    for name in pairs(timed.metrics) do
      units[name] = stated[name] or "count"
    end
    for _, batch in ipairs(timed.batches) do
      for name in pairs(batch.own_metrics or {}) do
        units[name] = stated[name] or metrics.usual_unit(name)
      end
    end
  end
  return units
end

--- Returns the unit of the time and of each event that the entry reports.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@return table<string, string>
local function measured_units(measurement, settings)
  local units = { runtime = "ns" }
  for _, event in ipairs(count_quality.reported_events(measurement, settings)) do
    units[event.name] = event.unit
  end
  return units
end

--- The numbers of an entry.
---@class luaperf.EntryFigures
---@field results luaperf.Row[]
---@field counts luaperf.Row[]
---@field lifetime_calls integer
---@field summary table<string, luaperf.Estimate>

--- Returns the rows and their summary, without the counts that would mislead.
---@param measurement luaperf.Measurement
---@param job luaperf.Job
---@param own table<string, string> The units of the benchmark's own metrics.
---@param sampled luaperf.ExtraMetrics Those of the samples.
---@return luaperf.EntryFigures
---@return luaperf.CountQuality
local function figures_of(measurement, job, own, sampled)
  local figures = {
    results = rows.results(measurement, job.run),
    counts = tables.join(rows.counts(measurement, job.run), sampled.rows),
    lifetime_calls = measurement.lifetime_calls,
    summary = {},
  }
  local units = tables.merge(measured_units(measurement, job.settings), sampled.units, own)
  summary.summarize(figures --[[@as luaperf.Entry]], units)
  local quality = count_quality.judge(measurement, job.settings, figures.summary)
  local all_rows = tables.join(figures.results, figures.counts)
  for _, name in ipairs(quality.withheld) do
    figures.summary[name] = nil
    for _, row in ipairs(all_rows) do
      row[name] = nil
    end
  end
  summary.mark_gaps(figures.results)
  summary.mark_gaps(figures.counts)
  return figures, quality
end

--- Returns the events that the user named, or nil if the default ones were counted.
---@param settings luaperf.Settings
---@return table<string, true>?
local function named_events(settings)
  if not settings.events_named then
    return nil
  end
  local named = tables.merge(settings.named_figures)
  for _, event in ipairs(settings.events) do
    named[event.name] = true
  end
  return next(named) and named
end

--- Returns an entry's `better`. The spec wins over a command's result file.
---@param measurement luaperf.Measurement
---@param job luaperf.Job
---@param estimates table<string, luaperf.Estimate>
---@return luaperf.Directions?
local function directions_of(measurement, job, estimates)
  local reported
  for _, timed in ipairs(measurement.timed) do
    for _, batch in ipairs(timed.batches) do
      reported = directions.combine(reported, batch.own_directions)
    end
  end
  local own = directions.combine(reported, measurement.contender.case.better)
  return directions.resolve(own, estimates, job.settings.directions)
end

--- Returns the entry called `name`, with its rows, summary and warnings.
---@param measurement luaperf.Measurement
---@param job luaperf.Job
---@param rivals integer
---@param name string
---@return luaperf.Entry
local function entry_of(measurement, job, rivals, name)
  local own = own_units(measurement)
  local sampled = extra_metrics.of_samples(measurement, job.run, own)
  local figures, quality = figures_of(measurement, job, own, sampled)
  local unresolved = doubts.is_unresolved(measurement, figures)
  local rates = extra_metrics.of_throughput(measurement, unresolved, own)
  local details = {
    total_iterations = measurement.calls,
    named = named_events(job.settings),
    better = directions_of(measurement, job, figures.summary),
    summary = tables.merge(figures.summary, throughput.estimates(rates.throughput, figures.summary.runtime)),
    throughput = rates.throughput,
    missing = tables.merge(quality.missing, sampled.missing, rates.missing),
    notes = tables.merge(quality.notes, sampled.notes, rates.notes),
    coverage = quality.coverage,
    unresolved = unresolved or nil,
    gc = measurement.pilot.gc,
    lua_release = measurement.pilot.lua_release,
  }
  local warning_fields = warnings.fields(doubts.list(measurement, figures, job, rivals))
  return tables.merge(identity(measurement.contender, name), figures, details, warning_fields)
end

--- Returns the batches as if only one phase had been timed and counted.
---@param batches luaperf.Batch[]
---@param phase integer
---@return luaperf.Batch[]
local function batches_of_phase(batches, phase)
  local parts = {}
  for i, batch in ipairs(batches) do
    parts[i] = tables.merge(batch, batch.phases[phase])
  end
  return parts
end

--- Returns a measurement as if only one phase had been measured.
---@param measurement luaperf.Measurement
---@param phase integer
---@param is_last boolean The benchmark's own metrics go with the last phase.
---@return luaperf.Measurement
local function of_phase(measurement, phase, is_last)
  local timed = {}
  for process, whole in ipairs(measurement.timed) do
    timed[process] = {
      batches = batches_of_phase(whole.batches, phase),
      references_ns = whole.references_ns,
      amounts = whole.amounts,
      metrics = is_last and whole.metrics or {},
    }
  end
  local counted = {}
  for process, passes in ipairs(measurement.counted) do
    counted[process] = {}
    for method, batches in pairs(passes) do
      counted[process][method] = batches_of_phase(batches, phase)
    end
  end
  return tables.merge(
    measurement,
    { timed = timed, counted = counted, samples = { measurement.samples[phase] } }
  )
end

--- Returns the entries of a contender that was measured: one for each phase, or just one.
---@param measurement luaperf.Measurement
---@param job luaperf.Job
---@param rivals integer The number of contenders that were measured together, including this one.
---@return luaperf.Entry[]
function M.measured(measurement, job, rivals)
  local contender = measurement.contender
  local names = cases_of.names(contender.case, contender.target)
  if not contender.case.phases[contender.target] then
    return { entry_of(measurement, job, rivals, names[1]) }
  end
  local entries = {}
  for phase, name in ipairs(names) do
    entries[phase] = entry_of(of_phase(measurement, phase, phase == #names), job, rivals, name)
  end
  return entries
end

return M
