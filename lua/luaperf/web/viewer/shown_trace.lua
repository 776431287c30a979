--- Holds what the viewer shows: a whole trace, or the newest part of a stream that is still arriving.
--- It keeps numbered batches (batches.lua), and the page asks for those after the last one that it has.
local batches = require "luaperf.web.viewer.batches"
local causes = require "luaperf.timeline.causes"
local core = require "luaperf.core"
local frame_warnings = require "luaperf.timeline.frame_warnings"
local frames = require "luaperf.timeline.frames"
local metadata = require "luaperf.timeline.metadata"
local quantile = require "luaperf.util.quantile"
local report = require "luaperf.report.frames"
local stream = require "luaperf.timeline.stream"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local timelines = require "luaperf.timeline"
local totals = require "luaperf.timeline.totals"

local M = {}

--- The frames of a main loop have this budget, unless they are given another. Other frames have none.
M.DEFAULT_BUDGET_MS = 16.7

--- A live stream keeps this many frames, unless the option `keep` says otherwise.
local KEEP_FRAMES = 100000

--- A live stream keeps at most this much JSON, which is about two million zones.
local KEEP_BYTES = 24 << 20

--- A frame of a live stream that stays open holds back no more than this many zones.
local MAX_HELD = 200000

--- A reply to the page takes no further batch once it has this size.
local REPLY_BYTES = 8 << 20

--- This many of the slowest frames are explained in a whole trace, and in each batch of a live stream.
local EXPLAINED_IN_TRACE = 50
local EXPLAINED_IN_BATCH = 3

--- A slow frame of a live stream is compared with this many of the newest frames.
local RECENT_FRAMES = 240

--- A page that is written as a file has the explained frames of up to this many other names. Each name
--- takes a pass over the trace, so there are only as many as keep the zones and spans visited to the limit.
local MAX_EMBEDDED = 12
local MAX_EMBEDDED_VISITS = 400000

---@type luaperf.Framing
local NO_FRAMES = { frames = {}, slow = {}, lockstep = false }

---@class luaperf.ViewOptions: luaperf.FrameOptions
---@field keep integer? How many of the newest frames of a live stream to keep.

--- What the page shows about the trace as a whole.
---@class luaperf.TraceAbout
---@field source string The name of the input.
---@field live boolean True while more may arrive.
---@field frame string The name of a frame's zone.
---@field frame_level integer
---@field lockstep boolean Whether frames that threads begin together count as one.
---@field budget_ns number? That of these frames. It is 0 if the user removed it.
---@field recorder luaperf.RecorderSettings
---@field warnings string[]
---@field trace_warnings string[] Those of the warnings that hold whichever zones are frames.
---@field note string? Says what the format of the input cannot show.

---@class luaperf.ShownTrace
---@field about luaperf.TraceAbout
---@field package options luaperf.ViewOptions
---@field package batches table<integer, luaperf.ViewerBatch> The batches by their numbers, from `first` to `last`.
---@field package first integer
---@field package last integer
---@field package bytes integer The size of all the batches that are kept.
---@field package frames integer The number of frames in them.
---@field package decoder luaperf.Decoder
---@field package encoder luaperf.BatchEncoder
---@field package timeline luaperf.Timeline? A whole trace is kept, so that other frames can be found in it.
---@field package recent luaperf.Frame[] The newest frames of a live stream.
local ShownTrace = {}
ShownTrace.__index = ShownTrace

---@param self luaperf.ShownTrace
---@param new_batches luaperf.ViewerBatch[]
local function add_batches(self, new_batches)
  for _, batch in ipairs(new_batches) do
    self.last = self.last + 1
    self.batches[self.last] = batch
    self.bytes = self.bytes + #batch.json
    self.frames = self.frames + batch.frames
  end
end

--- Drops the oldest batches while the batches have too many bytes, or the newer ones have enough frames.
--- The newest batch always stays.
---@param self luaperf.ShownTrace
local function drop_old_batches(self)
  local keep_frames = self.options.keep or KEEP_FRAMES
  while self.first < self.last do
    local oldest = self.batches[self.first]
    local is_needed = self.frames - oldest.frames < keep_frames
    if is_needed and self.bytes <= KEEP_BYTES then
      break
    end
    self.bytes = self.bytes - #oldest.json
    self.frames = self.frames - oldest.frames
    self.batches[self.first] = nil
    self.first = self.first + 1
  end
end

--- Returns the time that the page calls 0: that of the earliest zone, async span or value of a counter.
---@param trace luaperf.Trace
---@param threads luaperf.ThreadZones[]
---@return integer
local function origin_of(trace, threads)
  local origin_ns = trace.values[1] and trace.values[1].time_ns
  if trace.spans[1] then
    origin_ns = math.min(origin_ns or math.maxinteger, trace.spans[1].start_ns)
  end
  for _, zones in ipairs(threads) do
    if zones[1] then
      origin_ns = math.min(origin_ns or math.maxinteger, zones[1].start_ns)
    end
  end
  return origin_ns or 0
end

--- Finds and explains the frames of the whole trace.
---@param self luaperf.ShownTrace
---@param options luaperf.FrameOptions
---@return luaperf.Framing
---@return luaperf.FrameSummary
local function find_frames(self, options)
  local timeline = self.timeline --[[@as luaperf.Timeline]]
  local summary, found =
    frames.summarize_frames(timeline, tables.merge(options, { worst = EXPLAINED_IN_TRACE }))
  -- Requests that two threads happen to begin together are not one request. A stream does not say which
  -- zones its sender took for frames, so there the flag says it.
  local main_loop = timeline.recorder.frame or timeline.recorder.from_stream and self.options.frame
  local lockstep = summary.frame == (main_loop or "frame") or summary.frame == "NULL"
  return { frames = found, slow = summary.worst, lockstep = lockstep }, summary
end

--- Shows a whole trace, after which nothing more arrives.
--- Raises if the bytes are no trace.
---@param bytes string
---@param source string Names them in a message.
function ShownTrace:show(bytes, source)
  local timeline = timelines.of_bytes(bytes, source, self.options, function(piece, threads)
    -- A stream's times count from the start of its tracer, and its first piece need not have the earliest.
    if not piece.metadata.from_stream then
      self.encoder = batches.encoder(origin_of(piece, threads))
    end
    add_batches(self, self.encoder:encode(piece, threads, NO_FRAMES))
  end)
  self.timeline = timeline
  local framing, summary = find_frames(self, self.options)
  -- The frames come last, so that the page never shows a frame before it has the frame's zones.
  if #framing.frames > 0 then
    add_batches(self, { { json = self.encoder:encode_frames(framing), frames = #framing.frames } })
  end

  -- A program need not have frames. It is a mistake only to ask for some that are not there.
  local has_no_frames = summary.frames == 0 and not self.options.frame
  local warnings = tables.join(timeline.warnings, has_no_frames and {} or summary.warnings)
  self.about = {
    source = self.about.source,
    live = false,
    frame = summary.frame,
    frame_level = frames.filter(timeline.metadata, self.options).level,
    lockstep = framing.lockstep,
    budget_ns = frames.budget_ns(timeline, summary.frame, self.options),
    recorder = timeline.recorder,
    warnings = text.sort(warnings),
    trace_warnings = timeline.warnings,
    note = summary.note,
  }
end

--- Returns the frames that another name gives, as the JSON that `Framing` in frames.js describes.
--- It is null for a stream that came through a pipe, whose zones are kept only as batches.
---@param name string
---@return string json
function ShownTrace:frames_named(name)
  if not self.timeline then
    return "null"
  end
  local framing, summary = find_frames(self, { frame = name })
  local about = {
    frame = name,
    lockstep = framing.lockstep,
    budget_ns = frames.budget_ns(self.timeline, name, self.options),
    warnings = summary.warnings,
  }
  return ('{"about":%s,"batch":%s}'):format(core.json(about), self.encoder:encode_frames(framing))
end

--- Returns the frames of the names that are the likeliest to be chosen, each as `frames_named` does.
---@param self luaperf.ShownTrace
---@return string[]
local function likely_framings(self)
  local timeline = self.timeline --[[@as luaperf.Timeline]]
  local size = #timeline.spans
  for _, total in ipairs(timeline.zones) do
    size = size + total.calls
  end
  local count = math.min(MAX_EMBEDDED_VISITS // math.max(size, 1), MAX_EMBEDDED)
  local framings = {}
  for _, candidate in ipairs(totals.candidates(timeline.zones, timeline.spans, count)) do
    if candidate.name ~= self.about.frame then
      table.insert(framings, self:frames_named(candidate.name))
    end
  end
  return framings
end

--- Decodes the next bytes of a live stream. The page does not get them until they are put in a batch.
---@param bytes string
function ShownTrace:feed(bytes)
  self.decoder:feed(bytes)
end

--- Adds a stream's new frames to the recent ones, and explains the slowest of the new ones.
---@param self luaperf.ShownTrace
---@param new_frames luaperf.Frame[]
---@return luaperf.SlowFrame[]
local function explain_new_frames(self, new_frames)
  local tracer_budget_ns = self.about.recorder.budget_ns
  if #new_frames == 0 then
    return {}
  elseif tracer_budget_ns then
    return causes.explain_over_budget(new_frames, tracer_budget_ns, EXPLAINED_IN_BATCH)
  end
  local joined = tables.join(self.recent, new_frames)
  local first_recent = math.max(#joined - RECENT_FRAMES + 1, 1)
  self.recent = table.move(joined, first_recent, #joined, 1, {})

  local durations = {}
  for i, frame in ipairs(self.recent) do
    durations[i] = frame.duration_ns
  end
  return causes.explain(new_frames, self.recent, quantile.median(durations), EXPLAINED_IN_BATCH)
end

--- Puts what has been fed since the last call in a batch, and drops the batches that are too old.
---@param ended? boolean True if the stream has ended.
function ShownTrace:flush(ended)
  if ended or self.decoder.problem then
    self.decoder:finish()
    self.about.live = false
  end
  local trace, threads, new_frames =
    frames.take_piece(self.decoder, frames.filter({}, self.options), MAX_HELD)
  local about = self.about
  about.recorder = metadata.recorder(trace.metadata)
  about.budget_ns = about.budget_ns or about.recorder.budget_ns
  about.warnings = frame_warnings.of_trace(trace, about.recorder, {})
  about.trace_warnings = about.warnings
  local framing = { frames = new_frames, slow = explain_new_frames(self, new_frames), lockstep = true }
  add_batches(self, self.encoder:encode(trace, threads, framing))
  drop_old_batches(self)
end

--- Returns the JSON of `about`, and that of the batches after a given one, separated by commas.
---@param self luaperf.ShownTrace
---@param after integer
---@param max_bytes number No further batch is taken once they have this size.
---@return string about
---@return string batches
local function batches_after(self, after, max_bytes)
  local from = math.max(after + 1, self.first)
  local parts = {}
  local size = 0
  for number = from, self.last do
    if size >= max_bytes then
      break
    end
    local json = self.batches[number].json
    table.insert(parts, json)
    size = size + #json
  end
  local about = tables.merge(self.about, {
    first = self.first,
    from = from,
    last = self.last,
    terms = report.TERMS,
    flag_budget_ns = self.options.budget and self.options.budget * 1e9,
    default_budget_ns = M.DEFAULT_BUDGET_MS * 1e6,
  })
  return core.json(about), table.concat(parts, ",")
end

--- Returns the batches that the page lacks, as the JSON that `Reply` in connection.js describes.
---@param after integer The number of the last batch that the page has.
---@return string json
function ShownTrace:reply(after)
  return ('{"about":%s,"batches":[%s]}'):format(batches_after(self, after, REPLY_BYTES))
end

--- Returns the one reply of a page that has no server. A whole trace must be shown.
---@return string json
function ShownTrace:whole_reply()
  local about, all_batches = batches_after(self, 0, math.huge)
  local framings = table.concat(likely_framings(self), ",")
  return ('{"about":%s,"batches":[%s],"framings":[%s]}'):format(about, all_batches, framings)
end

--- Starts with nothing to show. Give it either a whole trace with `show`, or a stream with `feed`.
---@param source string The name that the page shows for the input.
---@param options luaperf.ViewOptions
---@return luaperf.ShownTrace
function M.new(source, options)
  local filter = frames.filter({}, options)
  local recorder = { from_stream = true }
  return setmetatable({
    about = {
      source = source,
      live = true,
      frame = filter.name,
      frame_level = filter.level,
      lockstep = true,
      budget_ns = options.budget and options.budget * 1e9,
      recorder = recorder,
      warnings = {},
      trace_warnings = {},
      note = frame_warnings.note(recorder),
    },
    options = options,
    batches = {},
    first = 1,
    last = 0,
    bytes = 0,
    frames = 0,
    decoder = stream.decoder(),
    encoder = batches.encoder(0),
    recent = {},
  }, ShownTrace)
end

return M
