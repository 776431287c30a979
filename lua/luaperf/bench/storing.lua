--- What a run needs of a store: which of its cases are still missing there, and adding its results
--- in such a way that they are never lost.
---
--- A store keeps results by commit. A cell is its place for one benchmark, target and version. A target is
--- one implementation of a benchmark, and a phase is a part of a call that has its own result.
local bench = require "luaperf.bench"
local branches = require "luaperf.bench.versions.branches"
local core = require "luaperf.core"
local filing = require "luaperf.results.store.filing"
local settings_of = require "luaperf.bench.suite.settings"
local signals = require "luaperf.util.signals"
local spec = require "luaperf.worker.spec"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

--- Returns the names of the events that this machine cannot count for this user.
---@param settings luaperf.Settings
---@return table<string, true>
local function uncountable_events(settings)
  local _ <close>, tried = bench.hold_events(settings)
  local names = {}
  for _, event in ipairs(tried.events) do
    names[event.name] = event.missing and true
  end
  return names
end

--- Returns the request of a run, which a store keeps in the run's meta. It is a digest of all that decides which
--- figures a run can give. So a figure that a stored run tried and failed to give is not worth another run with
--- the same request.
---@param options luaperf.RunOptions
---@param anchoring luaperf.Anchoring?
---@return string
function M.request(options, anchoring)
  local given = settings_of.given({}, options)
  return core.digest(core.json({
    time = given.time,
    processes = given.processes,
    samples = given.samples,
    events = given.events,
    percentiles = given.percentiles,
    gc = given.gc,
    backend = options.backend,
    profile = options.profile,
    anchor = anchoring and (anchoring.is_default or anchoring.commit),
    uncountable = uncountable_events(settings_of.resolve({}, options)),
  }))
end

--- Returns the cells in which one target of a case is filed: one for each phase.
---@param meta luaperf.Meta
---@param case luaperf.Case
---@param target string
---@return string[]
local function cells_of(meta, case, target)
  local cells = {}
  for i, name in ipairs(spec.names(case, target)) do
    cells[i] = filing.cell(meta, name, target)
  end
  return cells
end

--- Returns whether a store's listing shows a result in each of the cells.
---@param listing luaperf.Listing
---@param cells string[]
---@return boolean
local function has_all_results(listing, cells)
  for _, cell in ipairs(cells) do
    if not (listing[cell] and listing[cell].result) then
      return false
    end
  end
  return true
end

--- Returns the cases without the targets of which the store has every phase.
---@param store luaperf.Store
---@param meta luaperf.Meta Says which version is meant.
---@param cases luaperf.Case[]
---@return luaperf.Case[] missing
---@return integer skipped How many targets were left out.
function M.missing_cases(store, meta, cases)
  local all_cells = {}
  for _, case in ipairs(cases) do
    for _, target in ipairs(case.targets) do
      tables.append(all_cells, cells_of(meta, case, target))
    end
  end
  local listing = store:list(all_cells)

  local missing = {}
  local skipped = 0
  for _, case in ipairs(cases) do
    local targets = {}
    for _, target in ipairs(case.targets) do
      if has_all_results(listing, cells_of(meta, case, target)) then
        skipped = skipped + 1
      else
        table.insert(targets, target)
      end
    end
    if #targets > 0 then
      table.insert(missing, tables.merge(case, { targets = targets }))
    end
  end
  return missing, skipped
end

--- Writes a run that a store did not take to a file, and returns the advice on how to send it later.
---@param run luaperf.Run
---@param url string
---@return string
local function keep_unsent(run, url)
  local bytes = require("luaperf.results.save").run(run)
  for _, directory in ipairs({ ".", os.getenv("TMPDIR") or "/tmp" }) do
    local path = ("%s/luaperf-unsent-%s.json"):format(directory, core.digest(bytes):sub(1, 8))
    if core.replace_file(path, bytes) then
      local advice = "They are kept in %s. Send them with:\n  luaperf merge %s --store %s"
      return advice:format(path, subprocess.quoted(path), subprocess.quoted(url))
    end
  end
  return "Nor could they be kept in a file here."
end

--- Adds a run to a store, even after a first Ctrl-C. If that fails, the run is kept in a file.
---@param store luaperf.Store
---@param run luaperf.Run
---@return luaperf.Warning[]? warnings Nil if it failed.
---@return string? message What failed, and how to send the run later.
function M.add(store, run)
  local stored, result = signals.despite_signal(function()
    branches.record(store, run.meta)
    local _, warnings = store:add(run)
    return warnings
  end)
  if stored then
    return result
  end
  return nil,
    ("cannot store the results in %s: %s\n%s"):format(store.url, result, keep_unsent(run, store.url))
end

return M
