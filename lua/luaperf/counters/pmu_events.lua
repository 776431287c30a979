--- Resolves the events that a PMU describes in /sys, such as "cpu/event=0x3c/", "msr/tsc/" or "tsc".
---
--- A PMU is a unit that has counters. A core PMU is that of the CPU's cores, and a hybrid CPU has one for
--- each kind of core. The terms are what stands between the slashes, and an encoding is the kernel's numbers
--- for an event. The exported functions return nil for a name that is not of their kind.
local errors = require "luaperf.util.errors"
local generic = require "luaperf.counters.generic"
local reasons = require "luaperf.counters.reasons"
local spelling = require "luaperf.agent.spelling"
local sysfs = require "luaperf.counters.sysfs"
local terms = require "luaperf.counters.terms"

local M = {}

--- Encodes what is between the slashes. A core PMU also takes a generic name, as in cpu_core/cycles/.
---@param pmu luaperf.Pmu
---@param term_list string
---@param hybrid boolean
---@return luaperf.Encoding
---@return string? note
local function encode(pmu, term_list, hybrid)
  local known = generic.find(term_list)
  if known and pmu.core and (known.kind == "hardware" or known.kind == "cache") then
    local config = known.config --[[@as integer]]
    return { type = known.type, config = hybrid and generic.on_pmu(config, pmu) or config }
  end
  return terms.encode(pmu, term_list)
end

--- Returns an event that has an encoding for each of the given PMUs.
---@param pmus luaperf.Pmu[]
---@param term_list string
---@param machine luaperf.Sysfs
---@return luaperf.Resolved
local function on_pmus(pmus, term_list, machine)
  local kinds_of_core = #machine:cores()
  local hybrid = kinds_of_core > 1
  local event = { encodings = {}, hardware = pmus[1].core }
  for i, pmu in ipairs(pmus) do
    local encoding, note = encode(pmu, term_list, hybrid)
    if hybrid or not pmu.core then
      encoding.pmu = pmu.name
    end
    if hybrid then
      encoding.cpus = pmu.cpus
    end
    encoding.package_cpus = pmu.package_cpus
    event.encodings[i] = encoding
    event.note = note
  end
  if event.hardware and #pmus < kinds_of_core then
    event.unscaled = true
    event.note = "counted only on that kind of core, and never scaled"
  end
  return event
end

--- Returns whether other machines commonly have a PMU of this name, so that it is no mistake.
---@param name string
---@return boolean
local function is_common_pmu(name)
  return name == "msr" or name == "power" or name:find("^cpu_%l+$") ~= nil
end

--- Resolves a name of the form PMU/TERMS/. Raises if the PMU or a term is a mistake.
---@param name string
---@param machine luaperf.Sysfs
---@return luaperf.Resolved?
function M.with_pmu(name, machine)
  local pmu_name, term_list = name:match("^([^/]+)/([^/]*)/$")
  if not pmu_name then
    return nil
  end
  local names = {}
  local by_name = {}
  for i, pmu in ipairs(machine:pmus()) do
    names[i] = pmu.name
    by_name[pmu.name] = pmu
  end
  local pmu = by_name[sysfs.find_name(pmu_name, names)]
  if pmu then
    local event = on_pmus({ pmu }, term_list, machine)
    event.spelling = ("%s/%s/"):format(pmu.name, term_list)
    return event
  elseif spelling.lower(pmu_name) == "cpu" then
    -- On arm64 and on hybrid CPUs the core PMUs have other names, and "cpu" stands for them all.
    local cores = machine:cores()
    if #cores == 0 then
      return { encodings = {}, missing = reasons.NO_PMU }
    end
    return on_pmus(cores, term_list, machine)
  elseif is_common_pmu(pmu_name) then
    local reason = ("this machine has no PMU named %s; see `luaperf list`"):format(pmu_name)
    return { encodings = {}, missing = reason }
  end
  errors.fail("there is no PMU named '%s'%s", pmu_name, spelling.suggest(pmu_name, names))
end

--- Resolves a PMU's own name for an event, given without the PMU, such as "tsc".
--- Raises if several PMUs have that name, unless they are the kinds of core of a hybrid CPU.
---@param name string
---@param machine luaperf.Sysfs
---@return luaperf.Resolved?
function M.without_pmu(name, machine)
  local owners = {}
  for _, pmu in ipairs(machine:pmus()) do
    if sysfs.find_name(name, sysfs.aliases(pmu)) then
      table.insert(owners, pmu)
    end
  end
  if #owners == 0 then
    return nil
  end
  for _, pmu in ipairs(owners) do
    if #owners > 1 and not pmu.core then
      errors.fail("several PMUs have it; write, say, %s/%s/", pmu.name, name)
    end
  end
  local event = on_pmus(owners, name, machine)
  if not event.hardware then
    local alias = sysfs.find_name(name, sysfs.aliases(owners[1]))
    event.spelling = ("%s/%s/"):format(owners[1].name, alias)
  end
  return event
end

return M
