--- Has fresh workers that time nothing make a case's calls under the profiler. It runs in the tool. The workers of a
--- team make the same calls in turns, so they meet the same machine. Lua code is sampled from inside its workers, which
--- share one CPU, and a command from outside.
local cases_of = require "luaperf.suite.cases"
local commands = require "luaperf.measure.profiled_commands"
local core = require "luaperf.core"
local paths = require "luaperf.util.paths"
local processes = require "luaperf.profile.processes"
local profiles = require "luaperf.profile"
local recordings = require "luaperf.profile.recording"
local random = require "luaperf.util.random"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"
local warnings = require "luaperf.util.warnings"

local M = {}

--- A turn is about this long, or one call.
local TURN_NS = 1e6

--- With `run --profile`, an entry is profiled for this share of its case's time, and for at least SHORTEST_NS.
local TIME_SHARE = 0.5
local SHORTEST_NS = 250e6

--- The time is spread over this many processes, if the calls are quick enough.
local PROCESSES = 3

--- What the timing found of a contender's calls, for profiling them. It is not stored.
---@class luaperf.CallFacts
---@field cost_ns number What a call takes, with `prepare` and all its phases.
---@field warmup_calls integer
---@field waits boolean
---@field has_helpers boolean

--- Records the calls of one team's workers. It must be closed.
---@class luaperf.TeamRecorder
---@field run fun(self: luaperf.TeamRecorder, i: integer, calls: integer) Has one worker make some calls.
---@field finish fun(self: luaperf.TeamRecorder): luaperf.ProfileRecording[] Returns one for each contender.

---@class luaperf.ProfilingPass
---@field commands luaperf.ProfiledCommands? It is there if the contenders are commands.
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field phase integer? The one phase that is profiled, if the benchmark has phases.
---@field round_ns number What a call of each contender takes together, with `prepare` and the other phases.
---@field waits boolean Some contender waits, or has threads or processes that work for it.
---@field interprets boolean? On LuaJIT, the calls are made with the compiler off.
---@field task luaperf.TeamTask
---@field recorded luaperf.RecordedCalls[][] By contender, and then by team.
local Pass = {}
Pass.__index = Pass

--- Returns a pass that has profiled nothing yet.
---@param job luaperf.Job
---@param contenders luaperf.Contender[] All of one target.
---@param entries luaperf.Entry[] What was measured of each: of the case, or of the one phase that is to be profiled.
---@return luaperf.ProfilingPass
function M.new(job, contenders, entries)
  local case = contenders[1].case
  local target = contenders[1].target
  local task = { quotas = {}, offset = 0, pinned = true, events = {} }
  local pass = { job = job, contenders = contenders, round_ns = 0, waits = false, task = task, recorded = {} }
  pass.commands = teams.is_command(contenders[1]) and commands.new() or nil
  for phase, name in ipairs(cases_of.names(case, target)) do
    if case.phases[target] and name == entries[1].benchmark_name then
      pass.phase = phase
    end
  end
  -- All the workers get the longest warm-up, so that they profile the same calls.
  local warmup = { cost_ns = 0, warmup_calls = 0, offset_range = 0 }
  for i, entry in ipairs(entries) do
    local facts = assert(entry.call_facts)
    warmup.cost_ns = math.max(warmup.cost_ns, facts.cost_ns)
    warmup.warmup_calls = math.max(warmup.warmup_calls, facts.warmup_calls)
    task.quotas[i] = warmup
    -- A command may use several CPUs, as it did when it was timed.
    task.pinned = task.pinned and not (facts.has_helpers or pass.commands)
    pass.round_ns = pass.round_ns + facts.cost_ns
    if pass.commands then
      pass.waits = pass.waits or commands.waits(entry)
    else
      pass.waits = pass.waits or facts.waits or facts.has_helpers
    end
    pass.recorded[i] = {}
  end
  return setmetatable(pass, Pass)
end

--- The recorder for Lua code. Each worker has a sampler of its own, which ends with it.
---@class luaperf.WorkerRecorder: luaperf.TeamRecorder
---@field team luaperf.Team
local WorkerRecorder = { __close = function() end }
WorkerRecorder.__index = WorkerRecorder

---@param team luaperf.Team
---@param sampling luaperf.SamplerOptions
---@param phase integer?
---@return luaperf.TeamRecorder
local function record_in_workers(team, sampling, phase)
  for _, i in ipairs(team.order) do
    team:call(i, "open_profile", sampling, phase)
  end
  return setmetatable({ team = team }, WorkerRecorder)
end

function WorkerRecorder:run(i, calls)
  self.team:call(i, "profile_calls", calls)
end

function WorkerRecorder:finish()
  local team = self.team
  for _, i in ipairs(team.order) do
    team.workers[i]:post("finish_profile")
  end
  local all = {}
  for i in ipairs(team.contenders) do
    all[i] = recordings.of({ team.workers[i]:await() })
  end
  return all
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

  local task = tables.merge(self.task, { watches_compiler = profiles.UNITS[sampling.mode] == "ns" })
  local team <close> = teams.start(self.job, self.contenders, task)
  if self.interprets then
    team:interpret()
  end
  local recorder <close> = self.commands and self.commands:record(team, sampling)
    or record_in_workers(team, sampling, self.phase)
  do
    local _ <close> = team:join_cpu()
    for _ = 1, rounds do
      for _, i in ipairs(random.order(count, host.random)) do
        recorder:run(i, turn_calls)
      end
    end
  end
  for i, recording in ipairs(recorder:finish()) do
    table.insert(self.recorded[i], { recording = recording, calls = calls })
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

--- Returns all that was recorded of one contender. Raises if the contenders are commands that have shown no Lua.
---@param i integer Its place among the contenders.
---@return luaperf.ProfiledProcesses
function Pass:result(i)
  if self.commands then
    self.commands:conclude()
  end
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

---@param job luaperf.Job
---@param contender luaperf.Contender
---@param entry luaperf.Entry
---@param mode luaperf.SampledMode
---@return luaperf.ProfileData
local function profile_of(job, contender, entry, mode)
  local duration_ns = math.max(TIME_SHARE * job.settings.time_ns, SHORTEST_NS)
  local pass = M.new(job, { contender }, { entry })
  local count = math.max(math.min(math.floor(duration_ns / pass.round_ns), PROCESSES), 1)
  for _ = 1, count do
    pass:add_team({ mode = mode }, duration_ns / count)
  end
  local result = pass:result(1)
  local profile = profiles.per_call(result.profile, result.calls)
  if mode == "cpu" and pass.waits then
    local warning = warnings.new(pass.commands and "command_off_cpu" or "waits_left_out")
    profile.warnings = tables.join(profile.warnings, warnings.texts({ warning }))
  end
  return profile
end

--- Returns an entry with its profile, or with a warning that says why it has none.
---@param job luaperf.Job
---@param contender luaperf.Contender
---@param entry luaperf.Entry
---@param mode luaperf.SampledMode
---@return luaperf.Entry
local function with_profile(job, contender, entry, mode)
  local profile, reason = M.attempt(profile_of, job, contender, entry, mode)
  if profile then
    return tables.merge(entry, { profile = profile })
  end
  local warning = warnings.new("not_profiled", { reason = reason })
  return tables.merge(entry, warnings.fields(tables.join(warnings.of(entry), { warning })))
end

--- Returns the entries of a case, each with a profile if that was asked for. One that failed is left as it is.
---@param job luaperf.Job
---@param contenders luaperf.Contender[] One for each target.
---@param groups luaperf.Entry[][] As measure.case gives them.
---@param wanted luaperf.SampledMode|boolean|nil The option `profile`.
---@return luaperf.Entry[][] groups
function M.add_profiles(job, contenders, groups, wanted)
  if not wanted then
    return groups
  end
  local mode = wanted == true and "cpu" or wanted --[[@as luaperf.SampledMode]]
  local by_target = {}
  for _, contender in ipairs(contenders) do
    by_target[contender.target] = contender
  end
  local profiled = {}
  for i, entries in ipairs(groups) do
    profiled[i] = {}
    for j, entry in ipairs(entries) do
      profiled[i][j] = entry.error and entry or with_profile(job, by_target[entry.target], entry, mode)
    end
  end
  return profiled
end

return M
