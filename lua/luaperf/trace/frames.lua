--- Finds the frames of a trace and summarises it: frame times, the worst frames, and the time in each zone.
---
--- - A zone is a named span of time, and a frame is the zone for one turn of a program's main loop.
--- - A zone's self time is the time for which it ran and no zone inside it did.
--- - A thread is interleaved if it has coroutines, or zones that overlap.
local causes = require "luaperf.trace.causes"
local core = require "luaperf.core"
local interleaved = require "luaperf.trace.interleaved"
local nesting = require "luaperf.trace.nesting"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local worst = require "luaperf.trace.worst"
local zone_totals = require "luaperf.trace.totals"

local M = {}

local HISTOGRAM_BINS = 10
local DEFAULT_WORST = 5

--- When no zone has the frame's name, a similar name is looked for among this many zones.
local MAX_SUGGESTIONS = 500

local SUSPENSION_UNKNOWN = "it is not known when some coroutines yielded, so the self time of the zones "
  .. "marked ? may include time spent suspended, and their suspended time is an estimate"

--- These values of a filter match every zone. They are the ones that Despiker uses.
local ANY_NAME = "NULL"
local ANY_LEVEL = 0

---@class luaperf.FrameOptions
---@field frame string? The name of a frame's zone, or "NULL" for any. The default is the trace's, or "frame".
---@field level integer? The depth of a frame's zone, from 1. The default is the trace's, or any depth.
---@field budget number? Frames that take longer than this many seconds are counted.
---@field worst integer? How many frames to explain. The default is 5.

--- A filter says which zones are frames.
---@class luaperf.FrameFilter
---@field name string "NULL" matches any name.
---@field level integer 0 matches any level.

---@class luaperf.Frame
---@field index integer Its position in the order of time, from 1.
---@field number integer Like `index`, but it also counts the frames that a tracer with a budget discarded.
---@field start_ns integer
---@field duration_ns integer
---@field track luaperf.Track
---@field self_ns table<string, integer> The self time of the zones in the frame, summed by name.
---@field partial_ns table<string, integer>? The part of that from zones that reach outside the frame.
---@field counts table<string, number> The frame's counters, as `causes.counts` returns them.

---@class luaperf.HistogramBin
---@field from_ns number
---@field to_ns number
---@field frames integer

--- `luaperf frames --format json` prints these fields.
---@class luaperf.FrameSummary
---@field frame string The name of a frame's zone.
---@field frames integer
---@field percentiles_ns table<string, integer>? Has min, p50, p90, p95, p99 and max, if there are frames.
---@field histogram luaperf.HistogramBin[]
---@field budget_ns number?
---@field over_budget integer?
---@field worst luaperf.SlowFrame[]
---@field zones luaperf.ZoneTotal[]
---@field warnings string[]
---@field note string? Says what the format of the trace cannot show.

--- Returns a field of a trace's metadata if it is an integer above 0, and otherwise nil.
---@param value any
---@return integer?
local function positive_integer(value)
  local integer = type(value) == "number" and math.tointeger(value)
  if integer and integer > 0 then
    return integer
  end
  return nil
end

--- Decides which zones are frames. The options win over what the trace says.
---@param metadata table
---@param options luaperf.FrameOptions
---@return luaperf.FrameFilter
function M.filter(metadata, options)
  if options.frame then
    return { name = options.frame, level = options.level or ANY_LEVEL }
  end
  return {
    name = type(metadata.frame) == "string" and metadata.frame or "frame",
    level = options.level or positive_integer(metadata.frame_level) or ANY_LEVEL,
  }
end

--- Returns whether a zone has the name and the level of a frame.
---@param zone luaperf.NestedZone
---@param filter luaperf.FrameFilter
---@return boolean
function M.matches(zone, filter)
  if zone.name ~= filter.name and filter.name ~= ANY_NAME then
    return false
  end
  return filter.level == ANY_LEVEL or zone.level == filter.level
end

--- Returns a frame that has no `index` or `number` yet.
---@param zone luaperf.NestedZone
---@param self_ns table<string, integer>
---@return table
local function new_frame(zone, self_ns)
  return {
    start_ns = zone.start_ns,
    duration_ns = zone.end_ns - zone.start_ns,
    track = zone.track,
    counts = causes.counts(zone),
    self_ns = self_ns,
  }
end

--- Adds the frames of a thread whose zones all nest, and returns how many had not ended.
---@param frames luaperf.Frame[]
---@param zones luaperf.ThreadZones
---@param filter luaperf.FrameFilter
---@return integer unfinished
local function add_nested_frames(frames, zones, filter)
  local unfinished = 0
  -- These two belong to the thread's latest frame.
  local frame_end_ns = math.mininteger
  local self_ns = nil
  for _, zone in ipairs(zones) do
    if zone.end_ns > frame_end_ns and M.matches(zone, filter) then
      if zone.args and zone.args.unfinished then
        unfinished = unfinished + 1
      else
        frame_end_ns = zone.end_ns
        self_ns = {}
        frames[#frames + 1] = new_frame(zone, self_ns)
      end
    end
    if self_ns and zone.end_ns <= frame_end_ns then
      self_ns[zone.name] = (self_ns[zone.name] or 0) + zone.self_ns
    end
  end
  return unfinished
end

--- Adds the frames of a thread that is interleaved, and returns how many had not ended.
---@param frames luaperf.Frame[]
---@param zones luaperf.ThreadZones
---@param filter luaperf.FrameFilter
---@return integer unfinished
local function add_interleaved_frames(frames, zones, filter)
  local found, unfinished = interleaved.frames(zones, function(zone)
    return M.matches(zone, filter)
  end)
  for _, contents in ipairs(found) do
    local frame = new_frame(contents.zone, contents.self_ns)
    frame.partial_ns = contents.partial_ns
    table.insert(frames, frame)
  end
  return unfinished
end

--- Returns the frames that have ended, in the order of time. A zone inside a frame is never a frame itself.
---@param threads luaperf.ThreadZones[]
---@param filter luaperf.FrameFilter
---@return luaperf.Frame[] frames
---@return integer unfinished The number of frames that had not ended when the trace did.
function M.find(threads, filter)
  local frames = {}
  local unfinished = 0
  for _, zones in ipairs(threads) do
    local add_frames = zones.segments and add_interleaved_frames or add_nested_frames
    unfinished = unfinished + add_frames(frames, zones, filter)
  end
  core.sort_by(frames, "start_ns")
  for i, frame in ipairs(frames) do
    frame.index = i
    frame.number = math.tointeger(frame.counts["frame-number"]) or i
  end
  return frames, unfinished
end

---@param frames luaperf.Frame[]
---@return integer[]
local function sorted_durations(frames)
  local durations = {}
  for i, frame in ipairs(frames) do
    durations[i] = frame.duration_ns
  end
  table.sort(durations)
  return durations
end

--- Returns the least and the greatest duration, and percentiles: p90 is the duration that 90% of the frames
--- do not exceed. The rank is rounded up, so that each is the duration of a real frame.
---@param sorted integer[] At least one duration.
---@return table<string, integer>
local function percentiles(sorted)
  local by_name = { min = sorted[1], max = sorted[#sorted] }
  for _, percent in ipairs({ 50, 90, 95, 99 }) do
    by_name["p" .. percent] = sorted[(#sorted * percent + 99) // 100]
  end
  return by_name
end

--- Counts durations in bins on a logarithmic scale, so that one very slow frame does not squeeze all the
--- others into the first bin. Durations that are all within 2% of each other get a single bin.
---@param sorted integer[] At least one duration.
---@return luaperf.HistogramBin[]
local function histogram(sorted)
  local low = math.max(sorted[1], 1)
  local high = math.max(sorted[#sorted], 1)
  local count = high > 1.02 * low and HISTOGRAM_BINS or 1
  local bins = {}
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

---@param frames luaperf.Frame[]
---@param budget_ns number
---@return integer
local function count_over_budget(frames, budget_ns)
  local count = 0
  for _, frame in ipairs(frames) do
    if frame.duration_ns > budget_ns then
      count = count + 1
    end
  end
  return count
end

--- Returns words such as " (did you mean 'tick'?)" for a name that no zone has.
---@param name string
---@param totals luaperf.ZoneTotal[]
---@return string
local function suggest_zone(name, totals)
  local names = {}
  for i = 1, math.min(#totals, MAX_SUGGESTIONS) do
    names[i] = totals[i].name
  end
  return text.suggest(name, names)
end

--- Returns the warnings from reading the trace, together with those about its summary.
---@param trace luaperf.Trace
---@param summary luaperf.FrameSummary
---@param unfinished integer
---@return string[]
local function all_warnings(trace, summary, unfinished)
  local warnings = tables.join(trace.warnings)
  local function warn(format, ...)
    table.insert(warnings, format:format(...))
  end

  local dropped = positive_integer(trace.metadata.dropped)
  if dropped then
    warn(
      "%d older or too deeply nested events were dropped; raise the tracer's capacity to keep more",
      dropped
    )
  end
  local discarded = positive_integer(trace.metadata.frames_within_budget)
  if discarded then
    warn(
      "%d frames within the budget were discarded, so all figures describe only the slow frames",
      discarded
    )
  end
  if unfinished > 0 then
    warn("%d frames had not ended when the trace did, and are left out", unfinished)
  end
  for _, zone in ipairs(summary.zones) do
    if zone.suspension_unknown then
      table.insert(warnings, SUSPENSION_UNKNOWN)
      break
    end
  end
  if summary.frames == 0 then
    local hint = suggest_zone(summary.frame, summary.zones)
    warn("no zone named '%s' makes a frame%s; name one with --frame", summary.frame, hint)
  end
  if summary.worst[1] and summary.worst[1].cause == "unknown" then
    warn("to find causes, record counters on frames, as `luaperf trace` does")
  end
  if type(trace.metadata.missing) == "table" then
    for name, reason in pairs(trace.metadata.missing) do
      warn("%s was not counted: %s", name, reason)
    end
  end
  return text.sort(warnings)
end

--- Summarises a trace. It also returns the zones and the frames that it found, for a caller that draws them.
---@param trace luaperf.Trace
---@param options luaperf.FrameOptions
---@return luaperf.FrameSummary summary
---@return luaperf.ThreadZones[] threads
---@return luaperf.Frame[] frames
function M.summarize(trace, options)
  local threads = nesting.threads(trace.tracks)
  local filter = M.filter(trace.metadata, options)
  local frames, unfinished = M.find(threads, filter)
  local summary = {
    frame = filter.name,
    frames = #frames,
    zones = zone_totals.of(threads),
    histogram = {},
    worst = {},
    warnings = {},
    note = trace.note,
  }

  -- A tracer with a budget keeps only the frames that are over it. The trace then says what the budget was.
  local tracer_budget_ns = nil
  if filter.name == trace.metadata.frame then
    tracer_budget_ns = positive_integer(trace.metadata.budget_ns)
  end
  summary.budget_ns = options.budget and options.budget * 1e9 or tracer_budget_ns
  if summary.budget_ns then
    summary.over_budget = count_over_budget(frames, summary.budget_ns)
  end

  if #frames > 0 then
    local durations = sorted_durations(frames)
    local count = options.worst or DEFAULT_WORST
    summary.percentiles_ns = percentiles(durations)
    summary.histogram = histogram(durations)
    if tracer_budget_ns then
      -- No ordinary frame was kept. One may have taken anything up to the budget, so assume half of it.
      summary.worst = worst.explain(frames, {}, tracer_budget_ns / 2, count)
    else
      summary.worst = worst.explain(frames, frames, summary.percentiles_ns.p50, count)
    end
  end
  summary.warnings = all_warnings(trace, summary, unfinished)
  return summary, threads, frames
end

return M
