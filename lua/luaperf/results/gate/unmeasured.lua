--- Says how large a regression could hide in work that an entry's figures leave out. Pure.
local import = require "luaperf.results.import"
local metrics = require "luaperf.results.metrics"
local throughput = require "luaperf.results.throughput"
local warnings = require "luaperf.results.warnings"

local M = {}

---@param entry luaperf.Entry
---@param code string
---@return string? words Nil if the entry has no such warning.
local function warning_of(entry, code)
  for _, warning in ipairs(warnings.of(entry)) do
    if warning.code == code then
      return warnings.text(warning)
    end
  end
  return nil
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
  local uncollected = warning_of(pair.head, "growing_heap") or warning_of(pair.head, "prepare_allocates")
  return uncollected and collecting_share(pair) or 0, uncollected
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
  elseif metric == "runtime" or throughput.amount(pair.head, metric) then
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

return M
