--- The child process of `luaperf stat SCRIPT`: runs the script as the interpreter would, counted.
local core = require "luaperf.core"
local open = require "luaperf.counters.open"
local reading = require "luaperf.counters.reading"

local M = {}

---@param problem any
---@return string
local function traceback(problem)
  -- What lies below the script is luaperf's.
  return (debug.traceback(tostring(problem), 2):gsub("\n[^\n]*luaperf%.core%.counters_call.*", ""))
end

--- Receives the events and the script's arguments, and answers with the counts. Never returns.
function M.main()
  local channel, exit = assert(core.inherited_channel()), os.exit
  local events, argv = channel:receive()
  _G.arg = table.move(argv, 1, #argv, 0, { [-1] = arg[0] })
  local script, message = require("luaperf.util.source").load(argv[1])
  if not script then
    channel:send(false, message)
    exit(2)
  end
  local counters = open.some(events, { places = { { pid = 0, cpu = -1 } }, inherit = true })
  ---@diagnostic disable-next-line: duplicate-set-field
  os.exit = function(...)
    local counts = counters:finish()
    os.exit = exit
    channel:send(counts and reading.export(counts) or false, "the counters could not be read")
    exit(...)
  end
  local finished, problem = xpcall(core.counters_call, traceback, counters, script, table.unpack(argv, 2))
  counters:stop()
  if not finished then
    io.stderr:write(problem, "\n")
  end
  os.exit(finished, true)
end

return M
