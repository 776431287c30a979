--- Pools the results of `compare` and `diff`, in which each case has an entry for base and one for head. `compare`
--- measures the two in turns, and `diff` sets two stored runs side by side. It runs in the tool.
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local unpaired = require "luaperf.results.unpaired"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Returns the stored comparisons of one case, with the directions that its pooled entries have.
---@param comparisons luaperf.Comparison[]
---@param base luaperf.Entry
---@param head luaperf.Entry
---@return luaperf.Comparison[]
local function restated(comparisons, base, head)
  local judgements = {}
  for _, stored in ipairs(comparisons) do
    local name = verdict.name(stored.low, stored.high)
    judgements[stored.metric] =
      { ratio = stored.ratio, low = stored.low, high = stored.high, drift = stored.drift, verdict = name }
  end
  return verdict.compare(base, head, function(_, _, metric)
    return judgements[metric]
  end)
end

--- Returns the files in which an entry has all the rows that it has after pooling.
---@param pooled luaperf.Entry
---@param parts luaperf.Part[]
---@return luaperf.Loaded[]
local function files_with_all_rows(pooled, parts)
  local files = {}
  for _, part in ipairs(parts) do
    local entry = part.entry
    if not entry.error and #entry.results == #pooled.results and #(entry.counts or {}) == #pooled.counts then
      table.insert(files, part.loaded)
    end
  end
  return files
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

--- Judges sides that come from several diffs. An interval would have to allow for the machine of each run, which a
--- diff does not keep for its base. So only counts that never varied get a verdict, and only if both sides did the
--- same work.
---@type luaperf.Method
local function without_interval(base, head, metric)
  local before = base.summary[metric]
  local after = head.summary[metric]
  local is_certain = summary.is_constant(before) and summary.is_constant(after) and before.unit == after.unit
  return verdict.point(before.value, after.value, is_certain and not unpaired.workloads_differ(base, head))
end

--- Sets head against base in each case. A case keeps its stored comparisons unless it gained rows.
---@param all luaperf.Loaded[]
---@param entries luaperf.Entry[] The pooled entries.
---@param parts table<luaperf.Entry, luaperf.Part[]> Those of each of them.
---@return luaperf.Entry[] entries Each base comes just before its head.
---@return luaperf.Comparison[]
---@return luaperf.Warning[]
function M.pool(all, entries, parts)
  local stored_by_file = {}
  for _, loaded in ipairs(all) do
    local _, by_case = tables.group(loaded.run.comparisons, summary.case_key)
    stored_by_file[loaded] = by_case
  end

  local benchmarks = {}
  local comparisons = {}
  local new_warnings = {}
  ---@type luaperf.Entry[][]
  local cases = tables.group(entries, summary.pair_key)
  for _, sides in ipairs(cases) do
    -- A case that was added has no base.
    table.sort(sides, function(a, b)
      return a.side == "base" and b.side == "head"
    end)
    tables.append(benchmarks, sides)
    local base = sides[1]
    local head = sides[2]
    if head and not base.error and not head.error then
      local has_whole_base = tables.set(files_with_all_rows(base, parts[base]))
      local stored
      for _, loaded in ipairs(files_with_all_rows(head, parts[head])) do
        stored = stored or (has_whole_base[loaded] and stored_by_file[loaded][summary.case_key(head)])
      end
      if stored then
        tables.append(comparisons, restated(stored, base, head))
      elseif was_interleaved(parts[base]) then
        tables.append(comparisons, verdict.compare(base, head))
      else
        tables.append(comparisons, verdict.compare(base, head, without_interval))
        table.insert(new_warnings, warnings.new("pooled_diffs"))
      end
    end
  end
  return benchmarks, comparisons, new_warnings
end

return M
