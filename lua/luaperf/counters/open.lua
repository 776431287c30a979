--- Opens events whose counts are read as Readings, and puts into words what came of opening them.
local agent_counters = require "luaperf.agent.counters"
local reading = require "luaperf.counters.reading"

local M = {}

M.COMPILED = "LuaJIT compiles the code, which then runs no instructions of the Lua VM"

local OBSTACLES = {
  package = "it counts a whole package, not a process; count all CPUs",
  foreign = "the Lua VM is counted only from inside its own process",
  compiled = M.COMPILED,
}

local LIMITS = {
  ["user mode"] = reading.USER_ONLY,
  children = "child processes are included; to leave them out takes Linux 5.13",
  hook = "includes the cost of counting lua.instructions; count that separately",
}

--- Returns why an event has no count, or nil if it has one.
---@param event luaperf.Event
---@param opened luaperf.Opened
---@return string?
local function why_missing(event, opened)
  if opened.obstacle == "refused" then
    local reasons = require "luaperf.counters.reasons"
    return reasons.refusal(event, opened.errno, opened.message, opened.paranoid_level)
  elseif opened.obstacle == "unavailable" then
    return event.missing or event.unknown
  end
  return OBSTACLES[opened.obstacle]
end

--- Words the outcomes of opening some events, in this process or in an agent.
---@param events luaperf.Event[]
---@param outcomes luaperf.Opened[]
---@return table<string, string> missing For each event that cannot be counted, the reason.
---@return table<string, string> notes For each event whose count has a limit, that limit.
function M.explain(events, outcomes)
  local missing = {}
  local notes = {}
  for slot, opened in ipairs(outcomes) do
    local event = events[slot]
    local own_note = opened.source == "kernel" and opened.limit ~= "hook" and event.note
    missing[event.name] = why_missing(event, opened)
    notes[event.name] = own_note or LIMITS[opened.limit]
  end
  return missing, notes
end

--- Opens the events that can be counted, and returns a handle that is stopped. The layout says why
--- the others cannot.
---@param events luaperf.Event[]
---@param scope? luaperf.Scope The default is the calling thread.
---@return luaperf.Counters
---@return luaperf.Layout
---@return integer? errno That of the first refusal.
function M.some(events, scope)
  local layout = { events = events }
  local counters, outcomes, user_reads = agent_counters.open(events, scope, reading.adopter(layout))
  layout.missing, layout.notes = M.explain(events, outcomes)
  layout.user_reads = user_reads
  local errno
  for _, opened in ipairs(outcomes) do
    errno = errno or opened.errno
  end
  return counters, layout, errno
end

return M
