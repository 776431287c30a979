--- The settings that a benchmark may have, and that a flag overrides.
local check = require "luaperf.util.check"
local events = require "luaperf.counters.events"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.MeasureOptions
---@field warmup number? Seconds. Unset, the first process gets 0.1 and the others what they need.
---@field time number? Seconds of measuring for a case, all its targets together; 2.
---@field timeout number? Seconds that one call of a spec's function may take; 60.
---@field processes integer? Fresh processes for each target; as many as suit the time.
---@field samples integer? Timed batches in each process; as many as suit the time.
---@field events (string|string[])? What to count besides the time.

---@type table<string, luaperf.Rule>
M.RULES = {
  warmup = check.seconds_or_zero,
  time = check.seconds,
  timeout = check.seconds,
  processes = check.integer(1, 10000),
  samples = check.integer(1, 100000),
  events = check.strings,
}

M.TIMEOUT = 60

---@class luaperf.Settings
---@field time_ns number
---@field timeout_ns integer
---@field warmup_ns number
---@field always_warm boolean The user set the warm-up, so every process gets all of it.
---@field processes integer?
---@field samples integer?
---@field events luaperf.Event[]
---@field backend "native"|"perf"?
---@field chosen boolean The user named the events, so they are counted however long it takes.

--- Only the measuring options of a table.
---@param source table
---@return luaperf.MeasureOptions
function M.pick(source)
  local picked = {}
  for key in pairs(M.RULES) do
    picked[key] = source[key]
  end
  return picked
end

---@param own luaperf.MeasureOptions The benchmark's.
---@param overrides luaperf.MeasureOptions|luaperf.RunOptions
---@return luaperf.Settings
function M.settle(own, overrides)
  local given = tables.merge(M.pick(own), M.pick(overrides))
  return {
    time_ns = (given.time or 2) * 1e9,
    timeout_ns = math.ceil((given.timeout or M.TIMEOUT) * 1e9),
    warmup_ns = (given.warmup or 0.1) * 1e9,
    always_warm = given.warmup ~= nil,
    processes = given.processes and math.floor(given.processes),
    samples = given.samples and math.floor(given.samples),
    events = events.parse(
      given.events or events.DEFAULTS .. ",lua.instructions",
      overrides.backend == "perf"
    ),
    backend = overrides.backend,
    chosen = given.events ~= nil,
  }
end

--- The events that are counted in one way. Waiting for perf's answers is a context switch, so those
--- are never left to it.
---@param settings luaperf.Settings
---@param way "kernel"|"perf"|"heap"|"hook"
---@return luaperf.Event[]
function M.events_of(settings, way)
  local chosen = {}
  for _, event in ipairs(settings.events) do
    local external = settings.backend == "perf" and not (event.switches or event.missing)
    local own_way = event.source and (event.source == "lua.instructions" and "hook" or "heap")
      or external and "perf"
      or "kernel"
    chosen[#chosen + 1] = own_way == way and event or nil
  end
  return chosen
end

return M
