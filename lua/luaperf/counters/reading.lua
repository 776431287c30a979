--- A Reading: a table of event names and counts, whose metatable knows the rest.
local M = {}

--- What is the same in every Reading of one handle.
---@class luaperf.Layout
---@field events luaperf.Event[]
---@field missing table<string, string>
---@field notes table<string, string> Limits of a count that was taken.
---@field user_reads integer? Groups that are read without a system call.

---@class luaperf.Reading
---@field [string] integer?
local Reading = {}

M.USER_ONLY = "user mode only; to include the kernel, be root or set kernel.perf_event_paranoid to 1"
local UNSCHEDULED = "it never had its turn on a hardware counter; count fewer events, or for longer"
local HOOK_LOST = "the counted code set a hook of its own; leave debug.sethook out of it"
local OTHER_THREAD = "the counters were used from another thread than the one they count"

--- Why a count that was opened has no value.
---@param event luaperf.Event
---@return string
function M.lost(event)
  return event.source and HOOK_LOST or event.switches and OTHER_THREAD or UNSCHEDULED
end

--- The events that have no count, each with the reason and a remedy.
---@return table<string, string>
function Reading:missing()
  local meta, missing = getmetatable(self), {}
  for _, event in ipairs(meta.layout.events) do
    if rawget(self, event.name) == nil then
      missing[event.name] = meta.layout.missing[event.name] or M.lost(event)
    end
  end
  return missing
end

--- The share of the time that an event was counted. Below 1, its count was scaled up.
---@param name string
---@return number
function Reading:coverage(name)
  local meta = getmetatable(self)
  if rawget(self, name) then
    return meta[2][name] or 1
  elseif not self:missing()[name] then
    error(("coverage: '%s' is not an event of this reading"):format(tostring(name)), 2)
  end
  return 0
end

--- All that a Reading knows, as plain data.
---@class luaperf.Counted
---@field counts table<string, integer>
---@field coverage table<string, number> The shares below 1.
---@field missing table<string, string>
---@field notes table<string, string>

---@param reading luaperf.Reading
---@return luaperf.Counted
function M.export(reading)
  local counted = { counts = {}, coverage = {}, missing = reading:missing(), notes = {} }
  for name, count in pairs(reading) do
    local meta = getmetatable(reading)
    counted.counts[name], counted.coverage[name], counted.notes[name] =
      count, meta[2][name], meta.layout.notes[name]
  end
  return counted
end

---@param counted luaperf.Counted
---@param events luaperf.Event[]
---@return luaperf.Reading
function M.import(counted, events)
  local reading = M.adopter({ events = events, missing = counted.missing, notes = counted.notes })()
  for name, count in pairs(counted.counts) do
    rawset(reading, name, count)
    M.set_coverage(reading, name, counted.coverage[name] or 1)
  end
  return reading
end

---@param reading luaperf.Reading
---@param name string
---@param share number
function M.set_coverage(reading, name, share)
  getmetatable(reading)[2][name] = share < 1 and share or nil
end

---@param reading luaperf.Reading
---@return string
local function show(reading)
  return require("luaperf.counters.display").reading(reading, getmetatable(reading).layout)
end

--- The function with which the C module readies a table to be a Reading. It keeps that function
--- and the coverage at 1 and 2 of the metatable, where they are quickest to find.
---@param layout luaperf.Layout
---@return fun(into: table?): luaperf.Reading
function M.adopter(layout)
  local function adopt(into)
    local meta = getmetatable(into)
    if meta and (type(meta) ~= "table" or meta.__index ~= Reading) then
      error("read: 'into' must be a Reading or a plain table", 0)
    end
    for key in pairs(into or {}) do
      into[key] = nil
    end
    return setmetatable(into or {}, { adopt, {}, layout = layout, __index = Reading, __tostring = show })
  end
  return adopt
end

return M
