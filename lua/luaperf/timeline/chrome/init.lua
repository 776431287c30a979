--- Reads a trace in Chrome's JSON format, whether luaperf or another program wrote it.
--- The trace may be an array or an object, may use X events or B and E events, and may be cut off at the end.
---
--- An X event is a whole zone, which is a named span of time. B and E events begin and end a zone.
local builder = require "luaperf.timeline.chrome.builder"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local scanner = require "luaperf.timeline.chrome.scanner"

local M = {}

--- Returns the trace's `metadata.luaperf`, or an empty table. Raises if a later luaperf wrote the trace.
---@param json string
---@param after_events integer? The position after the array of events. It is nil if the array is cut off.
---@return table
local function read_metadata(json, after_events)
  local fields = after_events and scanner.remaining_fields(json, after_events)
  local metadata = fields and fields.metadata
  if type(metadata) ~= "table" or type(metadata.luaperf) ~= "table" then
    return {}
  end
  if type(metadata.luaperf.format) == "number" then
    format_version.check(metadata.luaperf.format)
  end
  return metadata.luaperf
end

--- Returns the trace that a text holds. Raises if the text is not a Chrome trace.
---@param json string
---@return luaperf.Trace
function M.parse(json)
  if not json:find("[^ \t\r\n]") then
    errors.fail("the file is empty")
  end
  local start = scanner.find_events(json)
  if not start then
    errors.fail("not a Chrome trace: it is neither an array of events nor an object with 'traceEvents'")
  end

  local tracks_builder = builder.new()
  local after_events = scanner.read_events(json, start --[[@as integer]], tracks_builder)
  local tracks, values, spans, unusable = tracks_builder:finish()

  local warnings = {}
  if not after_events then
    table.insert(warnings, "the file is cut off, so only the events before the cut are shown")
  end
  if unusable > 0 then
    local warning = "%d events lack a time, a duration or a beginning, and are left out"
    table.insert(warnings, warning:format(unusable))
  end
  return {
    tracks = tracks,
    values = values,
    spans = spans,
    metadata = read_metadata(json, after_events),
    warnings = warnings,
  }
end

return M
