--- Checks the options of trace.new, and turns them into the settings that the C side takes.
---
--- - A zone is a named span of time in a trace.
--- - A frame is the zone for one turn of a program's main loop.
--- - A gauge is a counter, such as page faults, that the tracer reads at the start and the end of a zone.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local tables = require "luaperf.util.tables"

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
---@field string_bytes integer? Enough room for a copy of all the strings.

local DEFAULT_CAPACITY = 1000000
local MAX_ZONES = 64 -- This is TRACE_MAX_COUNTED_ZONES in csrc/trace/tracer.h.

--- What each option must be, in the form that agent/check.lua takes.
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

--- Returns the settings for some options, with the defaults filled in. Raises if an option is not valid.
---@param options? luaperf.TracerOptions
---@return luaperf.TracerSettings
function M.resolve(options)
  options = check.fields(options, M.RULES, "trace.new: options")
  local frame = M.read_frame(options.frame, "trace.new: options")
  local zones = tables.as_list(options.zones)
  if #zones > MAX_ZONES or (#zones > 0 and not options.counters) then
    errors.fail("trace.new: options: 'zones' takes up to %d names, and needs 'counters'", MAX_ZONES)
  end
  local gauges = {}
  local missing = {}
  if options.counters then
    gauges, missing = require("luaperf.counters.gauges").for_events(options.counters)
  end
  ---@type luaperf.TracerSettings
  local settings = {
    capacity = options.capacity or DEFAULT_CAPACITY,
    frame = frame.name or "frame",
    frame_level = frame.level,
    budget_ns = options.budget and math.ceil(options.budget * 1e9),
    zones = zones,
    gauges = gauges,
    missing = core.json(require("luaperf.util.json").object(missing)),
  }
  -- A tracer may outlive this Lua state, so the C side copies all the strings into one block, which it
  -- allocates first. No string is longer than its JSON, so the size of the whole JSON is enough.
  settings.string_bytes = #core.json(settings)
  return settings
end

return M
