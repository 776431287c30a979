--- What `luaperf profile` and `luaperf trace` share: their script, how long it is recorded, and how they end.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local fs = require "luaperf.util.fs"
local kinds = require "luaperf.runtime.kinds"
local messages = require "luaperf.cli.messages"
local programs = require "luaperf.agent.programs"
local results = require "luaperf.cli.results"
local runtimes = require "luaperf.runtime"
local script = require "luaperf.runtime.script"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"

local M = {}

--- Forked children that end within this time of the script need no word.
local QUIET_NS = 500000000

--- An early snapshot is taken after this share of the duration, so that most of the start is not taken for growth.
local EARLY_SHARE = 0.25

local START_POLL_NS = 2000000

--- Declares the script, its arguments and --duration.
---@param command table
---@param result string What the command writes.
function M.configure(command, result)
  command:argument("script", "The script to run. Its name need not end in .lua."):args("?")
  command
    :option("--lua", "Run the script on this Lua, such as lua5.1, luajit, nvim or love.")
    :argname("PROGRAM")
  command:argument("arg", "The script's arguments. Put -- before them if one starts with a dash."):args("*")
  command
    :option(
      "--duration",
      ("Stop recording after this time, and write the %s. The program goes on."):format(result)
    )
    :argname("TIME")
    :convert(flags.duration("--duration", check.seconds))
end

--- Returns whether the flags name a program to run on a runtime: a script, or a host with its own arguments.
---@param args table
---@return boolean
function M.is_named(args)
  return args.script ~= nil or args.lua ~= nil
end

---@param args table
---@return luaperf.ScriptProgram
local function program_of(args)
  local runtime = runtimes.all(args.lua)[1]
  local argv = args.command or tables.join({ args.script }, args.arg)
  local is_script = kinds.get(runtime.kind).is_script
  local is_own = not args.script or is_script ~= nil and not is_script(args.script)
  return { argv = argv, runtime = runtime, is_own = is_own }
end

--- Returns a short name for what is run.
---@param args table
---@return string
function M.title(args)
  return core.utf8((args.script or args.lua):match("([^/]*)/*$"))
end

--- Returns what is known of a script's project, for finding its sources.
---@param args table
---@param run luaperf.ScriptRun
---@return luaperf.ProfiledProject
function M.project(args, run)
  local directories = tables.join({ run.directory }, tables.column(run:processes(), "directory"))
  local main_file = run.directory and run.directory .. "/main.lua" or args.script
  return { script = main_file and fs.absolute(main_file), directories = tables.distinct(directories) }
end

--- Waits until all the script's processes have ended, or else has them finish.
---@param run luaperf.ScriptRun
---@param duration number? In seconds. It counts from the script's start, and not from the interpreter's.
---@param has_mark boolean
local function await_results(run, duration, has_mark)
  while duration and not run.how and run:failure() do
    run:wait(core.now() + START_POLL_NS)
  end
  local deadline_ns = duration and core.now() + math.ceil(duration * 1e9)
  if has_mark and duration then
    local mark_ns = core.now() + math.ceil(EARLY_SHARE * duration * 1e9)
    if not (run:wait(mark_ns) and run:follow(mark_ns)) and not run.was_signalled then
      run:ask_for_marks()
    end
  end
  local has_ended = run:wait(deadline_ns)
  if has_ended and run.how == "signal" and run.code ~= signals.SIGINT and run.code ~= signals.SIGPIPE then
    messages.complain("the script " .. programs.ending(run.how, run.code))
  end
  if has_ended and run:follow(math.min(core.now() + QUIET_NS, deadline_ns or math.maxinteger)) then
    return
  elseif has_ended and not run.was_signalled then
    run:find_daemon()
  end
  if run.daemon and not deadline_ns then
    messages.complain("following the script's forked children until they end; Ctrl-C leaves them running")
  end
  if not has_ended or not run:follow(deadline_ns) then
    run:ask_for_results()
  end
end

---@class luaperf.ScriptCommand
---@field task luaperf.ScriptTask
---@field files string[] Where the result goes.
---@field stdout integer? The descriptor that the script gets as its standard output.
---@field write fun(run: luaperf.ScriptRun): boolean Writes the result, and returns whether that worked.

--- Runs the script, has its result written, and returns the command's status.
---@param args table
---@param command luaperf.ScriptCommand
---@return integer status
function M.run(args, command)
  local run <close> = errors.must(script.start(program_of(args), command.task, command.stdout))
  await_results(run, args.duration, command.task.snapshots == 2)
  local failure = run:failure()
  if failure then
    messages.complain(failure .. results.stale_files(command.files))
    return run.how == "signal" and run:status() or statuses.USAGE
  end
  if run.how then
    core.release_interrupt()
  end
  local finished, written = pcall(command.write, run)
  if not finished then
    messages.complain(("%s was not written: %s"):format(command.files[1] or "the result", tostring(written)))
  end
  if not run.how and not run:wait(0) then
    messages.complain("recording has ended, and the script goes on; Ctrl-C ends it")
    run:wait()
  end
  local status = run:status()
  return status == 0 and not (finished and written) and statuses.FAILED or status
end

return M
