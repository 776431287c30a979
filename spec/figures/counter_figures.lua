-- What a round of counting costs beside its peers, and how well periodic keeps time.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local perf = require "luaperf"
local support = require "spec.support"

local EVENTS, ROUNDS = "task-clock,page-faults,minor-faults,major-faults", 200

-- Returns the cost of a peer's round over ours, and words for it.
local function against(peer_round)
  local counters <close>, into = assert(perf.counters(EVENTS, { required = true })), {}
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
  return ratio,
    ("%.1f× cheaper (%.1f µs and %.1f µs)"):format(ratio, ours_ns / ROUNDS / 1e3, peer_ns / ROUNDS / 1e3)
end

local function resident_kb(pid)
  return tonumber(fs.read(("/proc/%d/status"):format(pid)):match("VmRSS:%s*(%d+)"))
end

return {
  {
    name = "start, stop and read, against perf's FIFO",
    target = "at least 10× cheaper",
    measure = function()
      local external <close>, message = perf.counters(EVENTS, { backend = "perf" })
      if not external then
        return nil, message
      end
      local ratio, words = against(function()
        external:start()
        external:stop()
      end)
      return ratio >= 10, words
    end,
  },
  {
    name = "start, stop and read, against PAPI",
    target = "no dearer",
    measure = function()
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
    end,
  },
  {
    name = "periodic at 1 ms for 10 s",
    target = "ends within one period; flat memory",
    measure = function()
      return harness.with_file("", function(path)
        local line = ("exec %s periodic -e %s -s 1 -i 10000 -d --format csv -p %d >%s"):format(
          support.command,
          EVENTS,
          core.pid(),
          path
        )
        local process <close>, sizes = assert(core.spawn({ "sh", "-c", line }, {})), {}
        for i, wait_ns in ipairs({ 2000000000, 7500000000 }) do
          process:wait(core.now() + wait_ns)
          sizes[i] = resident_kb(process:pid())
        end
        process:wait()
        local late_ns = tonumber(fs.read(path):match("\n[%d.]+,(%d+)[^\n]*\n$")) - 10e9
        local words = ("%.2f ms late; %d kB after 2 s, %d kB after 9.5 s"):format(
          late_ns / 1e6,
          sizes[1],
          sizes[2]
        )
        return late_ns < 1e6 and sizes[2] <= sizes[1] + 64, words
      end)
    end,
  },
}
