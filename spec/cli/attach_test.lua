-- Tests `luaperf profile --pid` and `luaperf profile -- COMMAND`, which sample from outside.
local attaching = require "spec.support.attaching"
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local probe = require "probe"
local profiling = require "spec.support.profiling"
local programs = require "luaperf.agent.programs"
local support = require "spec.support"

local T = {}

local LUA = support.quote(support.lua)
local SIGINT, SIGKILL, SIGTERM, SIGCONT, SIGSTOP = 2, 9, 15, 18, 19

-- Returns Lua code that spends some milliseconds in a function of the given name.
local function work(name, ms)
  return ("local function %s() require('spec.support.profiling').burn(%d) end %s() "):format(name, ms, name)
end

local function assert_shares(profile)
  -- At the addresses that a sanitizer gives to the coroutine's stack, its loop may take three times as long.
  local slack = require("probe").sanitized and 0.35 or 0.12
  for name, share in pairs({ sixty = 0.6, thirty = 0.3, ten = 0.1 }) do
    support.assert_between(attaching.known_share(profile, name), share - slack, share + slack, name)
  end
end

local function stack_that_ends_in(profile, name)
  for _, stack in ipairs(profile.stacks) do
    if profile.functions[stack.frames[#stack.frames] + 1].name == name then
      return profiling.hottest_stack({ functions = profile.functions, stacks = { stack } })
    end
  end
  return nil
end

-- Starts luaperf on a running job, and waits until it samples.
local function start_sampling(target, flags)
  local line = "exec %s profile --pid %d -o out.json %s 2>&1"
  local job = support.start(line:format(support.command, target.pid, flags or ""))
  support.eventually("the sampling", function()
    return job.stdout():find("sampling process")
  end)
  return job
end

local function cpu_ticks(pid)
  return tonumber(fs.read("/proc/" .. pid .. "/stat"):match(".*%)" .. (" %S+"):rep(11) .. " (%d+)"))
end

local function await_work(pid, ticks)
  local before = cpu_ticks(pid)
  support.eventually("the target's work", function()
    return cpu_ticks(pid) >= before + ticks
  end)
end

function T.a_command_gives_the_profile_that_a_script_would_and_keeps_its_output_and_status()
  support.write("shares.lua", attaching.SHARES .. "os.exit(7)")
  local profile, result = attaching.profile("--rate 2000 -- " .. LUA .. " shares.lua 0.4")
  lu.assertEquals({ result.status, profile.method, profile.mode }, { 7, "outside", "cpu" })
  lu.assertStrContains(result.stderr, "ready\n")
  assert_shares(profile)
  support.assert_between(profile.total, 400e6, 600e6)
  local in_coroutine = "(main chunk) > coroutine.wrap > (passed to coroutine.wrap) > thirty"
  lu.assertEquals(stack_that_ends_in(profile, "thirty"), in_coroutine)
  lu.assertEquals(stack_that_ends_in(profile, "ten"), "(main chunk) > pcall > ten")
  lu.assertEquals(profile.sources["shares.lua"], attaching.SHARES .. "os.exit(7)\n")
  if profile.clock == "perf" then
    lu.assertEquals(profile.lines[1].line + profile.lines[2].line, 1 + 2, "the lines of sixty and thirty")
  end
end

function T.a_running_process_is_sampled_for_a_duration_and_goes_on()
  local target = attaching.start(attaching.SHARES, "1000")
  local result = support.luaperf(("profile --pid %d --duration 300ms --sources all"):format(target.pid))
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertStrMatches(result.stdout, ".* CPU time, %d+ samples.* sixty +target.lua:1\n.*")
  local profile = attaching.profile(("--pid %d --duration 300ms"):format(target.pid))
  lu.assertEquals(profile.rate, 100)
  support.assert_between(profile.total, 1, 1e9)
  lu.assertTrue(support.alive(target.pid))
end

function T.shares_are_true_where_perf_event_open_is_refused_and_no_line_is_guessed()
  support.write("shares.lua", attaching.SHARES)
  local profile = attaching.profile("--rate 2000 -- " .. LUA .. " shares.lua 0.8", attaching.WITHOUT_PERF)
  lu.assertEquals(profile.clock, "timer")
  assert_shares(profile)
  support.assert_between(profile.total, 800e6, 1000e6)
  lu.assertTrue(profiling.warns(profile, "no registers"))
  for _, line in ipairs(profile.lines) do
    lu.assertTrue(line.line > 3, "a loop that calls nothing has a line")
  end
end

function T.without_perf_events_a_call_that_lets_the_scheduler_in_does_not_draw_samples()
  support.write("clock.lua", "repeat for _ = 1, 100000 do end until os.clock() > 0.6")
  local profile = attaching.profile("--rate 2000 -- " .. LUA .. " clock.lua", attaching.WITHOUT_PERF)
  local clock = profiling.all_named(profile, "os.clock")[1] or { total = 0 }
  support.assert_between(clock.total / profile.total, 0, 0.035)
end

function T.c_functions_have_the_names_that_they_have_inside()
  support.write(
    "names.lua",
    [[
    local cjson, burn = require "cjson", require("spec.support.profiling").keep_calling
    local text, list = ("word "):rep(2000), { ("x"):rep(2000):byte(1, -1) }
    local json, file = cjson.encode(list), io.tmpfile()
    file:write(("line\n"):rep(2000))
    burn(40, function() for _ in text:gmatch("%a+") do end end)
    burn(60, function() for _ in ipairs(list) do end end)
    burn(40, function() for _ in utf8.codes(text) do end end)
    burn(40, function() file:seek("set") for _ in file:lines() do end end)
    burn(40, function() file:seek("set") file:read("a"):gsub(".", "%0") end)
    burn(40, cjson.decode, json)]]
  )
  local outside = attaching.profile("--rate 5000 -- " .. LUA .. " names.lua")
  for _, name in ipairs({ "string.gmatch", "ipairs", "utf8.codes", "io.lines" }) do
    lu.assertEquals(profiling.named(outside, name .. " iterator").kind, "c")
  end
  for _, name in ipairs({ "string.gsub", "cjson.decode" }) do
    lu.assertEquals(profiling.named(outside, name).source, "[C]")
  end
end

function T.the_collector_has_its_row()
  support.needs("task-clock")
  support.write("garbage.lua", "local live = {} for i = 1, 1e6 do live[i % 50000] = { i } end")
  local profile = attaching.profile("--rate 5000 -- " .. LUA .. " garbage.lua")
  lu.assertEquals(stack_that_ends_in(profile, "(collector)"), "(main chunk) > (collector)")
  support.assert_between(attaching.known_share(profile, "(collector)"), 0.1, 0.9)
end

function T.a_wrapper_its_children_and_each_exec_are_followed()
  support.write("first.lua", work("first", 100))
  support.write(
    "second.lua",
    work("second", 100) .. ("require('probe').exec(%q)"):format("exec " .. LUA .. " third.lua")
  )
  support.write("third.lua", work("third", 100))
  support.write(
    "wrapper.sh",
    ("i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; %s first.lua; %s second.lua"):format(LUA, LUA)
  )
  for _, command in ipairs({ support.command, attaching.WITHOUT_PERF }) do
    local profile = attaching.profile("--rate 2000 -- sh wrapper.sh", command)
    for _, name in ipairs({ "first", "second", "third" }) do
      support.assert_between(profiling.named(profile, name).total, 10e6, 150e6, name)
    end
    local shell = core.real_path(assert(programs.find("sh"))):match("[^/]*$")
    lu.assertTrue(profiling.named(profile, ("(program %s)"):format(shell)).total > 0)
    support.assert_between(profile.total, 300e6, 900e6)
  end
end

function T.the_time_of_processes_too_short_to_sample_is_in_the_total()
  support.write("brief.lua", work("brief", 2))
  support.write("last.lua", work("last", 250))
  local loop = ("for i in $(seq 40); do %s brief.lua; done; %s last.lua"):format(LUA, LUA)
  local profile = attaching.profile("--rate 40 -- sh -c " .. support.quote(loop))
  support.assert_between(profiling.named(profile, "last").total, 1, 250e6 + 40 * 2e6)
  lu.assertTrue(profile.total >= 250e6 + 40 * 2e6 - 20e6)
end

function T.each_thread_and_each_state_counts()
  local chunks = ("%q, %q"):format(work("one", 300), work("two", 300))
  support.write("two_states.lua", "require('threads').run(" .. chunks .. ")")
  for _, command in ipairs({ support.command, attaching.WITHOUT_PERF }) do
    local profile = attaching.profile("--rate 2000 -- " .. LUA .. " two_states.lua", command)
    -- The C library of musl does not say where a thread's stack is.
    if profile.clock == "perf" or fs.read("/proc/self/maps"):find("/libc%.so%.6") then
      support.assert_between(attaching.known_share(profile, "one"), 0.15, 0.85)
      support.assert_between(attaching.known_share(profile, "two"), 0.15, 0.85)
    end
  end
end

function T.children_are_sampled_only_when_asked_for()
  local target = attaching.start([[
    local probe = require "probe"
    local function in_worker() require("spec.support.profiling").burn(30) end
    local function serve() in_worker() end
    print("ready") io.stdout:flush()
    while true do probe.in_fork(serve) end]])
  local flags = ("--pid %d --duration 400ms --rate 2000"):format(target.pid)
  lu.assertTrue(attaching.known_share((attaching.profile(flags .. " --children")), "in_worker") > 0.6)
  local alone = support.luaperf("profile --sources all " .. flags)
  lu.assertNotStrContains(alone.stdout, "in_worker")
end

function T.a_daemon_that_a_command_leaves_is_followed()
  support.write("daemon.lua", "require('probe').become_daemon() " .. work("in_daemon", 100))
  local profile, result = attaching.profile("--rate 2000 -- " .. LUA .. " daemon.lua")
  lu.assertEquals(result.status, 0)
  lu.assertTrue(attaching.known_share(profile, "in_daemon") > 0.7)
end

function T.wall_charges_a_wait_to_its_stack_and_leaves_idle_threads_and_wrappers_out()
  support.write(
    "waits.lua",
    "local function waiter() require('probe').nap(300e6) end coroutine.wrap(waiter)()\n" .. work("busy", 50)
  )
  for _, command in ipairs({ support.command, attaching.WITHOUT_PERF }) do
    local profile =
      attaching.profile("--mode wall -- sh -c " .. support.quote(LUA .. " waits.lua; true"), command)
    lu.assertEquals(
      stack_that_ends_in(profile, "probe.nap"),
      "(main chunk) > coroutine.wrap > waiter > probe.nap"
    )
    support.assert_between(profiling.named(profile, "waiter").total, 200e6, 360e6)
    for _, fn in ipairs(profile.functions) do
      lu.assertFalse(fn.name:find("^%(program") ~= nil and fn.total > 100e6, fn.name)
    end
  end
end

function T.waits_that_pass_while_luaperf_is_suspended_are_unknown_and_not_the_next_ones()
  local target = attaching.start([[
    local nap = require("probe").nap
    local function early() for _ = 1, 50 do nap(10e6) end end
    local function late() print("late") io.stdout:flush() nap(100e9) end
    local function first() print("ready") io.stdout:flush() while not io.open("go") do nap(1e6) end end
    first() early() late()]])
  local job = start_sampling(target, "--mode wall --rate 500 --sources all")
  probe.nap(50e6)
  job.process:signal(SIGSTOP)
  support.write("go", "")
  support.eventually("the last wait", function()
    return target.stdout():find("late")
  end)
  local resumed_ns = core.now()
  job.process:signal(SIGCONT)
  probe.nap(50e6)
  job.process:signal(SIGINT)
  job.finish()
  local profile = cjson.decode(support.read("out.json"))
  local late = profiling.all_named(profile, "late")[1] or { total = 0 }
  lu.assertTrue(late.total < core.now() - resumed_ns + 200e6)
  lu.assertTrue(profiling.named(profile, "(unknown)").total > 200e6)
end

function T.time_in_the_kernel_is_in_its_function_or_in_a_row_of_its_own()
  support.write(
    "kernel.lua",
    "local file = io.open('/dev/urandom') local function draw() file:read(60000) end "
      .. "require('spec.support.profiling').keep_calling(300, draw)\n"
      .. work("busy", 100)
  )
  local profile = attaching.profile("--rate 2000 -- " .. LUA .. " kernel.lua")
  local kernel = profiling.all_named(profile, "(kernel)")[1]
  support.assert_between(profile.total, 400e6, 550e6)
  support.assert_between(profiling.named(profile, "busy").total, 1, 130e6)
  if kernel then
    lu.assertTrue(kernel.total > 150e6 and profiling.warns(profile, "may not sample the kernel"))
  else
    lu.assertTrue(attaching.known_share(profile, "draw") > 0.4)
  end
end

function T.a_system_call_that_writes_to_the_stack_is_read_like_any_other_code()
  support.write(
    "clock.lua",
    [[
    local function ask() for _ = 1, 100 do os.clock() end end
    local function add() for i = 1, 1000 do local _ = i + i end end
    local spent = 0
    repeat
      local started = os.clock()
      ask()
      spent = spent + os.clock() - started
      for _ = 1, 20 do add() end
    until started > 0.5
    io.stderr:write("the share is ", spent / os.clock(), "\n")]]
  )
  local profile, result = attaching.profile("--rate 2000 -- " .. LUA .. " clock.lua")
  lu.skipIf(profiling.all_named(profile, "(kernel)")[1], "this user may not sample the kernel")
  local share = tonumber(result.stderr:match("the share is (%S+)"))
  support.assert_between(attaching.known_share(profile, "ask"), share - 0.12, share + 0.12)
end

function T.no_wait_and_no_write_of_the_target_is_cut_short()
  support.write("calls.lua", "os.exit(require('embedding').wait_and_write(1000) == 0)")
  for _, command in ipairs({ support.command, attaching.WITHOUT_PERF }) do
    local _, result = attaching.profile("--mode wall --rate 10000 -- " .. LUA .. " calls.lua", command)
    lu.assertEquals(result.status, 0)
  end
end

function T.the_target_runs_on_while_luaperf_is_suspended_and_after_it_is_killed()
  local target = attaching.start(attaching.SHARES, "1000")
  local job = start_sampling(target, "--rate 5000")
  job.process:signal(SIGSTOP)
  await_work(target.pid, 5)
  job.process:signal(SIGCONT)
  await_work(target.pid, 2)
  job.process:signal(SIGKILL)
  lu.assertEquals(job.finish().status, -SIGKILL)
  await_work(target.pid, 5)
  lu.assertStrContains(fs.read("/proc/" .. target.pid .. "/status"), "TracerPid:\t0\n")
end

function T.a_command_outlives_luaperf_and_gets_no_signal_from_it()
  support.write("shares.lua", "print(require('luaperf.core').pid()) " .. attaching.SHARES)
  for _, signal in ipairs({ SIGTERM, SIGKILL }) do
    local job =
      support.start(("exec %s profile -o out.json -- %s shares.lua 30"):format(support.command, LUA))
    local pid = support.eventually("the command", function()
      return job.stdout():match("^(%d+)\nready")
    end)
    support.after(function()
      os.execute("kill " .. pid)
    end)
    await_work(pid, 10)
    job.process:signal(signal)
    lu.assertEquals(job.finish().status, signal == SIGTERM and 128 + SIGTERM or -SIGKILL)
    await_work(pid, 2)
    lu.assertEquals(cjson.decode(support.read("out.json")).method, "outside")
  end
end

function T.the_profile_so_far_is_written_at_ctrl_c_and_when_the_target_ends()
  local target = attaching.start(attaching.SHARES, "1000")
  for _, ending in ipairs({ "luaperf", "target" }) do
    local job = start_sampling(target, "--rate 1000 --sources all")
    await_work(target.pid, 15)
    local ended = ending == "luaperf" and job or target
    ended.process:signal(ending == "luaperf" and SIGINT or SIGKILL)
    local result = job.finish()
    lu.assertEquals(result.status, 0, result.stdout)
    lu.assertEquals(result.stdout:find("has ended") ~= nil, ending == "target")
    local profile = cjson.decode(support.read("out.json"))
    lu.assertEquals(stack_that_ends_in(profile, "ten"), "(main chunk) > pcall > ten")
    os.remove(support.path("out.json"))
  end
end

function T.a_name_from_the_target_stays_text()
  support.write(
    "names.lua",
    [[_G["\27[2J\nbad"] = load("for _ = 1, 3e7 do end", "=\27]0;title\7") _G["\27[2J\nbad"]()]]
  )
  local result = support.luaperf("profile --sources all -- " .. LUA .. " names.lua")
  lu.assertStrContains(result.stderr, "title")
  lu.assertNil(result.stderr:find("[\27\7]"))
end

function T.a_process_that_is_missing_or_has_no_lua_is_refused_at_once_with_the_remedy()
  attaching.needs_siblings()
  local highest = fs.line("/proc/sys/kernel/pid_max")
  support.assert_refused(support.luaperf("profile --pid " .. highest), "there is no process", "pgrep")
  local shell = support.start("sleep 30 & echo $!; wait")
  local child = support.eventually("the shell", function()
    return shell.stdout():match("%d+\n")
  end)
  support.after(function()
    os.execute("kill " .. child)
  end)
  support.assert_refused(
    support.luaperf("profile --pid " .. shell.process:pid()),
    "has no Lua in it",
    "--children"
  )
end

function T.a_process_of_another_user_is_refused_with_the_remedy()
  lu.skipIf(probe.uid() ~= 0, "only root can start a process of another user")
  support.needs_program("setpriv")
  local target = attaching.start(attaching.SHARES, "1000")
  -- luaperf keeps the right to read its own files.
  local as_nobody = "setpriv --reuid 65534 --inh-caps +dac_read_search --ambient-caps +dac_read_search "
  local result = support.shell(("%s %s profile --pid %d"):format(as_nobody, support.command, target.pid))
  support.assert_refused(result, "no permission to read process", "as that user, or as root")
end

function T.an_idle_target_and_a_command_without_lua_give_no_profile_and_say_why()
  local target = attaching.start("print('ready') io.stdout:flush() require('probe').nap(100e9)")
  support.eventually("the wait", function()
    return fs.read("/proc/" .. target.pid .. "/stat"):find("%) S ")
  end)
  local result = support.luaperf(("profile --pid %d --duration 50ms -o out.json"):format(target.pid))
  lu.assertEquals({ result.status, support.read("out.json") }, { 1 })
  lu.assertStrMatches(result.stderr, ".*has Lua 5.%d, but was idle.*%-%-mode wall.*")
  result = support.luaperf("profile -- true")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stderr, "no sample showed any Lua")
end

function T.mistakes_are_named()
  support.write("script.lua", "")
  support.assert_refused(support.luaperf("profile"), "just one of these")
  support.assert_refused(support.luaperf("profile script.lua --pid 1"), "just one of these")
  support.assert_refused(support.luaperf("profile --pid 0"), "--pid")
  support.assert_refused(support.luaperf("profile script.lua --children"), "--children is for --pid")
  support.assert_refused(support.luaperf("profile --mode heap -- true"), "works only inside a program")
  lu.assertEquals(support.luaperf("profile -- no-such-program").status, 127)
  lu.assertStrContains(support.luaperf("profile -- ./script.lua").stderr, "leave out the --")
end

return T
