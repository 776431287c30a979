--- Makes the series of one case of a history, one for each metric, with their shifts and creeps. It runs in the tool.
local core = require "luaperf.core"
local directions = require "luaperf.results.directions"
local history_points = require "luaperf.history.points"
local metrics = require "luaperf.results.metrics"
local moves = require "luaperf.history.moves"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local DIRECTIONS = tables.set({ "higher", "lower", "unknown" })

--- What a store has for one case at one version.
---@class luaperf.StoredResult
---@field summary table<string, luaperf.Estimate>
---@field better table<string, luaperf.Direction>?
---@field machine string?
---@field commit string? The commit that was measured, unless the tree had changes.
---@field workload string? A digest, as is `code`. Results of earlier releases and of other tools have neither.
---@field code string?
---@field reference number? The mean time of the reference, in ns.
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
--- ratio, so the two sides are aligned only as well as points without an anchor are. "workload" is another spec,
--- helper or data file.
---@class luaperf.HistoryChange
---@field kind "cpu"|"anchor"|"break"|"workload"
---@field at integer The place of the first commit after the change.
---@field from string The earlier machine's name, anchor's commit or workload's digest.
---@field to string The later one.

---@class luaperf.HistorySeries
---@field benchmark_name string
---@field target string
---@field metric string
---@field unit string
---@field better luaperf.Direction
---@field commits luaperf.HistoryPoints On the main branch.
---@field others luaperf.HistoryPoints On other branches, and of try runs.
---@field changes luaperf.HistoryChange[] On the main branch, in order. A count of the Lua VM has only "workload".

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
---@field worse boolean? Absent from a workload shift, and if it is unknown which way the metric is better.
---@field basis luaperf.Basis What it was found in.
---@field other_machine boolean? The commits at `since` and `at` were measured on different machines.
---@field other_spec boolean? The workload changed too.
---@field same_code boolean? Of a workload shift: whether the code stayed the same, if that is known.
---@field from_anchor boolean? Of a workload shift: the anchor's own figure moved, so this is the workload's part alone.
---@field creep boolean? Of a workload shift: it is a slow change.
---@field unconfirmed boolean? Only the newest commit is at the new level so far.

--- The series of one metric, and what was found in it.
---@class luaperf.AnalysedSeries
---@field series luaperf.HistorySeries
---@field shifts luaperf.HistoryShift[]
---@field creeps luaperf.HistoryShift[]
---@field workload_shifts luaperf.HistoryShift[] The moves that a change of workload may have caused.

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

--- Returns the places at which the machine, the anchor or the workload changed.
---@param points luaperf.Point[]
---@param metric string
---@param workload_changes luaperf.WorkloadChange[]
---@return luaperf.HistoryChange[]
local function changes_of(points, metric, workload_changes)
  local new_workloads = {}
  for _, change in ipairs(workload_changes) do
    new_workloads[change.at] = { kind = "workload", at = change.at.at, from = change.from, to = change.to }
  end
  local depends_on_machine = not metrics.is_from_vm(metric)
  local changes = {}
  local machine
  local anchored
  for _, point in ipairs(points) do
    local new_machine = point.result.machine or machine
    if depends_on_machine and machine and new_machine ~= machine then
      table.insert(changes, { kind = "cpu", at = point.at, from = machine, to = new_machine })
    end
    machine = new_machine
    local new_anchored = point.anchored or anchored
    if anchored and new_anchored.anchor ~= anchored.anchor then
      local kind = new_anchored.chain == anchored.chain and "anchor" or "break"
      table.insert(changes, { kind = kind, at = point.at, from = anchored.commit, to = new_anchored.commit })
    end
    anchored = new_anchored
    changes[#changes + 1] = new_workloads[point]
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
      local valid = {}
      for metric, direction in pairs(result.better) do
        valid[metric] = DIRECTIONS[direction] and direction
      end
      stated = directions.combine(stated, valid) or stated
    end
  end
  return stated
end

---@param move luaperf.Move
---@param series luaperf.HistorySeries
---@return luaperf.HistoryShift
local function describe(move, series)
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
    basis = move.basis,
    other_machine = move.at.result.machine ~= move.since.result.machine or nil,
    other_spec = move.has_other_workload or nil,
    unconfirmed = move.is_alone or nil,
  }
end

--- Searches a series. A metric that says more about the machine than about the code is not searched, because its
--- moves would crowd the ranking.
---@param series luaperf.HistorySeries
---@param points luaperf.Point[]
---@param workload_changes luaperf.WorkloadChange[]
---@param risk number
---@return luaperf.AnalysedSeries
local function analysed(series, points, workload_changes, risk)
  local result = { series = series, shifts = {}, creeps = {}, workload_shifts = {} }
  if metrics.follows_machine(series.metric) then
    return result
  end
  local of_code, of_workload = moves.find(points, workload_changes, series.metric, series.unit, risk)
  for _, move in ipairs(of_code) do
    local shift = describe(move, series)
    if series.better ~= "unknown" then
      shift.worse = (move.after > move.before and "higher" or "lower") ~= series.better
    end
    table.insert(move.is_creep and result.creeps or result.shifts, shift)
  end
  for i, move in ipairs(of_workload) do
    local more =
      { creep = move.is_creep or nil, same_code = move.is_same_code, from_anchor = move.is_anchors_own }
    result.workload_shifts[i] = tables.merge(describe(move, series), more)
  end
  return result
end

--- Returns how many of a case's metrics are searched for shifts and have noise, which could make a false one.
---@param case luaperf.StoredCase
---@return integer
function M.count_noisy(case)
  local seen = {}
  local count = 0
  for _, result in pairs(case.results) do
    for metric, estimate in pairs(result.summary) do
      if not summary.is_constant(estimate) and not seen[metric] and not metrics.follows_machine(metric) then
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
      local workload_changes = moves.workload_changes(points)
      local series = {
        benchmark_name = case.benchmark_name,
        target = case.target,
        metric = metric,
        unit = unit,
        better = metrics.direction(metric, unit, stated),
        commits = as_lists(points, metric),
        others = as_lists(other_points, metric),
        changes = changes_of(points, metric, workload_changes),
      }
      table.insert(list, analysed(series, points, workload_changes, risk))
    end
  end
  return list
end

return M
