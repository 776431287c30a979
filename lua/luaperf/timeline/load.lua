--- Reads a trace from a file or a string, and defines what a trace holds once it is read.
--- The content decides whether it is read as a Chrome trace or as a stream.
---
--- A Chrome trace is JSON (chrome/init.lua). A stream is the binary format that a sender writes (stream.lua).
local chrome = require "luaperf.timeline.chrome"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local stream = require "luaperf.timeline.stream"

local M = {}

--- The size of the largest trace that is read.
M.MAX_BYTES = 1 << 30

--- A trace of calls that was made with all source text has labels such as `f ([string "local a = 1"]:3)`.
local STRING_CHUNK = " ([string "

--- Lua cuts such a name to 60 bytes, and JSON writes a byte as at most six.
local MAX_CHUNK_NAME_BYTES = 360

--- A zone is a named span of time on one track.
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
---@field instants { name: string, time_ns: integer }[]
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

---@param bytes string
---@param source string
---@return boolean
function M.is_stream(bytes, source)
  return stream.recognises(bytes) or source:find("%.despiker$") ~= nil
end

--- Reads a trace from a string. If it is not a trace, raises an error that names the source and the cause.
---@param bytes string
---@param source string A path, or other words that tell the user where the bytes came from.
---@return luaperf.Trace
function M.bytes(bytes, source)
  if M.is_stream(bytes, source) then
    return stream.parse(bytes)
  end
  local valid, result = pcall(function()
    return chrome.parse((errors.must(core.file_text(bytes))))
  end)
  if not valid then
    errors.fail("%s: %s", source, result)
  end
  return result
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
