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

--- Makes sure that the user sees the warnings of what has been written. If it went to a file, a terminal gets
--- the whole table.
---@param shown luaperf.ProfileData|luaperf.ProfileDifference
---@param options luaperf.ProfileOutputOptions
---@param descriptor integer The one to show the table on.
function M.show_problems(shown, options, descriptor)
  local is_table = profile_output.format_of(options) == "table"
  local file = output.file_of(options)
  if file and core.terminal_columns(descriptor) then
    profile_output.show_table(descriptor, shown, options)
  elseif (file or not is_table) and #shown.warnings > 0 then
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
  M.show_problems(result --[[@as luaperf.ProfileData]], options, STDOUT)
  return statuses.FINE
end

return M
