--- The agent's main loop in a worker process, and the list of the orders that it takes.
---
--- The tool sends an order's name and its arguments. The worker answers with true and the results. If
--- the order raises, it answers with false and a message, and then tears down and exits. It does the same,
--- without an answer, when the tool closes the channel.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"
local fault = require "luaperf.agent.fault"
local spec = require "luaperf.agent.spec"
local subjects = require "luaperf.agent.subject"

local M = {}

--- Every order, roughly in the sequence in which a worker gets them. Those marked (process) are the functions
--- of `process_orders` below. The others are the methods of the same name in subject.lua, and need "load" first.
---@alias luaperf.Order
---| "fork_sibling" # (process) Splits off a sibling process.
---| "scatter" # (process) On LuaJIT, makes the addresses of the functions that are loaded next a matter of chance.
---| "watch_compiler" # (process) On LuaJIT, notes from now on what keeps code from being compiled.
---| "describe" # (process) Loads a spec and outlines what it returned. A worker that does this measures nothing.
---| "load" # (process) Loads a spec, and makes one target of one case the subject.
---| "reload" # (process) Does that again, after a teardown, so that the next setup makes a fresh input.
---| "set_collector" # (process) Chooses the collector's mode.
---| "setup" # Runs the benchmark's setup.
---| "ballast" # (process) Gives the heap, and the compiler, a known start.
---| "interpret" # (process) On LuaJIT, turns the compiler off.
---| "reachable_bytes" # (process) Tells the heap's size without its garbage.
---| "snapshot" # (process) Tells who holds the heap.
---| "pid" # Tells the id of the process.
---| "start_perf" # Starts an external perf.
---| "pin" # (process) Keeps the process on the CPUs that it names.
---| "select_events" # Chooses what the next batches count.
---| "cpu_elsewhere" # Tells how much CPU time other threads and programs have used.
---| "has_helpers" # Tells whether the code has started threads or processes.
---| "batch" # Times and counts a number of calls.
---| "time_calls" # Times calls one by one.
---| "find_peaks" # Tells how high the heap rises in a call.
---| "waited" # Tells how long the batches were off the CPU of their own accord.
---| "open_profile" # (process) Opens a recorder for the subject.
---| "profile_calls" # (process) Makes a number of calls under that recorder.
---| "finish_profile" # (process) Closes the recorder, and gives its recording.
---| "reference" # Times the reference workload.
---| "check" # Runs the benchmark's check on the last result.
---| "finish_perf" # Ends the external perf, and gives what it printed.
---| "calibrate" # Measures what timing and counting add.
---| "switch_perf" # Switches the external perf on and off, to calibrate it.
---| "collector" # (process) Tells the collector's mode.
---| "conclude" # Checks the last result, and gives the benchmark's own metrics.
---| "throughput" # Gives the amount of work in one call.
---| "required" # (process) Lists the files of the modules that are loaded.
---| "teardown" # Runs the benchmark's teardown.

local SIGINT = 2

-- These are kept from before the spec runs, because it may replace any global.
local exit = os.exit
local pcall = pcall
local xpcall = xpcall

---@type luaperf.Channel
local channel

---@type luaperf.HostNeeds?
local host

--- The spec file that is loaded or being loaded, as messages name it.
local spec_file = "?"

--- What the "load" order named.
---@type { case: luaperf.Case, target: string }?
local assigned

---@type luaperf.Subject?
local subject

---@type luaperf.ProfiledCalls
local profiled

--- Strings that are kept alive only to take up room in the heap.
---@type string[]?
local ballast

local process_orders = {}

---@param file string The name that messages use.
---@param path string
---@param directories string[] Where `require` looks first.
---@return any returned
---@return string source
local function load_spec(file, path, directories)
  spec_file = file
  spec.search_first(directories)
  return spec.load(path, file)
end

--- Forks this worker. Both processes return from this, and each answers on its own channel.
---@param directory string The sibling's working directory.
function process_orders.fork_sibling(directory)
  core.fork_sibling(channel, directory)
end

---@param sizes integer[]
function process_orders.scatter(sizes)
  require("luaperf.agent.compiled").scatter(sizes)
end

function process_orders.watch_compiler()
  require("luaperf.agent.jit_log").keep_from_start()
end

function process_orders.interpret()
  local jit = assert(dialect.jit)
  jit.off()
  jit.flush()
end

--- Drops all that LuaJIT has compiled.
local function forget_traces()
  if dialect.jit then
    dialect.jit.flush()
  end
end

--- Loads a spec, so that the tool can list its cases.
---@param file string
---@param path string
---@param directories string[]
---@param may_be_module boolean If the file turns out to be a module, there are no results.
---@return luaperf.Outline? outline
---@return string? source
---@return luaperf.Loaded? required
function process_orders.describe(file, path, directories, may_be_module)
  local outline = require "luaperf.agent.outline"
  local returned, source = load_spec(file, path, directories)
  if may_be_module and outline.is_module(returned) then
    return nil
  end
  return outline.of(returned, file), source, spec.required()
end

process_orders.required = spec.required

--- Returns the subject for the assigned target. Raises if the spec no longer has it.
---@param benchmarks any What the spec returned.
---@return luaperf.Subject
local function new_subject(benchmarks)
  local case = assert(assigned).case
  local target = assert(assigned).target
  if type(benchmarks) == "table" then
    for _, benchmark in ipairs(benchmarks) do
      if benchmark.name == case.benchmark and spec.body(benchmark, target) then
        -- Without a setup, the parameters are the input, so each subject gets a copy of its own.
        local params = {}
        for name, value in pairs(case.params) do
          params[name] = value
        end
        return subjects.new(benchmark, params, target)
      end
    end
  end
  error(
    "the benchmark is not in the spec this time; a spec must return the same list whenever it is loaded",
    0
  )
end

--- Loads a case's spec, and makes one of its targets the subject.
---@param case luaperf.Case
---@param target string
---@param directories string[]
function process_orders.load(case, target, directories)
  -- From 5.4 on, a spec may expect other random numbers in each process, and name its files with them. Lua's own
  -- seed is the same in siblings, and in all processes of one second where addresses are not randomized.
  if _VERSION >= "Lua 5.4" then
    math.randomseed(core.now(), core.pid())
  end
  assigned = { case = case, target = target }
  subject = new_subject((load_spec(case.file, case.path, directories)))
end

--- Loads the spec and its helpers again. The modules of the measured code stay loaded, with their caches.
function process_orders.reload()
  local case = assert(assigned).case
  subject = nil
  spec.forget_workload()
  subject = new_subject((spec.load(case.path, case.file)))
end

--- Makes the collector go on after a full collection as it does in a program that has run for a while. Otherwise
--- a worker's first calls would pay too little for their garbage, or too much.
local function resume_collecting()
  -- Before Lua 5.4.5, a full generational collection leaves the next one due at a stale time.
  collectgarbage("step")
  -- After a heap has grown, collections are put off until one of them finds no more growth.
  collectgarbage("step")
end

--- Gives the heap a known start: `strings` more live objects, and no garbage from the setup. Code that was compiled for
--- the setup's data goes too, since it could stay several times slower on the measured input.
---@param strings integer
function process_orders.ballast(strings)
  forget_traces()
  ballast = ballast or {}
  for i = 1, strings do
    ballast[i] = "ballast " .. i
  end
  if core.collects() then
    collectgarbage()
    resume_collecting()
  end
end

--- Returns the size of all that is reachable.
---@param even_if_stopped boolean? Without it, a collector that the code has stopped is left alone.
---@return integer? bytes
function process_orders.reachable_bytes(even_if_stopped)
  if not (even_if_stopped or core.collects()) then
    return nil
  end
  -- Compiled code is in the heap too, but is not kept by the measured code.
  forget_traces()
  -- One collection leaves the objects that have finalizers, and only halves Lua's own tables and stacks.
  local kilobytes = math.huge
  repeat
    local before = kilobytes
    collectgarbage()
    kilobytes = collectgarbage("count")
  until kilobytes >= before
  resume_collecting()
  return math.floor(kilobytes * 1024)
end

---@return luaperf.HeapSnapshot
function process_orders.snapshot()
  local snapshot, message = require("luaperf.agent.heap").snapshot(true, "state", assert(subject).state)
  return snapshot or error(message, 0)
end

--- Keeps this process on some CPUs. A refusal is ignored, because it only makes the measurement noisier.
---@param ... integer CPUs.
function process_orders.pin(...)
  core.pin(...)
end

---@param mode luaperf.CollectorMode
function process_orders.set_collector(mode)
  -- A Lua that knows no modes is incremental.
  if not pcall(collectgarbage, mode) and mode ~= "incremental" then
    error(("this Lua has no %s collector"):format(mode), 0)
  end
end

--- Returns the collector's mode. Lua tells the mode only by changing it, so this is for after the measuring.
---@return string? mode Nil on Lua 5.2, which does not tell.
function process_orders.collector()
  if not core.collects() then
    return "stopped"
  end
  local has_modes, mode = pcall(collectgarbage, "incremental")
  if not has_modes then
    return "incremental"
  elseif type(mode) == "string" then
    collectgarbage(mode)
    return mode
  end
  return nil
end

---@param options luaperf.SamplerOptions
---@param phase integer? The phase to record, if the benchmark has phases.
function process_orders.open_profile(options, phase)
  profiled = require("luaperf.agent.profiled_calls").new(assert(subject), options, phase)
end

---@param calls integer
function process_orders.profile_calls(calls)
  profiled:run(calls)
end

---@return luaperf.Samples
function process_orders.finish_profile()
  return profiled:finish()
end

--- Carries out what the channel received, and answers. The arguments stay on the stack, so this allocates nothing.
---@param order luaperf.Order? Nil if nothing was received; the next argument is then the reason.
---@param ... any
---@return boolean is_open False once the tool has closed the channel.
local function obey(order, ...)
  if not order then
    -- "again" means that no order has come yet, as when a signal ended the wait.
    return ... == "again"
  elseif host then
    host.before_order()
  end
  if process_orders[order] then
    channel:send(true, process_orders[order](...))
  else
    channel:send(true, assert(subject)[order](subject, ...))
  end
  return true
end

local function obey_until_closed()
  -- With true, the signal raises an error in the running Lua code.
  core.catch_signal(SIGINT, true)
  local is_open = true
  while is_open do
    is_open = obey(channel:receive())
  end
end

--- The message handler. It returns the error with its place in the spec.
---@param problem any
---@return string
local function locate(problem)
  core.clear_hook() -- After a second interrupt, the hook would raise at every instruction.
  local line = 1
  if assigned then
    line = fault.line_of(assigned.case, assigned.target, subject and subject.step)
  end
  return fault.locate(problem, spec_file, line)
end

--- Reports a failure, if there is one, and runs the teardown.
---@param message string? Nil if all went well.
local function shut_down(message)
  core.catch_signal(SIGINT, false)
  core.clear_hook()
  os.exit = exit
  if message then
    channel:send(false, message)
  end
  if subject then
    pcall(subject.teardown, subject)
  end
end

--- Takes the place of os.exit, so that measured code which calls that fails its case and is torn down.
---@param status any
local function fail_on_exit(status)
  local argument = status == nil and "" or tostring(status)
  shut_down(locate(("called os.exit(%s)"):format(argument)))
  exit(1)
end

--- Serves the tool, and then ends the process.
---@param inherited luaperf.Channel
---@param host_needs luaperf.HostNeeds? They are given in a program that embeds Lua.
function M.main(inherited, host_needs)
  core.end_group_with_parent()
  channel = inherited
  host = host_needs
  os.exit = fail_on_exit
  local _, message = xpcall(obey_until_closed, locate)
  shut_down(message)
  -- A host's state is not the worker's to close.
  exit(0, not host)
end

--- Does the same in a fork of a process that already has the benchmark, so that it needs no "load".
---@param inherited luaperf.Channel
---@param case luaperf.Case
---@param target string
---@param benchmark luaperf.Benchmark
---@param end_fork fun(status: integer) Takes the place of os.exit.
function M.main_in_fork(inherited, case, target, benchmark, end_fork)
  exit = end_fork
  spec_file = case.file
  assigned = { case = case, target = target }
  subject = new_subject({ benchmark })
  M.main(inherited)
end

return M
