-- Percentiles of single calls, on a simulated machine.
local lu = require "luaunit"
local simulation = require "spec.support.simulation"
local single_calls = require "luaperf.measure.single_calls"

local T = {}

local function measure(cost, given)
  given.percentiles = true
  local entries, host = simulation.measure({ { cost = cost } }, given)
  return entries[1], host
end

function T.a_percentile_is_the_time_that_its_share_of_the_calls_stayed_within()
  local times = {}
  for i = 1, 200 do
    times[i] = 30 + (i * 7) % 200 + 1
  end
  lu.assertEquals(single_calls.percentiles(times, 30), { p50 = 100, p90 = 180, p99 = 198, max = 200 })
  lu.assertEquals(single_calls.percentiles({ 5, 1, 9 }, 0), { p50 = 5, max = 9 })
end

function T.known_pauses_are_read_back_without_the_cost_of_the_clock()
  local entry = measure(function(call)
    if call % 500 == 0 then
      return 5e6
    end
    return call % 20 == 0 and 300e3 or 20e3
  end, { time = 0.5 })
  local found = {}
  for i, name in ipairs({ "p50", "p90", "p99", "max" }) do
    found[i] = entry.summary[name].value
  end
  lu.assertEquals(found, { 20e3, 20e3, 300e3, 5e6 })
end

function T.too_few_calls_are_said_and_the_remedy_works()
  local entry = measure(simulation.constant(10e6), { time = 4 })
  lu.assertEquals({ entry.summary.p90.value, entry.summary.p99 }, { 10e6, nil })
  local seconds = entry.missing.p99:match("^too few calls: .* raise %-%-time to ([%d.]+) s ")
  lu.assertEquals(measure(simulation.constant(10e6), { time = tonumber(seconds) }).summary.p99.value, 10e6)

  entry = measure(simulation.constant(2e9), { time = 1 })
  lu.assertStrContains(entry.missing.p50, "too few calls")
  lu.assertStrContains(entry.missing.max, "too few calls")
end

function T.a_frame_of_a_game_gets_every_percentile_by_default()
  lu.assertEquals(measure(simulation.constant(16e6), {}).summary.p99.value, 16e6)
end

function T.a_call_that_is_too_short_for_the_clock_keeps_only_its_pauses()
  local entry = measure(function(call)
    return call % 1000 == 0 and 200e3 or 60
  end, { time = 0.05 })
  lu.assertStrContains(entry.missing.p50, "too short for the clock")
  lu.assertEquals({ entry.summary.p50, entry.summary.p99, entry.summary.max.value }, { nil, nil, 200e3 })
end

function T.a_pause_that_is_rarer_than_the_calls_that_were_timed_leaves_no_maximum()
  local facts = { calls = 100000, period = 300000, clock_ns = 30, time_for_one_call_ns = 1 }
  local missing =
    single_calls.missing_percentiles(facts, { p50 = { 500 }, p90 = { 500 }, p99 = { 500 }, max = { 900 } })
  lu.assertStrContains(missing.max, "a cost comes only once in more than 100,000")
  lu.assertNil(missing.p99)
end

function T.a_default_run_gives_no_order_for_them()
  local _, host = simulation.measure(
    { { cost = simulation.constant(20e3) } },
    { time = 0.1, usual_events = true }
  )
  for _, process in ipairs(host.log["1"]) do
    lu.assertNil(process.orders.time_calls or process.orders.find_peaks or process.orders.set_collector)
  end
end

return T
