--- Pools the entries that several runs have for one benchmark, target, runtime and side. There may be millions of rows,
--- so a row is copied only if it has to change. It runs in the tool.
local anchors = require "luaperf.results.anchors"
local core = require "luaperf.core"
local directions = require "luaperf.results.directions"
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

--- Returns whether `rows` wins over `other`, another copy of the same run's rows. The longer wins, and the
--- content breaks a tie, so that the order of the files does not matter.
---@param rows luaperf.Row[]
---@param other luaperf.Row[]
---@return boolean
local function is_preferred(rows, other)
  if #rows ~= #other then
    return #rows > #other
  end
  return core.precedes(core.json(rows), core.json(other))
end

--- Returns a string that is equal for two rows if they have the same keys.
---@param row luaperf.Row
---@return string
local function shape_of(row)
  return table.concat(text.keys(row), "\0")
end

--- Returns the rows of each run once, in the order of the runs' ids. Those ids show which rows are in two files.
---@param entries luaperf.Entry[]
---@param field "results"|"counts"
---@return luaperf.Row[]
local function joined_rows(entries, field)
  local by_run = {}
  for _, entry in ipairs(entries) do
    local _, groups = tables.group(entry[field] or {}, function(row)
      return row.run
    end)
    for id, group in pairs(groups) do
      if not by_run[id] or is_preferred(group, by_run[id]) then
        by_run[id] = group
      end
    end
  end

  -- The first and last rows of a run stand for all of its rows, which saves a look at each one.
  local joined = {}
  local shapes = {}
  for _, id in ipairs(text.keys(by_run)) do
    local group = by_run[id]
    tables.append(joined, group)
    shapes[shape_of(group[1])] = true
    shapes[shape_of(group[#group])] = true
  end
  if #text.keys(shapes) > 1 then
    summary.mark_gaps(joined)
  end
  return joined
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

--- Returns each digest on which the entries agree. An entry that lacks one agrees with any other.
---@param entries luaperf.Entry[]
---@return { workload: string?, code: string? }?
local function common_digests(entries)
  local common = {}
  for _, kind in ipairs({ "workload", "code" }) do
    local digests = {}
    for _, entry in ipairs(entries) do
      digests[#digests + 1] = entry.digests and entry.digests[kind]
    end
    if #tables.distinct(digests) == 1 then
      common[kind] = digests[1]
    end
  end
  return next(common) and common or nil
end

--- Returns the release of the runtime, unless the parts differ in it.
---@param parts luaperf.Part[]
---@return string?
local function common_release(parts)
  local releases = {}
  for _, part in ipairs(parts) do
    releases[#releases + 1] = part.entry.lua_release or part.loaded.run.meta.lua_release
  end
  return #tables.distinct(releases) == 1 and releases[1] or nil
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
    throughput = throughput.pooled(entries),
    anchors = anchors.pool(entries),
    digests = common_digests(entries),
    lua_release = common_release(parts),
  }
  local named = united(entries, "named")
  pooled.named = next(named) and named
  pooled.total_iterations = summary.iterations(pooled)
  for _, part in ipairs(parts) do
    pooled.unresolved = pooled.unresolved or part.entry.unresolved
    pooled.gc = pooled.gc or part.entry.gc or part.loaded.run.meta.gc
    if part.entry.lifetime_calls then
      pooled.lifetime_calls = math.max(pooled.lifetime_calls or 0, part.entry.lifetime_calls)
    end
    for metric, share in pairs(part.entry.coverage or {}) do
      pooled.coverage = pooled.coverage or {}
      pooled.coverage[metric] = math.min(pooled.coverage[metric] or 1, share)
    end
  end

  -- A metric that has no rows keeps its stored figure.
  summary.summarize(pooled, units)
  pooled.summary = tables.merge(united(entries, "summary"), pooled.summary)
  for metric in pairs(pooled.summary) do
    pooled.missing[metric] = nil
  end
  return pooled
end

--- Returns the fields of a pooled entry that come from its spec.
---@param parts luaperf.Part[]
---@return table
local function pool_description(parts)
  local first = parts[1].entry
  local description = tables.merge(summary.identity(first), { side = first.side })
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

--- Returns an entry's profile. If that names no recordings, the runs of the entry's rows stand for them.
---@param entry luaperf.Entry
---@return luaperf.ProfileData
local function identified_profile(entry)
  local profile = assert(entry.profile)
  if profile.recordings or #entry.results == 0 then
    return profile
  end
  return tables.merge(profile, { recordings = summary.run_ids(entry.results) })
end

--- Returns the pool of an entry's profiles. If their modes differ, the newest profile's mode is kept.
---@param parts luaperf.Part[] The oldest first.
---@return luaperf.ProfileData? profile
---@return luaperf.Warning[] warnings
local function pool_profiles(parts)
  local mode
  for _, part in ipairs(parts) do
    mode = part.entry.profile and part.entry.profile.mode or mode
  end
  if not mode then
    return nil, {}
  end
  local alike = {}
  local found = {}
  for _, part in ipairs(parts) do
    local profile = part.entry.profile
    if profile and profile.mode == mode then
      table.insert(alike, identified_profile(part.entry))
    elseif profile then
      table.insert(found, warnings.new("profile_not_pooled", { mode = profile.mode, kept = mode }))
    end
  end
  local pool = require "luaperf.profile.pool"
  local distinct, overlapping = pool.without_repeats(alike)
  if #overlapping > 0 then
    table.insert(found, warnings.new("profiles_overlap"))
  end
  return pool.pool(distinct), found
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
---@param meta luaperf.Meta That of the pooled run. An entry does not repeat its collector's mode or its release.
---@return luaperf.Entry
function M.pool(parts, meta)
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
  local profile, profile_warnings = pool_profiles(measured)
  pooled.profile = profile
  tables.append(all_warnings, profile_warnings)
  for _, field in ipairs({ "gc", "lua_release" }) do
    if pooled[field] == meta[field] then
      pooled[field] = nil
    end
  end
  return tables.merge(pooled, warnings.sorted_fields(still_true(all_warnings, pooled)))
end

return M
