-- Tests decoding a stream, whole or damaged. stream_contents_test.lua tests what a sender puts in one.
local core = require "luaperf.core"
local despiker = require "spec.support.despiker"
local frames = require "luaperf.timeline.frames"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local timelines = require "luaperf.timeline"
local probe = require "probe"
local random = require "luaperf.util.random"
local stream = require "luaperf.timeline.stream"
local support = require "spec.support"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

-- Returns a chunk of thread 0 whose events are given in hexadecimal.
local function chunk_of(hex)
  local digits = hex:gsub("%s", "")
  local events = digits:gsub("..", function(pair)
    return string.char(tonumber(pair, 16))
  end)
  return ("=I4s4"):pack(0, events)
end

local CHUNK = chunk_of(table.concat({
  "00 e887808080808080", -- A checkpoint sets the time to 1000 ticks.
  "21b2 03056672616d65", -- The zone "frame" starts at 1050.
  "41ac82 030161", -- The zone "a" starts at 1350.
  "2485 02 808084e082 03016e", -- The variable "n" becomes 300 at 1355.
  "4290ce 02", -- Both zones end at 11355.
}))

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
    lu.assertEquals(read.values, { { name = "n", time_ns = 135500, value = 300 } })
    lu.assertEquals(read.warnings, {})
  end
end

-- Returns a line for each zone and each variable in the listing that Despiker's own reader made.
local function lines_of_listing(path)
  local lines = {}
  local thread = nil
  for line in io.lines(path) do
    thread = line:match("^frame (thread=%d+)") or thread
    local name, ticks, value = line:match('^  variable "(.*)" t=(%d+) value=(.*)')
    if line:find("^  zone") then
      table.insert(lines, thread .. line)
    elseif name then
      table.insert(lines, ("%s %s %g"):format(name, ticks, value))
    end
  end
  return lines
end

-- Returns the same lines for a trace.
local function lines_of_trace(read)
  local lines = {}
  local zone_line = 'thread=%d  zone "%s" level=%d start=%d duration=%d'
  for i, track in ipairs(read.tracks) do
    for _, zone in ipairs(track.zones) do
      local duration_ticks = (zone.end_ns - zone.start_ns) // 100
      table.insert(
        lines,
        zone_line:format(i - 1, zone.name, zone.level, zone.start_ns // 100, duration_ticks)
      )
    end
  end
  for _, value in ipairs(read.values) do
    table.insert(lines, ("%s %d %g"):format(value.name, value.time_ns // 100, value.value))
  end
  return lines
end

function T.the_original_sample_reads_as_the_original_reader_has_it()
  local stem = os.getenv("DESPIKER_SAMPLE")
  lu.skipIf(not stem, "DESPIKER_SAMPLE names no stream (.bin) with its listing (.txt)")
  local bytes = fs.read(stem .. ".bin")
  local expected = lines_of_listing(stem .. ".txt")
  local read = tracing.decode_stream(bytes)
  lu.assertEquals(#expected, 24)
  lu.assertEquals(read.warnings, {})
  lu.assertEquals(#despiker.read(bytes)[2].frames, 3)
  lu.assertItemsEquals(lines_of_trace(read), expected)
end

function T.a_problem_is_named_by_its_offset_and_what_came_before_is_kept()
  local checkpoint = "00 ff ff 80 80 80 80 80 80"
  for hex, words in pairs({
    [checkpoint .. "1f"] = "offset 64: there is no kind of event 31",
    [checkpoint .. "02"] = "offset 64: a zone ends that never began",
    [checkpoint .. "21 05"] = "offset 64: the time is not valid",
    [checkpoint .. "01 04 09 8080808080"] = "offset 65: a variable is not valid",
    [checkpoint .. "01 03 09 61"] = "offset 65: an event runs past the end of its chunk",
    [checkpoint .. ("01"):rep(641)] = "offset 704: zones are more than 640 deep",
    ["21 81"] = "offset 55: the time goes backwards",
  }) do
    local read = tracing.decode_stream(CHUNK .. chunk_of(hex) .. CHUNK)
    lu.assertEquals(read.warnings, { "the stream is corrupt at " .. words .. "; this is what came before" })
    lu.assertEquals(read.tracks[1].zones[2].end_ns, 1135500)
  end

  local cut = tracing.decode_stream(CHUNK:sub(1, 35))
  lu.assertStrContains(cut.warnings[1], "cut off at offset 35")
  lu.assertEquals(cut.tracks[1].zones[1].args, { unfinished = true })

  -- A chunk of thread 1024 and an empty chunk make no track.
  local skipping = tracing.decode_stream(("=I4s4I4s4"):pack(1024, "junk", 5, "") .. CHUNK)
  lu.assertEquals(#skipping.tracks, 1)
  lu.assertEquals(#skipping.tracks[1].zones, 2)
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

  local recorded = {}
  for _, event in ipairs(tracer:events()) do
    if event.phase == "X" then
      table.insert(recorded, event)
    end
  end
  local bytes = support.read("out.despiker")
  local decoded = tracing.decode_stream(bytes).tracks[1].zones
  local reference = despiker.read(bytes)[1]
  lu.assertEquals(#recorded, 6)
  for i, event in ipairs(recorded) do
    local zone = decoded[i]
    lu.assertEquals(zone.name, event.name)
    lu.assertEquals(zone.start_ns, reference.zones[i].start * 100)
    lu.assertAlmostEquals(zone.end_ns - zone.start_ns, event.duration, 250)
    lu.assertAlmostEquals(zone.start_ns - decoded[1].start_ns, event.time - recorded[1].time, 250)
  end

  -- The first frame also has its own count, and the counter that was set before any zone.
  values["task-clock"] = recorded[1].args["task-clock"]
  values.early = 7
  lu.assertEquals(reference[1].variables, values)
  lu.assertEquals(decoded[1].args, values)
  lu.assertStrContains(support.luaperf("frames out.despiker").stdout, "spin")
end

function T.a_long_stream_that_is_read_in_pieces_gives_the_summary_of_the_whole()
  local tracer = tracing.start()
  local uniform = random.new(1)
  trace.enter("program")
  for _ = 1, 40 do
    trace.enter("frame")
    -- Some frames are larger than a piece.
    for i = 1, math.floor(uniform() ^ 4 * 9000) do
      trace.call("zone " .. i % 7, trace.call, "leaf", type, i)
    end
    trace.leave()
  end
  trace.leave()
  assert(tracer:write(support.path("out.despiker")))
  local bytes = support.read("out.despiker")
  lu.assertTrue(#bytes > 500000)
  for _, cut in ipairs({ #bytes, #bytes - 30001 }) do
    local in_pieces = timelines.of_bytes(bytes:sub(1, cut), "out", {})
    local whole = timelines.of_trace(tracing.decode_stream(bytes:sub(1, cut)))
    for _, options in ipairs({ {}, { frame = "zone 3" }, { frame = "NULL" } }) do
      lu.assertEquals(frames.summarize(in_pieces, options), frames.summarize(whole, options))
    end
  end
end

function T.a_damaged_stream_never_raises()
  local tracer = tracing.start()
  for i = 1, 20 do
    trace.call("frame", trace.call, "a", trace.counter, "n", i / 2)
  end
  assert(tracer:write(support.path("out.despiker")))
  local bytes = support.read("out.despiker"):rep(2)

  local uniform = random.new(1)
  for _ = 1, 1500 do
    -- One random byte takes the place of none, one or two.
    local at = 1 + math.floor(uniform() * #bytes)
    local removed = math.floor(uniform() * 3)
    local inserted = string.char(math.floor(uniform() * 256))
    local damaged = bytes:sub(1, at - 1) .. inserted .. bytes:sub(at + removed)
    local summary = frames.summarize(timelines.of_bytes(damaged, "a.despiker", {}), {})
    lu.assertIsString(core.json(summary))
  end
end

return T
