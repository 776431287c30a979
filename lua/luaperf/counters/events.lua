--- Parses a list of events in perf's spelling, with its commas, {groups} and modifiers :u and :k.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local generic = require "luaperf.counters.generic"
local resolve = require "luaperf.counters.resolve"
local spelling = require "luaperf.agent.spelling"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local MAX_EVENTS = 256
local MAX_NAME_BYTES = 500

--- An encoding tells perf_event_open(2) what to count.
---@class luaperf.Encoding
---@field type integer
---@field config integer
---@field config1 integer?
---@field config2 integer?
---@field pmu string? The name of its PMU. It is nil for the CPU's own, if the CPU has only one.
---@field cpus integer[]? On a hybrid CPU, it works on these cores alone.
---@field package_cpus integer[]? It counts a whole CPU package, and is opened on these CPUs alone.

--- What a name stands for, without its modifier.
---@class luaperf.Resolved
---@field spelling string? The name as perf takes it, without a modifier.
---@field unit "ns"|"bytes"|"count"|nil
---@field source string? For a count of the Lua VM, this is its standard name.
---@field encodings luaperf.Encoding[] The counts of these are added.
---@field mode string? It is "u" (user), "k" (kernel) or "uk", if the caller chose.
---@field hardware boolean? It competes for the CPU's counters.
---@field kernel_only boolean? It reads a false 0 when the kernel is left out.
---@field switches boolean? It counts context switches, which getrusage(2) knows too.
---@field unscaled boolean? Its count is not scaled up for the time in which it did not run.
---@field note string? What a reader of its count should know.
---@field missing string? Why it cannot be counted, if that is known without trying.
---@field unknown string? Why luaperf does not accept the name. perf may still know it.

--- An event is plain data, so that it can be sent to a worker.
---@class luaperf.Event: luaperf.Resolved
---@field name string The name as the caller wrote it.
---@field unit "ns"|"bytes"|"count"
---@field group integer? Events with the same number were in one pair of braces.
---@field required boolean? A gate judges it, so a benchmark counts it however long that takes.

M.KERNEL_DEFAULTS = "task-clock,page-faults,context-switches,cycles,instructions,branch-misses,cache-misses"
M.DEFAULTS = M.KERNEL_DEFAULTS .. ",lua.allocations,lua.bytes,lua.collections"

local MODES = { u = "u", k = "k", uk = "uk", ku = "uk" }

--- Splits a list at the commas that are not between slashes or braces. Items are trimmed, and
--- empty ones are left out.
---@param list string
---@return string[]
local function split_list(list)
  local items = {}
  local item_start = 1
  local between_slashes = false
  local brace_depth = 0
  for position, mark in (list .. ","):gmatch("()([,/{}])") do
    if mark == "/" then
      between_slashes = not between_slashes
    elseif mark == "{" then
      brace_depth = brace_depth + 1
    elseif mark == "}" then
      brace_depth = brace_depth - 1
    elseif not between_slashes and brace_depth == 0 then
      local item = list:sub(item_start, position - 1):match("[^ \t\r\n].*")
      if item then
        table.insert(items, item:match("^.*[^ \t\r\n]"))
      end
      item_start = position + 1
    end
    if brace_depth > 1 or brace_depth < 0 then
      break
    end
  end
  if between_slashes then
    errors.fail("events: %s has a '/' that is not closed", check.show(list))
  elseif brace_depth ~= 0 then
    errors.fail("events: %s has braces that do not pair up", check.show(list))
  end
  return items
end

--- Takes the modifier off a name such as "cycles:u". After a slash, the colon may be left out.
---@param name string
---@return string base
---@return string? mode
function M.split_modifier(name)
  local base, letters = name:match("^(.*/):?([ukUK]+)$")
  if not base then
    base, letters = name:match("^(.+):([ukUK]+)$")
  end
  local mode = letters and MODES[spelling.lower(letters)]
  if mode then
    return base, mode
  end
  return name, nil
end

---@class luaperf.NamedEvent
---@field name string
---@field alias string?
---@field kind "lua"|"software"|"hardware"|"cache"|"pmu"|"vendor"|"tracepoint"
---@field description string

--- Returns the events that have a name here. Vendor events and tracepoints are slow to list, so each is asked for.
---@param machine luaperf.Sysfs
---@param with_vendor boolean
---@param with_tracepoints boolean
---@return luaperf.NamedEvent[]
function M.named(machine, with_vendor, with_tracepoints)
  local all = tables.join(generic.list)
  local function add(kind, name, description)
    table.insert(all, { name = name, kind = kind, description = description })
  end
  for _, pmu in ipairs(machine:pmus()) do
    for _, alias in ipairs(sysfs.aliases(pmu)) do
      local terms = fs.line(pmu.path .. "/events/" .. alias)
      add("pmu", ("%s/%s/"):format(pmu.name, alias), ("Event of the %s PMU: %s"):format(pmu.name, terms))
    end
  end
  local vendor_descriptions = with_vendor and core.vendor_events() or {}
  for _, name in ipairs(text.keys(vendor_descriptions)) do
    add("vendor", name, vendor_descriptions[name])
  end
  for _, name in ipairs(with_tracepoints and machine:tracepoints() or {}) do
    add("tracepoint", name, "Kernel tracepoint")
  end
  return all
end

--- Returns the names and aliases of events.
---@param machine luaperf.Sysfs
---@param all boolean Whether vendor events and tracepoints are included.
---@return string[]
function M.names(machine, all)
  local named = M.named(machine, all, all)
  return tables.join(tables.column(named, "name"), tables.column(named, "alias"))
end

--- Returns what a name stands for. If it is no event, the result's `unknown` says why.
---@param name string
---@param base string The name without its modifier.
---@param machine luaperf.Sysfs
---@return luaperf.Resolved
local function look_up(name, base, machine)
  local well_formed, result = pcall(resolve.event, base, machine)
  if well_formed and result then
    return result
  end
  local reason
  if well_formed then
    local may_be_in_slow_list = name:find("[:_.]") ~= nil and not name:find("^lua%.")
    local hint = spelling.suggest(name, M.names(machine, may_be_in_slow_list))
    reason = ("unknown event %s%s"):format(check.show(name), hint)
  else
    reason = ("event %s: %s"):format(check.show(name), result)
  end
  return { spelling = base, unit = "count", encodings = {}, unknown = reason }
end

---@param name string
---@param group integer?
---@param group_mode string? The modifier of its group.
---@param machine luaperf.Sysfs
---@return luaperf.Event
local function parse_member(name, group, group_mode, machine)
  if #name > MAX_NAME_BYTES or name:find("[\0-\31]") then
    errors.fail("events: %s is not a name of up to %d printable bytes", check.show(name), MAX_NAME_BYTES)
  end
  local base, mode = M.split_modifier(name)
  ---@type luaperf.Event
  local event = tables.merge(look_up(name, base, machine), { name = name, mode = mode, group = group })
  if event.source then
    if event.mode then
      errors.fail("event %s: a count of the Lua VM takes no modifier", check.show(name))
    end
    return event
  end
  event.mode = event.mode or group_mode
  if event.mode == "u" and event.kernel_only then
    event.missing = "it happens only in the kernel, so :u would read 0; leave the modifier out"
  elseif event.unit == "ns" and (event.mode == "u" or event.mode == "k") then
    event.note = "the kernel does not split this clock by mode"
  end
  return event
end

--- Returns the names in one item of a list, which is a single name or a group in braces.
---@param item string
---@return string[] names
---@return boolean? is_group
---@return string? mode
local function members_of(item)
  local group_list, letters = item:match("^{(.*)}:?(.*)$")
  if not group_list then
    return { item }
  end
  local mode = MODES[spelling.lower(letters)]
  if letters ~= "" and not mode then
    errors.fail("events: a group's modifier must be :u or :k, not %s", check.show(letters))
  end
  return split_list(group_list), true, mode
end

--- Takes some names that are not events out of a list, whatever their letter case.
---@param names string|string[]
---@param others string[] In lower case.
---@return string[] rest The remaining items of the list.
---@return table<string, true> found
function M.take_out(names, others)
  check.value(names, check.strings, "events")
  local is_other = tables.set(others)
  local rest = {}
  local found = {}
  for _, item in ipairs(split_list(table.concat(tables.as_list(names), ","))) do
    if is_other[spelling.lower(item)] then
      found[spelling.lower(item)] = true
    else
      table.insert(rest, item)
    end
  end
  return rest, found
end

--- Returns the events of a list, and raises on a name that is not one. A repeated name counts once.
---@param names string|string[]
---@param lenient? boolean If true, unknown names are kept, so that perf can judge them.
---@param machine? luaperf.Sysfs
---@return luaperf.Event[]
function M.parse(names, lenient, machine)
  check.value(names, check.strings, "events")
  machine = machine or sysfs.at()
  local list = table.concat(tables.as_list(names), ",")
  local events = {}
  local seen = {}
  for position, item in ipairs(split_list(list)) do
    local members, is_group, group_mode = members_of(item)
    for _, name in ipairs(members) do
      if not seen[name] then
        seen[name] = true
        local event = parse_member(name, is_group and position or nil, group_mode, machine)
        if event.unknown and not lenient then
          error(event.unknown, 0)
        elseif #events == MAX_EVENTS then
          error(event.unknown or ("events: more than %d"):format(MAX_EVENTS), 0)
        end
        table.insert(events, event)
      end
    end
  end
  if #events == 0 then
    errors.fail("events: the list is empty")
  end
  return events
end

return M
