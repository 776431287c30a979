--- Reads a trace in Chrome's JSON format, whether luaperf or another program wrote it. It may be an array or an object.
--- The text is decoded in small pieces, so that a trace that is cut off can be read up to the cut. It runs in the tool.
local builder = require "luaperf.timeline.chrome.builder"
local check = require "luaperf.agent.check"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local json_reader = require "luaperf.util.json"
local warnings = require "luaperf.util.warnings"

local M = {}

--- About this much text is decoded in one call.
local PIECE_BYTES = 1 << 12

local OPENING_BRACE = ("{"):byte()
local CLOSING_BRACKET = ("]"):byte()

--- Each pattern captures the position just inside the array of events. They are tried in this order.
local EVENTS_PATTERNS = {
  "^[ \t\r\n]*%[()[ \t\r\n]*[{%]]", -- The whole text is the array.
  "^[ \t\r\n]*%[()[ \t\r\n]*$", -- The array is cut off before its first event.
  '"traceEvents"[ \t\r\n]*:[ \t\r\n]*%[()', -- The array is a field of an object.
  "\n%[()[ \t\r\n]*{", -- The program printed other lines before the array.
}

local type = type

--- Returns the position of the quote that closes a JSON string, or nil if the string is cut off.
---@param json string
---@param start integer The position of the opening quote.
---@return integer?
local function string_end(json, start)
  local at, _, character = json:find('(["\\])', start + 1)
  while character == "\\" do
    at, _, character = json:find('(["\\])', at + 2)
  end
  return at
end

--- Returns the position of the brace that closes a JSON object, or nil if the object is cut off.
---@param json string
---@param start integer The position of the opening brace.
---@return integer?
local function object_end(json, start)
  local depth = 1
  local at = start ---@type integer?
  while at and depth > 0 do
    local found, _, character = json:find('([{}"])', at + 1)
    if character == '"' then
      found = string_end(json, found --[[@as integer]])
    elseif character == "{" then
      depth = depth + 1
    elseif character == "}" then
      depth = depth - 1
    end
    at = found
  end
  return at
end

--- Decodes many events in one call, which is much quicker than finding the end of each.
--- It guesses that the next "}, {" lies between two events, although it may be inside one.
---@param json string
---@param start integer The position of an event's opening brace.
---@param decode fun(json: string): any
---@return table[]? events Nil if the guess was wrong.
---@return integer finish The position of the last byte that was tried.
local function decode_piece(json, start, decode)
  local finish = json:find("}[ \t\r\n]*,[ \t\r\n]*{", start + PIECE_BYTES)
  if not finish then
    return nil, #json
  end
  local valid, events = pcall(decode, "[" .. json:sub(start, finish) .. "]")
  if not valid then
    return nil, finish
  end
  for i = 1, #events do
    if type(events[i]) ~= "table" then
      return nil, finish
    end
  end
  return events, finish
end

--- Decodes a single event. Raises if it is not valid JSON.
---@param json string
---@param start integer The position of the event's opening brace.
---@param decode fun(json: string): any
---@return table[]? events A list of the one event, or nil if the event is cut off.
---@return integer? finish The position of the event's last byte.
local function decode_one(json, start, decode)
  local finish = object_end(json, start)
  if not finish then
    return nil
  end
  local valid, result = pcall(decode, json:sub(start, finish))
  if not valid then
    errors.fail("the event at byte %d is not valid JSON (%s)", start, result)
  end
  return { result }, finish
end

--- Returns the position just inside the array of events, or nil if the text has no such array.
---@param json string
---@return integer?
local function find_events(json)
  for _, pattern in ipairs(EVENTS_PATTERNS) do
    local start = json:match(pattern)
    if start then
      return start
    end
  end
  return nil
end

--- Gives each event of the array to a builder. Raises if the array holds something that is not an event.
---@param json string
---@param at integer The position just inside the array.
---@param tracks luaperf.TracksBuilder
---@return integer? after The position after the array, or nil if the array is cut off.
local function read_events(json, at, tracks)
  local decode = json_reader.decoder()
  -- If a piece does not decode, the events up to its end are decoded one at a time.
  local piece_end = 0
  while true do
    at = tracks:add_simple_zones(json, at)
    local start = json:find("[^ \t\r\n,]", at)
    if not start then
      return nil
    elseif json:byte(start) == CLOSING_BRACKET then
      return start + 1
    elseif json:byte(start) ~= OPENING_BRACE then
      errors.fail("byte %d: expected an event, found %s", start, check.show(json:sub(start, start + 19)))
    end

    local events, finish
    if start > piece_end then
      events, finish = decode_piece(json, start, decode)
      piece_end = finish
    end
    if not events then
      events, finish = decode_one(json, start, decode)
    end
    if not events then
      return nil
    end
    for i = 1, #events do
      tracks:add(events[i])
    end
    at = finish + 1
  end
end

--- Returns the fields of the JSON object with which a text starts, or none if that is cut off or is not valid.
---@param object string?
---@return table
local function fields_of(object)
  local finish = object and object_end(object, 1)
  if not (object and finish) then
    return {}
  end
  local valid, fields = pcall(json_reader.decode, object:sub(1, finish))
  return valid and fields or {}
end

--- Returns the trace's `metadata.luaperf`, or an empty table. Raises if a later luaperf wrote the trace.
--- luaperf writes it after the events, and a program that sorts the keys puts it before them.
---@param json string
---@param start integer The position just inside the array of events.
---@param after_events integer? The position after the array. It is nil if the array is cut off.
---@return table
local function read_metadata(json, start, after_events)
  local before = json:sub(1, start - 1):match("^[^{]*({.*)")
  local after = after_events and json:match("^[ \t\r\n]*,(.*)", after_events)
  local metadata = fields_of(after and "{" .. after).metadata or fields_of(before and before .. "]}").metadata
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
  local start = find_events(json)
  if not start then
    errors.fail("not a Chrome trace: it is neither an array of events nor an object with 'traceEvents'")
  end

  local tracks_builder = builder.new()
  local after_events = read_events(json, start --[[@as integer]], tracks_builder)
  local tracks, values, spans, unusable = tracks_builder:finish()

  local found = {}
  if not after_events then
    table.insert(found, warnings.new("trace_cut_off"))
  end
  if unusable > 0 then
    table.insert(found, warnings.new("unusable_events", { count = unusable }))
  end
  return {
    tracks = tracks,
    values = values,
    spans = spans,
    metadata = read_metadata(json, start --[[@as integer]], after_events),
    warnings = warnings.texts(found),
  }
end

return M
