--- Pools several runs into one. The result does not depend on their order, and a run that is given twice
--- counts once (rows.lua drops the copies). This module reads no file and changes none of the runs.
---
--- A run is the content of one result file, and a luaperf.Loaded is a run with its file's name. An entry is a
--- run's results for one benchmark, target and side, and its key (summary.key) is made of those three. A part
--- is one file's share of a pooled entry. A row has the figures of one batch of calls.
local complexity = require "luaperf.results.complexity"
local conflicts = require "luaperf.results.merge.conflicts"
local entries = require "luaperf.results.merge.entries"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local metas = require "luaperf.results.merge.meta"
local order = require "luaperf.results.merge.order"
local profiles = require "luaperf.results.merge.profiles"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"
local versions = require "luaperf.results.merge.versions"
local warnings = require "luaperf.util.warnings"

local M = {}

local MAX_CONFLICTS_SHOWN = 5

--- Raises if only some of the runs are comparisons of versions. Not even `force` pools those.
--- Only a comparison has a `meta.base`, which describes the version that it compares against.
---@param all luaperf.Loaded[]
local function check_same_kind(all)
  local first_is_plain = all[1].run.meta.base == nil
  for _, loaded in ipairs(all) do
    local is_plain = loaded.run.meta.base == nil
    if is_plain ~= first_is_plain then
      errors.fail(
        "a comparison of versions cannot be pooled with a plain run (%s and %s)",
        all[1].source,
        loaded.source
      )
    end
  end
end

--- Returns a list of conflicts that completes the words "the runs differ in".
---@param found luaperf.Conflict[]
---@return string
local function listed(found)
  local descriptions = {}
  for i = 1, math.min(#found, MAX_CONFLICTS_SHOWN) do
    descriptions[i] = found[i].description
  end
  local list = table.concat(descriptions, "; and in ")
  if #found > MAX_CONFLICTS_SHOWN then
    return ("%s; and %d more"):format(list, #found - MAX_CONFLICTS_SHOWN)
  end
  return list
end

--- Raises if the runs conflict. A pool of different workloads would be a figure for work that never ran, so
--- not even `force` allows that.
---@param found luaperf.Conflict[]
---@param force boolean?
local function check_conflicts(found, force)
  local of_workloads = {}
  for _, conflict in ipairs(found) do
    if conflict.kind == "workload" then
      table.insert(of_workloads, conflict)
    end
  end
  if #of_workloads > 0 then
    local message = "the runs differ in %s. A spec, one of its helpers or a data file changed between them, "
      .. "so they did different work and cannot be pooled; measure them again with one workload"
    errors.fail(message, listed(of_workloads))
  elseif #found > 0 and not force then
    errors.fail("the runs differ in %s; --force pools them anyway", listed(found))
  end
end

--- Compares the first target of each benchmark with its other targets.
---@param pooled luaperf.Entry[] Each baseline comes before its rivals.
---@return luaperf.Comparison[]
local function compare_rivals(pooled)
  local comparisons = {}
  local baselines = {}
  for _, entry in ipairs(pooled) do
    local baseline = baselines[entry.benchmark_name]
    if not baseline then
      baselines[entry.benchmark_name] = entry
    elseif not baseline.error and not entry.error then
      tables.append(comparisons, verdict.compare(baseline, entry))
    end
  end
  return comparisons
end

--- Returns the pooled run, which shares its rows with the given runs. Raises if they conflict.
---@param all luaperf.Loaded[] One or more.
---@param force? boolean Pool runs that conflict, with a warning, unless their workloads differ.
---@return luaperf.Run
function M.runs(all, force)
  -- This only sorts. A run that is given twice is still there twice.
  all = order.runs(all)
  check_same_kind(all)
  local found = conflicts.find(all)
  check_conflicts(found, force)
  local new_warnings = conflicts.warnings(all)
  for _, conflict in ipairs(found) do
    table.insert(new_warnings, warnings.new("pooled_despite_conflict", { difference = conflict.description }))
  end

  local meta = metas.common(all, found)
  local parts_by_key = entries.parts_by_key(all)
  local pooled = {}
  for i, key in ipairs(order.entries(all, parts_by_key)) do
    -- An entry states its collector's mode (`gc`) only where that differs from the pooled run's.
    pooled[i] = entries.pool(parts_by_key[key], meta.gc)
  end

  local run = { format = format_version.CURRENT, benchmarks = pooled }
  if meta.base then
    local compared, more_warnings = versions.pool(all, pooled, parts_by_key)
    run = tables.merge(run, compared, { explanations = profiles.explanations(all) })
    tables.append(new_warnings, more_warnings)
  else
    run.comparisons = compare_rivals(pooled)
  end
  run.complexity = complexity.of(run.benchmarks)
  run.meta = tables.merge(meta, metas.warning_fields(all, new_warnings))
  return run
end

return M
