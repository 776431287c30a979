-- With Debian's default of perf_event_paranoid=3, an ordinary user may open no counter at all.
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local support = require "spec.support"

local T = {}

function T.what_needs_no_permission_still_works()
  local reading = perf.stat(probe.nap, nil, 1e6)
  lu.assertEquals(
    { reading["context-switches"] >= 1, reading["lua.bytes"], reading["task-clock"] },
    { true, 0 }
  )
  lu.assertStrContains(reading:missing().cycles, "sudo sysctl kernel.perf_event_paranoid=2")
  lu.assertEquals(select(3, perf.counters("task-clock")), 13)
  lu.assertStrContains(tostring(perf.doctor()), "$ sudo sysctl kernel.perf_event_paranoid=2")
end

function T.run_still_gives_times_and_vm_counts()
  local entry = support.run_spec("return { { name = 'b', run = function() return {} end } }").entries.b
  lu.assertTrue(entry.summary.runtime.value > 0 and entry.summary["lua.allocations"].value == 1)
  lu.assertStrContains(entry.missing["page-faults"], "not permitted")
end

return T
