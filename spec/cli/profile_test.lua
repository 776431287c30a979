-- Tests `luaperf profile`: the script keeps its arguments, output and status, and the profile is always written.
local cjson = require "cjson"
local lu = require "luaunit"
local profiling = require "spec.support.profiling"
local support = require "spec.support"

local T = {}

local WORK = [[
local function work() require("spec.support.profiling").burn(40) end
work()
]]

local function assert_has_work(file)
  local profile = cjson.decode((assert(support.read(file), "no profile")))
  lu.assertEquals(profiling.named(profile, "work").source, "script.lua")
  os.remove(support.path(file))
end

function T.the_script_has_its_own_arguments_and_output_and_the_table_goes_to_standard_error()
  support.write("script.lua", WORK .. "print(arg[0], ...)")
  local result = support.luaperf("profile script.lua --top 1 --sources all -- --mode 'a b'")
  lu.assertEquals({ result.status, result.stdout }, { 0, "script.lua\t--mode\ta b\n" })
  lu.assertStrMatches(
    result.stderr,
    "[%d.]+ ms CPU time, %d+ samples[^\n]*\n.* M%.burn .* more functions\n.*hottest lines.*"
  )
end

function T.a_profile_on_standard_output_is_not_mixed_with_what_the_script_prints()
  support.write("script.lua", WORK .. "print('hello') os.execute('echo child')")
  local result = support.luaperf("profile script.lua --format json")
  lu.assertEquals(cjson.decode(result.stdout).kind, "profile")
  lu.assertStrContains(result.stderr, "hello\n")
  lu.assertStrContains(result.stderr, "child\n")
end

function T.the_profile_is_written_however_the_script_ends_and_the_status_is_its_own()
  for ending, status in pairs({
    ["return"] = 0,
    ["error('boom')"] = 1,
    ["error({})"] = 1,
    ["os.exit(7)"] = 7,
    ["os.exit(false, true)"] = 1,
    ["coroutine.wrap(os.exit)(5)"] = 5,
    ["require('embedding').exit(9)"] = 9,
    ["local function overflow() return overflow() + 1 end overflow()"] = 1,
    ["for name in pairs(string) do string[name] = nil end table, pairs, ipairs, type = nil"] = 0,
    ["local G, next = _G, next for name in next, G do G[name] = nil end"] = 0,
    ["require('probe').exit(6)"] = 6,
    ["require('probe').exec('exit 8')"] = 8,
    ["require('luaperf.core').change_directory('/')"] = 0,
  }) do
    support.write("script.lua", WORK .. ending)
    local result = support.luaperf("profile script.lua -o out.json")
    lu.assertEquals(result.status, status, ending .. "\n" .. result.stderr)
    assert_has_work("out.json")
  end
end

function T.the_profile_is_written_when_a_signal_ends_the_script()
  local SIGHUP, SIGINT, SIGTERM = 1, 2, 15
  for _, case in ipairs({
    { SIGINT, "while true do end" },
    { SIGTERM, "coroutine.wrap(function() while true do end end)()" },
    { SIGHUP, "while true do require('probe').nap(1e9) end" },
    { SIGTERM, "require('probe').spin(100e9)" },
  }) do
    local signal, stuck = table.unpack(case)
    support.write("script.lua", WORK .. "print('ready') io.stdout:flush() " .. stuck)
    -- The tests themselves may run with SIGHUP ignored, as under nohup.
    local job =
      support.start("exec env --default-signal=HUP " .. support.command .. " profile script.lua -o out.json")
    support.eventually("the script", function()
      return job.stdout() == "ready\n"
    end)
    job.process:signal(signal)
    lu.assertEquals(job.finish().status, 128 + signal, stuck)
    assert_has_work("out.json")
  end
end

local function read_profile()
  return cjson.decode((assert(support.read("out.json"), "no profile")))
end

-- Starts to profile a script into out.json, and waits until it has printed a line.
local function start(code, flags)
  support.write("script.lua", "local probe = require 'probe' " .. code)
  os.remove(support.path("out.json"))
  local job =
    support.start(("exec %s profile script.lua -o out.json --sources all %s"):format(support.command, flags))
  support.eventually("the script", function()
    return job.stdout():find("\n")
  end)
  return job
end

local function await_profile()
  support.eventually("the profile", function()
    return support.read("out.json")
  end)
  return read_profile()
end

function T.a_script_that_dies_has_its_profile_and_a_line_that_says_how()
  for number, name in pairs({ [6] = "SIGABRT", [9] = "SIGKILL", [11] = "SIGSEGV", [14] = "signal 14" }) do
    local sort = "local t = {} for i = 1, 50000 do t[i] = i * 7919 % 10007 end table.sort(t) "
    support.write("script.lua", WORK .. sort .. ("require('probe').raise(%d)"):format(number))
    local result =
      support.shell(("ulimit -c 0; exec %s profile script.lua -o out.json"):format(support.command))
    lu.assertEquals(result.status, 128 + number)
    lu.assertStrContains(result.stderr, "luaperf: the script died of " .. name)
    support.assert_between(profiling.named(read_profile(), "work").total, 20e6, 70e6)
    lu.assertEquals(profiling.named(read_profile(), "table.sort").kind, "c")
  end
end

function T.forked_children_are_in_the_profile()
  support.write(
    "script.lua",
    [[
    local burn, probe = require("spec.support.profiling").burn, require "probe"
    local function parent() burn(100) end
    local function child() burn(50) end
    local function daemon() burn(200) end
    parent()
    probe.in_fork(child) probe.in_fork(child)
    os.execute("sleep 100 >/dev/null 2>&1 & echo $! >sleeper")
    probe.become_daemon() probe.close_descriptors()
    daemon()]]
  )
  lu.assertEquals(support.luaperf("profile script.lua -o out.json").status, 0)
  -- A program that the script has started is not waited for.
  support.output("kill $(cat sleeper)")
  local profile = read_profile()
  for name, ms in pairs({ parent = 100, child = 100, daemon = 200 }) do
    support.assert_between(profiling.named(profile, name).total / 1e6, ms * 0.7, ms * 1.35, name)
  end
  -- The samples still come at the full rate after their descriptor was closed.
  support.assert_between(profile.samples, profile.clock == "perf" and 140 or 20, 500)
end

function T.the_waits_of_a_daemon_are_sampled()
  local code =
    "local function rest() probe.nap(3e8) end probe.become_daemon() probe.close_descriptors() print() rest()"
  lu.assertEquals(start(code, "--mode wall").finish().status, 0)
  support.assert_between(profiling.named(read_profile(), "rest").total, 200e6, 20e9)
end

function T.a_child_that_is_forked_after_a_change_of_user_is_sampled_in_the_mode_wall()
  lu.skipIf(require("probe").sanitized, "a sanitizer cannot look for leaks after a change of user")
  support.write(
    "script.lua",
    [[local probe = require "probe"
    local function child() local start = os.clock() repeat until os.clock() > start + 0.1 end
    assert(probe.drop_privileges())
    probe.in_fork(function() child() end)]]
  )
  lu.assertEquals(support.luaperf("profile script.lua --mode wall -o out.json").status, 0)
  lu.assertTrue(profiling.named(read_profile(), "child").total > 0)
end

function T.the_mode_wall_is_refused_after_a_change_of_user_with_a_remedy_that_works()
  lu.skipIf(require("probe").sanitized, "a sanitizer cannot look for leaks after a change of user")
  local result = support.script([[local perf, probe = require "luaperf", require "probe"
    local early = assert(perf.profiler({ mode = "wall" }))
    assert(probe.drop_privileges())
    print(early:start())
    print(perf.profiler({ mode = "wall" }))]])
  lu.assertStrMatches(
    result.stdout,
    "true\nnil\t.*changed its user.*make the profiler before that change.*\t13\n"
  )
end

function T.ctrl_c_ends_the_following_of_a_daemon_and_leaves_it_running()
  local job = start("local pid = probe.become_daemon() " .. WORK .. "print(pid) probe.wait_for_ever()", "")
  local pid = job.stdout():match("%d+")
  support.after(function()
    os.execute("kill -9 " .. pid)
  end)
  support.eventually("the first process to end", function()
    return support.shell("cat .err*").stdout:find("following")
  end)
  job.process:signal(2)
  lu.assertEquals(job.finish().status, 0)
  lu.assertTrue(support.alive(pid))
  assert_has_work("out.json")
end

function T.a_duration_gives_the_profile_while_the_script_goes_on()
  local job = start(WORK .. "print('ready') probe.wait_for_ever()", "--mode wall --duration 500ms")
  local profile = await_profile()
  lu.assertEquals(profile.functions[1].name, "probe.wait_for_ever")
  support.assert_between(profile.total, 100e6, 3e9)
  lu.assertNil(job.process:wait(0))
  job.process:signal(15)
  lu.assertEquals(job.finish().status, 143)
  lu.assertEquals(read_profile().total, profile.total)
end

-- The cache takes 26 MB, and as much again is garbage.
local SERVER = [[
local text = ("x"):rep(100000)
local function serve()
  collectgarbage("stop")
  local cache = {}
  for i = 1, 260 do cache[i] = text .. i; local _ = i .. text end
  print("ready")
  %s
end
serve()]]

local function assert_has_cache(profile, what)
  support.assert_between(profiling.named(profile, "serve").total, 25.9e6, 26.5e6, what)
  lu.assertFalse(profiling.warns(profile, "garbage"), what)
end

function T.heap_is_taken_before_the_stack_unwinds()
  for _, case in ipairs({
    { "error('boom')", 1 },
    { "local _ = cache.none.field", 1 },
    { "os.exit(3)", 3 },
    { "os.exit(3, true)", 3 },
    { "require('embedding').exit(9)", 9 },
    { "while true do end", 130, signal = 2 },
    { "pcall(function() print() while true do end end)", 0, signal = 2, lines = "ready\n\n" },
    { "coroutine.wrap(function() while true do end end)()", 143, signal = 15 },
    { "probe.wait_for_ever()", 130, signal = 2 },
  }) do
    local job = start(SERVER:format(case[1]), "--mode heap")
    if case.signal then
      support.eventually("the loop", function()
        return job.stdout() == (case.lines or "ready\n")
      end)
      job.process:signal(case.signal)
    end
    lu.assertEquals(job.finish().status, case[2], case[1])
    assert_has_cache(read_profile(), case[1])
  end
end

function T.heap_can_be_taken_of_a_server_that_goes_on()
  local job = start(SERVER:format("while true do probe.nap(1e7) end"), "--mode heap --duration 2s")
  assert_has_cache(await_profile())
  job.process:signal(2)
  lu.assertEquals(job.finish().status, 130)
end

function T.heap_says_when_it_could_not_collect()
  local in_coroutine = SERVER:format("error('boom')"):gsub("serve%(%)$", "coroutine.wrap(serve)()")
  for code, status in pairs({ [SERVER:format("probe.raise(9)")] = 137, [in_coroutine] = 1 }) do
    lu.assertEquals(start(code, "--mode heap").finish().status, status)
    support.assert_between(read_profile().total, 51.9e6, 53e6)
    lu.assertTrue(profiling.warns(read_profile(), "may include garbage"))
  end
end

function T.heap_shows_what_filled_the_memory()
  lu.skipIf(require("probe").sanitized, "a sanitizer needs more address space")
  support.write(
    "script.lua",
    "local function serve()\nlocal s, cache = ('x'):rep(1e5), {}\n"
      .. "for i = 1, 1e9 do cache[i] = s .. i end end serve()"
  )
  local result = support.shell(
    ("ulimit -v 200000; exec %s profile script.lua --mode heap -o out.json"):format(support.command)
  )
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stderr, "not enough memory")
  lu.assertEquals(read_profile().lines[1].line, 3)
  support.assert_between(read_profile().lines[1].self, 90e6, 205e6)
end

function T.what_only_awaits_finalizers_is_not_in_the_heap()
  support.write(
    "script.lua",
    [[
    local kept, held = ("k"):rep(1e6), {}
    for i = 1, 10 do held[i] = setmetatable({ ("x"):rep(1e6) }, { __gc = function() held[i + 1] = nil end }) end
    held[1] = nil]]
  )
  support.luaperf("profile script.lua --mode heap -o out.json")
  support.assert_between(read_profile().total, 1e6, 1.05e6)
end

function T.heap_counts_what_the_scripts_top_level_locals_hold()
  for _, ending in ipairs({ "", "os.exit(0)", "error('boom')" }) do
    local code = "#!/usr/bin/env lua\nlocal kept = ('x'):rep(1000000)\ndo local _ = ('y'):rep(3000000) end\n"
    support.write("script.lua", code .. ending)
    support.luaperf("profile script.lua --mode heap -o out.json")
    local line = cjson.decode(support.read("out.json")).lines[1]
    lu.assertEquals(line.line, 2, ending)
    support.assert_between(line.self, 1e6, 1.01e6)
  end
end

function T.a_daemons_heap_has_what_it_kept_from_before_its_fork_and_not_what_it_freed()
  local code = [[
    local function keep() return ("k"):rep(3e6) end
    local function drop() return ("d"):rep(9e6) end
    local kept, dropped = { keep() }, { drop() }
    %s
    dropped = nil
    print()
    local own = ("o"):rep(1e6)]]
  for _, fork in ipairs({ "probe.become_daemon() probe.nap(1.5e9)", "probe.in_fork(os.clock)" }) do
    lu.assertEquals(start(code:format(fork), "--mode heap").finish().status, 0)
    support.assert_between(read_profile().total, 4e6, 4.1e6, fork)
  end
end

function T.a_script_in_the_mode_heap_has_no_hook()
  support.write("script.lua", "print(debug.gethook()) debug.sethook(debug.gethook())")
  local result = support.luaperf("profile script.lua --mode heap")
  lu.assertEquals({ result.status, result.stdout }, { 0, "nil\n" })
end

function T.a_profile_says_that_some_forks_found_no_room()
  lu.skipIf(require("probe").sanitized, "a sanitizer needs more address space")
  support.write("script.lua", "for _ = 1, 3 do require('probe').in_fork(os.clock) end")
  support.shell(("ulimit -v 600000; exec %s profile script.lua -o out.json"):format(support.command))
  lu.assertTrue(profiling.warns(read_profile(), "some of the script is missing"))
end

function T.luaperf_can_profile_itself_writing_a_page()
  local run = support.root .. "/spec/fixtures/format-1/run.json"
  local line = "profile %s/lua/bin/luaperf -o own.json -- report %s -o page.html"
  lu.assertEquals(support.luaperf(line:format(support.root, run)).status, 0)
  lu.assertStrContains(support.read("page.html"), "<!doctype html>")
end

function T.mistakes_are_refused_before_the_script_runs()
  support.write("script.lua", "print('ran')")
  support.write("broken.lua", "local =")
  for arguments, words in pairs({
    ["missing.lua"] = "missing.lua",
    ["broken.lua"] = "broken.lua:1:",
    ["script.lua --mode time"] = "one of cpu, wall, alloc, heap",
    ["script.lua --rate 1e9"] = "from 1 to 10000",
    ["script.lua -o script.lua"] = "would destroy",
    ["script.lua -o out.svg"] = "cannot be written as .svg",
    ["script.lua -o missing/out.json"] = "cannot write",
  }) do
    support.assert_refused(support.luaperf("profile " .. arguments), words)
  end
end

function T.a_profile_that_cannot_be_written_is_shown_and_fails_the_command()
  support.write("out/.keep", "")
  support.write("script.lua", WORK .. "os.execute('rm -r out')")
  local result = support.luaperf("profile script.lua --sources all -o out/profile.json")
  lu.assertEquals(result.status, 1)
  lu.assertStrMatches(result.stderr, ".*M%.burn.*cannot write out/profile.json.*")
end

return T
