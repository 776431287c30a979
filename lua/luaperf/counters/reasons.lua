--- Says why an event cannot be counted, and what would help.
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local sysfs = require "luaperf.counters.sysfs"

local M = {}

local EPERM = 1
local ENOENT = 2
local ESRCH = 3
local E2BIG = 7
local EACCES = 13
local ENODEV = 19
local ENOSYS = 38
local EOPNOTSUPP = 95

M.MOUNT_TRACEFS = "sudo mount -t tracefs tracefs /sys/kernel/tracing"

M.NO_PMU = "this machine has no hardware PMU, as is usual in a VM; use bare metal or enable the virtual PMU"

--- Returns kernel.perf_event_paranoid. The higher it is, the less an ordinary user may count.
---@return integer?
local function paranoid_level()
  return math.tointeger(tonumber(fs.line("/proc/sys/kernel/perf_event_paranoid") or ""))
end

--- Explains that counting is not permitted, and how to permit it.
---@param needed integer The highest kernel.perf_event_paranoid that would permit it.
---@return string
function M.not_permitted(needed)
  local paranoid = paranoid_level()
  if paranoid and paranoid > needed then
    local fix = ("sudo sysctl kernel.perf_event_paranoid=%d"):format(needed)
    return ("not permitted while kernel.perf_event_paranoid is %d; be root, or run: %s"):format(paranoid, fix)
  end
  return "perf_event_open is not permitted; count your own processes, and in a container add CAP_PERFMON"
end

--- Explains why the kernel refused to open an event.
---@param event luaperf.Event
---@param errno integer
---@param message string The system's own words for `errno`.
---@param needed integer The highest kernel.perf_event_paranoid that would permit it.
---@return string
function M.refusal(event, errno, message, needed)
  if errno == EACCES or errno == EPERM then
    return M.not_permitted(needed)
  elseif errno == ESRCH then
    return "the process has ended"
  elseif errors.is_out_of_descriptors(errno) then
    return "each event takes a descriptor for each thread and CPU, and they ran out; raise `ulimit -n`"
  elseif errno == E2BIG then
    return "there are too few counters for its whole group; make the group smaller"
  elseif errno == ENOSYS then
    return "this kernel or sandbox has no perf_event_open; the lua.* events work without it"
  elseif event.hardware and #sysfs.at():cores() == 0 then
    return M.NO_PMU
  elseif errno == ENOENT or errno == ENODEV or errno == EOPNOTSUPP then
    return "this CPU or kernel does not have the event; `luaperf list` shows what works here"
  end
  return ("the kernel refused it (%s); `luaperf list` shows what works here"):format(message)
end

return M
