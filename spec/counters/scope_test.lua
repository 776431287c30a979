-- Tests whose events are counted: threads, children, other processes and CPUs.
local core = require "luaperf.core"
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local scopes = require "luaperf.counters.scope"
local support = require "spec.support"
local sysfs = require "luaperf.counters.sysfs"

local T = {}

-- Returns the page faults that a handle with these options counts during `work`.
local function faults(options, work)
  support.needs("page-faults", options)
  local counters <close> = assert(perf.counters("task-clock,page-faults", options))
  counters:start()
  work(counters)
  local reading = counters:finish()
  lu.assertEquals(reading:coverage("page-faults"), 1)
  return reading["page-faults"]
end

local function in_thread_and_child()
  probe.touch_in_thread(2000)
  probe.in_fork(function()
    probe.touch(4000)
  end)
end

function T.children_are_counted_only_with_inherit()
  support.assert_between(faults({}, in_thread_and_child), 0, 1500)
  support.assert_faults(faults({ inherit = true }, in_thread_and_child), 6000, 1000)
end

function T.reset_forgets_children_that_have_exited()
  local count = faults({ inherit = true }, function(counters)
    in_thread_and_child()
    counters:reset()
  end)
  support.assert_between(count, 0, 1500)
end

function T.a_process_is_all_its_threads_and_keeps_its_counts_when_it_exits()
  local job = support.start_on_cue(
    [[
    probe.threads_on_cue(4, 1000); probe.touch_in_thread(1000); probe.in_fork(function() probe.touch(9000) end)]]
  )
  local count = faults({ pid = job.pid }, function()
    job.cue()
    lu.assertEquals(job.finish().status, 0)
  end)
  support.assert_faults(count, 5000, 1000)
  lu.assertEquals(
    { perf.counters("page-faults", { pid = job.pid }) },
    { nil, "there is no process " .. job.pid, 3 }
  )
end

function T.a_process_on_some_cpus_is_counted_there_alone()
  local cpus = sysfs.at():online_cpus()
  lu.skipIf(probe.allowed_cpus() < #cpus or #cpus < 2, "needs two CPUs")
  local job = support.start_on_cue(
    ([[
    local pin = require("luaperf.core").pin
    pin(%d); print("ready"); io.read(); probe.touch(1000); pin(%d); probe.touch(9000)]]):format(
      cpus[1],
      cpus[2]
    )
  )
  local count = faults({ pid = job.pid, cpus = { cpus[1] } }, function()
    job.cue()
    job.finish()
  end)
  support.assert_faults(count, 1000, 300)
end

function T.all_cpus_count_every_process_or_say_what_it_takes()
  local counters <close>, message = perf.counters("page-faults,lua.bytes", { cpus = "all" })
  if not counters then
    return lu.assertStrContains(message, "not permitted")
  end
  counters:start()
  in_thread_and_child()
  local reading = counters:finish()
  lu.assertTrue(reading["page-faults"] >= 6000)
  lu.assertStrContains(reading:missing()["lua.bytes"], "inside its own process")
end

function T.cpus_may_be_many_and_some_offline()
  support.write("sys/devices/system/cpu/online", "0-2,4,64-199\n")
  local machine = sysfs.at(support.path("sys"))
  lu.assertEquals(#scopes.of({ cpus = "all" }, machine).places, 140)
  lu.assertEquals(
    scopes.of({ cpus = { 130, 3, 4, 4, 500 } }, machine).places,
    { { pid = -1, cpu = 4 }, { pid = -1, cpu = 130 } }
  )
  lu.assertEquals(scopes.of({ cpus = "2-5,70" }, machine).cpus, { 2, 4, 70 })
  lu.assertEquals({ scopes.of({ cpus = { 3 } }, machine) }, { nil, "none of those CPUs is online", 19 })
  for _, cpus in ipairs({ "3-1", "0,", "0-99999999", {}, { -1 }, 5 }) do
    lu.assertErrorMsgContains("'cpus' must be", perf.counters, "task-clock", { cpus = cpus })
  end
end

function T.a_forked_child_cannot_disturb_the_parent()
  local count = faults({}, function(counters)
    lu.assertTrue(probe.in_fork(function()
      assert(select(2, counters:stop()):find("parent process") and not counters:read())
      counters:close()
      assert(perf.stat(probe.touch, "page-faults", 10)["page-faults"] >= 10)
    end))
    probe.touch(5000)
  end)
  support.assert_faults(count, 5000, 1500)
end

function T.no_descriptor_leaks_into_a_program()
  local before = support.shell("ls /proc/self/fd").stdout
  local _ <close> = assert(perf.counters(nil, { inherit = true }))
  local _ <close> = assert(core.fifo(support.path("fifo")))
  lu.assertEquals(support.shell("ls /proc/self/fd").stdout, before)
end

function T.running_out_of_descriptors_is_a_refusal()
  support.needs("page-faults")
  support.write(
    "s.lua",
    [[
    local names = {}
    for i = 1, 30 do names[i] = "software/config=2,period=" .. i .. "/" end
    require("luaperf").stat(print); require "luaperf.util.grid"
    print(require("luaperf").counters(names))]]
  )
  lu.assertStrMatches(
    support.shell("ulimit -n 20; " .. support.lua .. " s.lua").stdout,
    "\nnil\t.*ulimit %-n`\t24\n"
  )
end

function T.periodic_waits_first_and_keeps_to_its_schedule()
  support.needs("page-faults")
  for _, delta in ipairs({ true, false }) do
    local counts = {}
    for reading, elapsed_ns in
      assert(perf.periodic("page-faults", { pid = core.pid(), interval = 0.005, count = 3, delta = delta }))
    do
      table.insert(counts, reading["page-faults"])
      lu.assertTrue(elapsed_ns >= #counts * 5e6)
      probe.touch(1000)
    end
    lu.assertEquals(#counts, 3)
    support.assert_faults(counts[3], delta and 1000 or 2000, 100)
  end
end

function T.periodic_ends_with_its_process_and_closes_on_break()
  support.needs("page-faults")
  local job = support.start_on_cue("print('ready'); io.read(); probe.touch(3000)")
  local last
  for reading in assert(perf.periodic("page-faults", { pid = job.pid, interval = 0.005 })) do
    job.cue()
    last = reading["page-faults"]
  end
  support.assert_faults(last, 3000, 300)
  for _ in assert(perf.periodic("page-faults", { pid = core.pid(), interval = 0.001 })) do -- luacheck: ignore 512
    break
  end
end

return T
