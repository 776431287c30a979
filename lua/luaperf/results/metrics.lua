--- What is known of each metric: its place in a table, its unit, which way is better, and when it is rare. It runs in
--- the tool.
local core = require "luaperf.core"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"

local M = {}

---@alias luaperf.Direction "lower"|"higher"|"unknown"

--- The time and the usual counts, in the order in which they are shown.
---@type { name: string, unit: string }[]
local KNOWN = {
  { name = "runtime", unit = "ns" },
  { name = "task-clock", unit = "ns" },
  { name = "page-faults", unit = "count" },
  { name = "context-switches", unit = "count" },
  { name = "cycles", unit = "count" },
  { name = "instructions", unit = "count" },
  { name = "branch-misses", unit = "count" },
  { name = "cache-misses", unit = "count" },
  { name = "lua.instructions", unit = "count" },
  { name = "lua.allocations", unit = "count" },
  { name = "lua.bytes", unit = "bytes" },
  { name = "lua.collections", unit = "count" },
  { name = "lua.peak", unit = "bytes" },
  { name = "lua.retained", unit = "bytes" },
}

--- The calls of a process are not all alike. These figures show how they differ: the time of the first call on a
--- fresh input, the time of a call late in a long life, and the bytes that each call leaves reachable.
M.FIRST_CALL = "first-call"
M.LATE_CALL = "late-call"
M.RETAINED = "lua.retained"
M.LIFE_FIGURES = { M.FIRST_CALL, M.LATE_CALL, M.RETAINED }

--- A first call does far more work than a later one if it takes this many times as long, and this much longer.
local FAR_FACTOR = 2
local FAR_NS = 10e3

--- The metrics of a benchmark's `throughput`, by the name of the amount. Each has its own name as its unit.
M.THROUGHPUT = { bytes = "bytes/s", items = "items/s" }

--- The metrics of the setting `percentiles`, in ns.
M.PERCENTILES = { "p50", "p90", "p99", "max" }

--- These are shown just after the time. They are not in KNOWN, because a benchmark or another tool may have
--- a metric of the same name, in any unit.
local AFTER_TIME =
  { M.FIRST_CALL, M.LATE_CALL, M.THROUGHPUT.bytes, M.THROUGHPUT.items, table.unpack(M.PERCENTILES) }

---@type table<string, integer>
local PLACES = {}
for place, known in ipairs(KNOWN) do
  PLACES[known.name] = place
end

--- Sorting by these puts the metrics in the order in which they are shown.
---@type table<string, number>
local RANKS = tables.merge(PLACES)
for i, metric in ipairs(AFTER_TIME) do
  RANKS[metric] = PLACES.runtime + i / (#AFTER_TIME + 1)
end

local IS_PERCENTILE = tables.set(M.PERCENTILES)

--- The metrics that another tool defines itself, and those of luaperf that are not in KNOWN.
---@type table<string, luaperf.Direction>
local STANDARD_DIRECTIONS = {
  [M.THROUGHPUT.bytes] = "higher",
  [M.THROUGHPUT.items] = "higher",
  ["peak-memory"] = "lower",
  -- Go
  B = "lower",
  allocs = "lower",
  ["MB/s"] = "higher",
  ["B/s"] = "higher",
  -- Google Benchmark
  bytes_per_second = "higher",
  items_per_second = "higher",
  -- R8
  code_size = "lower",
  ins_code_size = "lower",
  composable_code_size = "lower",
  oat_code_size = "lower",
  resource_size = "lower",
}

--- Collecting garbage costs up to about this much.
M.COLLECTING_NS_PER_BYTE = 1

--- An event that happens less often than this in a call is rare.
M.RARE_PER_CALL = 0.1

--- Returns whether a metric is the time or one of the usual counts.
---@param metric string
---@return boolean
function M.is_known(metric)
  return PLACES[metric] ~= nil
end

--- Returns the unit of a metric for which no unit was stated.
---@param metric string
---@return string
function M.usual_unit(metric)
  if PLACES[metric] then
    return KNOWN[PLACES[metric]].unit
  elseif metric:find("runtime$") then
    return "ns"
  elseif metric:find("_size$") or metric == "peak-memory" then
    return "bytes"
  end
  return "count"
end

--- Returns which way a metric is better if luaperf or another tool defines that metric, and else nil.
---@param metric string
---@param unit string
---@return luaperf.Direction?
function M.standard_direction(metric, unit)
  if M.is_known(metric) or M.is_percentile(metric, unit) then
    return "lower"
  elseif metric:find("^dex_.+_size$") then
    -- R8 has one of these for each section of its output.
    return "lower"
  end
  return STANDARD_DIRECTIONS[metric]
end

--- Returns which way a metric is better. Unless its entry says otherwise, a rate is better when
--- it is higher, and anything else when it is lower.
---@param metric string
---@param unit string
---@param stated table<string, luaperf.Direction>? An entry's `better`; see directions.lua.
---@return luaperf.Direction
function M.direction(metric, unit, stated)
  if stated and stated[metric] then
    return stated[metric]
  end
  if unit:find("/s$") or metric:find("_per_second$") then
    return "higher"
  end
  return "lower"
end

--- Returns whether a metric is an amount per second, going by its unit or else by its name.
---@param metric string
---@param unit string
---@return boolean
function M.is_rate(metric, unit)
  return M.direction(metric, unit) == "higher" or metric:find("/s$") ~= nil
end

--- Returns whether a first call does far more work than a later one.
---@param first_ns number
---@param later_ns number
---@return boolean
function M.is_far_slower(first_ns, later_ns)
  return first_ns > FAR_FACTOR * later_ns and first_ns > later_ns + FAR_NS
end

--- Returns whether an event is so rare that its figure is mostly chance.
---@param estimate luaperf.Estimate
---@return boolean
function M.is_rare(estimate)
  if not estimate.high or estimate.value <= 0 then
    return false
  end
  return estimate.high < M.RARE_PER_CALL and estimate.high > 1.3 * estimate.value
end

--- Returns whether a metric is a page fault or a context switch that happens in only a few of the calls.
--- Those come from starting a process and from other work on the machine, more than from the code.
---@param metric string
---@param per_call number
---@return boolean
function M.follows_chance(metric, per_call)
  return (metric == "page-faults" or metric == "context-switches") and per_call < M.RARE_PER_CALL
end

--- Returns whether the Lua VM counts a metric. Such a count does not depend on the machine.
---@param metric string
---@return boolean
function M.is_from_vm(metric)
  return metric:find("^lua%.") ~= nil
end

--- Returns whether a metric changes with the machine's speed: a time, or a count of clock cycles.
---@param metric string
---@param unit string
---@return boolean
function M.is_time(metric, unit)
  local name = spelling.lower(metric)
  return unit == "ns" or name:find("cycles") ~= nil or name:find("tsc") ~= nil
end

--- Returns whether a metric has the name and the unit of a percentile of single calls, or of their maximum.
---@param metric string
---@param unit string
---@return boolean
function M.is_percentile(metric, unit)
  return unit == "ns" and IS_PERCENTILE[metric] == true
end

--- Returns whether a change in a metric says nothing new about the code. It repeats the time, or follows other
--- work on the machine.
---@param metric string
---@return boolean
function M.follows_machine(metric)
  return metric == "task-clock" or metric == "context-switches"
end

---@param a string
---@param b string
---@return boolean
local function is_shown_before(a, b)
  if RANKS[a] or RANKS[b] then
    return (RANKS[a] or math.huge) < (RANKS[b] or math.huge)
  end
  return core.precedes(a, b)
end

--- Returns the names of the metrics that some entries have: the known ones first, the others by name.
---@param entries (luaperf.Entry|{ summary: table })[]
---@return string[]
function M.names(entries)
  local names = {}
  for _, entry in ipairs(entries) do
    for metric in pairs(entry.summary or {}) do
      table.insert(names, metric)
    end
  end
  names = tables.distinct(names)
  table.sort(names, is_shown_before)
  return names
end

return M
