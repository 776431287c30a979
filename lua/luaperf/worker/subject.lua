--- One target of one case, inside the process that measures it. This takes orders and decides
--- nothing. Between batches it allocates nothing either, so it does not move the collector.
local core = require "luaperf.core"
local open = require "luaperf.counters.open"
local reading = require "luaperf.counters.reading"
local reference = require "luaperf.worker.reference"
local spec = require "luaperf.worker.spec"

local M = {}

local REFERENCE_CALLS = 16

---@class luaperf.Subject
---@field benchmark luaperf.Benchmark
---@field params table
---@field run function? Without one, some methods are those of phases.lua or command.lua.
---@field step string Which of the spec's functions is running, or ran last.
---@field state any
---@field result any Of the last call.
---@field counters luaperf.Counters?
---@field counts table<string, integer>
---@field coverage table<string, number>
---@field perf luaperf.PerfStat?
---@field perf_events luaperf.Event[]
---@field needs_teardown boolean?
local Subject = {}
Subject.__index = Subject

---@param benchmark luaperf.Benchmark
---@param params table
---@param target string
---@return luaperf.Subject
function M.new(benchmark, params, target)
  local body = spec.body(benchmark, target) --[[@as luaperf.Body]]
  local subject =
    setmetatable({ benchmark = benchmark, params = params, run = body.run, step = "setup" }, Subject)
  if not body.run then
    require(body.phases and "luaperf.worker.phases" or "luaperf.worker.command").adapt(subject, body)
  end
  return subject
end

---@return integer elapsed_ns
function Subject:setup()
  local started_ns = core.now()
  self.needs_teardown = true
  if self.benchmark.setup then
    self.state = self.benchmark.setup(self.params)
  end
  if self.state == nil then
    self.state = self.params
  end
  return core.now() - started_ns
end

--- Chooses what the next batches count.
---@param events luaperf.Event[]
---@return table<string, string> missing
---@return table<string, string> notes
---@return table<string, integer>? totals Of the events before, inside the batches or not.
function Subject:watch(events)
  local totals = self.counters and self.counters:finish()
  local counters, layout = open.some(events)
  self.counters, self.counts, self.coverage = counters, {}, {}
  for _, event in ipairs(events) do
    self.counts[event.name] = not layout.missing[event.name] and 0 or nil
  end
  assert(counters:start())
  return layout.missing, layout.notes, totals
end

--- Starts an external perf, for the batches that ask for it.
---@param events luaperf.Event[]
function Subject:start_perf(events)
  local perf, message = require("luaperf.counters.external").start(events, {})
  self.perf, self.perf_events = perf or error(message, 0), events
end

---@return luaperf.Counted
function Subject:finish_perf()
  local layout, perf = { events = self.perf_events, missing = {}, notes = {} }, self.perf
  self.perf = nil
  local into = reading.adopter(layout)()
  local counts, message = require("luaperf.counters.external").finish(perf, self.perf_events, layout, into)
  return reading.export(counts or error(message, 0))
end

--- Times `calls` calls. The tables are reused.
---@param calls integer
---@param with_perf? boolean
---@return integer wall_ns
---@return integer preempted_ns The part of wall_ns in which something else had the CPU.
---@return integer busy_ns What the batch took with prepare, and without preemption.
---@return number heap_bytes
---@return table<string, integer> counts
---@return table<string, number> coverage
function Subject:batch(calls, with_perf)
  self.step, self.result = "run", nil
  local result, wall_ns, preempted_ns, busy_ns = core.time_batch(
    self.counters,
    calls,
    self.run --[[@as function]],
    self.state,
    self.benchmark.prepare,
    self.counts,
    self.coverage,
    with_perf and self.perf or nil
  )
  self.result = result
  return wall_ns, preempted_ns, busy_ns, collectgarbage("count") * 1024, self.counts, self.coverage
end

--- Times the reference workload.
---@return number ns Per call.
function Subject:reference()
  local counters, counts, coverage = self.counters, self.counts, self.coverage
  core.time_batch(counters, 1, reference.work, nil, nil, counts, coverage)
  return select(4, core.time_batch(counters, REFERENCE_CALLS, reference.work, nil, nil, counts, coverage))
    / REFERENCE_CALLS
end

--- What measuring itself adds.
---@class luaperf.Calibration
---@field window_ns number To the time of a batch, or with prepare of a call.
---@field window table<string, number> The same for each count.
---@field call_ns number The least that a call of an empty function takes.

---@return luaperf.Calibration
function Subject:calibrate()
  local median = require("luaperf.util.quantile").median
  local function empty() end
  local times, counts, call_ns = {}, {}, math.huge
  for i = 1, 101 do
    times[i] = select(2, core.time_batch(self.counters, 0, empty, nil, nil, self.counts, self.coverage))
    for name, count in pairs(self.counts) do
      counts[name] = counts[name] or {}
      table.insert(counts[name], count)
    end
  end
  for _ = 1, 10 do
    local _, wall_ns = core.time_batch(self.counters, 2000, empty, nil, nil, self.counts, self.coverage)
    call_ns = math.min(call_ns, wall_ns / 2000)
  end
  for name, values in pairs(counts) do
    counts[name] = median(values)
  end
  return { window_ns = median(times), window = counts, call_ns = call_ns }
end

--- What perf counts of its own switching, and how long that takes. Ends perf.
---@return table<string, number> window
---@return number round_ns
function Subject:calibrate_perf()
  local rounds, started_ns = 200, core.now()
  for _ = 1, rounds do
    core.time_batch(self.counters, 0, print, nil, nil, self.counts, self.coverage, self.perf)
  end
  local round_ns, window = (core.now() - started_ns) / rounds, {}
  for name, count in pairs(self:finish_perf().counts) do
    -- A stray fault or two is not a cost of each round.
    window[name] = count // rounds
  end
  return window, round_ns
end

--- Checks the last result.
---@return integer elapsed_ns
function Subject:check()
  local started_ns = core.now()
  if self.benchmark.check then
    self.step = "check"
    local passed, why = self.benchmark.check(self.result, self.state)
    if passed == false or passed == nil and why ~= nil then
      error(why ~= nil and "check failed: " .. tostring(why) or "check returned false", 0)
    end
  end
  return core.now() - started_ns
end

---@param taken table<string, any> Names that a metric may not have.
---@return table<string, number>
function Subject:metrics(taken)
  self.step = "metrics"
  local metrics = self.benchmark.metrics(self.result, self.state)
  if type(metrics) ~= "table" then
    error("metrics must return a table of numbers by name, not a " .. type(metrics), 0)
  end
  for name, value in pairs(metrics) do
    if type(name) ~= "string" or name == "" or taken[name] then
      error(("metrics: '%s' cannot be the name of a metric"):format(tostring(name)), 0)
    elseif type(value) ~= "number" or value - value ~= 0 then
      error(("metrics: '%s' must be a finite number, not %s"):format(name, tostring(value)), 0)
    end
  end
  return metrics
end

--- Checks the last result, and takes the benchmark's own metrics from it.
---@param taken table<string, any>
---@return integer elapsed_ns
---@return table<string, number> metrics
function Subject:conclude(taken)
  local started_ns = core.now()
  self:watch({})
  self:check()
  local metrics = self.benchmark.metrics and self:metrics(taken) or {}
  return core.now() - started_ns, metrics
end

--- Does nothing the second time.
---@return integer elapsed_ns
function Subject:teardown()
  local started_ns = core.now()
  if self.counters then
    self.counters:close()
  end
  if self.perf then
    self.perf:close()
  end
  if self.needs_teardown and self.benchmark.teardown then
    self.needs_teardown, self.step = false, "teardown"
    self.benchmark.teardown(self.state)
  end
  return core.now() - started_ns
end

--- Grows when other threads, or programs that were waited for, use a CPU.
---@return integer
function Subject.cpu_elsewhere()
  return core.cpu_elsewhere()
end

return M
