--- Puts the ratios of one metric on a common scale, although they were measured against different anchors. It runs in
--- the tool.
---
--- A result with a ratio to two anchors links them, and so does one anchor's own ratio to another. Results can be
--- compared only within a chain of linked anchors.
---
--- An anchor runs the measured version's workload, and a ratio records that. In the ratios that do not, the anchor
--- ran its own specs. Those are other work, so the same commit then counts as another anchor.
---
--- All figures here are logarithms, so that ratios add up. A margin is half the width of a 99% interval.
local text = require "luaperf.util.text"

local M = {}

--- Stands in for a margin of 0, so that a figure can be weighted by its precision.
local LEAST_MARGIN = 1e-9

--- Ends the name of an anchor that ran its own specs. The name of any other is its commit.
local OWN_SPECS = " with its own specs"

---@class luaperf.LogRatio
---@field value number
---@field margin number

--- Where an anchor lies in its chain, as its ratio to the chain's first anchor.
---@class luaperf.AnchorLevel: luaperf.LogRatio
---@field chain string The chain's first anchor.

--- Where a result lies in its chain. The margin is that of the result's own ratio.
---@class luaperf.AnchoredPoint: luaperf.LogRatio
---@field anchor string
---@field chain string
---@field commit string The anchor's.
---@field shares_workload boolean The anchor ran the workload of the result.
---@field link_margin number The margin of the links from the chain's first anchor to this one.

--- Returns the mean of independent measurements of one ratio, each weighted by its precision.
---@param ratios luaperf.LogRatio[]
---@return luaperf.LogRatio
local function pooled(ratios)
  local sum = 0
  local total_weight = 0
  for _, ratio in ipairs(ratios) do
    local weight = math.max(ratio.margin, LEAST_MARGIN) ^ -2
    sum = sum + weight * ratio.value
    total_weight = total_weight + weight
  end
  return { value = sum / total_weight, margin = total_weight ^ -0.5 }
end

--- Returns a result's ratio to each of its anchors, and the anchor that it is drawn from. That is the most
--- precise of those that are not bridges.
---@param result luaperf.StoredResult
---@param metric string
---@return table<string, luaperf.LogRatio>
---@return string? main
---@return string suffix What follows the commit in the name of each of these anchors.
local function ratios_of(result, metric)
  local suffix = OWN_SPECS
  for _, anchor in ipairs(result.anchors) do
    suffix = anchor.workload and "" or suffix
  end
  local lists = {}
  local is_chosen = {}
  for _, anchor in ipairs(result.anchors) do
    local stored = anchor.ratios[metric]
    if stored and (anchor.workload or suffix == OWN_SPECS) then
      local name = anchor.commit .. suffix
      local margin = math.abs(math.log(stored.high / stored.low)) / 2
      lists[name] = lists[name] or {}
      table.insert(lists[name], { value = math.log(stored.ratio), margin = margin })
      is_chosen[name] = is_chosen[name] or not anchor.bridge
    end
  end
  local ratios = {}
  local main
  for _, name in ipairs(text.keys(lists)) do
    ratios[name] = pooled(lists[name])
    if not main or (is_chosen[name] and not is_chosen[main]) then
      main = name
    elseif is_chosen[name] and ratios[name].margin < ratios[main].margin then
      main = name
    end
  end
  return ratios, main, suffix
end

--- For each anchor, the measurements of every other anchor's ratio to it.
---@alias luaperf.AnchorLinks table<string, table<string, luaperf.LogRatio[]>>

--- Adds the links that one result gives.
---@param links luaperf.AnchorLinks
---@param ratios table<string, luaperf.LogRatio> The result's ratio to each anchor.
local function add_links(links, ratios)
  for from, to_first in pairs(ratios) do
    for to, to_second in pairs(ratios) do
      if from ~= to then
        links[from][to] = links[from][to] or {}
        table.insert(links[from][to], {
          value = to_first.value - to_second.value,
          margin = math.sqrt(to_first.margin ^ 2 + to_second.margin ^ 2),
        })
      end
    end
  end
end

--- Gives a level to every anchor of a chain, by the fewest links from its first anchor.
---@param levels table<string, luaperf.AnchorLevel>
---@param links luaperf.AnchorLinks
---@param first string
local function add_chain(levels, links, first)
  levels[first] = { value = 0, margin = 0, chain = first }
  local queue = { first }
  for _, from in ipairs(queue) do
    for _, to in ipairs(text.keys(links[from])) do
      if not levels[to] then
        local link = pooled(links[from][to])
        local margin = math.sqrt(levels[from].margin ^ 2 + link.margin ^ 2)
        levels[to] = { value = levels[from].value + link.value, margin = margin, chain = first }
        table.insert(queue, to)
      end
    end
  end
end

--- Returns the place in its chain of each version that has a ratio for the metric.
---@param case luaperf.StoredCase
---@param versions luaperf.StoredVersion[] Those that have the metric, with the main branch first.
---@param metric string
---@return table<luaperf.StoredVersion, luaperf.AnchoredPoint>
function M.points(case, versions, metric)
  local anchored = {}
  local links = {}
  for _, version in ipairs(versions) do
    local result = case.results[version]
    if result.anchors[1] then
      local ratios, main, suffix = ratios_of(result, metric)
      if main then
        local own_name = result.commit and result.commit .. suffix
        table.insert(
          anchored,
          { version = version, ratios = ratios, main = main, suffix = suffix, name = own_name }
        )
      end
      for name in pairs(ratios) do
        links[name] = links[name] or {}
      end
    end
  end
  for _, item in ipairs(anchored) do
    local is_other_anchor = links[item.name] and not item.ratios[item.name]
    if is_other_anchor then
      item.ratios[item.name] = { value = 0, margin = 0 }
    end
    add_links(links, item.ratios)
  end

  local levels = {}
  local chain_sizes = {}
  for _, item in ipairs(anchored) do
    if not levels[item.main] then
      add_chain(levels, links, item.main)
    end
    local chain = levels[item.main].chain
    chain_sizes[chain] = (chain_sizes[chain] or 0) + 1
  end
  local points = {}
  for _, item in ipairs(anchored) do
    local level = levels[item.main]
    local ratio = item.ratios[item.main]
    -- A commit's ratio to itself says nothing until another commit has a ratio to it.
    local is_empty = item.name == item.main and chain_sizes[level.chain] == 1 and #versions > 1
    if not is_empty then
      points[item.version] = {
        value = level.value + ratio.value,
        margin = ratio.margin,
        anchor = item.main,
        chain = level.chain,
        commit = item.main:sub(1, #item.main - #item.suffix),
        shares_workload = item.suffix == "",
        link_margin = level.margin,
      }
    end
  end
  return points
end

return M
