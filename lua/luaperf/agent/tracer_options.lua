--- Checks the options of trace.new in the traced program, and turns them into the settings that the C side takes.
local check = require "luaperf.agent.check"

local M = {}

--- Says which zones are frames.
---@class luaperf.FrameOption
---@field name string?
---@field level integer? How deep they are nested, where the outermost zone has 1. 0 or nil means any level.

---@class luaperf.TracerOptions
---@field capacity integer? How many of its newest trace events each thread keeps. The default is 1000000.
---@field frame (string|luaperf.FrameOption)? The default is the zones named "frame", at any level.
---@field counters (string|string[])? What to count in each frame and in `zones`, such as "page-faults".
---@field zones (string|string[])? The names of more zones that get the counters.
---@field budget number? In seconds. Only frames slower than this are kept. The rest are discarded whole.

--- What csrc/agent/trace/options.c reads.
---@class luaperf.TracerSettings
---@field capacity integer
---@field frame string
---@field frame_level integer?
---@field budget_ns integer?
---@field zones string[]
---@field gauges luaperf.Gauge[] The option `counters`, with each name resolved to the way to read it.
---@field missing string A JSON object with the reason for each counter that cannot be counted.
---@field shared boolean? Whether it records a script into the arena.
---@field string_bytes integer? Enough room for a copy of all the strings.

local DEFAULT_CAPACITY = 1000000
local MAX_ZONES = 64 -- This is TRACE_MAX_COUNTED_ZONES in csrc/trace/tracer.h.

--- What each option must be, in the form that agent/check.lua takes.
M.RULES = {
  capacity = check.integer(1, 1073741824),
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

--- The tracer records no zone deeper than 500, which is TRACE_MAX_DEPTH in csrc/trace/tracer.h.
local FRAME_RULES = { name = check.of_type("string"), level = check.integer(0, 500) }

--- Checks the option `frame`, and returns it in the form of a table.
---@param frame (string|luaperf.FrameOption)?
---@param where string How an error names the options.
---@return luaperf.FrameOption
function M.read_frame(frame, where)
  if type(frame) == "string" then
    frame = { name = frame }
  end
  return check.fields(frame, FRAME_RULES, where .. ": frame")
end

--- Returns the room that the strings in a value take in C.
---@param value any
---@return integer
local function string_bytes(value)
  local bytes = type(value) == "string" and #value + 1 or 0
  for _, item in pairs(type(value) == "table" and value or {}) do
    bytes = bytes + string_bytes(item)
  end
  return bytes
end

--- Returns the settings for some options, with the defaults filled in. Raises if an option is not valid.
---@param options? luaperf.TracerOptions
---@param gauges_for fun(names: string|string[]): luaperf.Gauge[], string Returns the settings `gauges` and `missing`.
---@return luaperf.TracerSettings
function M.resolve(options, gauges_for)
  options = check.fields(options, M.RULES, "trace.new: options")
  local frame = M.read_frame(options.frame, "trace.new: options")
  local zones = type(options.zones) == "table" and options.zones or { options.zones }
  ---@cast zones string[]
  if #zones > MAX_ZONES or (#zones > 0 and not options.counters) then
    error(("trace.new: options: 'zones' takes up to %d names, and needs 'counters'"):format(MAX_ZONES), 0)
  end
  local gauges = {}
  local missing = "{}"
  if options.counters then
    gauges, missing = gauges_for(options.counters)
  end
  ---@type luaperf.TracerSettings
  local settings = {
    capacity = options.capacity or DEFAULT_CAPACITY,
    frame = frame.name or "frame",
    frame_level = frame.level,
    budget_ns = options.budget and math.ceil(options.budget * 1e9),
    zones = zones,
    gauges = gauges,
    missing = missing,
  }
  -- A tracer may outlive this Lua state, so the C side copies all the strings into one block, which it
  -- allocates first.
  settings.string_bytes = string_bytes(settings)
  return settings
end

return M
