--- Chooses the anchors of each case, for one run or for a whole backfill, and keeps them checked out and built. It runs
--- in the tool.
---
--- An anchor runs the measured version's workload, and a ratio to it does not depend on how fast the machine was.
--- A case that the chosen anchor lacks or fails gets a substitute. A bridge is an earlier anchor of the case, which is
--- measured once more beside the new one, so that the two series can be joined.
local branches = require "luaperf.versions.branches"
local cases_of = require "luaperf.suite.cases"
local core = require "luaperf.core"
local filing = require "luaperf.results.filing"
local git = require "luaperf.versions.git"
local number = require "luaperf.util.number"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local trees = require "luaperf.versions.trees"
local versions_of = require "luaperf.versions"

local M = {}

--- A store may be large and remote, so only this many results of a series are read on each side of a commit.
local NEIGHBOURS = 3

--- What is known of one target of a case on one runtime, from the store and from the commits that were measured so far.
---@class luaperf.AnchorRecord
---@field substitutes string[] The commits to try if the chosen anchor cannot serve, the best first.
---@field earlier string[] The anchors of the stored results nearby.
---@field joined table<string, true> The anchors whose series needs no bridge to theirs.
---@field refusals table<string, string> Why a commit cannot serve, by commit.
---@field runs_alone string? The error with which it stopped beside an anchor. It then gets none.

--- An anchor that is about to take turns with one target.
---@class luaperf.AnchorChoice
---@field commit string
---@field tree luaperf.Tree
---@field target string
---@field bridge boolean?

--- What an anchor's own specs have on one runtime.
---@class luaperf.AnchorCases
---@field cases table<string, luaperf.Case> By name.
---@field spec_failures table<string, string> Why a spec does not load, by the last part of its path.
---@field failure string? Why none of its cases can run.

---@class luaperf.Anchoring
---@field commit string The chosen anchor.
---@field is_default boolean The user did not name it, so a stored result with another anchor will do.
---@field paths string[]
---@field options luaperf.RunOptions
---@field timeout_ns integer?
---@field trees table<string, luaperf.Tree> By commit. Each is prepared when a case first needs it.
---@field listed table<string, luaperf.AnchorCases> By the commit and the runtime's program.
---@field has_store boolean? A store was read.
---@field records table<string, luaperf.AnchorRecord> By filing.series.
local Anchoring = {}
Anchoring.__index = Anchoring

--- Removes the anchors' checkouts.
function Anchoring:__close()
  for _, tree in pairs(self.trees) do
    tree:close()
  end
end

--- Returns the anchors of a run or a backfill, or nil if the options name none. Raises if `anchor` is no
--- revision. Nothing is checked out yet. Keep the result in a `<close>` variable.
---@param paths string|string[]|nil
---@param options luaperf.RunOptions
---@param timeout_ns? integer The longest that checking out and building one anchor may take.
---@param default? string The anchor if the options neither name one nor have `anchor = false`.
---@return luaperf.Anchoring?
function M.open(paths, options, timeout_ns, default)
  local revision = options.anchor
  if revision == nil then
    revision = default
  end
  if not revision then
    return nil
  end
  local commit = assert(trees.revision(revision, "anchor", options.rev).commit)
  return setmetatable({
    commit = commit,
    is_default = options.anchor == nil,
    paths = tables.as_list(paths),
    options = options,
    timeout_ns = timeout_ns,
    trees = { [commit] = trees.revision(commit, "anchor") },
    listed = {},
    records = {},
  }, Anchoring)
end

---@param series string
---@return luaperf.AnchorRecord
function Anchoring:record(series)
  self.records[series] = self.records[series]
    or { substitutes = {}, earlier = {}, joined = {}, refusals = {} }
  return self.records[series]
end

---@param case luaperf.Case
---@param target string
---@return luaperf.AnchorRecord
function Anchoring:record_of(case, target)
  return self:record(filing.series(cases_of.identities(case, target)[1]))
end

--- Returns the records of a case's targets, by their series.
---@param case luaperf.Case
---@return table<string, luaperf.AnchorRecord>
function Anchoring:records_of(case)
  local records = {}
  for _, target in ipairs(case.targets) do
    records[filing.series(cases_of.identities(case, target)[1])] = self:record_of(case, target)
  end
  return records
end

--- Returns how far each commit of the same line of first parents is from a commit. An earlier one has a
--- negative distance.
---@param commit string
---@return table<string, integer>
local function distances_from(commit)
  local distances = {}
  for _, tip in ipairs(tables.join({ "HEAD" }, branches.main().tips)) do
    for distance, later in ipairs(git.commits("--first-parent", "--reverse", tip, "^" .. commit)) do
      distances[later] = distance
    end
  end
  for i, earlier in ipairs(git.commits("--first-parent", commit)) do
    distances[earlier] = 1 - i
  end
  return distances
end

--- Returns the versions to read, and the oldest commit. Labels have no distance, so they are read only if
--- no commit is known, and then those that sort last.
---@param versions string[] Sorted.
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
  local function nearness(version)
    return -math.abs(distances[version])
  end
  earlier = tables.ranked(earlier, nearness)
  later = tables.ranked(later, nearness)
  local near = tables.join({ table.unpack(earlier, 1, NEIGHBOURS) }, { table.unpack(later, 1, NEIGHBOURS) })
  if #near > 0 then
    return near, earlier[#earlier] or later[1]
  end
  local by_key = {}
  for _, version in ipairs(versions) do
    by_key[text.natural(version)] = version
  end
  local sorted = text.values(by_key)
  for i = #sorted, math.max(#sorted - NEIGHBOURS + 1, 1), -1 do
    table.insert(near, sorted[i])
  end
  return near, nil
end

--- Learns which anchors the results near a commit have on a store's main branch, so that new results can continue
--- their series. Only the first call reads the store.
---@param store luaperf.Store
---@param commit string The commit that is about to be measured.
function Anchoring:read(store, commit)
  if self.has_store then
    return
  end
  local listing = store.backend.list()
  local cells_by_series = {}
  for cell in pairs(listing) do
    local address = filing.address(cell)
    if not address.try and not address.branch then
      local series, version = cell:match("^(.*)/([^/]*)$")
      cells_by_series[series] = cells_by_series[series] or {}
      cells_by_series[series][version] = cell
    end
  end

  local distances = distances_from(commit)
  local chosen = {}
  local wanted = {}
  for series, cells in pairs(cells_by_series) do
    local near, first = choose_versions(text.keys(cells), distances)
    chosen[series] = { near = near, first = first }
    for _, version in ipairs(near) do
      wanted[cells[version]] = listing[cells[version]]
    end
  end
  local anchors_by_cell = {}
  store:each(function(_, cell_meta, cell)
    anchors_by_cell[cell] = tables.join(anchors_by_cell[cell] or {}, cell_meta.anchors or {})
  end, wanted)

  for series, cells in pairs(cells_by_series) do
    local record = self:record(series)
    for _, version in ipairs(chosen[series].near) do
      for _, anchor in ipairs(anchors_by_cell[cells[version]] or {}) do
        if anchor.bridge then
          record.joined[anchor.commit] = true
        else
          table.insert(record.earlier, anchor.commit)
        end
      end
    end
    record.substitutes = tables.join(record.earlier, { chosen[series].first })
  end
  self.has_store = true
end

--- Checks an anchor out, builds it and loads its specs. Each is loaded by itself and on one runtime, so that one which
--- needs newer code does not take the others with it. Raises if it cannot be checked out or built.
---@param tree luaperf.Tree
---@param runtime luaperf.Runtime Unless it is the default one, it replaces those that the anchor's specs name.
---@return luaperf.AnchorCases
function Anchoring:list(tree, runtime)
  local build_failure = tree:prepare(self.options)
  if build_failure then
    error(build_failure, 0)
  end
  local choice = not runtime.is_default and { lua = runtime.program } or {}
  local version = versions_of.alone(tree, tables.merge(self.options, choice))
  local listed = { cases = {}, spec_failures = {} }
  for _, spec in ipairs(version:specs(self.paths)) do
    local loaded, result = pcall(version.load, version, { spec })
    signals.check_interrupt()
    if loaded then
      for _, case in ipairs(result) do
        listed.cases[case.name] = case
      end
    else
      listed.spec_failures[spec.path:match("[^/]*$")] = tostring(result)
    end
  end
  return listed
end

--- Does the same under a deadline of its own. The time does not count against the measured commit.
---@param tree luaperf.Tree
---@param runtime luaperf.Runtime
---@return luaperf.AnchorCases
function Anchoring:list_in_time(tree, runtime)
  local started_ns = core.now()
  local commit_deadline_ns = signals.deadline_ns
  signals.deadline_ns = self.timeout_ns and started_ns + self.timeout_ns
  local finished, result = pcall(self.list, self, tree, runtime)
  signals.deadline_ns = commit_deadline_ns and commit_deadline_ns + (core.now() - started_ns)
  signals.check_interrupt()
  if finished then
    return result
  end
  local failure = tostring(result)
  if result == signals.INTERRUPTED then
    failure = "timed out after " .. number.quantity(assert(self.timeout_ns), "ns")
  end
  return { cases = {}, spec_failures = {}, failure = failure }
end

--- Returns why a commit cannot be the anchor of a target, or nil if its own specs have that target.
---@param commit string Its full hash. It may come from a store, so no other kind of name is accepted.
---@param case luaperf.Case
---@param target string
---@return string?
function Anchoring:refusal(commit, case, target)
  if not self.trees[commit] and commit:find("^%x+$") and git.resolve(commit) == commit then
    self.trees[commit] = trees.revision(commit, "anchor")
  end
  local tree = self.trees[commit]
  if not tree then
    return "this repository does not have that commit"
  end
  local runtime = case.runtimes[target]
  local key = commit .. runtime.program
  self.listed[key] = self.listed[key] or self:list_in_time(tree, runtime)
  local listed = self.listed[key]
  local own_case = listed.cases[case.name]
  if not own_case then
    return listed.failure or listed.spec_failures[case.path:match("[^/]*$")] or "it has no such case"
  elseif not tables.set(own_case.targets)[target] then
    return "it has no such target"
  elseif not tables.set(cases_of.names(own_case, target))[cases_of.names(case, target)[1]] then
    return "it has other phases"
  end
  return nil
end

--- Returns a commit as an anchor of a target, or nil if it cannot serve. The record then says why.
---@param commit string
---@param case luaperf.Case
---@param target string
---@return luaperf.AnchorChoice?
function Anchoring:try(commit, case, target)
  local refusals = self:record_of(case, target).refusals
  refusals[commit] = refusals[commit] or self:refusal(commit, case, target)
  return not refusals[commit] and { commit = commit, tree = self.trees[commit], target = target } or nil
end

--- Returns the first commit that can serve as a target's anchor. If no other can, the measured commit becomes
--- the anchor of those that follow it into the store.
---@param measured luaperf.Tree
---@param case luaperf.Case
---@param target string
---@return luaperf.AnchorChoice?
function Anchoring:main_anchor(measured, case, target)
  for _, commit in ipairs(tables.join({ self.commit }, self:record_of(case, target).substitutes)) do
    local choice = self:try(commit, case, target)
    if choice then
      return choice
    end
  end
  local commit = measured.commit
  if not self.has_store or not commit or measured.dirty then
    return nil
  end
  self.trees[commit] = self.trees[commit] or measured
  return self:try(commit, case, target)
end

--- Returns the earlier anchor that a target's new one must be joined to, if there is one.
---@param case luaperf.Case
---@param target string
---@param main string The new anchor.
---@return string?
function Anchoring:unjoined(case, target, main)
  local record = self:record_of(case, target)
  for _, commit in ipairs(record.earlier) do
    if commit ~= main and not record.joined[commit] then
      return commit
    end
  end
  return nil
end

--- Returns what takes turns with a target: its anchor, and then a bridge if one is needed.
---@param measured luaperf.Tree
---@param case luaperf.Case
---@param target string
---@return luaperf.AnchorChoice[]
function Anchoring:choose(measured, case, target)
  if self:record_of(case, target).runs_alone then
    return {}
  end
  local main = self:main_anchor(measured, case, target)
  if not main then
    return {}
  end
  local earlier = self:unjoined(case, target, main.commit)
  local bridge = earlier and self:try(earlier, case, target)
  if bridge then
    return { main, tables.merge(bridge, { bridge = true }) }
  end
  return { main }
end

--- Notes that a target of the measured version got a ratio to an anchor.
---@param measured luaperf.Tree
---@param case luaperf.Case
---@param choice luaperf.AnchorChoice
function Anchoring:note_ratio(measured, case, choice)
  local record = self:record_of(case, choice.target)
  if choice.bridge then
    record.joined[choice.commit] = true
  elseif not tables.set(record.substitutes)[choice.commit] then
    -- Should this anchor fail later, the measured commit can take over, and its own ratio joins the two.
    tables.append(record.substitutes, { choice.commit, measured.commit })
  end
end

return M
