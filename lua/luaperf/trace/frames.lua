--- Finds the frames of a trace and summarises it: frame times, the worst frames, and the time in each zone.
local causes = require "luaperf.trace.causes"
local core = require "luaperf.core"
local nesting = require "luaperf.trace.nesting"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local worst = require "luaperf.trace.worst"

local M = {}

local HISTOGRAM_BINS = 10
local DEFAULT_WORST = 5

--- When no zone has the frame's name, a similar name is looked for among this many zones.
local MAX_SUGGESTIONS = 500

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
---@field number integer Like `index`, but it also counts the frames that a flight recorder discarded.
---@field start_ns integer
---@field duration_ns integer
---@field track luaperf.Track
---@field self_ns table<string, integer> The self time of the zones in the frame, summed by name.
---@field counts table<string, number> The frame's counters, as `causes.counts` returns them.

---@class luaperf.ZoneTotal
---@field name string
---@field calls integer
---@field total_ns integer It leaves out zones inside another of the same name, whose time would count twice.
---@field self_ns integer
---@field max_ns integer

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

--- Returns the frames that have ended, in the order of time. A zone inside a frame is never a frame itself.
---@param threads luaperf.NestedZone[][]
---@param filter luaperf.FrameFilter
---@return luaperf.Frame[] frames
---@return integer unfinished The number of frames that had not ended when the trace did.
function M.find(threads, filter)
  local frames = {}
  local unfinished = 0
  for _, zones in ipairs(threads) do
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
          frames[#frames + 1] = {
            start_ns = zone.start_ns,
            duration_ns = zone.end_ns - zone.start_ns,
            track = zone.track,
            counts = causes.counts(zone),
            self_ns = self_ns,
          }
        end
      end
      if self_ns and zone.end_ns <= frame_end_ns then
        self_ns[zone.name] = (self_ns[zone.name] or 0) + zone.self_ns
      end
    end
  end
  core.sort_by(frames, "start_ns")
  for i, frame in ipairs(frames) do
    frame.index = i
    frame.number = math.tointeger(frame.counts["frame-number"]) or i
  end
  return frames, unfinished
end

--- Adds up the zones by name, and returns the totals with the most self time first.
---@param threads luaperf.NestedZone[][]
---@return luaperf.ZoneTotal[]
local function zone_totals(threads)
  local totals = {}
  local by_name = {}
  for _, zones in ipairs(threads) do
    for _, zone in ipairs(zones) do
      local total = by_name[zone.name]
      if not total then
        total = { name = zone.name, calls = 0, total_ns = 0, self_ns = 0, max_ns = 0 }
        by_name[zone.name] = total
        table.insert(totals, total)
      end
      local duration_ns = zone.end_ns - zone.start_ns
      total.calls = total.calls + 1
      total.self_ns = total.self_ns + zone.self_ns
      if duration_ns > total.max_ns then
        total.max_ns = duration_ns
      end
      if not zone.recursive then
        total.total_ns = total.total_ns + duration_ns
      end
    end
  end
  table.sort(totals, function(a, b)
    if a.self_ns ~= b.self_ns then
      return a.self_ns > b.self_ns
    end
    return core.precedes(a.name, b.name)
  end)
  return totals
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

--- Returns the percentiles by the nearest rank, so that each is the duration of a real frame.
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
---@return luaperf.NestedZone[][] threads
---@return luaperf.Frame[] frames
function M.summarize(trace, options)
  local threads = nesting.threads(trace.tracks)
  local filter = M.filter(trace.metadata, options)
  local frames, unfinished = M.find(threads, filter)
  local summary = {
    frame = filter.name,
    frames = #frames,
    zones = zone_totals(threads),
    histogram = {},
    worst = {},
    warnings = {},
  }

  -- A flight recorder is a tracer with a budget, which keeps only the frames that are over it.
  local recorder_budget_ns = nil
  if filter.name == trace.metadata.frame then
    recorder_budget_ns = positive_integer(trace.metadata.budget_ns)
  end
  summary.budget_ns = options.budget and options.budget * 1e9 or recorder_budget_ns
  if summary.budget_ns then
    summary.over_budget = count_over_budget(frames, summary.budget_ns)
  end

  if #frames > 0 then
    local durations = sorted_durations(frames)
    local count = options.worst or DEFAULT_WORST
    summary.percentiles_ns = percentiles(durations)
    summary.histogram = histogram(durations)
    if recorder_budget_ns then
      -- No ordinary frame was kept. One may have taken anything up to the budget, so assume half of it.
      summary.worst = worst.explain(frames, {}, recorder_budget_ns / 2, count)
    else
      summary.worst = worst.explain(frames, frames, summary.percentiles_ns.p50, count)
    end
  end
  summary.warnings = all_warnings(trace, summary, unfinished)
  return summary, threads, frames
end

return M
