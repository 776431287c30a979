--- The command `luaperf profile`, which runs a script under the profiler and writes the profile.
---
--- Standard output belongs to the script, so the table goes to standard error. If the flags ask for the profile
--- on standard output, the two change places.
local build = require "luaperf.profile.build"
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local fs = require "luaperf.util.fs"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local profile_output = require "luaperf.api.profile_output"
local profile_results = require "luaperf.cli.profile_results"
local recorder = require "luaperf.agent.profiler"
local script = require "luaperf.runtime.script"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"

local M = {}

local STDERR = 2

local LOCALS_NOT_KEPT = "what only the script's top-level locals hold is missing, unless it called os.exit: "
  .. "they can be kept only for a script that is a file of source, and has fewer than 200"

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf profile SCRIPT.lua [FLAGS] [-- ARG...]")
  command:argument("script", "The script to run. Its name need not end in .lua.")
  command:argument("arg", "The script's arguments. Put -- before them if one starts with a dash."):args("*")
  command
    :option(
      "--mode",
      "What to charge: cpu (the default) is time on the CPU, wall is elapsed time, alloc is bytes allocated, "
        .. "and heap is bytes still reachable at the end."
    )
    :argname("MODE")
    :convert(flags.converter("--mode", recorder.RULES.mode, tostring))
  command
    :option(
      "--rate",
      "Samples a second (default: 500), or for alloc and heap the least in a MiB (default: 32)."
    )
    :argname("N")
    :convert(flags.converter("--rate", recorder.RULES.rate))
  profile_results.top_flag(command)
  flags.output(command, profile_output.FORMATS)
  command:epilog(
    "The table goes to standard error, and luaperf exits with the script's status. With --format and no file, "
      .. "the profile goes to standard output, and what the script prints goes to standard error."
  )
end

--- Returns where and how to write the profile. Raises if it could not be written there.
---@param args table
---@return luaperf.ProfileOutputOptions
local function output_options(args)
  local options = { format = args.format, output = args.output, top = args.top, sources = args.sources }
  if output.file_of(options) then
    output.refuse_to_overwrite_code(args.output, tables.join({ args.script }, args.arg))
  end
  if options.output or options.format then
    options.format = profile_output.format_of(options)
    errors.must(output.check(options))
  end
  if options.format == "pprof" and not output.file_of(options) and core.terminal_columns(1) then
    errors.fail("pprof is a binary format; name the file to write, as in -o profile.pb")
  end
  return options
end

--- Writes the profile. If that fails, the table goes to standard error, so that the work is not lost.
---@param data luaperf.ProfileData
---@param title string
---@param options luaperf.ProfileOutputOptions
---@return boolean written
local function deliver(data, title, options)
  if not options.format then
    profile_output.show_table(STDERR, data, options)
    return true
  end
  local written, message = profile_output.write(data, title, options)
  if not written then
    profile_output.show_table(STDERR, data, options)
    messages.complain(tostring(message))
    return false
  end
  profile_results.show_problems(data, options, STDERR)
  return true
end

--- Changes to a directory until the result is closed. The script may have left the directory from which the
--- output is named, and luaperf's own files may be named from there too.
---@param directory string?
---@return table
local function visit(directory)
  local current = core.real_path(".")
  core.change_directory(directory or ".")
  return cleanup.on_close(function()
    core.change_directory(current or ".")
  end)
end

---@param args table
---@return integer status
function M.main(args)
  local chunk_keeping_locals = args.mode == "heap" and script.load_keeping_locals(args.script) or nil
  local chunk = chunk_keeping_locals or errors.must(script.load(args.script))
  local options = output_options(args)
  local directory = core.real_path(".")
  local script_path = fs.absolute(args.script)

  ---@param recording luaperf.ProfileRecording?
  ---@param message string?
  local function receive(recording, message)
    if not recording then
      messages.complain("the profile could not be read: " .. tostring(message))
      return false
    end
    local data = build.from_recording(recording, directory, { script = script_path })
    if args.mode == "heap" and not chunk_keeping_locals then
      table.insert(data.warnings, LOCALS_NOT_KEPT)
    end
    local _ <close> = visit(directory)
    return deliver(data, core.utf8(args.script:match("[^/]*$")), options)
  end

  local finished, interrupted = script.run(chunk, {
    argv = tables.join({ args.script }, args.arg),
    interpreter = script.interpreter_name(),
    prepare = ("return require('luaperf.agent.observer').new(%q, %q)"):format(args.mode, args.rate),
    receive = receive,
    divert_stdout = options.format ~= nil and not output.file_of(options),
    keep_locals = chunk_keeping_locals ~= nil,
  })
  if finished then
    return statuses.FINE
  end
  return interrupted and statuses.interrupted() or statuses.FAILED
end

return M
