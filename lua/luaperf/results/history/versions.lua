--- Puts the versions of a store in the order in which its history shows them.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A commit or a label that a store has results for.
---@class luaperf.StoredVersion
---@field kind "main"|"branch"|"try"
---@field branch string?
---@field version string
---@field commit string?
---@field subject string?
---@field committed integer? In seconds since 1970.
---@field depth integer? How many commits lead up to it, following only first parents.
---@field fork string? The commit at which its branch left the main one.
---@field date string? When it was first measured.
---@field after integer? For a branch or a try run: the place of the main commit that it follows, from 0.

--- A `committed` from this many seconds on is taken to be damaged. Below it, a year has four digits.
local MAX_COMMITTED = 1 << 37

--- Returns when a version was committed, or else measured, in a form that sorts as text.
---@param version luaperf.StoredVersion
---@return string
local function time_of(version)
  local committed = math.tointeger(version.committed)
  if committed and committed >= 0 and committed < MAX_COMMITTED then
    return os.date("!%Y-%m-%dT%H:%M:%SZ", committed) --[[@as string]]
  end
  return version.date or ""
end

--- Returns the versions by their depth if all have one, and otherwise by time.
---@param versions luaperf.StoredVersion[]
---@return luaperf.StoredVersion[]
function M.sorted(versions)
  local all_have_depth = true
  for _, version in ipairs(versions) do
    if not version.depth then
      all_have_depth = false
    end
  end
  local keys = {}
  for _, version in ipairs(versions) do
    local depth = ("%012.0f"):format(version.depth or 0)
    keys[version] = table.concat({
      all_have_depth and depth or "",
      time_of(version),
      depth,
      text.natural(version.version),
      version.kind,
      version.branch or "",
    }, "\0")
  end
  local sorted = tables.join(versions)
  table.sort(sorted, function(a, b)
    return core.precedes(keys[a], keys[b])
  end)
  return sorted
end

--- Returns the place, from 0, of the last main commit that is no later than a time.
---@param commits luaperf.StoredVersion[]
---@param committed integer?
---@return integer?
local function last_place_before(commits, committed)
  if not committed then
    return nil
  end
  for i = #commits, 1, -1 do
    if commits[i].committed and commits[i].committed <= committed then
      return i - 1
    end
  end
  return nil
end

--- Returns copies of the versions that are off the main branch, each with its `after`. That is the commit
--- that it forked from, or else the last one before it in time, or else the last one of all.
---@param others luaperf.StoredVersion[]
---@param commits luaperf.StoredVersion[] The main branch, in order.
---@return luaperf.StoredVersion[]
function M.placed(others, commits)
  local places = {}
  for i, version in ipairs(commits) do
    if version.commit then
      places[version.commit] = i - 1
    end
  end
  local placed = {}
  for i, version in ipairs(others) do
    local after = places[version.fork or version.commit] or last_place_before(commits, version.committed)
    placed[i] = tables.merge(version, { after = after or #commits - 1 })
  end
  return placed
end

return M
