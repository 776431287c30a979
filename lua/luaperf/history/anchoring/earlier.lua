--- Finds out from a store which anchors the results near a commit have, so that new results can continue
--- their series. init.lua defines an anchor.
---
--- A series is the results of one benchmark and target on the main branch, and a cell is the store's directory
--- for one of them. A store may be large and remote, so only a few cells of each series are read.
local branches = require "luaperf.versions.branches"
local filing = require "luaperf.results.filing"
local git = require "luaperf.versions.git"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- This many results of a series are read on each side of the commit.
local NEIGHBOURS = 3

--- What a store has of one series.
---@class luaperf.StoredAnchors
---@field near luaperf.Anchor[][] The anchors of each neighbouring result, the nearest earlier one first.
---@field first string? The oldest commit that has a result.

--- Only its label matters. It gives a cell's path a last part, which M.series cuts off.
---@type luaperf.Meta
local ANY_VERSION = { label = "any", luaperf = "", date = "", lua = "" }

--- Returns the name by which M.read knows a series.
---@param benchmark_name string
---@param target string
---@return string
function M.series(benchmark_name, target)
  local cell = filing.cell(ANY_VERSION, benchmark_name, target)
  return cell:match("^(.*)/")
end

--- Returns how far each commit of the same line of first parents is from a commit. An earlier one has a
--- negative distance.
---@param commit string
---@return table<string, integer>
local function distances_from(commit)
  local distances = {}
  for _, tip in ipairs(tables.join({ "HEAD" }, branches.main().tips)) do
    local distance = 0
    for later in (git.run("rev-list", "--first-parent", "--reverse", tip, "^" .. commit) or ""):gmatch("%x+") do
      distance = distance + 1
      distances[later] = distance
    end
  end
  local distance = 0
  for earlier in (git.run("rev-list", "--first-parent", commit) or ""):gmatch("%x+") do
    distances[earlier] = distance
    distance = distance - 1
  end
  return distances
end

--- Returns the versions to read, and the oldest commit. Labels have no distance, so they are read only if
--- no commit is known, and then those that sort last.
---@param versions string[]
---@param distances table<string, integer>
---@return string[] near
---@return string? first
local function choose_versions(versions, distances)
  local earlier = {}
  local later = {}
  for _, version in ipairs(versions) do
    local distance = distances[version]
    if distance then
      table.insert(distance <= 0 and earlier or later, version)
    end
  end
  local function is_nearer(a, b)
    local difference = math.abs(distances[a]) - math.abs(distances[b])
    return difference < 0 or (difference == 0 and a < b)
  end
  table.sort(earlier, is_nearer)
  table.sort(later, is_nearer)
  local near = tables.join({ table.unpack(earlier, 1, NEIGHBOURS) }, { table.unpack(later, 1, NEIGHBOURS) })
  if #near > 0 then
    return near, earlier[#earlier] or later[1]
  end
  local by_key = {}
  for _, version in ipairs(versions) do
    by_key[text.natural(version)] = version
  end
  local keys = text.keys(by_key)
  for i = #keys, math.max(#keys - NEIGHBOURS + 1, 1), -1 do
    table.insert(near, by_key[keys[i]])
  end
  return near, nil
end

--- Returns what a store has of every series, by the name that M.series gives it.
---@param store luaperf.Store
---@param commit string
---@return table<string, luaperf.StoredAnchors>
function M.read(store, commit)
  local listing = store:list()
  local versions_by_series = {}
  for cell in pairs(listing) do
    local address = filing.address(cell)
    if not address.try and not address.branch then
      local series, version = cell:match("^(.*)/([^/]*)$")
      versions_by_series[series] = versions_by_series[series] or {}
      table.insert(versions_by_series[series], version)
    end
  end

  local distances = distances_from(commit)
  local found = {}
  local wanted = {}
  local anchors_by_cell = {}
  for series, versions in pairs(versions_by_series) do
    local near, first = choose_versions(versions, distances)
    found[series] = { near = {}, first = first }
    for i, version in ipairs(near) do
      local cell = series .. "/" .. version
      wanted[cell] = listing[cell]
      anchors_by_cell[cell] = {}
      found[series].near[i] = anchors_by_cell[cell]
    end
  end
  store:each(function(_, digest, cell)
    tables.append(anchors_by_cell[cell], digest.anchors or {})
  end, wanted)
  return found
end

return M
