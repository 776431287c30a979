--- Reads what /sys says about CPUs, tracepoints and PMUs. It only reads, and in particular it mounts nothing.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

M.MAX_CPUS = 8192

--- A file with one of these extensions describes an event, and is not an event itself.
local EVENT_ATTRIBUTES = { scale = true, unit = true, snapshot = true, ["per-pkg"] = true }

--- Parses a list such as "0-3,8".
---@param list string
---@return integer[]? cpus It is nil if the list is malformed.
function M.cpu_list(list)
  local cpus = {}
  for part in (list .. ","):gmatch("(.-),") do
    local first = tonumber(part:match("^(%d+)%-%d+$") or part:match("^%d+$") or "")
    if not first then
      return nil
    end
    local last = tonumber(part:match("%-(%d+)$") or part)
    if first > last or last >= M.MAX_CPUS or #cpus > M.MAX_CPUS then
      return nil
    end
    for cpu = first, last do
      table.insert(cpus, cpu)
    end
  end
  return cpus
end

---@class luaperf.Pmu
---@field name string
---@field path string
---@field type integer
---@field core boolean It counts the events of a CPU core.
---@field cpus integer[]? A core PMU may list its cores here.
---@field package_cpus integer[]? A PMU outside the cores is opened on these, one CPU of each package.

---@class luaperf.Sysfs
---@field root string
---@field cached_pmus luaperf.Pmu[]?
local Sysfs = {}
Sysfs.__index = Sysfs

--- Returns a reader of /sys.
---@param root? string A directory to read in place of "/sys".
---@return luaperf.Sysfs
function M.at(root)
  return setmetatable({ root = root or "/sys" }, Sysfs)
end

---@param directory string
---@return string[] names It is empty if the directory cannot be read.
local function sorted_names(directory)
  return text.sort(core.list_directory(directory) or {})
end

--- Returns the PMU that a directory describes, or nil if it cannot be used.
---@param name string
---@param path string
---@return luaperf.Pmu?
local function read_pmu(name, path)
  local pmu_type = tonumber(fs.line(path .. "/type") or "")
  local cpus = fs.line(path .. "/cpus")
  -- The list is empty for a kind of core whose CPUs are all offline.
  if not pmu_type or cpus == "" then
    return nil
  end
  local pmu = { name = name, path = path, type = pmu_type, core = name == "cpu" or cpus ~= nil }
  if cpus then
    pmu.cpus = M.cpu_list(cpus)
  else
    pmu.package_cpus = M.cpu_list(fs.line(path .. "/cpumask") or "")
  end
  return pmu
end

--- Returns all the PMUs, sorted by name. They are read only once.
---@return luaperf.Pmu[]
function Sysfs:pmus()
  if self.cached_pmus then
    return self.cached_pmus
  end
  local devices = self.root .. "/bus/event_source/devices/"
  local pmus = {}
  for _, name in ipairs(sorted_names(devices)) do
    local pmu = read_pmu(name, devices .. name)
    if pmu then
      table.insert(pmus, pmu)
    end
  end
  self.cached_pmus = pmus
  return pmus
end

--- Returns the PMUs of the CPU's cores.
---@return luaperf.Pmu[]
function Sysfs:cores()
  return tables.filter(self:pmus(), function(pmu)
    return pmu.core
  end)
end

--- Finds a name in a list. If it is not there as written, and exactly one name differs from it only
--- in letter case, that one is returned.
---@param name string
---@param names string[]
---@return string?
function M.find_name(name, names)
  if tables.set(names)[name] then
    return name
  end
  local lower = spelling.lower(name)
  local in_other_case = tables.filter(names, function(known)
    return spelling.lower(known) == lower
  end)
  if #in_other_case == 1 then
    return in_other_case[1]
  end
end

--- Returns the names that a PMU gives to its events.
---@param pmu luaperf.Pmu
---@return string[]
function M.aliases(pmu)
  return tables.filter(sorted_names(pmu.path .. "/events"), function(name)
    return not EVENT_ATTRIBUTES[name:match("%.([^.]*)$")]
  end)
end

--- Returns the names of a PMU's terms, such as "event" and "umask".
---@param pmu luaperf.Pmu
---@return string[]
function M.terms(pmu)
  return sorted_names(pmu.path .. "/format")
end

--- Returns the numbers of the CPUs that are online. If /sys does not say, that is CPU 0.
---@return integer[]
function Sysfs:online_cpus()
  return M.cpu_list(fs.line(self.root .. "/devices/system/cpu/online") or "") or { 0 }
end

--- Returns the directory of tracepoints, or nil unless tracefs is mounted and this user may read it.
---@return string? directory
function Sysfs:tracing()
  for _, path in ipairs({ "/kernel/tracing/events", "/kernel/debug/tracing/events" }) do
    if core.file_kind(self.root .. path) == "directory" then
      return self.root .. path
    end
  end
end

---@param directory string
---@param name string
---@return string?
local function find_entry(directory, name)
  return M.find_name(name, core.list_directory(directory) or {})
end

--- Looks up a tracepoint, in any letter case.
---@param subsystem string
---@param name string
---@return integer? id
---@return string? spelling Its name as the kernel spells it.
function Sysfs:tracepoint(subsystem, name)
  local tracing = self:tracing()
  local found_subsystem = tracing and find_entry(tracing, subsystem)
  if not found_subsystem then
    return nil
  end
  local directory = tracing .. "/" .. found_subsystem
  local found_name = find_entry(directory, name)
  if not found_name then
    return nil
  end
  local id = fs.line(directory .. "/" .. found_name .. "/id") or ""
  return math.tointeger(tonumber(id)), found_subsystem .. ":" .. found_name
end

--- Returns the names of all the tracepoints that this user can see.
---@return string[]
function Sysfs:tracepoints()
  local tracing = self:tracing()
  if not tracing then
    return {}
  end
  local names = {}
  for _, subsystem in ipairs(sorted_names(tracing)) do
    for _, name in ipairs(sorted_names(tracing .. "/" .. subsystem)) do
      if name ~= "enable" and name ~= "filter" then
        table.insert(names, subsystem .. ":" .. name)
      end
    end
  end
  return names
end

return M
