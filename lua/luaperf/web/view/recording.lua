--- What the viewer has to show: a whole trace, or the newest part of a stream that is still coming.
local batches = require "luaperf.web.view.batches"
local core = require "luaperf.core"
local frames = require "luaperf.trace.frames"
local nesting = require "luaperf.trace.nesting"
local quantile = require "luaperf.util.quantile"
local stream = require "luaperf.trace.stream"
local tables = require "luaperf.util.tables"
local worst = require "luaperf.trace.worst"

local M = {}

M.KEEP_FRAMES = 100000

--- About two million zones.
local KEEP_BYTES = 64 << 20

local REPLY_BYTES = 8 << 20

--- Of a file, the worst frames to explain; of a stream, the worst in each batch, and the frames to go by.
local EXPLAINED, EXPLAINED_LIVE, RECENT = 50, 3, 240

---@class luaperf.ViewOptions: luaperf.FrameOptions
---@field keep integer? The newest frames of a stream to keep.

---@class luaperf.Recording
---@field about table What the page shows of the whole.
---@field package options luaperf.ViewOptions
---@field package batches table<integer, luaperf.Batch> From `first` to `last`.
---@field package first integer
---@field package last integer
---@field package bytes integer
---@field package frames integer
---@field package decoder luaperf.Decoder
---@field package packer luaperf.Packer
---@field package recent luaperf.Frame[]
local Recording = {}
Recording.__index = Recording

---@param self luaperf.Recording
---@param list luaperf.Batch[]
local function add(self, list)
  for _, batch in ipairs(list) do
    self.last, self.bytes, self.frames = self.last + 1, self.bytes + #batch.json, self.frames + batch.frames
    self.batches[self.last] = batch
  end
end

---@param trace luaperf.Trace
function Recording:show(trace)
  local summary, threads, found = frames.summarize(trace, tables.merge(self.options, { worst = EXPLAINED }))
  local origin_ns = trace.values[1] and trace.values[1].time_ns
  for _, zones in ipairs(threads) do
    origin_ns = zones[1] and math.min(origin_ns or math.maxinteger, zones[1].start_ns) or origin_ns
  end
  add(self, batches.packer(origin_ns or 0):pack(trace, threads, found, summary.worst))
  local about = self.about
  about.frame, about.warnings, about.budget_ns, about.live =
    summary.frame, summary.warnings, summary.budget_ns, false
end

---@param bytes string
function Recording:feed(bytes)
  self.decoder:feed(bytes)
end

---@param self luaperf.Recording
---@param found luaperf.Frame[]
---@return luaperf.SlowFrame[]
local function explain(self, found)
  local all, durations = tables.join(self.recent, found), {}
  self.recent = table.move(all, math.max(#all - RECENT + 1, 1), #all, 1, {})
  for i, frame in ipairs(self.recent) do
    durations[i] = frame.duration_ns
  end
  return found[1] and worst.explain(found, self.recent, quantile.median(durations), EXPLAINED_LIVE) or {}
end

--- Makes a batch of what has been fed since the last time, and drops the oldest.
---@param ended? boolean The stream has.
function Recording:settle(ended)
  local filter = frames.filter({}, self.options)
  if ended or self.decoder.fault then
    self.decoder:finish()
    self.about.live = false
  end
  local trace = self.decoder:take(function(zone)
    return frames.matches(zone, filter)
  end)
  local threads = nesting.threads(trace.tracks)
  local found = frames.find(threads, filter)
  add(self, self.packer:pack(trace, threads, found, explain(self, found)))
  self.about.warnings = trace.warnings
  while self.first < self.last do
    local oldest = self.batches[self.first]
    if self.bytes <= KEEP_BYTES and self.frames - oldest.frames < (self.options.keep or M.KEEP_FRAMES) then
      break
    end
    self.bytes, self.frames = self.bytes - #oldest.json, self.frames - oldest.frames
    self.batches[self.first], self.first = nil, self.first + 1
  end
end

--- For the page: the batches after the one that it has, and what is kept here.
---@param after integer
---@param whole? boolean However large.
---@return string json
function Recording:reply(after, whole)
  local parts, size, from = {}, 0, math.max(after + 1, self.first)
  while from + #parts <= self.last and (whole or size < REPLY_BYTES) do
    parts[#parts + 1] = self.batches[from + #parts].json
    size = size + #parts[#parts]
  end
  local about = core.json(tables.merge(self.about, { first = self.first, from = from, last = self.last }))
  return ('{"about":%s,"batches":[%s]}'):format(about, table.concat(parts, ","))
end

---@param source string Its name on the page.
---@param options luaperf.ViewOptions
---@return luaperf.Recording
function M.new(source, options)
  local frame, budget_ns = frames.filter({}, options).name, options.budget and options.budget * 1e9
  return setmetatable({
    about = { source = source, live = true, warnings = {}, frame = frame, budget_ns = budget_ns },
    options = options,
    batches = {},
    first = 1,
    last = 0,
    bytes = 0,
    frames = 0,
    decoder = stream.decoder(),
    packer = batches.packer(0),
    recent = {},
  }, Recording)
end

return M
