--- Says how far a comparison may be off through work that a figure leaves out, or wrongly includes. Pure.
local import = require "luaperf.results.import"
local metrics = require "luaperf.results.metrics"
local throughput = require "luaperf.results.throughput"
local warnings = require "luaperf.util.warnings"

local M = {}

---@param entry luaperf.Entry
---@param code string
---@return string? words Nil if the entry has no such warning.
---@return table? values
local function warning_of(entry, code)
  for _, warning in ipairs(warnings.of(entry)) do
    if warning.code == code then
      return warnings.text(warning), warning.values
    end
  end
  return nil
end

--- Returns by what share one entry's time may be too long against another's. Code that has helpers is charged for
--- other work on its CPU, and code without them is not.
---@param entry luaperf.Entry
---@param other luaperf.Entry
---@return number share
---@return string? remedy
local function overcharge(entry, other)
  local words, values = warning_of(entry, "preemption_charged")
  if not values or warning_of(other, "preemption_charged") then
    return 0, nil
  end
  return values.share / (1 - values.share), words
end

---@param pair luaperf.Pair
---@param metric string
---@return boolean
local function follows_time(pair, metric)
  return metric == "runtime" or throughput.amount(pair.head, metric) ~= nil
end

--- Returns the most that collecting head's extra garbage costs, as a share of base's time.
---@param pair luaperf.Pair
---@return number
local function collecting_share(pair)
  local base = assert(pair.base.summary)
  local head = assert(pair.head.summary)
  if not (base["lua.bytes"] and head["lua.bytes"]) then
    return 0
  end
  local extra_bytes = math.max(head["lua.bytes"].value - base["lua.bytes"].value, 0)
  return extra_bytes * metrics.COLLECTING_NS_PER_BYTE / math.max(base.runtime.value, 1)
end

---@param pair luaperf.Pair
---@return number share
---@return string? remedy
local function share_of_time(pair)
  -- Sides that took turns have lives, which measure what these two warnings can only point at.
  for _, code in ipairs(pair.lives and {} or { "single_spike", "cost_depends_on_age" }) do
    if warning_of(pair.head, code) and not warning_of(pair.base, code) then
      return math.huge, "its cost changes as its process gets older, which only `luaperf compare` can judge"
    end
  end
  local share, remedy = overcharge(pair.base, pair.head)
  local uncollected = warning_of(pair.head, "growing_heap") or warning_of(pair.head, "prepare_allocates")
  return share + (uncollected and collecting_share(pair) or 0), remedy or uncollected
end

--- Returns the most that head could be worse in work that a metric's figure leaves out, as a share of base.
---@param pair luaperf.Pair
---@param metric string
---@return number share
---@return string? remedy
function M.share(pair, metric)
  local left_running = warning_of(pair.head, "left_running")
  if left_running then
    return math.huge, left_running
  elseif follows_time(pair, metric) then
    return share_of_time(pair)
  elseif
    metric == "peak-memory"
    and (pair.base.notes or {})[metric]
    and not import.is_imported(pair.base)
  then
    -- The only note that luaperf makes on a peak of its own measuring says so.
    return math.huge, "base's figure is only an upper bound; give the command more to do"
  end
  local other_threads = warning_of(pair.head, "other_threads")
  if other_threads and metrics.is_known(metric) and not metrics.is_from_vm(metric) then
    return math.huge, other_threads
  end
  return 0, nil
end

--- Returns the most by which head may seem worse than it is, as a share.
---@param pair luaperf.Pair
---@param metric string
---@return number share
---@return string? remedy
function M.excess(pair, metric)
  if follows_time(pair, metric) then
    return overcharge(pair.head, pair.base)
  end
  return 0, nil
end

return M
