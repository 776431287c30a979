-- Tests hardware events on QEMU's emulated PMU, which has a cycle counter and six other counters.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local support = require "spec.support"

local T = {}

local between = support.assert_between

-- Returns different names for one event, r8, which counts instructions. Each needs a counter of its own.
local function copies(count)
  local names = {}
  for i = 1, count do
    names[i] = "r" .. ("0"):rep(i) .. "8:u"
  end
  return names
end

-- Returns how often this thread has called read(2).
local function read_calls()
  return tonumber(fs.read("/proc/thread-self/io"):match("syscr: (%d+)"))
end

function T.instructions_are_exact()
  local function count(turns)
    return perf.stat(probe.count_down, "instructions:u", turns)["instructions:u"]
  end
  count(1)
  local least = count(1)
  for _, turns in ipairs({ 1000, 100000, 10000000 }) do
    lu.assertEquals(count(turns) - least, 2 * (turns - 1))
  end
  between(least, 2, 500)
end

function T.every_spelling_counts_the_same()
  local pmu = require("luaperf.counters.sysfs").at():cores()[1].name
  local names = {
    "INSTRUCTIONS:u",
    "r8:u",
    "cpu/event=0x8/u",
    pmu .. "/inst_retired/u",
    "inst_retired:u",
    "cpu-cycles:u",
  }
  local reading = perf.stat(probe.count_down, names, 100000)
  for _, name in ipairs(names) do
    lu.assertEquals(reading[name], reading[names[1]], name)
  end
  lu.assertStrContains(tostring(reading), "1.00 IPC")
end

function T.user_and_kernel_mode_add_up_or_are_refused()
  local reading = perf.stat(probe.touch, "instructions,instructions:u,instructions:k", 100)
  if probe.uid() == 0 then
    lu.assertTrue(reading["instructions:k"] > 10 * reading["instructions:u"])
    between(
      reading["instructions:u"] + reading["instructions:k"],
      0.99 * reading.instructions,
      1.01 * reading.instructions
    )
  else
    lu.assertEquals(reading.instructions, reading["instructions:u"])
    lu.assertStrContains(tostring(reading), "instructions: user mode only")
    lu.assertStrContains(reading:missing()["instructions:k"], "perf_event_paranoid=1")
  end
end

function T.a_group_mixes_hardware_and_software_over_many_rounds()
  local counters <close> = assert(perf.counters("{cycles,instructions,page-faults}:u"))
  for _ = 1, 10 do
    counters:start()
    probe.touch(10)
    probe.count_down(50000)
    counters:stop()
  end
  local reading = counters:read()
  lu.assertEquals(reading.cycles, reading.instructions)
  between(reading.instructions, 1e6, 1.05e6)
  support.assert_faults(reading["page-faults"], 100)
end

-- The kernel leaves a stopped leader out when it checks a group, so it accepts one member too many.
function T.a_group_that_is_too_large_is_missing_but_a_list_takes_turns()
  local names = copies(8)
  local missing = perf.stat(probe.count_down, "{" .. table.concat(names, ",") .. "}", 1000):missing()
  lu.assertStrContains(missing[names[1]], "never had its turn")
  lu.assertStrContains(missing[names[8]], "too few counters")
  lu.assertEquals(perf.stat(probe.count_down, copies(6), 1000):missing(), {})
  lu.assertEquals(perf.stat(probe.count_down, copies(7), 20000000):missing(), {})
end

function T.an_event_that_the_cpu_lacks_is_missing()
  local reading = perf.stat(probe.count_down, "cycles,cache-misses,L1-dcache-loads", 1000)
  lu.assertStrContains(reading:missing()["cache-misses"], "does not have the event")
  lu.assertTrue(reading.cycles > 2000 and reading["L1-dcache-loads"] == nil)
end

function T.more_events_than_counters_are_scaled_and_say_so()
  local names = copies(12)
  local reading = perf.stat(probe.count_down, names, 50000000)
  for _, name in ipairs(names) do
    between(reading[name], 0.99e8, 1.01e8, name)
    between(reading:coverage(name), 0.35, 0.65, name)
  end
  lu.assertStrContains(tostring(reading), "scaled from")
end

function T.each_interval_is_scaled_by_its_own_times()
  local names = copies(12)
  local counters <close> = assert(perf.counters(names))
  counters:start()
  probe.count_down(20000000)
  counters:reset()
  probe.count_down(100000)
  local reading = counters:finish()
  local counted = 0
  for _, name in ipairs(names) do
    if reading:coverage(name) == 1 then
      counted = counted + 1
      between(reading[name], 1.5e5, 2.5e5, name)
    elseif not reading[name] then
      lu.assertStrContains(reading:missing()[name], "never had its turn")
    end
  end
  lu.assertTrue(counted <= 6 and next(reading) ~= nil)
end

function T.counters_are_read_in_user_space_where_the_kernel_allows()
  local allowed = fs.line("/proc/sys/kernel/perf_user_access") == "1"
  local counters <close> = assert(perf.counters("cycles:u,instructions:u"))
  local into = {}
  counters:start()
  local function span(turns)
    local before = counters:read(into)["instructions:u"]
    probe.count_down(turns)
    return counters:read(into)["instructions:u"] - before
  end
  span(1)
  local calls = read_calls()
  for _ = 1, 100 do
    counters:read(into)
  end
  local expected_calls = allowed and 0 or 100
  between(read_calls() - calls, expected_calls, expected_calls + 5, "calls of read(2)")
  between(span(5000001) - span(1), 1e7 - 1000, 1e7 + 1000)
  local running = counters:read(into)["instructions:u"]
  counters:stop()
  between(counters:read(into)["instructions:u"] - running, 0, 5000)
end

function T.a_forked_child_survives_a_mapped_counter()
  local counters <close> = assert(perf.counters("instructions:u"))
  counters:start()
  lu.assertTrue(probe.in_fork(function()
    assert(not counters:read() and not counters:stop())
    counters:close()
  end))
  probe.count_down(1000000)
  lu.assertTrue(counters:read()["instructions:u"] > 2e6)
end

function T.a_process_on_chosen_cpus_is_not_scaled()
  local counters <close> = assert(perf.counters("instructions:u", { pid = core.pid(), cpus = { 0 } }))
  counters:start()
  probe.count_down(1000000)
  local reading = counters:finish()
  between(reading["instructions:u"], 2e6, 2.02e6)
  between(reading:coverage("instructions:u"), 0.99, 1)
end

function T.tracepoints_count_or_say_why_not()
  local names = "syscalls:sys_enter_geteuid,RAW_SYSCALLS:SYS_ENTER"
  if probe.uid() ~= 0 then
    return lu.assertStrContains(
      perf.stat(probe.uid, "raw_syscalls:sys_enter"):missing()["raw_syscalls:sys_enter"],
      "only root"
    )
  end
  local reading = perf.stat(function()
    for _ = 1, 7 do
      probe.uid()
    end
  end, names)
  lu.assertEquals(reading["syscalls:sys_enter_geteuid"], 7)
  between(reading["RAW_SYSCALLS:SYS_ENTER"], 7, 9)
  lu.assertTrue(perf.list("sys_enter_geteuid")[1].works)
end

function T.run_gives_instructions_per_call_and_an_ipc()
  local source =
    "local p = require 'probe'; return { { name = 'b', run = function() p.count_down(10000) end } }"
  local entry = support.run_spec(source, support.QUICK .. "-e cycles:u,instructions:u").entries.b
  between(entry.summary["instructions:u"].value, 20000, 20600)
  local shown = support.luaperf("run spec.lua --verbose" .. support.QUICK).stdout
  lu.assertStrMatches(shown, ".* IPC\nb .* 1%.00\n.*")
end

-- Each process must last until every event has had to give up its counter, or some would not be scaled.
function T.run_marks_counts_that_took_turns()
  local source =
    "local p = require 'probe'; return { { name = 'b', run = function() p.count_down(10000) end } }"
  local names = copies(9)
  local entry = support.run_spec(
    source,
    "--time 400ms --processes 3 --warmup 1ms -e " .. table.concat(names, ",")
  ).entries.b
  for _, name in ipairs(names) do
    between(entry.summary[name].value, 19000, 21500, name)
    between(entry.coverage[name], 0.3, 0.95, name)
  end
end

function T.a_tracer_attaches_hardware_counts_to_a_zone()
  local tracer <close> = require("luaperf.trace").new({ counters = "instructions:u", zones = { "z" } })
  tracer:enable()
  for _, turns in ipairs({ 1, 1, 500001 }) do
    tracer:call("z", probe.count_down, turns)
  end
  local events = tracer:events()
  between(events[3].args["instructions:u"] - events[2].args["instructions:u"], 1e6 - 50, 1e6 + 50)
  between(events[3].duration, 1e6, 1.2e6)
end

function T.periodic_and_stat_count_a_command()
  local command = " -- lua5.4 -e " .. support.quote("require('probe').count_down(20000000)")
  lu.assertStrMatches(
    support.luaperf("periodic -e instructions:u,cycles:u -m td" .. command).stdout,
    "1%.000%d+\n"
  )
  local counts =
    require("cjson").decode(support.luaperf("stat --format json -e instructions:u" .. command).stdout).counts
  between(counts["instructions:u"], 4e7, 4.5e7)
end

return T
