--- Decides which of the things that a pilot saw are the code's own: its slow start, and its spikes.
---
--- The machine causes slow stretches and spikes too, but not at the same call in one process after another.
--- So a finding that would make every worker much longer is kept only if fresh processes reproduce it.
---
--- The pilot is a contender's first, long-lived worker, which runs in short batches called steps. A slow
--- start is the calls before it reaches its steady speed, and a spike is a step that is slower than its
--- neighbours.
local patterns = require "luaperf.measure.patterns"
local steppers = require "luaperf.measure.pilot.stepper"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"

local M = {}

--- A finding must be reproduced if it makes each worker longer by more than this share of the case's time.
local COSTLY_SHARE = 0.004

--- The number of fresh processes that must reproduce it. For a large spike, the first is enough.
local REPRODUCTIONS = 2

---@class luaperf.OwnCosts
---@field slow_calls integer The length of the slow start.
---@field groups luaperf.SpikeGroup[] The spikes that are taken to be the code's own.
---@field unconfirmed luaperf.SpikeGroup[] The spikes that too few processes have reproduced.

--- What stays the same while one pilot's findings are checked.
---@class luaperf.CostCheck
---@field job luaperf.Job
---@field pilot luaperf.PilotSteps
---@field steady_ns number The cost of a call after the warm-up.
---@field costly_calls number A finding that takes more calls than this must be reproduced.

--- Returns the findings before any is reproduced. A group of spikes that is cheap to allow for is accepted if
--- it is regular, and dropped if it is not. A costly one is left unconfirmed.
---@param check luaperf.CostCheck
---@return luaperf.OwnCosts
local function from_pilot_alone(check)
  local pilot = check.pilot
  local groups = {}
  local unconfirmed = {}
  for _, group in ipairs(patterns.spike_groups(pilot.steps)) do
    if (group.period or group.first.call) > check.costly_calls then
      table.insert(unconfirmed, group)
    elseif group.period then
      table.insert(groups, group)
    end
  end
  local slow_calls = 0
  if not check.job.settings.always_warm then
    slow_calls = patterns.slow_start(pilot.steps, check.steady_ns, pilot.warmup_steps)
  end
  return { slow_calls = slow_calls, groups = groups, unconfirmed = unconfirmed }
end

--- Returns how many calls a process must make to reach every costly finding, or 0 if there is none.
---@param check luaperf.CostCheck
---@param found luaperf.OwnCosts
---@return number
local function calls_to_reproduce(check, found)
  local calls = 0
  if found.slow_calls > check.costly_calls then
    calls = found.slow_calls
  end
  for _, group in ipairs(found.unconfirmed) do
    -- The margins reach just beyond the tolerances of patterns.is_reproduced.
    local margin = group.is_large and 1.2 or 1.01
    calls = math.max(calls, margin * group.first.call + 3 * check.pilot.step_calls)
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
---@param check luaperf.CostCheck
---@param found luaperf.OwnCosts
---@param is_last boolean No other process will follow, so what this one reproduces is confirmed.
---@return luaperf.OwnCosts
---@return number user_ns The time that the benchmark's setup, check and teardown took.
local function reproduce(check, found, is_last)
  local pilot = check.pilot
  local team <close> = teams.new(check.job, { pilot.contender })
  team:start()
  team:call(1, "select_events", {})
  local stepper = steppers.new(team, 1)
  local calls = calls_to_reproduce(check, found)
  repeat
    stepper:step()
  until stepper.calls_so_far >= calls or stepper.elapsed_ns > 2 * pilot.elapsed_ns

  local slow_calls = found.slow_calls
  if slow_calls > check.costly_calls then
    slow_calls = math.min(slow_calls, patterns.slow_start(stepper.steps, check.steady_ns, #stepper.steps))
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
function M.of(job, pilot)
  local steady_ns = patterns.cost(pilot.steps, pilot.warmup_steps + 1)
  local costly_calls = math.max(COSTLY_SHARE * job.settings.time_ns / steady_ns, 1)
  if job.host.single then
    -- There is no other process to ask.
    costly_calls = math.huge
  end
  local check = { job = job, pilot = pilot, steady_ns = steady_ns, costly_calls = costly_calls }
  local found = from_pilot_alone(check)
  local total_user_ns = 0
  for attempt = 1, REPRODUCTIONS do
    if calls_to_reproduce(check, found) > 0 then
      local user_ns
      found, user_ns = reproduce(check, found, attempt == REPRODUCTIONS)
      total_user_ns = total_user_ns + user_ns
    end
  end
  return found, total_user_ns
end

return M
