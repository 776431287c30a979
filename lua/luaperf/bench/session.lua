--- One `luaperf run` from start to end: the tree, its build, the cases to measure, and filing the results.
---
--- The tree is the files of the version to measure: the working tree, or a checkout of a git revision. A case
--- is a benchmark with one combination of its parameters, and a target is one implementation of it. To file a
--- run is to add it to a store, which keeps results by commit.
local as_failed = require("luaperf.bench.measure.entry").as_failed
local bench = require "luaperf.bench"
local branches = require "luaperf.bench.versions.branches"
local check = require "luaperf.util.check"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.store.filing"
local git = require "luaperf.bench.versions.git"
local measure = require "luaperf.bench.measure"
local origins = require "luaperf.bench.versions.origins"
local search_paths = require "luaperf.bench.versions.search_path"
local signals = require "luaperf.util.signals"
local storing = require "luaperf.bench.storing"
local suite = require "luaperf.bench.suite"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.bench.versions.trees"
local warnings = require "luaperf.results.warnings"

local M = {}

---@class luaperf.Session
---@field paths string[]
---@field options luaperf.RunOptions
---@field tree luaperf.Tree The version that is measured.
---@field working_tree luaperf.Tree The current directory. It is also `tree`, unless a revision is measured.
---@field meta table The fields that the run's meta gains.
---@field store luaperf.Store?
---@field search_path luaperf.SearchPath Made by prepare, because it needs the checkout.
---@field skipped integer How many targets Session:prepare left out, because the store has them.
local Session = {}
Session.__index = Session

--- Removes the checkout, and closes the store even if that raises.
function Session:__close()
  local _ <close> = self.store
  self.tree:close()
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
---@param branch? string The branch to file the run under, if its commit is not on the main branch.
---@return luaperf.Session
function M.open(paths, options, branch)
  check.value(paths or {}, check.strings, "run: paths")
  bench.resolve_settings({}, options)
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
    store = require("luaperf.results.store").open(options.store)
  end
  return setmetatable({
    paths = tables.as_list(paths),
    options = options,
    tree = tree,
    working_tree = working_tree,
    meta = meta,
    store = store,
    skipped = 0,
  }, Session)
end

--- Returns whether a revision runs a spec that is not its own.
---@param spec_path string
---@return boolean
function Session:borrows(spec_path)
  return self.tree.is_revision and not self.search_path:belongs_to(self.tree, spec_path)
end

--- Returns where a spec's `require` looks first.
---@param spec_path string
---@return string[]
function Session:modules_for(spec_path)
  return self.search_path:directories(spec_path, self:borrows(spec_path))
end

--- Lists the cases to measure.
---@param directory string Where the specs are loaded, and so whose modules they find.
---@return luaperf.Case[] cases
---@return integer skipped How many targets of cases are left out, because the store has them.
function Session:list(directory)
  local options = self.options
  local specs
  if self.tree.is_revision then
    specs = suite.files_for(self.paths, self.tree, self.search_path)
  else
    specs = suite.files(self.paths)
  end
  local all = suite.load(specs, options, {
    directory = directory,
    modules_for = function(spec_path)
      return self:modules_for(spec_path)
    end,
  })
  local cases = suite.shard(suite.select(all, options), options.shard)
  if options.skip_existing then
    return storing.missing_cases(assert(self.store), self.meta, cases)
  end
  return cases, 0
end

--- Finds out before the build whether the store has every case, so that the build can be spared. That
--- is possible if the specs load without a build, or with what is built in the working tree.
---@return integer? skipped How many targets of cases there are, if the store has them all.
function Session:count_if_all_stored()
  local listed, cases, skipped = pcall(self.list, self, self.tree.directory)
  if not listed and self.tree.is_revision then
    listed, cases, skipped = pcall(self.list, self, self.working_tree.directory)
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
  local tree = self.tree
  if tree.is_revision then
    tree:check_out()
    self.search_path = search_paths.new(options.path, { tree }, self.working_tree)
  else
    self.search_path = search_paths.new(options.path, {})
  end

  if options.build then
    local stored = options.skip_existing and self:count_if_all_stored()
    if stored then
      self.skipped = stored
      return {}
    end
    local built, message = tree:build(options.build)
    if not built then
      return nil, message
    end
  end
  local cases, skipped = self:list(tree.directory)
  self.skipped = skipped
  return cases
end

--- Returns the reason why a measurement must not be taken for the revision's, or nil if there is none.
---@param origin luaperf.Origin
---@param contender luaperf.Contender
---@param settings luaperf.Settings
---@return luaperf.Warning?
function Session:objection(origin, contender, settings)
  if origin.foreign then
    return origin.foreign
  end
  local case = contender.case
  -- A spec of the revision's own that needs nothing from outside is itself the code that is measured.
  local needs_own_code = origin.uses_outside_code or self:borrows(case.path)
  if needs_own_code and #origin.own == 0 and not settings.allow_no_modules then
    local values = { version = self.tree.label, is_command = case.commands[contender.target] == true }
    return warnings.new("revision_not_run", values)
  end
  return nil
end

--- Measures one case in fresh processes. A target that did not run the revision's code counts as failed.
---@param job luaperf.Job
---@param case luaperf.Case
---@param inspector luaperf.Inspector? Only a revision has one.
---@return luaperf.Entry[][] groups As measure.case gives them.
function Session:measure_case(job, case, inspector)
  local directory = self.tree.is_revision and self.tree.directory or nil
  local contenders = bench.rivals(case, { directory = directory, modules = self:modules_for(case.path) })
  local groups, loaded = measure.case(job, contenders)
  if not inspector then
    return groups
  end

  local objections = {}
  for _, contender in ipairs(contenders) do
    if loaded[contender] then
      local origin = inspector:inspect(contender, loaded[contender])
      objections[contender.target] = self:objection(origin, contender, job.settings)
    end
  end
  for _, entries in ipairs(groups) do
    for i, entry in ipairs(entries) do
      if objections[entry.target] then
        entries[i] = as_failed(entry, warnings.text(objections[entry.target]))
      end
    end
  end
  return groups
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
  local works, why, errno = bench.try_perf(bench.resolve_settings(cases, self.options))
  if not works then
    return nil, why, errno
  end

  local inspector = self.tree.is_revision and origins.inspector(self.search_path, self.tree) or nil
  local run = bench.each_case(cases, self.options, observer, function(partial_run, job, case)
    for _, entries in ipairs(self:measure_case(job, case, inspector)) do
      bench.add(partial_run, entries)
    end
  end)
  run.meta = tables.merge(run.meta, self.meta)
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
  local store_warnings, message = storing.add(self.store, run, self.options.skip_existing)
  if store_warnings and #store_warnings > 0 then
    run.meta = tables.merge(run.meta, warnings.fields(tables.join(warnings.of(run.meta), store_warnings)))
  end
  return message
end

return M
