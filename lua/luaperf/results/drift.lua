--- How the machine's speed differed between two stored runs, and what that did to a metric. Pure.
---
--- Each row has the time of a fixed reference workload. As the machine's speed varies within a run, the
--- rows also show how far the case follows it: about fully for Lua code, and not at all for a sleep.
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"

local M = {}

local BLOCKS = 16

--- The range of how far a case can follow the reference, for when its rows do not tell.
local LEAST, MOST = 0, 1.5

--- Noise in the reference flattens a slope, by up to about this.
local FLATTENING = 0.2

---@class luaperf.Drift
---@field speed number The reference's time in head over that in base.
---@field slope number The metric goes with `speed` to this power...
---@field slope_margin number ...give or take this.

--- Logarithms of the reference and the metric in consecutive blocks of rows, each less its mean.
---@param entry luaperf.Entry
---@param metric string
---@return number[] references
---@return number[] values
local function blocks(entry, metric)
  local rows, logs = {}, { reference = {}, [metric] = {} }
  for _, row in ipairs(entry.results) do
    rows[#rows + 1] = type(row.reference) == "number" and type(row[metric]) == "number" and row or nil
  end
  for key, list in pairs(#rows >= 2 * BLOCKS and logs or {}) do
    for block = 1, BLOCKS do
      local total, calls = 1e-9, 0
      for i = (block - 1) * #rows // BLOCKS + 1, block * #rows // BLOCKS do
        total, calls = total + math.abs(rows[i][key] + 0.0) * rows[i].iterations, calls + rows[i].iterations
      end
      list[block] = math.log(total / calls)
    end
    local mean = statistics.mean(list)
    for block = 1, BLOCKS do
      list[block] = list[block] - mean
    end
  end
  return logs.reference, logs[metric]
end

--- Fits one slope to both runs.
---@param entries luaperf.Entry[]
---@param metric string
---@return number slope
---@return number margin
local function fit(entries, metric)
  local xx, xy, yy, df = 0, 0, 0, -1
  for _, entry in ipairs(entries) do
    local x, y = blocks(entry, metric)
    for i = 1, #x do
      xx, xy, yy = xx + x[i] ^ 2, xy + x[i] * y[i], yy + y[i] ^ 2
    end
    df = df + math.max(#x - 1, 0)
  end
  local middle = (LEAST + MOST) / 2
  if df < 1 or xx < 1e-6 then
    return middle, middle - LEAST
  end
  local margin = statistics.t_critical(df) * math.sqrt(math.max(yy - xy ^ 2 / xx, 0) / df / xx) + FLATTENING
  if margin >= middle - LEAST then
    return middle, middle - LEAST
  end
  return math.min(math.max(xy / xx, LEAST), MOST), margin
end

--- Nil unless both have the reference.
---@param base luaperf.Entry
---@param head luaperf.Entry
---@param metric string
---@return luaperf.Drift?
function M.between(base, head, metric)
  local times = {}
  for i, entry in ipairs({ base, head }) do
    local series = summary.series(entry, "reference")
    times[i] = series.ids[1] and statistics.mean(series.values, series.calls) or 0
  end
  if times[1] > 0 and times[2] > 0 then
    local slope, margin = fit({ base, head }, metric)
    return { speed = times[2] / times[1], slope = slope, slope_margin = margin }
  end
end

--- Takes out of each process's value what the machine's speed at that moment explains.
---@param series luaperf.Series
---@param entry luaperf.Entry
---@param slope number
function M.steady(series, entry, slope)
  local references, by_id = summary.series(entry, "reference"), {}
  local mean = statistics.mean(references.values, references.calls)
  for i, id in ipairs(references.ids) do
    by_id[id] = references.values[i] > 0 and references.values[i] or nil
  end
  for i, id in ipairs(series.ids) do
    series.values[i] = series.values[i] / ((by_id[id] or mean) / mean) ^ slope
  end
end

return M
