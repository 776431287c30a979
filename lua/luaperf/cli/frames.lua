--- luaperf frames
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local frames = require "luaperf.trace.frames"
local grid = require "luaperf.util.grid"
local load = require "luaperf.trace.load"
local output = require "luaperf.api.output"
local report = require "luaperf.report.frames"

local M = {}

---@param command table
function M.configure(command)
  command:argument("file", "A Chrome trace, from luaperf or another program, or a stream.")
  flags.frames(command)
  flags.budget(command, "Count the frames that take longer.")
  command
    :option("--worst", "How many frames to explain (default: 5).")
    :argname("N")
    :convert(flags.converter("--worst", check.integer(0, 1000)))
  flags.output(command, flags.LIST_FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  errors.must(output.check(args))
  local summary = frames.summarize(load.file(args.file), args)
  local json, colour = output.format_of(args) == "json", not args.output and grid.colourful(1)
  errors.must(output.put(json and core.json(summary, true) .. "\n" or report.render(summary, colour), args))
  return flags.FINE
end

return M
