--- Describes how long the frames of a trace took: percentiles, a histogram, and the count over a budget.
local M = {}

local HISTOGRAM_BINS = 10

---@class luaperf.HistogramBin
---@field from_ns number
---@field to_ns number
---@field frames integer

---@param frames luaperf.Frame[]
---@return integer[]
function M.sorted(frames)
  local durations = {}
  for i, frame in ipairs(frames) do
    durations[i] = frame.duration_ns
  end
  table.sort(durations)
  return durations
end

--- Returns the least and the greatest duration, and percentiles: p90 is the duration that 90% of the frames
--- do not exceed. The rank is rounded up, so that each is the duration of a real frame.
---@param sorted integer[] At least one duration.
---@return table<string, integer>
function M.percentiles(sorted)
  local by_name = { min = sorted[1], max = sorted[#sorted] }
  for _, percent in ipairs({ 50, 90, 95, 99 }) do
    by_name["p" .. percent] = sorted[(#sorted * percent + 99) // 100]
  end
  return by_name
end

--- Counts durations in bins on a logarithmic scale, so that one very slow frame does not squeeze all the
--- others into the first bin. Durations that are all within 2% of each other get a single bin.
---@param sorted integer[] At least one duration.
---@return luaperf.HistogramBin[]
function M.histogram(sorted)
  local low = math.max(sorted[1], 1)
  local high = math.max(sorted[#sorted], 1)
  local count = high > 1.02 * low and HISTOGRAM_BINS or 1
  local bins = {}
  for i = 1, count do
    bins[i] = {
      from_ns = low * (high / low) ^ ((i - 1) / count),
      to_ns = low * (high / low) ^ (i / count),
      frames = 0,
    }
  end
  local bin = 1
  for _, duration_ns in ipairs(sorted) do
    while bin < count and duration_ns >= bins[bin].to_ns do
      bin = bin + 1
    end
    bins[bin].frames = bins[bin].frames + 1
  end
  return bins
end

---@param frames luaperf.Frame[]
---@param budget_ns number
---@return integer
function M.count_over_budget(frames, budget_ns)
  local count = 0
  for _, frame in ipairs(frames) do
    if frame.duration_ns > budget_ns then
      count = count + 1
    end
  end
  return count
end

return M
