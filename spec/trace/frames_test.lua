local chrome = require "luaperf.trace.chrome"
local cjson = require "cjson"
local core = require "luaperf.core"
local frames = require "luaperf.trace.frames"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local report = require "luaperf.report.frames"
local support = require "spec.support"
local tracing = require "spec.support.tracing"

local T = {}

local function summarize(json, options)
  return frames.summarize(chrome.parse(json), options or {})
end

-- 100 frames of 1 ms with a zone of 0.6 ms; `odd` gives some frames extra µs and counts.
local function events_of(odd, paired)
  local events, at = {}, 1.7e15
  local function add(name, from, length, args)
    events[#events + 1] = {
      name = name,
      ph = paired and "B" or "X",
      ts = from,
      dur = not paired and length or nil,
      pid = 1,
      tid = 2,
      args = args,
    }
    events[#events + 1] = paired and { ph = "E", ts = from + length, pid = 1, tid = 2 } or nil
  end
  for frame = 1, 100 do
    local extra, args = table.unpack(odd[frame] or { 0, {} })
    local counts = {
      ["task-clock"] = (1000 + extra) * 1000,
      ["page-faults"] = 0,
      ["lua.collections"] = 0,
      ["lua.freed"] = 0,
      note = '}]"{',
    }
    add("frame", at, 1000 + extra, require("luaperf.util.tables").merge(counts, args))
    add("big", at + 100, 600)
    add("small", at + 800, 100 + extra)
    at = at + 2000 + extra
  end
  return events
end

function T.the_short_cut_for_plain_events_reads_what_the_library_does()
  local draw, lines = random.new(3), {}
  for i = 1, 2000 do
    local ts, dur = ("%." .. i % 5 .. "f"):format(draw() * 1e9), ("%." .. i % 4 .. "f"):format(draw() * 1e7)
    local name = ({ "frame", "é", 'a\\"b', "" })[i % 4 + 1]
    lines[i] = ('{"ph": "X","name":"%s","ts":%s,"dur":%s ,"pid":1,"tid":%d@}'):format(name, ts, dur, i // 700)
  end
  local json = "[" .. table.concat(lines, ",\r\n") .. "]"
  lu.assertEquals(summarize((json:gsub("@", ""))), summarize((json:gsub("@", ',"args":{}'))))
end

function T.a_flight_recorders_frames_keep_their_numbers()
  local tracer, trace = tracing.start({ budget = 0.02 }), require "luaperf.trace"
  for number = 1, 10 do
    trace.call("frame", require("probe").spin, number == 7 and 40000000 or 0)
  end
  lu.assertEquals(summarize(tracer:json()).worst[1].number, 7)
  support.assert_refused(support.luaperf("frames x --budget 16"), "such as 16ms")
  support.write("idle.lua", "")
  lu.assertStrContains(support.luaperf("trace idle.lua").stderr, "has no events: add zones or use --calls")
end

function T.every_form_of_a_trace_gives_the_same_summary()
  local odd = { [40] = { 9000, {} } }
  local array, paired = core.json(events_of(odd)), core.json(events_of(odd, true), true)
  local expected = summarize(array, { budget = 0.002 })
  lu.assertEquals(
    expected.percentiles_ns,
    { min = 1e6, p50 = 1e6, p90 = 1e6, p95 = 1e6, p99 = 1e6, max = 1e7 }
  )
  lu.assertEquals(
    { expected.frames, expected.over_budget, expected.histogram[1].frames, expected.histogram[10].frames },
    { 100, 1, 99, 1 }
  )
  lu.assertEquals(
    expected.zones[2],
    { name = "frame", calls = 100, total_ns = 109e6, self_ns = 30e6, max_ns = 1e7 }
  )
  local worst = expected.worst[1]
  lu.assertEquals(
    { #expected.worst, worst.number, worst.zone, worst.zone_ns, worst.zone_usual_ns },
    { 1, 40, "small", 9.1e6, 1e5 }
  )
  for _, json in ipairs({
    paired,
    '{"a":[1],"traceEvents" : ' .. array .. ',"b":2}',
    "starting\n" .. paired,
    (paired:gsub("\n", "\r\n")),
  }) do
    lu.assertEquals(summarize(json, { budget = 0.002 }), expected)
  end
end

function T.a_trace_cut_off_anywhere_gives_what_it_has()
  local events = { table.unpack(events_of({}, true), 1, 12) }
  table.sort(events, function(a, b)
    return a.ts < b.ts
  end)
  local json, last = core.json(events), 0
  for length = 1, #json - 1 do
    local summary = summarize(json:sub(1, length))
    lu.assertStrContains(table.concat(summary.warnings), "cut off")
    support.assert_between(summary.frames, last, 2)
    last = summary.frames
  end
  lu.assertEquals(last, 2)
end

function T.each_cause_is_told_from_its_evidence()
  local odd = {
    [10] = { 9000, { ["task-clock"] = 1e6, ["context-switches"] = 2 } },
    [20] = { 8000, { ["lua.collections"] = 1, ["lua.freed"] = 9e6 } },
    [30] = { 7000, { ["page-faults"] = 5000 } },
    [40] = { 6000, { ["lua.collections"] = 1, ["lua.freed"] = 2e4, ["page-faults"] = 3 } },
    [50] = { 5000, { ["page-faults"] = "none" } },
  }
  for frame = 61, 70 do
    odd[frame] = { 0, { ["lua.collections"] = 1 } }
  end
  local causes, summary = {}, summarize(core.json(events_of(odd)))
  for i, slow in ipairs(summary.worst) do
    causes[i] = slow.cause
  end
  lu.assertEquals(causes, { "off the CPU", "collector", "page faults", "own code", "unknown" })
  lu.assertStrContains(report.render(summary), "9.00 ms off the CPU (usually 0 ns)")
end

function T.a_frame_that_is_slow_throughout_is_not_blamed_on_one_zone()
  local events = events_of({})
  for i = 1, 3 do
    events[i].ts, events[i].dur = events[i].ts + (events[i].ts - 1.7e15) / 2, events[i].dur * 1.5
  end
  events[1].args["task-clock"] = 1.5e6
  lu.assertEquals(summarize(core.json(events)).worst[1].cause, "all zones")
end

function T.recursion_is_counted_once_in_the_total()
  local json =
    '[{"name":"f","ph":"X","ts":0,"dur":10},{"name":"f","ph":"X","ts":2,"dur":5},{"name":"f","ph":"X","ts":10,"dur":1}]'
  local summary = summarize(json)
  lu.assertEquals(
    summary.zones,
    { { name = "f", calls = 3, total_ns = 11000, self_ns = 11000, max_ns = 10000 } }
  )
  lu.assertStrContains(summary.warnings[1], "no zone named 'frame'")
  lu.assertEquals(
    { summarize(json, { frame = "f" }).frames, summarize(json, { frame = "f", level = 2 }).frames },
    { 2, 1 }
  )
end

function T.any_damage_gives_a_summary_or_a_message()
  local uniform, original =
    random.new(15),
    core.json({ traceEvents = { table.unpack(events_of({ [2] = { 900, {} } }), 1, 9) } }, true)
  local values =
    { "null", "-1", "1e999", '"x"', "[]", "{}", "true", '"', "\\", "}", "nan", '"E"', '"B"', '"M"' }
  for at, after in original:gmatch(": ()[^,{}]+()") do
    for _ = 1, 4 do
      local valid, result = pcall(function()
        return report.render(
          summarize(
            original:sub(1, at - 1) .. values[1 + math.floor(uniform() * #values)] .. original:sub(after)
          )
        )
      end)
      lu.assertTrue(valid or not result:find("%.lua:%d"), result)
    end
  end
  support.write("t.json", "<html>")
  support.assert_refused(support.luaperf("frames t.json"), "t.json: not a Chrome trace")
end

local function traced(code, arguments)
  support.write("s.lua", "local trace, probe = require 'luaperf.trace', require 'probe'\n" .. code)
  local result = support.luaperf("trace s.lua -o t.json " .. (arguments or ""))
  result.zones = {}
  for _, event in ipairs(tracing.check_json(support.read("t.json")).traceEvents) do
    result.zones[event.name] = event.ph == "X" and (event.args or {}) or nil
  end
  return result
end

function T.the_hitch_in_the_example_game_is_found()
  lu.assertEquals(
    support.luaperf("trace " .. support.quote(support.root .. "/examples/tracing/game.lua")).status,
    0
  )
  local summary, found =
    cjson.decode(support.luaperf("frames trace.json --worst 50 --format json").stdout), nil
  for _, slow in ipairs(summary.worst) do
    found = slow.number == 150 and slow or found
  end
  lu.assertEquals({ summary.frames, found.zone }, { 300, "find path" })
  lu.assertStrContains(support.luaperf("frames trace.json").stdout, "the zone that grew")
end

function T.real_causes_are_recognised()
  traced([[
    local junk = {}
    for i = 1, 400000 do junk[i] = { i } end
    collectgarbage()
    local function drop() junk = nil; collectgarbage() end
    local hitches = { function() probe.nap(3e7) end, function() probe.touch(20000) end, drop }
    for frame = 1, 30 do trace.call("frame", hitches[frame] or os.clock) end]])
  local causes = {}
  for _, slow in ipairs(cjson.decode(support.luaperf("frames t.json --worst 30 --format json").stdout).worst) do
    causes[math.tointeger(slow.number)] = slow.cause
  end
  -- A busy machine may truly keep any frame off the CPU.
  for frame, cause in ipairs({ "off the CPU", "page faults", "collector" }) do
    lu.assertEquals(causes[frame] == "off the CPU" and cause or causes[frame], cause)
  end
  lu.assertEquals(causes[1], "off the CPU")
end

function T.the_trace_is_written_after_an_error_and_an_exit()
  local failed = traced("trace.enter('open'); print(arg[0], ...); error('boom')", "-- -x y")
  lu.assertEquals(
    { failed.status, failed.stdout, failed.zones },
    { 1, "s.lua\t-x\ty\n", { open = { unfinished = true } } }
  )
  lu.assertStrMatches(failed.stderr, "s%.lua:2: boom\n.*in main chunk\n")
  for _, exit in ipairs({ "os.exit(4)", "os.exit(4, true)" }) do
    local exited = traced("trace.enter('open'); " .. exit)
    lu.assertEquals({ exited.status, exited.zones }, { 4, { open = { unfinished = true } } })
  end
  support.assert_refused(support.luaperf("trace s.lua -o none/t.json"), "cannot write")
  support.assert_refused(support.luaperf("trace absent.lua"), "absent.lua")
end

function T.ctrl_c_writes_the_trace_even_from_a_pcall_in_a_coroutine()
  support.write(
    "s.lua",
    [[
    coroutine.wrap(function()
      require("luaperf.trace").enter("stuck"); print("ready")
      while true do pcall(function() while true do end end) end
    end)()]]
  )
  local job = support.start("exec " .. support.command .. " trace s.lua")
  support.eventually("the script", function()
    return job.stdout():find("ready")
  end)
  job.process:signal(2)
  lu.assertEquals(job.finish().status, 130)
  lu.assertEquals(tracing.check_json(support.read("trace.json")).traceEvents[3].name, "stuck")
end

function T.calls_become_zones_through_errors_tail_calls_and_coroutines()
  local result = traced(
    [[
    local function fails() error("x") end
    local function last() return 1 end
    local function tail() return last() end
    local function yields() coroutine.yield() end
    pcall(function() fails() end); tail()
    local co = coroutine.wrap(function() yields() end); co(); co()]],
    "--calls"
  )
  lu.assertEquals(result.zones, {
    ["main chunk (s.lua:0)"] = {},
    ["fails (s.lua:2)"] = { error = true },
    ["function (s.lua:6)"] = { error = true },
    ["tail (s.lua:4)"] = {},
    ["function (s.lua:3)"] = {},
    ["yields (s.lua:5)"] = {},
    ["function (s.lua:7)"] = {},
  })
end

return T
