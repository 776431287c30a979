--- Implements perf.doctor, which says what this machine can count and what makes it noisy.
--- It changes nothing.
local core = require "luaperf.core"
local core_kinds = require "luaperf.counters.core_kinds"
local events = require "luaperf.counters.events"
local fs = require "luaperf.util.fs"
local grid = require "luaperf.util.grid"
local list = require "luaperf.counters.list"
local number = require "luaperf.util.number"
local open = require "luaperf.counters.open"
local programs = require "luaperf.agent.programs"
local reasons = require "luaperf.counters.reasons"
local scopes = require "luaperf.counters.scope"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"

local M = {}

--- The status and the topic take this many columns of a line.
local LABEL_COLUMNS = 25

---@class luaperf.Diagnosis
---@field topic string
---@field status "ok"|"no"|"noisy"
---@field finding string
---@field fix string? A command that would help, if there is one.

---@param topic string
---@param finding string
---@return luaperf.Diagnosis
local function available(topic, finding)
  return { topic = topic, status = "ok", finding = finding }
end

---@param topic string
---@param finding string
---@param fix string?
---@return luaperf.Diagnosis
local function unavailable(topic, finding, fix)
  return { topic = topic, status = "no", finding = finding, fix = fix }
end

--- Returns the diagnosis of a kind of event. A command at the end of the obstacle becomes its fix.
---@param topic string
---@param benefit string What the user gets if it works.
---@param obstacle string? Why it does not work.
---@return luaperf.Diagnosis
local function ability(topic, benefit, obstacle)
  if not obstacle then
    return available(topic, benefit)
  end
  local reason, fix = obstacle:match("^(.*); .*run: (.*)$")
  return unavailable(topic, reason or obstacle, fix)
end

--- Returns the command that allows counters to be read in user space, on arm64 or on x86.
---@return string?
local function user_read_fix()
  if core.file_kind("/proc/sys/kernel/perf_user_access") then
    return "sudo sysctl kernel.perf_user_access=1"
  elseif fs.line("/sys/bus/event_source/devices/cpu/rdpmc") == "0" then
    return "echo 1 | sudo tee /sys/bus/event_source/devices/cpu/rdpmc"
  end
end

--- Returns whether the CPU's counters work and, if they do, what makes them slower or fewer.
---@return luaperf.Diagnosis[]
local function hardware_diagnoses()
  local _ <close>, layout = open.some(events.parse("cycles"))
  local obstacle = layout.missing.cycles
  local diagnoses = {
    ability("hardware events", "cycles, instructions and more; see `luaperf list`", obstacle),
  }
  if obstacle then
    return diagnoses
  end
  if layout.user_reads > 0 then
    table.insert(diagnoses, available("user-space reads", "hardware counters are read without a system call"))
  else
    local finding = "hardware counters are read with read(2), which is slower"
    table.insert(diagnoses, unavailable("user-space reads", finding, user_read_fix()))
  end
  if fs.line("/proc/sys/kernel/nmi_watchdog") == "1" then
    local fix = "sudo sysctl kernel.nmi_watchdog=0"
    table.insert(diagnoses, unavailable("watchdog", "it holds one of the hardware counters", fix))
  end
  return diagnoses
end

---@return luaperf.Diagnosis[]
local function software_diagnoses()
  local whole_system = scopes.of({ cpus = "all" })
  return {
    available("Lua VM", "lua.instructions, lua.allocations, lua.bytes and lua.collections"),
    ability("software events", "task-clock, page-faults and more", list.obstacle("task-clock")),
    ability(
      "kernel mode",
      "counts include what the kernel does for the code",
      list.obstacle("page-faults:k")
    ),
    ability("whole system", "any process and CPU", list.obstacle("cpu-clock", whole_system)),
  }
end

---@return luaperf.Diagnosis
local function tracepoint_diagnosis()
  if sysfs.at():tracing() then
    return available("tracepoints", "see `luaperf list tracepoint`")
  end
  return unavailable("tracepoints", "tracefs is not mounted, or only root may read it", reasons.MOUNT_TRACEFS)
end

--- Returns the diagnosis of an optional program or library.
---@param topic string
---@param name string
---@param debian_package string
---@param installed any
---@return luaperf.Diagnosis
local function dependency(topic, name, debian_package, installed)
  if installed then
    return available(topic, name .. " is installed")
  end
  return unavailable(topic, name .. " is not installed", "sudo apt-get install " .. debian_package)
end

---@return luaperf.Diagnosis[]
local function dependency_diagnoses()
  return {
    dependency("perf backend", "perf", "linux-perf", programs.find("perf")),
    dependency("vendor events", "libpfm4", "libpfm4", core.vendor_events()),
    dependency(
      "REPL editing",
      "lua-readline",
      "lua-readline",
      (package.searchpath("readline", package.path))
    ),
  }
end

local CPU = "/sys/devices/system/cpu/"
local CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
local POOR_CLOCKS = { hpet = true, acpi_pm = true, jiffies = true }
local TURBO = "the speed follows the temperature"

--- A check is given the directory that stands for "/". It returns nil if it has nothing to report.
---@alias luaperf.DisturbanceCheck fun(root: string): luaperf.Diagnosis?

---@param topic string
---@param finding string
---@param fix string?
---@return luaperf.Diagnosis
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
---@return luaperf.DisturbanceCheck
local function switch_check(switch)
  local path = CPU .. switch.file
  return function(root)
    if fs.line(root .. path) == switch.noisy then
      return noisy(switch.topic, switch.why, command_to_set(path, switch.quiet))
    end
  end
end

---@type luaperf.DisturbanceCheck
local function check_governor(root)
  local governor = fs.line(root .. CPU .. "cpu0/cpufreq/scaling_governor") or ""
  if governor ~= "" and governor ~= "performance" then
    local finding = ("the governor '%s' changes it with the load"):format(governor)
    local fix = command_to_set(CPU .. "cpu*/cpufreq/scaling_governor", "performance")
    return noisy("CPU frequency", finding, fix)
  end
end

---@type luaperf.DisturbanceCheck
local function check_clock(root)
  local source = fs.line(root .. CLOCK_SOURCE)
  if POOR_CLOCKS[source] then
    local finding = ("the clock source '%s' is slow or coarse"):format(source)
    return noisy("clock", finding, command_to_set(CLOCK_SOURCE, "tsc"))
  end
end

---@type luaperf.DisturbanceCheck
local function check_quota(root)
  local limit = fs.line(root .. "/sys/fs/cgroup/cpu.max") or ""
  local quota, period = limit:match("^(%d+) (%d+)")
  if quota then
    local cpus = number.significant(quota / period)
    local finding = "this container is stopped when it uses more than %s CPUs; give it whole CPUs instead"
    return noisy("CPU quota", finding:format(cpus), "docker run --cpuset-cpus=0,1 ...")
  end
end

---@type luaperf.DisturbanceCheck
local function check_hypervisor(root)
  local cpuinfo = fs.read(root .. "/proc/cpuinfo") or ""
  if cpuinfo:find(" hypervisor[ \n]") then
    return noisy("virtual machine", "others on its host change its speed; trust ratios more than times")
  end
end

---@type luaperf.DisturbanceCheck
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
---@type luaperf.DisturbanceCheck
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

--- Returns a diagnosis of each setting or condition that makes timings vary, and one for the load.
---@param root? string A directory to read in place of "/".
---@return luaperf.Diagnosis[]
function M.disturbances(root)
  local diagnoses = {}
  for _, check in ipairs(CHECKS) do
    local finding = check(root or "")
    if finding then
      table.insert(diagnoses, finding)
    end
  end
  return diagnoses
end

---@param diagnoses luaperf.Diagnosis[]
---@return string
local function show(diagnoses)
  local rows = {}
  for _, found in ipairs(diagnoses) do
    grid.add_wrapped_row(rows, { found.status, found.topic }, found.finding, grid.COLUMNS - LABEL_COLUMNS)
    if found.fix then
      table.insert(rows, { "       $ " .. found.fix })
    end
  end
  return grid.render(rows, "l")
end

--- Returns all the diagnoses, as a list that prints as a table.
---@return luaperf.Diagnosis[]
function M.doctor()
  local diagnoses = tables.join(
    software_diagnoses(),
    hardware_diagnoses(),
    { tracepoint_diagnosis() },
    dependency_diagnoses(),
    M.disturbances()
  )
  return setmetatable(diagnoses, { __tostring = show })
end

return M
