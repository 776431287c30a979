-- Tests the tracer in a program that runs on another Lua.
local cjson = require "cjson"
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"
local tracing = require "spec.support.tracing"

local T = {}

local run = runtimes.run_with_tracer

local function lacks_close(runtime)
  return runtime.program ~= "lua5.5"
end

local function shape_after(runtime, code)
  run(runtime, code .. "\ntracer:write('trace.json')")
  return tracing.shape_of_json(support.read("trace.json"))
end

-- Returns the marks of a zone that an error has left. Only a Lua that can catch the error knows its time.
local function failed(runtime)
  return (runtime.compiles or not lacks_close(runtime)) and "!error" or "!error!unfinished"
end

function T.every_call_records_as_a_function_and_as_a_method(runtime)
  local code = [[
    for _, api in ipairs({ trace, setmetatable({}, { __index = function(_, name)
      return function(...) return tracer[name](tracer, ...) end
    end }) }) do
      api.enter("a")
      api.enter("b", "category")
      api.enter(7, { n = 1, list = { 1.5, "x" } })
      api.leave() api.leave()
      api.instant("i", "category")
      api.counter("whole", 3) api.counter("part", 0.5) api.counter("lost", 0 / 0)
      api.async_begin("span", 1) api.async_end("span", 1)
      assert(select("#", api.call("call", function(...) return ... end, 1, nil, nil)) == 3)
      api.leave()
    end
    assert(tracer:dropped() == 2 and next(tracer:missing()) == nil)
    local events = tracer:events()
    assert(events[2].category == "category" and events[3].args.list[1] == 1.5)]]
  local once = "a(b(7) i:I whole:C part:C span:b span:e call)"
  lu.assertEquals(shape_after(runtime, code), once .. " " .. once)
  lu.assertStrContains(support.read("trace.json"), '{"value":3}')
end

function T.a_wrapper_passes_on_any_number_of_values(runtime)
  local output = run(
    runtime,
    [[
    local function show(...) io.write(select("#", ...), ":", table.concat({ ... }), " ") end
    for count = 0, 5 do show(trace.call("a", string.byte, "\1\2\3\4\5", 1, count)) end]]
  )
  lu.assertEquals(output, "0: 1:1 2:12 3:123 4:1234 5:12345 ")
end

function T.a_bad_argument_is_named_with_the_callers_line(runtime)
  local output = run(
    runtime,
    [[
    print(pcall(function() trace.enter(nil) end))
    print(pcall(function() trace.counter("a", "b") end))
    print(pcall(function() tracer.enter("a") end))
    print(pcall(function() trace.call({}, print) end))
    print(pcall(function() trace.zone("a") end))
    tracer:disable()
    trace.enter(nil) tracer:enter(nil)]]
  )
  lu.assertStrContains(output, "script.lua:1: bad argument #1 to 'enter' (string expected, got nil)")
  lu.assertStrContains(output, "script.lua:2: bad argument #2 to 'counter' (number expected, got string)")
  lu.assertStrContains(output, "script.lua:3: bad argument #1 to 'enter' (luaperf.Tracer expected")
  lu.assertStrMatches(output, ".*\n[^\n]*bad argument #1 to '[%a?]+' %(string expected[^\n]*\n[^\n]*\n")
  if lacks_close(runtime) then
    lu.assertStrContains(
      output,
      "script.lua:5: trace.zone needs <close>, which came with Lua 5.4; use trace.call"
    )
  end
end

function T.an_error_ends_the_zones_that_it_leaves(runtime)
  local code = [[
    local problem = {}
    local module = trace.instrument({ raise = function(value) trace.enter("open") error(value) end })
    local function deeper() trace.instant("deeper") end
    for _ = 1, 2 do
      trace.enter("frame")
      assert(select(2, pcall(trace.call, "outer", module.raise, problem)) == problem)
      pcall(function() deeper() end)
      pcall(tracer.call, tracer, "again", error)
      pcall(tracer.call, tracer, "again", os.clock)
      trace.call("catches", pcall, trace.call, "inner", error)
      trace.leave()
    end]]
  local open = failed(runtime) == "!error" and "!unclosed" or failed(runtime)
  local frame = ("frame(outer$(raise$(open%s)) deeper:I again$ again catches(inner$))"):format(open)
  frame = frame:gsub("%$", failed(runtime))
  lu.assertEquals(shape_after(runtime, code), frame .. " " .. frame)
end

function T.an_error_keeps_its_message_and_on_puc_lua_its_traceback(runtime)
  local output = run(
    runtime,
    [[
    local function culprit() error("boom") end
    local module = trace.instrument({ work = function() culprit() end })
    print(select(2, xpcall(function() module.work() end, debug.traceback)))]]
  )
  lu.assertStrMatches(output, "script.lua:1: boom\nstack traceback:.*script.lua:3:.*")
  lu.assertEquals(output:find("'culprit'") ~= nil, not runtime.compiles)
end

function T.the_time_after_an_error_is_not_shown_as_its_zones(runtime)
  run(
    runtime,
    [[
    for frame = 1, 5 do
      pcall(trace.call, "frame", frame == 2 and error or os.clock)
      local until_time = os.clock() + (frame == 2 and 0.2 or 0)
      repeat until os.clock() >= until_time
    end
    tracer:write("trace.json")]]
  )
  local summary = cjson.decode(support.luaperf("frames trace.json --format json").stdout)
  local is_timed = failed(runtime) == "!error"
  lu.assertEquals(summary.frames, is_timed and 5 or 4)
  lu.assertTrue(summary.zones[1].total_ns < 0.2e9)
  lu.assertEquals(
    table.concat(summary.warnings or {}):find("an error left 1 of the zones 'frame'") ~= nil,
    not is_timed
  )
end

function T.a_stream_goes_on_after_an_error(runtime)
  run(
    runtime,
    [[
    local sender = trace.sender(tracer, { output = "out.despiker" })
    assert(sender:start())
    for frame = 1, 6 do
      pcall(trace.call, "frame", trace.call, "inner", frame % 2 == 1 and error or os.clock)
      assert(sender:update())
    end
    sender:close()]]
  )
  local summary = cjson.decode(support.luaperf("frames out.despiker --format json").stdout)
  lu.assertEquals({ summary.frames, summary.zones[1].calls, summary.zones[2].calls }, { 6, 6, 6 })
  support.assert_between(summary.zones[1].total_ns, 0, 1e10)
end

function T.a_wrapped_function_may_yield_and_recurse(runtime)
  local output = run(
    runtime,
    [[
    local module = {}
    function module.deep(n) return n == 0 and coroutine.yield() or 1 + module.deep(n - 1) end
    function module.tail(n) if n == 0 then return "end" end return trace.call("tail", module.tail, n - 1) end
    trace.instrument(module)
    local resume = coroutine.wrap(module.deep)
    resume(2000)
    print(resume(7), module.tail(300000), #tracer:events())]]
  )
  lu.assertEquals(output, "2007\tend\t1000\n")
end

function T.yields_are_recorded_or_else_marked_as_unknown(runtime)
  run(
    runtime,
    [[
    local resume = coroutine.wrap(function() trace.call("load", function() coroutine.yield() coroutine.yield() end) end)
    for _ = 1, 3 do trace.call("frame", resume) end
    tracer:write("trace.json")]]
  )
  local _, waits = support.read("trace.json"):gsub('"%(suspended%)"', "")
  lu.assertEquals(waits, runtime.compiles and 0 or 2)
  local summary = support.luaperf("frames trace.json --format json").stdout
  lu.assertEquals(summary:find("suspension_unknown") ~= nil, runtime.compiles == true)
end

function T.a_coroutine_is_collected_and_the_next_at_its_address_has_its_own_track(runtime)
  local output = run(
    runtime,
    [[
    local addresses, reused = {}, 0
    for _ = 1, 300 do
      local co = coroutine.create(function() trace.enter("left open") coroutine.yield() end)
      if addresses[tostring(co)] then reused = reused + 1 end
      addresses[tostring(co)] = true
      coroutine.resume(co)
      co = nil
      collectgarbage()
    end
    local tracks, count = {}, 0
    for _, event in ipairs(tracer:events()) do
      count = count + (tracks[event.thread] and 0 or 1)
      tracks[event.thread] = true
    end
    print(count, reused > 0)]]
  )
  lu.assertEquals(output, "300\ttrue\n")
end

function T.many_coroutines_leave_the_heap_small(runtime)
  local output = run(
    runtime,
    [[
    local most_kb = 0
    local function body() trace.call("a", coroutine.yield) end
    for _ = 1, 50000 do
      coroutine.wrap(body)()
      most_kb = math.max(most_kb, collectgarbage("count"))
    end
    for _ = 1, 3 do collectgarbage() end
    print(most_kb, collectgarbage("count"))]]
  )
  local most_kb, left_kb = output:match("(%S+)\t(%S+)")
  support.assert_between(tonumber(most_kb), 0, 60000)
  support.assert_between(tonumber(left_kb), 0, 3000)
end

function T.frames_get_counters_and_are_sent(runtime)
  local output = run(
    runtime,
    [[
    tracer = trace.new({ counters = "task-clock,lua.bytes,lua.collections,lua.instructions" })
    tracer:install() tracer:enable()
    local sender = trace.sender(tracer, { output = "out.despiker" })
    assert(sender:start())
    for _ = 1, 3 do
      trace.call("frame", function() kept = ("x"):rep(100000) .. os.clock() collectgarbage() end)
      assert(sender:update())
    end
    sender:close()
    local args = tracer:events()[3].args
    print(args["lua.bytes"] >= 100000, args["lua.collections"] >= 1, args["compiler-time"] ~= nil)
    print(tracer:missing()["lua.instructions"])]]
  )
  lu.assertStrContains(output, ("true\ttrue\t%s\ncounting it slows"):format(runtime.compiles == true))
  lu.assertEquals(cjson.decode(support.luaperf("frames out.despiker --format json").stdout).frames, 3)
end

function T.the_command_traces_a_script(runtime)
  support.write(
    "s.lua",
    [[
    local trace = require "luaperf.trace"
    trace.call("frame", pcall, trace.call, "inner", error)
    trace.call("frame", os.exit, 3)]]
  )
  lu.assertEquals(support.luaperf("trace s.lua --lua " .. runtime.program).status, 3)
  local shape = ("frame(inner%s) frame!unfinished"):format(failed(runtime))
  lu.assertEquals(tracing.shape_of_json(support.read("trace.json")), shape)
end

function T.the_command_records_every_call_or_says_why_not(runtime)
  support.write(
    "s.lua",
    [[
    local function leaf() end
    local function last() leaf() end
    local function first() return last() end
    local function fails() error("boom") end
    first()
    pcall(fails)
    leaf()]]
  )
  local result = support.luaperf("trace s.lua --calls --lua " .. runtime.program)
  if runtime.compiles then
    return support.assert_refused(result, "--calls does not work on LuaJIT")
  end
  lu.assertEquals(result.status, 0, result.stderr)
  local shape =
    tracing.shape_of_json(support.read("trace.json")):gsub(" %(s%.lua:%d%)", ""):gsub(" %[C%]", "")
  local tail_call = runtime.program == "lua5.1" and "first(last(leaf))" or "first last(leaf)"
  lu.assertStrContains(shape, "(" .. tail_call .. " pcall(fails!error(error!error)) leaf)")
end

return runtimes.for_each(T, function(runtime)
  return not runtime.is_host
end)
