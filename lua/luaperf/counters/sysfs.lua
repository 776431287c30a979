--- What /sys says about PMUs, tracepoints and CPUs. It only reads; in particular it mounts nothing.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local text = require "luaperf.util.text"

local M = {}

M.MAX_CPUS = 8192

--- Reads a list such as "0-3,8".
---@param list string
---@return integer[]? cpus Nil if it is not one.
function M.cpu_list(list)
  local cpus = {}
  for part in (list .. ","):gmatch("(.-),") do
    local low, high = part:match("^(%d+)%-(%d+)$")
    low, high = tonumber(low or part:match("^%d+$") or ""), tonumber(high or part:match("^%d+$") or "")
    if not (low and high) or low > high or high >= M.MAX_CPUS or #cpus > M.MAX_CPUS then
      return nil
    end
    for cpu = low, high do
      cpus[#cpus + 1] = cpu
    end
  end
  return cpus
end

---@class luaperf.Pmu
---@field name string
---@field path string
---@field type integer
---@field core boolean It counts a CPU core's own events.
---@field cpus integer[]? For a core PMU, its cores.
---@field package_cpus integer[]? For one outside the cores: a CPU of each package, on which to open it.

---@class luaperf.Sysfs
---@field root string
---@field cached luaperf.Pmu[]?
local Sysfs = {}
Sysfs.__index = Sysfs

---@param root? string In place of "/sys".
---@return luaperf.Sysfs
function M.at(root)
  return setmetatable({ root = root or "/sys" }, Sysfs)
end

---@param path string
---@return string[]
local function sorted_names(path)
  return text.sort(core.list_directory(path) or {})
end

---@return luaperf.Pmu[]
function Sysfs:pmus()
  local devices, pmus = self.root .. "/bus/event_source/devices/", {}
  for _, name in ipairs(self.cached and {} or sorted_names(devices)) do
    local path = devices .. name
    local type, cpus = tonumber(fs.line(path .. "/type") or ""), fs.line(path .. "/cpus")
    -- A kind of core that is all offline has an empty list.
    pmus[#pmus + 1] = type
        and cpus ~= ""
        and {
          name = name,
          path = path,
          type = type,
          core = name == "cpu" or cpus ~= nil,
          cpus = M.cpu_list(cpus or ""),
          package_cpus = not cpus and M.cpu_list(fs.line(path .. "/cpumask") or "") or nil,
        }
      or nil
  end
  self.cached = self.cached or pmus
  return self.cached
end

--- More than one makes the CPU a hybrid.
---@return luaperf.Pmu[]
function Sysfs:cores()
  local cores = {}
  for _, pmu in ipairs(self:pmus()) do
    cores[#cores + 1] = pmu.core and pmu or nil
  end
  return cores
end

--- The name as it is, or else the only one that differs from it in case alone.
---@param name string
---@param names string[]
---@return string?
function M.spelled(name, names)
  local found, count = nil, 0
  for _, known in ipairs(names) do
    if known == name then
      return known
    elseif text.lower(known) == text.lower(name) then
      found, count = known, count + 1
    end
  end
  return count == 1 and found or nil
end

--- The names of a PMU's events, without the files that describe them.
---@param pmu luaperf.Pmu
---@return string[]
function M.aliases(pmu)
  local names, suffixes = {}, { scale = true, unit = true, snapshot = true, ["per-pkg"] = true }
  for _, name in ipairs(sorted_names(pmu.path .. "/events")) do
    names[#names + 1] = not suffixes[name:match("%.([^.]*)$")] and name or nil
  end
  return names
end

---@param pmu luaperf.Pmu
---@return string[]
function M.terms(pmu)
  return sorted_names(pmu.path .. "/format")
end

---@return integer[]
function Sysfs:online_cpus()
  return M.cpu_list(fs.line(self.root .. "/devices/system/cpu/online") or "") or { 0 }
end

--- Nil unless tracefs is mounted, and readable by this user.
---@return string? directory
function Sysfs:tracing()
  for _, path in ipairs({ "/kernel/tracing/events", "/kernel/debug/tracing/events" }) do
    if core.file_kind(self.root .. path) == "directory" then
      return self.root .. path
    end
  end
end

---@param subsystem string
---@param name string
---@return integer? id
---@return string? spelling
function Sysfs:tracepoint(subsystem, name)
  local path, parts = self:tracing(), {}
  for i, part in ipairs({ subsystem, name }) do
    parts[i] = path and M.spelled(part, core.list_directory(path) or {})
    path = parts[i] and path .. "/" .. parts[i]
  end
  return path and math.tointeger(tonumber(fs.line(path .. "/id") or "")), table.concat(parts, ":")
end

---@return string[]
function Sysfs:tracepoints()
  local path, names = self:tracing(), {}
  for _, subsystem in ipairs(path and sorted_names(path) or {}) do
    for _, name in ipairs(sorted_names(path .. "/" .. subsystem)) do
      names[#names + 1] = name ~= "enable" and name ~= "filter" and subsystem .. ":" .. name or nil
    end
  end
  return names
end

return M
