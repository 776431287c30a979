--- Pools the profiles that several runs have for one entry, and their explanations.
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Returns an entry's profile. If that names no recordings, the runs of the entry's rows stand for them.
---@param entry luaperf.Entry
---@return luaperf.ProfileData
local function identified_profile(entry)
  local profile = assert(entry.profile)
  if profile.recordings or #entry.results == 0 then
    return profile
  end
  local runs = {}
  for _, row in ipairs(entry.results) do
    runs[row.run] = true
  end
  return tables.merge(profile, { recordings = text.keys(runs) })
end

--- Returns the pool of an entry's profiles. If their modes differ, the newest profile's mode is kept.
---@param parts luaperf.Part[] The oldest first.
---@return luaperf.ProfileData? profile
---@return luaperf.Warning[] warnings
function M.of_entry(parts)
  local mode
  for _, part in ipairs(parts) do
    mode = part.entry.profile and part.entry.profile.mode or mode
  end
  if not mode then
    return nil, {}
  end
  local alike = {}
  local found = {}
  for _, part in ipairs(parts) do
    local profile = part.entry.profile
    if profile and profile.mode == mode then
      table.insert(alike, identified_profile(part.entry))
    elseif profile then
      table.insert(found, warnings.new("profile_not_pooled", { mode = profile.mode, kept = mode }))
    end
  end
  local pool = require "luaperf.profile.pool"
  local distinct, overlapping = pool.without_repeats(alike)
  if #overlapping > 0 then
    table.insert(found, warnings.new("profiles_overlap"))
  end
  return pool.pool(distinct), found
end

--- Returns the explanations of some comparisons. They cannot be pooled, because a file does not keep each
--- process's costs. So each case and metric has its newest one that did not fail.
---@param all luaperf.Loaded[] The oldest first.
---@return luaperf.Explanation[]? explanations Nil if no run has any, unless all say that no case changed.
function M.explanations(all)
  local explanations = {}
  local places = {}
  local all_were_asked = true
  for _, loaded in ipairs(all) do
    all_were_asked = all_were_asked and loaded.run.explanations ~= nil
    for _, explanation in ipairs(loaded.run.explanations or {}) do
      local key = summary.key(explanation) .. explanation.metric
      places[key] = places[key] or #explanations + 1
      if not explanation.error or not explanations[places[key]] then
        explanations[places[key]] = explanation
      end
    end
  end
  if #explanations == 0 and not all_were_asked then
    return nil
  end
  return explanations
end

return M
