--- Gives the cases of several runs the labels that they have in the pool, so that each runtime has its own. It changes
--- none of the runs, and runs in the tool.
local check = require "luaperf.agent.check"
local runtimes = require "luaperf.results.runtimes"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- The identity in the pool of each case and family of one run, by its label in that run.
---@alias luaperf.Relabelling table<string, luaperf.Identity>

---@generic T: luaperf.Identity
---@param items T[] Comparisons or explanations.
---@param by_label luaperf.Relabelling
---@return T[]
local function relabelled_items(items, by_label)
  local list = {}
  for i, item in ipairs(items) do
    list[i] = tables.merge(item, by_label[summary.label(item)] or {})
  end
  return list
end

---@param names string[]
---@param by_label luaperf.Relabelling
---@return string[]
local function relabelled_names(names, by_label)
  local list = {}
  for i, name in ipairs(names) do
    list[i] = by_label[name] and summary.label(by_label[name]) or name
  end
  return list
end

--- A stored gate has not been checked yet. What is damaged in it stays so, for gate/stored.lua to name.
---@param gate any
---@param by_label luaperf.Relabelling
---@return any
local function relabelled_gate(gate, by_label)
  if type(gate) ~= "table" or not check.is_list(gate.findings) then
    return gate
  end
  local findings = tables.join(gate.findings)
  for i, finding in ipairs(findings) do
    local identity = type(finding) == "table" and by_label[finding.name]
    local name = identity and summary.label(identity)
    if name and name ~= finding.name then
      findings[i] = tables.merge(finding, identity, { name = name })
      if type(finding.reason) == "string" and finding.reason:sub(1, #finding.name) == finding.name then
        findings[i].reason = name .. finding.reason:sub(#finding.name + 1)
      end
    end
  end
  return tables.merge(gate, { findings = findings })
end

--- A case that was removed has only a label. In a run that chose no runtime, it gains one if the other cases do.
---@param run luaperf.Run
---@param by_label luaperf.Relabelling Gains the removed cases.
local function add_removed(run, by_label)
  local first = run.benchmarks[1]
  local pooled = first and by_label[summary.label(first)]
  if runtimes.any_chosen(run.benchmarks) or not (pooled and pooled.lua_from == "setting") then
    return
  end
  for _, name in ipairs(run.removed or {}) do
    by_label[name] = tables.merge(pooled, { benchmark_name = name, target = "default" })
  end
end

---@param loaded luaperf.Loaded
---@param identities table<luaperf.Entry, luaperf.Identity>
---@return luaperf.Loaded
local function relabelled_run(loaded, identities)
  local run = loaded.run
  local entries = {}
  local units = {}
  local by_label = {}
  for i, entry in ipairs(run.benchmarks) do
    entries[i] = tables.merge(entry, identities[entry])
    units[entries[i]] = loaded.units[entry]
    if entry.side ~= "base" then
      by_label[summary.label(entry)] = identities[entry]
    end
    if entry.side ~= "base" and entry.complexity then
      by_label[summary.label(summary.family(entry))] = summary.family(entries[i])
    end
  end
  add_removed(run, by_label)
  local changed = {
    benchmarks = entries,
    comparisons = relabelled_items(run.comparisons, by_label),
    explanations = run.explanations and relabelled_items(run.explanations, by_label),
    added = run.added and relabelled_names(run.added, by_label),
    removed = run.removed and relabelled_names(run.removed, by_label),
    gate = relabelled_gate(run.gate, by_label),
  }
  return tables.merge(loaded, { run = tables.merge(run, changed), units = units })
end

--- Returns the runs with the identities of runtimes.identities, wherever they name a case.
---@param all luaperf.Loaded[]
---@return luaperf.Loaded[]
function M.apart(all)
  local entries = {}
  for _, loaded in ipairs(all) do
    tables.append(entries, loaded.run.benchmarks)
  end
  local identities = runtimes.identities(entries)
  local relabelled = {}
  for i, loaded in ipairs(all) do
    relabelled[i] = relabelled_run(loaded, identities)
  end
  return relabelled
end

return M
