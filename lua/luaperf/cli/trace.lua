--- The command `luaperf trace`, which runs a script with a tracer installed and writes the trace.
local call_labels = require "luaperf.profile.call_labels"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local fs = require "luaperf.util.fs"
local gauges = require "luaperf.counters.gauges"
local grid = require "luaperf.util.grid"
local json = require "luaperf.util.json"
local messages = require "luaperf.cli.messages"
local operands = require "luaperf.cli.operands"
local output = require "luaperf.report.output"
local script = require "luaperf.cli.script"
local tables = require "luaperf.util.tables"
local tracer_options = require "luaperf.agent.tracer_options"
local tracing = require "luaperf.agent.tracing"
local wording = require "luaperf.report.wording"

local M = {}

-- `luaperf frames` needs these to tell why a frame was slow.
local DEFAULT_COUNTERS = "task-clock,page-faults,context-switches,lua.bytes,lua.collections"

---@param command table
function M.configure(command)
  command:usage(
    "Usage: luaperf trace SCRIPT.lua [FLAGS] [-- ARG...]\n"
      .. "       luaperf trace --lua HOST [FLAGS] [-- HOST_ARG...]"
  )
  script.configure(command, "trace")
  flags.files(command, "Write the trace to this file: .json or .despiker (default: trace.json).")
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
    :convert(flags.converter("--capacity", tracer_options.RULES.capacity))
  flags.sources(command)
end

--- Takes a host's own arguments off. After a script, or without --lua, -- only ends the flags.
---@param argv string[]
---@return table
function M.extract(argv)
  local last = operands.first_operand(argv)
  local names_runtime = (" " .. table.concat(argv, " ", 1, math.min(last, #argv))):find(" %-%-lua[ =]")
  return { command = names_runtime and argv[last] == "--" and operands.take_command(argv) or nil }
end

--- Turns "trace.json" into "trace.PID.json".
---@param path string
---@param pid integer
---@return string
local function path_of_child(path, pid)
  local stem, extension = path:match("^(.*)(%.[^./]*)$")
  return ("%s.%d%s"):format(stem or path, pid, extension or "")
end

---@param path string
---@param events integer
---@param discarded integer The frames that were within the budget.
local function say_what_was_written(path, events, discarded)
  if events == 0 then
    local advice = "add zones or use --calls; a tracer that the script installs gets them instead"
    local reason = discarded > 0 and "every frame was within the budget" or advice
    messages.complain(("%s has no events: %s"):format(path, reason))
  else
    messages.complain(
      ("wrote %s to %s; see `luaperf frames` or `luaperf view`"):format(
        wording.counted(events, "event"),
        path
      )
    )
  end
end

--- Writes the trace of the first process, and that of each forked child that has events.
---@param run luaperf.ScriptRun
---@param model luaperf.Tracer It has the settings of the script's tracer.
---@param path string
---@param args table
---@return boolean written
local function write_traces(run, model, path, args)
  local processes = run:processes()
  local project = script.project(args, run)
  local all_written = true
  for i, process in ipairs(processes) do
    local called, loss = run:samples(process)
    if loss then
      messages.warn(loss.code, loss.values)
    end
    local file = i == 1 and path or path_of_child(path, process.pid)
    local events, result = run.arena:write_trace(model, file, {
      process = process.number,
      ran_until_now = i == 1 and #processes == 1 or run:is_running(process),
      even_empty = i == 1,
      labels = called and call_labels.of(called, nil, project, args.sources) or loss and call_labels.none(),
    })
    if not events then
      messages.complain("cannot write " .. result)
      all_written = false
    elseif i > 1 and events > 0 then
      messages.complain("a forked child wrote its events to " .. file)
    elseif i == 1 then
      say_what_was_written(file, events, result)
    end
  end
  return all_written
end

---@param args table
---@return integer status
function M.main(args)
  if not script.is_named(args) then
    errors.fail("trace needs a script, or --lua and a host\nSee 'luaperf trace --help'.")
  end
  local paths = {}
  for i, path in ipairs(tables.distinct(args.output or { "trace.json" })) do
    paths[i] = fs.absolute(path)
  end
  output.refuse_to_overwrite_code(paths, { args.script })
  errors.must(output.check({ output = paths }))
  local counters = #args.events > 0 and args.events or DEFAULT_COUNTERS
  local options = { capacity = args.capacity, frame = args.frame, budget = args.budget, counters = counters }
  local settings = tracer_options.resolve(options, gauges.for_events)
  for _, line in ipairs(grid.by_reason(json.decode(settings.missing))) do
    messages.complain("not counted: " .. line)
  end
  local model <close> = tracing.new(settings)
  return script.run(args, {
    task = { tracer = tables.merge(settings, { shared = true }), calls = args.calls },
    files = paths,
    write = function(run)
      local overflow = run:overflow_warning()
      if overflow then
        messages.warn(overflow.code, overflow.values)
      end
      local all_written = true
      for _, path in ipairs(paths) do
        all_written = write_traces(run, model, path, args) and all_written
      end
      return all_written
    end,
  })
end

return M
