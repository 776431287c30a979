--- Lists the names of this machine's events, for suggestions and for tab completion.
---
--- generic.lua has the generic names. sysfs.lua says what PMUs and tracepoints are.
local core = require "luaperf.core"
local generic = require "luaperf.counters.generic"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Returns the generic names, their aliases, and the names that PMUs publish.
---@param machine luaperf.Sysfs
---@param all? boolean If true, tracepoints and vendor events are included, which is slow.
---@return string[]
function M.known(machine, all)
  local names = {}
  for _, known in ipairs(generic.list) do
    table.insert(names, known.name)
    if known.alias then
      table.insert(names, known.alias)
    end
  end
  for _, pmu in ipairs(machine:pmus()) do
    for _, alias in ipairs(sysfs.aliases(pmu)) do
      table.insert(names, ("%s/%s/"):format(pmu.name, alias))
    end
  end
  if all then
    tables.append(names, machine:tracepoints())
    tables.append(names, text.keys(core.vendor_events() or {}))
  end
  return names
end

return M
