--- Runs the first worker of each contender, to learn how the later ones must be run. It does the whole warm-up, and
--- lives far longer than they will. This runs in the tool, and patterns.lua searches what it records.
local countings = require "luaperf.measure.counting"
local outcomes = require "luaperf.counters.outcomes"
local patterns = require "luaperf.measure.patterns"
local settings_of = require "luaperf.suite.settings"
local steppers = require "luaperf.measure.stepper"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"

local M = {}

--- The pilots of all contenders together run for this share of the case's time, including the warm-up.
local USUAL_SHARE = 0.15

--- However long the warm-up is, they run for this share after it.
local AFTER_WARMUP_SHARE = 0.04

--- While a collection or the repeat of a spike is awaited, they may run for up to this share. Without the wait,
--- the workers would end before that cost, and it would be missing from the time.
local LONGEST_SHARE = 0.4

--- Code is taken to be threaded if other threads or programs use this share of its time.
local THREADED_SHARE = 0.05

--- The pilots run unpinned for this long, to show whether the code starts threads or programs.
local UNPINNED_NS = 15e6

--- Code waits if it is off the CPU of its own accord for more than this share of its time.
local WAITING_SHARE = 0.02

--- A finding must be reproduced if it makes each worker longer by more than this share of the case's time. Otherwise
--- a stall of the machine could leave time for only a few processes.
local COSTLY_SHARE = 0.004

--- The number of fresh processes that must reproduce it. For a large spike, the first is enough.
local REPRODUCTIONS = 2

--- The compiler settles at another call in each process. So a worker on LuaJIT warms up for this many times the calls
--- that the pilot needed, and for at least this long.
local COMPILING_MARGIN = 1.25
local LEAST_COMPILING_NS = 2e6

--- An external perf is calibrated by switching it on and off this many times.
local PERF_ROUNDS = 200

--- How the cost of a contender's calls goes through the life of a process.
---@class luaperf.CallPattern
---@field cost_ns number The average cost of a call, with prepare.
---@field warmup_calls integer The calls that a fresh process makes before it is measured.
---@field period integer The cost repeats after this many calls, so a worker times a multiple of it.
---@field code_period integer The same, if the collector's cycle is left out.
---@field step_calls integer A period of fewer calls than this would not have been seen.
---@field is_compiled boolean LuaJIT compiles the code, with other luck in each process.
---@field is_command boolean Each call is a fresh process, and gets a row of its own.

--- What one worker of the pilot did while it ran in steps.
---@class luaperf.PilotSteps
---@field contender luaperf.Contender
---@field steps luaperf.Step[]
---@field calls integer All the calls that it made in steps.
---@field warmup_steps integer The number of steps, at the start, that were the warm-up.
---@field warmup_ns number The time that those took.
---@field step_calls integer The number of calls in a step, at the end.
---@field elapsed_ns number
---@field limit_ns number The longest that a worker of this contender may run in steps.
---@field steady_ns number The cost of a call after the warm-up.
---@field costly_calls number A finding that takes more calls than this must be reproduced.
---@field threaded boolean The code works in other threads or processes.
---@field has_helpers boolean The code has started threads or processes, which may be idle.
---@field waits boolean The code leaves the CPU of its own accord.
---@field first_counted integer? The first step of those that counted the allocations.
---@field kept_bytes integer? How much more its heap held at the end than after the first call, without garbage.
---@field missing table<string, string> For each event that cannot be counted, the reason.
---@field notes table<string, string> For each event whose count has a limit, that limit.

--- What a worker of the pilot is asked after its steps.
---@class luaperf.PilotAnswers
---@field calibration luaperf.Calibration
---@field preview luaperf.CountingPreview
---@field gc string? The collector's mode.
---@field lua_release string?

--- All that the pilot learnt of one contender.
---@class luaperf.PilotResult: luaperf.PilotSteps, luaperf.PilotAnswers
---@field pattern luaperf.CallPattern
---@field life luaperf.Step[] The steps after those that the later workers discard.
---@field growth_bytes number? What the heap gained, if it only grew.
---@field single_spike luaperf.Spike? A cost of the code's own that did not come a second time.
---@field metrics table<string, number> The benchmark's own metrics.
---@field amounts luaperf.Amounts? The work in one call.
---@field loaded luaperf.Loaded?

---@class luaperf.Pilot
---@field results luaperf.PilotResult[] One for each contender.
---@field has_counted boolean The steps counted allocations, so their times are a little too long.
---@field any_threaded boolean Some contender has other threads or processes, which would inherit a pinning.
---@field overhead luaperf.Overhead The first estimate of what a team costs.
---@field spent_ns number What the pilot took, without what the budget leaves out.

--- Returns whether LuaJIT's compiler settled too lately to be sure that it has.
---@param stepper luaperf.Stepper
---@return boolean
local function is_compiling(stepper)
  return COMPILING_MARGIN * patterns.compiling_start(stepper.steps) > stepper.calls_so_far
end

--- Returns whether calls are so slow that the pilot's timings are kept as results.
---@param cost_ns number
---@param settings luaperf.Settings
---@return boolean
function M.is_slow(cost_ns, settings)
  return cost_ns > settings.time_ns / 10
end

--- Returns whether the workers can share one CPU with this process for the rest of the pilot, which otherwise takes a
--- fifth longer. A warm-up that the user asked for is left as it is.
---@param team luaperf.Team
---@return boolean
local function can_share_cpu(team)
  if not team.host.follow or team.settings.always_warm then
    return false
  end
  for i, contender in ipairs(team.contenders) do
    if teams.is_command(contender) or team:call(i, "has_helpers") then
      return false
    end
  end
  return true
end

--- Returns whether every worker has made a step, and the latest of each had quick calls.
---@param all luaperf.Stepper[]
---@param settings luaperf.Settings
---@return boolean
local function are_all_quick(all, settings)
  for _, stepper in ipairs(all) do
    local step = stepper.steps[#stepper.steps]
    if not step or M.is_slow(step.busy_ns / step.calls, settings) then
      return false
    end
  end
  return true
end

--- Has the workers count their allocations from now on, which shows those that come only rarely.
---@param team luaperf.Team
---@param all luaperf.Stepper[]
---@return table<integer, integer> first_counted By contender, the first step whose counts can be used.
local function count_allocations(team, all)
  local first_counted = {}
  for i, stepper in ipairs(all) do
    local events = settings_of.lifelong_events(team.settings, team.contenders[i])
    if #events > 0 then
      team:call(i, "select_events", tables.join(settings_of.events_of(team.settings, "kernel"), events))
      -- A collection has shrunk Lua's stack, and the next step is charged for growing it again.
      first_counted[i] = #stepper.steps + 2
    end
  end
  return first_counted
end

--- Warms the workers up, and then runs them on. They take turns, so that they meet the same machine.
---@param team luaperf.Team
---@return luaperf.PilotSteps[]
local function run_steps(team)
  local settings = team.settings
  local time_each_ns = settings.time_ns / #team.contenders
  local limit_ns = LONGEST_SHARE * time_each_ns
  local all = {}
  local at_start = {}
  local first_heaps = {}
  local first_counted
  for i in ipairs(team.contenders) do
    local events = settings_of.events_of(settings, "kernel")
    local missing, notes = outcomes.explain(events, (team:call(i, "select_events", events)))
    all[i] = steppers.new(team, i, function()
      if #all[i].steps == 1 then
        first_heaps[i] = team:reachable_bytes(i)
      end
      if not first_counted and are_all_quick(all, settings) then
        first_counted = count_allocations(team, all)
      end
    end)
    at_start[i] = { missing = missing, notes = notes, elsewhere_ns = team:call(i, "cpu_elsewhere") }
  end

  if settings.warmup_ns > 0 then
    steppers.run_in_turns(all, math.min(settings.warmup_ns, UNPINNED_NS))
  end
  if can_share_cpu(team) then
    team:pin()
  end
  local _ <close> = team:join_cpu()
  steppers.run_until(all, settings.warmup_ns)
  for _, stepper in ipairs(all) do
    while not settings.always_warm and stepper.elapsed_ns < limit_ns and is_compiling(stepper) do
      stepper:extend(limit_ns)
    end
  end
  local warmups = {}
  for i, stepper in ipairs(all) do
    warmups[i] =
      { steps = #stepper.steps, elapsed_ns = stepper.elapsed_ns, waited_ns = team:call(i, "waited") }
  end
  local rest_ns = math.max(USUAL_SHARE * time_each_ns - settings.warmup_ns, AFTER_WARMUP_SHARE * time_each_ns)
  steppers.run_in_turns(all, rest_ns)

  local stepped = {}
  for i, stepper in ipairs(all) do
    local elsewhere_ns = team:call(i, "cpu_elsewhere") - at_start[i].elsewhere_ns
    local threaded = elsewhere_ns > THREADED_SHARE * stepper.elapsed_ns
    -- A heap that has only grown so far may yet be collected.
    while stepper.elapsed_ns < limit_ns and patterns.heap_cycle(stepper.steps).growth_bytes do
      stepper:extend(limit_ns)
    end
    local last_heap = first_heaps[i] and team:reachable_bytes(i)
    local steady_ns, all_steady_ns = patterns.cost(stepper.steps, warmups[i].steps + 1)
    stepped[i] = {
      contender = team.contenders[i],
      steps = stepper.steps,
      calls = stepper.calls_so_far,
      warmup_steps = warmups[i].steps,
      warmup_ns = warmups[i].elapsed_ns,
      step_calls = stepper.step_calls,
      elapsed_ns = stepper.elapsed_ns,
      limit_ns = limit_ns,
      steady_ns = steady_ns,
      -- The user's own process has no other to ask.
      costly_calls = team.host.single and math.huge
        or math.max(COSTLY_SHARE * settings.time_ns / steady_ns, 1),
      threaded = threaded or teams.is_command(team.contenders[i]),
      waits = team:call(i, "waited") - warmups[i].waited_ns > WAITING_SHARE * all_steady_ns,
      has_helpers = team:call(i, "has_helpers"),
      first_counted = first_counted and first_counted[i],
      kept_bytes = last_heap and last_heap - first_heaps[i],
      missing = at_start[i].missing,
      notes = at_start[i].notes,
    }
  end
  return stepped
end

--- Measures what the measuring itself adds to a worker's figures. That is some percent of a short call that is timed
--- by itself.
---@param team luaperf.Team
---@param i integer
---@return luaperf.Calibration
local function calibrate(team, i)
  local calibration = team:call(i, "calibrate")
  local perf_events = settings_of.events_of(team.settings, "perf")
  if #perf_events == 0 then
    return calibration
  end
  team:start_perf(i, perf_events)
  team:call(i, "switch_perf", PERF_ROUNDS)
  local window = tables.merge(calibration.window)
  for name, count in pairs(team:finish_perf(i, perf_events).counts) do
    -- This rounds down, because a page fault or two in all is not a cost of each round.
    window[name] = count // PERF_ROUNDS
  end
  return tables.merge(calibration, { window = window })
end

--- Returns what a worker tells once its steps are done: its calibration, a trial of counting, and its
--- collector's mode.
---@param team luaperf.Team
---@param i integer
---@param stepped luaperf.PilotSteps
---@return luaperf.PilotAnswers
local function ask_worker(team, i, stepped)
  ---@type luaperf.PilotAnswers
  local answers = { calibration = calibrate(team, i), preview = {} }
  local is_lua = not teams.is_command(stepped.contender)
  if is_lua then
    answers.preview = countings.preview(team, i, stepped.steady_ns)
  end
  -- The user's own process has no greeting, and asking for the mode would disturb its collector.
  if not team.host.single then
    answers.lua_release = stepped.contender.runtime.release or team.workers[i].greeting.release
    answers.gc = is_lua and team:call(i, "collector") or nil
  end
  return answers
end

--- Those things that a pilot saw which are the code's own. The machine causes slow stretches and spikes too, but not
--- at the same call in one process after another. So a costly finding is kept only if fresh processes reproduce it.
---@class luaperf.OwnCosts
---@field slow_calls integer The length of the slow start.
---@field groups luaperf.SpikeGroup[] The spikes that are taken to be the code's own.
---@field unconfirmed luaperf.SpikeGroup[] The spikes that too few processes have reproduced.

--- Returns the findings before any is reproduced. A group of spikes that is cheap to allow for is accepted if
--- it is regular, and dropped if it is not. A costly one is left unconfirmed.
---@param pilot luaperf.PilotSteps
---@param settings luaperf.Settings
---@return luaperf.OwnCosts
local function from_pilot_alone(pilot, settings)
  local groups = {}
  local unconfirmed = {}
  for _, group in ipairs(patterns.spike_groups(pilot.steps)) do
    if (group.period or group.first.call) > pilot.costly_calls then
      table.insert(unconfirmed, group)
    elseif group.period then
      table.insert(groups, group)
    end
  end
  local slow_calls = 0
  if not settings.always_warm then
    slow_calls = patterns.slow_start(pilot.steps, pilot.steady_ns, pilot.warmup_steps)
  end
  return { slow_calls = slow_calls, groups = groups, unconfirmed = unconfirmed }
end

--- Returns how many calls a process must make to reach every costly finding, or 0 if there is none.
---@param pilot luaperf.PilotSteps
---@param found luaperf.OwnCosts
---@return number
local function calls_to_reproduce(pilot, found)
  local calls = 0
  if found.slow_calls > pilot.costly_calls then
    calls = found.slow_calls
  end
  for _, group in ipairs(found.unconfirmed) do
    -- The margins reach just beyond the tolerances of patterns.is_reproduced.
    local margin = group.is_large and 1.2 or 1.01
    calls = math.max(calls, margin * group.first.call + 3 * pilot.step_calls)
  end
  return calls
end

--- Keeps a worker running until a spike repeats, and returns the number of calls between the two.
---@param stepper luaperf.Stepper
---@param first luaperf.Spike
---@param limit_ns number
---@return number? period Nil if the spike has not repeated when the worker has run for `limit_ns`.
local function wait_for_repeat(stepper, first, limit_ns)
  while true do
    for _, spike in ipairs(patterns.spikes(stepper.steps)) do
      -- Two spikes are similar if their sizes are within a factor of 2.
      local is_similar = math.abs(math.log(spike.excess_ns / first.excess_ns)) < math.log(2)
      local is_later = spike.call > 1.1 * first.call + 2 * spike.calls
      if is_similar and is_later then
        return spike.call - first.call
      end
    end
    if stepper.elapsed_ns >= limit_ns then
      return nil
    end
    stepper:extend(limit_ns)
  end
end

--- Runs a fresh process, and returns the findings without the costly ones that it did not reproduce.
---@param job luaperf.Job
---@param pilot luaperf.PilotSteps
---@param found luaperf.OwnCosts
---@param is_last boolean No other process will follow, so what this one reproduces is confirmed.
---@return luaperf.OwnCosts
---@return number user_ns The time that the benchmark's setup, check and teardown took.
local function reproduce(job, pilot, found, is_last)
  local team <close> = teams.start(job, { pilot.contender })
  team:call(1, "select_events", {})
  local stepper = steppers.new(team, 1)
  local calls = calls_to_reproduce(pilot, found)
  repeat
    stepper:step()
  until stepper.calls_so_far >= calls or stepper.elapsed_ns > 2 * pilot.elapsed_ns

  local slow_calls = found.slow_calls
  if slow_calls > pilot.costly_calls then
    slow_calls = math.min(slow_calls, patterns.slow_start(stepper.steps, pilot.steady_ns, #stepper.steps))
  end
  local spikes = patterns.spikes(stepper.steps)
  local confirmed = {}
  local unconfirmed = {}
  for _, group in ipairs(found.unconfirmed) do
    local is_part_of_slow_start = not group.period and group.first.call <= slow_calls
    if patterns.is_reproduced(group, spikes) and not is_part_of_slow_start then
      if is_last or group.is_large then
        local period = group.period or wait_for_repeat(stepper, group.first, pilot.limit_ns)
        table.insert(confirmed, tables.merge(group, { period = period }))
      else
        table.insert(unconfirmed, group)
      end
    end
  end
  team:finish()
  local groups = tables.join(found.groups, confirmed)
  return { slow_calls = slow_calls, groups = groups, unconfirmed = unconfirmed }, team.user_ns
end

--- Returns what a pilot's steps show of the code. This may start more processes, so the pilot's own must
--- have ended: a target never has two setups at once.
---@param job luaperf.Job
---@param pilot luaperf.PilotSteps
---@return luaperf.OwnCosts
---@return number user_ns The time that the benchmark's setup, check and teardown took in those processes.
local function own_costs(job, pilot)
  local found = from_pilot_alone(pilot, job.settings)
  local total_user_ns = 0
  for attempt = 1, REPRODUCTIONS do
    if calls_to_reproduce(pilot, found) > 0 then
      local user_ns
      found, user_ns = reproduce(job, pilot, found, attempt == REPRODUCTIONS)
      total_user_ns = total_user_ns + user_ns
    end
  end
  return found, total_user_ns
end

--- Returns the longest period that was found, in whole calls: first of all costs, then without the collector's.
---@param groups luaperf.SpikeGroup[]
---@param heap luaperf.HeapCycle
---@return integer period
---@return integer code_period
local function longest_periods(groups, heap)
  local period = heap.period or 1
  local code_period = 1
  for _, group in ipairs(groups) do
    period = math.max(period, group.period or 1)
    if not group.is_collector then
      code_period = math.max(code_period, group.period or 1)
    end
  end
  return math.floor(period + 0.5), math.floor(code_period + 0.5)
end

--- Returns the average cost of a call after the slow start. The first call of a warm-up never counts.
---@param stepped luaperf.PilotSteps
---@param slow_calls integer
---@return number
local function steady_cost(stepped, slow_calls)
  local first = 1
  while first <= stepped.warmup_steps and stepped.steps[first].calls_so_far <= math.max(slow_calls, 1) do
    first = first + 1
  end
  return (patterns.cost(stepped.steps, first))
end

--- Returns how later workers must run a contender: how many calls to discard, and what multiple of calls to
--- time.
---@param stepped luaperf.PilotSteps
---@param found luaperf.OwnCosts
---@param heap luaperf.HeapCycle
---@param settings luaperf.Settings
---@return luaperf.CallPattern
local function call_pattern(stepped, found, heap, settings)
  local command = teams.is_command(stepped.contender)
  local is_compiled = teams.is_compiled(stepped.contender)
  local warm_steps = table.move(stepped.steps, 1, stepped.warmup_steps, 1, {})
  local compiling_calls = settings.always_warm and 0 or patterns.compiling_start(warm_steps)
  local cost_ns = steady_cost(stepped, math.max(found.slow_calls, compiling_calls))
  local warmup_calls = found.slow_calls
  if is_compiled and not settings.always_warm then
    local settled_calls = math.max(COMPILING_MARGIN * compiling_calls, LEAST_COMPILING_NS / cost_ns)
    warmup_calls = math.max(warmup_calls, math.floor(settled_calls))
  end
  local calls_are_cheap = cost_ns < settings.time_ns / 25
  if calls_are_cheap and not command and not settings.always_warm then
    -- Until its first collection a heap grows into new pages, which it never does again. A first call is always cold.
    local first_cycle = math.min(heap.first_collection or 0, stepped.steps[stepped.warmup_steps].calls_so_far)
    warmup_calls = math.max(warmup_calls, first_cycle, 1)
  end
  local period, code_period = longest_periods(found.groups, heap)
  return {
    cost_ns = cost_ns,
    warmup_calls = warmup_calls,
    period = period,
    code_period = code_period,
    step_calls = command and 1 or stepped.step_calls,
    is_compiled = is_compiled,
    is_command = command,
  }
end

--- Returns the steps after those that the later workers discard.
---@param stepped luaperf.PilotSteps
---@param pattern luaperf.CallPattern
---@param settings luaperf.Settings
---@return luaperf.Step[]
local function life_of(stepped, pattern, settings)
  local steps = stepped.steps
  local first = math.max(stepped.first_counted or 2, settings.always_warm and stepped.warmup_steps + 1 or 0)
  while steps[first] and steps[first - 1].calls_so_far < pattern.warmup_calls do
    first = first + 1
  end
  return table.move(steps, first, #steps, 1, {})
end

--- Returns the spike of the last group that has no period, if there is one.
---@param groups luaperf.SpikeGroup[]
---@return luaperf.Spike?
local function single_spike(groups)
  for i = #groups, 1, -1 do
    if not groups[i].period then
      return groups[i].first
    end
  end
  return nil
end

--- Runs the pilot of each contender. Raises a luaperf.Failure if one fails.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Pilot
function M.run(job, contenders)
  local settings = job.settings
  local started_ns = job.host.now()
  local team <close> = teams.start(job, contenders)
  local start_ns = job.host.now() - started_ns - team.user_ns
  local setup_ns = team.user_ns

  local all_stepped = run_steps(team)
  local answers = {}
  for i, stepped in ipairs(all_stepped) do
    answers[i] = ask_worker(team, i, stepped)
  end
  local loaded = {}
  local metrics, amounts = team:finish(function(i)
    if not job.host.single then
      loaded[i] = team:call(i, "required")
    end
  end)
  team:close()

  local results = {}
  local any_threaded = false
  local has_counted = false
  local outside_budget_ns = team.user_ns
  for i, stepped in ipairs(all_stepped) do
    local found = { slow_calls = 0, groups = {}, unconfirmed = {} }
    -- Each call of a command is a new process, so it has no slow start and no period.
    if not teams.is_command(stepped.contender) then
      local user_ns
      found, user_ns = own_costs(job, stepped)
      outside_budget_ns = outside_budget_ns + user_ns
    end
    if settings.always_warm then
      outside_budget_ns = outside_budget_ns + stepped.warmup_ns
    end
    local heap = patterns.heap_cycle(stepped.steps)
    local pattern = call_pattern(stepped, found, heap, settings)
    results[i] = tables.merge(stepped, answers[i], {
      pattern = pattern,
      life = life_of(stepped, pattern, settings),
      growth_bytes = heap.growth_bytes,
      single_spike = single_spike(found.groups),
      metrics = metrics[i],
      amounts = amounts[i],
      loaded = loaded[i],
    })
    any_threaded = any_threaded or stepped.threaded or stepped.has_helpers
    has_counted = has_counted or stepped.first_counted ~= nil
  end

  local warmups_ns = settings.always_warm and #contenders * settings.warmup_ns or 0
  return {
    results = results,
    has_counted = has_counted,
    any_threaded = any_threaded,
    overhead = { own_ns = start_ns, user_ns = setup_ns + warmups_ns },
    spent_ns = job.host.now() - started_ns - outside_budget_ns,
  }
end

return M
