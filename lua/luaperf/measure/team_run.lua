--- Runs one team of fresh workers from start to end: warms them up, times them in turns, and counts.
---
--- A team is one worker for each contender, and in a round each times one batch of calls. The reference
--- workload is fixed code whose time shows the machine's speed (agent/reference.lua). An external perf is
--- the `perf stat` program, which does the counting if the backend is "perf".
local counting_passes = require "luaperf.measure.counting_passes"
local options = require "luaperf.suite.settings"
local plans = require "luaperf.measure.plan"
local teams = require "luaperf.measure.team"
local ticks = require "luaperf.measure.ticks"

local M = {}

--- How often the reference workload is timed between batches.
local REFERENCE_EVERY_NS = 3e6

--- What one team is to do.
---@class luaperf.TeamTask
---@field contenders luaperf.Contender[]
---@field quotas luaperf.Quota[] One for each contender.
---@field offset number Where in its period each worker begins to time, from 0 to 1.
---@field pinned boolean Whether the workers are kept on one CPU.
---@field passes luaperf.CountingPass[]? Nil if this team does not count.

--- What one process timed.
---@class luaperf.Timed
---@field batches luaperf.Batch[] One for each round.
---@field references_ns table<integer, number> By round, the latest time of the reference workload.
---@field metrics table<string, number> The benchmark's own metrics.
---@field amounts luaperf.Amounts? The work in one call.
---@field perf luaperf.Counted? What an external perf counted in all these batches together.

---@class luaperf.TeamResult
---@field timed luaperf.Timed[] One for each contender.
---@field counted luaperf.CountedBatches[]? By contender.
---@field spent_ns number The part of the team's time that is charged to the budget.
---@field overhead luaperf.Overhead

--- Returns the number of calls that a worker makes before its first timed one.
---@param quota luaperf.Quota
---@param offset number
---@return integer
local function untimed_calls(quota, offset)
  return quota.warmup_calls + math.floor(offset * quota.offset_range)
end

--- Starts the workers, and brings each to the call at which its timing begins.
---@param team luaperf.Team
---@param task luaperf.TeamTask
---@param perf_events luaperf.Event[] The events for an external perf.
function M.start_and_warm_up(team, task, perf_events)
  team:start()
  if #perf_events > 0 then
    for _, i in ipairs(team.order) do
      team:start_perf(i, perf_events)
    end
  end
  if task.pinned then
    team:pin()
  end
  for _, i in ipairs(team.order) do
    team:call(i, "select_events", options.events_of(team.settings, "kernel"))
  end
  for _, i in ipairs(team.order) do
    local quota = task.quotas[i]
    if team.settings.always_warm and not team.host.single then
      team:warm_up(i, quota.cost_ns)
    end
    team:run_calls(i, untimed_calls(quota, task.offset), quota.cost_ns)
  end
end

--- Times the workers in turns. Both results are by contender, and then by round.
---@param team luaperf.Team
---@param quotas luaperf.Quota[]
---@return luaperf.Batch[][] batches
---@return table<integer, number>[] references_ns
local function take_turns(team, quotas)
  local host = team.host
  local batches = {}
  local references_ns = {}
  for i in ipairs(quotas) do
    batches[i] = {}
    references_ns[i] = {}
  end
  -- Two versions are compared only with each other, so they need no reference. But a fit of the growth
  -- sets cases of different moments against each other.
  -- Only the contenders of a comparison of versions have a `side`.
  local first = team.contenders[1]
  local needs_reference = not first.side or first.case.complexity ~= nil
  local reference_due_ns = 0
  local reference_ns
  local _ <close> = #quotas > 1 and team:join_cpu()
  for _, turn in ipairs(plans.turns(quotas, host.random)) do
    local quota = quotas[turn.contender]
    if quota.avoids_ticks then
      ticks.await_gap(host, turn.calls * quota.cost_ns)
    end
    batches[turn.contender][turn.round] = team:batch(turn.contender, turn.calls, true)
    if needs_reference and host.now() >= reference_due_ns then
      reference_ns = team:call(turn.contender, "reference")
      reference_due_ns = host.now() + REFERENCE_EVERY_NS
    end
    references_ns[turn.contender][turn.round] = reference_ns
  end
  return batches, references_ns
end

--- Times a team, and then runs the task's counting passes if it has any.
---@param job luaperf.Job
---@param task luaperf.TeamTask
---@return luaperf.TeamResult
function M.time(job, task)
  local now = job.host.now
  local started_ns = now()
  local perf_events = options.events_of(job.settings, "perf")
  local team <close> = teams.new(job, task.contenders)
  M.start_and_warm_up(team, task, perf_events)

  local timing_started_ns = now()
  local batches, references_ns = take_turns(team, task.quotas)
  local timing_ns = now() - timing_started_ns

  local perf_totals = {}
  if #perf_events > 0 then
    for _, i in ipairs(team.order) do
      perf_totals[i] = team:finish_perf(i, perf_events)
    end
  end

  local counting_started_ns = now()
  local counted = task.passes and counting_passes.run(team, task.passes, task.offset)
  local counting_ns = now() - counting_started_ns

  local metrics, amounts = team:finish()
  team:close()
  local spent_ns = now() - started_ns - counting_ns - team.user_ns

  local timed = {}
  local untimed_ns = 0
  for i, quota in ipairs(task.quotas) do
    timed[i] = {
      batches = batches[i],
      references_ns = references_ns[i],
      metrics = metrics[i],
      amounts = amounts[i],
      perf = perf_totals[i],
    }
    untimed_ns = untimed_ns + untimed_calls(quota, task.offset) * quota.cost_ns
  end
  local overhead = { own_ns = math.max(spent_ns - timing_ns - untimed_ns, 0), user_ns = team.user_ns }
  return { timed = timed, counted = counted, spent_ns = spent_ns, overhead = overhead }
end

--- Runs a team for the task's counting passes alone. No result is checked, because a worker with no pass
--- of its own has none. Closing the team runs the teardowns.
---@param job luaperf.Job
---@param task luaperf.TeamTask
---@return luaperf.CountedBatches[] counted By contender.
function M.count(job, task)
  local team <close> = teams.new(job, task.contenders)
  M.start_and_warm_up(team, task, {})
  return counting_passes.run(team, task.passes, task.offset)
end

return M
