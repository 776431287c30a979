--- Turns event names, in perf's spelling, into what the kernel is asked for.
local check = require "luaperf.util.check"
local generic = require "luaperf.counters.generic"
local text = require "luaperf.util.text"

local M = {}

M.MAX_EVENTS = 256

---@class luaperf.Encoding
---@field type integer
---@field config integer

--- Plain data, so that it can be sent to a worker.
---@class luaperf.Event
---@field name string As the caller wrote it.
---@field unit "ns"|"bytes"|"count"
---@field source string? For a count of the Lua VM, which one.
---@field encodings luaperf.Encoding[]
---@field hardware boolean? Competes for the CPU's counters.
---@field kernel_only boolean? Reads a false 0 when the kernel is left out.
---@field switches boolean? Context switches, which getrusage knows too.

M.KERNEL_DEFAULTS = "task-clock,page-faults,context-switches,cycles,instructions,branch-misses,cache-misses"
M.DEFAULTS = M.KERNEL_DEFAULTS .. ",lua.allocations,lua.bytes,lua.collections"

local KERNEL_ONLY = { [3] = true, [4] = true, [11] = true }

---@param name string
---@return luaperf.Event
local function resolve(name)
  local names = {}
  for _, known in ipairs(generic.list) do
    names[#names + 1] = known.name
    if text.lower(name) == text.lower(known.name) or text.lower(name) == known.alias then
      local software = known.kind == "software"
      return {
        name = name,
        unit = software and known.config < 2 and "ns" or known.name == "lua.bytes" and "bytes" or "count",
        source = known.kind == "lua" and known.name or nil,
        encodings = { known.type and { type = known.type, config = known.config } },
        hardware = known.kind == "hardware" or known.kind == "cache",
        kernel_only = software and KERNEL_ONLY[known.config],
        switches = known.name == "context-switches",
      }
    end
  end
  error(("unknown event %s%s"):format(check.show(name), text.suggest(name, names)), 0)
end

--- Raises on a name that is not an event. A name given twice counts once.
---@param names string|string[]
---@return luaperf.Event[]
function M.parse(names)
  check.value(names, check.strings, "events")
  local events, seen = {}, {}
  for name in table.concat(check.as_list(names), ","):gmatch("[^, ]+") do
    if not seen[name] then
      seen[name], events[#events + 1] = true, resolve(name)
    end
    if #events > M.MAX_EVENTS then
      check.fail("events: more than %d", M.MAX_EVENTS)
    end
  end
  if #events == 0 then
    check.fail("events: the list is empty")
  end
  return events
end

return M
