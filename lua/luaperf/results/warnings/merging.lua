--- The words of the warnings about pooling runs and storing them.

---@type luaperf.Wordings
local M = {}

function M.pooled_despite_conflict(values)
  return "these runs were pooled though they differ in " .. values.difference
end

function M.pooled_hosts(values)
  return ("these runs come from different hosts (%s), and were pooled because their CPU is the same"):format(
    values.hosts
  )
end

function M.pooled_diffs()
  return "diffs of different runs were pooled, so in the cases that they share only exact counts get a verdict; "
    .. "merge the runs of each version, and then diff the two results"
end

function M.failed_in_another_run(values)
  return "it failed in another of the runs: " .. values.error
end

return M
