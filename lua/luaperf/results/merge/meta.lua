--- Makes the `meta` of a pooled run from those of its runs.
---
--- A run's `meta` says when, where and at which commit it was measured.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- For these fields the latest run that sets one gives its value. Any other is kept only if it has the
--- same value in all the runs that state it.
local LATEST_WINS = tables.set({ "date", "interrupted", "base", "head" })

--- Returns the fields that the runs have in common. Warnings are not among them.
---@param all luaperf.Loaded[] The oldest first.
---@param conflicts luaperf.Conflict[]
---@return luaperf.Meta
function M.common(all, conflicts)
  local meta = {}
  local disputed = {}
  for _, loaded in ipairs(all) do
    for key, value in pairs(loaded.run.meta) do
      if LATEST_WINS[key] then
        meta[key] = value or meta[key]
      elseif meta[key] == nil then
        meta[key] = value
      elseif core.json(meta[key]) ~= core.json(value) then
        disputed[key] = true
      end
    end
  end
  -- Runs of one commit conflict if their uncommitted changes differ, and then the pool is of no commit.
  -- Likewise, a run that names no kind of core conflicts with one that does.
  for _, conflict in ipairs(conflicts) do
    if conflict.kind == "commit" or conflict.kind == "core_kind" then
      disputed[conflict.kind] = true
    end
  end
  for key in pairs(disputed) do
    meta[key] = nil
  end
  meta.warnings = nil
  meta.warning_codes = nil
  return meta
end

--- Returns the fields that hold the warnings of all the runs, and some more. It is empty if there are none.
---@param all luaperf.Loaded[]
---@param more luaperf.Warning[]
---@return luaperf.HasWarnings
function M.warning_fields(all, more)
  local list = tables.join(more)
  for _, loaded in ipairs(all) do
    tables.append(list, warnings.of(loaded.run.meta))
  end
  if #list == 0 then
    return {}
  end
  return warnings.sorted_fields(list)
end

return M
