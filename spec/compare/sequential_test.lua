-- How long a gate measures a case, and what it then says, against a simulated host with a fake clock.
local lu = require "luaunit"
local random = require "luaperf.util.random"
local sequential = require "luaperf.compare.sequential"
local settings_of = require "luaperf.suite.settings"
local simulation = require "spec.support.simulation"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local T = {}

local between = support.assert_between

-- Returns a model whose processes differ by 1%. `extra_ns(call, process)` adds to the cost of a call. Code with
-- such an extra cost also runs more instructions.
local function noisy(cost_ns, seed, extra_ns)
  local uniform = random.new(seed)
  local luck = {}
  return {
    cost = function(call, process)
      luck[process] = luck[process] or 1 + 0.01 * simulation.normal(uniform)
      return cost_ns * luck[process] + (extra_ns and extra_ns(call, process) or 0)
    end,
    instructions = simulation.constant(extra_ns and 105 or 100),
  }
end

-- Returns a gate at 5%, the seconds that it took, and its pair.
local function gate(base, head, options, seed)
  local given = tables.merge({ fail_over = { runtime = 0.05 } }, options or {})
  local result, experiment, host = simulation.gate(base, head, given, seed)
  return result, host.time_ns / 1e9, experiment.pairs[1]
end

local function status_of(result)
  return #result.regressions > 0 and 3 or result.passed and 0 or 1
end

local function finding_on(result, metric)
  for _, finding in ipairs(result.findings) do
    if finding.metric == metric then
      return finding
    end
  end
end

local function no_extra()
  return 0
end

function T.a_case_that_is_cleared_stops_soon_after_its_pilot()
  local result, seconds = gate(noisy(1e5, 1), noisy(1e5, 2))
  between(seconds, 0.3, 0.6)
  lu.assertEquals({ status_of(result), #result.findings, result.findings[1].outcome }, { 0, 1, "cleared" })
  between(result.findings[1].calls, 1000, 1600)
end

function T.a_case_whose_calls_do_other_work_is_watched_for_a_long_life()
  local result, seconds = gate(noisy(1e5, 1), noisy(1e5, 2, no_extra))
  between(seconds, 1.9, 2.3)
  lu.assertEquals({ status_of(result), #result.findings }, { 0, 1 })
  between(result.findings[1].calls, 8000, 8100)
end

function T.a_case_that_stops_early_is_not_told_to_take_more_time()
  -- Both sides of a team meet the same speed of the machine, which differs much from team to team.
  local drifting = {
    cost = function(_, process)
      return process.number % 2 == 0 and 1e5 or 3e5
    end,
  }
  local stopped = select(3, gate(drifting, drifting)).head
  lu.assertTrue(stopped.summary.runtime.high > 1.3 * stopped.summary.runtime.value)
  lu.assertEquals(stopped.warnings, {})

  local complete = select(3, gate(drifting, drifting, { processes = 6 })).head
  lu.assertStrContains(complete.warnings[1], "the time varies widely")
end

function T.LONG_a_regression_gets_all_its_time_and_an_open_case_is_measured_on()
  local result, seconds = gate(noisy(1e5, 1), noisy(1.1e5, 2))
  between(seconds, 1.9, 2.2)
  lu.assertEquals(status_of(result), 3)
  result, seconds = gate(noisy(1e5, 1), noisy(1e5, 2), { fail_over = { runtime = 0 } })
  between(seconds, 9.5, 10.5)
  lu.assertEquals({ status_of(result), result.undecided }, { 0, { "model" } })
end

function T.all_the_looks_at_a_case_together_stay_below_its_risk()
  local total = sequential.look({ share = 0.5, rounds = 1 }, 0.01).alarm_risk or 0
  for rounds = 1, 20 do
    total = total + sequential.look({ share = 1, rounds = rounds }, 0.01).alarm_risk
  end
  between(total, 0.0099, 0.01)
end

function T.a_cost_in_every_200th_call_is_a_regression_of_its_true_size()
  local function every_200th(call)
    return call % 200 == 0 and 2e6 or 0
  end
  local result = gate(noisy(1e5, 1), noisy(1e5, 2, every_200th))
  lu.assertEquals(status_of(result), 3)
  between(result.findings[1].worse_by, 0.09, 0.11)
end

function T.a_stall_that_only_the_pilot_met_is_cleared_by_a_longer_life()
  local stalling = noisy(1e5, 2, function(call, process)
    return process.number == 1 and call == 700 and 40e6 or 0
  end)
  stalling.instructions = simulation.constant(100)
  local result = gate(noisy(1e5, 1), stalling)
  lu.assertEquals({ status_of(result), #result.findings }, { 0, 1 })
  lu.assertTrue(result.findings[1].calls >= 8000)
end

function T.a_pause_in_one_random_call_of_1500_does_not_pass()
  local passed = 0
  for seed = 1, 2 do
    local uniform = random.new(seed)
    local function pause()
      return uniform() < 1 / 1500 and 150e6 or 0
    end
    passed = passed
      + (
        gate(noisy(1e5, seed), noisy(1e5, 50 + seed, pause), { time = 1.5, max_time = 3 }, seed).passed
          and 1
        or 0
      )
  end
  lu.assertEquals(passed, 0)
end

function T.a_cost_that_grows_on_head_alone_is_a_regression_at_any_threshold()
  local function listeners(call)
    return 10 * call
  end
  for _, threshold in ipairs({ 0.02, 1 }) do
    local result = gate(noisy(2e5, 1), noisy(2e5, 2, listeners), { fail_over = { runtime = threshold } })
    lu.assertEquals(status_of(result), 3, threshold)
    lu.assertStrContains(finding_on(result, "late-call").reason, "grew with the number of calls")
  end
  lu.assertEquals(status_of(gate(noisy(2e5, 1, listeners), noisy(2e5, 2, listeners))), 0)
end

function T.a_cost_that_levels_off_within_the_threshold_passes()
  local function filling(call)
    return 3 * math.min(call, 5000)
  end
  lu.assertEquals(
    status_of(gate(noisy(1e5, 1), noisy(1e5, 2, filling), { fail_over = { runtime = 0.25 } })),
    0
  )
  lu.assertNotEquals(status_of(gate(noisy(1e5, 1), noisy(1e5, 2, filling))), 0)
end

function T.a_base_that_speeds_up_is_no_growth_of_head()
  local function warming(call)
    return 1e5 * math.max(1 - call / 8000, 0)
  end
  lu.assertEquals(status_of(gate(noisy(1e5, 1, warming), noisy(1e5, 2))), 0)
end

function T.LONG_a_used_up_input_is_gated_on_its_first_call_and_a_cache_is_not()
  local function first_on_input(ns)
    return function(_, process)
      return process.input_calls == 1 and ns or 0
    end
  end
  local result, _, pair = gate(noisy(1e3, 1, first_on_input(1e6)), noisy(1e3, 2, first_on_input(8e6)))
  lu.assertEquals(status_of(result), 3)
  between(verdict.judge(pair.base, pair.head, "first-call").ratio, 7.9, 8.1)

  local function cache(call)
    return call == 1 and 50e6 or 0
  end
  result, _, pair = gate(noisy(1e5, 1), noisy(1e5, 2, cache))
  lu.assertEquals({ status_of(result), pair.head.summary["first-call"] }, { 0, nil })
end

function T.LONG_a_rare_allocation_is_counted_at_its_true_mean()
  for seed, nth in ipairs({ 300, 1000, 2500 }) do
    local head = noisy(1e5, 2, no_extra)
    function head.bytes(call)
      return call % nth == 0 and 4096 or 0
    end
    local result, _, pair = gate(noisy(1e5, 1), head, { fail_over = { ["lua.bytes"] = 0 } }, seed)
    local estimate = pair.head.summary["lua.bytes"]
    lu.assertEquals(
      { status_of(result), estimate.exact, pair.base.summary["lua.bytes"].exact },
      { 3, nil, true }
    )
    between(4096 / nth, estimate.low, estimate.high, nth)
  end
end

function T.a_fixed_number_of_processes_is_obeyed()
  local _, _, host =
    simulation.gate(noisy(1e5, 1), noisy(1e5, 2), { fail_over = { runtime = 0.05 }, processes = 30 })
  lu.assertEquals(#host.log.base, 1 + 30)
end

local function next_round(options, effort)
  return sequential.next_round(settings_of.resolve({}, options), effort)
end

function T.the_rounds_double_the_data_and_end_at_five_times_the_time()
  local effort = { spent_ns = 1e9, timed_ns = 0.7e9, processes = 30, slow = false }
  local seconds = {}
  local settings = next_round({ time = 1 }, effort)
  while settings do
    table.insert(seconds, settings.time_ns / 1e9)
    effort.spent_ns = effort.spent_ns + settings.time_ns
    settings = next_round({ time = 1 }, effort)
  end
  lu.assertEquals(seconds, { 1, 2, 1 })
end

function T.a_slow_case_gets_five_processes_unless_the_user_limits_it()
  local effort = { spent_ns = 0.6e9, timed_ns = 0.6e9, processes = 1, slow = true, rounds = 1 }
  lu.assertEquals(next_round({ time = 0.3 }, effort).processes, 4)
  lu.assertEquals(next_round({ time = 0.3, max_time = 2 }, effort).processes, 2)
  lu.assertNil(next_round({ time = 0.3, max_time = 1.5 }, effort))
  lu.assertNil(next_round({ time = 0.3, processes = 1 }, effort))
  lu.assertNil(next_round({ time = 0.3 }, { spent_ns = 3e9, timed_ns = 3e9, processes = 5, slow = true }))
end

function T.rounds_that_add_no_timed_process_end_at_the_default_max_time()
  local effort = { spent_ns = 1.5e9, timed_ns = 0.6e9, processes = 2, slow = true, rounds = 4 }
  lu.assertNil(next_round({ time = 0.3 }, effort))
end

return T
