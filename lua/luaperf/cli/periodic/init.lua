--- luaperf periodic. Its short flags and plain output are those of the `perf periodic` in Android
--- vendors' kernels.
local check = require "luaperf.util.check"
local columns = require "luaperf.counters.columns"
local core = require "luaperf.core"
local counting = require "luaperf.counters"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local flags = require "luaperf.cli.flags"
local formats = require "luaperf.report.samples"
local grid = require "luaperf.util.grid"
local loop = require "luaperf.api.periodic.loop"
local open = require "luaperf.counters.open"
local periodic = require "luaperf.counters.periodic"
local scopes = require "luaperf.counters.scope"
local signals = require "luaperf.util.signals"

local M = {}

local EPERM, EACCES, EEXIST = 1, 13, 17

--- The CPUs of a decimal bit mask, of any length.
---@param mask string
---@return integer[]|"all"|nil
function M.cpus_of_mask(mask)
  if mask == "-1" then
    return "all"
  elseif not mask:find("^%d+$") or #mask > 2500 then
    return nil
  end
  local cpus, digits, cpu = {}, mask, 0
  while digits:find("[1-9]") do
    local carry = 0
    digits = digits:gsub("%d", function(digit)
      local value = carry * 10 + tonumber(digit)
      carry = value % 2
      return value // 2
    end)
    cpus[#cpus + 1], cpu = carry == 1 and cpu or nil, cpu + 1
  end
  return cpus
end

---@param word string
---@return number? seconds
local function milliseconds(word)
  return word:find("^[%d.]+$") and tonumber(word) and tonumber(word) / 1000 or flags.seconds(word)
end

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf periodic [FLAGS] [-- COMMAND [ARG...]]")
  flags.events(
    command,
    "Count these (default: the usual kernel events that work here).",
    "-e --events --event"
  )
  command
    :option("-s --sleep", "Milliseconds between samples (default: 1000).")
    :argname("MS")
    :convert(flags.converter("--sleep", { "milliseconds above 0", check.seconds[2] }, milliseconds))
  command:option("-i --increment", "Samples to take (default: 0, for ever)."):argname("N"):convert(
    flags.converter("--increment", { "a whole number, 0 or more", check.integer(0, math.maxinteger)[2] })
  )
  command
    :option("-p --pid", "Count this process, with all its threads, instead of the whole system.")
    :argname("PID")
    :convert(flags.converter("--pid", scopes.RULES.pid))
  command
    :option("-c --cpumask", "Count only on the CPUs of this decimal bit mask; -1 is all.")
    :argname("MASK")
    :target("cpus")
    :convert(
      flags.converter("--cpumask", { "-1 or a decimal mask above 0", scopes.RULES.cpus[2] }, M.cpus_of_mask)
    )
  command:flag("-a --all-cpus", "Count on all CPUs; resets the mask."):action(function(args)
    args.cpus = "all"
  end)
  command:flag("-d --delta", "Print each period's counts instead of the totals.")
  command:flag("-v --verbose", "Say on standard error what is counted."):count("*")
  command
    :option(
      "-m --math-operations",
      "Print one number, made with a letter for each event: t load, a add, "
        .. "s subtract, m multiply, d divide, z zero, i ignore, T add the last result. td divides the first by the second."
    )
    :argname("OPS")
  command:option("--expr", "Add a column, as in ipc=instructions/cycles."):argname("NAME=LUA"):count("*")
  command
    :option("-r --readpipe", "Sample when a word is written to this FIFO. PID and EXIT are commands.")
    :argname("FIFO")
  command:option("-w --writepipe", "Print to this FIFO."):argname("FIFO")
  command
    :option("--format", "plain (the default), csv or jsonl.")
    :argname("FORMAT")
    :convert(flags.converter("--format", check.one_of({ "plain", "csv", "jsonl" }), tostring))
  command:flag("--plot", "Draw each period's counts as live sparklines.")
end

--- argparse would take the -1 of "-c -1" for a flag.
---@param argv string[]
---@return table
function M.extract(argv)
  local command = flags.take_command(argv)
  for i = #argv, 2, -1 do
    if argv[i] == "-1" and (argv[i - 1] == "--cpumask" or argv[i - 1]:find("^%-[adv]*c$")) then
      argv[i - 1] = argv[i - 1] .. (argv[i - 1] == "--cpumask" and "=" or "") .. table.remove(argv, i)
    end
  end
  return { command = command }
end

---@param args table
local function check_together(args)
  if args.command and (args.pid or type(args.cpus) == "table") then
    errors.fail("a command is counted on all CPUs, and takes no -p or -c")
  elseif args.plot and (args.format or args.writepipe or not core.terminal_columns(1)) then
    errors.fail("--plot draws on a terminal, and takes no --format or -w")
  elseif args.readpipe and args.readpipe == args.writepipe then
    errors.fail("-r and -w must be different FIFOs")
  end
end

--- Of the usual events, those that can be counted in this scope.
---@param scope luaperf.Scope?
---@return string[]|string
local function usual_events(scope)
  local wanted, names = events.parse(events.KERNEL_DEFAULTS), {}
  local _ <close>, layout = open.some(wanted, scope)
  for _, event in ipairs(wanted) do
    names[#names + 1] = not layout.missing[event.name] and event.name or nil
  end
  return names[1] and names or "task-clock"
end

---@param args table
---@param names string[]|string
---@param strict boolean
---@return luaperf.Sampler?
---@return string? message
local function open_sampler(args, names, strict)
  local options = { pid = args.pid, cpus = args.cpus, interval = args.sleep, count = args.increment }
  options.delta, options.required = args.delta or args.plot, strict
  if args.command then
    local counters, layout = counting.vet(strict, open.some(events.parse(names), scopes.COMMANDS))
    return counters and periodic.sampler(counters, layout, options), layout
  end
  local sampler, message, errno = periodic.open(names, options)
  local denied = not args.pid and (errno == EACCES or errno == EPERM)
  return sampler,
    message and message .. (denied and "\nThat is for the whole system. Try -p PID, or -- COMMAND." or "")
end

---@param path string?
---@return luaperf.Fifo?
local function open_fifo(path)
  if path then
    local fifo, message, errno = core.fifo(path)
    return fifo
      or error(errno == EEXIST and path .. ": exists, and is not a FIFO; it is left as it is" or message, 0)
  end
end

---@param args table
---@param layout luaperf.Layout
local function introduce(args, layout)
  for _, map in ipairs({ layout.missing, layout.notes }) do
    for _, line in ipairs(grid.by_reason(map)) do
      flags.complain((map == layout.missing and "not counted: " or "note: ") .. line)
    end
  end
  if args.verbose > 0 then
    local where = type(args.cpus) == "table" and "CPUs " .. table.concat(args.cpus, ",") or "all CPUs"
    local whom = args.command and args.command[1] or args.pid and "process " .. args.pid or "the whole system"
    flags.complain(("counting %s on %s"):format(whom, where))
    for i, event in ipairs(layout.events) do
      local encoding = event.encodings[1] or { type = -1, config = 0 }
      flags.complain(
        ("event %d: %s (type %d, config 0x%x)"):format(i, event.name, encoding.type, encoding.config)
      )
    end
  end
end

---@param args table
---@return integer status
function M.main(args)
  check_together(args)
  flags.catch_signals()
  core.catch_signal(signals.SIGQUIT)
  local scope = args.command and scopes.COMMANDS or scopes.of({ pid = args.pid, cpus = args.cpus or "all" })
  local names, format =
    args.events[1] and args.events or usual_events(scope), args.plot and "plot" or args.format or "plain"
  local session = { strict = format == "plain", dropped = 0, warned = {}, last_ns = 0 }
  session.columns = columns.all(events.parse(names), args.math_operations, args.expr)
  local sampler <close>, message = open_sampler(args, names, session.strict)
  if not sampler then
    flags.complain(tostring(message))
    return flags.FAILED
  end
  introduce(args, sampler.layout)
  local sink <close> = open_fifo(args.writepipe)
  local requests <close> = open_fifo(args.readpipe)
  local process <close> = args.command and errors.must(core.spawn(args.command, { stdout = 2 }))
  local header
  session.format, header = formats[format](session.columns)
  session.sampler, session.sink, session.requests, session.process = sampler, sink, requests, process
  if header then
    loop.emit(session, header)
  end
  local status = loop.run(session)
  if process then
    process:signal(signals.SIGTERM)
    process:wait(core.now() + 1000000000)
  end
  return status
end

return M
