--- The command `luaperf trace`, which runs a script with a tracer installed and writes the trace.
local accesses = require "luaperf.profile.access"
local call_labels = require "luaperf.profile.call_labels"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local fs = require "luaperf.util.fs"
local grid = require "luaperf.util.grid"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local rules = require("luaperf.agent.tracer_options").RULES
local script = require "luaperf.runtime.script"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"
local trace = require "luaperf.trace"
local tracing = require "luaperf.agent.tracing"

local M = {}

-- `luaperf frames` needs these to tell why a frame was slow.
local DEFAULT_COUNTERS = "task-clock,page-faults,context-switches,lua.bytes,lua.collections"

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf trace SCRIPT.lua [FLAGS] [-- ARG...]")
  command:argument("script", "The script to run.")
  command:argument("arg", "The script's arguments. Put -- before them if one starts with a dash."):args("*")
  command
    :option("-o --output", "Where to write the trace: .json or .despiker (default: trace.json).")
    :argname("FILE")
  command:flag("--calls", "Record each call of a function as a zone. This makes calls much slower.")
  flags.events(
    command,
    "Count these events in each frame. The default is those that `luaperf frames` needs to explain a slow frame."
  )
  command:option("--frame", "The name of the zones that are frames (default: frame)."):argname("NAME")
  flags.budget(command, "Keep only the frames that take longer than this.")
  command
    :option("--capacity", "How many of its newest events each thread keeps (default: 1000000).")
    :argname("N")
    :convert(flags.converter("--capacity", rules.capacity))
  flags.sources(command)
end

---@param args table
---@return luaperf.CallLabeler
local function new_labeler(args)
  if args.sources == "all" then
    return call_labels.whole
  end
  return call_labels.redacting(accesses.new({ ".", fs.directory_of(args.script) }))
end

---@param args table
---@return luaperf.Tracer
local function new_tracer(args)
  local tracer = trace.new({
    capacity = args.capacity,
    frame = args.frame,
    budget = args.budget,
    counters = #args.events > 0 and args.events or DEFAULT_COUNTERS,
  })
  for _, line in ipairs(grid.by_reason(tracer:missing())) do
    messages.complain("not counted: " .. line)
  end
  return tracer
end

--- Runs the script. The trace is written when the process ends, however it does.
---@param args table
---@return integer status
function M.main(args)
  local chunk = errors.must(script.load(args.script))
  local path = fs.absolute(args.output or "trace.json")
  output.refuse_to_overwrite_code(path, { args.script })
  errors.must(output.check({ output = path }))
  local tracer = new_tracer(args)
  errors.must(tracing.write_at_exit(tracer, path))
  tracer:install()
  tracer:enable()
  local finished, interrupted = script.run(chunk, {
    argv = tables.join({ args.script }, args.arg),
    interpreter = script.interpreter_name(),
    -- This lets C modules find the tracer, even if the script does not require luaperf.trace.
    prepare = "require 'luaperf.trace'",
    label_call = args.calls and new_labeler(args) or nil,
  })
  tracer:disable()
  if finished then
    return statuses.FINE
  end
  return interrupted and statuses.interrupted() or statuses.FAILED
end

return M
