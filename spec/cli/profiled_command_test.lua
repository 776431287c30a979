-- Tests the profiles and explanations of commands, with real samples from outside. A busy machine makes many of those
-- unknown, so the tests judge the known ones.
local lu = require "luaunit"
local profiled_commands = require "luaperf.measure.profiled_commands"
local support = require "spec.support"

local T = {}

local LUA = support.quote(support.lua)

local PROGRAM = [[
local function parse()
  local sum = 0
  for i = 1, 2e5 do sum = sum + i end
  %s
end
local function render()
  for _ = 1, 100 do local _ = string.rep("ab", 5000) end
end
parse()
render()
]]

-- It makes the program so much slower that a gate decides on a busy machine too.
local SLOW_LINE = "for i = 1, 1e7 do sum = sum + i end"

local function write_spec(fields)
  support.write("spec.lua", ("return { { name = 'program', %s } }"):format(fields))
end

local function shell_field(line)
  return ("shell = %q"):format(line)
end

local function run(flag)
  local result = support.luaperf("run spec.lua --format json --sources all " .. flag .. support.QUICK)
  lu.assertEquals(result.status, 0, result.stderr)
  return support.decoded(result).entries.program
end

local function gate()
  local result = support.decoded(
    support.luaperf(
      "compare --base base --head head spec.lua --format json --sources all --fail-over 2% "
        .. "--processes 8 --samples 1 --warmup 0 --time 20ms"
    )
  )
  lu.assertEquals(result.status, 3, result.stderr)
  return result.run.explanations[1]
end

local function functions_of(entry)
  lu.assertNotNil(entry.profile, table.concat(entry.warnings or {}, "\n"))
  local by_name = {}
  for _, fn in ipairs(entry.profile.functions) do
    by_name[fn.name] = fn
    lu.assertNotStrContains(fn.source, "luaperf")
  end
  return by_name
end

function T.a_gate_names_the_function_and_the_line_behind_a_wrapper()
  support.write("base/main.lua", PROGRAM:format(""))
  support.write("head/main.lua", "-- Every line has moved.\n" .. PROGRAM:format(SLOW_LINE))
  write_spec(shell_field(LUA .. " main.lua; true"))
  local explanation = gate()
  lu.assertNil(explanation.error)
  local blamed = {}
  for _, fn in ipairs(explanation.functions) do
    blamed[#blamed + 1] = fn.kind == "lua" and fn or nil
  end
  local fn = blamed[1]
  lu.assertEquals(
    { fn.name, fn.source, fn.hottest_line, fn.hottest_text },
    { "parse", "main.lua", 5, SLOW_LINE }
  )
end

function T.a_profile_is_per_run_and_leaves_out_luaperf_and_what_setup_and_prepare_start()
  support.write("main.lua", PROGRAM:format(""))
  support.write("other.lua", "local function other() while os.clock() < tonumber(arg[1]) do end end other()")
  write_spec(
    ([[
    command = { %q, "main.lua" },
    setup = function() return { server = io.popen(%q) } end,
    prepare = function() os.execute(%q) end]]):format(
      support.lua,
      LUA .. " other.lua 0.1",
      LUA .. " other.lua 0.005 & " .. LUA .. " other.lua 0.001"
    )
  )
  local entry = run("--profile")
  local functions = functions_of(entry)
  lu.assertNil(functions.other)
  lu.assertEquals({ functions.parse.source, functions["string.rep"].kind }, { "main.lua", "c" })
  lu.assertNil(functions["(C function in render)"])
  support.assert_between(entry.profile.total / entry.summary["task-clock"].value, 0.3, 4)
end

function T.a_name_that_one_team_has_read_serves_all()
  local function recording(c_name, lua_name)
    return {
      functions = {
        { kind = "c", key = 7, stored_name = c_name },
        { kind = "lua", chunk = "@a.lua", line = 1, last_line = 2, digest = 3, stored_name = lua_name },
        { kind = "lua", chunk = "@a.lua", line = 1, last_line = 2, digest = 4 },
      },
    }
  end
  local commands = profiled_commands.new()
  commands.programs.lua = true
  commands.recordings = { recording(nil, "a.f"), recording("string.rep", nil) }
  commands:conclude()
  lu.assertEquals(commands.recordings, { recording("string.rep", "a.f"), recording("string.rep", "a.f") })
end

function T.a_wrappers_wait_is_not_given_to_any_function()
  support.write("main.lua", PROGRAM:format("require('socket').sleep(0.02)"))
  write_spec(shell_field("sleep 0.04; " .. LUA .. " main.lua"))
  local functions = functions_of(run("--profile=wall"))
  lu.assertTrue(functions["(other waits)"].self > 30e6)
  lu.assertTrue(functions.parse.total > 10e6)
end

function T.a_command_without_lua_keeps_its_figures_and_gets_a_warning()
  write_spec("command = { 'seq', '1000000' }")
  local entry = run("--profile")
  lu.assertNil(entry.profile)
  lu.assertTrue(entry.summary.runtime.value > 0)
  lu.assertStrContains(table.concat(entry.warnings), "no sample showed any Lua in the command, which ran seq")
end

function T.the_modes_of_memory_are_refused_with_the_cause()
  write_spec(shell_field(LUA .. " -e 'return'"))
  local entry = run("--profile=alloc")
  lu.assertNil(entry.profile)
  lu.assertStrContains(table.concat(entry.warnings), "the mode alloc cannot see its allocations")
end

function T.it_works_without_perf_events_and_leaves_no_thread_or_descriptor()
  support.write("main.lua", PROGRAM:format(SLOW_LINE))
  write_spec(("command = { %q, 'main.lua' }"):format(support.lua))
  local result = support.script([[
    if not require("embedding").refuse_perf() then os.exit(77) end
    local core = require "luaperf.core"
    local function count_held()
      return #core.list_directory("/proc/self/fd") + #core.list_directory("/proc/self/task")
    end
    local perf = require "luaperf"
    collectgarbage("stop")
    local before = count_held()
    local entry = perf.run({ "spec.lua" }, { profile = true, time = 0.01, warmup = 0 }).benchmarks[1]
    assert(count_held() == before, "something is still held")
    print(entry.profile.clock)
    for _, fn in ipairs(entry.profile.functions) do print(fn.name) end]])
  lu.skipIf(result.status == 77, "the kernel accepts no seccomp filter")
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertStrContains(result.stdout, "timer\n")
  lu.assertStrContains(result.stdout, "\nparse\n")
end

return T
