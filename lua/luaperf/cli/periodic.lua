--- Defines `luaperf periodic`, which prints counts at an interval or on request. Its short flags and
--- its plain output are those of the `perf periodic` in Android vendors' kernels.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local cpu_mask = require "luaperf.cli.periodic.cpu_mask"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local operands = require "luaperf.cli.operands"
local periodic = require "luaperf.cli.periodic.job"
local scopes = require "luaperf.counters.scope"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"

local M = {}

local STDOUT = 1

local SLEEP = { "milliseconds above 0", check.seconds[2] }
local INCREMENT = { "a whole number, 0 or more", check.integer(0, math.maxinteger)[2] }
local CPU_MASK = { "-1 or a decimal mask above 0", scopes.RULES.cpus[2] }

local MATH_HELP = "Combine the counts into one number, with a letter for each event: t load, a add, "
  .. "s subtract, m multiply, d divide, z zero, i ignore, T add the last result. "
  .. "For example, td divides the first event by the second."

--- Parses the argument of --sleep. A bare number is in milliseconds, and any other time has its unit.
---@param word string
---@return number? seconds
local function parse_sleep(word)
  local milliseconds = word:find("^[%d.]+$") and tonumber(word)
  if milliseconds then
    return milliseconds / 1000
  end
  return flags.seconds(word)
end

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf periodic [FLAGS] [-- COMMAND [ARG...]]")
  local events_help = "Count these events (default: the usual kernel events that work here)."
  flags.events(command, events_help, "-e --events --event")
  command
    :option("-s --sleep", "Wait this many milliseconds between samples (default: 1000).")
    :argname("MS")
    :convert(flags.converter("--sleep", SLEEP, parse_sleep))
  command
    :option("-i --increment", "Stop after this many samples (default: 0, which means no limit).")
    :argname("N")
    :convert(flags.converter("--increment", INCREMENT))
  command
    :option("-p --pid", "Count this process, with all its threads, instead of the whole system.")
    :argname("PID")
    :convert(flags.converter("--pid", scopes.RULES.pid))
  command
    :option("-c --cpumask", "Count only on the CPUs of this decimal bit mask: 5 is CPUs 0 and 2, -1 is all.")
    :argname("MASK")
    :target("cpus")
    :convert(flags.converter("--cpumask", CPU_MASK, cpu_mask.parse))
  command:flag("-a --all-cpus", "Count on all CPUs. This undoes an earlier -c."):action(function(args)
    args.cpus = "all"
  end)
  command:flag("-d --delta", "Print each period's counts instead of the totals.")
  command:flag("-v --verbose", "Say on standard error what is counted."):count("*")
  command:option("-m --math-operations", MATH_HELP):argname("OPS")
  command
    :option("--expr", "Add a column that is computed from the counts, as in ipc=instructions/cycles.")
    :argname("NAME=LUA")
    :count("*")
  command
    :option(
      "-r --readpipe",
      "Take a sample whenever a word is written to this named pipe. "
        .. "The word PID prints luaperf's process id, and EXIT ends it."
    )
    :argname("FIFO")
  command:option("-w --writepipe", "Print to this named pipe instead of standard output."):argname("FIFO")
  command
    :option("--format", "Print plain (the default), csv or jsonl.")
    :argname("FORMAT")
    :convert(flags.converter("--format", check.one_of({ "plain", "csv", "jsonl" }), tostring))
  command:flag("--plot", "Draw each period's counts as a live chart in the terminal.")
end

--- Takes the command off the arguments. It also joins the two words of "-c -1", because argparse
--- would take the -1 for a flag.
---@param argv string[]
---@return table
function M.extract(argv)
  local command = operands.take_command(argv)
  for i = #argv, 2, -1 do
    if argv[i] == "-1" then
      local flag = argv[i - 1]
      if flag == "--cpumask" then
        argv[i - 1] = "--cpumask=-1"
        table.remove(argv, i)
      elseif flag:find("^%-[adv]*c$") then
        argv[i - 1] = flag .. "-1"
        table.remove(argv, i)
      end
    end
  end
  return { command = command }
end

--- Raises if two flags cannot be used together.
---@param args table
local function check_conflicts(args)
  if args.command and (args.pid or type(args.cpus) == "table") then
    errors.fail("a command is counted on all CPUs, and takes no -p or -c")
  elseif args.plot and (args.format or args.writepipe or not core.terminal_columns(STDOUT)) then
    errors.fail("--plot draws on a terminal, and takes no --format or -w")
  elseif args.readpipe and args.readpipe == args.writepipe then
    errors.fail("-r and -w must be different FIFOs")
  end
end

---@param args table
---@return integer status
function M.main(args)
  check_conflicts(args)
  signals.catch_stop_requests()
  core.catch_signal(signals.SIGQUIT)
  local ending = periodic.run({
    events = args.events,
    pid = args.pid,
    cpus = args.cpus,
    command = args.command,
    interval = args.sleep,
    count = args.increment,
    delta = args.delta or args.plot,
    operations = args.math_operations,
    expressions = args.expr,
    format = args.plot and "plot" or (args.format or "plain"),
    request_fifo = args.readpipe,
    output_fifo = args.writepipe,
    verbose = args.verbose > 0,
    notify = messages.complain,
  })
  if ending.failure then
    messages.complain(ending.failure)
    return statuses.FAILED
  end
  return ending.command_status or statuses.FINE
end

return M
