-- Helpers for the tracer's tests, among them a check of the rules by which Perfetto and DevTools accept a trace.
local cjson = require "cjson"
local lu = require "luaunit"
local stream = require "luaperf.timeline.stream"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local trace = require "luaperf.trace"

local M = {}

-- Returns a tracer that is installed and enabled until the test ends.
function M.start(options)
  local tracer = trace.new(options)
  support.after(function()
    tracer:close()
  end)
  tracer:install()
  tracer:enable()
  return tracer
end

-- Reads a time from an event's JSON text, because the decoded float would not be exact.
local function nanoseconds(line, key)
  local whole, fraction = line:match(',"' .. key .. '":(%d+)%.?(%d?%d?%d?)[,}]')
  assert(whole, line)
  return tonumber(whole) * 1000 + tonumber((fraction .. "000"):sub(1, 3))
end

local function assert_nested(slices)
  table.sort(slices, function(a, b)
    if a.from ~= b.from then
      return a.from < b.from
    end
    return a.to > b.to
  end)
  local open_ends = {}
  for _, slice in ipairs(slices) do
    while #open_ends > 0 and open_ends[#open_ends] <= slice.from do
      table.remove(open_ends)
    end
    assert(#open_ends == 0 or slice.to <= open_ends[#open_ends], "slices partly overlap")
    table.insert(open_ends, slice.to)
    assert(#open_ends <= 512, "deeper than Perfetto allows")
  end
end

local EVENT_TYPES = { X = true, I = true, C = true, b = true, e = true, M = true }

local function assert_required_fields(event, line)
  assert(type(event.name) == "string" and type(event.cat) == "string", line)
  assert(EVENT_TYPES[event.ph], line)
  assert(event.ts >= 0, line)
  assert(event.pid >= 1 and event.pid < 2 ^ 32, line)
  assert(event.tid >= 1 and event.tid < 2 ^ 32, line)
end

-- Raises an error unless the viewers would accept the trace. Returns the decoded document.
function M.check_json(json)
  assert(json:find('^{"') and utf8.len(json), "Perfetto would not take it for JSON")
  local strict = cjson.new()
  strict.decode_invalid_numbers(false)
  local document = strict.decode(json)
  local slices_by_track = {}
  local track_names = {}
  local open_spans = {}
  local count = 0
  for line in json:gmatch('\n({"name":[^\n]*)') do
    count = count + 1
    local event = document.traceEvents[count]
    assert_required_fields(event, line)
    if event.name == "thread_name" and not track_names[event.tid] then
      track_names[event.tid] = event.args.name
    end
    assert(event.ph == "M" or track_names[event.tid], "a track without a name")
    if event.ph == "X" then
      slices_by_track[event.tid] = slices_by_track[event.tid] or {}
      local from = nanoseconds(line, "ts")
      table.insert(slices_by_track[event.tid], { from = from, to = from + nanoseconds(line, "dur") })
    elseif event.ph == "C" then
      assert(type(event.args.value) == "number", line)
    elseif event.ph == "b" or event.ph == "e" then
      local key = event.cat .. "\0" .. event.name .. "\0" .. event.id
      local change = event.ph == "b" and 1 or -1
      open_spans[key] = (open_spans[key] or 0) + change
      assert(open_spans[key] >= 0, "an async end without its beginning")
    end
  end
  assert(count == #document.traceEvents)
  for _, slices in pairs(slices_by_track) do
    assert_nested(slices)
  end
  for _, open in pairs(open_spans) do
    assert(open == 0, "an async span without its end")
  end
  return document
end

-- Returns an event's name, followed by its flags.
local function label_of(event)
  local label = event.name
  for _, flag in ipairs({ "error", "unclosed", "unfinished" }) do
    if event.args and event.args[flag] then
      label = label .. "!" .. flag
    end
  end
  return label
end

local function draw_track(events)
  local text = ""
  local open_ends = {}
  for _, event in ipairs(events) do
    local end_time = event.time + (event.duration or 0)
    while #open_ends > 0 and open_ends[#open_ends] < end_time do
      text = text .. ")"
      table.remove(open_ends)
    end
    text = text .. " " .. label_of(event)
    if event.duration then
      text = text .. "("
      table.insert(open_ends, end_time)
    else
      text = text .. ":" .. event.phase
    end
  end
  text = text .. (")"):rep(#open_ends)
  return text:gsub("%(%)", ""):gsub("%( ", "("):sub(2)
end

-- Checks the export, and draws the events as text, such as "a(b c!unclosed) | d:I". Brackets hold what
-- is inside a zone, a bar separates tracks, and an event that is no zone has its letter after a colon.
function M.shape(tracer)
  local document = M.check_json(tracer:json())
  local events = tracer:events()
  lu.assertTrue(#document.traceEvents > #events)
  local tracks = {}
  local track_by_id = {}
  for _, event in ipairs(events) do
    if not track_by_id[event.thread] then
      track_by_id[event.thread] = {}
      table.insert(tracks, track_by_id[event.thread])
    end
    table.insert(track_by_id[event.thread], event)
  end
  local drawings = {}
  for i, track in ipairs(tracks) do
    drawings[i] = draw_track(track)
  end
  return table.concat(drawings, " | ")
end

-- Does the same for a trace with one track, from its JSON. A zone comes after those inside it there.
function M.shape_of_json(json)
  local drawn = {}
  for _, event in ipairs(M.check_json(json).traceEvents) do
    local inside = {}
    while event.dur and #drawn > 0 and drawn[#drawn].time >= event.ts do
      table.insert(inside, 1, table.remove(drawn).text)
    end
    local text = label_of(event) .. (event.dur and "" or ":" .. event.ph)
    if event.ph ~= "M" then
      text = #inside > 0 and ("%s(%s)"):format(text, table.concat(inside, " ")) or text
      table.insert(drawn, { time = event.ts, text = text })
    end
  end
  return table.concat(tables.column(drawn, "text"), " ")
end

-- Decodes a whole stream as one piece.
function M.decode_stream(bytes)
  local decoder = stream.decoder()
  decoder:feed(bytes)
  decoder:finish()
  return decoder:take()
end

return M
