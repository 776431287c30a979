--- A Reading as an aligned table, with the rates that follow from it.
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"

local M = {}

local ALIASES = { ["cpu-cycles"] = "cycles", ["branch-instructions"] = "branches" }

-- Event: the event it is divided by, and the words for that.
local RATES = {
  instructions = { "cycles", "%s IPC" },
  cycles = { "task-clock", "%s GHz" },
  ["branch-misses"] = { "branches", "%s of branches", share = true },
  ["cache-misses"] = { "cache-references", "%s of references", share = true },
  ["stalled-cycles-frontend"] = { "cycles", "%s of cycles", share = true },
  ["stalled-cycles-backend"] = { "cycles", "%s of cycles", share = true },
  ["lua.bytes"] = { "lua.allocations", "%s B per allocation" },
}

---@param name string
---@return string event
---@return string modifier
local function split(name)
  local event, modifier = text.lower(name):match("^([^:]*)(.*)")
  return ALIASES[event] or event, modifier
end

--- A rate from two events that were counted in the same mode.
---@param name string
---@param counts table<string, number>
---@return number? rate
---@return string? words Such as "1.85 IPC".
function M.rate(name, counts)
  local event, modifier = split(name)
  local rule = RATES[event]
  for _, other in ipairs(rule and text.keys(counts) or {}) do
    local other_event, other_modifier = split(other)
    if other_event == rule[1] and other_modifier == modifier and counts[other] > 0 then
      local rate = counts[name] / counts[other]
      return rate, rule[2]:format(rule.share and number.percent(rate) or number.significant(rate))
    end
  end
end

--- Instructions per cycle.
---@param counts table<string, number>
---@return number?
function M.ipc(counts)
  for _, name in ipairs(text.keys(counts)) do
    local rate = split(name) == "instructions" and M.rate(name, counts)
    if rate then
      return rate
    end
  end
end

---@param reading luaperf.Reading
---@param layout luaperf.Layout
---@return string
function M.reading(reading, layout)
  local rows, notes = {}, {}
  for _, event in ipairs(layout.events) do
    local name = event.name
    local count, coverage = reading[name], reading:coverage(name)
    if count then
      local remarks = { (select(2, M.rate(name, reading))) }
      if coverage < 1 then
        remarks[#remarks + 1] = ("scaled from %s of the time"):format(number.percent(coverage))
      end
      local shown = (event.unit == "ns" and number.quantity or number.whole)(count, event.unit)
      rows[#rows + 1], notes[name] = { name, shown, table.concat(remarks, ", ") }, layout.notes[name]
    end
  end
  local lines = { rows[1] and grid.render(rows, "lrl") }
  for _, line in ipairs(grid.by_reason(notes)) do
    lines[#lines + 1] = grid.note("note:", line)
  end
  for _, line in ipairs(grid.by_reason(reading:missing())) do
    lines[#lines + 1] = grid.note("not counted:", line)
  end
  return table.concat(lines, "\n")
end

return M
