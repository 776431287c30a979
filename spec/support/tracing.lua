-- What the tracer's tests share, and the rules by which Perfetto and DevTools accept a trace.
local cjson = require "cjson"
local lu = require "luaunit"
local support = require "spec.support"
local trace = require "luaperf.trace"

local M = {}

-- Installed and enabled until the test ends.
function M.start(options)
  local tracer = trace.new(options)
  support.after(function()
    tracer:close()
  end)
  tracer:install()
  tracer:enable()
  return tracer
end

local function nanoseconds(line, key)
  local whole, fraction = line:match(',"' .. key .. '":(%d+)%.?(%d?%d?%d?)[,}]')
  return whole and tonumber(whole) * 1000 + tonumber((fraction .. "000"):sub(1, 3))
end

local function assert_nested(slices)
  table.sort(slices, function(a, b)
    return a.from < b.from or a.from == b.from and a.to > b.to
  end)
  local ends = {}
  for _, slice in ipairs(slices) do
    while ends[1] and ends[#ends] <= slice.from do
      ends[#ends] = nil
    end
    assert(slice.to <= (ends[#ends] or slice.to), "slices partly overlap")
    ends[#ends + 1] = slice.to
    assert(#ends <= 512, "deeper than Perfetto allows")
  end
end

local PHASES = { X = true, I = true, C = true, b = true, e = true, M = true }

-- Returns the decoded document.
function M.check_json(json)
  assert(json:find('^{"') and utf8.len(json), "Perfetto would not take it for JSON")
  local strict = cjson.new()
  strict.decode_invalid_numbers(false)
  local document, tracks, named, spans, i = strict.decode(json), {}, {}, {}, 0
  for line in json:gmatch('\n({"name":[^\n]*)') do
    i = i + 1
    local event = document.traceEvents[i]
    assert(
      type(event.name) == "string" and type(event.cat) == "string" and PHASES[event.ph] and event.ts >= 0,
      line
    )
    assert(event.pid >= 1 and event.pid < 2 ^ 32 and event.tid >= 1 and event.tid < 2 ^ 32, line)
    named[event.tid] = named[event.tid] or event.name == "thread_name" and event.args.name
    assert(event.ph == "M" or named[event.tid], "a track without a name")
    if event.ph == "X" then
      tracks[event.tid] = tracks[event.tid] or {}
      local from = nanoseconds(line, "ts")
      table.insert(tracks[event.tid], { from = from, to = from + assert(nanoseconds(line, "dur"), line) })
    elseif event.ph == "C" then
      assert(type(event.args.value) == "number", line)
    elseif event.ph == "b" or event.ph == "e" then
      local key = event.cat .. "\0" .. event.name .. "\0" .. event.id
      spans[key] = (spans[key] or 0) + (event.ph == "b" and 1 or -1)
      assert(spans[key] >= 0, "an async end without its beginning")
    end
  end
  assert(i == #document.traceEvents)
  for _, slices in pairs(tracks) do
    assert_nested(slices)
  end
  for _, open in pairs(spans) do
    assert(open == 0, "an async span without its end")
  end
  return document
end

-- Checks the export, and draws the events: "a(b c!unclosed) | d", with a part for each track.
function M.shape(tracer)
  local document, events, parts, by_track = M.check_json(tracer:json()), tracer:events(), {}, {}
  for _, event in ipairs(events) do
    local track = by_track[event.thread] or { ends = {}, text = "" }
    parts[#parts + 1], by_track[event.thread] = not by_track[event.thread] and track or nil, track
    while track.ends[1] and track.ends[#track.ends] < event.time + (event.duration or 0) do
      track.text, track.ends[#track.ends] = track.text .. ")", nil
    end
    local args = event.args or {}
    local flag = args.error and "!error"
      or args.unclosed and "!unclosed"
      or args.unfinished and "!unfinished"
      or ""
    track.text = track.text .. " " .. event.name .. flag .. (event.duration and "(" or ":" .. event.phase)
    track.ends[#track.ends + 1] = event.duration and event.time + event.duration
  end
  for i, track in ipairs(parts) do
    parts[i] = (track.text .. (")"):rep(#track.ends)):gsub("%(%)", ""):gsub("%( ", "("):sub(2)
  end
  lu.assertTrue(#document.traceEvents > #events)
  return table.concat(parts, " | ")
end

return M
