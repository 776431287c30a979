-- Tests that LuaJIT's compiler does not make a figure untrue. The times that are compared differ hundreds of times over.
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"

local T = {}

local FLAGS = "--time 60ms --warmup 10ms --processes 3"

-- A search of a constant text, which an ordinary loop would do only once.
local SEARCH = [[
  local text = ("x"):rep(200000)
  return {
    { name = "empty", run = function() end },
    { name = "search", setup = function() %s end, run = function() return (text:find("y", 1, true)) end },
    { name = "second result", run = function() return 1, (text:find("y", 1, true)) end },
  }]]

function T.work_on_a_constant_is_done_in_each_call(runtime)
  local entries = runtimes.run(runtime.program, SEARCH:format(""), FLAGS).entries
  lu.assertTrue(entries.search.summary.runtime.value > 500)
  lu.assertTrue(entries["second result"].summary.runtime.value > 500)
  lu.assertNil(entries.search.unresolved)
end

function T.work_that_was_removed_is_said_to_be(runtime)
  local spec = "return { { name = 'a', run = function(params) local _ = { math.sin(#params) } end } }"
  local entry = runtimes.run(runtime.program, spec, "--time 200ms").entries.a
  lu.assertTrue(runtimes.codes(entry).optimised_away)
  lu.assertAlmostEquals(entry.summary["lua.allocations"].value, 0, 0.01)
end

function T.another_handler_of_trace_events_works_beside_ours(runtime)
  local spec = [[
    local text = ("x"):rep(200000)
    local events, calls = 0, 0
    return { { name = "a",
      run = function()
        calls = calls + 1
        if calls == 1 then jit.attach(function() events = events + 1 end, "trace") end
        return (text:find("y", 1, true))
      end,
      metrics = function() return { events = events } end } }]]
  local attaches_in_setup = SEARCH:format("jit.attach(function() end, 'trace')")
  lu.assertTrue(
    runtimes.run(runtime.program, attaches_in_setup, FLAGS).entries.search.summary.runtime.value > 500
  )
  lu.assertTrue(runtimes.run(runtime.program, spec, FLAGS).entries.a.summary.events.value > 0)
end

function T.the_codes_own_loops_stay_optimised(runtime)
  local spec = [[
    local text = ("x"):rep(200000)
    local function search() return (text:find("y", 1, true)) end
    return { { name = "a", targets = { once = search, often = function()
      local found
      for _ = 1, 1000 do found = search() end
      return found
    end } } }]]
  local entries = runtimes.run(runtime.program, spec, "--time 200ms").entries
  lu.assertTrue(entries["a/often"].summary.runtime.value < 50 * entries["a/once"].summary.runtime.value)
end

function T.nothing_that_was_compiled_for_the_setup_is_left(runtime)
  local spec = [[
    local traceinfo = require("jit.util").traceinfo
    local traces_at_start
    return { { name = "a",
      setup = function() for i = 1, 1000 do math.sin(i) end assert(traceinfo(1)) end,
      run = function() traces_at_start = traces_at_start or (traceinfo(1) and 1 or 0) end,
      metrics = function() return { traces = traces_at_start } end } }]]
  lu.assertEquals(runtimes.run(runtime.program, spec).entries.a.summary.traces.value, 0)
end

function T.compiling_is_no_used_up_input_and_no_leak(runtime)
  local spec = [[
    local function numbers() local list = {} for i = 1, 3000 do list[i] = i end return list end
    return {
      { name = "sum", setup = numbers, run = function(list)
        local sum = 0
        for i = 1, 200 do sum = sum + list[i] end
        return sum
      end },
      { name = "drain", setup = numbers, run = function(list) while table.remove(list, 1) do end end },
    }]]
  local entries = runtimes.run(runtime.program, spec, "--time 200ms").entries
  lu.assertNil(entries.sum.summary["first-call"])
  lu.assertNil(entries.sum.summary["lua.retained"])
  lu.assertTrue(runtimes.codes(entries.drain).slow_first_call)
end

function T.code_that_never_stops_compiling_is_said_to(runtime)
  local spec = [[return { { name = "a", run = function()
    return loadstring("local x = 0 for i = 1, 100 do x = x + i end return x")()
  end } }]]
  lu.assertTrue(runtimes.codes(runtimes.run(runtime.program, spec, FLAGS).entries.a).still_compiling)
end

function T.the_generational_collector_is_refused(runtime)
  local entry = runtimes.run(
    runtime.program,
    "return { { name = 'a', run = os.clock, gc = 'generational' } }",
    support.QUICK
  ).entries.a
  lu.assertStrContains(entry.error, "this Lua has no generational collector")
end

return runtimes.for_each(T, function(runtime)
  return runtime.compiles and not runtime.is_host
end)
