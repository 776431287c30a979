--- Finds what one event name stands for: a generic, raw, sysfs, tracepoint or vendor event.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local generic = require "luaperf.counters.generic"
local reasons = require "luaperf.counters.reasons"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local terms = require "luaperf.counters.terms"
local text = require "luaperf.util.text"

local M = {}

local KERNEL_ONLY = { [3] = true, [4] = true, [11] = true }

--- On a hybrid CPU, an event has an encoding for each kind of core.
---@param machine luaperf.Sysfs
---@param encoding luaperf.Encoding
---@return luaperf.Encoding[]
local function for_each_core(machine, encoding)
  local cores, encodings = machine:cores(), {}
  for i, pmu in ipairs(cores[2] and cores or {}) do
    local own = encoding.type == generic.RAW and { type = pmu.type }
      or { config = encoding.config | pmu.type << 32 }
    encodings[i] = tables.merge(encoding, own, { pmu = pmu.name, cpus = pmu.cpus })
  end
  return cores[2] and encodings or { encoding }
end

---@param name string
---@return luaperf.GenericEvent?
local function find_generic(name)
  name = text.lower(name)
  for _, known in ipairs(generic.list) do
    if name == known.alias or #name == #known.name and name == text.lower(known.name) then
      return known
    end
  end
end

---@param name string
---@param machine luaperf.Sysfs
---@return table? event
local function as_generic(name, machine)
  local known = find_generic(name)
  if known and known.kind == "lua" then
    return { source = known.name, unit = known.name == "lua.bytes" and "bytes" or nil, encodings = {} }
  elseif known then
    local encoding, hardware = { type = known.type, config = known.config }, known.kind ~= "software"
    return {
      spelling = known.name,
      hardware = hardware,
      encodings = hardware and for_each_core(machine, encoding) or { encoding },
    }
  end
end

---@param name string
---@param machine luaperf.Sysfs
---@return table? event
local function as_raw(name, machine)
  local digits = name:match("^[rR]0[xX](%x+)$") or name:match("^[rR](%x+)$")
  if digits and #digits <= 16 then
    local encoding = { type = generic.RAW, config = tonumber(digits, 16) }
    return { spelling = "r" .. digits, hardware = true, encodings = for_each_core(machine, encoding) }
  end
end

---@param pmus luaperf.Pmu[]
---@param list string Terms.
---@param machine luaperf.Sysfs
---@return table event
local function on_pmus(pmus, list, machine)
  local event, cores, known = { encodings = {}, hardware = pmus[1].core }, machine:cores(), find_generic(list)
  for i, pmu in ipairs(pmus) do
    local encoding = known
      and pmu.core
      and (known.kind == "hardware" or known.kind == "cache")
      and { type = known.type, config = known.config | (cores[2] and pmu.type << 32 or 0) }
    if not encoding then
      encoding, event.note = terms.encode(pmu, list)
    end
    event.encodings[i] = tables.merge(encoding, {
      pmu = (cores[2] or not pmu.core) and pmu.name or nil,
      cpus = cores[2] and pmu.cpus,
      package_cpus = pmu.package_cpus,
    })
  end
  if event.hardware and #pmus < #cores then
    event.unscaled, event.note = true, "counted only on that kind of core, and never scaled"
  end
  return event
end

---@param name string
---@param machine luaperf.Sysfs
---@return table? event
local function as_pmu_terms(name, machine)
  local written, list = name:match("^([^/]+)/([^/]*)/$")
  if not written then
    return nil
  end
  local names, by_name = {}, {}
  for i, pmu in ipairs(machine:pmus()) do
    names[i], by_name[pmu.name] = pmu.name, pmu
  end
  local pmu = by_name[sysfs.spelled(written, names)]
  if pmu then
    return tables.merge(on_pmus({ pmu }, list, machine), { spelling = pmu.name .. "/" .. list .. "/" })
  elseif text.lower(written) == "cpu" and machine:cores()[1] then
    return on_pmus(machine:cores(), list, machine)
  elseif text.lower(written) == "cpu" then
    return { encodings = {}, missing = reasons.NO_PMU }
  elseif written:find("^cpu_%l+$") or written == "msr" or written == "power" then
    return {
      encodings = {},
      missing = ("this machine has no PMU named %s; see `luaperf list`"):format(written),
    }
  end
  errors.fail("there is no PMU named '%s'%s", written, text.suggest(written, names))
end

--- A PMU's own name for an event, without the PMU: "tsc".
---@param name string
---@param machine luaperf.Sysfs
---@return table? event
local function as_alias(name, machine)
  local owners = {}
  for _, pmu in ipairs(machine:pmus()) do
    owners[#owners + 1] = sysfs.spelled(name, sysfs.aliases(pmu)) and pmu or nil
  end
  for _, pmu in ipairs(owners) do
    if owners[2] and not pmu.core then
      errors.fail("several PMUs have it; write, say, %s/%s/", pmu.name, name)
    end
  end
  local event = owners[1] and on_pmus(owners, name, machine)
  if event and not event.hardware then
    event.spelling = ("%s/%s/"):format(owners[1].name, sysfs.spelled(name, sysfs.aliases(owners[1])))
  end
  return event
end

---@param name string
---@param machine luaperf.Sysfs
---@return table? event
local function as_tracepoint(name, machine)
  local subsystem, point = name:match("^([%w_-]+):([%w_-]+)$")
  if subsystem then
    local id, spelling = machine:tracepoint(subsystem, point)
    return id
      and {
        spelling = spelling,
        encodings = { { type = generic.TRACEPOINT, config = id } },
        -- These alone are raised with the caller's own registers.
        kernel_only = text.lower(subsystem) ~= "syscalls",
      }
  end
end

---@param name string
---@return table? event
local function as_vendor(name)
  if name:find("^[%w_.:=-]+$") then
    local encoding, mode = core.vendor_encode(name)
    local raw = encoding and encoding.type == generic.RAW and encoding.config1 == 0
    return encoding
      and {
        encodings = { encoding },
        mode = mode,
        hardware = encoding.type ~= generic.SOFTWARE and encoding.type ~= generic.TRACEPOINT,
        kernel_only = encoding.type == generic.TRACEPOINT,
        spelling = raw and ("r%x"):format(encoding.config) or nil,
      }
  end
end

--- Without tracefs, a tracepoint cannot be told from a mistake; so this comes last.
---@param name string
---@param machine luaperf.Sysfs
---@return table? event
local function as_hidden_tracepoint(name, machine)
  local subsystem = name:match("^([a-z][a-z0-9_]*):[a-z][a-z0-9_]+$")
  if
    subsystem
    and not find_generic(subsystem)
    and not as_raw(subsystem, machine)
    and not machine:tracing()
  then
    return {
      encodings = {},
      missing = "tracefs is not mounted, or only root may read it; be root, and run: "
        .. reasons.MOUNT_TRACEFS,
    }
  end
end

--- Names to suggest and to complete.
---@param machine luaperf.Sysfs
---@param slow? boolean With tracepoints and vendor events too.
---@return string[]
function M.names(machine, slow)
  local names = {}
  for _, known in ipairs(generic.list) do
    names[#names + 1] = known.name
    names[#names + 1] = known.alias
  end
  for _, pmu in ipairs(machine:pmus()) do
    for _, alias in ipairs(sysfs.aliases(pmu)) do
      names[#names + 1] = ("%s/%s/"):format(pmu.name, alias)
    end
  end
  for _, more in ipairs(slow and { machine:tracepoints(), text.keys(core.vendor_events() or {}) } or {}) do
    table.move(more, 1, #more, #names + 1, names)
  end
  return names
end

--- Raises if the name is malformed.
---@param name string Without a modifier.
---@param machine luaperf.Sysfs
---@return luaperf.Event? event Still without a name; nil if it is unknown.
function M.event(name, machine)
  for _, try in ipairs({
    as_generic,
    as_pmu_terms,
    as_raw,
    as_alias,
    as_tracepoint,
    as_vendor,
    as_hidden_tracepoint,
  }) do
    local event = try(name, machine)
    if event then
      local first = event.encodings[1]
      if first and first.type == generic.SOFTWARE then
        event.unit, event.kernel_only, event.switches =
          first.config < 2 and "ns" or nil, KERNEL_ONLY[first.config], first.config == 3
      end
      return tables.merge({ unit = "count", spelling = name }, event)
    end
  end
end

return M
