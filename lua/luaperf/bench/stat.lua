--- Counts one run of a command or a Lua script. What it prints goes to standard error.
local core = require "luaperf.core"
local interpreter = require "luaperf.util.interpreter"
local events = require "luaperf.counters.events"
local open = require "luaperf.counters.open"
local reading = require "luaperf.counters.reading"
local scopes = require "luaperf.counters.scope"

local M = {}

---@class luaperf.Outcome
---@field reading luaperf.Reading? Nil if a script died before it could be read.
---@field events luaperf.Event[]
---@field elapsed_ns integer
---@field how "exit"|"signal"
---@field code integer

--- Ctrl-C reaches the child from the terminal. A signal that was sent to luaperf alone is passed on,
--- unless the child has ended by then.
---@param process luaperf.Process
---@return "exit"|"signal" how
---@return integer code
local function wait(process)
  local signal
  while true do
    local how, code = process:wait(core.now() + 200000000)
    if how then
      return how, code
    elseif signal then
      process:signal(signal)
    end
    signal = core.caught_signal(true)
  end
end

--- With its threads and children.
---@param argv string[]
---@param names? string|string[]
---@return luaperf.Outcome?
---@return string? message
---@return integer? errno
function M.command(argv, names)
  local wanted = events.parse(names or events.KERNEL_DEFAULTS)
  local counters <close>, started_ns = open.some(wanted, scopes.COMMANDS), core.now()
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

--- The script alone, without the interpreter's start; its threads and children are included.
---@param argv string[] The script and its arguments.
---@param names? string|string[]
---@return luaperf.Outcome?
---@return string? message
---@return integer? errno
function M.script(argv, names)
  local wanted, started_ns = events.parse(names or events.DEFAULTS), core.now()
  local ours <close>, theirs = assert(core.channel_pair())
  local process <close>, message, errno =
    core.spawn(interpreter.command("luaperf.worker.script"), { stdout = 2, channel = theirs })
  theirs:close()
  if not process then
    return nil, message, errno
  end
  ours:send(wanted, argv)
  local how, code = wait(process)
  local counted, problem = ours:receive(0)
  if counted == false then
    return nil, problem
  end
  local counts = counted and reading.import(counted, wanted)
  return { elapsed_ns = core.now() - started_ns, reading = counts, events = wanted, how = how, code = code }
end

return M
