--- Finds the first commit between two revisions that made a case slower, and has the change explained.
---
--- The ends are base and head. ends.lua compares them on every case, and chooses the largest slowdown. hunt.lua
--- then searches for that one, and outcome.lua puts what it found in the form in which it is stored.
local ancestry = require "luaperf.bench.bisect.ancestry"
local bench = require "luaperf.bench"
local checkouts_of = require "luaperf.bench.bisect.checkouts"
local comparers = require "luaperf.bench.bisect.comparer"
local ends_of = require "luaperf.bench.bisect.ends"
local errors = require "luaperf.util.errors"
local explain = require "luaperf.bench.explain"
local git = require "luaperf.bench.versions.git"
local hunt = require "luaperf.bench.bisect.hunt"
local outcomes = require "luaperf.bench.bisect.outcome"
local sides_of = require "luaperf.bench.versions.sides"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.bench.versions.trees"
local warnings = require "luaperf.results.warnings"

local M = {}

---@class luaperf.BisectOptions: luaperf.CompareOptions
---@field base string A revision that is not slower, or "A...B" for the merge base of two.
---@field head string? A later revision that is slower. The default is HEAD.

--- Returns the commits from base to head. Raises unless base comes before head.
---@param options luaperf.BisectOptions
---@return luaperf.Line
local function line_between_ends(options)
  local head_name = options.head or "HEAD"
  local head = git.commit_of(head_name, "head")
  local base = trees.revision(options.base, "base", head).commit --[[@as string]]
  if base == head then
    errors.fail("base and head are the same commit, %s; name an earlier base", checkouts_of.label(head))
  end
  local line = ancestry.line(base, head)
  if line then
    return line
  elseif ancestry.line(head, base) then
    errors.fail("base must come before head, but %s comes after %s", options.base, head_name)
  end
  local message = "%s is not an ancestor of %s; to start where they parted, write --base %s...%s"
  return errors.fail(message, options.base, head_name, options.base, head_name)
end

--- Returns the meta of a bisection: the machine and the two ends.
---@param line luaperf.Line
---@param options luaperf.BisectOptions
---@return luaperf.Meta
local function describe(line, options)
  return tables.merge(bench.new_run().meta, {
    base = { label = options.base, commit = line[0].commit },
    head = { label = options.head or "HEAD", commit = line[#line].commit },
  })
end

--- Returns the explanations of a comparison that found a slowdown, unless the options refuse them.
---@param trial luaperf.Trial
---@param options luaperf.BisectOptions
---@param observer luaperf.Observer?
---@return luaperf.Explanation[]
local function explanations_of(trial, options, observer)
  if options.profile == false then
    return {}
  end
  if observer then
    observer.say("profiling, to explain the change")
  end
  local experiment = tables.merge(trial.experiment, { pairs = { trial.pair } })
  experiment.plan = tables.merge(experiment.plan)
  experiment.plan.observer = nil
  return (explain.experiment(experiment, { trial.finding }, false))
end

--- Raises on a mistake in the options or in a spec, and on an interrupt before the ends are judged.
---@param paths string[]
---@param options luaperf.BisectOptions
---@param observer luaperf.Observer?
---@return luaperf.Bisection?
---@return string? message Why an end could not be built.
function M.run(paths, options, observer)
  -- A mistake in the settings is found before the checkouts and builds.
  bench.resolve_settings({}, options)
  local line = line_between_ends(options)
  local checkouts <close> = checkouts_of.new(options.build)
  local base, base_failure = checkouts:tree(line[0].commit)
  if not base then
    return nil, base_failure
  end
  local head, head_failure = checkouts:tree(line[#line].commit)
  if not head then
    return nil, head_failure
  end

  local sides = sides_of.of_built(base, head, options)
  local listing = errors.must(sides:list(paths))
  local ends = ends_of.compare(sides, listing, options, observer)
  local bisection = outcomes.of_ends(describe(line, options), #line, ends)
  local all_warnings = { listing.doubt }
  if not options.head and trees.current().dirty then
    table.insert(all_warnings, warnings.new("changes_not_bisected"))
  end

  if ends.slowdown then
    local comparer = comparers.new(checkouts, head, ends.slowdown, options)
    local bounds, steps, finished = hunt.run(line, ends, comparer, observer)
    bisection = outcomes.with_bounds(bisection, bounds, steps)
    bisection.meta.interrupted = not finished or nil
    if finished then
      local trial = bounds.trial --[[@as luaperf.Trial]]
      bisection.explanations = explanations_of(trial, options, observer)
      tables.append(all_warnings, tables.join(warnings.of(trial.pair.base), warnings.of(trial.pair.head)))
    end
  end
  bisection.meta = tables.merge(bisection.meta, warnings.fields(all_warnings))
  return bisection
end

return M
