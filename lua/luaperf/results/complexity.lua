--- Works out how the time of a benchmark grows with one of its parameters, which is called the size. It is pure, and
--- runs in the tool.
---
--- A family is the entries of one target, runtime and side that differ only in the size. Its cases are measured one
--- after another, so a change in the machine's speed looks like growth. Each time is therefore widened to a
--- band, and a class is named only if no other one fits the bands.
local drift = require "luaperf.results.drift"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

--- Says which family an entry belongs to.
---@class luaperf.FamilyName
---@field benchmark_name string The name of the entry's case, without the size.
---@field param string The parameter that is the size.

---@class luaperf.ComplexityPoint
---@field size number
---@field value number The time of a call, in ns.
---@field low number?
---@field high number?
---@field fitted number? The time on the curve of the `fit`, unless that is "unsure".

--- How the time of one family grows.
---@class luaperf.Complexity: luaperf.FamilyName, luaperf.Identity
---@field side "base"|"head"?
---@field fit luaperf.GrowthClass|"unsure"
---@field reason string? Why it is unsure, and a remedy.
---@field candidates luaperf.GrowthClass[] The classes that the times allow, from the slowest growth.
---@field exponent number? The slope of log time against log size. It takes two sizes.
---@field low number? The range of the exponent that the bands allow.
---@field high number?
---@field points luaperf.ComplexityPoint[] In the order of their sizes. A case that failed has none.
---@field verdict luaperf.Verdict? Only head has one. "slower" means that its time grows faster than base's.
---@field no_worse boolean? Only head has it. Its time surely grows no faster than base's, whatever the classes are.

---@param entry luaperf.Entry
---@return number
local function size_of(entry)
  return entry.params[entry.complexity.param] --[[@as number]]
end

-- Bands
--
-- The reference workload shows the machine's speed at each size. Lua code follows that speed and a sleep does
-- not. The slope of drift.lua says how far the code does, but is known only roughly. So there is a set of
-- bands for each of several slopes, and one of those sets holds the true times.

--- The range in which the time at one size would lie if the machine had kept one speed.
---@class luaperf.Band
---@field size number It is 1 or more.
---@field value number The best estimate of the time, which is above 0.
---@field low number
---@field high number

--- Two cases differ by up to this share for reasons that neither their intervals nor the reference workload
--- show. The second share is for a case that lacks one of those.
local ALLOWANCE = 0.1
local ALLOWANCE_WITHOUT_EVIDENCE = 0.4

--- The range of the slope is tried in this many steps.
local SLOPE_STEPS = 6

--- A band reaches no further than this factor, so that its ends are finite.
local MAX_FACTOR = 1e6

--- Returns a band for one size, at the speed at which the reference workload takes `usual_ns`.
---@param entry luaperf.Entry
---@param times luaperf.Series Its own.
---@param reference_ns number Its mean time of the reference workload, or 0 if it has none.
---@param usual_ns number
---@param slope number
---@return luaperf.Band
local function band_of(entry, times, reference_ns, usual_ns, slope)
  local runtime = entry.summary.runtime
  local value = runtime.value
  local margin = (runtime.high or value) / value - 1
  local allowance = ALLOWANCE_WITHOUT_EVIDENCE
  if reference_ns > 0 then
    value = value * (usual_ns / reference_ns) ^ slope
  end
  if reference_ns > 0 and #times.ids > 1 then
    local corrected = drift.corrected(times, entry, slope)
    margin = statistics.margin(corrected.values, corrected.calls) / runtime.value
    allowance = ALLOWANCE
  end
  -- Independent errors add in squares.
  local factor = math.min(math.exp(math.sqrt(margin ^ 2 + allowance ^ 2)), MAX_FACTOR)
  return { size = size_of(entry), value = value, low = value / factor, high = value * factor }
end

--- Returns the sets of bands, of which there is at least one. Each has a band for each entry.
---@param entries luaperf.Entry[] Each has a size, and a time above 0.
---@return luaperf.Band[][]
local function band_sets_of(entries)
  local times = {}
  local references_ns = {}
  local known_ns = {}
  for i, entry in ipairs(entries) do
    times[i] = summary.series(entry, "runtime")
    references_ns[i] = drift.reference_time(entry)
    if references_ns[i] > 0 then
      table.insert(known_ns, references_ns[i])
    end
  end
  local usual_ns = #known_ns > 0 and statistics.mean(known_ns) or 0
  local slope, slope_margin = drift.fit_slope(entries, "runtime")
  local least = math.max(slope - slope_margin, 0)
  local most = slope + slope_margin
  local band_sets = {}
  for step = 0, SLOPE_STEPS do
    local bands = {}
    for i, entry in ipairs(entries) do
      bands[i] =
        band_of(entry, times[i], references_ns[i], usual_ns, least + (most - least) * step / SLOPE_STEPS)
    end
    table.insert(band_sets, bands)
  end
  return band_sets
end

-- Classes
--
-- A class fits if one of its curves passes through every band. Its curves are the multiples of its main term
-- plus a lesser term, such as a fixed cost.

---@alias luaperf.GrowthClass "O(1)"|"O(log n)"|"O(n)"|"O(n log n)"|"O(n^2)"|"O(n^3)"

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
local RANKS = {}
for rank, class in ipairs(CLASSES) do
  RANKS[class.name] = rank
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
local function fitting_classes(band_sets)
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

-- The fit of one family

--- A class is named only from this many sizes, of which the largest is this many times the smallest.
local MIN_SIZES = 3
local MIN_RANGE = 8

--- Returns the slope of the least-squares line through the logarithms of the measured times, and its extremes
--- within any of the sets of bands. The result is empty unless there are two different sizes.
---@param points luaperf.ComplexityPoint[]
---@param band_sets luaperf.Band[][]
---@return { exponent: number?, low: number?, high: number? }
local function exponent_of(points, band_sets)
  local mean = 0
  for _, point in ipairs(points) do
    mean = mean + math.log(point.size) / #points
  end
  local distances = {}
  local spread = 0
  local slope = 0
  for i, point in ipairs(points) do
    distances[i] = math.log(point.size) - mean
    spread = spread + distances[i] ^ 2
    slope = slope + distances[i] * math.log(point.value)
  end
  if spread < 1e-12 then
    return {}
  end
  local lowest = slope
  local highest = slope
  for _, bands in ipairs(band_sets) do
    local low = 0
    local high = 0
    for i, band in ipairs(bands) do
      local at_low = distances[i] * math.log(band.low)
      local at_high = distances[i] * math.log(band.high)
      low = low + math.min(at_low, at_high)
      high = high + math.max(at_low, at_high)
    end
    lowest = math.min(lowest, low)
    highest = math.max(highest, high)
  end
  return { exponent = slope / spread, low = lowest / spread, high = highest / spread }
end

--- Returns why some sizes could show no class, whatever the times, with a remedy. Returns nil if they could.
---@param points { size: number }[] In the order of their sizes.
---@return string?
local function fault_of_sizes(points)
  if #points < MIN_SIZES then
    return ("it takes %d sizes, and has %d; measure more"):format(MIN_SIZES, #points)
  elseif points[#points].size < MIN_RANGE * points[1].size then
    return ("the sizes are too close; make the largest %d times the smallest, or more"):format(MIN_RANGE)
  end
  return nil
end

--- Returns the classes that fit, and unless that is exactly one, the reason and a remedy.
---@param band_sets luaperf.Band[][]
---@return luaperf.FittingClass[]
---@return string? reason
local function classify(band_sets)
  local fault = fault_of_sizes(band_sets[1])
  if fault then
    return {}, fault
  end
  local fitting = fitting_classes(band_sets)
  if #fitting == 0 then
    return fitting, "no class fits all the sizes; if the growth changes on the way, leave out the small ones"
  elseif #fitting > 1 then
    return fitting, "the times allow several classes; widen the range of sizes, or use a quieter machine"
  end
  return fitting, nil
end

--- Returns the entries of a family whose size and time both have a logarithm, in the order of their sizes.
---@param family luaperf.Entry[]
---@return luaperf.Entry[]
local function usable_entries(family)
  local entries = {}
  for _, entry in ipairs(family) do
    local size = entry.params and size_of(entry)
    local runtime = entry.summary and entry.summary.runtime
    if type(size) == "number" and size >= 1 and runtime and runtime.value > 0 then
      table.insert(entries, entry)
    end
  end
  table.sort(entries, function(a, b)
    return size_of(a) < size_of(b)
  end)
  return entries
end

---@param family luaperf.Entry[]
---@return luaperf.Complexity
local function fit_family(family)
  local entries = usable_entries(family)
  local band_sets = band_sets_of(entries)
  local fitting, reason = classify(band_sets)
  local chosen = reason and { name = "unsure", times = {} } or fitting[1]

  local candidates = {}
  for i, class in ipairs(fitting) do
    candidates[i] = class.name
  end
  local points = {}
  for i, entry in ipairs(entries) do
    local runtime = entry.summary.runtime
    points[i] = {
      size = size_of(entry),
      value = runtime.value,
      low = runtime.low,
      high = runtime.high,
      fitted = chosen.times[i],
    }
  end
  local first = family[1]
  return tables.merge(exponent_of(points, band_sets), summary.family(first), {
    param = first.complexity.param,
    side = first.side,
    fit = chosen.name,
    reason = reason,
    candidates = candidates,
    points = points,
  })
end

-- The change between two versions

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

--- Returns whether the time of `a` surely grows faster than that of `b`. Where no class fits one of them, the
--- exponents decide, provided that they are of the same sizes.
---@param a luaperf.Complexity
---@param b luaperf.Complexity
---@return boolean
local function grows_faster(a, b)
  local lowest_of_a = RANKS[a.candidates[1]]
  local highest_of_b = RANKS[b.candidates[#b.candidates]]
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
local function judge_change(base, head, base_entries, head_entries)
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
  local lowest_of_base = RANKS[base.candidates[1]]
  local highest_of_head = RANKS[head.candidates[#head.candidates]]
  local has_no_higher_class = lowest_of_base ~= nil
    and highest_of_head ~= nil
    and highest_of_head <= lowest_of_base
  return "unsure", has_no_higher_class or rise < MAX_RATIO_CHANGE
end

---@param family luaperf.Identity
---@param param string
---@param side string?
---@return string
local function key_of(family, param, side)
  return summary.pair_key(family) .. ("ss"):pack(param, side or "")
end

--- Returns a function that finds base's complexity for one of head's.
---@param list luaperf.Complexity[]
---@return fun(head: luaperf.Complexity): luaperf.Complexity?
function M.base_finder(list)
  local by_key = {}
  for _, complexity in ipairs(list) do
    by_key[key_of(complexity, complexity.param, complexity.side)] = complexity
  end
  return function(head)
    return by_key[key_of(head, head.param, "base")]
  end
end

--- Returns a run's `complexity`: one for each family, in the order of the entries. It is nil if there is none.
---@param entries luaperf.Entry[]
---@return luaperf.Complexity[]?
function M.of(entries)
  local families, by_key = tables.group(entries, function(entry)
    return entry.complexity and key_of(summary.family(entry), entry.complexity.param, entry.side)
  end)
  local list = {}
  for i, family in ipairs(families) do
    list[i] = fit_family(family)
  end
  local find_base = M.base_finder(list)
  for _, complexity in ipairs(list) do
    local base = complexity.side == "head" and find_base(complexity)
    if base and (fault_of_sizes(base.points) or fault_of_sizes(complexity.points)) then
      complexity.verdict = "unsure"
    elseif base then
      local base_entries = usable_entries(by_key[key_of(base, base.param, "base")])
      local head_entries = usable_entries(by_key[key_of(complexity, complexity.param, "head")])
      complexity.verdict, complexity.no_worse = judge_change(base, complexity, base_entries, head_entries)
    end
  end
  return list[1] and list
end

return M
