-- A host with a fake clock. Its workers run no code, and only add up what their calls would cost.
--
-- A model stands for the measured code. Only `cost` is required:
--   cost(call, process, time_ns)  the cost in ns of a process's `call`th call
--   heap(call)                    the heap's size in bytes after that call
--   instructions(call, process)   the Lua instructions in that call
--   bytes(call, process)          what that call allocates
--   reachable(call)               the heap's size without its garbage, after that call
--   preempted(process)            the time in ns that each batch loses to other work
--   hands_over(process)           whether each call gives the CPU to a server
--   slowdown                      how many times slower a call is while its instructions are counted
--   setup_ns                      the time that the setup takes
--   threaded                      whether other threads use the CPU all the time
--   fails_in                      the number of the process whose check fails
--
-- A process has its `number`, its `started_ns`, the `calls` that it has made, the `input_calls` that it has made
-- on its latest input, whether it is `closed`, and `orders`, which holds the first argument of each order that it was given.
local experiments = require "luaperf.compare.experiment"
local gates = require "luaperf.results.gate"
local measure = require "luaperf.measure"
local options = require "luaperf.suite.settings"
local random = require "luaperf.util.random"
local runtimes = require "luaperf.runtime"
local sequential = require "luaperf.compare.sequential"
local worker = require "luaperf.runtime.worker"

local M = {}

-- What the simulated machine takes to read its clock, to make an empty call, to pass a batch's order and
-- answer, and to start a process.
local WINDOW_NS = 30
local CALL_NS = 15
local ORDER_NS = 20e3
local START_NS = 1.5e6

-- Returns the orders that a simulated worker acts on, by name.
local function orders_for(host, contender, process)
  local model = contender.model
  local orders = {}
  local events = {}

  function orders.setup()
    local setup_ns = model.setup_ns or 0
    host.time_ns = host.time_ns + setup_ns
    return setup_ns
  end

  function orders.select_events(selected)
    events = selected
    return {}, { bytes = 0 }
  end

  local function count_in_this_call(event)
    if event.source == "lua.instructions" and model.instructions then
      return model.instructions(process.calls, process)
    elseif event.source == "lua.bytes" and model.bytes then
      return model.bytes(process.calls, process)
    end
    return 0
  end

  function orders.batch(calls)
    local cost_ns = 0
    local counts = {}
    for _ = 1, calls do
      process.calls = process.calls + 1
      process.input_calls = process.input_calls + 1
      cost_ns = cost_ns + model.cost(process.calls, process, host.time_ns)
      for _, event in ipairs(events) do
        counts[event.name] = (counts[event.name] or 0) + count_in_this_call(event)
      end
    end
    if events[1] and events[1].source == "lua.instructions" then
      cost_ns = cost_ns * (model.slowdown or 1)
    end
    cost_ns = math.floor(cost_ns) + WINDOW_NS
    local preempted_ns = model.preempted and model.preempted(process) or 0
    host.time_ns = host.time_ns + cost_ns + preempted_ns + ORDER_NS
    table.insert(host.turns, { target = contender.target, process = process.number, ns = cost_ns })
    local heap_bytes = model.heap and model.heap(process.calls) or 0
    local handovers = model.hands_over and model.hands_over(process) and calls or 0
    return cost_ns + preempted_ns, preempted_ns, cost_ns, heap_bytes, counts, {}, handovers, false
  end

  function orders.time_calls(calls)
    local times_ns = {}
    for i = 1, calls do
      process.calls = process.calls + 1
      times_ns[i] = math.floor(model.cost(process.calls, process, host.time_ns)) + WINDOW_NS
      host.time_ns = host.time_ns + times_ns[i]
    end
    return times_ns
  end

  function orders.reference()
    host.time_ns = host.time_ns + 100e3
    return 6e3
  end

  function orders.calibrate()
    return { window_ns = WINDOW_NS, window = {}, call_ns = CALL_NS }
  end

  function orders.cpu_elsewhere()
    return model.threaded and host.time_ns or 0
  end

  function orders.has_helpers()
    return false
  end

  function orders.reachable_bytes()
    return model.reachable and model.reachable(process.calls) or 0
  end

  function orders.reload()
    process.input_calls = 0
  end

  function orders.collector()
    return nil
  end

  function orders.conclude()
    if model.fails_in == process.number then
      worker.fail("spec.lua:1: broken", contender)
    end
    return 0, {}
  end

  return orders
end

local function new_worker(host, contender)
  local log = host.log[contender.side or contender.target]
  local process = { number = #log + 1, calls = 0, input_calls = 0, started_ns = host.time_ns, orders = {} }
  table.insert(log, process)
  host.time_ns = host.time_ns + START_NS
  local orders = orders_for(host, contender, process)
  local function call(_, order, ...)
    process.orders[order] = ... or true
    if orders[order] then
      return orders[order](...)
    end
    return 0 -- Any other order takes no time.
  end
  local function close()
    process.closed = true
  end
  return { call = call, post = call, dismiss = close, close = close }
end

-- The host's `log` has the processes of each target, and its `turns` has every batch in order.
local function new_host(seed)
  local host = { time_ns = 0, random = random.new(seed), log = {}, turns = {} }
  function host.now()
    return host.time_ns
  end
  function host.cpu()
    return 0
  end
  function host.start(contender)
    local started = new_worker(host, contender)
    started.greeting = {}
    return started
  end
  return host
end

-- Measures the models as rivals named "1", "2" and so on. Returns their entries and the host.
-- `given` has the measuring options. Only page faults are counted, unless it has `events` or `usual_events`.
function M.measure(models, given, seed)
  given = given or {}
  local host = new_host(seed or 1)
  local case = { name = "model", params = {}, units = {}, phases = {}, commands = {} }
  local contenders = {}
  for i, model in ipairs(models) do
    local target = tostring(i)
    contenders[i] = { case = case, target = target, runtime = model.runtime or runtimes.OWN, model = model }
    host.log[target] = {}
  end
  local defaults = given.usual_events and {} or { events = "page-faults" }
  local job = { host = host, settings = options.resolve(defaults, given), run = "simulated" }
  local groups = measure.case(job, contenders)
  return groups[1], host
end

-- Gates a model against another, with the usual events. `given` has the measuring options and `fail_over`, which is a
-- table. Returns the gate, the experiment and the host, whose `log` has the processes of "base" and "head".
function M.gate(base, head, given, seed)
  local host = new_host(seed or 1)
  host.log = { base = {}, head = {} }
  local case = { name = "model", params = {}, units = {}, phases = {}, commands = {} }
  local sides = {}
  function sides.contenders()
    return {
      { case = case, target = "default", side = "base", runtime = runtimes.OWN, model = base },
      { case = case, target = "default", side = "head", runtime = runtimes.OWN, model = head },
    }
  end
  -- A model loads no file.
  function sides.inspect()
    return { base = {}, head = {} }, {}
  end
  local settings = options.requiring(options.resolve({}, given), given.fail_over)
  local job = { host = host, settings = settings, run = "simulated" }
  local plan = { sides = sides, case = case, target = "default", thresholds = given.fail_over, job = job }
  local experiment = experiments.start(plan, sequential.first_share(plan))
  local findings = sequential.settle(experiment, { risk = gates.risk_of_each(1) })
  return gates.from_findings(findings, given.strict or false), experiment, host
end

-- Returns a function that always gives the same value.
function M.constant(value)
  return function()
    return value
  end
end

-- Returns a number from the standard normal distribution.
function M.normal(uniform)
  return math.sqrt(-2 * math.log(1 - uniform())) * math.cos(2 * math.pi * uniform())
end

return M
