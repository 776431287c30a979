-- The gate's decisions, on seeded figures.
local findings = require "luaperf.results.gate.findings"
local gates = require "luaperf.results.gate"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local summary = require "luaperf.results.summary"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local thresholds = require "luaperf.results.gate.thresholds"
local warnings = require "luaperf.util.warnings"

local T = {}

-- Returns an entry with one process for each time.
local function entry_of(times, more)
  local entry = tables.merge({ benchmark_name = "b", target = "default", results = {} }, more or {})
  for process, ns in ipairs(times) do
    entry.results[process] = { run = "r", process = process, iterations = 1, runtime = ns }
  end
  summary.summarize(entry, { runtime = "ns" })
  return entry
end

-- Returns a pair whose processes have a share of noise.
local function noisy_pair(uniform, ratio, processes, noise)
  local base = {}
  local head = {}
  for i = 1, processes do
    base[i] = 100 * (1 + (noise or 0.03) * simulation.normal(uniform))
    head[i] = 100 * (1 + (noise or 0.03) * simulation.normal(uniform)) * ratio
  end
  return {
    base = entry_of(base),
    head = entry_of(head),
    interval_remedy = "measure more",
    width_remedy = "go on",
  }
end

local function decide(all_pairs, fail_over, strict)
  return gates.from_findings(gates.judge_once(all_pairs, { fail_over = fail_over }), strict or false)
end

local function status_of(gate)
  return #gate.regressions > 0 and 3 or gate.passed and 0 or 1
end

function T.LONG_fifty_unchanged_cases_trip_the_gate_no_more_often_than_one()
  local uniform = random.new(11)
  local tripped = 0
  for _ = 1, 250 do
    local all_pairs = {}
    for i = 1, 50 do
      all_pairs[i] = noisy_pair(uniform, 1, 6)
    end
    tripped = tripped + math.min(#decide(all_pairs, 0).regressions, 1)
  end
  -- One case trips it in 0.5% of runs; fifty, uncorrected, in 22%.
  support.assert_between(tripped, 0, 4)
end

function T.the_status_follows_from_the_interval()
  local uniform = random.new(15)
  for _ = 1, 500 do
    local threshold = 0.1 * uniform()
    local pair = noisy_pair(uniform, 0.95 + 0.2 * uniform(), 5, 0.05 * uniform())
    local gate = decide({ pair }, threshold)
    local comparison = findings.compare(pair, "runtime")
    local statuses = { 1, 1 }
    if comparison.low > 1 and comparison.ratio > 1 + threshold then
      statuses = { 3, 3 }
    elseif comparison.high <= 1 + threshold then
      statuses = { 0, 0 }
    elseif comparison.high <= 1.05 + threshold then
      statuses = { 0, 1 }
    end
    lu.assertEquals({ status_of(gate), status_of(decide({ pair }, threshold, true)) }, statuses)
    lu.assertEquals(gate.findings[1].worse_by_at_most, comparison.high - 1)
  end
end

function T.a_case_that_could_hide_a_large_regression_fails_with_the_remedy()
  local gate = decide({ noisy_pair(random.new(16), 1, 4, 0.1) }, 0.02)
  lu.assertEquals({ status_of(gate), gate.undecided, gate.findings[1].remedy }, { 1, { "b" }, "go on" })
  lu.assertStrMatches(gate.problems[1], "b: runtime could be up to %d+%% worse")
end

function T.stored_runs_may_be_undecided_by_25_points()
  local function status(ratio)
    local pair = noisy_pair(random.new(16), ratio, 20, 0.001)
    pair.conditions = { same_case = true, same_machine = true }
    return status_of(decide({ pair }, 0.02))
  end
  lu.assertEquals({ status(1), status(1.08), status(1.13), status(1.3) }, { 0, 0, 1, 3 })
end

function T.only_a_case_that_more_data_could_decide_is_open()
  local uniform = random.new(15)
  local function open(ratio, processes, threshold)
    local look = { alarm_risk = 0.01 }
    return gates.judge({ noisy_pair(uniform, ratio, processes) }, { runtime = threshold }, look).open
  end
  lu.assertEquals({ open(2, 6, 0.02), open(1, 6, 0.5) }, { {}, {} })
  lu.assertEquals({ open(1, 6, 0.001), open(3, 1, 0.05) }, { { runtime = true }, { runtime = true } })
end

function T.a_case_without_an_interval_fails()
  local gate = decide({ noisy_pair(random.new(17), 3, 2) }, 0.05)
  lu.assertEquals({ gate.passed, gate.unjudged, gate.findings[1].remedy }, { false, { "b" }, "measure more" })
end

local function with_warning(entry, code, values)
  return tables.merge(entry, warnings.fields({ warnings.new(code, values) }))
end

function T.a_stored_cost_that_only_head_had_and_that_its_time_leaves_out_does_not_pass()
  local pair = noisy_pair(random.new(18), 1, 6)
  pair.head = with_warning(pair.head, "single_spike", { call = 20000, excess_ns = 8e7 })
  local gate = decide({ pair }, 0.5)
  lu.assertEquals({ status_of(gate), gate.findings[1].worse_by_at_most }, { 1, math.huge })
  pair.base = pair.head
  lu.assertEquals(decide({ pair }, 0.5).findings[1].outcome, "cleared")
end

function T.a_command_whose_work_was_not_all_measured_does_not_pass()
  local pair = noisy_pair(random.new(19), 1, 6)
  pair.head = with_warning(pair.head, "left_running", {})
  pair.base = pair.head
  local gate = decide({ pair }, 0.5)
  lu.assertEquals(status_of(gate), 1)
  lu.assertStrContains(gate.findings[1].remedy, "end the command with `wait`")
end

function T.other_work_that_only_one_side_is_charged_for_neither_makes_nor_hides_a_regression()
  local function status(side, ratio)
    local pair = noisy_pair(random.new(23), ratio, 20, 0.001)
    pair[side] = with_warning(pair[side], "preemption_charged", { share = 0.5 })
    return status_of(decide({ pair }, 0.05))
  end
  lu.assertEquals(
    { status("head", 2), status("head", 3), status("head", 1), status("base", 1) },
    { 1, 3, 0, 1 }
  )
end

function T.garbage_that_was_not_collected_while_timing_counts_against_head()
  local function status(head_bytes)
    local pair = noisy_pair(random.new(20), 1, 20, 0.001)
    pair.base.summary["lua.bytes"] = { value = 100, unit = "bytes" }
    pair.head.summary["lua.bytes"] = { value = head_bytes, unit = "bytes" }
    pair.head = with_warning(pair.head, "growing_heap", { growth_bytes = 1e7 })
    return status_of(decide({ pair }, 0.05))
  end
  lu.assertEquals({ status(100), status(150) }, { 0, 1 })
end

function T.only_a_sure_regression_of_the_first_call_counts()
  local function status(ratio, noise)
    local uniform = random.new(21)
    local pair = noisy_pair(uniform, 1, 20, 0.001)
    for side, ns in pairs({ base = 1e6, head = ratio * 1e6 }) do
      for _, row in ipairs(pair[side].results) do
        row["first-call"] = ns * (1 + noise * (row.process % 2 == (side == "base" and 0 or 1) and 1 or -1))
      end
      summary.summarize(pair[side], { runtime = "ns", ["first-call"] = "ns" })
    end
    local gate = decide({ pair }, 0.05)
    return { status_of(gate), gate.findings[2].outcome }
  end
  lu.assertEquals(status(1.2, 0.01), { 3, "regression" })
  lu.assertEquals(status(1, 0.01), { 0, "cleared" })
  lu.assertEquals(status(1.2, 0.5), { 0, "ungated" })
end

function T.a_slow_first_call_that_only_the_later_of_two_stored_runs_has_does_not_pass()
  local function status(side, first_ns)
    local pair = noisy_pair(random.new(22), 1, 20, 0.001)
    pair[side].summary["first-call"] = { value = first_ns, unit = "ns" }
    return status_of(decide({ pair }, 0.05))
  end
  lu.assertEquals({ status("head", 1e6), status("base", 1e6), status("head", 11e3) }, { 1, 0, 0 })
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
