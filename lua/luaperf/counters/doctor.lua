--- Implements perf.doctor, which says what this machine can count and what makes it noisy.
--- It changes nothing.
local core = require "luaperf.core"
local core_kinds = require "luaperf.counters.core_kinds"
local events = require "luaperf.counters.events"
local fs = require "luaperf.util.fs"
local grid = require "luaperf.util.grid"
local list = require "luaperf.counters.list"
local number = require "luaperf.util.number"
local counting = require "luaperf.agent.counting"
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

--- Adds a diagnosis to the list.
---@alias luaperf.AddDiagnosis fun(status: "ok"|"no"|"noisy", topic: string, finding: string, fix: string?)

--- Returns an empty list of diagnoses, and the function that adds to it.
---@return luaperf.Diagnosis[]
---@return luaperf.AddDiagnosis
local function new_diagnoses()
  local diagnoses = {}
  local function add(status, topic, finding, fix)
    table.insert(diagnoses, { status = status, topic = topic, finding = finding, fix = fix })
  end
  return diagnoses, add
end

--- Adds the diagnosis of a kind of event. A command at the end of the obstacle becomes its fix.
---@param add luaperf.AddDiagnosis
---@param topic string
---@param benefit string What the user gets if it works.
---@param obstacle string? Why it does not work.
local function add_ability(add, topic, benefit, obstacle)
  if obstacle then
    local reason, fix = obstacle:match("^(.*); .*run: (.*)$")
    add("no", topic, reason or obstacle, fix)
  else
    add("ok", topic, benefit)
  end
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

--- Says whether the CPU's counters work and, if they do, what makes them slower or fewer.
---@param add luaperf.AddDiagnosis
local function diagnose_hardware(add)
  local _ <close>, layout = counting.some(events.parse("cycles"))
  local obstacle = layout.missing.cycles
  add_ability(add, "hardware events", "cycles, instructions and more; see `luaperf list`", obstacle)
  if obstacle then
    return
  end
  if layout.user_reads > 0 then
    add("ok", "user-space reads", "hardware counters are read without a system call")
  else
    add("no", "user-space reads", "hardware counters are read with read(2), which is slower", user_read_fix())
  end
  if fs.line("/proc/sys/kernel/nmi_watchdog") == "1" then
    add("no", "watchdog", "it holds one of the hardware counters", "sudo sysctl kernel.nmi_watchdog=0")
  end
end

--- Says which kinds of event can be counted.
---@param add luaperf.AddDiagnosis
local function diagnose_events(add)
  add("ok", "Lua VM", "lua.instructions, lua.allocations, lua.bytes and lua.collections")
  add_ability(add, "software events", "task-clock, page-faults and more", list.obstacle("task-clock"))
  local kernel_obstacle = list.obstacle("page-faults:k")
  add_ability(add, "kernel mode", "counts include what the kernel does for the code", kernel_obstacle)
  local whole_system = scopes.of({ cpus = "all" })
  add_ability(add, "whole system", "any process and CPU", list.obstacle("cpu-clock", whole_system))
  diagnose_hardware(add)
  if sysfs.at():tracing() then
    add("ok", "tracepoints", "see `luaperf list tracepoint`")
  else
    add("no", "tracepoints", "tracefs is not mounted, or only root may read it", reasons.MOUNT_TRACEFS)
  end
end

--- Says which of the optional programs and libraries are installed.
---@param add luaperf.AddDiagnosis
local function diagnose_dependencies(add)
  local function dependency(topic, name, debian_package, installed)
    if installed then
      add("ok", topic, name .. " is installed")
    else
      add("no", topic, name .. " is not installed", "sudo apt-get install " .. debian_package)
    end
  end
  dependency("perf backend", "perf", "linux-perf", programs.find("perf"))
  dependency("vendor events", "libpfm4", "libpfm4", core.vendor_events())
  dependency("REPL editing", "lua-readline", "lua-readline", package.searchpath("readline", package.path))
end

--- Says which runtimes can be measured on.
---@param add luaperf.AddDiagnosis
---@param installed luaperf.InstalledRuntime[]
local function diagnose_runtimes(add, installed)
  for _, found in ipairs(installed) do
    local finding = found.refusal or ("%s, release %s"):format(found.name, found.release)
    add(found.refusal and "no" or "ok", "--lua " .. found.program, finding)
  end
end

local CPU = "/sys/devices/system/cpu/"
local CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
local POOR_CLOCKS = { hpet = true, acpi_pm = true, jiffies = true }
local TURBO = "the speed follows the temperature"

--- The files in CPU that have one noisy value and one quiet value.
local SWITCHES = {
  { topic = "turbo", file = "intel_pstate/no_turbo", noisy = "0", quiet = "1", why = TURBO },
  { topic = "turbo", file = "cpufreq/boost", noisy = "1", quiet = "0", why = TURBO },
  {
    topic = "SMT",
    file = "smt/control",
    noisy = "on",
    quiet = "off",
    why = "another thread may share the core",
  },
}

---@param path string
---@param value string
---@return string
local function command_to_set(path, value)
  return ("echo %s | sudo tee %s"):format(value, path)
end

--- Says what makes the speed of the CPUs vary.
---@param add luaperf.AddDiagnosis
---@param root string The directory that stands for "/".
local function diagnose_cpus(add, root)
  local governor = fs.line(root .. CPU .. "cpu0/cpufreq/scaling_governor") or ""
  if governor ~= "" and governor ~= "performance" then
    local fix = command_to_set(CPU .. "cpu*/cpufreq/scaling_governor", "performance")
    add("noisy", "CPU frequency", ("the governor '%s' changes it with the load"):format(governor), fix)
  end
  for _, switch in ipairs(SWITCHES) do
    if fs.line(root .. CPU .. switch.file) == switch.noisy then
      add("noisy", switch.topic, switch.why, command_to_set(CPU .. switch.file, switch.quiet))
    end
  end
  local kinds = core_kinds.usable(sysfs.at(root .. "/sys"))
  if #kinds > 1 then
    local chosen = assert(core_kinds.choose(kinds))
    local finding = "%d kinds; benchmarks keep to the %s, but stat and traces do not"
    local fix = ("taskset -c %s COMMAND"):format(table.concat(chosen.cpus, ","))
    add("noisy", "cores", finding:format(#kinds, chosen.name), fix)
  end
end

--- Says what else disturbs a timing: a poor clock, a container's quota, and other guests of the same host.
---@param add luaperf.AddDiagnosis
---@param root string
local function diagnose_surroundings(add, root)
  local source = fs.line(root .. CLOCK_SOURCE)
  if POOR_CLOCKS[source] then
    local finding = ("the clock source '%s' is slow or coarse"):format(source)
    add("noisy", "clock", finding, command_to_set(CLOCK_SOURCE, "tsc"))
  end
  local quota = core_kinds.quota(sysfs.at(root .. "/sys"))
  if quota then
    local cpus = number.significant(quota)
    local finding = "this container is stopped when it uses more than %s CPUs; give it whole CPUs instead"
    add("noisy", "CPU quota", finding:format(cpus), "docker run --cpuset-cpus=0,1 ...")
  end
  if (fs.read(root .. "/proc/cpuinfo") or ""):find(" hypervisor[ \n]") then
    add("noisy", "virtual machine", "others on its host change its speed; trust ratios more than times")
  end
end

--- The load is always reported. It is noisy when more than half of the CPUs are busy.
---@param add luaperf.AddDiagnosis
---@param root string
local function diagnose_load(add, root)
  local averages = fs.line(root .. "/proc/loadavg") or ""
  local load = tonumber(averages:match("^[%d.]*")) or 0
  local cpus = #sysfs.at(root .. "/sys"):online_cpus()
  local finding = ("%s over the last minute, on %d CPUs"):format(number.fixed(load, 2), cpus)
  if load > cpus / 2 then
    add("noisy", "load", finding .. "; stop other work", "ps aux --sort=-%cpu | head")
  else
    add("ok", "load", finding)
  end
end

--- Returns a diagnosis of each setting or condition that makes timings vary, and one for the load.
---@param root string A directory to read in place of "/", or "".
---@return luaperf.Diagnosis[]
function M.disturbances(root)
  local diagnoses, add = new_diagnoses()
  diagnose_cpus(add, root)
  diagnose_surroundings(add, root)
  diagnose_load(add, root)
  return diagnoses
end

---@param diagnoses luaperf.Diagnosis[]
---@return string
local function show(diagnoses)
  local rows = {}
  for _, found in ipairs(diagnoses) do
    grid.add_wrapped_row(rows, { found.status, found.topic }, found.finding, grid.columns() - LABEL_COLUMNS)
    if found.fix then
      table.insert(rows, { "       $ " .. found.fix })
    end
  end
  return grid.render(rows, "l")
end

--- Returns all the diagnoses, as a list that prints as a table.
---@param installed luaperf.InstalledRuntime[]
---@return luaperf.Diagnosis[]
function M.doctor(installed)
  local diagnoses, add = new_diagnoses()
  diagnose_events(add)
  diagnose_dependencies(add)
  diagnose_runtimes(add, installed)
  tables.append(diagnoses, M.disturbances(""))
  return setmetatable(diagnoses, { __tostring = show })
end

return M
