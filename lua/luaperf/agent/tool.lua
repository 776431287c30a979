--- Lets the agent use the tool, which runs only on its own version of Lua. On that version the tool is loaded into this
--- process. Any other Lua is foreign, and starts a process of the tool's for each call.
local core = require "luaperf.agent.core"

local M = {}

--- It has the tool's interpreter, and then the directories of its modules, with semicolons between. It is read now,
--- because nginx drops its environment later.
local LOCATION = os.getenv("LUAPERF_TOOL")

local EPIPE = 32
local ECONNRESET = 104

local unpack = rawget(table, "unpack") or rawget(_G, "unpack")

--- Returns the command that starts the tool, and calls a function of one of its modules.
---@param module string
---@param call string As Lua code.
---@return string[]
function M.command(module, call)
  local location = LOCATION
  if not core.IS_FOREIGN then
    location = M.call("luaperf.runtime.interpreter", "tool_location")
  elseif not location then
    error('LUAPERF_TOOL is not set, so luaperf cannot find its own Lua; run: eval "$(luaperf path)"', 0)
  end
  local program, directories = location:match("^([^;]*);?(.*)")
  local path = directories:gsub("[^;]+", "%0/?.lua;%0/?/init.lua")
  local cpath = directories:gsub("[^;]+", "%0/?.so")
  local code = ("package.path, package.cpath = %q, %q; require(%q).%s"):format(path, cpath, module, call)
  -- With -E it ignores LUA_INIT, which is meant for this Lua.
  return { program, "-E", "-e", code }
end

--- Is the main function of a process of the tool's. It answers one call.
function M.serve()
  local channel = assert(core.inherited_channel())
  local sent, message = channel:send(pcall(M.call, channel:receive()))
  if not sent then
    channel:send(false, "luaperf's own Lua cannot answer: " .. message)
  end
  -- Closing the state would only make the caller wait.
  os.exit(0)
end

--- Waits for the answer of M.serve, and returns its results.
---@param channel luaperf.Channel
---@param process luaperf.Process
---@param succeeded boolean? With the values after it, this is what the channel has received.
---@param ... any
---@return any ...
local function results_of(channel, process, succeeded, ...)
  if succeeded == nil and ... == "again" then
    return results_of(channel, process, channel:receive())
  end
  channel:close()
  local has_ended
  while not has_ended do -- A signal cuts the wait short.
    has_ended = process:wait()
  end
  if succeeded == nil then
    error("luaperf's own Lua ended without an answer; see its message, and check LUAPERF_TOOL", 0)
  elseif not succeeded then
    error((...), 0)
  end
  return ...
end

--- Calls a function of the tool's, and returns its results. Its arguments and results are plain data.
---@param module string
---@param name string
---@param ... any
---@return any ...
function M.call(module, name, ...)
  if not core.IS_FOREIGN then
    return require(module)[name](...)
  end
  local command = M.command("luaperf.agent.tool", "serve()")
  local ours, theirs = assert(core.channel_pair())
  local process, message = core.spawn(command, { stdin = false, channel = theirs })
  theirs:close()
  if not process then
    ours:close()
    error("cannot start luaperf's own Lua: " .. message, 0)
  end
  local is_sendable, sent, reason, errno = pcall(ours.send, ours, module, name, ...)
  if not is_sendable or not (sent or errno == EPIPE or errno == ECONNRESET) then
    return results_of(ours, process, false, ("cannot ask luaperf's own Lua: %s"):format(reason or sent))
  end
  -- If it has ended before it was asked, this receives nothing, as it does if that ends later.
  return results_of(ours, process, ours:receive())
end

--- By the bytes of a call, its results.
---@type table<string, table>
local answers = {}

--- Works like M.call, for a function that always gives the same results for the same arguments. A foreign Lua asks
--- only once, so the caller must not change them.
---@param ... any
---@return any ...
function M.recall(...)
  if not core.IS_FOREIGN then
    return M.call(...)
  end
  local is_plain, key = pcall(core.encode, { ... })
  if not is_plain then
    return M.call(...)
  end
  answers[key] = answers[key] or { M.call(...) }
  return unpack(answers[key])
end

--- Raises in a foreign Lua.
---@param what string A part of the library that works only on the tool's own Lua.
---@param command string The subcommand that does the same.
function M.refuse_if_foreign(what, command)
  if core.IS_FOREIGN then
    error(
      ("%s needs the Lua that luaperf was installed for; from here, use: luaperf %s"):format(what, command),
      0
    )
  end
end

return M
