--- Puts what a bisection found in the form in which it is returned and stored. Pure.
--- docs/formats.md describes that form.
local format_version = require "luaperf.util.format_version"
local tables = require "luaperf.util.tables"

local M = {}

--- How one commit's figure differs from an earlier one's.
---@class luaperf.CommitChange
---@field base number The earlier figure.
---@field head number The later figure.
---@field ratio number
---@field low number
---@field high number
---@field exact boolean?

---@class luaperf.NamedCommit
---@field commit string
---@field subject string

--- With the outcome "none", it has only the fields up to `explanations`.
---@class luaperf.Bisection
---@field format integer
---@field kind "bisection"
---@field meta luaperf.Meta
---@field outcome "found"|"range"|"none" One commit; some commits; the ends do not surely differ.
---@field commits integer How many commits lead from base to head.
---@field findings luaperf.GateFinding[] How head compares with base, for every case.
---@field steps luaperf.BisectStep[]
---@field explanations luaperf.Explanation[]
---@field benchmark_name string? What was searched for, with the next three.
---@field target string?
---@field metric string?
---@field unit string?
---@field ends luaperf.CommitChange? Head against base.
---@field since string? The last commit that is not slower.
---@field suspects luaperf.NamedCommit[]? The commits after it, up to the first that is surely slower.
---@field commit string? The first slower commit. Only the outcome "found" has it.
---@field subject string?
---@field merged_by luaperf.NamedCommit? The merge that brought the suspects, if they are on a merged branch.
---@field base number? This and the next five set the last suspect against `since`. An interrupt leaves them out.
---@field head number?
---@field ratio number?
---@field low number?
---@field high number?
---@field exact boolean?

---@param trial luaperf.Trial It found a regression.
---@param metric string
---@return luaperf.CommitChange
local function change_of(trial, metric)
  local comparison = trial.comparison --[[@as luaperf.Comparison]]
  return {
    base = trial.pair.base.summary[metric].value,
    head = trial.pair.head.summary[metric].value,
    ratio = comparison.ratio,
    low = comparison.low,
    high = comparison.high,
    exact = comparison.exact,
  }
end

---@param commit luaperf.LineCommit
---@return luaperf.NamedCommit
local function named(commit)
  return { commit = commit.commit, subject = commit.subject }
end

--- Returns a bisection that has compared its ends, and has not searched yet.
---@param meta luaperf.Meta
---@param commits integer
---@param ends luaperf.Ends
---@return luaperf.Bisection
function M.of_ends(meta, commits, ends)
  ---@type luaperf.Bisection
  local bisection = {
    format = format_version.CURRENT,
    kind = "bisection",
    meta = meta,
    outcome = "none",
    commits = commits,
    findings = ends.findings,
    steps = {},
    explanations = {},
  }
  if ends.slowdown then
    local entry = ends.trial.pair.head
    local metric = ends.slowdown.metric
    bisection.benchmark_name = entry.benchmark_name
    bisection.target = entry.target
    bisection.metric = metric
    bisection.unit = entry.summary[metric].unit
    bisection.ends = change_of(ends.trial, metric)
  end
  return bisection
end

--- Returns a copy of a bisection with the result of its search.
---@param bisection luaperf.Bisection
---@param bounds luaperf.Bounds
---@param steps luaperf.BisectStep[]
---@return luaperf.Bisection
function M.with_bounds(bisection, bounds, steps)
  local suspects = {}
  for place = bounds.before + 1, bounds.after do
    table.insert(suspects, named(bounds.line[place]))
  end
  local result = tables.merge(bisection, {
    outcome = "range",
    steps = steps,
    since = bounds.line[bounds.before].commit,
    suspects = suspects,
    merged_by = bounds.merge and named(bounds.merge),
  })
  -- A commit is blamed only after a comparison with its parent.
  if not bounds.trial then
    return result
  end
  result = tables.merge(result, change_of(bounds.trial, bisection.metric --[[@as string]]))
  if #suspects == 1 then
    result = tables.merge(result, suspects[1], { outcome = "found" })
  end
  return result
end

return M
