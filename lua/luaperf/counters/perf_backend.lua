--- Implements the handle that perf.counters returns with `backend = "perf"`.
---
--- An external `perf stat` does the counting; see external.lua.
local external = require "luaperf.counters.external"
local open = require "luaperf.counters.open"
local reading = require "luaperf.counters.reading"

local M = {}

--- perf needs something to count. Without events for it, it gets this one, so the handle works as usual.
---@type luaperf.Event
local DUMMY = { name = "dummy", unit = "count", encodings = {} }

--- It has the methods of luaperf.Counters, but `read` and `reset` raise.
---@class luaperf.PerfCounters
---@field perf luaperf.PerfStat
---@field perf_events luaperf.Event[] The events that perf counts.
---@field native luaperf.Counters It counts the events of the Lua VM, which perf cannot see.
---@field layout luaperf.Layout
local PerfCounters = {}
PerfCounters.__index = PerfCounters

---@return boolean?, string?, integer?
function PerfCounters:start()
  local started, message, errno = external.switch(self.perf, true)
  if not started then
    return nil, message, errno
  end
  return self.native:start()
end

---@return boolean?, string?, integer?
function PerfCounters:stop()
  self.native:stop()
  return external.switch(self.perf, false)
end

function PerfCounters.read()
  error("the perf backend gives its counts only at the end: use finish(), not read() or reset()", 2)
end
PerfCounters.reset = PerfCounters.read

--- Stops counting, closes the handle, and returns the counts.
---@param into? table
---@return luaperf.Reading?, string?, integer?
function PerfCounters:finish(into)
  local stopped, message, errno = self:stop()
  local _ <close> = self
  if not stopped then
    return nil, message, errno
  end
  local native_counts = assert(self.native:finish())
  local counts = reading.adopter(self.layout)(into)
  for name, count in pairs(native_counts) do
    rawset(counts, name, count)
  end
  return external.finish(self.perf, self.perf_events, self.layout, counts)
end

function PerfCounters:close()
  self.native:close()
  self.perf:close()
end
PerfCounters.__close = PerfCounters.close

--- Starts perf, and returns a handle that is stopped.
---@param events luaperf.Event[]
---@param options luaperf.PerfOptions
---@param scope luaperf.Scope
---@return luaperf.PerfCounters?
---@return luaperf.Layout|string layout The layout, or the message if there is no handle.
---@return integer? errno
function M.open(events, options, scope)
  local perf_events = {}
  local other_events = {}
  for _, event in ipairs(events) do
    -- perf is given neither the Lua VM's events, which have a `source`, nor those known to be uncountable.
    if event.source or event.missing then
      table.insert(other_events, event)
    else
      table.insert(perf_events, event)
    end
  end
  local perf, message, errno = external.start(#perf_events > 0 and perf_events or { DUMMY }, options, scope)
  if not perf then
    return nil, message, errno
  end
  local native, native_layout = open.some(other_events, { places = {}, foreign = scope.foreign })
  local layout = { events = events, missing = native_layout.missing, notes = {} }
  local counters = { perf = perf, perf_events = perf_events, native = native, layout = layout }
  return setmetatable(counters, PerfCounters), layout
end

return M
