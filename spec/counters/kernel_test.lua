-- Tests perf.stat and perf.counters against the real kernel, mostly with software events.
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local support = require "spec.support"

local T = {}

local assert_faults = support.assert_faults

function T.the_clock_is_in_integer_nanoseconds()
  local before = perf.now()
  probe.nap(2e6)
  lu.assertEquals(math.type(before), "integer")
  lu.assertTrue(perf.now() - before >= 2e6)
end

function T.stat_counts_one_call_and_returns_its_results()
  support.needs("page-faults")
  local results = table.pack(perf.stat(function(pages, ...)
    probe.touch(pages)
    return ...
  end, "page-faults,task-clock", 300, nil, "b", nil))
  assert_faults(results[1]["page-faults"], 300)
  lu.assertTrue(results[1]["task-clock"] > 0)
  lu.assertEquals({ results.n, results[3] }, { 4, "b" })
end

function T.stat_passes_an_error_on_with_its_value_and_traceback()
  local value = {}
  lu.assertIs(select(2, pcall(perf.stat, error, nil, value)), value)
  local function culprit()
    error("inside")
  end
  local _, traceback = xpcall(perf.stat, debug.traceback, culprit, "lua.instructions,task-clock")
  lu.assertStrContains(traceback, ("kernel_test.lua:%d>"):format(debug.getinfo(culprit).linedefined))
  lu.assertNil(debug.gethook())
end

function T.counts_add_up_over_rounds_and_only_while_started()
  support.needs("page-faults")
  local counters <close> = assert(perf.counters({ "task-clock", "page-faults" }))
  probe.touch(50)
  lu.assertEquals(counters:read()["page-faults"], 0)
  for _ = 1, 10 do
    counters:start()
    probe.touch(100)
    counters:stop()
    probe.touch(100)
  end
  assert_faults(counters:read()["page-faults"], 1000)
  counters:reset()
  lu.assertEquals(counters:read()["task-clock"], 0)
  counters:start()
  probe.touch(200)
  assert_faults(counters:finish()["page-faults"], 200)
  lu.assertErrorMsgContains("closed", counters.read, counters)
end

function T.a_reading_holds_only_events_under_the_names_given()
  support.needs("page-faults")
  local reading = perf.stat(probe.touch, { "faults", "Task-Clock" }, 1)
  local keys = {}
  for key, count in pairs(reading) do
    keys[key] = math.type(count)
  end
  lu.assertEquals(keys, { faults = "integer", ["Task-Clock"] = "integer" })
  lu.assertEquals({ reading:coverage("faults"), reading:missing() }, { 1, {} })
  lu.assertErrorMsgContains("not an event of this reading", reading.coverage, reading, "cycles")
end

function T.reading_into_a_table_again_allocates_nothing()
  local counters <close> = assert(perf.counters())
  counters:start()
  local into = counters:read({ stale = 1 })
  local function reread()
    for _ = 1, 100 do
      counters:read(into)
    end
  end
  counters:stop()
  reread()
  lu.assertEquals(probe.allocations(reread), 0)
  lu.assertNil(into.stale)
  lu.assertErrorMsgContains("'into' must be", counters.read, counters, setmetatable({}, {}))
end

function T.context_switches_are_true_for_any_user()
  local reading = perf.stat(function()
    for _ = 1, 10 do
      probe.nap(1e6)
    end
  end, "context-switches")
  lu.assertTrue(reading["context-switches"] >= 10)
end

function T.what_cannot_be_counted_is_absent_with_a_reason()
  local reading = perf.stat(probe.touch, "bus-cycles,lua.bytes", 1)
  lu.skipIf(reading["bus-cycles"], "this machine counts bus-cycles")
  lu.assertEquals(reading:coverage("bus-cycles"), 0)
  lu.assertStrContains(reading:missing()["bus-cycles"], "; ")
  lu.assertStrContains(tostring(reading), "not counted: bus-cycles")
  local counters, message, errno = perf.counters("bus-cycles")
  lu.assertEquals({ counters, math.type(errno) }, { nil, "integer" })
  lu.assertStrContains(message, "cannot count bus-cycles")
  lu.assertNil(perf.counters("bus-cycles,lua.bytes", { required = true }))
end

function T.a_mistake_raises_and_names_the_argument()
  lu.assertErrorMsgContains(
    "unknown event 'page-fualts' (did you mean 'page-faults'?)",
    perf.counters,
    "page-fualts"
  )
  lu.assertErrorMsgContains("events must be", perf.counters, 5)
  lu.assertErrorMsgContains("empty", perf.counters, {})
  lu.assertErrorMsgContains("unknown key 'requierd'", perf.counters, nil, { requierd = true })
  lu.assertErrorMsgContains("fn must be a function", perf.stat, "x")
end

function T.the_collector_releases_a_handle()
  local before = support.open_descriptors()
  for _ = 1, 20 do
    assert(perf.counters()):start()
  end
  collectgarbage()
  collectgarbage()
  lu.assertEquals(support.open_descriptors(), before)
end

function T.requiring_the_module_changes_nothing_in_the_host()
  local result = support.script([[
    local function state()
      local status = io.open("/proc/self/status"):read("a")
      local globals = 0
      for _ in pairs(_G) do globals = globals + 1 end
      return table.concat({ status:match("Threads.-\n"), status:match("SigBlk.-SigCgt.-\n"), globals, tostring(debug.gethook()) })
    end
    local before = state()
    require "luaperf"
    assert(state() == before)
    local expected_modules = { closing = true, core = true, standard_library = true, tool = true }
    for name in pairs(package.loaded) do assert(not name:find("^luaperf%.") or expected_modules[name:match("^luaperf%.agent%.(.*)") or ""], name) end
    math.randomseed(1)
    local expected = math.random(1 << 40)
    math.randomseed(1)
    require("luaperf").bench(function() end, { time = 0.001, warmup = 0 })
    assert(state() == before and math.random(1 << 40) == expected)
  ]])
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

return T
