--- Decides how many calls are timed singly, and reduces their times to percentiles. Pure.
---
--- Each process gives percentiles of its own, so that they get an interval as other figures do.
local number = require "luaperf.util.number"
local plans = require "luaperf.measure.plan"

local M = {}

--- Each figure, with the share of the calls that take no longer, and the calls in a process that it needs.
local FIGURES = {
  { name = "p50", percent = 50, min_calls = 3 },
  { name = "p90", percent = 90, min_calls = 10 },
  { name = "p99", percent = 99, min_calls = 100 },
  { name = "max", percent = 100, min_calls = 3 },
}

local CALLS_FOR_ANY = 3
local CALLS_FOR_ALL = 100

--- Once each process has this many calls, more processes narrow the intervals more than more calls do.
local ENOUGH_CALLS = 1000
local MAX_PROCESSES = 20

--- The most calls that one process times.
M.MAX_CALLS = 100000

--- The calls take this share of the case's time.
M.TIME_SHARE = 0.25

--- The setups of any processes beyond the fewest take no more than this share of the case's time.
local SETUP_SHARE = 0.25

--- About what the system calls around a single call take.
M.OVERHEAD_NS = 2e3

--- A time is shown only if it is at least this multiple of what a reading of the clock takes.
local MIN_CLOCK_READINGS = 5

--- The shortest time that is ever shown. It also holds where a coarse clock makes a reading seem to take none.
local MIN_TIME_NS = 100

--- Returns the number of processes, and the calls that each times of every contender. Rivals get the same
--- number, because a maximum grows with it.
---@param round_ns number What one call of every contender takes, with M.OVERHEAD_NS for each.
---@param setup_ns number What the setups of one team take.
---@param settings luaperf.Settings
---@return integer processes
---@return integer calls It is 0 if there is time for too few to give any figure.
function M.plan(round_ns, setup_ns, settings)
  local all_calls = M.TIME_SHARE * settings.time_ns / round_ns
  local useful = math.min(all_calls / ENOUGH_CALLS, SETUP_SHARE * settings.time_ns / math.max(setup_ns, 1))
  local processes = settings.processes
    or math.floor(math.max(math.min(useful, MAX_PROCESSES), plans.MIN_PROCESSES))
  local calls = math.floor(math.min(all_calls / processes, M.MAX_CALLS))
  -- Unless the user set the time, it is overrun for the figures that are then within reach.
  local affordable = (settings.time_given and 0.5e9 or plans.SLOW_CASE_NS) / round_ns / processes
  for _, figure in ipairs(FIGURES) do
    if figure.min_calls <= affordable then
      calls = math.max(calls, figure.min_calls)
    end
  end
  return processes, calls >= CALLS_FOR_ANY and calls or 0
end

--- Returns the figures for which one process has enough calls. A percentile is the least of the times that
--- at least that share of the calls stayed within.
---@param times_ns number[] They are sorted in place.
---@param clock_ns number What a reading of the clock added to each.
---@return table<string, number>
function M.of(times_ns, clock_ns)
  table.sort(times_ns)
  local figures = {}
  for _, figure in ipairs(FIGURES) do
    if #times_ns >= figure.min_calls then
      local rank = (figure.percent * #times_ns + 99) // 100
      figures[figure.name] = math.max(times_ns[rank] - clock_ns, 0)
    end
  end
  return figures
end

--- What is known of how a contender's calls were timed.
---@class luaperf.PercentileFacts
---@field calls integer The calls that each process timed.
---@field period integer The cost of the calls repeats after this many.
---@field clock_ns number What a reading of the clock takes.
---@field time_for_one_call_ns number The `time` that would give each process one call.

--- Returns why each figure that cannot be shown cannot, with a remedy.
---@param facts luaperf.PercentileFacts
---@param means table<string, number> The mean of each figure over the processes, if they gave it.
---@return table<string, string>
function M.missing(facts, means)
  local shortest_ns = math.max(MIN_CLOCK_READINGS * facts.clock_ns, MIN_TIME_NS)
  local missing = {}
  for _, figure in ipairs(FIGURES) do
    local mean = means[figure.name]
    if not mean then
      local needed = number.quantity(1.25 * CALLS_FOR_ALL * facts.time_for_one_call_ns, "ns")
      local words = "too few calls: each process had time for %s; raise --time to %s for every percentile"
      missing[figure.name] = words:format(facts.calls > 0 and facts.calls or "hardly any", needed)
    elseif mean < shortest_ns then
      missing[figure.name] = "a single call is too short for the clock; do more work in each call"
    end
  end
  if facts.period > facts.calls and not missing.max then
    local words = "too few calls: a cost comes only once in more than %s of them; do more work in each call"
    missing.max = words:format(number.whole(facts.calls))
  end
  return missing
end

--- Returns the `time` that gives each process one call.
---@param round_ns number As for M.plan.
---@param processes integer
---@return number
function M.time_for_one_call_ns(round_ns, processes)
  return round_ns * processes / M.TIME_SHARE
end

return M
