--- luaperf frames
local check = require "luaperf.util.check"
local chrome = require "luaperf.trace.chrome"
local core = require "luaperf.core"
local flags = require "luaperf.cli.flags"
local frames = require "luaperf.trace.frames"
local grid = require "luaperf.util.grid"
local output = require "luaperf.report.output"
local report = require "luaperf.report.frames"

local M = {}

---@param command table
function M.configure(command)
  command:argument("file", "A Chrome trace, from luaperf or another program.")
  command:option("--frame", "The name of the zones that are frames (default: frame)."):argname("NAME")
  command
    :option("--level", "Their depth, from 1 (default: any).")
    :argname("N")
    :convert(flags.converter("--level", check.integer(0, 100000)))
  command
    :option("--budget", "Count the frames that take longer.")
    :argname("TIME")
    :convert(flags.duration("--budget", check.seconds))
  command
    :option("--worst", "How many frames to explain (default: 5).")
    :argname("N")
    :convert(flags.converter("--worst", check.integer(0, 1000)))
  flags.output(command, flags.LIST_FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  check.must(output.check(args))
  local summary = frames.summarize(chrome.read(args.file), args)
  local json, colour = output.format_of(args) == "json", not args.output and grid.colourful(1)
  check.must(output.put(json and core.json(summary, true) .. "\n" or report.render(summary, colour), args))
  return flags.FINE
end

return M
