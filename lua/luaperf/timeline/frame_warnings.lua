--- Finds what the summary of a trace leaves out, or cannot tell. It runs in the tool.
local number = require "luaperf.util.number"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- When no zone has the frame's name, a similar name is looked for among this many zones.
local MAX_SPELLINGS = 500

--- Time that is not attributed gets a warning from this share of all the frames' time.
local UNATTRIBUTED_SHARE = 0.1

--- A stream has no coroutines, so a reader cannot tell which zones this note applies to.
local STREAM_NOTE = "A stream has no async spans, and does not record when a coroutine yields. A zone that "
  .. "yields is cut into pieces, which each count as a call or a frame, and whose self time may include "
  .. "time spent suspended. A .json trace shows all of these."

--- Says what the format of a trace cannot show, if there is any such thing.
---@param recorder luaperf.RecorderSettings
---@return string?
function M.note(recorder)
  return recorder.from_stream and STREAM_NOTE or nil
end

--- Returns words such as " (did you mean 'tick'?)" if the frame's name looks like a misspelt one.
---@param summary luaperf.FrameSummary
---@return string
local function suggest_spelling(summary)
  if summary.frame == "frame" then -- Nobody typed this name, since it is the default.
    return ""
  end
  local names = {}
  for i = 1, math.min(#summary.zones, MAX_SPELLINGS) do
    names[i] = summary.zones[i].name
  end
  for _, candidate in ipairs(summary.candidates or {}) do
    table.insert(names, candidate.name)
  end
  return spelling.suggest(summary.frame, names)
end

--- Returns the warning that there are no frames, with the names that would give some.
---@param summary luaperf.FrameSummary
---@return luaperf.Warning
local function no_frames(summary)
  local names = {}
  for _, candidate in ipairs(summary.candidates or {}) do
    if candidate.name ~= summary.frame then
      local count = number.whole(candidate.count)
      table.insert(names, ("'%s' (%s %ss)"):format(candidate.name, count, candidate.kind))
    end
  end
  local values =
    { frame = summary.frame, suggestion = suggest_spelling(summary), candidates = table.concat(names, ", ") }
  return warnings.new("no_frames", values)
end

--- Returns the words of the warnings about the trace as a whole, whichever zones are its frames.
---@param trace luaperf.Trace
---@param recorder luaperf.RecorderSettings
---@param zones luaperf.ZoneTotal[]
---@return string[]
function M.of_trace(trace, recorder, zones)
  local found = {}
  if recorder.dropped then
    table.insert(found, warnings.new("dropped_events", { count = recorder.dropped }))
  end
  if recorder.frames_within_budget or (recorder.from_stream and recorder.budget_ns) then
    table.insert(found, warnings.new("fast_frames_discarded", { count = recorder.frames_within_budget }))
  end
  for _, zone in ipairs(zones) do
    if zone.suspension_unknown then
      table.insert(found, warnings.new("suspension_unknown"))
      break
    end
  end
  for _, zone in ipairs(zones) do
    if zone.cut_short then
      table.insert(found, warnings.new("zones_cut_short", { name = zone.name, count = zone.cut_short }))
    end
  end
  for name, reason in pairs(recorder.missing or {}) do
    table.insert(found, warnings.new("not_counted", { name = name, reason = reason }))
  end
  return text.sort(tables.join(trace.warnings, warnings.texts(found)))
end

--- Returns the words of the warnings about the frames that were found.
---@param summary luaperf.FrameSummary
---@param unfinished integer
---@return string[]
function M.of_frames(summary, unfinished)
  local found = {}
  if unfinished > 0 then
    table.insert(found, warnings.new("unfinished_frames", { count = unfinished }))
  end
  if summary.frames == 0 then
    table.insert(found, no_frames(summary))
  end
  local slowest = summary.worst[1]
  if slowest and slowest.cause == "unknown" and not slowest.running_ns then
    table.insert(found, warnings.new("causes_unknown"))
  end
  local times = summary.time_ns
  if times and times.unattributed > 0 then
    local share = times.unattributed / (times.running + times.suspended + times.unattributed)
    if share >= UNATTRIBUTED_SHARE then
      table.insert(found, warnings.new("unattributed_time", { percent = math.floor(100 * share + 0.5) }))
    end
  end
  return warnings.texts(found)
end

return M
