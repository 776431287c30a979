--- Pools several runs into one. The result does not depend on their order, and a run that is given twice counts once.
--- Each runtime keeps its own entries. This module reads no file and changes none of the runs. It runs in the tool.
local complexity = require "luaperf.results.complexity"
local conflicts = require "luaperf.results.merge.conflicts"
local core = require "luaperf.core"
local entries = require "luaperf.results.merge.entries"
local format_version = require "luaperf.util.format_version"
local labels = require "luaperf.results.merge.labels"
local runtimes = require "luaperf.results.runtimes"
local stored_gates = require "luaperf.results.gate.stored"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"
local versions = require "luaperf.results.merge.versions"
local warnings = require "luaperf.util.warnings"

local M = {}

--- For these fields the latest run that sets one gives its value. Any other is kept only if it has the
--- same value in all the runs that state it.
local LATEST_WINS = tables.set({ "date", "interrupted", "base", "head" })

--- Returns the fields that the runs have in common. Warnings are not among them.
---@param all luaperf.Loaded[] The oldest first.
---@param found luaperf.Conflict[]
---@return luaperf.Meta
local function common_meta(all, found)
  local meta = {}
  local disputed = {}
  local all_entries = {}
  for _, loaded in ipairs(all) do
    tables.append(all_entries, loaded.run.benchmarks)
    for key, value in pairs(loaded.run.meta) do
      if LATEST_WINS[key] then
        meta[key] = value or meta[key]
      elseif meta[key] == nil then
        meta[key] = value
      elseif core.json(meta[key]) ~= core.json(value) then
        disputed[key] = true
      end
    end
  end
  -- Runs of one commit conflict if their uncommitted changes differ, and then the pool is of no commit.
  -- Likewise, a run that names no kind of core conflicts with one that does.
  for _, conflict in ipairs(found) do
    if conflict.kind == "commit" or conflict.kind == "core_kind" then
      disputed[conflict.kind] = true
    end
  end
  for key in pairs(disputed) do
    meta[key] = nil
  end
  if #all_entries > 0 then
    meta.lua = runtimes.shared(all_entries)
    local releases = conflicts.releases(all)[meta.lua] or {}
    meta.lua_release = #releases == 1 and releases[1] or nil
  end
  meta.warnings = nil
  meta.warning_codes = nil
  return meta
end

--- Returns a string that sorts a run by its date, and then by its content.
---@param run luaperf.Run
---@return string
local function sort_key_of(run)
  local pieces = { run.meta.date or "", core.json(run.meta) }
  for _, entry in ipairs(run.benchmarks) do
    local first_row = entry.results[1]
    local origin = first_row and first_row.run or entry.error
    table.insert(pieces, summary.key(entry) .. (origin or ""))
  end
  return table.concat(pieces, "\0")
end

--- Returns the runs sorted by date, and those of one date by their content.
---@param all luaperf.Loaded[]
---@return luaperf.Loaded[]
function M.oldest_first(all)
  local keys = {}
  for _, loaded in ipairs(all) do
    keys[loaded] = sort_key_of(loaded.run)
  end
  local sorted = tables.join(all)
  table.sort(sorted, function(a, b)
    return core.precedes(keys[a], keys[b])
  end)
  return sorted
end

--- Returns the parts of each entry, the oldest first. If the first run has all the entries, they keep its order.
--- Otherwise they are sorted by name and runtime, with a benchmark's baseline before its other targets.
---@param all luaperf.Loaded[] The oldest first.
---@return luaperf.Part[][]
local function parts_of(all)
  ---@type luaperf.Part[]
  local parts = {}
  local baselines = {}
  for _, loaded in ipairs(all) do
    for _, entry in ipairs(loaded.run.benchmarks) do
      table.insert(parts, { entry = entry, units = loaded.units[entry], loaded = loaded })
    end
    for _, item in ipairs(tables.join(loaded.run.benchmarks, loaded.run.comparisons)) do
      baselines[item.benchmark_name] = baselines[item.benchmark_name] or item.baseline
    end
  end
  local groups = tables.group(parts, function(part)
    return summary.key(part.entry)
  end)
  if #groups == #all[1].run.benchmarks then
    return groups
  end
  local by_rank = {}
  for _, group in ipairs(groups) do
    local entry = group[1].entry
    -- The baseline's empty rank sorts before those of the other targets.
    local target_rank = entry.target == baselines[entry.benchmark_name] and "" or "." .. entry.target
    local rank = {
      text.natural(entry.benchmark_name),
      text.natural(summary.named_runtime(entry) or ""),
      target_rank,
      entry.side or "",
      summary.key(entry),
    }
    by_rank[table.concat(rank, "\0")] = group
  end
  return text.values(by_rank)
end

--- Returns the explanations of some comparisons. They cannot be pooled, because a file does not keep each
--- process's costs. So each case and metric has its newest one that did not fail.
---@param all luaperf.Loaded[] The oldest first.
---@return luaperf.Explanation[]? explanations Nil if no run has any, unless all say that no case changed.
local function newest_explanations(all)
  local explanations = {}
  local places = {}
  local all_were_asked = true
  for _, loaded in ipairs(all) do
    all_were_asked = all_were_asked and loaded.run.explanations ~= nil
    for _, explanation in ipairs(loaded.run.explanations or {}) do
      local key = summary.key(explanation) .. explanation.metric
      places[key] = places[key] or #explanations + 1
      if not explanation.error or not explanations[places[key]] then
        explanations[places[key]] = explanation
      end
    end
  end
  if #explanations == 0 and not all_were_asked then
    return nil
  end
  return explanations
end

--- Returns each name once that some run lists as added, or as removed.
---@param all luaperf.Loaded[]
---@param field "added"|"removed"
---@return string[]
local function listed_names(all, field)
  local names = {}
  for _, loaded in ipairs(all) do
    tables.append(names, loaded.run[field] or {})
  end
  return tables.distinct(names)
end

--- Compares the first target of each benchmark with its rivals.
---@param pooled luaperf.Entry[] Each baseline comes before its rivals.
---@return luaperf.Comparison[]
local function compare_rivals(pooled)
  local comparisons = {}
  local baselines = {}
  for _, entry in ipairs(pooled) do
    local baseline = baselines[summary.rivals_key(entry)]
    if not baseline then
      baselines[summary.rivals_key(entry)] = entry
    elseif not baseline.error and not entry.error then
      tables.append(comparisons, verdict.compare(baseline, entry))
    end
  end
  return comparisons
end

--- Returns the pooled run, which shares its rows with the given runs. Raises if they conflict, or if a gate is
--- damaged.
---@param all luaperf.Loaded[] One or more.
---@param force? boolean Pool runs that conflict, with a warning, unless their workloads differ.
---@return luaperf.Run
function M.runs(all, force)
  all = M.oldest_first(labels.apart(all))
  local found = conflicts.check(all, force)
  local all_warnings = conflicts.warnings(all)
  for _, conflict in ipairs(found) do
    table.insert(all_warnings, warnings.new("pooled_despite_conflict", { difference = conflict.description }))
  end

  local meta = common_meta(all, found)
  local pooled = {}
  local parts_by_entry = {}
  for i, parts in ipairs(parts_of(all)) do
    pooled[i] = entries.pool(parts, meta)
    parts_by_entry[pooled[i]] = parts
  end

  local run = { format = format_version.CURRENT, benchmarks = pooled }
  if meta.base then
    local more_warnings
    run.benchmarks, run.comparisons, more_warnings = versions.pool(all, pooled, parts_by_entry)
    tables.append(all_warnings, more_warnings)
    run.added = listed_names(all, "added")
    run.removed = listed_names(all, "removed")
    run.explanations = newest_explanations(all)
    run.gate = stored_gates.combine(all)
  else
    run.comparisons = compare_rivals(pooled)
  end
  run.complexity = complexity.of(run.benchmarks)
  for _, loaded in ipairs(all) do
    tables.append(all_warnings, warnings.of(loaded.run.meta))
  end
  run.meta = tables.merge(meta, #all_warnings > 0 and warnings.sorted_fields(all_warnings) or {})
  return run
end

return M
