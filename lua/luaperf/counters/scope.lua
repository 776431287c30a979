--- Works out whose events are counted: the threads and CPUs that a caller's options stand for.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"

local M = {}

local ESRCH = 3
local ENODEV = 19

-- perf_event_open(2) gives these values of `pid` and `cpu` a special meaning.
local CALLING_THREAD = 0
local ALL_THREADS = -1
local ANY_CPU = -1

--- A place is the pair of thread and CPU for which one counter is opened.
---@class luaperf.Place
---@field pid integer A thread's id, 0 for the calling thread, or -1 for all threads.
---@field cpu integer A CPU's number, or -1 for any CPU.

---@class luaperf.Scope
---@field places luaperf.Place[]
---@field own boolean? It covers the calling thread, and nothing else.
---@field foreign boolean? It is not about this Lua state, so the Lua VM cannot be counted.
---@field inherit boolean? It also covers the threads and processes that are started later.
---@field threads_only boolean? With `inherit`, it covers new threads but not new processes.
---@field on_exec boolean? Counting starts in a child when that executes a program.
---@field cpus integer[]? It is limited to these CPUs.

---@class luaperf.ScopeOptions
---@field pid integer? Counts this process, with all its threads.
---@field cpus (integer[]|string)? CPU numbers, "0-3,8" or "all". Without a pid, all that runs there is counted.
---@field inherit boolean? Also counts the threads and processes that are started later.

local CPU_NUMBER = check.integer(0, sysfs.MAX_CPUS - 1)

---@param value any
---@return boolean
local function names_cpus(value)
  if type(value) == "string" then
    return value == "all" or sysfs.cpu_list(value) ~= nil
  elseif not check.is_list(value) then
    return false
  end
  for _, cpu in ipairs(value) do
    if not check.obeys(cpu, CPU_NUMBER) then
      return false
    end
  end
  return #value > 0
end

--- These are the rules for the fields of luaperf.ScopeOptions.
---@type table<string, luaperf.Rule>
M.RULES = {
  pid = check.integer(1, 0x7fffffff),
  inherit = check.of_type("boolean"),
  cpus = {
    ('"all", a list of CPU numbers below %d, or a string such as "0-3,8"'):format(sysfs.MAX_CPUS),
    names_cpus,
  },
}

--- Returns those of the wanted CPUs that are online, each once and in order.
---@param wanted integer[]|string
---@param machine luaperf.Sysfs
---@return integer[]
local function online_among(wanted, machine)
  local online = machine:online_cpus()
  if wanted == "all" then
    return online
  end
  return tables.common(
    online,
    type(wanted) == "table" and wanted or sysfs.cpu_list(wanted --[[@as string]]) or {}
  )
end

--- Returns the ids of a process's threads. The kernel counts one thread at a time, even when it is
--- given the id of a process.
---@param pid integer
---@return integer[]
function M.threads(pid)
  local names = core.list_directory(("/proc/%d/task"):format(pid)) or {}
  local tids = {}
  for i, name in ipairs(names) do
    tids[i] = tonumber(name)
  end
  return tids
end

--- Returns whether a scope has every thread that a process has now.
---@param scope luaperf.Scope
---@param pid integer
---@return boolean
function M.has_all_threads(scope, pid)
  local threads = M.threads(pid)
  return #tables.common(threads, tables.column(scope.places, "pid")) == #threads
end

--- Returns whether a process has ended, or never existed.
---@param pid integer
---@return boolean
function M.gone(pid)
  local stat = fs.line(("/proc/%d/stat"):format(pid))
  if not stat then
    return true
  end
  -- A process whose first thread has ended looks like a zombie while its other threads run.
  local is_zombie = stat:find("%) [ZX] [^)]*$") ~= nil
  return is_zombie and #M.threads(pid) < 2
end

--- Returns a place for each pair of a thread and a CPU.
---@param tids integer[]
---@param cpus integer[]
---@return luaperf.Place[]
local function places_of(tids, cpus)
  local places = {}
  for _, tid in ipairs(tids) do
    for _, cpu in ipairs(cpus) do
      table.insert(places, { pid = tid, cpu = cpu })
    end
  end
  return places
end

--- Returns the scope that the options stand for. It fails if the process or the CPUs are not there.
---@param options luaperf.ScopeOptions
---@param machine? luaperf.Sysfs
---@param counting_pid? integer The process that will open the counters, if it is not this one.
---@return luaperf.Scope?
---@return string? message
---@return integer? errno
function M.of(options, machine, counting_pid)
  local pid = options.pid and math.floor(options.pid)
  local cpus = options.cpus and online_among(options.cpus, machine or sysfs.at())
  if cpus and #cpus == 0 then
    return nil, "none of those CPUs is online", ENODEV
  elseif pid and M.gone(pid) then
    return nil, ("there is no process %d"):format(pid), ESRCH
  end

  if pid then
    if options.cpus == "all" then
      cpus = nil -- One counter for each thread then does, in place of one for each CPU too.
    end
    return {
      places = places_of(M.threads(pid), cpus or { ANY_CPU }),
      cpus = cpus,
      foreign = pid ~= (counting_pid or core.pid()),
      inherit = true,
      threads_only = not options.inherit,
    }
  elseif cpus then
    return { places = places_of({ ALL_THREADS }, cpus), cpus = cpus, foreign = true }
  end
  local places = places_of({ CALLING_THREAD }, { ANY_CPU })
  return { places = places, own = not options.inherit, inherit = options.inherit }
end

return M
