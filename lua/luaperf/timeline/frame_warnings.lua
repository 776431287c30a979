--- Says what the summary of a trace leaves out, or cannot tell.
local number = require "luaperf.util.number"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- When no zone has the frame's name, a similar name is looked for among this many zones.
local MAX_SPELLINGS = 500

--- Time that is not attributed gets a warning from this share of all the frames' time.
local UNATTRIBUTED_SHARE = 0.1

local SUSPENSION_UNKNOWN = "it is not known when some coroutines yielded, so the self time of the zones "
  .. "marked ? may include time spent suspended, and their suspended time is an estimate"

local UNATTRIBUTED = "%d%% of the frames' time is not attributed: the coroutine or thread of a frame had no "
  .. "zone open then, or had several frames open at once"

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

--- Says that there are no frames, and which names would give some.
---@param summary luaperf.FrameSummary
---@return string
local function no_frames(summary)
  local problem = ("no zone named '%s' makes a frame%s"):format(summary.frame, suggest_spelling(summary))
  local names = {}
  for _, candidate in ipairs(summary.candidates or {}) do
    if candidate.name ~= summary.frame then
      table.insert(
        names,
        ("'%s' (%s %ss)"):format(candidate.name, number.whole(candidate.count), candidate.kind)
      )
    end
  end
  if #names == 0 then
    return problem .. "; name one with --frame"
  end
  return ("%s; name one with --frame, such as %s"):format(problem, table.concat(names, ", "))
end

--- Returns the warnings about the trace as a whole, whichever zones are its frames.
---@param trace luaperf.Trace
---@param recorder luaperf.RecorderSettings
---@param zones luaperf.ZoneTotal[]
---@return string[]
function M.of_trace(trace, recorder, zones)
  local warnings = tables.join(trace.warnings)
  if recorder.dropped then
    local words =
      "%d older or too deeply nested events were dropped; raise the tracer's capacity to keep more"
    table.insert(warnings, words:format(recorder.dropped))
  end
  if recorder.frames_within_budget then
    local words = "%d frames within the budget were discarded, so all figures describe only the slow frames"
    table.insert(warnings, words:format(recorder.frames_within_budget))
  elseif recorder.from_stream and recorder.budget_ns then
    table.insert(
      warnings,
      "frames within the budget were discarded, so all figures describe only the slow frames"
    )
  end
  for _, zone in ipairs(zones) do
    if zone.suspension_unknown then
      table.insert(warnings, SUSPENSION_UNKNOWN)
      break
    end
  end
  for name, reason in pairs(recorder.missing or {}) do
    table.insert(warnings, ("%s was not counted: %s"):format(name, reason))
  end
  return text.sort(warnings)
end

--- Returns the warnings about the frames that were found.
---@param summary luaperf.FrameSummary
---@param unfinished integer
---@return string[]
function M.of_frames(summary, unfinished)
  local warnings = {}
  if unfinished > 0 then
    local words = "%d frames had not ended when the trace did, and are left out"
    table.insert(warnings, words:format(unfinished))
  end
  if summary.frames == 0 then
    table.insert(warnings, no_frames(summary))
  end
  local slowest = summary.worst[1]
  if slowest and slowest.cause == "unknown" and not slowest.running_ns then
    table.insert(warnings, "to find causes, record counters on frames, as `luaperf trace --frame NAME` does")
  end
  local times = summary.time_ns
  if times and times.unattributed > 0 then
    local share = times.unattributed / (times.running + times.suspended + times.unattributed)
    if share >= UNATTRIBUTED_SHARE then
      table.insert(warnings, UNATTRIBUTED:format(math.floor(100 * share + 0.5)))
    end
  end
  return warnings
end

return M
