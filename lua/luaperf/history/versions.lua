--- Puts the versions of a store in the order in which its history shows them.
local core = require "luaperf.core"
local lineages = require "luaperf.history.lineage"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A commit or a label that a store has results for.
---@class luaperf.StoredVersion
---@field kind "main"|"branch"|"try"|"abandoned"|"merged" lineage.lua defines the last two.
---@field branch string?
---@field version string
---@field commit string?
---@field subject string?
---@field committed integer? In seconds since 1970.
---@field depth integer? How many commits lead up to it, following only first parents.
---@field parents string[]?
---@field fork string? The commit at which its branch left the main one.
---@field date string? When it was first measured.
---@field after integer? Off the main line: the place of the main commit that it follows, from 0.
---@field distance integer? On the main line: how many commits it lies after the version before it, if that is known.
---@field follows_gap boolean? On the main line: commits without results lie between it and the version before it.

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

--- Returns a text that sorts a version by time. Of one second, a version with no depth comes last.
---@param version luaperf.StoredVersion
---@param lineage luaperf.Lineage?
---@return string
local function time_key(version, lineage)
  return table.concat({
    time_of(version),
    version.depth and ("%012.0f"):format(version.depth) or "none",
    ("%012d"):format(lineage and lineage.tip_ranks[version.commit] or 0),
    text.natural(version.version),
    version.kind,
    version.branch or "",
  }, "\0")
end

--- Returns the likeliest order of versions, for those whose ancestry does not decide it. Where the graph has a
--- hole below them, versions with a depth keep its order among themselves. The others are fitted in by time.
---@param versions luaperf.StoredVersion[]
---@param lineage luaperf.Lineage?
---@return luaperf.StoredVersion[]
local function likely_order(versions, lineage)
  local keys = {}
  local by_depth = {}
  local by_time = {}
  for _, version in ipairs(versions) do
    keys[version] = time_key(version, lineage)
    local is_rooted = lineage and version.commit and lineage.is_rooted(version.commit)
    table.insert(version.depth and not is_rooted and by_depth or by_time, version)
  end
  local function is_earlier(a, b)
    return core.precedes(keys[a], keys[b])
  end
  table.sort(by_time, is_earlier)
  table.sort(by_depth, function(a, b)
    return a.depth < b.depth or (a.depth == b.depth and is_earlier(a, b))
  end)
  local ordered = {}
  for place = #versions, 1, -1 do
    local takes_depth = #by_time == 0
      or (#by_depth > 0 and is_earlier(by_time[#by_time], by_depth[#by_depth]))
    ordered[place] = table.remove(takes_depth and by_depth or by_time)
  end
  return ordered
end

--- Returns versions with each after those of its ancestors, and otherwise in their likeliest order.
---@param versions luaperf.StoredVersion[]
---@param lineage luaperf.Lineage
---@return luaperf.StoredVersion[]
local function by_ancestry(versions, lineage)
  local likely = likely_order(versions, lineage)
  local by_commit = {}
  for _, version in ipairs(likely) do
    local key = version.commit or version
    by_commit[key] = by_commit[key] or {}
    table.insert(by_commit[key], version)
  end
  local ordered = {}
  local seen = {}
  for _, version in ipairs(likely) do
    for _, key in
      ipairs(version.commit and lineages.ancestors(lineage.graph, version.commit, seen) or { version })
    do
      tables.append(ordered, by_commit[key] or {})
    end
  end
  return ordered
end

--- Returns the fields that say how far a version of the main line lies after the one before it.
---@param version luaperf.StoredVersion
---@param previous luaperf.StoredVersion
---@param graph luaperf.CommitGraph
---@return table
local function spacing(version, previous, graph)
  local distance = version.commit
    and previous.commit
    and lineages.distance(graph, version.commit, previous.commit)
  if not distance and version.depth and previous.depth and version.depth > previous.depth then
    distance = math.tointeger(version.depth - previous.depth)
  end
  if distance then
    return { distance = distance, follows_gap = distance > 1 or nil }
  end
  return { follows_gap = (graph[version.commit] and previous.commit) and true or nil }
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

--- Returns a function that gives the `after` of a version that is off the main line. That is the nearest
--- commit of the line from which it descends, or else the last one before it in time, or else the last one of all.
---@param commits luaperf.StoredVersion[] The main line, in order.
---@param graph luaperf.CommitGraph
---@return fun(version: luaperf.StoredVersion): integer
local function place_finder(commits, graph)
  local places = {}
  for i, version in ipairs(commits) do
    if version.commit then
      places[version.commit] = i - 1
    end
  end
  return function(version)
    local commit = version.fork or version.commit
    local passed = {}
    while commit and not places[commit] and not passed[commit] do
      passed[commit] = true
      commit = graph[commit] and graph[commit][1]
    end
    return places[commit] or last_place_before(commits, version.committed) or #commits - 1
  end
end

--- Versions in the order in which a history shows them.
---@class luaperf.Arrangement
---@field commits luaperf.StoredVersion[] The main line.
---@field others luaperf.StoredVersion[]
---@field placing table<luaperf.StoredVersion, table> The fields that each version gains from its place.

--- Divides versions between the main line and the rest, and orders both.
---@param versions luaperf.StoredVersion[]
---@param sightings luaperf.Sighting[]
---@return luaperf.Arrangement
function M.arrange(versions, sightings)
  local filed_on_main = {}
  for _, version in ipairs(versions) do
    if version.kind == "main" then
      table.insert(filed_on_main, version)
    end
  end
  local lineage = lineages.of(likely_order(filed_on_main), sightings)
  local commits = {}
  local others = {}
  for _, version in ipairs(versions) do
    table.insert(version.kind == "main" and not lineage.apart[version] and commits or others, version)
  end
  commits = by_ancestry(commits, lineage)
  others = by_ancestry(others, lineage)

  local placing = {}
  for i = 2, #commits do
    placing[commits[i]] = spacing(commits[i], commits[i - 1], lineage.graph)
  end
  local place_of = place_finder(commits, lineage.graph)
  for _, version in ipairs(others) do
    placing[version] = { kind = lineage.apart[version], after = place_of(version) }
  end
  return { commits = commits, others = others, placing = placing }
end

return M
