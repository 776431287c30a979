--- Reads standard input or a FIFO for the viewer, without blocking.
--- A stream is shown as it arrives. A Chrome trace is shown once all of it has arrived.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local stream = require "luaperf.timeline.stream"
local timelines = require "luaperf.timeline"

local M = {}

--- What arrives of a stream within 100 ms goes into one batch.
local BATCH_NS = 100000000

---@class luaperf.ViewerPipe
---@field ended_ns integer? When the input ended, if it has.
---@field package input luaperf.Descriptor
---@field package source string The name of the input in an error message.
---@field package shown luaperf.ShownTrace
---@field package format "unknown"|"stream"|"chrome" It is unknown until the first few bytes have arrived.
---@field package buffer string[] What has arrived, for as long as it is not known to be a stream.
---@field package buffered integer The number of bytes in `buffer`.
---@field package batched_ns integer When the last batch was made.
local Pipe = {}
Pipe.__index = Pipe

--- Passes on a stream's bytes, and makes a batch if one is due.
---@param self luaperf.ViewerPipe
---@param bytes string
local function feed_stream(self, bytes)
  self.shown:feed(bytes)
  if core.now() - self.batched_ns > BATCH_NS then
    self.shown:flush()
    self.batched_ns = core.now()
  end
end

--- Returns the content of the buffer, and empties it.
---@param self luaperf.ViewerPipe
---@return string
local function take_buffer(self)
  local bytes = table.concat(self.buffer)
  self.buffer = {}
  self.buffered = 0
  return bytes
end

--- Keeps bytes for later, and decides the format as soon as there are enough of them.
---@param self luaperf.ViewerPipe
---@param bytes string
local function add_to_buffer(self, bytes)
  table.insert(self.buffer, bytes)
  self.buffered = self.buffered + #bytes
  if self.buffered > timelines.MAX_BYTES then
    errors.fail("%s: larger than the limit of %d MiB", self.source, timelines.MAX_BYTES >> 20)
  end
  if self.format == "unknown" and self.buffered >= stream.RECOGNISE_BYTES then
    if stream.recognises(table.concat(self.buffer)) then
      self.format = "stream"
      feed_stream(self, take_buffer(self))
    else
      self.format = "chrome"
    end
  end
end

--- Shows the rest at the end of the input. An input with no bytes counts as an empty stream.
---@param self luaperf.ViewerPipe
local function finish(self)
  if self.buffered == 0 then
    self.shown:flush(true) -- The argument says that the stream has ended.
  else
    self.shown:show(take_buffer(self), self.source)
  end
  self.ended_ns = core.now()
end

--- Reads until nothing more is waiting, the input ends or the deadline passes.
--- Raises if the input is too large or is not a trace.
---@param deadline_ns integer
function Pipe:read(deadline_ns)
  while not self.ended_ns do
    local bytes = self.input:read(0) -- It does not wait. It gives "" if nothing is there, and nil at the end.
    if not bytes then
      finish(self)
    elseif self.format == "stream" then
      -- This is done even with no new bytes, because the earlier ones may be due for a batch.
      feed_stream(self, bytes)
    elseif bytes ~= "" then
      add_to_buffer(self, bytes)
    end
    if bytes == "" or core.now() > deadline_ns then
      break
    end
  end
end

function Pipe:__close()
  self.input:close()
end

--- Opens a FIFO or standard input. Raises if it cannot.
---@param path string? Nil means standard input.
---@param shown luaperf.ShownTrace
---@return luaperf.ViewerPipe
function M.open(path, shown)
  return setmetatable({
    input = errors.must(core.input(path)),
    source = path or "standard input",
    shown = shown,
    format = "unknown",
    buffer = {},
    buffered = 0,
    batched_ns = 0,
  }, Pipe)
end

return M
