--- luaperf repl
local cleanup = require "luaperf.util.cleanup"
local complete = require "luaperf.cli.repl.complete"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local flags = require "luaperf.cli.flags"
local inputs = require "luaperf.cli.repl.input"
local perf = require "luaperf"
local signals = require "luaperf.util.signals"
local text = require "luaperf.util.text"

local M = {}

local HELP = [[
:stat EXPR       count one evaluation of an expression or statement
:bench EXPR      measure it in this process
:events LIST     choose what those two count, as in cycles,lua.bytes; "default" undoes it
:list PATTERN    show the events, and whether each works here
:doctor          say what this machine can count
:help, :quit

Anything else is Lua; `local` lasts for one entry. Tab completes, Ctrl-C stops what is running, and
Ctrl-D leaves. `perf` has stat, counters, periodic, bench, run, list, doctor and now; `trace` is
luaperf.trace.]]

--- The events of :stat and :bench; nil for the usual ones.
---@type string?
local chosen

--- As an expression if it is one.
---@param code string
---@return function? compiled
---@return string? message
local function compile(code)
  local compiled, as_expression = load("return " .. code, "=repl")
  if compiled then
    return compiled
  end
  local statement, message = load(code, "=repl")
  return statement,
    not statement and (tostring(as_expression):find("<eof>$") and as_expression or message) or nil
end

--- Each takes the rest of the entry, or for `code` commands that compiled, and returns what to print.
---@type table<string, function>
local COMMANDS = {}
local TAKES_CODE = { stat = true, bench = true }

function COMMANDS.stat(compiled)
  return (perf.stat(compiled, chosen))
end

function COMMANDS.bench(compiled)
  return perf.bench({ name = "expression", run = compiled }, { time = 0.5, events = chosen })
end

function COMMANDS.events(list)
  if list ~= "" then
    list = list:gsub(" +", ",")
    chosen = list ~= "default" and events.parse(list) and list or nil
  end
  return chosen or events.DEFAULTS
end

function COMMANDS.list(pattern)
  return perf.list(pattern ~= "" and pattern or nil)
end

COMMANDS.doctor = perf.doctor

function COMMANDS.help()
  return HELP
end

function COMMANDS.quit() end

--- What an entry asks for.
---@param entry string
---@return function? action
---@return string? message Ends in "<eof>" if more lines are needed.
local function interpret(entry)
  local name, rest = entry:match("^ *:(%a+)[ \n]*(.*)$")
  if not name then
    return compile(entry)
  elseif not COMMANDS[name] then
    return nil, ("unknown command :%s%s"):format(name, text.suggest(name, text.keys(COMMANDS)))
  elseif TAKES_CODE[name] and rest == "" then
    return nil, (":%s needs an expression, as in :%s string.rep('x', 1000)"):format(name, name)
  end
  ---@type any, string?
  local argument, message = rest:match("^.*[^ ]") or "", nil
  if TAKES_CODE[name] then
    argument, message = compile(rest)
  end
  return argument and function()
    return COMMANDS[name](argument)
  end, message
end

--- A plain table is shown one level deep.
---@param value any
---@return string
local function show(value)
  if type(value) ~= "table" or getmetatable(value) then
    return tostring(value)
  end
  local parts = {}
  for key, field in pairs(value) do
    local shown = type(field) == "string" and ("%q"):format(field) or tostring(field)
    parts[#parts + 1] = math.type(key) == "integer" and key == #parts + 1 and shown
      or tostring(key) .. " = " .. shown
    if #parts == 50 then
      parts[51] = "..."
      break
    end
  end
  return parts[1] and "{ " .. table.concat(parts, ", ") .. " }" or "{}"
end

---@param action function
local function evaluate(action)
  core.catch_signal(signals.SIGINT, true)
  local results = table.pack(action())
  for i = 1, results.n do
    results[i] = show(results[i])
  end
  if results.n > 0 and not core.caught_signal() then
    print(table.concat(results, "\t"))
  end
end

--- From now on, a signal sets no hook. One may be set already, and fire on the way in here.
local function disarm()
  core.catch_signal(signals.SIGINT, false)
end

---@param action function
local function attempt(action)
  local finished, problem = pcall(evaluate, action)
  pcall(disarm)
  disarm()
  if core.caught_signal(true) then
    print("\ninterrupted")
  elseif not finished then
    io.stdout:flush()
    flags.complain(select(2, pcall(tostring, problem)))
  end
end

function M.configure() end

---@return integer status
function M.main()
  _G.perf = perf
  _G.trace = require "luaperf.trace"
  disarm()
  local input = inputs.open(function(line, word)
    return complete.matches(line, word, text.keys(COMMANDS), _G)
  end)
  local _ <close>, entry = cleanup.on_close(input.close), nil
  if core.terminal_columns(0) then
    print(perf._VERSION .. "; :help lists the commands")
  end
  for line in
    function()
      return input.read(entry and ">> " or "> ")
    end
  do
    entry = line and (entry and entry .. "\n" or "") .. line or nil
    local action, message = interpret(entry or "")
    if not line then
      print("^C")
    elseif line:find("^ *:quit *$") then
      return flags.FINE
    elseif action then
      entry = nil
      pcall(attempt, action)
    elseif not tostring(message):find("<eof>$") then
      entry = nil
      flags.complain(tostring(message))
    end
  end
  if entry then
    errors.fail("the input ended inside an entry")
  end
  io.stdout:write(core.terminal_columns(0) and "\n" or "")
  return flags.FINE
end

return M
