--- Works out from a store's sightings which of its versions form the line of the main branch, and puts all versions in
--- the order in which a history shows them. It runs in the tool.
---
--- The graph may have holes, because a shallow clone knows only the newest commits and an old store knows none.
--- A commit leaves the line only on evidence: where the graph says nothing, it stays.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A commit or a label that a store has results for.
---@class luaperf.StoredVersion
---@field kind "main"|"branch"|"try"|"abandoned"|"merged" lineage_of defines the last two.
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

--- The parents of each commit, as far as they are known.
---@alias luaperf.CommitGraph table<string, string[]>

--- Stands for the first parent of a commit that has none.
local ROOT = ""

--- Returns a commit and its ancestors, each after its parents, without those that were seen before.
---@param graph luaperf.CommitGraph
---@param start string
---@param seen table<string, true> Gains the commits that are returned.
---@return string[]
function M.ancestors(graph, start, seen)
  local ordered = {}
  local path = { not seen[start] and start or nil }
  seen[start] = true
  while #path > 0 do
    local unseen
    for _, parent in ipairs(graph[path[#path]] or {}) do
      unseen = unseen or (not seen[parent] and parent)
    end
    if unseen then
      seen[unseen] = true
      table.insert(path, unseen)
    else
      table.insert(ordered, table.remove(path))
    end
  end
  return ordered
end

--- Returns the fewest steps from a commit back to another, or nil if the graph has no such way.
---@param graph luaperf.CommitGraph
---@param later string
---@param earlier string
---@return integer?
local function distance_between(graph, later, earlier)
  local distances = { [later] = 0 }
  local queue = { later }
  for _, commit in ipairs(queue) do
    if commit == earlier then
      return distances[commit]
    end
    for _, parent in ipairs(graph[commit] or {}) do
      if not distances[parent] then
        distances[parent] = distances[commit] + 1
        table.insert(queue, parent)
      end
    end
  end
  return nil
end

--- Returns whether a tip that the store has not had on the main branch is only a late report of a line that the
--- branch has left, as when a slow job ends after a force push.
---@param graph luaperf.CommitGraph
---@param sighting luaperf.Sighting
---@param current luaperf.Sighting
---@param was_on_main table<string, true>
---@return boolean
local function is_late_report(graph, sighting, current, was_on_main)
  if not (sighting.committed and current.committed and sighting.committed < current.committed) then
    return false
  end
  local shared = {}
  M.ancestors(graph, current.tip, shared)
  for _, commit in ipairs(M.ancestors(graph, sighting.tip, shared)) do
    if was_on_main[commit] then
      return true
    end
  end
  return false
end

--- Returns whether a sighting shows that the main branch has moved, and not that a clone is out of date.
---@param graph luaperf.CommitGraph
---@param sighting luaperf.Sighting
---@param current luaperf.Sighting
---@param was_on_main table<string, true>
---@return boolean
local function shows_move(graph, sighting, current, was_on_main)
  if tables.set(sighting.dropped)[current.tip] then
    return true
  elseif was_on_main[sighting.tip] then
    return sighting.restored == true and not distance_between(graph, current.tip, sighting.tip)
  elseif distance_between(graph, sighting.tip, current.tip) then
    return true
  end
  return not sighting.unpushed and not is_late_report(graph, sighting, current, was_on_main)
end

--- Follows the main branch through the sightings.
---@param graph luaperf.CommitGraph
---@param sightings luaperf.Sighting[]
---@return luaperf.Sighting[] moves Those that moved the branch, the oldest first.
---@return table<string, true> was_on_main Every commit that the branch has had.
local function replay(graph, sightings)
  local sorted = tables.join(sightings)
  table.sort(sorted, function(a, b)
    if a.date ~= b.date then
      return core.precedes(a.date, b.date)
    elseif a.sequence ~= b.sequence then
      return a.sequence < b.sequence
    end
    return core.precedes(a.tip, b.tip)
  end)
  local moves = {}
  local was_on_main = {}
  for _, sighting in ipairs(sorted) do
    if #moves == 0 or shows_move(graph, sighting, moves[#moves], was_on_main) then
      table.insert(moves, sighting)
      M.ancestors(graph, sighting.tip, was_on_main)
      for _, commit in ipairs(sighting.unpushed and {} or sighting.dropped) do
        M.ancestors(graph, commit, was_on_main)
      end
    end
  end
  return moves, was_on_main
end

--- Returns a function that gives the commit at which the known first parents of a commit end. Two commits with
--- the same end are known to be on one line, or on lines that fork.
---@param graph luaperf.CommitGraph
---@return fun(commit: string): string
local function end_finder(graph)
  local ends = {}
  return function(commit)
    local passed = {}
    while not ends[commit] and graph[commit] and not passed[commit] do
      passed[commit] = true
      commit = graph[commit][1] or ROOT
    end
    local last = ends[commit] or commit
    for later in pairs(passed) do
      ends[later] = last
    end
    return last
  end
end

--- Returns the heaviest way from the last of some commits back through the others. Of two equal ways, it takes
--- the one through the first parent.
---@param graph luaperf.CommitGraph
---@param commits string[] Each after its parents.
---@param weights table<string, number>
---@return string[]
local function heaviest_way(graph, commits, weights)
  local totals = {}
  local previous = {}
  for _, commit in ipairs(commits) do
    local best
    for _, parent in ipairs(graph[commit] or {}) do
      if totals[parent] and (not best or totals[parent] > totals[best]) then
        best = parent
      end
    end
    previous[commit] = best
    totals[commit] = (totals[best] or 0) + (weights[commit] or 0)
  end
  local way = {}
  local commit = commits[#commits]
  while commit do
    table.insert(way, commit)
    commit = previous[commit]
  end
  return way
end

--- Returns the graph, and the sightings with one more for each version that none of them has. Such a version was
--- stored without a repository or by an earlier release, and its run is all that tells of it.
---@param versions luaperf.StoredVersion[]
---@param sightings luaperf.Sighting[]
---@return luaperf.CommitGraph
---@return luaperf.Sighting[]
local function gather(versions, sightings)
  local graph = {}
  for _, sighting in ipairs(sightings) do
    for commit, parents in pairs(sighting.parents) do
      graph[commit] = graph[commit] or parents
    end
  end
  local all = tables.join(sightings)
  for i, version in ipairs(versions) do
    local commit = version.commit
    if commit and not graph[commit] and commit == version.version then
      local sequence = i - #versions - 1
      local date = version.date or ""
      table.insert(
        all,
        { tip = commit, committed = version.committed, dropped = {}, date = date, sequence = sequence }
      )
    end
  end
  for _, version in ipairs(versions) do
    if version.commit then
      graph[version.commit] = graph[version.commit] or version.parents
    end
  end
  return graph, all
end

--- Returns how much each commit with results counts in choosing the line. One that the branch was seen to point to
--- outweighs all that were only measured later.
---@param versions luaperf.StoredVersion[]
---@param moves luaperf.Sighting[]
---@return table<string, number>
local function weights_of(versions, moves)
  local was_tip = {}
  for _, move in ipairs(moves) do
    was_tip[move.tip] = true
  end
  local weights = {}
  for _, version in ipairs(versions) do
    if version.commit then
      weights[version.commit] = was_tip[version.commit] and #versions + 1 or 1
    end
  end
  return weights
end

--- Returns the commits that a tip with a whole history rules out, although the graph has no way to them. They
--- are not among its ancestors, and yet were committed between one that is and the tip.
---@param graph luaperf.CommitGraph
---@param whole luaperf.Sighting
---@param versions luaperf.StoredVersion[]
---@return table<string, true>
local function ruled_out_by(graph, whole, versions)
  local is_ancestor = {}
  M.ancestors(graph, whole.tip, is_ancestor)
  local oldest = math.huge
  for _, version in ipairs(versions) do
    if is_ancestor[version.commit] then
      oldest = math.min(oldest, version.committed or oldest)
    end
  end
  local ruled_out = {}
  for _, version in ipairs(versions) do
    local committed = version.committed or math.huge
    local is_between = committed >= oldest and committed < (whole.committed or 0)
    -- Another program may have stored only the start of a hash.
    if
      is_between
      and version.commit
      and #version.commit == #whole.tip
      and not is_ancestor[version.commit]
    then
      ruled_out[version.commit] = true
    end
  end
  return ruled_out
end

--- What is known of the main branch.
---@class luaperf.Lineage
---@field graph luaperf.CommitGraph
---@field apart table<luaperf.StoredVersion, "abandoned"|"merged"> The versions that are off its line.
---@field tip_ranks table<string, integer> The order in which commits were first seen as its tip.
---@field is_rooted fun(commit: string): boolean Returns whether all first parents of a commit are known.

--- Returns what the sightings and the versions tell of the main branch.
---
--- Its line must be one chain of ancestors, or else its levels would jump between those of two lines. Where a merge
--- joins two lines with results, one of them is set apart as "merged". A commit that the branch no longer has is
--- "abandoned". A label is the user's own word on where a result belongs, so it leaves only if it was dropped.
---@param versions luaperf.StoredVersion[] Those that were filed on the main branch, in a fixed order.
---@param sightings luaperf.Sighting[]
---@return luaperf.Lineage
local function lineage_of(versions, sightings)
  local graph, all_sightings = gather(versions, sightings)
  local moves, was_on_main = replay(graph, all_sightings)
  local weights = weights_of(versions, moves)
  local end_of = end_finder(graph)

  -- Holes divide the graph into parts. The last tip that was seen in a part decides its line.
  local is_decided = {}
  local is_kept = {}
  local is_on_line = {}
  local ruled_out = {}
  local tip_ranks = {}
  for i = #moves, 1, -1 do
    local tip = moves[i].tip
    tip_ranks[tip] = i
    local part = end_of(tip)
    if not is_decided[part] and not ruled_out[tip] then
      for _, commit in ipairs(heaviest_way(graph, M.ancestors(graph, tip, is_kept), weights)) do
        is_on_line[commit] = true
      end
      is_decided[part] = true
      ruled_out = part == ROOT and ruled_out_by(graph, moves[i], versions) or ruled_out
    end
  end

  local apart = {}
  for _, version in ipairs(versions) do
    local commit = version.commit
    local is_label = commit ~= version.version
    if is_kept[commit] then
      apart[version] = not is_on_line[commit] and not is_label and "merged" or nil
    elseif commit and (was_on_main[commit] or not is_label) then
      apart[version] = (ruled_out[commit] or is_decided[end_of(commit)]) and "abandoned" or nil
    end
  end
  local function is_rooted(commit)
    return end_of(commit) == ROOT
  end
  return { graph = graph, apart = apart, tip_ranks = tip_ranks, is_rooted = is_rooted }
end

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
  local _, by_commit = tables.group(likely, function(version)
    return version.commit or version
  end)
  local ordered = {}
  local seen = {}
  for _, version in ipairs(likely) do
    for _, key in ipairs(version.commit and M.ancestors(lineage.graph, version.commit, seen) or { version }) do
      tables.append(ordered, by_commit[key] or {})
    end
  end
  return ordered
end

--- Notes in a version of the main line how far it lies after the one before it.
---@param version luaperf.StoredVersion
---@param previous luaperf.StoredVersion
---@param graph luaperf.CommitGraph
local function add_distance(version, previous, graph)
  local distance = version.commit
    and previous.commit
    and distance_between(graph, version.commit, previous.commit)
  if not distance and version.depth and previous.depth and version.depth > previous.depth then
    distance = math.tointeger(version.depth - previous.depth)
  end
  version.distance = distance
  if distance then
    version.follows_gap = distance > 1 or nil
  elseif graph[version.commit] and previous.commit then
    version.follows_gap = true
  end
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

--- Gives each version that is off the main line its `after`. That is the nearest commit of the line from which it
--- descends, or else the last one before it in time, or else the last one of all.
---@param others luaperf.StoredVersion[]
---@param commits luaperf.StoredVersion[] The main line, in order.
---@param graph luaperf.CommitGraph
local function add_places(others, commits, graph)
  local places = {}
  for i, version in ipairs(commits) do
    if version.commit then
      places[version.commit] = i - 1
    end
  end
  for _, version in ipairs(others) do
    local commit = version.fork or version.commit
    local passed = {}
    while commit and not places[commit] and not passed[commit] do
      passed[commit] = true
      commit = graph[commit] and graph[commit][1]
    end
    version.after = places[commit] or last_place_before(commits, version.committed) or #commits - 1
  end
end

--- Divides versions between the main line and the rest, and orders both.
---@param versions luaperf.StoredVersion[] Each gains the fields that follow from its place.
---@param sightings luaperf.Sighting[]
---@return luaperf.StoredVersion[] commits The main line.
---@return luaperf.StoredVersion[] others
function M.arrange(versions, sightings)
  local _, by_kind = tables.group(versions, function(version)
    return version.kind
  end)
  local lineage = lineage_of(likely_order(by_kind.main or {}), sightings)
  local commits = {}
  local others = {}
  for _, version in ipairs(versions) do
    table.insert(version.kind == "main" and not lineage.apart[version] and commits or others, version)
  end
  commits = by_ancestry(commits, lineage)
  others = by_ancestry(others, lineage)

  for i = 2, #commits do
    add_distance(commits[i], commits[i - 1], lineage.graph)
  end
  add_places(others, commits, lineage.graph)
  for version, kind in pairs(lineage.apart) do
    version.kind = kind
  end
  return commits, others
end

return M
