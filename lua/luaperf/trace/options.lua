--- Turns the options of trace.new into what the C side takes.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.TracerOptions
---@field capacity integer? The newest events that each thread keeps; 1000000.
---@field frame (string|{ name: string?, level: integer? })? The zones that are frames; "frame", at any level.
---@field counters (string|string[])? Events to attach to each frame, and to `zones`.
---@field zones (string|string[])? Names of more zones that get the counters.
---@field budget number? Seconds. Frames that take no longer are discarded, with all in them.

local MAX_COUNTERS, MAX_ZONES = 14, 64

M.RULES = {
  capacity = check.integer(1, 1 << 30),
  frame = {
    "a name, or a table with a name and a level",
    function(value)
      return type(value) == "string" or type(value) == "table"
    end,
  },
  counters = check.strings,
  zones = check.strings,
  budget = check.seconds,
}

local FRAME_RULES = { name = check.of_type("string"), level = check.integer(0, 500) }

---@param frame string|table|nil The option.
---@param where string
---@return { name: string?, level: integer? }
function M.frame(frame, where)
  return check.fields(
    type(frame) == "string" and { name = frame } or frame --[[@as table?]],
    FRAME_RULES,
    where .. ": frame"
  )
end

-- By config: the software events that a thread can read with no counter, and so with no permission.
local WITHOUT_COUNTER = { [1] = "task-clock", [2] = "page-faults", [3] = "context-switches" }

--- Tries a kernel event here; each thread then opens it the same way.
---@param event luaperf.Event
---@return table? gauge
---@return string? reason
local function kernel_gauge(event)
  local _ <close>, layout = require("luaperf.counters.open").some({ event })
  if layout.missing[event.name] or event.encodings[2] then
    return nil, layout.missing[event.name] or "on a hybrid CPU, name one kind of core, as in cpu_core/cycles/"
  end
  local user_only = event.mode == "u"
    or layout.notes[event.name] == require("luaperf.counters.reading").USER_ONLY
  user_only = user_only or event.unit == "ns"
  local name = event.name .. (user_only and not event.mode and event.unit ~= "ns" and ":u" or "")
  local modes =
    { exclude_kernel = user_only, exclude_user = event.mode == "k", exclude_hv = user_only or event.mode }
  return tables.merge(event.encodings[1], modes, { name = name, kind = "kernel" })
end

---@param names string|string[]
---@return table[] gauges
---@return table<string, string> missing
local function gauges_of(names)
  local gauges, missing, events = {}, {}, require("luaperf.counters.events").parse(names)
  -- That there were faults or collections says little without how much work they were.
  local companions = { ["page-faults"] = "system-time", ["lua.collections"] = "lua.freed" }
  if #events > MAX_COUNTERS then
    errors.fail("trace.new: options: 'counters' has more than %d events", MAX_COUNTERS)
  end
  for _, event in ipairs(events) do
    local encoding = event.encodings[1]
    local kind = event.source
      or encoding and encoding.type == 1 and not event.mode and WITHOUT_COUNTER[encoding.config]
    if kind == "lua.instructions" then
      missing[event.name] = "counting it slows Lua tenfold, which would falsify the zones; use perf.stat"
    elseif kind then
      gauges[#gauges + 1] = { name = event.name, kind = kind }
    else
      gauges[#gauges + 1], missing[event.name] = kernel_gauge(event)
    end
    gauges[#gauges + 1], companions[kind or ""] =
      companions[kind] and { name = companions[kind], kind = companions[kind] }, nil
  end
  return gauges, missing
end

---@param options? luaperf.TracerOptions
---@return table
function M.settle(options)
  options = check.fields(options, M.RULES, "trace.new: options")
  local frame = M.frame(options.frame, "trace.new: options")
  local zones, gauges, missing = tables.as_list(options.zones), {}, {}
  if #zones > MAX_ZONES or zones[1] and not options.counters then
    errors.fail("trace.new: options: 'zones' takes up to %d names, and needs 'counters'", MAX_ZONES)
  elseif options.counters then
    gauges, missing = gauges_of(options.counters)
  end
  local settled = {
    capacity = options.capacity or 1000000,
    frame = frame.name or "frame",
    frame_level = frame.level,
    budget_ns = options.budget and math.ceil(options.budget * 1e9),
    zones = zones,
    gauges = gauges,
    missing = core.json(require("luaperf.util.json").object(missing)),
  }
  -- No string is longer than its JSON.
  settled.string_bytes = #core.json(settled)
  return settled
end

return M
