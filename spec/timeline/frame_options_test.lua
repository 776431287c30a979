-- Tests a tracer's options for frames: counters, and a budget.
local lu = require "luaunit"
local probe = require "probe"
local support = require "spec.support"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local shape = tracing.shape
local start = tracing.start

local function nothing() end

function T.counters_go_on_frames_and_chosen_zones_and_leave_nothing_behind()
  local names =
    "task-clock,page-faults,context-switches,lua.bytes,lua.collections,minor-faults,lua.instructions"
  local _, _, restored = probe.allocations(function()
    local tracer <close> =
      trace.new({ counters = names, zones = { "chosen" }, frame = { name = "tick", level = 1 } })
    tracer:enable()
    tracer:call("tick", function()
      tracer:call("chosen", probe.touch, 300)
      tracer:call("tick", string.rep, "x", 100000)
      collectgarbage()
      probe.nap(5e6)
    end)
    local frame, chosen, inner = table.unpack(tracer:events())
    support.assert_faults(chosen.args["page-faults"], 300)
    lu.assertTrue(frame.args["task-clock"] < frame.duration - 4e6)
    lu.assertTrue(frame.args["context-switches"] >= 1)
    lu.assertTrue(frame.args["lua.bytes"] >= 100000)
    lu.assertTrue(frame.args["lua.freed"] >= 100000)
    lu.assertTrue(frame.args["lua.collections"] >= 1)
    lu.assertEquals(chosen.args["lua.bytes"], 0)
    lu.assertNil(inner.args)
    if not tracer:missing()["minor-faults"] then
      local minor_faults = chosen.args["minor-faults"] or chosen.args["minor-faults:u"]
      lu.assertTrue(minor_faults >= 300)
    end
    lu.assertStrContains(tracer:missing()["lua.instructions"], "perf.stat")
  end)
  lu.assertTrue(restored)
end

function T.a_tracer_with_a_budget_keeps_only_the_frames_over_it()
  local tracer = start({ budget = 0.25, capacity = 10 })
  local helper = coroutine.wrap(function()
    while true do
      trace.call("helper", coroutine.yield)
    end
  end)
  for frame = 1, 20000 do
    local _ <close> = trace.zone("frame", { number = frame })
    trace.call("work", frame == 7 and probe.nap or nothing, 0.26e9)
    helper()
    if frame == 9 then
      -- This quick frame fills several blocks, and must not push the slow one out.
      for _ = 1, 9000 do
        trace.instant("crowd")
      end
    end
  end
  lu.assertEquals(shape(tracer), "frame(work) | helper!unfinished")
  lu.assertEquals(tracer:events()[1].args.number, 7)
  lu.assertEquals(tracer:dropped(), 0)
  lu.assertEquals(tracing.check_json(tracer:json()).metadata.luaperf.frames_within_budget, 19999)
end

return T
