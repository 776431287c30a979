--- Runs a user's script in a child interpreter or host, with the agent of agent/script.lua in it. What the script's processes
--- record is in an arena (csrc/base/arena.h), which this process can read while they run and after they have gone.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local interpreter = require "luaperf.runtime.interpreter"
local kinds = require "luaperf.runtime.kinds"
local programs = require "luaperf.agent.programs"
local runtimes = require "luaperf.runtime"
local script_end = require "luaperf.runtime.script_end"
local signals = require "luaperf.util.signals"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local temporary = require "luaperf.util.temporary"
local warnings = require "luaperf.util.warnings"

local M = {}

--- A forked child is not a child of this process, so nothing tells of its end. It is looked for this often.
local POLL_NS = 20000000

--- How long a process has to begin finishing when it is asked to, and how long it may then take.
local RESPONSE_NS = 1000000000
local FINISH_NS = 30000000000

--- Counting leaves only messages in the arena.
local COUNTING_ARENA_BYTES = 16 << 20

--- One process of a script, with all that its agent has said.
---@class luaperf.ScriptProcess: luaperf.ScriptReport
---@field number integer It is 1 for the first.
---@field pid integer
---@field store integer? The place of its samples among the arena's parts.

---@class luaperf.ScriptRun
---@field arena luaperf.Arena
---@field private name string The arena's.
---@field private child luaperf.Process
---@field private scratch luaperf.TemporaryDirectory? That of a host.
---@field directory string? The names of its chunks may start from here.
---@field private known luaperf.ScriptProcess[]
---@field private by_number table<integer, luaperf.ScriptProcess>
---@field private seen table<integer, true> The places of the parts that `known` has.
---@field private has_overflowed boolean? Whether the arena had no room for something.
---@field private has_full_size boolean? Whether no limit of the process has made the arena smaller.
---@field was_signalled boolean? Whether this process was asked to end.
---@field daemon luaperf.ScriptProcess? The first forked process that has clearly outlived the first process.
---@field how ("exit"|"signal")? How the first process ended, once it has.
---@field code integer?
local Run = {}
Run.__index = Run

function Run:__close()
  self.child:close()
  self.arena:close()
  local _ <close> = self.scratch
end

--- Waits for a child to end. It gets the signals that are sent to this process, apart from those of the keyboard,
--- which reach it anyway. They stay blocked here from now on. Returns nothing at the deadline.
---@param child luaperf.Process
---@param deadline_ns integer?
---@return ("exit"|"signal")? how
---@return integer? code
---@return boolean? was_signalled
function M.wait(child, deadline_ns)
  local was_signalled = false
  while true do
    local how, code = child:wait(0)
    if how or core.now() >= (deadline_ns or math.maxinteger) then
      return how, code, was_signalled
    end
    local signal, from_keyboard = core.take_signal(deadline_ns or core.now() + FINISH_NS)
    if signal and not from_keyboard then
      child:signal(signal)
    end
    was_signalled = was_signalled or signals.STOP_REQUESTS[signal] or false
  end
end

--- Starts a child for M.wait. The signals are blocked first, so that none is missed.
---@param argv string[]
---@param options table As for core.spawn.
---@return luaperf.Process?
---@return string? message
---@return integer? errno
function M.spawn(argv, options)
  core.take_signal(0)
  return core.spawn(argv, options)
end

--- Returns whether the agent must compile a script, and not the interpreter. It does so for UTF-16, and to learn when
--- the main chunk of a text returns.
---@param path string
---@param task luaperf.ScriptTask
---@return boolean
local function is_for_agent(path, task)
  local file <close> = path ~= "-" and core.file_kind(path) == "file" and io.open(path, "rb") or nil
  local start = file and file:read(4096)
  if not start then
    return false
  end
  local is_bytecode = start:gsub("^#[^\n]*\n", ""):byte() == 27
  return start:find("^\xff\xfe") ~= nil
    or start:find("^\xfe\xff") ~= nil
    or (task.takes_heap == true and not is_bytecode)
end

--- What is to be run.
---@class luaperf.ScriptProgram
---@field argv string[] The script and its arguments.
---@field runtime luaperf.Runtime?
---@field is_own boolean? The runtime is a host that starts as its user would start it, and `argv` has its arguments.

--- Returns a task with what the agent must know of the script.
---@param program luaperf.ScriptProgram
---@param task luaperf.ScriptTask
---@param runtime luaperf.Runtime
---@return luaperf.ScriptTask
local function task_for(program, task, runtime)
  local is_compiled_by_agent = not program.is_own and is_for_agent(program.argv[1], task)
  if is_compiled_by_agent and runtime.version < "5.4" and task.takes_heap then
    local bytes = fs.read(program.argv[1])
    task = tables.merge(task, { marked_code = bytes and script_end.marked(bytes) })
  end
  if kinds.get(runtime.kind).is_host then
    return tables.merge(task, { host_argv = program.is_own and {} or program.argv })
  end
  return tables.merge(task, { script = is_compiled_by_agent and program.argv[1] or nil })
end

---@param program luaperf.ScriptProgram
---@param task luaperf.ScriptTask
---@param runtime luaperf.Runtime
---@param code string It runs before the script.
---@param scratch string?
---@return luaperf.Launch
local function launch_of(program, task, runtime, code, scratch)
  local kind = kinds.get(runtime.kind)
  if program.is_own and not kind.launch_own then
    errors.fail("name a script to run on %s; `luaperf profile -- COMMAND` takes any command", runtime.name)
  elseif program.is_own then
    return kind.launch_own(runtime.program, code, assert(scratch), program.argv)
  elseif kind.is_host then
    return kind.launch(runtime.program, code, scratch)
  end
  -- Older interpreters give the agent no chance to put another chunk in the place of an empty script.
  local stand_in = runtime.version < "5.3" and interpreter.own_file("agent/stand_in.lua") or "/dev/null"
  local script = task.script and stand_in or program.argv[1]
  local operands = script:find("^%-.") and { "--", script } or { script }
  local command = { interpreter.script_interpreter(runtime), "-e", code }
  return { argv = tables.join(command, operands, { table.unpack(program.argv, 2) }) }
end

--- Starts a script.
---@param program luaperf.ScriptProgram
---@param task luaperf.ScriptTask
---@param stdout integer? The descriptor that it gets as its standard output.
---@return luaperf.ScriptRun?
---@return string? message
function M.start(program, task, stdout)
  local runtime = program.runtime or runtimes.default()
  task = task_for(program, task, runtime)
  local name = ("luaperf-%d-"):format(core.pid())
  local arena, descriptor = core.arena(name, task, task.events and COUNTING_ARENA_BYTES)
  if not arena then
    return nil, tostring(descriptor)
  end
  local run = { arena = arena, name = name, known = {}, by_number = {}, seen = {} }
  local is_started, message = pcall(function()
    run.scratch = kinds.get(runtime.kind).is_host and temporary.directory() or nil
    local scratch = run.scratch and run.scratch.path
    local module = task.tracer and "luaperf.trace" or "luaperf.agent.core"
    local launch =
      launch_of(program, task, runtime, interpreter.script_code(runtime, descriptor, module), scratch)
    errors.must(kinds.write_files(launch, scratch))
    local environment = interpreter.environment(runtime, launch.variables)
    run.child = errors.must(M.spawn(launch.argv, { stdout = stdout, environment = environment }))
    run.directory = launch.directory
  end)
  arena:withhold()
  if not is_started then
    local _ <close> = run.scratch
    arena:close()
    return nil, message
  end
  return (setmetatable(run, Run))
end

--- Waits for the first process. Returns whether it has ended by the deadline.
---@param deadline_ns integer?
---@return boolean
function Run:wait(deadline_ns)
  local was_signalled
  self.how, self.code, was_signalled = M.wait(self.child, deadline_ns)
  self.was_signalled = self.was_signalled or was_signalled
  return self.how ~= nil
end

--- Waits for the forked children, once the first process has ended. Returns whether all have ended, or have executed
--- another program. It gives up at the deadline, and when this process is asked to end.
---@param deadline_ns integer?
---@return boolean
function Run:follow(deadline_ns)
  while self.arena:is_in_use() do
    if self.was_signalled or core.now() >= (deadline_ns or math.maxinteger) then
      return false
    end
    self.was_signalled = signals.STOP_REQUESTS[core.take_signal(core.now() + POLL_NS) or 0]
  end
  return true
end

--- The type of each field that an agent may send. A script can write anything into the arena.
local REPORT_TYPES = {
  greeting = "table",
  failure = "string",
  early_names = "table",
  started = "boolean",
  interrupted = "boolean",
  finishing = "boolean",
  finished = "boolean",
  names = "table",
  jit_events = "table",
  directory = "string",
  snapshot = "table",
  early_snapshot = "table",
  snapshot_ns = "number",
  early_snapshot_ns = "number",
  snapshot_failure = "string",
  outcomes = "table",
  counts = "table",
  coverage = "table",
}

--- Returns the script's processes so far, the first one first.
---@return luaperf.ScriptProcess[]
function Run:processes()
  local parts
  parts, self.has_overflowed, self.has_full_size = self.arena:parts()
  for place, part in ipairs(parts) do
    if part.kind ~= "none" and not self.seen[place] then
      self.seen[place] = true
      if not self.by_number[part.process] then
        self.by_number[part.process] = { number = part.process, pid = part.pid }
        table.insert(self.known, self.by_number[part.process])
      end
      local process = self.by_number[part.process]
      process.store = part.kind == "store" and place or process.store
      local message = part.kind == "message" and select(2, pcall(self.arena.read, self.arena, place))
      for field, value in pairs(type(message) == "table" and message or {}) do
        if type(value) == REPORT_TYPES[field] then
          process[field] = value
        end
      end
    end
  end
  return self.known
end

--- Returns whether a process still runs the script. Its pid may be another's by now.
---@param process luaperf.ScriptProcess
---@return boolean
function Run:is_running(process)
  local maps = fs.read(("/proc/%d/maps"):format(process.pid))
  return process.pid ~= core.pid() and maps ~= nil and maps:find("/memfd:" .. self.name, 1, true) ~= nil
end

--- Sets `daemon`. Call it when the first process has been gone for a while.
function Run:find_daemon()
  for _, process in ipairs(self:processes()) do
    if not self.daemon and self:is_running(process) then
      self.daemon = process
    end
  end
end

--- Has the processes that run take their early snapshots. It does not wait for them.
function Run:ask_for_marks()
  for _, process in ipairs(self:processes()) do
    if self:is_running(process) then
      core.ask_for_result(process.pid)
    end
  end
end

--- Has the processes that still run stop recording and finish, and waits for that. They then go on with the script.
function Run:ask_for_results()
  local asked_ns = core.now()
  local asked = {}
  repeat
    local is_awaited = false
    for _, process in ipairs(self:processes()) do
      if not process.finished and asked[process] ~= false and self:is_running(process) then
        if not asked[process] then
          core.ask_for_result(process.pid)
          asked[process] = true
        end
        is_awaited = is_awaited or core.now() < asked_ns + (process.finishing and FINISH_NS or RESPONSE_NS)
      else
        asked[process] = false
      end
    end
    if is_awaited then
      core.sleep_until(core.now() + POLL_NS)
    end
  until not is_awaited
end

--- Returns why the script did not start, or nil if it did. The interpreter reports one that it cannot load.
---@return string?
function Run:failure()
  local first = self:processes()[1] or {}
  if first.started then
    return nil
  elseif not first.greeting and self.how then
    return ("the interpreter %s before luaperf's agent ran in it"):format(
      programs.ending(self.how, self.code)
    )
  end
  local remedy = self.has_overflowed and "; raise `ulimit -v` or `ulimit -f`" or ""
  return (first.failure or "the script did not start") .. remedy
end

--- Returns the warning that the arena had no room for something, if that is so.
---@return luaperf.Warning?
function Run:overflow_warning()
  local count = #self:processes()
  if not self.has_overflowed then
    return nil
  elseif self.has_full_size and count > 1 then
    return warnings.new("too_many_forks", { count = count })
  end
  return warnings.new("arena_full")
end

--- Returns the status that a shell would report for the script. Ctrl-C gives 130, unless the script catches it.
---@return integer
function Run:status()
  local first = self:processes()[1] or {}
  if first.interrupted and self.how == "exit" and self.code == 1 then
    return subprocess.status("signal", signals.SIGINT)
  end
  return subprocess.status(self.how, self.code)
end

--- Returns the samples of a process, or the functions that it has called, with the names that its agent found.
---@param process luaperf.ScriptProcess
---@return luaperf.Samples? samples
---@return luaperf.Warning? loss It is set if the process had some, and has overwritten them.
function Run:samples(process)
  if not process.store then
    return nil
  end
  local samples = self.arena:read(process.store)
  if not samples then
    return nil, warnings.new("store_overwritten", { pid = process.pid })
  end
  samples.jit_events = process.jit_events
  samples.names = {}
  local first = self.known[1]
  local names = tables.merge(first.early_names or {}, process.names or {})
  for _, fn in ipairs(samples.functions) do
    -- A C function has the same address in a forked child, which may have ended without looking for names.
    local name = names[fn.key] or fn.kind == "c" and (first.names or {})[fn.key]
    samples.names[fn.key] = type(name) == "string" and name or nil
  end
  return samples
end

return M
