--- Reads a list of events in perf's spelling: commas, {groups} and the modifiers :u and :k.
local check = require "luaperf.util.check"
local errors = require "luaperf.util.errors"
local resolve = require "luaperf.counters.resolve"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

M.MAX_EVENTS = 256
local MAX_NAME = 500

---@class luaperf.Encoding
---@field type integer
---@field config integer
---@field config1 integer?
---@field config2 integer?
---@field pmu string? Unless it is the CPU's only one.
---@field cpus integer[]? On a hybrid CPU, the cores that it works on.
---@field package_cpus integer[]? It counts a whole package, and is opened on these alone.

--- Plain data, so that it can be sent to a worker.
---@class luaperf.Event
---@field name string As the caller wrote it.
---@field spelling string? As perf takes it, without a modifier.
---@field unit "ns"|"bytes"|"count"
---@field source string? For a count of the Lua VM, which one.
---@field encodings luaperf.Encoding[] Their counts are added.
---@field mode string? "u", "k" or "uk", if the caller chose.
---@field group integer? Events with the same number were in one pair of braces.
---@field hardware boolean? Competes for the CPU's counters.
---@field kernel_only boolean? Reads a false 0 when the kernel is left out.
---@field switches boolean? Context switches, which getrusage knows too.
---@field unscaled boolean?
---@field note string?
---@field missing string? Why it cannot be counted, if that is known without trying.
---@field unknown string? Why it is no event that luaperf knows; perf still may.

M.KERNEL_DEFAULTS = "task-clock,page-faults,context-switches,cycles,instructions,branch-misses,cache-misses"
M.DEFAULTS = M.KERNEL_DEFAULTS .. ",lua.allocations,lua.bytes,lua.collections"

local MODES = { u = "u", k = "k", uk = "uk", ku = "uk" }

--- Splits at the commas that are not between slashes or braces.
---@param list string
---@return string[]
local function split(list)
  local items, start, in_terms, depth = {}, 1, false, 0
  for at, mark in (list .. ","):gmatch("()([,/{}])") do
    in_terms, depth = in_terms ~= (mark == "/"), depth + (mark == "{" and 1 or mark == "}" and -1 or 0)
    if mark == "," and not in_terms and depth == 0 then
      items[#items + 1], start = list:sub(start, at - 1):match("[^ \t\r\n].*"), at + 1
    elseif depth > 1 or depth < 0 then
      break
    end
  end
  if in_terms or depth ~= 0 then
    errors.fail(
      "events: %s has %s",
      check.show(list),
      in_terms and "a '/' that is not closed" or "braces that do not pair up"
    )
  end
  for i, item in ipairs(items) do
    items[i] = item:match("^.*[^ \t\r\n]")
  end
  return items
end

---@param name string
---@param machine luaperf.Sysfs
---@return string
local function unknown(name, machine)
  local slow = name:find("[:_.]") ~= nil and not name:find("^lua%.")
  return ("unknown event %s%s"):format(check.show(name), text.suggest(name, resolve.names(machine, slow)))
end

---@param name string
---@param group_mode string?
---@param machine luaperf.Sysfs
---@return luaperf.Event
local function parse_one(name, group_mode, machine)
  if #name > MAX_NAME or name:find("[\0-\31]") then
    errors.fail("events: %s is not a name of up to %d printable bytes", check.show(name), MAX_NAME)
  end
  local base, letters = name:match("^(.*/):?([ukUK]+)$")
  if not base then
    base, letters = name:match("^(.+):([ukUK]+)$")
  end
  local mode = letters and MODES[text.lower(letters)]
  base = mode and base or name
  local valid, event = pcall(resolve.event, base, machine)
  if not (valid and event) then
    local why = valid and unknown(name, machine) or ("event %s: %s"):format(check.show(name), event)
    event = { spelling = base, unit = "count", encodings = {}, unknown = why } --[[@as table]]
  end
  event.name, event.mode = name, mode or event.mode or not event.source and group_mode or nil
  if event.source and event.mode then
    errors.fail("event %s: a count of the Lua VM takes no modifier", check.show(name))
  elseif event.mode == "u" and event.kernel_only then
    event.missing = "it happens only in the kernel, so :u would read 0; leave the modifier out"
  elseif event.unit == "ns" and event.mode and event.mode ~= "uk" then
    event.note = "the kernel does not split this clock by mode"
  end
  return event
end

--- Raises on a name that is not an event. A name given twice counts once.
---@param names string|string[]
---@param lenient? boolean Keep unknown names, for perf to judge.
---@param machine? luaperf.Sysfs
---@return luaperf.Event[]
function M.parse(names, lenient, machine)
  check.value(names, check.strings, "events")
  machine = machine or sysfs.at()
  local events, seen = {}, {}
  for place, item in ipairs(split(table.concat(tables.as_list(names), ","))) do
    local members, letters = item:match("^{(.*)}:?(.*)$")
    if members and letters ~= "" and not MODES[text.lower(letters)] then
      errors.fail("events: a group's modifier must be :u or :k, not %s", check.show(letters))
    end
    for _, name in ipairs(members and split(members) or { item }) do
      if not seen[name] then
        local event = parse_one(name, members and MODES[text.lower(letters)], machine)
        seen[name], events[#events + 1], event.group = true, event, members and place
        if event.unknown and not lenient or #events > M.MAX_EVENTS then
          error(event.unknown or ("events: more than %d"):format(M.MAX_EVENTS), 0)
        end
      end
    end
  end
  if #events == 0 then
    errors.fail("events: the list is empty")
  end
  return events
end

return M
