--- Collects what a store holds, arranges it by commit, and ranks the shifts in it. It reads no file.
--- docs/reference/formats.md describes the result. It runs in the tool.
---
--- In this folder, a series is one metric of one benchmark, target and runtime over all versions, and a place is a
--- position in a list of versions, counted from 0.
local core = require "luaperf.core"
local format_version = require "luaperf.util.format_version"
local hardware = require "luaperf.results.hardware"
local history_series = require "luaperf.history.series"
local lineage = require "luaperf.history.lineage"
local runtimes = require "luaperf.results.runtimes"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- The fields of a run's meta that describe its commit.
local COMMIT_FIELDS = { "commit", "subject", "committed", "depth", "fork" }

--- Roughly the highest chance that anything is marked in a flat history, however many series it has.
local HISTORY_RISK = 0.02

--- Matches an address on the web that has no user, password, query or fragment.
local WEB_ADDRESS = "^https?://[A-Za-z0-9.:-]+/[A-Za-z0-9._~%%+/-]+$"

---@class luaperf.HistoryData
---@field format integer
---@field kind "history"
---@field commits luaperf.StoredVersion[] The line of the main branch, the oldest first.
---@field others luaperf.StoredVersion[] Other branches, try runs, and the commits that left the line.
---@field series luaperf.HistorySeries[]
---@field shifts luaperf.HistoryShift[] The largest first.
---@field creeps luaperf.HistoryShift[] The slow changes that no single commit explains, the largest first.
---@field workload_shifts luaperf.HistoryShift[] Those of both kinds that a change of workload may have caused.
---@field remote string? The repository's web address. A commit's page is REMOTE/commit/HASH.
---@field notes string[]? The store's warnings, which the caller adds.

--- What one cell has of one runtime.
---@class luaperf.AddedCell: luaperf.Identity
---@field version luaperf.StoredVersion
---@field result luaperf.StoredResult
---@field rank string Of two cells with the same case and version, the one that sorts last is shown.

---@class luaperf.History
---@field package versions table<string, luaperf.StoredVersion>
---@field package cells luaperf.AddedCell[]
---@field package remotes table<luaperf.StoredVersion, string>
local History = {}
History.__index = History

--- Returns an empty history.
---@return luaperf.History
function M.new()
  return setmetatable({ versions = {}, cells = {}, remotes = {} }, History)
end

--- Returns where a version is shown. A try run is an experiment, which belongs to no branch. A run of
--- uncommitted changes is shown as one, unless it has a label.
---@param address luaperf.Address
---@param meta luaperf.Meta
---@return "main"|"branch"|"try"
local function kind_of(address, meta)
  if address.try then
    return "try"
  elseif address.branch then
    return "branch"
  elseif meta.dirty and not meta.label then
    return "try"
  end
  return "main"
end

--- Returns the version that a cell belongs to, completed with what the cell's meta says of it.
---@param self luaperf.History
---@param address luaperf.Address
---@param meta luaperf.Meta
---@return luaperf.StoredVersion
local function record_version(self, address, meta)
  local kind = kind_of(address, meta)
  local key = ("sss"):pack(kind, address.branch or "", address.version)
  local version = self.versions[key]
  if not version then
    version = { kind = kind, branch = address.branch, version = meta.label or address.version }
    self.versions[key] = version
  end
  for _, field in ipairs(COMMIT_FIELDS) do
    version[field] = version[field] or meta[field]
  end
  version.parents = meta.parents or version.parents
  if meta.date and (not version.date or core.precedes(meta.date, version.date)) then
    version.date = meta.date
  end
  return version
end

--- Adds one cell of a store. The cells may come in any order.
---@param address luaperf.Address
---@param cell_meta luaperf.CellMeta
function History:add(address, cell_meta)
  local meta = cell_meta.run
  local version = record_version(self, address, meta)
  local digests = cell_meta.digests or {}
  local result = {
    workload = digests.workload,
    code = digests.code,
    summary = cell_meta.summary,
    better = cell_meta.better,
    machine = hardware.machine(meta),
    commit = not meta.dirty and meta.commit or nil,
    reference = cell_meta.reference,
    anchors = cell_meta.anchors or {},
  }
  -- Tools on two versions of Lua may file one runtime in two cells. The later run is then shown.
  local rank = (meta.date or "") .. (address.lua or "")
  local cell = tables.merge(summary.identity(cell_meta), { version = version, result = result, rank = rank })
  table.insert(self.cells, cell)
  -- Anyone who can write to the store chose this text, and a page makes a link of it.
  if type(meta.remote) == "string" and meta.remote:find(WEB_ADDRESS) then
    self.remotes[version] = meta.remote
  end
end

--- Returns a case for each benchmark, target and runtime.
---@param cells luaperf.AddedCell[]
---@return table<string, luaperf.StoredCase> cases By summary.key.
local function cases_of(cells)
  local identities = runtimes.identities(cells)
  local cases = {}
  local ranks = {}
  for _, cell in ipairs(cells) do
    local key = summary.key(identities[cell])
    cases[key] = cases[key] or tables.merge(identities[cell], { results = {} })
    local other = cases[key].results[cell.version]
    if not other or core.precedes(ranks[other], cell.rank) then
      cases[key].results[cell.version] = cell.result
      ranks[cell.result] = cell.rank
    end
  end
  return cases
end

--- Returns the chance of a false mark that each series is allowed.
---@param cases table<string, luaperf.StoredCase>
---@return number
local function risk_per_series(cases)
  local count = 0
  for _, case in pairs(cases) do
    count = count + history_series.count_noisy(case)
  end
  return HISTORY_RISK / math.max(count, 2)
end

---@param cases table<string, luaperf.StoredCase>
---@return luaperf.StoredCase[]
local function sorted_by_name(cases)
  local by_rank = {}
  for key, case in pairs(cases) do
    local rank = table.concat({ text.natural(case.benchmark_name), case.target, case.lua or "", key }, "\0")
    by_rank[rank] = case
  end
  return text.values(by_rank)
end

--- A halving is as large as a doubling, and a change of sign is the largest of all.
---@param shift luaperf.HistoryShift
---@return number
local function size_of(shift)
  return shift.ratio > 0 and math.abs(math.log(shift.ratio)) or math.huge
end

--- Returns the history of all the cells that were added. It can be called only once.
---@param sightings luaperf.Sighting[] The store's.
---@return luaperf.HistoryData
function History:finish(sightings)
  local commits, others = lineage.arrange(text.values(self.versions), sightings)
  local history = {
    format = format_version.CURRENT,
    kind = "history",
    commits = commits,
    others = others,
    series = {},
    shifts = {},
    creeps = {},
    workload_shifts = {},
  }
  local cases = cases_of(self.cells)
  local risk = risk_per_series(cases)
  for _, case in ipairs(sorted_by_name(cases)) do
    history_series.add(history, case, risk)
  end
  history.shifts = tables.ranked(history.shifts, size_of)
  history.creeps = tables.ranked(history.creeps, size_of)
  history.workload_shifts = tables.ranked(history.workload_shifts, size_of)
  -- The newest commit of the main branch that names a remote decides.
  for _, version in ipairs(tables.join(others, commits)) do
    history.remote = self.remotes[version] or history.remote
  end
  return history
end

return M
