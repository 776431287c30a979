--- Puts into words what came of opening events.
local reading = require "luaperf.agent.reading"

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

--- Returns the message for counters that cannot be opened.
---@param missing table<string, string> For each event that cannot be counted, the reason.
---@return string
function M.refusal(missing)
  return "cannot count " .. table.concat(require("luaperf.util.grid").by_reason(missing), "; ")
end

return M
