--- Turns a contender's batches into the rows of its entry. A row's figures are for one call, and what the
--- measuring itself added is subtracted.
---
--- A window is the stretch between two readings of the clock and the counters. It is a whole batch, or a
--- single call if the benchmark has prepare or phases. Calibration found what one window adds.
---
--- A batch is some calls that are timed together. init.lua defines a contender and an entry.
local preemption = require "luaperf.bench.measure.preemption"
local tables = require "luaperf.util.tables"

local M = {}

--- Returns whether each call of a contender is a window of its own.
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

---@param batches luaperf.Batch[]
---@return integer
local function total_calls(batches)
  local calls = 0
  for _, batch in ipairs(batches) do
    calls = calls + batch.calls
  end
  return calls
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

--- Returns an entry's `results`: a row for each timed batch.
---@param measurement luaperf.Measurement
---@param run string The id of the run.
---@return luaperf.Row[]
function M.results(measurement, run)
  local is_charged = preemption.charged(measurement)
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

--- Returns an entry's `counts`. An external perf gives one row for all the timed batches of a process, and
--- each counting pass gives one row for each process that ran it.
---@param measurement luaperf.Measurement
---@param run string The id of the run.
---@return luaperf.Row[]
function M.counts(measurement, run)
  local rows = {}
  for process, timed in ipairs(measurement.timed) do
    if timed.perf then
      local calls = total_calls(timed.batches)
      local windows = M.windows(measurement.contender, calls, #timed.batches)
      local figures = net_counts(measurement, timed.perf.counts, calls, windows)
      table.insert(rows, tables.merge(M.origin(measurement, run, process, calls), figures))
    end
  end
  for process, passes in ipairs(measurement.counted) do
    for _, batches in ipairs(passes) do
      local row = M.origin(measurement, run, process, total_calls(batches))
      for name in pairs(batches[1].counts) do
        local total = total_count(batches, name)
        row[name] = total and per_call(total, row.iterations)
      end
      table.insert(rows, row)
    end
  end
  return rows
end

return M
