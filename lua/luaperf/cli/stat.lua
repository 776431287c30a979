--- Defines `luaperf stat`, which counts one run of a Lua script or a command.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local formats = require "luaperf.report.stat"
local messages = require "luaperf.cli.messages"
local operands = require "luaperf.cli.operands"
local output = require "luaperf.report.output"
local programs = require "luaperf.agent.programs"
local project = require "luaperf.cli.project"
local results = require "luaperf.cli.results"
local stat = require "luaperf.measure.stat"
local statuses = require "luaperf.cli.statuses"

local M = {}

local ENOENT = 2

---@param command table
function M.configure(command)
  command:usage(
    "Usage: luaperf stat [FLAGS] SCRIPT.lua [ARG...]\n       luaperf stat [FLAGS] -- COMMAND [ARG...]"
  )
  flags.events(
    command,
    "Count these instead of the usual events. lua.instructions is counted only when named."
  )
  command:option("--lua", "Run the script on this Lua, such as lua5.1 or luajit."):argname("PROGRAM")
  flags.output(command, { "table", "json", "csv" })
  project.configure(command)
  command:epilog("What the program prints goes to standard error, and luaperf exits with its status.")
end

--- Takes the script or the command off the arguments, so that its flags are not read as luaperf's.
---@param argv string[]
---@return table
function M.extract(argv)
  local i = operands.first_operand(argv)
  if argv[i] and argv[i] ~= "--" then
    table.insert(argv, i, "--")
    return { script = operands.take_command(argv) }
  end
  return { command = operands.take_command(argv) }
end

--- Writes the counts where the flags say.
---@param outcome luaperf.Outcome
---@param args table
---@return any written
---@return string? message
local function write_counts(outcome, args)
  if not outcome.reading then
    local ending = programs.ending(outcome.how, outcome.code)
    local stale = results.stale_files(output.files_of(args))
    local cause = outcome.how == "exit" and ", as after _exit, exec or closing luaperf's descriptors" or ""
    return nil, ("the script %s before its counts could be read%s%s"):format(ending, cause, stale)
  end
  return output.put_each(args, function(target)
    return (formats[output.format_of(target)] or formats.table)(outcome)
  end)
end

---@param args table
---@return integer status
function M.main(args)
  if not (args.script or args.command) then
    errors.fail("stat needs a script, or -- and a command")
  end
  output.refuse_to_overwrite_code(args.output, args.script or args.command)
  errors.must(output.check(args))
  local names = #args.events > 0 and args.events or nil
  local outcome, message, errno
  if args.script then
    outcome, message = stat.script(args.script, names, project.script_runtime(args))
  elseif args.lua then
    errors.fail("--lua is for a script; a command names its own interpreter")
  else
    outcome, message, errno = stat.command(args.command, names)
  end
  if not outcome then
    messages.complain(tostring(message))
    if args.script then
      return statuses.USAGE
    end
    return errno == ENOENT and statuses.NOT_FOUND or statuses.CANNOT_EXECUTE
  end
  local status = outcome.status
  core.release_interrupt()
  local written, problem = write_counts(outcome, args)
  if not written then
    messages.complain(tostring(problem))
    return status == 0 and statuses.FAILED or status
  end
  results.say_what_was_written(args)
  return status
end

return M
