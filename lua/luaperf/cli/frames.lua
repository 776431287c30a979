--- `luaperf frames` prints the frame times of a trace, and explains its slowest frames.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local frames = require "luaperf.timeline.frames"
local output = require "luaperf.report.output"
local report = require "luaperf.report.frames"
local results = require "luaperf.cli.results"
local statuses = require "luaperf.cli.statuses"
local timelines = require "luaperf.timeline"

local M = {}

---@param command table
function M.configure(command)
  command:argument("file", "The trace to read: a Chrome trace from any program, or a .despiker stream.")
  flags.frames(command)
  flags.budget(command, "Count the frames that take longer than this.")
  local worst_help = "How many of the slowest frames to explain (default: 5)."
  flags.value(command, "--worst N", worst_help, check.integer(0, 1000))
  flags.output(command, flags.LIST_FORMATS)
  flags.sources(command)
end

---@param args table
---@return integer status
function M.main(args)
  errors.must(output.check(args))
  output.refuse_to_overwrite(args.output, { args.file })
  local bytes = timelines.read(args.file, output.sources_for(args))
  local summary = frames.summarize(timelines.of_bytes(bytes, args.file, args), args)
  errors.must(output.put_each(args, function(target, colour)
    return output.format_of(target) == "json" and core.json(summary, true) .. "\n"
      or report.render(summary, colour)
  end))
  results.say_what_was_written(args)
  return statuses.FINE
end

return M
