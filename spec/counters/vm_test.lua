-- Tests the counts of the Lua VM, against a hook and an allocator of the tests' own.
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local random = require "luaperf.util.random"
local support = require "spec.support"

local T = {}

local function loop(turns)
  local sum = 0
  for i = 1, turns do
    sum = sum + i % 7
  end
  return sum
end

local function instructions(fn, ...)
  return perf.stat(fn, "lua.instructions", ...)["lua.instructions"]
end

-- Counts instructions with debug.sethook. In a coroutine of its own, the hook sees nothing but the function.
local function by_debug_hook(fn, ...)
  local count = 0
  local thread = coroutine.create(fn)
  debug.sethook(thread, function()
    count = count + 1
  end, "", 1)
  assert(coroutine.resume(thread, ...))
  return count
end

function T.instructions_match_an_independent_hook_on_random_programs()
  local uniform = random.new(5)
  local statements = {
    "x = x + 1",
    "for i = 1, 9 do x = x ~ i end",
    "t[#t + 1] = { x }",
    "x = x + #(('a'):rep(x % 5) .. 'b')",
    "pcall(function() error('e') end)",
    "table.sort({ 3, 1, 2 }, function(a, b) return a < b end)",
    "if x % 2 == 0 then x = (function(...) return ... end)(x, 1) end",
  }
  for _ = 1, 50 do
    local lines = { "local x, t = 1, {}" }
    for i = 2, 12 do
      lines[i] = statements[1 + math.floor(uniform() * #statements)] .. ";"
    end
    local program = assert(load("return function() " .. table.concat(lines, "\n") .. " end"))()
    lu.assertEquals(instructions(program), by_debug_hook(program))
  end
  lu.assertEquals(instructions(os.time), 0)
end

function T.allocations_match_an_independent_allocator()
  local function build()
    local list = {}
    for i = 1, 500 do
      list[i] = { i, ("x"):rep(50 + i) }
    end
    return list
  end
  support.stop_collector()
  build()
  local blocks, bytes = probe.allocations(build)
  local reading = perf.stat(build, "lua.allocations,lua.bytes,lua.collections")
  lu.assertTrue(blocks > 1000)
  lu.assertEquals({ reading["lua.allocations"], reading["lua.bytes"] }, { blocks, bytes })
end

function T.luaperf_own_work_is_not_counted()
  local reading = perf.stat(function() end, "lua.allocations,lua.bytes,lua.collections,lua.instructions")
  lu.assertEquals(
    { reading["lua.allocations"], reading["lua.bytes"], reading["lua.instructions"] },
    { 0, 0, 1 }
  )
end

function T.collections_are_counted_in_both_modes()
  local before = collectgarbage("incremental")
  support.after(function()
    collectgarbage(before)
  end)
  for _, mode in ipairs({ "incremental", "generational" }) do
    collectgarbage(mode)
    collectgarbage()
    local reading = perf.stat(function()
      for _ = 1, 3 do
        collectgarbage()
      end
    end, "lua.collections")
    lu.assertEquals(reading["lua.collections"], 3, mode)
  end
end

function T.coroutines_are_counted_whether_older_or_newer_and_keep_no_hook()
  local older = { coroutine.create(loop), coroutine.create(loop) }
  local newer
  local function resume(thread, turns)
    coroutine.resume(thread, turns)
  end
  local extra = by_debug_hook(loop, 1001) - by_debug_hook(loop, 1)
  lu.assertEquals(instructions(resume, older[1], 1001) - instructions(resume, older[2], 1), extra)
  local function create(turns)
    newer = coroutine.create(loop)
    coroutine.wrap(loop)(turns)
  end
  lu.assertEquals(instructions(create, 1001) - instructions(create, 1), extra)
  lu.assertNil(debug.gethook(newer))
  lu.assertNil(debug.gethook(older[1]))
end

function T.an_earlier_hook_goes_on_working_and_is_restored()
  local thread = coroutine.wrap(function()
    local lines = 0
    local function hook()
      lines = lines + 1
    end
    debug.sethook(hook, "l", 1000)
    local count = instructions(loop, 100)
    return count, lines, { debug.gethook() }, hook
  end)
  local count, lines, restored, hook = thread()
  lu.assertEquals(count, by_debug_hook(loop, 100))
  lu.assertTrue(lines > 200)
  lu.assertEquals(restored, { hook, "l", 1000 })
end

function T.a_long_string_may_be_freed_after_the_counters_that_saw_it_have_closed()
  local kept = {}
  for i = 1, 20 do
    local counts = perf.stat(function()
      kept[i] = ("x"):rep(100000)
    end, "lua.bytes")
    support.assert_between(counts["lua.bytes"], 100000, 201000)
  end
  local counts = perf.stat(function()
    kept = {}
    collectgarbage()
  end, "lua.allocations")
  lu.assertEquals({ #kept, counts["lua.allocations"] <= 3 }, { 0, true })
end

function T.an_earlier_allocator_is_restored()
  local _, bytes, kept = probe.allocations(function()
    perf.stat(string.rep, "lua.bytes", "x", 1000000)
  end)
  lu.assertTrue(kept and bytes > 1000000)
end

function T.code_that_sets_its_own_hook_makes_the_count_missing()
  local reading = perf.stat(function()
    debug.sethook()
    loop(100)
  end, "lua.instructions")
  lu.assertNil(reading["lua.instructions"])
  lu.assertStrContains(reading:missing()["lua.instructions"], "hook of its own")
end

function T.handles_may_overlap_and_close_in_any_order()
  local first = perf.counters("lua.bytes")
  local second = perf.counters("lua.bytes")
  first:start()
  second:start()
  local kept = { ("x"):rep(10000) }
  local early = first:finish()["lua.bytes"]
  kept[2] = ("y"):rep(10000)
  lu.assertTrue(early >= 10000 and second:finish()["lua.bytes"] >= early + #kept[2])
end

function T.a_state_may_close_while_counting()
  local result = support.script(
    'KEPT = require("luaperf").counters("lua.bytes,lua.instructions,lua.collections"); KEPT:start()'
  )
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

return T
