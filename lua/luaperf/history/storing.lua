--- What a run needs of a store: which of its cases are still missing there, and adding its results in such a way that
--- they are never lost. It runs in the tool.
local anchors = require "luaperf.results.anchors"
local cases_of = require "luaperf.suite.cases"
local core = require "luaperf.core"
local filing = require "luaperf.results.filing"
local measure_cases = require "luaperf.measure.cases"
local metrics = require "luaperf.results.metrics"
local settings_of = require "luaperf.suite.settings"
local signals = require "luaperf.util.signals"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Returns the events that this machine cannot count for this user.
---@param settings luaperf.Settings
---@return table<string, string> reasons By the event's name.
function M.uncountable_events(settings)
  local _ <close>, tried = measure_cases.hold_events(settings)
  local reasons = {}
  for _, event in ipairs(tried.events) do
    reasons[event.name] = event.missing
  end
  return reasons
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
    uncountable = text.keys(M.uncountable_events(settings_of.resolve({}, options))),
  }))
end

--- Returns the cells in which one target of a case is filed: one for each phase.
---@param meta luaperf.Meta
---@param case luaperf.Case
---@param target string
---@return string[]
local function cells_of(meta, case, target)
  local cells = {}
  for i, identity in ipairs(cases_of.identities(case, target)) do
    cells[i] = filing.cell(meta, identity)
  end
  return cells
end

--- What a run would measure of one target of a case.
---@class luaperf.Wanted
---@field request string
---@field lua string
---@field settings luaperf.Settings
---@field is_command boolean
---@field gc luaperf.CollectorMode?
---@field profile luaperf.ProfileMode?
---@field anchoring luaperf.Anchoring?

--- What the stored runs of one cell have.
---@class luaperf.Stock
---@field figures table<string, true> The metrics that have a figure.
---@field tried table<string, true> The metrics for which a run gave a reason in place of a figure.
---@field profiles table<string, true> By mode.
---@field anchors table<string, true> The commits to which the time has a ratio.
---@field has_request boolean Some run had the wanted request.

--- Returns what a cell's runs have, or nil if none of them has the wanted runtime and mode of the collector.
---@param runs luaperf.Loaded[]
---@param wanted luaperf.Wanted
---@return luaperf.Stock?
local function stock_of(runs, wanted)
  local stock
  for _, loaded in ipairs(runs) do
    local entry = loaded.run.benchmarks[1]
    local has_request = loaded.run.meta.request == wanted.request
    local gc = entry.gc or loaded.run.meta.gc
    local has_runtime = not entry.lua or entry.lua == wanted.lua
    if has_runtime and (not wanted.gc or not gc or gc == wanted.gc or has_request) then
      stock = stock or { figures = {}, tried = {}, profiles = {}, anchors = {}, has_request = false }
      stock.has_request = stock.has_request or has_request
      for metric in pairs(loaded.units[entry]) do
        stock.figures[metric] = true
      end
      for metric in pairs(entry.missing or {}) do
        stock.tried[metric] = true
      end
      if entry.profile then
        stock.profiles[entry.profile.mode] = true
      end
      stock.anchors = tables.merge(stock.anchors, anchors.of_time(entry))
    end
  end
  return stock
end

--- Returns whether a metric that the user asked for has no figure, and another run may give one.
---@param stock luaperf.Stock
---@param metric string
---@return boolean
local function lacks_metric(stock, metric)
  return not stock.figures[metric] and not (stock.tried[metric] and stock.has_request)
end

---@param stock luaperf.Stock
---@param wanted luaperf.Wanted
---@return boolean
local function lacks_event(stock, wanted)
  local settings = wanted.settings
  local uncountable
  for _, event in ipairs(settings.events) do
    -- An event with a `source` is counted by the Lua VM, which a command does not have.
    local applies = not (wanted.is_command and event.source)
    -- Many cases never have a figure for some default event, so one try is enough for those.
    local is_settled = not settings.events_named and stock.tried[event.name]
    if applies and not is_settled and lacks_metric(stock, event.name) then
      uncountable = uncountable or M.uncountable_events(settings)
      if not uncountable[event.name] then
        return true
      end
    end
  end
  return false
end

--- Returns whether a run would add an event, a percentile, a profile or a ratio to an anchor.
---@param stock luaperf.Stock
---@param wanted luaperf.Wanted
---@return boolean
local function lacks_anything(stock, wanted)
  for _, metric in ipairs(wanted.settings.percentiles and metrics.PERCENTILES or {}) do
    if lacks_metric(stock, metric) then
      return true
    end
  end
  if lacks_event(stock, wanted) then
    return true
  elseif stock.has_request then
    return false
  elseif wanted.profile and not wanted.is_command and not stock.profiles[wanted.profile] then
    return true
  end
  local anchoring = wanted.anchoring
  if anchoring and anchoring.is_default then
    return next(stock.anchors) == nil
  end
  return anchoring ~= nil and not stock.anchors[anchoring.commit]
end

--- Returns whether a run would add nothing to any of some cells.
---@param runs_by_cell table<string, luaperf.Loaded[]>
---@param cells string[]
---@param wanted luaperf.Wanted
---@return boolean
local function is_all_there(runs_by_cell, cells, wanted)
  for _, cell in ipairs(cells) do
    local stock = stock_of(runs_by_cell[cell] or {}, wanted)
    if not stock or lacks_anything(stock, wanted) then
      return false
    end
  end
  return true
end

--- Returns the cases without the targets of which the store has all that a run would measure: every phase,
--- with its events, percentiles, profile and anchor.
---@param store luaperf.Store
---@param meta luaperf.Meta Says which version is meant, and has the run's request.
---@param cases luaperf.Case[]
---@param options luaperf.RunOptions
---@param anchoring luaperf.Anchoring?
---@return luaperf.Case[] missing
---@return integer skipped How many targets were left out.
function M.missing_cases(store, meta, cases, options, anchoring)
  local all_cells = {}
  for _, case in ipairs(cases) do
    for _, target in ipairs(case.targets) do
      tables.append(all_cells, cells_of(meta, case, target))
    end
  end
  local runs_by_cell = store:runs(all_cells)
  local all_settings = measure_cases.resolve_settings(cases, options)

  local missing = {}
  local skipped = 0
  for i, case in ipairs(cases) do
    local targets = {}
    for _, contender in ipairs(measure_cases.rivals(case)) do
      local target = contender.target
      ---@type luaperf.Wanted
      local wanted = {
        request = assert(meta.request),
        lua = case.runtimes[target].name,
        settings = all_settings[i],
        is_command = case.commands[target] == true,
        gc = settings_of.collector_mode(all_settings[i], contender),
        profile = options.profile == true and "cpu" or options.profile --[[@as luaperf.ProfileMode?]],
        anchoring = anchoring,
      }
      if is_all_there(runs_by_cell, cells_of(meta, case, target), wanted) then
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
    store:add_sightings(run.meta)
    return store:add(run)
  end)
  if stored then
    return result
  end
  return nil,
    ("cannot store the results in %s: %s\n%s"):format(store.url, result, keep_unsent(run, store.url))
end

return M
