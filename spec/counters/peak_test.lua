-- lua.peak in the library's counters.
local lu = require "luaunit"
local perf = require "luaperf"
local random = require "luaperf.util.random"
local support = require "spec.support"

local T = {}

-- Returns a function that makes a string of this size in one allocation.
local function maker(bytes)
  local half = ("x"):rep(bytes // 2)
  return function()
    return half .. half
  end
end

-- Leaves the heap without garbage, and keeps the collector from running by itself until the test ends.
local function hold_collector()
  collectgarbage()
  collectgarbage()
  support.stop_collector()
end

local function assert_about(bytes, expected)
  support.assert_between(bytes, expected - 5000, expected + 5000, "lua.peak")
end

function T.the_peak_is_the_highest_level_and_not_the_sum()
  local make = maker(100000)
  hold_collector()
  local reading = perf.stat(function()
    for _ = 1, 10 do
      make()
      collectgarbage()
    end
  end, "lua.peak,lua.bytes")
  assert_about(reading["lua.peak"], 100000)
  lu.assertTrue(reading["lua.bytes"] >= 1000000)
  lu.assertEquals(perf.stat(os.clock, "lua.peak")["lua.peak"], 0)
end

function T.rounds_give_their_highest_peak_and_a_reset_forgets_it()
  local large = maker(300000)
  local small = maker(100000)
  local counters <close> = assert(perf.counters("lua.peak"))
  hold_collector()
  for _, make in ipairs({ small, large, small }) do
    counters:start()
    make()
    counters:stop()
    large()
  end
  assert_about(counters:read()["lua.peak"], 300000)
  counters:start()
  large()
  counters:reset()
  small()
  assert_about(counters:read()["lua.peak"], 100000)
end

function T.handles_that_overlap_each_see_their_own_peak()
  local uniform = random.new(7)
  local make = maker(100000)
  local kept = {}
  local watchers = {}
  for i = 1, 4 do
    watchers[i] = { counters = assert(perf.counters("lua.peak")), start = 0, highest = 0 }
    support.after(function()
      watchers[i].counters:close()
    end)
  end
  hold_collector()
  for _, watcher in ipairs(watchers) do
    watcher.counters:start()
  end
  for _ = 1, 40 do
    if uniform() < 0.6 then
      table.insert(kept, make())
    else
      table.remove(kept)
      collectgarbage()
    end
    for _, watcher in ipairs(watchers) do
      watcher.highest = math.max(watcher.highest, #kept)
      local strings = math.floor(watcher.counters:read()["lua.peak"] / 100000 + 0.5)
      lu.assertEquals(strings, watcher.highest - watcher.start)
      if uniform() < 0.2 then
        watcher.counters:reset()
        watcher.start = #kept
        watcher.highest = #kept
      end
    end
  end
end

function T.too_many_handles_are_refused_until_one_is_closed()
  collectgarbage()
  local handles = {}
  support.after(function()
    for _, handle in ipairs(handles) do
      handle:close()
    end
  end)
  for i = 1, 64 do
    handles[i] = assert(perf.counters("lua.peak"))
  end
  lu.assertErrorMsgContains("more than 64 open counters count lua.peak", perf.counters, "lua.peak")
  handles[10]:close()
  handles[10] = assert(perf.counters("lua.peak"))
end

return T
