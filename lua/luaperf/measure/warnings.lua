--- Finds the reasons to doubt a measurement. Their words are in util/warnings/words.lua.
local metrics = require "luaperf.results.metrics"
local plans = require "luaperf.measure.plan"
local rows = require "luaperf.measure.rows"
local settings_of = require "luaperf.suite.settings"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- An interval is wide if its upper end is more than this multiple of the estimate.
local WIDE_INTERVAL = 1.3

--- Code is too fast to resolve if it takes less than this multiple of an empty call. Where LuaJIT removes work, it
--- still checks each name that the work looked up, and a few such checks cost as much as an empty call.
local UNRESOLVED_FACTOR = 1.25
local COMPILED_UNRESOLVED_FACTOR = 2

--- There is a warning if other work had the CPU for more than this share of the time.
local MAX_PREEMPTED_SHARE = 0.1

--- The limit is lower if that time is charged to the code, because it then changes the figure itself.
local MAX_CHARGED_SHARE = 0.02

--- There is a warning if LuaJIT's compiler took more than this share of the timed calls.
local MAX_COMPILING_SHARE = 0.05

--- There is a warning if the pilot and the fresh processes differ by more than this factor.
local MAX_AGE_FACTOR = 3

--- Returns whether the code's time is lost in the cost of calling it, or in the cost of timing each call.
---@param measurement luaperf.Measurement
---@param figures luaperf.EntryFigures
---@return boolean
function M.is_unresolved(measurement, figures)
  local calibration = measurement.pilot.calibration
  local runtime_ns = figures.summary.runtime.value
  if rows.times_each_call(measurement.contender) then
    return runtime_ns < calibration.call_ns + calibration.window_ns
  end
  -- The quickest batch is compared with the quickest empty call, because the machine's speed changes in between.
  local quickest_ns = math.huge
  for _, row in ipairs(figures.results) do
    quickest_ns = math.min(quickest_ns, row.runtime)
  end
  local factor = measurement.pilot.pattern.is_compiled and COMPILED_UNRESOLVED_FACTOR or UNRESOLVED_FACTOR
  return quickest_ns < factor * calibration.call_ns and runtime_ns < 4 * calibration.call_ns
end

--- Returns the shares of the elapsed time in which the code was kept off the CPU.
---@param measurement luaperf.Measurement
---@return number left_out
---@return number charged
local function preempted_shares(measurement)
  local wall_ns = math.max(rows.total(rows.timed_batches(measurement), "wall_ns"), 1)
  local shares = { [false] = 0, [true] = 0 }
  for process, is_charged in ipairs((rows.charged_processes(measurement))) do
    local preempted_ns = rows.total(measurement.timed[process].batches, "preempted_ns")
    shares[is_charged] = shares[is_charged] + preempted_ns / wall_ns
  end
  return shares[false], shares[true]
end

--- Returns the warnings about how well the time is known.
---@param measurement luaperf.Measurement
---@param figures luaperf.EntryFigures
---@param job luaperf.Job
---@return luaperf.Warning[]
local function about_time(measurement, figures, job)
  local found = {}
  local unresolved = M.is_unresolved(measurement, figures)
  if unresolved then
    local code = measurement.pilot.pattern.is_compiled and "optimised_away" or "too_fast"
    table.insert(found, warnings.new(code, { empty_call_ns = measurement.pilot.calibration.call_ns }))
  end

  local processes = #measurement.timed
  local runtime = figures.summary.runtime
  local has_wide_interval = runtime.high ~= nil and runtime.high > WIDE_INTERVAL * runtime.value
  local has_few_processes = processes < plans.MIN_PROCESSES
  local may_overrun = not (job.settings.time_given or job.settings.processes or job.host.single)
  if has_few_processes and may_overrun then
    local values = { limit_ns = plans.slow_case_limit_ns(job.settings), processes = processes }
    table.insert(found, warnings.new("slow_case_limit", values))
  elseif has_few_processes and measurement.cost_ns > job.settings.time_ns then
    local values = { budget_ns = job.settings.time_ns, processes = processes }
    table.insert(found, warnings.new("slower_than_budget", values))
  elseif has_few_processes and not job.host.single then
    local values = { processes = processes, processes_given = job.settings.processes ~= nil }
    table.insert(found, warnings.new("few_processes", values))
  elseif has_wide_interval and not unresolved and not measurement.stopped_early then
    -- After an early stop the ratio is known well enough, and a longer time would not be used.
    table.insert(found, warnings.new("varying_time"))
  end

  local left_out, charged = preempted_shares(measurement)
  if left_out > MAX_PREEMPTED_SHARE then
    table.insert(found, warnings.new("preempted", { share = left_out }))
  end
  if charged > MAX_CHARGED_SHARE then
    table.insert(found, warnings.new("preemption_charged", { share = charged }))
  end
  return found
end

--- Returns whether a call costs far more or far less in the long-lived pilot than in fresh processes.
--- If the cost repeats only after many calls, the pilot saw too few repeats to tell, and the answer is false.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@return boolean
local function cost_depends_on_age(measurement, settings)
  local pattern = measurement.pilot.pattern
  local change = measurement.cost_ns / pattern.cost_ns
  local differs = change > MAX_AGE_FACTOR or change < 1 / MAX_AGE_FACTOR
  local has_short_period = pattern.period * measurement.cost_ns < settings.time_ns / 100
  return differs and has_short_period and not pattern.is_command
end

--- Returns what is known of the processes that a command left running, or nil if it left none.
---@param measurement luaperf.Measurement
---@return luaperf.LeftRunning?
local function left_running(measurement)
  for _, batch in ipairs(rows.timed_batches(measurement)) do
    if batch.left_running then
      return batch.left_running
    end
  end
  return measurement.pilot.steps[1].left_running
end

--- Returns the warnings about things that the code does and the figures leave out.
---@param measurement luaperf.Measurement
---@param figures luaperf.EntryFigures
---@param settings luaperf.Settings
---@return luaperf.Warning[]
local function about_code(measurement, figures, settings)
  local found = {}
  local pilot = measurement.pilot
  local first_call = figures.summary[metrics.FIRST_CALL]
  local later_ns = figures.summary.runtime.value
  -- On LuaJIT any first call is slow. Its figure then tells of a used-up input only if nobody asked for it.
  local tells = first_call and not (pilot.pattern.is_compiled and settings.figures[metrics.FIRST_CALL])
  local used_up = tells and first_call.unit == "ns" and metrics.is_far_slower(first_call.value, later_ns)
  if used_up then
    table.insert(found, warnings.new("slow_first_call", { first_ns = first_call.value, later_ns = later_ns }))
  end
  local timed = rows.timed_batches(measurement)
  local compiling_share = rows.total(timed, "compiling_ns") / math.max(rows.total(timed, "busy_ns"), 1)
  if compiling_share > MAX_COMPILING_SHARE then
    table.insert(found, warnings.new("still_compiling", { share = compiling_share }))
  end
  local left = left_running(measurement)
  if left then
    table.insert(found, warnings.new("left_running", { has_bash_redirect = left.has_bash_redirect }))
  end
  local run_bytes = pilot.preview.run_bytes or 0
  if run_bytes > 0 and pilot.preview.prepare_bytes >= run_bytes / 4 then
    local values = { prepare_bytes = pilot.preview.prepare_bytes, run_bytes = run_bytes }
    table.insert(found, warnings.new("prepare_allocates", values))
  end
  if pilot.threaded and not pilot.pattern.is_command then
    table.insert(found, warnings.new("other_threads"))
  end
  local asked_mode = settings_of.collector_mode(settings, measurement.contender)
  if asked_mode and pilot.gc and pilot.gc ~= asked_mode then
    table.insert(found, warnings.new("collector_changed", { asked = asked_mode, found = pilot.gc }))
  end
  -- What the code keeps is no garbage, and shows as lua.retained.
  if pilot.growth_bytes and pilot.growth_bytes > 2 * (pilot.kept_bytes or 0) then
    table.insert(found, warnings.new("growing_heap", { growth_bytes = pilot.growth_bytes }))
  end
  if pilot.single_spike then
    local values = { call = math.floor(pilot.single_spike.call), excess_ns = pilot.single_spike.excess_ns }
    table.insert(found, warnings.new("single_spike", values))
  end
  -- An input that is used up explains the difference already.
  if not used_up and cost_depends_on_age(measurement, settings) then
    local values = { long_lived_ns = pilot.pattern.cost_ns, fresh_ns = measurement.cost_ns }
    table.insert(found, warnings.new("cost_depends_on_age", values))
  end
  return found
end

--- Returns the warnings of one entry.
---@param measurement luaperf.Measurement
---@param figures luaperf.EntryFigures
---@param job luaperf.Job
---@param rivals integer The number of contenders that were measured together.
---@return luaperf.Warning[]
function M.list(measurement, figures, job, rivals)
  local found =
    tables.join(about_time(measurement, figures, job), about_code(measurement, figures, job.settings))
  if job.host.single and rivals > 1 then
    table.insert(found, warnings.new("shared_heap"))
  end
  return found
end

return M
