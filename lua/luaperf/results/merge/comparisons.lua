--- Makes the comparisons of a pooled run.
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

--- Compares the first target of each benchmark with its other targets.
---@param entries luaperf.Entry[] Pooled, with each baseline before its rivals.
---@return luaperf.Comparison[]
function M.of_rivals(entries)
  local comparisons = {}
  local baselines = {}
  for _, entry in ipairs(entries) do
    local group = entry.benchmark_name .. (entry.side and "\0" .. entry.target or "")
    local baseline = baselines[group]
    if not baseline then
      baselines[group] = entry
    elseif not baseline.error and not entry.error then
      tables.append(comparisons, verdict.compare(baseline, entry))
    end
  end
  return comparisons
end

return M
