--- Whose events are counted: the threads and CPUs that a set of options stands for.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"

local M = {}

local ESRCH, ENODEV = 3, 19

---@class luaperf.Place
---@field pid integer A thread; 0 for the calling one, -1 for all.
---@field cpu integer -1 for any.

---@class luaperf.Scope
---@field places luaperf.Place[]
---@field own boolean? The calling thread, and nothing else.
---@field foreign boolean? Not this Lua state.
---@field inherit boolean? Threads and processes started later too.
---@field threads_only boolean? Of those, only the threads.
---@field on_exec boolean? Starts in a child when that executes a program.
---@field cpus integer[]?

---@class luaperf.ScopeOptions
---@field pid integer? Another process, with all its threads.
---@field cpus (integer[]|string)? CPU numbers, a list such as "0-3,8", or "all". Without a pid, all that runs there.
---@field inherit boolean? Also the threads and processes that are started later.

---@type table<string, luaperf.Rule>
M.RULES = {
  pid = check.integer(1, 0x7fffffff),
  inherit = check.of_type("boolean"),
  cpus = {
    ('"all", a list of CPU numbers below %d, or a string such as "0-3,8"'):format(sysfs.MAX_CPUS),
    function(value)
      for _, cpu in ipairs(tables.is_list(value) and value or {}) do
        if not check.integer(0, sysfs.MAX_CPUS - 1)[2](cpu) then
          return false
        end
      end
      return value == "all"
        or type(value) == "string" and sysfs.cpu_list(value)
        or tables.is_list(value) and value[1]
    end,
  },
}

--- Those of the wanted CPUs that are online, each once.
---@param wanted integer[]|string
---@param machine luaperf.Sysfs
---@return integer[]
local function online(wanted, machine)
  local chosen, cpus = {}, {}
  for _, cpu in
    ipairs(type(wanted) == "table" and wanted or sysfs.cpu_list(wanted --[[@as string]]) or {})
  do
    chosen[cpu] = true
  end
  for _, cpu in ipairs(machine:online_cpus()) do
    cpus[#cpus + 1] = (wanted == "all" or chosen[cpu]) and cpu or nil
  end
  return cpus
end

--- The kernel counts one thread at a time, even when given a process's id.
---@param pid integer
---@return integer[]
function M.threads(pid)
  local tids = {}
  for i, name in ipairs(core.list_directory(("/proc/%d/task"):format(pid)) or {}) do
    tids[i] = tonumber(name)
  end
  return tids
end

--- A process whose first thread has ended looks like a zombie while the others run.
---@param pid integer
---@return boolean
function M.gone(pid)
  local stat = fs.line(("/proc/%d/stat"):format(pid))
  return not stat or stat:find("%) [ZX] [^)]*$") ~= nil and #M.threads(pid) < 2
end

---@param options luaperf.ScopeOptions
---@param machine? luaperf.Sysfs
---@return luaperf.Scope?
---@return string? message
---@return integer? errno
function M.of(options, machine)
  local pid = options.pid and math.floor(options.pid)
  local cpus = options.cpus and online(options.cpus, machine or sysfs.at())
  if cpus and not cpus[1] then
    return nil, "none of those CPUs is online", ENODEV
  elseif pid and M.gone(pid) then
    return nil, ("there is no process %d"):format(pid), ESRCH
  end
  cpus = not (pid and options.cpus == "all") and cpus or nil
  local scope = { places = {}, cpus = cpus, own = not (pid or cpus or options.inherit) }
  for _, tid in ipairs(pid and M.threads(pid) or { cpus and -1 or 0 }) do
    for _, cpu in ipairs(cpus or { -1 }) do
      table.insert(scope.places, { pid = tid, cpu = cpu })
    end
  end
  scope.foreign = pid ~= core.pid() and (pid or cpus) ~= nil
  scope.inherit, scope.threads_only = pid ~= nil or options.inherit and not cpus, pid and not options.inherit
  return scope
end

--- The programs that this thread starts from now on, from their first instruction.
---@type luaperf.Scope
M.COMMANDS = { places = { { pid = 0, cpu = -1 } }, foreign = true, inherit = true, on_exec = true }

return M
