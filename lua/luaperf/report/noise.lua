--- Reduces the warnings about noise, of which each entry stores its own, to what a report says of the whole run.
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- The codes of the warnings about noise.
M.CODES = tables.set({ "varying_time", "preempted", "preemption_charged" })

--- One warning that stands for those of several entries.
---@class luaperf.Noise
---@field warning luaperf.Warning
---@field entries luaperf.Entry[]

---@param warning luaperf.Warning
---@return number
local function share_of(warning)
  return tonumber(warning.values.share) or 0
end

--- Returns the warning with some code that has the largest share, among those of some entries.
---@param entries luaperf.Entry[]
---@param code string
---@return luaperf.Warning?
local function worst(entries, code)
  local found
  for _, entry in ipairs(entries) do
    for _, warning in ipairs(warnings.of(entry)) do
      if warning.code == code and (not found or share_of(warning) > share_of(found)) then
        found = warning
      end
    end
  end
  return found
end

--- Returns a string that an entry shares with those that it is compared with, if they took turns.
---@param entry luaperf.Entry
---@return string
local function team_of(entry)
  local compared = entry.side and summary.label(entry) or summary.rivals_key(entry)
  return ("s"):pack(compared) .. table.concat(summary.run_ids(entry.results), " ")
end

--- Returns whether an entry's time is uncertain, or may have been slowed by other work. Entries that took turns
--- met the same work, so their ratio holds, and the user has nothing to do about it.
---@param entry luaperf.Entry
---@param teams table<string, luaperf.Entry[]>
---@return boolean
local function is_disturbed(entry, teams)
  if worst({ entry }, "varying_time") then
    return true
  end
  return worst({ entry }, "preempted") ~= nil and #teams[team_of(entry)] == 1
end

--- Returns one warning for the entries that noise disturbed, which names its cause if that is known. The entries whose
--- time includes other work share another, because that work may be their own.
---@param measured luaperf.Entry[]
---@return luaperf.Noise[] noises No entry is in two of them.
function M.of(measured)
  local _, teams = tables.group(measured, team_of)
  local disturbed = {}
  local charged = {}
  for _, entry in ipairs(measured) do
    if worst({ entry }, "preemption_charged") then
      table.insert(charged, entry)
    elseif is_disturbed(entry, teams) then
      table.insert(disturbed, entry)
    end
  end
  local noises = {}
  if #disturbed > 0 then
    local warning = worst(disturbed, "preempted") or worst(disturbed, "varying_time")
    table.insert(noises, { warning = warning, entries = disturbed })
  end
  if #charged > 0 then
    table.insert(noises, { warning = worst(charged, "preemption_charged"), entries = charged })
  end
  return noises
end

return M
