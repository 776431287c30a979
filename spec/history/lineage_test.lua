-- The order of a history, on random graphs of commits.
local history = require "spec.support.history"
local lineage = require "luaperf.history.lineage"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local tables = require "luaperf.util.tables"

local T = {}

local function ancestors_of(graph, commit)
  return tables.set(lineage.ancestors(graph, commit, {}))
end

-- Plays 30 random pushes: commits, force pushes, and merges with main as either parent. Every commit has a random
-- date. Each push is seen by a full clone, and some are measured.
local function random_project(draw)
  local graph = {}
  local made = {}
  local function commit(...)
    local hash = history.commit(#made + 1)
    graph[hash] = { ... }
    table.insert(made, hash)
    return hash
  end
  local tip = commit()
  local stored = {}
  local sightings = {}
  for push = 1, 30 do
    local line = lineage.ancestors(graph, tip, {})
    local earlier = line[1 + math.floor(draw() * #line)]
    local choice = draw()
    if choice < 0.1 then
      tip = commit(earlier)
    elseif choice < 0.25 then
      tip = commit(commit(earlier), tip)
    elseif choice < 0.4 then
      tip = commit(tip, commit(earlier))
    elseif choice < 0.5 then
      -- This may bring back a measured commit that a force push dropped.
      tip = commit(tip, made[1 + math.floor(draw() * #made)])
    else
      tip = commit(tip)
    end
    if push == 30 or draw() < 0.6 then
      table.insert(
        stored,
        { kind = "main", version = tip, commit = tip, committed = math.floor(draw() * 1e9) }
      )
      table.insert(sightings, { tip = tip, parents = graph, dropped = {}, date = "", sequence = push })
    end
  end
  return graph, tip, stored, sightings
end

function T.the_line_is_a_chain_of_ancestors_up_to_the_tip_whatever_stale_clones_say()
  local kinds = {}
  for seed = 1, 200 do
    local draw = random.new(seed)
    local graph, tip, stored, sightings = random_project(draw)
    for sequence = 31, 35 do
      table.insert(
        sightings,
        tables.merge(sightings[1 + math.floor(draw() * #stored)], { sequence = sequence })
      )
    end
    local line, others = lineage.arrange(stored, sightings)
    lu.assertEquals({ #line + #others, line[#line].commit }, { #stored, tip }, seed)
    for i = 2, #line do
      lu.assertTrue(ancestors_of(graph, line[i].commit)[line[i - 1].commit], seed)
    end
    local is_ancestor = ancestors_of(graph, tip)
    for _, version in ipairs(others) do
      kinds[version.kind] = true
      lu.assertEquals(version.kind, is_ancestor[version.commit] and "merged" or "abandoned", seed)
    end
  end
  lu.assertEquals(kinds, { merged = true, abandoned = true })
end

function T.a_graph_with_a_cycle_loses_no_version()
  local stored = {}
  for i, name in ipairs({ "a", "b", "c" }) do
    stored[i] = { kind = "main", version = name, commit = name }
  end
  local parents = { a = { "b" }, b = { "a", "b" }, c = { "c" } }
  local line, others =
    lineage.arrange(stored, { { tip = "a", parents = parents, dropped = {}, date = "", sequence = 0 } })
  lu.assertEquals(#line + #others, 3)
end

return T
