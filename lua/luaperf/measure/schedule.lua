--- Decides when and where each of a list of cases is measured: one after another, or several at once in lanes.lua. It
--- runs in the tool.
local cases_of = require "luaperf.suite.cases"
local core = require "luaperf.core"
local core_kinds = require "luaperf.counters.core_kinds"
local hosts = require "luaperf.measure.hosts"
local lanes = require "luaperf.measure.lanes"
local measure_cases = require "luaperf.measure.cases"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- A step of the work on a case. It returns the case's result so far, and the next step if there is one. Every case gets
--- its first step before any gets its second, and so on. A later step is taken even after an interrupt.
---@alias luaperf.CaseStep fun(): any, luaperf.CaseStep?

--- The first step. If cases may be measured at once, every result must be plain data.
---@alias luaperf.FirstStep fun(job: luaperf.Job, case: luaperf.Case): any, luaperf.CaseStep?

---@class luaperf.Schedule
---@field cases luaperf.Case[]
---@field settings luaperf.Settings[] One for each case.
---@field id string That of the run.
---@field first_step luaperf.FirstStep

--- Returns the work of one process on some of the cases.
---@param schedule luaperf.Schedule
---@param host luaperf.Host
---@param observer { say: fun(words: string) }?
---@param advance fun(index: integer, share: number)
---@return luaperf.LaneWork
local function new_work(schedule, host, observer, advance)
  local results = {}
  local waiting = {}
  local is_whole = true
  local work = {}

  local function take(index, step, ...)
    local result, next_step = step(...)
    results[index] = result
    waiting[#waiting + 1] = next_step and { index = index, step = next_step }
  end

  function work.start(index)
    local _ <close>, settings = measure_cases.hold_events(schedule.settings[index])
    local function progress(share)
      advance(index, share)
    end
    local job =
      { host = host, settings = settings, run = schedule.id, progress = progress, observer = observer }
    is_whole = measure_cases.unless_interrupted(take, index, schedule.first_step, job, schedule.cases[index])
    return is_whole
  end

  function work.finish()
    while is_whole and waiting[1] do
      local next_up = table.remove(waiting, 1)
      take(next_up.index, next_up.step)
    end
    return results
  end

  return work
end

--- Returns the CPU of each lane, or none if the cases are to be measured one after another.
---@param jobs integer?
---@param count integer The number of cases that may be measured at once.
---@return integer[]
local function lane_cpus(jobs, count)
  if math.min(jobs or 1, count) < 2 or core.has_threads() then
    return {}
  end
  local kind = hosts.core_kind()
  local cores = core_kinds.separate_cores(kind and kind.cpus or core_kinds.allowed_cpus() or {})
  return #cores > 1 and table.move(cores, 1, math.min(jobs, count), 1, {}) or {}
end

--- Returns the name under which a case's progress is shown.
---@param case luaperf.Case
---@return string
local function shown_name(case)
  local identity = cases_of.identities(case, case.targets[1])[1]
  return summary.label(tables.merge(identity, { benchmark_name = case.name, target = "default" }))
end

--- Measures cases. An interrupt ends that early.
---@param cases luaperf.Case[]
---@param options luaperf.RunOptions
---@param observer luaperf.Observer?
---@param first_step luaperf.FirstStep
---@return luaperf.Run run It has no entries yet. Its meta says whether the first steps were interrupted.
---@return any[] results Those of the cases that have one, in their order.
function M.each_case(cases, options, observer, first_step)
  local all_settings = measure_cases.resolve_settings(cases, options)
  local schedule =
    { cases = cases, settings = all_settings, id = measure_cases.new_id(), first_step = first_step }
  local run = measure_cases.new_run(cases)
  run.meta.backend = tables.set(tables.column(all_settings, "backend"))["perf"] and "perf"
  if observer then
    observer.plan(tables.column(all_settings, "time_ns"))
  end

  -- Progress counts the cases in the order in which they begin.
  local places = {}
  local begun = 0
  local function advance(index, share)
    if not places[index] then
      begun = begun + 1
      places[index] = begun
    end
    if observer then
      observer.advance(places[index], shown_name(cases[index]), share)
    end
  end

  local sharing = {}
  for index, case in ipairs(cases) do
    sharing[#sharing + 1] = not next(case.commands) and index or nil
  end
  local cpus = lane_cpus(options.jobs, #sharing)
  ---@type luaperf.LaneOutcome
  local shared = { results = {}, is_whole = true }
  if cpus[1] then
    local function work_in_lane(cpu, say)
      return new_work(schedule, hosts.lane(cpu), observer and { say = say }, function() end)
    end
    local function begins(index)
      advance(index, 0)
    end
    shared = lanes.run(sharing, cpus, work_in_lane, { begins = begins, say = observer and observer.say })
    run.meta.jobs = next(shared.results) and #cpus
  end

  local work = new_work(schedule, hosts.processes(options.owns_process), observer, advance)
  local is_whole = shared.is_whole
  for index in ipairs(cases) do
    if is_whole and shared.results[index] == nil then
      advance(index, 0)
      is_whole = work.start(index)
    end
  end
  run.meta.interrupted = not is_whole or nil
  local by_index = tables.merge(shared.results, work.finish())
  local results = {}
  for index in ipairs(cases) do
    results[#results + 1] = by_index[index]
  end
  return run, results
end

return M
