--- Measures one case: a pilot, and then teams of fresh processes until its time is spent.
local entries = require "luaperf.bench.measure.entry"
local options = require "luaperf.bench.suite.settings"
local pilot = require "luaperf.bench.measure.pilot"
local plans = require "luaperf.bench.measure.plan"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.bench.measure.team"
local vm_pass = require "luaperf.bench.measure.counting_passes"
local worker = require "luaperf.bench.worker_process"

local M = {}

--- A long pilot and the counting passes shorten the measuring, to keep a case within this
--- multiple of its time; but never below the second.
local WHOLE_SHARE, LEAST_SHARE = 1.3, 0.5

--- How often the reference workload is timed between batches. A comparison of versions needs none.
local REFERENCE_EVERY_NS = 3e6

--- Successive multiples of this spread evenly over 0..1, however many are taken.
local GOLDEN = (math.sqrt(5) - 1) / 2

---@class luaperf.Timed
---@field batches luaperf.Batch[]
---@field metrics table<string, number> The benchmark's own.
---@field perf luaperf.Counted? Of these batches.

--- All that was measured of one contender.
---@class luaperf.Record
---@field contender luaperf.Contender
---@field pace luaperf.Pace
---@field pilot_cost_ns number
---@field timed luaperf.Timed[] By process.
---@field counted luaperf.Batch[][][] By process, then by pass.
---@field busy_ns number
---@field calls integer

---@class luaperf.Job
---@field host luaperf.Host
---@field settings luaperf.Settings
---@field run string The id that rows carry.
---@field progress (fun(share: number))?

---@class luaperf.Course: luaperf.Job
---@field contenders luaperf.Contender[]
---@field records luaperf.Record[]
---@field paces luaperf.Pace[]
---@field passes luaperf.Pass[]
---@field pinned boolean
---@field phase number
---@field counted integer Processes that have run the passes.

---@param course luaperf.Course
---@param team luaperf.Team
---@param shifts luaperf.Shift[]
---@param for_perf luaperf.Event[]
local function get_ready(course, team, shifts, for_perf)
  team:start(course.contenders)
  for _, i in ipairs(for_perf[1] and team.order or {}) do
    team:call(i, "start_perf", for_perf)
  end
  if course.pinned then
    team:pin()
  end
  course.phase = (course.phase + GOLDEN) % 1
  for _, i in ipairs(team.order) do
    team:call(i, "watch", options.events_of(course.settings, "kernel"))
  end
  for _, i in ipairs(team.order) do
    local shift = shifts[i]
    if course.settings.always_warm and not course.host.single then
      team:warm_up(i, shift.cost_ns)
    end
    team:pieces(i, shift.settle + math.floor(course.phase * shift.phase), shift.cost_ns)
  end
end

---@param course luaperf.Course
---@param team luaperf.Team
local function count(course, team)
  course.counted = course.counted + 1
  for _, record in ipairs(course.records) do
    record.counted[course.counted] = {}
  end
  for _, pass in ipairs(course.passes) do
    table.insert(
      course.records[pass.contender].counted[course.counted],
      vm_pass.run(team, pass, course.counted)
    )
  end
end

---@param record luaperf.Record
---@param timed luaperf.Timed
local function keep(record, timed)
  record.timed[#record.timed + 1] = timed
  for _, batch in ipairs(timed.batches) do
    record.busy_ns, record.calls = record.busy_ns + batch.busy_ns, record.calls + batch.calls
  end
  record.pace.cost_ns = math.max(record.busy_ns, 1) / record.calls
end

---@param course luaperf.Course
---@return boolean
local function needs_counts(course)
  return course.passes[1] ~= nil and course.counted < (course.host.single and 1 or summary.WITNESSES)
end

---@param course luaperf.Course
---@param team luaperf.Team
---@param shifts luaperf.Shift[]
---@param timed luaperf.Timed[]
local function take_turns(course, team, shifts, timed)
  local host, reference_due_ns, reference_ns = course.host, 0, nil
  local _ <close> = shifts[2] and team.cpu and host.follow and host.follow(team.cpu)
  for _, turn in ipairs(plans.turns(shifts, host.random)) do
    local batch = team:batch(turn.contender, turn.calls, true)
    if host.now() >= reference_due_ns and not course.contenders[1].side then
      reference_ns, reference_due_ns = team:call(turn.contender, "reference"), host.now() + REFERENCE_EVERY_NS
    end
    timed[turn.contender].batches[turn.round], batch.reference_ns = batch, reference_ns
  end
end

--- Runs one team from start to end.
---@param course luaperf.Course
---@param plan luaperf.Plan
---@return number spent_ns Of the budget.
---@return luaperf.Overhead
local function run_team(course, plan)
  local now, timed, started_ns = course.host.now, {}, course.host.now()
  local team <close>, for_perf =
    teams.new(course.host, course.settings), options.events_of(course.settings, "perf")
  get_ready(course, team, plan.shifts, for_perf)
  local idle_ns = 0
  for i, shift in ipairs(plan.shifts) do
    timed[i], idle_ns =
      { batches = {} }, idle_ns + (shift.settle + course.phase * shift.phase // 1) * shift.cost_ns
  end
  local timing_ns = now()
  take_turns(course, team, plan.shifts, timed)
  timing_ns = now() - timing_ns
  for _, i in ipairs(for_perf[1] and team.order or {}) do
    timed[i].perf = team:call(i, "finish_perf")
  end
  local counting_ns = now()
  if needs_counts(course) then
    count(course, team)
  end
  counting_ns = now() - counting_ns
  for i, metrics in ipairs(team:finish()) do
    timed[i].metrics = metrics
    keep(course.records[i], timed[i])
  end
  team:close()
  local spent_ns = now() - started_ns - counting_ns - team.user_ns
  return spent_ns, { own_ns = math.max(spent_ns - timing_ns - idle_ns, 0), user_ns = team.user_ns }
end

--- Runs the pilot, and makes of it all that the other processes need to know.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Course
---@return luaperf.Overhead
---@return number spent_ns
local function begin(job, contenders)
  local course, started_ns = tables.merge(job), job.host.now()
  local team <close> = teams.new(job.host, job.settings)
  team:start(contenders)
  local overhead = { own_ns = job.host.now() - started_ns - team.user_ns, user_ns = team.user_ns }
  course.paces = pilot.run(team, contenders)
  course.contenders, course.records, course.pinned = contenders, {}, true
  course.phase, course.counted = job.host.random(), 0
  for i, pace in ipairs(course.paces) do
    course.records[i] = {
      contender = contenders[i],
      pace = pace,
      pilot_cost_ns = pace.cost_ns,
      timed = {},
      counted = {},
      busy_ns = 0,
      calls = 0,
    }
    course.pinned = course.pinned and not pace.threaded
  end
  overhead.user_ns = overhead.user_ns
    + (job.settings.always_warm and #contenders * job.settings.warmup_ns or 0)
  return course, overhead, job.host.now() - started_ns - team.user_ns
end

---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Record[]
local function attempt(job, contenders)
  local course, overhead, pilot_ns = begin(job, contenders)
  local settings, slowest_ns = job.settings, 0
  local passes, passes_ns = vm_pass.plan(course.paces, settings)
  course.passes = passes
  local time_ns, spent_ns = settings.time_ns, 0
  local budget_ns =
    math.max(math.min(WHOLE_SHARE * time_ns - pilot_ns - passes_ns, time_ns), LEAST_SHARE * time_ns)
  for _, pace in ipairs(course.paces) do
    slowest_ns = math.max(slowest_ns, pace.cost_ns)
  end
  -- Calls this slow are too dear to throw away, so the pilot's count as the first process.
  local reused = slowest_ns > time_ns / 10 and not settings.samples and settings.backend ~= "perf"
  for _, record in ipairs(reused and course.records or {}) do
    keep(record, { batches = record.pace.steady, metrics = record.pace.metrics })
    spent_ns = spent_ns + record.busy_ns
  end
  if job.host.single or slowest_ns > time_ns and not settings.processes then
    settings = tables.merge(settings, { processes = 1 })
  end
  local plan = plans.make(course.paces, overhead, budget_ns, settings)
  local timed, spreads = course.records[1].timed, {}
  while #timed < plan.least or #timed < plan.most and spent_ns + plan.team_ns / 2 < budget_ns do
    local team_ns, latest = run_team(course, plan)
    spent_ns = spent_ns + team_ns
    overhead.own_ns = overhead.own_ns + (latest.own_ns - overhead.own_ns) / math.min(#timed, 8)
    if course.records[2] then
      spreads[#spreads + 1] = plans.spread(timed[#timed].batches, course.records[2].timed[#timed].batches)
    end
    overhead.user_ns, overhead.share = latest.user_ns, plans.best_share(spreads, plan.start_ns)
    plan = plans.make(course.paces, overhead, budget_ns, settings)
    if job.progress then
      job.progress(math.min(math.max(spent_ns / budget_ns, #timed / plan.most), #timed / plan.least, 1))
    end
  end
  while needs_counts(course) do
    local team <close> = teams.new(job.host, settings)
    get_ready(course, team, plan.shifts, {})
    count(course, team)
    -- A worker with no pass of its own has no result to check; closing tears them all down.
  end
  return course.records
end

--- Measures contenders side by side. If one fails, the others start again without it.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Entry[][] groups For the case, or for each of its phases: an entry for each contender.
---@return table<luaperf.Contender, table<string, string>> loaded The file of each module that a contender loaded.
function M.case(job, contenders)
  local by_contender = {}
  local loaded = {}
  repeat
    local live = {}
    for _, contender in ipairs(contenders) do
      live[#live + 1] = not by_contender[contender] and contender or nil
    end
    local failure, records = nil, {}
    if live[1] then
      failure, records = worker.try(attempt, job, live)
    end
    if failure then
      by_contender[failure.contender] = entries.failed(failure.contender, failure.message)
    end
    for _, record in ipairs(records or {}) do
      by_contender[record.contender] = entries.measured(record, job, #records)
      loaded[record.contender] = record.pace.loaded
    end
  until not failure
  local groups, by_name = {}, {}
  for _, contender in ipairs(contenders) do
    for _, entry in ipairs(by_contender[contender]) do
      local group = by_name[entry.benchmark_name] or {}
      groups[#groups + 1] = not group[1] and group or nil
      group[#group + 1], by_name[entry.benchmark_name] = entry, group
    end
  end
  return groups, loaded
end

return M
