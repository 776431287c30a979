--- Makes the series of one case of a history, one for each metric, with their shifts and creeps.
---
--- Here a case is one benchmark and target. A series is one of its metrics over all versions. A shift is a
--- lasting step in a series, and a creep is a slow change that no single commit explains. A place is a position
--- in a list of versions, counted from 0.
local core = require "luaperf.core"
local history_points = require "luaperf.results.history.points"
local metrics = require "luaperf.results.metrics"
local moves = require "luaperf.results.history.moves"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- What a store has for one case at one version.
---@class luaperf.StoredResult
---@field summary table<string, luaperf.Estimate>
---@field better table<string, luaperf.Direction>?
---@field machine string?
---@field commit string? The commit that was measured, unless the tree had changes.
---@field reference number? The mean time of the reference workload, in ns.
---@field anchors luaperf.Anchor[]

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
---@field basis luaperf.Basis[] What each value is drawn from.
---@field measured number[]? The figures as they were measured. It is absent if every basis is "raw".

--- A change in how a series was measured, between two of its commits. "cpu" is another machine. "anchor" is
--- another anchor, which a measured ratio joins to the earlier one. "break" is another anchor with no such
--- ratio, so the two sides are aligned only as well as points without an anchor are.
---@class luaperf.HistoryChange
---@field kind "cpu"|"anchor"|"break"
---@field at integer The place of the first commit after the change.
---@field from string The earlier machine's name, or the earlier anchor's commit.
---@field to string The later one.

---@class luaperf.HistorySeries
---@field benchmark_name string
---@field target string
---@field metric string
---@field unit string
---@field better luaperf.Direction
---@field commits luaperf.HistoryPoints On the main branch.
---@field others luaperf.HistoryPoints On other branches, and of try runs.
---@field changes luaperf.HistoryChange[] On the main branch, in order. A count of the Lua VM has none.

--- A shift or a creep. A creep starts after the commit at `since`, and is complete at `at`.
---@class luaperf.HistoryShift
---@field series integer? The place of its series in the history, from 0.
---@field benchmark_name string
---@field target string
---@field metric string
---@field at integer The place of the first commit at the new level.
---@field since integer The place of the last commit that is known to be at the old level.
---@field version string The version at `at`.
---@field earliest integer? With `latest`, the places between which `at` may be, if the noise hides it.
---@field latest integer?
---@field before number
---@field after number
---@field ratio number
---@field worse boolean The metric moved away from the direction in which it is better.
---@field basis luaperf.Basis What it was found in.
---@field other_machine boolean? The commits at `since` and `at` were measured on different machines.
---@field other_spec boolean? Their spec files are known to differ, so the benchmark itself may have changed.
---@field unconfirmed boolean? Only the newest commit is at the new level so far.

--- The series of one metric, and what was found in it.
---@class luaperf.AnalysedSeries
---@field series luaperf.HistorySeries
---@field shifts luaperf.HistoryShift[]
---@field creeps luaperf.HistoryShift[]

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

---@param points luaperf.Point[]
---@param metric string
---@return luaperf.HistoryPoints
local function as_lists(points, metric)
  local lists = { at = {}, value = {}, low = {}, high = {}, basis = {} }
  local all_raw = true
  for i, point in ipairs(points) do
    lists.at[i] = point.at
    lists.value[i] = rounded(point.value)
    lists.low[i] = point.low and rounded(point.low) or core.null
    lists.high[i] = point.high and rounded(point.high) or core.null
    lists.basis[i] = point.basis
    all_raw = all_raw and point.basis == "raw"
  end
  if not all_raw then
    lists.measured = {}
    for i, point in ipairs(points) do
      lists.measured[i] = rounded(point.result.summary[metric].value)
    end
  end
  return lists
end

--- Returns the places at which the machine or the anchor changed.
---@param points luaperf.Point[]
---@return luaperf.HistoryChange[]
local function changes_of(points)
  local changes = {}
  local machine
  local anchored
  for _, point in ipairs(points) do
    local new_machine = point.result.machine or machine
    if machine and new_machine ~= machine then
      table.insert(changes, { kind = "cpu", at = point.at, from = machine, to = new_machine })
    end
    machine = new_machine
    local new_anchored = point.anchored or anchored
    if anchored and new_anchored.anchor ~= anchored.anchor then
      local kind = new_anchored.chain == anchored.chain and "anchor" or "break"
      table.insert(changes, { kind = kind, at = point.at, from = anchored.anchor, to = new_anchored.anchor })
    end
    anchored = new_anchored
  end
  return changes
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

--- Returns whether two results are known to come from different spec files.
---@param earlier luaperf.StoredResult
---@param later luaperf.StoredResult
---@return boolean
local function specs_differ(earlier, later)
  local earlier_spec = earlier.anchors[1] and earlier.anchors[1].spec
  local later_spec = later.anchors[1] and later.anchors[1].spec
  return earlier_spec ~= nil and later_spec ~= nil and earlier_spec ~= later_spec
end

---@param move luaperf.Move
---@param series luaperf.HistorySeries
---@return luaperf.HistoryShift
local function describe(move, series)
  local direction = move.after > move.before and "higher" or "lower"
  return {
    benchmark_name = series.benchmark_name,
    target = series.target,
    metric = series.metric,
    at = move.at.at,
    since = move.since.at,
    version = move.at.version.version,
    earliest = move.earliest and move.earliest.at,
    latest = move.latest and move.latest.at,
    before = rounded(move.before),
    after = rounded(move.after),
    ratio = move.after / move.before,
    worse = direction ~= series.better,
    basis = move.since.basis == "raw" and "raw" or move.at.basis,
    other_machine = move.at.result.machine ~= move.since.result.machine or nil,
    other_spec = specs_differ(move.since.result, move.at.result) or nil,
    unconfirmed = move.is_alone or nil,
  }
end

--- Returns how many of a case's metrics are searched for shifts and have noise, which could make a false one.
---@param case luaperf.StoredCase
---@return integer
function M.count_noisy(case)
  local seen = {}
  local count = 0
  for _, result in pairs(case.results) do
    for metric, estimate in pairs(result.summary) do
      if not estimate.exact and not seen[metric] and not metrics.follows_machine(metric) then
        seen[metric] = true
        count = count + 1
      end
    end
  end
  return count
end

--- Returns a series for each metric of a case, and for each unit that the metric has had.
---@param case luaperf.StoredCase
---@param commits luaperf.StoredVersion[]
---@param others luaperf.StoredVersion[]
---@param risk number The chance of a shift or a creep in a flat series.
---@return luaperf.AnalysedSeries[]
function M.of(case, commits, others, risk)
  local units = units_of(case)
  -- The main branch comes last, so that what it states wins.
  local stated = stated_directions(case, tables.join(others, commits))
  local list = {}
  for _, metric in ipairs(metrics.names({ { summary = units } })) do
    for _, unit in ipairs(text.keys(units[metric])) do
      local points, other_points = history_points.of(case, commits, others, metric, unit)
      local series = {
        benchmark_name = case.benchmark_name,
        target = case.target,
        metric = metric,
        unit = unit,
        better = metrics.direction(metric, unit, stated),
        commits = as_lists(points, metric),
        others = as_lists(other_points, metric),
        changes = metrics.is_from_vm(metric) and {} or changes_of(points),
      }
      local analysed = { series = series, shifts = {}, creeps = {} }
      for _, move in ipairs(moves.find(points, metric, unit, risk)) do
        table.insert(move.is_creep and analysed.creeps or analysed.shifts, describe(move, series))
      end
      table.insert(list, analysed)
    end
  end
  return list
end

return M
