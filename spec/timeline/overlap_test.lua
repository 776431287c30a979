-- Tests the summary of traces whose events overlap without nesting, as other programs write them.
local chrome = require "luaperf.timeline.chrome"
local core = require "luaperf.core"
local frames = require "luaperf.timeline.frames"
local lu = require "luaunit"
local timelines = require "luaperf.timeline"
local random = require "luaperf.util.random"
local support = require "spec.support"

local T = {}

local function zone(name, start_us, duration_us, tid)
  return { name = name, ph = "X", ts = start_us, dur = duration_us, pid = 1, tid = tid or 1 }
end

local function summarize(events, options)
  local threads
  local trace = timelines.of_trace(chrome.parse(core.json(events)), function(_, nested_threads)
    threads = nested_threads
  end)
  local _, found = frames.summarize_frames(trace, options or {})
  return frames.summarize(trace, options or {}), threads, found
end

-- Returns the calls, the total and the self time of each name, with the times in microseconds.
local function totals_of(summary)
  local totals = {}
  for _, total in ipairs(summary.zones) do
    totals[total.name] = { total.calls, total.total_ns // 1000, total.self_ns // 1000 }
  end
  return totals
end

function T.rounding_changes_neither_the_frames_nor_their_levels()
  local events = {
    zone("frame", 0, 101),
    zone("draw", 50, 52),
    zone("draw", 60, 43),
    zone("frame", 100, 100),
    zone("draw", 150, 51),
  }
  local summary = summarize(events)
  lu.assertEquals(totals_of(summary), { frame = { 2, 201, 97 }, draw = { 3, 104, 104 } })
  lu.assertEquals(summary.frames, 2)
  lu.assertEquals(summarize(events, { frame = "frame", level = 1 }).frames, 2)
  lu.assertEquals(summarize(events, { frame = "NULL" }).frames, 2)
end

function T.async_work_of_one_name_counts_each_event_and_each_moment_once()
  local summary = summarize({ zone("fetch", 0, 100), zone("fetch", 10, 100), zone("fetch", 20, 500) })
  lu.assertEquals(totals_of(summary), { fetch = { 3, 700, 520 } })
end

function T.a_zone_that_outlasts_a_slow_frame_is_blamed_for_its_part()
  local events = { zone("load", 2050, 941) }
  for start_us = 0, 4000, 1000 do
    table.insert(events, zone("frame", start_us, start_us == 2000 and 990 or 100))
  end
  local slow = summarize(events).worst[1]
  lu.assertEquals({ slow.number, slow.zone, slow.zone_ns }, { 3, "load", 940000 })
end

-- Returns up to 30 zones at random times, and how many microseconds at least one of them covers.
-- With `on_coroutines`, some are on two coroutines of the thread, and some of those are suspensions.
local function random_events(uniform, on_coroutines)
  local function below(limit)
    return math.floor(uniform() * limit)
  end
  local names = { "frame", "a", "b", "(suspended)" }
  local events = {}
  local covered = {}
  local covered_us = 0
  for i = 1, 1 + below(30) do
    local tid = on_coroutines and 1 + below(3) or 1
    local name = names[1 + below(tid == 1 and 3 or 4)]
    local event = zone(name, below(60), below(1 + below(40)), tid)
    events[i] = event
    for time_us = event.ts, event.ts + event.dur - 1 do
      covered_us = covered_us + (covered[time_us] and 0 or 1)
      covered[time_us] = true
    end
  end
  for tid = 2, on_coroutines and 3 or 1 do
    local args = { thread = 1, suspensions = tid == 2 }
    table.insert(events, { name = "thread_name", ph = "M", pid = 1, tid = tid, args = args })
  end
  return events, covered_us
end

function T.any_overlaps_give_self_times_that_add_up()
  local uniform = random.new(13)
  local frames_checked = 0
  for round = 1, 400 do
    local on_coroutines = round % 2 == 0
    local events, covered_us = random_events(uniform, on_coroutines)
    local summary, threads, found = summarize(events)

    local calls = 0
    local self_ns = 0
    for _, total in ipairs(summary.zones) do
      support.assert_between(total.self_ns, 0, total.total_ns)
      support.assert_between(total.suspended_ns or 0, 0, total.total_ns)
      calls = calls + total.calls
      self_ns = self_ns + total.self_ns
    end
    for _, event in ipairs(events) do
      if event.ph == "X" and event.name ~= "(suspended)" then
        calls = calls - 1
      end
    end
    lu.assertEquals(calls, 0)
    if not on_coroutines then
      lu.assertEquals(self_ns, covered_us * 1000)
    end
    lu.assertTrue(self_ns <= covered_us * 1000)

    for _, each in ipairs(threads[1]) do
      support.assert_between(each.self_ns, 0, each.end_ns - each.start_ns - (each.suspended_ns or 0))
    end
    for _, frame in ipairs(found) do
      local frame_ns = 0
      for _, ns in pairs(frame.self_ns) do
        frame_ns = frame_ns + ns
      end
      lu.assertEquals(frame_ns, frame.duration_ns)
    end
    frames_checked = frames_checked + #found
  end
  lu.assertTrue(frames_checked > 400, frames_checked)
end

return T
