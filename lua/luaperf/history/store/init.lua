--- An archive of results by commit. It has a directory, called a cell, for each benchmark, target, runtime and
--- version. It runs in the tool.
---
--- Many machines may write at once, and object stores have no compare-and-swap. So each run is a file of its
--- own in the cell's runs/, which never changes, and the cell's result.json and meta are derived from those.
--- A writer derives them again until no new run has appeared after its write, so the last writer to finish
--- leaves them complete. A reader pools runs/ itself if meta is out of date.
local backends = require "luaperf.history.store.backends"
local cells_of = require "luaperf.history.store.cells"
local core = require "luaperf.core"
local filing = require "luaperf.results.filing"
local migration = require "luaperf.results.migration"
local sightings = require "luaperf.history.store.sightings"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- A writer derives a cell's files at most this many times. If runs still appear, their writers derive them.
local MAX_ROUNDS = 20

---@class luaperf.Store
---@field url string
---@field backend luaperf.StoreBackend
local Store = {}
Store.__index = Store

--- Returns the store at a URL or a path. Raises if that cannot be used. Nothing is read or written yet.
---@param url string
---@return luaperf.Store
function M.open(url)
  return setmetatable({ url = url, backend = backends.open(url) }, Store)
end

function Store:__close()
  self.backend.close()
end

--- Returns a local directory that has the files with the rows of the listed cells.
---@param backend luaperf.StoreBackend
---@param listing luaperf.Listing
---@return string
local function fetch_runs(backend, listing)
  local paths = {}
  for cell, files in pairs(listing) do
    tables.append(paths, cells_of.paths(cell, files))
  end
  return backend.fetch(paths)
end

--- Returns the runs of the newest workload in each of some cells. None is left out for a conflict.
---@param cells string[]
---@return table<string, luaperf.Loaded[]> runs_by_cell It lacks the cells that do not exist.
function Store:runs(cells)
  local listing = self.backend.list(cells)
  local root = fetch_runs(self.backend, listing)
  local runs_by_cell = {}
  for cell, files in pairs(listing) do
    runs_by_cell[cell] = cells_of.current_runs(root, cell, files)
  end
  return runs_by_cell
end

--- Another program leaves its rows only in result.json. This copies them to runs/ before that file is replaced.
---@param backend luaperf.StoreBackend
---@param listing luaperf.Listing
local function preserve_foreign_results(backend, listing)
  local foreign = {}
  for cell, files in pairs(listing) do
    if files.result and #files.runs == 0 then
      foreign[cell] = files
    end
  end
  local root = fetch_runs(backend, foreign)
  local preserved = {}
  for cell in pairs(foreign) do
    table.insert(preserved, cells_of.preserve_result(root, cell))
  end
  backend.put(preserved)
end

--- Writes the result.json and the meta of each listed cell, from the runs that the listing has.
---@param backend luaperf.StoreBackend
---@param listing luaperf.Listing
---@return luaperf.Warning[]
local function write_derived_files(backend, listing)
  local root = fetch_runs(backend, listing)
  local derived = {}
  local all_warnings = {}
  for _, cell in ipairs(text.keys(listing)) do
    local pools, cell_warnings = cells_of.pool(root, cell, listing[cell])
    tables.append(all_warnings, cell_warnings)
    if pools[1] then
      local entry = pools[1].benchmarks[1]
      local cell_meta = cells_of.meta_of(pools[1], listing[cell].runs)
      cell_meta.mixed = #pools > 1 or nil
      local result = { benchmark_name = entry.benchmark_name, results = entry.results }
      table.insert(derived, { cell .. "/meta", core.json(cell_meta, true) .. "\n" })
      table.insert(derived, { cell .. "/result.json", core.json(result, true) .. "\n" })
    end
  end
  backend.put(derived)
  return all_warnings
end

--- Brings the derived files of some cells up to date, even if other writers add runs meanwhile.
---@param backend luaperf.StoreBackend
---@param cells string[]
---@return luaperf.Warning[]
local function refresh(backend, cells)
  local all_warnings = {}
  local outdated = backend.list(cells)
  for _ = 1, MAX_ROUNDS do
    tables.append(all_warnings, write_derived_files(backend, outdated))
    local changed = {}
    for cell, files in pairs(backend.list(text.keys(outdated))) do
      if #files.runs ~= #outdated[cell].runs then
        changed[cell] = files
      end
    end
    outdated = changed
    if not next(outdated) then
      break
    end
  end
  return all_warnings
end

--- Stores each entry of a run that did not fail. Adding a run again changes nothing. Raises if it cannot write.
---@param run luaperf.Run Its meta must have been through filing.apply.
---@return luaperf.Warning[]
function Store:add(run)
  local _, entries_by_cell = tables.group(run.benchmarks, function(entry)
    return not entry.error and filing.cell(run.meta, entry) or nil
  end)
  local cells = text.keys(entries_by_cell)
  local listing = self.backend.list(cells)
  preserve_foreign_results(self.backend, listing)

  local new_files = {}
  for _, cell in ipairs(cells) do
    local exists = tables.set(listing[cell] and listing[cell].runs or {})
    for _, entry in ipairs(entries_by_cell[cell]) do
      local name, contents = cells_of.file_for(run.meta, entry)
      if not exists[name] then
        table.insert(new_files, { cell .. "/runs/" .. name, contents })
      end
    end
  end
  self.backend.put(new_files)

  return warnings.sorted_fields(refresh(self.backend, cells)).warning_codes or {}
end

--- Calls `visit` for each runtime of each cell that has a readable result, in no particular order.
---@param visit fun(address: luaperf.Address, cell_meta: luaperf.CellMeta, cell: string)
---@param listing? luaperf.Listing The cells to read; by default, all.
---@return string[] warnings
function Store:each(visit, listing)
  listing = listing or self.backend.list()
  local meta_paths = {}
  for cell, files in pairs(listing) do
    if files.meta then
      table.insert(meta_paths, cell .. "/meta")
    end
  end

  local metas_root = self.backend.fetch(meta_paths)
  local without_meta = {}
  -- An outdated meta is used only if its runs cannot be read.
  local older_metas = {}
  for cell, files in pairs(listing) do
    local cell_meta = cells_of.read_meta(metas_root, cell, files)
    if cell_meta and not migration.is_outdated(cell_meta) then
      visit(filing.address(cell), cell_meta, cell)
    else
      older_metas[cell] = cell_meta
      without_meta[cell] = files
    end
  end

  local runs_root = fetch_runs(self.backend, without_meta)
  local all_warnings = {}
  for cell, files in pairs(without_meta) do
    signals.check_interrupt()
    local pools, cell_warnings = cells_of.pool(runs_root, cell, files)
    tables.append(all_warnings, cell_warnings)
    for _, pooled in ipairs(pools) do
      visit(filing.address(cell), cells_of.meta_of(pooled, files.runs), cell)
    end
    if #pools == 0 and older_metas[cell] then
      visit(filing.address(cell), older_metas[cell], cell)
    end
  end
  return warnings.sorted_fields(all_warnings).warnings or {}
end

--- Adds what the repository here knows of the main branch. Raises if it cannot write.
---@param meta luaperf.Meta That of a run. It must have been through filing.apply.
function Store:add_sightings(meta)
  sightings.add(self.backend, meta)
end

--- Returns all that clones have known of the main branch.
---@return luaperf.Sighting[]
---@return string[] warnings
function Store:sightings()
  return sightings.read(self.backend)
end

return M
