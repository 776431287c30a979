-- Tests the profiler from inside each runtime. The shares have wide room for chance.
local cjson = require "cjson"
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local Anywhere = {}
local Plain = {}
local Compiling = {}
local Others = {}

-- Each function that `spinner` returns has code of its own, and takes the CPU time that it is given.
local SPINNER = [[
local function spinner(name)
  local code = "local function %s(seconds) local sum, deadline = 0, os.clock() + seconds\n"
    .. "repeat for i = 1, 3e5 do sum = sum + i %% 7 end until os.clock() > deadline return sum end return %s"
  return assert((loadstring or load)(code:format(name, name)))()
end
]]

-- Returns a profile with `by_name` for its functions, and `paths` for the costs of its stacks, as "outer;inner".
local function indexed(profile)
  profile.by_name = setmetatable({}, {
    __index = function()
      return { self = 0, total = 0 }
    end,
  })
  for _, fn in ipairs(profile.functions) do
    profile.by_name[fn.name] = fn
  end
  profile.paths = {}
  for _, stack in ipairs(profile.stacks) do
    local names = {}
    for i, place in ipairs(stack.frames) do
      names[i] = profile.functions[place + 1].name
    end
    profile.paths[table.concat(names, ";")] = stack.value
  end
  return profile
end

-- Asserts that the stacks which match a pattern have a share of the total.
local function assert_share(profile, pattern, low, high)
  local sum = 0
  for path, value in pairs(profile.paths) do
    sum = sum + (path:find(pattern) and value or 0)
  end
  local what = ("the share of %s in %s"):format(pattern, cjson.encode(profile.paths))
  support.assert_between(sum / profile.total, low, high + 1e-9, what)
end

local function profile_script(runtime, flags, script, status)
  support.write("s.lua", script)
  local result =
    support.luaperf(("profile --lua %s %s --sources all -o p.json s.lua"):format(runtime.program, flags))
  lu.assertEquals(result.status, status or 0, result.stderr)
  return indexed(cjson.decode(support.read("p.json"))), result
end

local function profile_benchmarks(runtime, spec, flags)
  local result =
    runtimes.run(runtime.program, spec, support.QUICK .. "--processes 1 " .. (flags or "--profile"))
  lu.assertEquals(result.status, 0, result.stderr)
  local profiles = {}
  for i, entry in ipairs(result.run.benchmarks) do
    profiles[i] = indexed(assert(entry.profile, cjson.encode(entry)))
  end
  return table.unpack(profiles)
end

-- Runs a script that has the agent's `profiler`, and `paths_of(samples)` for the weights of their stacks.
local function run_with_sampler(runtime, script)
  support.write("s.lua", SPINNER .. [[
    local profiler = require "luaperf.agent.profiler"
    local function paths_of(samples)
      local paths = {}
      for _, sum in ipairs(samples.sums) do
        local names = {}
        for i, place in ipairs(sum.frames or {}) do
          local fn = samples.functions[place]
          names[i] = samples.names[fn.key] or fn.kind
        end
        local path = sum.kind or table.concat(names, ";")
        paths[path] = (paths[path] or 0) + sum.weight
      end
      return paths
    end
  ]] .. script)
  local result = support.luaperf(("stat --lua %s -e task-clock s.lua"):format(runtime.program))
  lu.assertEquals(result.status, 0, result.stderr)
end

function Anywhere.it_shares_time_among_functions_and_coroutines(runtime)
  local profile = profile_script(runtime, "", SPINNER .. [[
    local large, small = spinner("large"), spinner("small")
    local function body() small(0.1) end
    large(0.2)
    coroutine.wrap(body)()]])
  lu.assertEquals(profile.method, "signal")
  assert_share(profile, "%(main chunk%);large", 0.45, 0.85)
  -- nginx resumes coroutines itself, so they lack their resumer.
  assert_share(
    profile,
    runtime.program == "nginx" and "^body;small" or "%(main chunk%);coroutine.wrap;body;small",
    0.15,
    0.5
  )
  assert_share(profile, "%(unknown%)", 0, 0.15)
  lu.assertStrContains(profile.sources["s.lua"], "large(0.2)")
end

function Anywhere.it_sees_a_wait(runtime)
  local profile = profile_script(
    runtime,
    "--mode wall --native",
    [[
    local function waits() io.popen("sleep 0.3"):read("*a") end
    waits()]]
  )
  assert_share(profile, "^.*waits;file:read", 0.3, 1)
end

function Anywhere.it_charges_allocations(runtime)
  local profile = profile_script(
    runtime,
    "--mode alloc",
    [[
    local function many() for i = 1, 9e4 do last = { i, i } end end
    local function few() for i = 1, 3e4 do last = { i, i } end end
    rawset(_G, "last", false)
    many()
    few()]]
  )
  assert_share(profile, ";many$", 0.65, 0.85)
  assert_share(profile, ";few$", 0.15, 0.35)
end

function Anywhere.it_takes_the_heap_with_the_locals_of_the_script(runtime)
  local profile = profile_script(
    runtime,
    "--mode heap",
    [[
    local function kept() local list = {} for i = 1, 2e4 do list[i] = { i } end return list end
    local function dropped() local list = {} for i = 1, 2e4 do list[i] = { i } end return list end
    local list = kept()
    dropped()
    if #list > 0 then return end
    error("not reached")]]
  )
  assert_share(profile, ";kept$", 0.9, 1)
  lu.assertTrue(profile.total > 5e5)
  lu.assertStrContains(profile.sources["s.lua"], "kept()")
end

function Anywhere.it_profiles_a_benchmark_without_its_own_frames(runtime)
  local profile = profile_benchmarks(
    runtime,
    [[
    local function inner(n) local sum = 0 for i = 1, n do sum = sum + i % 7 end return sum end
    local function measured(state) return inner(state.n) + 1 end
    return { { name = "b", setup = function() return { n = 1e4 } end, run = measured } }]]
  )
  assert_share(profile, "^measured;inner$", 0.7, 1)
  for _, fn in ipairs(profile.functions) do
    lu.assertNotStrContains(fn.source, "luaperf")
  end
end

function Plain.it_takes_the_heap_however_the_script_ends(runtime)
  local start =
    "local function kept() local list = {} for i = 1, 2e4 do list[i] = { i } end return list end\n"
  local endings = {
    ["local list = kept() assert(arg[0] == 's.lua') -- a comment"] = 0,
    ["local list = kept() return (function() return [[end]] end)();"] = 0,
    ["local list = kept() os.exit(3)"] = 3,
    ["local list = kept() error('mine')"] = 1,
  }
  for ending, status in pairs(endings) do
    local profile = profile_script(runtime, "--mode heap", start .. ending, status)
    assert_share(profile, "^%(main chunk%);kept$", 0.9, 1)
    lu.assertTrue(profile.total > 5e5, ending)
    lu.assertNotStrContains(table.concat(profile.warnings, " "), "garbage")
  end
end

function Plain.a_call_has_only_its_own_frames(runtime)
  run_with_sampler(
    runtime,
    [[
    function spin(seconds) spinner("inner")(seconds) end
    local sampler = assert(profiler.new({ mode = "cpu" }))
    local function by_tail_calls(count)
      if count > 0 then return by_tail_calls(count - 1) end
      return select("#", sampler:call(spin, 0.05))
    end
    assert(by_tail_calls(5) == 0)
    local problem = {}
    assert(select(2, pcall(sampler.call, sampler, error, problem)) == problem)
    spinner("after")(0.02)
    assert(select(2, sampler:call(math.modf, 1.5)) == 0.5)
    if jit or _VERSION ~= "Lua 5.1" then
      local resume = coroutine.wrap(function() return sampler:call(coroutine.yield, "out") end)
      assert(resume() == "out" and resume("in") == "in")
    end
    local paths = paths_of(assert(profiler.finish(sampler)))
    assert(paths["spin;lua"] > 2e7 and not paths["lua"])]]
  )
end

function Plain.it_leaves_out_a_text_that_was_changed_after_it_was_loaded(runtime)
  support.write(
    "m.lua",
    "return function()\n  local list = {}\n  for i = 1, 2e4 do list[i] = { i * 2 } end\nend\n"
  )
  local profile = profile_script(
    runtime,
    "--mode alloc",
    [[
    dofile("m.lua")()
    local text = io.open("m.lua"):read("*a")
    os.execute("sleep 0.05")
    io.open("m.lua", "w"):close()
    local file = io.open("m.lua", "w")
    file:write((text:gsub("%* 2", "* 3")))
    file:close()]]
  )
  lu.assertNotNil(profile.sources["s.lua"])
  lu.assertNotStrContains(cjson.encode(profile.sources), "i * 3")
end

function Compiling.inlined_functions_are_not_told_apart(runtime)
  local script = [[
    local last = {}
    local function make(i) return { i, math.sin(i) } end
    local function outer()
      local deadline = os.clock() + 0.1
      repeat for i = 1, 1e5 do last[1] = make(i) end until os.clock() > deadline
    end
    outer()]]
  local of_time = profile_script(runtime, "", script)
  assert_share(of_time, "outer;%(outer and inlined calls%)$", 0.3, 1)
  assert_share(of_time, "outer$", 0, 0.2)
  local of_memory = profile_script(runtime, "--mode alloc", script)
  assert_share(of_memory, "outer;%(outer and inlined calls%)$", 0.9, 1)
end

function Compiling.it_tells_compiled_from_interpreted_and_changes_no_trace(runtime)
  run_with_sampler(
    runtime,
    [[
    local compiled, interpreted = spinner("compiled"), spinner("interpreted")
    jit.off(interpreted)
    compiled(0.01)
    local flushes = 0
    jit.attach(function(event) flushes = flushes + (event == "flush" and 1 or 0) end, "trace")
    local sampler = assert(profiler.new({ mode = "cpu" }))
    sampler:start()
    compiled(0.1)
    interpreted(0.1)
    assert(not debug.gethook())
    sampler:stop()
    local keys = { compiled = sampler:key_of(compiled), interpreted = sampler:key_of(interpreted) }
    local samples = assert(profiler.finish(sampler))
    assert(samples.is_luajit and flushes == 0)
    local weights = { compiled = 0, interpreted = 0 }
    for _, sum in ipairs(samples.sums) do
      local place = sum.vm and sum.frames[#sum.frames]
      if place and samples.functions[place].key == keys[sum.vm] then
        weights[sum.vm] = weights[sum.vm] + sum.weight
      end
    end
    assert(weights.compiled > 4e7 and weights.interpreted > 4e7)]]
  )
end

function Compiling.a_benchmark_that_is_inlined_into_its_loop_gets_its_cost(runtime)
  local alone, with_callee = profile_benchmarks(
    runtime,
    [[
    local function alone(state) return math.sin(state.x) * math.exp(state.x) end
    local function helper(x) return math.sin(x) * math.exp(x) end
    local function with_callee(state) return helper(state.x) + 1 end
    local function setup() return { x = 0.5 } end
    return { { name = "a", setup = setup, run = alone }, { name = "b", setup = setup, run = with_callee } }]]
  )
  assert_share(alone, "^alone$", 0.7, 1)
  assert_share(with_callee, "^with_callee;%(with_callee and inlined calls%)$", 0.7, 1)
end

function Compiling.a_script_that_waits_in_compiled_code_goes_on_after_its_duration(runtime)
  local profile, result = profile_script(
    runtime,
    "--mode wall --duration 100ms",
    [[
    local ffi = require "ffi"
    ffi.cdef "int poll(void *, unsigned long, int);"
    local waits_ms = {}
    for i = 1, 405 do waits_ms[i] = i > 400 and 100 or 0 end
    local function serve() for i = 1, #waits_ms do ffi.C.poll(nil, 0, waits_ms[i]) end end
    serve()
    print("served")]]
  )
  lu.assertStrContains(result.stdout .. result.stderr, "served")
  assert_share(profile, "serve", 0.3, 1)
end

function Plain.the_hook_reads_stacks_except_on_luajit(runtime)
  run_with_sampler(
    runtime,
    [[
    local sampler, message = profiler.new({ mode = "cpu", force_hook = true })
    if jit then
      assert(not sampler and message:find("this build of LuaJIT"), message)
      return
    end
    function spin(seconds) return spinner("inner")(seconds) end
    function outer() spin(0.05) end
    sampler:call(outer)
    assert(paths_of(assert(profiler.finish(sampler)))["outer;lua"] > 2e7)]]
  )
end

function Others.an_explanation_names_the_function_that_became_slower()
  local module = "local function slow(n) local sum = 0 for i = 1, n * %d do sum = sum + i %% 7 end return sum end\n"
    .. "return function(state) return slow(state.n) + 1 end\n"
  support.write("before/m.lua", module:format(1))
  support.write("after/m.lua", module:format(4))
  support.write(
    "b.lua",
    "return { { name = 'b', setup = function() return { n = 5e3 } end, run = require 'm' } }"
  )
  -- With fewer processes, a stall in one leaves the time without a verdict.
  local compare = "compare --base before --head after --profile b.lua --processes 10 --time 200ms --lua "
  for _, program in ipairs({ "lua5.1", "tarantool" }) do
    local result = support.luaperf(compare .. program)
    lu.assertStrMatches(result.stdout, ".*Why the time.*\n  slow .*")
  end
end

function Others.luajit_follows_a_fork_and_names_the_functions_of_its_ffi()
  local profile = profile_script({ program = "luajit" }, "", SPINNER .. [[
    local ffi = require "ffi"
    ffi.cdef "int fork(void); int wait(int *); int usleep(int); void *memset(void *, int, size_t);"
    local function fills()
      local bytes, deadline = ffi.new("char[?]", 1e6), os.clock() + 0.1
      repeat ffi.C.memset(bytes, 1, 1e6) until os.clock() > deadline
    end
    jit.off(fills)
    if ffi.C.fork() == 0 then
      spinner("in_child")(0.1)
    else
      fills()
      ffi.C.wait(nil)
    end]])
  assert_share(profile, "in_child", 0.25, 0.75)
  assert_share(profile, "fills;cdata:__call$", 0.25, 0.75)
end

function Others.nginx_keeps_the_waits_and_the_coroutines_of_a_benchmark()
  local nginx = { program = "nginx" }
  local waiting = profile_benchmarks(
    nginx,
    "local function naps() ngx.sleep(0.005) end return { { name = 'a', run = naps } }",
    "--profile=wall"
  )
  assert_share(waiting, "^naps;ngx.sleep", 0.3, 1)
  local resuming = profile_benchmarks(
    nginx,
    [[
    local function body() local sum = 0 for i = 1, 1e6 do sum = sum + i % 7 end return sum end
    return { { name = "a", run = function() return coroutine.wrap(body)() + 1 end } }]]
  )
  assert_share(resuming, "^body$", 0.7, 1)
end

function Others.tarantool_keeps_the_wait_of_a_benchmark()
  local profile = profile_benchmarks(
    { program = "tarantool" },
    "local sleep = require('fiber').sleep local function naps() sleep(0.005) end return { { name = 'a', run = naps } }",
    "--profile=wall"
  )
  assert_share(profile, "^naps;fiber.sleep", 0.3, 1)
end

function Others.luajit_tells_from_outside_too_what_ran_compiled()
  support.write("s.lua", SPINNER .. 'spinner("busy")(0.3)')
  local result = support.luaperf("profile -- luajit s.lua")
  lu.assertStrContains(result.stdout .. result.stderr, "interp.")
end

function Others.tarantool_has_the_stacks_of_its_fibers()
  local profile = profile_script({ program = "tarantool" }, "", SPINNER .. [[
    local fiber = require "fiber"
    local in_fiber, in_main = spinner("in_fiber"), spinner("in_main")
    local function body() for _ = 1, 10 do in_fiber(0.01) fiber.yield() end end
    fiber.create(body)
    for _ = 1, 10 do in_main(0.01) fiber.yield() end]])
  assert_share(profile, "^body;in_fiber", 0.25, 0.75)
  assert_share(profile, "^%(main chunk%);in_main", 0.25, 0.75)
end

local function is_plain(runtime)
  return not runtime.is_host
end

local function is_plain_luajit(runtime)
  return runtime.compiles and not runtime.is_host
end

return tables.merge(
  tables.merge(runtimes.for_each(Anywhere), runtimes.for_each(Plain, is_plain)),
  tables.merge(runtimes.for_each(Compiling, is_plain_luajit), Others)
)
