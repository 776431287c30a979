--- Runs one entry of the REPL so that Ctrl-C can stop it, and prints its results.
local core = require "luaperf.core"
local messages = require "luaperf.cli.messages"
local show = require "luaperf.cli.repl.show"
local signals = require "luaperf.util.signals"

local M = {}

--- From now on, Ctrl-C raises an error in the running code. If the code catches that, a second Ctrl-C
--- raises at every instruction, until this is called again.
local function raise_on_interrupt()
  core.catch_signal(signals.SIGINT, true)
end

--- From now on, Ctrl-C is only recorded, for core.caught_signal.
function M.record_interrupts()
  core.catch_signal(signals.SIGINT, false)
end

--- The message handler. The error has got past every pcall of the entry, so it need not be raised again.
---@param problem any
---@return any
local function stop_raising(problem)
  raise_on_interrupt()
  return problem
end

---@param action function
local function call_and_print(action)
  raise_on_interrupt()
  local results = table.pack(action())
  for i = 1, results.n do
    results[i] = show.value(results[i])
  end
  if results.n > 0 and not core.caught_signal() then
    print(table.concat(results, "\t"))
  end
end

---@param action function
local function call_and_report(action)
  local finished, problem = xpcall(call_and_print, stop_raising, action)
  -- A hook may be set already, and raise on the way into the first of these calls.
  xpcall(M.record_interrupts, stop_raising)
  M.record_interrupts()
  if core.caught_signal(true) then
    print("\ninterrupted")
  elseif not finished then
    io.stdout:flush()
    -- The error may be an object whose __tostring raises too.
    local _, message = pcall(tostring, problem)
    messages.complain(message)
  end
end

--- Calls an entry's function, and prints its results or its error. It never raises, even if Ctrl-C
--- comes just as the function ends.
---@param action function
function M.run(action)
  xpcall(call_and_report, M.record_interrupts, action)
end

return M
