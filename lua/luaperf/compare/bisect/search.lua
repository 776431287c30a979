--- Splits a line of commits until each change of the metric lies in one commit, or in a range that cannot be split.
--- Pure: an oracle does the measuring. It runs in the tool.
---
--- A probe is a quick comparison that only steers the search. A change is reported only after a fresh comparison has
--- confirmed it, and all the confirmations share one risk.
local statistics = require "luaperf.results.statistics"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

--- The search gives up on a range once this many of its commits in a row could not be measured.
local MOST_SKIPPED = 16

--- Ratios of exact counts that are this close to 1 differ from it only by rounding.
local ROUNDING = 1e-12

--- How a later commit's figure differs from an earlier one's.
---@class luaperf.CommitChange
---@field base number The earlier figure.
---@field head number The later figure.
---@field ratio number
---@field low number? The 99% interval. It is absent when there was too little data.
---@field high number?
---@field exact boolean?

--- What came of comparing two commits.
---@class luaperf.BisectReading
---@field change luaperf.CommitChange? Nil if one of them cannot be built or measured, or after an interrupt.
---@field is_sure boolean? Chance does not explain the change, at the risk that the comparison was allowed.
---@field is_confirmed boolean? It needs no confirmation.
---@field interrupted boolean?

--- How small a change is searched for. Both are shares of the earlier figure.
---@class luaperf.Sensitivity
---@field threshold number The user's, or 0. No smaller change counts.
---@field resolution number Figures that vary are the same if they are surely this close. Half of it can count.

---@class luaperf.BisectOracle
--- Without a risk, it makes a probe.
---@field compare fun(earlier: luaperf.LineCommit, later: luaperf.LineCommit, risk: number?): luaperf.BisectReading
---@field branches fun(merge: luaperf.LineCommit, into: string): luaperf.Line[] As git.merged_lines.

--- The commits of a line after the place `before`, up to the place `after`.
---@class luaperf.CommitRange
---@field line luaperf.Line
---@field before integer
---@field after integer
---@field merge luaperf.LineCommit? The commit between base and head that brought the line, if that is a branch.

--- A range that changed the metric and was not split further.
---@class luaperf.Piece: luaperf.CommitRange
---@field reading luaperf.BisectReading
---@field reason ("skipped"|"spread"|"unsure"|"interrupted")? Why no one commit is named for it.

--- Returns what a reading says of two commits.
---@param reading luaperf.BisectReading
---@param sensitivity luaperf.Sensitivity
---@return "differs"|"same"|"unsure"|"skipped"|"interrupted"
function M.classify(reading, sensitivity)
  local change = reading.change
  if not change then
    return reading.interrupted and "interrupted" or "skipped"
  elseif not change.low then
    return "unsure"
  end
  local is_constant = verdict.is_constant(change --[[@as luaperf.Comparison]])
  local smallest = math.max(sensitivity.threshold, is_constant and 0 or sensitivity.resolution / 2)
  if reading.is_sure and math.abs(change.ratio - 1) > smallest + ROUNDING then
    return "differs"
  end
  local largest = math.max(change.high - 1, 1 - change.low)
  return largest <= math.max(sensitivity.threshold, sensitivity.resolution) + ROUNDING and "same" or "unsure"
end

--- Returns the reading of a range's second part that follows from those of the whole and of the first part.
---@param whole luaperf.CommitChange
---@param first luaperf.CommitChange
---@return luaperf.BisectReading? reading Nil if one of them lacks an interval, or may have a figure of 0.
local function rest_of(whole, first)
  for _, change in ipairs({ whole, first }) do
    if not (change.low and change.low > 0 and change.high < math.huge) then
      return nil
    end
  end
  local ratio = whole.ratio / first.ratio
  local margin = math.sqrt(math.log(whole.high / whole.low) ^ 2 + math.log(first.high / first.low) ^ 2) / 2
  local change = {
    base = first.head,
    head = whole.head,
    ratio = ratio,
    low = ratio / math.exp(margin),
    high = ratio * math.exp(margin),
    exact = whole.exact and first.exact,
  }
  return { change = change, is_sure = change.low > 1 or change.high < 1 }
end

---@class luaperf.Search
---@field oracle luaperf.BisectOracle
---@field sensitivity luaperf.Sensitivity
---@field confirmations integer
---@field is_skipped table<string, true> By commit.
---@field has_changed table<string, true> The commits of the pieces so far.
local Search = {}
Search.__index = Search

---@param range luaperf.CommitRange
---@return luaperf.BisectReading
function Search:probe(range)
  return self.oracle.compare(range.line[range.before], range.line[range.after])
end

--- Compares a range's ends afresh. The nth confirmation takes 1 / (n (n + 1)) of the risk, and those shares add up
--- to less than 1.
---@param range luaperf.CommitRange
---@return luaperf.BisectReading
function Search:confirm(range)
  self.confirmations = self.confirmations + 1
  local risk = statistics.RISK / (self.confirmations * (self.confirmations + 1))
  return self.oracle.compare(range.line[range.before], range.line[range.after], risk)
end

--- Returns the middle of a range's longest stretch without a skipped commit, or nil if there is none. A stretch at an
--- end of the range comes first, because one between two skipped commits is probably broken too.
---@param range luaperf.CommitRange
---@return integer? place
function Search:middle(range)
  local chosen
  local best_score = 0
  local start = range.before
  for place = range.before + 1, range.after do
    if place == range.after or self.is_skipped[range.line[place].commit] then
      local score = place - start - 1
      if score > 0 and (start == range.before or place == range.after) then
        score = score + range.after - range.before
      end
      if score > best_score then
        chosen = (start + place) // 2
        best_score = score
      end
      start = place
    end
  end
  return chosen
end

--- Returns whether a range has a commit that says that it reverts one of the pieces. Another change in the range may
--- hide that from its ends.
---@param range luaperf.CommitRange
---@return boolean
function Search:has_revert(range)
  for place = range.before + 1, range.after do
    if self.has_changed[range.line[place].reverts] then
      return true
    end
  end
  return false
end

--- Returns the pieces of a range's two parts.
---@param range luaperf.CommitRange
---@param reading luaperf.BisectReading The range's.
---@return luaperf.Piece[]
---@return string reason Why there are none, if there are none.
function Search:split(range, reading)
  for _ = 1, MOST_SKIPPED do
    local middle = self:middle(range)
    if not middle then
      break
    end
    local first = tables.merge(range, { after = middle })
    local first_reading = self:probe(first)
    if first_reading.interrupted then
      return {}, "interrupted"
    elseif first_reading.change then
      local pieces = self:pieces(first, first_reading)
      local second = tables.merge(range, { before = middle })
      local second_reading = rest_of(reading.change, first_reading.change)
      if not second_reading or M.classify(second_reading, self.sensitivity) == "unsure" then
        second_reading = self:probe(second)
      end
      tables.append(pieces, self:pieces(second, second_reading))
      local is_unsure = M.classify(first_reading, self.sensitivity) == "unsure"
        or M.classify(second_reading, self.sensitivity) == "unsure"
      return pieces, is_unsure and "unsure" or "spread"
    end
    self.is_skipped[range.line[middle].commit] = true
  end
  return {}, "skipped"
end

--- Returns the pieces of the branches that a commit merges, if they changed the metric the same way as it did.
--- Otherwise the merge itself made the change, and there are none.
---@param range luaperf.CommitRange It has one commit.
---@param reading luaperf.BisectReading
---@return luaperf.Piece[]
function Search:enter_branches(range, reading)
  local merge = range.line[range.after]
  local pieces = {}
  local is_explained = false
  for _, line in ipairs(self.oracle.branches(merge, range.line[range.before].commit)) do
    local branch = { line = line, before = 0, after = #line, merge = range.merge or merge }
    local branch_reading = self:probe(branch)
    local own = self:pieces(branch, branch_reading)
    tables.append(pieces, own)
    if #own > 0 and (branch_reading.change.ratio > 1) == (reading.change.ratio > 1) then
      is_explained = true
    end
  end
  return is_explained and pieces or {}
end

--- Returns the pieces of a range, in the order of their commits.
---@param range luaperf.CommitRange
---@param reading luaperf.BisectReading Its last commit against the one before its first.
---@return luaperf.Piece[]
function Search:pieces(range, reading)
  local is_single = range.after - range.before == 1
  if M.classify(reading, self.sensitivity) ~= "differs" then
    local may_hide_change = reading.change and not is_single and self:has_revert(range)
    return may_hide_change and (self:split(range, reading)) or {}
  end

  local pieces, reason
  if is_single then
    pieces = self:enter_branches(range, reading)
  else
    pieces, reason = self:split(range, reading)
  end
  if #pieces > 0 then
    return pieces
  end

  local confirmed = reading.is_confirmed and reading or self:confirm(range)
  if confirmed.interrupted then
    return { tables.merge(range, { reading = reading, reason = "interrupted" }) }
  elseif M.classify(confirmed, self.sensitivity) ~= "differs" then
    return {}
  elseif reason == "spread" and not confirmed.change.exact then
    -- One wrong probe also leaves both parts without a piece.
    pieces, reason = self:split(range, confirmed)
    if #pieces > 0 then
      return pieces
    end
  end
  for place = range.before + 1, range.after do
    self.has_changed[range.line[place].commit] = true
  end
  return { tables.merge(range, { reading = confirmed, reason = reason }) }
end

--- Returns every piece that was found between the ends of a line, whichever way it changed the metric.
---@param line luaperf.Line
---@param whole luaperf.CommitChange The last commit against the first. It is sure.
---@param sensitivity luaperf.Sensitivity
---@param oracle luaperf.BisectOracle
---@return luaperf.Piece[]
function M.run(line, whole, sensitivity, oracle)
  local search = setmetatable({
    oracle = oracle,
    sensitivity = sensitivity,
    confirmations = 0,
    is_skipped = {},
    has_changed = {},
  }, Search)
  local reading = { change = whole, is_sure = true, is_confirmed = true }
  return search:pieces({ line = line, before = 0, after = #line }, reading)
end

return M
