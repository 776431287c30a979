-- A host with a fake clock, whose workers only add up what their calls would cost.
local measure = require "luaperf.bench.measure"
local options = require "luaperf.bench.suite.settings"
local random = require "luaperf.util.random"
local worker = require "luaperf.bench.worker_process"

local M = {}

local WINDOW_NS, CALL_NS = 30, 15

-- A model has cost(call, process) in ns, and may have setup_ns, heap(call), instructions(call),
-- preempted(process), prepare_ns and threaded. A process has its number, its start and its calls.
local function new_worker(host, contender)
  local model, log = contender.model, host.log[contender.target]
  local process = { number = #log + 1, calls = 0, started_ns = host.time_ns, orders = {} }
  log[#log + 1], host.time_ns = process, host.time_ns + 1.5e6
  local orders, watched = {}, {}
  function orders.setup()
    host.time_ns = host.time_ns + (model.setup_ns or 0)
    return model.setup_ns or 0
  end
  function orders.watch(events)
    watched = events
    return {}, {}, { bytes = 0 }
  end
  function orders.batch(calls)
    local cost_ns, counts = 0, {}
    for _ = 1, calls do
      process.calls = process.calls + 1
      cost_ns = cost_ns + model.cost(process.calls, process, host.time_ns)
      for _, event in ipairs(watched) do
        local count = event.source == "lua.instructions" and model.instructions
        counts[event.name] = (counts[event.name] or 0) + (count and count(process.calls, process) or 0)
      end
    end
    local hooked = watched[1] and watched[1].source == "lua.instructions"
    cost_ns = math.floor(cost_ns * (hooked and model.slowdown or 1)) + WINDOW_NS
    local preempted_ns = model.preempted and model.preempted(process) or 0
    host.time_ns = host.time_ns + cost_ns + preempted_ns + 20e3
    host.turns[#host.turns + 1] = { target = contender.target, process = process.number, ns = cost_ns }
    return cost_ns + preempted_ns,
      preempted_ns,
      cost_ns,
      model.heap and model.heap(process.calls) or 0,
      counts,
      {}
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
  function orders.conclude()
    if model.fails_in == process.number then
      worker.fail("spec.lua:1: broken", contender)
    end
    return 0, {}
  end
  local function call(_, order, ...)
    process.orders[order] = ... or true
    if orders[order] then
      return orders[order](...)
    end
    return order ~= "collector" and 0 or nil
  end
  local function close()
    process.closed = true
  end
  return { call = call, post = call, dismiss = close, close = close }
end

-- Measures the models as rivals named "1", "2" and so on. Returns their entries and the host.
function M.measure(models, given, seed)
  local host = { time_ns = 0, random = random.new(seed or 1), log = {}, turns = {} }
  function host.now()
    return host.time_ns
  end
  function host.cpu()
    return 0
  end
  function host.start(contender)
    return new_worker(host, contender)
  end
  local case, contenders = { name = "model", params = {}, units = {}, phases = {}, commands = {} }, {}
  for i, model in ipairs(models) do
    contenders[i], host.log[tostring(i)] = { case = case, target = tostring(i), model = model }, {}
  end
  local settings = options.resolve({ events = "page-faults" }, given or {})
  if given and given.usual_events then
    settings = options.resolve({}, given)
  end
  return measure.case({ host = host, settings = settings, run = "simulated" }, contenders)[1], host
end

function M.constant(cost_ns)
  return function()
    return cost_ns
  end
end

-- A standard normal number.
function M.normal(uniform)
  return math.sqrt(-2 * math.log(1 - uniform())) * math.cos(2 * math.pi * uniform())
end

return M
