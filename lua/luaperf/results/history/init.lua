--- Arranges what a store holds by commit, and ranks the shifts in it. docs/formats.md describes the result. Pure.
local core = require "luaperf.core"
local format_version = require "luaperf.util.format_version"
local metrics = require "luaperf.results.metrics"
local shifts = require "luaperf.results.shifts"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- These follow the machine's other work or repeat the time, and would crowd the ranking.
local UNRANKED = { ["context-switches"] = true, ["task-clock"] = true }

--- Nor is a change in an event this rare, per call, worth a mark.
local RARE = 0.1

---@class luaperf.History
---@field package versions table<string, table>
---@field package lines table<string, { benchmark_name: string, target: string, cells: table<table, table> }>
local History = {}
History.__index = History

---@return luaperf.History
function M.new()
  return setmetatable({ versions = {}, lines = {} }, History)
end

---@param address luaperf.Address
---@param digest luaperf.Digest
function History:add(address, digest)
  local meta = digest.run
  local kind = address.try and "try"
    or address.branch and "branch"
    or meta.dirty and not meta.label and "try"
    or "main"
  local key, line_key = ("sss"):pack(kind, address.branch or "", address.version), summary.key(digest)
  local version = self.versions[key]
    or { kind = kind, branch = address.branch, version = meta.label or address.version }
  for _, field in ipairs({ "commit", "subject", "committed", "depth", "fork" }) do
    version[field] = version[field] or meta[field]
  end
  version.date = meta.date and (not version.date or core.precedes(meta.date, version.date)) and meta.date
    or version.date
  self.versions[key] = version
  self.lines[line_key] = self.lines[line_key]
    or { benchmark_name = digest.benchmark_name, target = digest.target, cells = {} }
  self.lines[line_key].cells[version] =
    { summary = digest.summary, better = digest.better, machine = meta.cpu or meta.host }
end

--- By their place among the first parents if all have one, else by time.
---@param list table[]
local function sort_versions(list)
  local by_depth, keys = true, {}
  for _, version in ipairs(list) do
    by_depth = by_depth and version.depth ~= nil
  end
  for _, version in ipairs(list) do
    local committed = math.tointeger(version.committed)
    local time = committed
        and committed >= 0
        and committed < 1 << 37
        and os.date("!%Y-%m-%dT%H:%M:%SZ", committed)
      or version.date
      or ""
    local depth = ("%012.0f"):format(version.depth or 0)
    keys[version] = table.concat(
      { by_depth and depth or "", time, depth, text.natural(version.version), version.kind, version.branch },
      "\0"
    )
  end
  table.sort(list, function(a, b)
    return core.precedes(keys[a], keys[b])
  end)
end

--- Those of the main line, and the others, each with the place of the main one that it comes after.
---@param self luaperf.History
---@return table[] commits
---@return table[] others
local function arrange(self)
  local commits, others, places = {}, {}, {}
  for _, version in pairs(self.versions) do
    table.insert(version.kind == "main" and commits or others, version)
  end
  sort_versions(commits)
  sort_versions(others)
  for i, version in ipairs(commits) do
    places[version.commit or ""] = version.commit and i - 1
  end
  for _, version in ipairs(others) do
    version.after = places[version.fork or version.commit or ""]
    for i, commit in ipairs(not version.after and version.committed and commits or {}) do
      version.after = (commit.committed or math.huge) <= version.committed and i - 1 or version.after
    end
    version.after = version.after or #commits - 1
  end
  return commits, others
end

--- The interval of no measurement needs more digits, and a page has many.
---@param value number
---@return number
local function rounded(value)
  local scale = value % 1 ~= 0 and 10 ^ (6 - math.floor(math.log(math.abs(value), 10)))
  return math.tointeger(value)
    or scale and scale >= 1 and scale < 1e20 and (value * scale + 0.5) // 1 / scale
    or value
end

---@param line table
---@param versions table[]
---@param metric string
---@param unit string
---@return table points
---@return string[] machines
---@return boolean exact
local function points_of(line, versions, metric, unit)
  local points, machines, exact, count = { at = {}, value = {}, low = {}, high = {} }, {}, true, 0
  for i, version in ipairs(versions) do
    local cell = line.cells[version]
    local estimate = cell and cell.summary[metric]
    if estimate and estimate.unit == unit then
      count, exact =
        count + 1,
        exact and (estimate.exact or not estimate.high and unit == "bytes" and metric ~= "peak-memory")
      points.at[count], points.value[count], machines[count] = i - 1, rounded(estimate.value), cell.machine
      points.low[count] = estimate.low and rounded(estimate.low) or core.null
      points.high[count] = estimate.high and rounded(estimate.high) or core.null
    end
  end
  return points, machines, exact and true or false
end

---@param data table
---@param series table
---@param machines string[]
---@param exact boolean
local function add_shifts(data, series, machines, exact)
  local points, margins = series.commits, {}
  for i, value in ipairs(points.value) do
    margins[i] = points.high[i] ~= core.null and points.high[i] - value or 0
  end
  for _, shift in ipairs(not UNRANKED[series.metric] and shifts.find(points.value, margins, exact) or {}) do
    if exact or math.max(math.abs(shift.before), math.abs(shift.after)) >= RARE then
      table.insert(data.shifts, {
        series = #data.series - 1,
        benchmark_name = series.benchmark_name,
        target = series.target,
        metric = series.metric,
        at = points.at[shift.at],
        since = points.at[shift.at - 1],
        version = data.commits[points.at[shift.at] + 1].version,
        before = shift.before,
        after = shift.after,
        ratio = shift.after / shift.before,
        worse = (shift.after > shift.before) == (series.better == "lower"),
        other_machine = machines[shift.at] ~= machines[shift.at - 1] or nil,
      })
    end
  end
end

--- A series for each metric, and for each unit that it has had.
---@param data table
---@param line table
local function add_series(data, line)
  local units, stated = {}, {}
  for _, version in ipairs(tables.join(data.others, data.commits)) do
    local cell = line.cells[version]
    if cell and cell.better then
      stated = tables.merge(stated, cell.better)
    end
  end
  for _, cell in pairs(line.cells) do
    for metric, estimate in pairs(cell.summary) do
      units[metric] = units[metric] or {}
      units[metric][estimate.unit] = true
    end
  end
  for _, metric in ipairs(metrics.names({ { summary = units } })) do
    for _, unit in ipairs(text.keys(units[metric])) do
      local series =
        { benchmark_name = line.benchmark_name, target = line.target, metric = metric, unit = unit }
      series.better = metrics.direction(metric, unit, stated) == "higher" and "higher" or "lower"
      local points, machines, exact = points_of(line, data.commits, metric, unit)
      series.commits, series.others = points, points_of(line, data.others, metric, unit)
      data.series[#data.series + 1] = series
      add_shifts(data, series, machines, exact)
    end
  end
end

---@return table data
function History:finish()
  local data, ranks = { format = format_version.CURRENT, kind = "history", series = {}, shifts = {} }, {}
  data.commits, data.others = arrange(self)
  for key, line in pairs(self.lines) do
    ranks[text.natural(line.benchmark_name) .. "\0" .. line.target .. "\0" .. key] = line
  end
  for _, rank in ipairs(text.keys(ranks)) do
    add_series(data, ranks[rank])
  end
  local sizes, order = {}, tables.join(data.shifts)
  for i, shift in ipairs(order) do
    sizes[shift] = { shift.ratio > 0 and math.abs(math.log(shift.ratio)) or math.huge, i }
  end
  table.sort(data.shifts, function(a, b)
    return sizes[a][1] > sizes[b][1] or sizes[a][1] == sizes[b][1] and sizes[a][2] < sizes[b][2]
  end)
  return data
end

return M
