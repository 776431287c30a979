--- Opens resolved events over a scope, in as few kernel groups as will work.
local core = require "luaperf.core"
local reading = require "luaperf.counters.reading"

local M = {}

local ESRCH, E2BIG, EACCES, EINVAL, ENOSPC, EOPNOTSUPP = 3, 7, 13, 22, 28, 95
local SOFTWARE, DUMMY = 1, 9

---@type luaperf.Scope
local OWN_THREAD = { places = { { pid = 0, cpu = -1 } }, own = true }

---@class luaperf.Opening
---@field counters luaperf.Counters
---@field layout luaperf.Layout
---@field scope luaperf.Scope
---@field groups table<string, integer>
---@field together boolean The hardware events share a group.
---@field errno integer? Of the first refusal.

--- Joins the group under `key`, or starts another if that one is full.
---@param opening luaperf.Opening
---@param slot integer
---@param request table
---@param key string
---@return integer? errno
---@return string? message
local function join(opening, slot, request, key)
  local counters, groups = opening.counters, opening.groups
  local group, message, errno = core.counters_add(counters, slot, request, groups[key])
  if groups[key] and (errno == EINVAL or errno == ENOSPC or errno == E2BIG) then
    group, message, errno = core.counters_add(counters, slot, request)
    if group and opening.layout.events[slot].group then
      core.counters_drop(counters, group)
      return E2BIG, "does not fit"
    end
  end
  groups[key] = group or groups[key]
  return errno, message
end

--- Opens one counter, giving up what the kernel will not have. `request` keeps those concessions.
---@param opening luaperf.Opening
---@param slot integer
---@param request table
---@param key string
---@return integer? errno
---@return string? message
local function negotiate(opening, slot, request, key)
  local event = opening.layout.events[slot]
  local errno, message = join(opening, slot, request, key)
  if errno == EINVAL and request.inherit_thread then
    request.inherit_thread = nil
    errno, message = join(opening, slot, request, key)
    request.widened = not errno or errno == EACCES
  end
  if errno == EACCES and not (event.mode or event.kernel_only or request.exclude_kernel) then
    request.exclude_kernel, request.exclude_hv = true, true
    errno, message = join(opening, slot, request, key)
    if errno == EINVAL then -- It cannot leave the kernel out.
      request.exclude_kernel, errno = false, EACCES
    end
  end
  if errno == EOPNOTSUPP and event.hardware and not request.exclude_guest then
    request.exclude_guest = true
    errno, message = join(opening, slot, request, key)
  end
  return errno, message
end

--- The encodings that work at a place.
---@param event luaperf.Event
---@param place luaperf.Place
---@return luaperf.Encoding[]
local function encodings_at(event, place)
  local encodings = {}
  for _, encoding in ipairs(event.encodings) do
    local works = not encoding.cpus or place.cpu < 0
    for _, cpu in ipairs(encoding.cpus or {}) do
      works = works or cpu == place.cpu
    end
    encodings[#encodings + 1] = works and encoding or nil
  end
  return encodings
end

--- Events outside the CPU's own PMU never take turns, and can share one group.
---@param opening luaperf.Opening
---@param slot integer
---@param encoding luaperf.Encoding
---@return string
local function group_key(opening, slot, encoding)
  local event = opening.layout.events[slot]
  if event.group then
    return ("{%d}%s"):format(event.group, event.hardware and encoding.cpus and encoding.pmu or "")
  elseif event.hardware and opening.together then
    return "hardware " .. (encoding.pmu or "")
  end
  return (event.hardware or encoding.package_cpus) and slot .. (encoding.pmu or "") or "software"
end

--- Opens an event at one place. Enabled time there must count once, and only for time in which the
--- event could have run: see CounterTimes in counter/set.h.
---@param opening luaperf.Opening
---@param slot integer
---@param request table
---@param place luaperf.Place
---@return integer? errno
---@return string? message
local function open_at(opening, slot, request, place)
  local event, where = opening.layout.events[slot], ("%d/%d/"):format(place.pid, place.cpu)
  local encodings, filtered = encodings_at(event, place), place.pid >= 0 and place.cpu >= 0
  local unscaled = event.unscaled or filtered and not event.hardware
  request.pid, request.cpu = place.pid, place.cpu
  for i, encoding in ipairs(encodings) do
    request.type, request.config = encoding.type, encoding.config
    request.config1, request.config2 = encoding.config1, encoding.config2
    request.times = unscaled and "none" or (filtered or i < #encodings) and "running" or "both"
    local errno, message = negotiate(opening, slot, request, where .. group_key(opening, slot, encoding))
    if errno then
      return errno, message
    end
  end
  if filtered and not unscaled and encodings[1] then
    request.type, request.config, request.config1, request.config2, request.times =
      SOFTWARE, DUMMY, 0, 0, "reference"
    return join(opening, slot, request, where .. "software")
  end
end

--- Returns nothing if it worked.
---@param opening luaperf.Opening
---@param slot integer
---@return string? reason
local function open_event(opening, slot)
  local event, scope = opening.layout.events[slot], opening.scope
  local places, package_cpus = scope.places, event.encodings[1].package_cpus
  if package_cpus and places[1].pid >= 0 then
    return "it counts a whole package, not a process; count all CPUs"
  elseif package_cpus then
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
  local opened = 0
  for i, place in ipairs(places) do
    local errno, message = open_at(opening, slot, request, place)
    opened = opened + (errno and 0 or 1)
    -- A thread may end at any moment.
    if errno and (errno ~= ESRCH or opened == 0 and i == #places) then
      opening.errno = opening.errno or errno
      local needed = place.pid < 0 and 0 or request.exclude_kernel and 2 or 1
      return require("luaperf.counters.reasons").refusal(event, errno, message, needed)
    end
  end
  local restricted = request.exclude_kernel and not event.mode and event.unit ~= "ns" and request.type ~= 2
  opening.layout.notes[event.name] = event.note
    or restricted and reading.USER_ONLY
    or request.widened and "child processes are included; to leave them out takes Linux 5.13"
    or nil
end

---@param opening luaperf.Opening
---@param slot integer
---@return string source
local function fill_slot(opening, slot)
  local event, scope, missing = opening.layout.events[slot], opening.scope, opening.layout.missing
  if event.source then
    missing[event.name] = scope.foreign and "the Lua VM is counted only from inside its own process" or nil
    return not scope.foreign and event.source or "none"
  end
  local reason = event.missing or event.unknown or open_event(opening, slot)
  if reason and event.switches and scope.own and not event.mode then
    return "switches"
  end
  missing[event.name] = reason
  return reason and "none" or "kernel"
end

---@param events luaperf.Event[]
---@param scope luaperf.Scope
---@param together boolean
---@return luaperf.Opening
local function open_all(events, scope, together)
  local layout, names, hooked = { events = events, missing = {}, notes = {} }, {}, false
  for slot, event in ipairs(events) do
    names[slot], hooked = event.name, hooked or event.source == "lua.instructions" and not scope.foreign
  end
  local counters = core.counters(names, reading.adopter(layout))
  local opening = { counters = counters, layout = layout, scope = scope, groups = {}, together = together }
  for slot, event in ipairs(events) do
    core.counters_source(counters, slot, fill_slot(opening, slot))
    if hooked and (event.hardware or event.unit == "ns") and not layout.missing[event.name] then
      layout.notes[event.name] = "includes the cost of counting lua.instructions; count that separately"
    end
  end
  return opening
end

--- One group is switched and read at one instant, and cheaply. But the kernel accepts groups that
--- it can never run, as when its watchdog holds a counter; so try.
---@param events luaperf.Event[]
---@return boolean
local function fit_together(events)
  local hardware = {}
  for _, event in ipairs(events) do
    hardware[#hardware + 1] = event.hardware and not event.missing and event or nil
  end
  if not hardware[2] then
    return true
  end
  local trial = open_all(hardware, OWN_THREAD, true)
  trial.counters:start()
  local counts = trial.counters:finish()
  for _, event in ipairs(hardware) do
    if not trial.layout.missing[event.name] and (not counts or counts:coverage(event.name) < 0.5) then
      return false
    end
  end
  return true
end

--- Opens what it can, stopped. The layout says what it could not.
---@param events luaperf.Event[]
---@param scope? luaperf.Scope By default, the calling thread.
---@return luaperf.Counters
---@return luaperf.Layout
---@return integer? errno Of the first refusal.
function M.some(events, scope)
  local opening = open_all(events, scope or OWN_THREAD, fit_together(events))
  opening.layout.user_reads = core.counters_map(opening.counters)
  if opening.scope.own then
    opening.counters:reset()
  end
  return opening.counters, opening.layout, opening.errno
end

return M
