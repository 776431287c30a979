--- Judges which of a measurement's counts can be shown, and says why the others cannot.
---
--- An event is something that can be counted. One with a `source` is counted by the Lua VM. A measurement is
--- all that was measured of one contender (sampling.lua), and an estimate is one metric's figure for a call.
local check = require "luaperf.agent.check"
local reading = require "luaperf.counters.reading"
local rows = require "luaperf.measure.rows"
local tables = require "luaperf.util.tables"

local M = {}

local PEAK_IS_UPPER_BOUND = "at most that: the command used no more memory than the process that started it"
local BELOW_OVERHEAD = "it is smaller than what reading the counters adds; do more work in each call"
local NO_COLLECTION = "too little was allocated for a collection to come while counting; see lua.bytes"
local NOT_FINITE = "the benchmark gave a value that is not a finite number; look for a division by zero"
local NO_VM = "a command has no Lua VM that luaperf can count"

---@type luaperf.Event[]
local COMMAND_EVENTS = {
  { name = "peak-memory", unit = "bytes", encodings = {} },
  { name = "task-clock", unit = "ns", encodings = {} },
}

--- Returns the events that an entry reports. A command always has its memory and CPU time, and never the
--- events of the Lua VM.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@return luaperf.Event[]
function M.reported_events(measurement, settings)
  if not measurement.pilot.pattern.is_command then
    return settings.events
  end
  local events = tables.join(COMMAND_EVENTS)
  for _, event in ipairs(settings.events) do
    if not event.source then
      table.insert(events, event)
    end
  end
  return events
end

--- Returns what the stages of the measuring said about each event.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@return table<string, string> missing
---@return table<string, string> notes
local function remarks(measurement, settings)
  local missing = tables.merge(measurement.pilot.missing, measurement.skipped)
  local notes = tables.merge(measurement.pilot.notes)
  if measurement.pilot.pattern.is_command and settings.events_named then
    for _, event in ipairs(settings.events) do
      if event.source then
        missing[event.name] = NO_VM
      end
    end
  end
  for _, timed in ipairs(measurement.timed) do
    for _, batch in ipairs(timed.batches) do
      if batch.peak_is_upper_bound then
        notes["peak-memory"] = PEAK_IS_UPPER_BOUND
      end
    end
    if timed.perf then
      missing = tables.merge(missing, timed.perf.missing)
      notes = tables.merge(notes, timed.perf.notes)
    end
  end
  return missing, notes
end

--- Returns the share of the timed batches' time in which an event was counted.
---@param measurement luaperf.Measurement
---@param name string
---@return number
local function coverage_of(measurement, name)
  local covered_ns = 0
  local wall_ns = 0
  for _, timed in ipairs(measurement.timed) do
    local perf_share = timed.perf and timed.perf.coverage[name]
    for _, batch in ipairs(timed.batches) do
      covered_ns = covered_ns + batch.wall_ns * (perf_share or batch.coverage[name] or 1)
      wall_ns = wall_ns + batch.wall_ns
    end
  end
  return wall_ns > 0 and covered_ns / wall_ns or 1
end

--- Returns what reading the counters added to an event's count for one call.
---@param measurement luaperf.Measurement
---@param name string
---@return number
local function overhead_of(measurement, name)
  local batches = 0
  for _, timed in ipairs(measurement.timed) do
    batches = batches + #timed.batches
  end
  local windows = rows.windows(measurement.contender, measurement.calls, batches)
  return (measurement.pilot.calibration.window[name] or 0) * windows / measurement.calls
end

---@param events luaperf.Event[]
---@param estimates table<string, luaperf.Estimate>
---@return boolean
local function allocates(events, estimates)
  for _, event in ipairs(events) do
    local estimate = estimates[event.name]
    local is_allocation = event.source == "lua.bytes" or event.source == "lua.allocations"
    if is_allocation and estimate and estimate.value > 0 then
      return true
    end
  end
  return false
end

--- Returns whether some value of a metric was NaN or infinite, or so large that the sums overflowed.
---@param estimate luaperf.Estimate
---@return boolean
local function is_senseless(estimate)
  local is_finite = check.is_finite
  return not (is_finite(estimate.value) and is_finite(estimate.low or 0) and is_finite(estimate.high or 0))
end

---@class luaperf.CountQuality
---@field withheld string[] The events and metrics that have no figure, or one that would mislead.
---@field missing table<string, string> For each event that is not shown, the reason.
---@field notes table<string, string> For each event whose count has a limit, that limit.
---@field coverage table<string, number>? For each event that was counted only part of the time, that share.

--- Returns which figures must be left out of an entry, and the reasons and notes to show for its events.
---@param measurement luaperf.Measurement
---@param settings luaperf.Settings
---@param estimates table<string, luaperf.Estimate> From all the rows.
---@return luaperf.CountQuality
function M.judge(measurement, settings, estimates)
  local events = M.reported_events(measurement, settings)
  local missing, notes = remarks(measurement, settings)
  local withheld = {}
  local coverage = {}
  for _, event in ipairs(events) do
    local name = event.name
    local estimate = estimates[name]
    local reason
    if not estimate then
      reason = reading.lost(event)
    elseif estimate.value < overhead_of(measurement, name) then
      reason = BELOW_OVERHEAD
    elseif event.source == "lua.collections" and estimate.value == 0 and allocates(events, estimates) then
      reason = NO_COLLECTION
    end
    if reason then
      table.insert(withheld, name)
      -- A reason from an earlier stage is closer to the cause.
      missing[name] = missing[name] or reason
      notes[name] = nil
    else
      missing[name] = nil
      local share = coverage_of(measurement, name)
      if share < 1 then
        coverage[name] = share
      end
    end
  end
  -- The other values of such a metric are withheld too, because their mean would not be that of all calls.
  for name, estimate in pairs(estimates) do
    if is_senseless(estimate) then
      table.insert(withheld, name)
      missing[name] = NOT_FINITE
    end
  end
  return { withheld = withheld, missing = missing, notes = notes, coverage = next(coverage) and coverage }
end

return M
