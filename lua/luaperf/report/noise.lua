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

--- Returns the largest share in the warnings that some entries have with a code, or nil if they have none.
--- A warning that has no share counts as 0.
---@param entries luaperf.Entry[]
---@param code string
---@return number?
local function largest_share(entries, code)
  local largest
  for _, entry in ipairs(entries) do
    for _, warning in ipairs(warnings.of(entry)) do
      if warning.code == code then
        largest = math.max(largest or 0, tonumber(warning.values.share) or 0)
      end
    end
  end
  return largest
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
  if largest_share({ entry }, "varying_time") then
    return true
  end
  return largest_share({ entry }, "preempted") ~= nil and #teams[team_of(entry)] == 1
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
    if largest_share({ entry }, "preemption_charged") then
      table.insert(charged, entry)
    elseif is_disturbed(entry, teams) then
      table.insert(disturbed, entry)
    end
  end
  local noises = {}
  if #disturbed > 0 then
    local share = largest_share(disturbed, "preempted")
    local warning = share and warnings.new("any_preempted", { share = share }) or warnings.new("varying_time")
    table.insert(noises, { warning = warning, entries = disturbed })
  end
  if #charged > 0 then
    local warning = warnings.new("any_charged", { share = largest_share(charged, "preemption_charged") })
    table.insert(noises, { warning = warning, entries = charged })
  end
  return noises
end

return M
