-- How a case is warmed up and measured, tested against a simulated host with a fake clock.
local lu = require "luaunit"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local summary = require "luaperf.results.summary"
local support = require "spec.support"
local verdict = require "luaperf.results.verdict"

local T = {}

local between = support.assert_between
local constant = simulation.constant

-- Measures one model. Returns its entry, the host, and the processes that were started for it.
local function measure(model, options, seed)
  local entries, host = simulation.measure({ model }, options, seed)
  return entries[1], host, host.log["1"]
end

local function timed_ns(entry)
  local total = 0
  for _, row in ipairs(entry.results) do
    total = total + row.runtime * row.iterations
  end
  return total
end

local function assert_reads(entry, true_ns, tolerance, what)
  between(entry.summary.runtime.value / true_ns, 1 - tolerance, 1 + tolerance, what)
end

local function assert_warns(entry, words)
  lu.assertStrContains(table.concat(entry.warnings, "\n"), words)
end

function T.a_default_case_is_measured_for_two_seconds_in_many_processes()
  for _, cost_ns in ipairs({ 5e3, 200e3, 7e6, 40e6 }) do
    local entry, host, processes = measure(
      { cost = constant(cost_ns), slowdown = 10 },
      { usual_events = true }
    )
    assert_reads(entry, cost_ns, 1e-9)
    between(timed_ns(entry), 0.9e9, 2e9, cost_ns)
    between(host.time_ns, 1.9e9, 2.25e9, cost_ns)
    between(#processes, cost_ns < 1e6 and 50 or 5, 500, cost_ns)
    lu.assertEquals(entry.warnings, {})
    for _, process in ipairs(processes) do
      lu.assertTrue(process.closed)
    end
  end
end

function T.batches_grow_until_the_clock_vanishes()
  local entry = measure({ cost = constant(400) }, { time = 0.1 })
  for _, row in ipairs(entry.results) do
    lu.assertTrue(row.iterations * 400 > 1e6)
  end
end

function T.a_slow_start_is_discarded_in_every_process()
  for _, slow_calls in ipairs({ 1, 20, 150 }) do
    local entry, _, processes = measure({
      cost = function(call)
        return call <= slow_calls and 500e3 or 50e3
      end,
    })
    assert_reads(entry, 50e3, 1e-9, slow_calls)
    lu.assertTrue(#processes > 5)
  end
end

function T.only_the_first_process_warms_up_in_full_unless_the_user_asks()
  local model = { cost = constant(100e3) }
  -- Returns the calls that were not timed in the first process, and in the last.
  local function discarded(options)
    local entry, _, processes = measure(model, options)
    local calls = processes[#processes].calls
    for _, row in ipairs(entry.results) do
      -- The pilot has no rows, so the last process's rows have a number that is one lower.
      if row.process == #processes - 1 then
        calls = calls - row.iterations
      end
    end
    return processes[1].calls, calls
  end
  local first, last = discarded({})
  lu.assertTrue(first > 1000 and last < 10)
  local _, when_asked = discarded({ warmup = 0.05 })
  between(when_asked, 480, 520)
end

function T.a_slow_stretch_of_the_machine_is_not_taken_for_a_slow_start()
  local _, _, processes = measure({
    cost = function(_, _, time_ns)
      return time_ns < 80e6 and 250e3 or 100e3
    end,
  })
  lu.assertTrue(#processes > 100)
end

function T.a_slow_setup_means_fewer_processes_and_no_less_measuring()
  local entry, _, processes = measure({ cost = constant(100e3), setup_ns = 3e9 })
  lu.assertEquals(#processes, 1 + 5)
  between(timed_ns(entry), 1.6e9, 2e9)
  local _, _, with_quicker_setup = measure({ cost = constant(100e3), setup_ns = 50e6 })
  between(#with_quicker_setup, 15, 25)
end

function T.processes_and_samples_are_obeyed()
  local entry = measure({ cost = constant(100e3) }, { processes = 7, samples = 3 })
  lu.assertEquals({ #entry.results, entry.results[21].process, entry.results[21].round }, { 21, 7, 3 })
  assert_warns(measure({ cost = constant(100e3) }, { processes = 2 }), "only 2 processes")
end

function T.a_warning_has_its_code_and_raw_values()
  local entry = measure({ cost = constant(100e3) }, { processes = 2 })
  lu.assertEquals(
    entry.warning_codes,
    { { code = "few_processes", values = { processes = 2, processes_given = true } } }
  )
end

function T.LONG_a_cost_on_every_nth_call_is_read_at_its_true_average()
  for _, row in ipairs({
    { 100e3, 7, 300e3 },
    { 100e3, 200, 2e6 },
    { 10e3, 200, 2e6 },
    { 100e3, 1000, 20e6 },
    { 100e3, 2000, 30e6 },
    { 3e3, 5000, 4e6 },
  }) do
    local cost_ns, nth, spike_ns = table.unpack(row)
    for _, offset in ipairs({ 0, nth // 3, nth - 1 }) do
      local uniform = random.new(nth + offset)
      local entry, host = measure({
        cost = function(call)
          local noise_ns = uniform() < cost_ns / 30e6 and uniform() * 1e6 or 0
          local is_nth = (call + offset) % nth == 0
          return cost_ns + noise_ns + (is_nth and spike_ns or 0)
        end,
      })
      assert_reads(entry, cost_ns * (1 + 0.5 / 30) + spike_ns / nth, 0.015, nth .. "+" .. offset)
      between(host.time_ns, 1.5e9, 3e9, nth)
    end
  end
end

function T.a_stall_of_the_machine_is_not_taken_for_a_cost_of_the_code()
  local entry, _, processes = measure({
    cost = function(call, process)
      local stalls = process.number == 1 and call % 1100 == 0
      return 100e3 + (stalls and 9e6 or 0)
    end,
  })
  lu.assertTrue(#processes > 100)
  lu.assertEquals(entry.warnings, {})
end

function T.a_cost_that_came_only_once_is_reported()
  assert_warns(
    measure({
      cost = function(call)
        return call == 1500 and 20e6 or 100e3
      end,
    }),
    "near call 1500"
  )
end

function T.workers_cover_the_cycle_of_a_collector_that_makes_no_spike()
  local entry = measure({
    cost = function(call)
      return call % 1000 >= 700 and 120e3 or 100e3
    end,
    heap = function(call)
      return 1e7 + 1e4 * math.min(call % 1000, (1000 - call % 1000) * 7 / 3)
    end,
  })
  assert_reads(entry, 106e3, 0.005)
end

function T.a_heap_that_only_grows_is_reported()
  local entry, host = measure({
    cost = constant(100e3),
    heap = function(call)
      return call * 1e4
    end,
  })
  assert_warns(entry, "the heap kept growing")
  between(host.time_ns, 2e9, 3e9)
end

function T.a_cost_that_rises_only_in_the_pilot_is_reported()
  local entry = measure({
    cost = function(call)
      return 20e3 + math.max(call - 500, 0) * 500
    end,
  })
  assert_warns(entry, "in a long-lived process but 20")
end

function T.preemption_is_left_out_and_reported()
  local entry = measure({ cost = constant(100e3), preempted = constant(1000000) }, { time = 0.3 })
  assert_reads(entry, 100e3, 1e-9)
  assert_warns(entry, "other work had the CPU")
end

function T.the_time_of_a_server_is_charged_in_the_processes_that_share_its_cpu()
  local function shares_cpu(process)
    return process.number % 3 == 0
  end
  -- A call waits for the server's 4 ms on another CPU, or is preempted for them on its own.
  local entry = measure({
    cost = function(_, process)
      return shares_cpu(process) and 4e6 or 8e6
    end,
    preempted = function(process)
      return shares_cpu(process) and 4e6 or 0
    end,
    hands_over = shares_cpu,
  }, { processes = 9, samples = 5 })
  assert_reads(entry, 8e6, 1e-9)
end

function T.the_time_of_a_server_is_charged_even_if_each_process_makes_few_calls()
  local model = { cost = constant(4e6), preempted = constant(4e6), hands_over = constant(true) }
  assert_reads(measure(model, { processes = 9, samples = 2 }), 8e6, 1e-9)
end

function T.a_cost_that_a_timer_causes_is_read_although_it_comes_at_other_calls_in_each_process()
  local function cost(call, process)
    return 100e3 + (call % (1000 + process.number % 5 * 10) == 0 and 20e6 or 0)
  end
  assert_reads(measure({ cost = cost }), 119.6e3, 0.03)
end

function T.a_body_too_fast_to_resolve_is_reported_as_that()
  local entry = measure({ cost = constant(16) }, { time = 0.002, warmup = 0.0001 })
  lu.assertTrue(entry.unresolved)
  assert_warns(entry, "too fast to resolve")
  lu.assertNil(measure({ cost = constant(30) }, { time = 0.002, warmup = 0.0001 }).unresolved)
end

function T.a_body_slower_than_the_budget_is_reported_as_that()
  local entry, host = measure({ cost = constant(5e9) }, { usual_events = true, time = 2 })
  lu.assertEquals(entry.summary.runtime, { value = 5e9, unit = "ns" })
  assert_warns(entry, "slower than the whole budget")
  lu.assertStrContains(entry.missing["lua.instructions"], "name it with -e")
  between(host.time_ns, 10e9, 10.1e9)
end

local function processes_of(entry)
  return #summary.series(entry, "runtime").ids
end

function T.slow_rivals_get_ten_processes_and_their_allocations()
  local model = { cost = constant(160e6), slowdown = 10 }
  local entries, host = simulation.measure({ model, model }, { usual_events = true })
  for _, entry in ipairs(entries) do
    lu.assertEquals({ processes_of(entry), entry.warnings }, { 10, {} })
    lu.assertTrue(entry.summary["lua.bytes"].exact)
    lu.assertStrContains(entry.missing["lua.instructions"], "name it with -e")
  end
  between(host.time_ns, 4e9, 7e9)
end

function T.slower_calls_get_fewer_processes_within_a_minute()
  for cost_ns, processes in pairs({ [1.2e9] = 8, [5e9] = 5, [14e9] = 4, [30e9] = 1 }) do
    local entry, host = measure({ cost = constant(cost_ns) }, { usual_events = true })
    lu.assertEquals(processes_of(entry), processes, cost_ns)
    lu.assertEquals(entry.summary["lua.bytes"] ~= nil, cost_ns < 10e9, cost_ns)
    between(host.time_ns, 0, 61e9 + cost_ns, cost_ns)
  end
end

function T.a_slow_case_is_warned_of_only_if_it_meets_the_limit()
  lu.assertEquals(measure({ cost = constant(5e9) }).warnings, {})
  assert_warns(measure({ cost = constant(30e9) }), "only 1 process fitted in the limit of 60")
end

function T.a_slow_case_keeps_to_a_time_that_the_user_set()
  local model = { cost = constant(600e6) }
  for _, options in ipairs({ { time = 2 }, { project = { time = 2 } }, { max_time = 2 } }) do
    between(processes_of(measure(model, options)), 2, 3)
  end
end

function T.allocations_are_counted_in_one_process_if_five_take_too_long()
  local entry = measure({ cost = constant(300e6) }, { usual_events = true, time = 1 })
  lu.assertEquals({ #entry.counts, entry.summary["lua.bytes"] }, { 1, { value = 0, unit = "bytes" } })
end

function T.a_first_call_slower_than_the_budget_is_only_warm_up()
  local entry = measure({
    cost = function(call)
      return call == 1 and 3e9 or 1e6
    end,
  })
  assert_reads(entry, 1e6, 1e-9)
  lu.assertNotStrContains(table.concat(entry.warnings), "budget")
end

function T.vm_counts_come_from_five_processes_and_do_not_slow_the_timing()
  local model = { cost = constant(100e3), slowdown = 10, instructions = constant(42) }
  local entry = measure(model, { events = "lua.instructions", processes = 2 })
  assert_reads(entry, 100e3, 1e-9)
  lu.assertEquals(
    entry.summary["lua.instructions"],
    { value = 42, low = 42, high = 42, unit = "count", exact = true }
  )
  lu.assertEquals({ #entry.counts, entry.counts[6].iterations }, { 5 + 1, entry.lifetime_calls })
  function model.instructions(call)
    return call % 3 == 0 and 45 or 42
  end
  lu.assertNil(measure(model, { events = "lua.instructions" }).summary["lua.instructions"].exact)
end

function T.a_count_that_was_not_taken_over_a_whole_life_is_not_exact()
  local model = { cost = constant(100e3), slowdown = 10, instructions = constant(42) }
  local estimates = measure(model, { usual_events = true }).summary
  lu.assertEquals(estimates["lua.instructions"], { value = 42, low = 42, high = 42, unit = "count" })
  lu.assertTrue(estimates["lua.bytes"].exact)
end

function T.LONG_a_rare_count_that_the_first_passes_met_by_chance_is_gated_at_its_true_mean()
  for nth = 400, 1000, 100 do
    local function rare(call)
      return call % nth == 0 and 10 + nth // 10 or 10
    end
    local gate, experiment = simulation.gate(
      { cost = constant(4e3), instructions = constant(10) },
      { cost = constant(4e3), instructions = rare },
      { time = 0.2, warmup = 0.001, fail_over = { ["lua.instructions"] = 0 } }
    )
    lu.assertEquals(gate.findings[1].outcome, "regression", nth)
    between(experiment.pairs[1].head.summary["lua.instructions"].value, 10.08, 10.12, nth)
  end
end

function T.rivals_take_short_turns_in_random_order_on_one_cpu_with_one_ballast()
  local entries, host = simulation.measure({ { cost = constant(100e3) }, { cost = constant(105e3) } })
  local ballasts = {}
  for number, process in ipairs(host.log["1"]) do
    local rival = host.log["2"][number]
    lu.assertEquals(
      { process.orders.ballast, process.orders.pin },
      { rival.orders.ballast, rival.orders.pin }
    )
    lu.assertEquals(process.orders.pin, number > 1 and 0 or nil)
    ballasts[process.orders.ballast] = true
  end
  local one_ballast = next(ballasts)
  lu.assertNotNil(next(ballasts, one_ballast), "the ballast never changed")
  local repeated_turns = { ["1"] = 0, ["2"] = 0 }
  for i, turn in ipairs(host.turns) do
    lu.assertTrue(turn.ns <= 1e6)
    if turn.process > 1 and host.turns[i - 1].target == turn.target then
      repeated_turns[turn.target] = repeated_turns[turn.target] + 1
    end
  end
  between(repeated_turns["1"] / repeated_turns["2"], 0.7, 1.4)
  lu.assertAlmostEquals(verdict.compare(entries[1], entries[2])[1].ratio, 1.05, 1e-9)
end

function T.a_machine_that_drifts_does_not_fool_a_comparison()
  local function drifting(cost_ns)
    return {
      cost = function(_, _, time_ns)
        return cost_ns * (1.5 + math.sin(time_ns / 70e6) / 2 + time_ns / 4e9)
      end,
    }
  end
  local entries = simulation.measure({ drifting(100e3), drifting(101e3) })
  local judged = verdict.compare(entries[1], entries[2])[1]
  lu.assertTrue(judged.verdict == "slower" and judged.low < 1.01 and judged.high > 1.01)
end

function T.a_periodic_cost_on_one_side_is_found_at_its_true_size()
  for _, nth in ipairs({ 10, 200, 1500 }) do
    local function periodic(call)
      return 100e3 + (call % nth == 0 and nth * 5e3 or 0)
    end
    local entries = simulation.measure({ { cost = constant(100e3) }, { cost = periodic } }, { time = 4 })
    local judged = verdict.compare(entries[1], entries[2])[1]
    lu.assertEquals(judged.verdict, "slower", nth)
    lu.assertAlmostEquals(judged.ratio, 1.05, 0.002)
  end
end

function T.threaded_code_is_not_pinned()
  local entry, _, processes = measure({ cost = constant(100e3), threaded = true }, { time = 0.1 })
  lu.assertNil(processes[2].orders.pin)
  assert_warns(entry, "other threads")
end

function T.rivals_are_still_measured_when_one_fails()
  local models =
    { { cost = constant(1e5) }, { cost = constant(1e5), fails_in = 3 }, { cost = constant(2e5) } }
  local entries = simulation.measure(models, { time = 0.2 })
  lu.assertEquals({ entries[2].error, entries[2].results }, { "spec.lua:1: broken", {} })
  lu.assertEquals(verdict.compare(entries[1], entries[3])[1].ratio, 2)
end

return T
