--- Counts one run of a command or of a Lua script. What that prints goes to standard error.
local agent_counters = require "luaperf.agent.counters"
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local counting = require "luaperf.agent.counting"
local outcomes = require "luaperf.counters.outcomes"
local reading = require "luaperf.agent.reading"
local script = require "luaperf.runtime.script"
local subprocess = require "luaperf.util.subprocess"

local M = {}

---@class luaperf.Outcome
---@field reading luaperf.Reading? Nil if a script died before it could be read.
---@field events luaperf.Event[]
---@field elapsed_ns integer
---@field how "exit"|"signal"
---@field code integer The exit status, or the number of the signal.
---@field status integer What a shell would report.

--- Runs a command, and returns its counts with those of its threads and children.
---@param argv string[]
---@param names? string|string[] The events to count.
---@return luaperf.Outcome?
---@return string? message
---@return integer? errno
function M.command(argv, names)
  local wanted = events.parse(names or events.KERNEL_DEFAULTS)
  local counters <close> = counting.some(wanted, agent_counters.COMMANDS)
  local started_ns = core.now()
  local process <close>, message, errno = script.spawn(argv, { stdout = 2 })
  if not process then
    return nil, message, errno
  end
  local how, code = script.wait(process)
  return {
    elapsed_ns = core.now() - started_ns,
    reading = counters:finish(),
    events = wanted,
    how = how,
    code = code,
    status = subprocess.status(how, code),
  }
end

--- Returns the reading of a script, or nil if its agent sent no counts.
---@param report luaperf.ScriptReport
---@param wanted luaperf.Event[]
---@return luaperf.Reading?
local function reading_of(report, wanted)
  if not (report.counts and report.coverage and report.outcomes) then
    return nil
  end
  local missing, notes = outcomes.explain(wanted, report.outcomes)
  return reading.import(
    { counts = report.counts, coverage = report.coverage, missing = missing, notes = notes },
    wanted
  )
end

--- Counts a script, with its threads and children. The counts leave out the start of the interpreter.
---@param argv string[] The script and its arguments.
---@param names? string|string[] The events to count.
---@param runtime? luaperf.Runtime
---@return luaperf.Outcome?
---@return string? message
---@return integer? errno
function M.script(argv, names, runtime)
  local wanted = events.parse(names or events.DEFAULTS)
  local started_ns = core.now()
  local run <close>, message = script.start({ argv = argv, runtime = runtime }, { events = wanted }, 2)
  if not run then
    return nil, message
  end
  run:wait()
  local elapsed_ns = core.now() - started_ns
  local failure = run:failure()
  if failure then
    return nil, failure
  end
  return {
    elapsed_ns = elapsed_ns,
    reading = reading_of(run:processes()[1], wanted),
    events = wanted,
    how = run.how,
    code = run.code,
    status = run:status(),
  }
end

return M
