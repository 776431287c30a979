--- Reads a pilot's trace for what a short-lived worker would get wrong: a slow start, a cost that
--- comes on every Nth call, and the collector's cycle. Pure.
local quantile = require "luaperf.util.quantile"

local M = {}

---@class luaperf.Step: luaperf.Batch
---@field done integer Calls made in this process, these included.

--- A cost below this share of the total is not worth longer workers.
local MIN_SHARE = 0.004

--- With preemption left out, a machine's own spikes seldom reach this.
local PLAIN_NS = 3e6

--- Collecting costs up to about 1 ns a byte, so slower allocation than this cannot matter.
local MIN_BYTES_PER_NS = 0.005

---@param trace luaperf.Batch[]
---@param first? integer
---@return number cost_ns Per call, from step `first` on.
---@return number total_ns
function M.cost(trace, first)
  local total_ns, calls = 0, 0
  for i = first or 1, #trace do
    total_ns, calls = total_ns + trace[i].busy_ns, calls + trace[i].calls
  end
  return math.max(total_ns, 1) / calls, total_ns
end

--- The calls that a fresh process needs to reach its steady speed.
---@param trace luaperf.Step[]
---@param steady_ns number Per call.
---@param last integer The last step that may count as warming up.
---@return integer calls
function M.settling(trace, steady_ns, last)
  local excess_ns, worst_ns, calls = 0, 0, 0
  for i = 1, math.min(last, #trace) do
    excess_ns = excess_ns + trace[i].busy_ns - 1.25 * steady_ns * trace[i].calls
    if excess_ns > worst_ns then
      worst_ns, calls = excess_ns, trace[i].done
    end
  end
  return calls
end

---@class luaperf.Spike
---@field call number The middle of its step.
---@field calls integer In its step.
---@field excess_ns number
---@field freed boolean The heap shrank.

--- Steps that took longer than their neighbours, whose speed stands for the machine's at the time.
---@param trace luaperf.Step[]
---@return luaperf.Spike[]
function M.spikes(trace)
  local spikes = {}
  for i = 2, #trace do
    local step, before, after = trace[i], {}, {}
    for k = 1, 5 do
      before[#before + 1] = i - k > 1 and trace[i - k].busy_ns / trace[i - k].calls or nil
      after[#after + 1] = trace[i + k] and trace[i + k].busy_ns / trace[i + k].calls
    end
    -- The slower side, or the edge of a slow spell would look like a spike.
    local level_ns =
      math.max(before[1] and quantile.median(before) or 0, after[1] and quantile.median(after) or 0)
    local excess_ns = step.busy_ns - level_ns * step.calls
    if level_ns > 0 and excess_ns > 0.25 * level_ns * step.calls then
      local call, freed = step.done - (step.calls - 1) / 2, step.heap_bytes < trace[i - 1].heap_bytes
      spikes[#spikes + 1] = { call = call, calls = step.calls, excess_ns = excess_ns, freed = freed }
    end
  end
  return spikes
end

--- The spacing that most gaps have, allowing for a few spikes that are noise or were missed.
---@param spikes luaperf.Spike[]
---@param total_calls integer
---@return number? period
local function spacing(spikes, total_calls)
  local gaps = {}
  for i = 2, #spikes do
    gaps[i - 1] = spikes[i].call - spikes[i - 1].call
  end
  table.sort(gaps)
  -- Noise splits gaps, so the true one is above the middle.
  local usual, sum, regular = gaps[math.ceil(#gaps * 0.6)], 0, 0
  for _, gap in ipairs(gaps) do
    if math.abs(gap - usual) <= 0.1 * usual + spikes[#spikes].calls then
      sum, regular = sum + gap, regular + 1
    end
  end
  -- The regular gaps must account for the trace, less up to a period at each end.
  return sum >= 0.6 * (total_calls - 2 * usual) and sum / regular or nil
end

---@class luaperf.Lump
---@field first luaperf.Spike
---@field period number? In calls. Nil if it was seen only once, or at no regular spacing.
---@field plain boolean Larger than what a machine does by itself.
---@field collector boolean It comes with a shrinking heap.

--- Spikes of about one size that together matter. The machine makes some too, so a lump that
--- would cost much to cover has to be seen again in another process.
---@param trace luaperf.Step[]
---@return luaperf.Lump[]
function M.lumps(trace)
  local spikes, lumps, largest_ns = M.spikes(trace), {}, 0
  local _, total_ns = M.cost(trace)
  for _, spike in ipairs(spikes) do
    largest_ns = math.max(largest_ns, spike.excess_ns)
  end
  local seen = 0
  for rung = 1, #spikes > 0 and 16 or 0 do
    local floor_ns, class, sum_ns, freed = largest_ns * 0.6 ^ rung, {}, 0, 0
    for _, spike in ipairs(spikes) do
      if spike.excess_ns >= floor_ns and spike.excess_ns <= 4 * floor_ns then
        class[#class + 1], sum_ns, freed = spike, sum_ns + spike.excess_ns, freed + (spike.freed and 1 or 0)
      end
    end
    if sum_ns >= MIN_SHARE * total_ns and sum_ns ~= seen then
      local period = class[2] and spacing(class, trace[#trace].done)
      if period or rung == 1 and #class <= 3 then
        lumps[#lumps + 1] =
          { first = class[1], period = period, plain = floor_ns > PLAIN_NS, collector = freed > 0.8 * #class }
      end
    end
    seen = sum_ns
  end
  return lumps
end

--- Whether another process had this lump at the same call. One that stands far out may be a little
--- off, as it would be if it went by the clock.
---@param lump luaperf.Lump
---@param others luaperf.Spike[]
---@return boolean
function M.recurs(lump, others)
  local spike = lump.first
  for _, other in ipairs(others) do
    local leeway = (lump.plain and 0.2 or 0.002) * spike.call + (spike.calls + other.calls) / 2
    if math.abs(other.call - spike.call) <= leeway and other.excess_ns >= 0.4 * spike.excess_ns then
      return true
    end
  end
  return false
end

---@class luaperf.HeapCycle
---@field first integer? The call at which the heap was first collected.
---@field period number? Calls between its largest collections.
---@field growth_bytes number? What it gained and no collection took back.

---@param trace luaperf.Step[]
---@param first integer
---@param last integer
---@return number
local function lowest_heap(trace, first, last)
  local lowest = math.huge
  for i = first, last do
    lowest = math.min(lowest, trace[i].heap_bytes)
  end
  return lowest
end

--- The largest sawtooth in the heap's size. It shows an incremental collector's cycle too, which
--- makes no spike.
---@param trace luaperf.Step[]
---@return luaperf.HeapCycle
function M.heap(trace)
  local cost_ns, total_ns = M.cost(trace)
  local peak, fall = 0, 0
  for _, step in ipairs(trace) do
    peak = math.max(peak, step.heap_bytes)
    fall = math.max(fall, peak - step.heap_bytes)
  end
  local third = #trace // 3
  local growth = third > 1 and lowest_heap(trace, #trace - third + 1, #trace) - lowest_heap(trace, 1, third)
    or 0
  if growth > fall and growth >= MIN_BYTES_PER_NS * total_ns * 2 / 3 then
    return { growth_bytes = growth }
  end
  local falls, extreme, rising = {}, trace[1].heap_bytes, true
  for _, step in ipairs(fall > 0 and trace or {}) do
    if math.abs(step.heap_bytes - extreme) > fall / 2 and (step.heap_bytes < extreme) == rising then
      falls[#falls + 1], extreme, rising = rising and step.done or nil, step.heap_bytes, not rising
    end
    extreme = (rising and math.max or math.min)(extreme, step.heap_bytes)
  end
  -- A worker starts just after a collection, so a lone fall also ends a whole cycle.
  local period = falls[2] and (falls[#falls] - falls[1]) / (#falls - 1) or falls[1]
  return period and fall >= MIN_BYTES_PER_NS * period * cost_ns and { first = falls[1], period = period }
    or {}
end

return M
