-- Tests what profiles and explanations say of LuaJIT's compiler, on real LuaJITs.
local cjson = require "cjson"
local lu = require "luaunit"
local profiling = require "spec.support.profiling"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

-- The line that is given is line 4. The nested loops of `smooth` abort traces too, but harmlessly.
local LIBRARY = [[
local function rough(count)
  local sum = 0
  for i = 1, count do
    %s
    sum = sum + (i * i + sum) %% 7
  end
  return sum
end
local function smooth(count)
  local sum = 0
  for _ = 1, 100 do
    for i = 1, count / 100 do sum = sum + i %% 7 end
  end
  return sum
end
local function work() local sum = rough(20000) + smooth(20000) return sum end
]]

local REPEAT =
  "local function main() local stop = os.clock() + 0.3 repeat work() until os.clock() > stop end\n"
local CLOSURE = "local unused = function()\n return 1\n end"

local function profile_of(runtime, line, before, flags)
  support.write("script.lua", LIBRARY:format(line) .. (before or "") .. "\n" .. REPEAT .. "main()")
  local command = "profile --lua %s --rate 2000 script.lua -o profile.json %s"
  local result = support.luaperf(command:format(runtime.program, flags or ""))
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertNotStrContains(result.stderr, "VM handler failed")
  return cjson.decode(support.read("profile.json")), result
end

local function assert_first(profile, line, words, least_share)
  local place = profile.jit[1] or {}
  lu.assertEquals(place.line, line, cjson.encode(profile.jit))
  lu.assertStrContains(place.reason, words)
  lu.assertTrue(place.cost > least_share * profile.total, cjson.encode(place))
end

-- Runs a program that can require luaperf, and returns what it prints.
local function output_of(runtime, code)
  support.write("host.lua", code)
  local line = 'eval "$(%s path --lua %s)" && %s host.lua'
  return support.output(line:format(support.command, runtime.program, runtime.program))
end

function T.a_closure_in_a_hot_loop_is_first_on_the_line_where_it_begins(runtime)
  local profile = profile_of(runtime, CLOSURE)
  assert_first(profile, 4, "makes a closure", 0.2)
  local rough = profiling.named(profile, "rough")
  lu.assertTrue(rough.interpreted > 0.8 * rough.self)
  for _, place in ipairs(profile.jit) do
    lu.assertTrue(place.line == 4 or place.cost < 0.1 * profile.total, cjson.encode(place))
  end
end

function T.a_call_that_cuts_a_trace_is_named(runtime)
  assert_first(profile_of(runtime, "gcinfo()"), 4, "calls gcinfo", 0.02)
end

function T.code_that_jit_off_excludes_and_flushes_are_listed(runtime)
  assert_first(profile_of(runtime, "", "jit.off(rough) keep = rough"), 3, "jit.off", 0.2)
  local flushing = "local calls = work work = function() jit.flush() calls() end"
  assert_first(profile_of(runtime, "", flushing), 0, "jit.flush", 0.02)
end

function T.the_compiler_is_said_to_be_off_only_while_the_script_has_turned_it_off(runtime)
  assert_first(profile_of(runtime, CLOSURE, "work() jit.off()"), 0, "turned off", 0.2)
  local for_a_while = [[
    local function pause() local stop = os.clock() + 0.3 repeat smooth(20000) until os.clock() > stop end
    jit.off() pause() jit.on()]]
  local costs = {}
  local profile = profile_of(runtime, CLOSURE, for_a_while)
  for _, place in ipairs(profile.jit) do
    costs[place.line] = place.cost
  end
  support.assert_between(costs[0] / profile.total, 0.3, 0.6, "the share with the compiler off")
  lu.assertNotNil(costs[4], cjson.encode(profile.jit))
  local cold = "for _ = 1, 300 do loadstring(('x = (x or 0) + 1 '):rep(1000))() end"
  lu.assertNotStrContains(cjson.encode(profile_of(runtime, "", cold).jit), "turned off")
end

function T.a_finalizer_that_runs_as_the_state_closes_is_not_blamed_on_jit_off(runtime)
  local finalized = [[
    keep = newproxy(true)
    getmetatable(keep).__gc = function()
      local stop = os.clock() + 0.2
      repeat for _ = 1, 1e5 do end until os.clock() > stop
    end]]
  local profile = profile_of(runtime, "", finalized)
  lu.assertTrue(profiling.named(profile, "__gc").interpreted > 0.2 * profile.total)
  lu.assertNotStrContains(cjson.encode(profile.jit), "turned off")
end

function T.the_instruction_is_named_without_vmdef(runtime)
  local profile = profile_of(runtime, CLOSURE, "package.path = '' package.preload['jit.vmdef'] = nil")
  assert_first(profile, 4, "makes a closure", 0.2)
end

function T.a_scripts_own_handler_gets_its_events_until_it_is_detached(runtime)
  local handling = [[
    local events = 0
    local function count() events = events + 1 end
    jit.attach(count, "trace") smooth(20000) jit.attach(count)
    local seen = events
    work()
    assert(seen > 0 and events == seen)]]
  assert_first(profile_of(runtime, CLOSURE, handling), 4, "makes a closure", 0.2)
end

function T.a_profile_of_memory_does_not_listen(runtime)
  local profile = profile_of(runtime, CLOSURE, "assert(not debug.getregistry()._VMEVENTS)", "--mode alloc")
  lu.assertEquals({ profile.jit, profile.functions[1].interpreted }, {})
end

function T.a_profiler_that_starts_late_finds_the_blacklisted_loop_and_leaves_nothing_behind(runtime)
  local code = [[
    for _ = 1, 50 do work() end
    local attach = jit.attach
    local perf = require "luaperf"
    local profile = perf.profile(main, { rate = 2000 })
    pcall(perf.profile, error)
    perf.profiler():close()
    print(profile.jit[1].line, profile.jit_is_partial, jit.attach == attach, next(debug.getregistry()._VMEVENTS))]]
  lu.assertEquals(output_of(runtime, LIBRARY:format(CLOSURE) .. REPEAT .. code), "4\ttrue\ttrue\tnil\n")
end

-- A trace that runs inside a handler can crash LuaJIT.
function T.the_code_that_a_listener_calls_is_never_compiled(runtime)
  local code = [[
    local jit_code = require "luaperf.agent.jit_code"
    local started = 0
    jit.attach(function(event, _, fn)
      if event == "start" and debug.getinfo(fn, "S").source:find("jit_code") then started = started + 1 end
    end, "trace")
    local function drive(fn) for _ = 1, 1000 do jit_code.instruction(fn, 1) end end
    jit.off(drive)
    drive(drive)
    print(started)]]
  -- A script's agent is loaded in this way, and not by boot.lua.
  local search = ("package.path = %q\n"):format(support.root .. "/lua/?.lua")
  lu.assertEquals(output_of(runtime, search .. code), "0\n")
end

local EXPLAINED = {}

function EXPLAINED.a_change_that_stops_a_loop_from_compiling_is_explained(runtime)
  support.write("base/lib.lua", LIBRARY:format("") .. "return work")
  support.write("head/lib.lua", "-- Every line has moved.\n" .. LIBRARY:format(CLOSURE) .. "return work")
  support.write("spec.lua", "return { { name = 'work', run = require 'lib' } }")
  local flags = " --processes 8 --time 200ms --warmup 10ms -e lua.bytes --profile --format json"
  local run = support.decoded(
    support.luaperf("compare --base base --head head spec.lua --lua " .. runtime.program .. flags)
  ).run
  local explanation = run.explanations[1]
  local place = explanation.jit[1]
  lu.assertEquals({ place.source, place.line, place.base_processes }, { "lib.lua", 5, 0 })
  lu.assertEquals(place.head_processes, explanation.processes)
end

return tables.merge(
  runtimes.for_each(T, function(runtime)
    return runtime.compiles and not runtime.is_host
  end),
  runtimes.for_each(EXPLAINED, function(runtime)
    return runtime.program == "luajit" or runtime.program == "nvim"
  end)
)
