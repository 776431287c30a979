--- Looks at calls one by one, for the percentiles of their times and for lua.peak. That costs more than a
--- short call does, so it is done in teams of its own, after the timing.
---
--- init.lua defines a contender and a team. A contender without phases counts as having one. Its period is
--- the number of calls after which their cost repeats.
local options = require "luaperf.suite.settings"
local percentiles = require "luaperf.measure.percentiles"
local plans = require "luaperf.measure.plan"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local team_run = require "luaperf.measure.team_run"
local teams = require "luaperf.measure.team"

local M = {}

--- Rivals take turns of about this length. The first call of a turn meets cold caches, so with shorter turns
--- there would be enough such calls to move a percentile.
local TURN_NS = 10e6

--- A worker keeps the times of a turn on its heap, so there may be only this many.
local MAX_TIMES_IN_TURN = 1024

--- Each process looks for the peak in calls that take about this long, or in as many as a period may have.
local PEAK_NS = 2e6

--- One order looks for the peak in no more calls than this, because a collection may come before each.
local MAX_PEAK_CALLS_IN_ORDER = 64

---@param settings luaperf.Settings
---@return boolean
function M.are_wanted(settings)
  return settings.percentiles or #options.events_of(settings, "peak") > 0
end

--- Returns the part of a case's time that is kept for timing single calls.
---@param settings luaperf.Settings
---@return number
function M.reserved_ns(settings)
  return settings.percentiles and percentiles.TIME_SHARE * settings.time_ns or 0
end

---@param contender luaperf.Contender
---@return integer
local function count_phases(contender)
  local phases = contender.case.phases[contender.target]
  return phases and #phases or 1
end

--- Returns what a call costs when it is looked at by itself.
---@param measurement luaperf.Measurement
---@return number
local function single_cost_ns(measurement)
  return measurement.cost_ns + count_phases(measurement.contender) * percentiles.OVERHEAD_NS
end

--- Returns the number of processes that time single calls, and how each contender's are timed.
---@param measurements luaperf.Measurement[]
---@param settings luaperf.Settings
---@param setup_ns number What the setups of one team take.
---@return integer processes
---@return luaperf.PercentileFacts[]
local function plan_timing(measurements, settings, setup_ns)
  local round_ns = 0
  for _, measurement in ipairs(measurements) do
    round_ns = round_ns + single_cost_ns(measurement)
  end
  local processes, calls = percentiles.plan(round_ns, setup_ns, settings)
  local all_facts = {}
  for i, measurement in ipairs(measurements) do
    local period = measurement.pilot.pattern.period
    -- Fewer calls than a period could miss the slowest one.
    local covers_period = calls > 0 and period <= percentiles.MAX_CALLS
    all_facts[i] = {
      calls = covers_period and math.max(calls, period) or calls,
      period = period,
      clock_ns = measurement.pilot.calibration.window_ns,
      time_for_one_call_ns = percentiles.time_for_one_call_ns(round_ns, processes),
    }
  end
  return processes, all_facts
end

--- Returns the length of one order to a worker, which must stay far below the timeout.
---@param settings luaperf.Settings
---@return number
local function order_ns(settings)
  return math.min(TURN_NS, settings.timeout_ns / 20)
end

--- Times the calls of a team's workers one by one, in turns.
---@param team luaperf.Team
---@param measurements luaperf.Measurement[]
---@param all_facts luaperf.PercentileFacts[]
---@return number[][][] times_ns By contender, and then by phase.
local function time_calls(team, measurements, all_facts)
  local quotas = {}
  local charges = {}
  local times_ns = {}
  for i, measurement in ipairs(measurements) do
    local phases = count_phases(measurement.contender)
    local in_time = math.ceil(order_ns(team.settings) / single_cost_ns(measurement))
    local turn_calls = math.min(in_time, MAX_TIMES_IN_TURN // phases)
    quotas[i] = { calls = all_facts[i].calls, batches = math.ceil(all_facts[i].calls / turn_calls) }
    charges[i] = measurement.charges_preemption
    times_ns[i] = {}
    for phase = 1, phases do
      times_ns[i][phase] = {}
    end
    team:call(i, "select_events", {})
    -- This loads the code that times the calls, and runs it once.
    team:call(i, "time_calls", math.min(turn_calls, all_facts[i].calls // 10), charges[i])
  end
  for _, turn in ipairs(plans.turns(quotas, team.host.random)) do
    local by_phase = times_ns[turn.contender]
    local reported = team:call(turn.contender, "time_calls", turn.calls, charges[turn.contender])
    for place = 1, turn.calls * #by_phase do
      table.insert(by_phase[(place - 1) % #by_phase + 1], reported[place])
    end
  end
  return times_ns
end

--- Looks for the peak in the calls of one worker.
---@param team luaperf.Team
---@param i integer
---@param measurement luaperf.Measurement
---@return integer calls
---@return table<string, integer>[] figures By phase, under each name that the event was given.
local function find_peaks(team, i, measurement)
  local events = options.events_of(team.settings, "peak")
  local cost_ns = single_cost_ns(measurement)
  local pattern = measurement.pilot.pattern
  local calls = math.max(math.ceil(PEAK_NS / cost_ns), pattern.code_period, pattern.step_calls)
  if measurement.allocates_rarely then
    calls = math.max(calls, measurement.lifetime_calls)
  end
  local order_calls = math.min(math.ceil(order_ns(team.settings) / cost_ns), MAX_PEAK_CALLS_IN_ORDER)
  local figures = {}
  team:call(i, "select_events", events)
  for done = 0, calls - 1, order_calls do
    local peaks = team:call(i, "find_peaks", math.min(order_calls, calls - done), events[1].name)
    for phase, peak in ipairs(peaks) do
      figures[phase] = figures[phase] or {}
      for _, event in ipairs(events) do
        figures[phase][event.name] = math.max(figures[phase][event.name] or 0, peak)
      end
    end
  end
  return calls, figures
end

--- Returns the contenders in which the peak is sought. A command has no Lua heap that luaperf can see.
---@param measurements luaperf.Measurement[]
---@param settings luaperf.Settings
---@return integer[]
local function contenders_with_peak(measurements, settings)
  local places = {}
  for i, measurement in ipairs(measurements) do
    if #options.events_of(settings, "peak") > 0 and not measurement.pilot.pattern.is_command then
      table.insert(places, i)
    end
  end
  return places
end

--- Runs the teams. Raises a luaperf.Failure as soon as a contender fails.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[] What the timing found.
---@param setup_ns number What the setups of one team take.
---@param next_task fun(): luaperf.TeamTask Says how the next team is warmed up.
---@return luaperf.TeamSamples[]
---@return luaperf.PercentileFacts[]? facts For each contender, if percentiles were asked for.
function M.run(job, measurements, setup_ns, next_task)
  local settings = job.host.single and tables.merge(job.settings, { processes = 1 }) or job.settings
  local timing_teams, all_facts = plan_timing(measurements, settings, setup_ns)
  if not settings.percentiles or all_facts[1].calls == 0 then
    timing_teams = 0
  end
  local with_peak = contenders_with_peak(measurements, settings)
  local peak_teams = job.host.single and 1 or summary.PROCESSES_FOR_EXACT
  if #with_peak == 0 then
    peak_teams = 0
  end

  local all = {}
  for process = 1, math.max(timing_teams, peak_teams) do
    local task = next_task()
    local team <close> = teams.new(job, task.contenders)
    team_run.start_and_warm_up(team, task, {})
    if process <= timing_teams then
      local samples = {}
      for i, by_phase in ipairs(time_calls(team, measurements, all_facts)) do
        samples[i] = {}
        for phase, times_ns in ipairs(by_phase) do
          samples[i][phase] = { calls = #times_ns, figures = percentiles.of(times_ns, all_facts[i].clock_ns) }
        end
      end
      table.insert(all, samples)
    end
    if process <= peak_teams then
      local samples = {}
      for _, i in ipairs(with_peak) do
        local calls, by_phase = find_peaks(team, i, measurements[i])
        samples[i] = {}
        for phase, figures in ipairs(by_phase) do
          samples[i][phase] = { calls = calls, figures = figures }
        end
      end
      table.insert(all, samples)
    end
  end
  return all, settings.percentiles and all_facts or nil
end

return M
