--- Defines `luaperf periodic`, which prints counts at an interval or on request. Its short flags and
--- its plain output are those of the `perf periodic` in Android vendors' kernels.
local agent_counters = require "luaperf.agent.counters"
local check = require "luaperf.agent.check"
local columns = require "luaperf.counters.columns"
local core = require "luaperf.core"
local counting = require "luaperf.agent.counting"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local flags = require "luaperf.cli.flags"
local formats = require "luaperf.report.samples"
local grid = require "luaperf.util.grid"
local messages = require "luaperf.cli.messages"
local operands = require "luaperf.cli.operands"
local periodic = require "luaperf.counters.periodic"
local scopes = require "luaperf.counters.scope"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

local STDOUT = 1
local STDERR = 2

local EPERM = 1
local EACCES = 13
local EEXIST = 17
local EPIPE = 32

-- The flags

--- This many digits hold a bit for each of the 8192 CPUs that luaperf can count on.
local MAX_MASK_DIGITS = 2500

--- Parses a decimal bit mask of any length. Returns the CPUs whose bits are set, "all" for -1, or nil.
---@param mask string
---@return integer[]|"all"|nil
local function parse_cpu_mask(mask)
  if mask == "-1" then
    return "all"
  elseif not mask:find("^%d+$") or #mask > MAX_MASK_DIGITS then
    return nil
  end
  local cpus = {}
  local cpu = 0
  while mask:find("[1-9]") do
    -- The mask is halved digit by digit, because it may not fit in an integer.
    local remainder = 0
    mask = mask:gsub("%d", function(digit)
      local value = remainder * 10 + tonumber(digit)
      remainder = value % 2
      return value // 2
    end)
    if remainder == 1 then
      table.insert(cpus, cpu)
    end
    cpu = cpu + 1
  end
  return cpus
end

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
  local sleep_help = "Wait this many milliseconds between samples (default: 1000)."
  flags.value(command, "-s --sleep MS", sleep_help, SLEEP, parse_sleep)
  local increment_help = "Stop after this many samples (default: 0, which means no limit)."
  flags.value(command, "-i --increment N", increment_help, INCREMENT)
  local pid_help = "Count this process, with all its threads, instead of the whole system."
  flags.value(command, "-p --pid PID", pid_help, scopes.RULES.pid)
  local cpumask_help = "Count only on the CPUs of this decimal bit mask: 5 is CPUs 0 and 2, -1 is all."
  flags.value(command, "-c --cpumask MASK", cpumask_help, CPU_MASK, parse_cpu_mask):target("cpus")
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
  local format_help = "Print plain (the default), csv or jsonl."
  flags.value(command, "--format FORMAT", format_help, check.one_of({ "plain", "csv", "jsonl" }), tostring)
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

-- The loop

--- No wait is longer than this, so a signal that comes just before one is not missed for long.
local MAX_WAIT_NS = 100000000

--- An unfinished request is cut to this length, which is enough to tell it from PID and EXIT.
local MAX_PARTIAL_BYTES = 8

--- The loop waits for the clock or for a request, and prints a sample. A request is a word that another program
--- writes to a FIFO: "EXIT" ends the loop, "PID" prints this process's id, and any other word asks for a sample.
---@class luaperf.SampleLoop
---@field sampler luaperf.Sampler
---@field columns luaperf.Column[]
---@field output luaperf.Descriptor? A FIFO to print to, in place of standard output.
---@field unsent string The rest of a line of which only a part fitted into that FIFO.
---@field dropped integer How many lines were lost for lack of room in it.
---@field strict boolean If true, a missing count is a failure.
---@field requests luaperf.Descriptor? If given, samples are taken on request, and not by the clock.
---@field process luaperf.Process? The command that is being counted.
---@field writer luaperf.SampleWriter
---@field reading luaperf.Reading? It is refilled for each sample.
---@field covers_from_ns integer The next sample's counts start this long after the loop did.
---@field warned table<string, boolean> The events that were said to be scaled.
---@field status integer? The exit status. Setting it ends the loop.
local Loop = {}
Loop.__index = Loop

--- Returns whether the loop was ended, a signal was caught, or enough samples were taken.
---@return boolean
function Loop:is_over()
  return self.status ~= nil or core.caught_signal() ~= nil or self.sampler:done()
end

--- Ends the loop.
---@param failure string? What went wrong, if anything did.
function Loop:stop(failure)
  if failure then
    messages.complain(failure)
  end
  self.status = failure and statuses.FAILED or statuses.FINE
end

--- Writes a line to the FIFO. It never waits, so a reader that is slow or absent loses whole lines.
---@param line string
function Loop:print_to_fifo(line)
  self.unsent = self.unsent:sub(self.output:write(self.unsent) + 1)
  local written = self.unsent == "" and self.output:write(line) or 0
  if written == 0 then
    self.dropped = self.dropped + 1
  else
    self.unsent = line:sub(written + 1)
  end
end

--- Writes a line, and ends the loop if that fails. A reader that closes the pipe, as `head` does, is no failure.
---@param line string
function Loop:print(line)
  if self.output then
    return self:print_to_fifo(line)
  end
  local written, message, errno = core.write(STDOUT, line)
  if not written then
    self:stop(errno ~= EPIPE and "cannot write to standard output: " .. message or nil)
  end
end

--- Warns, once for each event, that its count is an estimate. That happens when there are more events than
--- hardware counters, so that they take turns.
---@param name string
function Loop:warn_of_scaling(name)
  if not self.warned[name] then
    self.warned[name] = true
    messages.warn("periodic_scaled", { name = name })
  end
end

--- Reads the counters, and prints a line.
function Loop:print_sample()
  local reading, elapsed_ns = self.sampler:sample(self.reading)
  self.reading = reading
  local seconds = (elapsed_ns - self.covers_from_ns) / 1e9
  if self.sampler.options.delta then
    self.covers_from_ns = elapsed_ns
  end
  local sample = { values = {}, elapsed_ns = elapsed_ns }
  for _, event in ipairs(self.sampler.layout.events) do
    local share = reading[event.name] and reading:coverage(event.name)
    if not share and self.strict then
      self:stop("cannot count " .. grid.by_reason(reading:missing())[1])
      return
    elseif share and share < 1 then
      sample.coverage = sample.coverage or {}
      sample.coverage[event.name] = share
      self:warn_of_scaling(event.name)
    end
  end
  for i, column in ipairs(self.columns) do
    sample.values[i] = column.value(reading, seconds)
  end
  self:print(self.writer(sample))
end

--- Waits for the command until the deadline. If it ends, a last sample is printed and the loop ends.
---@param deadline_ns integer
function Loop:wait_for_command(deadline_ns)
  local how, code = self.process:wait(deadline_ns)
  if how and not core.caught_signal() then
    self:print_sample()
    self.status = self.status or subprocess.status(how, code)
  end
end

--- Prints a sample whenever one is due, until the loop is over.
function Loop:sample_by_clock()
  while not self:is_over() do
    local due_ns = self.sampler:deadline_ns()
    local wake_ns = math.min(due_ns, core.now() + MAX_WAIT_NS)
    if self.process then
      self:wait_for_command(wake_ns)
    else
      core.sleep_until(wake_ns)
    end
    if not self:is_over() and core.now() >= due_ns then
      self:print_sample()
    end
  end
end

--- Reads from the FIFO of requests. A word ends at white space, or where its writer paused.
---@param fifo luaperf.Descriptor
---@param partial string The unfinished word that the last call returned.
---@return string words These are complete.
---@return string partial
local function read_words(fifo, partial)
  -- With a word unfinished, the read does not wait, and finding nothing ends that word.
  local deadline_ns = partial == "" and core.now() + MAX_WAIT_NS or 0
  local bytes = fifo:read(deadline_ns)
  if bytes == "" then
    return partial, ""
  end
  local received = partial .. bytes
  -- The range from NUL to the space holds all white space.
  local complete = received:match("^.*[\0- ]") or ""
  return complete, received:sub(#complete + 1, #complete + MAX_PARTIAL_BYTES)
end

--- Answers requests until the loop is over.
function Loop:sample_on_request()
  local words
  local partial = ""
  while not self:is_over() do
    words, partial = read_words(self.requests, partial)
    for word in words:gmatch("[^\0- ]+") do
      if self:is_over() then
        break
      elseif word == "EXIT" then
        self:stop()
      elseif word == "PID" then
        self:print((" %d\n"):format(core.pid()))
      else
        self:print_sample()
      end
    end
    if self.process and not self:is_over() then
      -- A deadline of 0 has passed, so this only checks whether the command has ended.
      self:wait_for_command(0)
    end
  end
end

-- The set-up

--- A command that outlives the sampling has this long to end after SIGTERM.
local TERMINATE_WAIT_NS = 1000000000

--- Returns those of the usual events that can be counted. If there is none, it returns
--- task-clock (the CPU time), so that the failure to open this event gives the reason.
---@param args table
---@return string[]
local function usual_events(args)
  local scope = args.command and agent_counters.COMMANDS
    or scopes.of({ pid = args.pid, cpus = args.cpus or "all" })
  local usual = events.parse(events.KERNEL_DEFAULTS)
  local _ <close>, layout = counting.some(usual, scope)
  local names = tables.filter(tables.column(usual, "name"), function(name)
    return not layout.missing[name]
  end)
  return #names > 0 and names or { "task-clock" }
end

--- Opens the counters. Returns a sampler, or nil and a message.
---@param args table
---@param names string[]
---@param strict boolean If true, it fails unless every event can be counted.
---@return luaperf.Sampler?
---@return string? message
local function open_sampler(args, names, strict)
  local options = {
    pid = args.pid,
    cpus = args.cpus,
    interval = args.sleep,
    count = args.increment,
    delta = args.delta or args.plot,
    required = strict,
  }
  if args.command then
    local counters, layout =
      counting.require_events(strict, counting.some(events.parse(names), agent_counters.COMMANDS))
    if not counters then
      -- After a failure, the second result is the message.
      return nil, layout
    end
    return periodic.sampler(counters, layout, options), nil
  end
  local sampler, message, errno = periodic.open(names, options)
  if not args.pid and (errno == EACCES or errno == EPERM) then
    return nil, message .. "\nThat is for the whole system. Try -p PID, or -- COMMAND."
  end
  return sampler, message
end

--- Makes a FIFO, which is removed when it is closed. Raises if that fails.
---@param path string?
---@return luaperf.Descriptor? fifo It is nil if there is no path.
local function open_fifo(path)
  if not path then
    return nil
  end
  local fifo, message, errno = core.fifo(path)
  if errno == EEXIST then
    errors.fail("%s: exists, and is not a FIFO; it is left as it is", path)
  end
  return (errors.must(fifo, message))
end

--- Says which events are not counted, and what limits the others have.
---@param layout luaperf.Layout
local function report_limits(layout)
  for _, line in ipairs(grid.by_reason(layout.missing)) do
    messages.complain("not counted: " .. line)
  end
  for _, line in ipairs(grid.by_reason(layout.notes)) do
    messages.complain("note: " .. line)
  end
end

--- Says what is counted, where, and how each event is encoded.
---@param args table
---@param layout luaperf.Layout
local function report_setup(args, layout)
  local what = "the whole system"
  if args.command then
    what = args.command[1]
  elseif args.pid then
    what = "process " .. args.pid
  end
  local cpus = args.cpus
  local where = type(cpus) == "table" and "CPUs " .. table.concat(cpus, ",") or "all CPUs"
  messages.complain(("counting %s on %s"):format(what, where))
  for i, event in ipairs(layout.events) do
    -- The type and config are the kernel's numbers for an event. Type -1 shows that it has none.
    local encoding = event.encodings[1] or { type = -1, config = 0 }
    messages.complain(
      ("event %d: %s (type %d, config 0x%x)"):format(i, event.name, encoding.type, encoding.config)
    )
  end
end

--- Prints samples until enough are taken, a signal is caught, or something ends or fails.
---@param args table
---@param loop luaperf.SampleLoop It lacks its FIFOs and its process, which this opens and closes.
---@param header string?
local function run_loop(args, loop, header)
  local output <close> = open_fifo(args.writepipe)
  local requests <close> = open_fifo(args.readpipe)
  local process <close> = args.command and errors.must(core.spawn(args.command, { stdout = STDERR }))
  loop.output = output
  loop.requests = requests
  loop.process = process
  if header then
    loop:print(header)
  end
  if requests then
    loop:sample_on_request()
  else
    loop:sample_by_clock()
  end
  if loop.dropped > 0 then
    messages.warn("periodic_dropped", { count = loop.dropped })
  end
  if process then
    process:signal(signals.SIGTERM)
    process:wait(core.now() + TERMINATE_WAIT_NS)
  end
end

---@param args table
---@return integer status
function M.main(args)
  check_conflicts(args)
  signals.catch_stop_requests()
  core.catch_signal(signals.SIGQUIT)
  local format = args.plot and "plot" or (args.format or "plain")
  local names = #args.events > 0 and args.events or usual_events(args)
  local all_columns = columns.all(events.parse(names), args.math_operations, args.expr)
  -- The plain format has no way to show that a count is missing.
  local strict = format == "plain"
  local sampler <close>, message = open_sampler(args, names, strict)
  if not sampler then
    messages.complain(tostring(message))
    return statuses.FAILED
  end
  report_limits(sampler.layout)
  if args.verbose > 0 then
    report_setup(args, sampler.layout)
  end
  local writer, header = formats[format](all_columns)
  local loop = setmetatable({
    sampler = sampler,
    columns = all_columns,
    strict = strict,
    writer = writer,
    covers_from_ns = 0,
    warned = {},
    unsent = "",
    dropped = 0,
  }, Loop)
  run_loop(args, loop, header)
  return loop.status or statuses.FINE
end

return M
