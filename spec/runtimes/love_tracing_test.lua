-- Tests the tracer in LÖVE, whose threads are Lua states of their own.
local cjson = require "cjson"
local lu = require "luaunit"
local support = require "spec.support"
local tracing = require "spec.support.tracing"

local T = {}

local WITHOUT_DISPLAY = "SDL_VIDEODRIVER=dummy XDG_DATA_HOME=$PWD "
local EXAMPLE = support.quote(support.root .. "/examples/tracing/love")

-- Returns the set of the tracks that have each name.
local function tracks_by_name(json)
  local tracks = {}
  for _, event in ipairs(tracing.check_json(json).traceEvents) do
    tracks[event.name] = tracks[event.name] or {}
    tracks[event.name][event.tid] = true
  end
  return tracks
end

local function assert_names_the_cause(path)
  local summary = cjson.decode(support.luaperf("frames --worst 180 --format json " .. path).stdout)
  local causes = {}
  for _, frame in ipairs(summary.worst) do
    causes[frame.zone] = frame.cause
  end
  lu.assertEquals(causes.next_meadow, "off the CPU")
end

function T.the_slow_frame_of_the_example_is_explained()
  local line = "%s%s trace --lua love %s headless"
  local result = support.shell(line:format(WITHOUT_DISPLAY, support.command, EXAMPLE))
  lu.assertEquals(result.status, 0, result.stderr)
  assert_names_the_cause("trace.json")
  lu.assertStrContains(support.luaperf("frames trace.json").stdout, "\n#120 ")
  local tracks = tracks_by_name(support.read("trace.json"))
  lu.assertNotEquals(next(tracks["grow meadow"]), next(tracks.frame))
end

function T.the_example_sends_its_frames_to_a_viewer()
  support.write("despiker", "#!/bin/sh\ncat >sent; mv sent sent.despiker")
  local line = 'chmod +x despiker; eval "$(%s path)"; %slove %s headless'
  local result = support.shell(line:format(support.command, WITHOUT_DISPLAY, EXAMPLE))
  lu.assertEquals(result.status, 0, result.stderr)
  support.eventually("the end of the stream", function()
    return support.read("sent.despiker")
  end)
  assert_names_the_cause("sent.despiker")
end

-- The thread's loop has no call but the tracer's, and ends only once that has recorded. If the loop were compiled to
-- read the flag just once, it would run for hours.
function T.a_compiled_loop_notices_a_tracer_that_another_thread_enables()
  support.write(
    "game/conf.lua",
    "function love.conf(t) t.modules.window, t.modules.graphics, t.modules.audio = nil end"
  )
  support.write(
    "game/thread.lua",
    [[
    local trace = require "luaperf.trace"
    jit.attach(function(event, _, fn)
      if event == "stop" and debug.getinfo(fn).what == "main" then love.thread.getChannel("c"):push(true) end
    end, "trace")
    print(pcall(loadstring("local trace = ... for _ = 1, 1e13 do trace.enter(nil) end"), trace))
    trace.call("in thread", coroutine.wrap(trace.instant), "in coroutine")]]
  )
  support.write(
    "game/main.lua",
    [[
    local trace = require "luaperf.trace"
    local thread = love.thread.newThread("thread.lua")
    thread:start()
    love.thread.getChannel("c"):demand()
    love.timer.sleep(0.05)
    local tracer = trace.new()
    tracer:install()
    tracer:enable()
    trace.call("in main", thread.wait, thread)
    tracer:write("trace.json")
    love.event.quit()]]
  )
  local result = support.shell(('eval "$(%s path)"; %slove game'):format(support.command, WITHOUT_DISPLAY))
  lu.assertStrContains(result.stdout, "bad argument #1 to 'enter'", false, result.stderr)
  local tracks = tracks_by_name(support.read("trace.json"))
  lu.assertNotEquals(next(tracks["in main"]), next(tracks["in thread"]))
  lu.assertNotEquals(next(tracks["in coroutine"]), next(tracks["in thread"]))
end

return T
