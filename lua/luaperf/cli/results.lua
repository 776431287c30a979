--- Ends a command that gives results: it says what went wrong, and picks the exit status.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local formats = require "luaperf.report.formats"
local gate_report = require "luaperf.report.gate"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local remarks = require "luaperf.report.remarks"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"

local M = {}

local STDOUT = 1
local STDERR = 2

--- Returns the options for a library call whose results the user is to see.
---@param args table
---@param rules table<string, luaperf.Rule>
---@return table
function M.options(args, rules)
  local options = flags.options(args, rules)
  if not options.format and not options.output then
    options.format = "table"
  end
  if rules.progress and options.progress == nil then
    options.progress = true
  end
  return options
end

--- Returns whether a descriptor is a pipe or a socket. Unlike a device, a socket has no real path.
---@param descriptor integer
---@return boolean
local function is_pipe(descriptor)
  local link = "/proc/self/fd/" .. descriptor
  local kind = core.file_kind(link)
  return kind == "fifo" or (kind == "other" and not core.real_path(link))
end

--- Returns whether standard output and standard error end up in one place. A CI runner gives a
--- command a pipe for each, and writes both to its log.
---@return boolean
local function streams_meet()
  if core.terminal_columns(STDOUT) or core.same_file(STDOUT, STDERR) then
    return true
  end
  return is_pipe(STDOUT) and is_pipe(STDERR)
end

--- Returns whether the results, with their warnings in words, are shown where standard error goes.
---@param options luaperf.OutputOptions
---@return boolean
local function results_are_in_sight(options)
  local printed = output.printed_target(options)
  return printed ~= nil and formats.FOR_PEOPLE[output.format_of(printed)] == true and streams_meet()
end

---@param descriptor integer
---@param run luaperf.Run
---@param options luaperf.OutputOptions
local function show_table(descriptor, run, options)
  output.show(descriptor, function(colour)
    return formats.render(output.on(descriptor, run, options.sources), "table", colour, options.verbose)
  end)
end

--- Names the files that have been written.
---@param options luaperf.OutputOptions
function M.say_what_was_written(options)
  local files = output.files_of(options)
  if #files > 0 then
    messages.complain("wrote " .. table.concat(files, ", "))
  end
end

--- Returns the end of a message about a failure, which names the files that exist though they were not written.
---@param files string[]
---@return string
function M.stale_files(files)
  local stale = tables.filter(files, function(file)
    return core.file_kind(file) == "file"
  end)
  return stale[1]
      and ("; %s %s from an earlier run"):format(table.concat(stale, ", "), stale[2] and "are" or "is")
    or ""
end

--- Makes sure that the user sees the warnings, the errors and the gate, wherever the results went.
---@param run luaperf.Run
---@param options luaperf.OutputOptions
local function show_problems(run, options)
  if not output.printed_target(options) and core.terminal_columns(STDOUT) then
    return show_table(STDOUT, run, options)
  elseif results_are_in_sight(options) then
    return
  end
  for _, remark in ipairs(remarks.problems(run)) do
    messages.complain(remark.label .. " " .. remark.words)
  end
  local all_cleared = run.gate and run.gate.passed and #run.gate.undecided == 0
  if not all_cleared then
    for _, line in ipairs(gate_report.lines(run)) do
      messages.complain(line)
    end
  end
end

---@param run luaperf.Run
---@param url string
local function say_what_was_stored(run, url)
  local stored = #run.benchmarks - #tables.column(run.benchmarks, "error")
  if stored > 0 then
    local place = require("luaperf.results.filing").place(run.meta)
    messages.complain(
      ("stored %d result%s in %s, under %s"):format(stored, stored > 1 and "s" or "", url, place)
    )
  end
end

---@param run luaperf.Run
---@return integer status
local function status_of(run)
  if run.meta.interrupted then
    return statuses.interrupted()
  elseif run.gate and #run.gate.regressions > 0 then
    return statuses.REGRESSION
  end
  local gate_failed = run.gate and not run.gate.passed
  local nothing_compared = run.meta.base and #run.comparisons == 0
  if gate_failed or nothing_compared or #tables.column(run.benchmarks, "error") > 0 then
    return statuses.FAILED
  end
  return statuses.FINE
end

--- Writes a list that prints as a table, in the format that the flags ask for.
---@param list table
---@param args table
---@return integer status
function M.show_list(list, args)
  errors.must(output.put_each(args, function(target)
    return (output.format_of(target) == "json" and core.json(list, true) or tostring(list)) .. "\n"
  end))
  M.say_what_was_written(args)
  return statuses.FINE
end

--- Says why a library call gave no result. A refusal by the system before any work is the command line's fault.
---@param message string?
---@param errno integer?
---@param unwritten table? The result, if only writing or storing it failed.
---@return integer status
function M.fail(message, errno, unwritten)
  messages.complain(tostring(message))
  return (errno and not unwritten) and statuses.USAGE or statuses.FAILED
end

--- Takes the options of a library call, and then that call's results.
---@param options luaperf.OutputOptions|luaperf.RunOptions
---@param run luaperf.Run?
---@param message string?
---@param errno integer?
---@param unwritten luaperf.Run? The run, if only writing or storing it failed.
---@return integer status
function M.conclude(options, run, message, errno, unwritten)
  if run then
    show_problems(run, options)
    M.say_what_was_written(options)
    if options.store then
      say_what_was_stored(run, options.store)
    end
    return status_of(run)
  end
  if unwritten and errno then
    -- This is the only copy of the results, so it has every figure.
    show_table(STDERR, unwritten, tables.merge(options, { verbose = true }))
  end
  return M.fail(message, errno, unwritten)
end

return M
