--- Tells apart the kinds of core of a hybrid CPU, such as Intel's performance and efficiency cores or Arm's
--- big and LITTLE ones. The same code can take twice as long on one kind as on another.
local fs = require "luaperf.util.fs"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.CoreKind
---@field name string It is stored with results, so the same cores must always get the same name.
---@field cpus integer[]

--- The directories of /sys/devices in which an Intel CPU lists each kind, the fastest first.
local INTEL_KINDS = {
  { directory = "cpu_core", name = "performance cores" },
  { directory = "cpu_atom", name = "efficiency cores" },
  { directory = "cpu_lowpower", name = "low-power cores" },
}

--- Cores of one design are one kind if they have at least this share of the capacity of its fastest core.
--- Some cores of a kind are often allowed a slightly higher clock rate than the others.
local SAME_CAPACITY_SHARE = 0.9

--- A machine has one kind if this many of its first CPUs and its last are alike. Kinds come in small
--- clusters, and a large server would take milliseconds to read in full.
local CPUS_TO_SAMPLE = 16

---@param root string
---@return luaperf.CoreKind[]
local function intel_kinds(root)
  local kinds = {}
  for _, known in ipairs(INTEL_KINDS) do
    local cpus = sysfs.cpu_list(fs.line(("%s/devices/%s/cpus"):format(root, known.directory)) or "")
    if cpus then
      table.insert(kinds, { name = known.name, cpus = cpus })
    end
  end
  return kinds
end

--- What the kernel says of one CPU.
---@class luaperf.CoreTraits
---@field cpu integer
---@field capacity integer Its speed, on a scale on which the fastest has 1024. It is 0 if unknown.
---@field design string? The maker and the part in Arm's MIDR register, without the revision.

---@param root string
---@param cpu integer
---@return luaperf.CoreTraits
local function traits_of(root, cpu)
  local directory = ("%s/devices/system/cpu/cpu%d/"):format(root, cpu)
  local function read_integer(name)
    return math.tointeger(tonumber(fs.line(directory .. name) or ""))
  end
  local midr = read_integer("regs/identification/midr_el1")
  return {
    cpu = cpu,
    capacity = read_integer("cpu_capacity") or 0,
    design = midr and ("implementer 0x%02x part 0x%03x"):format(midr >> 24 & 0xff, midr >> 4 & 0xfff),
  }
end

---@param traits luaperf.CoreTraits
---@return string
local function name_of(traits)
  local parts = {}
  if traits.design then
    table.insert(parts, traits.design)
  end
  if traits.capacity > 0 then
    table.insert(parts, "capacity " .. traits.capacity)
  end
  return "cores of " .. table.concat(parts, " and ")
end

--- Returns the traits of some CPUs, the fastest first. Without capacities, the last CPU is taken for the
--- fastest. A CPU of which the kernel says nothing is left out.
---@param root string
---@param cpus integer[]
---@return luaperf.CoreTraits[]
local function fastest_first(root, cpus)
  local all = {}
  for _, cpu in ipairs(cpus) do
    local traits = traits_of(root, cpu)
    if traits.design or traits.capacity > 0 then
      table.insert(all, traits)
    end
  end
  table.sort(all, function(a, b)
    if a.capacity ~= b.capacity then
      return a.capacity > b.capacity
    end
    return a.cpu > b.cpu
  end)
  return all
end

--- Groups CPUs by their design and capacity.
---@param root string
---@param cpus integer[]
---@return luaperf.CoreKind[]
local function kinds_by_traits(root, cpus)
  local kinds = {}
  local latest_by_design = {}
  for _, traits in ipairs(fastest_first(root, cpus)) do
    local design = traits.design or "unknown"
    local latest = latest_by_design[design]
    if not latest or traits.capacity < SAME_CAPACITY_SHARE * latest.capacity then
      latest = { capacity = traits.capacity, kind = { name = name_of(traits), cpus = {} } }
      latest_by_design[design] = latest
      table.insert(kinds, latest.kind)
    end
    table.insert(latest.kind.cpus, traits.cpu)
  end
  for _, kind in ipairs(kinds) do
    table.sort(kind.cpus)
  end
  return kinds
end

--- Returns the machine's kinds of core, the fastest first. The list is empty if it has only one kind.
---@param sys luaperf.Sysfs
---@return luaperf.CoreKind[]
local function all_kinds(sys)
  local kinds = intel_kinds(sys.root)
  if #kinds > 1 then
    return kinds
  end
  local online = sys:online_cpus()
  local sample = table.move(online, 1, CPUS_TO_SAMPLE, 1, {})
  if #online > CPUS_TO_SAMPLE then
    table.insert(sample, online[#online])
  end
  if #kinds_by_traits(sys.root, sample) < 2 then
    return {}
  end
  return kinds_by_traits(sys.root, online)
end

--- Returns the CPUs on which the calling thread may run, or nil if /proc does not say.
---@return integer[]?
function M.allowed_cpus()
  local status = fs.read("/proc/thread-self/status") or ""
  return sysfs.cpu_list(status:match("Cpus_allowed_list:%s*([%d,-]+)") or "")
end

--- Returns how many CPUs' worth of time a container may use, or nil if it has no quota.
---@param sys luaperf.Sysfs
---@return number?
function M.quota(sys)
  local function read(name)
    return fs.line(sys.root .. "/fs/cgroup/" .. name) or ""
  end
  local either_form = read("cpu.max") .. read("cpu/cpu.cfs_quota_us") .. " " .. read("cpu/cpu.cfs_period_us")
  local quota_us, period_us = either_form:match("^(%d+) (%d+)")
  return quota_us and tonumber(quota_us) / tonumber(period_us)
end

--- Returns those of some CPUs that can all work at once at full speed: one of each core, and no more than a quota allows.
---@param cpus integer[]
---@param sys? luaperf.Sysfs
---@return integer[]
function M.separate_cores(cpus, sys)
  sys = sys or sysfs.at()
  local by_core = tables.group(cpus, function(cpu)
    return fs.line(("%s/devices/system/cpu/cpu%d/topology/thread_siblings_list"):format(sys.root, cpu)) or cpu
  end)
  local count = math.min(#by_core, math.floor(M.quota(sys) or #by_core))
  return table.move(tables.column(by_core, 1), 1, count, 1, {})
end

--- Returns the kinds that this thread may run on, the fastest first, each with only the CPUs that it may use.
--- The list is empty on a machine with one kind.
---@param sys? luaperf.Sysfs
---@param allowed? integer[] The CPUs to use in place of the thread's own.
---@return luaperf.CoreKind[]
function M.usable(sys, allowed)
  sys = sys or sysfs.at()
  local kinds = all_kinds(sys)
  if #kinds == 0 then
    return kinds
  end
  allowed = allowed or M.allowed_cpus() or sys:online_cpus()
  local usable = {}
  for _, kind in ipairs(kinds) do
    local cpus = tables.common(kind.cpus, allowed)
    if #cpus > 0 then
      table.insert(usable, { name = kind.name, cpus = cpus })
    end
  end
  return usable
end

--- Returns the kind to measure on, which is the same each time so that runs can be compared. It is the fastest
--- that has more than one CPU, because threads on a single CPU would not run side by side.
---@param kinds luaperf.CoreKind[] The fastest first.
---@return luaperf.CoreKind?
function M.choose(kinds)
  for _, kind in ipairs(kinds) do
    if #kind.cpus > 1 then
      return kind
    end
  end
  return kinds[1]
end

return M
