--- The `luaperf` command: picks a subcommand, and turns errors into messages and exit statuses.
local application = require "luaperf.util.application"
local argparse = require "argparse"
local core = require "luaperf.core"
local flags = require "luaperf.cli.flags"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"

local M = {}

--- A file in this directory.
---@class luaperf.Command
---@field configure fun(command: table) Declares its flags to argparse.
---@field main fun(args: table): integer Returns the exit status.
---@field extract (fun(argv: string[]): table)? Takes out of `argv` what argparse would misread, as more flags.

local COMMANDS = {
  { "run", "Measure the benchmarks in spec files." },
  { "compare", "Measure two versions side by side, and judge the change." },
  { "diff", "Judge the change between two run files." },
  { "merge", "Pool or convert run files, or send them to a store." },
  { "backfill", "Measure a range of commits into a store." },
  { "report", "Write a page about a run, or about the history in a store." },
  { "stat", "Count one Lua script, or one command." },
  { "periodic", "Print counters at an interval, or on request through a FIFO." },
  { "trace", "Run a Lua script with a tracer installed, and write its trace." },
  { "frames", "Summarise a trace: frame times, the worst frames and why, and time by zone." },
  { "view", "Show a trace in a browser, or the frames that a program streams." },
  { "list", "Show the events, and whether each works here." },
  { "doctor", "Say what this machine can count, and what makes it noisy." },
  { "repl", "Explore counters and benchmarks interactively." },
}

--- luaperf raises only on purpose. An error that Lua itself raised is a bug, and keeps its traceback.
---@param problem any
---@return any
local function explain(problem)
  local raiser = debug.getinfo(2, "f").func
  if type(problem) == "string" and raiser ~= error and raiser ~= assert then
    return debug.traceback("internal error: " .. problem, 2)
  end
  return problem
end

--- Puts an option's names on one line, and says what all commands have in common.
---@param command table
local function polish_help(command)
  local timed = false
  for _, option in ipairs(command._options or {}) do
    local lines = option._get_label_lines and option:_get_label_lines() or {}
    timed = timed or option._argname == "TIME"
    option._description = option._description
      and option._description .. (option._maxcount > 1 and option._argname and " Repeatable." or "")
    function option._get_label_lines()
      return { (table.concat(lines, " "):gsub("^ +", ""):gsub(" [^ ]+, +", ", ")) }
    end
  end
  if timed and not command._epilog then
    command:epilog("A TIME is in seconds, or has a unit: 250ms, 2s, 1min.")
  end
end

---@param argv string[]
---@return integer status
local function dispatch(argv)
  argv = argv[1] == "help" and tables.join({ argv[2] }, { "--help" }) or argv
  local parser = argparse("luaperf", "Measures what Lua code costs, and whether that changed.")
  parser:command_target("subcommand"):help_description_margin(28):help_max_width(100):usage_max_width(100)
  parser:epilog("See 'luaperf COMMAND --help' for a command's flags.")
  parser:flag("--version", "Show the version and exit."):action(function()
    print(require("luaperf")._VERSION)
    os.exit(flags.FINE)
  end)
  local chosen
  for _, row in ipairs(COMMANDS) do
    local command = parser:command(row[1], row[2])
    if argv[1] == row[1] then
      chosen = require("luaperf.cli." .. row[1])
      chosen.configure(command)
      polish_help(command)
    end
  end
  if not argv[1] then
    core.write(2, parser:get_help() .. "\n")
    return flags.USAGE
  end
  local extracted = chosen and chosen.extract and chosen.extract(argv) or {}
  local parsed, args = parser:pparse(argv)
  if not parsed or not chosen then
    error(
      ("%s\nSee 'luaperf %s--help'."):format(
        parsed and "the command must come first" or args,
        chosen and argv[1] .. " " or ""
      ),
      0
    )
  end
  return chosen.main(tables.merge(args, extracted))
end

---@param argv string[]
---@return integer status
function M.main(argv)
  application.own_process = true
  local finished, result = xpcall(dispatch, explain, table.move(argv, 1, #argv, 1, {}))
  if finished then
    return result
  elseif result == signals.INTERRUPTED then
    return 128 + (signals.caught_signal() or signals.SIGINT)
  end
  flags.complain(tostring(result))
  return flags.USAGE
end

---@param argv string[]
function M.exit(argv)
  os.exit(M.main(argv), not application.large_heap)
end

return M
