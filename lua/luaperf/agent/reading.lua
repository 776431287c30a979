--- Defines a Reading, which is a table of event names and counts. All else that it knows is in its
--- metatable, so that `pairs` gives only the counts.
local agent_counters = require "luaperf.agent.counters"
local tool = require "luaperf.agent.tool"

local M = {}

--- A layout holds what is the same in every Reading of one handle.
---@class luaperf.Layout
---@field events luaperf.Event[]
---@field missing table<string, string> For each event that could not be opened, the reason.
---@field notes table<string, string> For a count that has a limit, what a reader should know.
---@field user_reads integer? How many groups are read without a system call.

---@class luaperf.Reading
---@field [string] integer?
local Reading = {}

local COVERAGE = agent_counters.COVERAGE

M.USER_ONLY = "user mode only; to include the kernel, be root or set kernel.perf_event_paranoid to 1"
local UNSCHEDULED = "it never had its turn on a hardware counter; count fewer events, or for longer"
local HOOK_LOST = "the counted code set a hook of its own; leave debug.sethook out of it"
local OTHER_THREAD = "the counters were used from another thread than the one they count"

--- Says why an event that was opened can still have no count.
---@param event luaperf.Event
---@return string
function M.lost(event)
  -- Only the Lua VM's events have a `source`, and `switches` marks a count of context switches.
  if event.source then
    return HOOK_LOST
  elseif event.switches then
    return OTHER_THREAD
  end
  return UNSCHEDULED
end

--- Returns the events that have no count, each with the reason and a remedy.
---@return table<string, string>
function Reading:missing()
  local layout = getmetatable(self).layout
  local missing = {}
  for _, event in ipairs(layout.events) do
    if rawget(self, event.name) == nil then
      missing[event.name] = layout.missing[event.name] or M.lost(event)
    end
  end
  return missing
end

--- Returns the share of the time in which an event was counted. Below 1, it took turns with others, and its
--- count was scaled up.
---@param name string
---@return number
function Reading:coverage(name)
  if not rawget(self, name) and not self:missing()[name] then
    error(("coverage: '%s' is not an event of this reading"):format(tostring(name)), 2)
  end
  return agent_counters.coverage(self, name)
end

--- This holds all that a Reading knows, as plain data that can be sent or written.
---@class luaperf.Counted
---@field counts table<string, integer>
---@field coverage table<string, number> It has only the shares that are below 1.
---@field missing table<string, string>
---@field notes table<string, string>

--- Converts a Reading to plain data.
---@param reading luaperf.Reading
---@return luaperf.Counted
function M.export(reading)
  local meta = getmetatable(reading)
  local counted = { counts = {}, coverage = {}, missing = reading:missing(), notes = {} }
  for name, count in pairs(reading) do
    counted.counts[name] = count
    counted.coverage[name] = meta[COVERAGE][name]
    counted.notes[name] = meta.layout.notes[name]
  end
  return counted
end

--- Copies counts and their coverage into a Reading.
---@param reading luaperf.Reading
---@param counted luaperf.Counted
function M.add_counts(reading, counted)
  local coverage = getmetatable(reading)[COVERAGE]
  for name, count in pairs(counted.counts) do
    rawset(reading, name, count)
    coverage[name] = counted.coverage[name]
  end
end

--- Converts plain data back to a Reading.
---@param counted luaperf.Counted
---@param events luaperf.Event[]
---@return luaperf.Reading
function M.import(counted, events)
  local adopt = M.adopter({ events = events, missing = counted.missing, notes = counted.notes })
  local reading = adopt()
  M.add_counts(reading, counted)
  return reading
end

---@param reading luaperf.Reading
---@return string
local function show(reading)
  return tool.call(
    "luaperf.counters.display",
    "counted",
    M.export(reading),
    getmetatable(reading).layout.events
  )
end

--- Returns a function that empties a table, or makes one, and turns it into a Reading of this layout.
--- The C module calls it for a table that is not yet a Reading of its handle.
---@param layout luaperf.Layout
---@return fun(into: table?): luaperf.Reading
function M.adopter(layout)
  local function adopt(into)
    local meta = getmetatable(into)
    if meta and (type(meta) ~= "table" or meta.__index ~= Reading) then
      error("read: 'into' must be a Reading or a plain table", 0)
    end
    if into then
      for key in pairs(into) do
        into[key] = nil
      end
    end
    local coverage = {}
    return setmetatable(
      into or {},
      { adopt, coverage, layout = layout, __index = Reading, __tostring = show }
    )
  end
  return adopt
end

return M
