--- Shows a Reading as an aligned table, with the rates that follow from its counts.
local events = require "luaperf.counters.events"
local generic = require "luaperf.counters.generic"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local readings = require "luaperf.agent.reading"
local reasons = require "luaperf.counters.reasons"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@param bytes number
---@return string
local function show_bytes(bytes)
  return number.quantity(bytes, "bytes")
end

--- A rate is the count of one event divided by the count of the event that `per` names.
---@type table<string, { per: string, format: string, show: (fun(rate: number): string)? }>
local RATES = {
  instructions = { per = "cycles", format = "%s IPC" },
  cycles = { per = "task-clock", format = "%s GHz" },
  ["branch-misses"] = { per = "branches", format = "%s of branches", show = number.percent },
  ["cache-misses"] = { per = "cache-references", format = "%s of references", show = number.percent },
  ["stalled-cycles-frontend"] = { per = "cycles", format = "%s of cycles", show = number.percent },
  ["stalled-cycles-backend"] = { per = "cycles", format = "%s of cycles", show = number.percent },
  ["lua.bytes"] = { per = "lua.allocations", format = "%s per allocation", show = show_bytes },
}

--- Splits a name such as "CPU-cycles:u" into "cycles" and ":u".
---@param name string
---@return string event
---@return string modifier
local function split_name(name)
  local event, modifier = spelling.lower(name):match("^([^:]*)(.*)")
  local known = generic.find(event)
  return known and known.name or event, modifier
end

--- Returns an event's rate, if it has one and the divisor was counted with the same modifier.
---@param name string
---@param counts table<string, number>
---@return number? rate
---@return string? words The rate as it is shown, such as "1.85 IPC".
local function rate_of(name, counts)
  local event, modifier = split_name(name)
  local rule = RATES[event]
  if not rule then
    return nil
  end
  for _, other in ipairs(text.keys(counts)) do
    local other_event, other_modifier = split_name(other)
    if other_event == rule.per and other_modifier == modifier and counts[other] > 0 then
      local rate = counts[name] / counts[other]
      local show = rule.show or number.significant
      return rate, rule.format:format(show(rate))
    end
  end
end

--- Returns the instructions per cycle, if both were counted.
---@param counts table<string, number>
---@return number?
function M.ipc(counts)
  for _, name in ipairs(text.keys(counts)) do
    if split_name(name) == "instructions" then
      local rate = rate_of(name, counts)
      if rate then
        return rate
      end
    end
  end
end

--- Returns the cells for an event that has a count: its name, the count, and remarks on it.
---@param reading luaperf.Reading
---@param event luaperf.Event
---@return string[]
local function row_for(reading, event)
  local remarks = {}
  local _, rate = rate_of(event.name, reading)
  if rate then
    table.insert(remarks, rate)
  end
  local coverage = reading:coverage(event.name)
  if coverage < 1 then
    table.insert(remarks, ("scaled from %s of the time"):format(number.percent(coverage)))
  end
  local format = event.unit == "ns" and number.quantity or number.whole
  local count = reading[event.name] --[[@as integer]]
  return { event.name, format(count, event.unit), table.concat(remarks, ", ") }
end

--- Returns whether the events are those that are counted when none are named.
---@param layout luaperf.Layout
---@return boolean
local function has_default_events(layout)
  local list = table.concat(tables.column(layout.events, "name"), ",")
  return list == events.DEFAULTS or list == events.KERNEL_DEFAULTS
end

--- Returns the lines on the events that were not counted. If nobody named them, the lack of a PMU takes a few
--- words, because it is the same in every reading on the machine.
---@param reading luaperf.Reading
---@param layout luaperf.Layout
---@return string[]
local function missing_lines(reading, layout)
  local is_default = has_default_events(layout)
  local lacks_pmu = false
  local explained = {}
  for name, reason in pairs(reading:missing()) do
    if is_default and reason == reasons.NO_PMU then
      lacks_pmu = true
    else
      explained[name] = reason
    end
  end
  local lines = {}
  for i, line in ipairs(grid.by_reason(explained)) do
    lines[i] = grid.note("not counted:", line)
  end
  if lacks_pmu then
    table.insert(lines, "No hardware counters.")
  end
  return lines
end

--- Returns the table of counts, then the notes on them, then the events that were not counted.
---@param counted luaperf.Counted
---@param counted_events luaperf.Event[]
---@return string
function M.counted(counted, counted_events)
  local reading = readings.import(counted, counted_events)
  local layout = getmetatable(reading).layout
  local rows = {}
  local notes = {}
  for _, event in ipairs(layout.events) do
    if reading[event.name] then
      table.insert(rows, row_for(reading, event))
      notes[event.name] = layout.notes[event.name]
    end
  end
  local lines = {}
  if #rows > 0 then
    table.insert(lines, grid.render(rows, "lrl"))
  end
  for _, line in ipairs(grid.by_reason(notes)) do
    table.insert(lines, grid.note("note:", line))
  end
  return table.concat(tables.join(lines, missing_lines(reading, layout)), "\n")
end

return M
