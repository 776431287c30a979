-- The gate's decisions, on seeded measurements from a simulated machine.
local gates = require "luaperf.results.gate"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local thresholds = require "luaperf.results.gate.thresholds"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.results.warnings"

local T = {}

-- An experiment with 3% of noise. Each extension adds the next number of processes in `rounds`.
local function noisy_experiment(uniform, ratio, rounds)
  local base = {}
  local head = {}
  local entry = { benchmark_name = "b", target = "default", summary = { runtime = { value = 100 } } }
  local pair = { base = entry, head = entry, interval_remedy = "measure more" }
  function pair.judge(_, risk)
    return verdict.paired(base, head, risk)
  end
  local experiment = { pairs = { pair }, rounds_done = 0 }
  local function extend()
    local processes = rounds[experiment.rounds_done + 1]
    if not processes then
      return nil
    end
    experiment.rounds_done = experiment.rounds_done + 1
    for _ = 1, processes do
      table.insert(base, 100 + 3 * simulation.normal(uniform))
      table.insert(head, ratio * (100 + 3 * simulation.normal(uniform)))
    end
    return experiment
  end
  extend()
  if #rounds > 1 then
    experiment.extend = extend
  end
  return experiment
end

local ONE_ROUND = { 6 }
local FOUR_ROUNDS = { 6, 6, 12, 6 }

local function decide(experiments, fail_over, strict)
  local findings = gates.decide(experiments, { fail_over = fail_over })
  return gates.from_findings(findings, strict or false)
end

local function count_false_alarms(uniform, gate_count, case_count, rounds)
  local tripped = 0
  for _ = 1, gate_count do
    local experiments = {}
    for i = 1, case_count do
      experiments[i] = noisy_experiment(uniform, 1, rounds)
    end
    if #decide(experiments, 0).regressions > 0 then
      tripped = tripped + 1
    end
  end
  return tripped
end

function T.fifty_unchanged_cases_trip_the_gate_no_more_often_than_one()
  local uniform = random.new(11)
  -- One case trips it in 0.5% of runs; fifty, uncorrected, in 22%.
  support.assert_between(count_false_alarms(uniform, 250, 50, ONE_ROUND), 0, 4)
  support.assert_between(count_false_alarms(uniform, 100, 50, FOUR_ROUNDS), 0, 2)
end

function T.looking_again_does_not_raise_the_rate_of_false_alarms()
  -- Four looks at the full risk would trip about 60 of these gates.
  support.assert_between(count_false_alarms(random.new(14), 4000, 1, FOUR_ROUNDS), 0, 25)
end

function T.measuring_on_keeps_the_gate_sharp()
  local uniform = random.new(12)
  local found = 0
  for _ = 1, 50 do
    local experiments = { noisy_experiment(uniform, 1.15, FOUR_ROUNDS) }
    for i = 2, 50 do
      experiments[i] = noisy_experiment(uniform, 1, FOUR_ROUNDS)
    end
    found = found + #decide(experiments, 0.02).regressions
  end
  lu.assertEquals(found, 50)
end

function T.only_an_open_case_is_measured_on()
  local uniform = random.new(15)
  local expected = {
    { ratio = 2, fail_over = 0.02, outcome = "regression", rounds = 1 },
    { ratio = 1, fail_over = 0.5, outcome = "cleared", rounds = 1 },
    { ratio = 1, fail_over = 0.001, outcome = "undecided", rounds = 4 },
  }
  for _, case in ipairs(expected) do
    local experiment = noisy_experiment(uniform, case.ratio, FOUR_ROUNDS)
    local finding = decide({ experiment }, case.fail_over).findings[1]
    lu.assertEquals({ finding.outcome, experiment.rounds_done }, { case.outcome, case.rounds })
  end
end

function T.an_undecided_case_says_what_could_hide_and_fails_only_a_strict_gate()
  local experiment = noisy_experiment(random.new(16), 1, ONE_ROUND)
  local gate = decide({ experiment }, 0.001)
  lu.assertEquals({ gate.passed, gate.undecided }, { true, { "b" } })
  lu.assertEquals(gate.findings[1].worse_by_at_most, experiment.pairs[1].judge().high - 1)
  lu.assertFalse(decide({ experiment }, 0.001, true).passed)
end

function T.a_case_without_an_interval_is_measured_on_or_else_fails()
  local gate = decide({ noisy_experiment(random.new(17), 3, { 1, 4 }) }, 0.05)
  lu.assertEquals(gate.regressions, { "b" })
  gate = decide({ noisy_experiment(random.new(17), 3, { 1, 1 }) }, 0.05)
  lu.assertEquals({ gate.passed, gate.unjudged, gate.findings[1].remedy }, { false, { "b" }, "measure more" })
end

function T.a_cost_that_only_head_had_and_that_its_time_leaves_out_is_never_cleared()
  local experiment = noisy_experiment(random.new(18), 1, ONE_ROUND)
  local pair = experiment.pairs[1]
  local spike = warnings.new("single_spike", { call = 20000, excess_ns = 8e7 })
  pair.head = tables.merge(pair.head, warnings.fields({ spike }))
  local finding = decide({ experiment }, 0.5).findings[1]
  lu.assertEquals({ finding.outcome, finding.worse_by_at_most }, { "undecided", math.huge })
  pair.base = pair.head
  lu.assertEquals(decide({ experiment }, 0.5).findings[1].outcome, "cleared")
end

function T.a_case_whose_work_was_not_all_measured_is_never_cleared()
  for code, values in pairs({ input_used_up = { change = "emptied" }, left_running = {} }) do
    local experiment = noisy_experiment(random.new(19), 1, ONE_ROUND)
    local pair = experiment.pairs[1]
    pair.head = tables.merge(pair.head, warnings.fields({ warnings.new(code, values) }))
    pair.base = pair.head
    lu.assertEquals(decide({ experiment }, 0.5).undecided, { "b" }, code)
  end
end

function T.an_option_wins_over_the_benchmark_and_that_over_the_project_metric_by_metric()
  local project = { fail_over = { runtime = 0.02, ["lua.bytes"] = 0.1 } }
  local function resolve(own, fail_over, metric)
    return thresholds.resolve({ project = project, fail_over = fail_over, metric = metric }, own)
  end
  lu.assertEquals(resolve(), project.fail_over)
  lu.assertEquals(resolve(0.2), { runtime = 0.2, ["lua.bytes"] = 0.1 })
  lu.assertEquals(resolve({ ["lua.bytes"] = false }), { runtime = 0.02 })
  lu.assertEquals(resolve(false), {})
  lu.assertEquals(resolve(false, 0.05), { runtime = 0.05 })
  lu.assertEquals(resolve(0.2, { ["lua.bytes"] = 0 }), { runtime = 0.2, ["lua.bytes"] = 0 })
  lu.assertEquals(resolve(false, 0.05, { "a", "b" }), { a = 0.05, b = 0.05 })
  lu.assertEquals(
    thresholds.resolve({ project = { fail_over = 0.02 }, metric = "a" }),
    { a = 0.02, runtime = 0.02 }
  )
end

return T
