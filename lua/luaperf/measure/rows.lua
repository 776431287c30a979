--- Turns a contender's batches into the rows of its entry. It runs in the tool. A row leaves out what the
--- calibration found each window to add, and the time in which other work had the CPU.
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Code is taken to wait for a server if at least this share of all its calls handed the CPU over. Otherwise the
--- server's time would be left out as other work.
local HANDOVER_SHARE = 0.5

--- A server may share the CPU with only some processes. One process has few calls, so a larger share of them
--- must be handovers.
local PROCESS_HANDOVER_SHARE = 0.75
local MIN_PROCESS_HANDOVERS = 4

--- Returns whether each call of a contender is a window of its own. Otherwise a whole batch is one.
---@param contender luaperf.Contender
---@return boolean
function M.times_each_call(contender)
  return contender.case.prepared or contender.case.phases[contender.target] ~= nil
end

--- Returns the number of windows in some batches.
---@param contender luaperf.Contender
---@param calls integer The calls in them.
---@param batches integer
---@return integer
function M.windows(contender, calls, batches)
  return M.times_each_call(contender) and calls or batches
end

--- Divides a total by the number of calls. The result is an integer if it comes out whole.
---@param total number
---@param calls integer
---@return number
local function per_call(total, calls)
  return total % calls == 0 and math.tointeger(total // calls) or total / calls
end

--- Returns the sum of one field of some batches.
---@param batches luaperf.Batch[]
---@param field "calls"|"wall_ns"|"preempted_ns"|"busy_ns"|"compiling_ns"|"handovers"
---@return integer
function M.total(batches, field)
  local total = 0
  for _, batch in ipairs(batches) do
    total = total + batch[field]
  end
  return total
end

--- Returns the batches of all the timed processes in one list.
---@param measurement luaperf.Measurement
---@return luaperf.Batch[]
function M.timed_batches(measurement)
  local batches = {}
  for _, timed in ipairs(measurement.timed) do
    tables.append(batches, timed.batches)
  end
  return batches
end

--- Returns, for each process, whether the time in which it was preempted is charged to the code. That time is left
--- out only if nothing suggests that the CPU went to a thread or process that works for the code.
---@param measurement luaperf.Measurement
---@return boolean[] charged
---@return boolean is_mostly_charged
function M.charged_processes(measurement)
  local batches = M.timed_batches(measurement)
  local is_always_charged = measurement.pilot.threaded
    or measurement.pilot.has_helpers
    or M.total(batches, "handovers") >= HANDOVER_SHARE * measurement.calls
  for _, batch in ipairs(batches) do
    is_always_charged = is_always_charged or batch.has_helpers
  end
  local charged = {}
  local count = 0
  for process, timed in ipairs(measurement.timed) do
    local least = math.max(PROCESS_HANDOVER_SHARE * M.total(timed.batches, "calls"), MIN_PROCESS_HANDOVERS)
    charged[process] = is_always_charged or M.total(timed.batches, "handovers") >= least
    count = count + (charged[process] and 1 or 0)
  end
  return charged, 2 * count > #charged
end

--- Returns the fields that say where a row comes from. The two sides of a comparison are paired by process.
---@param measurement luaperf.Measurement
---@param run string
---@param process integer
---@param calls integer
---@return table
function M.origin(measurement, run, process, calls)
  local side = measurement.contender.side
  return { run = run, process = process, iterations = calls, side = side, pair = side and process }
end

--- Returns counts for one call, without what the windows added.
---@param measurement luaperf.Measurement
---@param counts table<string, number>
---@param calls integer
---@param windows integer
---@return table<string, number>
local function net_counts(measurement, counts, calls, windows)
  local added = measurement.pilot.calibration.window
  local net = {}
  for name, count in pairs(counts) do
    net[name] = per_call(math.max(count - windows * (added[name] or 0), 0), calls)
  end
  return net
end

--- Returns the figures of one timed batch.
---@param measurement luaperf.Measurement
---@param batch luaperf.Batch
---@param charges_preemption boolean
---@return table<string, number>
local function batch_figures(measurement, batch, charges_preemption)
  local pilot = measurement.pilot
  local windows = M.windows(measurement.contender, batch.calls, 1)
  local preempted_ns = charges_preemption and 0 or batch.preempted_ns
  local own_ns = batch.wall_ns - preempted_ns - windows * pilot.calibration.window_ns
  local figures = net_counts(measurement, batch.counts, batch.calls, windows)
  figures.runtime = math.max(own_ns, 0) / batch.calls
  figures.preempted = per_call(preempted_ns, batch.calls)
  for name, total in pairs(batch.own_metrics or {}) do
    figures[name] = per_call(total, batch.calls)
  end
  return figures
end

--- Returns the average time of a call in some batches that are not rows. A contender without phases counts as
--- having one.
---@param measurement luaperf.Measurement
---@param batches luaperf.Batch[]
---@return number[] times_ns By phase.
function M.call_times(measurement, batches)
  local calls = M.total(batches, "calls")
  local added_ns = M.windows(measurement.contender, calls, #batches) * measurement.pilot.calibration.window_ns
  local totals_ns = {}
  for _, batch in ipairs(batches) do
    for phase, sum in ipairs(batch.phases or { batch }) do
      local preempted_ns = measurement.charges_preemption and 0 or sum.preempted_ns
      totals_ns[phase] = (totals_ns[phase] or 0) + sum.wall_ns - preempted_ns
    end
  end
  local times_ns = {}
  for phase, total_ns in ipairs(totals_ns) do
    times_ns[phase] = math.max(total_ns - added_ns, 0) / calls
  end
  return times_ns
end

--- Returns those times as one process's samples of a metric.
---@param measurement luaperf.Measurement
---@param batches luaperf.Batch[]
---@param metric string
---@return luaperf.Sample[] samples By phase.
function M.time_samples(measurement, batches, metric)
  local samples = {}
  for phase, ns in ipairs(M.call_times(measurement, batches)) do
    samples[phase] = { calls = M.total(batches, "calls"), figures = { [metric] = ns } }
  end
  return samples
end

--- Returns an entry's `results`: a row for each timed batch.
---@param measurement luaperf.Measurement
---@param run string The id of the run.
---@return luaperf.Row[]
function M.results(measurement, run)
  local is_charged = M.charged_processes(measurement)
  local rows = {}
  for process, timed in ipairs(measurement.timed) do
    for round, batch in ipairs(timed.batches) do
      local row = tables.merge(
        timed.metrics,
        M.origin(measurement, run, process, batch.calls),
        { round = round, reference = timed.references_ns[round] },
        batch_figures(measurement, batch, is_charged[process])
      )
      table.insert(rows, row)
    end
  end
  return rows
end

--- Returns the total of an event, or nil if any of the batches lost its count.
---@param batches luaperf.Batch[]
---@param name string
---@return integer?
local function total_count(batches, name)
  local total = 0
  for _, batch in ipairs(batches) do
    if not batch.counts[name] then
      return nil
    end
    total = total + batch.counts[name]
  end
  return total
end

--- Returns the counts for one call in some batches. A count that any of them lost is absent.
---@param batches luaperf.Batch[]
---@return table<string, number>
function M.mean_counts(batches)
  local calls = M.total(batches, "calls")
  local means = {}
  for name in pairs(batches[1].counts) do
    local total = total_count(batches, name)
    means[name] = total and per_call(total, calls)
  end
  return means
end

--- Returns an entry's `counts`. An external perf gives one row for all the timed batches of a process, and
--- each counting pass gives one row for each process that ran it.
---@param measurement luaperf.Measurement
---@param run string The id of the run.
---@return luaperf.Row[]
function M.counts(measurement, run)
  local rows = {}
  for process, timed in ipairs(measurement.timed) do
    if timed.perf then
      local calls = M.total(timed.batches, "calls")
      local windows = M.windows(measurement.contender, calls, #timed.batches)
      local figures = net_counts(measurement, timed.perf.counts, calls, windows)
      table.insert(rows, tables.merge(M.origin(measurement, run, process, calls), figures))
    end
  end
  for process, passes in ipairs(measurement.counted) do
    for _, method in ipairs(text.keys(passes)) do
      local batches = passes[method]
      local origin = M.origin(measurement, run, process, M.total(batches, "calls"))
      table.insert(rows, tables.merge(origin, M.mean_counts(batches)))
    end
  end
  return rows
end

return M
