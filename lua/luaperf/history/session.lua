--- One `luaperf run` from start to end: the tree, its build, the cases to measure, and filing the results.
---
--- The tree is the files of the version to measure: the working tree, or a checkout of a git revision. A case
--- is a benchmark with one combination of its parameters, and a target is one implementation of it. To file a
--- run is to add it to a store, which keeps results by commit. anchoring/init.lua defines an anchor.
local measure_cases = require "luaperf.measure.cases"
local branches = require "luaperf.versions.branches"
local check = require "luaperf.agent.check"
local disclosure = require "luaperf.results.disclosure"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local git = require "luaperf.versions.git"
local profiled_entries = require "luaperf.measure.profiling_pass"
local signals = require "luaperf.util.signals"
local storing = require "luaperf.history.storing"
local suite = require "luaperf.suite"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local trees = require "luaperf.versions.trees"
local turns = require "luaperf.history.anchoring.turns"
local versions = require "luaperf.versions.measured"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.Session
---@field paths string[]
---@field options luaperf.RunOptions
---@field version luaperf.Version What is measured.
---@field anchoring luaperf.Anchoring? The caller owns it.
---@field meta table The fields that the run's meta gains.
---@field store luaperf.Store?
---@field skipped integer How many targets Session:prepare left out, because the store has them.
local Session = {}
Session.__index = Session

--- Removes the checkout unless it serves as an anchor, and closes the store even if that raises.
function Session:__close()
  local _ <close> = self.store
  local tree = self.version.tree
  local is_anchor = self.anchoring
    and tree.is_revision
    and self.anchoring:version_of(tree.commit) == self.version
  if not is_anchor then
    tree:close()
  end
end

--- Raises with git's reason if git refuses to use the repository here. That would otherwise look the same as
--- a directory with no repository.
local function check_repository()
  local refusal = git.refusal()
  if refusal and not refusal:find("not a git repository", 1, true) then
    errors.fail("there is no commit to file the results under. git says:\n%s", refusal)
  end
end

--- Returns a session, whose tree is not checked out yet. Raises on a mistake in the options. Keep the result
--- in a `<close>` variable.
---@param paths string|string[]|nil
---@param options luaperf.RunOptions
---@param anchoring? luaperf.Anchoring Without it, nothing is anchored, whatever the options say.
---@param branch? string The branch to file the run under, if its commit is not on the main branch.
---@return luaperf.Session
function M.open(paths, options, anchoring, branch)
  check.value(paths or {}, check.strings, "run: paths")
  measure_cases.resolve_settings({}, options)
  filing.check(options)
  local working_tree = trees.current()
  local tree = options.rev and trees.revision(options.rev, "rev") or working_tree
  local meta = branches.describe(tree, options.rev)
  if meta.branch and branch then
    meta.branch = branch
  end
  local store
  if options.store then
    if not tree.commit and not options.label then
      check_repository()
    end
    filing.apply(meta, options, options.branch and branches.main().name)
    meta.request = storing.request(options, anchoring)
    store = require("luaperf.history.store").open(options.store)
  end
  local anchor = anchoring and tree.is_revision and anchoring:version_of(tree.commit)
  return setmetatable({
    paths = tables.as_list(paths),
    options = options,
    version = anchor or versions.new(tree, working_tree, options),
    anchoring = anchoring,
    meta = meta,
    store = store,
    skipped = 0,
  }, Session)
end

--- Lists the cases to measure.
---@param directory string Where the specs are loaded, and so whose modules they find.
---@return luaperf.Case[] cases
---@return integer skipped How many targets of cases are left out, because the store has them.
function Session:list(directory)
  local options = self.options
  local all = self.version:load(self.version:specs(self.paths), directory)
  local cases = suite.shard(suite.select(all, options), options.shard)
  if options.skip_existing then
    return storing.missing_cases(assert(self.store), self.meta, cases, options, self.anchoring)
  end
  return cases, 0
end

--- Finds out before the build whether the store has every case, so that the build can be spared. That
--- is possible if the specs load without a build, or with what is built in the working tree.
---@return integer? skipped How many targets of cases there are, if the store has them all.
function Session:count_if_all_stored()
  local version = self.version
  local listed, cases, skipped = pcall(self.list, self, version.tree.directory)
  if not listed and version.tree.is_revision then
    listed, cases, skipped = pcall(self.list, self, version.working_tree.directory)
  end
  signals.check_interrupt()
  if listed and #cases == 0 then
    return skipped
  end
  return nil
end

--- Checks the tree out, builds it, and lists what is to be measured.
---@return luaperf.Case[]? cases
---@return string? message Why the build failed.
function Session:prepare()
  local options = self.options
  local version = self.version
  version:check_out()
  if options.build then
    local stored = options.skip_existing and self:count_if_all_stored()
    if stored then
      self.skipped = stored
      return {}
    end
    local built, message = version:build()
    if not built then
      return nil, message
    end
  end
  -- From here on, no file of the version may change.
  version:inspecting()
  local cases, skipped = self:list(version.tree.directory)
  self.skipped = skipped
  return cases
end

--- Measures one case in fresh processes. A target that did not run the revision's code counts as failed.
---@param job luaperf.Job
---@param case luaperf.Case
---@return luaperf.Entry[][] groups One for the case, or for each of its phases.
---@return luaperf.Warning[] doubts Why they may not be those of the version's commit.
---@return luaperf.AnchorNote[]?
function Session:measure_case(job, case)
  if self.anchoring then
    return turns.anchored(job, self.version, case, self.anchoring)
  end
  return turns.alone(job, self.version, case)
end

--- Returns a run's meta with some more warnings.
---@param meta luaperf.Meta
---@param more luaperf.Warning[]
---@return luaperf.Meta
local function with_warnings(meta, more)
  if #more == 0 then
    return meta
  end
  return tables.merge(meta, warnings.fields(tables.join(warnings.of(meta), more)))
end

--- Prepares the tree and measures its cases.
---@param observer luaperf.Observer?
---@return luaperf.Run?
---@return string? message Why the build failed, or perf does not start.
---@return integer? errno
function Session:measure(observer)
  if self.store then
    self.store:check_writable()
  end
  local cases, message = self:prepare()
  if not cases then
    return nil, message
  end
  local works, why, errno = measure_cases.try_perf(measure_cases.resolve_settings(cases, self.options))
  if not works then
    return nil, why, errno
  end

  local commit = self.version.tree.commit
  if self.anchoring and self.store and commit and #cases > 0 then
    self.anchoring:read(self.store, commit)
  end
  local anchor_notes = {}
  local doubts = {}
  local run = measure_cases.each_case(cases, self.options, observer, function(partial_run, job, case)
    local groups, case_doubts, notes = self:measure_case(job, case)
    tables.append(anchor_notes, notes or {})
    for _, doubt in ipairs(case_doubts) do
      doubts[warnings.text(doubt)] = doubt
    end
    local contenders = measure_cases.rivals(case, self.version:place_of(case))
    for _, entries in ipairs(profiled_entries.add_profiles(job, contenders, groups, self.options.profile)) do
      measure_cases.add(partial_run, entries)
    end
  end)
  run.meta = with_warnings(tables.merge(run.meta, self.meta), turns.warnings(anchor_notes))
  for _, words in ipairs(text.keys(doubts)) do
    -- The run may be stored later, and must not pass for its commit's then.
    run.meta = with_warnings(tables.merge(run.meta, { dirty = commit and true }), { doubts[words] })
  end
  if self.skipped > 0 then
    run.meta.skipped = self.skipped
  end
  return run
end

--- Adds a run to the store, if there is one. The store's warnings are added to the run's.
---@param run luaperf.Run
---@return string? message What failed, and how to send the run later.
function Session:file(run)
  if not self.store then
    return nil
  end
  local store_warnings, message = storing.add(self.store, disclosure.run(run, self.options.sources))
  run.meta = with_warnings(run.meta, store_warnings or {})
  return message
end

return M
