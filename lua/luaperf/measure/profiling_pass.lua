--- A profiling pass: runs a case's calls under the profiler, in fresh workers that time nothing.
---
--- A contender is a target, or one side of a target. A team is one fresh worker for each contender. Its workers
--- make the same calls, in turns on one CPU, so they meet the same machine.
local cases_of = require "luaperf.suite.cases"
local core = require "luaperf.core"
local paths = require "luaperf.util.paths"
local processes = require "luaperf.profile.processes"
local random = require "luaperf.util.random"
local signals = require "luaperf.util.signals"
local teams = require "luaperf.measure.team"
local worker = require "luaperf.runtime.worker"

local M = {}

--- A turn is about this long, or one call.
local TURN_NS = 1e6

--- The pilot's batches double until one takes this long.
local PILOT_BATCH_NS = 8e6

--- A worker warms up with this share of the calls that it profiles.
local WARMUP_SHARE = 0.05

--- A call that takes longer than this is not made just to warm up.
local SLOW_CALL_NS = 200e6

--- Code waits if it is off the CPU of its own accord for more than this share of its time.
local WAITING_SHARE = 0.02

---@class luaperf.ProfilingPass
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field phase integer? The one phase that is profiled, if the benchmark has phases.
---@field round_ns number What a call of each contender takes together, with `prepare` and the other phases.
---@field waits boolean Some contender waits, or has threads or processes that work for it.
---@field pinned boolean
---@field recorded luaperf.RecordedCalls[][] By contender, and then by team.
local Pass = {}
Pass.__index = Pass

--- Makes ever larger batches of calls in a worker. Returns the time of a call, and whether the calls waited.
---@param team luaperf.Team
---@param i integer
---@return number call_ns
---@return boolean waits
local function pilot_worker(team, i)
  team:call(i, "select_events", {})
  -- The first call may load modules, so it is believed only if it is too slow to repeat.
  local enough_ns = SLOW_CALL_NS
  local calls = 1
  while true do
    local started_ns = team:call(i, "cpu_time")
    local busy_ns = team:batch(i, calls).busy_ns
    local cpu_ns = team:call(i, "cpu_time") - started_ns
    if busy_ns >= enough_ns then
      return busy_ns / calls, busy_ns - cpu_ns > WAITING_SHARE * busy_ns
    elseif enough_ns == PILOT_BATCH_NS then
      calls = 2 * calls
    end
    enough_ns = PILOT_BATCH_NS
  end
end

--- Returns a pass that has run its pilot, and has profiled nothing yet. Raises if the case cannot be profiled.
---@param job luaperf.Job
---@param contenders luaperf.Contender[] All of one target.
---@param name string The name of the entry to profile: the case's, or that of one of its phases.
---@return luaperf.ProfilingPass
function M.start(job, contenders, name)
  local case = contenders[1].case
  local target = contenders[1].target
  if case.commands[target] then
    worker.fail("it is a command, and only Lua code can be profiled; try `luaperf profile` on its script")
  end
  local pass =
    { job = job, contenders = contenders, round_ns = 0, waits = false, pinned = true, recorded = {} }
  for phase, phase_name in ipairs(cases_of.names(case, target)) do
    if case.phases[target] and phase_name == name then
      pass.phase = phase
    end
  end

  local team <close> = teams.new(job, contenders)
  team:start()
  for i in ipairs(contenders) do
    local call_ns, waits = pilot_worker(team, i)
    local has_helpers = team:call(i, "has_helpers")
    pass.round_ns = pass.round_ns + call_ns
    pass.waits = pass.waits or waits or has_helpers
    pass.pinned = pass.pinned and not has_helpers
    pass.recorded[i] = {}
  end
  return setmetatable(pass, Pass)
end

--- Brings each worker to the state in which the benchmark was timed.
---@param team luaperf.Team
---@param calls integer The calls that each worker will profile.
function Pass:warm_up(team, calls)
  local call_ns = self.round_ns / #self.contenders
  for _, i in ipairs(team.order) do
    team:call(i, "select_events", {})
    if team.settings.always_warm then
      team:warm_up(i, call_ns)
    end
    if call_ns < SLOW_CALL_NS then
      team:run_calls(i, math.ceil(WARMUP_SHARE * calls), self.round_ns)
    end
  end
end

--- Profiles the calls of one more team.
---@param sampling luaperf.SamplerOptions
---@param duration_ns number How long the calls of all its workers take together. Each makes at least one.
function Pass:add_team(sampling, duration_ns)
  local host = self.job.host
  local count = #self.contenders
  local turn_calls = math.max(math.floor(count * TURN_NS / self.round_ns), 1)
  local rounds = math.max(math.floor(duration_ns / (turn_calls * self.round_ns)), 1)
  local calls = rounds * turn_calls

  local team <close> = teams.new(self.job, self.contenders)
  team:start()
  if self.pinned then
    team:pin()
  end
  self:warm_up(team, calls)
  for _, i in ipairs(team.order) do
    team:call(i, "open_profile", sampling, self.phase)
  end
  do
    local _ <close> = team.cpu and host.follow and host.follow(team.cpu)
    for _ = 1, rounds do
      for _, i in ipairs(random.order(count, host.random)) do
        team:call(i, "profile_calls", turn_calls)
      end
    end
  end
  for _, i in ipairs(team.order) do
    team.workers[i]:post("finish_profile")
  end
  for i in ipairs(self.contenders) do
    table.insert(self.recorded[i], { samples = team.workers[i]:await(), calls = calls })
  end
end

--- Adds teams for as long as another is likely to end before a deadline.
---@param sampling luaperf.SamplerOptions
---@param duration_ns number As for add_team.
---@param limits { least: integer, most: integer?, deadline_ns: number } The counts are of all the pass's teams.
function Pass:add_teams(sampling, duration_ns, limits)
  local now = self.job.host.now
  local team_ns = math.max(duration_ns, self.round_ns)
  while self:team_count() < (limits.most or math.huge) do
    local started_ns = now()
    if self:team_count() >= limits.least and started_ns + team_ns > limits.deadline_ns then
      return
    end
    self:add_team(sampling, duration_ns)
    team_ns = now() - started_ns
  end
end

---@return integer
function Pass:team_count()
  return #self.recorded[1]
end

--- Returns a function that gives the place which a file of some version has in the spec's own tree. That is head
--- or the working tree. The other versions run copies of its workload.
---@param directory string The real path of that version's directory.
---@return fun(path: string): string
function Pass:originals_of(directory)
  local last = self.contenders[#self.contenders]
  local home = paths.resolve(last.directory or ".")
  if paths.resolve(last.case.file, home) ~= last.case.path or not paths.contains(home, last.case.path) then
    home = paths.resolve(".")
  end
  return function(path)
    return paths.resolve(paths.relative(directory, path), home)
  end
end

--- Returns all that was recorded of one contender.
---@param i integer Its place among the contenders.
---@return luaperf.ProfiledProcesses
function Pass:result(i)
  local contender = self.contenders[i]
  local directory = contender.directory and core.real_path(contender.directory)
  -- A spec is loaded under its short name, which in another version's directory may be another file.
  local spec_file = { name = contender.case.file, path = contender.case.path }
  return processes.combine(self.recorded[i], directory, spec_file, directory and self:originals_of(directory))
end

--- Calls a function that profiles. No error of it is raised, so that no failure to profile loses a run.
---@param fn function
---@param ... any
---@return any result Nil if it failed.
---@return string? reason
function M.attempt(fn, ...)
  local succeeded, result = pcall(fn, ...)
  if succeeded then
    return result
  elseif result == signals.INTERRUPTED then
    return nil, "the profiling was interrupted"
  end
  local side = type(result) == "table" and result.contender and result.contender.side
  return nil, (side and ("on %s, "):format(side) or "") .. tostring(result)
end

return M
