--- Has workers look at calls one by one, for the percentiles of their times and for lua.peak. It runs in the tool.
--- That costs more than a short call does, so it is done in teams of its own, after the timing. Each process gives
--- percentiles of its own, so that they get an interval as other figures do.
local number = require "luaperf.util.number"
local plans = require "luaperf.measure.plan"
local settings_of = require "luaperf.suite.settings"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- LuaJIT has compiled a call after this many. If they take longer than this, a call's own loops are what matters.
local COMPILING_CALLS = 300
local COMPILING_NS = 10e6

--- Each figure, with the share of the calls that take no longer, and the calls in a process that it needs.
local FIGURES = {
  { name = "p50", percent = 50, min_calls = 3 },
  { name = "p90", percent = 90, min_calls = 10 },
  { name = "p99", percent = 99, min_calls = 100 },
  { name = "max", percent = 100, min_calls = 3 },
}

local CALLS_FOR_ANY = 3
local CALLS_FOR_ALL = 100

--- Once each process has this many calls, more processes narrow the intervals more than more calls do.
local ENOUGH_CALLS = 1000
local MAX_PROCESSES = 20

--- The most calls that one process times.
local MAX_CALLS = 100000

--- The calls take this share of the case's time.
local TIME_SHARE = 0.25

--- The setups of any processes beyond the fewest take no more than this share of the case's time.
local SETUP_SHARE = 0.25

--- About what the system calls around a single call take.
local OVERHEAD_NS = 2e3

--- A time is shown only if it is at least this multiple of what a reading of the clock takes.
local MIN_CLOCK_READINGS = 5

--- The shortest time that is ever shown. It also holds where a coarse clock makes a reading seem to take none.
local MIN_TIME_NS = 100

--- Rivals take turns of about this length. The first call of a turn meets cold caches, so with shorter turns
--- there would be enough such calls to move a percentile.
local TURN_NS = 10e6

--- A worker keeps the times of a turn on its heap, so there may be only this many.
local MAX_TIMES_IN_TURN = 1024

--- Each process looks for the peak in calls that take about this long, or in as many as a period may have.
local PEAK_NS = 2e6

--- One order looks for the peak in no more calls than this, because a collection may come before each.
local MAX_PEAK_CALLS_IN_ORDER = 64

--- Returns the figures for which one process has enough calls. A percentile is the least of the times that
--- at least that share of the calls stayed within.
---@param times_ns number[] They are sorted in place.
---@param clock_ns number What a reading of the clock added to each.
---@return table<string, number>
function M.percentiles(times_ns, clock_ns)
  table.sort(times_ns)
  local figures = {}
  for _, figure in ipairs(FIGURES) do
    if #times_ns >= figure.min_calls then
      local rank = (figure.percent * #times_ns + 99) // 100
      figures[figure.name] = math.max(times_ns[rank] - clock_ns, 0)
    end
  end
  return figures
end

--- What is known of how a contender's calls were timed.
---@class luaperf.PercentileFacts
---@field calls integer The calls that each process timed.
---@field period integer The cost of the calls repeats after this many.
---@field clock_ns number What a reading of the clock takes.
---@field time_for_one_call_ns number The `time` that would give each process one call.

--- Returns why each figure that cannot be shown cannot, with a remedy.
---@param facts luaperf.PercentileFacts
---@param values table<string, number[]> Those of each figure that the processes gave.
---@return table<string, string>
function M.missing_percentiles(facts, values)
  local shortest_ns = math.max(MIN_CLOCK_READINGS * facts.clock_ns, MIN_TIME_NS)
  local missing = {}
  for _, figure in ipairs(FIGURES) do
    if not values[figure.name] then
      local needed = number.quantity(1.25 * CALLS_FOR_ALL * facts.time_for_one_call_ns, "ns")
      local words = "too few calls: each process had time for %s; raise --time to %s for every percentile"
      missing[figure.name] = words:format(facts.calls > 0 and facts.calls or "hardly any", needed)
    elseif statistics.mean(values[figure.name]) < shortest_ns then
      missing[figure.name] = "a single call is too short for the clock; do more work in each call"
    end
  end
  if facts.period > facts.calls and not missing.max then
    local words = "too few calls: a cost comes only once in more than %s of them; do more work in each call"
    missing.max = words:format(number.whole(facts.calls))
  end
  return missing
end

---@param settings luaperf.Settings
---@return boolean
function M.are_wanted(settings)
  return settings.percentiles or #settings_of.events_of(settings, "peak") > 0
end

--- Returns the part of a case's time that is kept for timing single calls.
---@param settings luaperf.Settings
---@return number
function M.reserved_ns(settings)
  return settings.percentiles and TIME_SHARE * settings.time_ns or 0
end

--- A contender without phases counts as having one.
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
  return measurement.cost_ns + count_phases(measurement.contender) * OVERHEAD_NS
end

--- Returns the number of processes that time single calls, and how each contender's are timed. Rivals get the same
--- number of calls, because a maximum grows with it.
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
  local all_calls = TIME_SHARE * settings.time_ns / round_ns
  local useful = math.min(all_calls / ENOUGH_CALLS, SETUP_SHARE * settings.time_ns / math.max(setup_ns, 1))
  local processes = settings.processes
    or math.floor(math.max(math.min(useful, MAX_PROCESSES), plans.MIN_PROCESSES))
  local calls = math.floor(math.min(all_calls / processes, MAX_CALLS))
  -- Unless the user set the time, it is overrun for the figures that are then within reach.
  local affordable = (settings.time_given and 0.5e9 or plans.SLOW_CASE_NS) / round_ns / processes
  for _, figure in ipairs(FIGURES) do
    if figure.min_calls <= affordable then
      calls = math.max(calls, figure.min_calls)
    end
  end
  if calls < CALLS_FOR_ANY then
    calls = 0
  end
  local all_facts = {}
  for i, measurement in ipairs(measurements) do
    local period = measurement.pilot.pattern.period
    -- Fewer calls than a period could miss the slowest one.
    local covers_period = calls > 0 and period <= MAX_CALLS
    all_facts[i] = {
      calls = covers_period and math.max(calls, period) or calls,
      period = period,
      clock_ns = measurement.pilot.calibration.window_ns,
      time_for_one_call_ns = round_ns * processes / TIME_SHARE,
    }
  end
  return processes, all_facts
end

--- Has a worker on LuaJIT make single calls until they are compiled. Its warm-up compiled only the loop of a batch.
---@param team luaperf.Team
---@param i integer
---@param measurement luaperf.Measurement
local function warm_up(team, i, measurement)
  if measurement.pilot.pattern.is_compiled then
    local calls = math.min(COMPILING_CALLS, math.floor(COMPILING_NS / measurement.cost_ns))
    team:run_calls(i, calls, measurement.cost_ns, 1)
  end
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
    local in_time = math.ceil(team:order_ns(TURN_NS) / single_cost_ns(measurement))
    local turn_calls = math.min(in_time, MAX_TIMES_IN_TURN // phases)
    quotas[i] = { calls = all_facts[i].calls, batches = math.ceil(all_facts[i].calls / turn_calls) }
    charges[i] = measurement.charges_preemption
    times_ns[i] = {}
    for phase = 1, phases do
      times_ns[i][phase] = {}
    end
    team:call(i, "select_events", {})
    warm_up(team, i, measurement)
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
---@return luaperf.Sample[] samples By phase, with the peak under each name that the event was given.
local function find_peaks(team, i, measurement)
  local events = settings_of.events_of(team.settings, "peak")
  warm_up(team, i, measurement)
  local cost_ns = single_cost_ns(measurement)
  local pattern = measurement.pilot.pattern
  local calls = math.max(math.ceil(PEAK_NS / cost_ns), pattern.code_period, pattern.step_calls)
  if measurement.allocates_rarely then
    calls = math.max(calls, measurement.lifetime_calls)
  end
  local order_calls = math.min(math.ceil(team:order_ns(TURN_NS) / cost_ns), MAX_PEAK_CALLS_IN_ORDER)
  local samples = {}
  team:call(i, "select_events", events)
  for done = 0, calls - 1, order_calls do
    local peaks = team:call(i, "find_peaks", math.min(order_calls, calls - done), events[1].name)
    for phase, peak in ipairs(peaks) do
      samples[phase] = samples[phase] or { calls = calls, figures = {} }
      local figures = samples[phase].figures
      for _, event in ipairs(events) do
        figures[event.name] = math.max(figures[event.name] or 0, peak)
      end
    end
  end
  return samples
end

--- Runs the teams. Raises a luaperf.Failure as soon as a contender fails.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[] What the timing found.
---@param setup_ns number What the setups of one team take.
---@param start_team fun(): luaperf.Team
---@return luaperf.TeamSamples[]
---@return luaperf.PercentileFacts[]? facts For each contender, if percentiles were asked for.
function M.run(job, measurements, setup_ns, start_team)
  local settings = job.host.single and tables.merge(job.settings, { processes = 1 }) or job.settings
  local timing_teams, all_facts = plan_timing(measurements, settings, setup_ns)
  if not settings.percentiles or all_facts[1].calls == 0 then
    timing_teams = 0
  end
  -- A command has no Lua heap that luaperf can see.
  local with_peak = {}
  for i, measurement in ipairs(measurements) do
    if #settings_of.events_of(settings, "peak") > 0 and not measurement.pilot.pattern.is_command then
      table.insert(with_peak, i)
    end
  end
  local peak_teams = 0
  if #with_peak > 0 then
    peak_teams = job.host.single and 1 or summary.PROCESSES_FOR_EXACT
  end

  local all = {}
  for process = 1, math.max(timing_teams, peak_teams) do
    local team <close> = start_team()
    if process <= timing_teams then
      local samples = {}
      for i, by_phase in ipairs(time_calls(team, measurements, all_facts)) do
        samples[i] = {}
        for phase, times_ns in ipairs(by_phase) do
          samples[i][phase] = { calls = #times_ns, figures = M.percentiles(times_ns, all_facts[i].clock_ns) }
        end
      end
      table.insert(all, samples)
    end
    if process <= peak_teams then
      local samples = {}
      for _, i in ipairs(with_peak) do
        samples[i] = find_peaks(team, i, measurements[i])
      end
      table.insert(all, samples)
    end
  end
  return all, settings.percentiles and all_facts or nil
end

return M
