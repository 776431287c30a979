--- Defines `luaperf repl`, which is a Lua prompt with luaperf loaded.
local cleanup = require "luaperf.util.cleanup"
local code = require "luaperf.cli.repl.code"
local commands = require "luaperf.cli.repl.commands"
local complete = require "luaperf.cli.repl.complete"
local core = require "luaperf.core"
local entries = require "luaperf.cli.repl.entry"
local errors = require "luaperf.util.errors"
local evaluate = require "luaperf.cli.repl.evaluate"
local inputs = require "luaperf.cli.repl.input"
local messages = require "luaperf.cli.messages"
local perf = require "luaperf"
local statuses = require "luaperf.cli.statuses"

local M = {}

local STDIN = 0

--- Runs an entry, or says what is wrong with it.
---@param entry string
---@param state luaperf.ReplState
---@return string? unfinished It is the entry, if that needs more lines.
local function try_entry(entry, state)
  local action, message = entries.interpret(entry, state)
  if action then
    evaluate.run(action)
  elseif code.is_incomplete(message) then
    return entry
  else
    messages.complain(tostring(message))
  end
  return nil
end

--- Reads and runs entries until :quit or the end of the input. Raises if that ends inside an entry.
---@param input luaperf.ReplInput
---@param state luaperf.ReplState
---@return "quit"|"end of input"
local function read_entries(input, state)
  local unfinished
  while true do
    local line = input.read(unfinished and ">> " or "> ")
    if line == nil then
      break
    elseif line == false then
      print("^C")
      unfinished = nil
    elseif line:find("^ *:quit *$") then
      return "quit"
    elseif unfinished then
      unfinished = try_entry(unfinished .. "\n" .. line, state)
    else
      unfinished = try_entry(line, state)
    end
  end
  if unfinished then
    errors.fail("the input ended inside an entry")
  end
  return "end of input"
end

--- The command has no flags.
function M.configure() end

---@return integer status
function M.main()
  local state = {}
  _G.perf = perf
  _G.trace = require "luaperf.trace"
  evaluate.record_interrupts()
  local input = inputs.open(function(line, word)
    return complete.matches(line, word, commands, _G)
  end)
  local _ <close> = cleanup.on_close(input.close)
  local interactive = core.terminal_columns(STDIN) ~= nil
  if interactive then
    print(perf._VERSION .. "; :help lists the commands")
  end
  local ending = read_entries(input, state)
  if interactive and ending == "end of input" then
    -- Ctrl-D leaves the cursor after the prompt.
    io.stdout:write("\n")
  end
  return statuses.FINE
end

return M
