--- A small HTTP server for one user on this machine. It answers only GET, and never blocks on a client.
--- Each URL starts with a random token, which keeps out other users and other web sites.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"

local M = {}

local MAX_CLIENTS = 32
local MAX_REQUEST_BYTES = 16384

--- A client has 5 s to send its request, and then 30 s to read the reply.
local REQUEST_NS = 5000000000
local REPLY_NS = 30000000000

local REASONS = {
  [200] = "OK",
  [400] = "Bad Request",
  [403] = "Forbidden",
  [404] = "Not Found",
  [405] = "Method Not Allowed",
  [431] = "Request Header Fields Too Large",
}

local COMMON_HEADERS = table.concat({
  "Cache-Control: no-store",
  "Connection: close",
  "Referrer-Policy: no-referrer",
  "X-Content-Type-Options: nosniff",
  "X-Frame-Options: DENY",
  "Cross-Origin-Resource-Policy: same-origin",
}, "\r\n")

--- A route takes the part of the URL after the token. It returns a body and its content type, or nil for 404.
---@alias luaperf.Route fun(path: string): string?, string?

---@class luaperf.HttpClient
---@field request string What has been received so far.
---@field reply string? It is set once the request is whole.
---@field sent integer The number of bytes of the reply that have been sent.
---@field deadline_ns integer The connection is closed after this time.

---@class luaperf.Server
---@field url string
---@field served_ns integer When the server last answered a request that had the token.
---@field package socket table The LuaSocket module.
---@field package listener table
---@field package token string
---@field package route luaperf.Route
---@field package clients table<table, luaperf.HttpClient> The clients by their connections.
local Server = {}
Server.__index = Server

--- Compares a string with the token in constant time, so that the time does not tell how much of it is right.
---@param given string
---@param token string
---@return boolean
local function is_token(given, token)
  local difference = #given ~ #token
  for i = 1, #token do
    difference = difference | ((given:byte(i) or 0) ~ token:byte(i))
  end
  return difference == 0
end

--- Returns whether a request has exactly one Host header, and that header names the loopback address.
--- Another site can point a name of its own at this address, but cannot make a browser send a loopback name.
--- Any port is accepted, because `ssh -L` may forward from another one.
---@param head string
---@return boolean
local function has_local_host(head)
  local hosts = {}
  for host in head:lower():gmatch("\nhost:[ \t]*([^\r \t]*)") do
    local without_port = host:gsub(":%d+$", "")
    table.insert(hosts, without_port)
  end
  return #hosts == 1 and (hosts[1] == "127.0.0.1" or hosts[1] == "localhost")
end

--- Returns a whole HTTP response. Without a body, it has the status's reason as plain text.
---@param status integer
---@param body string?
---@param content_type string?
---@return string
local function response(status, body, content_type)
  body = body or REASONS[status] .. "\n"
  return table.concat({
    ("HTTP/1.1 %d %s"):format(status, REASONS[status]),
    ("Content-Type: %s; charset=utf-8"):format(content_type or "text/plain"),
    ("Content-Length: %d"):format(#body),
    COMMON_HEADERS,
    "",
    body,
  }, "\r\n")
end

--- Returns the response to a request.
---@param self luaperf.Server
---@param head string The request line and the headers.
---@return string
local function answer(self, head)
  local method, token, path = head:match("^(%u+) /([^/ ]*)/?(%S*) HTTP/1%.[01]\r\n")
  if not method then
    return response(400)
  elseif not has_local_host(head) or not is_token(token, self.token) then
    return response(403)
  elseif method ~= "GET" then
    return response(405)
  end
  self.served_ns = core.now()
  local body, content_type = self.route(path)
  return response(body and 200 or 404, body, content_type)
end

---@param self luaperf.Server
---@param connection table
local function disconnect(self, connection)
  connection:close()
  self.clients[connection] = nil
end

--- Reads what a client has sent, and prepares the reply once the request is whole or too long.
---@param self luaperf.Server
---@param connection table
local function receive(self, connection)
  local client = self.clients[connection]
  local bytes, problem, partial = connection:receive(MAX_REQUEST_BYTES + 1 - #client.request)
  client.request = client.request .. (bytes or partial)
  local head = client.request:match("^(.-\r\n)\r\n")
  if head or #client.request > MAX_REQUEST_BYTES then
    client.reply = head and answer(self, head) or response(431)
    client.deadline_ns = core.now() + REPLY_NS
  elseif problem ~= "timeout" then
    disconnect(self, connection)
  end
end

--- Sends as much of the reply as the connection takes. LuaSocket says "timeout" if some of it is left.
---@param self luaperf.Server
---@param connection table
local function send(self, connection)
  local client = self.clients[connection]
  local _, problem, sent = connection:send(client.reply, client.sent + 1)
  if problem == "timeout" then
    client.sent = sent
  else
    disconnect(self, connection)
  end
end

--- If there are MAX_CLIENTS clients, disconnects the one whose deadline comes first.
---@param self luaperf.Server
local function make_room(self)
  local count = 0
  local earliest = nil
  for connection, client in pairs(self.clients) do
    count = count + 1
    if not earliest or client.deadline_ns < self.clients[earliest].deadline_ns then
      earliest = connection
    end
  end
  if earliest and count >= MAX_CLIENTS then
    disconnect(self, earliest)
  end
end

--- Accepts one new client, if one is waiting.
---@param self luaperf.Server
local function accept(self)
  local connection = self.listener:accept()
  if connection then
    make_room(self)
    connection:settimeout(0)
    self.clients[connection] = { request = "", sent = 0, deadline_ns = core.now() + REQUEST_NS }
  end
end

--- Waits up to `seconds` for a connection to be ready, and then serves each one that is.
---@param seconds number
function Server:step(seconds)
  local reading = { self.listener }
  local writing = {}
  for connection, client in pairs(self.clients) do
    if core.now() > client.deadline_ns then
      disconnect(self, connection)
    elseif client.reply then
      table.insert(writing, connection)
    else
      table.insert(reading, connection)
    end
  end
  local readable, writable = self.socket.select(reading, writing, seconds)
  for _, connection in ipairs(writable) do
    send(self, connection)
  end
  for _, connection in ipairs(readable) do
    if self.clients[connection] then
      receive(self, connection)
    end
  end
  if readable[self.listener] then
    accept(self)
  end
end

function Server:__close()
  for connection in pairs(self.clients) do
    disconnect(self, connection)
  end
  self.listener:close()
end

--- Returns 128 random bits as hexadecimal digits.
---@return string
local function random_token()
  local entropy <close> = errors.must(io.open("/dev/urandom", "rb"))
  local high, low = ("jj"):unpack(entropy:read(16))
  return ("%016x%016x"):format(high, low)
end

--- Starts to listen on the loopback address. Raises if it cannot.
---@param port integer With 0, the system chooses a free port.
---@param route luaperf.Route
---@return luaperf.Server
function M.open(port, route)
  local found, socket = pcall(require, "socket")
  if not found then
    errors.fail("serving needs LuaSocket: install lua-socket or the rock luasocket, or use --html FILE")
  end
  local token = random_token()
  local listener, message = socket.bind("127.0.0.1", port)
  if not listener then
    errors.fail("cannot listen on port %d: %s", port, message)
  end
  listener:settimeout(0)
  local _, bound_port = listener:getsockname()
  return setmetatable({
    url = ("http://127.0.0.1:%d/%s/"):format(bound_port, token),
    served_ns = core.now(),
    socket = socket,
    listener = listener,
    token = token,
    route = route,
    clients = {},
  }, Server)
end

--- Returns why a process of the tool's could not serve, or nil if it could.
---@return string?
function M.why_unavailable()
  if not package.searchpath("socket", package.path) then
    return "it needs LuaSocket; install lua-socket, or the rock luasocket"
  end
end

return M
