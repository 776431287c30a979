--- An archive of results by commit.
---
--- Object stores have no compare-and-swap. So each run is a file of its own in runs/, which never changes,
--- and result.json and meta are derived from those. A writer derives them until it has seen no new run
--- after writing, so the last to finish leaves them complete. Readers go by runs/ if meta is behind.
local conflicts = require "luaperf.results.merge.conflicts"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.store.filing"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local json = require "luaperf.util.json"
local load = require "luaperf.results.load"
local merge = require "luaperf.results.merge"
local order = require "luaperf.results.merge.order"
local save = require "luaperf.results.save"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local MAX_ROUNDS = 20

--- The file `meta`.
---@class luaperf.Digest
---@field format integer
---@field benchmark_name string
---@field target string
---@field params table?
---@field better table<string, luaperf.Direction>?
---@field fail_over luaperf.Thresholds?
---@field machine string?
---@field producer string?
---@field commit string?
---@field units table<string, string>
---@field run luaperf.Meta
---@field runs string[] The files that it was derived from.
---@field summary table<string, luaperf.Estimate>

---@class luaperf.Store
---@field url string
---@field shelf luaperf.Shelf
local Store = {}
Store.__index = Store

function Store:__close()
  self.shelf.close()
end

--- Raises if the store cannot be written, as far as that can be told cheaply.
function Store:check_writable()
  self.shelf.check()
end

--- Returns the files of each of some cells, leaving out the cells that do not exist.
---@param cells? string[] By default, all the cells of the store.
---@return table<string, luaperf.CellFiles>
function Store:list(cells)
  return self.shelf.list(cells)
end

--- Raises if the URL cannot be used. Nothing is read or written yet.
---@param url string
---@return luaperf.Store
function M.open(url)
  local remote = require "luaperf.results.store.remote"
  local spelling = remote.spelling(url)
  local shelf = spelling and remote.open(spelling)
    or require("luaperf.results.store.directory").open(url:match("^file://(.+)") or url)
  return setmetatable({ url = url, shelf = shelf }, Store)
end

--- The files that hold a cell's rows. Another program's store has only the one.
---@param cell string
---@param files luaperf.CellFiles
---@return string[]
local function sources_of(cell, files)
  local paths = {}
  for i, name in ipairs(text.sort(files.runs)) do
    paths[i] = cell .. "/runs/" .. name
  end
  return paths[1] and paths or { cell .. "/result.json" }
end

--- Pools a cell's runs. One that cannot be read, or does not fit the earlier ones, stays but is left out.
---@param root string
---@param cell string
---@param files luaperf.CellFiles
---@param warnings string[]
---@return luaperf.Digest?
---@return luaperf.Entry?
local function derive(root, cell, files, warnings)
  local all, fitting = {}, {}
  for _, path in ipairs(sources_of(cell, files)) do
    local valid, loaded = pcall(function()
      return load.bytes(errors.must(fs.read(root .. "/" .. path, 1 << 30)), path)
    end)
    local entries = valid and loaded.run.benchmarks or {}
    all[#all + 1] = #entries == 1 and not entries[1].error and loaded or nil
    warnings[#warnings + 1] = all[#all] ~= loaded
        and (valid and path .. ": not the results of one benchmark" or tostring(loaded))
      or nil
  end
  local address = filing.address(cell)
  all = order.runs(all)
  for _, loaded in ipairs(all) do
    local entry = loaded.run.benchmarks[1]
    entry.benchmark_name = all[1].run.benchmarks[1].benchmark_name
    entry.target = files.runs[1] and all[1].run.benchmarks[1].target or address.target
  end
  local mixed = conflicts.find(all)[1]
  for _, loaded in ipairs(all) do
    local conflict = mixed and conflicts.find(tables.join(fitting, { loaded }))[1]
    fitting[#fitting + 1] = not conflict and loaded or nil
    warnings[#warnings + 1] = conflict
      and ("%s is kept, but not pooled: it differs in %s"):format(loaded.source, conflict.description)
  end
  if not fitting[1] then
    return nil
  end
  for _, warning in ipairs(conflicts.warnings(fitting)) do
    table.insert(warnings, require("luaperf.results.warnings").text(warning))
  end
  local run, units = merge.runs(fitting, true), {}
  local entry, meta = run.benchmarks[1], run.meta
  for metric, estimate in pairs(entry.summary) do
    units[metric] = estimate.unit
  end
  meta.warnings, meta.warning_codes, meta.interrupted = nil, nil, nil
  return {
    format = format_version.CURRENT,
    benchmark_name = entry.benchmark_name,
    target = entry.target,
    params = entry.params and json.object(entry.params),
    better = entry.better and json.object(entry.better),
    fail_over = entry.fail_over,
    machine = meta.cpu or meta.host or "unknown",
    producer = "luaperf" .. (meta.luaperf and " " .. meta.luaperf or ""),
    commit = meta.commit,
    units = json.object(units),
    run = json.object(meta),
    runs = files.runs,
    summary = json.object(entry.summary),
  },
    entry
end

---@param self luaperf.Store
---@param listing table<string, luaperf.CellFiles>
---@param cells string[]
---@return string root
local function fetch_sources(self, listing, cells)
  local paths = {}
  for _, cell in ipairs(cells) do
    local more = sources_of(cell, listing[cell])
    table.move(more, 1, #more, #paths + 1, paths)
  end
  return self.shelf.fetch(paths)
end

--- A run of one entry, as the file that keeps it.
---@param meta luaperf.Meta
---@param entry luaperf.Entry
---@return string name
---@return string bytes
local function run_file(meta, entry)
  local ids = {}
  for _, row in ipairs(tables.join(entry.results, entry.counts or {})) do
    ids[row.run] = true
  end
  ids = text.keys(ids)
  local bytes =
    save.run({ format = format_version.CURRENT, meta = meta, benchmarks = { entry }, comparisons = {} })
  return (#ids == 1 and filing.segment(ids[1]) or core.digest(bytes)) .. ".json", bytes
end

--- Rows that are only in a result.json become a run, before that is replaced. If it cannot be read, a copy is kept.
---@param self luaperf.Store
---@param listing table<string, luaperf.CellFiles>
local function adopt_strangers(self, listing)
  local cells, files = {}, {}
  for cell, found in pairs(listing) do
    cells[#cells + 1] = found.result and not found.runs[1] and cell or nil
  end
  local root = fetch_sources(self, listing, cells)
  for i, cell in ipairs(cells) do
    local bytes = errors.must(fs.read(root .. "/" .. cell .. "/result.json", 1 << 30))
    local valid, name, contents = pcall(function()
      local run = load.summarized(load.bytes(bytes, cell .. "/result.json"))
      run.benchmarks[1].target = filing.address(cell).target
      return run_file(run.meta, run.benchmarks[1])
    end)
    files[i] = valid and { cell .. "/runs/" .. name, contents }
      or { cell .. "/unreadable-" .. core.digest(bytes), bytes }
  end
  self.shelf.put(files)
end

---@param self luaperf.Store
---@param cells string[]
---@return string[] warnings
local function refresh(self, cells)
  local listing, warnings = self.shelf.list(cells), {}
  for _ = 1, MAX_ROUNDS do
    cells = text.keys(listing)
    local root, files = fetch_sources(self, listing, cells), {}
    for _, cell in ipairs(cells) do
      local digest, entry = derive(root, cell, listing[cell], warnings)
      if digest and entry then
        local result = { benchmark_name = entry.benchmark_name, results = entry.results }
        files[#files + 1] = { cell .. "/meta", core.json(digest, true) .. "\n" }
        files[#files + 1] = { cell .. "/result.json", core.json(result, true) .. "\n" }
      end
    end
    self.shelf.put(files)
    local before = listing
    listing = self.shelf.list(cells)
    for cell, found in pairs(listing) do
      listing[cell] = #found.runs ~= #before[cell].runs and found or nil
    end
    if not next(listing) then
      break
    end
  end
  return text.keys(tables.set(warnings))
end

--- Adds all of a run but its failures. Adding it again changes nothing. Raises if it cannot.
---@param run luaperf.Run With a meta that filing.apply has seen.
---@param only_new? boolean Leave out what has a result already.
---@return string[] warnings
function Store:add(run, only_new)
  local cells, entries, files = {}, {}, {}
  for _, entry in ipairs(run.benchmarks) do
    local cell = filing.cell(run.meta, entry.benchmark_name, entry.target)
    cells[#cells + 1], entries[cell] = not entry.error and cell or nil, entry
  end
  local listing = self.shelf.list(cells)
  adopt_strangers(self, listing)
  for _, cell in ipairs(cells) do
    local name, bytes = run_file(run.meta, entries[cell])
    local found = listing[cell] or { runs = {} }
    if not (only_new and found.result or tables.set(found.runs)[name]) then
      files[#files + 1] = { cell .. "/runs/" .. name, bytes }
    end
  end
  self.shelf.put(files)
  return refresh(self, cells)
end

--- A cell's meta, if that is sound and up to date.
---@param root string
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.Digest?
local function stored_digest(root, cell, files)
  local valid, digest = pcall(json.decode, files.meta and fs.read(root .. "/" .. cell .. "/meta") or "")
  if not (valid and type(digest) == "table" and type(digest.format) == "number") then
    return nil
  end
  local known, message = pcall(format_version.check, digest.format)
  errors.must(known or nil, message and ("%s/meta: %s"):format(cell, message))
  valid = type(digest.runs) == "table" and #digest.runs == #files.runs and type(digest.summary) == "table"
  for _, estimate in pairs(valid and digest.summary or {}) do
    valid = valid and load.is_estimate(estimate)
  end
  valid = valid
    and type(digest.benchmark_name) == "string"
    and type(digest.target) == "string"
    and not digest.summary[1]
    and (digest.better == nil or type(digest.better) == "table")
  return valid and pcall(load.vet_meta, digest.run, "run") and digest or nil
end

--- Calls `visit` for each cell, in no order.
---@param visit fun(address: luaperf.Address, digest: luaperf.Digest)
---@return string[] warnings
function Store:each(visit)
  local listing, metas, behind, warnings = self.shelf.list(), {}, {}, {}
  for cell, files in pairs(listing) do
    metas[#metas + 1] = files.meta and cell .. "/meta" or nil
  end
  local root = self.shelf.fetch(metas)
  for cell, files in pairs(listing) do
    local digest = stored_digest(root, cell, files)
    behind[#behind + 1] = not digest and cell or nil
    if digest then
      visit(filing.address(cell), digest)
    end
  end
  root = fetch_sources(self, listing, behind)
  for _, cell in ipairs(behind) do
    signals.check_interrupt()
    local digest = derive(root, cell, listing[cell], warnings)
    if digest then
      visit(filing.address(cell), digest)
    end
  end
  return text.sort(warnings)
end

return M
