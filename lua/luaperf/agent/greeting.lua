--- The first module of an agent's process. It tells the tool which Lua this is and what that can do, and then takes
--- the other modules from the tool.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"

local M = {}

---@class luaperf.Greeting
---@field version string Such as "Lua 5.4".
---@field release string? Such as "5.4.8". It is nil if the program that embeds Lua does not tell.
---@field bytecode string An empty chunk, compiled. Two Luas that give the same can load each other's bytecode.
---@field may_fork boolean Whether a fork of the process is whole, because it has no other thread.
---@field compiles boolean? It is LuaJIT.
---@field is_openresty boolean? It is OpenResty's fork of LuaJIT.

--- What a program that embeds Lua needs of a worker.
---@class luaperf.HostNeeds
---@field before_order fun()

---@return luaperf.Greeting
function M.of_this_lua()
  return {
    version = _VERSION,
    release = core.LUA_IDENT and core.LUA_IDENT:match("Lua ([%d.]+)"),
    bytecode = string.dump(assert(dialect.load("", "=empty"))),
    may_fork = not core.has_threads(),
    compiles = dialect.jit and true,
    is_openresty = dialect.jit and dialect.jit.prngstate and true,
  }
end

--- Greets the tool, and serves it as a worker. The tool answers with the bytecode of some modules, by name.
---@param host luaperf.HostNeeds?
function M.main(host)
  local channel = assert(core.inherited_channel())
  channel:send(true, M.of_this_lua())
  for name, bytecode in pairs(channel:receive() or {}) do
    package.preload[name] = dialect.load(bytecode, name, "b")
  end
  require("luaperf.agent.serve").main(channel, host)
end

return M
