-- Ten times the input may cost ten times the time and memory, and no more.
local core = require "luaperf.core"
local history = require "spec.support.history"
local output = require "luaperf.api.output"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local support = require "spec.support"
local temporary = require "luaperf.util.temporary"
local trace = require "luaperf.trace"

-- `make(path, size)` writes the input, and `...` is the command that takes it.
local function growth(name, size, make, ...)
  local words = { ... }
  local function measure()
    local scratch <close>, times, peaks = temporary.directory(), {}, {}
    local paths = { scratch.path .. "/small." .. words[1], scratch.path .. "/large." .. words[1] }
    make(paths[1], size)
    make(paths[2], size * 10)
    for turn = 1, 3 do
      local runs = {}
      for i, path in ipairs(paths) do
        local argv = { support.lua, "lua/bin/luaperf", words[2], path, table.unpack(words, 3) }
        local run, how, code = core.run_command(support.lua, argv)
        runs[i] = assert(code == 0 and run, run and run.output or how)
      end
      times[turn], peaks[turn] = runs[2].wall_ns / runs[1].wall_ns, runs[2].peak_bytes / runs[1].peak_bytes
    end
    local time, peak = quantile.median(times), quantile.median(peaks)
    return time < 14 and peak < 12, ("%.1f× the time and %.1f× the memory"):format(time, peak)
  end
  return { name = "growth: " .. name, target = "linear", measure = measure }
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

local function write_spec(path, cases)
  local source =
    "local n = {} for i = 1, %d do n[i] = i end return { { name = 'a', params = { n = n }, run = print } }"
  assert(core.replace_file(path, source:format(cases)))
end

local function write_run(path, cases)
  local run, draw = { format = 1, meta = {}, benchmarks = {}, comparisons = {} }, random.new(1)
  for i = 1, cases do
    run.benchmarks[i] = history.entry("case " .. i, "id", 1000, draw)
  end
  assert(output.put(require("luaperf.results.save").document(run), { output = path }))
end

return {
  growth("frames, from 100,000 zones of JSON", 100000, write_trace, "json", "frames"),
  growth("frames, from 100,000 zones of a stream", 100000, write_trace, "despiker", "frames"),
  growth("listing, from 1,000 cases", 1000, write_spec, "lua", "run", "--list"),
  growth("a table, from 1,000 cases", 1000, write_run, "json", "merge"),
  growth("a run's page, from 1,000 cases", 1000, write_run, "json", "report", "-o", "/dev/null"),
}
