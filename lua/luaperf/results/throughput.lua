--- Derives a throughput, such as bytes/s, from the time and the amount of work in a call. It is pure, and runs in the
--- tool.
---
--- A throughput has no rows, because a mean of rates is not the total amount over the total time. An entry
--- stores the amount instead, so a throughput and its verdict always agree with the time's.
local statistics = require "luaperf.results.statistics"
local tables = require "luaperf.util.tables"

local M = {}

local NS_PER_SECOND = 1e9

--- Returns the amount of work in one call, if a metric of an entry is derived from the time.
---@param entry luaperf.Entry
---@param metric string
---@return number?
function M.amount(entry, metric)
  return entry.throughput and entry.throughput[metric]
end

--- Returns the amount for each second, or nil if a time is too short to give one.
---@param amount number
---@param time_ns number?
---@return number?
function M.rate(amount, time_ns)
  local rate = time_ns and time_ns > 0 and NS_PER_SECOND * amount / time_ns
  return rate and rate < math.huge and rate or nil
end

--- Returns the estimate of each throughput. One has no interval if the time's reaches down to 0.
---@param amounts table<string, number>? By metric.
---@param runtime luaperf.Estimate?
---@return table<string, luaperf.Estimate>
function M.estimates(amounts, runtime)
  local estimates = {}
  for metric, amount in pairs(amounts or {}) do
    local value = runtime and M.rate(amount, runtime.value)
    if runtime and value then
      local high = M.rate(amount, runtime.low)
      local low = high and M.rate(amount, runtime.high)
      estimates[metric] = { value = value, low = low, high = low and high, unit = metric }
    end
  end
  return estimates
end

--- Returns the amounts of several entries that are pooled: the mean over their calls. A throughput that only
--- some of them have is taken from those.
---@param entries luaperf.Entry[]
---@return table<string, number>?
function M.pooled(entries)
  local amounts = {}
  local calls = {}
  for _, entry in ipairs(entries) do
    for metric, amount in pairs(entry.throughput or {}) do
      amounts[metric] = tables.join(amounts[metric] or {}, { amount })
      calls[metric] = tables.join(calls[metric] or {}, { math.max(entry.total_iterations or 1, 1) })
    end
  end
  local pooled = {}
  for metric, list in pairs(amounts) do
    pooled[metric] = statistics.mean(list, calls[metric])
  end
  return next(pooled) and pooled or nil
end

return M
