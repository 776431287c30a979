--- The subject of a worker: the one target of one case that it measures. It runs in the agent, and decides nothing.
--- Its methods are orders (see serve.lua). Between batches it allocates nothing, so it does not move the collector.
---
--- The class here measures a function. phases.lua and command.lua derive the other two kinds from it.
local agent_counters = require "luaperf.agent.counters"
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"
local spec = require "luaperf.agent.spec"

local M = {}

--- The reference workload is timed beside a case, and shows how fast the machine was just then. It is a mix of calls,
--- branches, table accesses and calls of a library function, which allocates nothing. Stored results depend on it, so
--- never change it. It is text because Lua 5.1 cannot parse its bit operators.
local REFERENCE_SOURCE = [[
  local function mix(a, b)
    return (a * 31 + b) & 0xffff
  end

  local cells = { 1, 2, 3, 4, 5, 6, 7, 8, total = 0 }

  return function()
    local byte = string.byte
    for i = 1, 100 do
      local slot = (i & 7) + 1
      cells[slot] = mix(cells[slot], byte("reference", slot))
      cells.total = i % 3 == 0 and cells[slot] or cells.total + 1
    end
  end]]

--- The same for the Luas that have no bit operators.
local OLDER_REFERENCE_SOURCE = REFERENCE_SOURCE:gsub("& 0xffff", "%% 65536"):gsub("& 7", "%% 8")

--- Is interpreted on LuaJIT too, because compiled code has another speed in each process.
local reference_chunk =
  assert(dialect.load(_VERSION < "Lua 5.3" and OLDER_REFERENCE_SOURCE or REFERENCE_SOURCE, "=reference"))
if dialect.jit then
  dialect.jit.off(reference_chunk, true)
end
local reference_work = reference_chunk()

--- Times some calls. See core.time_batch; on LuaJIT it has one more result.
M.time_batch = dialect.jit and require("luaperf.agent.compiled").time_batch or core.time_batch

--- The reference workload is timed over this many calls.
local REFERENCE_CALLS = 16

--- Calibration takes the median of this many empty batches. LuaJIT has compiled most of them.
local EMPTY_BATCHES = 301

--- Calibration takes the quickest of this many batches that call an empty function, each this many times.
local EMPTY_CALL_BATCHES = 10
local EMPTY_CALLS = 2000

--- Other threads and programs have worked if their CPU time has risen by more than this error of reading it.
local ELSEWHERE_ERROR_NS = 20e3

--- The name of one of a benchmark's functions.
---@alias luaperf.SpecStep "setup"|"run"|"check"|"metrics"|"throughput"|"teardown"

---@class luaperf.Subject
---@field benchmark luaperf.Benchmark
---@field body luaperf.Body
---@field run function? The function that is measured. The other two kinds have none.
---@field params table
---@field step luaperf.SpecStep The function that is running, or that ran last.
---@field state any What setup returned.
---@field result any What the last call returned.
---@field counters luaperf.Counters?
---@field counts table<string, integer> Each batch fills this table again.
---@field coverage table<string, number> Each batch fills this table again.
---@field perf luaperf.PerfStat? The external perf, while it runs.
---@field needs_teardown boolean?
---@field helpers_seen boolean The code has had another thread or process at some time since its setup.
---@field waited_ns integer How long the batches so far were off the CPU of their own accord.
---@field elsewhere_ns integer The CPU time of other threads and programs at the end of the setup.
local Subject = {}
Subject.__index = Subject
M.Subject = Subject

--- Returns a subject of the kind that the target needs. The other kinds are loaded only when they are used,
--- because every module adds to the start of every worker.
---@param benchmark luaperf.Benchmark
---@param params table
---@param target string
---@return luaperf.Subject
function M.new(benchmark, params, target)
  local body = spec.body(benchmark, target) --[[@as luaperf.Body]]
  local fields =
    { benchmark = benchmark, body = body, run = body.run, params = params, step = "setup", waited_ns = 0 }
  if body.run then
    return setmetatable(fields, Subject)
  elseif body.phases then
    return require("luaperf.agent.phases").new(fields)
  end
  return require("luaperf.agent.command").new(fields)
end

--- Runs the benchmark's setup. Without one, or if it returns nothing, the state is the params.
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
  self.elsewhere_ns = core.cpu_elsewhere()
  self.helpers_seen = core.has_threads() or core.has_children() or core.may_have_orphans()
  return core.now() - started_ns
end

--- Returns whether the code may have helpers: threads or processes that it started, and that ran after its setup.
---@return boolean
function Subject:has_helpers()
  if not self.helpers_seen then
    -- An external perf is a child too.
    local has_children = not self.perf and core.has_children()
    local has_worked_elsewhere = core.cpu_elsewhere() > self.elsewhere_ns + ELSEWHERE_ERROR_NS
    self.helpers_seen = has_children or has_worked_elsewhere or core.has_threads()
  end
  return self.helpers_seen
end

--- Chooses what the next batches count.
---@param events luaperf.Event[]
---@return luaperf.Opened[] outcomes One for each event.
---@return table<string, integer>? totals The counts of the previous events, both inside and outside the batches.
function Subject:select_events(events)
  local totals = self.counters and self.counters:finish()
  local counters, outcomes = agent_counters.open(events)
  self.counters = counters
  self.counts = {}
  self.coverage = {}
  for slot, event in ipairs(events) do
    if not outcomes[slot].obstacle then
      self.counts[event.name] = 0
    end
  end
  assert(counters:start())
  return outcomes, totals
end

--- Starts an external perf. It counts only the batches that ask for it.
---@param argv string[]
---@param timeout_ns integer
---@return boolean? started
---@return any ... After a failure, the other results of core.perf_stat.
function Subject:start_perf(argv, timeout_ns)
  local perf, what, errno, log = core.perf_stat(argv, timeout_ns)
  self.perf = perf
  return perf and true, what, errno, log
end

--- Ends the external perf, and returns the results of its `finish`.
function Subject:finish_perf()
  local perf = assert(self.perf)
  self.perf = nil
  local output, what, errno, log = perf:finish()
  perf:close()
  return output, what, errno, log
end

--- What a batch of phases or of a command tells besides its time and counts.
---@class luaperf.BatchDetails
---@field phases luaperf.WindowSum[]?
---@field result_files luaperf.ResultFile[]?
---@field system_ns integer?
---@field peak_is_upper_bound boolean?
---@field left_running luaperf.LeftRunning?

--- Times and counts `calls` calls. The next batch reuses the tables that this returns.
---@param calls integer
---@param with_perf? boolean Whether the external perf counts this batch.
---@return integer wall_ns
---@return integer preempted_ns The part of wall_ns in which other work had the CPU.
---@return integer busy_ns What the batch took with prepare, and without preemption.
---@return number heap_bytes
---@return table<string, integer> counts
---@return table<string, number> coverage
---@return integer handovers The calls that seem to have given the CPU to another task themselves.
---@return boolean has_helpers The batch was preempted, and that may have been by the code's own helpers.
---@return luaperf.BatchDetails? details
---@return integer? compiling_ns On LuaJIT, how long the compiler worked.
function Subject:batch(calls, with_perf)
  self.step = "run"
  self.result = nil
  local result, wall_ns, preempted_ns, busy_ns, handovers, waited_ns, compiling_ns = M.time_batch(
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
  self.waited_ns = self.waited_ns + waited_ns
  local heap_bytes = collectgarbage("count") * 1024
  local has_helpers = preempted_ns > 0 and self:has_helpers()
  return wall_ns,
    preempted_ns,
    busy_ns,
    heap_bytes,
    self.counts,
    self.coverage,
    handovers,
    has_helpers,
    nil,
    compiling_ns
end

--- Times calls one by one; see single_calls.lua.
function Subject:time_calls(...)
  return require("luaperf.agent.single_calls").time(self, ...)
end

--- Returns how high the heap rises in a call; see single_calls.lua.
function Subject:find_peaks(...)
  return require("luaperf.agent.single_calls").peaks(self, ...)
end

--- Returns the amount of work in one call; see throughput.lua.
function Subject:throughput()
  return require("luaperf.agent.throughput").amounts(self)
end

--- Times calls of a function of luaperf's own, in the way that the benchmark's are timed.
---@param subject luaperf.Subject
---@param calls integer
---@param fn function
---@param perf? luaperf.PerfStat
---@return integer wall_ns
local function time_own(subject, calls, fn, perf)
  local _, wall_ns =
    M.time_batch(subject.counters, calls, fn, nil, nil, subject.counts, subject.coverage, perf)
  return wall_ns
end

--- Returns the time of one call of the reference workload. A first call warms the caches, and is not counted.
---@return number ns
function Subject:reference()
  reference_work()
  local _, _, _, busy_ns =
    core.time_batch(self.counters, REFERENCE_CALLS, reference_work, nil, nil, self.counts, self.coverage)
  return busy_ns / REFERENCE_CALLS
end

--- It is loaded from text, so that LuaJIT may compile it.
local do_nothing = assert(dialect.load("return function() end", "=luaperf"))()

---@param values number[] It is sorted in place.
---@return number
local function median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

--- What the measuring itself adds. A window is a batch or, with prepare or phases, a single call.
---@class luaperf.Calibration
---@field window_ns number What it adds to the time of a window.
---@field window table<string, number> What it adds to each count of a window.
---@field call_ns number The least that a call of an empty function takes.

--- Returns what the measuring itself adds, found by timing empty batches and an empty function.
---@return luaperf.Calibration
function Subject:calibrate()
  local times = {}
  local counts = {}
  for i = 1, EMPTY_BATCHES do
    times[i] = time_own(self, 0, do_nothing)
    for name, count in pairs(self.counts) do
      counts[name] = counts[name] or {}
      table.insert(counts[name], count)
    end
  end
  local call_ns = math.huge
  for _ = 1, EMPTY_CALL_BATCHES do
    call_ns = math.min(call_ns, time_own(self, EMPTY_CALLS, do_nothing) / EMPTY_CALLS)
  end
  local window = {}
  for name, values in pairs(counts) do
    window[name] = median(values)
  end
  return { window_ns = median(times), window = window, call_ns = call_ns }
end

--- Switches the external perf on and off some times, with nothing between.
---@param rounds integer
function Subject:switch_perf(rounds)
  for _ = 1, rounds do
    time_own(self, 0, do_nothing, self.perf)
  end
end

--- Runs the benchmark's check on the last result. It fails by raising, or by returning false or `nil, reason`.
---@return integer elapsed_ns
function Subject:check()
  local started_ns = core.now()
  if self.benchmark.check then
    self.step = "check"
    local passed, reason = self.benchmark.check(self.result, self.state)
    if not passed and reason ~= nil then
      error("check failed: " .. tostring(reason), 0)
    elseif passed == false then
      error("check returned false", 0)
    end
  end
  return core.now() - started_ns
end

--- Returns the benchmark's own metrics for the last result. Raises if they are not numbers by name.
---@param subject luaperf.Subject
---@param taken table<string, any> The names that a metric may not have.
---@return table<string, number>
local function own_metrics(subject, taken)
  if not subject.benchmark.metrics then
    return {}
  end
  subject.step = "metrics"
  local metrics = subject.benchmark.metrics(subject.result, subject.state)
  if type(metrics) ~= "table" then
    error("metrics must return a table of numbers by name, not a " .. type(metrics), 0)
  end
  for name, value in pairs(metrics) do
    if type(name) ~= "string" or name == "" or taken[name] then
      error(("metrics: '%s' cannot be the name of a metric"):format(tostring(name)), 0)
    elseif type(value) ~= "number" then
      error(("metrics: '%s' must be a number, not a %s"):format(name, type(value)), 0)
    end
  end
  return metrics
end

--- Stops counting, checks the last result, and takes the benchmark's own metrics from it.
---@param taken table<string, any> The names that a metric may not have.
---@return integer elapsed_ns
---@return table<string, number> metrics
function Subject:conclude(taken)
  local started_ns = core.now()
  self:select_events({})
  self:check()
  local metrics = own_metrics(self, taken)
  return core.now() - started_ns, metrics
end

--- Releases the counters, and runs the benchmark's teardown if a setup was begun. A second call does nothing.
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
    self.needs_teardown = false
    self.step = "teardown"
    self.benchmark.teardown(self.state)
  end
  return core.now() - started_ns
end

---@return integer ns
function Subject:waited()
  return self.waited_ns
end

---@return integer
function Subject.pid()
  return core.pid()
end

--- Returns the CPU time of this process's other threads, and of the programs that it has waited for.
---@return integer ns
function Subject.cpu_elsewhere()
  return core.cpu_elsewhere()
end

return M
