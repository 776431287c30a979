--- Makes the files that hold a cell's runs, and reads and pools them.
---
--- Each run of a cell has one entry. To pool runs is to merge them into one.
local conflicts = require "luaperf.results.merge.conflicts"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local load = require "luaperf.results.load"
local merge = require "luaperf.results.merge"
local save = require "luaperf.results.save"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local MAX_BYTES = 1 << 30

--- Returns the file that keeps one entry of a run. The same run always gets the same name, so storing it
--- twice adds nothing.
---@param meta luaperf.Meta
---@param entry luaperf.Entry
---@return string name In runs/.
---@return string contents
function M.file_for(meta, entry)
  local run = { format = format_version.CURRENT, meta = meta, benchmarks = { entry }, comparisons = {} }
  local contents = save.run(run)
  local seen = {}
  for _, row in ipairs(tables.join(entry.results, entry.counts or {})) do
    seen[row.run] = true
  end
  local ids = text.keys(seen)
  -- The rows of a pooled entry come from several runs, so its file is named after its content.
  local stem = #ids == 1 and filing.segment(ids[1]) or core.digest(contents)
  return stem .. ".json", contents
end

--- Returns the file that preserves a result.json which another program wrote. The file is a run if the result
--- can be read, and a plain copy if it cannot.
---@param root string A local directory that has the result.json.
---@param cell string
---@return luaperf.StoreFile
function M.preserve_result(root, cell)
  local path = cell .. "/result.json"
  local bytes = errors.must(fs.read(root .. "/" .. path, MAX_BYTES))
  local is_readable, name, contents = pcall(function()
    local run = load.summarized(load.bytes(bytes, path))
    local entry = tables.merge(run.benchmarks[1], { target = filing.address(cell).target })
    return M.file_for(run.meta, entry)
  end)
  if is_readable then
    return { cell .. "/runs/" .. name, contents }
  end
  return { cell .. "/unreadable-" .. core.digest(bytes), bytes }
end

--- Returns the paths of the files that hold a cell's rows. Another program's store has only result.json.
---@param cell string
---@param files luaperf.CellFiles
---@return string[]
function M.paths(cell, files)
  if #files.runs == 0 then
    return { cell .. "/result.json" }
  end
  local paths = {}
  for i, name in ipairs(files.runs) do
    paths[i] = cell .. "/runs/" .. name
  end
  return text.sort(paths)
end

---@param root string
---@param path string
---@return luaperf.Loaded
local function load_file(root, path)
  return load.bytes(errors.must(fs.read(root .. "/" .. path, MAX_BYTES)), path)
end

--- Returns the runs of a cell that can be read, the oldest first, and a warning for each of the others.
---@param root string
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.Loaded[]
---@return luaperf.Warning[]
function M.read(root, cell, files)
  local readable = {}
  local problems = {}
  for _, path in ipairs(M.paths(cell, files)) do
    local succeeded, result = pcall(load_file, root, path)
    if not succeeded then
      table.insert(problems, warnings.new("unreadable_stored_run", { message = tostring(result) }))
    elseif #result.run.benchmarks ~= 1 or result.run.benchmarks[1].error then
      table.insert(problems, warnings.new("not_one_benchmark", { path = path }))
    else
      table.insert(readable, result)
    end
  end
  if #readable == 0 then
    return readable, problems
  end

  -- The runs must all have one name to be pooled into one entry. Another program's result.json does not
  -- name its target, so that is taken from the path.
  local all = merge.oldest_first(readable)
  local oldest = all[1].run.benchmarks[1]
  local target = #files.runs > 0 and oldest.target or filing.address(cell).target
  for _, loaded in ipairs(all) do
    local entry = loaded.run.benchmarks[1]
    entry.benchmark_name = oldest.benchmark_name
    entry.target = target
  end
  return all, problems
end

--- Separates the runs of the newest workload from the others. Whoever measures a version again with another
--- workload means that one. A run with no digest is taken to have the first workload that the cell knows of.
---@param all luaperf.Loaded[] The oldest first.
---@return luaperf.Loaded[] current
---@return luaperf.Loaded[] replaced
local function split_by_workload(all)
  local workloads = {}
  local first
  local newest
  for _, loaded in ipairs(all) do
    local digests = loaded.run.benchmarks[1].digests
    workloads[loaded] = digests and digests.workload
    first = first or workloads[loaded]
    newest = workloads[loaded] or newest
  end
  local current = {}
  local replaced = {}
  for _, loaded in ipairs(all) do
    table.insert((workloads[loaded] or first) == newest and current or replaced, loaded)
  end
  return current, replaced
end

--- Returns the runs that do not conflict with an earlier one, and a warning for each of the others.
---@param all luaperf.Loaded[] The oldest first.
---@return luaperf.Loaded[]
---@return luaperf.Warning[]
local function without_conflicts(all)
  if #conflicts.find(all) == 0 then
    return all, {}
  end
  local compatible = {}
  local problems = {}
  for _, loaded in ipairs(all) do
    local conflict = conflicts.find(tables.join(compatible, { loaded }))[1]
    if conflict then
      local values = { path = loaded.source, difference = conflict.description }
      table.insert(problems, warnings.new("stored_but_not_pooled", values))
    else
      table.insert(compatible, loaded)
    end
  end
  return compatible, problems
end

--- Pools a cell's runs. A run that cannot be read, that has an earlier workload, or that conflicts with the
--- earlier runs, stays in the store but is left out of the pool.
---@param root string A local directory that has the files of M.paths.
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.Run? pooled It has one entry. It is nil if no run can be read.
---@return luaperf.Warning[]
function M.pool(root, cell, files)
  local readable, read_problems = M.read(root, cell, files)
  if #readable == 0 then
    return nil, read_problems
  end
  local current, replaced = split_by_workload(readable)
  local compatible, pool_problems = without_conflicts(current)
  for _, loaded in ipairs(replaced) do
    local values = { path = loaded.source, difference = "its workload, which a later run has replaced" }
    table.insert(pool_problems, warnings.new("stored_but_not_pooled", values))
  end
  return merge.runs(compatible, true),
    tables.join(read_problems, pool_problems, conflicts.warnings(compatible))
end

return M
