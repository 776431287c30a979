--- A run for github-action-benchmark, as its tool customSmallerIsBetter takes it.
local core = require "luaperf.core"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"

local M = {}

---@param run luaperf.Run
---@return string
function M.render(run)
  local items = {}
  for _, entry in ipairs(run.benchmarks) do
    local name = summary.label(entry) .. (entry.side and "@" .. entry.side or "")
    for _, metric in ipairs(metrics.names({ entry })) do
      local estimate = entry.summary[metric]
      -- That tool has one direction for a whole file, and of a rate more is better.
      items[#items + 1] = not (estimate.unit:find("/s$") or metric:find("_per_second$"))
          and {
            name = metric == "runtime" and name or ("%s (%s)"):format(name, metric),
            unit = estimate.unit,
            value = estimate.value,
            range = estimate.high and "± " .. number.significant(estimate.high - estimate.value),
            extra = estimate.exact and "exact" or estimate.high and "99% interval, across processes",
          }
        or nil
    end
  end
  return core.json(items, true) .. "\n"
end

return M
