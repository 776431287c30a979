--- Searches the commits between two ends for the one that brought a slowdown, and keeps a log of its steps.
---
--- A line of commits follows first parents. If the slowdown comes with a merge, the merged branch is searched next.
local ancestry = require "luaperf.bench.bisect.ancestry"
local bench = require "luaperf.bench"
local checkouts = require "luaperf.bench.bisect.checkouts"
local levels_of = require "luaperf.bench.bisect.levels"
local search = require "luaperf.bench.bisect.search"

local M = {}

--- One comparison of two commits.
---@class luaperf.BisectStep
---@field commit string
---@field subject string
---@field against string The commit that it was compared with.
---@field outcome luaperf.StepOutcome
---@field ratio number?
---@field low number?
---@field high number?
---@field reason string? Why it was skipped.

--- Two places of a line, between which the slowdown lies.
---@class luaperf.Bounds
---@field line luaperf.Line
---@field before integer
---@field after integer
---@field trial luaperf.Trial? The comparison of the two. An interrupted search has none.
---@field merge luaperf.LineCommit? The first commit between base and head that has the line's commits.

---@class luaperf.Hunt
---@field comparer luaperf.Comparer
---@field levels luaperf.Levels
---@field observer luaperf.Observer?
---@field steps luaperf.BisectStep[]
---@field bounds luaperf.Bounds The narrowest so far.
local Hunt = {}
Hunt.__index = Hunt

--- Compares two commits until the outcome is no longer unsure, and logs the step.
---@param base luaperf.LineCommit
---@param head luaperf.LineCommit
---@param threshold number
---@param classify fun(finding: luaperf.GateFinding): luaperf.StepOutcome
---@return luaperf.StepOutcome
---@return luaperf.Trial
function Hunt:step(base, head, threshold, classify)
  if self.observer then
    local open = self.bounds.after - self.bounds.before
    local words = "step %d, %d commit%s left: %s %s"
    local label = checkouts.label(head.commit)
    self.observer.say(words:format(#self.steps + 1, open, open == 1 and "" or "s", label, head.subject))
  end
  local trial = self.comparer:compare(base.commit, head.commit, threshold, function(finding)
    return classify(finding) ~= "unsure"
  end)
  local outcome = classify(trial.finding)
  local comparison = trial.comparison or {}
  table.insert(self.steps, {
    commit = head.commit,
    subject = head.subject,
    against = base.commit,
    outcome = outcome,
    ratio = comparison.ratio,
    low = comparison.low,
    high = comparison.high,
    reason = trial.finding.reason,
  })
  return outcome, trial
end

--- Compares two commits afresh. Chance may have made a step look slower, but not this comparison too.
---@param base luaperf.LineCommit
---@param head luaperf.LineCommit
---@return luaperf.Trial? trial Nil unless the second is surely slower.
function Hunt:confirm(base, head)
  local levels = { limit = self.levels.limit / 2, slower = self.levels.limit / 2 }
  local outcome, trial = self:step(base, head, levels.limit, function(finding)
    return levels_of.classify(levels, finding)
  end)
  return outcome == "slower" and trial or nil
end

--- Narrows the bounds, which must be the ends of their line.
function Hunt:search_line()
  local whole = self.bounds
  local line = whole.line
  local function set_bounds(before, after, trial)
    self.bounds = { line = line, before = before, after = after, trial = trial, merge = whole.merge }
  end
  local function classify_finding(finding)
    return levels_of.classify(self.levels, finding)
  end

  local confirmed
  local oracle = {}
  function oracle.classify(place, before, after)
    set_bounds(before, after)
    local outcome, trial = self:step(line[0], line[place], self.levels.limit, classify_finding)
    if outcome == "slower" then
      self.levels = levels_of.lowered(self.levels, trial.finding)
    end
    return outcome
  end
  function oracle.confirm(before, after)
    set_bounds(before, after)
    confirmed = self:confirm(line[before], line[after])
    return confirmed ~= nil
  end
  local before, after = search.find(#line, oracle)
  set_bounds(before, after, confirmed or whole.trial)
end

--- If the bounds hold one merge, and a branch that it merges is slower than where it forked, this makes that
--- branch the bounds. If no branch is, the merge itself brought the slowdown.
---@return boolean entered
function Hunt:enter_merged_branch()
  local bounds = self.bounds
  if bounds.after - bounds.before > 1 then
    return false
  end
  local merge = bounds.line[bounds.after]
  for _, line in ipairs(ancestry.merged_lines(merge, bounds.line[bounds.before].commit)) do
    local trial = self:confirm(line[0], line[#line])
    if trial then
      self.bounds = { line = line, before = 0, after = #line, trial = trial, merge = bounds.merge or merge }
      return true
    end
  end
  return false
end

--- Returns the narrowest bounds that could be found. An interrupt ends the search early.
---@param line luaperf.Line From base to head.
---@param ends luaperf.Ends With a slowdown.
---@param comparer luaperf.Comparer
---@param observer luaperf.Observer?
---@return luaperf.Bounds
---@return luaperf.BisectStep[] steps
---@return boolean finished
function M.run(line, ends, comparer, observer)
  local hunt = setmetatable({
    comparer = comparer,
    levels = ends.levels,
    observer = observer,
    steps = {},
    bounds = { line = line, before = 0, after = #line, trial = ends.trial },
  }, Hunt)
  local finished = bench.unless_interrupted(function()
    repeat
      hunt:search_line()
    until not hunt:enter_merged_branch()
  end)
  return hunt.bounds, hunt.steps, finished
end

return M
