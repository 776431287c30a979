-- Tests the recording calls and the tracer that keeps their events.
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

local function resident_kb()
  return tonumber(require("luaperf.util.fs").read("/proc/self/status"):match("VmRSS:%s*(%d+)"))
end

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

function T.instrument_wraps_a_module_once()
  local tracer = start()
  local module = { limit = 5 }
  function module.outer(...)
    return module.inner(...)
  end
  module.inner = select
  lu.assertIs(trace.instrument(trace.instrument(module, "m"), "m"), module)
  lu.assertEquals({ module.outer(2, "a", "b", "c") }, { "b", "c" })
  lu.assertEquals(shape(tracer), "m.outer(m.inner)")
  lu.assertEquals(module.limit, 5)
end

--- Returns functions that recurse through `instrument`, `trace.call` and `tracer:call`.
local function recursive_functions(tracer, step)
  local module = {}
  function module.recurse(n)
    return step(n, module.recurse)
  end
  local function through_function(n)
    return trace.call("recurse", step, n, through_function)
  end
  local function through_method(n)
    return tracer:call("recurse", step, n, through_method)
  end
  return { trace.instrument(module).recurse, through_function, through_method }
end

function T.wrapped_functions_keep_their_depth_and_their_tail_calls()
  local function deep(n, recurse)
    return n == 0 and coroutine.yield() or 1 + recurse(n - 1)
  end
  local function tail(n, recurse)
    if n == 0 then
      return debug.getinfo(1100, "l") == nil
    end
    return recurse(n - 1)
  end
  local tracer = start()
  for _, switch in ipairs({ "enable", "disable" }) do
    tracer[switch](tracer)
    for _, recurse in ipairs(recursive_functions(tracer, deep)) do
      local resume = coroutine.wrap(recurse)
      resume(5000)
      lu.assertEquals(resume(7), 5007)
    end
    for _, recurse in ipairs(recursive_functions(tracer, tail)) do
      lu.assertTrue(recurse(5000))
    end
    lu.assertEquals({ #tracer:events(), tracer:dropped() }, { 6 * 500, 6 * 4501 })
  end
end

function T.an_instrumented_function_keeps_its_errors()
  local problem = {}
  local module = trace.instrument({
    rep = string.rep,
    raise = function(value, level)
      error(value, level)
    end,
  })
  local function blame_caller()
    module.raise("mine", 2)
  end
  lu.assertErrorMsgMatches(".*record_test%.lua:%d+: mine", blame_caller)
  local tracer = start()
  lu.assertErrorMsgEquals("mine", blame_caller)
  lu.assertIs(select(2, pcall(module.raise, problem)), problem)
  lu.assertErrorMsgContains("bad argument #1 to 'rep'", module.rep)
  local _, traceback = xpcall(module.raise, debug.traceback, "boom")
  lu.assertStrMatches(traceback, ".*record_test%.lua:%d+: boom\n.*record_test%.lua:%d+: in field 'raise'.*")
  lu.assertEquals(shape(tracer), "raise!error raise!error rep!error raise!error")
end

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
