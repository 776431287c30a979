--- perf.doctor: what this machine can count, and what makes it noisy. It changes nothing.
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local fs = require "luaperf.util.fs"
local grid = require "luaperf.util.grid"
local list = require "luaperf.counters.list"
local number = require "luaperf.util.number"
local open = require "luaperf.counters.open"
local reasons = require "luaperf.counters.reasons"
local scopes = require "luaperf.counters.scope"
local subprocess = require "luaperf.util.subprocess"
local sysfs = require "luaperf.counters.sysfs"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Finding
---@field topic string
---@field status "ok"|"no"|"noisy"
---@field finding string
---@field fix string? A command, where one would help.

---@alias luaperf.AddFinding fun(topic: string, status: "ok"|"no"|"noisy", finding: string, fix: string?)

---@param add luaperf.AddFinding
---@param topic string
---@param works string
---@param obstacle string?
local function add_ability(add, topic, works, obstacle)
  local finding, fix = (obstacle or ""):match("^(.*); .*run: (.*)$")
  add(topic, obstacle and "no" or "ok", finding or obstacle or works, fix)
end

---@param add luaperf.AddFinding
local function hardware(add)
  local _ <close>, layout = open.some(events.parse("cycles"))
  add_ability(
    add,
    "hardware events",
    "cycles, instructions and more; see `luaperf list`",
    layout.missing.cycles
  )
  if layout.missing.cycles then
    return
  elseif layout.user_reads > 0 then
    add("user-space reads", "ok", "hardware counters are read without a system call")
  else
    local arm = core.file_kind("/proc/sys/kernel/perf_user_access")
    local off = fs.line("/sys/bus/event_source/devices/cpu/rdpmc") == "0"
    local fix = arm and "sudo sysctl kernel.perf_user_access=1"
      or off and "echo 1 | sudo tee /sys/bus/event_source/devices/cpu/rdpmc"
    add("user-space reads", "no", "hardware counters are read with read(2), which is slower", fix or nil)
  end
  if fs.line("/proc/sys/kernel/nmi_watchdog") == "1" then
    add("watchdog", "no", "it holds one of the hardware counters", "sudo sysctl kernel.nmi_watchdog=0")
  end
end

---@param add luaperf.AddFinding
local function abilities(add)
  add("Lua VM", "ok", "lua.instructions, lua.allocations, lua.bytes and lua.collections")
  add_ability(add, "software events", "task-clock, page-faults and more", list.obstacle("task-clock"))
  add_ability(
    add,
    "kernel mode",
    "counts include what the kernel does for the code",
    list.obstacle("page-faults:k")
  )
  add_ability(
    add,
    "whole system",
    "any process and CPU",
    list.obstacle("cpu-clock", scopes.of({ cpus = "all" }))
  )
  hardware(add)
  if sysfs.at():tracing() then
    add("tracepoints", "ok", "see `luaperf list tracepoint`")
  else
    add("tracepoints", "no", "tracefs is not mounted, or only root may read it", reasons.MOUNT_TRACEFS)
  end
  for _, row in ipairs({
    { "perf backend", subprocess.find_program("perf"), "perf", "linux-perf" },
    { "vendor events", core.vendor_events(), "libpfm4", "libpfm4" },
    { "REPL editing", package.searchpath("readline", package.path), "lua-readline", "lua-readline" },
  }) do
    local topic, present, name, package = table.unpack(row, 1, 4)
    local fix = not present and "sudo apt-get install " .. package or nil
    add(topic, present and "ok" or "no", name .. (present and " is installed" or " is not installed"), fix)
  end
end

--- What makes timings vary.
---@param add luaperf.AddFinding
---@param root string In place of "/".
function M.noise(add, root)
  local cpu = "/sys/devices/system/cpu/"
  local function line(path)
    return fs.line(root .. path) or ""
  end
  local function setting(topic, path, bad, finding, good)
    if line(path) == bad then
      add(topic, "noisy", finding, ("echo %s | sudo tee %s"):format(good, path))
    end
  end
  local governor = line(cpu .. "cpu0/cpufreq/scaling_governor")
  if governor ~= "" and governor ~= "performance" then
    local fix = "echo performance | sudo tee " .. cpu .. "cpu*/cpufreq/scaling_governor"
    add("CPU frequency", "noisy", ("the governor '%s' changes it with the load"):format(governor), fix)
  end
  setting("turbo", cpu .. "intel_pstate/no_turbo", "0", "the speed follows the temperature", "1")
  setting("turbo", cpu .. "cpufreq/boost", "1", "the speed follows the temperature", "0")
  setting("SMT", cpu .. "smt/control", "on", "another thread may share the core", "off")
  local source = line("/sys/devices/system/clocksource/clocksource0/current_clocksource")
  if source == "hpet" or source == "acpi_pm" or source == "jiffies" then
    local fix = "echo tsc | sudo tee /sys/devices/system/clocksource/clocksource0/current_clocksource"
    add("clock", "noisy", ("the clock source '%s' is slow or coarse"):format(source), fix)
  end
  local quota, period = line("/sys/fs/cgroup/cpu.max"):match("^(%d+) (%d+)")
  if quota then
    local finding = ("this container is stopped when it uses more than %s CPUs"):format(
      number.significant(quota / period)
    )
    add("CPU quota", "noisy", finding .. "; give it whole CPUs instead", "docker run --cpuset-cpus=0,1 ...")
  end
  if (fs.read(root .. "/proc/cpuinfo") or ""):find(" hypervisor[ \n]") then
    add("virtual machine", "noisy", "other guests change its speed; trust ratios more than times")
  end
  local load, cpus =
    tonumber(line("/proc/loadavg"):match("^[%d.]*")) or 0, #sysfs.at(root .. "/sys"):online_cpus()
  local busy, finding =
    load > cpus / 2, ("%s over the last minute, on %d CPUs"):format(number.fixed(load, 2), cpus)
  add(
    "load",
    busy and "noisy" or "ok",
    finding .. (busy and "; stop other work" or ""),
    busy and "ps aux --sort=-%cpu | head" or nil
  )
end

---@param findings luaperf.Finding[]
---@return string
local function show(findings)
  local rows = {}
  for _, found in ipairs(findings) do
    ---@type string, string
    local status, topic = found.status, found.topic
    for _, line in ipairs(text.wrap(found.finding, grid.COLUMNS - 25)) do
      rows[#rows + 1], status, topic = { status, topic, line }, "", ""
    end
    rows[#rows + 1] = found.fix and { "       $ " .. found.fix }
  end
  return grid.render(rows, "l")
end

---@return luaperf.Finding[]
function M.doctor()
  local findings = {}
  local function add(topic, status, finding, fix)
    findings[#findings + 1] = { topic = topic, status = status, finding = finding, fix = fix }
  end
  abilities(add)
  M.noise(add, "")
  return setmetatable(findings, { __tostring = show })
end

return M
