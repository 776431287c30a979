--- Reads a Chrome trace (chrome/) or a stream (stream.lua), as far as is needed to find its frames. The content
--- decides which of the two it is. This folder runs in the tool, and this file defines what a trace holds.
---
--- A stream is read piece by piece, and each piece's zones are dropped before the next. A zone takes twenty
--- times as much memory once it is decoded. To find frames of another name, the stream is read again.
local chrome = require "luaperf.timeline.chrome"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local frame_warnings = require "luaperf.timeline.frame_warnings"
local frames = require "luaperf.timeline.frames"
local fs = require "luaperf.util.fs"
local metadata = require "luaperf.timeline.metadata"
local self_time = require "luaperf.timeline.self_time"
local stream = require "luaperf.timeline.stream"
local tables = require "luaperf.util.tables"
local totals = require "luaperf.timeline.totals"

local M = {}

--- The size of the largest trace that is read.
M.MAX_BYTES = 1 << 30

--- A trace of calls that was made with all source text has labels such as `f ([string "local a = 1"]:3)`.
local STRING_CHUNK = " ([string "

--- Lua cuts such a name to 60 bytes, and JSON writes a byte as at most six.
local MAX_CHUNK_NAME_BYTES = 360

--- The zones of a piece of this size fit in the CPU's cache.
local PIECE_BYTES = 1 << 16

---@class luaperf.Zone
---@field name string
---@field start_ns integer
---@field end_ns integer
---@field args table?
---@field track luaperf.Track
---@field order integer Of two zones with the same start and end, the one with the lower order is outside.

--- A track holds the events of one thread or one coroutine.
---@class luaperf.Track
---@field name string
---@field zones luaperf.Zone[]
---@field instants { name: string, time_ns: integer }[] Named moments.
---@field nested boolean? True if the zones are already sorted and each is a luaperf.NestedZone.
---@field thread luaperf.Track? On a coroutine's track, the track of the thread that ran the coroutine.
---@field has_suspensions boolean? True if each of the coroutine's suspensions is among its zones.

--- The value that a counter had at one moment.
---@class luaperf.CounterValue
---@field name string
---@field time_ns integer
---@field value number

---@class luaperf.Trace
---@field tracks luaperf.Track[]
---@field values luaperf.CounterValue[]
---@field spans luaperf.AsyncSpan[] In the order of their starts.
---@field metadata table The file's `metadata.luaperf`, unchecked. It is empty if the file has none.
---@field warnings string[]

--- A trace with all worked out that does not depend on the choice of frames.
---@class luaperf.Timeline
---@field metadata table
---@field spans luaperf.AsyncSpan[]
---@field find_frames fun(filter: luaperf.FrameFilter): luaperf.Frame[], integer Returns what `frames.find` does.
---@field zones luaperf.ZoneTotal[]
---@field recorder luaperf.RecorderSettings
---@field warnings string[]

--- Is called with a whole trace, or with each piece of a stream in turn.
---@alias luaperf.PieceVisitor fun(piece: luaperf.Trace, threads: luaperf.ThreadZones[])

---@param last luaperf.Trace The whole trace, or the last piece of a stream.
---@param by_name table<string, luaperf.ZoneTotal>
---@param find_frames fun(filter: luaperf.FrameFilter): luaperf.Frame[], integer
---@return luaperf.Timeline
local function new_timeline(last, by_name, find_frames)
  local zones = totals.ranked(by_name, "self_ns")
  local recorder = metadata.recorder(last.metadata)
  return {
    metadata = last.metadata,
    spans = last.spans,
    find_frames = find_frames,
    zones = zones,
    recorder = recorder,
    warnings = frame_warnings.of_trace(last, recorder, zones),
  }
end

--- Nests the zones of a whole trace, in place. Do that only once to a trace.
---@param trace luaperf.Trace
---@param visit luaperf.PieceVisitor?
---@return luaperf.Timeline
function M.of_trace(trace, visit)
  local threads = self_time.threads(trace.tracks)
  local by_name = {}
  totals.add(by_name, threads)
  if visit then
    visit(trace, threads)
  end
  return new_timeline(trace, by_name, function(filter)
    return frames.find(threads, trace.spans, filter)
  end)
end

--- Decodes a stream, and finds its frames. A frame is never divided between two pieces.
---@param bytes string
---@param filter luaperf.FrameFilter
---@param visit luaperf.PieceVisitor?
---@return luaperf.Frame[] frames
---@return integer unfinished
---@return luaperf.Trace last_piece
local function read_pieces(bytes, filter, visit)
  local decoder = stream.decoder()
  local all_frames = {}
  local all_unfinished = 0
  local piece
  for at = 1, math.max(#bytes, 1), PIECE_BYTES do
    decoder:feed(bytes:sub(at, at + PIECE_BYTES - 1))
    if at + PIECE_BYTES > #bytes then
      decoder:finish()
    end
    local threads, found, unfinished
    piece, threads, found, unfinished = frames.take_piece(decoder, filter, math.maxinteger)
    tables.append(all_frames, found)
    all_unfinished = all_unfinished + unfinished
    if visit then
      visit(piece, threads)
    end
  end
  frames.number(all_frames)
  return all_frames, all_unfinished, piece
end

---@param bytes string
---@param options luaperf.FrameOptions The frames that these choose are found in the same pass.
---@param visit luaperf.PieceVisitor?
---@return luaperf.Timeline
local function of_stream(bytes, options, visit)
  local first_filter = frames.filter({}, options)
  local by_name = {}
  local found, unfinished, last_piece = read_pieces(bytes, first_filter, function(piece, threads)
    totals.add(by_name, threads)
    if visit then
      visit(piece, threads)
    end
  end)
  return new_timeline(last_piece, by_name, function(filter)
    if filter.name == first_filter.name and filter.level == first_filter.level then
      return found, unfinished
    end
    local other_frames, other_unfinished = read_pieces(bytes, filter)
    return other_frames, other_unfinished
  end)
end

--- Reads a trace or a stream. If it is neither, raises an error that names the source and the cause.
---@param bytes string
---@param source string A path, or other words that tell the user where the bytes came from.
---@param options luaperf.FrameOptions
---@param visit luaperf.PieceVisitor?
---@return luaperf.Timeline
function M.of_bytes(bytes, source, options, visit)
  if stream.recognises(bytes) or source:find("%.despiker$") then
    return of_stream(bytes, options, visit)
  end
  local valid, result = pcall(function()
    return chrome.parse((errors.must(core.file_text(bytes))))
  end)
  if not valid then
    errors.fail("%s: %s", source, result)
  end
  return M.of_trace(result, visit)
end

--- Returns a trace in which a dot stands for each byte of source text in a chunk's name. No length changes, so
--- both JSON and a stream stay valid.
---@param bytes string
---@return string
local function without_chunk_text(bytes)
  local parts = {}
  local position = 1
  local _, opening = bytes:find(STRING_CHUNK, 1, true)
  while opening do
    local window = bytes:sub(opening + 1, opening + MAX_CHUNK_NAME_BYTES)
    local quote, excerpt = window:match('^(\\?")(.-)%1%]:%d+%)')
    if quote then
      table.insert(parts, bytes:sub(position, opening + #quote) .. ("."):rep(#excerpt))
      position = opening + #quote + #excerpt + 1
    end
    _, opening = bytes:find(STRING_CHUNK, math.max(position, opening + 1), true)
  end
  return position == 1 and bytes or table.concat(parts) .. bytes:sub(position)
end

--- Returns the bytes of a trace's file. Raises if it cannot be read.
---@param path string
---@param sources luaperf.SourcesChoice
---@return string
function M.read(path, sources)
  local bytes = errors.must(fs.read(path, M.MAX_BYTES))
  return sources == "all" and bytes or without_chunk_text(bytes)
end

return M
