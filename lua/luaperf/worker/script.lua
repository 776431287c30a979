--- The child process of `luaperf stat SCRIPT`. It runs the script as the interpreter would, and counts it.
local core = require "luaperf.core"
local open = require "luaperf.counters.open"
local reading = require "luaperf.counters.reading"

local M = {}

--- Returns an error with its traceback, without luaperf's own frames below the script.
---@param problem any
---@return string
local function traceback(problem)
  return (debug.traceback(tostring(problem), 2):gsub("\n[^\n]*luaperf%.core%.counters_call.*", ""))
end

--- Receives the events and the script's arguments, runs the script, and ends the process. The answer is the
--- counts, or false and a message.
function M.main()
  local channel = assert(core.inherited_channel())
  local exit = os.exit
  local events, argv = channel:receive()
  -- As in the standalone interpreter, arg[0] is the script and arg[-1] is what runs it.
  _G.arg = table.move(argv, 1, #argv, 0, { [-1] = arg[0] })
  local script, message = require("luaperf.util.source").load(argv[1])
  if not script then
    channel:send(false, message)
    exit(2)
  end
  local counters = open.some(events, { places = { { pid = 0, cpu = -1 } }, inherit = true })
  local function send_counts_and_exit(...)
    local counts = counters:finish()
    os.exit = exit
    if counts then
      channel:send(reading.export(counts))
    else
      channel:send(false, "the counters could not be read")
    end
    exit(...)
  end
  -- The script may end the process itself.
  os.exit = send_counts_and_exit
  local finished, problem = xpcall(core.counters_call, traceback, counters, script, table.unpack(argv, 2))
  counters:stop()
  if not finished then
    io.stderr:write(problem, "\n")
  end
  os.exit(finished, true)
end

return M
