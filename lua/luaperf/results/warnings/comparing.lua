--- The words of the warnings about a comparison as a whole.

---@type luaperf.Wordings
local M = {}

function M.interrupted_file(values)
  return values.file .. " was interrupted, and may lack cases"
end

return M
