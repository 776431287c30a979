--- Makes the series of one case of a history, one for each metric, and finds the shifts in them.
---
--- Here a case is one benchmark and target. A series is one of its metrics over all versions, and a shift is
--- a lasting step in a series. A place is a position in a list of versions, counted from 0.
local core = require "luaperf.core"
local metrics = require "luaperf.results.metrics"
local shifts = require "luaperf.results.shifts"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- What a store has for one case at one version.
---@class luaperf.StoredResult
---@field summary table<string, luaperf.Estimate>
---@field better table<string, luaperf.Direction>?
---@field machine string?

--- One benchmark and target, over all versions.
---@class luaperf.StoredCase
---@field benchmark_name string
---@field target string
---@field results table<luaperf.StoredVersion, luaperf.StoredResult>

--- Lists of the same length, with an item for each version that has a figure.
---@class luaperf.HistoryPoints
---@field at integer[] The place of the version, from 0.
---@field value number[]
---@field low (number|lightuserdata)[] It is core.null where there is no interval, as is `high`.
---@field high (number|lightuserdata)[]

---@class luaperf.HistorySeries
---@field benchmark_name string
---@field target string
---@field metric string
---@field unit string
---@field better luaperf.Direction
---@field commits luaperf.HistoryPoints On the main branch.
---@field others luaperf.HistoryPoints On other branches, and of try runs.

---@class luaperf.HistoryShift
---@field series integer? The place of its series in the history, from 0.
---@field benchmark_name string
---@field target string
---@field metric string
---@field at integer The place of the first commit at the new level.
---@field since integer The place of the last commit before it that has a result.
---@field version string The version at `at`.
---@field before number
---@field after number
---@field ratio number
---@field worse boolean The metric moved away from the direction in which it is better.
---@field other_machine boolean? The commits at `since` and `at` were measured on different machines.

--- Rounds a fraction to seven digits. No measurement is more precise, and a page has many numbers.
---@param value number
---@return number
local function rounded(value)
  if value % 1 == 0 then
    return math.tointeger(value) or value
  end
  local scale = 10 ^ (6 - math.floor(math.log(math.abs(value), 10)))
  -- A value that is very large or very small is left as it is.
  if scale < 1 or scale >= 1e20 then
    return value
  end
  return (value * scale + 0.5) // 1 / scale
end

---@param case luaperf.StoredCase
---@param versions luaperf.StoredVersion[]
---@param metric string
---@param unit string
---@return luaperf.HistoryPoints
local function points_of(case, versions, metric, unit)
  local points = { at = {}, value = {}, low = {}, high = {} }
  local count = 0
  for i, version in ipairs(versions) do
    local result = case.results[version]
    local estimate = result and result.summary[metric]
    if estimate and estimate.unit == unit then
      count = count + 1
      points.at[count] = i - 1
      points.value[count] = rounded(estimate.value)
      points.low[count] = estimate.low and rounded(estimate.low) or core.null
      points.high[count] = estimate.high and rounded(estimate.high) or core.null
    end
  end
  return points
end

--- Returns the units that each of a case's metrics has had.
---@param case luaperf.StoredCase
---@return table<string, table<string, true>>
local function units_of(case)
  local units = {}
  for _, result in pairs(case.results) do
    for metric, estimate in pairs(result.summary) do
      units[metric] = units[metric] or {}
      units[metric][estimate.unit] = true
    end
  end
  return units
end

--- Returns the directions that a case's spec has stated. The last version that states one decides, also for
--- the results that were stored without it.
---@param case luaperf.StoredCase
---@param versions luaperf.StoredVersion[]
---@return table<string, luaperf.Direction>
local function stated_directions(case, versions)
  local stated = {}
  for _, version in ipairs(versions) do
    local result = case.results[version]
    if result and result.better then
      for metric, direction in pairs(result.better) do
        if direction == "higher" or direction == "lower" then
          stated[metric] = direction
        end
      end
    end
  end
  return stated
end

--- Returns a series for each metric of a case, and for each unit that the metric has had.
---@param case luaperf.StoredCase
---@param commits luaperf.StoredVersion[]
---@param others luaperf.StoredVersion[]
---@return luaperf.HistorySeries[]
function M.of(case, commits, others)
  local units = units_of(case)
  -- The main branch comes last, so that what it states wins.
  local stated = stated_directions(case, tables.join(others, commits))
  local list = {}
  for _, metric in ipairs(metrics.names({ { summary = units } })) do
    for _, unit in ipairs(text.keys(units[metric])) do
      table.insert(list, {
        benchmark_name = case.benchmark_name,
        target = case.target,
        metric = metric,
        unit = unit,
        better = metrics.direction(metric, unit, stated),
        commits = points_of(case, commits, metric, unit),
        others = points_of(case, others, metric, unit),
      })
    end
  end
  return list
end

--- Returns whether a series has no noise. A size with no interval, such as that of a compiler's output,
--- counts as exact. The peak memory of a process does not.
---@param series luaperf.HistorySeries
---@param case luaperf.StoredCase
---@param commits luaperf.StoredVersion[]
---@return boolean
local function is_exact(series, case, commits)
  local is_size = series.unit == "bytes" and series.metric ~= "peak-memory"
  for _, place in ipairs(series.commits.at) do
    local estimate = case.results[commits[place + 1]].summary[series.metric]
    local is_single_size = is_size and not estimate.high
    if not estimate.exact and not is_single_size then
      return false
    end
  end
  return true
end

--- Returns half the width of each point's interval, or 0 where it has none.
---@param points luaperf.HistoryPoints
---@return number[]
local function margins_of(points)
  local margins = {}
  for i, value in ipairs(points.value) do
    local high = points.high[i]
    margins[i] = high ~= core.null and high - value or 0
  end
  return margins
end

--- Returns the shifts of a series on the main branch. A metric that says more about the machine than about
--- the code has none, because its shifts would crowd the ranking.
--- Nor is a change in a rare event a shift, unless it is counted exactly.
---@param series luaperf.HistorySeries
---@param case luaperf.StoredCase
---@param commits luaperf.StoredVersion[]
---@return luaperf.HistoryShift[]
function M.shifts(series, case, commits)
  if metrics.follows_machine(series.metric) then
    return {}
  end
  local points = series.commits
  local exact = is_exact(series, case, commits)
  local found = {}
  for _, shift in ipairs(shifts.find(points.value, margins_of(points), exact)) do
    local is_rare = math.max(math.abs(shift.before), math.abs(shift.after)) < metrics.RARE_PER_CALL
    if exact or not is_rare then
      local at = points.at[shift.at]
      local since = points.at[shift.at - 1]
      local machine = case.results[commits[at + 1]].machine
      local earlier_machine = case.results[commits[since + 1]].machine
      local moved = shift.after > shift.before and "higher" or "lower"
      table.insert(found, {
        benchmark_name = series.benchmark_name,
        target = series.target,
        metric = series.metric,
        at = at,
        since = since,
        version = commits[at + 1].version,
        before = shift.before,
        after = shift.after,
        ratio = shift.after / shift.before,
        worse = moved ~= series.better,
        other_machine = machine ~= earlier_machine or nil,
      })
    end
  end
  return found
end

return M
