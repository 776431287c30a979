--- Summarises a trace: its frame times, its worst frames and their causes, and time by zone. Pure.
local causes = require "luaperf.trace.causes"
local core = require "luaperf.core"
local nesting = require "luaperf.trace.nesting"
local text = require "luaperf.util.text"
local worst = require "luaperf.trace.worst"

local M = {}

---@class luaperf.FrameOptions
---@field frame string? The name of a frame's zone, or "NULL" for any; by default, what the trace says, or "frame".
---@field level integer? Its depth, from 1; by default, any.
---@field budget number? Seconds; frames over it are counted.
---@field worst integer? How many frames to explain; 5.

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
        total.calls + 1,
        total.self_ns + zone.self_ns,
        duration_ns > total.max_ns and duration_ns or total.max_ns
      total.total_ns = total.total_ns + (zone.recursive and 0 or duration_ns)
    end
  end
  table.sort(list, function(a, b)
    return a.self_ns > b.self_ns or a.self_ns == b.self_ns and core.precedes(a.name, b.name)
  end)
  return list
end

---@class luaperf.FrameFilter
---@field name string "NULL" is any.
---@field level integer 0 is any.

---@param own table
---@param key string
---@return integer? count Nil unless it is above 0.
local function count_in(own, key)
  local count = type(own[key]) == "number" and math.tointeger(own[key])
  return count and count > 0 and count or nil
end

---@param own table What the trace says of itself.
---@param options luaperf.FrameOptions
---@return luaperf.FrameFilter
function M.filter(own, options)
  return {
    name = options.frame or type(own.frame) == "string" and own.frame or "frame",
    level = options.level or not options.frame and count_in(own, "frame_level") or 0,
  }
end

---@param zone luaperf.NestedZone
---@param filter luaperf.FrameFilter
---@return boolean
function M.matches(zone, filter)
  return (zone.name == filter.name or filter.name == "NULL")
    and (filter.level == 0 or zone.level == filter.level)
end

--- The whole frames, in the order of time.
---@param threads luaperf.NestedZone[][]
---@param filter luaperf.FrameFilter
---@return luaperf.Frame[] frames
---@return integer unfinished
function M.find(threads, filter)
  local frames, unfinished = {}, 0
  for _, zones in ipairs(threads) do
    local end_ns, self_ns = math.mininteger, nil
    for _, zone in ipairs(zones) do
      if zone.end_ns > end_ns and M.matches(zone, filter) then
        if zone.args and zone.args.unfinished then
          unfinished = unfinished + 1
        else
          end_ns, self_ns = zone.end_ns, {}
          frames[#frames + 1] = {
            start_ns = zone.start_ns,
            duration_ns = end_ns - zone.start_ns,
            track = zone.track,
            counts = causes.counts(zone),
            self_ns = self_ns,
          }
        end
      end
      if self_ns and zone.end_ns <= end_ns then
        self_ns[zone.name] = (self_ns[zone.name] or 0) + zone.self_ns
      end
    end
  end
  core.sort_by(frames, "start_ns")
  for i, frame in ipairs(frames) do
    frame.place, frame.number = i, math.tointeger(frame.counts["frame-number"]) or i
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
---@return luaperf.FrameSummary summary
---@return luaperf.NestedZone[][] threads
---@return luaperf.Frame[] frames
function M.summarize(trace, options)
  local own, threads = trace.own, nesting.threads(trace.tracks)
  local filter = M.filter(own, options)
  local name = filter.name
  local summary =
    { frame = name, zones = totals(threads), histogram = {}, worst = {}, warnings = trace.warnings }
  local frames, unfinished = M.find(threads, filter)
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
    summary.worst = worst.explain(frames, recorder_ns and {} or frames, usual_ns, options.worst or 5)
  end
  add_warnings(summary, own, unfinished)
  return summary, threads, frames
end

return M
