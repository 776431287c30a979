--- Puts runs, and the entries of a pooled run, in an order that does not depend on how the files were given.
---
--- init.lua defines a run, an entry, a key and a part.
local core = require "luaperf.core"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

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
function M.runs(all)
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

--- Returns the target that each benchmark's other targets are compared with, where a run names one.
---@param all luaperf.Loaded[]
---@return table<string, string>
local function baselines_of(all)
  local baselines = {}
  for _, loaded in ipairs(all) do
    for _, item in ipairs(tables.join(loaded.run.benchmarks, loaded.run.comparisons)) do
      baselines[item.benchmark_name] = baselines[item.benchmark_name] or item.baseline
    end
  end
  return baselines
end

---@param all luaperf.Loaded[]
---@param parts_by_key table<string, luaperf.Part[]>
---@return string[]
local function keys_by_name(all, parts_by_key)
  local baselines = baselines_of(all)
  local keys_by_rank = {}
  for key, parts in pairs(parts_by_key) do
    local entry = parts[1].entry
    local is_baseline = entry.target == baselines[entry.benchmark_name]
    -- The baseline's empty rank sorts before those of the other targets.
    local target_rank = is_baseline and "" or "." .. entry.target
    local rank = { text.natural(entry.benchmark_name), target_rank, entry.side or "", key }
    keys_by_rank[table.concat(rank, "\0")] = key
  end
  local keys = {}
  for i, rank in ipairs(text.keys(keys_by_rank)) do
    keys[i] = keys_by_rank[rank]
  end
  return keys
end

--- Returns the summary.key of each entry. If the first run has them all, they keep its order. Otherwise
--- they are sorted by name, with a benchmark's baseline before its other targets.
---@param all luaperf.Loaded[] As M.runs returns them.
---@param parts_by_key table<string, luaperf.Part[]>
---@return string[]
function M.entries(all, parts_by_key)
  local first_entries = all[1].run.benchmarks
  if #first_entries < #text.keys(parts_by_key) then
    return keys_by_name(all, parts_by_key)
  end
  local keys = {}
  for i, entry in ipairs(first_entries) do
    keys[i] = summary.key(entry)
  end
  return keys
end

return M
