-- Measures whether `luaperf run` reports known costs correctly, and what it costs itself.
local core = require "luaperf.core"
local harness = require "spec.figures.harness"
local perf = require "luaperf"
local probe = require "probe"
local quantile = require "luaperf.util.quantile"
local run_api = require "luaperf.api.run"
local support = require "spec.support"

-- Returns the summary of a default run of a function with this body.
local function summary_of(body)
  local source = "local probe, calls = require 'probe', 0; return { { name = 'b', run = function() %s end } }"
  return harness.with_file(source:format(body), function(path)
    local entry = perf.run(path).benchmarks[1]
    return assert(entry.summary, entry.error)
  end)
end

-- Returns a `measure` function, which checks that the time reported for a body is near its true time.
local function known_time(body, true_ns, tolerance)
  return function()
    local reported_ns = summary_of(body).runtime.value
    local deviation = reported_ns / true_ns - 1
    return math.abs(deviation) <= tolerance, ("%.1f µs, %+.1f%%"):format(reported_ns / 1e3, 100 * deviation)
  end
end

-- Returns a function that runs Lua with these arguments, and discards what it prints.
local function lua_runner(...)
  local argv = { support.lua, ... }
  return function()
    local process <close> = assert(core.spawn(argv, { stdout = false, stderr = false }))
    assert(select(2, process:wait()) == 0)
  end
end

local function page_faults_figure()
  local faults = summary_of("probe.touch(100)")["page-faults"].value
  return math.abs(faults - 100) < 0.05, ("%.3f"):format(faults)
end

local function read_figure()
  local counters <close> =
    assert(perf.counters("task-clock,page-faults,minor-faults,major-faults", { required = true }))
  -- These are the kernel's numbers for the same four software events.
  local fd = assert(probe.open_group(1, 2, 5, 6))
  local bare_read = probe.bare_read
  local into = {}
  counters:start()
  local ratio, ours_ns, bare_ns = harness.interleave(function()
    for _ = 1, 1000 do
      counters:read(into)
    end
  end, function()
    for _ = 1, 1000 do
      bare_read(fd)
    end
  end, 500)
  probe.close_group(fd, 4)
  return ratio <= 1.12, ("%.2f× (%.0f ns and %.0f ns)"):format(ratio, ours_ns / 1000, bare_ns / 1000)
end

local function require_figure()
  local with_luaperf = lua_runner("-e", "require 'luaperf'")
  local without_luaperf = lua_runner("-e", "")
  local _, with_ns, without_ns = harness.interleave(with_luaperf, without_luaperf, 200)
  local added_ns = with_ns - without_ns
  return added_ns < 2e6, ("%.2f ms"):format(added_ns / 1e6)
end

local DEFAULT_TIME_NS = 2e9

local function whole_run_figure()
  local shares = {}
  for _, case in ipairs(run_api.cases("examples", {})) do
    local filter = "^" .. case.name:gsub("%p", "%%%0") .. "$"
    local run_case = lua_runner("lua/bin/luaperf", "run", case.file, "--filter", filter)
    local started_ns = core.now()
    run_case()
    table.insert(shares, (core.now() - started_ns) / DEFAULT_TIME_NS)
  end
  local worst = math.max(table.unpack(shares))
  return worst <= 1.15, ("%.2f× in the median, and %.2f× at worst"):format(quantile.median(shares), worst)
end

-- This body spins for some nanoseconds, and for 2 ms more on every 200th call. That adds 10 µs to its mean.
local SPIKE = "calls = calls + 1; probe.spin(%d + (calls %% 200 == 0 and 2e6 or 0))"

return {
  {
    name = "a spin of 200 µs",
    target = "within 3%",
    measure = known_time("probe.spin(200e3)", 200e3, 0.03),
  },
  {
    name = "100 new pages",
    target = "100 page faults",
    measure = page_faults_figure,
  },
  {
    name = "200 µs and a spike of 2 ms on every 200th call",
    target = "within 5%",
    measure = known_time(SPIKE:format(200e3), 210e3, 0.05),
  },
  {
    name = "10 µs and a spike of 2 ms on every 200th call",
    target = "within 5%",
    measure = known_time(SPIKE:format(10e3), 20e3, 0.05),
  },
  {
    name = "reading four events, against a bare read(2)",
    target = "at most 1.12×",
    measure = read_figure,
  },
  {
    name = 'require "luaperf"',
    target = "under 2 ms",
    measure = require_figure,
  },
  {
    name = "a whole default run of each example",
    target = "at most 1.15× its time",
    measure = whole_run_figure,
  },
}
