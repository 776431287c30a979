--- Chooses which commits a bisection tries, and says between which two the slowdown lies. Pure.
---
--- The commits are numbered in their order. Place 0 is base, which is not slower, and the last place is head,
--- which is slower. The bounds are the first place that is known to be slower, and the last one before it that
--- is known not to be.
local M = {}

--- What came of comparing one commit with base. A commit is "skipped" if it cannot be built or measured.
---@alias luaperf.StepOutcome "slower"|"not slower"|"unsure"|"skipped"

--- The measurements that a search asks for.
---@class luaperf.BisectOracle
--- Compares a commit with base. It is also told the bounds.
---@field classify fun(place: integer, before: integer, after: integer): luaperf.StepOutcome
---@field confirm fun(before: integer, after: integer): boolean Whether a fresh comparison of the two finds `after` slower.

--- The search gives up on the commits between the bounds after this many steps in a row with that outcome.
--- An unsure step has taken its whole `max_time`, so fewer of those are tried.
local MOST_IN_A_ROW = { skipped = 16, unsure = 3 }

--- A pair of bounds that is not confirmed is measured again, until there were this many pairs.
local ATTEMPTS = 2

---@param outcomes table<integer, luaperf.StepOutcome>
---@param last integer
---@return integer before
---@return integer after
local function bounds(outcomes, last)
  local before = 0
  for place = 1, last - 1 do
    if outcomes[place] == "slower" then
      return before, place
    elseif outcomes[place] == "not slower" then
      before = place
    end
  end
  return before, last
end

--- Returns the stretches of commits between the bounds that have not been tried.
---@param outcomes table<integer, luaperf.StepOutcome>
---@param before integer
---@param after integer
---@return { first: integer, last: integer }[]
local function untried_stretches(outcomes, before, after)
  local stretches = {}
  local current
  for place = before + 1, after - 1 do
    if outcomes[place] then
      current = nil
    elseif current then
      current.last = place
    else
      current = { first = place, last = place }
      table.insert(stretches, current)
    end
  end
  return stretches
end

--- Returns the middle of the longest untried stretch, or nil if there is none. A stretch next to a bound
--- comes before all others, because one between two skipped commits is probably broken too.
---@param outcomes table<integer, luaperf.StepOutcome>
---@param before integer
---@param after integer
---@return integer? place
local function next_place(outcomes, before, after)
  local chosen
  local best_score = -1
  for _, stretch in ipairs(untried_stretches(outcomes, before, after)) do
    local score = stretch.last - stretch.first
    if stretch.first == before + 1 or stretch.last == after - 1 then
      score = score + (after - before)
    end
    if score > best_score then
      chosen = (stretch.first + stretch.last) // 2
      best_score = score
    end
  end
  return chosen
end

--- Tries commits until no untried one is left between the bounds, and adds what it finds to `outcomes`.
---@param outcomes table<integer, luaperf.StepOutcome>
---@param last integer
---@param oracle luaperf.BisectOracle
---@return integer before
---@return integer after
local function narrow(outcomes, last, oracle)
  local in_a_row = { skipped = 0, unsure = 0 }
  while true do
    local before, after = bounds(outcomes, last)
    local place = next_place(outcomes, before, after)
    local gives_up = in_a_row.skipped >= MOST_IN_A_ROW.skipped or in_a_row.unsure >= MOST_IN_A_ROW.unsure
    if not place or gives_up then
      return before, after
    end
    local outcome = oracle.classify(place, before, after)
    outcomes[place] = outcome
    if in_a_row[outcome] then
      in_a_row[outcome] = in_a_row[outcome] + 1
    else
      in_a_row = { skipped = 0, unsure = 0 }
    end
  end
end

--- Moves the bounds apart, by twice as much each time, until a comparison of the two is confirmed or they are
--- base and head. This finds a range for a slowdown that is spread over many commits.
---@param before integer
---@param after integer
---@param last integer
---@param oracle luaperf.BisectOracle
---@return integer before
---@return integer after
local function widen(before, after, last, oracle)
  local distance = 1
  while true do
    before = math.max(before - distance, 0)
    after = math.min(after + distance, last)
    local is_everything = before == 0 and after == last
    if is_everything or oracle.confirm(before, after) then
      return before, after
    end
    distance = 2 * distance
  end
end

--- Returns two places of which the second was measured to be slower than the first. If they are neighbours,
--- the second is the first slower commit.
---@param last integer The place of head.
---@param oracle luaperf.BisectOracle
---@return integer before
---@return integer after
function M.find(last, oracle)
  local outcomes = {}
  local before, after
  for _ = 1, ATTEMPTS do
    before, after = narrow(outcomes, last, oracle)
    local is_everything = before == 0 and after == last
    if is_everything or oracle.confirm(before, after) then
      return before, after
    end
    -- One wrong step leads the search to the commit of that step, so one of the bounds may be wrong.
    outcomes[before] = nil
    outcomes[after] = nil
  end
  return widen(before, after, last, oracle)
end

return M
