--- Builds a contender's entries in a run, from what was measured or from the reason that it failed. It runs in the
--- tool. A figure that would mislead is withheld, with the reason. A benchmark with phases has an entry for each.
local cases_of = require "luaperf.suite.cases"
local check = require "luaperf.agent.check"
local countings = require "luaperf.measure.counting"
local directions = require "luaperf.results.directions"
local doubts = require "luaperf.measure.warnings"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local reading = require "luaperf.agent.reading"
local rows = require "luaperf.measure.rows"
local single_calls = require "luaperf.measure.single_calls"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local throughput = require "luaperf.results.throughput"
local warnings = require "luaperf.util.warnings"

local M = {}

--- The amount of work in a call may differ by this factor between processes. Its mean is then used.
local MAX_AMOUNT_SPREAD = 1.05

--- A benchmark may have a metric of its own under the name of a rate or of a sample's figure. That one is kept.
local NAME_TAKEN = "this is the benchmark's own metric, so luaperf's figure of that name is left out"
local MAX_IS_MEAN = "the slowest call of each process, averaged over the processes"
local ALL_PHASES = "this is what all the phases keep together"
local TOO_FAST = "the call is too short for the clock; do more work in each call"

--- Every other figure of a sample is in bytes.
local IS_TIME = tables.set({ metrics.FIRST_CALL, metrics.LATE_CALL, table.unpack(metrics.PERCENTILES) })

local PEAK_IS_UPPER_BOUND = "at most that: the command used no more memory than the process that started it"
local BELOW_OVERHEAD = "it is smaller than what reading the counters adds; do more work in each call"
local NO_COLLECTION = "too little was allocated for a collection to come while counting; see lua.bytes"
local NOT_FINITE = "the benchmark gave a value that is not a finite number; look for a division by zero"

---@type luaperf.Event[]
local COMMAND_EVENTS = {
  { name = "peak-memory", unit = "bytes", encodings = {} },
  { name = "task-clock", unit = "ns", encodings = {} },
}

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
    lua = contender.runtime.name,
    lua_from = case.lua_from,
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
  return tables.merge(summary.identity(entry), {
    side = entry.side,
    baseline = entry.baseline,
    params = entry.params,
    better = entry.better,
    fail_over = entry.fail_over,
    complexity = entry.complexity,
    results = {},
    error = message,
  })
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

--- Returns the events that an entry reports. A command always has its memory and CPU time, and never the
--- events of the Lua VM.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@return luaperf.Event[]
local function reported_events(measurement, settings)
  if not measurement.pilot.pattern.is_command then
    return settings.events
  end
  local events = tables.join(COMMAND_EVENTS)
  for _, event in ipairs(settings.events) do
    if not event.source then
      table.insert(events, event)
    end
  end
  return events
end

--- Returns what the stages of the measuring said about each event.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@return table<string, string> missing
---@return table<string, string> notes
local function remarks(measurement, settings)
  local missing = tables.merge(measurement.pilot.missing, measurement.skipped)
  local notes = tables.merge(measurement.pilot.notes)
  if measurement.pilot.pattern.is_command and settings.events_named then
    for _, event in ipairs(settings.events) do
      if event.source then
        missing[event.name] = countings.NO_VM
      end
    end
  end
  for _, batch in ipairs(rows.timed_batches(measurement)) do
    if batch.peak_is_upper_bound then
      notes["peak-memory"] = PEAK_IS_UPPER_BOUND
    end
  end
  for _, timed in ipairs(measurement.timed) do
    if timed.perf then
      missing = tables.merge(missing, timed.perf.missing)
      notes = tables.merge(notes, timed.perf.notes)
    end
  end
  return missing, notes
end

--- Returns the share of the timed batches' time in which an event was counted.
---@param measurement luaperf.Measurement
---@param name string
---@return number
local function coverage_of(measurement, name)
  local covered_ns = 0
  local wall_ns = 0
  for _, timed in ipairs(measurement.timed) do
    local perf_share = timed.perf and timed.perf.coverage[name]
    for _, batch in ipairs(timed.batches) do
      covered_ns = covered_ns + batch.wall_ns * (perf_share or batch.coverage[name] or 1)
      wall_ns = wall_ns + batch.wall_ns
    end
  end
  return wall_ns > 0 and covered_ns / wall_ns or 1
end

--- Returns what reading the counters added to an event's count for one call.
---@param measurement luaperf.Measurement
---@param name string
---@return number
local function overhead_of(measurement, name)
  local windows = rows.windows(measurement.contender, measurement.calls, #rows.timed_batches(measurement))
  return (measurement.pilot.calibration.window[name] or 0) * windows / measurement.calls
end

---@param events luaperf.Event[]
---@param estimates table<string, luaperf.Estimate>
---@return boolean
local function allocates(events, estimates)
  for _, event in ipairs(events) do
    local estimate = estimates[event.name]
    local is_allocation = event.source == "lua.bytes" or event.source == "lua.allocations"
    if is_allocation and estimate and estimate.value > 0 then
      return true
    end
  end
  return false
end

--- Returns whether some value of a metric was NaN or infinite, or so large that the sums overflowed.
---@param estimate luaperf.Estimate
---@return boolean
local function is_senseless(estimate)
  local is_finite = check.is_finite
  return not (is_finite(estimate.value) and is_finite(estimate.low or 0) and is_finite(estimate.high or 0))
end

---@class luaperf.CountQuality
---@field withheld string[] The events and metrics that have no figure, or one that would mislead.
---@field missing table<string, string> For each event that is not shown, the reason.
---@field notes table<string, string> For each event whose count has a limit, that limit.
---@field coverage table<string, number>? For each event that was counted only part of the time, that share.

--- Returns which figures must be left out of an entry, and the reasons and notes to show for its events.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@param estimates table<string, luaperf.Estimate> From all the rows.
---@return luaperf.CountQuality
local function judge_counts(measurement, settings, estimates)
  local events = reported_events(measurement, settings)
  local missing, notes = remarks(measurement, settings)
  local withheld = {}
  local coverage = {}
  for _, event in ipairs(events) do
    local name = event.name
    local estimate = estimates[name]
    local reason
    if not estimate then
      reason = reading.lost(event)
    elseif estimate.value < overhead_of(measurement, name) then
      reason = BELOW_OVERHEAD
    elseif event.source == "lua.collections" and estimate.value == 0 and allocates(events, estimates) then
      reason = NO_COLLECTION
    end
    if reason then
      table.insert(withheld, name)
      -- A reason from an earlier stage is closer to the cause.
      missing[name] = missing[name] or reason
      notes[name] = nil
    else
      missing[name] = nil
      local share = coverage_of(measurement, name)
      if share < 1 then
        coverage[name] = share
      end
    end
  end
  -- The other values of such a metric are withheld too, because their mean would not be that of all calls.
  for name, estimate in pairs(estimates) do
    if is_senseless(estimate) then
      table.insert(withheld, name)
      missing[name] = NOT_FINITE
    end
  end
  return { withheld = withheld, missing = missing, notes = notes, coverage = next(coverage) and coverage }
end

--- Metrics that do not come from the timed batches.
---@class luaperf.ExtraMetrics
---@field rows luaperf.Row[] They belong in the entry's `counts`.
---@field units table<string, string> Of the metrics in those rows.
---@field throughput table<string, number>? The amount of work in a call, by the name of its rate.
---@field missing table<string, string>
---@field notes table<string, string>

--- Returns the metrics that come from samples.
---@param measurement luaperf.Measurement
---@param run string The id of the run.
---@param own table<string, any> The benchmark's own metrics, by name.
---@return luaperf.ExtraMetrics
local function sampled_metrics(measurement, run, own)
  local extra = { rows = {}, units = {}, missing = {}, notes = {} }
  local samples = measurement.samples[1]
  local values = {}
  for _, sample in ipairs(samples) do
    for name, value in pairs(sample.figures) do
      values[name] = values[name] or {}
      table.insert(values[name], value)
    end
  end
  if measurement.percentile_facts then
    extra.missing = single_calls.missing_percentiles(measurement.percentile_facts, values)
  end
  for name, reason in pairs(measurement.unmeasured) do
    if not values[name] then
      extra.missing[name] = reason
    end
  end
  for name in pairs(tables.merge(values, extra.missing)) do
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
local function rates_of(measurement, is_unresolved, own)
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
  local units = { runtime = "ns" }
  for _, event in ipairs(reported_events(measurement, job.settings)) do
    units[event.name] = event.unit
  end
  summary.summarize(figures --[[@as luaperf.Entry]], tables.merge(units, sampled.units, own))
  local quality = judge_counts(measurement, job.settings, figures.summary)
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
  for _, batch in ipairs(rows.timed_batches(measurement)) do
    reported = directions.combine(reported, batch.own_directions)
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
  local sampled = sampled_metrics(measurement, job.run, own)
  local figures, quality = figures_of(measurement, job, own, sampled)
  local unresolved = doubts.is_unresolved(measurement, figures)
  local rates = rates_of(measurement, unresolved, own)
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
    call_facts = {
      cost_ns = measurement.cost_ns,
      warmup_calls = measurement.pilot.pattern.warmup_calls,
      waits = measurement.pilot.waits,
      has_helpers = measurement.pilot.has_helpers,
    },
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
