--- luaperf trace
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local fs = require "luaperf.util.fs"
local grid = require "luaperf.util.grid"
local rules = require("luaperf.trace.options").RULES
local tables = require "luaperf.util.tables"
local trace = require "luaperf.trace"
local tracing = require "luaperf.trace.native"

local M = {}

local USUAL_COUNTERS = "task-clock,page-faults,context-switches,lua.bytes,lua.collections"

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf trace SCRIPT.lua [FLAGS] [-- ARG...]")
  command:argument("script", "The script to run.")
  command:argument("arg", "Its arguments; put -- before them if one starts with a dash."):args("*")
  command
    :option("-o --output", "Where to write the trace: .json or .despiker (default: trace.json).")
    :argname("FILE")
  command:flag("--calls", "Make each call of a Lua function a zone. This slows calls a great deal.")
  flags.events(command, "Count these on each frame, instead of what `luaperf frames` needs to find causes.")
  command:option("--frame", "The name of the zones that are frames (default: frame)."):argname("NAME")
  flags.budget(command, "Keep only the frames that take longer.")
  command
    :option("--capacity", "The newest events to keep for each thread (default: 1000000).")
    :argname("N")
    :convert(flags.converter("--capacity", rules.capacity))
end

---@param problem any
---@return string
local function traceback(problem)
  -- What lies below the script is luaperf's.
  local lines = debug.traceback(tostring(problem), 2)
  return lines:match("^(.*in main chunk)\n.*xpcall") or lines
end

--- The trace is written when the process ends, however it does.
---@param args table
---@return integer status
function M.main(args)
  local script, path =
    errors.must(require("luaperf.util.source").load(args.script)), fs.absolute(args.output or "trace.json")
  errors.must(require("luaperf.api.output").check({ output = path }))
  local counters = args.events[1] and args.events or USUAL_COUNTERS
  local tracer =
    trace.new({ capacity = args.capacity, frame = args.frame, budget = args.budget, counters = counters })
  for _, line in ipairs(grid.by_reason(tracer:missing())) do
    flags.complain("not counted: " .. line)
  end
  errors.must(tracing.write_at_exit(tracer, path))
  _G.arg = table.move(args.arg, 1, #args.arg, 1, { [0] = args.script, [-1] = arg[-1] })
  tracer:install()
  tracer:enable()
  local finished, problem = xpcall(
    args.calls and tracing.hook_calls or script,
    traceback,
    table.unpack(tables.join({ args.calls and script or nil }, args.arg))
  )
  debug.sethook()
  tracer:disable()
  if not finished then
    io.stderr:write(problem, "\n")
  end
  return finished and flags.FINE or flags.FAILED
end

return M
