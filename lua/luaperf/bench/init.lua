--- Measures a list of cases into a run.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local hosts = require "luaperf.bench.measure.hosts"
local machine = require "luaperf.bench.machine"
local measure = require "luaperf.bench.measure"
local open = require "luaperf.counters.open"
local options = require "luaperf.bench.suite.settings"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

---@class luaperf.Run
---@field format integer
---@field meta luaperf.Meta
---@field benchmarks luaperf.Entry[]
---@field comparisons luaperf.Comparison[]
---@field added string[]? In a comparison of versions: what only head has.
---@field removed string[]? And what only base has.
---@field gate luaperf.Gate?

--- Is told how a run goes.
---@class luaperf.Observer
---@field plan fun(budgets_ns: number[]) Before anything is measured.
---@field advance fun(index: integer, name: string, share: number)

--- Settles each case's options first, so that a mistake in the last is not found after the others ran.
---@param cases luaperf.Case[]
---@param overrides luaperf.MeasureOptions
---@return luaperf.Settings[]
function M.resolve_settings(cases, overrides)
  options.resolve({}, overrides)
  local all = {}
  for i, case in ipairs(cases) do
    local valid, settings = pcall(options.resolve, case.options, overrides)
    if not valid then
      errors.fail("%s:%d: benchmark '%s': %s", case.file, case.line, case.benchmark, settings)
    end
    -- An external perf gives one total for one process.
    settings.backend = not (next(case.phases) or next(case.commands)) and settings.backend or nil
    all[i] = settings
  end
  return all
end

--- Adds measured entries to a run, with each one's comparison against the first.
---@param run luaperf.Run
---@param entries luaperf.Entry[]
function M.add(run, entries)
  for i, entry in ipairs(entries) do
    run.meta.gc = run.meta.gc or entry.gc
    entry.gc = entry.gc ~= run.meta.gc and entry.gc or nil
    run.benchmarks[#run.benchmarks + 1] = entry
    if i > 1 and not entry.error and not entries[1].error then
      local comparisons = verdict.compare(entries[1], entry)
      table.move(comparisons, 1, #comparisons, #run.comparisons + 1, run.comparisons)
    end
  end
end

---@param case luaperf.Case
---@param shared? table More fields of each.
---@return luaperf.Contender[]
function M.rivals(case, shared)
  local contenders = {}
  for i, target in ipairs(case.targets) do
    contenders[i] = tables.merge(shared or {}, { case = case, target = target })
  end
  return contenders
end

---@param host luaperf.Host
---@return luaperf.Run
---@return string id
local function new_run(host)
  local id = ("%012x"):format(math.floor(host.random() * 2 ^ 48))
  return { format = format_version.CURRENT, meta = machine.describe(), benchmarks = {}, comparisons = {} }, id
end

--- The kernel patches its own code for the first user of an event, and back after the last, which
--- can take milliseconds. Holding the events spares every worker that, and trying those that fail.
---@param settings luaperf.Settings
---@return luaperf.Counters
local function hold(settings)
  local counters, layout = open.some(settings.events)
  for _, event in ipairs(settings.events) do
    event.missing = not event.unknown and layout.missing[event.name] or nil
  end
  return counters
end

--- Whether perf starts with the events of each case.
---@param all luaperf.Settings[]
---@return boolean? works
---@return string? message
---@return integer? errno
function M.try_perf(all)
  local tried = {}
  for _, settings in ipairs(all) do
    local events = options.events_of(settings, "perf")
    local key = core.json(events)
    if events[1] and not tried[key] then
      local perf <close>, message, errno = require("luaperf.counters.external").start(events, {})
      if not perf then
        return nil, message, errno
      end
      tried[key] = true
    end
  end
  return true
end

--- Calls `visit` for each case, until an interrupt.
---@param cases luaperf.Case[]
---@param overrides luaperf.MeasureOptions
---@param observer luaperf.Observer?
---@param visit fun(run: luaperf.Run, job: luaperf.Job, case: luaperf.Case)
---@return luaperf.Run
function M.each_case(cases, overrides, observer, visit)
  local host, all, budgets_ns = hosts.processes(), M.resolve_settings(cases, overrides), {}
  local run, id = new_run(host)
  for i, settings in ipairs(all) do
    run.meta.backend = settings.backend == "perf" and "perf" or run.meta.backend
    budgets_ns[i] = settings.time_ns
  end
  if observer then
    observer.plan(budgets_ns)
  end
  for i, case in ipairs(cases) do
    local job = { host = host, settings = all[i], run = id }
    if observer then
      job.progress = function(share)
        observer.advance(i, case.name, share)
      end
      job.progress(0)
    end
    local _ <close> = hold(all[i])
    local finished, problem = pcall(visit, run, job, case)
    if problem == signals.INTERRUPTED then
      run.meta.interrupted = true
      break
    elseif not finished then
      error(problem, 0)
    end
  end
  return run
end

--- Measures in this process.
---@param benchmark luaperf.Benchmark
---@param overrides luaperf.MeasureOptions
---@return luaperf.Run
function M.here(benchmark, overrides)
  local body = benchmark.run or type(benchmark.targets) == "table" and select(2, next(benchmark.targets))
  local source = type(body) == "function" and debug.getinfo(body, "S").source or ""
  local cases = require("luaperf.worker.cases").expand(benchmark, source:match("^@(.+)") or "bench", "")
  local run, id = new_run(hosts.processes())
  for i, settings in ipairs(M.resolve_settings(cases, overrides)) do
    local contenders, late_failures = M.rivals(cases[i]), {}
    local groups
    do
      local host <close> = hosts.this_process(benchmark, late_failures)
      groups = measure.case({ host = host, settings = settings, run = id }, contenders)
    end
    for _, entries in ipairs(groups) do
      for k, entry in ipairs(entries) do
        local failure = not entry.error and late_failures[entry.target]
        entries[k] = failure and require("luaperf.bench.measure.entry").as_failed(entry, failure) or entry
      end
      M.add(run, entries)
    end
  end
  return run
end

return M
