--- Searches a long-lived worker's steps for what a short-lived one would get wrong: a slow start, a cost that
--- comes on every Nth call, and the collector's cycle. It runs in the tool, reads no clock and gives no order.
local metrics = require "luaperf.results.metrics"
local quantile = require "luaperf.util.quantile"

local M = {}

--- A step is slow if it takes this much longer than usual.
local SLOW_SHARE = 0.25

--- LuaJIT's compiler never quite stops. The speed has settled once it takes less than this share of the time.
local SETTLED_SHARE = 0.02

--- A step is compared with this many steps on each side of it.
local NEIGHBOURS = 5

--- Spikes that add up to less than this share of the total time are not worth longer workers.
local MIN_SHARE = 0.004

--- With preemption left out, the spikes that a machine makes by itself seldom reach this size. So a larger one
--- need not come at the very same call in each process, or else the cost of a timer would be missed.
local LARGE_SPIKE_NS = 3e6

--- Spikes are grouped by size this many times. Each time, the lowest size falls by the ratio. With one range, a
--- single large stall would hide a small regular cost.
local SIZE_RANGES = 16
local SIZE_RATIO = 0.6

--- Slower allocation than this cannot matter, because collecting it takes under 0.5% of the time. Covering its long
--- cycle would leave time for only a few processes.
local MIN_BYTES_PER_NS = 0.005 / metrics.COLLECTING_NS_PER_BYTE

--- Returns what the steps cost, from step `first` on.
---@param steps luaperf.Batch[]
---@param first? integer
---@return number cost_ns The average for one call.
---@return number total_ns
function M.cost(steps, first)
  local total_ns = 0
  local calls = 0
  for i = first or 1, #steps do
    total_ns = total_ns + steps[i].busy_ns
    calls = calls + steps[i].calls
  end
  return math.max(total_ns, 1) / calls, total_ns
end

--- Returns the number of calls that a fresh process needs to reach its steady speed. The warm-up ends at
--- the call by which it has lost the most time against a process that is slower than that speed by SLOW_SHARE.
---@param steps luaperf.Step[]
---@param steady_ns number The cost of a call at the steady speed.
---@param last integer The last step that may count as warming up.
---@return integer calls
function M.slow_start(steps, steady_ns, last)
  local lost_ns = 0
  local most_lost_ns = 0
  local calls = 0
  for i = 1, math.min(last, #steps) do
    lost_ns = lost_ns + steps[i].busy_ns - (1 + SLOW_SHARE) * steady_ns * steps[i].calls
    if lost_ns > most_lost_ns then
      most_lost_ns = lost_ns
      calls = steps[i].calls_so_far
    end
  end
  return calls
end

--- Returns the number of calls after which LuaJIT has compiled what matters. That is the call by which the compiler is
--- furthest beyond its SETTLED_SHARE of the time.
---@param steps luaperf.Step[]
---@return integer calls
function M.compiling_start(steps)
  local excess_ns = 0
  local most_excess_ns = 0
  local calls = 0
  for _, step in ipairs(steps) do
    excess_ns = excess_ns + step.compiling_ns - SETTLED_SHARE * step.busy_ns
    if excess_ns > most_excess_ns then
      most_excess_ns = excess_ns
      calls = step.calls_so_far
    end
  end
  return calls
end

--- A step that took longer than its neighbours.
---@class luaperf.Spike
---@field call number The number of the call in the middle of the step.
---@field calls integer The number of calls in the step.
---@field excess_ns number How much longer it took.
---@field heap_shrank boolean

--- Returns the median cost of a call in steps `first` to `last`, or 0 if there are none.
---@param steps luaperf.Step[]
---@param first integer
---@param last integer
---@return number
local function median_cost(steps, first, last)
  if first > last then
    return 0
  end
  local costs = {}
  for i = first, last do
    costs[#costs + 1] = steps[i].busy_ns / steps[i].calls
  end
  return quantile.median(costs)
end

--- Returns the spikes. A step's neighbours show how fast the machine was at the time. The first step is
--- left out, because it is always slow. So is the work of LuaJIT's compiler, which the warm-up is for.
---@param steps luaperf.Step[]
---@return luaperf.Spike[]
function M.spikes(steps)
  local spikes = {}
  for i = 2, #steps do
    local step = steps[i]
    local before_ns = median_cost(steps, math.max(i - NEIGHBOURS, 2), i - 1)
    local after_ns = median_cost(steps, i + 1, math.min(i + NEIGHBOURS, #steps))
    -- The slower side is used, or else the edge of a slow stretch would look like a spike.
    local usual_ns = math.max(before_ns, after_ns)
    local excess_ns = step.busy_ns - step.compiling_ns - usual_ns * step.calls
    if usual_ns > 0 and excess_ns > SLOW_SHARE * usual_ns * step.calls then
      table.insert(spikes, {
        call = step.calls_so_far - (step.calls - 1) / 2,
        calls = step.calls,
        excess_ns = excess_ns,
        heap_shrank = step.heap_bytes < steps[i - 1].heap_bytes,
      })
    end
  end
  return spikes
end

--- Returns the number of calls between spikes, if most gaps have about the same length. A few spikes may be
--- noise, and a few may have been missed.
---@param spikes luaperf.Spike[]
---@param total_calls integer
---@return number? period
local function regular_period(spikes, total_calls)
  if #spikes < 2 then
    return nil
  end
  local gaps = {}
  for i = 2, #spikes do
    table.insert(gaps, spikes[i].call - spikes[i - 1].call)
  end
  table.sort(gaps)
  -- A spike that is noise splits a gap in two, so the true length is above the median.
  local usual = gaps[math.ceil(#gaps * 0.6)]
  local tolerance = 0.1 * usual + spikes[#spikes].calls
  local regular_calls = 0
  local regular_gaps = 0
  for _, gap in ipairs(gaps) do
    if math.abs(gap - usual) <= tolerance then
      regular_calls = regular_calls + gap
      regular_gaps = regular_gaps + 1
    end
  end
  -- The regular gaps must cover most of the calls, apart from up to one period at each end.
  if regular_calls >= 0.6 * (total_calls - 2 * usual) then
    return regular_calls / regular_gaps
  end
  return nil
end

--- Spikes of about one size, which probably have one cause.
---@class luaperf.SpikeGroup
---@field first luaperf.Spike
---@field period number? The calls between them. Nil if there was only one, or they had no regular spacing.
---@field is_large boolean They are larger than the spikes that a machine makes by itself.
---@field is_collector boolean The heap shrinks when they come.

--- Picks the spikes whose size is from `lowest_ns` to four times that.
---@param spikes luaperf.Spike[]
---@param lowest_ns number
---@return luaperf.Spike[] members
---@return number excess_ns Their total.
---@return integer collections The number of them in which the heap shrank.
local function spikes_of_size(spikes, lowest_ns)
  local members = {}
  local excess_ns = 0
  local collections = 0
  for _, spike in ipairs(spikes) do
    if spike.excess_ns >= lowest_ns and spike.excess_ns <= 4 * lowest_ns then
      table.insert(members, spike)
      excess_ns = excess_ns + spike.excess_ns
      if spike.heap_shrank then
        collections = collections + 1
      end
    end
  end
  return members, excess_ns, collections
end

--- Returns the groups of spikes that cost enough to matter, and that either come regularly or are the few
--- largest. The machine makes some spikes too, so pilot.lua checks a group before much is spent on it.
---@param steps luaperf.Step[]
---@return luaperf.SpikeGroup[]
function M.spike_groups(steps)
  local spikes = M.spikes(steps)
  local _, total_ns = M.cost(steps)
  local largest_ns = 0
  for _, spike in ipairs(spikes) do
    largest_ns = math.max(largest_ns, spike.excess_ns)
  end
  local groups = {}
  local previous_excess_ns = 0
  for range = 1, SIZE_RANGES do
    local lowest_ns = largest_ns * SIZE_RATIO ^ range
    local members, excess_ns, collections = spikes_of_size(spikes, lowest_ns)
    -- The ranges overlap, so one may hold the very same spikes as the one before.
    if excess_ns >= MIN_SHARE * total_ns and excess_ns ~= previous_excess_ns then
      local period = regular_period(members, steps[#steps].calls_so_far)
      local are_the_few_largest = range == 1 and #members <= 3
      if period or are_the_few_largest then
        table.insert(groups, {
          first = members[1],
          period = period,
          is_large = lowest_ns > LARGE_SPIKE_NS,
          is_collector = collections > 0.8 * #members,
        })
      end
    end
    previous_excess_ns = excess_ns
  end
  return groups
end

--- Returns whether another process had a group's first spike at the same call. A large spike may be a
--- little off, as it would be if a timer caused it.
---@param group luaperf.SpikeGroup
---@param others luaperf.Spike[] The spikes of the other process.
---@return boolean
function M.is_reproduced(group, others)
  local spike = group.first
  local tolerance_share = group.is_large and 0.2 or 0.002
  for _, other in ipairs(others) do
    local tolerance = tolerance_share * spike.call + (spike.calls + other.calls) / 2
    if math.abs(other.call - spike.call) <= tolerance and other.excess_ns >= 0.4 * spike.excess_ns then
      return true
    end
  end
  return false
end

--- How the heap's size changes. It has no field if the changes are too small to matter.
---@class luaperf.HeapCycle
---@field first_collection integer? The call at which the heap was first collected.
---@field period number? The calls between its largest collections.
---@field growth_bytes number? What the heap gained, if no collection took that back.

---@param steps luaperf.Step[]
---@param first integer
---@param last integer
---@return number bytes
local function lowest_heap(steps, first, last)
  local lowest = math.huge
  for i = first, last do
    lowest = math.min(lowest, steps[i].heap_bytes)
  end
  return lowest
end

--- Returns how far the heap's lowest size rose from the first third of the steps to the last.
---@param steps luaperf.Step[]
---@return number bytes
local function heap_growth(steps)
  local third = #steps // 3
  if third <= 1 then
    return 0
  end
  return lowest_heap(steps, #steps - third + 1, #steps) - lowest_heap(steps, 1, third)
end

--- Returns the most that the heap's size fell below an earlier peak.
---@param steps luaperf.Step[]
---@return number bytes
local function largest_fall(steps)
  local peak = 0
  local fall = 0
  for _, step in ipairs(steps) do
    peak = math.max(peak, step.heap_bytes)
    fall = math.max(fall, peak - step.heap_bytes)
  end
  return fall
end

--- Returns the calls at which the heap fell by more than `bytes`. After each fall, it must rise by as much
--- before another is counted.
---@param steps luaperf.Step[]
---@param bytes number
---@return integer[]
local function calls_of_falls(steps, bytes)
  local calls = {}
  local rising = true
  local extreme = steps[1].heap_bytes
  for _, step in ipairs(steps) do
    local size = step.heap_bytes
    if rising and extreme - size > bytes then
      table.insert(calls, step.calls_so_far)
      rising = false
    elseif not rising and size - extreme > bytes then
      rising = true
    end
    extreme = rising and math.max(extreme, size) or math.min(extreme, size)
  end
  return calls
end

--- Finds the largest cycle in the heap's size. This also shows the cycle of an incremental collector, which
--- makes no spike.
---@param steps luaperf.Step[]
---@return luaperf.HeapCycle
function M.heap_cycle(steps)
  local cost_ns, total_ns = M.cost(steps)
  local fall_bytes = largest_fall(steps)
  local growth_bytes = heap_growth(steps)
  -- The growth was measured over about two thirds of the steps.
  if growth_bytes > fall_bytes and growth_bytes >= MIN_BYTES_PER_NS * total_ns * 2 / 3 then
    return { growth_bytes = growth_bytes }
  end
  local falls = calls_of_falls(steps, fall_bytes / 2)
  if #falls == 0 then
    return {}
  end
  -- A worker starts just after a collection, so even a single fall ends a whole cycle.
  local period = falls[1]
  if #falls > 1 then
    period = (falls[#falls] - falls[1]) / (#falls - 1)
  end
  if fall_bytes < MIN_BYTES_PER_NS * period * cost_ns then
    return {}
  end
  return { first_collection = falls[1], period = period }
end

return M
