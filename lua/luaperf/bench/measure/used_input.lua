--- Finds out whether a benchmark uses up its input, so that only its first call does the work that was meant.
---
--- There are two signs. The worker may see a table change for good (worker/input_watch.lua). An input that
--- cannot be looked into, such as a file or an iterator, shows only as a first call that takes far longer.
---
--- The pilot is a contender's first, long-lived worker, and its steps are its short batches of calls.
local patterns = require "luaperf.bench.measure.patterns"
local quantile = require "luaperf.util.quantile"
local warnings = require "luaperf.results.warnings"

local M = {}

--- A first call is slow if it takes this many times as long as a later one, and at least this long.
--- Cold caches of the CPU and the first page faults stay below one limit or the other.
local SLOW_FACTOR = 100
local SLOW_NS = 500e3

--- What the pilot saw of a contender's input.
---@class luaperf.InputUse
---@field change "emptied"|"shrunk"|"reordered"|nil What the calls did to a table.
---@field slow_first_ns number? The time of the first call, if it was slow and no cache explains that.

---@param first_ns number
---@param later_ns number
---@return boolean
local function is_slow(first_ns, later_ns)
  return first_ns > SLOW_NS and first_ns > SLOW_FACTOR * later_ns
end

--- Returns whether a contender's input is to be watched. With prepare, the input is meant to be used up.
--- A command's input is not in the worker, and cannot be watched.
---@param contender luaperf.Contender
---@return boolean
function M.is_watched(contender)
  return not contender.case.prepared and not contender.case.commands[contender.target]
end

--- Asks a pilot's worker what its steps did to its input.
---@param team luaperf.Team
---@param i integer
---@param steps luaperf.Step[]
---@return luaperf.InputUse
function M.ask(team, i, steps)
  if not M.is_watched(team.contenders[i]) then
    return {}
  end
  local first_ns = steps[1].busy_ns
  -- The search for a cache runs the collector, so it is not done in the user's own process.
  local is_suspect = not team.host.single and #steps > 1 and is_slow(first_ns, (patterns.cost(steps, 2)))
  local change, has_cached = team:call(i, "input_change", is_suspect)
  local use = { change = change }
  if is_suspect and not has_cached then
    use.slow_first_ns = first_ns
  end
  return use
end

--- Returns whether most fresh processes began slowly too. One slow call alone may be the machine's doing.
---@param measurement luaperf.Measurement
---@return boolean
local function starts_slowly(measurement)
  local excesses_ns = {}
  for _, timed in ipairs(measurement.timed) do
    local first = timed.first_batch
    if first then
      table.insert(excesses_ns, first.busy_ns - (first.calls - 1) * measurement.cost_ns)
    end
  end
  return #excesses_ns > 0 and is_slow(quantile.median(excesses_ns), measurement.cost_ns)
end

--- Returns the warning for a measurement whose input was used up, or else nil.
---@param measurement luaperf.Measurement
---@return luaperf.Warning?
function M.warning(measurement)
  local use = measurement.pilot.input
  if use.change then
    return warnings.new("input_used_up", { change = use.change })
  elseif use.slow_first_ns and starts_slowly(measurement) then
    return warnings.new("slow_first_call", { first_ns = use.slow_first_ns, later_ns = measurement.cost_ns })
  end
  return nil
end

return M
