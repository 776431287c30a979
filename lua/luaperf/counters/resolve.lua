--- Finds what one event name stands for: a generic, PMU, raw, tracepoint or vendor event.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local generic = require "luaperf.counters.generic"
local reasons = require "luaperf.counters.reasons"
local spelling = require "luaperf.agent.spelling"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local terms = require "luaperf.counters.terms"

local M = {}

--- A resolver returns nil for a name that is not of its kind.
---@alias luaperf.Resolver fun(name: string, machine: luaperf.Sysfs): luaperf.Resolved?

-- These are configs of software events, from linux/perf_event.h.
local TASK_CLOCK = 1
local CONTEXT_SWITCHES = 3
local CPU_MIGRATIONS = 4
local CGROUP_SWITCHES = 11
local KERNEL_ONLY = tables.set({ CONTEXT_SWITCHES, CPU_MIGRATIONS, CGROUP_SWITCHES })

--- Returns the encodings of a hardware event. A hybrid CPU needs one for each kind of core.
---@param encoding luaperf.Encoding
---@param machine luaperf.Sysfs
---@return luaperf.Encoding[]
local function for_each_kind_of_core(encoding, machine)
  local cores = machine:cores()
  if #cores < 2 then
    return { encoding }
  end
  local encodings = {}
  for i, pmu in ipairs(cores) do
    encodings[i] = tables.merge(encoding, { pmu = pmu.name, cpus = pmu.cpus })
    if encoding.type == generic.RAW then
      encodings[i].type = pmu.type
    else
      encodings[i].config = generic.on_pmu(encoding.config, pmu)
    end
  end
  return encodings
end

--- Resolves a name such as "cycles", "page-faults" or "lua.bytes".
---@type luaperf.Resolver
local function as_generic(name, machine)
  local known = generic.find(name)
  if not known then
    return nil
  elseif known.kind == "lua" then
    local is_size = known.name == "lua.bytes" or known.name == "lua.peak"
    return { source = known.name, unit = is_size and "bytes" or "count", encodings = {} }
  end
  local encoding = { type = known.type, config = known.config }
  if known.kind == "software" then
    return { spelling = known.name, hardware = false, encodings = { encoding } }
  end
  return { spelling = known.name, hardware = true, encodings = for_each_kind_of_core(encoding, machine) }
end

--- Resolves the CPU's own number for an event, such as "r1a8".
---@type luaperf.Resolver
local function as_raw(name, machine)
  local digits = name:match("^[rR]0[xX](%x+)$") or name:match("^[rR](%x+)$")
  if not digits or #digits > 16 then
    return nil
  end
  local encoding = { type = generic.RAW, config = tonumber(digits, 16) }
  return { spelling = "r" .. digits, hardware = true, encodings = for_each_kind_of_core(encoding, machine) }
end

--- Encodes what is between the slashes. A core PMU also takes a generic name, as in cpu_core/cycles/.
---@param pmu luaperf.Pmu
---@param term_list string
---@param hybrid boolean
---@return luaperf.Encoding
---@return string? note
local function encode_on_pmu(pmu, term_list, hybrid)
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
    local encoding, note = encode_on_pmu(pmu, term_list, hybrid)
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
---@type luaperf.Resolver
local function as_pmu_terms(name, machine)
  local pmu_name, term_list = name:match("^([^/]+)/([^/]*)/$")
  if not pmu_name then
    return nil
  end
  local names = tables.column(machine:pmus(), "name")
  local found = sysfs.find_name(pmu_name, names)
  local pmu = tables.filter(machine:pmus(), function(candidate)
    return candidate.name == found
  end)[1]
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
---@type luaperf.Resolver
local function as_pmu_alias(name, machine)
  local owners = tables.filter(machine:pmus(), function(pmu)
    return sysfs.find_name(name, sysfs.aliases(pmu))
  end)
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

--- Resolves a name such as "sched:sched_switch".
---@type luaperf.Resolver
local function as_tracepoint(name, machine)
  local subsystem, point = name:match("^([%w_-]+):([%w_-]+)$")
  if not subsystem then
    return nil
  end
  local id, kernels_name = machine:tracepoint(subsystem, point)
  if not id then
    return nil
  end
  return {
    spelling = kernels_name,
    encodings = { { type = generic.TRACEPOINT, config = id } },
    -- Only the syscalls tracepoints fire with the caller's registers, and so count in user mode.
    kernel_only = spelling.lower(subsystem) ~= "syscalls",
  }
end

--- Resolves a name from the CPU's manual, such as "INST_RETIRED:ANY_P", through libpfm4.
---@type luaperf.Resolver
local function as_vendor(name)
  if not name:find("^[%w_.:=-]+$") then
    return nil
  end
  local encoding, mode = core.vendor_encode(name)
  if not encoding then
    return nil
  end
  local event = {
    encodings = { encoding },
    mode = mode,
    hardware = encoding.type ~= generic.SOFTWARE and encoding.type ~= generic.TRACEPOINT,
    kernel_only = encoding.type == generic.TRACEPOINT,
  }
  if encoding.type == generic.RAW and encoding.config1 == 0 then
    event.spelling = ("r%x"):format(encoding.config)
  end
  return event
end

--- Accepts a name that looks like a tracepoint when tracefs cannot be read, and marks it as missing.
--- Such a name cannot be told from a mistake, so this resolver comes last.
---@type luaperf.Resolver
local function as_unreadable_tracepoint(name, machine)
  local subsystem = name:match("^([a-z][a-z0-9_]*):[a-z][a-z0-9_]+$")
  if not subsystem then
    return nil
  end
  local is_event_with_bad_modifier = generic.find(subsystem) or as_raw(subsystem, machine)
  if is_event_with_bad_modifier or machine:tracing() then
    return nil
  end
  local reason = "tracefs is not mounted, or only root may read it; be root, and run: "
  return { encodings = {}, missing = reason .. reasons.MOUNT_TRACEFS }
end

---@type luaperf.Resolver[]
local RESOLVERS = {
  as_generic,
  as_pmu_terms,
  as_raw,
  as_pmu_alias,
  as_tracepoint,
  as_vendor,
  as_unreadable_tracepoint,
}

--- Returns the event with what is known of every software event, however it was spelt.
---@param event luaperf.Resolved
---@return luaperf.Resolved
local function with_software_facts(event)
  local encoding = event.encodings[1]
  if not encoding or encoding.type ~= generic.SOFTWARE then
    return event
  end
  -- The two clocks have the lowest configs: cpu-clock is 0, and task-clock is 1.
  local is_clock = encoding.config <= TASK_CLOCK
  return tables.merge(event, {
    unit = is_clock and "ns" or "count",
    kernel_only = KERNEL_ONLY[encoding.config],
    switches = encoding.config == CONTEXT_SWITCHES,
  })
end

--- Returns what a name stands for, or nil if it is unknown. Raises if the name is malformed.
---@param name string It has no modifier.
---@param machine luaperf.Sysfs
---@return luaperf.Resolved?
function M.event(name, machine)
  for _, resolver in ipairs(RESOLVERS) do
    local event = resolver(name, machine)
    if event then
      return tables.merge({ unit = "count", spelling = name }, with_software_facts(event))
    end
  end
end

return M
