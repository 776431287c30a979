-- Whether `luaperf run` reads known costs truly, and what it costs itself.
local core = require "luaperf.core"
local harness = require "spec.figures.harness"
local perf = require "luaperf"
local probe = require "probe"
local support = require "spec.support"

local function measured(body)
  local source = "local probe, calls = require 'probe', 0; return { { name = 'b', run = function() %s end } }"
  return harness.with_file(source:format(body), function(path)
    local entry = perf.run(path).benchmarks[1]
    return assert(entry.summary, entry.error)
  end)
end

local function reads(body, true_ns, tolerance)
  return function()
    local value = measured(body).runtime.value
    return math.abs(value / true_ns - 1) <= tolerance,
      ("%.1f µs, %+.1f%%"):format(value / 1e3, 100 * (value / true_ns - 1))
  end
end

local function lua(...)
  local argv = { support.lua, ... }
  return function()
    local process <close> = assert(core.spawn(argv, { stdout = false, stderr = false }))
    assert(select(2, process:wait()) == 0)
  end
end

local SPIKE = "calls = calls + 1; probe.spin(%d + (calls %% 200 == 0 and 2e6 or 0))"

return {
  { name = "a spin of 200 µs", target = "within 3%", measure = reads("probe.spin(200e3)", 200e3, 0.03) },
  {
    name = "100 new pages",
    target = "100 page faults",
    measure = function()
      local value = measured("probe.touch(100)")["page-faults"].value
      return math.abs(value - 100) < 0.05, ("%.3f"):format(value)
    end,
  },
  {
    name = "200 µs and a spike of 2 ms on every 200th call",
    target = "within 5%",
    measure = reads(SPIKE:format(200e3), 210e3, 0.05),
  },
  {
    name = "10 µs and a spike of 2 ms on every 200th call",
    target = "within 5%",
    measure = reads(SPIKE:format(10e3), 20e3, 0.05),
  },
  {
    name = "reading four events, against a bare read(2)",
    target = "at most 1.2×",
    measure = function()
      local counters <close> =
        assert(perf.counters("task-clock,page-faults,minor-faults,major-faults", { required = true }))
      local fd, bare_read, into = assert(probe.open_group(1, 2, 5, 6)), probe.bare_read, {}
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
      return ratio <= 1.2, ("%.2f× (%.0f ns and %.0f ns)"):format(ratio, ours_ns / 1000, bare_ns / 1000)
    end,
  },
  {
    name = 'require "luaperf"',
    target = "under 2 ms",
    measure = function()
      local _, with_ns, without_ns = harness.interleave(lua("-e", "require 'luaperf'"), lua("-e", ""), 200)
      return with_ns - without_ns < 2e6, ("%.2f ms"):format((with_ns - without_ns) / 1e6)
    end,
  },
  {
    name = "a whole default run of each example",
    target = "at most 1.5× its budget",
    measure = function()
      local worst = 0
      for _, case in ipairs(require("luaperf.api.run").cases("examples", {})) do
        local filter = "^" .. case.name:gsub("%p", "%%%0") .. "$"
        local started_ns = core.now()
        lua("lua/bin/luaperf", "run", case.file, "--filter", filter)()
        worst = math.max(worst, (core.now() - started_ns) / 2e9)
      end
      return worst <= 1.5, ("%.2f× at worst"):format(worst)
    end,
  },
}
