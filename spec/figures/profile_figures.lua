-- Measures what the profiler costs, and how true its shares and sizes are.
local cjson = require "cjson"
local core = require "luaperf.core"
local harness = require "spec.figures.harness"
local perf = require "luaperf"
local probe = require "probe"
local profiling = require "spec.support.profiling"
local quantile = require "luaperf.util.quantile"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"

local TURNS = 301

-- Returns a function that has dkjson decode and encode a document for about 20 ms.
local function dkjson_work()
  local dkjson = require "dkjson"
  local records = {}
  for i = 1, 200 do
    records[i] = { id = i, name = "record " .. i, tags = { "a", "b\n" }, score = i / 7, ok = i % 2 == 0 }
  end
  local document = cjson.encode(records)
  return function()
    for _ = 1, 4 do
      dkjson.encode((dkjson.decode(document)))
    end
  end
end

-- Returns how many times as long the work takes in a round of a profiler. A profiler of memory wraps the
-- allocator until it is closed, so each turn has a profiler of its own.
local function slowdown_of(mode)
  local work = dkjson_work()
  local ratios = {}
  for turn = 1, TURNS do
    local times = {}
    for i = turn, turn + 1 do
      local is_profiled = i % 2 == 0
      local profiler <close> = is_profiled and assert(perf.profiler({ mode = mode }))
      if profiler then
        profiler:start()
      end
      -- The first samples of a profile of memory are closer together, so they are not timed.
      work()
      work()
      local started_ns = core.now()
      work()
      times[is_profiled] = core.now() - started_ns
    end
    ratios[turn] = times[true] / times[false]
  end
  return quantile.median(ratios)
end

-- Returns the slowdown by a hook that only counts the calls of each function, which is the least that a
-- profiler with a call hook does.
local function call_hook_slowdown()
  local work = dkjson_work()
  local counts = {}
  local function count_call()
    local called = debug.getinfo(2, "f").func
    counts[called] = (counts[called] or 0) + 1
  end
  return (
    harness.interleave(function()
      debug.sethook(count_call, "c")
      work()
      debug.sethook()
    end, work, 11)
  )
end

local function cpu_figure()
  local slowdown = slowdown_of("cpu")
  return slowdown <= 1.05, ("%.3f×; a call hook: %.1f×"):format(slowdown, call_hook_slowdown())
end

local function memory_figure()
  local alloc = slowdown_of("alloc")
  local heap = slowdown_of("heap")
  return math.max(alloc, heap) <= 1.1, ("alloc %.3f×, heap %.3f×"):format(alloc, heap)
end

local function in_lua(ns)
  local deadline_ns = core.now() + ns
  repeat
    for _ = 1, 2000 do
    end
  until core.now() >= deadline_ns
end

local function in_coroutine(ns)
  while true do
    in_lua(ns)
    coroutine.yield()
  end
end

local function shares_figure()
  local resume = coroutine.wrap(in_coroutine)
  local profile = perf.profile(function()
    for _ = 1, 300 do
      in_lua(6e6)
      resume(3e6)
      probe.spin(1e6)
    end
  end)
  local of_coroutine = 100 * profiling.share(profile, "in_coroutine")
  local of_lua = 100 * profiling.share(profile, "in_lua") - of_coroutine
  local of_c = 100 * profiling.share(profile, "probe.spin")
  local worst = math.max(math.abs(of_lua - 60), math.abs(of_coroutine - 30), math.abs(of_c - 10))
  return worst <= 2, ("%.1f%%, %.1f%% and %.1f%%"):format(of_lua, of_coroutine, of_c)
end

local function leak(kept, i)
  kept[i] = { i, i, i }
end

local function litter(i)
  return { i, i, { i } }
end

local function leak_figure()
  local LEAKS = 1000000
  local kept = {}
  for i = 1, LEAKS do
    kept[i] = false
  end
  -- Garbage with a finalizer takes two collections.
  collectgarbage()
  collectgarbage()
  local before = collectgarbage("count")
  local profiler <close> = assert(perf.profiler({ mode = "heap" }))
  profiler:start()
  for i = 1, LEAKS do
    leak(kept, i)
    litter(i)
  end
  profiler:stop()
  collectgarbage()
  local leaked = (collectgarbage("count") - before) * 1024
  local found = profiling.named(profiler:finish(), "leak").total
  local miss = 100 * (found / leaked - 1)
  return math.abs(miss) <= 5 and #kept == LEAKS, ("%.1f MB, %+.1f%%"):format(found / 1e6, miss)
end

local function wait_figure()
  local waited_ns = 0
  local started_ns = core.now()
  local elapsed_ns
  local profile = perf.profile(function()
    for _ = 1, 300 do
      in_lua(7e6)
      local before_ns = core.now()
      probe.nap(3e6)
      waited_ns = waited_ns + core.now() - before_ns
    end
    elapsed_ns = core.now() - started_ns
  end, { mode = "wall" })
  local known = 100 * waited_ns / elapsed_ns
  local found = 100 * profiling.share(profile, "probe.nap")
  return math.abs(found - known) <= 3, ("%.1f%% for %.1f%%"):format(found, known)
end

local TURMOIL = [[
  local samples, unknown, seed = 0, 0, 0
  while samples < 1e6 do
    seed = seed + 1
    local options = { mode = ({ "cpu", "wall", "cpu", "heap" })[seed % 4 + 1] }
    options.rate = options.mode ~= "heap" and 10000 or nil
    local profile = require("luaperf").profile(require("spec.support.turmoil").run, options, 2, seed)
    if profile.unit == "ns" then
      samples = samples + profile.samples + profile.lost.samples
      for _, stack in ipairs(profile.stacks) do
        if profile.functions[stack.frames[1] + 1].kind == "unknown" then unknown = unknown + stack.samples end
      end
    end
  end
  io.write(("no crash in %d samples of time, of which %d are unknown"):format(samples, unknown))]]

local function turmoil_figure()
  local build = support.root .. "/build/asan"
  if not core.is_executable(build .. "/lua5.4") then
    return nil, "it needs `make test-sanitized` to have run"
  end
  local cpath = "LUA_CPATH_5_4=" .. build .. "/?.so;;"
  local output, message = subprocess.capture({ "env", cpath, build .. "/lua5.4", "-e", TURMOIL })
  return output ~= nil, output or message
end

return {
  { name = "profiler: slowdown of dkjson in the mode cpu", target = "at most 1.05×", measure = cpu_figure },
  {
    name = "profiler: slowdown of dkjson in the modes of memory",
    target = "at most 1.10×",
    measure = memory_figure,
  },
  {
    name = "profiler: shares of 60% in Lua, 30% in a coroutine and 10% in C",
    target = "each within 2 points",
    measure = shares_figure,
  },
  { name = "profiler: the size of a leak", target = "within 5%", measure = leak_figure },
  { name = "profiler: the share of a wait", target = "within 3 points", measure = wait_figure },
  { name = "sampling under the sanitizers", target = "no crash in a million", measure = turmoil_figure },
}
