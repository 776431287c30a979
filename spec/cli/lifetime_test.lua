-- The figures that show how the calls of a process differ, in real processes: first-call, late-call and lua.retained.
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

local QUICK = "--processes 3 --time 10ms --warmup 1ms "

-- Returns the names of the entries that have a metric, in order.
local function having(entries, metric)
  local names = {}
  for name, entry in pairs(entries) do
    lu.assertNil(entry.error)
    if entry.summary[metric] then
      table.insert(names, name)
    end
  end
  table.sort(names)
  return names
end

function T.LONG_a_used_up_input_is_told_from_a_cache_and_from_a_lazy_require()
  support.write("lazy.lua", "require('probe').work(2e6) return {}")
  support.write("memo.lua", "local value return function() value = value or require('probe').work(2e6) end")
  local entries = support.run_spec(
    [[local probe = require "probe"
    local function numbers() local list = {} for i = 1, 20000 do list[i] = i end return list end
    local function empty(list) while table.remove(list) do end end
    local captured = numbers()
    return {
      { name = "empty", setup = numbers, run = empty },
      { name = "upvalue", run = function() empty(captured) end },
      { name = "flag", run = function(params) params.done = params.done or probe.work(2e6) end },
      { name = "iterator", setup = function() return ("x"):rep(2e5):gmatch(".") end,
        run = function(letters) for _ in letters do end end },
      { name = "shared", setup = numbers, prepare = function(list) return list end, run = empty },
      { name = "phases", setup = numbers, phases = { { name = "empty", run = empty } } },
      { name = "command", setup = function() io.open("todo", "w"):close() end,
        shell = "if test -e todo; then rm todo; sleep 0.1; fi" },
      { name = "require", run = function() return require "lazy" end },
      { name = "cache", run = require "memo" },
    }]],
    QUICK .. "-e page-faults"
  ).entries
  local used_up = { "command", "empty", "flag", "iterator", "phases/empty", "shared", "upvalue" }
  lu.assertEquals(having(entries, "first-call"), used_up)
  lu.assertTrue(entries.empty.summary["first-call"].value > 100 * entries.empty.summary.runtime.value)
  lu.assertStrContains(table.concat(entries.empty.warnings), "for each call in prepare")
end

function T.an_input_that_a_helper_holds_is_made_fresh_too()
  support.write("bench/data.lua", "local list = {} for i = 1, 20000 do list[i] = i end return list")
  support.write(
    "bench/spec.lua",
    "local list = require 'data' return { { name = 'a', run = function() while table.remove(list) do end end } }"
  )
  local result = support.decoded(support.luaperf("run bench/spec.lua --format json -e page-faults " .. QUICK))
  lu.assertEquals(having(result.entries, "first-call"), { "a" })
end

function T.a_slow_first_call_that_cannot_be_repeated_is_named_and_does_not_pass()
  support.write("old/lib.lua", "return { n = 1 }")
  support.write("new/lib.lua", "return { n = 2 }")
  support.write(
    "specs/spec.lua",
    [[local lib = require "lib"
    assert(not lib.taken, "taken already")
    lib.taken = true
    local done
    return { { name = "once", run = function() done = done or require("probe").work(2e6) end } }]]
  )
  local result = support.luaperf("compare --base old --head new specs/spec.lua --fail-over 10000% " .. QUICK)
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(
    result.stdout:gsub("%s+", " "),
    "cannot be loaded and set up twice in one process (specs/"
  )
end

function T.the_three_figures_can_be_named()
  local entries = support.run_spec(
    "return { { name = 'lua', run = os.clock }, { name = 'command', command = { 'true' } } }",
    "--time 100ms --warmup 1ms --processes 5 -e First-Call,late-call,lua.retained"
  ).entries
  lu.assertEquals(having(entries, "first-call"), { "command", "lua" })
  lu.assertEquals(
    entries.lua.summary["lua.retained"],
    { value = 0, low = 0, high = 0, unit = "bytes", exact = true }
  )
  lu.assertNotNil(entries.lua.summary["late-call"].high)
  lu.assertStrContains(entries.command.missing["lua.retained"], "a command has no Lua VM")
  local in_process = perf.bench(os.clock, { time = 0.01, warmup = 0, events = "first-call,lua.retained" })
  lu.assertStrContains(in_process.benchmarks[1].missing["first-call"], "use perf.run")
  lu.assertStrContains(in_process.benchmarks[1].missing["lua.retained"], "use perf.run")
end

function T.LONG_what_stays_reachable_is_shown_unasked_and_a_full_cache_is_not()
  local entries = support.run_spec(
    [[local last
    local ring, turn = {}, 0
    return {
      { name = "keeps", run = function() last = { last } end },
      { name = "lets go", run = function() last = { false } end },
      { name = "ring", run = function() turn = turn % 100 + 1 ring[turn] = { false } end },
      { name = "finalized", run = function() setmetatable({}, { __gc = type }) end },
    }]],
    "--time 200ms --warmup 1ms --processes 5"
  ).entries
  lu.assertEquals(having(entries, "lua.retained"), { "keeps" })
  local keeps = entries.keeps.summary
  lu.assertEquals(keeps["lua.retained"].value, keeps["lua.bytes"].value)
end

local function gate(base, head, arguments)
  support.write("old/lib.lua", base)
  support.write("new/lib.lua", head)
  support.write("specs/spec.lua", "return { { name = 'a', run = require 'lib' } }")
  local line = "compare --base old --head new specs/spec.lua --format json --no-profile --warmup 1ms "
  return support.decoded(support.luaperf(line .. arguments))
end

function T.LONG_retained_bytes_are_gated_when_asked_for()
  local base = "local last return function() last = { false } end"
  local head = "local last return function() last = { last } end"
  lu.assertEquals(gate(base, head, "--time 20ms --fail-over lua.bytes=0%").status, 0)
  lu.assertEquals(gate(base, head, "--time 20ms --fail-over lua.retained=0%").status, 3)
  lu.assertEquals(gate(base, base .. " -- edited", "--time 20ms --fail-over lua.retained=0%").status, 0)
end

function T.LONG_a_rise_of_retained_bytes_is_explained_by_its_holder_and_its_line()
  support.write("old/lib.lua", "local M = { seen = {} }\nfunction M.make()\n  return { 1 }\nend return M")
  support.write(
    "new/lib.lua",
    "\nlocal M = { seen = {} }\nfunction M.make()\n  local made = { 1 }\n  table.insert(M.seen, made)\nend return M"
  )
  support.write("specs/spec.lua", "return { { name = 'a', run = require('lib').make } }")
  local flags = "--time 20ms --warmup 1ms --fail-over lua.retained=0% -o run.json"
  lu.assertEquals(support.luaperf("compare --base old --head new specs/spec.lua " .. flags).status, 3)
  local shown = support.luaperf("report run.json --format table").stdout
  lu.assertStrMatches(shown, ".*Why the lua.retained of a changed[^\n]*\n[^\n]*\n +lib%.lua:4:.*")
  lu.assertStrMatches(shown, '.* B is held by package%.loaded%["lib"%]%.seen%[%*%]\n.*')
end

function T.LONG_a_count_that_differs_in_every_1000th_call_is_not_exact_and_trips_the_gate()
  local code = [[local work, calls = require("probe").work, 0
    return function()
      work(2000)
      calls = calls + 1
      %s
    end]]
  for metric, versions in pairs({
    ["lua.bytes"] = { "", "if calls % 1000 == 0 then return ('x'):rep(500) end" },
    -- The usual call runs the same instructions on both sides.
    ["lua.instructions"] = {
      "if calls % 1000 == 0 then end",
      "if calls % 1000 == 0 then for _ = 1, 99 do end end",
    },
  }) do
    local arguments = ("--time 1s --fail-over %s=0%%"):format(metric)
    local result = gate(code:format(versions[1]), code:format(versions[2]), arguments)
    lu.assertEquals(result.status, 3, metric)
    lu.assertNil(result.entries["a@head"].summary[metric].exact)
    lu.assertTrue(result.run.gate.findings[1].calls >= 1000)
  end
end

function T.a_gate_that_passes_says_how_many_calls_it_saw()
  local result =
    gate("return function() end", "return function() end -- edited", "--time 20ms --fail-over lua.bytes=0%")
  local calls = result.run.gate.findings[1].calls
  lu.assertTrue(calls >= result.entries["a@head"].lifetime_calls)
  support.write("run.json", result.stdout)
  local printed = support.luaperf("merge run.json").stdout:gsub("%s+", " "):gsub(",", "")
  lu.assertStrContains(printed, ("Seen over %d calls of one process"):format(calls))
end

return T
