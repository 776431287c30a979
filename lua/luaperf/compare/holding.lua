--- Finds the paths that hold what head keeps of each call and base does not. It runs in the tool.
---
--- A worker of each version takes a snapshot of its heap before and after the same calls.
local holders = require "luaperf.profile.holders"
local retained = require "luaperf.profile.retained"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"

local M = {}

--- The calls between the snapshots take about this long, within these numbers. As many come before the first, so that
--- small caches have filled.
local CALLS_NS = 50e6
local FEWEST_CALLS = 4
local MOST_CALLS = 1 << 15

local MAX_HOLDERS = 5

--- A holder with a smaller share of the largest one's change is left out.
local LEAST_SHARE = 0.05

--- Returns the holders that grow more on head than on base, with how much more in a call.
---@param pass luaperf.ProfilingPass Its contenders are base and head.
---@return luaperf.Holder[]
function M.holders(pass)
  local wanted = math.max(math.min(CALLS_NS / pass.round_ns, MOST_CALLS), FEWEST_CALLS)
  -- A list that gains an item in each call doubles just once between the snapshots.
  local calls = 1 << math.floor(math.log(wanted, 2))
  local team <close> = teams.start(pass.job, pass.contenders)
  team:interpret()
  local terms = {}
  for i in ipairs(pass.contenders) do
    team:call(i, "select_events", {})
    for _, sign in ipairs({ -1, 1 }) do
      team:run_calls(i, calls, pass.round_ns)
      local profile = retained.from_snapshot(team:call(i, "snapshot"))
      table.insert(terms, { (i == 2 and sign or -sign) / calls, profile })
    end
  end
  team:finish()
  local found = holders.leading(terms[#terms][2], holders.sums(terms, true), 1 / calls)
  return tables.filter(table.move(found, 1, MAX_HOLDERS, 1, {}), function(holder)
    return holder.bytes >= LEAST_SHARE * found[1].bytes
  end)
end

return M
