-- What a stream holds, and reading one.
local core = require "luaperf.core"
local despiker = require "spec.support.despiker"
local frames = require "luaperf.trace.frames"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local probe = require "probe"
local random = require "luaperf.util.random"
local stream = require "luaperf.trace.stream"
local support = require "spec.support"
local threads = require "threads"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local function sending(tracers, options)
  local sender = trace.sender(tracers, options)
  support.after(function()
    sender:close()
  end)
  assert(sender:start(nil, { output = support.path("out") }))
  return sender
end

local function sent(name, level)
  return despiker.read(support.read("out"), name, level)
end

local function shapes(name, level)
  local list = {}
  for i, thread in ipairs(sent(name, level)) do
    list[i] = despiker.shape(thread)
  end
  return table.concat(list, " | ")
end

local function frame(name)
  trace.call("frame", trace.call, name, os.clock)
end

local function enabled(options)
  local tracer = trace.new(options)
  support.after(function()
    tracer:close()
  end)
  tracer:enable()
  return tracer
end

local function from_hex(hex)
  return (hex:gsub("%s", ""):gsub("..", function(pair)
    return string.char(tonumber(pair, 16))
  end))
end

-- A checkpoint at 1000, "frame" from 1050, "a" from 1350 with n = 300, and both end at 11355.
local CHUNK = ("=I4s4"):pack(
  0,
  from_hex("00e8878080808080 80 21b2 03056672616d65 41ac82 030161 248502808084e082 03016e 4290ce 02")
)

function T.a_known_chunk_is_read_however_it_is_split()
  for size = 1, #CHUNK do
    local decoder = stream.decoder()
    for at = 1, #CHUNK, size do
      decoder:feed(CHUNK:sub(at, at + size - 1))
    end
    decoder:finish()
    local read = decoder:take()
    local outer, inner = table.unpack(read.tracks[1].zones)
    lu.assertEquals(
      { outer.name, outer.start_ns, outer.end_ns, outer.self_ns },
      { "frame", 105000, 1135500, 30000 }
    )
    lu.assertEquals({ inner.name, inner.start_ns, inner.level, inner.args }, { "a", 135000, 2, { n = 300 } })
    lu.assertEquals({ read.values, read.warnings }, { { { name = "n", time_ns = 135500, value = 300 } }, {} })
  end
end

function T.the_original_sample_reads_as_the_original_reader_has_it()
  local stem = os.getenv("DESPIKER_SAMPLE")
  lu.skipIf(not stem, "DESPIKER_SAMPLE names no stream (.bin) with its listing (.txt)")
  local bytes, expected, found, thread = fs.read(stem .. ".bin"), {}, {}, nil
  for line in io.lines(stem .. ".txt") do
    thread = line:match("^frame (thread=%d+)") or thread
    local name, time, value = line:match('^  variable "(.*)" t=(%d+) value=(.*)')
    expected[#expected + 1] = line:find("^  zone") and thread .. line
      or name and ("%s %s %g"):format(name, time, value)
  end
  local read = stream.parse(bytes)
  for i, track in ipairs(read.tracks) do
    for _, zone in ipairs(track.zones) do
      local line = 'thread=%d  zone "%s" level=%d start=%d duration=%d'
      found[#found + 1] =
        line:format(i - 1, zone.name, zone.level, zone.start_ns // 100, (zone.end_ns - zone.start_ns) // 100)
    end
  end
  for _, value in ipairs(read.values) do
    found[#found + 1] = ("%s %d %g"):format(value.name, value.time_ns // 100, value.value)
  end
  lu.assertEquals({ #expected, read.warnings, #despiker.read(bytes)[2].frames }, { 24, {}, 3 })
  lu.assertItemsEquals(found, expected)
end

function T.a_fault_is_named_by_its_offset_and_what_came_before_is_kept()
  local checkpoint = "00 ff ff 80 80 80 80 80 80"
  for payload, words in pairs({
    [checkpoint .. "1f"] = "offset 64: there is no kind of event 31",
    [checkpoint .. "02"] = "offset 64: a zone ends that never began",
    [checkpoint .. "21 05"] = "offset 64: the time is not valid",
    [checkpoint .. "01 04 09 8080808080"] = "offset 65: a variable is not valid",
    [checkpoint .. "01 03 09 61"] = "offset 65: an event runs past the end of its chunk",
    [checkpoint .. ("01"):rep(641)] = "offset 704: zones are more than 640 deep",
    ["21 81"] = "offset 55: the time goes backwards",
  }) do
    local read = stream.parse(CHUNK .. ("=I4s4"):pack(0, from_hex(payload)) .. CHUNK)
    lu.assertEquals(read.warnings, { "the stream is corrupt at " .. words .. "; this is what came before" })
    lu.assertEquals(read.tracks[1].zones[2].end_ns, 1135500)
  end
  local cut = stream.parse(CHUNK:sub(1, 35))
  lu.assertStrContains(cut.warnings[1], "cut off at offset 35")
  lu.assertEquals(cut.tracks[1].zones[1].args, { unfinished = true })
  local skipping = stream.parse(("=I4s4I4s4"):pack(1024, "junk", 5, "") .. CHUNK)
  lu.assertEquals({ #skipping.tracks, #skipping.tracks[1].zones }, { 1, 2 })
end

function T.zones_and_counters_make_the_round_trip()
  local tracer = tracing.start({ counters = "task-clock" })
  local values = { zero = 0, negative = -2, large = 0xffffffff, half = 59.5, beyond = 1 << 40 }
  trace.counter("early", 7)
  for _ = 1, 3 do
    local _ <close> = trace.zone("frame")
    for name, value in pairs(values) do
      trace.counter(name, value)
    end
    trace.call("spin", probe.spin, 50000)
  end
  assert(tracer:write(support.path("out.despiker")))
  local bytes, events = support.read("out.despiker"), tracer:events()
  local theirs, ours, i = despiker.read(bytes)[1], stream.parse(bytes).tracks[1].zones, 0
  for _, event in ipairs(events) do
    if event.phase == "X" then
      i = i + 1
      lu.assertEquals({ ours[i].name, ours[i].start_ns }, { event.name, theirs.zones[i].start * 100 })
      lu.assertAlmostEquals(ours[i].end_ns - ours[i].start_ns, event.duration, 250)
      lu.assertAlmostEquals(ours[i].start_ns - ours[1].start_ns, event.time - events[2].time, 250)
    end
  end
  values.early, values["task-clock"] = 7, events[2].args["task-clock"]
  lu.assertEquals({ i, theirs[1].variables, ours[1].args }, { 6, values, values })
  lu.assertStrContains(support.luaperf("frames out.despiker").stdout, "spin")
end

function T.any_name_becomes_one_that_the_format_allows()
  local sender = sending(tracing.start())
  for _, name in ipairs({ "", "a\0b", "four\0", "\0 and eight", ("é"):rep(200), "\xff" }) do
    trace.call(name, os.clock)
  end
  sender:update()
  lu.assertEquals(shapes(), "(unnamed) a?b four? ? and eight " .. ("é"):rep(127) .. " \xff")
end

function T.each_update_sends_the_whole_frames_that_are_new()
  local tracer = tracing.start()
  frame("old")
  local sender = sending({ tracer })
  trace.enter("main")
  trace.enter("frame")
  lu.assertTrue(sender:update())
  lu.assertEquals(shapes(), "frame(old) main")
  local size = #support.read("out")
  trace.call("a", sender.update, sender)
  lu.assertEquals(#support.read("out"), size)
  trace.leave()
  sender:update()
  frame("cleared")
  tracer:clear()
  trace.enter("frame")
  trace.call("lost", tracer.clear, tracer)
  trace.leave()
  frame("b")
  trace.enter("frame")
  sender:reset()
  lu.assertEquals(
    { shapes(), sent()[1].open, sender:dropped() },
    { "frame(old) main(frame(a) frame(b))", {}, 1 }
  )
end

function T.after_the_ring_wrapped_frames_are_whole_and_at_their_level()
  local sender = sending(tracing.start({ capacity = 1000 }), { frame = { name = "frame", level = 2 } })
  trace.enter("main")
  for round = 1, 3 do
    trace.enter("frame")
    sender:update()
    trace.leave()
    for _ = 1, 30000 do
      frame("a")
    end
    sender:update()
    support.assert_between(#sent("frame", 2)[1].frames, 499 * round, 501 * round)
  end
  for _, zone in ipairs(sent()[1].frames) do
    lu.assertEquals({ zone.level, despiker.shape(zone) }, { 2, "a" })
  end
end

function T.coroutines_are_on_their_thread()
  local sender = sending(tracing.start())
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
  lu.assertEquals(shapes(), ("frame(ai(walk(step)) abandoned) "):rep(2) .. "frame(c zone(b))")
end

function T.a_frame_may_yield_and_one_that_is_abandoned_stops_nothing()
  local sender = sending(tracing.start())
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
  trace.call("frame", frame, "a")
  sender:close()
  local frames_sent = sent()[1].frames
  lu.assertEquals(
    { #frames_sent, sender:dropped(), despiker.shape(table.remove(frames_sent)) },
    { 5, 2, "(inner frame)(a)" }
  )
  for _, zone in ipairs(frames_sent) do
    lu.assertTrue(zone.finish - zone.start >= 1990)
  end
end

function T.every_thread_has_every_frame()
  local main, worker, late, framed = tracing.start(), enabled(), enabled(), enabled()
  local sender = sending({ main, worker, late, framed })
  worker:enter("job")
  for round = 1, 4 do
    trace.call("frame", function()
      probe.spin(1000)
      local _ = round == 3 and late:call("load", os.clock)
        or round < 3 and framed:call("frame", probe.spin, 1000)
      probe.spin(1000)
    end)
    sender:update()
    for _, thread in ipairs(sent()) do
      support.assert_between(#thread.frames, math.max(round - 1, 1), round)
    end
  end
  sender:close()
  local all = sent()
  lu.assertEquals({ #all, despiker.shape(all[2].frames) }, { 4, ("frame(job) "):rep(4):sub(1, -2) })
  lu.assertEquals(
    { despiker.shape(all[3]), despiker.shape(all[4]) },
    { "frame frame frame frame", "frame frame frame(load) frame" }
  )
  for i, zone in ipairs(all[1].frames) do
    for t = 2, 4 do
      lu.assertTrue(all[t].frames[i].start >= zone.start and all[t].frames[i].finish <= zone.finish)
    end
  end
end

function T.a_long_run_stays_within_despikers_chunks()
  local sender = sending(tracing.start({ capacity = 100 }))
  for _ = 1, 220000 do
    trace.call("frame", sender.update, sender)
  end
  sender:close()
  local thread = sent()[1]
  lu.assertEquals(#thread.frames, 220000)
  support.assert_between(thread.chunks, 108000, 125000)
end

function T.any_sequence_of_calls_keeps_to_the_rules()
  for seed = 1, 150 do
    local draw, level = random.new(seed), seed % 3 > 0 and seed % 3 or nil
    local a <close> = trace.new({ capacity = 200, budget = seed % 7 == 0 and 2e-6 or nil })
    local b <close> = trace.new()
    local name = seed % 5 > 0 and "frame" or not level and "frame"
    local sender <close> = trace.sender(
      { a, b },
      { frame = { name = name or nil, level = level }, output = support.path("out") }
    )
    local routines, actions = {}, {}
    local function pick(list)
      return list[1 + math.floor(draw() * #list)]
    end
    local function act(count)
      for _ = 1, count do
        pick(actions)(pick({ a, a, b }))
      end
    end
    local function leave(tracer)
      tracer:leave()
    end
    -- stylua: ignore
    actions = {
      function(tracer) tracer:enter(pick({ "frame", "x", "y" })) end,
      function(tracer) tracer:call(pick({ "frame", "z" }), act, pick({ 0, 1, 3 })) end,
      leave, leave,
      function(tracer) tracer:counter("n", 1) end,
      function() assert(sender:update()) end,
      function(tracer) tracer[pick({ "clear", "disable", "enable", "enable", "enable" })](tracer) end,
      function() return coroutine.isyieldable() and coroutine.yield() end,
      function()
        local slot = pick({ 1, 2, 3 })
        local alive = routines[slot] and coroutine.resume(routines[slot])
        routines[slot] = alive and routines[slot] or coroutine.create(function() act(12) end)
      end,
    }
    a:enable()
    b:enable()
    assert(sender:start())
    act(400)
    sender:close()
    local all = sent(name, level)
    for _, thread in ipairs(all) do
      lu.assertEquals({ thread.open, #thread.frames }, { {}, #all[1].frames }, "seed " .. seed)
    end
    lu.assertEquals(stream.parse(support.read("out")).warnings, {})
  end
end

function T.a_damaged_stream_never_raises()
  local tracer, draw = tracing.start(), random.new(1)
  for i = 1, 20 do
    trace.call("frame", trace.call, "a", trace.counter, "n", i / 2)
  end
  assert(tracer:write(support.path("out.despiker")))
  local bytes = support.read("out.despiker"):rep(2)
  for _ = 1, 1500 do
    local at, size = 1 + math.floor(draw() * #bytes), math.floor(draw() * 3)
    local damaged = bytes:sub(1, at - 1) .. string.char(math.floor(draw() * 256)) .. bytes:sub(at + size)
    local read = stream.parse(damaged)
    lu.assertIsString(core.json(frames.summarize(read, {})))
  end
end

return T
