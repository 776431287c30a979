--- The command `luaperf profile`, which writes the profile of a script, of a command or of a running process. A script
--- is sampled from inside, and the others from outside.
---
--- Standard output belongs to a script or a command, so the table goes to standard error. If the flags ask for the profile
--- on standard output, the two change places.
local attach_diagnosis = require "luaperf.runtime.attach_diagnosis"
local attaching = require "luaperf.cli.attaching"
local build = require "luaperf.profile.build"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local operands = require "luaperf.cli.operands"
local output = require "luaperf.report.output"
local profile_output = require "luaperf.api.profile_output"
local profile_results = require "luaperf.cli.profile_results"
local profiles = require "luaperf.profile"
local recordings = require "luaperf.profile.recording"
local results = require "luaperf.cli.results"
local rules = require("luaperf.agent.profiler").RULES
local script = require "luaperf.cli.script"
local spelling = require "luaperf.agent.spelling"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

local STDOUT = 1
local STDERR = 2

--- Descendants that end within this time of a command need no word.
local QUIET_NS = 500000000

local NO_SNAPSHOT = "no snapshot was taken, because the script was killed, or stayed in C or in compiled code; "
  .. "call perf.heap() in the script instead"

---@param command table
function M.configure(command)
  command:usage(
    "Usage: luaperf profile SCRIPT.lua [FLAGS] [-- ARG...]\n"
      .. "       luaperf profile [FLAGS] -- COMMAND [ARG...]\n"
      .. "       luaperf profile --lua HOST [FLAGS] [-- HOST_ARG...]\n"
      .. "       luaperf profile --pid N [FLAGS]"
  )
  script.configure(command, "profile")
  attaching.configure(command)
  local mode_help = "What to charge: cpu (the default) is time on the CPU, wall is elapsed time, alloc is bytes "
    .. "allocated, heap is bytes still reachable at the end, and retained is who holds those."
  flags.value(command, "--mode MODE", mode_help, check.one_of(profiles.MODES), tostring)
  command
    :option(
      "--rate",
      "Samples a second (default: 500, and 100 with --pid), or for alloc and heap the least in a MiB (default: 32)."
    )
    :argname("N")
    :convert(flags.converter("--rate", rules.rate))
  profile_results.top_flag(command)
  profile_results.query_flags(command)
  flags.output(command, profile_output.FORMATS)
  command:epilog(
    "For a script or a command, the table goes to standard error, and luaperf exits with the program's status. "
      .. "With --format and no file, the profile goes to standard output, and what the program prints goes to "
      .. "standard error. With --pid, the sampling ends at Ctrl-C, and the table goes to standard output."
  )
end

--- Takes a command off the arguments. After a script, -- only starts the script's arguments.
---@param argv string[]
---@return table
function M.extract(argv)
  return { command = argv[operands.first_operand(argv)] == "--" and operands.take_command(argv) or nil }
end

--- Returns whether the flags ask for the profile on standard output.
---@param options luaperf.ProfileOutputOptions
---@return boolean
local function takes_stdout(options)
  return (options.format or options.output) ~= nil and output.printed_target(options) ~= nil
end

--- Returns where and how to write the profile. Raises if it could not be written there.
---@param args table
---@return luaperf.ProfileOutputOptions
local function output_options(args)
  local options = flags.options(args, tables.merge(profile_output.RULES, { output = output.RULES.output }))
  output.refuse_to_overwrite_code(options.output, args.command or tables.join({ args.script }, args.arg))
  errors.must(output.check_files(options))
  for _, target in ipairs(output.targets(options)) do
    if
      profile_output.format_of(target) == "pprof"
      and not output.file_of(target)
      and core.terminal_columns(STDOUT)
    then
      errors.fail("pprof is a binary format; name the file to write, as in -o profile.pb.gz")
    end
  end
  if takes_stdout(options) then
    profile_output.refuse_without_table(options)
  end
  if args.mode == "retained" and args.source then
    errors.fail("%s", profile_output.NO_SOURCE)
  end
  return options
end

--- Returns the part of a profile that the flags ask about. If a name in them means nothing, this says so and drops the
--- question, so that the work is not lost.
---@param data luaperf.ProfileData
---@param options luaperf.ProfileOutputOptions
---@return luaperf.ProfileData
---@return luaperf.ProfileOutputOptions
---@return boolean is_answered
local function answer(data, options)
  local is_answered, result = pcall(profile_output.queried, data, options)
  if is_answered then
    return result, options, true
  end
  messages.complain(("%s; this is the whole profile"):format(result))
  local whole = tables.merge(options)
  whole.focus, whole.callers, whole.source = nil, nil, nil
  return data, whole, false
end

--- Writes the profile. Unless standard output has taken it, its table is shown too.
---@param whole luaperf.ProfileData
---@param title string
---@param asked luaperf.ProfileOutputOptions
---@param descriptor integer The one for the table.
---@return boolean succeeded
local function deliver(whole, title, asked, descriptor)
  local data, options, is_answered = answer(whole, asked)
  local written, message = true, nil
  if options.format or options.output then
    written, message = profile_output.write(data, title, options)
  end
  if written and takes_stdout(options) then
    profile_results.show_warnings(data, options)
  else
    profile_output.show_table(takes_stdout(options) and STDERR or descriptor, data, options)
  end
  if not written then
    messages.complain(tostring(message))
    return false
  end
  results.say_what_was_written(options)
  return is_answered
end

--- Leaves each block of a heap to one process. Those of the first process are in its forks too. They count as a
--- daemon has them if there is one, since the first process's heap is then long gone.
---@param samples luaperf.Samples
---@param process luaperf.ScriptProcess
---@param daemon luaperf.ScriptProcess?
---@return luaperf.SampleSum[]
local function heap_sums(samples, process, daemon)
  return tables.filter(samples.sums, function(sum)
    local is_of_first = process.number == 1 or sum.waiting
    return not is_of_first or process.number == (daemon and daemon.number or 1)
  end)
end

--- Returns the profile of all the script's processes.
---@param run luaperf.ScriptRun
---@param args table
---@return luaperf.ProfileData
local function profile_of(run, args)
  local processes = run:processes()
  local all = {}
  local losses = {}
  for _, process in ipairs(processes) do
    local samples, loss = run:samples(process)
    if samples and samples.mode == "heap" then
      samples.sums = heap_sums(samples, process, run.daemon and run.daemon.store and run.daemon)
    end
    all[#all + 1] = samples
    losses[#losses + 1] = loss and warnings.text(loss)
  end
  if #all == 0 then
    errors.fail("%s", losses[1] or "the script has overwritten its samples")
  end
  local data = build.from_recording(recordings.of(all), nil, script.project(args, run))
  data.warnings = tables.join(data.warnings, losses)
  local overflow = run:overflow_warning()
  if overflow then
    table.insert(data.warnings, warnings.text(overflow))
  end
  return data
end

--- Returns the profile of the snapshot of the script's largest heap, with its growth if there is an early one too.
---@param run luaperf.ScriptRun
---@return luaperf.ProfileData
local function retained_profile_of(run)
  local retained = require "luaperf.profile.retained"
  local processes = run:processes()
  local largest, owner
  for _, process in ipairs(processes) do
    local data = process.snapshot and retained.from_snapshot(process.snapshot)
    if data and data.total > (largest and largest.total or 0) then
      largest, owner = data, process
    end
  end
  if not largest then
    errors.fail("%s", tables.column(processes, "snapshot_failure")[1] or NO_SNAPSHOT)
  elseif #processes > 1 then
    table.insert(
      largest.warnings,
      warnings.text(warnings.new("largest_heap", { pid = owner.pid, count = #processes }))
    )
  end
  if owner.early_snapshot then
    largest.growth =
      require("luaperf.profile.holders").growth(retained.from_snapshot(owner.early_snapshot), largest)
    largest.growth.seconds = math.max(owner.snapshot_ns - owner.early_snapshot_ns, 0) / 1e9
  end
  return largest
end

--- Samples until all has ended, the duration is over, or luaperf is asked to end.
---@param attachment luaperf.Attachment
---@param duration number? In seconds.
local function sample(attachment, duration)
  local deadline_ns = duration and core.now() + math.ceil(duration * 1e9)
  local outcome = attachment:wait(deadline_ns, function()
    return attachment.how
  end)
  if outcome == "over" and attachment.command then
    outcome = attachment:wait(math.min(core.now() + QUIET_NS, deadline_ns or math.maxinteger))
    if outcome == "deadline" and not deadline_ns then
      messages.complain("following the command's children until they end; Ctrl-C leaves them running")
    end
    if outcome == "deadline" then
      attachment:wait(deadline_ns)
    end
  elseif outcome == "over" then
    messages.complain(("process %d has ended, so this is the profile until then"):format(attachment.pid))
  end
  attachment:finish()
end

---@param args table
---@param options luaperf.ProfileOutputOptions
---@return integer status
local function profile_from_outside(args, options)
  local stdout = takes_stdout(options) and STDERR or nil
  local attachment <close>, status = attaching.start(args, {}, { stdout = stdout })
  if not attachment then
    return assert(status)
  end
  local title = args.command and args.command[1]:match("[^/]*$") or attach_diagnosis.label(attachment.pid)
  if args.pid then
    attaching.refuse_without_lua(attachment)
    local ending = args.duration and "" or " until Ctrl-C"
    messages.complain(("sampling %s%s"):format(title, ending))
  end
  sample(attachment, args.duration)
  local problem = attachment:why_no_lua()
  local descriptor = args.pid and STDOUT or STDERR
  local is_written = not problem
    and deliver((build.from_recording(attachment:recording())), core.utf8(title), options, descriptor)
  if problem then
    messages.complain(problem .. results.stale_files(output.files_of(options)))
  end
  status = attachment.command and attaching.await_command(attachment) or statuses.FINE
  return status == statuses.FINE and not is_written and statuses.FAILED or status
end

---@param args table
---@return integer status
function M.main(args)
  local is_inside = script.is_named(args)
  if #tables.join({ is_inside or args.command }, { args.pid }) ~= 1 then
    errors.fail("profile needs just one of these: a script, -- and a command, or --pid N")
  elseif args.script and spelling.lower(args.script):find("%.json$") then
    errors.fail("profile runs a script; to ask a saved profile, use: luaperf report %s", args.script)
  elseif args.children and is_inside then
    errors.fail("--children is for --pid; to follow the programs that a script starts, use -- lua SCRIPT")
  end
  local options = output_options(args)
  if not is_inside then
    return profile_from_outside(args, options)
  end
  local is_retained = args.mode == "retained"
  local task = { takes_heap = is_retained or args.mode == "heap" }
  if is_retained and (args.rate or args.native) then
    errors.fail("the mode retained reads every object, so it takes neither --rate nor --native")
  elseif is_retained then
    task.snapshots = args.duration and 2 or 1
  else
    task.sampler = { mode = args.mode, rate = args.rate, native = args.native, shared = true }
  end
  return script.run(args, {
    task = task,
    files = output.files_of(options),
    stdout = takes_stdout(options) and STDERR or nil,
    write = function(run)
      local data = (is_retained and retained_profile_of or profile_of)(run, args)
      return deliver(data, script.title(args), options, STDERR)
    end,
  })
end

return M
