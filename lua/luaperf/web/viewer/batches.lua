--- Encodes a trace for the viewer's page, as batches of JSON. `RawBatch` in timeline.js describes one.
--- Each batch can be read without the others, so that the oldest ones of a live stream can be dropped.
--- Here a batch is a part of a trace, and has nothing to do with a benchmark's batches.
local core = require "luaperf.core"
local report = require "luaperf.report.frames"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local BATCH_ZONES <const> = 20000

---@class luaperf.ViewerBatch
---@field json string
---@field frames integer The number of frames in it.

--- The frames that one choice of a name gives.
---@class luaperf.Framing
---@field frames luaperf.Frame[]
---@field slow luaperf.SlowFrame[]
---@field lockstep boolean True for a main loop's frames, which threads run together and count separately.

--- A batch that is being filled. Looking up a name or a track adds it to the batch if it is new there.
---@class luaperf.OpenBatch
---@field content table What will be written as JSON.
---@field name_ids table<string, integer> The index of each name in `content.names`, from 0.
---@field track_ids table<luaperf.Track, integer>
---@field latest_start_ns integer The start of its last zone, or the origin.

--- An encoder remembers what must stay the same from one batch to the next.
---@class luaperf.BatchEncoder
---@field package origin_ns integer
---@field package track_ids table<luaperf.Track, integer>
---@field package track_count integer
---@field package frame_numbers table<luaperf.Track, integer> The number of each thread's latest frame.
local Encoder = {}
Encoder.__index = Encoder

--- Returns a track's id, which is the same in every batch.
---@param self luaperf.BatchEncoder
---@param track luaperf.Track
---@return integer
local function id_of(self, track)
  if not self.track_ids[track] then
    self.track_ids[track] = self.track_count
    self.track_count = self.track_count + 1
  end
  return self.track_ids[track]
end

--- Starts a batch. Its ids come from `__index`, so that a known name or track costs a zone no call.
---@param self luaperf.BatchEncoder
---@return luaperf.OpenBatch
local function open_batch(self)
  local content = {
    names = {},
    tracks = {},
    zones = {},
    zone_count = 0,
    args = {},
    suspended = {},
    spans = {},
    instants = {},
    values = {},
    frames = {},
    partial = {},
    shared = {},
    slow = {},
  }
  local function add_name(name_ids, name)
    name_ids[name] = #content.names
    table.insert(content.names, name)
    return name_ids[name]
  end
  local function add_track(track_ids, track)
    local id = id_of(self, track)
    track_ids[track] = id
    local thread_id = track.thread and track_ids[track.thread]
    table.insert(
      content.tracks,
      { id = id, name = track.name, thread = thread_id, suspensions = track.has_suspensions or nil }
    )
    return id
  end
  return {
    content = content,
    latest_start_ns = self.origin_ns,
    name_ids = setmetatable({}, { __index = add_name }),
    track_ids = setmetatable({}, { __index = add_track }),
  }
end

--- Returns the lists of all that is drawn as a zone: the threads' zones, and the coroutines' suspensions.
---@param tracks luaperf.Track[]
---@param threads luaperf.ThreadZones[]
---@return luaperf.ThreadZones[]
local function with_suspensions(tracks, threads)
  local suspensions_by_track = {}
  for _, zones in ipairs(threads) do
    for track, suspensions in pairs(zones.suspensions or {}) do
      suspensions_by_track[track] = suspensions
    end
  end
  local lists = tables.join(threads)
  for _, track in ipairs(tracks) do
    if suspensions_by_track[track] then
      table.insert(lists, suspensions_by_track[track])
    end
  end
  return lists
end

--- Adds the zones from `first` to `last` of a list to a batch.
---@param batch luaperf.OpenBatch
---@param zones luaperf.ThreadZones
---@param first integer
---@param last integer
local function add_zones(batch, zones, first, last)
  local content = batch.content
  for i = first, last do
    local zone = zones[i]
    if zone.args then
      table.insert(content.args, { content.zone_count + i - first, zone.args })
    end
    if zone.suspended_ns and zones.segments then
      table.insert(content.suspended, { content.zone_count + i - first, zone.suspended_ns })
    end
  end
  local packed = core.pack_zones(zones, first, last, batch.track_ids, batch.name_ids, batch.latest_start_ns)
  table.insert(content.zones, packed)
  content.zone_count = content.zone_count + last - first + 1
  batch.latest_start_ns = zones[last].start_ns
end

--- Encodes all the zones, in as many batches as they need.
---@param self luaperf.BatchEncoder
---@param threads luaperf.ThreadZones[]
---@return luaperf.ViewerBatch[] full
---@return luaperf.OpenBatch last It has the remaining zones, and is still open.
local function encode_zones(self, threads)
  local full = {}
  local batch = open_batch(self)
  for _, zones in ipairs(threads) do
    local first = 1
    while first <= #zones do
      if batch.content.zone_count == BATCH_ZONES then
        table.insert(full, { json = core.json(batch.content), frames = 0 })
        batch = open_batch(self)
      end
      local last = math.min(#zones, first + BATCH_ZONES - batch.content.zone_count - 1)
      add_zones(batch, zones, first, last)
      first = last + 1
    end
  end
  return full, batch
end

--- Encodes the async spans, in batches of their own.
---@param self luaperf.BatchEncoder
---@param spans luaperf.AsyncSpan[]
---@return luaperf.ViewerBatch[]
local function encode_spans(self, spans)
  local batches = {}
  for first = 1, #spans, BATCH_ZONES do
    local batch = open_batch(self)
    for i = first, math.min(first + BATCH_ZONES - 1, #spans) do
      local span = spans[i]
      table.insert(batch.content.spans, {
        batch.name_ids[span.name],
        span.id,
        span.category or "",
        span.start_ns - self.origin_ns,
        span.end_ns - self.origin_ns,
        batch.track_ids[span.track],
        batch.track_ids[span.end_track],
        span.args,
      })
    end
    table.insert(batches, { json = core.json(batch.content), frames = 0 })
  end
  return batches
end

--- Returns the number that the page shows for a thread's next frame, where each thread counts its own
--- frames. A tracer with a budget has numbered those that it kept.
---@param numbers table<luaperf.Track, integer> The number of each thread's latest frame.
---@param thread luaperf.Track
---@param frame luaperf.Frame
---@return integer
local function next_frame_number(numbers, thread, frame)
  if frame.counts["frame-number"] then
    numbers[thread] = frame.number
  else
    numbers[thread] = (numbers[thread] or 0) + 1
  end
  return numbers[thread]
end

--- Encodes how the time of a frame that shares its thread divides, as `RawShared` in timeline.js.
---@param batch luaperf.OpenBatch
---@param index integer The frame's index in the batch, from 0.
---@param frame luaperf.Frame It must have an attribution.
---@return table
local function encode_attribution(batch, index, frame)
  local attribution = frame.attribution --[[@as luaperf.Attribution]]
  local shares = {}
  for _, name in ipairs(text.keys(attribution.zones)) do
    local share = attribution.zones[name]
    tables.append(shares, { batch.name_ids[name], share.running_ns, share.suspended_ns, share.waits })
  end
  return { index, batch.track_ids[attribution.owner], shares, frame.id }
end

--- Adds frames to a batch.
---@param self luaperf.BatchEncoder
---@param batch luaperf.OpenBatch
---@param framing luaperf.Framing
---@param numbers table<luaperf.Track, integer> The number of each thread's latest frame.
local function add_frames(self, batch, framing, numbers)
  local content = batch.content
  for i, frame in ipairs(framing.frames) do
    local thread = frame.track.thread or frame.track
    local number = frame.number
    if framing.lockstep and not frame.attribution then
      number = next_frame_number(numbers, thread, frame)
    end
    local start_ns = frame.start_ns - self.origin_ns
    tables.append(content.frames, { batch.track_ids[thread], number, start_ns, frame.duration_ns })
    if frame.attribution then
      table.insert(content.shared, encode_attribution(batch, i - 1, frame))
    elseif frame.partial_ns then
      for _, name in ipairs(text.keys(frame.partial_ns)) do
        tables.append(content.partial, { i - 1, batch.name_ids[name], frame.partial_ns[name] })
      end
    end
  end
  for i, slow in ipairs(framing.slow) do
    local growth = report.describe_zone(slow, slow.zone)
    content.slow[i] = { place = slow.place, cause = slow.cause, evidence = slow.evidence, growth = growth }
  end
end

--- Encodes a trace, or the next part of a stream. It returns no batch if there is nothing to show.
--- The frames go in the last batch, so that the page never shows a frame before it has the frame's zones.
---@param trace luaperf.Trace
---@param threads luaperf.ThreadZones[]
---@param framing luaperf.Framing
---@return luaperf.ViewerBatch[]
function Encoder:encode(trace, threads, framing)
  local origin_ns = self.origin_ns
  local batches, last = encode_zones(self, with_suspensions(trace.tracks, threads))
  tables.append(batches, encode_spans(self, trace.spans))
  local content = last.content
  for _, track in ipairs(trace.tracks) do
    for _, instant in ipairs(track.instants) do
      local time_ns = instant.time_ns - origin_ns
      tables.append(content.instants, { last.track_ids[track], last.name_ids[instant.name], time_ns })
    end
  end
  for _, value in ipairs(trace.values) do
    tables.append(content.values, { last.name_ids[value.name], value.time_ns - origin_ns, value.value })
  end
  add_frames(self, last, framing, self.frame_numbers)

  -- Every zone, instant and value has a name, so a batch without names or frames is empty.
  if #content.names > 0 or #framing.frames > 0 then
    table.insert(batches, { json = core.json(content), frames = #framing.frames })
  end
  return batches
end

--- Returns a batch that has only frames, for a trace that has been encoded with other frames.
---@param framing luaperf.Framing
---@return string json
function Encoder:encode_frames(framing)
  local batch = open_batch(self)
  add_frames(self, batch, framing, {})
  return core.json(batch.content)
end

--- Returns an encoder for one trace or stream.
---@param origin_ns integer It is subtracted from every time, because the page's numbers hold only 53 bits.
---@return luaperf.BatchEncoder
function M.encoder(origin_ns)
  return setmetatable({ origin_ns = origin_ns, track_ids = {}, track_count = 0, frame_numbers = {} }, Encoder)
end

return M
