-- Tests when a gate stops measuring a case early, against a simulated host with a fake clock.
local early_stop = require "luaperf.bench.early_stop"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local support = require "spec.support"
local verdict = require "luaperf.results.verdict"

local T = {}

-- Returns a model whose processes differ by 1%. `extra_ns(call, process)` adds to the cost of a call.
local function noisy(cost_ns, seed, extra_ns)
  local uniform = random.new(seed)
  local luck = {}
  return {
    cost = function(call, process)
      luck[process] = luck[process] or 1 + 0.01 * simulation.normal(uniform)
      return cost_ns * luck[process] + (extra_ns and extra_ns(call, process) or 0)
    end,
  }
end

-- Returns the seconds that a gate at 5% takes, and its comparison of the times.
local function gate(base, head, options, seed)
  local test = early_stop.test_for({}, { runtime = 0.05 })
  local entries, host = simulation.measure({ base, head }, options, seed, test)
  return host.time_ns / 1e9, verdict.judge(entries[1], entries[2], "runtime")
end

function T.a_case_that_is_cleared_stops_soon_after_its_pilot()
  local seconds, comparison = gate(noisy(1e5, 1), noisy(1e5, 2))
  support.assert_between(seconds, 0.3, 0.6)
  support.assert_between(comparison.high, 0.98, 1.05)
end

function T.a_case_that_stops_early_is_not_told_to_take_more_time()
  -- Both sides of a team meet the same speed of the machine, which differs much from team to team.
  local drifting = {
    cost = function(_, process)
      return process.number % 2 == 0 and 1e5 or 3e5
    end,
  }
  local test = early_stop.test_for({}, { runtime = 0.05 })
  local stopped = simulation.measure({ drifting, drifting }, {}, 1, test)[2]
  lu.assertTrue(stopped.summary.runtime.high > 1.3 * stopped.summary.runtime.value)
  lu.assertEquals(stopped.warnings or {}, {})

  local complete = simulation.measure({ drifting, drifting }, { processes = 6 }, 1, test)[2]
  lu.assertStrContains(complete.warnings[1], "the time varies widely")
end

function T.a_regression_and_a_case_at_the_threshold_get_all_their_time()
  support.assert_between(gate(noisy(1e5, 1), noisy(1.1e5, 2)), 1.9, 2.2)
  for seed = 1, 10 do
    support.assert_between(gate(noisy(1e5, seed), noisy(1.05e5, 100 + seed), {}, seed), 1.9, 2.2, seed)
  end
end

function T.a_rare_cost_that_only_the_pilot_met_keeps_the_case_from_stopping()
  local function once_in_the_pilot(call, process)
    return process.number == 1 and call == 700 and 20e6 or 0
  end
  support.assert_between(gate(noisy(1e5, 1), noisy(1e5, 2, once_in_the_pilot)), 1.9, 2.2)
end

function T.a_cost_in_every_200th_call_is_not_cleared()
  local function every_200th(call)
    return call % 200 == 0 and 2e6 or 0
  end
  local _, comparison = gate(noisy(1e5, 1), noisy(1e5, 2, every_200th))
  support.assert_between(comparison.ratio, 1.09, 1.11)
end

function T.a_fixed_number_of_processes_is_obeyed_and_some_cases_never_stop()
  local test = early_stop.test_for({}, { runtime = 0.05 })
  local _, host = simulation.measure({ noisy(1e5, 1), noisy(1e5, 2) }, { processes = 30 }, 1, test)
  lu.assertEquals(#host.log["1"], 1 + 30)
  lu.assertNil(early_stop.test_for({}, {}))
  lu.assertNil(early_stop.test_for({ complexity = "n" }, { runtime = 0.05 }))
end

return T
