--- The `luaperf` command. It picks a subcommand, and turns errors into messages and exit statuses.
local argparse = require "argparse"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local lua_version = require "luaperf.util.lua_version"
local messages = require "luaperf.cli.messages"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"

local M = {}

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
}

--- These commands read files that may be large. Most of that data stays alive, so generational collection would
--- only waste time on it, and so would freeing it at the exit.
local HAS_LARGE_HEAP = tables.set({ "diff", "merge", "report", "frames", "view" })

--- luaperf raises only on purpose. An error that Lua itself raised is a bug, so it keeps its traceback.
---@param problem any
---@return any
local function add_traceback_to_bug(problem)
  local raiser = debug.getinfo(2, "f").func
  if type(problem) == "string" and raiser ~= error and raiser ~= assert then
    return debug.traceback("internal error: " .. problem, 2)
  end
  return problem
end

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
    command:epilog("A TIME is in seconds, or has a unit: 250ms, 2s, 1min.")
  end
end

--- Only the chosen subcommand is loaded and configured, which keeps the start quick.
---@param chosen_name string?
---@return table parser
---@return luaperf.Command? chosen
local function new_parser(chosen_name)
  local parser = argparse("luaperf", "Measures what Lua code costs, and whether that changed.")
  parser:command_target("subcommand")
  parser:help_description_margin(28):help_max_width(100):usage_max_width(100)
  parser:epilog("See 'luaperf COMMAND --help' for a command's flags.")
  parser:flag("--version", "Show the version and exit."):action(function()
    print(require("luaperf")._VERSION)
    os.exit(statuses.FINE)
  end)
  local chosen
  for _, listed in ipairs(COMMANDS) do
    local command = parser:command(listed.name, listed.help)
    if listed.name == chosen_name then
      chosen = require("luaperf.cli." .. listed.name)
      chosen.configure(command)
      adjust_options(command)
    end
  end
  return parser, chosen
end

---@param argv string[]
---@return integer status
local function dispatch(argv)
  if argv[1] == "help" then
    argv = tables.join({ argv[2] }, { "--help" })
  end
  local parser, chosen = new_parser(argv[1])
  if #argv == 0 then
    core.write(2, parser:get_help() .. "\n")
    return statuses.USAGE
  end
  local extracted = {}
  if chosen and chosen.extract then
    extracted = chosen.extract(argv)
  end
  local parsed, result = parser:pparse(argv)
  if not parsed then
    errors.fail("%s\nSee 'luaperf %s--help'.", result, chosen and argv[1] .. " " or "")
  end
  if not chosen then
    error("the command must come first\nSee 'luaperf --help'.", 0)
  end
  return chosen.main(tables.merge(result, extracted, { owns_process = true }))
end

---@param argv string[]
---@return integer status
function M.main(argv)
  local finished, result = xpcall(dispatch, add_traceback_to_bug, tables.join(argv))
  if finished then
    return result
  elseif result == signals.INTERRUPTED then
    return statuses.interrupted()
  end
  messages.complain(tostring(result))
  return statuses.USAGE
end

--- Runs the command, and ends the process with its status.
---@param argv string[]
function M.exit(argv)
  local has_large_heap = HAS_LARGE_HEAP[argv[1]]
  if has_large_heap then
    lua_version.collect_incrementally(250, 400)
  end
  os.exit(M.main(argv), not has_large_heap)
end

return M
