--- One `luaperf run` from start to end: the tree, its build, the cases to measure, and filing the results.
local as_failed = require("luaperf.bench.measure.entry").as_failed
local bench = require "luaperf.bench"
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local filing = require "luaperf.results.store.filing"
local fs = require "luaperf.util.fs"
local git = require "luaperf.bench.versions.git"
local measure = require "luaperf.bench.measure"
local origins = require "luaperf.bench.versions.origins"
local signals = require "luaperf.util.signals"
local spec = require "luaperf.worker.spec"
local subprocess = require "luaperf.util.subprocess"
local suite = require "luaperf.bench.suite"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.bench.versions.trees"

local M = {}

---@class luaperf.Session
---@field paths string[]
---@field options luaperf.RunOptions
---@field tree luaperf.Tree
---@field here luaperf.Tree
---@field meta table What the run's meta gains.
---@field store luaperf.Store?
---@field skipped integer Targets of cases that the store has already.
local Session = {}
Session.__index = Session

function Session:__close()
  local _ <close> = self.store
  self.tree:close()
end

--- Raises on a mistake in the options.
---@param paths string|string[]|nil
---@param options luaperf.RunOptions
---@return luaperf.Session
function M.open(paths, options)
  check.value(paths or {}, check.strings, "run: paths")
  bench.resolve_settings({}, options)
  filing.check(options)
  local tree = trees.new(options.rev, "rev", true)
  local session = { paths = tables.as_list(paths), options = options, tree = tree, skipped = 0 }
  session.meta, session.here = git.describe(tree, options.rev), options.rev and trees.new(nil, "rev") or tree
  if options.store then
    filing.apply(session.meta, options, options.branch and (git.main_branch()))
    session.store = require("luaperf.results.store").open(options.store)
  end
  return setmetatable(session, Session)
end

--- Without the targets of which the store has every phase.
---@param self luaperf.Session
---@param cases luaperf.Case[]
---@return luaperf.Case[]
local function lacking(self, cases)
  local cells, kept = {}, {}
  local function cells_of(case, target)
    local list = spec.names(case, target)
    for i, name in ipairs(list) do
      list[i] = filing.cell(self.meta, name, target)
    end
    return list
  end
  for _, case in ipairs(cases) do
    for _, target in ipairs(case.targets) do
      local more = cells_of(case, target)
      table.move(more, 1, #more, #cells + 1, cells)
    end
  end
  local listing = self.store.shelf.list(cells)
  self.skipped = 0
  for _, case in ipairs(cases) do
    local targets = {}
    for _, target in ipairs(case.targets) do
      local whole = true
      for _, cell in ipairs(cells_of(case, target)) do
        whole = whole and listing[cell] and listing[cell].result
      end
      targets[#targets + 1], self.skipped = not whole and target or nil, self.skipped + (whole and 1 or 0)
    end
    kept[#kept + 1] = targets[1] and tables.merge(case, { targets = targets })
  end
  return kept
end

---@param self luaperf.Session
---@param directory? string Whose modules the specs load, if not the tree's.
---@return luaperf.Case[]
local function choose(self, directory)
  local options, tree = self.options, self.tree
  local specs = tree.temporary and suite.files_of(self.paths, tree, true) or suite.files(self.paths)
  local modules = tree.temporary and trees.modules(options.path) or tables.as_list(options.path)
  local selection = tables.merge(options, { directory = directory or tree.directory, modules = modules })
  local cases = suite.shard(suite.select(suite.load(specs, selection), selection), options.shard)
  return options.skip_existing and lacking(self, cases) or cases
end

--- Checks the tree out, builds it, and lists what is to be measured.
---@return luaperf.Case[]? cases
---@return string? message Why the build failed.
function Session:prepare()
  local options = self.options
  self.tree:fill()
  if options.build and options.skip_existing then
    -- A build that would be for nothing is spared, if the specs load without it or with what is built here.
    local listed, cases = pcall(choose, self)
    if not listed and self.tree ~= self.here then
      listed, cases = pcall(choose, self, self.here.directory)
    end
    signals.check_interrupt()
    if listed and not cases[1] then
      return cases
    end
  end
  if options.build then
    local built, message = self.tree:build(options.build)
    if not built then
      return nil, message
    end
  end
  return choose(self)
end

--- Measures one case in fresh processes.
---@param self luaperf.Session
---@param run luaperf.Run
---@param job luaperf.Job
---@param case luaperf.Case
local function measure_case(self, run, job, case)
  local tree, here, more = self.tree, self.here, tables.as_list(self.options.path)
  local beside = fs.directory_of(case.path)
  -- A revision may use the helpers beside a spec of the working tree, but not that tree's own modules.
  local modules = (tree == here or tree:holds(case.path)) and tables.join(more, { beside }, trees.modules())
    or tables.join(trees.modules(more), { not here:shares(case, trees.modules(more)) and beside or nil })
  local contenders = bench.rivals(case, { directory = tree.temporary and tree.directory, modules = modules })
  local groups, loaded = measure.case(job, contenders)
  local strays = {}
  for _, contender in ipairs(contenders) do
    strays[contender.target] = origins.inspect(contender, loaded[contender] or {}, tree, here)
  end
  for _, entries in ipairs(groups) do
    for i, entry in ipairs(entries) do
      entries[i] = strays[entry.target] and as_failed(entry, strays[entry.target]) or entry
    end
    bench.add(run, entries)
  end
end

---@param observer luaperf.Observer?
---@return luaperf.Run?
---@return string? message Why the build failed, or perf does not start.
---@return integer? errno
function Session:measure(observer)
  if self.store then
    self.store.shelf.check()
  end
  local cases, message = self:prepare()
  if not cases then
    return nil, message
  end
  local works, why, errno = bench.try_perf(bench.resolve_settings(cases, self.options))
  if not works then
    return nil, why, errno
  end
  local run = bench.each_case(cases, self.options, observer, function(run, job, case)
    measure_case(self, run, job, case)
  end)
  run.meta = tables.merge(run.meta, self.meta, { skipped = self.skipped > 0 and self.skipped or nil })
  return run
end

--- Adds a run to the store, if there is one. If that fails, the run is kept in a file.
---@param run luaperf.Run
---@return string? message What failed, and how to send it later.
function Session:file(run)
  if not self.store then
    return nil
  end
  local stored, result = signals.despite_signal(self.store.add, self.store, run, self.options.skip_existing)
  if stored then
    run.meta.warnings = result[1] and tables.join(run.meta.warnings or {}, result) or run.meta.warnings
    return nil
  end
  local bytes, failure =
    require("luaperf.results.save").run(run),
    ("cannot store the results in %s: %s"):format(self.store.url, result)
  for _, directory in ipairs({ ".", os.getenv("TMPDIR") or "/tmp" }) do
    local path = ("%s/luaperf-unsent-%s.json"):format(directory, core.digest(bytes):sub(1, 8))
    if core.replace_file(path, bytes) then
      local advice = "%s\nThey are kept in %s. Send them with:\n  luaperf merge %s --store %s"
      return advice:format(failure, path, subprocess.quoted(path), subprocess.quoted(self.store.url))
    end
  end
  return failure .. "\nNor could they be kept in a file here."
end

return M
