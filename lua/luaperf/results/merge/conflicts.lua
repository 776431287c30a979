--- Finds the reasons why some runs should not be pooled, such as another commit or another unit. It runs in the tool.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local hardware = require "luaperf.results.hardware"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local MAX_CONFLICTS_SHOWN = 5

---@alias luaperf.ConflictKind
---| "commit"|"base"|"cpu"|"core_kind"|"host"|"gc"|"params"|"unit"|"workload"|"code"

--- Something that must be the same in all runs, and is not.
---@class luaperf.Conflict
---@field kind luaperf.ConflictKind
---@field description string Such as "commit (abc in a.json, def in b.json)".

--- The values that one property has in the runs.
---@class luaperf.PropertyValues
---@field kind luaperf.ConflictKind
---@field files table<string, string> For each value, the first file by name that has it.

--- Returns the commit that a run measured, with a mark for any uncommitted changes.
---@param meta luaperf.Meta
---@return string?
local function commit_of(meta)
  if meta.commit and meta.dirty then
    return meta.commit .. " with changes " .. (meta.changes or "")
  end
  return meta.commit
end

--- Returns what a message calls an entry. The two sides of a comparison have different code, so each has a name.
---@param entry luaperf.Entry
---@return string
local function name_of(entry)
  if entry.side then
    return ("%s on %s"):format(summary.label(entry), entry.side)
  end
  return summary.label(entry)
end

--- Returns whether every run that names its host also names its CPU, and that CPU is the same. The hosts'
--- names may then differ: a CI service gives each job a host with a new name.
---@param all luaperf.Loaded[]
---@return boolean
local function hosts_have_one_cpu(all)
  local cpu
  for _, loaded in ipairs(all) do
    local meta = loaded.run.meta
    if meta.host then
      cpu = cpu or meta.cpu
      if not meta.cpu or meta.cpu ~= cpu then
        return false
      end
    end
  end
  return true
end

--- Returns the values of every property that must agree, by the words that name it in a message.
--- A run that does not state a property agrees with any other.
---@param all luaperf.Loaded[]
---@return table<string, luaperf.PropertyValues>
local function properties_of(all)
  local properties = {}
  local hosts_may_differ = hosts_have_one_cpu(all)
  for _, loaded in ipairs(all) do
    local function record(kind, name, value)
      if not value then
        return
      end
      properties[name] = properties[name] or { kind = kind, files = {} }
      local files = properties[name].files
      if not files[value] or core.precedes(loaded.source, files[value]) then
        files[value] = loaded.source
      end
    end

    local meta = loaded.run.meta
    record("commit", "commit", commit_of(meta))
    record("base", "base", meta.base and (meta.base.commit or meta.base.label))
    record("cpu", "machine", meta.cpu)
    record("core_kind", "kind of core", hardware.core_kind(meta))
    if not hosts_may_differ then
      record("host", "host", meta.host)
    end
    for _, entry in ipairs(loaded.run.benchmarks) do
      local label = summary.label(entry)
      if not entry.error then
        local digests = entry.digests or {}
        record("workload", "the workload of " .. name_of(entry), digests.workload)
        record("code", "the code of " .. name_of(entry), digests.code)
        record("gc", "the collector's mode of " .. name_of(entry), entry.gc or meta.gc)
      end
      if entry.params and next(entry.params) then
        record("params", "the parameters of " .. label, core.json(entry.params))
      end
      for metric, unit in pairs(loaded.units[entry]) do
        record("unit", ("the unit of %s of %s"):format(metric, label), unit)
      end
    end
  end
  return properties
end

--- Returns the conflicts among some runs, in the order of their descriptions. Different commits explain
--- different code, so the code is named only where the commit is the same or unknown.
---@param all luaperf.Loaded[]
---@return luaperf.Conflict[]
function M.find(all)
  local properties = properties_of(all)
  local commits_differ = properties.commit ~= nil and #text.keys(properties.commit.files) > 1
  local conflicts = {}
  for _, name in ipairs(text.keys(properties)) do
    local property = properties[name]
    local places = {}
    for _, value in ipairs(text.keys(property.files)) do
      table.insert(places, value .. " in " .. property.files[value])
    end
    local is_explained = property.kind == "code" and commits_differ
    if #places > 1 and not is_explained then
      local description = ("%s (%s)"):format(name, table.concat(places, ", "))
      table.insert(conflicts, { kind = property.kind, description = description })
    end
  end
  return conflicts
end

--- Returns the hosts that some runs name, sorted.
---@param all luaperf.Loaded[]
---@return string[]
local function hosts_of(all)
  local hosts = {}
  for _, loaded in ipairs(all) do
    hosts[#hosts + 1] = loaded.run.meta.host
  end
  return text.sort(tables.distinct(hosts))
end

--- Returns the releases that each runtime has in some runs, sorted. In a comparison, they are head's.
---@param all luaperf.Loaded[]
---@return table<string, string[]>
function M.releases(all)
  local sets = {}
  for _, loaded in ipairs(all) do
    for _, entry in ipairs(loaded.run.benchmarks) do
      local release = entry.lua_release or loaded.run.meta.lua_release
      if entry.lua and release and entry.side ~= "base" then
        sets[entry.lua] = sets[entry.lua] or {}
        sets[entry.lua][release] = true
      end
    end
  end
  local releases = {}
  for runtime, set in pairs(sets) do
    releases[runtime] = text.keys(set)
  end
  return releases
end

--- Returns warnings about the differences among some runs that are no conflict.
---@param all luaperf.Loaded[]
---@return luaperf.Warning[]
function M.warnings(all)
  local found = {}
  local hosts = hosts_of(all)
  if #hosts > 1 and hosts_have_one_cpu(all) then
    table.insert(found, warnings.new("pooled_hosts", { hosts = table.concat(hosts, ", ") }))
  end
  for _, releases in ipairs(text.values(M.releases(all))) do
    if #releases > 1 then
      table.insert(found, warnings.new("pooled_lua_releases", { releases = table.concat(releases, ", ") }))
    end
  end
  return found
end

--- Returns the conflicts that `force` overrules, and raises if there is any other. A pool of different workloads
--- would be a figure for work that never ran, so not even `force` allows that.
---@param all luaperf.Loaded[]
---@param force boolean?
---@return luaperf.Conflict[]
function M.check(all, force)
  -- Only a comparison has a `meta.base`.
  for _, loaded in ipairs(all) do
    if (loaded.run.meta.base == nil) ~= (all[1].run.meta.base == nil) then
      local message = "a comparison of versions cannot be pooled with a plain run (%s and %s)"
      errors.fail(message, all[1].source, loaded.source)
    end
  end
  local found = M.find(all)
  local of_workloads = {}
  local of_others = {}
  for _, conflict in ipairs(found) do
    table.insert(conflict.kind == "workload" and of_workloads or of_others, conflict.description)
  end
  if #of_workloads > 0 then
    local message = "the runs differ in %s. A spec, one of its helpers or a data file changed between them, "
      .. "so they did different work and cannot be pooled; measure them again with one workload"
    errors.fail(message, text.some_of(of_workloads, MAX_CONFLICTS_SHOWN))
  elseif #of_others > 0 and not force then
    errors.fail(
      "the runs differ in %s; --force pools them anyway",
      text.some_of(of_others, MAX_CONFLICTS_SHOWN)
    )
  end
  return found
end

return M
