--- Separates a subcommand's own flags from the program that it is to run. argparse would take that
--- program's flags for luaperf's.
local errors = require "luaperf.util.errors"

local M = {}

--- The long flags that take no value, in the subcommands that run a program.
local SWITCHES = {
  ["--help"] = true,
  ["--calls"] = true,
  ["--children"] = true,
  ["--native"] = true,
  ["--no-config"] = true,
}

--- Removes "-- COMMAND..." from the end of the arguments, and returns the command.
---@param argv string[]
---@return string[]? command Nil if there is no "--".
function M.take_command(argv)
  for i, word in ipairs(argv) do
    if word == "--" then
      local command = table.move(argv, i + 1, #argv, 1, {})
      if #command == 0 then
        errors.fail("a command must follow --")
      end
      for last = #argv, i, -1 do
        argv[last] = nil
      end
      return command
    end
  end
end

--- Returns whether the word after a flag is that flag's value.
---@param flag string
---@return boolean
local function takes_next_word(flag)
  if flag == "-e" or flag == "-o" then
    return true
  end
  local is_long_without_value = flag:find("^%-%-[^=]+$") ~= nil
  return is_long_without_value and not SWITCHES[flag]
end

--- Returns where the flags end: at "--", or at the first word that is neither a flag nor a flag's value.
---@param argv string[] It starts with the subcommand's name.
---@return integer index
function M.first_operand(argv)
  local i = 2
  while argv[i] and argv[i]:find("^%-.") and argv[i] ~= "--" do
    i = i + (takes_next_word(argv[i]) and 2 or 1)
  end
  return i
end

return M
