--- Turns an entry of the REPL, which is Lua or a command such as :stat, into a function to call.
local code = require "luaperf.cli.repl.code"
local commands = require "luaperf.cli.repl.commands"
local core = require "luaperf.core"
local messages = require "luaperf.cli.messages"
local options_of = require "luaperf.cli.repl.options"
local spelling = require "luaperf.agent.spelling"
local text = require "luaperf.util.text"

local M = {}

--- Words that people try for a command, and that are too unlike its name to be suggested.
local OTHER_WORDS =
  { time = "bench", timeit = "bench", count = "stat", exit = "quit", q = "quit", h = "help" }

--- Compiles an entry that is Lua.
---@param entry string
---@return function? action
---@return string? message
local function interpret_lua(entry)
  local word = entry:match("^ *(%a+) *$")
  if (word == "help" or word == "quit" or word == "exit") and rawget(_G, word) == nil then
    return nil, ("commands start with a colon, as in :%s"):format(OTHER_WORDS[word] or word)
  end
  local compiled, message = code.compile(entry)
  if not compiled then
    return nil, message
  end
  -- The usual mistake is one line, pasted from a file. In a longer entry the local is probably used.
  if entry:find("^ *local [^\n;]*$") or entry:find("^ *local +function ") then
    messages.complain("warning: a local is gone after this entry; leave out `local` to keep it")
  end
  return compiled
end

--- Reads what follows the name of a command that takes flags.
---@param command luaperf.ReplCommand
---@param words string
---@return luaperf.ReplArguments?
---@return string? message
local function read_arguments(command, words)
  local options, rest = options_of.take(words, command.flags)
  if not options then
    return nil, rest
  end
  local usage = ("the form is %s, as in %s"):format(command.usage, command.example)
  if not command.measures_code and rest == "" then
    return { words = words, options = options, expressions = {} }
  elseif not command.measures_code or rest == "" then
    return nil, usage
  end
  local expressions, message = code.rivals(rest)
  if not expressions then
    return nil, message
  elseif #expressions < (command.least_rivals or 1) or (#expressions > 1 and not command.least_rivals) then
    return nil, usage
  end
  return { words = words, options = options, expressions = expressions }
end

--- Returns a function that does what an entry asks for. That function returns what is still to be printed.
---@param entry string
---@param state luaperf.ReplState
---@return function? action
---@return string? message
function M.interpret(entry, state)
  local variable, command_text = entry:match("^ *([%a_][%w_]*) *= *(:%a.*)$")
  local name, rest = (command_text or entry):match("^ *:(%a+)%s*(.*)$")
  if not name then
    return interpret_lua(entry)
  end
  local command = commands[name]
  if not command then
    local hint = spelling.suggest(name, text.keys(commands))
    if OTHER_WORDS[name] then
      hint = (" (did you mean '%s'?)"):format(OTHER_WORDS[name])
    end
    return nil, ("unknown command :%s%s"):format(name, hint)
  end
  local words = rest:match("^.*%S") or ""
  ---@type luaperf.ReplArguments?, string?
  local arguments, message = { words = words, options = {}, expressions = {} }, nil
  if command.flags then
    arguments, message = read_arguments(command, words)
  end
  if not arguments then
    return nil, message
  end
  return function()
    local result, shown = command.run(state, arguments)
    if core.caught_signal() then
      -- The code caught the interrupt, so what was measured is not whole.
      return
    end
    if command.measures_code then
      rawset(_G, "_", result)
    end
    if variable then
      rawset(_G, variable, result)
    end
    return shown or result
  end
end

return M
