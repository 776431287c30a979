--- Finds the classes of growth, such as O(n), that some times at several sizes allow. Pure.
---
--- A band is the range in which the true time at one size lies. A class fits if one of its curves passes
--- through every band. Its curves are the multiples of its main term plus a lesser term, such as a fixed cost.
local M = {}

---@alias luaperf.GrowthClass "O(1)"|"O(log n)"|"O(n)"|"O(n log n)"|"O(n^2)"|"O(n^3)"

---@class luaperf.Band
---@field size number It is 1 or more.
---@field value number The best estimate of the time, which is above 0.
---@field low number
---@field high number

---@alias luaperf.Term fun(size: number): number

--- At the largest size, a lesser term is at most this share of the main one. Without a limit, every class
--- would fit a constant time.
local MAX_LESSER_SHARE = 0.25

--- Each weight that is tried for a lesser term is smaller than the last by this factor.
local WEIGHT_STEP = 1.1

--- A lesser term is negligible once it is below this share of the main one at every size.
local NEGLIGIBLE_SHARE = 0.01

--- This many weights cover twelve powers of ten.
local MAX_WEIGHTS = 300

---@param exponent number
---@return luaperf.Term
local function power(exponent)
  return function(size)
    return size ^ exponent
  end
end

---@type luaperf.Term
local function logarithm(size)
  return math.log(size, 2)
end

---@type luaperf.Term
local function size_times_logarithm(size)
  return size * logarithm(size)
end

--- The classes, from the slowest growth to the fastest.
---@type { name: luaperf.GrowthClass, main: luaperf.Term, lesser: luaperf.Term[] }[]
local CLASSES = {
  { name = "O(1)", main = power(0), lesser = { power(0) } },
  { name = "O(log n)", main = logarithm, lesser = { power(0) } },
  { name = "O(n)", main = power(1), lesser = { power(0) } },
  { name = "O(n log n)", main = size_times_logarithm, lesser = { power(0) } },
  { name = "O(n^2)", main = power(2), lesser = { power(0), power(1) } },
  { name = "O(n^3)", main = power(3), lesser = { power(0), power(2) } },
}

--- The place of each class in the order of growth.
---@type table<luaperf.GrowthClass, integer>
M.RANKS = {}
for rank, class in ipairs(CLASSES) do
  M.RANKS[class.name] = rank
end

--- A class that fits, with the best of its curves.
---@class luaperf.FittingClass
---@field name luaperf.GrowthClass
---@field times number[] The curve's time at the size of each band.
---@field room number The factor by which that curve can move and stay within the bands. It is 1 or more.

--- Scales a curve to the bands. The room is 0 if no multiple of it passes through them all.
---@param bands luaperf.Band[]
---@param curve luaperf.Term
---@return number[] times
---@return number room
local function scale_to(bands, curve)
  local least = 0
  local most = math.huge
  local sum_of_logarithms = 0
  for _, band in ipairs(bands) do
    local height = curve(band.size)
    least = math.max(least, band.low / height)
    most = math.min(most, band.high / height)
    if most < least then
      return {}, 0
    end
    sum_of_logarithms = sum_of_logarithms + math.log(band.value / height)
  end
  local factor = math.min(math.max(math.exp(sum_of_logarithms / #bands), least), most)
  local times = {}
  for i, band in ipairs(bands) do
    times[i] = factor * curve(band.size)
  end
  return times, most / least
end

--- Returns the weights to try for a lesser term, from the largest that is allowed to a negligible one.
---@param bands luaperf.Band[]
---@param main luaperf.Term
---@param lesser luaperf.Term
---@return number[]
local function weights_for(bands, main, lesser)
  local smallest = bands[1].size
  local largest = bands[#bands].size
  local negligible = NEGLIGIBLE_SHARE * main(smallest) / lesser(smallest)
  local weights = { MAX_LESSER_SHARE * main(largest) / lesser(largest) }
  while weights[#weights] > negligible and #weights < MAX_WEIGHTS do
    table.insert(weights, weights[#weights] / WEIGHT_STEP)
  end
  return weights
end

--- Returns the classes that fit any of the sets of bands, from the slowest growth to the fastest.
---@param band_sets luaperf.Band[][] Each has the same sizes, in their order. The last size is above 1.
---@return luaperf.FittingClass[]
function M.fitting(band_sets)
  local found = {}
  for _, class in ipairs(CLASSES) do
    local best = { name = class.name, times = {}, room = 0 }
    for _, lesser in ipairs(class.lesser) do
      for _, weight in ipairs(weights_for(band_sets[1], class.main, lesser)) do
        local function curve(size)
          return class.main(size) + weight * lesser(size)
        end
        for _, bands in ipairs(band_sets) do
          local times, room = scale_to(bands, curve)
          if room > best.room then
            best = { name = class.name, times = times, room = room }
          end
        end
      end
    end
    if best.room >= 1 then
      table.insert(found, best)
    end
  end
  return found
end

return M
