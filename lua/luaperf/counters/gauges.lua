--- Turns the `counters` option of a tracer into gauges, which the C side reads at both ends of a zone.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local generic = require "luaperf.counters.generic"
local json = require "luaperf.util.json"
local tables = require "luaperf.util.tables"

local M = {}

--- A gauge of the kind "kernel" also has the fields of its event's encoding.
---@class luaperf.Gauge
---@field name string The key under which a zone's arguments get the count.
---@field kind string One of the kinds that csrc/agent/trace/options.c lists.

-- The C side takes 17 gauges, and the companions may need three of them.
local MAX_EVENTS = 14

--- A count of faults or collections says little without a measure of the work that they took. So each of them
--- gets a second gauge, its companion. The collector's also include the VM's other work, which only LuaJIT has.
local COMPANIONS = {
  ["page-faults"] = { "system-time" },
  ["lua.collections"] = { "lua.freed", "compiler-time" },
}

-- A thread can read these software events with no counter, and so with no permission. The keys are
-- their `config` numbers.
local WITHOUT_COUNTER = { [1] = "task-clock", [2] = "page-faults", [3] = "context-switches" }

--- Returns the kind of gauge that measures an event.
---@param event luaperf.Event
---@return string
local function kind_of(event)
  if event.source then
    return event.source
  end
  local encoding = event.encodings[1]
  if encoding and encoding.type == generic.SOFTWARE and not event.mode then
    return WITHOUT_COUNTER[encoding.config] or "kernel"
  end
  return "kernel"
end

--- Opens a kernel event once, to learn what this process may count. Each thread later opens it in the
--- same way.
---@param event luaperf.Event
---@return luaperf.Gauge? gauge
---@return string? reason Why it cannot be counted.
local function kernel_gauge(event)
  local _ <close>, layout = require("luaperf.agent.counting").some({ event })
  if layout.missing[event.name] then
    return nil, layout.missing[event.name]
  elseif #event.encodings > 1 then
    return nil, "on a hybrid CPU, name one kind of core, as in cpu_core/cycles/"
  end
  -- The mode "u" counts only the program's own code, and "k" only the kernel. If this process may count only
  -- the former, the name gets ":u" to say so. A clock counts the same time in any mode.
  local is_clock = event.unit == "ns"
  local is_restricted = layout.notes[event.name] == require("luaperf.agent.reading").USER_ONLY
  local user_only = event.mode == "u" or is_restricted or is_clock
  local name = event.name
  if is_restricted and not event.mode and not is_clock then
    name = name .. ":u"
  end
  return tables.merge(event.encodings[1], {
    name = name,
    kind = "kernel",
    exclude_kernel = user_only,
    exclude_user = event.mode == "k",
    exclude_hv = user_only or event.mode ~= nil,
  })
end

--- Returns the gauge for an event, or nil and the reason why there can be none.
---@param event luaperf.Event
---@param kind string
---@return luaperf.Gauge? gauge
---@return string? reason Why it cannot be counted.
local function gauge_of(event, kind)
  if kind == "kernel" then
    return kernel_gauge(event)
  elseif kind == "lua.instructions" then
    return nil, "counting it slows Lua tenfold, which would falsify the zones; use perf.stat"
  end
  return { name = event.name, kind = kind }
end

--- Returns the gauges for some events, and the reason for each event that cannot be counted.
---@param names string|string[]
---@return luaperf.Gauge[] gauges
---@return string missing A JSON object.
function M.for_events(names)
  local list = events.parse(names)
  if #list > MAX_EVENTS then
    errors.fail("trace.new: options: 'counters' has more than %d events", MAX_EVENTS)
  end
  local gauges = {}
  local missing = {}
  local companions_added = {}
  for _, event in ipairs(list) do
    local kind = kind_of(event)
    local gauge, reason = gauge_of(event, kind)
    if gauge then
      table.insert(gauges, gauge)
    else
      missing[event.name] = reason
    end
    for _, companion in ipairs(not companions_added[kind] and COMPANIONS[kind] or {}) do
      table.insert(gauges, { name = companion, kind = companion })
    end
    companions_added[kind] = true
  end
  return gauges, core.json(json.object(missing))
end

return M
