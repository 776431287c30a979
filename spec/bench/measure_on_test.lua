-- How much more an undecided case is measured.
local lu = require "luaunit"
local measure_on = require "luaperf.bench.measure_on"
local settings_of = require "luaperf.bench.suite.settings"

local T = {}

local function next_round(options, effort)
  return measure_on.next_round(settings_of.resolve({}, options), effort)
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
  local effort = { spent_ns = 0.6e9, timed_ns = 0.6e9, processes = 1, slow = true }
  lu.assertEquals(next_round({ time = 0.3 }, effort).processes, 4)
  lu.assertEquals(next_round({ time = 0.3, max_time = 2 }, effort).processes, 2)
  lu.assertNil(next_round({ time = 0.3, max_time = 1.5 }, effort))
  lu.assertNil(next_round({ time = 0.3, processes = 1 }, effort))
  lu.assertNil(next_round({ time = 0.3 }, { spent_ns = 3e9, timed_ns = 3e9, processes = 5, slow = true }))
end

return T
