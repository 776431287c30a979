--- Measures a benchmark in the calling process, for perf.bench.
local cases_of = require "luaperf.suite.cases"
local cleanup = require "luaperf.util.cleanup"
local complexity = require "luaperf.results.complexity"
local core_kinds = require "luaperf.counters.core_kinds"
local entries_of = require "luaperf.measure.entry"
local errors = require "luaperf.util.errors"
local greeting = require "luaperf.agent.greeting"
local hosts = require "luaperf.measure.hosts"
local measure = require "luaperf.measure"
local measure_cases = require "luaperf.measure.cases"
local outline = require "luaperf.agent.outline"
local settings_of = require "luaperf.suite.settings"

local M = {}

--- Returns the file in which a benchmark's code is defined, for the messages of its errors.
---@param benchmark luaperf.Benchmark
---@return string
local function file_of(benchmark)
  ---@type any
  local body = benchmark.run
  if not body and type(benchmark.targets) == "table" then
    body = select(2, next(benchmark.targets))
  end
  if type(body) ~= "function" then
    return "bench"
  end
  return debug.getinfo(body, "S").source:match("^@(.+)") or "bench"
end

--- Returns the collector's mode that was asked for, if one was. Raises unless all targets ask for the same.
---@param case luaperf.Case
---@param settings luaperf.Settings
---@return luaperf.CollectorMode?
local function shared_mode(case, settings)
  local modes = {}
  for _, contender in ipairs(measure_cases.rivals(case)) do
    if not case.commands[contender.target] then
      modes[settings_of.collector_mode(settings, contender) or false] = true
    end
  end
  local mode = next(modes)
  if mode ~= nil and next(modes, mode) ~= nil then
    errors.fail("bench: the targets share one collector here, so their 'gc' cannot differ; use perf.run")
  end
  return mode or nil
end

--- Gives the collector a mode until the result is closed.
---@param mode luaperf.CollectorMode
---@return any
local function borrow_collector(mode)
  local earlier = collectgarbage(mode) --[[@as luaperf.CollectorMode]]
  return cleanup.on_close(function()
    collectgarbage(earlier)
  end)
end

---@param benchmark luaperf.Benchmark
---@param case luaperf.Case
---@param settings luaperf.Settings
---@param id string
---@return luaperf.Entry[][] groups
local function measure_case(benchmark, case, settings, id)
  local teardown_errors = {}
  local groups
  do
    -- The teardowns run when the host is closed.
    local host <close> = hosts.this_process(benchmark, teardown_errors)
    groups = measure.case({ host = host, settings = settings, run = id }, measure_cases.rivals(case))
  end
  for _, entries in ipairs(groups) do
    for i, entry in ipairs(entries) do
      if teardown_errors[entry.target] and not entry.error then
        entries[i] = entries_of.as_failed(entry, teardown_errors[entry.target])
      end
    end
  end
  return groups
end

---@param benchmark luaperf.Benchmark
---@param options luaperf.MeasureOptions
---@return luaperf.Run
function M.run(benchmark, options)
  local file = file_of(benchmark)
  local cases = cases_of.of_spec(outline.of({ benchmark }, file), file, "")
  if cases[1].options.lua or next(cases[1].target_lua) then
    errors.fail("bench: this measures in the calling process, so 'lua' cannot choose another; use perf.run")
  end
  local run = measure_cases.new_run(cases, core_kinds.usable())
  run.meta.lua_release = greeting.of_this_lua().release
  local id = measure_cases.new_id()
  for i, settings in ipairs(measure_cases.resolve_settings(cases, options)) do
    local mode = shared_mode(cases[i], settings)
    local _ <close> = mode and borrow_collector(mode)
    run.meta.gc = mode
    for _, entries in ipairs(measure_case(benchmark, cases[i], settings, id)) do
      measure_cases.add(run, entries)
    end
  end
  run.complexity = complexity.of(run.benchmarks)
  return run
end

return M
