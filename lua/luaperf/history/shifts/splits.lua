--- Divides a noisy series into levels, by seeded binary segmentation. It runs in the tool.
---
--- A split divides the points in two, and is given as the index of the last point before it. Its gain is how
--- much better two means fit the points than one does. The search looks for the split with the highest gain in a
--- stretch of points, or in any of its halves, quarters and so on. It takes that split and searches both sides
--- again. The stretch `from`, `to` has the points from `from` + 1 to `to`.
local M = {}

--- The fewest points that make a level here.
M.MIN_POINTS = 2

--- Running totals. Index i, from 0, has the total of the first i points.
---@class luaperf.RunningSums
---@field weights number[]
---@field values number[] Each value is multiplied by its weight.

---@param values number[]
---@param weights number[]
---@return luaperf.RunningSums
function M.sums(values, weights)
  local total_weights = { [0] = 0 }
  local total_values = { [0] = 0 }
  for i, value in ipairs(values) do
    total_weights[i] = total_weights[i - 1] + weights[i]
    total_values[i] = total_values[i - 1] + weights[i] * value
  end
  return { weights = total_weights, values = total_values }
end

--- Returns the mean of a stretch, and its total weight.
---@param sums luaperf.RunningSums
---@param from integer
---@param to integer
---@return number mean
---@return number weight
function M.mean(sums, from, to)
  local weight = sums.weights[to] - sums.weights[from]
  return (sums.values[to] - sums.values[from]) / weight, weight
end

--- Returns how much a split lowers the weighted sum of squared deviations of a stretch.
---@param sums luaperf.RunningSums
---@param from integer
---@param split integer
---@param to integer
---@return number
function M.gain(sums, from, split, to)
  local before, weight_before = M.mean(sums, from, split)
  local after, weight_after = M.mean(sums, split, to)
  return (after - before) ^ 2 * weight_before * weight_after / (weight_before + weight_after)
end

--- Finds the best split of a stretch. This is the inner loop, so it computes M.gain in place.
---@param sums luaperf.RunningSums
---@param from integer
---@param to integer
---@return number gain
---@return integer? split Nil if no split gains anything.
local function best_split(sums, from, to)
  local weights = sums.weights
  local values = sums.values
  local first_weight = weights[from]
  local first_value = values[from]
  local mean, size = M.mean(sums, from, to)
  local best_gain = 0
  local best
  for split = from + M.MIN_POINTS, to - M.MIN_POINTS do
    local before = weights[split] - first_weight
    local excess = values[split] - first_value - mean * before
    local gain = excess * excess * size / (before * (size - before))
    if gain > best_gain then
      best_gain = gain
      best = split
    end
  end
  return best_gain, best
end

--- Finds the significant splits of a stretch.
---@param sums luaperf.RunningSums
---@param from integer
---@param to integer
---@param needed_gain number
---@param splits integer[] The splits are appended to it, in order.
local function add_splits(sums, from, to, needed_gain, splits)
  local best_gain = needed_gain
  local best
  local size = to - from
  while size >= 2 * M.MIN_POINTS do
    -- The windows overlap by half, and the last one is moved back to end at `to`.
    local step = size // 2
    for start = from, to - size + step - 1, step do
      local gain, split = best_split(sums, math.min(start, to - size), math.min(start + size, to))
      if gain > best_gain then
        best_gain = gain
        best = split
      end
    end
    size = step
  end
  if best then
    add_splits(sums, from, best, needed_gain, splits)
    table.insert(splits, best)
    add_splits(sums, best, to, needed_gain, splits)
  end
end

--- Looks for each split again between its two neighbours, and drops it if it is not significant there.
---@param sums luaperf.RunningSums
---@param splits integer[]
---@param needed_gain number
---@return integer[]
local function refined(sums, splits, needed_gain)
  local kept = {}
  for i = 1, #splits do
    local gain, split = best_split(sums, kept[#kept] or 0, splits[i + 1] or #sums.values)
    if gain > needed_gain then
      table.insert(kept, split)
    end
  end
  return kept
end

--- Returns the splits whose gain is above `needed_gain`, in order.
---@param sums luaperf.RunningSums
---@param needed_gain number
---@return integer[]
function M.find(sums, needed_gain)
  local splits = {}
  add_splits(sums, 0, #sums.values, needed_gain, splits)
  return refined(sums, splits, needed_gain)
end

--- Returns the first and the last of the places next to a split whose gain is nearly as high as its own.
---@param sums luaperf.RunningSums
---@param from integer
---@param split integer
---@param to integer
---@param slack number How much lower the gain may be.
---@return integer first
---@return integer last
function M.alternatives(sums, from, split, to, slack)
  local least_gain = M.gain(sums, from, split, to) - slack
  local first = split
  while first - 1 > from and M.gain(sums, from, first - 1, to) > least_gain do
    first = first - 1
  end
  local last = split
  while last + 1 < to and M.gain(sums, from, last + 1, to) > least_gain do
    last = last + 1
  end
  return first, last
end

return M
