--- Works out how the time of a benchmark grows with one of its parameters, which is called the size. Pure.
---
--- A family is the entries of one target and side that differ only in the size. Its cases are measured one
--- after another, so a change in the machine's speed looks like growth. Each time is therefore widened to a
--- band (bands.lua), and a class is named only if no other one fits the bands.
local band_sets_of = require "luaperf.results.complexity.bands"
local change = require "luaperf.results.complexity.change"
local classes = require "luaperf.results.complexity.classes"
local tables = require "luaperf.util.tables"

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
---@class luaperf.Complexity: luaperf.FamilyName
---@field target string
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

--- A class is named only from this many sizes, of which the largest is this many times the smallest.
local MIN_SIZES = 3
local MIN_RANGE = 8

---@param entry luaperf.Entry
---@return number
local function size_of(entry)
  return entry.params[entry.complexity.param] --[[@as number]]
end

--- Returns whether an entry has a size and a time, both of which have a logarithm.
---@param entry luaperf.Entry
---@return boolean
local function is_usable(entry)
  local size = entry.params and entry.params[entry.complexity.param]
  local runtime = entry.summary and entry.summary.runtime
  return type(size) == "number" and size >= 1 and runtime ~= nil and runtime.value > 0
end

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
  local fitting = classes.fitting(band_sets)
  if #fitting == 0 then
    return fitting, "no class fits all the sizes; if the growth changes on the way, leave out the small ones"
  elseif #fitting > 1 then
    return fitting, "the times allow several classes; widen the range of sizes, or use a quieter machine"
  end
  return fitting, nil
end

--- Returns the entries of a family that can be fitted, in the order of their sizes.
---@param family luaperf.Entry[]
---@return luaperf.Entry[]
local function usable_entries(family)
  local entries = {}
  for _, entry in ipairs(family) do
    if is_usable(entry) then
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
  local band_sets = band_sets_of.family(entries)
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
  return tables.merge(exponent_of(points, band_sets), {
    benchmark_name = first.complexity.benchmark_name,
    param = first.complexity.param,
    target = first.target,
    side = first.side,
    fit = chosen.name,
    reason = reason,
    candidates = candidates,
    points = points,
  })
end

---@param name luaperf.FamilyName
---@param target string
---@param side string?
---@return string
local function key_of(name, target, side)
  return ("ssss"):pack(name.benchmark_name, name.param, target, side or "")
end

--- Returns a function that finds base's complexity for one of head's.
---@param list luaperf.Complexity[]
---@return fun(head: luaperf.Complexity): luaperf.Complexity?
function M.base_finder(list)
  local by_key = {}
  for _, complexity in ipairs(list) do
    by_key[key_of(complexity, complexity.target, complexity.side)] = complexity
  end
  return function(head)
    return by_key[key_of(head, head.target, "base")]
  end
end

--- Returns a run's `complexity`: one for each family, in the order of the entries. It is nil if there is none.
---@param entries luaperf.Entry[]
---@return luaperf.Complexity[]?
function M.of(entries)
  local families = {}
  local by_key = {}
  for _, entry in ipairs(entries) do
    if entry.complexity then
      local key = key_of(entry.complexity, entry.target, entry.side)
      if not by_key[key] then
        by_key[key] = {}
        table.insert(families, by_key[key])
      end
      table.insert(by_key[key], entry)
    end
  end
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
      local base_entries = usable_entries(by_key[key_of(base, base.target, "base")])
      local head_entries = usable_entries(by_key[key_of(complexity, complexity.target, "head")])
      complexity.verdict, complexity.no_worse = change.judge(base, complexity, base_entries, head_entries)
    end
  end
  return list[1] and list
end

return M
