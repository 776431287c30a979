--- Finds the places that keep LuaJIT from compiling in one version and not in the other. Pure. It runs in the tool.
---
--- What LuaJIT compiles differs between processes of the same code. So a place's cost is judged as a function's is, by
--- how the pairs of processes differ, and it comes with the number of processes that had it.
local changes = require "luaperf.results.explanation.changes"
local jit_match = require "luaperf.profile.jit_match"
local tables = require "luaperf.util.tables"

local M = {}

--- A place that both versions have in about as many processes, and whose costs are within this factor, only runs more
--- or less often.
local LEAST_COST_FACTOR = 4
local LEAST_SHARE_OF_PROCESSES = 0.25

--- The costs are the time in the interpreter, per call. The line is head's, unless only base has the place.
---@class luaperf.ExplainedPlace
---@field source string
---@field line integer
---@field reason string
---@field callee string?
---@field base number
---@field head number
---@field change number
---@field low number
---@field high number
---@field base_processes integer How many had the place.
---@field head_processes integer

--- Returns a side's profile with its harmless places too, since they may not be harmless on the other side.
---@param side luaperf.ProfiledProcesses
---@return luaperf.ProfileData
local function with_all_places(side)
  local places = tables.ranked(side.jit, function(place)
    return place.cost
  end)
  return tables.merge(side.profile, { jit = places })
end

--- Returns a side in which the places stand where the functions did.
---@param side luaperf.ProfiledProcesses
---@return luaperf.ProfiledProcesses
local function by_places(side)
  local processes = {}
  for i, process in ipairs(side.processes) do
    processes[i] = tables.merge(process, { own = process.jit or {} })
  end
  return tables.merge(side, { processes = processes })
end

---@param side luaperf.ProfiledProcesses
---@param place luaperf.JitPlace?
---@return integer
local function processes_with(side, place)
  return #tables.filter(side.processes, function(process)
    return (process.jit or {})[place] ~= nil
  end)
end

--- Returns whether a change of cost comes from what is compiled.
---@param row luaperf.ExplainedPlace
---@param processes integer On each side.
---@return boolean
local function is_of_compiler(row, processes)
  local more_processes = (row.head_processes - row.base_processes) * (row.change > 0 and 1 or -1)
  return more_processes >= LEAST_SHARE_OF_PROCESSES * processes
    or math.max(row.base, row.head) >= LEAST_COST_FACTOR * math.min(row.base, row.head)
end

--- Returns the places that confidently keep more or less code from being compiled, the worst first. Returns nil if the
--- compiler's events were not seen. The arguments are those of changes.estimate.
---@param base luaperf.ProfiledProcesses
---@param head luaperf.ProfiledProcesses
---@param matches luaperf.FunctionMatch[]
---@param sum number
---@param risk number
---@return luaperf.ExplainedPlace[]?
function M.places(base, head, matches, sum, risk)
  if not (base.jit and head.jit) then
    return nil
  end
  local paired = jit_match.places(with_all_places(base), with_all_places(head), matches) --[[@as any]]
  local rows = {}
  for _, change in ipairs(changes.estimate(by_places(base), by_places(head), paired, sum, risk).sure) do
    local match = change.match --[[@as luaperf.PlaceMatch]]
    local place = assert(match.head or match.base)
    local row = {
      source = place.source,
      line = place.line,
      reason = place.reason,
      callee = place.callee,
      base = change.base,
      head = change.head,
      change = change.change,
      low = change.change - change.margin,
      high = change.change + change.margin,
      base_processes = processes_with(base, match.base),
      head_processes = processes_with(head, match.head),
    }
    rows[#rows + 1] = is_of_compiler(row, #base.processes) and row or nil
  end
  return rows
end

return M
