--- The command `luaperf profile`, which runs a script under the profiler and writes the profile.
---
--- Standard output belongs to the script, so the table goes to standard error. If the flags ask for the profile
--- on standard output, the two change places.
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local profile_output = require "luaperf.api.profile_output"
local profile_results = require "luaperf.cli.profile_results"
local recordings = require "luaperf.profile.recording"
local rules = require("luaperf.agent.profiler").RULES
local script = require "luaperf.cli.script"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

local STDERR = 2

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf profile SCRIPT.lua [FLAGS] [-- ARG...]")
  script.configure(command, "profile")
  command
    :option(
      "--mode",
      "What to charge: cpu (the default) is time on the CPU, wall is elapsed time, alloc is bytes allocated, "
        .. "and heap is bytes still reachable at the end."
    )
    :argname("MODE")
    :convert(flags.converter("--mode", rules.mode, tostring))
  command
    :option(
      "--rate",
      "Samples a second (default: 500), or for alloc and heap the least in a MiB (default: 32)."
    )
    :argname("N")
    :convert(flags.converter("--rate", rules.rate))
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
  for _, process in ipairs(processes) do
    local samples = run:samples(process)
    if samples and samples.mode == "heap" then
      samples.sums = heap_sums(samples, process, run.daemon and run.daemon.store and run.daemon)
    end
    all[#all + 1] = samples
  end
  if #all == 0 then
    errors.fail("the script has overwritten its samples")
  end
  local data = build.from_recording(recordings.of(all), nil, script.project(args, processes))
  if run.has_overflowed then
    table.insert(data.warnings, warnings.text(warnings.new("arena_full")))
  end
  return data
end

---@param args table
---@return integer status
function M.main(args)
  local options = output_options(args)
  local file = output.file_of(options)
  return script.run(args, {
    task = { sampler = { mode = args.mode, rate = args.rate, shared = true } },
    file = file,
    stdout = options.format and not file and STDERR or nil,
    write = function(run)
      return deliver(profile_of(run, args), core.utf8(args.script:match("[^/]*$")), options)
    end,
  })
end

return M
