-- Tests what a sender puts in a stream. It uses the strict reader in spec/support/despiker.lua.
local despiker = require "spec.support.despiker"
local lu = require "luaunit"
local probe = require "probe"
local random = require "luaperf.util.random"
local support = require "spec.support"
local threads = require "threads"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

-- Starts a sender that writes to the file "out", and is closed when the test ends.
local function start_sender(tracers, options)
  local sender = trace.sender(tracers, options)
  support.after(function()
    sender:close()
  end)
  assert(sender:start(nil, { output = support.path("out") }))
  return sender
end

-- Returns the threads that have been sent so far. The name and the level say which zones are frames.
local function sent_threads(name, level)
  return despiker.read(support.read("out"), name, level)
end

-- Describes how the zones that have been sent nest, with a bar between threads.
local function sent_shapes()
  local list = {}
  for i, thread in ipairs(sent_threads()) do
    list[i] = despiker.shape(thread)
  end
  return table.concat(list, " | ")
end

-- Records a frame with one zone inside it.
local function record_frame(name)
  trace.call("frame", trace.call, name, os.clock)
end

-- Returns a tracer that is enabled but not installed, and is closed when the test ends.
local function enabled_tracer()
  local tracer = trace.new()
  support.after(function()
    tracer:close()
  end)
  tracer:enable()
  return tracer
end

function T.any_name_becomes_one_that_the_format_allows()
  local sender = start_sender(tracing.start())
  for _, name in ipairs({ "", "a\0b", "four\0", "\0 and eight", ("é"):rep(200), "\xff" }) do
    trace.call(name, os.clock)
  end
  sender:update()
  lu.assertEquals(sent_shapes(), "(unnamed) a?b four? ? and eight " .. ("é"):rep(127) .. " \xff")
end

function T.each_update_sends_the_whole_frames_that_are_new()
  local tracer = tracing.start()
  record_frame("old")
  local sender = start_sender({ tracer })
  trace.enter("main")
  trace.enter("frame")
  lu.assertTrue(sender:update())
  lu.assertEquals(sent_shapes(), "frame(old) main")

  -- An update inside a frame sends nothing of that frame.
  local size = #support.read("out")
  trace.call("a", sender.update, sender)
  lu.assertEquals(#support.read("out"), size)
  trace.leave()
  sender:update()

  -- A frame that is cleared is not sent. One that loses its start to a clear counts as dropped.
  record_frame("cleared")
  tracer:clear()
  trace.enter("frame")
  trace.call("lost", tracer.clear, tracer)
  trace.leave()
  record_frame("b")
  trace.enter("frame")
  sender:reset()
  lu.assertEquals(sent_shapes(), "frame(old) main(frame(a) frame(b))")
  lu.assertEquals(sent_threads()[1].open, {})
  lu.assertEquals(sender:dropped(), 1)
end

function T.after_the_ring_wrapped_frames_are_whole_and_at_their_level()
  local sender = start_sender(tracing.start({ capacity = 1000 }), { frame = { name = "frame", level = 2 } })
  trace.enter("main")
  for round = 1, 3 do
    trace.enter("frame")
    sender:update()
    trace.leave()
    for _ = 1, 30000 do
      record_frame("a")
    end
    sender:update()
    support.assert_between(#sent_threads("frame", 2)[1].frames, 499 * round, 501 * round)
  end
  for _, zone in ipairs(sent_threads()[1].frames) do
    lu.assertEquals(zone.level, 2)
    lu.assertEquals(despiker.shape(zone), "a")
  end
end

function T.coroutines_are_on_their_thread()
  local sender = start_sender(tracing.start())
  local walker = coroutine.wrap(function()
    trace.call("walk", function()
      trace.call("step", os.clock)
      coroutine.yield()
      trace.call("step", os.clock)
    end)
  end)
  for _ = 1, 2 do
    trace.enter("frame")
    trace.call("ai", walker)
    coroutine.wrap(trace.call)("abandoned", coroutine.yield)
    trace.leave()
    sender:update()
  end
  coroutine.wrap(trace.call)("frame", threads.record_from_c, function()
    coroutine.wrap(trace.call)("b", os.clock)
  end)
  sender:update()
  lu.assertEquals(sent_shapes(), ("frame(ai(walk(step)) abandoned) "):rep(2) .. "frame(c zone(b))")
end

function T.a_frame_may_yield_and_one_that_is_abandoned_stops_nothing()
  local sender = start_sender(tracing.start())
  -- The frame of round 2 fails, and that of round 4 is never resumed.
  for round = 1, 6 do
    local routine = coroutine.create(trace.call)
    trace.call("resume", coroutine.resume, routine, "frame", function()
      probe.spin(100000)
      assert(round ~= 2)
      coroutine.yield()
      probe.spin(100000)
    end)
    trace.call("resume", round == 4 and os.clock or coroutine.resume, routine)
    sender:update()
  end
  trace.call("frame", record_frame, "a")
  sender:close()
  local frames_sent = sent_threads()[1].frames
  lu.assertEquals(#frames_sent, 5)
  lu.assertEquals(sender:dropped(), 2)
  local nested_frame = table.remove(frames_sent)
  lu.assertEquals(despiker.shape(nested_frame), "(inner frame)(a)")
  -- Each of the others must cover both of its spins, of 1000 ticks each.
  for _, zone in ipairs(frames_sent) do
    lu.assertTrue(zone.finish - zone.start >= 1990)
  end
end

function T.every_thread_has_every_frame()
  local main = tracing.start()
  local worker = enabled_tracer() -- It has one zone that lasts through all the frames.
  local late = enabled_tracer() -- It records nothing before the third frame.
  local framed = enabled_tracer() -- It has frames of its own, but only two.
  local sender = start_sender({ main, worker, late, framed })
  worker:enter("job")
  for round = 1, 4 do
    trace.call("frame", function()
      probe.spin(1000)
      if round < 3 then
        framed:call("frame", probe.spin, 1000)
      elseif round == 3 then
        late:call("load", os.clock)
      end
      probe.spin(1000)
    end)
    sender:update()
    for _, thread in ipairs(sent_threads()) do
      support.assert_between(#thread.frames, math.max(round - 1, 1), round)
    end
  end
  sender:close()
  local all = sent_threads()
  -- The threads are in the order in which they first sent something.
  lu.assertEquals(#all, 4)
  lu.assertEquals(despiker.shape(all[2].frames), "frame(job) frame(job) frame(job) frame(job)")
  lu.assertEquals(despiker.shape(all[3]), "frame frame frame frame")
  lu.assertEquals(despiker.shape(all[4]), "frame frame frame(load) frame")
  for i, main_frame in ipairs(all[1].frames) do
    for thread = 2, 4 do
      local frame = all[thread].frames[i]
      lu.assertTrue(frame.start >= main_frame.start)
      lu.assertTrue(frame.finish <= main_frame.finish)
    end
  end
end

function T.a_long_run_stays_within_despikers_chunks()
  local sender = start_sender(tracing.start({ capacity = 100 }))
  for _ = 1, 220000 do
    trace.call("frame", sender.update, sender)
  end
  sender:close()
  local thread = sent_threads()[1]
  lu.assertEquals(#thread.frames, 220000)
  support.assert_between(thread.chunks, 108000, 125000)
end

-- Makes 400 random calls on two tracers and their sender, some of them in coroutines that yield at random.
local function make_random_calls(seed, first, second, sender)
  local uniform = random.new(seed)
  local function pick(list)
    return list[1 + math.floor(uniform() * #list)]
  end

  local actions
  local function act(count)
    for _ = 1, count do
      local action = pick(actions)
      action(pick({ first, first, second }))
    end
  end

  local function enter(tracer)
    tracer:enter(pick({ "frame", "x", "y" }))
  end
  local function call(tracer)
    tracer:call(pick({ "frame", "z" }), act, pick({ 0, 1, 3 }))
  end
  local function leave(tracer)
    tracer:leave()
  end
  local function set_counter(tracer)
    tracer:counter("n", 1)
  end
  local function update()
    assert(sender:update())
  end
  local function control(tracer)
    local method = pick({ "clear", "disable", "enable", "enable", "enable" })
    tracer[method](tracer)
  end
  local function yield()
    if coroutine.isyieldable() then
      coroutine.yield()
    end
  end
  local routines = {}
  local function resume_or_create()
    local slot = pick({ 1, 2, 3 })
    if routines[slot] then
      local resumed = coroutine.resume(routines[slot])
      if resumed then
        return
      end
    end
    routines[slot] = coroutine.create(function()
      act(12)
    end)
  end

  actions = { enter, call, leave, leave, set_counter, update, control, yield, resume_or_create }
  act(400)
end

function T.any_sequence_of_calls_keeps_to_the_rules()
  for seed = 1, 150 do
    -- Frames are known by their name, by their level, or by both. Some runs have a flight recorder.
    local level = seed % 3 > 0 and seed % 3 or nil
    local any_name = level and seed % 5 == 0
    local budget = seed % 7 == 0 and 2e-6 or nil
    local frame = { name = "frame", level = level }
    if any_name then
      frame.name = nil
    end

    local first <close> = trace.new({ capacity = 200, budget = budget })
    local second <close> = trace.new()
    local sender <close> = trace.sender({ first, second }, { frame = frame, output = support.path("out") })
    first:enable()
    second:enable()
    assert(sender:start())
    make_random_calls(seed, first, second, sender)
    sender:close()

    local all = sent_threads(frame.name or false, level)
    for _, thread in ipairs(all) do
      lu.assertEquals(thread.open, {}, "seed " .. seed)
      lu.assertEquals(#thread.frames, #all[1].frames, "seed " .. seed)
    end
    lu.assertEquals(tracing.decode_stream(support.read("out")).warnings, {})
  end
end

return T
