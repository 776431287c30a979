--- Starts and ends a team of workers, and gives them the orders of agent/serve.lua. It runs in the tool.
local cleanup = require "luaperf.util.cleanup"
local external = require "luaperf.counters.external"
local random = require "luaperf.util.random"
local result_file = require "luaperf.measure.result_file"
local settings_of = require "luaperf.suite.settings"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local worker = require "luaperf.runtime.worker"

local M = {}

--- The heap's size at the start changes the time of code that allocates by a few percent, repeatably. So
--- each team draws a number of extra live strings up to this, and all its workers get that number. Without
--- that, a version that only keeps a few more strings would be called slower.
local MAX_BALLAST = 600

--- On LuaJIT, each team also leaves up to this many holes in its heaps before it loads the spec, each of up to this size.
local MAX_HOLES = 300
local MAX_HOLE_BYTES = 2000

--- LuaJIT compiles the way out of the timing loop once it has been taken some 15 times. So a warm-up has this many
--- batches, if it has the calls for them.
local WARMUP_BATCHES = 24

--- Long work is sent in batches of about this length, each far below any sensible timeout.
local MAX_BATCH_NS = 10e6

--- What a worker measured in some consecutive calls.
---@class luaperf.Batch
---@field calls integer
---@field wall_ns integer The elapsed time, without prepare.
---@field preempted_ns integer The part of wall_ns in which other work had the CPU.
---@field busy_ns integer The elapsed time with prepare, and without preemption unless `has_helpers`.
---@field handovers integer The calls that seem to have given the CPU to another task themselves.
---@field has_helpers boolean The batch was preempted, and that may have been by the code's own threads or processes.
---@field compiling_ns integer The part of busy_ns in which LuaJIT's compiler worked.
---@field heap_bytes number The size of the Lua heap afterwards.
---@field counts table<string, integer>
---@field coverage table<string, number> For each event that was counted only part of the time, that share.
---@field phases luaperf.WindowSum[]? What each phase took, if the benchmark has phases.
---@field own_metrics table<string, number>? The metrics in a command's result file, summed over the calls.
---@field own_directions luaperf.Directions? Which way each of those is better, as far as the file says.
---@field system_ns integer? The part of a command's CPU time that was in the kernel.
---@field peak_is_upper_bound boolean? A command's peak memory was too low to be seen.
---@field left_running luaperf.LeftRunning? A command left processes running.

--- How the workers of a team are brought to the call at which they are measured.
---@class luaperf.TeamTask
---@field quotas luaperf.Warmup[] One for each contender.
---@field offset number Where in its period each worker begins, from 0 to 1.
---@field pinned boolean Whether the workers are kept on one CPU.
---@field events luaperf.Event[] What the kernel counts.
---@field perf_events luaperf.Event[]? What an external perf counts.
---@field watches_compiler boolean? Workers on LuaJIT note what keeps code from being compiled, for a profile.

--- A parameter `i` of the methods is a contender's place in `contenders`.
---@class luaperf.Team
---@field host luaperf.Host
---@field settings luaperf.Settings
---@field contenders luaperf.Contender[]
---@field workers luaperf.Worker[] One for each contender.
---@field order integer[] The order in which workers are served outside the timing. It is random, to favour none.
---@field ballast integer The number of extra live strings in each worker.
---@field offset number That of its task, or 0.
---@field cpu integer? The CPU to which the workers are pinned.
---@field user_ns number The time so far in what the budget leaves out: setup, check, teardown and the like.
local Team = {}
Team.__index = Team

--- Returns whether a contender is a command, and not Lua code.
---@param contender luaperf.Contender
---@return boolean
function M.is_command(contender)
  return contender.case.commands[contender.target] == true
end

--- Returns whether a contender is Lua code that LuaJIT compiles.
---@param contender luaperf.Contender
---@return boolean
function M.is_compiled(contender)
  return contender.runtime.compiles == true and not M.is_command(contender)
end

---@param contenders luaperf.Contender[]
---@return boolean
function M.any_compiled(contenders)
  return #tables.filter(contenders, M.is_compiled) > 0
end

--- Gives the workers on LuaJIT new luck in what it compiles; see agent/compiled.lua. All get the same holes, so those
--- with the same code still share their luck.
function Team:scatter()
  local sizes = {}
  for hole = 1, math.ceil(self.host.random() * MAX_HOLES) do
    sizes[hole] = math.ceil(self.host.random() * MAX_HOLE_BYTES)
  end
  for _, i in ipairs(self.order) do
    if M.is_compiled(self.contenders[i]) then
      self.workers[i]:post("scatter", sizes)
    end
  end
end

--- Starts the workers. Those of one runtime are forked from the first, so that they share a lucky or unlucky address layout.
--- Separate starts make the interval of a ratio a third wider.
--- They load their specs at the same time, but set up one after another, because setups may share files.
---@param watches_compiler boolean?
function Team:start_workers(watches_compiler)
  local host = self.host
  local first_workers = {}
  for _, i in ipairs(self.order) do
    local runtime = self.contenders[i].runtime
    self.workers[i] = host.start(self.contenders[i], self.settings.timeout_ns, first_workers[runtime])
    first_workers[runtime] = first_workers[runtime] or self.workers[i]
  end
  for i, contender in ipairs(self.contenders) do
    if watches_compiler and M.is_compiled(contender) then
      self.workers[i]:post("watch_compiler")
    end
  end
  if M.any_compiled(self.contenders) then
    self:scatter()
  end
  if host.load then
    for _, i in ipairs(self.order) do
      host.load(self.workers[i])
    end
  end
  for _, i in ipairs(self.order) do
    self:set_up(i)
  end
end

--- Runs the setup in a worker that has loaded its spec.
---@param i integer
function Team:set_up(i)
  local mode = settings_of.collector_mode(self.settings, self.contenders[i])
  if mode then
    self.workers[i]:post("set_collector", mode)
  end
  self.user_ns = self.user_ns + self:call(i, "setup")
  self.workers[i]:post("ballast", self.ballast)
end

--- Gives a worker a fresh input: tears it down, and has it load the spec and run the setup again.
---@param i integer
function Team:renew(i)
  self.user_ns = self.user_ns + self:call(i, "teardown")
  if self.host.renews_by_restart then
    self.workers[i]:close()
    self.workers[i] = self.host.start(self.contenders[i], self.settings.timeout_ns)
    if self.cpu then
      self.workers[i]:post("pin", self.cpu)
    end
  else
    self:call(i, "reload")
  end
  self:set_up(i)
  self:call(i, "select_events", {})
end

--- Turns the compiler off in the workers on LuaJIT.
function Team:interpret()
  for i, contender in ipairs(self.contenders) do
    if M.is_compiled(contender) then
      self.workers[i]:post("interpret")
    end
  end
end

--- Returns the size of a worker's heap without its garbage, or nil if it has no heap that may be collected.
---@param i integer
---@param even_if_stopped boolean? Collect even if the code has stopped the collector.
---@return integer? bytes
function Team:reachable_bytes(i, even_if_stopped)
  local contender = self.contenders[i]
  if self.host.single or M.is_command(contender) then
    return nil
  end
  local started_ns = self.host.now()
  local bytes = self:call(i, "reachable_bytes", even_if_stopped)
  -- Like a setup, this takes as long as the benchmark's data make it.
  self.user_ns = self.user_ns + self.host.now() - started_ns
  return bytes
end

--- Pins all the workers to one CPU, where they meet the same other work, caches and clock speed. Without
--- that, the interval of a ratio is over twice as wide.
function Team:pin()
  self.cpu = self.host.cpu()
  for _, i in ipairs(self.order) do
    self.workers[i]:post("pin", self.cpu)
  end
end

--- Keeps this process on the CPU of the pinned workers until the result is closed, which makes each turn quicker
--- to start. Returns nil if they are not pinned, or if this process must keep its own choice of CPUs.
---@return any
function Team:join_cpu()
  return self.cpu and self.host.follow and self.host.follow(self.cpu)
end

--- Gives a worker an order, and returns its answer.
---@param i integer
---@param order luaperf.Order
---@param ... any
---@return any ...
function Team:call(i, order, ...)
  return self.workers[i]:call(order, ...)
end

--- Raises a worker's failure unless there is a result.
---@generic T
---@param i integer
---@param result T?
---@param message string?
---@return T
function Team:must(i, result, message)
  if not result then
    local case = self.contenders[i].case
    worker.fail(("%s:%d: %s"):format(case.file, case.line, message), self.contenders[i])
  end
  return result
end

--- Has a worker start an external perf. It counts only the batches that ask for it.
---@param i integer
---@param events luaperf.Event[]
function Team:start_perf(i, events)
  local function start_in_worker(...)
    return self:call(i, "start_perf", ...)
  end
  self:must(i, external.start(events, { pid = self:call(i, "pid") }, nil, start_in_worker))
end

--- Ends a worker's external perf, and returns what it counted.
---@param i integer
---@param events luaperf.Event[]
---@return luaperf.Counted
function Team:finish_perf(i, events)
  return self:must(i, external.counted(events, self:call(i, "finish_perf")))
end

--- Has a worker time one batch.
---@param i integer
---@param calls integer
---@param with_perf? boolean Whether an external perf, if one was started, counts this batch.
---@return luaperf.Batch
function Team:batch(i, calls, with_perf)
  local wall_ns, preempted_ns, busy_ns, heap_bytes, counts, coverage, handovers, has_helpers, details, compiling_ns =
    self:call(i, "batch", calls, with_perf)
  local batch = {
    calls = calls,
    wall_ns = wall_ns,
    preempted_ns = preempted_ns,
    busy_ns = has_helpers and busy_ns + preempted_ns or busy_ns,
    compiling_ns = compiling_ns or 0,
    handovers = handovers,
    has_helpers = has_helpers,
    heap_bytes = heap_bytes,
    counts = counts,
    coverage = coverage,
  }
  if details then
    batch.phases = details.phases
    batch.system_ns = details.system_ns
    batch.peak_is_upper_bound = details.peak_is_upper_bound
    batch.left_running = details.left_running
    if details.result_files then
      batch.own_metrics, batch.own_directions =
        result_file.sum(details.result_files, counts, self.contenders[i])
    end
  end
  if self.host.single then
    -- No channel has copied the tables, and the subject will fill them again.
    batch = tables.copy(batch)
  end
  return batch
end

--- Returns a length for one order: the wanted one, or less if that is not far below the timeout.
---@param wanted_ns number
---@return number
function Team:order_ns(wanted_ns)
  return math.min(wanted_ns, self.settings.timeout_ns / 20)
end

--- Has a worker make any number of calls, in as many batches as it takes to stay far below the timeout.
---@param i integer
---@param calls integer
---@param cost_ns number The rough cost of one call.
---@param most_calls integer? The most that one batch may have.
---@return luaperf.Batch[]
function Team:run_calls(i, calls, cost_ns, most_calls)
  local batch_calls =
    math.min(math.ceil(self:order_ns(MAX_BATCH_NS) / cost_ns), most_calls or math.maxinteger)
  local batches = {}
  for done = 0, calls - 1, batch_calls do
    table.insert(batches, self:batch(i, math.min(batch_calls, calls - done)))
  end
  return batches
end

--- Runs the whole warm-up that the user asked for. Like a setup, it is outside the budget.
---@param i integer
---@param cost_ns number The rough cost of one call.
function Team:warm_up_in_full(i, cost_ns)
  local started_ns = self.host.now()
  local left_ns = self.settings.warmup_ns
  local calls = 1
  while left_ns > 0 do
    self:run_calls(i, calls, cost_ns)
    left_ns = started_ns + self.settings.warmup_ns - self.host.now()
    calls = math.min(2 * calls, math.ceil(left_ns / cost_ns))
  end
  self.user_ns = self.user_ns + self.host.now() - started_ns
end

--- Returns the number of calls that a worker makes before its first measured one.
---@param quota luaperf.Warmup
---@return integer
function Team:untimed_calls(quota)
  return quota.warmup_calls + math.floor(self.offset * quota.offset_range)
end

--- Brings each worker to the call at which it is measured.
---@param task luaperf.TeamTask
function Team:warm_up(task)
  if task.perf_events then
    for _, i in ipairs(self.order) do
      self:start_perf(i, task.perf_events)
    end
  end
  if task.pinned then
    self:pin()
  end
  for _, i in ipairs(self.order) do
    self:call(i, "select_events", task.events)
  end
  for _, i in ipairs(self.order) do
    local quota = task.quotas[i]
    if self.settings.always_warm and not self.host.single then
      self:warm_up_in_full(i, quota.cost_ns)
    end
    local calls = self:untimed_calls(quota)
    local most_calls = M.is_compiled(self.contenders[i]) and math.max(calls // WARMUP_BATCHES, 2) or nil
    self:run_calls(i, calls, quota.cost_ns, most_calls)
  end
end

--- Runs the benchmark's check on a worker's last result.
---@param i integer
function Team:check(i)
  self.user_ns = self.user_ns + self:call(i, "check")
end

--- Returns the names that a benchmark's own metric may not have.
---@param settings luaperf.Settings
---@return table<string, true>
local function taken_names(settings)
  local taken = tables.merge(summary.RESERVED, summary.EVIDENCE, { runtime = true })
  for _, event in ipairs(settings.events) do
    -- A benchmark's own metric takes the place of lua.peak; see entry.lua.
    if event.source ~= "lua.peak" then
      taken[event.name] = true
    end
  end
  return taken
end

--- Checks each worker's last result, and then tears them all down.
---@param after_check? fun(i: integer) Is called for each worker while it can still take orders.
---@return table<string, number>[] metrics The benchmark's own metrics, from each worker.
---@return table<integer, luaperf.Amounts> amounts The work in one call, from each worker that has a `throughput`.
function Team:finish(after_check)
  local taken = taken_names(self.settings)
  local metrics = {}
  local amounts = {}
  for _, i in ipairs(self.order) do
    local elapsed_ns, own_metrics = self:call(i, "conclude", taken)
    metrics[i] = own_metrics
    self.user_ns = self.user_ns + elapsed_ns
    if self.contenders[i].case.has_throughput then
      amounts[i] = self:call(i, "throughput")
    end
    if after_check then
      after_check(i)
    end
  end
  for _, i in ipairs(self.order) do
    self.user_ns = self.user_ns + self:call(i, "teardown")
    self.workers[i]:dismiss()
  end
  return metrics, amounts
end

--- Ends the workers. All are dismissed before any is waited for, so that they exit at the same time.
function Team:close()
  for _, member in pairs(self.workers) do
    member:dismiss()
  end
  for _, member in pairs(self.workers) do
    member:close()
  end
  self.workers = {}
end
Team.__close = Team.close

--- Starts a team, which the caller must close. A start that fails leaves no process behind.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param task luaperf.TeamTask? Without one, the workers are set up and have made no call.
---@return luaperf.Team
function M.start(job, contenders, task)
  local host = job.host
  local team = setmetatable({
    host = host,
    settings = job.settings,
    contenders = contenders,
    workers = {},
    order = random.order(#contenders, host.random),
    ballast = math.floor(host.random() * (MAX_BALLAST + 1)),
    offset = task and task.offset or 0,
    user_ns = 0,
  }, Team)
  local is_ready = false
  local _ <close> = cleanup.on_close(function()
    if not is_ready then
      team:close()
    end
  end)
  team:start_workers(task and task.watches_compiler)
  if task then
    team:warm_up(task)
  end
  is_ready = true
  return team
end

return M
