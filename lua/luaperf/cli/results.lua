--- Ends a command that gives results: says what went wrong, and picks the exit status.
local core = require "luaperf.core"
local flags = require "luaperf.cli.flags"
local grid = require "luaperf.util.grid"
local output = require "luaperf.report.output"
local remarks = require "luaperf.report.remarks"

local M = {}

--- Options for a library call whose results the user is to see.
---@param args table
---@param rules table<string, luaperf.Rule>
---@return table
function M.options(args, rules)
  local options = flags.options(args, rules)
  options.format, options.progress =
    options.format or not options.output and "table" or nil, rules.progress and true
  return options
end

--- Takes the options of such a call, and its results.
---@param options luaperf.OutputOptions
---@param run luaperf.Run?
---@param message string?
---@param _ integer?
---@param unwritten luaperf.Run?
---@return integer status
function M.conclude(options, run, message, _, unwritten)
  if not run then
    if unwritten then
      core.write(2, output.render(unwritten, "table", grid.colourful(2)))
    end
    flags.complain(tostring(message))
    return unwritten and flags.FAILED or flags.USAGE
  end
  local to_file, terminal = options.output and options.output ~= "-", core.terminal_columns(1)
  if terminal and to_file then
    output.print(output.render(run, "table", grid.colourful(1)))
  elseif not (terminal and options.format == "table") then
    for _, remark in ipairs(remarks.problems(run)) do
      flags.complain(remark.label .. " " .. remark.words)
    end
  end
  if run.meta.interrupted then
    return 128 + core.caught_signal()
  end
  for _, entry in ipairs(run.benchmarks) do
    if entry.error then
      return flags.FAILED
    end
  end
  return flags.FINE
end

return M
