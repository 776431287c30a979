-- Tests --jobs: which cases are measured at once, and where.
local core = require "luaperf.core"
local core_kinds = require "luaperf.counters.core_kinds"
local lu = require "luaunit"
local signals = require "luaperf.util.signals"
local support = require "spec.support"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local versions = require "spec.support.versions"

local T = {}

local function needs_two_cores()
  local kind = core_kinds.choose(core_kinds.usable())
  lu.skipIf(
    #core_kinds.separate_cores(kind and kind.cpus or core_kinds.allowed_cpus()) < 2,
    "it needs two cores"
  )
end

-- Each case tells which process started its workers, and the CPU on which it was timed.
local SPEC = [[
  local core = require "luaperf.agent.core"
  local function where()
    local parent = io.open("/proc/self/stat"):read("a"):match("%%) . (%%d+)")
    return { parent = tonumber(parent), cpu = core.current_cpu() }
  end
  return {
    { name = "plain", params = { n = { 1, 2, 3, 4, 5, 6 } }, run = os.clock, metrics = where },
    %s
  }]]

local function run(more_benchmarks, flags)
  support.write("spec.lua", SPEC:format(more_benchmarks))
  local job = support.start(
    ("exec %s run spec.lua --format json --time 30ms --warmup 1ms --processes 3 %s"):format(
      support.command,
      flags
    )
  )
  return support.decoded(job.finish()), job.process:pid()
end

function T.each_lane_keeps_to_its_own_core_and_the_cases_keep_their_order()
  needs_two_cores()
  local result, tool = run("", "--jobs 2")
  local cpu_of = {}
  for n, entry in ipairs(result.run.benchmarks) do
    lu.assertEquals(entry.benchmark_name, "plain/n=" .. n)
    local parent = entry.summary.parent.value
    cpu_of[parent] = cpu_of[parent] or entry.summary.cpu.value
    lu.assertEquals(entry.summary.cpu.value, cpu_of[parent])
  end
  local first, first_cpu = next(cpu_of)
  local second, second_cpu = next(cpu_of, first)
  lu.assertNotEquals(first_cpu, second_cpu)
  lu.assertEquals({ next(cpu_of, second), cpu_of[tool], result.run.meta.jobs }, { nil, nil, 2 })
end

function T.a_run_measures_one_case_at_a_time_unless_it_is_told()
  local result, tool = run("", "")
  lu.assertEquals({ result.entries["plain/n=6"].summary.parent.value, result.run.meta.jobs }, { tool })
end

function T.LONG_a_case_that_could_clash_with_another_is_measured_alone()
  needs_two_cores()
  local result, tool = run([[
    { name = "command", command = { "true" }, metrics = where },
    { name = "helper", setup = function() return io.popen("cat", "w") end, run = os.clock, metrics = where },
    { name = "waits", run = function() core.sleep_until(core.now() + 100000) end, metrics = where },
    { name = "writes", setup = function() io.open("file", "w"):close() end, run = os.clock, metrics = where },
    { name = "fails in a lane", metrics = where, run = os.clock, setup = function()
      assert(io.open("/proc/" .. where().parent .. "/stat"):read("a"):match("%) . (%d+)") == "]] .. core.pid() .. [[")
    end },]], "--jobs 2")
  for _, name in ipairs({ "command", "helper", "waits", "writes", "fails in a lane" }) do
    lu.assertEquals(result.entries[name].summary.parent.value, tool, name)
  end
  lu.assertNotEquals(result.entries["plain/n=1"].summary.parent.value, tool)
end

function T.LONG_a_gate_uses_the_cores_and_explains_what_a_lane_found()
  needs_two_cores()
  local spec =
    "local m = require 'm' return { { name = 'a', params = { n = { 1, 2, 3 } }, run = function(p) return m(p.n) end } }"
  local module = "return function(n)\n  return { (n == 2 and 'x' or ''):rep(%d) }\nend"
  versions.commit("repo", { ["m.lua"] = module:format(100), ["bench/s.lua"] = spec })
  support.write("repo/m.lua", module:format(1000))
  local line =
    "cd repo && %s compare --base HEAD --format json --fail-over 5%% --metric lua.bytes --time 50ms"
  local result = support.decoded(support.shell(line:format(support.command)))
  lu.assertEquals(
    { result.status, result.run.gate.regressions, result.run.gate.judged },
    { 3, { "a/n=2" }, 3 }
  )
  lu.assertTrue(result.run.meta.jobs >= 2)
  lu.assertTrue(tables.set(tables.column(result.run.explanations, "metric"))["lua.bytes"])
  lu.assertNotNil(result.entries["a/n=2@head"].profile)
end

function T.an_interrupt_keeps_the_finished_cases_and_leaves_nothing_behind()
  needs_two_cores()
  local spec = [[return { { name = "quick", run = os.clock, time = 0.01, warmup = 0 },
    { name = "slow", params = { n = { 1, 2 } }, run = os.clock, time = 60, setup = function(params)
      io.stderr:write(("began %d in %d\n"):format(params.n, require("luaperf.agent.core").pid())) end } }]]
  versions.commit("repo", { ["bench/s.lua"] = spec })
  local job = support.start(
    ("mkdir tmp; export TMPDIR=$PWD/tmp; cd repo; exec %s compare --base HEAD --format json 2>../log"):format(
      support.command
    )
  )
  support.eventually("both slow cases", function()
    local log = support.read("log") or ""
    return log:find("began 1") and log:find("began 2")
  end)
  job.process:signal(signals.SIGINT)
  local result = support.decoded(job.finish())
  lu.assertEquals(
    { result.run.meta.interrupted, tables.column(result.run.benchmarks, "benchmark_name") },
    { true, { "quick", "quick" } }
  )
  for pid in support.read("log"):gmatch(" in (%d+)") do
    lu.assertFalse(support.alive(pid))
  end
  lu.assertEquals(core.list_directory(support.path("tmp")), {})
end

function T.hyperthreads_and_a_quota_leave_fewer_cores()
  for cpu, siblings in pairs({ [0] = "0,3", "1,4", "2,5", "0,3", "1,4", "2,5" }) do
    support.write(("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list"):format(cpu), siblings)
  end
  local sys = sysfs.at(support.path("sys"))
  lu.assertEquals(core_kinds.separate_cores({ 1, 2, 3, 4, 5 }, sys), { 1, 2, 3 })
  support.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000\n")
  support.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n")
  lu.assertEquals(core_kinds.separate_cores({ 1, 2, 3, 4, 5 }, sys), { 1, 2 })
end

return T
