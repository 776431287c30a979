--- Reads a trace as far as is needed to find its frames: it nests the zones, and adds them up by name.
---
--- A stream is read piece by piece, and each piece's zones are dropped before the next. A zone takes twenty
--- times as much memory once it is decoded. To find frames of another name, the stream is read again.
local frame_warnings = require "luaperf.timeline.frame_warnings"
local frames = require "luaperf.timeline.frames"
local load = require "luaperf.timeline.load"
local metadata = require "luaperf.timeline.metadata"
local nesting = require "luaperf.timeline.self_time"
local stream = require "luaperf.timeline.stream"
local tables = require "luaperf.util.tables"
local totals = require "luaperf.timeline.totals"

local M = {}

--- The zones of a piece of this size fit in the CPU's cache.
local PIECE_BYTES = 1 << 16

--- Is called with a whole trace, or with each piece of a stream in turn.
---@alias luaperf.PieceVisitor fun(piece: luaperf.Trace, threads: luaperf.ThreadZones[])

---@param last luaperf.Trace The whole trace, or the last piece of a stream.
---@param by_name table<string, luaperf.ZoneTotal>
---@param find_frames fun(filter: luaperf.FrameFilter): luaperf.Frame[], integer
---@return luaperf.NestedTrace
local function new_nested(last, by_name, find_frames)
  local zones = totals.ranked(by_name)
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
---@return luaperf.NestedTrace
function M.of_trace(trace, visit)
  local threads = nesting.threads(trace.tracks)
  local by_name = {}
  totals.add(by_name, threads)
  if visit then
    visit(trace, threads)
  end
  return new_nested(trace, by_name, function(filter)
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
  local function is_frame(zone)
    return frames.matches(zone, filter)
  end
  local decoder = stream.decoder()
  local all_frames = {}
  local all_unfinished = 0
  local piece
  for at = 1, math.max(#bytes, 1), PIECE_BYTES do
    decoder:feed(bytes:sub(at, at + PIECE_BYTES - 1))
    if at + PIECE_BYTES > #bytes then
      decoder:finish()
    end
    piece = decoder:take(is_frame, math.maxinteger)
    local threads = nesting.threads(piece.tracks)
    local found, unfinished = frames.find(threads, piece.spans, filter)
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
---@return luaperf.NestedTrace
local function of_stream(bytes, options, visit)
  local first_filter = frames.filter({}, options)
  local by_name = {}
  local found, unfinished, last_piece = read_pieces(bytes, first_filter, function(piece, threads)
    totals.add(by_name, threads)
    if visit then
      visit(piece, threads)
    end
  end)
  return new_nested(last_piece, by_name, function(filter)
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
---@return luaperf.NestedTrace
function M.of_bytes(bytes, source, options, visit)
  if load.is_stream(bytes, source) then
    return of_stream(bytes, options, visit)
  end
  return M.of_trace(load.bytes(bytes, source), visit)
end

return M
