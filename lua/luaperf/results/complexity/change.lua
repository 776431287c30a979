--- Judges whether the growth of a benchmark's time changed between two versions. Pure.
---
--- Base is the old version, and head the new. init.lua describes a complexity. Its candidates are the classes
--- of growth that its times allow.
local classes = require "luaperf.results.complexity.classes"
local verdict = require "luaperf.results.verdict"

local M = {}

--- Two versions grow alike if the ratio of their times changes by less than this factor over the sizes.
local MAX_RATIO_CHANGE = 1.25

---@param base luaperf.Complexity
---@param head luaperf.Complexity
---@return boolean
local function have_same_sizes(base, head)
  for i, point in ipairs(base.points) do
    if not head.points[i] or head.points[i].size ~= point.size then
      return false
    end
  end
  return #base.points == #head.points
end

--- Returns the most by which the ratio of head's time to base's may have risen on the way to the largest size,
--- and the most by which it may have fallen. Both are factors. The two versions of one size were measured in
--- turns, so the machine's drift is not in these ratios. Both are infinite unless each ratio has an interval.
---@param base_entries luaperf.Entry[] In the order of their sizes, as are head's.
---@param head_entries luaperf.Entry[]
---@return number rise
---@return number fall
local function ratio_change(base_entries, head_entries)
  local ratios = {}
  for i, base in ipairs(base_entries) do
    ratios[i] = verdict.judge(base, head_entries[i], "runtime")
    if not (ratios[i] and ratios[i].low and ratios[i].low > 0) then
      return math.huge, math.huge
    end
  end
  local last = table.remove(ratios)
  local rise = 0
  local fall = 0
  for _, earlier in ipairs(ratios) do
    rise = math.max(rise, last.high / earlier.low)
    fall = math.max(fall, earlier.high / last.low)
  end
  return rise, fall
end

--- Returns the places of a complexity's slowest and fastest candidates in the order of growth, if it has any.
---@param complexity luaperf.Complexity
---@return integer? lowest
---@return integer? highest
local function ranks_of(complexity)
  local candidates = complexity.candidates
  return classes.RANKS[candidates[1]], classes.RANKS[candidates[#candidates]]
end

--- Returns whether the time of `a` surely grows faster than that of `b`. Where no class fits one of them, the
--- exponents decide, provided that they are of the same sizes.
---@param a luaperf.Complexity
---@param b luaperf.Complexity
---@return boolean
local function grows_faster(a, b)
  local lowest_of_a = ranks_of(a)
  local _, highest_of_b = ranks_of(b)
  if lowest_of_a and highest_of_b then
    return lowest_of_a > highest_of_b
  end
  return have_same_sizes(a, b) and a.low ~= nil and b.high ~= nil and a.low > b.high
end

--- Judges head's growth against base's. Each must have enough sizes for a fit.
---@param base luaperf.Complexity
---@param head luaperf.Complexity
---@param base_entries luaperf.Entry[] One for each point of base.
---@param head_entries luaperf.Entry[] One for each point of head.
---@return luaperf.Verdict verdict "slower" means that head's time grows faster.
---@return boolean no_worse Head's time surely grows no faster.
function M.judge(base, head, base_entries, head_entries)
  local rise = math.huge
  local fall = math.huge
  if have_same_sizes(base, head) then
    rise, fall = ratio_change(base_entries, head_entries)
  end
  local has_same_class = head.fit == base.fit and head.fit ~= "unsure"
  if has_same_class or math.max(rise, fall) < MAX_RATIO_CHANGE then
    return "same", true
  elseif grows_faster(head, base) and rise >= MAX_RATIO_CHANGE then
    return "slower", false
  elseif grows_faster(base, head) and fall >= MAX_RATIO_CHANGE then
    return "faster", true
  end
  local lowest_of_base = ranks_of(base)
  local _, highest_of_head = ranks_of(head)
  local has_no_higher_class = lowest_of_base ~= nil
    and highest_of_head ~= nil
    and highest_of_head <= lowest_of_base
  return "unsure", has_no_higher_class or rise < MAX_RATIO_CHANGE
end

return M
