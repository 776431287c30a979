--- Turns the batches of one contender into its entry in a run: rows per call, and their summary.
local metrics = require "luaperf.results.metrics"
local reading = require "luaperf.counters.reading"
local spec = require "luaperf.worker.spec"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.bench.measure.warnings"

local M = {}

local FLOORED = "at most that: it is no more than the process that started the command had"
local DROWNED = "it is smaller than what reading the counters adds; do more work in each call"
local NO_COLLECTION = "too little was allocated for a collection to come while counting; see lua.bytes"

---@param contender luaperf.Contender
---@param name string
---@return luaperf.Entry
local function blank(contender, name)
  local case = contender.case
  return {
    benchmark_name = name,
    target = contender.target,
    side = contender.side,
    baseline = case.baseline,
    params = case.params,
    better = case.better,
    fail_over = case.fail_over,
    results = {},
  }
end

---@param contender luaperf.Contender
---@param message string
---@return luaperf.Entry[] entries One for each phase, or just one.
function M.failed(contender, message)
  local entries = {}
  for i, name in ipairs(spec.names(contender.case, contender.target)) do
    entries[i] = tables.merge(blank(contender, name), { error = message })
  end
  return entries
end

--- For a measurement that turned out to be void.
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
    results = {},
    error = message,
  }
end

--- An integer if it comes out whole.
---@param total number
---@param calls integer
---@return number
local function per_call(total, calls)
  return total % calls == 0 and math.tointeger(total // calls) or total / calls
end

---@param record luaperf.Record
---@param job luaperf.Job
---@param process integer
---@return table
local function new_row(record, job, process)
  local side = record.contender.side
  return { run = job.run, process = process, side = side, pair = side and process }
end

--- With prepare or phases, the clock and counters are read around each call; without, around the batch.
---@param record luaperf.Record
---@param batch luaperf.Batch
---@return integer
local function windows(record, batch)
  local case = record.contender.case
  return (case.prepared or case.phases[record.contender.target]) and batch.calls or 1
end

---@param row luaperf.Row
---@param record luaperf.Record
---@param batch luaperf.Batch
local function fill_row(row, record, batch)
  local calibration = record.pace.calibration
  -- Code that waits for its own threads by spinning is not kept off the CPU by strangers.
  local preempted_ns = record.pace.threaded and 0 or batch.preempted_ns
  local own_ns = batch.wall_ns - preempted_ns - windows(record, batch) * calibration.window_ns
  row.iterations, row.preempted = batch.calls, per_call(preempted_ns, batch.calls)
  row.reference = batch.reference_ns
  row.runtime = math.max(own_ns, 0) / batch.calls
  for name, count in pairs(batch.counts) do
    row[name] =
      per_call(math.max(count - windows(record, batch) * (calibration.window[name] or 0), 0), batch.calls)
  end
end

--- An external perf gives one total for all the timed batches of a process.
---@param entry luaperf.Entry
---@param row luaperf.Row
---@param record luaperf.Record
---@param timed luaperf.Timed
local function add_perf_row(entry, row, record, timed)
  local all_windows, totals = 0, timed.perf --[[@as luaperf.Counted]]
  row.iterations = 0
  for _, batch in ipairs(timed.batches) do
    row.iterations, all_windows = row.iterations + batch.calls, all_windows + windows(record, batch)
    batch.coverage = tables.merge(batch.coverage, totals.coverage)
  end
  for name, count in pairs(totals.counts) do
    row[name] =
      per_call(math.max(count - all_windows * (record.pace.calibration.window[name] or 0), 0), row.iterations)
  end
  entry.counts[#entry.counts + 1] = row
  entry.missing, entry.notes =
    tables.merge(entry.missing, totals.missing), tables.merge(entry.notes, totals.notes)
end

---@param entry luaperf.Entry
---@param record luaperf.Record
---@param job luaperf.Job
---@return table<string, string> units Of the benchmark's own metrics.
local function add_timed(entry, record, job)
  local units = {}
  for process, timed in ipairs(record.timed) do
    for name in pairs(timed.metrics) do
      units[name] = record.contender.case.units[name] or "count"
    end
    for round, batch in ipairs(timed.batches) do
      local row = tables.merge(timed.metrics, new_row(record, job, process), { round = round })
      fill_row(row, record, batch)
      for name, total in pairs(batch.own or {}) do
        row[name] = per_call(total, batch.calls)
        units[name] = record.contender.case.units[name] or metrics.usual_unit(name)
      end
      entry.notes["peak-memory"] = batch.floored and FLOORED or entry.notes["peak-memory"]
      entry.results[#entry.results + 1] = row
    end
    if timed.perf then
      add_perf_row(entry, new_row(record, job, process), record, timed)
    end
  end
  return units
end

--- A pass's batches as one row. A count that any of them lost is lost.
---@param row luaperf.Row
---@param batches luaperf.Batch[]
---@return luaperf.Row
local function total_row(row, batches)
  row.iterations = 0
  for _, batch in ipairs(batches) do
    row.iterations = row.iterations + batch.calls
  end
  for name in pairs(batches[1].counts) do
    local total = 0
    for _, batch in ipairs(batches) do
      total = total and batch.counts[name] and total + batch.counts[name]
    end
    row[name] = total and per_call(total, row.iterations)
  end
  return row
end

--- The share of the timed batches in which an event was counted, and what reading it added to a call.
---@param record luaperf.Record
---@param name string
---@return number coverage
---@return number overhead
local function quality(record, name)
  local covered_ns, wall_ns, all_windows = 0, 0, 0
  for _, timed in ipairs(record.timed) do
    for _, batch in ipairs(timed.batches) do
      covered_ns, wall_ns = covered_ns + batch.wall_ns * (batch.coverage[name] or 1), wall_ns + batch.wall_ns
      all_windows = all_windows + windows(record, batch)
    end
  end
  return wall_ns > 0 and covered_ns / wall_ns or 1,
    (record.pace.calibration.window[name] or 0) * all_windows / record.calls
end

---@param entry luaperf.Entry
---@param name string
---@param reason string
local function withdraw(entry, name, reason)
  entry.summary[name], entry.missing[name], entry.notes[name] = nil, entry.missing[name] or reason, nil
  for _, rows in ipairs({ entry.results, entry.counts }) do
    for _, row in ipairs(rows) do
      row[name] = nil
    end
  end
end

--- Withdraws the counts that would mislead.
---@param entry luaperf.Entry
---@param record luaperf.Record
---@param events luaperf.Event[]
local function vet(entry, record, events)
  local allocates = false
  for _, event in ipairs(events) do
    local estimate = entry.summary[event.name]
    local heap = event.source == "lua.bytes" or event.source == "lua.allocations"
    allocates = allocates or heap and estimate ~= nil and estimate.value > 0
  end
  for _, event in ipairs(events) do
    local estimate, coverage, overhead = entry.summary[event.name], quality(record, event.name)
    if not estimate then
      withdraw(entry, event.name, reading.lost(event))
    elseif estimate.value < overhead then
      withdraw(entry, event.name, DROWNED)
    elseif event.source == "lua.collections" and estimate.value == 0 and allocates then
      withdraw(entry, event.name, NO_COLLECTION)
    else
      entry.missing[event.name] = nil
      entry.coverage = coverage < 1 and tables.merge(entry.coverage or {}, { [event.name] = coverage })
        or entry.coverage
    end
  end
end

--- A record as if only one of its phases had been measured. The benchmark's own metrics go with the last.
---@param record luaperf.Record
---@param phase integer
---@param last boolean
---@return luaperf.Record
local function of_phase(record, phase, last)
  local function parts(batches)
    local list = {}
    for i, batch in ipairs(batches) do
      list[i] = tables.merge(batch, batch.phases[phase])
    end
    return list
  end
  local timed, counted = {}, {}
  for process, one in ipairs(record.timed) do
    timed[process] = { batches = parts(one.batches), metrics = last and one.metrics or {} }
  end
  for process, passes in ipairs(record.counted) do
    counted[process] = {}
    for pass, batches in ipairs(passes) do
      counted[process][pass] = parts(batches)
    end
  end
  return tables.merge(record, { timed = timed, counted = counted })
end

---@param record luaperf.Record
---@param job luaperf.Job
---@param rivals integer
---@param name string
---@return luaperf.Entry
local function entry_of(record, job, rivals, name)
  local entry, pace, events = blank(record.contender, name), record.pace, job.settings.events
  entry.counts, entry.missing, entry.notes, entry.gc =
    {}, tables.merge(pace.missing), tables.merge(pace.notes), pace.gc
  if pace.command then
    events = require("luaperf.worker.command").reported(job.settings, entry.missing)
  end
  local units = tables.merge(add_timed(entry, record, job), { runtime = "ns" })
  for process, passes in ipairs(record.counted) do
    for _, batches in ipairs(passes) do
      entry.counts[#entry.counts + 1] = total_row(new_row(record, job, process), batches)
    end
  end
  for _, event in ipairs(events) do
    units[event.name] = event.unit
  end
  summary.summarize(entry, units)
  vet(entry, record, events)
  entry.total_iterations = record.calls
  summary.mark_gaps(entry.results)
  summary.mark_gaps(entry.counts)
  entry.unresolved = warnings.unresolved(entry, record) or nil
  entry.warnings = warnings.list(entry, record, job, rivals)
  return entry
end

---@param record luaperf.Record
---@param job luaperf.Job
---@param rivals integer Contenders that were measured together, this one included.
---@return luaperf.Entry[] entries One for each phase, or just one.
function M.measured(record, job, rivals)
  local contender, entries = record.contender, {}
  local names = spec.names(contender.case, contender.target)
  for i, name in ipairs(names) do
    local own = contender.case.phases[contender.target] and of_phase(record, i, i == #names) or record
    entries[i] = entry_of(own, job, rivals, name)
  end
  return entries
end

return M
