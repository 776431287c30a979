-- Tests sampling from outside on real servers, each with a planted Lua function that takes 3/4 of the time.
-- They listen only on loopback or a unix socket, and read only the configuration that is given here.
local http = require "socket.http"
local interpreter = require "luaperf.runtime.interpreter"
local lu = require "luaunit"
local reading = require "spec.support.reading"
local socket = require "socket"
local support = require "spec.support"

local T = {}

local HOSTS = assert(os.getenv("WITH_HOSTS"))
local DURATION = " --duration 800ms"
local SIGTERM = 15

local PLANTED = [[
local function heavy(n)
  local x = 0
  for i = 1, 3 * n do x = (x + i) % 7 end
  return x
end
local function light(n)
  local x = 0
  for i = 1, n do x = (x + i) % 7 end
  return x
end
local function serve()
  for _ = 1, 20 do
    heavy(20000)
    light(20000)
  end
  return "served"
end
]]

local function assert_planted(profile, heavy, light)
  reading.assert_share(profile, heavy, 0.55, 0.87)
  reading.assert_share(profile, light, 0.12, 0.38)
end

-- Returns the shell words that run a program of one of the unpacked directories.
local function program(directory, path)
  local root = support.quote(HOSTS .. "/" .. directory)
  local libraries = ("%s/usr/lib/$(gcc -dumpmachine):%s/lib/$(gcc -dumpmachine)"):format(root, root)
  return ("env LD_LIBRARY_PATH=%s %s/%s"):format(libraries, root, path)
end

-- Starts a server, and returns its process id. It is asked to end with the test, so that it ends its workers.
local function start_server(line)
  local job = support.start("exec " .. line)
  support.after(function()
    job.process:signal(SIGTERM)
    job.finish()
  end)
  return job.process:pid()
end

local function free_port()
  local listener = assert(socket.bind("127.0.0.1", 0))
  local _, port = listener:getsockname()
  listener:close()
  return tonumber(port)
end

-- Waits until a server answers on loopback, and then keeps it busy. Returns a function that asks it once.
local function start_requests(port, path)
  local url = ("http://127.0.0.1:%d%s"):format(port, path)
  local function answers()
    return http.request(url) == "served"
  end
  support.eventually("the server", answers)
  local client = ("while require('socket.http').request(%q) do end"):format(url)
  support.start(("exec %s -e %s"):format(support.quote(support.lua), support.quote(client)))
  return answers
end

-- Returns the process id of a Redis that answers, and the shell words that start a client.
local function start_redis()
  local options = " --port 0 --unixsocket redis.sock --save '' --dir ."
  local pid = start_server(program("root", "usr/bin/redis-server") .. options)
  local client = program("root", "usr/bin/redis-cli") .. " -s redis.sock "
  support.eventually("Redis", function()
    return support.shell(client .. "PING").stdout == "PONG\n"
  end)
  return pid, client
end

function T.redis_in_eval()
  local pid, client = start_redis()
  support.write("planted.lua", PLANTED .. "return serve()")
  support.start("exec " .. client .. '-r -1 EVAL "$(cat planted.lua)" 0')
  -- A script has no file, so its functions are known by their lines.
  assert_planted(reading.attach(pid, DURATION), "user_script:1$", "user_script:6$")
  lu.assertEquals(support.output(client .. "--eval planted.lua"), "served\n")
end

function T.the_c_functions_of_redis_have_their_names()
  local pid, client = start_redis()
  support.write("calls.lua", 'for i = 1, 1000 do redis.call("SET", "key", string.rep("x", 5000)) end')
  support.start("exec " .. client .. '-r -1 EVAL "$(cat calls.lua)" 0')
  local profile = reading.attach(pid, DURATION)
  reading.assert_share(profile, "> string.rep$", 0.05, 1)
  reading.assert_share(profile, "> redis.call$", 0.01, 1)
end

local NGINX_CONFIGURATION = [[
load_module ROOT/usr/lib/nginx/modules/ndk_http_module.so;
load_module ROOT/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
user root;
worker_processes 2;
pid nginx.pid;
error_log stderr warn;
events {}
http {
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  lua_package_path "ROOT/usr/share/lua/5.1/?.lua";
  server {
    listen 127.0.0.1:PORT;
    location / { content_by_lua_file planted.lua; }
  }
}
]]

function T.the_workers_of_nginx()
  local port = free_port()
  support.write("planted.lua", PLANTED .. "ngx.print(serve())")
  support.write(
    "nginx.conf",
    (NGINX_CONFIGURATION:gsub("%u+", { ROOT = HOSTS .. "/openresty", PORT = port }))
  )
  local pid = start_server(program("openresty", "usr/sbin/nginx") .. ' -p "$PWD" -c nginx.conf -e stderr')
  local answers = start_requests(port, "/")
  assert_planted(reading.attach(pid, "--children" .. DURATION), "> serve > heavy$", "> serve > light$")
  lu.assertTrue(answers())
end

function T.neovim_in_a_timer()
  local timer = "vim.loop.new_timer():start(0, 1, vim.schedule_wrap(serve)) _G.ask = serve"
  support.write("planted.lua", PLANTED .. timer)
  local nvim = 'env -i PATH="$PATH" HOME="$PWD" nvim --clean --headless -n '
  local pid = start_server(nvim .. "--listen \"$PWD/nvim.sock\" -c 'luafile planted.lua'")
  local function answers()
    local result = support.shell(nvim .. "--server \"$PWD/nvim.sock\" --remote-expr 'v:lua.ask()'")
    return (result.stdout .. result.stderr):find("served") ~= nil
  end
  support.eventually("Neovim", answers)
  assert_planted(reading.attach(pid, DURATION), "serve > heavy$", "serve > light$")
  lu.assertTrue(answers())
end

local PROSODY_CONFIGURATION = [[
run_as_root = true
data_path = "."
certificates = "."
plugin_paths = { "." }
log = { warn = "*console" }
interfaces = { "127.0.0.1" }
http_interfaces = { "127.0.0.1" }
http_ports = { PORT }
https_ports = {}
http_default_host = "localhost"
modules_enabled = { "planted" }
modules_disabled = { "c2s", "s2s", "s2s_auth_certs", "offline" }
VirtualHost "localhost"
]]

-- Starts Prosody with a module that defines `serve`, and returns its process id and its port.
local function start_prosody(module)
  local port = free_port()
  local route = '\nmodule:depends("http") module:provides("http", { route = { GET = serve } })'
  support.write("mod_planted.lua", module .. route)
  support.write("prosody.cfg.lua", (PROSODY_CONFIGURATION:gsub("PORT", port)))
  -- Its script has the places of an installed Prosody.
  local root = HOSTS .. "/root"
  local places = ("s|'/usr/lib/|'%s/usr/lib/|; s|'/etc/prosody'|'.'|; s|'/var/lib/prosody'|'.'|"):format(root)
  support.output(
    ("sed %s %s >prosody"):format(support.quote(places), support.quote(root .. "/usr/bin/prosody"))
  )
  local line = 'env %s %s=%s"/usr/share/lua/5.4/?.lua;;" %s=%s"/usr/lib/$(gcc -dumpmachine)/lua/5.4/?.so;;" '
    .. "lua5.4 prosody -F"
  local tool = "LUAPERF_TOOL=" .. support.quote(interpreter.tool_location())
  local lua_root = support.quote(interpreter.path_with_luaperf(root))
  return start_server(line:format(tool, support.LUA_PATH, lua_root, support.LUA_CPATH, support.quote(root))),
    port
end

function T.prosody_in_a_module()
  local pid, port = start_prosody(PLANTED)
  local answers = start_requests(port, "/planted")
  assert_planted(reading.attach(pid, DURATION), "> serve > heavy$", "> serve > light$")
  lu.assertTrue(answers())
end

-- Each request leaks in the way that its query names, or else writes a snapshot to the file that it names.
local LEAKING = [[
local cache, parked = {}, {}
local function history()
  local lines = {}
  return function(line) lines[#lines + 1] = line end
end
local remember = history()
local leaks = {}
function leaks.listener(data) module:hook_global("server-stopping", function() return data end) end
function leaks.cache(data) cache[tostring(data)] = data end
function leaks.coroutine(data)
  parked[#parked + 1] = coroutine.create(function(request) coroutine.yield() return request end)
  coroutine.resume(parked[#parked], data)
end
function leaks.upvalue(data) remember(data) end
function leaks.registry(data) table.insert(debug.getregistry(), data) end
local function serve(event)
  local query = event.request.url.query or ""
  for i = 1, leaks[query] and 300 or 0 do leaks[query]({ body = ("x"):rep(2000) .. i }) end
  if query:find("%.json$") then assert(require("luaperf").heap():write(query)) end
  return "served"
end]]

function T.prosody_shows_each_leak_between_two_snapshots()
  local _, port = start_prosody(LEAKING)
  local function ask(query)
    return http.request(("http://127.0.0.1:%d/planted?%s"):format(port, query)) == "served"
  end
  support.eventually("the server", function()
    return ask("")
  end)
  local expected = {
    listener = "%(function at mod_planted.lua:8",
    cache = "upvalue cache%[%*%]$",
    coroutine = "upvalue parked%[%*%] %(coroutine%)$",
    upvalue = "upvalue lines%[%*%]$",
    registry = "^debug.getregistry%(%)%[%*%]$",
  }
  for leak, pattern in pairs(expected) do
    lu.assertTrue(ask("before.json") and ask(leak) and ask("after.json"))
    local difference = require("luaperf").diff(support.path("before.json"), support.path("after.json"))
    lu.assertStrContains(difference.growth.holders[1].name, pattern, true, tostring(difference))
  end
end

return T
