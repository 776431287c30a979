--- One `luaperf run` from start to end: the tree, its build, the cases to measure, and adding the results to a store.
--- It runs in the tool.
local branches = require "luaperf.versions.branches"
local check = require "luaperf.agent.check"
local complexity = require "luaperf.results.complexity"
local disclosure = require "luaperf.results.disclosure"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local git = require "luaperf.versions.git"
local measure_cases = require "luaperf.measure.cases"
local profiled_entries = require "luaperf.measure.profiling_pass"
local schedule = require "luaperf.measure.schedule"
local selecting = require "luaperf.suite.selection"
local signals = require "luaperf.util.signals"
local storing = require "luaperf.history.storing"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local trees = require "luaperf.versions.trees"
local turns = require "luaperf.history.anchoring.turns"
local versions = require "luaperf.versions"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.Runner
---@field paths string[]
---@field options luaperf.RunOptions
---@field tree luaperf.Tree What is measured.
---@field version luaperf.Version Made by Runner:prepare.
---@field anchoring luaperf.Anchoring? The caller owns it.
---@field meta table The fields that the run's meta gains.
---@field store luaperf.Store?
---@field skipped integer How many targets Runner:prepare left out, because the store has them.
local Runner = {}
Runner.__index = Runner

--- Removes the checkout unless it serves as an anchor, and closes the store even if that raises.
function Runner:__close()
  local _ <close> = self.store
  if not (self.anchoring and self.anchoring.trees[self.tree.commit] == self.tree) then
    self.tree:close()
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

--- Returns a runner, whose tree is not checked out yet. Raises on a mistake in the options. Keep the result
--- in a `<close>` variable.
---@param paths string|string[]|nil
---@param options luaperf.RunOptions
---@param anchoring? luaperf.Anchoring Without it, nothing is anchored, whatever the options say.
---@param branch? string The branch to file the run under, if its commit is not on the main branch.
---@return luaperf.Runner
function M.open(paths, options, anchoring, branch)
  check.value(paths or {}, check.strings, "run: paths")
  measure_cases.resolve_settings({}, options)
  filing.check(options)
  local tree = options.rev and trees.revision(options.rev, "rev") or trees.current()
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
  -- A commit that serves as an anchor is not checked out and built twice.
  local anchor = anchoring and tree.is_revision and anchoring.trees[tree.commit]
  return setmetatable({
    paths = tables.as_list(paths),
    options = options,
    tree = anchor or tree,
    anchoring = anchoring,
    meta = meta,
    store = store,
    skipped = 0,
  }, Runner)
end

--- Lists the cases to measure.
---@param plain_tree luaperf.Tree? As for Version:load.
---@return luaperf.Case[] cases
---@return integer skipped How many targets of cases are left out, because the store has them.
function Runner:list(plain_tree)
  local options = self.options
  local all = self.version:load(self.version:specs(self.paths), plain_tree)
  local cases = selecting.shard(selecting.select(all, options), options.shard)
  if options.skip_existing then
    return storing.missing_cases(assert(self.store), self.meta, cases, options, self.anchoring)
  end
  return cases, 0
end

--- Finds out before the build whether the store has every case, so that the build can be spared. That
--- is possible if the specs load without a build, or with what is built in the working tree.
---@return integer? skipped How many targets of cases there are, if the store has them all.
function Runner:count_if_all_stored()
  local listed, cases, skipped = pcall(self.list, self)
  if not listed and self.tree.is_revision then
    listed, cases, skipped = pcall(self.list, self, self.version.search_path.working_tree)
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
function Runner:prepare()
  local options = self.options
  self.version = versions.alone(self.tree, options)
  local stored = options.build and options.skip_existing and self:count_if_all_stored()
  if stored then
    self.skipped = stored
    return {}
  end
  local failure = self.tree:prepare(options)
  if failure then
    return nil, failure
  end
  -- From here on, no file of the version may change.
  self.version:inspecting()
  local cases, skipped = self:list()
  self.skipped = skipped
  return cases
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

--- What came of one case. It is plain data.
---@class luaperf.MeasuredCase
---@field groups luaperf.Entry[][]
---@field doubts luaperf.Warning[]
---@field notes luaperf.AnchorNote[]
---@field anchor_records table<string, luaperf.AnchorRecord> Those of its targets, which a lane changes only for itself.

---@param job luaperf.Job
---@param case luaperf.Case
---@return luaperf.MeasuredCase
function Runner:measure_case(job, case)
  local measured, notes = turns.measure(job, self.version, case, self.anchoring)
  return {
    groups = profiled_entries.add_profiles(job, measured.rivals, measured.groups, self.options.profile),
    doubts = measured.doubts,
    notes = notes,
    anchor_records = self.anchoring and self.anchoring:records_of(case) or {},
  }
end

--- Prepares the tree and measures its cases.
---@param observer luaperf.Observer?
---@return luaperf.Run?
---@return string? message Why the build failed, or perf does not start.
---@return integer? errno
function Runner:measure(observer)
  if self.store then
    self.store.backend.check_writable()
  end
  local cases, message = self:prepare()
  if not cases then
    return nil, message
  end
  local works, why, errno = measure_cases.try_perf(measure_cases.resolve_settings(cases, self.options))
  if not works then
    return nil, why, errno
  end

  local commit = self.tree.commit
  if self.anchoring and self.store and commit and #cases > 0 then
    self.anchoring:read(self.store, commit)
  end
  -- Otherwise each lane would check the anchors out and build them for itself, while the others measure.
  for _, case in ipairs(self.anchoring and self.options.jobs and cases or {}) do
    for _, target in ipairs(case.targets) do
      self.anchoring:choose(self.tree, case, target)
    end
  end
  local run, results = schedule.each_case(cases, self.options, observer, function(job, case)
    return self:measure_case(job, case)
  end)
  local anchor_notes = {}
  local doubts = {}
  for _, result in ipairs(results) do
    tables.append(anchor_notes, result.notes)
    for _, doubt in ipairs(result.doubts) do
      doubts[warnings.text(doubt)] = doubt
    end
    for _, entries in ipairs(result.groups) do
      measure_cases.add(run, entries)
    end
    if self.anchoring then
      self.anchoring.records = tables.merge(self.anchoring.records, result.anchor_records)
    end
  end
  run.complexity = complexity.of(run.benchmarks)
  local more_warnings = tables.join(turns.warnings(anchor_notes), text.values(doubts))
  local meta = tables.merge(run.meta, self.meta, {
    -- A doubtful run may be stored later, and must not pass for its commit's then.
    dirty = commit and next(doubts) and true,
    skipped = self.skipped > 0 and self.skipped or nil,
  })
  return tables.merge(run, { meta = with_warnings(meta, more_warnings) })
end

--- Adds a run to the store, if there is one. The store's warnings are added to the run's.
---@param run luaperf.Run
---@return string? message What failed, and how to send the run later.
function Runner:file(run)
  if not self.store then
    return nil
  end
  local store_warnings, message = storing.add(self.store, disclosure.run(run, self.options.sources))
  run.meta = with_warnings(run.meta, store_warnings or {})
  return message
end

return M
