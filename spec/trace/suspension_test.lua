-- Tests that the time for which a coroutine is suspended is recorded, and kept out of its self time.
-- The tests read the clock themselves, so that their bounds hold on a busy machine too.
local chrome = require "luaperf.timeline.chrome"
local cjson = require "cjson"
local core = require "luaperf.core"
local frames = require "luaperf.timeline.frames"
local lu = require "luaunit"
local timelines = require "luaperf.timeline"
local probe = require "probe"
local report = require "luaperf.report.frames"
local support = require "spec.support"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local WORK_NS = 1000000
local GAP_NS = 5000000

-- Times from the tracer's clock may differ by this much from those of the monotonic clock.
local CLOCK_ERROR_NS = 50000

local resume = coroutine.resume
local yield = coroutine.yield

local function summarize(tracer)
  local json = tracer:json()
  tracing.check_json(json)
  return (frames.summarize(timelines.of_trace(chrome.parse(json)), {}))
end

local function total_of(summary, name)
  for _, total in ipairs(summary.zones) do
    if total.name == name then
      return total
    end
  end
  error("no zone named " .. name)
end

-- Works three times, and yields in between.
local function work()
  probe.spin(WORK_NS)
  for _ = 1, 2 do
    yield()
    probe.spin(WORK_NS)
  end
end

local function job()
  trace.call("job", work)
end

local function wait()
  probe.spin(GAP_NS)
end

-- Calls `step` three times with `gap` in between, and returns the time that the steps took.
local function run_steps(step, gap)
  local steps_ns = 0
  for i = 1, 3 do
    local started_ns = core.now()
    step()
    steps_ns = steps_ns + core.now() - started_ns
    if i < 3 then
      gap()
    end
  end
  return steps_ns
end

local function assert_job_is_split(summary, steps_ns)
  local total = total_of(summary, "job")
  support.assert_between(total.self_ns, 3 * WORK_NS - CLOCK_ERROR_NS, steps_ns + CLOCK_ERROR_NS)
  lu.assertTrue(total.suspended_ns >= 2 * GAP_NS - CLOCK_ERROR_NS)
  lu.assertEquals(total.self_ns + total.suspended_ns, total.total_ns)
  lu.assertNil(total.suspension_unknown)
end

function T.gaps_in_no_zone_are_suspended_time_in_a_coroutine_older_than_the_tracer()
  local routine = coroutine.create(job)
  local tracer = tracing.start()
  local steps_ns = run_steps(function()
    assert(resume(routine))
  end, wait)
  local summary = summarize(tracer)
  assert_job_is_split(summary, steps_ns)
  lu.assertEquals(#summary.zones, 1)
  lu.assertEquals(#tracer:events(), 1)
  lu.assertStrMatches(report.render(summary), ".*self +suspended +longest.*")
end

function T.the_resumer_is_not_charged_for_the_running_time()
  local tracer = tracing.start()
  local step = coroutine.wrap(job)
  local steps_ns = trace.call("loop", run_steps, function()
    trace.call("step", step)
  end, wait)
  local summary = summarize(tracer)
  assert_job_is_split(summary, steps_ns)
  local steps = total_of(summary, "step")
  lu.assertEquals(steps.self_ns + total_of(summary, "job").self_ns, steps.total_ns)
  lu.assertEquals(total_of(summary, "loop").self_ns, total_of(summary, "loop").total_ns - steps.total_ns)
end

function T.nested_coroutines_are_suspended_each_on_its_own()
  for _, outer_has_zone in ipairs({ true, false }) do
    local tracer = tracing.start()
    local inner = coroutine.wrap(job)
    local function drive()
      inner()
      for _ = 1, 2 do
        yield()
        inner()
      end
    end
    local outer = coroutine.wrap(function()
      if outer_has_zone then
        return trace.call("outer", drive)
      end
      drive()
    end)
    local steps_ns = run_steps(outer, wait)
    local summary = summarize(tracer)
    assert_job_is_split(summary, steps_ns)
    if outer_has_zone then
      local total = total_of(summary, "outer")
      lu.assertEquals(total.self_ns + total.suspended_ns + total_of(summary, "job").self_ns, total.total_ns)
    end
  end
end

function T.a_private_tracer_records_suspensions_too()
  local installed = tracing.start()
  local private <close> = trace.new()
  private:enable()
  local step = coroutine.wrap(function()
    local _ <close> = trace.zone("job")
    private:call("job", work)
  end)
  local steps_ns = run_steps(step, wait)
  assert_job_is_split(summarize(private), steps_ns)
  assert_job_is_split(summarize(installed), steps_ns)
end

function T.luaperf_trace_records_suspensions()
  support.write(
    "job.lua",
    [[
    local trace = require "luaperf.trace"
    local step = coroutine.wrap(trace.call)
    step("job", coroutine.yield)
    os.execute("sleep 0.02")
    step()
  ]]
  )
  lu.assertEquals(support.luaperf("trace job.lua -o t.json").status, 0)
  local total = total_of(cjson.decode(support.luaperf("frames t.json --format json").stdout), "job")
  lu.assertTrue(total.suspended_ns >= 19e6)
  lu.assertEquals(total.self_ns + total.suspended_ns, total.total_ns)
end

function T.with_calls_a_yield_is_not_charged_for_the_wait()
  support.write(
    "job.lua",
    [[
    local step = coroutine.wrap(function() coroutine.yield() end)
    step()
    os.execute("sleep 0.02")
    step()
  ]]
  )
  lu.assertEquals(support.luaperf("trace job.lua --calls -o t.json").status, 0)
  local suspended = 0
  for _, total in ipairs(cjson.decode(support.luaperf("frames t.json --format json").stdout).zones) do
    lu.assertNil(total.suspension_unknown)
    if total.suspended_ns then
      lu.assertTrue(total.suspended_ns >= 19e6)
      suspended = suspended + 1
    end
  end
  lu.assertEquals(suspended, 2)
end

function T.a_zone_that_is_closed_or_abandoned_is_not_charged_for_the_wait()
  local tracer = tracing.start()
  local closed = coroutine.create(trace.call)
  local abandoned = coroutine.create(trace.call)
  local started_ns = core.now()
  resume(closed, "closed", yield)
  resume(abandoned, "abandoned", yield)
  local first_steps_ns = core.now() - started_ns
  wait()
  lu.assertTrue(total_of(summarize(tracer), "abandoned").total_ns <= first_steps_ns + CLOCK_ERROR_NS)
  coroutine.close(closed)
  local total = total_of(summarize(tracer), "closed")
  lu.assertTrue(total.suspended_ns >= GAP_NS - CLOCK_ERROR_NS)
  lu.assertNil(total.suspension_unknown)
end

function T.code_that_runs_has_no_hook_even_after_an_error()
  tracing.start()
  local step = coroutine.wrap(trace.call)
  step("job", function()
    lu.assertNil(debug.gethook())
    yield()
    lu.assertNil(debug.gethook())
    error("failed")
  end)
  lu.assertNil(debug.gethook())
  lu.assertErrorMsgContains("failed", step)
  lu.assertNil(debug.gethook())
end

local function assert_job_is_marked_unknown(tracer)
  local summary = summarize(tracer)
  lu.assertTrue(total_of(summary, "job").suspension_unknown)
  lu.assertStrMatches(report.render(summary), ".*\njob [^\n]*s%?.*not known when some coroutines yielded.*")
end

function T.a_hook_of_the_host_stays_and_the_output_says_what_is_unknown()
  local function hook() end
  for _, is_on_resumer in ipairs({ true, false }) do
    local tracer = tracing.start()
    local routine = coroutine.create(job)
    local resumer = coroutine.create(run_steps)
    local hooked = is_on_resumer and resumer or routine
    debug.sethook(hooked, hook, "r", 1000)
    assert(resume(resumer, function()
      assert(resume(routine))
    end, os.clock))
    lu.assertEquals({ debug.gethook(hooked) }, { hook, "r", 1000 })
    assert_job_is_marked_unknown(tracer)
  end
end

function T.a_yield_to_a_finalizer_is_not_taken_for_a_known_one()
  local tracer = tracing.start()
  local step = coroutine.wrap(job)
  step()
  setmetatable({}, {
    __gc = function()
      step()
    end,
  })
  collectgarbage()
  step()
  assert_job_is_marked_unknown(tracer)
end

function T.a_stream_has_the_running_time_and_says_that_it_lacks_suspensions()
  local tracer = tracing.start()
  local steps_ns = run_steps(coroutine.wrap(job), wait)
  assert(tracer:write(support.path("t.despiker")))
  local summary = frames.summarize(timelines.of_bytes(support.read("t.despiker"), "t.despiker", {}), {})
  local self_ns = total_of(summary, "job").self_ns
  support.assert_between(self_ns, 3 * WORK_NS - CLOCK_ERROR_NS, steps_ns + CLOCK_ERROR_NS)
  lu.assertStrContains(report.render(summary), "does not record when a coroutine yields")
end

local function zone(name, start_ms, duration_ms, tid)
  return { name = name, ph = "X", ts = start_ms * 1000, dur = duration_ms * 1000, pid = 1, tid = tid }
end

local function coroutine_track(tid, suspensions)
  local args = { thread = 1, suspensions = suspensions }
  return { name = "thread_name", ph = "M", pid = 1, tid = tid, args = args }
end

-- Returns a summary of seven frames of 2 ms, 20 ms apart, and of `events`. The third frame takes 12 ms.
local function summarize_with_frames(events)
  for i = 0, 6 do
    table.insert(events, zone("frame", 20 * i, i == 2 and 12 or 2, 1))
  end
  return (frames.summarize(timelines.of_trace(chrome.parse(core.json(events))), {}))
end

function T.a_zone_is_blamed_only_for_a_frame_in_which_it_ran()
  local suspended = summarize_with_frames({
    coroutine_track(2, true),
    zone("job", 40.5, 11, 2),
    zone("(suspended)", 41, 10, 2),
  })
  lu.assertEquals({ suspended.worst[1].zone, suspended.worst[1].zone_ns }, { "frame", 11e6 })

  local running = summarize_with_frames({
    coroutine_track(2, true),
    zone("job", 1, 80, 2),
    zone("(suspended)", 1.5, 39.5, 2),
    zone("(suspended)", 51, 29.5, 2),
  })
  lu.assertEquals({ running.worst[1].zone, running.worst[1].zone_ns }, { "job", 10e6 })
end

function T.suspensions_that_were_not_recorded_are_inferred_from_the_thread()
  local summary = summarize_with_frames({ coroutine_track(2), zone("job", 21, 40, 2) })
  lu.assertEquals(summary.worst[1].zone, "frame")
  local total = total_of(summary, "job")
  lu.assertEquals({ total.self_ns, total.suspended_ns, total.suspension_unknown }, { 2e6, 38e6, true })
end

function T.a_frame_that_runs_while_another_is_suspended_is_a_frame_of_its_own()
  local events = {
    coroutine_track(2, true),
    coroutine_track(3, true),
    zone("frame", 0, 30, 2),
    zone("(suspended)", 1, 28, 2),
    zone("frame", 5, 2, 3),
    zone("frame", 10, 2, 3),
  }
  local summary = frames.summarize(timelines.of_trace(chrome.parse(core.json(events))), {})
  lu.assertEquals(summary.frames, 3)
  lu.assertEquals({ summary.worst[1].zone, summary.worst[1].zone_ns }, { "(suspended)", 28e6 })
end

return T
