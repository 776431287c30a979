--- Counting in the Lua VM slows the code, so it is done after a worker's timing, in passes of its own.
local number = require "luaperf.util.number"
local options = require "luaperf.bench.suite.settings"
local summary = require "luaperf.results.summary"

local M = {}

--- How long the calls of one pass take when they are not counted, at least.
local PASS_NS = 1e6

--- For calls too slow to try: what a hook on every instruction does to pure Lua.
local ASSUMED_SLOWDOWN = 12

---@type luaperf.Event[]
local BYTES = { { name = "bytes", unit = "bytes", source = "lua.bytes", encodings = {} } }

--- The hook grows the stack, so allocations are counted without it.
---@param settings luaperf.Settings
---@param hooked boolean
---@return luaperf.Event[]
local function vm_events(settings, hooked)
  return options.events_of(settings, hooked and "hook" or "heap")
end

--- The most that all passes of a case may take, unless the user named the events.
---@param settings luaperf.Settings
---@return number
local function allowance_ns(settings)
  return math.max(settings.time_ns / 2, 0.5e9)
end

---@class luaperf.Trial
---@field slowdown number? Under the hook.
---@field run_bytes number? Per call.
---@field prepare_bytes number?

--- A short try in the pilot, to learn what the passes will cost and what prepare allocates.
---@param team luaperf.Team
---@param i integer
---@param pace luaperf.Pace
---@param prepared boolean
---@return luaperf.Trial
function M.try(team, i, pace, prepared)
  local trial, hooked, calls = {}, vm_events(team.settings, true), math.ceil(PASS_NS / 4 / pace.cost_ns)
  if hooked[1] and pace.cost_ns <= allowance_ns(team.settings) / 25 then
    team:call(i, "watch", hooked)
    trial.slowdown =
      math.min(math.max(team:batch(i, calls).busy_ns / calls / pace.cost_ns, 1), 2 * ASSUMED_SLOWDOWN)
  end
  if prepared and pace.cost_ns <= allowance_ns(team.settings) / 5 then
    team:call(i, "watch", BYTES)
    local inside = team:batch(i, calls).counts.bytes
    local _, _, totals = team:call(i, "watch", {})
    trial.run_bytes, trial.prepare_bytes = inside / calls, (totals.bytes - inside) / calls
  end
  return trial
end

---@class luaperf.Pass
---@field contender integer
---@field events luaperf.Event[]
---@field calls integer In the first process.
---@field stride integer More calls in each later one, so that a cost that varies cannot pass as exact.
---@field cost_ns number Per call, while counting.
---@field total_ns number In all processes.

---@param contender integer
---@param pace luaperf.Pace
---@param events luaperf.Event[]
---@param hooked boolean
---@return luaperf.Pass
local function new_pass(contender, pace, events, hooked)
  -- The collector's cycle changes no instruction, but it must be covered to count collections.
  local least = math.max(PASS_NS / pace.cost_ns, hooked and 1 or pace.period)
  local periods = math.ceil(least / pace.own_period)
  local calls, stride = periods * pace.own_period, periods >= 4 and pace.own_period or 0
  local cost_ns = pace.cost_ns * (hooked and (pace.trial.slowdown or ASSUMED_SLOWDOWN) or 1.1)
  local total_ns = summary.WITNESSES * (calls + 2 * stride) * cost_ns
  return {
    contender = contender,
    events = events,
    calls = calls,
    stride = stride,
    cost_ns = cost_ns,
    total_ns = total_ns,
  }
end

--- Chooses the passes that fit, cheapest first. The events of the others become missing.
---@param paces luaperf.Pace[]
---@param settings luaperf.Settings
---@return luaperf.Pass[] passes
---@return number total_ns
function M.plan(paces, settings)
  local candidates, passes, total_ns = {}, {}, 0
  for i, pace in ipairs(paces) do
    for _, hooked in ipairs({ false, true }) do
      local events = vm_events(settings, hooked)
      candidates[#candidates + 1] = events[1] and not pace.command and new_pass(i, pace, events, hooked)
        or nil
    end
  end
  table.sort(candidates, function(a, b)
    return a.total_ns < b.total_ns
  end)
  for _, pass in ipairs(candidates) do
    if settings.events_named or total_ns + pass.total_ns <= allowance_ns(settings) then
      passes[#passes + 1], total_ns = pass, total_ns + pass.total_ns
    else
      for _, event in ipairs(pass.events) do
        local needed = number.quantity(pass.total_ns, "ns")
        paces[pass.contender].missing[event.name] = ("counting would take up to %s; name it with -e, or raise --time"):format(
          needed
        )
      end
    end
  end
  return passes, total_ns
end

--- Runs a pass in the `nth` of the processes that count.
---@param team luaperf.Team
---@param pass luaperf.Pass
---@param nth integer
---@return luaperf.Batch[]
function M.run(team, pass, nth)
  team:call(pass.contender, "watch", pass.events)
  return team:pieces(pass.contender, pass.calls + (nth - 1) * pass.stride, pass.cost_ns)
end

return M
