-- Tests what the recording calls record.
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local random = require "luaperf.util.random"
local support = require "spec.support"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local shape = tracing.shape
local start = tracing.start

local function nothing() end

function T.every_kind_of_event_is_recorded_with_its_fields()
  local tracer = start()
  trace.enter("outer", "game", { level = 3 })
  trace.instant("hit", { damage = 1.5 })
  trace.counter("entities", math.maxinteger, "world")
  trace.async_begin("request", "a", "net")
  trace.leave()
  trace.async_end("request", "a", nil, { status = 200 })
  lu.assertEquals(shape(tracer), "outer(hit:I entities:C request:b) request:e")
  local seen = {}
  for i, event in ipairs(tracer:events()) do
    seen[i] = { event.category, event.args, event.id }
    lu.assertEquals(event.thread, require("luaperf.core").pid())
  end
  lu.assertEquals(seen, {
    { "game", { level = 3 } },
    { "lua", { damage = 1.5 } },
    { "world", { value = math.maxinteger } },
    { "net", nil, "a" },
    { "net", { status = 200 }, "a" },
  })
end

function T.zones_are_timed_on_the_monotonic_clock()
  local tracer = start()
  local before_ns = perf.now()
  trace.call("nap", probe.spin, 3e6)
  local after_ns = perf.now()
  local event = tracer:events()[1]
  support.assert_between(event.time, before_ns - 5000, after_ns - 3e6 + 5000)
  support.assert_between(event.duration, 3e6 - 5000, after_ns - before_ns + 5000)
end

function T.it_works_without_the_cpu_counter()
  support.write(
    "s.lua",
    [[
    local tracer = require("luaperf.trace").new()
    local now = require("luaperf").now
    tracer:enable()
    local before = now()
    tracer:instant("x")
    local after = now()
    assert(tracer:events()[1].time >= before and tracer:events()[1].time <= after)]]
  )
  lu.assertEquals(support.shell("LUAPERF_CLOCK=monotonic " .. support.lua .. " s.lua").status, 0)
end

function T.nothing_is_recorded_unless_a_tracer_is_installed_and_enabled()
  local first <close> = trace.new()
  local second = start()
  lu.assertEquals({ first:enabled(), second:enabled() }, { false, true })
  lu.assertIs(first:install(), second)
  lu.assertIs(trace.installed(), first)
  lu.assertEquals(trace.call("off", math.max, 1, 2), 2)
  lu.assertNil(trace.zone("off"))
  first:enable()
  trace.instant("on")
  second:call("private", second.instant, second, "own")
  lu.assertIs(trace.uninstall(), first)
  trace.instant("off")
  lu.assertEquals(shape(first), "on:I")
  lu.assertEquals(shape(second), "private(own:I)")
  lu.assertNil(trace.installed())
  first:close()
  lu.assertErrorMsgContains("closed", first.events, first)
end

function T.an_installed_tracer_outlives_its_handle()
  trace.new():install()
  trace.installed():enable()
  collectgarbage()
  trace.instant("kept")
  local tracer <close> = trace.installed()
  lu.assertEquals(shape(tracer), "kept:I")
end

function T.an_error_closes_the_zone_and_keeps_its_value_and_traceback()
  local tracer = start()
  local value = {}
  local function fail_in_zone()
    local _ <close> = trace.zone("zone")
    error(value)
  end
  local traceback
  local _, raised = xpcall(trace.call, function(problem)
    traceback = debug.traceback()
    return problem
  end, "call", fail_in_zone)
  lu.assertIs(raised, value)
  lu.assertStrContains(traceback, ("record_test.lua:%d>"):format(debug.getinfo(fail_in_zone).linedefined))
  lu.assertEquals(shape(tracer), "call!error(zone!error)")
  lu.assertEquals(table.pack(trace.call("results", table.unpack, { 1, nil, 3 }, 1, 4)), { 1, nil, 3, n = 4 })
end

function T.a_skipped_leave_is_flagged_and_an_unmatched_one_is_ignored()
  local tracer = start()
  trace.leave()
  trace.call("outer", function()
    trace.leave()
    trace.enter("forgotten")
    trace.zone("never closed")
  end)
  trace.instant("after")
  lu.assertEquals(shape(tracer), "outer(forgotten!unclosed(never closed!unclosed)) after:I")
end

function T.each_coroutine_has_its_own_track_and_may_yield_in_a_zone()
  local tracer = start()
  local function worker(name)
    return trace.call(name, coroutine.yield)
  end
  local a = coroutine.wrap(worker)
  local b = coroutine.wrap(worker)
  trace.call("main", a, "a")
  b("b")
  lu.assertEquals(trace.call("again", a, "result"), "result")
  b()
  lu.assertEquals(shape(tracer), "main again | a | b")
end

function T.abandoned_coroutines_are_collected_and_their_zones_closed()
  local tracer = start()
  local alive = setmetatable({}, { __mode = "k" })
  for i = 1, 200 do
    local thread = coroutine.create(function()
      local _ <close> = trace.zone("open")
      assert(i % 2 == 0, "dies")
      coroutine.yield()
    end)
    coroutine.resume(thread)
    alive[thread] = true
    if i % 10 == 0 then
      collectgarbage()
    end
  end
  for _ = 1, 3 do
    collectgarbage()
  end
  lu.assertNil(next(alive))
  lu.assertEquals(shape(tracer), ("open!unfinished"):rep(200, " | "))
  local tracks = {}
  for _, event in ipairs(tracer:events()) do
    lu.assertNil(tracks[event.thread])
    tracks[event.thread] = true
  end
end

function T.switching_off_ends_open_zones_and_later_leaves_close_nothing_else()
  local tracer = start()
  trace.call("cut", function()
    tracer:disable()
    trace.enter("unseen")
    tracer:enable()
    trace.call("inner", nothing)
    trace.leave()
  end)
  trace.call("whole", nothing)
  lu.assertEquals(shape(tracer), "cut!unfinished inner whole")
  trace.call("cleared", tracer.clear, tracer)
  trace.enter("open")
  lu.assertEquals(shape(tracer), "open!unfinished")
end

function T.a_forked_child_has_a_valid_trace_of_its_own()
  local tracer = start({ counters = "task-clock,minor-faults" })
  trace.call("frame", function()
    lu.assertTrue(probe.in_fork(function()
      trace.call("frame", nothing)
      assert(shape(tracer) == "frame!unfinished(frame)")
      assert(tracer:events()[2].thread == require("luaperf.core").pid())
      assert(not tracer:events()[2].args["minor-faults"])
    end))
  end)
  lu.assertEquals(shape(tracer), "frame")
end

function T.a_mistake_raises_and_names_the_argument()
  local tracer = start()
  lu.assertErrorMsgContains("#1", trace.enter)
  lu.assertErrorMsgContains("#2", trace.counter, "x", "many")
  lu.assertErrorMsgContains("#2", trace.async_begin, "x")
  lu.assertErrorMsgContains("#3", trace.zone, "x", "category", 5)
  lu.assertErrorMsgContains("luaperf.Tracer expected", tracer.enter, "x")
  lu.assertErrorMsgContains("did you mean 'capacity'", trace.new, { capcity = 1 })
  lu.assertErrorMsgContains("needs 'counters'", trace.new, { zones = "x" })
  lu.assertEquals(shape(tracer), "")
  local _, _, errno = tracer:write(support.path("none/t.json"))
  lu.assertEquals(errno, 2)
end

-- Makes 1500 random calls, nested in zones and coroutines. An action that is listed twice is more likely.
local function record_at_random(tracer, uniform)
  local STEPS = 1500
  local steps = 0
  local coroutines = {}
  local actions
  local function pick(list)
    return list[1 + math.floor(uniform() * #list)]
  end
  local function act()
    while steps < STEPS and uniform() < 0.85 do
      steps = steps + 1
      local action = pick(actions)
      action(pick({ "frame", "a", ("long"):rep(500) }))
    end
  end
  local function fail_in_zone(name)
    local _ <close> = trace.zone(name)
    act()
    error()
  end
  actions = {
    trace.enter,
    trace.leave,
    trace.leave,
    trace.instant,
    function(name)
      trace.call(name, act)
    end,
    function(name)
      pcall(fail_in_zone, name)
    end,
    function(name)
      local record = pick({ trace.async_begin, trace.async_end })
      record(name, pick({ 1, 2 }))
    end,
    function()
      table.insert(coroutines, coroutine.create(act))
    end,
    function()
      local operation = pick({ coroutine.resume, coroutine.resume, coroutine.close })
      pcall(operation, pick(coroutines))
    end,
    function()
      if coroutine.isyieldable() then
        coroutine.yield()
      end
    end,
    function()
      if uniform() < 0.1 then
        local method = pick({ tracer.disable, tracer.clear, tracer.install })
        method(tracer)
      end
    end,
    function()
      tracer:enable()
    end,
  }
  while steps < STEPS do
    act()
  end
end

function T.any_sequence_of_calls_gives_a_valid_trace()
  for seed = 1, 40 do
    local tracer = start({
      capacity = seed % 2 == 0 and 50 or nil,
      budget = seed % 3 == 0 and 2e-5 or nil,
      counters = seed % 5 == 0 and "lua.bytes" or nil,
    })
    record_at_random(tracer, random.new(seed))
    lu.assertIsString(shape(tracer))
  end
end

return T
