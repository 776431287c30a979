--- Finds the frames of a trace and summarises it: frame times, the worst frames, and the time in each zone. It runs in
--- the tool.
local attribution = require "luaperf.timeline.attribution"
local causes = require "luaperf.timeline.causes"
local core = require "luaperf.core"
local frame_warnings = require "luaperf.timeline.frame_warnings"
local metadata = require "luaperf.timeline.metadata"
local self_time = require "luaperf.timeline.self_time"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local totals = require "luaperf.timeline.totals"

local M = {}

--- This many of the slowest frames are listed, unless the option `worst` says otherwise.
M.DEFAULT_WORST = 5

--- A summary has these percentiles. p90 is the duration that 90% of the frames do not exceed.
---@type { name: string, percent: integer }[]
M.PERCENTILES = {
  { name = "min", percent = 0 },
  { name = "p50", percent = 50 },
  { name = "p90", percent = 90 },
  { name = "p95", percent = 95 },
  { name = "p99", percent = 99 },
  { name = "max", percent = 100 },
}

local HISTOGRAM_BINS = 10

--- When there are no frames, this many names are suggested.
M.MAX_CANDIDATES = 5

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
---@field id string? The id of an async span.
---@field attribution luaperf.Attribution? Only a frame that shares its thread with others has one.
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
---@field time_ns table<string, integer>? The time running, suspended and unattributed, if frames share a thread.
---@field candidates luaperf.FrameCandidate[]? If there are no frames, the names that could stand for one.
---@field zones luaperf.ZoneTotal[]
---@field warnings string[]
---@field note string? Says what the format of the trace cannot show.

--- Decides which zones are frames. The options win over a saved view, and that over the tracer's settings.
---@param trace_metadata table
---@param options luaperf.FrameOptions
---@return luaperf.FrameFilter
function M.filter(trace_metadata, options)
  if options.frame then
    return { name = options.frame, level = options.level or ANY_LEVEL }
  end
  local view = metadata.saved_view(trace_metadata)
  local settings = view.frame and view or metadata.recorder(trace_metadata)
  return { name = settings.frame or "frame", level = options.level or settings.frame_level or ANY_LEVEL }
end

--- Returns whether a zone has the name and the level of a frame.
---@param zone luaperf.NestedZone
---@param filter luaperf.FrameFilter
---@return boolean
local function matches(zone, filter)
  if zone.name ~= filter.name and filter.name ~= ANY_NAME then
    return false
  end
  return filter.level == ANY_LEVEL or zone.level == filter.level
end

--- Returns a frame that has no `index` or `number` yet.
---@param zone luaperf.NestedZone|luaperf.AsyncSpan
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
  for i = 1, #zones do
    local zone = zones[i]
    if zone.end_ns > frame_end_ns and matches(zone, filter) then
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

--- Returns a frame whose time was attributed. It has no `index` or `number` yet.
---@param zone luaperf.NestedZone|luaperf.AsyncSpan
---@param times luaperf.Attribution
---@return table
local function attributed_frame(zone, times)
  local frame = new_frame(zone, attribution.times_by_name(times, zone.name))
  frame.track = times.owner
  frame.attribution = times
  frame.id = zone.id
  return frame
end

--- Returns the attributions of the frames in coroutines, if any of them was suspended or overlaps another.
--- Otherwise each had the thread to itself, and the result is empty.
---@param zones luaperf.ThreadZones
---@param found luaperf.FrameContents[]
---@return table<luaperf.NestedZone, luaperf.Attribution>
local function attribute_shared_frames(zones, found)
  local in_coroutines = {}
  local is_shared = false
  for _, contents in ipairs(found) do
    local zone = contents.zone
    if zone.track.thread then
      local previous = in_coroutines[#in_coroutines]
      if zone.suspended_ns or (previous and previous.end_ns > zone.start_ns) then
        is_shared = true
      end
      table.insert(in_coroutines, zone)
    end
  end
  if not is_shared then
    return {}
  end
  return attribution.of_shared({ zones }, in_coroutines, function(zone)
    return zone.track
  end)
end

--- Adds the frames of a thread that is interleaved, and returns how many had not ended.
---@param frames luaperf.Frame[]
---@param zones luaperf.ThreadZones
---@param filter luaperf.FrameFilter
---@return integer unfinished
local function add_interleaved_frames(frames, zones, filter)
  local found, unfinished = attribution.of_interleaved(zones, function(zone)
    return matches(zone, filter)
  end)
  local attributions = attribute_shared_frames(zones, found)
  for _, contents in ipairs(found) do
    if attributions[contents.zone] then
      table.insert(frames, attributed_frame(contents.zone, attributions[contents.zone]))
    else
      local frame = new_frame(contents.zone, contents.self_ns)
      frame.partial_ns = contents.partial_ns
      table.insert(frames, frame)
    end
  end
  return unfinished
end

--- Adds a frame for each async span with a name, and returns how many had not ended.
---@param frames luaperf.Frame[]
---@param threads luaperf.ThreadZones[]
---@param spans luaperf.AsyncSpan[]
---@param name string
---@return integer unfinished
local function add_span_frames(frames, threads, spans, name)
  local named = {}
  for _, span in ipairs(spans) do
    if span.name == name then
      table.insert(named, span)
    end
  end
  -- The unfinished spans take part, so that their work is not charged to the others.
  local attributions = attribution.of_shared(threads, named, attribution.span_owners(named))
  local unfinished = 0
  for _, span in ipairs(named) do
    if span.args and span.args.unfinished then
      unfinished = unfinished + 1
    else
      table.insert(frames, attributed_frame(span, attributions[span]))
    end
  end
  return unfinished
end

--- Sorts frames by their starts, and gives each its `index` and `number`.
---@param frames luaperf.Frame[]
function M.number(frames)
  core.sort_by(frames, "start_ns")
  for i, frame in ipairs(frames) do
    frame.index = i
    frame.number = math.tointeger(frame.counts["frame-number"]) or i
  end
end

--- Returns the frames that have ended, in the order of time. A zone inside a frame is never a frame itself.
--- Async spans are frames only if no zone is, and the filter takes any level.
---@param threads luaperf.ThreadZones[]
---@param spans luaperf.AsyncSpan[]
---@param filter luaperf.FrameFilter
---@return luaperf.Frame[] frames
---@return integer unfinished The number of frames that had not ended when the trace did.
function M.find(threads, spans, filter)
  local frames = {}
  local unfinished = 0
  for _, zones in ipairs(threads) do
    local add_frames = zones.segments and add_interleaved_frames or add_nested_frames
    unfinished = unfinished + add_frames(frames, zones, filter)
  end
  if #frames == 0 and #spans > 0 and filter.level == ANY_LEVEL then
    unfinished = unfinished + add_span_frames(frames, threads, spans, filter.name)
  end
  M.number(frames)
  return frames, unfinished
end

--- Takes what has been decoded of a stream, and finds its frames. The zones in a frame wait for its end, because
--- a frame is explained from the zones in its own piece.
---@param decoder luaperf.Decoder
---@param filter luaperf.FrameFilter
---@param most_held integer An open frame holds back no more than this many zones.
---@return luaperf.Trace piece
---@return luaperf.ThreadZones[] threads
---@return luaperf.Frame[] frames
---@return integer unfinished
function M.take_piece(decoder, filter, most_held)
  local piece = decoder:take(function(zone)
    return matches(zone, filter)
  end, most_held)
  local threads = self_time.threads(piece.tracks)
  return piece, threads, M.find(threads, piece.spans, filter)
end

--- Adds up the time of the frames that have an attribution. Returns nil if none has.
---@param frames luaperf.Frame[]
---@return table<string, integer>?
local function attributed_times(frames)
  local sums = nil
  for _, frame in ipairs(frames) do
    local times = frame.attribution
    if times then
      sums = sums or { running = 0, suspended = 0, unattributed = 0 }
      sums.running = sums.running + times.running_ns
      sums.suspended = sums.suspended + times.suspended_ns
      sums.unattributed = sums.unattributed + times.unattributed_ns
    end
  end
  return sums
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

--- Returns the percentiles by name. The rank is rounded up, so that each is the duration of a real frame.
---@param sorted integer[] At least one duration.
---@return table<string, integer>
local function percentiles(sorted)
  local by_name = {}
  for _, percentile in ipairs(M.PERCENTILES) do
    local rank = (#sorted * percentile.percent + 99) // 100
    by_name[percentile.name] = sorted[math.max(rank, 1)]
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

--- A tracer with a budget keeps only the frames that are over it. The trace then says what the budget was.
---@param timeline luaperf.Timeline
---@param name string The name of the frames.
---@return integer?
local function tracer_budget(timeline, name)
  return name == timeline.recorder.frame and timeline.recorder.budget_ns or nil
end

--- Decides the budget of some frames. The options win over a saved view, and that over the tracer's settings.
---@param timeline luaperf.Timeline
---@param name string The name of the frames.
---@param options luaperf.FrameOptions
---@return number? budget_ns It is 0 if the user removed the budget in the viewer, and nil if nobody gave one.
function M.budget_ns(timeline, name, options)
  if options.budget then
    return options.budget * 1e9
  end
  local view = metadata.saved_view(timeline.metadata)
  return name == view.frame and view.budget_ns or tracer_budget(timeline, name)
end

--- Finds and summarises the frames of a trace. The summary has only the warnings about those frames.
---@param timeline luaperf.Timeline
---@param options luaperf.FrameOptions
---@return luaperf.FrameSummary summary
---@return luaperf.Frame[] frames
function M.summarize_frames(timeline, options)
  local filter = M.filter(timeline.metadata, options)
  local frames, unfinished = timeline.find_frames(filter)
  local summary = {
    frame = filter.name,
    frames = #frames,
    zones = timeline.zones,
    histogram = {},
    worst = {},
    time_ns = attributed_times(frames),
    note = frame_warnings.note(timeline.recorder),
  }

  local budget_ns = M.budget_ns(timeline, filter.name, options)
  summary.budget_ns = budget_ns ~= 0 and budget_ns or nil
  local sorted = sorted_durations(frames)
  if summary.budget_ns then
    local first_over = tables.lower_bound(sorted, function(duration_ns)
      return duration_ns <= summary.budget_ns
    end)
    summary.over_budget = #sorted - first_over + 1
  end

  if #frames > 0 then
    local count = options.worst or M.DEFAULT_WORST
    summary.percentiles_ns = percentiles(sorted)
    summary.histogram = histogram(sorted)
    local tracer_budget_ns = tracer_budget(timeline, filter.name)
    if tracer_budget_ns then
      summary.worst = causes.explain_over_budget(frames, tracer_budget_ns, count)
    else
      summary.worst = causes.explain(frames, frames, summary.percentiles_ns.p50, count)
    end
  else
    summary.candidates = totals.candidates(timeline.zones, timeline.spans, M.MAX_CANDIDATES)
  end
  summary.warnings = frame_warnings.of_frames(summary, unfinished)
  return summary, frames
end

--- Summarises a trace, with all its warnings.
---@param timeline luaperf.Timeline
---@param options luaperf.FrameOptions
---@return luaperf.FrameSummary
function M.summarize(timeline, options)
  local summary = M.summarize_frames(timeline, options)
  summary.warnings = text.sort(tables.join(timeline.warnings, summary.warnings))
  return summary
end

return M
