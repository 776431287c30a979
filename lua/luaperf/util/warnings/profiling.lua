--- The words of the warnings about the profiles and explanations in a run.

---@type luaperf.Wordings
local M = {}

function M.not_profiled(values)
  return "it has no profile: " .. values.reason
end

function M.profile_damaged(values)
  return "a damaged profile or explanation is left out: " .. values.fault
end

function M.profile_not_pooled(values)
  local words = "its %s profile is left out, because it cannot be pooled with the newer %s profile"
  return words:format(values.mode, values.kept)
end

return M
