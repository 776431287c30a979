--- The words of the warnings about expressions that were measured from the REPL.

---@type luaperf.Wordings
local M = {}

function M.measured_at_prompt(values)
  return ("measured in this process alone, so there is no interval and no verdict: %s"):format(values.reason)
end

function M.loaded_anew(values)
  return ("each process loaded %s anew, so settings that were made here may not apply"):format(values.modules)
end

return M
