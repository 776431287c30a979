--- Lists the subcommands, and makes argparse's parser of them.
local argparse = require "argparse"
local grid = require "luaperf.util.grid"
local messages = require "luaperf.cli.messages"
local statuses = require "luaperf.cli.statuses"

local M = {}

local STDOUT = 1

--- What the file of each subcommand in this folder returns.
---@class luaperf.Command
---@field configure fun(command: table) Declares its flags to argparse.
---@field main fun(args: table): integer Returns the exit status.
---@field extract (fun(argv: string[]): table)? Takes out of `argv` what argparse would misread, and returns it as more flags.

local COMMANDS = {
  { name = "run", help = "Measure the benchmarks in spec files." },
  { name = "compare", help = "Measure two versions side by side, and judge the change." },
  { name = "diff", help = "Judge the change between two files of results." },
  { name = "merge", help = "Pool or convert files of results, or send them to a store." },
  { name = "backfill", help = "Measure a range of commits into a store." },
  { name = "bisect", help = "Find the commits that made it slower, and say why." },
  { name = "report", help = "Show a run, a profile or the history in a store, as a page or a table." },
  { name = "stat", help = "Count the events of one Lua script, or of one command." },
  {
    name = "profile",
    help = "Show which functions and lines a script, a command or a running process spends on.",
  },
  { name = "top", help = "Show the costliest functions and lines of a running process or a command, live." },
  { name = "dump", help = "Show where each thread of a running process is in Lua now." },
  { name = "periodic", help = "Print counters at an interval, or on request through a FIFO." },
  { name = "trace", help = "Run a Lua script with a tracer installed, and write its trace." },
  { name = "frames", help = "Summarise a trace: frame times, the worst frames and why, and time by zone." },
  { name = "view", help = "Show a trace in a browser, or the frames that a program streams." },
  { name = "list", help = "Show the events that can be counted, and whether each works here." },
  { name = "doctor", help = "Say what this machine can count, and what makes it noisy." },
  { name = "path", help = "Print the settings with which any Lua can require luaperf." },
  { name = "repl", help = "Explore counters and benchmarks at a prompt." },
  { name = "completion", help = "Print a script that makes a shell complete luaperf's commands and flags." },
  { name = "man", help = "Show the man page." },
}

M.TIME_NOTE = "A TIME is in seconds, or has a unit: 250ms, 2s, 1min."

--- argparse gives each name of an option a line of its own. This puts them on one: "-o, --output FILE".
---@param option table
local function put_names_on_one_line(option)
  local label = table.concat(option:_get_label_lines(), " ")
  label = label:gsub("^ +", "")
  label = label:gsub(" [^ ]+, +", ", ")
  function option._get_label_lines()
    return { label }
  end
end

--- argparse keeps only the last value of an option that is given twice. This makes it say so.
---@param option table
local function warn_when_repeated(option)
  option:action(function(args, target, value)
    if args[target] ~= nil and args[target] ~= value then
      messages.warn_of_repeat(option._aliases[#option._aliases])
    end
    args[target] = value
  end)
end

--- Applies what holds for the options of every subcommand.
---@param command table
local function adjust_options(command)
  local takes_a_time = false
  for _, option in ipairs(command._options) do
    put_names_on_one_line(option)
    local takes_a_value = option._maxargs > 0
    if takes_a_value and option._maxcount > 1 and option._description then
      option:description(option._description .. " Repeatable.")
    elseif takes_a_value and option._maxcount == 1 and not option._action then
      warn_when_repeated(option)
    end
    takes_a_time = takes_a_time or option._argname == "TIME"
  end
  if takes_a_time and not command._epilog then
    command:epilog(M.TIME_NOTE)
  end
end

--- Returns a parser that knows the names of the subcommands, and none of their flags.
---@return table parser
local function bare_parser()
  local parser = argparse("luaperf", "Measures what Lua code costs, and whether that changed.")
  parser:command_target("subcommand")
  local columns = grid.render_for(STDOUT, grid.columns)
  parser:help_description_margin(28):help_max_width(columns):usage_max_width(columns)
  parser:epilog("See 'luaperf COMMAND --help' for a command's flags.")
  parser:flag("--version", "Show the version and exit."):action(function()
    print(require("luaperf")._VERSION)
    os.exit(statuses.FINE)
  end)
  for _, listed in ipairs(COMMANDS) do
    parser:command(listed.name, listed.help)
  end
  return parser
end

--- Loads a subcommand's file, and has it declare its flags.
---@param command table argparse's object for it.
---@return luaperf.Command
local function configure(command)
  local module = require("luaperf.cli." .. command._name)
  module.configure(command)
  adjust_options(command)
  return module
end

--- Returns a parser for one subcommand. No other is loaded, which keeps the start quick.
---@param chosen_name string?
---@return table parser
---@return luaperf.Command? chosen Nil if there is no such subcommand.
function M.new(chosen_name)
  local parser = bare_parser()
  for _, command in ipairs(parser._commands) do
    if command._name == chosen_name then
      return parser, configure(command)
    end
  end
  return parser
end

--- Returns argparse's objects for the flags of one subcommand.
---@param name string
---@return table[] options
function M.options_of(name)
  local command = argparse():command(name)
  configure(command)
  return command._options
end

--- Returns a parser that has the flags of every subcommand.
---@return table parser
function M.whole()
  local parser = bare_parser()
  for _, command in ipairs(parser._commands) do
    configure(command)
  end
  return parser
end

return M
