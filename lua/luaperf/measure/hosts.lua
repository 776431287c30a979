--- A host is where the measuring happens: in fresh processes, or in the tool's own. The rest of this folder reaches
--- the clock and the workers only through a host, so that it can be tested against a simulated one.
local core = require "luaperf.core"
local core_kinds = require "luaperf.counters.core_kinds"
local fault = require "luaperf.agent.fault"
local random = require "luaperf.util.random"
local tables = require "luaperf.util.tables"
local worker = require "luaperf.runtime.worker"

local M = {}

--- One of the things that are measured side by side.
---@class luaperf.Contender
---@field case luaperf.Case
---@field target string
---@field runtime luaperf.Runtime
---@field side "base"|"head"|"anchor"|"bridge"? The last two are never stored; see history/anchoring/turns.lua.
---@field directory string? The working directory of its processes.
---@field modules string[]? The directories where its `require` looks first. It must have them to run in a worker.

---@class luaperf.Host
---@field now fun(): integer
---@field random luaperf.Random
---@field cpu fun(): integer Returns the CPU to which the next team is pinned.
---@field start fun(contender: luaperf.Contender, timeout_ns: integer, sibling_of: luaperf.Worker?): luaperf.Worker
---@field load (fun(worker: luaperf.Worker))? Has a worker load its spec. After that, it can get no more siblings.
---@field renews_by_restart boolean? Its workers cannot load their spec again, so a fresh input takes a new worker.
---@field follow (fun(cpu: integer): any)? Keeps the tool on a CPU until the result is closed.
---@field tick_ns integer? The period of the kernel's tick, if batches are to be kept clear of it.
---@field is_lane boolean? Other cases are being measured on the other cores; see lanes.lua.
---@field single boolean? There is only one process. It is the user's, so its CPU and heap are left alone.

--- The function of the spec that is blamed if a worker hangs or dies during an order.
---@type table<luaperf.Order, luaperf.SpecStep>
local STEP_OF_ORDER = {
  reload = "setup",
  setup = "setup",
  batch = "run",
  time_calls = "run",
  find_peaks = "run",
  throughput = "throughput",
  check = "check",
  conclude = "check",
  teardown = "teardown",
}

---@param contender luaperf.Contender
---@param timeout_ns integer
---@param sibling_of luaperf.Worker?
---@return luaperf.Worker
local function start_worker(contender, timeout_ns, sibling_of)
  return worker.start({
    runtime = contender.runtime,
    sibling_of = sibling_of,
    timeout_ns = timeout_ns,
    contender = contender,
    directory = contender.directory,
    locate = function(order)
      local line = fault.line_of(contender.case, contender.target, STEP_OF_ORDER[order])
      return ("%s:%d"):format(contender.case.file, line)
    end,
  })
end

--- Has a worker load its spec. It is first pinned to the given CPUs, so that the pinning also holds
--- for the pilot, and for every thread and program that the spec starts.
---@param started luaperf.Worker
---@param cpus integer[]?
local function load_spec(started, cpus)
  local contender = assert(started.contender)
  if cpus then
    started:post("pin", table.unpack(cpus))
  end
  started:post("load", contender.case, contender.target, assert(contender.modules))
end

--- Returns the CPU that the scheduler has given this process, or another if that is of the wrong kind.
---@param kind luaperf.CoreKind?
---@param uniform luaperf.Random
---@return integer
local function cpu_for_team(kind, uniform)
  local current = core.current_cpu()
  if not kind or tables.set(kind.cpus)[current] then
    return current
  end
  return kind.cpus[1 + math.floor(uniform() * #kind.cpus)]
end

--- Returns the kind of core on which workers run, or nil if the machine has only one.
---@return luaperf.CoreKind?
function M.core_kind()
  return core_kinds.choose(core_kinds.usable())
end

--- Returns a host that starts a fresh process for each worker. They all run on one kind of core.
---@param may_pin_itself boolean? This process may change its own CPUs.
---@return luaperf.Host
function M.processes(may_pin_itself)
  local uniform = random.new()
  local kind = M.core_kind()
  return {
    now = core.now,
    random = uniform,
    tick_ns = core.tick_period(),
    cpu = function()
      return cpu_for_team(kind, uniform)
    end,
    start = start_worker,
    load = function(started)
      load_spec(started, kind and kind.cpus)
    end,
    -- A turn takes three times as long to hand over if it wakes another CPU. But a program that only uses
    -- luaperf as a library must keep its own choice of CPUs.
    follow = may_pin_itself and core.pin or nil,
  }
end

--- Keeps this process on one CPU for good, and returns a host whose teams are timed there. Its workers load their spec
--- with all the CPUs that they would otherwise have, so that code which counts those does not change.
---@param cpu integer
---@return luaperf.Host
function M.lane(cpu)
  local kind = M.core_kind()
  local all_cpus = kind and kind.cpus or core_kinds.allowed_cpus()
  local host = M.processes(true)
  core.pin(cpu)
  host.is_lane = true
  function host.cpu()
    return cpu
  end
  function host.load(started)
    load_spec(started, all_cpus)
  end
  return host
end

--- Calls a subject's method like pcall. A message gets its place in the spec.
---@param contender luaperf.Contender
---@param subject luaperf.Subject
---@param order luaperf.Order
---@param ... any
---@return boolean succeeded
---@return any ... The results, or the message.
local function protected_call(contender, subject, order, ...)
  local function locate(problem)
    local line = fault.line_of(contender.case, contender.target, subject.step)
    return fault.locate(problem, contender.case.file, line)
  end
  return xpcall(subject[order], locate, subject, ...)
end

--- Returns whether a subject in this process ignores an order. Orders for a whole process, such as "pin", are
--- ignored. The subject is set up and torn down only once, however many workers it stands for.
---@param subject luaperf.Subject
---@param order luaperf.Order
---@return boolean
local function is_ignored(subject, order)
  local is_second_setup = order == "setup" and subject.state ~= nil
  return subject[order] == nil or is_second_setup or order == "teardown"
end

--- Returns an object with the methods of a worker, which passes its orders to a subject in this process.
---@param contender luaperf.Contender
---@param subject luaperf.Subject
---@return table worker
local function local_worker(contender, subject)
  local function results_of(succeeded, ...)
    if not succeeded then
      worker.fail(..., contender)
    end
    return ...
  end
  local function call(_, order, ...)
    if is_ignored(subject, order) then
      return 0 -- Setup and teardown answer with the time that they took.
    end
    return results_of(protected_call(contender, subject, order, ...))
  end
  local function do_nothing() end
  return { call = call, post = call, dismiss = do_nothing, close = do_nothing }
end

--- Returns a host that measures in this process. Close it to run the teardowns.
---@param benchmark luaperf.Benchmark
---@param failures table<string, string> Closing the host adds the message of each teardown that raised, by target.
---@return luaperf.Host
function M.this_process(benchmark, failures)
  local new_subject = require("luaperf.agent.subject").new
  local subjects = {}

  local function start(contender)
    if not subjects[contender] then
      subjects[contender] = new_subject(benchmark, contender.case.params, contender.target)
    end
    return local_worker(contender, subjects[contender])
  end

  local function tear_down()
    for contender, subject in pairs(subjects) do
      local succeeded, message = protected_call(contender, subject, "teardown")
      if not succeeded then
        failures[contender.target] = message
      end
    end
  end

  local host = {
    now = core.now,
    random = random.new(),
    cpu = core.current_cpu,
    start = start,
    single = true,
  }
  return setmetatable(host, { __close = tear_down })
end

return M
