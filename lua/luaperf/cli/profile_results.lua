--- Ends a command that gives a profile, or the difference of two. It also declares the flags for showing them.
local core = require "luaperf.core"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local profile_output = require "luaperf.api.profile_output"
local results = require "luaperf.cli.results"
local statuses = require "luaperf.cli.statuses"

local M = {}

local STDOUT = 1
local STDERR = 2

--- Declares --top.
---@param command table
function M.top_flag(command)
  local top_help = "How many functions the table of a profile shows (default: 15)."
  flags.value(command, "--top N", top_help, profile_output.RULES.top)
end

--- Declares the flags that ask a profile a question.
---@param command table
function M.query_flags(command)
  local function query(form, help)
    flags.value(command, form, help, profile_output.QUERY_RULES[form:match("%l+")], tostring)
  end
  query("--sort self|total", "The order of a profile's functions (default: self).")
  query(
    "--focus NAME",
    "Keep only the stacks that hold such a function. NAME may be a part of a name, or FILE:LINE."
  )
  query("--callers NAME", "Show who calls such a function and what it calls, with the cost of each.")
  query("--source NAME", "Show the source of such a function, with each line's own and total cost.")
end

--- Declares the flags for the output of a command that gives either a run or something of profiles.
---@param command table
---@param formats string[]
function M.output_flags(command, formats)
  flags.output(command, formats)
  flags.verbose(command)
  M.top_flag(command)
end

--- Returns whether what a library call returned is a profile, or the difference of two.
---@param result table?
---@return boolean
function M.is_profile(result)
  return result ~= nil and (result.kind == "profile" or result.kind == "profile_difference")
end

--- Says the warnings of what has been written, unless standard output has them in a table.
---@param shown luaperf.ProfileData|luaperf.ProfileDifference
---@param options luaperf.ProfileOutputOptions
function M.show_warnings(shown, options)
  local printed = output.printed_target(options)
  if #shown.warnings > 0 and not (printed and profile_output.format_of(printed) == "table") then
    for _, warning in ipairs(output.on(STDERR, shown, options.sources).warnings) do
      messages.complain("warning: " .. warning)
    end
  end
end

--- Takes the options of a library call, and then that call's results, which may also be those of a run.
---@param options table
---@param result table?
---@param ... any
---@return integer status
function M.conclude(options, result, ...)
  if not M.is_profile(result) then
    return results.conclude(options, result, ...)
  end
  ---@cast result luaperf.ProfileData
  if not output.printed_target(options) and core.terminal_columns(STDOUT) then
    profile_output.show_table(STDOUT, result, options)
  else
    M.show_warnings(result, options)
  end
  results.say_what_was_written(options)
  return statuses.FINE
end

return M
