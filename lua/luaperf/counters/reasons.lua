--- Says why an event cannot be counted, and what would help.
local fs = require "luaperf.util.fs"
local sysfs = require "luaperf.counters.sysfs"

local M = {}

local EPERM, ENOENT, ESRCH, E2BIG, EACCES, ENODEV = 1, 2, 3, 7, 13, 19
local ENFILE, EMFILE, ENOSYS, EOPNOTSUPP = 23, 24, 38, 95

M.MOUNT_TRACEFS = "sudo mount -t tracefs tracefs /sys/kernel/tracing"

M.NO_PMU = "this machine has no hardware PMU, as is usual in a VM; use bare metal or enable the virtual PMU"

---@return integer?
function M.paranoid()
  return math.tointeger(tonumber(fs.line("/proc/sys/kernel/perf_event_paranoid") or ""))
end

---@param needed integer The highest kernel.perf_event_paranoid that would do.
---@return string
function M.not_permitted(needed)
  local paranoid = M.paranoid()
  if paranoid and paranoid > needed then
    return ("not permitted while kernel.perf_event_paranoid is %d; be root, or run: %s%d"):format(
      paranoid,
      "sudo sysctl kernel.perf_event_paranoid=",
      needed
    )
  end
  return "perf_event_open is not permitted; count your own processes, and in a container add CAP_PERFMON"
end

---@param event luaperf.Event
---@param errno integer
---@param message string
---@param needed integer As for not_permitted.
---@return string
function M.refusal(event, errno, message, needed)
  if errno == EACCES or errno == EPERM then
    return M.not_permitted(needed)
  elseif errno == ESRCH then
    return "the process has ended"
  elseif errno == EMFILE or errno == ENFILE then
    return "each event takes a descriptor for each thread and CPU, and they ran out; raise `ulimit -n`"
  elseif errno == E2BIG then
    return "there are too few counters for its whole group; make the group smaller"
  elseif errno == ENOSYS then
    return "this kernel or sandbox has no perf_event_open; the lua.* events work without it"
  elseif event.hardware and not sysfs.at():cores()[1] then
    return M.NO_PMU
  elseif errno == ENOENT or errno == ENODEV or errno == EOPNOTSUPP then
    return "this CPU or kernel does not have the event; `luaperf list` shows what works here"
  end
  return ("the kernel refused it (%s); `luaperf list` shows what works here"):format(message)
end

return M
