-- Tests how a sender finds a viewer, and that a slow or crashing viewer cannot harm the program.
local core = require "luaperf.core"
local despiker = require "spec.support.despiker"
local lu = require "luaunit"
local probe = require "probe"
local support = require "spec.support"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

-- Writes an executable shell script that runs in the test's directory, and returns its path.
local function program(name, script)
  local path = support.write(name, ("#!/bin/sh\ncd %s\n%s\n"):format(support.quote(support.path()), script))
  support.shell("chmod +x " .. support.quote(path))
  return path
end

local function wait_for_viewer_to_end()
  support.eventually("the viewer's end", function()
    return #support.children() == 0
  end)
end

local function record_frame(zones)
  trace.enter("frame")
  for _ = 1, zones do
    trace.enter(("z"):rep(100))
    trace.leave()
  end
  trace.leave()
end

-- This script hides LuaSocket, so that `luaperf view` is never started, and prints the result of start.
local STARTER = [[
  local trace = require "luaperf.trace"
  package.path = package.path:gsub("[^;]+", function(template)
    return package.searchpath("socket", template) and "" or nil
  end)
  print(trace.sender({ trace.new() }, { frame = { level = 2 } }):start(...))]]

function T.the_places_are_tried_in_order()
  local places = { "given", "despiker", "game/despiker", "bin/despiker" }
  support.write("game/main.lua", STARTER)
  for _, place in ipairs(places) do
    program(place, ('echo %s "$@" >seen.tmp; mv seen.tmp seen'):format(place))
  end
  local line = "PATH=$PWD/bin:$PATH " .. support.lua .. " game/main.lua given"
  for _, place in ipairs(places) do
    lu.assertEquals(support.shell(line).stdout, "true\n")
    local seen = support.eventually(place, function()
      return support.read("seen")
    end)
    lu.assertEquals(seen, place .. " --frameInfo NULL --frameNestLevel 2\n")
    support.shell("rm seen; chmod -x " .. place)
  end
  os.remove(support.path("game/despiker"))
  local message = support.shell(line).stdout
  for _, words in ipairs({
    "no viewer could be started:\n  ./given: Permission denied\n",
    support.path("despiker") .. ": Permission denied\n",
    support.path("game/despiker") .. ": No such file or directory\n",
    "despiker on PATH: not found\n  luaperf view: it needs LuaSocket",
  }) do
    lu.assertStrContains(message, words)
  end
end

function T.reset_disconnects_and_the_next_start_sends_all_again()
  local sender <close> = trace.sender(tracing.start())
  local viewer = program("viewer", 'cat >"$2"; : >"$2 ended"')
  lu.assertEquals({ sender:sending(), sender:update() }, { false, false })
  for count, name in ipairs({ "frame", "tick; $(no)" }) do
    trace.call(name, os.clock)
    lu.assertTrue(sender:start(viewer, { frame = name }))
    lu.assertErrorMsgContains("sending already", sender.start, sender)
    lu.assertEquals({ sender:update(), sender:sending() }, { true, true })
    sender:reset()
    lu.assertFalse(sender:sending())
    wait_for_viewer_to_end()
    lu.assertEquals(#despiker.read(support.read(name))[1], count)
    lu.assertEquals(support.read(name .. " ended"), "")
  end
end

function T.a_stopped_viewer_costs_whole_frames_and_nothing_else()
  local sender <close> = trace.sender(tracing.start({ capacity = 5000 }))
  local signal_to_read <close> = assert(core.fifo(support.path("go")))
  assert(sender:start(program("viewer", "read -r _ <go; cat >out")))
  for _ = 1, 400 do
    record_frame(500)
    lu.assertTrue(sender:update())
  end
  local dropped = sender:dropped()
  support.assert_between(dropped, 250, 350)
  signal_to_read:write("\n")
  support.eventually("the backlog", function()
    return sender:update() and #(support.read("out") or "") > 4 << 20
  end)
  record_frame(500)
  sender:reset()
  wait_for_viewer_to_end()
  local frames = despiker.read(support.read("out"))[1].frames
  lu.assertEquals(#frames, 401 - dropped)
  lu.assertEquals(sender:dropped(), dropped)
  for _, zone in ipairs(frames) do
    lu.assertEquals(#zone, 500)
  end
end

function T.all_that_is_retained_arrives_even_after_the_program_has_ended()
  local signal_to_read <close> = assert(core.fifo(support.path("go")))
  program("viewer", "read -r _ <go; cat >part; mv part out")
  local result = support.script([[
    local trace = require "luaperf.trace"
    local tracer = trace.new()
    tracer:install()
    tracer:enable()
    for _ = 1, 30000 do trace.call("frame", trace.call, ("z"):rep(250), os.clock) end
    local sender = trace.sender({ tracer })
    assert(sender:start("./viewer"))
    assert(sender:update())
    trace.call("frame", os.clock)
    assert(sender:update())]])
  lu.assertEquals({ result.status, result.stderr }, { 0, "" })
  signal_to_read:write("\n")
  local bytes = support.eventually("the stream", function()
    return support.read("out")
  end)
  lu.assertEquals(#despiker.read(bytes)[1].frames, 30001)
end

function T.a_crash_is_reported_once_and_a_plain_end_not_at_all()
  local sender <close> = trace.sender(tracing.start())
  local reports_by_script = {
    ["kill -KILL $$"] = { "died of SIGKILL" },
    ["exit 3"] = { "exited with status 3" },
    exit = {},
  }
  for script, expected in pairs(reports_by_script) do
    local reports = {}
    assert(sender:start(program("viewer", script)))
    local function update()
      record_frame(script == "exit 3" and 0 or 10)
      local _, message = sender:update()
      if message then
        table.insert(reports, message:match("^the viewer %(.*/viewer%) (.*)") or message)
      end
    end
    support.eventually("the end", function()
      update()
      return not sender:sending() and #support.children() == 0
    end)
    support.eventually("the report", function()
      update()
      return #reports == #expected
    end)
    update()
    lu.assertEquals(reports, expected)
    lu.assertEquals({ sender:update() }, { false })
  end
end

function T.a_viewer_that_is_never_looked_at_again_leaves_no_zombie_and_has_none_of_our_files()
  local file <close> = assert(io.open(support.path("private"), "w"))
  local sender <close> = trace.sender(tracing.start())
  assert(sender:start(program("viewer", "ls -l /proc/$$/fd >fds")))
  wait_for_viewer_to_end()
  lu.assertNotStrContains(support.read("fds"), "private")
  lu.assertEquals(io.type(file), "file")
end

function T.a_fifo_may_get_its_reader_late_and_lose_it()
  local sender <close> = trace.sender(tracing.start(), { output = support.path("fifo") })
  support.shell("mkfifo fifo")
  assert(sender:start())
  record_frame(1)
  lu.assertEquals({ sender:update(), sender:sending() }, { true, true })
  local reader = support.start("head -c 100 fifo")
  support.eventually("the reader's end", function()
    return sender:update() == false or not sender:sending()
  end)
  lu.assertStrContains(reader.finish().stdout, "\3\5frame")
end

function T.a_failed_write_is_reported_once()
  local sender <close> = trace.sender(tracing.start())
  lu.assertEquals(
    { sender:start(nil, { output = "/absent/x" }) },
    { nil, "cannot write /absent/x: No such file or directory", 2 }
  )
  assert(sender:start(nil, { output = "/dev/full" }))
  record_frame(1)
  lu.assertEquals({ sender:update() }, { nil, "cannot send to /dev/full: No space left on device", 28 })
  lu.assertEquals({ sender:update(), sender:sending() }, { false, false })
end

function T.a_forked_child_and_a_closed_tracer_do_no_harm()
  local tracer = tracing.start()
  local sender <close> = trace.sender(tracer, { output = support.path("out") })
  assert(sender:start())
  record_frame(1)
  lu.assertTrue(probe.in_fork(function()
    assert(not sender:sending() and not sender:update())
    sender:close()
  end))
  tracer:close()
  sender:update()
  lu.assertEquals(#despiker.read(support.read("out"))[1].frames, 1)
end

function T.threads_may_record_during_an_update()
  tracing.start({ capacity = 500 })
  local recorder = [[
    local trace = require "luaperf.trace"
    for i = 1, 40000 do trace.call(%q, trace.call, "inner", trace.counter, "i", i) end]]
  local updater = [[
    local trace = require "luaperf.trace"
    local sender <close> = trace.sender(trace.installed(), { output = %q })
    assert(sender:start())
    for _ = 1, 300 do trace.call("frame", os.clock); assert(sender:update()) end]]
  local results = {
    require("threads").run(
      updater:format(support.path("out")),
      recorder:format("frame"),
      recorder:format("job")
    ),
  }
  local all = despiker.read(support.read("out"))
  lu.assertEquals(results, { "nil", "nil", "nil" })
  for _, thread in ipairs(all) do
    lu.assertEquals(#thread.frames, #all[1].frames)
    lu.assertTrue(#thread.frames >= 300)
  end
end

function T.mistakes_are_named()
  local tracer <close> = trace.new()
  lu.assertErrorMsgContains("1 to 1024 tracers", trace.sender, {})
  lu.assertErrorMsgContains("item 2 must be an open tracer", trace.sender, { tracer, tracer })
  lu.assertErrorMsgContains("did you mean 'frame'", trace.sender, tracer, { frames = "x" })
  lu.assertErrorMsgContains("'name' must have 1 to 255 bytes", trace.sender, tracer, { frame = "" })
end

return T
