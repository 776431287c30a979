--- Chooses the anchors of each case, for one run or for a whole backfill.
---
--- An anchor is a fixed commit whose code takes turns with the code that is measured. It runs its own specs, so
--- it is the same work every time, and a ratio to it does not depend on how fast the machine was. A case that
--- the chosen anchor lacks or fails gets a substitute. A bridge is an earlier anchor of the case, which is
--- measured once more beside the new one, so that the two series can be joined.
local anchor_versions = require "luaperf.history.anchoring.versions"
local cases_of = require "luaperf.suite.cases"
local earlier_anchors = require "luaperf.history.anchoring.earlier"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.versions.trees"

local M = {}

--- What is known of one target of a case, from the store and from the commits that were measured so far.
---@class luaperf.AnchorRecord
---@field substitutes string[] The commits to try if the chosen anchor cannot serve, the best first.
---@field earlier string[] The anchors of the stored results nearby.
---@field joined table<string, true> The anchors whose series needs no bridge to theirs.
---@field refusals table<string, string> Why a commit cannot serve, by commit.
---@field runs_alone string? The error with which it stopped beside an anchor. It then gets none.

--- An anchor that is about to take turns with one target.
---@class luaperf.AnchorChoice
---@field commit string
---@field version luaperf.Version
---@field case luaperf.Case The anchor's own form of the case.
---@field target string
---@field bridge boolean?

---@class luaperf.Anchoring
---@field commit string The chosen anchor.
---@field is_default boolean The user did not name it, so a stored result with another anchor will do.
---@field versions luaperf.AnchorVersions
---@field stored table<string, luaperf.StoredAnchors> By series.
---@field has_store boolean?
---@field records table<string, luaperf.AnchorRecord> By series.
local Anchoring = {}
Anchoring.__index = Anchoring

--- Removes the anchors' checkouts.
function Anchoring:__close()
  self.versions:close()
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
  return setmetatable({
    commit = trees.revision(revision, "anchor", options.rev).commit,
    is_default = options.anchor == nil,
    versions = anchor_versions.new(tables.as_list(paths), options, timeout_ns),
    stored = {},
    records = {},
  }, Anchoring)
end

--- Returns the version in which a commit serves as an anchor, so that it is not checked out and built twice.
--- Returns nil for a commit that is no anchor.
---@param commit string
---@return luaperf.Version?
function Anchoring:version_of(commit)
  if commit == self.commit then
    return self.versions:version_of(commit)
  end
  return self.versions.kept[commit]
end

--- Learns which anchors a store has used. Only the first call reads the store.
---@param store luaperf.Store
---@param commit string The commit that is about to be measured.
function Anchoring:read(store, commit)
  if not self.has_store then
    self.stored = earlier_anchors.read(store, commit)
    self.has_store = true
  end
end

---@param stored luaperf.StoredAnchors?
---@return luaperf.AnchorRecord
local function new_record(stored)
  local record = { substitutes = {}, earlier = {}, joined = {}, refusals = {} }
  if not stored then
    return record
  end
  for _, anchors in ipairs(stored.near) do
    for _, anchor in ipairs(anchors) do
      if anchor.bridge then
        record.joined[anchor.commit] = true
      else
        table.insert(record.earlier, anchor.commit)
      end
    end
  end
  record.substitutes = tables.join(record.earlier, { stored.first })
  return record
end

---@param case luaperf.Case
---@param target string
---@return luaperf.AnchorRecord
function Anchoring:record_of(case, target)
  local series = earlier_anchors.series(cases_of.names(case, target)[1], target)
  self.records[series] = self.records[series] or new_record(self.stored[series])
  return self.records[series]
end

--- Returns a commit as an anchor of a target, or nil if it cannot serve. The record then says why.
---@param commit string
---@param case luaperf.Case
---@param target string
---@return luaperf.AnchorChoice?
function Anchoring:try(commit, case, target)
  local refusals = self:record_of(case, target).refusals
  if refusals[commit] then
    return nil
  end
  local own_case, reason = self.versions:case_of(commit, case, target)
  if own_case and not tables.set(cases_of.names(own_case, target))[cases_of.names(case, target)[1]] then
    own_case = nil
    reason = "it has other phases"
  end
  if not own_case then
    refusals[commit] = reason
    return nil
  end
  return { commit = commit, version = self.versions.kept[commit], case = own_case, target = target }
end

--- Returns the first commit that can serve as a target's anchor. If no other can, the measured commit becomes
--- the anchor of those that follow it into the store.
---@param measured luaperf.Version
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
  local commit = measured.tree.commit
  if not self.has_store or not commit or measured.tree.dirty then
    return nil
  end
  self.versions:keep(measured)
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
---@param measured luaperf.Version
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
---@param measured luaperf.Version
---@param case luaperf.Case
---@param choice luaperf.AnchorChoice
function Anchoring:note_ratio(measured, case, choice)
  local record = self:record_of(case, choice.target)
  if choice.bridge then
    record.joined[choice.commit] = true
  elseif not tables.set(record.substitutes)[choice.commit] then
    -- Should this anchor fail later, the measured commit can take over, and its own ratio joins the two.
    tables.append(record.substitutes, { choice.commit, measured.tree.commit })
  end
end

return M
