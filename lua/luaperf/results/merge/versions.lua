--- Pools the results of `compare` and `diff`, in which each case has an entry for base and one for head.
---
--- Base is the version compared against, and head is the one being judged. `compare` measures them in turns,
--- and `diff` sets two stored runs side by side. init.lua defines an entry, a row and a part.
local core = require "luaperf.core"
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local unpaired = require "luaperf.results.unpaired"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.util.warnings"

local M = {}

--- The pooled entries of one benchmark and target. A case that was added has no base.
---@class luaperf.PooledSides
---@field base luaperf.Entry?
---@field head luaperf.Entry?

--- The stored comparisons of a file, by the case_key and then by metric.
---@alias luaperf.StoredComparisons table<string, table<string, table>>

--- The fields of a pooled comparison of versions.
---@class luaperf.PooledVersions
---@field benchmarks luaperf.Entry[] Each base comes just before its head.
---@field comparisons luaperf.Comparison[]
---@field added string[]
---@field removed string[]

--- Returns a key that both sides of a case share with their comparisons.
---@param item { benchmark_name: string, target: string }
---@return string
local function case_key(item)
  return summary.key({ benchmark_name = item.benchmark_name, target = item.target })
end

---@param entries luaperf.Entry[]
---@return luaperf.PooledSides[]
local function group_sides(entries)
  local cases = {}
  local by_key = {}
  for _, entry in ipairs(entries) do
    local key = case_key(entry)
    if not by_key[key] then
      by_key[key] = {}
      table.insert(cases, by_key[key])
    end
    by_key[key][entry.side] = entry
  end
  return cases
end

---@param run luaperf.Run
---@return luaperf.StoredComparisons
local function index_comparisons(run)
  local index = {}
  for _, stored in ipairs(run.comparisons) do
    if type(stored.target) == "string" and type(stored.metric) == "string" then
      local key = case_key(stored)
      index[key] = index[key] or {}
      index[key][stored.metric] = stored
    end
  end
  return index
end

--- Reads a stored ratio, or a bound of one. JSON has no infinity, so a file has null for that.
---@param value any
---@return number? ratio Nil if the value is absent or damaged.
local function read_ratio(value)
  if value == core.null then
    return math.huge
  -- NaN is the only number that differs from itself.
  elseif type(value) == "number" and value == value then
    return value
  end
  return nil
end

---@param stored table
---@return luaperf.Judgement? judgement Nil if the stored comparison has no ratio.
local function read_judgement(stored)
  local ratio = read_ratio(stored.ratio)
  if not ratio then
    return nil
  end
  local low = read_ratio(stored.low)
  local high = read_ratio(stored.high)
  local judgement = { ratio = ratio, verdict = verdict.name(low, high), drift = read_ratio(stored.drift) }
  if low and high then
    judgement.low = low
    judgement.high = high
  end
  return judgement
end

--- Returns a comparison for each metric that both sides have and that `judge` has an answer for.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param judge fun(metric: string): luaperf.Judgement?
---@return luaperf.Comparison[]
local function compare_each_metric(base, head, judge)
  local comparisons = {}
  for _, metric in ipairs(metrics.names({ head })) do
    local judgement = base.summary[metric] and judge(metric)
    if judgement then
      table.insert(comparisons, verdict.comparison(judgement, base, head, metric))
    end
  end
  return comparisons
end

--- Returns the files in which an entry has all the rows that it has after pooling.
---@param pooled luaperf.Entry
---@param parts_by_key table<string, luaperf.Part[]>
---@return luaperf.Loaded[]
local function files_with_all_rows(pooled, parts_by_key)
  local files = {}
  for _, part in ipairs(parts_by_key[summary.key(pooled)]) do
    local entry = part.entry
    if not entry.error and #entry.results == #pooled.results and #(entry.counts or {}) == #pooled.counts then
      table.insert(files, part.loaded)
    end
  end
  return files
end

--- Returns the comparisons that a file stored for a case, if that file has all the case's pooled rows.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param parts_by_key table<string, luaperf.Part[]>
---@param indexes table<luaperf.Loaded, luaperf.StoredComparisons>
---@return luaperf.Comparison[]?
local function stored_comparisons(base, head, parts_by_key, indexes)
  local has_whole_base = tables.set(files_with_all_rows(base, parts_by_key))
  for _, loaded in ipairs(files_with_all_rows(head, parts_by_key)) do
    local by_metric = has_whole_base[loaded] and indexes[loaded][case_key(head)]
    if by_metric then
      return compare_each_metric(base, head, function(metric)
        return by_metric[metric] and read_judgement(by_metric[metric])
      end)
    end
  end
  return nil
end

--- Returns whether every row of a base was measured in turns with head. Only `compare` does that, and
--- only `compare` writes "base" in a row's `side`.
---@param base_parts luaperf.Part[]
---@return boolean
local function was_interleaved(base_parts)
  for _, part in ipairs(base_parts) do
    local first_row = part.entry.results[1]
    if not part.entry.error and not (first_row and first_row.side == "base") then
      return false
    end
  end
  return true
end

--- Compares sides that come from several diffs. An interval would have to allow for the machine of each
--- run, which a diff does not keep for its base. So only counts that never varied get a verdict, and only if both sides did
--- the same work.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return luaperf.Comparison[]
local function compare_without_intervals(base, head)
  local is_same_work = not unpaired.workloads_differ(base, head)
  return compare_each_metric(base, head, function(metric)
    local before = base.summary[metric]
    local after = head.summary[metric]
    local certain = summary.is_constant(before) and summary.is_constant(after) and before.unit == after.unit
    return verdict.point(before.value, after.value, certain and is_same_work)
  end)
end

--- Returns each name once that some run lists as added, or as removed.
---@param all luaperf.Loaded[]
---@param field "added"|"removed"
---@return string[]
local function listed_names(all, field)
  local names = {}
  local seen = {}
  for _, loaded in ipairs(all) do
    for _, name in ipairs(loaded.run[field] or {}) do
      if type(name) == "string" and not seen[name] then
        seen[name] = true
        table.insert(names, name)
      end
    end
  end
  return names
end

--- Sets head against base in each case. A case keeps its stored comparisons unless it gained rows.
---@param all luaperf.Loaded[]
---@param entries luaperf.Entry[] The pooled entries.
---@param parts_by_key table<string, luaperf.Part[]>
---@return luaperf.PooledVersions
---@return luaperf.Warning[]
function M.pool(all, entries, parts_by_key)
  local indexes = {}
  for _, loaded in ipairs(all) do
    indexes[loaded] = index_comparisons(loaded.run)
  end

  local benchmarks = {}
  local comparisons = {}
  local new_warnings = {}
  for _, sides in ipairs(group_sides(entries)) do
    local base = sides.base
    local head = sides.head
    if base then
      table.insert(benchmarks, base)
    end
    if head then
      table.insert(benchmarks, head)
    end
    if base and head and not base.error and not head.error then
      local stored = stored_comparisons(base, head, parts_by_key, indexes)
      if stored then
        tables.append(comparisons, stored)
      elseif was_interleaved(parts_by_key[summary.key(base)]) then
        tables.append(comparisons, verdict.compare(base, head))
      else
        tables.append(comparisons, compare_without_intervals(base, head))
        table.insert(new_warnings, warnings.new("pooled_diffs"))
      end
    end
  end

  local pooled = {
    benchmarks = benchmarks,
    comparisons = comparisons,
    added = listed_names(all, "added"),
    removed = listed_names(all, "removed"),
  }
  return pooled, new_warnings
end

return M
