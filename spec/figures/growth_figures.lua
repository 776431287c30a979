-- Checks that commands scale linearly: ten times the input may cost ten times the time and memory.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local history = require "spec.support.history"
local output = require "luaperf.report.output"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local save = require "luaperf.results.save"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local temporary = require "luaperf.util.temporary"
local trace = require "luaperf.trace"

-- Runs the command with `path` in place of the word FILE, and returns what the run cost.
local function run_luaperf(arguments, path)
  local argv = { support.lua, "spec/figures/command_cost.lua", support.lua, "lua/bin/luaperf" }
  for word in arguments:gmatch("%S+") do
    table.insert(argv, word == "FILE" and path or word)
  end
  return cjson.decode((assert(subprocess.capture(argv))))
end

-- Returns a figure that runs a command on an input of `size`, and on one of ten times that size.
-- `make(path, size)` writes an input. In the command's arguments, FILE stands for its path.
local function growth(name, size, make, extension, arguments)
  local function measure()
    local scratch <close> = temporary.directory()
    local times = {}
    local peaks = {}
    local small_path = scratch.path .. "/small." .. extension
    local large_path = scratch.path .. "/large." .. extension
    make(small_path, size)
    make(large_path, size * 10)
    for turn = 1, 3 do
      local small = run_luaperf(arguments, small_path)
      local large = run_luaperf(arguments, large_path)
      times[turn] = large.wall_ns / small.wall_ns
      peaks[turn] = large.peak_bytes / small.peak_bytes
    end
    local time = quantile.median(times)
    local peak = quantile.median(peaks)
    local met = time < 14 and peak < 12
    return met, ("%.1f× the time and %.1f× the memory"):format(time, peak)
  end
  return { name = "growth: " .. name, target = "under 14× and 12×", measure = measure }
end

local function write_trace(path, zones)
  local tracer <close> = trace.new({ counters = "task-clock" })
  tracer:enable()
  for _ = 1, zones // 10 do
    local _ <close> = tracer:zone("frame")
    for i = 1, 9 do
      tracer:call("zone " .. i, os.clock)
    end
  end
  assert(tracer:write(path))
end

local function stream_memory_figure()
  local scratch <close> = temporary.directory()
  local path = scratch.path .. "/trace.despiker"
  local tracer <close> = trace.new()
  tracer:enable()
  for _ = 1, 1000 do
    local _ <close> = tracer:zone("frame")
    for i = 1, 999 do
      tracer:call("zone " .. i % 9, type, i)
    end
  end
  assert(tracer:write(path))
  local size = #fs.read(path)
  local times = run_luaperf("frames FILE", path).peak_bytes / size
  return times <= 10, ("%.1f× its %.0f MB"):format(times, size / 1e6)
end

local function write_spec(path, cases)
  local source =
    "local n = {} for i = 1, %d do n[i] = i end return { { name = 'a', params = { n = n }, run = print } }"
  assert(core.replace_file(path, source:format(cases)))
end

local function write_run(path, cases)
  local run = { format = 1, meta = {}, benchmarks = {}, comparisons = {} }
  local draw = random.new(1)
  for i = 1, cases do
    run.benchmarks[i] = history.entry("case " .. i, "id", 1000, draw)
  end
  assert(output.put(save.document(run), { output = path }))
end

local REPETITIONS = 5

local function write_google(path, cases)
  local rows = {}
  for case = 1, cases do
    for repetition = 1, REPETITIONS do
      local time = 100 + repetition
      table.insert(rows, { name = "BM_" .. case, iterations = 10, real_time = time, cpu_time = time })
    end
  end
  assert(core.write_json(path, { context = { host_name = "bench" }, benchmarks = rows }))
end

local function write_hyperfine(path, cases)
  local results = {}
  for case = 1, cases do
    results[case] = { command = "tool " .. case, times = { 0.101, 0.102, 0.103, 0.104, 0.105 } }
  end
  assert(core.write_json(path, { results = results }))
end

local function write_go(path, cases)
  local lines = { "pkg: example\n" }
  for case = 1, cases do
    for repetition = 1, REPETITIONS do
      table.insert(lines, ("BenchmarkCase%d-2 10 %d ns/op 3 allocs/op\n"):format(case, 100 + repetition))
    end
  end
  assert(core.replace_file(path, table.concat(lines)))
end

-- A file of R8 has one benchmark, so it is its rows that grow.
local function write_r8(path, count)
  local rows = {}
  for i = 1, count do
    rows[i] = { runtime = 1000 + i % 7, code_size = 812 }
  end
  assert(core.write_json(path, { benchmark_name = "compile", results = rows }))
end

local DIFF = "diff FILE FILE --fail-over 2% --no-config"

return {
  {
    name = "memory to read a stream of a million zones",
    target = "at most 10× its size",
    measure = stream_memory_figure,
  },
  growth("frames, from 100,000 zones of JSON", 100000, write_trace, "json", "frames FILE"),
  growth("frames, from 100,000 zones of a stream", 100000, write_trace, "despiker", "frames FILE"),
  growth("listing, from 1,000 cases", 1000, write_spec, "lua", "run --list FILE"),
  growth("a table, from 1,000 cases", 1000, write_run, "json", "merge FILE"),
  growth("a run's page, from 1,000 cases", 1000, write_run, "json", "report FILE -o /dev/null"),
  growth("diff, from 1,000 cases of luaperf", 1000, write_run, "json", DIFF),
  growth("diff, from 1,000 cases of Google Benchmark", 1000, write_google, "json", DIFF),
  growth("diff, from 1,000 cases of hyperfine", 1000, write_hyperfine, "json", DIFF),
  growth("diff, from 1,000 cases of Go", 1000, write_go, "txt", DIFF),
  growth("diff, from 10,000 rows of R8", 10000, write_r8, "json", DIFF),
}
