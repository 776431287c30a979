--- The kind of runtime that is nginx with its Lua module, or OpenResty. See luaperf.RuntimeKind.
---
--- The worker is the handler of a request, because only that has the whole API. nginx makes the request itself, over a
--- unix socket in the scratch directory.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local subprocess = require "luaperf.util.subprocess"

local M = { programs = { "nginx", "openresty" }, is_host = true }

--- A sleep counts from nginx's clock, which stands still while a worker waits for its next order.
M.before_order = "ngx.update_time()"

--- A relative path starts in the scratch directory. nginx outlives an error in Lua, so each is followed by an exit.
local CONFIGURATION = [[
  $MODULES
  $VARIABLES
  daemon off;
  master_process off;
  pid nginx.pid;
  error_log stderr warn;
  events {}
  http {
    access_log off;
    client_body_temp_path temporary;
    $TEMPORARY_PATHS
    lua_shared_dict luaperf 16m;
    init_worker_by_lua_block {
      ngx.timer.at(0, function()
        local socket = ngx.socket.tcp()
        local is_connected, message = socket:connect("unix:" .. ngx.config.prefix() .. "socket")
        if not is_connected then
          io.stderr:write(message)
          os.exit(1)
        end
        socket:send("GET /?name=value HTTP/1.0\r\nHost: localhost\r\n\r\n")
        repeat
          local _, problem = socket:receiveany(65536)
        until problem and problem ~= "timeout"
      end)
    }
    lua_socket_log_errors off;
    server {
      listen $SOCKET;
      location / {
        content_by_lua_block {
          io.stderr:write(tostring(select(2, pcall(loadfile(ngx.config.prefix() .. "worker.lua")))))
          os.exit(1)
        }
      }
    }
  }]]

function M.recognize(answer)
  local product, release, series = answer:match("^nginx version: (%a+)/((%d+%.%d+)[%d.]*)")
  local name = product == "openresty" and "OpenResty" or "nginx"
  return release and { name = name .. " " .. series, release = release, version = "5.1" }
end

---@param word string
---@return string
local function quoted(word)
  return '"' .. word:gsub('["\\]', "\\%0") .. '"'
end

--- By program, the options with which it was built.
---@type table<string, string>
local build_options = {}

--- Returns the directives that load the Lua module, unless that is built in. It is looked for where the program
--- expects it, and then beside a program that has been moved.
---@param program string
---@return string
local function module_directives(program)
  local options = build_options[program]
  local expected = options:match("%-%-modules%-path=(%S+)")
    or (options:match("%-%-prefix=(%S+)") or "") .. "/modules"
  local beside = fs.directory_of(core.real_path(program) or program) .. "/../lib/nginx/modules"
  for _, directory in ipairs(options:find("%-%-add%-module=%S*lua") and {} or { expected, beside }) do
    local directives = {}
    for _, name in ipairs({ "ndk_http_module.so", "ngx_http_lua_module.so" }) do
      if core.file_kind(directory .. "/" .. name) then
        table.insert(directives, ("load_module %s;"):format(quoted(directory .. "/" .. name)))
      end
    end
    if #directives > 0 then
      return table.concat(directives, "\n")
    end
  end
  return ""
end

--- nginx drops each variable that its configuration does not name.
---@return string
local function variable_directives()
  local directives = { "env LUA_PATH;", "env LUA_CPATH;", "env LUAPERF_TOOL;" }
  for _, assignment in ipairs(core.environment()) do
    table.insert(directives, ("env %s;"):format(quoted(assignment:match("^[^=]*"))))
  end
  return table.concat(directives, "\n")
end

--- Each of these modules would make a directory in a place of the system's.
---@param program string
---@return string
local function temporary_path_directives(program)
  local directives = {}
  for _, module in ipairs({ "proxy", "fastcgi", "uwsgi", "scgi" }) do
    if not build_options[program]:find("--without-http_" .. module .. "_module", 1, true) then
      table.insert(directives, module .. "_temp_path temporary;")
    end
  end
  return table.concat(directives, "\n")
end

function M.launch(program, code, scratch)
  build_options[program] = build_options[program]
    or subprocess.capture({ "sh", "-c", '"$0" -V 2>&1', program })
    or ""
  local configuration = CONFIGURATION:gsub("%$([%u_]+)", {
    MODULES = module_directives(program),
    VARIABLES = variable_directives(),
    TEMPORARY_PATHS = temporary_path_directives(program),
    SOCKET = quoted("unix:" .. scratch .. "/socket"),
  })
  return {
    argv = { program, "-p", scratch .. "/", "-c", "nginx.conf", "-e", "stderr" },
    files = { ["nginx.conf"] = configuration, ["worker.lua"] = code },
  }
end

return M
