--- Measures the figure `lua.retained`: the bytes per call that stay reachable, once any cache has filled.
--- It runs in the tool.
---
--- A worker makes its calls in stretches, each as long as all those before it. After each stretch its heap is
--- collected and measured. The figure is how far the last stretch raised the heap above every earlier size.
local countings = require "luaperf.measure.counting"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"

local M = {}

--- Lua's own tables and luaperf's can add up to this many bytes to the heap of a pilot.
local OWN_BYTES = 2048

--- The buffers of LuaJIT's compiler can add this many. So the figure itself is measured with the compiler off, in this
--- share of the pilot's calls.
local COMPILER_BYTES = 65536
local INTERPRETED_SHARE = 0.125

--- While a heap still grows, the first team runs on for this share of the case's time, in case a cache fills.
--- It waits longer if the user named the figure.
local WAITING_SHARE = 0.125
local NAMED_WAITING_SHARE = 0.5

--- Unless the user named the figure, it is left out if it would take this many times the case's time. A heap that
--- grows prolongs the pilot, and all teams repeat the pilot's calls. That alone takes up to twice the case's time.
local UNASKED_LIMIT = 4

--- Each team after the first makes this share more calls. A table that doubles then cannot look exact.
local STRIDE_SHARE = 0.05

local IN_PROCESS = "only a fresh process may have its heap collected; use perf.run"

--- Returns the number of calls of each contender's pilot. Two versions get the same number, because the
--- figure of a table that doubles depends on it.
---@param measurements luaperf.Measurement[]
---@return integer[]
local function pilots_calls(measurements)
  local calls = {}
  for i, measurement in ipairs(measurements) do
    local pilot = measurement.pilot
    calls[i] = pilot.pattern.is_compiled and math.ceil(INTERPRETED_SHARE * pilot.calls) or pilot.calls
  end
  if measurements[1].contender.side then
    local fewest = math.min(table.unpack(calls))
    for i in ipairs(calls) do
      calls[i] = fewest
    end
  end
  return calls
end

--- What one team found.
---@class luaperf.Retention
---@field samples luaperf.TeamSamples
---@field calls integer[] The calls that each worker made.
---@field grows boolean Some heap grew in the last stretch.

--- Runs one team. Its first three stretches make the given calls. More follow while a heap grows and they fit.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[]
---@param start_team fun(): luaperf.Team
---@param least_calls number[] For each contender.
---@param limit_ns number
---@return luaperf.Retention
local function run_team(job, measurements, start_team, least_calls, limit_ns)
  local team <close> = start_team()
  team:interpret()
  local started_ns = job.host.now()
  local found = { samples = {}, calls = {}, grows = false }
  local highest = {}
  local stretches = 0
  repeat
    found.grows = false
    for i, measurement in ipairs(measurements) do
      if not measurement.pilot.pattern.is_command then
        local calls = found.calls[i] or math.ceil(least_calls[i] / 4)
        team:run_calls(i, calls, measurement.cost_ns)
        local size = team:reachable_bytes(i, true) --[[@as integer]]
        local gain = math.max(size - (highest[i] or size), 0)
        highest[i] = math.max(size, highest[i] or 0)
        found.calls[i] = (found.calls[i] or 0) + calls
        found.grows = found.grows or gain > 0
        found.samples[i] = { all_phases = { calls = calls, figures = { [metrics.RETAINED] = gain / calls } } }
      end
    end
    stretches = stretches + 1
    local next_fits = 2 * (job.host.now() - started_ns) <= limit_ns
  until stretches >= 3 and not (found.grows and next_fits)
  team:finish()
  return found
end

--- Measures the figure if the user named it, or if some contender keeps what it allocates.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[]
---@param start_team fun(): luaperf.Team
---@return luaperf.TeamSamples[]
---@return string? missing Why a contender has no figure, although one is wanted.
function M.run(job, measurements, start_team)
  local settings = job.settings
  local is_named = settings.figures[metrics.RETAINED]
  local calls = pilots_calls(measurements)
  local has_kept_data = false
  local least_ns = 0
  for i, measurement in ipairs(measurements) do
    local own_bytes = measurement.pilot.pattern.is_compiled and COMPILER_BYTES or OWN_BYTES
    has_kept_data = has_kept_data or (measurement.pilot.kept_bytes or 0) > own_bytes
    least_ns = least_ns + summary.PROCESSES_FOR_EXACT * math.max(calls[i], 4) * measurement.cost_ns
  end
  if not is_named and not has_kept_data then
    return {}
  elseif job.host.single then
    return {}, IN_PROCESS
  elseif not is_named and least_ns > UNASKED_LIMIT * settings.time_ns then
    local needed = number.quantity(least_ns, "ns")
    return {}, ("the heap grew, but measuring that would take %s; name it with -e"):format(needed)
  end

  local limit_ns = (is_named and NAMED_WAITING_SHARE or WAITING_SHARE) * settings.time_ns
  local first = run_team(job, measurements, start_team, calls, limit_ns)
  if not is_named and not first.grows then
    return {}
  end
  local all = { first.samples }
  for nth = 2, summary.PROCESSES_FOR_EXACT do
    for i, made in pairs(first.calls) do
      calls[i] = math.ceil(made * (1 + (nth - 1) * STRIDE_SHARE))
    end
    all[nth] = run_team(job, measurements, start_team, calls, 0).samples
  end
  return all, is_named and countings.NO_VM or nil
end

return M
