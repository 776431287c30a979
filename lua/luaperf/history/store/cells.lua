--- Makes and reads the files of one cell of a store: its runs, which have one entry each, and the `meta` that is pooled
--- from them. It runs in the tool.
local anchors = require "luaperf.results.anchors"
local check = require "luaperf.agent.check"
local conflicts = require "luaperf.results.merge.conflicts"
local core = require "luaperf.core"
local drift = require "luaperf.results.drift"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local hardware = require "luaperf.results.hardware"
local json = require "luaperf.util.json"
local load = require "luaperf.results.load"
local merge = require "luaperf.results.merge"
local save = require "luaperf.results.save"
local schema = require "luaperf.results.schema"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Returns the file that keeps one entry of a run. The same run always gets the same name, so storing it
--- twice adds nothing.
---@param meta luaperf.Meta
---@param entry luaperf.Entry
---@return string name In runs/.
---@return string contents
function M.file_for(meta, entry)
  local run = { format = format_version.CURRENT, meta = meta, benchmarks = { entry }, comparisons = {} }
  local contents = save.run(run)
  local ids = summary.run_ids(tables.join(entry.results, entry.counts or {}))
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
  local bytes = errors.must(fs.read(root .. "/" .. path, load.MAX_BYTES))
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

--- Returns the runs of a cell that can be read, the oldest first, and a warning for each of the others.
--- There is a list for each runtime. Tools on two versions of Lua file their own in the same cell.
---@param root string
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.Loaded[][]
---@return luaperf.Warning[]
local function read_runs(root, cell, files)
  local readable = {}
  local problems = {}
  for _, path in ipairs(M.paths(cell, files)) do
    local succeeded, result = pcall(function()
      return load.bytes(errors.must(fs.read(root .. "/" .. path, load.MAX_BYTES)), path)
    end)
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
  -- name its target, so that is taken from the path. Nor does it name a runtime.
  local all = merge.oldest_first(readable)
  local oldest = all[1].run.benchmarks[1]
  local address = filing.address(cell)
  local target = #files.runs > 0 and oldest.target or address.target
  local first_runtime = address.lua
  for _, loaded in ipairs(all) do
    first_runtime = first_runtime or loaded.run.benchmarks[1].lua
  end
  for _, loaded in ipairs(all) do
    local entry = loaded.run.benchmarks[1]
    entry.benchmark_name = oldest.benchmark_name
    entry.target = target
    entry.lua = entry.lua or first_runtime
  end
  local by_runtime = tables.group(all, function(loaded)
    return loaded.run.benchmarks[1].lua or ""
  end)
  return by_runtime, problems
end

--- Returns the runs that have the newest workload. Whoever measures a version again with another workload means that
--- one. A run with no digest is taken to have the first workload that the runs know of.
---@param all luaperf.Loaded[] The oldest first.
---@return luaperf.Loaded[]
---@return luaperf.Warning[] warnings One for each of the other runs.
local function with_newest_workload(all)
  local problems = {}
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
  for _, loaded in ipairs(all) do
    if (workloads[loaded] or first) == newest then
      table.insert(current, loaded)
    else
      local values = { path = loaded.source, difference = "its workload, which a later run has replaced" }
      table.insert(problems, warnings.new("stored_but_not_pooled", values))
    end
  end
  return current, problems
end

--- Returns the runs of a cell that can be read and have the newest workload of their runtime.
---@param root string A local directory that has the files of M.paths.
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.Loaded[]
function M.current_runs(root, cell, files)
  local current = {}
  for _, runs in ipairs((read_runs(root, cell, files))) do
    tables.append(current, (with_newest_workload(runs)))
  end
  return current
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

--- Pools a cell's runs of each runtime. A run that cannot be read, that has an earlier workload, or that conflicts
--- with the earlier runs, stays in the store but is left out of the pool.
---@param root string A local directory that has the files of M.paths.
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.Run[] pools Each has one entry. The runtime of the oldest run comes first.
---@return luaperf.Warning[]
function M.pool(root, cell, files)
  local by_runtime, problems = read_runs(root, cell, files)
  local pools = {}
  for i, runs in ipairs(by_runtime) do
    local current, replaced = with_newest_workload(runs)
    local compatible, conflicting = without_conflicts(current)
    pools[i] = merge.runs(compatible, true)
    problems = tables.join(problems, replaced, conflicting, conflicts.warnings(compatible))
  end
  return pools, problems
end

--- A cell's file `meta`. It has the pooled figures without the rows, so that a history need not read every row.
--- A run's own `meta` says when and where that was measured, and is the field `run` here.
---@class luaperf.CellMeta: luaperf.Identity
---@field format integer
---@field mixed boolean? The cell also has runs of another runtime, which this file leaves out.
---@field params table?
---@field better table<string, luaperf.Direction>?
---@field fail_over luaperf.Thresholds?
---@field digests { workload: string?, code: string? }? Those of the pooled runs.
---@field machine string?
---@field producer string?
---@field commit string?
---@field units table<string, string>
---@field run luaperf.Meta What the runs' metas have in common.
---@field runs string[] The names of the files in runs/ when it was made.
---@field summary table<string, luaperf.Estimate>
---@field anchors luaperf.Anchor[]? Those of all the runs.
---@field reference number? The mean time of the reference, in ns.

--- Returns whether a value can be the reference's time in ns.
---@param value any
---@return boolean
local function is_reference(value)
  return type(value) == "number" and value >= 1e-3 and value <= 1e12
end

--- Returns the `meta` of a cell, ready to be written as JSON.
---@param pooled luaperf.Run The cell's runs of one runtime, pooled. It has one entry.
---@param run_names string[]
---@return luaperf.CellMeta
function M.meta_of(pooled, run_names)
  local entry = pooled.benchmarks[1]
  local units = {}
  for metric, estimate in pairs(entry.summary) do
    units[metric] = estimate.unit
  end
  local meta = tables.merge(pooled.meta)
  meta.warnings = nil
  meta.warning_codes = nil
  meta.interrupted = nil
  local reference_ns = drift.reference_time(entry)
  return save.with_objects(tables.merge(summary.identity(entry), {
    format = format_version.CURRENT,
    params = entry.params,
    better = entry.better,
    fail_over = entry.fail_over,
    digests = entry.digests,
    machine = hardware.machine(meta) or "unknown",
    producer = meta.luaperf and "luaperf " .. meta.luaperf or "luaperf",
    commit = meta.commit,
    units = json.object(units),
    run = meta,
    runs = text.sort(tables.join(run_names)),
    summary = entry.summary,
    anchors = entry.anchors or {},
    reference = is_reference(reference_ns) and reference_ns or nil,
  }))
end

--- The fields of a `meta` that a history reads, but for those of its `run`.
local META = check.object(
  tables.merge(schema.IDENTITY, {
    better = schema.DIRECTIONS,
    digests = check.object({ workload = check.STRING, code = check.STRING }),
    runs = check.LIST,
    summary = check.map_of({ "an estimate", schema.is_estimate }),
    reference = { "a time in ns", is_reference },
    anchors = anchors.RULE,
  }),
  "benchmark_name",
  "target",
  "runs",
  "summary"
)

--- Reads a cell's `meta`. Raises if a later luaperf wrote it in a format that this one does not know.
---@param root string A local directory that has the cell's meta.
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.CellMeta? cell_meta Nil if it is absent, damaged, another program's, or lacks a run.
function M.read_meta(root, cell, files)
  local bytes = files.meta and fs.read(root .. "/" .. cell .. "/meta")
  if not bytes then
    return nil
  end
  local is_json, cell_meta = pcall(json.decode, bytes)
  if not is_json or type(cell_meta) ~= "table" or type(cell_meta.format) ~= "number" then
    return nil
  end
  local is_known, message = pcall(format_version.check, cell_meta.format)
  if not is_known then
    errors.fail("%s/meta: %s", cell, message)
  end
  local is_valid = pcall(check.value, cell_meta, META, "meta")
    and pcall(schema.check_meta, cell_meta.run, "run")
  -- Runs are only ever added, so their number tells whether the file has seen them all.
  if not is_valid or #cell_meta.runs ~= #files.runs or cell_meta.mixed then
    return nil
  end
  cell_meta.lua = cell_meta.lua or cell_meta.run.lua
  return cell_meta
end

return M
