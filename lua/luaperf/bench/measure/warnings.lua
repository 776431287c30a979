--- Reasons to doubt a measurement, each with its remedy.
local number = require "luaperf.util.number"
local plans = require "luaperf.bench.measure.plan"

local M = {}

---@param ns number
---@return string
local function time(ns)
  return number.quantity(ns, "ns")
end

--- Whether the body is lost in the cost of calling it or, with prepare, of timing each call.
---@param entry luaperf.Entry
---@param record luaperf.Record
---@return boolean
function M.unresolved(entry, record)
  local calibration, quickest_ns = record.pace.calibration, math.huge
  if record.contender.case.prepared or record.contender.case.phases[entry.target] then
    return entry.summary.runtime.value < calibration.call_ns + calibration.window_ns
  end
  -- Quickest against quickest, because the machine's speed changes in between.
  for _, row in ipairs(entry.results) do
    quickest_ns = math.min(quickest_ns, row.runtime)
  end
  return quickest_ns < 1.25 * calibration.call_ns and entry.summary.runtime.value < 4 * calibration.call_ns
end

---@param entry luaperf.Entry
---@return number share
local function preempted(entry)
  local off_ns, on_ns = 0, 1
  for _, row in ipairs(entry.results) do
    off_ns, on_ns = off_ns + row.preempted * row.iterations, on_ns + row.runtime * row.iterations
  end
  return off_ns / (off_ns + on_ns)
end

---@param add fun(format: string, ...: any)
---@param entry luaperf.Entry
---@param record luaperf.Record
---@param job luaperf.Job
local function about_time(add, entry, record, job)
  local runtime, processes = entry.summary.runtime, #record.timed
  if entry.unresolved then
    local empty = time(record.pace.calibration.call_ns)
    add("too fast to resolve: even an empty function takes %s; repeat the work inside run", empty)
  end
  if record.pace.cost_ns > job.settings.time_ns then
    local remedy = processes == 1
      and "that call is the only sample; raise --time, or set --processes for an interval"
    add(
      "one call is slower than the whole budget of %s: %s",
      time(job.settings.time_ns),
      remedy or "raise --time"
    )
  elseif processes < plans.MIN_PROCESSES and not job.host.single then
    local remedy = job.settings.processes and "--processes" or "--time"
    add(
      "measured in only %d process%s, so it is uncertain; raise %s",
      processes,
      processes > 1 and "es" or "",
      remedy
    )
  elseif runtime.high and runtime.high > 1.3 * runtime.value and not entry.unresolved then
    add("the time varies widely; raise --time, or stop other work on this machine")
  end
  if preempted(entry) > 0.1 then
    local share = number.percent(preempted(entry) * 10 // 1 / 10)
    add(
      "other work had the CPU for over %s of the time; that is left out, but it also cools caches: stop it if you can",
      share
    )
  end
end

---@param add fun(format: string, ...: any)
---@param record luaperf.Record
---@param job luaperf.Job
local function about_code(add, record, job)
  local pace, trial = record.pace, record.pace.trial or {}
  if (trial.run_bytes or 0) > 0 and trial.prepare_bytes >= trial.run_bytes / 4 then
    add(
      "prepare allocates %s to run's %s, so the collector does part of run's work untimed; reuse a table in prepare",
      number.quantity(trial.prepare_bytes, "bytes"),
      number.quantity(trial.run_bytes, "bytes")
    )
  end
  if pace.threaded and not pace.command then
    add("it works in other threads or processes, which the counts leave out; rely on the time")
  end
  if pace.growth_bytes then
    local growth = number.quantity(pace.growth_bytes, "bytes")
    add(
      "the heap kept growing (by %s), so a later collection is not in the time; raise --time, or keep less",
      growth
    )
  end
  if pace.stray then
    local extra, call = time(pace.stray.excess_ns), math.floor(pace.stray.call)
    add("near call %d it took %s extra, once; if that recurs, raise --time to include it", call, extra)
  end
  local change = pace.cost_ns / record.pilot_cost_ns
  if
    (change > 3 or change < 1 / 3)
    and not pace.command
    and pace.period * pace.cost_ns < job.settings.time_ns / 100
  then
    local long, short = time(record.pilot_cost_ns), time(pace.cost_ns)
    add(
      "a call took %s in a long-lived process but %s in fresh ones; set --warmup, or reset state in prepare",
      long,
      short
    )
  end
end

---@param entry luaperf.Entry
---@param record luaperf.Record
---@param job luaperf.Job
---@param rivals integer
---@return string[]
function M.list(entry, record, job, rivals)
  local list = {}
  local function add(format, ...)
    list[#list + 1] = format:format(...)
  end
  about_time(add, entry, record, job)
  about_code(add, record, job)
  if job.host.single and rivals > 1 then
    add("in one process rivals share a heap, and pay for each other's garbage; use perf.run for a verdict")
  end
  return list
end

return M
