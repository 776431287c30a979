-- Tests the perf backend against the real perf. Scripts stand in only for the ways in which it can fail.
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local lu = require "luaunit"
local perf = require "luaperf"
local perf_output = require "luaperf.counters.perf_output"
local probe = require "probe"
local random = require "luaperf.util.random"
local reading = require "luaperf.agent.reading"
local support = require "spec.support"

local T = {}

local function needs_perf()
  support.needs("page-faults")
  support.needs_program("perf")
end

-- Returns the Reading for rows of perf's output, in which "|" stands for a tab.
local function read(names, rows)
  local wanted = events.parse(names, true)
  local output = table.concat(rows, "\n"):gsub("|", "\t")
  return reading.import(perf_output.parse(output, wanted), wanted)
end

function T.both_backends_agree_on_page_faults()
  needs_perf()
  local theirs <close> = assert(perf.counters("Faults,task-clock,bus-cycles,lua.bytes", { backend = "perf" }))
  local ours <close> = assert(perf.counters("page-faults"))
  for _ = 1, 10 do
    assert(theirs:start())
    ours:start()
    probe.touch(500)
    ours:stop()
    assert(theirs:stop())
    probe.touch(500)
  end
  lu.assertErrorMsgContains("use finish()", theirs.read, theirs)
  local counts = assert(theirs:finish())
  support.assert_faults(counts.Faults, ours:read()["page-faults"], 20)
  support.assert_faults(counts.Faults, 5000, 20)
  lu.assertTrue(counts["task-clock"] > 1e5 and counts["lua.bytes"] ~= nil)
  lu.assertTrue(counts["bus-cycles"] ~= nil or counts:missing()["bus-cycles"]:find("not supported") ~= nil)
  lu.assertErrorMsgContains("closed", theirs.start, theirs)
end

function T.thousands_of_rounds_do_not_stall_perf()
  needs_perf()
  local counters <close> = assert(perf.counters("page-faults", { backend = "perf" }))
  for _ = 1, 2500 do
    assert(counters:start())
    probe.touch(1)
    assert(counters:stop())
  end
  support.assert_faults(counters:finish()["page-faults"], 2500, 50)
end

function T.counters_that_never_ran_are_missing_and_not_zero()
  needs_perf()
  lu.assertStrContains(
    perf.counters("page-faults", { backend = "perf" }):finish():missing()["page-faults"],
    "not counted"
  )
end

function T.another_process_keeps_its_counts_when_it_exits()
  needs_perf()
  local job = support.start_on_cue("probe.threads_on_cue(2, 1000)")
  local counters <close> = assert(perf.counters("page-faults", { backend = "perf", pid = job.pid }))
  assert(counters:start())
  job.cue()
  job.finish()
  support.assert_faults(assert(counters:finish())["page-faults"], 2000, 300)
end

function T.it_works_in_a_comma_locale_and_an_odd_directory_and_leaves_nothing()
  needs_perf()
  support.comma_locale()
  support.write("a,b c/.keep", "")
  support.write(
    "s.lua",
    [[
    os.setlocale("")
    local counters = assert(require("luaperf").counters("task-clock", { backend = "perf" }))
    local before = os.clock()
    counters:start(); while os.clock() < before + 0.01 do end
    assert(counters:finish()["task-clock"] > 9e6)]]
  )
  local result = support.shell("LC_ALL=de_DE.UTF-8 TMPDIR='a,b c' " .. support.lua .. " s.lua")
  lu.assertEquals(
    { result.status, result.stderr, core.list_directory(support.path("a,b c")) },
    { 0, "", { ".keep" } }
  )
end

function T.a_bad_event_gets_the_words_of_perf()
  needs_perf()
  local counters, message = perf.counters("page-faults,cycels", { backend = "perf" })
  lu.assertNil(counters)
  lu.assertStrMatches(message, "perf exited with status %d+:\n.*event.*did you mean 'cycles'.*")
end

function T.a_perf_that_fails_is_an_error_in_time_and_is_cleaned_up()
  support.write("tmp/.keep", "")
  for script, words in pairs({
    ["echo 'cannot do it' >&2; exit 255"] = "exited with status 255:\ncannot do it",
    ["echo '  Error: unknown option `control=fifo:ctl,ack' >&2; exit 129"] = "needs perf 5.10 or later",
    ["kill -9 $$"] = "died of signal 9",
    ["echo thinking; exec sleep 100"] = "did not answer in time:\nthinking",
    ["read -r _ <ctl; echo ack >ack; exit 3"] = "exited with status 3",
    ["exec 3<ctl 4>ack; while read -r _ <&3; do echo ack >&4; done"] = "without printing counts",
    ["trap '' INT; exec 3<ctl 4>ack; while read -r _ <&3; do echo ack >&4; done"] = "did not answer in time",
  }) do
    support.write("fake", "#!/bin/sh\n" .. script)
    support.write(
      "s.lua",
      [[
      local counters, message = require("luaperf").counters("page-faults", {
        backend = "perf", perf = "./fake", timeout = tonumber(...) })
      print(message or select(2, counters:finish()), table.concat(require("spec.support").children()))]]
    )
    local line = "chmod +x fake; env --default-signal=INT TMPDIR=tmp %s s.lua %s"
    local timeout = words:find("in time") and 0.3 or 20
    local output = support.shell(line:format(support.lua, timeout)).stdout
    lu.assertStrContains(output, words)
    lu.assertEquals({ output:sub(-2), core.list_directory(support.path("tmp")) }, { "\t\n", { ".keep" } })
  end
  local _, message, errno = perf.counters("page-faults", { backend = "perf", perf = "absent-perf" })
  lu.assertEquals(
    { message:find("absent%-perf was not found; install the package linux%-perf") ~= nil, errno },
    { true, 2 }
  )
end

function T.a_forked_child_leaves_perf_alone()
  needs_perf()
  local counters <close> = assert(perf.counters("page-faults", { backend = "perf" }))
  assert(counters:start())
  lu.assertTrue(probe.in_fork(function()
    assert(not counters:stop() and not counters:finish())
  end))
  probe.touch(3000)
  support.assert_faults(counters:finish()["page-faults"], 3000, 1500)
end

function T.clocks_are_read_in_every_unit()
  for row, expected in pairs({
    ["12.50|msec|task-clock|12498765|100.00|0.9|CPUs utilized"] = 12498765,
    ["12,50|msec|task-clock:u|3|100,00"] = 12500000,
    ["12498765||task-clock|12498765|100.00"] = 12498765,
  }) do
    lu.assertEquals(
      read("task-clock", { "Events enabled", "# a comment", "", row })["task-clock"],
      expected,
      row
    )
  end
end

function T.rows_are_matched_to_events_whatever_perf_adds()
  local counts = read(
    "cycles,instructions,cs,branches,faults:u,software/config=2,config1=0/,cache-misses,cache-references",
    {
      "9007199254740993||cpu-cycles:u|10|100.00||",
      "600||instructions:u|10|40.00|1.5|insn per cycle",
      "|||||0.02|stalled cycles per insn",
      "0||context-switches:u|10|100.00",
      "<not supported>||branches:u|0|100.00||",
      "7||page-faults:u|10|100.00",
      "8||software/config=2,config1=0/u|10|100.00|1.0|K/sec",
      "<not counted>||cache-misses|0|0.00||",
    }
  )
  lu.assertEquals(
    { counts.cycles, counts.instructions, counts:coverage("instructions") },
    { 9007199254740993, 600, 0.4 }
  )
  lu.assertEquals({ counts["faults:u"], counts["software/config=2,config1=0/"] }, { 7, 8 })
  local missing = counts:missing()
  lu.assertStrContains(missing.cs, "not permitted")
  lu.assertStrContains(missing.branches, "<not supported>")
  lu.assertStrContains(missing["cache-misses"], "<not counted>")
  lu.assertStrContains(missing["cache-references"], "no count for it")
  lu.assertStrContains(tostring(counts), "user mode only")
end

function T.the_rows_of_a_hybrid_cpu_are_not_simply_summed()
  -- The raw counts are 100 in a quarter of the time and 600 in the rest. perf scaled each to the whole.
  local counts = read("cycles,instructions", {
    "400||cpu_atom/cycles/u|250|25.00||",
    "800||cpu_core/cycles/u|750|74.00||",
    "<not counted>||cpu_atom/instructions:u/|0|0.00||",
    "90||cpu_core/instructions:u/|500|50.00||",
  })
  lu.assertEquals({ counts.cycles, counts:coverage("cycles") }, { 700, 1 })
  lu.assertEquals({ counts.instructions, counts:coverage("instructions") }, { 90, 0.5 })
end

function T.any_output_gives_only_well_formed_rows()
  local uniform = random.new(9)
  local fields = { "", "1", "25", "1,5", "1.2.3", ("9"):rep(20), ("9"):rep(400), "-1", "msec", "<a>", "\0" }
  local rows = 0
  for _ = 1, 3000 do
    local line = {}
    for i = 1, 5 do
      line[i] = fields[1 + math.floor(uniform() * #fields)]
    end
    for _, row in ipairs(perf_output.rows(table.concat(line, "\t"))) do
      lu.assertTrue(row.absent == "a" or (math.type(row.value) == "integer" and row.value >= 0))
      rows = rows + 1
    end
  end
  support.assert_between(rows, 100, 400)
end

function T.run_counts_only_the_measured_batches_per_call()
  needs_perf()
  local result = support.run_spec(
    [[
    local probe = require "probe"
    local function noise() probe.touch(70) end
    return { { name = "plain", setup = noise, check = noise, run = function() probe.touch(20) end },
             { name = "prepared", prepare = noise, run = function() probe.touch(20) end } }]],
    support.QUICK .. "--backend perf --processes 2 -e page-faults,task-clock"
  )
  for _, entry in ipairs(result.run.benchmarks) do
    local iterations = 0
    for _, row in ipairs(entry.results) do
      iterations = iterations + row.iterations
    end
    lu.assertEquals(
      { entry.total_iterations, entry.counts[1].iterations + entry.counts[2].iterations },
      { iterations, iterations }
    )
    support.assert_between(entry.summary["page-faults"].value, 20, probe.sanitized and 40 or 22)
  end
  lu.assertEquals(result.run.meta.backend, "perf")
  support.assert_refused(support.luaperf("run spec.lua --backend perf -e cycels"), "perf exited with status")
  support.assert_refused(
    support.shell("PATH=/none " .. support.command .. " run spec.lua --backend perf"),
    "linux-perf"
  )
end

return T
