-- Tests the bounds on a tracer's memory, and on names, arguments and depth.
local lu = require "luaunit"
local probe = require "probe"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local shape = tracing.shape
local start = tracing.start

local function nothing() end

local function resident_kb()
  return tonumber(require("luaperf.util.fs").read("/proc/self/status"):match("VmRSS:%s*(%d+)"))
end

function T.a_full_ring_keeps_the_newest_and_counts_the_rest()
  for _, capacity in ipairs({ 1, 100, 20000 }) do
    local tracer = start({ capacity = capacity })
    trace.enter("oldest")
    for i = 1, 50000 do
      trace.call(tostring(i), nothing)
    end
    trace.leave()
    local events = tracer:events()
    local dropped = 50001 - capacity
    lu.assertEquals(#events, capacity)
    lu.assertEquals(events[1].name, tostring(dropped))
    lu.assertEquals(tracer:dropped(), dropped)
    lu.assertEquals(tracing.check_json(tracer:json()).metadata.luaperf.dropped, dropped)
    tracer:clear()
    lu.assertEquals({ shape(tracer), tracer:dropped() }, { "", 0 })
  end
end

function T.a_million_names_neither_mix_up_nor_grow_memory()
  local tracer = start({ capacity = 5000 })
  local function record(from, to)
    for i = from, to do
      trace.enter("name " .. i)
      trace.leave()
    end
    collectgarbage()
    return resident_kb()
  end
  local before_kb = record(1, 200000)
  local after_kb = record(200001, 1000000)
  lu.assertTrue(after_kb < before_kb + 2000 or probe.sanitized)
  for i, event in ipairs(tracer:events()) do
    lu.assertEquals(event.name, "name " .. 995000 + i)
  end
end

function T.names_may_be_any_bytes()
  local tracer = start()
  local names = { "", "\0", 'a"\\\n', "\xff\xfe", "日本語", ("x"):rep(4096) }
  for _, name in ipairs(names) do
    trace.instant(name, name)
  end
  trace.instant(("y"):rep(100000))
  table.insert(names, ("y"):rep(4096))
  for i, event in ipairs(tracer:events()) do
    lu.assertEquals(event.name, names[i])
  end
  lu.assertEquals(tracing.check_json(tracer:json()).traceEvents[6].name, "\u{fffd}\u{fffd}")
end

function T.arguments_are_copied_and_bounded()
  local tracer = start()
  local cycle = { list = { 1, 2.5, true }, nan = 0 / 0, fn = print, [7] = "x" }
  cycle.self = cycle
  local wide = {}
  for i = 1, 100000 do
    wide[i] = wide
  end
  trace.instant("cycle", cycle)
  cycle.list = nil
  trace.instant("deep", { { { { { { 1 } } } } } })
  trace.instant("wide", { wide, ("x"):rep(1e6) })
  trace.counter("not a number", 0 / 0)
  local events = tracing.check_json(tracer:json()).traceEvents
  local null = require("cjson").null
  lu.assertEquals(
    events[3].args,
    { list = { 1, 2.5, true }, nan = null, fn = "function", ["7"] = "x", self = "table", truncated = true }
  )
  lu.assertEquals(tracer:events()[2].args, { { { { "table" } } }, truncated = true })
  lu.assertTrue(#tracer:json() < 5000)
  lu.assertTrue(events[5].args.truncated)
  lu.assertEquals(#events, 5)
  lu.assertEquals(tracer:dropped(), 1)
end

function T.zones_beyond_what_viewers_show_are_counted_as_dropped()
  local tracer = start()
  local function dive(depth)
    local _ <close> = trace.zone("deep")
    if depth > 1 then
      dive(depth - 1)
    end
  end
  dive(600)
  trace.instant("after")
  lu.assertEquals(shape(tracer), ("deep("):rep(499) .. "deep" .. (")"):rep(499) .. " after:I")
  lu.assertEquals(tracer:dropped(), 100)
end

function T.a_zone_allocates_nothing_in_lua()
  start({ capacity = 100 })
  local args = { n = 1 }
  local function record()
    for _ = 1, 5000 do
      local _ <close> = trace.zone("zone", "category", args)
      trace.enter("enter")
      trace.call("call", nothing)
      trace.leave()
    end
  end
  record()
  lu.assertEquals(probe.allocations(record), 0)
end

return T
