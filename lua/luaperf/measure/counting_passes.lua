--- Counting events in the Lua VM slows the code, so it is done after a worker's timing, in passes of its own.
--- Instructions and allocations get separate passes, because the hook that counts instructions grows the stack.
---
--- A pass is a number of untimed calls of one contender. A "heap" pass counts allocations and collections,
--- and a "hook" pass counts instructions. init.lua defines a contender, a team and the pilot.
local number = require "luaperf.util.number"
local options = require "luaperf.suite.settings"
local plans = require "luaperf.measure.plan"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- The calls of one pass take at least this long when they are not counted.
local PASS_NS = 1e6

--- Counting instructions is slow, so unless they are required, their pass covers only this share of that.
local SHORT_HOOK_SHARE = 0.25

--- A hook on every instruction slows pure Lua by about this factor. It is assumed for calls too slow to try.
local ASSUMED_HOOK_SLOWDOWN = 12

--- Counting allocations slows code by about this factor.
local HEAP_SLOWDOWN = 1.1

---@type luaperf.Event[]
local BYTES = { { name = "bytes", unit = "bytes", source = "lua.bytes", encodings = {} } }

--- Returns the most that all passes of a case may take. A required pass (see M.is_required) ignores it.
---@param settings luaperf.Settings
---@return number
local function allowance_ns(settings)
  return math.max(settings.time_ns / 2, 0.5e9)
end

--- What a few counted calls showed. A field is absent if it was not needed, or the calls are too slow to try.
---@class luaperf.CountingPreview
---@field hook_slowdown number? How many times slower a call is while its instructions are counted.
---@field run_bytes number? What one call of run allocates.
---@field prepare_bytes number? What one call of prepare allocates.

--- Counts a few calls in the pilot, to learn what the passes will cost and what prepare allocates.
---@param team luaperf.Team
---@param i integer
---@param cost_ns number The cost of a call that is not counted.
---@return luaperf.CountingPreview
function M.preview(team, i, cost_ns)
  local preview = {}
  local calls = math.ceil(PASS_NS / 4 / cost_ns)
  local hook_events = options.events_of(team.settings, "hook")
  -- Each trial is made only if a single call, slowed by the counting, takes a small part of the allowance.
  if #hook_events > 0 and cost_ns <= allowance_ns(team.settings) / 25 then
    team:call(i, "select_events", hook_events)
    local slowdown = team:batch(i, calls).busy_ns / calls / cost_ns
    preview.hook_slowdown = math.min(math.max(slowdown, 1), 2 * ASSUMED_HOOK_SLOWDOWN)
  end
  if team.contenders[i].case.prepared and cost_ns <= allowance_ns(team.settings) / 5 then
    team:call(i, "select_events", BYTES)
    local in_run = team:batch(i, calls).counts.bytes
    -- The totals include what prepare allocated, which a batch's own count leaves out.
    local _, totals = team:call(i, "select_events", {})
    preview.run_bytes = in_run / calls
    preview.prepare_bytes = (totals.bytes - in_run) / calls
  end
  return preview
end

---@class luaperf.CountingPass
---@field contender integer
---@field events luaperf.Event[]
---@field method "heap"|"hook"
---@field processes integer The number of processes that run it.
---@field calls integer
---@field stride integer Each process makes this many more calls than the last, so that a cost that varies cannot look exact.
---@field skip_range integer Up to this many calls go uncounted first, so that each is as likely to be counted.
---@field cost_ns number The cost of a call while it is counted.
---@field total_ns number What the pass takes in all processes together.

--- Returns whether a pass must run however long it takes, because the user or a gate asked for its events.
---@param pass { events: luaperf.Event[] }
---@param settings luaperf.Settings
---@return boolean
function M.is_required(pass, settings)
  for _, event in ipairs(pass.events) do
    if event.required then
      return true
    end
  end
  return settings.events_named
end

--- Returns a pass whose calls are a whole number of the code's periods; see luaperf.CallPattern.
---@param contender integer
---@param pilot luaperf.PilotResult
---@param events luaperf.Event[]
---@param method "heap"|"hook"
---@param settings luaperf.Settings
---@return luaperf.CountingPass
local function new_pass(contender, pilot, events, method, settings)
  local pattern = pilot.pattern
  -- The collector's cycle must be covered to count collections, but it changes no instruction.
  local min_calls = pattern.period
  local pass_ns = PASS_NS
  local slowdown = HEAP_SLOWDOWN
  if method == "hook" then
    min_calls = 1
    pass_ns = M.is_required({ events = events }, settings) and PASS_NS or SHORT_HOOK_SHARE * PASS_NS
    slowdown = pilot.preview.hook_slowdown or ASSUMED_HOOK_SLOWDOWN
  end
  local periods = math.ceil(math.max(pass_ns / pattern.cost_ns, min_calls) / pattern.code_period)
  local calls = periods * pattern.code_period
  local stride = periods >= 4 and pattern.code_period or 0
  local cost_ns = pattern.cost_ns * slowdown
  local mean_calls = calls + (summary.PROCESSES_FOR_EXACT - 1) / 2 * stride
  return {
    contender = contender,
    events = events,
    method = method,
    processes = summary.PROCESSES_FOR_EXACT,
    calls = calls,
    stride = stride,
    skip_range = 0,
    cost_ns = cost_ns,
    total_ns = summary.PROCESSES_FOR_EXACT * mean_calls * cost_ns,
  }
end

--- Returns the passes that it would take to count every event, the cheapest first.
---@param pilots luaperf.PilotResult[]
---@param settings luaperf.Settings
---@return luaperf.CountingPass[]
local function all_passes(pilots, settings)
  local passes = {}
  for i, pilot in ipairs(pilots) do
    for _, method in ipairs({ "heap", "hook" }) do
      local events = options.events_of(settings, method)
      if #events > 0 and not pilot.pattern.is_command then
        table.insert(passes, new_pass(i, pilot, events, method, settings))
      end
    end
  end
  table.sort(passes, function(a, b)
    return a.total_ns < b.total_ns
  end)
  return passes
end

---@class luaperf.CountingPlan
---@field passes luaperf.CountingPass[] As the first process runs them.
---@field total_ns number What they take in all processes together.
---@field skipped table<string, string>[] For each contender, the events that will not be counted and the reason.

--- Returns the most that a pass and those before it may take. Counting the allocations of a slow call takes
--- no longer than timing it, so such a pass may overrun the default time, as the timing does.
---@param pass luaperf.CountingPass
---@param settings luaperf.Settings
---@return number
local function limit_ns(pass, settings)
  if pass.method == "heap" and pass.cost_ns >= plans.SLOW_CALL_NS and not settings.time_given then
    return plans.SLOW_CASE_NS
  end
  return allowance_ns(settings)
end

--- Returns the pass, or else a cheaper one that fits, or else nil. Allocations that cannot be counted in
--- enough processes to be called exact are counted in one. Each contender has the whole limit for that.
---@param pass luaperf.CountingPass
---@param earlier_ns number What the passes before it take.
---@param settings luaperf.Settings
---@return luaperf.CountingPass?
local function fitted(pass, earlier_ns, settings)
  if M.is_required(pass, settings) or earlier_ns + pass.total_ns <= limit_ns(pass, settings) then
    return pass
  end
  local once_ns = pass.calls * pass.cost_ns
  if pass.method == "heap" and once_ns <= limit_ns(pass, settings) then
    return tables.merge(pass, { processes = 1, total_ns = once_ns })
  end
  return nil
end

--- Chooses the passes that there is time for, the cheapest first.
---@param pilots luaperf.PilotResult[] One for each contender.
---@param settings luaperf.Settings
---@return luaperf.CountingPlan
function M.plan(pilots, settings)
  local passes = {}
  local total_ns = 0
  local skipped = {}
  for i in ipairs(pilots) do
    skipped[i] = {}
  end
  for _, pass in ipairs(all_passes(pilots, settings)) do
    local chosen = fitted(pass, total_ns, settings)
    if chosen then
      table.insert(passes, chosen)
      total_ns = total_ns + chosen.total_ns
    else
      local needed = number.quantity(pass.total_ns, "ns")
      local reason = ("counting would take up to %s; name it with -e, or raise --time"):format(needed)
      for _, event in ipairs(pass.events) do
        skipped[pass.contender][event.name] = reason
      end
    end
  end
  return { passes = passes, total_ns = total_ns, skipped = skipped }
end

--- Returns a pass that covers most of a life, for a cost that a short pass missed. The period of that cost
--- is not known. So the processes start at different calls, and their lengths differ widely.
---@param pass luaperf.CountingPass
---@param life_calls integer
---@return luaperf.CountingPass
function M.lengthened(pass, life_calls)
  local processes = summary.PROCESSES_FOR_EXACT
  local stride = math.ceil(life_calls / 10)
  local calls = math.max(4 * stride, pass.calls)
  local mean_calls = life_calls / 2 + calls + (processes - 1) / 2 * stride
  return tables.merge(pass, {
    processes = processes,
    calls = calls,
    stride = stride,
    skip_range = life_calls,
    total_ns = processes * mean_calls * pass.cost_ns,
  })
end

--- Returns a pass with its calls for the `nth` of the processes that run it.
---@param pass luaperf.CountingPass
---@param nth integer
---@return luaperf.CountingPass
function M.for_process(pass, nth)
  return tables.merge(pass, { calls = pass.calls + (nth - 1) % summary.PROCESSES_FOR_EXACT * pass.stride })
end

--- The batches that one process counted, by the method of their pass.
---@alias luaperf.CountedBatches table<"heap"|"hook", luaperf.Batch[]>

--- Runs passes in a team's workers.
---@param team luaperf.Team
---@param passes luaperf.CountingPass[]
---@param offset number Where in its skip_range each pass begins, from 0 to 1.
---@return luaperf.CountedBatches[] counted By contender.
function M.run(team, passes, offset)
  local counted = {}
  for i in ipairs(team.contenders) do
    counted[i] = {}
  end
  for _, pass in ipairs(passes) do
    team:run_calls(pass.contender, math.floor(offset * pass.skip_range), pass.cost_ns)
    team:call(pass.contender, "select_events", pass.events)
    counted[pass.contender][pass.method] = team:run_calls(pass.contender, pass.calls, pass.cost_ns)
  end
  return counted
end

return M
