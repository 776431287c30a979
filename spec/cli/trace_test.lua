-- Tests `luaperf trace`, and `luaperf frames` on what it writes.
local cjson = require "cjson"
local lu = require "luaunit"
local signals = require "luaperf.util.signals"
local support = require "spec.support"
local tracing = require "spec.support.tracing"

local T = {}

-- Traces a script into t.json. Returns the command's result, and the arguments of each zone by its name.
local function trace_script(code, arguments)
  support.write("s.lua", "local trace, probe = require 'luaperf.trace', require 'probe'\n" .. code)
  local result = support.luaperf("trace s.lua -o t.json " .. (arguments or ""))
  local zones = {}
  for _, event in ipairs(tracing.check_json(support.read("t.json")).traceEvents) do
    if event.ph == "X" then
      zones[event.name] = event.args or {}
    end
  end
  return result, zones
end

-- Returns the summary of a trace, and its explained frames by their numbers.
local function summarize(arguments)
  local summary = cjson.decode(support.luaperf("frames --format json " .. arguments).stdout)
  local slow_frames = {}
  for _, slow in ipairs(summary.worst) do
    slow_frames[slow.number] = slow
  end
  return summary, slow_frames
end

function T.mistakes_get_a_message_that_helps()
  support.assert_refused(support.luaperf("frames x --budget 16"), "such as 16ms")
  support.write("t.json", "<html>")
  support.assert_refused(support.luaperf("frames t.json"), "t.json: not a Chrome trace")
  support.write("idle.lua", "")
  lu.assertStrContains(support.luaperf("trace idle.lua").stderr, "has no events: add zones or use --calls")
end

function T.the_hitch_in_the_example_game_is_found()
  local game = support.quote(support.root .. "/examples/tracing/game.lua")
  lu.assertEquals(support.luaperf("trace " .. game).status, 0)
  local summary, slow_frames = summarize("trace.json --worst 50")
  lu.assertEquals(summary.frames, 300)
  lu.assertEquals(slow_frames[150].zone, "find path")
  lu.assertStrContains(support.luaperf("frames trace.json").stdout, "the zone that grew")
end

function T.real_causes_are_recognised()
  trace_script([[
    local junk = {}
    for i = 1, 400000 do junk[i] = { i } end
    collectgarbage()
    local function drop() junk = nil; collectgarbage() end
    local hitches = { function() probe.nap(3e7) end, function() probe.touch(20000) end, drop }
    for frame = 1, 30 do trace.call("frame", hitches[frame] or os.clock) end]])
  local _, slow_frames = summarize("t.json --worst 30")
  lu.assertEquals(slow_frames[1].cause, "off the CPU")
  for number, expected in pairs({ [2] = "page faults", [3] = "collector" }) do
    -- A busy machine may truly keep any frame off the CPU.
    if slow_frames[number].cause ~= "off the CPU" then
      lu.assertEquals(slow_frames[number].cause, expected)
    end
  end
end

function T.the_trace_is_written_after_an_error_and_an_exit()
  local failed, failed_zones =
    trace_script("trace.enter('open'); print(arg[0], ...); error('boom')", "-- -x y")
  lu.assertEquals(failed.status, 1)
  lu.assertEquals(failed.stdout, "s.lua\t-x\ty\n")
  lu.assertEquals(failed_zones, { open = { unfinished = true } })
  lu.assertStrMatches(
    failed.stderr,
    "%S+: s%.lua:2: boom\n.*in main chunk\n\t%[C%]: in %?\nluaperf: wrote 1 event to .*"
  )
  for _, exit in ipairs({ "os.exit(4)", "os.exit(4, true)" }) do
    local exited, zones = trace_script("trace.enter('open'); " .. exit)
    lu.assertEquals(exited.status, 4)
    lu.assertEquals(zones, { open = { unfinished = true } })
  end
  support.assert_refused(support.luaperf("trace s.lua -o none/t.json"), "cannot write")
  support.assert_refused(support.luaperf("trace s.lua -o s.lua"), "would destroy")
  support.assert_refused(support.luaperf("trace absent.lua"), "absent.lua")
end

function T.ctrl_c_writes_the_trace_even_from_a_pcall_in_a_coroutine()
  support.write(
    "s.lua",
    [[
    coroutine.wrap(function()
      require("luaperf.trace").enter("stuck"); print("ready")
      while true do pcall(function() while true do end end) end
    end)()]]
  )
  local job = support.start("exec " .. support.command .. " trace s.lua")
  support.eventually("the script", function()
    return job.stdout():find("ready")
  end)
  job.process:signal(signals.SIGINT)
  lu.assertEquals(job.finish().status, 130)
  lu.assertEquals(tracing.check_json(support.read("trace.json")).traceEvents[3].name, "stuck")
end

function T.calls_become_zones_through_errors_tail_calls_and_coroutines()
  local _, zones = trace_script(
    [[
    local function fails() error("x") end
    local function last() return 1 end
    local function tail() return last() end
    local function yields() coroutine.yield() end
    pcall(function() fails() end); tail()
    local co = coroutine.wrap(function() yields() end); co(); co()]],
    "--calls"
  )
  lu.assertEquals(zones, {
    ["main chunk (s.lua:0)"] = {},
    ["fails (s.lua:2)"] = { error = true },
    ["(passed to pcall) (s.lua:6)"] = { error = true },
    ["tail (s.lua:4)"] = {},
    ["last (s.lua:3)"] = {},
    ["yields (s.lua:5)"] = {},
    ["(passed to coroutine.wrap) (s.lua:7)"] = {},
    ["require [C]"] = {},
    ["package.searchers [C]"] = {},
    ["(C function) [C]"] = {}, -- This is the loader of the probe.
    ["pcall [C]"] = {},
    ["error [C]"] = { error = true },
    ["coroutine.wrap [C]"] = {},
    ["coroutine.yield [C]"] = {},
    ["(suspended)"] = {},
  })
end

function T.calls_are_named_as_in_a_profile()
  local _, zones = trace_script(
    [[
    local function protected() end
    local object = {}
    function object:method() end
    function global() end
    local function make() local function hidden() end
      return function() return hidden() end end
    pcall(protected); pcall(object.method); pcall(global); pcall(string.rep, "x", 2); make()()
    trace.enter("mine"); trace.call("wrapped", protected); trace.leave()]],
    "--calls"
  )
  local names = { "protected (s.lua:2)", "object:method (s.lua:4)", "global (s.lua:5)", "hidden (s.lua:6)" }
  for _, name in ipairs({ "string.rep [C]", "mine", "wrapped", table.unpack(names) }) do
    lu.assertEquals(zones[name], {}, name)
  end
  for name in pairs(zones) do
    lu.assertNil(name:find("?", 1, true) or name:find("enter"), name)
  end
end

function T.a_function_can_be_the_frame()
  local code = "local function update() end\nfor _ = 1, 3 do update() end"
  local _, zones = trace_script(code, "--calls --frame 'update (s.lua:2)'")
  lu.assertIsNumber(zones["update (s.lua:2)"]["task-clock"])
  lu.assertEquals(zones["main chunk (s.lua:0)"], {})
end

function T.a_script_that_dies_has_its_trace_with_the_names_of_its_calls()
  local code = "local function fatal() string.rep('x', 2); probe.raise(9) end fatal()"
  local result, zones = trace_script(code, "--calls")
  lu.assertEquals(result.status, 137)
  lu.assertStrMatches(result.stderr, "luaperf: the script died of SIGKILL\nluaperf: wrote [^\n]*\n")
  lu.assertEquals({ zones["fatal (s.lua:2)"], zones["string.rep [C]"] }, { { unfinished = true }, {} })
end

function T.the_newest_events_are_kept_and_the_others_counted()
  trace_script("for i = 1, 50000 do trace.instant('i', { i = i }) end probe.exit(0)", "--capacity 10000")
  local written = tracing.check_json(support.read("t.json"))
  local events = written.traceEvents
  lu.assertEquals({ #events - 2, events[3].args.i, events[#events].args.i }, { 10000, 40001, 50000 })
  lu.assertEquals(written.metadata.luaperf.dropped, 40000)
end

function T.a_duration_gives_the_trace_while_the_script_goes_on()
  support.write("s.lua", "require('luaperf.trace').enter('open'); require('probe').wait_for_ever()")
  local job = support.start("exec " .. support.command .. " trace s.lua --duration 1s")
  local written = support.eventually("the trace", function()
    return support.read("trace.json")
  end)
  lu.assertEquals(tracing.check_json(written).traceEvents[3].args, { unfinished = true })
  lu.assertNil(job.process:wait(0))
  job.process:signal(signals.SIGTERM)
  lu.assertEquals(job.finish().status, 143)
end

-- Starts to trace a script that has written to log.txt without flushing, and then runs `code`.
-- The launcher is the words of the shell line before the command: a program that runs it, or a redirection.
local function start_logging_script(code, launcher)
  support.write("log.txt", "")
  support.write("s.lua", [[
    local log = io.open("log.txt", "w"); log:write("kept")
    require("luaperf.trace").enter("open")
    local function ready() print("ready") end
    ]] .. code)
  -- The tests themselves may run with SIGHUP ignored, as under nohup.
  launcher = launcher or "env --default-signal=HUP"
  local job = support.start(("exec %s %s trace s.lua"):format(launcher, support.command))
  support.eventually("the script", function()
    return job.stdout():find("ready")
  end)
  return job
end

function T.a_signal_keeps_the_trace_and_what_the_script_wrote()
  for _, signal in ipairs({ signals.SIGHUP, signals.SIGINT, signals.SIGTERM }) do
    local job = start_logging_script("ready(); while true do end")
    job.process:signal(signal)
    lu.assertEquals(job.finish().status, 128 + signal)
    lu.assertEquals(support.read("log.txt"), "kept")
    lu.assertEquals(tracing.check_json(support.read("trace.json")).traceEvents[3].name, "open")
    os.remove(support.path("trace.json"))
  end
end

function T.a_reader_that_leaves_does_not_lose_the_trace()
  support.write("s.lua", "require('luaperf.trace').enter('open'); while io.write('line\\n') do end")
  support.luaperf("trace s.lua | head -1")
  lu.assertEquals(tracing.check_json(support.read("trace.json")).traceEvents[3].name, "open")
end

function T.a_script_that_waits_for_input_does_not_delay_the_end_for_ever()
  support.shell("mkfifo input")
  local job = start_logging_script("ready(); io.read()", "<>input")
  job.process:signal(signals.SIGTERM)
  lu.assertEquals({ job.finish().status, support.read("log.txt") }, { 143, "kept" })
end

function T.a_script_may_catch_ctrl_c_and_an_ignored_hangup_stays_ignored()
  local job = start_logging_script(
    "log:write(select(2, pcall(function() ready(); while true do end end)))",
    "env --ignore-signal=HUP"
  )
  job.process:signal(signals.SIGHUP)
  job.process:signal(signals.SIGINT)
  lu.assertEquals(job.finish().status, 0)
  lu.assertStrMatches(support.read("log.txt"), "kept.*interrupted!")
end

function T.a_forked_child_has_its_own_events_in_its_own_file()
  local result, zones = trace_script([[
    trace.call("before", os.clock)
    trace.call("around", probe.in_fork, function() trace.call("exits", os.clock); os.exit(0) end)
    probe.in_fork(function() trace.instant("ends by _exit") end)
    probe.in_fork(os.exit)
    probe.become_daemon()
    probe.nap(1e8)
    trace.installed():instant("daemon")]])
  lu.assertEquals(zones, { before = {}, around = {} })
  local found = {}
  for pid in result.stderr:gmatch("a forked child wrote its events to .-/t%.(%d+)%.json") do
    for _, event in ipairs(tracing.check_json(support.read("t." .. pid .. ".json")).traceEvents) do
      if event.ph ~= "M" then
        lu.assertEquals({ event.pid, event.tid }, { tonumber(pid), tonumber(pid) })
        table.insert(found, event.name)
      end
    end
  end
  lu.assertEquals(found, { "exits", "ends by _exit", "daemon" })
  lu.assertEquals(support.output("ls t.*.json | wc -l"), "3\n")
end

return T
