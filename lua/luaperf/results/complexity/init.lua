--- Works out how the time of a benchmark grows with one of its parameters, which is called the size. Pure.
---
--- A family is the entries of one target and side that differ only in the size. Its cases are measured one
--- after another, so a change in the machine's speed looks like growth. Each time is therefore widened to a
--- band (classes.lua), and a class is named only if no other one fits the bands.
local classes = require "luaperf.results.complexity.classes"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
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
---@field low number? The range of the exponent that the bands allow. It is absent if they set no limit.
---@field high number?
---@field points luaperf.ComplexityPoint[] In the order of their sizes. A case that failed has none.
---@field verdict luaperf.Verdict? Only head has one. "slower" means that its time grows faster than base's.

--- A class is named only from this many sizes, of which the largest is this many times the smallest.
local MIN_SIZES = 3
local MIN_RANGE = 8

--- Two cases differ by up to this share for reasons that neither their intervals nor the reference workload
--- show. The second share is for a case that lacks one of those.
local ALLOWANCE = 0.1
local ALLOWANCE_WITHOUT_EVIDENCE = 0.25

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

--- Returns the mean time of the reference workload while an entry was measured, if it has one.
---@param entry luaperf.Entry
---@return number?
local function reference_of(entry)
  local series = summary.series(entry, "reference")
  local mean = #series.ids > 0 and statistics.mean(series.values, series.calls) or 0
  return mean > 0 and mean or nil
end

--- Returns a band for each entry. Lua code follows the machine's speed and a sleep does not, so a band
--- covers both the measured time and the time at the family's mean speed.
---@param entries luaperf.Entry[]
---@return luaperf.Band[]
local function bands_of(entries)
  local references = {}
  local known = {}
  for i, entry in ipairs(entries) do
    references[i] = reference_of(entry)
    if references[i] then
      table.insert(known, references[i])
    end
  end
  local usual_reference = #known > 0 and statistics.mean(known)
  local bands = {}
  for i, entry in ipairs(entries) do
    local runtime = entry.summary.runtime
    local allowance = (references[i] and runtime.high) and ALLOWANCE or ALLOWANCE_WITHOUT_EVIDENCE
    local margin = (runtime.high or runtime.value) / runtime.value - 1
    -- Independent errors add in squares.
    local factor = math.exp(math.sqrt(margin ^ 2 + allowance ^ 2))
    local correction = references[i] and usual_reference / references[i] or 1
    bands[i] = {
      size = size_of(entry),
      value = runtime.value,
      low = runtime.value * math.min(correction, 1) / factor,
      high = runtime.value * math.max(correction, 1) * factor,
    }
  end
  return bands
end

--- Returns the slope of the least-squares line through the logarithms, and its extremes within the bands.
--- The result is empty unless there are two different sizes.
---@param bands luaperf.Band[]
---@return { exponent: number?, low: number?, high: number? }
local function exponent_of(bands)
  local mean = 0
  for _, band in ipairs(bands) do
    mean = mean + math.log(band.size) / #bands
  end
  local spread = 0
  local slope = 0
  local low = 0
  local high = 0
  for _, band in ipairs(bands) do
    local distance = math.log(band.size) - mean
    local at_low = distance * math.log(band.low)
    local at_high = distance * math.log(band.high)
    spread = spread + distance ^ 2
    slope = slope + distance * math.log(band.value)
    low = low + math.min(at_low, at_high)
    high = high + math.max(at_low, at_high)
  end
  if spread < 1e-12 then
    return {}
  elseif high - low < math.huge then
    return { exponent = slope / spread, low = low / spread, high = high / spread }
  end
  return { exponent = slope / spread }
end

--- Returns the classes that fit, and unless that is exactly one, the reason and a remedy.
---@param bands luaperf.Band[]
---@return luaperf.FittingClass[]
---@return string? reason
local function classify(bands)
  if #bands < MIN_SIZES then
    return {}, ("it takes %d sizes, and has %d; measure more"):format(MIN_SIZES, #bands)
  elseif bands[#bands].size < MIN_RANGE * bands[1].size then
    return {}, ("the sizes are too close; make the largest %d times the smallest, or more"):format(MIN_RANGE)
  end
  local fitting = classes.fitting(bands)
  if #fitting == 0 then
    return fitting, "no class fits all the sizes; if the growth changes on the way, leave out the small ones"
  elseif #fitting > 1 then
    return fitting, "the times allow several classes; widen the range of sizes, or use a quieter machine"
  end
  return fitting, nil
end

---@param family luaperf.Entry[]
---@return luaperf.Complexity
local function fit_family(family)
  local entries = {}
  for _, entry in ipairs(family) do
    if is_usable(entry) then
      table.insert(entries, entry)
    end
  end
  table.sort(entries, function(a, b)
    return size_of(a) < size_of(b)
  end)
  local bands = bands_of(entries)
  local fitting, reason = classify(bands)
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
  return tables.merge(exponent_of(bands), {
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

--- Returns whether the time of `a` surely grows faster than that of `b`. Where no class fits one of them,
--- the exponents decide.
---@param a luaperf.Complexity
---@param b luaperf.Complexity
---@return boolean
local function grows_faster(a, b)
  if #a.candidates > 0 and #b.candidates > 0 then
    return classes.RANKS[a.candidates[1]] > classes.RANKS[b.candidates[#b.candidates]]
  end
  local have_enough_sizes = #a.points >= MIN_SIZES and #b.points == #a.points
  return have_enough_sizes and a.low ~= nil and b.high ~= nil and a.low > b.high
end

---@param base luaperf.Complexity
---@param head luaperf.Complexity
---@return luaperf.Verdict
local function verdict_of(base, head)
  if grows_faster(head, base) then
    return "slower"
  elseif grows_faster(base, head) then
    return "faster"
  elseif head.fit == base.fit and head.fit ~= "unsure" then
    return "same"
  end
  return "unsure"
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
    if base then
      complexity.verdict = verdict_of(base, complexity)
    end
  end
  return list[1] and list
end

return M
