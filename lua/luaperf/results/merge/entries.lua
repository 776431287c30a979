--- Pools the entries that several runs have for one benchmark, target and side.
---
--- An entry has two lists of rows: `results` from the timed calls, and `counts` from calls that were only
--- counted. Its `summary` has one figure for each metric.
local anchors = require "luaperf.results.anchors"
local core = require "luaperf.core"
local directions = require "luaperf.results.directions"
local profiles = require "luaperf.results.merge.profiles"
local rows = require "luaperf.results.merge.rows"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local throughput = require "luaperf.results.throughput"
local warnings = require "luaperf.util.warnings"

local M = {}

--- One file's share of a pooled entry.
---@class luaperf.Part
---@field entry luaperf.Entry
---@field units table<string, string> The unit of each of the entry's metrics.
---@field loaded luaperf.Loaded The file that it comes from.

--- Returns the parts of each entry by its summary.key, in the order of the runs.
---@param all luaperf.Loaded[]
---@return table<string, luaperf.Part[]>
function M.parts_by_key(all)
  local by_key = {}
  for _, loaded in ipairs(all) do
    for _, entry in ipairs(loaded.run.benchmarks) do
      local key = summary.key(entry)
      by_key[key] = by_key[key] or {}
      table.insert(by_key[key], { entry = entry, units = loaded.units[entry], loaded = loaded })
    end
  end
  return by_key
end

--- Returns a copy of a row or a summary, in which some metrics have other names.
---@param figures table<string, any>
---@param new_names table<string, string>
---@return table
local function renamed(figures, new_names)
  local copy = {}
  for key, value in pairs(figures) do
    copy[new_names[key] or key] = value
  end
  return copy
end

---@param entry luaperf.Entry
---@param new_names table<string, string>
---@return luaperf.Entry
local function with_metrics_renamed(entry, new_names)
  local copy = tables.merge(entry, { results = {}, counts = {} })
  for _, field in ipairs({ "results", "counts" }) do
    for i, row in ipairs(entry[field] or {}) do
      copy[field][i] = renamed(row, new_names)
    end
  end
  copy.summary = renamed(entry.summary or {}, new_names)
  return copy
end

--- Keeps figures in different units from being added up. The unit that comes first by name keeps the
--- metric's name, and figures in any other unit become a metric named "METRIC (UNIT)".
---@param parts luaperf.Part[]
---@return luaperf.Entry[] entries One for each part.
---@return table<string, string> units Of all their metrics.
local function separate_units(parts)
  local first_units = {}
  for _, part in ipairs(parts) do
    for metric, unit in pairs(part.units) do
      if not first_units[metric] or core.precedes(unit, first_units[metric]) then
        first_units[metric] = unit
      end
    end
  end

  local entries = {}
  local units = tables.merge(first_units)
  for i, part in ipairs(parts) do
    local new_names = {}
    for metric, unit in pairs(part.units) do
      if unit ~= first_units[metric] then
        new_names[metric] = ("%s (%s)"):format(metric, unit)
        units[new_names[metric]] = unit
      end
    end
    entries[i] = next(new_names) and with_metrics_renamed(part.entry, new_names) or part.entry
  end
  return entries, units
end

---@param entries luaperf.Entry[]
---@param field "results"|"counts"
---@return luaperf.Row[]
local function joined_rows(entries, field)
  local lists = {}
  for i, entry in ipairs(entries) do
    lists[i] = entry[field] or {}
  end
  return rows.join(lists)
end

--- Unites a field that has a value for each metric. The earliest entry that has a metric gives its value.
---@param entries luaperf.Entry[]
---@param field "summary"|"missing"|"notes"|"named"
---@return table<string, any>
local function united(entries, field)
  local by_metric = {}
  for _, entry in ipairs(entries) do
    by_metric = tables.merge(entry[field] or {}, by_metric)
  end
  return by_metric
end

--- Returns each metric's lowest coverage, which is the share of the time in which its counter was running.
---@param entries luaperf.Entry[]
---@return table<string, number>? coverage Nil if every metric was counted all the time.
local function least_coverage(entries)
  local coverage = {}
  for _, entry in ipairs(entries) do
    for metric, share in pairs(entry.coverage or {}) do
      coverage[metric] = math.min(coverage[metric] or 1, share)
    end
  end
  return next(coverage) and coverage or nil
end

--- Returns the different values that some entries have for one of their digests.
---@param entries luaperf.Entry[]
---@param kind "workload"|"code"
---@return string[]
local function digests_of(entries, kind)
  local values = {}
  for _, entry in ipairs(entries) do
    local digest = entry.digests and entry.digests[kind]
    if digest then
      values[digest] = true
    end
  end
  return text.keys(values)
end

--- Returns each digest on which the entries agree. An entry that lacks one agrees with any other.
---@param entries luaperf.Entry[]
---@return { workload: string?, code: string? }?
local function common_digests(entries)
  local common = {}
  for _, kind in ipairs({ "workload", "code" }) do
    local values = digests_of(entries, kind)
    if #values == 1 then
      common[kind] = values[1]
    end
  end
  return next(common) and common or nil
end

--- Returns the fields of a pooled entry that come from its measurements.
---@param parts luaperf.Part[] Those that did not fail; at least one.
---@return luaperf.Entry
local function pool_figures(parts)
  local entries, units = separate_units(parts)
  local pooled = {
    benchmark_name = entries[1].benchmark_name,
    target = entries[1].target,
    results = joined_rows(entries, "results"),
    counts = joined_rows(entries, "counts"),
    missing = united(entries, "missing"),
    notes = united(entries, "notes"),
    coverage = least_coverage(entries),
    throughput = throughput.pooled(entries),
    anchors = anchors.pool(entries),
    digests = common_digests(entries),
  }
  local named = united(entries, "named")
  pooled.named = next(named) and named
  pooled.total_iterations = summary.iterations(pooled)
  for _, entry in ipairs(entries) do
    if entry.lifetime_calls then
      pooled.lifetime_calls = math.max(pooled.lifetime_calls or 0, entry.lifetime_calls)
    end
  end

  -- A metric that has no rows keeps its stored figure.
  summary.summarize(pooled, units)
  pooled.summary = tables.merge(united(entries, "summary"), pooled.summary)
  for metric in pairs(pooled.summary) do
    pooled.missing[metric] = nil
  end

  for _, part in ipairs(parts) do
    pooled.unresolved = pooled.unresolved or part.entry.unresolved
    pooled.lua_release = pooled.lua_release or part.entry.lua_release
    pooled.gc = pooled.gc or part.entry.gc or part.loaded.run.meta.gc
  end
  return pooled
end

--- Returns the fields of a pooled entry that come from its spec.
---@param parts luaperf.Part[]
---@return table
local function pool_description(parts)
  local first = parts[1].entry
  local description = { benchmark_name = first.benchmark_name, target = first.target, side = first.side }
  for _, part in ipairs(parts) do
    description.baseline = description.baseline or part.entry.baseline
    description.complexity = description.complexity or part.entry.complexity
    description.params = description.params or part.entry.params
    -- For `better` and `fail_over`, the latest run that states one wins. A `fail_over` may be false.
    description.better = directions.combine(description.better, part.entry.better)
    if part.entry.assume_exact then
      description.assume_exact = tables.merge(description.assume_exact or {}, part.entry.assume_exact)
    end
    if part.entry.fail_over ~= nil then
      description.fail_over = part.entry.fail_over
    end
  end
  return description
end

local CODES_OF_FEW_PROCESSES = tables.set({ "few_processes", "slower_than_budget", "slow_case_limit" })

--- Returns the list without its warnings about too few processes or too little time, if the pooled entry
--- has enough processes. Otherwise it returns the whole list.
---@param list luaperf.Warning[]
---@param pooled luaperf.Entry
---@return luaperf.Warning[]
local function still_true(list, pooled)
  local others = {}
  for _, warning in ipairs(list) do
    if not CODES_OF_FEW_PROCESSES[warning.code] then
      table.insert(others, warning)
    end
  end
  -- Counting the processes reads every row, so it is done only when a warning depends on it.
  if #others < #list and #summary.series(pooled, "runtime").ids >= summary.PROCESSES_FOR_EXACT then
    return others
  end
  return list
end

--- Returns one entry with the rows of all the parts. It has an error only if every part failed;
--- otherwise a failure becomes a warning.
---@param parts luaperf.Part[] The oldest first.
---@param run_gc string? The collector's mode of the pooled run, which its entries do not repeat.
---@return luaperf.Entry
function M.pool(parts, run_gc)
  local measured = {}
  local first_error
  local all_warnings = {}
  for _, part in ipairs(parts) do
    if part.entry.error then
      first_error = first_error or part.entry.error
    else
      table.insert(measured, part)
      tables.append(all_warnings, warnings.of(part.entry))
    end
  end
  if #measured == 0 then
    return tables.merge(pool_description(parts), { results = {}, error = first_error })
  end
  if first_error then
    table.insert(all_warnings, warnings.new("failed_in_another_run", { error = first_error }))
  end

  local pooled = tables.merge(pool_description(parts), pool_figures(measured))
  local profile, profile_warnings = profiles.of_entry(measured)
  pooled.profile = profile
  tables.append(all_warnings, profile_warnings)
  if pooled.gc == run_gc then
    pooled.gc = nil
  end
  return tables.merge(pooled, warnings.sorted_fields(still_true(all_warnings, pooled)))
end

return M
