--- The words of the warnings about pooling runs and storing them.

---@type luaperf.Wordings
local M = {}

function M.pooled_despite_conflict(values)
  return "these runs were pooled though they differ in " .. values.difference
end

function M.failed_in_another_run(values)
  return "it failed in another of the runs: " .. values.error
end

return M
