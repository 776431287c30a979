--- Pools the profiles that several runs have for one entry, and their explanations.
---
--- init.lua defines a run, an entry, a part and a row.
local summary = require "luaperf.results.summary"
local warnings = require "luaperf.results.warnings"

local M = {}

--- Returns the ids of the runs that measured an entry, and their number.
---@param entry luaperf.Entry
---@return table<string, true> ids
---@return integer count
local function runs_of(entry)
  local ids = {}
  local count = 0
  for _, row in ipairs(entry.results) do
    if not ids[row.run] then
      ids[row.run] = true
      count = count + 1
    end
  end
  return ids, count
end

--- Returns the parts' profiles, without those that another already holds. A part may be a copy of another, or a
--- pool that includes it. The rows tell, since a profile does not name its run.
---@param parts luaperf.Part[]
---@return luaperf.ProfileData[]
local function distinct_profiles(parts)
  local candidates = {}
  for place, part in ipairs(parts) do
    local ids, count = runs_of(part.entry)
    table.insert(candidates, { profile = part.entry.profile, ids = ids, count = count, place = place })
  end
  table.sort(candidates, function(a, b)
    if a.count ~= b.count then
      return a.count > b.count
    end
    return a.place < b.place
  end)
  local profiles = {}
  local taken = {}
  for _, candidate in ipairs(candidates) do
    local is_new = true
    for id in pairs(candidate.ids) do
      is_new = is_new and not taken[id]
    end
    if is_new then
      table.insert(profiles, candidate.profile)
      for id in pairs(candidate.ids) do
        taken[id] = true
      end
    end
  end
  return profiles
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
  local alike = {}
  local found = {}
  for _, part in ipairs(parts) do
    local profile = part.entry.profile
    if profile and profile.mode == mode then
      table.insert(alike, part)
    elseif profile then
      table.insert(found, warnings.new("profile_not_pooled", { mode = profile.mode, kept = mode }))
    end
  end
  local profiles = distinct_profiles(alike)
  if #profiles <= 1 then
    return profiles[1], found
  end
  return require("luaperf.profile.pool").pool(profiles), found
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
