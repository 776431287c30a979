--- Formats the counts of `luaperf stat`. Each field of this module is one format.
local core = require "luaperf.core"
local number = require "luaperf.util.number"
local programs = require "luaperf.agent.programs"
local reading = require "luaperf.agent.reading"
local subprocess = require "luaperf.util.subprocess"

--- A format is given an outcome that has a Reading, and returns the whole text.
---@type table<string, fun(outcome: luaperf.Outcome): string>
local M = {}

--- Returns the counts as a table for people, followed by how the command ended.
function M.table(outcome)
  local ending = programs.ending(outcome.how, outcome.code)
  local elapsed = number.quantity(outcome.elapsed_ns, "ns")
  return ("%s\n\n%s after %s\n"):format(outcome.reading, ending, elapsed)
end

--- Returns one JSON object, with the counts, the elapsed time and the exit status.
function M.json(outcome)
  local json = require "luaperf.util.json"
  local document = { elapsed_ns = outcome.elapsed_ns, status = subprocess.status(outcome.how, outcome.code) }
  for key, by_event in pairs(reading.export(outcome.reading)) do
    document[key] = json.object(by_event)
  end
  return core.json(document, true) .. "\n"
end

--- Returns a header and a record for each event. For one that was not counted, the note says why.
function M.csv(outcome)
  local counted = reading.export(outcome.reading)
  local records = { core.csv("event", "value", "unit", "coverage", "note") }
  for _, event in ipairs(outcome.events) do
    local name = event.name
    local note = counted.notes[name]
    if counted.missing[name] then
      note = "not counted: " .. counted.missing[name]
    end
    local coverage = outcome.reading:coverage(name)
    table.insert(records, core.csv(name, counted.counts[name], event.unit, coverage, note))
  end
  return table.concat(records)
end

return M
