-- The viewer's server. spec/web has its page.
local cjson = require "cjson"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local signals = require "luaperf.util.signals"
local socket = require "socket"
local support = require "spec.support"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local function serve(arguments, environment)
  local job = support.start(
    ("exec env DISPLAY= WAYLAND_DISPLAY= BROWSER= %s %s view %s"):format(
      environment or "",
      support.command,
      arguments
    )
  )
  job.port, job.token = support
    .eventually("the URL", function()
      return job.stdout():match(".*\n")
    end)
    :match("^http://127%.0%.0%.1:(%d+)/(%x+)/\n")
  function job.ask(request)
    local connection = assert(socket.connect("127.0.0.1", job.port))
    connection:settimeout(20)
    connection:send(request)
    local reply, _, partial = connection:receive("*a")
    connection:close()
    return tonumber((reply or partial):match("^HTTP/1.1 (%d+)")), (reply or partial):match("\r\n\r\n(.*)")
  end
  function job.get(path, host)
    return job.ask(("GET /%s HTTP/1.1\r\nHost: %s\r\n\r\n"):format(path, host or "127.0.0.1:" .. job.port))
  end
  function job.data()
    return cjson.decode(select(2, job.get(job.token .. "/data?after=0")))
  end
  return job
end

local TRACE = '[{"name":"frame","ph":"X","ts":5,"dur":2,"pid":1,"tid":1}]'

function T.only_loopback_with_the_token_and_its_own_name_is_served()
  support.write("a.json", TRACE)
  local job = serve("a.json")
  local token = job.token
  lu.assertEquals(#token, 32)
  lu.assertStrContains(fs.read("/proc/net/tcp"), ("0100007F:%04X 00000000:0000 0A"):format(job.port))
  lu.assertEquals(job.data().batches[1].zones, { 0, 0, 0, 2000, 2000, 1 })
  for expected, requests in pairs({
    [200] = { { token .. "/" }, { token .. "/", "LOCALHOST:8080" } },
    [403] = {
      { "" },
      { "data?after=0" },
      { token:sub(2) .. "/" },
      { token .. "0/" },
      { token .. "/", "example.test" },
      { token .. "/", "localhost\r\nHost: b" },
    },
    [404] = { { token .. "/../a.json" }, { token .. "/data?after=" .. ("9"):rep(30) } },
  }) do
    for _, request in ipairs(requests) do
      lu.assertEquals(job.get(table.unpack(request)), expected, request[1])
    end
  end
  lu.assertEquals(job.ask(("POST /%s/ HTTP/1.1\r\nHost: localhost\r\n\r\n"):format(token)), 405)
  lu.assertEquals(job.ask(("GET /%s/ HTTP/1.1\r\n\r\n"):format(token)), 403)
  lu.assertEquals({ job.ask("\0\r\n\r\n"), (job.ask(("x"):rep(16385))) }, { 400, 431 })
  job.process:signal(signals.SIGINT)
  lu.assertEquals(job.finish().status, 130)
end

function T.idle_connections_do_not_lock_the_user_out()
  support.write("a.json", TRACE)
  local job, idle = serve("a.json"), {}
  for i = 1, 100 do
    idle[i] = assert(socket.connect("127.0.0.1", job.port))
  end
  lu.assertEquals(job.get(job.token .. "/"), 200)
  lu.assertTrue(#require("luaperf.core").list_directory("/proc/" .. job.process:pid() .. "/fd") < 50)
  for _, connection in ipairs(idle) do
    connection:close()
  end
end

function T.a_live_stream_keeps_its_newest_frames_and_opens_a_browser()
  support.write("browser", '#!/bin/sh\necho "$1" >opened')
  support.shell("mkfifo fifo; chmod +x browser")
  local job = serve("fifo --keep 2 --frameInfo NULL --frameNestLevel 1", "BROWSER=./browser")
  local sender <close> = trace.sender(tracing.start(), { output = support.path("fifo") })
  assert(sender:start())
  for round = 1, 4 do
    trace.call("tick", os.clock)
    sender:update()
    support.eventually("the frame", function()
      return job.data().about.last == round
    end)
  end
  local data = job.data()
  lu.assertEquals({ data.about.live, #data.batches, data.batches[1].frames[2] }, { true, 2, 3 })
  sender:close()
  support.eventually("the end", function()
    return not job.data().about.live and support.read("opened") == job.stdout()
  end)
end

function T.standard_input_may_be_either_format_and_faults_are_named()
  support.write("a.json", TRACE)
  support.write("bad", ("=I4s4"):pack(0, "\1\3\5frame\2\2"))
  for input, expected in pairs({
    ["a.json"] = {},
    bad = { "the stream is corrupt at offset 17: a zone ends that never began; this is what came before" },
  }) do
    local job = serve("<" .. input)
    support.eventually("the end", function()
      return not job.data().about.live
    end)
    lu.assertEquals({ job.data().about.warnings, job.data().batches[1].names }, { expected, { "frame" } })
    lu.assertStrContains(support.luaperf("view --html - <" .. input).stdout, '"names":["frame"]')
  end
  support.write("notes.txt", "hello")
  support.assert_refused(support.luaperf("view notes.txt"), "notes.txt: not a Chrome trace")
  support.assert_refused(support.luaperf("view absent.json"), "absent.json: No such file")
  support.assert_refused(support.luaperf("view a.json --html /absent/a.html"), "cannot write /absent/a.html")
  support.assert_refused(
    support.luaperf("view a.json --port " .. serve("a.json").port),
    "cannot listen on port"
  )
end

return T
