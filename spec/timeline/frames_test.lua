-- Tests reading Chrome traces, summarising their frames, and finding the causes of slow ones.
local chrome = require "luaperf.timeline.chrome"
local core = require "luaperf.core"
local frames = require "luaperf.timeline.frames"
local lu = require "luaunit"
local timelines = require "luaperf.timeline"
local probe = require "probe"
local random = require "luaperf.util.random"
local report = require "luaperf.report.frames"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

-- The made-up traces count microseconds since 1970, which leaves a float few digits to spare.
local START_US = 1.7e15

local function summarize(json, options)
  local summary = frames.summarize(timelines.of_trace(chrome.parse(json)), options or {})
  return summary
end

-- Returns the events of 100 frames of 1 ms. Each has a zone "big" of 0.6 ms and a zone "small" of 0.1 ms.
-- `unusual` maps a frame's number to `extra_us`, which goes to its small zone, and to `counts` of its own.
-- With `paired`, a zone is a B and an E event rather than an X event.
local function hundred_frames(unusual, paired)
  local events = {}
  local function add_zone(name, start_us, duration_us, args)
    if paired then
      table.insert(events, { name = name, ph = "B", ts = start_us, pid = 1, tid = 2, args = args })
      table.insert(events, { ph = "E", ts = start_us + duration_us, pid = 1, tid = 2 })
    else
      local event = { name = name, ph = "X", ts = start_us, dur = duration_us, pid = 1, tid = 2, args = args }
      table.insert(events, event)
    end
  end

  local now_us = START_US
  for number = 1, 100 do
    local frame = unusual[number] or {}
    local extra_us = frame.extra_us or 0
    local usual_counts = {
      ["task-clock"] = (1000 + extra_us) * 1000,
      ["page-faults"] = 0,
      ["lua.collections"] = 0,
      ["lua.freed"] = 0,
      ["compiler-time"] = 0,
      note = '}]"{', -- The reader must not take this for the end of an event.
    }
    add_zone("frame", now_us, 1000 + extra_us, tables.merge(usual_counts, frame.counts or {}))
    add_zone("big", now_us + 100, 600)
    add_zone("small", now_us + 800, 100 + extra_us)
    now_us = now_us + 2000 + extra_us
  end
  return events
end

local function first(count, list)
  return { table.unpack(list, 1, count) }
end

function T.the_short_cut_for_plain_events_reads_what_the_library_does()
  local uniform = random.new(3)
  local function random_decimal(limit, decimals)
    return ("%." .. decimals .. "f"):format(uniform() * limit)
  end
  local names = { "frame", "é", 'a\\"b', "" }
  local template = '{"ph": "X","name":"%s","ts":%s,"dur":%s ,"pid":1,"tid":%d@}'
  local lines = {}
  for i = 1, 2000 do
    lines[i] =
      template:format(names[i % 4 + 1], random_decimal(1e9, i % 5), random_decimal(1e7, i % 4), i // 700)
  end
  local json = "[" .. table.concat(lines, ",\r\n") .. "]"
  -- An event with `args` is not plain, so it goes to the JSON library.
  local plain = json:gsub("@", "")
  local with_args = json:gsub("@", ',"args":{}')
  local summary = summarize(plain)
  lu.assertEquals(#summary.zones, #names)
  for _, total in ipairs(summary.zones) do
    lu.assertEquals(total.calls, 500)
  end
  lu.assertEquals(summary, summarize(with_args))
end

function T.a_flight_recorders_frames_keep_their_numbers()
  local tracer = tracing.start({ budget = 0.02 })
  for number = 1, 10 do
    trace.call("frame", probe.spin, number == 7 and 40000000 or 0)
  end
  lu.assertEquals(summarize(tracer:json()).worst[1].number, 7)
end

function T.every_form_of_a_trace_gives_the_same_summary()
  local unusual = { [40] = { extra_us = 9000 } }
  local array = core.json(hundred_frames(unusual))
  local paired = core.json(hundred_frames(unusual, true), true)

  local expected = summarize(array, { budget = 0.002 })
  lu.assertEquals(
    expected.percentiles_ns,
    { min = 1e6, p50 = 1e6, p90 = 1e6, p95 = 1e6, p99 = 1e6, max = 1e7 }
  )
  lu.assertEquals(expected.frames, 100)
  lu.assertEquals(expected.over_budget, 1)
  lu.assertEquals(expected.histogram[1].frames, 99)
  lu.assertEquals(expected.histogram[10].frames, 1)
  lu.assertEquals(
    expected.zones[2],
    { name = "frame", calls = 100, total_ns = 109e6, self_ns = 30e6, max_ns = 1e7 }
  )
  lu.assertEquals(#expected.worst, 1)
  local worst = expected.worst[1]
  lu.assertEquals(worst.number, 40)
  lu.assertEquals(worst.zone, "small")
  lu.assertEquals(worst.zone_ns, 9.1e6)
  lu.assertEquals(worst.zone_usual_ns, 1e5)

  local in_an_object = '{"a":[1],"traceEvents" : ' .. array .. ',"b":2}'
  local after_other_output = "starting\n" .. paired
  local with_crlf = paired:gsub("\n", "\r\n")
  for _, json in ipairs({ paired, in_an_object, after_other_output, with_crlf }) do
    lu.assertEquals(summarize(json, { budget = 0.002 }), expected)
  end
end

function T.a_trace_cut_off_anywhere_gives_what_it_has()
  local two_frames = first(12, hundred_frames({}, true))
  table.sort(two_frames, function(a, b)
    return a.ts < b.ts
  end)
  local json = core.json(two_frames)
  local frames_so_far = 0
  for length = 1, #json - 1 do
    local summary = summarize(json:sub(1, length))
    lu.assertStrContains(table.concat(summary.warnings), "cut off")
    support.assert_between(summary.frames, frames_so_far, 2)
    frames_so_far = summary.frames
  end
  lu.assertEquals(frames_so_far, 2)
end

function T.each_cause_is_told_from_its_evidence()
  local unusual = {
    [10] = { extra_us = 9000, counts = { ["task-clock"] = 1e6, ["context-switches"] = 2 } },
    [20] = { extra_us = 8000, counts = { ["lua.collections"] = 1, ["lua.freed"] = 9e6 } },
    [30] = { extra_us = 7000, counts = { ["page-faults"] = 5000 } },
    [40] = { extra_us = 6000, counts = { ["lua.collections"] = 1, ["lua.freed"] = 2e4, ["page-faults"] = 3 } },
    [50] = { extra_us = 5000, counts = { ["page-faults"] = "none" } },
  }
  -- These frames show that one small collection does not make a frame slow.
  for number = 61, 70 do
    unusual[number] = { counts = { ["lua.collections"] = 1 } }
  end
  local summary = summarize(core.json(hundred_frames(unusual)))
  local causes = {}
  for i, slow in ipairs(summary.worst) do
    causes[i] = slow.cause
  end
  lu.assertEquals(causes, { "off the CPU", "collector", "page faults", "own code", "unknown" })
  lu.assertStrContains(report.render(summary), "9.00 ms off the CPU (usually 0 ns)")
end

function T.the_compiler_is_blamed_only_for_much_of_the_extra_time()
  local summary = summarize(core.json(hundred_frames({
    [10] = { extra_us = 9000, counts = { ["compiler-time"] = 7e6, ["page-faults"] = 2000 } },
    [20] = { extra_us = 8000, counts = { ["compiler-time"] = 1e6 } },
  })))
  lu.assertEquals({ summary.worst[1].cause, summary.worst[2].cause }, { "compiler", "own code" })
  lu.assertStrContains(summary.worst[1].evidence, "7.00 ms in LuaJIT's compiler")
end

function T.a_frame_that_is_slow_throughout_is_not_blamed_on_one_zone()
  local events = hundred_frames({})
  -- Stretch the first frame and its two zones by half.
  for _, event in ipairs(first(3, events)) do
    event.ts = event.ts + (event.ts - START_US) / 2
    event.dur = event.dur * 1.5
  end
  events[1].args["task-clock"] = 1.5e6
  lu.assertEquals(summarize(core.json(events)).worst[1].cause, "all zones")
end

function T.recursion_is_counted_once_in_the_total()
  local json = core.json({
    { name = "f", ph = "X", ts = 0, dur = 10 },
    { name = "f", ph = "X", ts = 2, dur = 5 },
    { name = "f", ph = "X", ts = 10, dur = 1 },
  })
  local summary = summarize(json)
  lu.assertEquals(
    summary.zones,
    { { name = "f", calls = 3, total_ns = 11000, self_ns = 11000, max_ns = 10000 } }
  )
  lu.assertStrContains(summary.warnings[1], "no zone named 'frame'")
  lu.assertEquals(summarize(json, { frame = "f" }).frames, 2)
  lu.assertEquals(summarize(json, { frame = "f", level = 2 }).frames, 1)
end

function T.a_budget_comes_from_the_option_or_the_saved_view_or_the_tracer()
  local function budget_ns(view, options)
    local recorded = { frame = "frame", budget_ns = 500, view = view }
    local template = '{"traceEvents":%s,"metadata":{"luaperf":%s}}'
    return summarize(template:format(core.json(hundred_frames({})), core.json(recorded)), options).budget_ns
  end
  lu.assertEquals(budget_ns(nil), 500)
  lu.assertEquals(budget_ns({ frame = "frame", budget_ns = 700 }), 700)
  lu.assertEquals(budget_ns({ frame = "big", budget_ns = 700 }, { frame = "frame" }), 500)
  lu.assertNil(budget_ns({ frame = "frame", budget_ns = 0 }))
  lu.assertEquals(budget_ns({ frame = "frame", budget_ns = 0 }, { budget = 0.25 }), 250000000)
end

function T.the_metadata_may_come_before_the_events()
  local template =
    '{\n  "metadata": {"luaperf": {"frame": "frame", "budget_ns": 500}},\n  "traceEvents": %s\n}'
  lu.assertEquals(summarize(template:format(core.json(hundred_frames({})))).budget_ns, 500)
end

function T.any_damage_gives_a_summary_or_a_message()
  local uniform = random.new(15)
  local three_frames = first(9, hundred_frames({ [2] = { extra_us = 900 } }))
  local original = core.json({ traceEvents = three_frames }, true)
  local replacements =
    { "null", "-1", "1e999", '"x"', "[]", "{}", "true", '"', "\\", "}", "nan", '"E"', '"B"', '"M"' }
  local outcomes = {}
  for value_start, after_value in original:gmatch(": ()[^,{}]+()") do
    for _ = 1, 4 do
      local replacement = replacements[1 + math.floor(uniform() * #replacements)]
      local damaged = original:sub(1, value_start - 1) .. replacement .. original:sub(after_value)
      local succeeded, result = pcall(function()
        return report.render(summarize(damaged))
      end)
      -- A message for the user has no position in a Lua file. An error with one is a crash.
      lu.assertTrue(succeeded or not result:find("%.lua:%d"), result)
      outcomes[succeeded and "summary" or "message"] = true
    end
  end
  lu.assertEquals(outcomes, { summary = true, message = true })
end

return T
