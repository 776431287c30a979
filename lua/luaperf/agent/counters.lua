--- Opens events over a scope, in as few kernel groups as will work. Both the agent and the tool use it.
---
--- When a PMU has too few counters, events take turns, and each count is scaled up from the time in which it ran to
--- the time in which it was enabled. counters/outcomes.lua puts the outcome into words.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"

local M = {}

local ESRCH = 3
local E2BIG = 7
local EACCES = 13
local EINVAL = 22
local ENOSPC = 28
local EOPNOTSUPP = 95

-- These are from linux/perf_event.h.
local TYPE_SOFTWARE = 1
local TYPE_TRACEPOINT = 2
local CONFIG_DUMMY = 9

--- The metatable of a table of counts has the function that made it at index 1, and the coverage by event at this
--- index. The C module looks for them there, because an array index is the quickest to find.
M.COVERAGE = 2

---@type luaperf.Scope
local OWN_THREAD = { places = { { pid = 0, cpu = -1 } }, own = true }

--- This scope covers the programs that this thread starts from now on, from their first instruction.
---@type luaperf.Scope
M.COMMANDS = { places = OWN_THREAD.places, foreign = true, inherit = true, on_exec = true }

--- An opener adds events to one handle, each in the slot of its position in `events`.
---@class luaperf.Opener
---@field counters luaperf.Counters
---@field events luaperf.Event[]
---@field scope luaperf.Scope
---@field share_hardware boolean If true, the hardware events share a group.
---@field groups table<string, integer> For each group key, the group that new counters join.

--- Adds a counter to the group under `key`, or starts another group if that one is full.
---@param opener luaperf.Opener
---@param slot integer
---@param request table The fields for core.counters_add.
---@param key string
---@return integer? errno It is nil on success.
---@return string? message
local function add_to_group(opener, slot, request, key)
  local existing = opener.groups[key]
  local group, message, errno = core.counters_add(opener.counters, slot, request, existing)
  local may_be_full = existing and (errno == EINVAL or errno == ENOSPC or errno == E2BIG)
  if may_be_full then
    group, message, errno = core.counters_add(opener.counters, slot, request)
    if group and opener.events[slot].group then
      -- The event works alone, but the caller's braces forbid splitting the group.
      core.counters_drop(opener.counters, group)
      return E2BIG, "does not fit"
    end
  end
  opener.groups[key] = group or existing
  return errno, message
end

--- Adds a counter, and asks for less each time that the kernel refuses. The changes stay in
--- `request`, so that the event's other counters start from what worked.
---@param opener luaperf.Opener
---@param slot integer
---@param request table
---@param key string
---@return integer? errno It is nil on success.
---@return string? message
local function add_with_fallbacks(opener, slot, request, key)
  local event = opener.events[slot]
  local errno, message = add_to_group(opener, slot, request, key)

  -- Before Linux 5.13, new threads cannot be followed without following child processes too.
  if errno == EINVAL and request.inherit_thread then
    request.inherit_thread = nil
    errno, message = add_to_group(opener, slot, request, key)
    request.includes_children = not errno or errno == EACCES
  end

  -- A user who may not count the kernel may still count user mode.
  if errno == EACCES and not (event.mode or event.kernel_only or request.exclude_kernel) then
    request.exclude_kernel = true
    request.exclude_hv = true
    errno, message = add_to_group(opener, slot, request, key)
    if errno == EINVAL then
      -- This PMU cannot leave the kernel out, so the real obstacle is the permission.
      request.exclude_kernel = false
      errno = EACCES
    end
  end

  -- Some PMUs work only if the virtual machines that run on the CPU are left out.
  if errno == EOPNOTSUPP and event.hardware and not request.exclude_guest then
    request.exclude_guest = true
    errno, message = add_to_group(opener, slot, request, key)
  end
  return errno, message
end

--- Returns whether an encoding can be counted on a CPU. On a hybrid CPU, each suits only one kind of core.
---@param encoding luaperf.Encoding
---@param cpu integer It is -1 for any CPU.
---@return boolean
local function works_on(encoding, cpu)
  if not encoding.cpus or cpu < 0 then
    return true
  end
  for _, own_cpu in ipairs(encoding.cpus) do
    if own_cpu == cpu then
      return true
    end
  end
  return false
end

--- Returns a key that is the same for counters that should share a group at one place.
---@param opener luaperf.Opener
---@param slot integer
---@param encoding luaperf.Encoding
---@return string
local function group_key(opener, slot, encoding)
  local event = opener.events[slot]
  local pmu = encoding.pmu or ""
  if event.group then
    -- On a hybrid CPU, each kind of core needs its own copy of the group.
    local hybrid = event.hardware and encoding.cpus
    return ("{%d}%s"):format(event.group, hybrid and pmu or "")
  elseif event.hardware and opener.share_hardware then
    return "hardware " .. pmu
  elseif event.hardware or encoding.package_cpus then
    return slot .. pmu
  end
  -- The other events never take turns on a counter, so one group holds them all.
  return "software"
end

--- Opens an event at one place. That may take several counters, whose times are summed to scale the count.
--- So the enabled time must be added once, and only for time in
--- which the event could have run. CounterTimes in csrc/counter/set.h explains `request.times`.
---@param opener luaperf.Opener
---@param slot integer
---@param request table
---@param place luaperf.Place
---@return integer? errno It is nil on success.
---@return string? message
local function open_at(opener, slot, request, place)
  local event = opener.events[slot]
  local encodings = {}
  for _, encoding in ipairs(event.encodings) do
    if works_on(encoding, place.cpu) then
      table.insert(encodings, encoding)
    end
  end
  local key_prefix = ("%d/%d/"):format(place.pid, place.cpu)
  local thread_on_one_cpu = place.pid >= 0 and place.cpu >= 0
  local unscaled = event.unscaled or (thread_on_one_cpu and not event.hardware)
  request.pid = place.pid
  request.cpu = place.cpu

  for i, encoding in ipairs(encodings) do
    request.type = encoding.type
    request.config = encoding.config
    request.config1 = encoding.config1
    request.config2 = encoding.config2
    if unscaled then
      request.times = "none"
    elseif thread_on_one_cpu or i < #encodings then
      request.times = "running"
    else
      request.times = "both"
    end
    local key = key_prefix .. group_key(opener, slot, encoding)
    local errno, message = add_with_fallbacks(opener, slot, request, key)
    if errno then
      return errno, message
    end
  end

  if thread_on_one_cpu and not unscaled and #encodings > 0 then
    -- A dummy event runs whenever the thread is on this CPU, so it gives the time to scale to.
    request.type = TYPE_SOFTWARE
    request.config = CONFIG_DUMMY
    request.config1 = 0
    request.config2 = 0
    request.times = "reference"
    return add_to_group(opener, slot, request, key_prefix .. "software")
  end
end

--- This is what came of opening one event.
---@class luaperf.Opened
---@field source string Where its count comes from, as core.counters_source takes it.
---@field obstacle "unavailable"|"package"|"foreign"|"compiled"|"refused"? Why it has no count.
---@field limit "user mode"|"children"|"hook"? What a reader should know of its count.
---@field errno integer? The kernel's refusal, if there was one.
---@field message string? The system's words for `errno`.
---@field paranoid_level integer? The highest kernel.perf_event_paranoid that would permit it.

--- Returns the highest kernel.perf_event_paranoid that permits a request.
---@param request table
---@return integer
local function paranoid_level_for(request)
  if request.pid < 0 then
    return 0
  end
  return request.exclude_kernel and 2 or 1
end

--- Returns the limit of a count that was opened with this request, if it has one.
---@param event luaperf.Event
---@param request table
---@return "user mode"|"children"|nil
local function limit_of(event, request)
  local fell_back_to_user_mode = request.exclude_kernel and not event.mode
  local depends_on_mode = event.unit ~= "ns" and request.type ~= TYPE_TRACEPOINT
  if fell_back_to_user_mode and depends_on_mode then
    return "user mode"
  elseif request.includes_children then
    return "children"
  end
end

--- Opens an event of the kernel at every place of the scope.
---@param opener luaperf.Opener
---@param slot integer
---@return luaperf.Opened
local function open_in_kernel(opener, slot)
  local event = opener.events[slot]
  local scope = opener.scope
  local places = scope.places
  local package_cpus = event.encodings[1].package_cpus
  if package_cpus then
    if places[1].pid >= 0 then
      return { source = "none", obstacle = "package" }
    end
    places = {}
    for i, cpu in ipairs(package_cpus) do
      places[i] = { pid = -1, cpu = cpu }
    end
  end
  local request = {
    exclude_user = event.mode == "k",
    exclude_kernel = event.mode == "u",
    exclude_hv = event.mode ~= nil,
    inherit = scope.inherit,
    inherit_thread = scope.threads_only,
    enable_on_exec = scope.on_exec,
    user_read = scope.own and event.hardware,
  }
  local ended_threads = 0
  for _, place in ipairs(places) do
    local errno, message = open_at(opener, slot, request, place)
    if errno == ESRCH then
      ended_threads = ended_threads + 1
    end
    -- A thread may end at any moment, which is a failure only if they all have.
    if errno and (errno ~= ESRCH or ended_threads == #places) then
      local level = paranoid_level_for(request)
      return {
        source = "none",
        obstacle = "refused",
        errno = errno,
        message = message,
        paranoid_level = level,
      }
    end
  end
  return { source = "kernel", limit = limit_of(event, request) }
end

--- Opens an event of any kind.
---@param opener luaperf.Opener
---@param slot integer
---@return luaperf.Opened
local function open_event(opener, slot)
  local event = opener.events[slot]
  if event.source and opener.scope.foreign then
    return { source = "none", obstacle = "foreign" }
  elseif event.source == "lua.instructions" and dialect.jit then
    return { source = "none", obstacle = "compiled" }
  elseif event.source then
    return { source = event.source }
  end
  local opened
  if event.missing or event.unknown then
    opened = { source = "none", obstacle = "unavailable" }
  else
    opened = open_in_kernel(opener, slot)
  end
  -- getrusage(2) gives the calling thread's context switches, and needs no permission.
  if opened.obstacle and event.switches and opener.scope.own and not event.mode then
    return { source = "switches", errno = opened.errno }
  end
  return opened
end

--- Returns an empty table of counts, for the C module to fill.
---@return table<string, integer>
local function plain_counts()
  return setmetatable({}, { plain_counts, {} })
end

--- Returns the share of the time in which an event was counted.
---@param counts table<string, integer> What a handle has read.
---@param name string
---@return number
function M.coverage(counts, name)
  return rawget(counts, name) and (getmetatable(counts)[M.COVERAGE][name] or 1) or 0
end

--- Returns a handle with every event that could be opened, and what came of each.
---@param events luaperf.Event[]
---@param scope luaperf.Scope
---@param share_hardware boolean
---@param new_counts function
---@return luaperf.Counters
---@return luaperf.Opened[]
local function open_all(events, scope, share_hardware, new_counts)
  local names = {}
  local uses_hook = false
  for slot, event in ipairs(events) do
    names[slot] = event.name
    if event.source == "lua.instructions" and not scope.foreign and not dialect.jit then
      uses_hook = true
    end
  end
  local counters = core.counters(names, new_counts)
  local opener =
    { counters = counters, events = events, scope = scope, share_hardware = share_hardware, groups = {} }
  local outcomes = {}
  for slot, event in ipairs(events) do
    local opened = open_event(opener, slot)
    core.counters_source(counters, slot, opened.source)
    if uses_hook and not opened.obstacle and (event.hardware or event.unit == "ns") then
      opened.limit = "hook"
    end
    outcomes[slot] = opened
  end
  return counters, outcomes
end

--- Returns whether the hardware events can run as one group, which is switched and read at one
--- instant, and cheaply. The kernel accepts groups that it can never run, as when its watchdog holds
--- a counter, so the only way to know is to try.
---@param events luaperf.Event[]
---@return boolean
local function hardware_fits_one_group(events)
  local hardware = {}
  for _, event in ipairs(events) do
    if event.hardware and not event.missing then
      table.insert(hardware, event)
    end
  end
  if #hardware < 2 then
    return true
  end
  local counters, outcomes = open_all(hardware, OWN_THREAD, true, plain_counts)
  counters:start()
  local counts = counters:finish()
  for slot, event in ipairs(hardware) do
    local ran = counts and M.coverage(counts, event.name) >= 0.5
    if not outcomes[slot].obstacle and not ran then
      return false
    end
  end
  return true
end

--- Opens the events that can be counted, and returns a handle that is stopped.
---@param events luaperf.Event[]
---@param scope? luaperf.Scope The default is the calling thread.
---@param new_counts? fun(into: table?): table Makes the table that a read fills. The default makes a plain one.
---@return luaperf.Counters
---@return luaperf.Opened[] outcomes One for each event.
---@return integer user_reads How many groups are read without a system call.
function M.open(events, scope, new_counts)
  scope = scope or OWN_THREAD
  local counters, outcomes =
    open_all(events, scope, hardware_fits_one_group(events), new_counts or plain_counts)
  local user_reads = core.counters_map(counters)
  if scope.own then
    -- Trying out reads in user space has run the counters.
    counters:reset()
  end
  return counters, outcomes, user_reads
end

return M
