--- Does the whole job of `luaperf periodic`: opens the counters and the FIFOs, starts the command,
--- and prints samples.
---
--- An event is something that can be counted, such as cycles. A sample is one reading of all the events, and
--- is printed as one line. A layout says how each event was opened, or why it was not.
local agent_counters = require "luaperf.agent.counters"
local columns = require "luaperf.counters.columns"
local core = require "luaperf.core"
local counting = require "luaperf.counters"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local formats = require "luaperf.report.samples"
local grid = require "luaperf.util.grid"
local loop = require "luaperf.cli.periodic.loop"
local open = require "luaperf.counters.open"
local periodic = require "luaperf.counters.periodic"
local scopes = require "luaperf.counters.scope"
local signals = require "luaperf.util.signals"
local sinks = require "luaperf.cli.periodic.sinks"

local M = {}

local EPERM = 1
local EACCES = 13
local EEXIST = 17
local STDERR = 2

--- A command that outlives the sampling has this long to end after SIGTERM.
local TERMINATE_WAIT_NS = 1000000000

--- With no `pid` and no `command`, the whole system is counted.
---@class luaperf.SamplingJob
---@field events string[] If it is empty, the usual events that work here are counted.
---@field pid integer?
---@field cpus (integer[]|"all")?
---@field command string[]?
---@field interval number? The seconds between samples.
---@field count integer? How many samples to take.
---@field delta boolean? If true, each sample covers its own period.
---@field operations string? The argument of -m, which computes one figure from the counts.
---@field expressions string[]
---@field format "plain"|"csv"|"jsonl"|"plot"
---@field request_fifo string?
---@field output_fifo string?
---@field verbose boolean
---@field notify fun(message: string) It shows a note or a warning to the user.

--- Returns those of the usual events that can be counted for this job. If there is none, it returns
--- task-clock (the CPU time), so that the failure to open this event gives the reason.
---@param job luaperf.SamplingJob
---@return string[]
local function usual_events(job)
  local scope = job.command and agent_counters.COMMANDS
    or scopes.of({ pid = job.pid, cpus = job.cpus or "all" })
  local usual = events.parse(events.KERNEL_DEFAULTS)
  local _ <close>, layout = open.some(usual, scope)
  local names = {}
  for _, event in ipairs(usual) do
    if not layout.missing[event.name] then
      table.insert(names, event.name)
    end
  end
  return #names > 0 and names or { "task-clock" }
end

--- Opens the counters of a job. Returns a sampler, or nil and a message.
---@param job luaperf.SamplingJob
---@param names string[]
---@param strict boolean If true, it fails unless every event can be counted.
---@return luaperf.Sampler?
---@return string? message
local function open_sampler(job, names, strict)
  local options = {
    pid = job.pid,
    cpus = job.cpus,
    interval = job.interval,
    count = job.count,
    delta = job.delta,
    required = strict,
  }
  if job.command then
    local counters, layout =
      counting.require_events(strict, open.some(events.parse(names), agent_counters.COMMANDS))
    if not counters then
      -- After a failure, the second result is the message.
      return nil, layout
    end
    return periodic.sampler(counters, layout, options), nil
  end
  local sampler, message, errno = periodic.open(names, options)
  if not job.pid and (errno == EACCES or errno == EPERM) then
    return nil, message .. "\nThat is for the whole system. Try -p PID, or -- COMMAND."
  end
  return sampler, message
end

--- Makes a FIFO, which is removed when it is closed. Raises if that fails.
---@param path string?
---@return luaperf.Fifo? fifo It is nil if there is no path.
local function open_fifo(path)
  if not path then
    return nil
  end
  local fifo, message, errno = core.fifo(path)
  if errno == EEXIST then
    errors.fail("%s: exists, and is not a FIFO; it is left as it is", path)
  end
  return (errors.must(fifo, message))
end

--- Says which events are not counted, and what limits the others have.
---@param job luaperf.SamplingJob
---@param layout luaperf.Layout
local function report_limits(job, layout)
  for _, line in ipairs(grid.by_reason(layout.missing)) do
    job.notify("not counted: " .. line)
  end
  for _, line in ipairs(grid.by_reason(layout.notes)) do
    job.notify("note: " .. line)
  end
end

--- Says what is counted, where, and how each event is encoded.
---@param job luaperf.SamplingJob
---@param layout luaperf.Layout
local function report_setup(job, layout)
  local what = "the whole system"
  if job.command then
    what = job.command[1]
  elseif job.pid then
    what = "process " .. job.pid
  end
  local cpus = job.cpus
  local where = type(cpus) == "table" and "CPUs " .. table.concat(cpus, ",") or "all CPUs"
  job.notify(("counting %s on %s"):format(what, where))
  for i, event in ipairs(layout.events) do
    -- The type and config are the kernel's numbers for an event. Type -1 shows that it has none.
    local encoding = event.encodings[1] or { type = -1, config = 0 }
    job.notify(("event %d: %s (type %d, config 0x%x)"):format(i, event.name, encoding.type, encoding.config))
  end
end

--- Prints samples until the job ends, and returns why it ended. Raises on a mistake in the job.
---@param job luaperf.SamplingJob
---@return luaperf.LoopEnding
function M.run(job)
  local names = #job.events > 0 and job.events or usual_events(job)
  local all_columns = columns.all(events.parse(names), job.operations, job.expressions)
  -- The plain format has no way to show that a count is missing.
  local strict = job.format == "plain"
  local sampler <close>, message = open_sampler(job, names, strict)
  if not sampler then
    return { failure = message }
  end
  report_limits(job, sampler.layout)
  if job.verbose then
    report_setup(job, sampler.layout)
  end

  local output <close> = open_fifo(job.output_fifo)
  local requests <close> = open_fifo(job.request_fifo)
  local process <close> = job.command and errors.must(core.spawn(job.command, { stdout = STDERR }))
  local sink = output and sinks.fifo(output) or sinks.stdout()
  local ending = loop.run({
    sampler = sampler,
    columns = all_columns,
    format = formats[job.format],
    sink = sink,
    strict = strict,
    notify = job.notify,
    requests = requests,
    process = process,
  })

  if sink.dropped > 0 then
    job.notify(
      ("warning: %d lines were dropped, because nothing read them from the FIFO"):format(sink.dropped)
    )
  end
  if process then
    process:signal(signals.SIGTERM)
    process:wait(core.now() + TERMINATE_WAIT_NS)
  end
  return ending
end

return M
