-- Tests `luaperf stat`, `luaperf list` and `luaperf doctor`.
local cjson = require "cjson"
local lu = require "luaunit"
local doctor = require "luaperf.counters.doctor"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

-- Runs `luaperf stat`, and returns its decoded JSON and the result of the command.
local function stat(arguments)
  support.needs("page-faults")
  local result = support.luaperf("stat --format json " .. arguments)
  return cjson.decode(result.stdout), result
end

function T.stat_counts_a_script_with_its_arguments_and_status()
  support.write(
    "s.lua",
    "require('probe').touch(5000); local t = ('x'):rep(1e5); print(arg[0], ...); os.exit(5)"
  )
  local counted, result = stat("s.lua -e 'a b'")
  support.assert_faults(counted.counts["page-faults"], 5000, 150)
  -- Lua 5.4 builds the string in a buffer, and then copies it.
  support.assert_between(counted.counts["lua.bytes"], 1e5, 2.1e5)
  lu.assertNil(counted.counts["lua.instructions"])
  lu.assertEquals({ result.status, counted.status, result.stderr }, { 5, 5, "s.lua\t-e\ta b\n" })
  support.write("s.lua", "for _ = 1, 1000 do end")
  support.assert_between(stat("-e lua.instructions s.lua").counts["lua.instructions"], 1000, 1010)
end

function T.stat_reports_a_script_that_fails()
  support.write("s.lua", "\nerror('boom')")
  local counted, result = stat("s.lua")
  lu.assertEquals({ result.status, counted.counts["task-clock"] > 0 }, { 1, true })
  lu.assertStrMatches(result.stderr, "%S+: s%.lua:2: boom\n.*in main chunk\n\t%[C%]: in %?\n")
  support.write("s.lua", "require('probe').raise(11)")
  result = support.luaperf("stat s.lua")
  lu.assertEquals({ result.status, result.stderr:match("died of SIGSEGV") }, { 139, "died of SIGSEGV" })
  support.assert_refused(support.luaperf("stat absent.lua"), "absent.lua")
  support.assert_refused(support.luaperf("stat"), "needs a script")
end

function T.stat_reports_the_parent_of_a_child_that_exits_first()
  lu.skipIf(require("probe").sanitized, "the search for leaks at the exit of the child would be counted")
  support.write("s.lua", "local probe = require 'probe'; probe.in_fork(os.exit); probe.touch(500)")
  -- After the fork, the parent also faults on each page of its own that it writes to.
  support.assert_faults(stat("s.lua").counts["page-faults"], 500, 300)
end

function T.stat_does_not_overwrite_its_script()
  support.write("s.lua", "return")
  support.assert_refused(support.luaperf("stat --format json -o s.lua s.lua"), "would destroy")
end

function T.stat_counts_a_command_with_its_children()
  local child = support.lua .. " -e " .. support.quote("require('probe').touch(50000)")
  local counted, result = stat("-e page-faults -- sh -c " .. support.quote(child .. "; exit 9"))
  support.assert_faults(counted.counts["page-faults"], 50000, 2000)
  lu.assertEquals(result.status, 9)
  lu.assertEquals(support.luaperf("stat -- sh -c 'kill -9 $$'").status, 137)
  lu.assertEquals(support.luaperf("stat -- absent-program").status, 127)
end

function T.list_says_truly_whether_each_event_works()
  local listed = perf.list()
  lu.assertTrue(#listed > 50)
  for _, event in ipairs(listed) do
    if event.kind ~= "vendor" and event.kind ~= "pmu" then
      local counters <close> = perf.counters(event.name)
      lu.assertEquals(
        { event.works, event.reason == nil, #event.description > 5 },
        { counters ~= nil, counters ~= nil, true },
        event.name
      )
    end
  end
  lu.assertStrMatches(
    support.luaperf("list LUA.BY").stdout,
    "event +works +description\nlua.bytes +yes +Bytes.*"
  )
  lu.assertEquals(#cjson.decode(support.luaperf("list lua --format json").stdout), 5)
  lu.assertEquals(tostring(perf.list("^nothing$")), "no event matches")
end

function T.doctor_agrees_with_what_opens()
  local status = {}
  for _, found in ipairs(perf.doctor()) do
    status[found.topic] = found.status
  end
  for topic, arguments in pairs({
    ["software events"] = { "task-clock" },
    ["hardware events"] = { "cycles" },
    ["kernel mode"] = { "cpu-migrations" },
    ["whole system"] = { "cpu-clock", { cpus = "all" } },
  }) do
    local counters <close> = perf.counters(table.unpack(arguments))
    lu.assertEquals(status[topic], counters and "ok" or "no", topic)
  end
  lu.assertStrContains(support.luaperf("doctor").stdout, "ok     Lua VM")
end

function T.doctor_names_each_source_of_noise_with_its_fix()
  local cpu = "sys/devices/system/cpu/"
  support.write(cpu .. "cpu0/cpufreq/scaling_governor", "powersave\n")
  support.write(cpu .. "intel_pstate/no_turbo", "0\n")
  support.write(cpu .. "smt/control", "off\n")
  support.write("sys/fs/cgroup/cpu.max", "50000 100000\n")
  support.write("proc/loadavg", "3.50 1.00 1.00 1/100 1\n")
  local fixes = {}
  for _, found in ipairs(doctor.disturbances(support.path())) do
    fixes[found.topic] = found.status == "noisy" and found.fix
  end
  lu.assertEquals(require("luaperf.util.text").keys(fixes), { "CPU frequency", "CPU quota", "load", "turbo" })
  lu.assertEquals(fixes.turbo, "echo 1 | sudo tee /sys/devices/system/cpu/intel_pstate/no_turbo")
  lu.assertEquals(support.read(cpu .. "intel_pstate/no_turbo"), "0\n")
end

return T
