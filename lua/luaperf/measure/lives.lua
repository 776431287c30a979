--- Follows the cost of a call through the life of one process of each contender. It runs in the tool.
---
--- The workers that are timed live for milliseconds. A life is far longer, so it meets the costs that come
--- rarely, and those that grow with the number of calls. The pilot is each contender's first life.
local metrics = require "luaperf.results.metrics"
local plans = require "luaperf.measure.plan"
local random = require "luaperf.util.random"
local rows = require "luaperf.measure.rows"
local settings_of = require "luaperf.suite.settings"

local M = {}

--- A life is divided into this many consecutive parts, so it needs as many batches.
local PARTS = 16

--- A cost that comes at random in one call of 1,500 is missed by 1 in 200 lives of this many calls.
M.USUAL_CALLS = 8000

--- A usual life has fewer calls if they would take more than this share of the case's time, for one contender.
local USUAL_SHARE = 0.6

--- The workers take turns of about this length.
local TURN_NS = 2e6

--- A life ends early once its calls have taken this many times as long as expected. Otherwise a cost that grows would
--- make it last for minutes.
local MAX_OVERRUN = 3

--- What a judge is shown of one life. One that is too short to divide has only its calls.
---@class luaperf.Life
---@field calls integer
---@field mean_ns number? The average time of a call.
---@field parts_ns number[]? The same in each consecutive part.

--- Returns the number of calls in a life of the usual length, or nil if the calls are too slow for one.
---@param measurements luaperf.Measurement[]
---@param settings luaperf.Settings
---@return integer?
function M.usual_calls(measurements, settings)
  local _, slowest_ns = plans.cost_range(measurements)
  local calls = math.min(math.floor(USUAL_SHARE * settings.time_ns / slowest_ns), M.USUAL_CALLS)
  return calls >= PARTS and calls or nil
end

--- Returns what the calls of a life of each contender should take together.
---@param measurements luaperf.Measurement[]
---@param calls integer
---@return number
function M.expected_ns(measurements, calls)
  local total_ns = 0
  for _, measurement in ipairs(measurements) do
    total_ns = total_ns + calls * measurement.cost_ns
  end
  return total_ns
end

--- Runs one life of each contender. They take turns, and make the same calls.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[]
---@param start_team fun(): luaperf.Team
---@param calls integer
---@return luaperf.Batch[][] batches By contender.
function M.run(job, measurements, start_team, calls)
  local team <close> = start_team()
  local batches = {}
  for i, measurement in ipairs(measurements) do
    team:call(i, "select_events", settings_of.lifelong_events(job.settings, measurement.contender))
    batches[i] = {}
  end

  local _, slowest_ns = plans.cost_range(measurements)
  local turn_calls = math.max(math.min(math.floor(team:order_ns(TURN_NS) / slowest_ns), calls // PARTS), 1)
  local limit_ns = MAX_OVERRUN * M.expected_ns(measurements, calls)
  local busy_ns = 0
  local _ <close> = team:join_cpu()
  for round = 1, math.max(math.ceil(calls / turn_calls), PARTS) do
    for _, i in ipairs(random.order(#measurements, job.host.random)) do
      batches[i][round] = team:batch(i, turn_calls)
      busy_ns = busy_ns + batches[i][round].busy_ns
    end
    if round >= PARTS and busy_ns > limit_ns then
      break
    end
  end
  team:finish()
  return batches
end

--- Returns one of some equal stretches of a life's batches.
---@param batches luaperf.Batch[]
---@param nth integer
---@param count integer
---@return luaperf.Batch[]
local function part_of(batches, nth, count)
  return table.move(batches, (nth - 1) * #batches // count + 1, nth * #batches // count, 1, {})
end

--- Returns the figure `late-call` of a life, which is the time of a call in its last quarter.
---@param measurements luaperf.Measurement[]
---@param batches luaperf.Batch[][] As M.run returns them.
---@return luaperf.TeamSamples
function M.late_calls(measurements, batches)
  local samples = {}
  for i, measurement in ipairs(measurements) do
    samples[i] = rows.time_samples(measurement, part_of(batches[i], 4, 4), metrics.LATE_CALL)
  end
  return samples
end

--- Returns what a judge is shown of each life of a contender.
---@param measurement luaperf.Measurement
---@param phase integer A contender without phases counts as having one.
---@return luaperf.Life[]
function M.of_phase(measurement, phase)
  local lives = {}
  for nth, batches in ipairs(measurement.lives) do
    lives[nth] = { calls = rows.total(batches, "calls") }
    if #batches >= PARTS then
      lives[nth].mean_ns = rows.call_times(measurement, batches)[phase]
      lives[nth].parts_ns = {}
      for part = 1, PARTS do
        lives[nth].parts_ns[part] = rows.call_times(measurement, part_of(batches, part, PARTS))[phase]
      end
    end
  end
  return lives
end

return M
