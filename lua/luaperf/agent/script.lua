--- The child process of `luaperf stat SCRIPT`. It runs the script as the interpreter would, and counts it.
--- Its answer to the parent is the counts, or false and a message.
local core = require "luaperf.agent.core"

local M = {}

--- Receives the events to count, and opens them. This runs in the script's own Lua state, because the lua.*
--- events are counted there. Returns the counters, with the functions that start, stop and report them.
---@return luaperf.ScriptObserver
function M.observe()
  local open = require "luaperf.counters.open"
  local reading = require "luaperf.counters.reading"
  local channel = assert(core.inherited_channel())
  local events = channel:receive()
  -- A pid of 0 is this thread, and a cpu of -1 is any CPU. `inherit` adds the threads and children that it
  -- starts.
  local counters = open.some(events, { places = { { pid = 0, cpu = -1 } }, inherit = true })
  local pid = core.pid()

  local function report()
    local is_forked_child = core.pid() ~= pid
    if is_forked_child then
      return
    end
    local counts = counters:finish()
    if counts then
      channel:send(reading.export(counts))
    else
      channel:send(false, "the counters could not be read")
    end
  end

  return { counters = counters, start = counters.start, stop = counters.stop, report = report }
end

--- Runs the script that the interpreter's command line names, and ends the process.
---@param interpreter_name string What the script gets as arg[-1].
function M.main(interpreter_name)
  local script = require "luaperf.runtime.script"
  local chunk, message = script.load(arg[0])
  if not chunk then
    local channel = assert(core.inherited_channel())
    channel:receive()
    channel:send(false, message)
    os.exit(2)
  end
  local finished = script.run(chunk, {
    argv = table.move(arg, 0, #arg, 1, {}),
    interpreter = interpreter_name,
    prepare = "return require('luaperf.agent.script').observe()",
  })
  os.exit(finished, true)
end

return M
