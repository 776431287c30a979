--- Decides how much more to measure a case that a gate could not decide. Pure.
local plans = require "luaperf.bench.measure.plan"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

--- A round that is shorter than this share of the case's `time` is not worth its pilot.
local SHORTEST_ROUND_SHARE = 0.25

--- What has been measured of one target on both sides, in all rounds so far.
---@class luaperf.Effort
---@field spent_ns number The part of `max_time` that is used up.
---@field timed_ns number The time of the timed calls.
---@field processes integer The number of processes on each side.
---@field slow boolean The calls are so slow that the first round had fewer processes than usual.

--- Returns how many processes the next round of a slow case gets.
---@param settings luaperf.Settings
---@param effort luaperf.Effort
---@param round_ns number
---@return integer
local function processes_for_slow_case(settings, effort, round_ns)
  local process_ns = effort.timed_ns / effort.processes
  local wanted = math.max(plans.MIN_PROCESSES - effort.processes, math.floor(round_ns / process_ns))
  -- The default `max_time` gives way to the few processes that an interval needs. One that the user set does not.
  if not settings.max_time_given then
    return wanted
  end
  local affordable = math.floor((settings.max_time_ns - effort.spent_ns) / process_ns)
  if effort.processes + affordable < verdict.MIN_PAIRS then
    return 0
  end
  return math.min(wanted, affordable)
end

--- Returns the settings for the next round of measuring, or nil if there is to be none.
--- Each round doubles the data, which keeps the number of looks at it small.
---@param settings luaperf.Settings Of the first round.
---@param effort luaperf.Effort
---@return luaperf.Settings?
function M.next_round(settings, effort)
  if settings.processes and settings.processes < verdict.MIN_PAIRS then
    -- The user asked for too few processes for an interval. The gate says so.
    return nil
  end
  local round_ns = math.min(effort.spent_ns, settings.max_time_ns - effort.spent_ns)
  if effort.slow and not settings.processes then
    local processes = processes_for_slow_case(settings, effort, round_ns)
    if processes < 1 then
      return nil
    end
    return tables.merge(settings, { processes = processes })
  elseif round_ns < SHORTEST_ROUND_SHARE * settings.time_ns then
    return nil
  end
  -- The first round gave a slow case its processes, so this one keeps to its time.
  return tables.merge(settings, { time_ns = round_ns, time_given = true })
end

return M
