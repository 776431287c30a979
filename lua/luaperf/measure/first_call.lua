--- Measures the figure `first-call`: the time of the first call on a fresh input. It runs in the tool.
---
--- If `run` uses up its input, only that call does the work that was meant. A lazy `require` or a module's cache
--- makes a first call slow too. To tell the two apart, a spare process that has made some calls is torn down, and
--- loads the spec and runs the setup again. Only an input that is used up is then slow again. On LuaJIT, code that
--- is loaded again must also be compiled again, so that question is put to the interpreter.
local metrics = require "luaperf.results.metrics"
local plans = require "luaperf.measure.plan"
local rows = require "luaperf.measure.rows"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"
local worker = require "luaperf.runtime.worker"

local M = {}

--- A worker gets a fresh input up to this many times, while its team has taken less than this share of the
--- case's time.
local RENEWALS = 3
local TEAM_SHARE = 0.05

--- The teams after the first take about this share of the case's time.
local TIME_SHARE = 0.25

--- The very first call of a process also meets cold caches and new pages. If the input cannot be made fresh, it
--- counts as slow only if it takes this many times as long as a later call, and this much longer.
local COLD_FACTOR = 10
local COLD_NS = 200e3

--- A worker that is restarted for its fresh input is colder than one that loads its spec again. Its first call
--- is judged as if the later ones took this many times as long.
local RESTART_FACTOR = 2

local IN_PROCESS = "only a spare process can give the code a fresh input; use perf.run"
local NOT_RENEWED = "the spec cannot be loaded and set up twice in one process (%s); allow that, or make a "
  .. "fresh input in prepare; if the first call only fills a cache, fill it in setup"

---@param first_ns number
---@param later_ns number
---@return boolean
local function is_slow_for_cold_call(first_ns, later_ns)
  return first_ns > COLD_FACTOR * later_ns and first_ns > later_ns + COLD_NS
end

--- Returns whether a test accepts the two times of some phase.
---@param first_ns number[] By phase.
---@param later_ns number[] By phase.
---@param is_slow fun(first_ns: number, later_ns: number): boolean
---@return boolean
local function in_some_phase(first_ns, later_ns, is_slow)
  for phase, ns in ipairs(first_ns) do
    if is_slow(ns, later_ns[phase]) then
      return true
    end
  end
  return false
end

--- Returns whether the very first call of some contender's pilot was slow, by a test.
---@param measurements luaperf.Measurement[]
---@param is_slow fun(first_ns: number, later_ns: number): boolean
---@return boolean
local function some_pilot_began_slowly(measurements, is_slow)
  for _, measurement in ipairs(measurements) do
    local later = rows.timed_batches(measurement)
    local first_ns = rows.call_times(measurement, { measurement.pilot.steps[1] })
    if in_some_phase(first_ns, rows.call_times(measurement, later), is_slow) then
      return true
    end
  end
  return false
end

--- Returns the time of the quickest of some single calls, by phase.
---@param measurement luaperf.Measurement
---@param calls luaperf.Batch[]
---@return number[]
local function quickest(measurement, calls)
  local least_ns = {}
  for _, call in ipairs(calls) do
    for phase, ns in ipairs(rows.call_times(measurement, { call })) do
      least_ns[phase] = math.min(least_ns[phase] or ns, ns)
    end
  end
  return least_ns
end

--- What one spare team found.
---@class luaperf.FirstCalls
---@field samples luaperf.TeamSamples
---@field is_used_up boolean Some contender's first call did far more work than its later ones.

--- Runs one spare team. Each worker times some later calls just before its first calls, so that both kinds meet
--- the same machine.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[]
---@param start_team fun(): luaperf.Team
---@param is_interpreted boolean? LuaJIT compiles nothing.
---@return luaperf.FirstCalls
local function run_team(job, measurements, start_team, is_interpreted)
  local ends_ns = job.host.now() + TEAM_SHARE * job.settings.time_ns
  local team <close> = start_team()
  if is_interpreted then
    team:interpret()
  end
  local later_calls = {}
  local first_calls = {}
  for _, i in ipairs(team.order) do
    if measurements[i].pilot.pattern.warmup_calls == 0 then
      team:batch(i, 1)
    end
    later_calls[i] = {}
    repeat
      -- A first call follows a full collection, after which LuaJIT's allocator has to get its pages again.
      if teams.is_compiled(measurements[i].contender) then
        team:call(i, "ballast", 0)
      end
      table.insert(later_calls[i], team:batch(i, 1))
    until #later_calls[i] == RENEWALS or job.host.now() >= ends_ns
    first_calls[i] = {}
  end
  repeat
    for _, i in ipairs(team.order) do
      team:renew(i)
      table.insert(first_calls[i], team:batch(i, 1))
    end
  until #first_calls[1] == RENEWALS or job.host.now() >= ends_ns
  team:finish()

  local function is_used_up(first_ns, later_ns)
    return metrics.is_far_slower(
      first_ns,
      job.host.renews_by_restart and RESTART_FACTOR * later_ns or later_ns
    )
  end
  local found = { samples = {}, is_used_up = false }
  for i, measurement in ipairs(measurements) do
    found.samples[i] = rows.time_samples(measurement, first_calls[i], metrics.FIRST_CALL)
    local first_ns = quickest(measurement, first_calls[i])
    if in_some_phase(first_ns, quickest(measurement, later_calls[i]), is_used_up) then
      found.is_used_up = true
    end
  end
  return found
end

--- Runs more spare teams, for a share of the case's time.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[]
---@param start_team fun(): luaperf.Team
---@param at_least integer The number of teams that are run even if they take longer.
---@return luaperf.TeamSamples[]
function M.more(job, measurements, start_team, at_least)
  local settings = job.settings
  local started_ns = job.host.now()
  local all = {}
  local function wants_another()
    local elapsed_ns = job.host.now() - started_ns
    if #all < at_least then
      return elapsed_ns < plans.slow_case_limit_ns(settings)
    end
    return not settings.processes and elapsed_ns < TIME_SHARE * settings.time_ns
  end
  while wants_another() do
    table.insert(all, run_team(job, measurements, start_team).samples)
  end
  return all
end

--- Measures the figure if the user named it, or if some contender uses up its input.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[]
---@param start_team fun(): luaperf.Team
---@return luaperf.TeamSamples[]
---@return string? missing Why there is no figure, although one is wanted.
function M.run(job, measurements, start_team)
  local is_named = job.settings.figures[metrics.FIRST_CALL]
  if not is_named and not some_pilot_began_slowly(measurements, metrics.is_far_slower) then
    return {}
  end
  local missing = IN_PROCESS
  if not job.host.single then
    local failure, found = worker.try(run_team, job, measurements, start_team, true)
    if not failure and not (is_named or found.is_used_up) then
      return {}
    elseif not failure then
      local kept = teams.any_compiled(tables.column(measurements, "contender")) and {} or { found.samples }
      local others = (job.settings.processes or plans.MIN_PROCESSES) - #kept
      return tables.join(kept, M.more(job, measurements, start_team, others))
    end
    missing = NOT_RENEWED:format(failure.message:match("[^\n]*"))
  end
  local is_wanted = is_named or some_pilot_began_slowly(measurements, is_slow_for_cold_call)
  return {}, is_wanted and missing or nil
end

return M
