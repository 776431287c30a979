--- Holds what the viewer shows: a whole trace, or the newest part of a stream that is still arriving.
--- It keeps numbered batches, and the page asks for those after the last one that it has.
---
--- A batch is a part of the trace, encoded as JSON by batches.lua. A zone is a named span of time, and a
--- frame is the zone for one turn of a program's main loop.
local batches = require "luaperf.web.view.batches"
local core = require "luaperf.core"
local frames = require "luaperf.trace.frames"
local nesting = require "luaperf.trace.nesting"
local quantile = require "luaperf.util.quantile"
local stream = require "luaperf.trace.stream"
local tables = require "luaperf.util.tables"
local worst = require "luaperf.trace.worst"

local M = {}

--- A live stream keeps this many frames, unless the option `keep` says otherwise.
M.KEEP_FRAMES = 100000

--- A live stream keeps at most this much JSON, which is about two million zones.
local KEEP_BYTES = 64 << 20

--- A reply to the page takes no further batch once it has this size.
local REPLY_BYTES = 8 << 20

--- This many of the slowest frames are explained in a whole trace, and in each batch of a live stream.
local EXPLAINED_IN_TRACE = 50
local EXPLAINED_IN_BATCH = 3

--- A slow frame of a live stream is compared with this many of the newest frames.
local RECENT_FRAMES = 240

---@class luaperf.ViewOptions: luaperf.FrameOptions
---@field keep integer? How many of the newest frames of a live stream to keep.

--- What the page shows about the recording as a whole.
---@class luaperf.RecordingAbout
---@field source string The name of the input.
---@field live boolean True while more may arrive.
---@field frame string The name of a frame's zone.
---@field budget_ns number?
---@field warnings string[]
---@field note string? Says what the format of the input cannot show.

---@class luaperf.Recording
---@field about luaperf.RecordingAbout
---@field package options luaperf.ViewOptions
---@field package batches table<integer, luaperf.ViewerBatch> The batches by their numbers, from `first` to `last`.
---@field package first integer
---@field package last integer
---@field package bytes integer The size of all the batches that are kept.
---@field package frames integer The number of frames in them.
---@field package decoder luaperf.Decoder
---@field package encoder luaperf.BatchEncoder
---@field package recent luaperf.Frame[] The newest frames of a live stream.
local Recording = {}
Recording.__index = Recording

---@param self luaperf.Recording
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
---@param self luaperf.Recording
local function drop_old_batches(self)
  local keep_frames = self.options.keep or M.KEEP_FRAMES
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

--- Returns the time that the page calls 0: that of the earliest zone or the first value of a counter.
---@param trace luaperf.Trace
---@param threads luaperf.ThreadZones[]
---@return integer
local function origin_of(trace, threads)
  local origin_ns = trace.values[1] and trace.values[1].time_ns
  for _, zones in ipairs(threads) do
    if zones[1] then
      origin_ns = math.min(origin_ns or math.maxinteger, zones[1].start_ns)
    end
  end
  return origin_ns or 0
end

--- Makes a whole trace the content of the recording, which is then complete.
---@param trace luaperf.Trace
function Recording:show(trace)
  local options = tables.merge(self.options, { worst = EXPLAINED_IN_TRACE })
  local summary, threads, all_frames = frames.summarize(trace, options)
  local encoder = batches.encoder(origin_of(trace, threads))
  add_batches(self, encoder:encode(trace, threads, all_frames, summary.worst))
  self.about = {
    source = self.about.source,
    live = false,
    frame = summary.frame,
    budget_ns = summary.budget_ns,
    warnings = summary.warnings,
    note = summary.note,
  }
end

--- Decodes the next bytes of a live stream. The page does not get them until they are put in a batch.
---@param bytes string
function Recording:feed(bytes)
  self.decoder:feed(bytes)
end

--- Adds a stream's new frames to the recent ones, and explains the slowest of the new ones.
---@param self luaperf.Recording
---@param new_frames luaperf.Frame[]
---@return luaperf.SlowFrame[]
local function explain_new_frames(self, new_frames)
  if #new_frames == 0 then
    return {}
  end
  local joined = tables.join(self.recent, new_frames)
  local first_recent = math.max(#joined - RECENT_FRAMES + 1, 1)
  self.recent = table.move(joined, first_recent, #joined, 1, {})

  local durations = {}
  for i, frame in ipairs(self.recent) do
    durations[i] = frame.duration_ns
  end
  return worst.explain(new_frames, self.recent, quantile.median(durations), EXPLAINED_IN_BATCH)
end

--- Puts what has been fed since the last call in a batch, and drops the batches that are too old.
---@param ended? boolean True if the stream has ended.
function Recording:flush(ended)
  if ended or self.decoder.problem then
    self.decoder:finish()
    self.about.live = false
  end
  -- The zones in a frame wait for its end, because the frame is explained from the zones in its batch.
  local filter = frames.filter({}, self.options)
  local trace = self.decoder:take(function(zone)
    return frames.matches(zone, filter)
  end)
  local threads = nesting.threads(trace.tracks)
  local new_frames = frames.find(threads, trace.spans, filter)
  local slow = explain_new_frames(self, new_frames)
  add_batches(self, self.encoder:encode(trace, threads, new_frames, slow))
  self.about.warnings = trace.warnings
  drop_old_batches(self)
end

--- Returns the batches that the page lacks, as the JSON that `Reply` in page/viewer.js describes.
---@param after integer The number of the last batch that the page has.
---@param unlimited? boolean Whether to include all the batches, however large the reply gets.
---@return string json
function Recording:reply(after, unlimited)
  local from = math.max(after + 1, self.first)
  local parts = {}
  local size = 0
  for number = from, self.last do
    if size >= REPLY_BYTES and not unlimited then
      break
    end
    local json = self.batches[number].json
    table.insert(parts, json)
    size = size + #json
  end
  local about = tables.merge(self.about, { first = self.first, from = from, last = self.last })
  return ('{"about":%s,"batches":[%s]}'):format(core.json(about), table.concat(parts, ","))
end

--- Makes an empty recording. Give it either a whole trace with `show`, or a stream with `feed`.
---@param source string The name that the page shows for the input.
---@param options luaperf.ViewOptions
---@return luaperf.Recording
function M.new(source, options)
  return setmetatable({
    about = {
      source = source,
      live = true,
      frame = frames.filter({}, options).name,
      budget_ns = options.budget and options.budget * 1e9,
      warnings = {},
      note = stream.NOTE,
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
  }, Recording)
end

return M
