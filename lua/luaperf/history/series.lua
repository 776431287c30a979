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

--- One benchmark, target and runtime, over all versions.
---@class luaperf.StoredCase: luaperf.Identity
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

---@class luaperf.HistorySeries: luaperf.Identity
---@field metric string
---@field unit string
---@field better luaperf.Direction
---@field commits luaperf.HistoryPoints On the main branch.
---@field others luaperf.HistoryPoints On other branches, and of try runs.
---@field changes luaperf.HistoryChange[] On the main branch, in order. A count of the Lua VM has only "workload".

--- A shift or a creep. A creep starts after the commit at `since`, and is complete at `at`.
---@class luaperf.HistoryShift: luaperf.Identity
---@field series integer The place of its series in the history, from 0.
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
  local measured = {}
  for i, point in ipairs(points) do
    lists.at[i] = point.at
    lists.value[i] = rounded(point.value)
    lists.low[i] = point.low and rounded(point.low) or core.null
    lists.high[i] = point.high and rounded(point.high) or core.null
    lists.basis[i] = point.kind.basis
    measured[i] = rounded(point.result.summary[metric].value)
    if point.kind.basis ~= "raw" then
      lists.measured = measured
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
---@return luaperf.Directions?
local function stated_directions(case, versions)
  local stated
  for _, version in ipairs(versions) do
    local result = case.results[version]
    stated = directions.combine(stated, result and result.better)
  end
  return stated
end

--- Adds the moves of a history's last series to its lists.
---@param history luaperf.HistoryData
---@param found table<string, luaperf.HistoryShift[]> By the name of the list.
local function add_moves(history, found)
  local series = history.series[#history.series]
  for list, shifts in pairs(found) do
    for _, move in ipairs(shifts) do
      local shift = tables.merge(move, summary.identity(series))
      shift.series = #history.series - 1
      shift.metric = series.metric
      if list ~= "workload_shifts" and series.better ~= "unknown" then
        shift.worse = (shift.after > shift.before and "higher" or "lower") ~= series.better
      end
      shift.ratio = shift.after / shift.before
      shift.before = rounded(shift.before)
      shift.after = rounded(shift.after)
      table.insert(history[list], shift)
    end
  end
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

--- Adds a series for each metric of a case, and for each unit that the metric has had, with its moves.
---@param history luaperf.HistoryData Its versions are in order.
---@param case luaperf.StoredCase
---@param risk number The chance of a shift or a creep in a flat series.
function M.add(history, case, risk)
  local commits = history.commits
  local others = history.others
  local units = units_of(case)
  -- The main branch comes last, so that what it states wins.
  local stated = stated_directions(case, tables.join(others, commits))
  for _, metric in ipairs(metrics.names({ { summary = units } })) do
    for _, unit in ipairs(text.keys(units[metric])) do
      local points, other_points = history_points.of(case, commits, others, metric, unit)
      local workload_changes = moves.workload_changes(points)
      local series = tables.merge(summary.identity(case), {
        metric = metric,
        unit = unit,
        better = metrics.direction(metric, unit, stated),
        commits = as_lists(points, metric),
        others = as_lists(other_points, metric),
        changes = changes_of(points, metric, workload_changes),
      })
      table.insert(history.series, series)
      -- The moves of a metric that says more about the machine than about the code would crowd the ranking.
      if not metrics.follows_machine(metric) then
        add_moves(history, moves.find(points, workload_changes, metric, unit, risk))
      end
    end
  end
end

return M
