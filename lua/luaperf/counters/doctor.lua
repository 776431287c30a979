--- Implements perf.doctor, which says what this machine can count and what makes it noisy.
--- It changes nothing.
---
--- Hardware events are counted by the CPU, and software events by the kernel. A tracepoint is a named place
--- in the kernel's code, whose passes can be counted. An obstacle is the reason why an event cannot be
--- counted.
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local fs = require "luaperf.util.fs"
local grid = require "luaperf.util.grid"
local list = require "luaperf.counters.list"
local noise = require "luaperf.counters.noise"
local open = require "luaperf.counters.open"
local programs = require "luaperf.agent.programs"
local reasons = require "luaperf.counters.reasons"
local scopes = require "luaperf.counters.scope"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"

local M = {}

--- The status and the topic take this many columns of a line.
local LABEL_COLUMNS = 25

---@class luaperf.Finding
---@field topic string
---@field status "ok"|"no"|"noisy"
---@field finding string
---@field fix string? A command that would help, if there is one.

---@param topic string
---@param finding string
---@return luaperf.Finding
local function available(topic, finding)
  return { topic = topic, status = "ok", finding = finding }
end

---@param topic string
---@param finding string
---@param fix string?
---@return luaperf.Finding
local function unavailable(topic, finding, fix)
  return { topic = topic, status = "no", finding = finding, fix = fix }
end

--- Returns the finding on a kind of event. A command at the end of the obstacle becomes its fix.
---@param topic string
---@param benefit string What the user gets if it works.
---@param obstacle string? Why it does not work.
---@return luaperf.Finding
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
---@return luaperf.Finding[]
local function hardware_findings()
  local _ <close>, layout = open.some(events.parse("cycles"))
  local obstacle = layout.missing.cycles
  local findings = {
    ability("hardware events", "cycles, instructions and more; see `luaperf list`", obstacle),
  }
  if obstacle then
    return findings
  end
  if layout.user_reads > 0 then
    table.insert(findings, available("user-space reads", "hardware counters are read without a system call"))
  else
    local finding = "hardware counters are read with read(2), which is slower"
    table.insert(findings, unavailable("user-space reads", finding, user_read_fix()))
  end
  if fs.line("/proc/sys/kernel/nmi_watchdog") == "1" then
    local fix = "sudo sysctl kernel.nmi_watchdog=0"
    table.insert(findings, unavailable("watchdog", "it holds one of the hardware counters", fix))
  end
  return findings
end

---@return luaperf.Finding[]
local function software_findings()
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

---@return luaperf.Finding
local function tracepoint_finding()
  if sysfs.at():tracing() then
    return available("tracepoints", "see `luaperf list tracepoint`")
  end
  return unavailable("tracepoints", "tracefs is not mounted, or only root may read it", reasons.MOUNT_TRACEFS)
end

--- Returns the finding on an optional program or library.
---@param topic string
---@param name string
---@param debian_package string
---@param installed any
---@return luaperf.Finding
local function dependency(topic, name, debian_package, installed)
  if installed then
    return available(topic, name .. " is installed")
  end
  return unavailable(topic, name .. " is not installed", "sudo apt-get install " .. debian_package)
end

---@return luaperf.Finding[]
local function dependency_findings()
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

---@param findings luaperf.Finding[]
---@return string
local function show(findings)
  local rows = {}
  for _, found in ipairs(findings) do
    grid.add_wrapped_row(rows, { found.status, found.topic }, found.finding, grid.COLUMNS - LABEL_COLUMNS)
    if found.fix then
      table.insert(rows, { "       $ " .. found.fix })
    end
  end
  return grid.render(rows, "l")
end

--- Returns all the findings, as a list that prints as a table.
---@return luaperf.Finding[]
function M.doctor()
  local findings = tables.join(
    software_findings(),
    hardware_findings(),
    { tracepoint_finding() },
    dependency_findings(),
    noise.findings()
  )
  return setmetatable(findings, { __tostring = show })
end

return M
