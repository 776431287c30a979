--- Runs one entry of the REPL so that Ctrl-C can stop it, and prints its results.
local core = require "luaperf.core"
local messages = require "luaperf.cli.messages"
local signals = require "luaperf.util.signals"

local M = {}

--- At most this many of a table's fields are shown.
local MAX_FIELDS = 50

--- Returns a value as text. A table without a metatable is shown one level deep.
---@param value any
---@return string
local function show(value)
  if type(value) ~= "table" or getmetatable(value) then
    return tostring(value)
  end
  local parts = {}
  for key, field in pairs(value) do
    local shown = type(field) == "string" and ("%q"):format(field) or tostring(field)
    if key == #parts + 1 then
      table.insert(parts, shown)
    else
      table.insert(parts, tostring(key) .. " = " .. shown)
    end
    if #parts == MAX_FIELDS then
      table.insert(parts, "...")
      break
    end
  end
  if #parts == 0 then
    return "{}"
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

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
    results[i] = show(results[i])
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
