-- Tests that zones on LuaJIT leave compiled code as it is, and that a frame's causes include the compiler.
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"

local T = {}

local run = runtimes.run_with_tracer

-- Defines `check(body)`, which runs a loop of vector arithmetic with `body` in it. It raises if a trace is cut or
-- aborted, or if the warm loop allocates. Flushing keeps one loop's traces from affecting the next. A finalizer would
-- abort a trace, so the collector is stopped. The loop's function takes `...`, so that no trace starts before the loop.
local CHECK = [[
  local Vector = {}
  Vector.__index = Vector
  local function vector(x, y) return (setmetatable({ x = x, y = y }, Vector)) end
  function Vector:plus(other) return (vector(self.x + other.x, self.y + other.y)) end
  local Traced = trace.instrument({ plus = Vector.plus }, "Vector")
  function function_with_dots(...) return (Vector.plus(...)) end
  local function check(body)
    local loop = assert(loadstring([=[
      local trace, tracer, vector, Traced = ...
      return function(turns, ...)
        local sum = 0
        for i = 1, turns do
          local a, b, c = vector(i, 1), vector(2, i)
          ]=] .. body .. [=[
          sum = sum + c.x + a.y
        end
        return sum
      end]=]))(trace, tracer, vector, Traced)
    local problems = {}
    local function watch(event, number, _, _, reason)
      if event == "abort" or event == "stop" and require("jit.util").traceinfo(number).linktype == "stitch" then
        problems[#problems + 1] = event .. " " .. tostring(reason)
      end
    end
    loop(1)
    for _ = 1, 3 do collectgarbage() end
    collectgarbage("stop")
    jit.flush()
    jit.attach(watch, "trace")
    loop(1000)
    jit.attach(watch)
    local before_kb = collectgarbage("count")
    assert(loop(100000) == 5000350000)
    local grown_kb = collectgarbage("count") - before_kb
    collectgarbage("restart")
    assert(#problems == 0 and grown_kb < 8, ("%s: %s; %d kB"):format(body, table.concat(problems, ", "), grown_kb))
  end
  jit.off(check)
  local function check_all()
    check('trace.enter("a") c = a:plus(b) trace.leave()')
    check('tracer:enter("a", "category") c = a:plus(b) tracer:leave()')
    check('c = a:plus(b) trace.counter("x", c.x / 2) tracer:counter("x", i) trace.instant("i")')
    check('c = trace.call("a", a.plus, a, b)')
    check('c = tracer:call("a", a.plus, a, b)')
    check('c = Traced.plus(a, b)')
    check('c = trace.call("a", function_with_dots, a, b)')
    check(("c = Traced.plus(a, b) "):rep(12))
    check('getmetatable(a).traced = Traced.plus c = a:traced(b)')
  end
]]

function T.zones_stay_in_compiled_code_and_allocate_nothing(runtime)
  local output = run(runtime, CHECK .. [[
    check_all()
    coroutine.wrap(check_all)()
    print(tracer:dropped() + 1000000)
    tracer:disable()
    check_all()
    check('trace.enter("a", { i = i }) c = a:plus(b) trace.async_begin("a", i)')]])
  lu.assertEquals(tonumber(output), 2 * 22 * 101001)
end

function T.so_do_frames_with_counters(runtime)
  local output = run(runtime, CHECK .. [[
    tracer = trace.new({ counters = "lua.bytes,lua.collections", capacity = 1 })
    tracer:install() tracer:enable()
    check('trace.enter("frame") c = a:plus(b) trace.leave()')
    print(tracer:events()[1].args["lua.bytes"])]])
  lu.assertEquals(output, "0\n")
end

function T.compiled_code_records_once_a_tracer_is_enabled(runtime)
  local output = run(
    runtime,
    [[
    trace.uninstall()
    local function loop() for _ = 1, 1000 do trace.enter("a") trace.call("b", math.abs, 1) trace.leave() end end
    for _, action in ipairs({ "enable", "install", "disable", "enable" }) do
      tracer[action](tracer)
      loop()
      io.write(#tracer:events(), " ")
    end]]
  )
  lu.assertEquals(output, "0 2000 2000 4000 ")
end

function T.a_function_that_only_a_wrapper_calls_is_still_compiled(runtime)
  local output = run(
    runtime,
    [[
    local function add(a, b) return a + b end
    local function interpreted() for i = 1, 1000 do trace.call("a", add, i, i) end end
    jit.off(interpreted)
    jit.attach(function(event, _, fn) if fn == add then io.write(event, " ") end end, "trace")
    interpreted()]]
  )
  lu.assertEquals(output, "start stop ")
end

function T.zones_work_with_the_compiler_off_and_without_the_ffi(runtime)
  for _, setup in ipairs({ "jit.off()", "package.preload.ffi, package.loaded.ffi = nil" }) do
    local code = [[
      assert(debug.getinfo(trace.enter).what == "C")
      trace.enter("a") pcall(trace.call, "b", error) trace.leave()
      for _, event in ipairs(tracer:events()) do print(event.name, event.args and event.args.error) end]]
    lu.assertEquals(run(runtime, code, setup), "a\tnil\nb\ttrue\n")
  end
end

-- Returns the CPU time of the slow frame, and the compiler's part of it.
local function times_of(runtime, definition)
  local output = run(runtime, definition .. [[
    local attach = jit.attach
    tracer = trace.new({ counters = "task-clock,lua.collections" })
    tracer:install() tracer:enable()
    trace.call("frame", slow)
    tracer:disable()
    assert(jit.attach == attach)
    local args = tracer:events()[1].args
    print(args["task-clock"], args["compiler-time"])]])
  local cpu_ns, compiler_ns = output:match("(%S+)\t(%S+)")
  return tonumber(cpu_ns), tonumber(compiler_ns)
end

function T.the_compilers_time_is_counted_in_a_frame(runtime)
  local cpu_ns, compiler_ns = times_of(
    runtime,
    [[
    local loops = {}
    for i = 1, 300 do
      loops[i] = loadstring("local x = 1 for i = 1, 60 do " .. ("x = x % 7 + i "):rep(30) .. " end")
    end
    local function slow() for _, loop in ipairs(loops) do loop() end end
    jit.off(slow)]]
  )
  support.assert_between(compiler_ns / cpu_ns, 0.3, 1)
end

function T.a_long_call_in_a_recording_is_not_the_compilers(runtime)
  local cpu_ns, compiler_ns = times_of(
    runtime,
    [[
    local ffi = require "ffi"
    local bytes = ffi.new("char[?]", 5e7)
    local size = 1
    jit.attach(function(event) size = event == "start" and 5e7 or 1 end, "trace")
    local function slow() for i = 1, 100 do ffi.fill(bytes, size, i) ffi.fill(bytes, size, 0) end end]]
  )
  support.assert_between(compiler_ns / cpu_ns, 0, 0.5)
end

return runtimes.for_each(T, function(runtime)
  return runtime.compiles and not runtime.is_host
end)
