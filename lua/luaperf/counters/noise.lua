--- Finds the settings and conditions of this machine that make timings vary. It only reads.
---
--- The governor is the kernel's policy for the CPU's clock rate, and turbo raises that rate while the CPU is
--- cool. With SMT, two threads share one core.
local core_kinds = require "luaperf.counters.core_kinds"
local fs = require "luaperf.util.fs"
local number = require "luaperf.util.number"
local sysfs = require "luaperf.counters.sysfs"

local M = {}

local CPU = "/sys/devices/system/cpu/"
local CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
local POOR_CLOCKS = { hpet = true, acpi_pm = true, jiffies = true }
local TURBO = "the speed follows the temperature"

--- A check is given the directory that stands for "/". It returns nil if it has nothing to report.
---@alias luaperf.NoiseCheck fun(root: string): luaperf.Finding?

---@param topic string
---@param finding string
---@param fix string?
---@return luaperf.Finding
local function noisy(topic, finding, fix)
  return { topic = topic, status = "noisy", finding = finding, fix = fix }
end

---@param path string
---@param value string
---@return string
local function command_to_set(path, value)
  return ("echo %s | sudo tee %s"):format(value, path)
end

--- Returns the check of a file in /sys that has one noisy value and one quiet value.
---@param switch { topic: string, file: string, noisy: string, quiet: string, why: string }
---@return luaperf.NoiseCheck
local function switch_check(switch)
  local path = CPU .. switch.file
  return function(root)
    if fs.line(root .. path) == switch.noisy then
      return noisy(switch.topic, switch.why, command_to_set(path, switch.quiet))
    end
  end
end

---@type luaperf.NoiseCheck
local function check_governor(root)
  local governor = fs.line(root .. CPU .. "cpu0/cpufreq/scaling_governor") or ""
  if governor ~= "" and governor ~= "performance" then
    local finding = ("the governor '%s' changes it with the load"):format(governor)
    local fix = command_to_set(CPU .. "cpu*/cpufreq/scaling_governor", "performance")
    return noisy("CPU frequency", finding, fix)
  end
end

---@type luaperf.NoiseCheck
local function check_clock(root)
  local source = fs.line(root .. CLOCK_SOURCE)
  if POOR_CLOCKS[source] then
    local finding = ("the clock source '%s' is slow or coarse"):format(source)
    return noisy("clock", finding, command_to_set(CLOCK_SOURCE, "tsc"))
  end
end

---@type luaperf.NoiseCheck
local function check_quota(root)
  local limit = fs.line(root .. "/sys/fs/cgroup/cpu.max") or ""
  local quota, period = limit:match("^(%d+) (%d+)")
  if quota then
    local cpus = number.significant(quota / period)
    local finding = "this container is stopped when it uses more than %s CPUs; give it whole CPUs instead"
    return noisy("CPU quota", finding:format(cpus), "docker run --cpuset-cpus=0,1 ...")
  end
end

---@type luaperf.NoiseCheck
local function check_hypervisor(root)
  local cpuinfo = fs.read(root .. "/proc/cpuinfo") or ""
  if cpuinfo:find(" hypervisor[ \n]") then
    return noisy("virtual machine", "others on its host change its speed; trust ratios more than times")
  end
end

---@type luaperf.NoiseCheck
local function check_core_kinds(root)
  local kinds = core_kinds.usable(sysfs.at(root .. "/sys"))
  if #kinds < 2 then
    return nil
  end
  local chosen = assert(core_kinds.choose(kinds))
  local finding = ("%d kinds; benchmarks keep to the %s, but stat and traces do not"):format(
    #kinds,
    chosen.name
  )
  return noisy("cores", finding, ("taskset -c %s COMMAND"):format(table.concat(chosen.cpus, ",")))
end

--- The load is always reported. It is noisy when more than half of the CPUs are busy.
---@type luaperf.NoiseCheck
local function check_load(root)
  local averages = fs.line(root .. "/proc/loadavg") or ""
  local load = tonumber(averages:match("^[%d.]*")) or 0
  local cpus = #sysfs.at(root .. "/sys"):online_cpus()
  local finding = ("%s over the last minute, on %d CPUs"):format(number.fixed(load, 2), cpus)
  if load > cpus / 2 then
    return noisy("load", finding .. "; stop other work", "ps aux --sort=-%cpu | head")
  end
  return { topic = "load", status = "ok", finding = finding }
end

local CHECKS = {
  check_governor,
  switch_check({ topic = "turbo", file = "intel_pstate/no_turbo", noisy = "0", quiet = "1", why = TURBO }),
  switch_check({ topic = "turbo", file = "cpufreq/boost", noisy = "1", quiet = "0", why = TURBO }),
  switch_check({
    topic = "SMT",
    file = "smt/control",
    noisy = "on",
    quiet = "off",
    why = "another thread may share the core",
  }),
  check_core_kinds,
  check_clock,
  check_quota,
  check_hypervisor,
  check_load,
}

--- Returns a finding for each source of noise, and one for the load.
---@param root? string A directory to read in place of "/".
---@return luaperf.Finding[]
function M.findings(root)
  local findings = {}
  for _, check in ipairs(CHECKS) do
    local finding = check(root or "")
    if finding then
      table.insert(findings, finding)
    end
  end
  return findings
end

return M
