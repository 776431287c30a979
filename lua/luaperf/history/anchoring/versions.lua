--- Keeps the commits that serve as anchors checked out and built, and finds their cases.
---
--- init.lua defines an anchor. Each is prepared once, when a case first needs it.
local core = require "luaperf.core"
local git = require "luaperf.versions.git"
local number = require "luaperf.util.number"
local signals = require "luaperf.util.signals"
local trees = require "luaperf.versions.trees"
local versions = require "luaperf.versions"

local M = {}

--- What came of preparing an anchor.
---@class luaperf.PreparedAnchor
---@field cases table<string, luaperf.Case> By name.
---@field spec_failures table<string, string> Why a spec does not load, by the last part of its path.
---@field failure string? Why none of its cases can run.

---@class luaperf.AnchorVersions
---@field paths string[]
---@field options luaperf.RunOptions
---@field timeout_ns integer? The longest that preparing one anchor may take.
---@field kept table<string, luaperf.Version> By commit.
---@field prepared table<luaperf.Version, luaperf.PreparedAnchor>
local AnchorVersions = {}
AnchorVersions.__index = AnchorVersions

--- Removes the checkouts.
function AnchorVersions:close()
  for _, version in pairs(self.kept) do
    version.tree:close()
  end
end

---@param paths string[]
---@param options luaperf.RunOptions
---@param timeout_ns integer?
---@return luaperf.AnchorVersions
function M.new(paths, options, timeout_ns)
  local self = { paths = paths, options = options, timeout_ns = timeout_ns, kept = {}, prepared = {} }
  return setmetatable(self, AnchorVersions)
end

--- Keeps a version as the one that its commit's anchor runs in, unless there is one already.
---@param version luaperf.Version
function AnchorVersions:keep(version)
  local commit = assert(version.tree.commit)
  self.kept[commit] = self.kept[commit] or version
end

--- Returns the version of a commit, which need not be checked out yet. Returns nil if git does not know it.
---@param commit string Its full hash. It may come from a store, so no other kind of name is accepted.
---@return luaperf.Version?
function AnchorVersions:version_of(commit)
  if not self.kept[commit] and commit:find("^%x+$") and git.resolve(commit) == commit then
    self.kept[commit] = versions.new(trees.revision(commit, "anchor"), trees.current(), self.options)
  end
  return self.kept[commit]
end

---@param path string
---@return string
local function file_name(path)
  return path:match("[^/]*$")
end

--- Checks a version out, builds it and loads its specs. Each is loaded by itself, so that one which needs
--- newer code does not take the others with it.
---@param version luaperf.Version
---@param paths string[]
---@return luaperf.PreparedAnchor
local function prepare(version, paths)
  version:check_out()
  local _, build_failure = version:build()
  local prepared = { cases = {}, spec_failures = {}, failure = build_failure }
  if build_failure then
    return prepared
  end
  for _, spec in ipairs(version:specs(paths)) do
    local loaded, result = pcall(version.load, version, { spec }, version.tree.directory)
    signals.check_interrupt()
    if loaded then
      for _, case in ipairs(result) do
        prepared.cases[case.name] = case
      end
    else
      prepared.spec_failures[file_name(spec.path)] = tostring(result)
    end
  end
  return prepared
end

--- Prepares a version under a deadline of its own. The time does not count against the measured commit.
---@param version luaperf.Version
---@return luaperf.PreparedAnchor
function AnchorVersions:prepare_in_time(version)
  local started_ns = core.now()
  local commit_deadline_ns = signals.deadline_ns
  signals.deadline_ns = self.timeout_ns and started_ns + self.timeout_ns
  local finished, result = pcall(prepare, version, self.paths)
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

--- Returns an anchor's own form of a case, or nil and the reason why it has none with this target.
---@param commit string
---@param case luaperf.Case
---@param target string
---@return luaperf.Case? own_case
---@return string? reason
function AnchorVersions:case_of(commit, case, target)
  local version = self:version_of(commit)
  if not version then
    return nil, "this repository does not have that commit"
  end
  self.prepared[version] = self.prepared[version] or self:prepare_in_time(version)
  local prepared = self.prepared[version]
  local own_case = prepared.cases[case.name]
  if not own_case then
    return nil, prepared.failure or prepared.spec_failures[file_name(case.path)] or "it has no such case"
  end
  for _, own_target in ipairs(own_case.targets) do
    if own_target == target then
      return own_case
    end
  end
  return nil, "it has no such target"
end

return M
