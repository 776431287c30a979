--- Summarises a trace: its frame times, its worst frames and their causes, and time by zone. Pure.
local causes = require "luaperf.trace.causes"
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local nesting = require "luaperf.trace.nesting"
local statistics = require "luaperf.results.statistics"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.FrameOptions
---@field frame string? The name of a frame's zone; by default, what the trace says, or "frame".
---@field level integer? Its depth, from 1; by default, any.
---@field budget number? Seconds; frames over it are counted.
---@field worst integer? How many frames to explain; 5.

---@class luaperf.SlowFrame
---@field number integer
---@field at_ns integer Since the first frame began.
---@field duration_ns integer
---@field zone string The one whose self time grew most.
---@field zone_ns number
---@field zone_usual_ns number?
---@field cause luaperf.Cause
---@field evidence string

---@class luaperf.FrameSummary
---@field frame string
---@field frames integer
---@field percentiles_ns table<string, integer>? min, p50, p90, p95, p99 and max.
---@field histogram { from_ns: number, to_ns: number, frames: integer }[]
---@field budget_ns number?
---@field over_budget integer?
---@field worst luaperf.SlowFrame[]
---@field zones { name: string, calls: integer, total_ns: integer, self_ns: integer, max_ns: integer }[]
---@field warnings string[]

local BINS = 10

--- A frame that is not this much slower than the median has nothing to explain.
local NOTABLE = 1.1

---@param threads luaperf.NestedZone[][]
---@return table[] By self time, the most first.
local function totals(threads)
  local list, by_name = {}, {}
  for _, zones in ipairs(threads) do
    for _, zone in ipairs(zones) do
      local total, duration_ns = by_name[zone.name], zone.end_ns - zone.start_ns
      if not total then
        total = { name = zone.name, calls = 0, total_ns = 0, self_ns = 0, max_ns = 0 }
        list[#list + 1], by_name[zone.name] = total, total
      end
      total.calls, total.self_ns, total.max_ns =
        total.calls + 1, total.self_ns + zone.self_ns, math.max(total.max_ns, duration_ns)
      total.total_ns = total.total_ns + (zone.recursive and 0 or duration_ns)
    end
  end
  table.sort(list, function(a, b)
    return a.self_ns > b.self_ns or a.self_ns == b.self_ns and core.precedes(a.name, b.name)
  end)
  return list
end

--- The whole frames, each with the self time of every name in it.
---@param threads luaperf.NestedZone[][]
---@param name string
---@param level integer
---@return table[] frames
---@return integer unfinished
local function find_frames(threads, name, level)
  local frames, unfinished = {}, 0
  for _, zones in ipairs(threads) do
    local frame
    for _, zone in ipairs(zones) do
      local inside = frame and zone.end_ns <= frame.start_ns + frame.duration_ns
      if not inside and zone.name == name and (level == 0 or zone.level == level) then
        inside = not (zone.args and zone.args.unfinished)
        frame = inside
            and {
              start_ns = zone.start_ns,
              duration_ns = zone.end_ns - zone.start_ns,
              counts = causes.counts(zone),
              self_ns = {},
            }
          or nil
        frames[#frames + 1], unfinished = frame, unfinished + (inside and 0 or 1)
      end
      if frame and inside then
        frame.self_ns[zone.name] = (frame.self_ns[zone.name] or 0) + zone.self_ns
      end
    end
  end
  table.sort(frames, function(a, b)
    return a.start_ns < b.start_ns
  end)
  for i, frame in ipairs(frames) do
    frame.number = i
  end
  return frames, unfinished
end

--- Bins of equal ratio, so that one hitch does not squeeze all the others into the first.
---@param sorted integer[]
---@return table[]
local function histogram(sorted)
  local low, high, bins = math.max(sorted[1], 1), math.max(sorted[#sorted], 1), {}
  local count = high > 1.02 * low and BINS or 1
  for i = 1, count do
    bins[i] = {
      from_ns = low * (high / low) ^ ((i - 1) / count),
      to_ns = low * (high / low) ^ (i / count),
      frames = 0,
    }
  end
  local bin = 1
  for _, duration_ns in ipairs(sorted) do
    while bin < count and duration_ns >= bins[bin].to_ns do
      bin = bin + 1
    end
    bins[bin].frames = bins[bin].frames + 1
  end
  return bins
end

--- The name whose self time in a frame is furthest above its median in `others`.
---@param frame table
---@param others table[] Empty if there are no ordinary frames to go by.
---@return string name
---@return number? usual_ns
local function grown_zone(frame, others)
  local names, best, best_usual_ns, growth_ns = text.keys(frame.self_ns), "", nil, -math.huge
  table.sort(names, function(a, b)
    return frame.self_ns[a] > frame.self_ns[b] or frame.self_ns[a] == frame.self_ns[b] and core.precedes(a, b)
  end)
  for _, name in ipairs(names) do
    if frame.self_ns[name] <= growth_ns then
      break
    end
    local values = {}
    for i, other in ipairs(others) do
      values[i] = other.self_ns[name] or 0
    end
    local usual_ns = values[1] and statistics.median(values)
    if frame.self_ns[name] - (usual_ns or 0) > growth_ns then
      best, best_usual_ns, growth_ns = name, usual_ns, frame.self_ns[name] - (usual_ns or 0)
    end
  end
  return best, best_usual_ns
end

---@param frames table[]
---@param count integer
---@param usual_ns number
---@param all_slow boolean They come from a flight recorder.
---@return luaperf.SlowFrame[]
local function explain_worst(frames, count, usual_ns, all_slow)
  local slowest, worst, others = check.join(frames), {}, all_slow and {} or frames
  table.sort(slowest, function(a, b)
    return a.duration_ns > b.duration_ns or a.duration_ns == b.duration_ns and a.number < b.number
  end)
  local usual = causes.usual(others)
  for i, frame in ipairs(slowest) do
    if i > count or frame.duration_ns <= usual_ns * (all_slow and 1 or NOTABLE) then
      break
    end
    local slow =
      { number = frame.number, at_ns = frame.start_ns - frames[1].start_ns, duration_ns = frame.duration_ns }
    slow.zone, slow.zone_usual_ns = grown_zone(frame, others)
    worst[i], slow.zone_ns = slow, frame.self_ns[slow.zone]
    local rest_ns, usual_rest_ns =
      frame.duration_ns - slow.zone_ns, usual_ns - (slow.zone_usual_ns or usual_ns)
    local alike = usual_rest_ns > usual_ns / 4
      and rest_ns / usual_rest_ns - 1 > (frame.duration_ns / usual_ns - 1) / 2
    slow.cause, slow.evidence = causes.of(frame, others, usual, frame.duration_ns - usual_ns, alike)
  end
  return worst
end

---@param own table
---@param key string
---@return integer? count Nil unless it is above 0.
local function count_in(own, key)
  local count = type(own[key]) == "number" and math.tointeger(own[key])
  return count and count > 0 and count or nil
end

---@param summary luaperf.FrameSummary
---@param own table
---@param unfinished integer
local function add_warnings(summary, own, unfinished)
  local function warn(condition, format, ...)
    summary.warnings[#summary.warnings + 1] = condition and format:format(...) or nil
  end
  local dropped, discarded, names = count_in(own, "dropped"), count_in(own, "frames_within_budget"), {}
  warn(
    dropped,
    "%s older or too deeply nested events were dropped; raise the tracer's capacity to keep more",
    dropped
  )
  warn(
    discarded,
    "%s frames within the budget were discarded; all figures are of the slow ones alone",
    discarded
  )
  warn(unfinished > 0, "%d frames had not ended when the trace did, and are left out", unfinished)
  for i, zone in ipairs(summary.zones) do
    names[i] = zone.name
  end
  local hint = summary.frames == 0
    and text.suggest(summary.frame, { table.unpack(names, 1, math.min(#names, 500)) })
  warn(hint, "no zone named '%s' makes a frame%s; name one with --frame", summary.frame, hint)
  warn(
    summary.worst[1] and summary.worst[1].cause == "unknown",
    "to find causes, record counters on frames, as `luaperf trace` does"
  )
  for name, reason in pairs(type(own.missing) == "table" and own.missing or {}) do
    warn(true, "%s was not counted: %s", name, reason)
  end
  text.sort(summary.warnings)
end

---@param trace luaperf.Trace
---@param options luaperf.FrameOptions
---@return luaperf.FrameSummary
function M.summarize(trace, options)
  local own, threads = trace.own, nesting.threads(trace.tracks)
  local name = options.frame or type(own.frame) == "string" and own.frame or "frame"
  local summary =
    { frame = name, zones = totals(threads), histogram = {}, worst = {}, warnings = trace.warnings }
  local level = options.level or not options.frame and count_in(own, "frame_level") or 0
  local frames, unfinished = find_frames(threads, name, level)
  local recorder_ns, sorted = name == own.frame and count_in(own, "budget_ns"), {}
  summary.frames, summary.budget_ns = #frames, options.budget and options.budget * 1e9 or recorder_ns or nil
  summary.over_budget = summary.budget_ns and 0
  for i, frame in ipairs(frames) do
    sorted[i] = frame.duration_ns
    summary.over_budget = summary.budget_ns
      and summary.over_budget + (frame.duration_ns > summary.budget_ns and 1 or 0)
  end
  if frames[1] then
    table.sort(sorted)
    summary.percentiles_ns, summary.histogram = { min = sorted[1], max = sorted[#sorted] }, histogram(sorted)
    for _, percent in ipairs({ 50, 90, 95, 99 }) do
      summary.percentiles_ns["p" .. percent] = sorted[(#sorted * percent + 99) // 100]
    end
    -- A flight recorder kept no ordinary frame, which may have taken anything up to the budget.
    local usual_ns = recorder_ns and recorder_ns / 2 or summary.percentiles_ns.p50
    summary.worst = explain_worst(frames, options.worst or 5, usual_ns, recorder_ns and true or false)
  end
  add_warnings(summary, own, unfinished)
  return summary
end

return M
