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

function M.pooled_lua_releases(values)
  return ("these runs come from different releases of Lua (%s), and were pooled"):format(values.releases)
end

function M.pooled_diffs()
  return "diffs of different runs were pooled, so in the cases that they share only exact counts get a verdict; "
    .. "merge the runs of each version, and then diff the two results"
end

function M.profiles_overlap()
  return "its profile lacks some of the runs, because two of the files are merges that share a run, "
    .. "and a pooled profile cannot be taken apart; merge the original files"
end

function M.failed_in_another_run(values)
  return "it failed in another of the runs: " .. values.error
end

--- The message comes from the reader, and names the file.
function M.unreadable_stored_run(values)
  return values.message
end

function M.not_one_benchmark(values)
  return values.path .. " is left out, because it is not the results of one benchmark"
end

function M.stored_but_not_pooled(values)
  return ("%s is kept, but not pooled: it differs in %s"):format(values.path, values.difference)
end

return M
