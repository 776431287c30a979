--- Counts one run of a command or of a Lua script. What that prints goes to standard error.
local agent_counters = require "luaperf.agent.counters"
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local interpreter = require "luaperf.runtime.interpreter"
local lua_version = require "luaperf.util.lua_version"
local open = require "luaperf.counters.open"
local reading = require "luaperf.counters.reading"
local script = require "luaperf.runtime.script"
local tables = require "luaperf.util.tables"

local M = {}

--- How often the wait for the child looks for a signal to pass on.
local POLL_NS = 200000000

---@class luaperf.Outcome
---@field reading luaperf.Reading? Nil if a script died before it could be read.
---@field events luaperf.Event[]
---@field elapsed_ns integer
---@field how "exit"|"signal"
---@field code integer The exit status, or the number of the signal.

--- Waits for the child to end. Ctrl-C reaches it from the terminal. A signal that was sent to luaperf alone
--- is passed on after one more wait, unless the child has ended by then.
---@param process luaperf.Process
---@return "exit"|"signal" how
---@return integer code
local function wait(process)
  local signal
  while true do
    local how, code = process:wait(core.now() + POLL_NS)
    if how then
      return how, code
    elseif signal then
      process:signal(signal)
    end
    signal = core.caught_signal(true)
  end
end

--- Runs a command, and returns its counts with those of its threads and children.
---@param argv string[]
---@param names? string|string[] The events to count.
---@return luaperf.Outcome?
---@return string? message
---@return integer? errno
function M.command(argv, names)
  local wanted = events.parse(names or events.KERNEL_DEFAULTS)
  local counters <close> = open.some(wanted, agent_counters.COMMANDS)
  local started_ns = core.now()
  local process <close>, message, errno = core.spawn(argv, { stdout = 2 })
  if not process then
    return nil, message, errno
  end
  local how, code = wait(process)
  return {
    elapsed_ns = core.now() - started_ns,
    reading = counters:finish(),
    events = wanted,
    how = how,
    code = code,
  }
end

--- Returns the command of the process that runs and counts a script.
---@param argv string[] The script and its arguments.
---@return string[]
local function script_command(argv)
  local name = os.getenv("LUAPERF_LUA") or script.interpreter_name()
  local command = tables.join(interpreter.command("luaperf.agent.script", ("main(%q)"):format(name)), argv)
  if os.getenv(lua_version.variable("LUA_INIT")) or os.getenv("LUA_INIT") then
    -- The script's own Lua state runs that code, so the interpreter around it must not run it too.
    table.insert(command, 2, "-E")
  end
  return command
end

--- Counts a script, with its threads and children. The counts leave out the start of the interpreter.
---@param argv string[] The script and its arguments.
---@param names? string|string[] The events to count.
---@return luaperf.Outcome?
---@return string? message
---@return integer? errno
function M.script(argv, names)
  local wanted = events.parse(names or events.DEFAULTS)
  local started_ns = core.now()
  local ours <close>, theirs = assert(core.channel_pair())
  local process <close>, message, errno = core.spawn(script_command(argv), { stdout = 2, channel = theirs })
  theirs:close()
  if not process then
    return nil, message, errno
  end
  ours:send(wanted)
  local how, code = wait(process)
  -- The child has ended, so nothing is waited for. It sent the counts, or false and a message, or nothing.
  local counted, problem = ours:receive(0)
  if counted == false then
    return nil, problem
  end
  local counts = counted and reading.import(counted, wanted)
  return { elapsed_ns = core.now() - started_ns, reading = counts, events = wanted, how = how, code = code }
end

return M
