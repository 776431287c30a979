--- The pilot is the first process of each contender. It does the whole warm-up and runs far longer than the
--- later workers will, to learn how those must be run.
local counting_passes = require "luaperf.measure.counting_passes"
local open = require "luaperf.counters.open"
local options = require "luaperf.suite.settings"
local own_costs = require "luaperf.measure.pilot.own_costs"
local patterns = require "luaperf.measure.patterns"
local steppers = require "luaperf.measure.pilot.stepper"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"

local M = {}

--- The pilots of all contenders together run for this share of the case's time, including the warm-up.
local USUAL_SHARE = 0.15

--- However long the warm-up is, they run for this share after it.
local AFTER_WARMUP_SHARE = 0.04

--- While a collection or the repeat of a spike is awaited, they may run for up to this share.
local LONGEST_SHARE = 0.4

--- Code is taken to be threaded if other threads or programs use this share of its time.
local THREADED_SHARE = 0.05

--- The pilots run unpinned for this long, to show whether the code starts threads or programs.
local UNPINNED_NS = 15e6

--- Every worker first runs this long, to warm the CPU's caches and branch predictors.
local MIN_WARMUP_NS = 300e3

--- How the cost of a contender's calls goes through the life of a process.
---@class luaperf.CallPattern
---@field cost_ns number The average cost of a call, with prepare.
---@field warmup_calls integer The calls that a fresh process makes before it is measured.
---@field period integer The cost repeats after this many calls, so a worker times a multiple of it.
---@field code_period integer The same, if the collector's cycle is left out.
---@field step_calls integer A period of fewer calls than this would not have been seen.
---@field is_command boolean Each call is a fresh process, and gets a row of its own.

--- What the pilot learnt of one contender.
---@class luaperf.PilotResult
---@field pattern luaperf.CallPattern
---@field steps luaperf.Step[]
---@field steady_steps luaperf.Step[] The steps after the warm-up.
---@field calibration luaperf.Calibration
---@field missing table<string, string> For each event that cannot be counted, the reason.
---@field notes table<string, string> For each event whose count has a limit, that limit.
---@field threaded boolean The code works in other threads or processes.
---@field has_helpers boolean The code has started threads or processes, which may be idle.
---@field calls integer All the calls that it made in steps.
---@field life luaperf.Step[] The steps after those that the later workers discard.
---@field kept_bytes integer? How much more its heap held at the end than after the first call, without garbage.
---@field left_running luaperf.LeftRunning? The first run of a command left processes running.
---@field growth_bytes number? What the heap gained, if it only grew.
---@field single_spike luaperf.Spike? A cost of the code's own that did not come a second time.
---@field preview luaperf.CountingPreview
---@field metrics table<string, number> The benchmark's own metrics.
---@field amounts luaperf.Amounts? The work in one call.
---@field gc string? The collector's mode.
---@field lua_release string?
---@field loaded table<string, string>? The file of each module that was loaded.

---@class luaperf.Pilot
---@field results luaperf.PilotResult[] One for each contender.
---@field has_counted boolean The steps counted allocations, so their times are a little too long.
---@field any_threaded boolean Some contender has other threads or processes, which would inherit a pinning.
---@field overhead luaperf.Overhead The first estimate of what a team costs.
---@field spent_ns number What the pilot took, without what the budget leaves out.

--- What one worker of the pilot did while it ran in steps.
---@class luaperf.PilotSteps
---@field contender luaperf.Contender
---@field steps luaperf.Step[]
---@field warmup_steps integer The number of steps, at the start, that were the warm-up.
---@field warmup_ns number The time that those took.
---@field step_calls integer The number of calls in a step, at the end.
---@field elapsed_ns number
---@field limit_ns number The longest that a worker of this contender may run in steps.
---@field threaded boolean
---@field has_helpers boolean
---@field first_counted integer? The first step of those that counted the allocations.
---@field kept_bytes integer?
---@field missing table<string, string>
---@field notes table<string, string>

--- What a worker of the pilot is asked after its steps.
---@class luaperf.PilotAnswers
---@field calibration luaperf.Calibration
---@field switching_ns number What it takes to switch an external perf on and off.
---@field preview luaperf.CountingPreview
---@field gc string?
---@field lua_release string?

--- Returns whether calls are so slow that the pilot's timings are kept as results.
---@param cost_ns number
---@param settings luaperf.Settings
---@return boolean
function M.is_slow(cost_ns, settings)
  return cost_ns > settings.time_ns / 10
end

---@param contender luaperf.Contender
---@return boolean
local function is_command(contender)
  return contender.case.commands[contender.target] == true
end

--- Returns whether the workers can share one CPU with this process for the rest of the pilot. A warm-up that the
--- user asked for is left as it is.
---@param team luaperf.Team
---@return boolean
local function can_share_cpu(team)
  if not team.host.follow or team.settings.always_warm then
    return false
  end
  for i, contender in ipairs(team.contenders) do
    if is_command(contender) or team:call(i, "has_helpers") then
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
    local events = options.lifelong_events(team.settings, team.contenders[i])
    if #events > 0 then
      team:call(i, "select_events", tables.join(options.events_of(team.settings, "kernel"), events))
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
    local events = options.events_of(settings, "kernel")
    local missing, notes = open.explain(events, (team:call(i, "select_events", events)))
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
  local warmups = {}
  for i, stepper in ipairs(all) do
    warmups[i] = { steps = #stepper.steps, elapsed_ns = stepper.elapsed_ns }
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
    stepped[i] = {
      contender = team.contenders[i],
      steps = stepper.steps,
      warmup_steps = warmups[i].steps,
      warmup_ns = warmups[i].elapsed_ns,
      step_calls = stepper.step_calls,
      elapsed_ns = stepper.elapsed_ns,
      limit_ns = limit_ns,
      threaded = threaded,
      has_helpers = team:call(i, "has_helpers"),
      first_counted = first_counted and first_counted[i],
      kept_bytes = last_heap and last_heap - first_heaps[i],
      missing = at_start[i].missing,
      notes = at_start[i].notes,
    }
  end
  return stepped
end

--- An external perf is calibrated by switching it on and off this many times.
local PERF_ROUNDS = 200

--- Measures what the measuring itself adds to a worker's figures.
---@param team luaperf.Team
---@param i integer
---@return luaperf.Calibration
---@return number switching_ns What it takes to switch an external perf on and off, or 0 without one.
local function calibrate(team, i)
  local calibration = team:call(i, "calibrate")
  local perf_events = options.events_of(team.settings, "perf")
  if #perf_events == 0 then
    return calibration, 0
  end
  team:start_perf(i, perf_events)
  local switching_ns = team:call(i, "switch_perf", PERF_ROUNDS)
  local window = tables.merge(calibration.window)
  for name, count in pairs(team:finish_perf(i, perf_events).counts) do
    -- This rounds down, because a page fault or two in all is not a cost of each round.
    window[name] = count // PERF_ROUNDS
  end
  return tables.merge(calibration, { window = window }), switching_ns
end

--- Returns what a worker tells once its steps are done: its calibration, a trial of counting, and its
--- collector's mode.
---@param team luaperf.Team
---@param i integer
---@param stepped luaperf.PilotSteps
---@return luaperf.PilotAnswers
local function ask_worker(team, i, stepped)
  local calibration, switching_ns = calibrate(team, i)
  ---@type luaperf.PilotAnswers
  local answers = { calibration = calibration, switching_ns = switching_ns, preview = {} }
  if not is_command(stepped.contender) then
    answers.preview =
      counting_passes.preview(team, i, (patterns.cost(stepped.steps, stepped.warmup_steps + 1)))
    -- Asking for the mode disturbs the collector, so it is not done in the user's own process.
    if not team.host.single then
      answers.gc = team:call(i, "collector")
      answers.lua_release = team.workers[i].greeting.release
    end
  end
  return answers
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
---@param switching_ns number
---@param settings luaperf.Settings
---@return luaperf.CallPattern
local function call_pattern(stepped, found, heap, switching_ns, settings)
  local command = is_command(stepped.contender)
  local cost_ns = steady_cost(stepped, found.slow_calls)
  local warmup_calls = found.slow_calls
  local calls_are_cheap = cost_ns < settings.time_ns / 25
  if calls_are_cheap and not command and not settings.always_warm then
    -- Until its first collection a heap grows into new pages, which it never does again.
    local first_cycle = math.min(heap.first_collection or 0, stepped.steps[stepped.warmup_steps].calls_so_far)
    warmup_calls = math.max(warmup_calls, first_cycle, math.ceil(MIN_WARMUP_NS / cost_ns))
  end
  if stepped.contender.case.prepared then
    -- With prepare, an external perf is switched on and off for each call.
    cost_ns = cost_ns + switching_ns
  end
  local period, code_period = longest_periods(found.groups, heap)
  return {
    cost_ns = cost_ns,
    warmup_calls = warmup_calls,
    period = period,
    code_period = code_period,
    step_calls = command and 1 or stepped.step_calls,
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
  local team <close> = teams.new(job, contenders)
  team:start()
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
    if not is_command(stepped.contender) then
      local user_ns
      found, user_ns = own_costs.of(job, stepped)
      outside_budget_ns = outside_budget_ns + user_ns
    end
    if settings.always_warm then
      outside_budget_ns = outside_budget_ns + stepped.warmup_ns
    end
    local heap = patterns.heap_cycle(stepped.steps)
    local pattern = call_pattern(stepped, found, heap, answers[i].switching_ns, settings)
    results[i] = {
      pattern = pattern,
      steps = stepped.steps,
      steady_steps = table.move(stepped.steps, stepped.warmup_steps + 1, #stepped.steps, 1, {}),
      calibration = answers[i].calibration,
      missing = stepped.missing,
      notes = stepped.notes,
      threaded = stepped.threaded or is_command(stepped.contender),
      has_helpers = stepped.has_helpers,
      calls = stepped.steps[#stepped.steps].calls_so_far,
      life = life_of(stepped, pattern, settings),
      kept_bytes = stepped.kept_bytes,
      left_running = stepped.steps[1].left_running,
      growth_bytes = heap.growth_bytes,
      single_spike = single_spike(found.groups),
      preview = answers[i].preview,
      metrics = metrics[i],
      amounts = amounts[i],
      gc = answers[i].gc,
      lua_release = answers[i].lua_release,
      loaded = loaded[i],
    }
    any_threaded = any_threaded or results[i].threaded or stepped.has_helpers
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
