--- Turns an entry of the REPL, which is Lua or a command such as :stat, into a function to call.
local events = require "luaperf.counters.events"
local perf = require "luaperf"
local text = require "luaperf.util.text"

local M = {}

local HELP = [[
:stat EXPR       Count one evaluation of an expression or statement.
:bench EXPR      Measure how long it takes, in this process.
:events LIST     Choose what those two count, as in cycles,lua.bytes. "default" undoes that.
:list PATTERN    Show the events, and whether each works here.
:doctor          Say what this machine can count.
:help, :quit

Anything else is Lua, in which a `local` lasts for one entry. Tab completes, Ctrl-C stops what is
running, and Ctrl-D leaves. `perf` has stat, counters, periodic, bench, run, list, doctor and now.
`trace` is luaperf.trace.]]

--- :stat and :bench count these events, or the usual ones while this is nil.
---@type string?
local chosen_events

--- Returns whether a message from M.interpret means only that the entry needs more lines.
---@param message string?
---@return boolean
function M.is_incomplete(message)
  return tostring(message):find("<eof>$") ~= nil
end

--- Compiles code as an expression if it is one, and otherwise as statements.
---@param code string
---@return function? compiled
---@return string? message
local function compile(code)
  local expression, expression_error = load("return " .. code, "=repl")
  if expression then
    return expression
  end
  local statements, statements_error = load(code, "=repl")
  if statements then
    return statements
  elseif M.is_incomplete(expression_error) then
    return nil, expression_error
  end
  return nil, statements_error
end

--- A command is given the rest of its entry, and returns what to print.
---@type table<string, function>
local COMMANDS = {}

--- These commands are given the rest of the entry compiled, as a function.
local TAKES_CODE = { stat = true, bench = true }

function COMMANDS.stat(compiled)
  local reading = perf.stat(compiled, chosen_events)
  return reading
end

function COMMANDS.bench(compiled)
  return perf.bench({ name = "expression", run = compiled }, { time = 0.5, events = chosen_events })
end

function COMMANDS.events(argument)
  if argument == "default" then
    chosen_events = nil
  elseif argument ~= "" then
    local list = argument:gsub(" +", ",")
    events.parse(list) -- This raises on a mistake, which keeps the earlier choice.
    chosen_events = list
  end
  return chosen_events or events.DEFAULTS
end

function COMMANDS.list(pattern)
  return perf.list(pattern ~= "" and pattern or nil)
end

COMMANDS.doctor = perf.doctor

function COMMANDS.help()
  return HELP
end

--- The REPL's loop acts on :quit itself. It is listed here to be completed and suggested.
function COMMANDS.quit() end

--- Returns the names of the commands, without their colons.
---@return string[]
function M.command_names()
  return text.keys(COMMANDS)
end

--- Returns a function that does what an entry asks for, and returns what to print.
---@param entry string
---@return function? action
---@return string? message
function M.interpret(entry)
  local name, rest = entry:match("^ *:(%a+)[ \n]*(.*)$")
  if not name then
    return compile(entry)
  end
  local command = COMMANDS[name]
  if not command then
    return nil, ("unknown command :%s%s"):format(name, text.suggest(name, M.command_names()))
  elseif not TAKES_CODE[name] then
    local argument = rest:match("^.*[^ ]") or ""
    return function()
      return command(argument)
    end
  elseif rest == "" then
    return nil, (":%s needs an expression, as in :%s string.rep('x', 1000)"):format(name, name)
  end
  local compiled, message = compile(rest)
  if not compiled then
    return nil, message
  end
  return function()
    return command(compiled)
  end
end

return M
