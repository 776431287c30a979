--- A web server for one user on this machine. It answers GET alone, and never waits for a client.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"

local M = {}

local MAX_CLIENTS, MAX_REQUEST = 32, 16384
local REQUEST_NS, REPLY_NS = 5000000000, 30000000000

local REASONS = {
  [200] = "OK",
  [400] = "Bad Request",
  [403] = "Forbidden",
  [404] = "Not Found",
  [405] = "Method Not Allowed",
  [431] = "Request Header Fields Too Large",
}

local HEADERS = "Cache-Control: no-store\r\nConnection: close\r\nReferrer-Policy: no-referrer\r\n"
  .. "X-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\nCross-Origin-Resource-Policy: same-origin\r\n"

--- Is given what follows the token in the URL. Returns a body and its type, or nothing.
---@alias luaperf.Route fun(path: string): string?, string?

---@class luaperf.Server
---@field url string
---@field served_ns integer When it last answered someone who had the token.
---@field package socket table The module.
---@field package listener table
---@field package token string
---@field package route luaperf.Route
---@field package clients table<table, { request: string, reply: string?, sent: integer, deadline_ns: integer }>
local Server = {}
Server.__index = Server

--- In a time that does not tell how much was right.
---@param given string
---@param token string
---@return boolean
local function is_token(given, token)
  local difference = #given ~ #token
  for i = 1, #token do
    difference = difference | (given:byte(i) or 0) ~ token:byte(i)
  end
  return difference == 0
end

---@param self luaperf.Server
---@param head string
---@return integer status
---@return string? body
---@return string? kind
local function answer(self, head)
  local method, token, path = head:match("^(%u+) /([^/ ]*)/?(%S*) HTTP/1%.[01]\r\n")
  local hosts = {}
  for host in head:lower():gmatch("\nhost:[ \t]*([^\r \t]*)") do
    hosts[#hosts + 1] = host:gsub(":%d+$", "")
  end
  if not method then
    return 400
  end
  -- Another site can point a name of its own at this address, but cannot send these names. Any port
  -- will do, for `ssh -L`.
  if
    #hosts ~= 1
    or hosts[1] ~= "127.0.0.1" and hosts[1] ~= "localhost"
    or not is_token(token, self.token)
  then
    return 403
  elseif method ~= "GET" then
    return 405
  end
  self.served_ns = core.now()
  local body, kind = self.route(path)
  return body and 200 or 404, body, kind
end

---@param self luaperf.Server
---@param connection table
local function drop(self, connection)
  connection:close()
  self.clients[connection] = nil
end

---@param self luaperf.Server
---@param connection table
local function receive(self, connection)
  local client = self.clients[connection]
  local bytes, problem, partial = connection:receive(MAX_REQUEST + 1 - #client.request)
  client.request = client.request .. (bytes or partial)
  local head = client.request:match("^(.-\r\n)\r\n")
  if head or #client.request > MAX_REQUEST then
    local status, body, kind = 431, nil, nil
    if head then
      status, body, kind = answer(self, head)
    end
    body = body or REASONS[status] .. "\n"
    local start = "HTTP/1.1 %d %s\r\nContent-Type: %s; charset=utf-8\r\nContent-Length: %d\r\n"
    client.reply = start:format(status, REASONS[status], kind or "text/plain", #body)
      .. HEADERS
      .. "\r\n"
      .. body
    client.deadline_ns = core.now() + REPLY_NS
  elseif problem ~= "timeout" then
    drop(self, connection)
  end
end

---@param self luaperf.Server
---@param connection table
local function send(self, connection)
  local client = self.clients[connection]
  local _, problem, sent = connection:send(client.reply, client.sent + 1)
  client.sent = sent
  if problem ~= "timeout" then
    drop(self, connection)
  end
end

--- When all places are taken, the client whose time runs out first makes way.
---@param self luaperf.Server
local function accept(self)
  local connection, count, first = self.listener:accept(), 0, nil
  for other, client in pairs(self.clients) do
    count, first =
      count + 1, (not first or client.deadline_ns < self.clients[first].deadline_ns) and other or first
  end
  if connection and count >= MAX_CLIENTS then
    drop(self, first)
  end
  if connection then
    connection:settimeout(0)
    self.clients[connection] = { request = "", sent = 0, deadline_ns = core.now() + REQUEST_NS }
  end
end

--- Does what can be done within `seconds`.
---@param seconds number
function Server:step(seconds)
  local reading, writing = { self.listener }, {}
  for connection, client in pairs(self.clients) do
    if core.now() > client.deadline_ns then
      drop(self, connection)
    else
      table.insert(client.reply and writing or reading, connection)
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
    drop(self, connection)
  end
  self.listener:close()
end

--- Listens on the loopback address. Raises if it cannot.
---@param port integer 0 for any that is free.
---@param route luaperf.Route
---@return luaperf.Server
function M.open(port, route)
  local found, socket = pcall(require, "socket")
  if not found then
    errors.fail("serving needs LuaSocket: install lua-socket or the rock luasocket, or use --html FILE")
  end
  local entropy <close> = errors.must(io.open("/dev/urandom", "rb"))
  local token = ("%016x%016x"):format(("jj"):unpack(entropy:read(16)))
  local listener, message = socket.bind("127.0.0.1", port)
  errors.must(listener, ("cannot listen on port %d: %s"):format(port, message))
  listener:settimeout(0)
  return setmetatable({
    url = ("http://127.0.0.1:%d/%s/"):format(select(2, listener:getsockname()), token),
    served_ns = core.now(),
    socket = socket,
    listener = listener,
    token = token,
    route = route,
    clients = {},
  }, Server)
end

return M
