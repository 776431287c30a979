--- Finds where the level of a noisy series shifted. Pure.
---
--- Seeded binary segmentation: the most significant split, of a whole stretch or of any of its halves,
--- quarters and so on, is taken, and both sides are searched again. The noise is judged from the differences
--- between neighbours, which a few shifts hardly change.
local quantile = require "luaperf.util.quantile"
local statistics = require "luaperf.results.statistics"

local M = {}

--- The chance that a flat series gets a mark, roughly; the least shift worth one; and the fewest points
--- that make a level.
local RISK, LEAST, MIN_POINTS = 0.001, 0.01, 2

--- A lone point this many deviations from its neighbours is a disturbed run.
local OUTLIER = 4

---@class luaperf.LevelShift
---@field at integer The first point of the new level.
---@field before number
---@field after number

---@param values number[]
---@param floor number
---@return number
local function noise_of(values, floor)
  local gaps, squares, count = {}, 0, 0
  for i = 2, #values do
    gaps[i - 1] = math.abs(values[i] - values[i - 1])
  end
  local typical = quantile.median(gaps) / 0.6745
  -- Where most neighbours are equal, all but the largest few gaps are the noise.
  table.sort(gaps)
  for i, gap in ipairs(gaps) do
    if gap <= OUTLIER * typical or typical == 0 and floor == 0 and i < #gaps - 2 then
      squares, count = squares + gap ^ 2, count + 1
    end
  end
  return math.max(typical / math.sqrt(2), math.sqrt(squares / math.max(count, 1) / 2), floor)
end

--- Running sums, with outliers replaced: up to two among five neighbours, and one at either end.
---@param values number[]
---@param noise number
---@return number[]
local function sums_of(values, noise)
  local sums, last = { [0] = 0 }, #values
  for i, value in ipairs(values) do
    local a, b = values[i > 1 and i - 1 or 3], values[i < last and i + 1 or last - 2]
    local nearest = math.max(math.min(a, b), math.min(math.max(a, b), value))
    if i > 2 and i < last - 1 and math.abs(value - a) + math.abs(value - b) > (OUTLIER - 1) * noise then
      nearest = quantile.median({ table.unpack(values, i - 2, i + 2) })
    end
    sums[i] = sums[i - 1] + (math.abs(value - nearest) > (OUTLIER - 1) * noise and nearest or value)
  end
  return sums
end

--- The best place to split the points after `from` up to `to`.
---@param sums number[]
---@param from integer
---@param to integer
---@return number gain In squared deviations.
---@return integer? place The last point before it.
local function best_split(sums, from, to)
  local best, place, size, base = 0, nil, to - from, sums[from]
  local mean = (sums[to] - base) / size
  for k = from + MIN_POINTS, to - MIN_POINTS do
    local excess = sums[k] - base - mean * (k - from)
    local gain = excess * excess * size / ((k - from) * (to - k))
    if gain > best then
      best, place = gain, k
    end
  end
  return best, place
end

---@param sums number[]
---@param from integer
---@param to integer
---@param needed number
---@param places integer[] Gains them in order.
local function segment(sums, from, to, needed, places)
  local best, place, size = needed, nil, to - from
  while size >= 2 * MIN_POINTS do
    for start = from, to - size + size // 2 - 1, size // 2 do
      local gain, found = best_split(sums, math.min(start, to - size), math.min(start + size, to))
      if gain > best then
        best, place = gain, found
      end
    end
    size = size // 2
  end
  if place then
    segment(sums, from, place, needed, places)
    places[#places + 1] = place
    segment(sums, place, to, needed, places)
  end
end

--- Each place is found again between its neighbours, and dropped if it does not hold there.
---@param sums number[]
---@param places integer[]
---@param needed number
---@return integer[]
local function refine(sums, places, needed)
  local kept = {}
  for i in ipairs(places) do
    local gain, place = best_split(sums, kept[#kept] or 0, places[i + 1] or #sums)
    kept[#kept + 1] = gain > needed and place or nil
  end
  return kept
end

---@param values number[]
---@param margins number[] Half the width of each one's interval; 0 if it has none.
---@return integer[] places
local function places_of(values, margins)
  local scaled, relative, positive = {}, {}, true
  for _, value in ipairs(values) do
    positive = positive and value > 0
  end
  for i, value in ipairs(values) do
    scaled[i], relative[i] =
      positive and math.log(value) or value + 0.0, margins[i] / (positive and value or 1)
  end
  local noise, places = noise_of(scaled, quantile.median(relative) / 4), {}
  local needed = (noise * statistics.t_critical(
        #values * 0.75,
        RISK / #values / math.min(#values / 10, 4)
      ))
      ^ 2
    + 1e-18
  local sums = sums_of(scaled, noise)
  segment(sums, 0, #values, needed, places)
  return refine(sums, places, needed)
end

--- In the order of the points.
---@param values number[]
---@param margins number[]
---@param exact boolean The values have no noise, so that each change is a shift.
---@return luaperf.LevelShift[]
function M.find(values, margins, exact)
  local places, shifts = not exact and #values >= 2 * MIN_POINTS and places_of(values, margins) or {}, {}
  for i = 1, exact and #values - 1 or 0 do
    places[#places + 1] = values[i] ~= values[i + 1] and i or nil
  end
  for i, place in ipairs(places) do
    local before = quantile.median(table.move(values, (places[i - 1] or 0) + 1, place, 1, {}))
    local after = quantile.median(table.move(values, place + 1, places[i + 1] or #values, 1, {}))
    if exact or math.abs(after - before) > LEAST * math.abs(before) then
      shifts[#shifts + 1] = { at = place + 1, before = before, after = after }
    end
  end
  return shifts
end

return M
