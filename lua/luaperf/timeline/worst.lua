--- Picks the slowest frames, and explains each: which zone grew, and what the likely cause was.
---
--- A zone is a named span of time, and a frame is the zone for one turn of a program's main loop. A zone's
--- self time is the time for which it ran and no zone inside it did. A zone grew by as much as its self time
--- in a frame is above its median over the frames.
local causes = require "luaperf.timeline.causes"
local core = require "luaperf.core"
local quantile = require "luaperf.util.quantile"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local waiting = require "luaperf.timeline.waiting"

local M = {}

--- A frame is worth explaining only if it takes more than this many times the median.
local SLOW_RATIO = 1.1

--- `luaperf frames --format json` prints these fields.
---@class luaperf.SlowFrame
---@field number integer
---@field place integer Its index among the frames that the trace has.
---@field at_ns integer The time from the start of the first frame to the start of this one.
---@field duration_ns integer
---@field zone string The name of the zone whose self time grew most.
---@field zone_ns number That zone's self time in this frame.
---@field zone_usual_ns number? That zone's median self time. It is nil if only slow frames were kept.
---@field cause luaperf.Cause
---@field evidence string
---@field id string? The id of an async span.
---@field running_ns integer? This and the next two are for a frame that shares its thread with others.
---@field suspended_ns integer?
---@field unattributed_ns integer?

--- Returns a function that gives a zone's median self time in some frames, or nil if there are no frames.
--- It computes each median on first use, because each takes a pass over all the frames.
---@param frames luaperf.Frame[]
---@return fun(name: string): number?
local function median_self_times(frames)
  local medians = {}
  return function(name)
    if #frames > 0 and not medians[name] then
      local values = {}
      for i, frame in ipairs(frames) do
        values[i] = frame.self_ns[name] or 0
      end
      medians[name] = quantile.median(values)
    end
    return medians[name]
  end
end

--- Returns the name of the zone whose self time in a frame is furthest above its median.
---@param frame luaperf.Frame
---@param median_self_ns fun(name: string): number?
---@return string
local function zone_that_grew(frame, median_self_ns)
  local self_ns = frame.self_ns
  local names = text.keys(self_ns)
  table.sort(names, function(a, b)
    if self_ns[a] ~= self_ns[b] then
      return self_ns[a] > self_ns[b]
    end
    return core.precedes(a, b)
  end)

  local best_name = ""
  local best_growth_ns = -math.huge
  for _, name in ipairs(names) do
    -- A zone cannot grow by more than its self time, so none of the remaining zones can be the one.
    if self_ns[name] <= best_growth_ns then
      break
    end
    local growth_ns = self_ns[name] - (median_self_ns(name) or 0)
    if growth_ns > best_growth_ns then
      best_name = name
      best_growth_ns = growth_ns
    end
  end
  return best_name
end

--- Returns whether the rest of a frame, apart from one zone, grew in proportion at least half as much as
--- the whole frame did. The rest must usually be over a quarter of the frame for that to mean anything.
---@param frame luaperf.Frame
---@param usual_ns number
---@param zone_ns number
---@param zone_usual_ns number?
---@return boolean
local function rest_grew_too(frame, usual_ns, zone_ns, zone_usual_ns)
  if not zone_usual_ns then
    return false
  end
  local usual_rest_ns = usual_ns - zone_usual_ns
  local rest_growth = (frame.duration_ns - zone_ns) / usual_rest_ns - 1
  local frame_growth = frame.duration_ns / usual_ns - 1
  return usual_rest_ns > usual_ns / 4 and rest_growth > frame_growth / 2
end

--- Returns whether a frame that shares its thread can still be explained by counters. It must have some,
--- and neither it nor the usual frame may have yielded, or they would include the work of others.
---@param frame luaperf.Frame It must have an attribution.
---@param usual table<string, number>?
---@return boolean
local function has_own_counts(frame, usual)
  local ran_throughout = frame.attribution.running_ns == frame.duration_ns
  local usually_waits = usual ~= nil and usual.waits > 0
  return frame.counts["task-clock"] ~= nil and ran_throughout and not usually_waits
end

--- Returns up to `count` frames that take longer than `threshold_ns`, the slowest first.
---@param frames luaperf.Frame[]
---@param threshold_ns number
---@param count integer
---@return luaperf.Frame[]
local function slowest(frames, threshold_ns, count)
  local sorted = tables.join(frames)
  core.sort_by(sorted, "-duration_ns")
  local slow = {}
  for _, frame in ipairs(sorted) do
    if #slow >= count or frame.duration_ns <= threshold_ns then
      break
    end
    table.insert(slow, frame)
  end
  return slow
end

--- Explains the slowest frames, and returns the slowest first.
---@param frames luaperf.Frame[] The frames to choose from, in the order of time.
---@param ordinary luaperf.Frame[] The frames to compare them with. It is empty if only slow ones were kept.
---@param usual_ns number The duration of an ordinary frame.
---@param count integer The most frames to explain.
---@return luaperf.SlowFrame[]
function M.explain(frames, ordinary, usual_ns, count)
  local threshold_ns = #ordinary > 0 and usual_ns * SLOW_RATIO or usual_ns
  local slow_frames = slowest(frames, threshold_ns, count)
  if #slow_frames == 0 then
    return {}
  end

  local baseline = causes.baseline(ordinary, usual_ns)
  local median_self_ns = median_self_times(ordinary)
  local usual_attribution = waiting.usual(ordinary)
  local explained = {}
  for i, frame in ipairs(slow_frames) do
    local zone = zone_that_grew(frame, median_self_ns)
    local zone_ns = frame.self_ns[zone]
    local zone_usual_ns = median_self_ns(zone)
    local times = frame.attribution
    local cause, evidence
    if times and not has_own_counts(frame, usual_attribution) then
      cause, evidence = waiting.infer(frame, usual_attribution)
    else
      local all_zones_grew = rest_grew_too(frame, usual_ns, zone_ns, zone_usual_ns)
      cause, evidence = causes.infer(frame, baseline, all_zones_grew)
    end
    explained[i] = {
      number = frame.number,
      place = frame.index,
      at_ns = frame.start_ns - frames[1].start_ns,
      duration_ns = frame.duration_ns,
      zone = zone,
      zone_ns = zone_ns,
      zone_usual_ns = zone_usual_ns,
      cause = cause,
      evidence = evidence,
      id = frame.id,
      running_ns = times and times.running_ns,
      suspended_ns = times and times.suspended_ns,
      unattributed_ns = times and times.unattributed_ns,
    }
  end
  return explained
end

--- Explains the slowest of the frames that a tracer with a budget kept. It kept no ordinary frame.
--- One may have taken anything up to the budget, so this assumes half of it.
---@param frames luaperf.Frame[]
---@param budget_ns number
---@param count integer
---@return luaperf.SlowFrame[]
function M.explain_over_budget(frames, budget_ns, count)
  return M.explain(frames, {}, budget_ns / 2, count)
end

return M
