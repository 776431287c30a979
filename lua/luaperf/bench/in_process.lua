--- Measures a benchmark in the calling process, for perf.bench.
local bench = require "luaperf.bench"
local cases_of = require "luaperf.worker.cases"
local entries_of = require "luaperf.bench.measure.entry"
local hosts = require "luaperf.bench.measure.hosts"
local measure = require "luaperf.bench.measure"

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
    groups = measure.case({ host = host, settings = settings, run = id }, bench.rivals(case))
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
  local cases = cases_of.expand(benchmark, file_of(benchmark), "")
  local run, id = bench.new_run(hosts.this_process(benchmark, {}))
  for i, settings in ipairs(bench.resolve_settings(cases, options)) do
    for _, entries in ipairs(measure_case(benchmark, cases[i], settings, id)) do
      bench.add(run, entries)
    end
  end
  return run
end

return M
