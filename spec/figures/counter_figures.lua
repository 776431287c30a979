-- Measures what starting, stopping and reading counters costs beside other tools, and how well
-- `luaperf periodic` keeps time.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local perf = require "luaperf"
local support = require "spec.support"

local EVENTS = "task-clock,page-faults,minor-faults,major-faults"
local ROUNDS = 200

-- A round starts, stops and reads the counters. Returns the cost of another tool's round divided by the
-- cost of ours, and the same in words.
local function against(peer_round)
  local counters <close> = assert(perf.counters(EVENTS, { required = true }))
  local into = {}
  local ratio, peer_ns, ours_ns = harness.interleave(function()
    for _ = 1, ROUNDS do
      peer_round()
    end
  end, function()
    for _ = 1, ROUNDS do
      counters:start()
      counters:stop()
      counters:read(into)
    end
  end, 100)
  local words = "%.1f× cheaper (%.1f µs and %.1f µs)"
  return ratio, words:format(ratio, ours_ns / ROUNDS / 1e3, peer_ns / ROUNDS / 1e3)
end

local function perf_fifo_figure()
  local external <close>, message = perf.counters(EVENTS, { backend = "perf" })
  if not external then
    return nil, message
  end
  local ratio, words = against(function()
    external:start()
    external:stop()
  end)
  return ratio >= 10, words
end

local function papi_figure()
  local installed, papi = pcall(require, "papi")
  if not installed then
    return nil, "libpapi-dev is not installed"
  end
  local opened, message =
    papi.open("perf::TASK-CLOCK", "perf::PAGE-FAULTS", "perf::MINOR-FAULTS", "perf::MAJOR-FAULTS")
  if not opened then
    return nil, "PAPI: " .. message
  end
  local ratio, words = against(function()
    papi.start()
    papi.stop()
  end)
  return ratio >= 1, words
end

local function periodic_figure()
  return harness.with_file("", function(path)
    local template = "exec %s periodic -e %s -s 1 -i 10000 -d --format csv -p %d >%s"
    local line = template:format(support.command, EVENTS, core.pid(), path)
    local process <close> = assert(core.spawn({ "sh", "-c", line }, {}))
    process:wait(core.now() + 2000000000)
    local early_kb = harness.status_kb(process:pid(), "VmRSS")
    process:wait(core.now() + 7500000000)
    local final_kb = harness.status_kb(process:pid(), "VmRSS")
    process:wait()

    -- The second column of the last row is the time since the start.
    local elapsed_ns = tonumber(fs.read(path):match("\n[%d.]+,(%d+)[^\n]*\n$"))
    local late_ns = elapsed_ns - 10e9
    local met = late_ns < 1e6 and final_kb <= early_kb + 64
    local words = "%.2f ms late; %d kB after 2 s, %d kB after 9.5 s"
    return met, words:format(late_ns / 1e6, early_kb, final_kb)
  end)
end

return {
  {
    name = "start, stop and read, against perf's FIFO",
    target = "at least 10× cheaper",
    measure = perf_fifo_figure,
  },
  {
    name = "start, stop and read, against PAPI",
    target = "no dearer",
    measure = papi_figure,
  },
  {
    name = "periodic at 1 ms for 10 s",
    target = "ends within one period; flat memory",
    measure = periodic_figure,
  },
}
