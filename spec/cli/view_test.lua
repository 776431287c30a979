-- Tests `luaperf view` and its server. spec/web/viewer.test.mjs tests the page.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local signals = require "luaperf.util.signals"
local socket = require "socket"
local support = require "spec.support"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local ONE_FRAME = '[{"name":"frame","ph":"X","ts":5,"dur":2,"pid":1,"tid":1}]'

-- A running `luaperf view`, with its `job`, `port` and `token`.
local Viewer = {}
Viewer.__index = Viewer

-- Sends a raw request, and returns the status and the body of the reply.
function Viewer:send(request)
  local connection = assert(socket.connect("127.0.0.1", self.port))
  connection:settimeout(20)
  connection:send(request)
  local whole, _, partial = connection:receive("*a")
  connection:close()
  local reply = whole or partial
  return tonumber(reply:match("^HTTP/1.1 (%d+)")), reply:match("\r\n\r\n(.*)")
end

function Viewer:get(path, host)
  host = host or "127.0.0.1:" .. self.port
  return self:send(("GET /%s HTTP/1.1\r\nHost: %s\r\n\r\n"):format(path, host))
end

-- Returns all that the page would be given.
function Viewer:data()
  local _, body = self:get(self.token .. "/data?after=0")
  return cjson.decode(body)
end

-- Starts a viewer, and waits for its URL. It opens no browser, unless `environment` names one.
local function serve(arguments, environment)
  local line = "exec env DISPLAY= WAYLAND_DISPLAY= BROWSER= %s %s view %s"
  local job = support.start(line:format(environment or "", support.command, arguments))
  local url = support.eventually("the URL", function()
    return job.stdout():match(".*\n")
  end)
  local port, token = url:match("^http://127%.0%.0%.1:(%d+)/(%x+)/\n")
  return setmetatable({ job = job, port = port, token = token }, Viewer)
end

function T.only_loopback_with_the_token_and_its_own_name_is_served()
  support.write("a.json", ONE_FRAME)
  local viewer = serve("a.json")
  local token = viewer.token
  lu.assertEquals(#token, 32)
  local listening_on_loopback = ("0100007F:%04X 00000000:0000 0A"):format(viewer.port)
  lu.assertStrContains(fs.read("/proc/net/tcp"), listening_on_loopback)
  -- Track 0, name 0, start 0, a duration and a self time of 2,000 ns, and level 1.
  lu.assertEquals(viewer:data().batches[1].zones, { "aaaANhAKpc" })
  for _, request in ipairs({
    { status = 200, path = token .. "/" },
    { status = 200, path = token .. "/", host = "LOCALHOST:8080" },
    { status = 403, path = "" },
    { status = 403, path = "data?after=0" },
    { status = 403, path = token:sub(2) .. "/" },
    { status = 403, path = token .. "0/" },
    { status = 403, path = token .. "/", host = "example.test" },
    { status = 403, path = token .. "/", host = "localhost\r\nHost: b" },
    { status = 404, path = token .. "/../a.json" },
    { status = 404, path = token .. "/data?after=" .. ("9"):rep(30) },
  }) do
    lu.assertEquals(viewer:get(request.path, request.host), request.status, request.path)
  end
  lu.assertEquals(viewer:send(("POST /%s/ HTTP/1.1\r\nHost: localhost\r\n\r\n"):format(token)), 405)
  lu.assertEquals(viewer:send(("GET /%s/ HTTP/1.1\r\n\r\n"):format(token)), 403)
  lu.assertEquals(viewer:send("\0\r\n\r\n"), 400)
  lu.assertEquals(viewer:send(("x"):rep(16385)), 431)
  viewer.job.process:signal(signals.SIGINT)
  lu.assertEquals(viewer.job.finish().status, 130)
end

function T.idle_connections_do_not_lock_the_user_out()
  support.write("a.json", ONE_FRAME)
  local viewer = serve("a.json")
  local idle = {}
  for i = 1, 100 do
    idle[i] = assert(socket.connect("127.0.0.1", viewer.port))
  end
  lu.assertEquals(viewer:get(viewer.token .. "/"), 200)
  local descriptors = core.list_directory("/proc/" .. viewer.job.process:pid() .. "/fd")
  lu.assertTrue(#descriptors < 50)
  for _, connection in ipairs(idle) do
    connection:close()
  end
end

function T.a_live_stream_keeps_its_newest_frames_and_opens_a_browser()
  support.write("browser", '#!/bin/sh\necho "$1" >opened')
  support.shell("mkfifo fifo; chmod +x browser")
  local viewer = serve("fifo --keep 2 --frameInfo NULL --frameNestLevel 1", "BROWSER=./browser")
  local sender <close> = trace.sender(tracing.start(), { output = support.path("fifo") })
  assert(sender:start())
  for round = 1, 4 do
    trace.call("tick", os.clock)
    sender:update()
    support.eventually("the frame", function()
      return viewer:data().about.last == round
    end)
  end
  local data = viewer:data()
  local oldest_frame_number = data.batches[1].frames[2]
  lu.assertEquals(data.about.live, true)
  lu.assertEquals(#data.batches, 2)
  lu.assertEquals(oldest_frame_number, 3)
  sender:close()
  support.eventually("the end", function()
    return not viewer:data().about.live and support.read("opened") == viewer.job.stdout()
  end)
end

function T.standard_input_may_be_either_format_and_problems_are_named()
  support.write("a.json", ONE_FRAME)
  -- This stream starts a frame, and then ends it twice.
  support.write("bad", ("=I4s4"):pack(0, "\1\3\5frame\2\2"))
  for input, warnings in pairs({
    ["a.json"] = {},
    bad = { "the stream is corrupt at offset 17: a zone ends that never began; this is what came before" },
  }) do
    local viewer = serve("<" .. input)
    support.eventually("the end", function()
      return not viewer:data().about.live
    end)
    lu.assertEquals(viewer:data().about.warnings, warnings)
    lu.assertEquals(viewer:data().batches[1].names, { "frame" })
    lu.assertStrContains(support.luaperf("view --html - <" .. input).stdout, '"names":["frame"]')
  end
  support.write("notes.txt", "hello")
  support.assert_refused(support.luaperf("view notes.txt"), "notes.txt: not a Chrome trace")
  support.assert_refused(support.luaperf("view absent.json"), "absent.json: No such file")
  support.assert_refused(support.luaperf("view a.json --html /absent/a.html"), "cannot write /absent/a.html")
  local port_in_use = serve("a.json").port
  support.assert_refused(support.luaperf("view a.json --port " .. port_in_use), "cannot listen on port")
end

function T.neither_view_nor_frames_writes_over_its_trace()
  support.write("t.json", ONE_FRAME)
  support.output("ln -s t.json link.json")
  for _, arguments in ipairs({
    "view t.json --html t.json",
    "view link.json -o ./t.json",
    "view --html t.json < t.json",
    "frames t.json -o t.json",
    "frames t.json --format table -o link.json",
    "frames /dev/stdin -o t.json < t.json",
  }) do
    support.assert_refused(support.luaperf(arguments), "would destroy an input")
    lu.assertEquals(support.read("t.json"), ONE_FRAME)
  end
end

return T
