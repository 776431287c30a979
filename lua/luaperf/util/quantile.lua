--- Computes quantiles of a list of numbers.
local M = {}

--- Returns the middle value, or the mean of the two middle values.
---@param values number[] There must be at least one. The list keeps its order.
---@return number
function M.median(values)
  local sorted = table.move(values, 1, #values, 1, {})
  table.sort(sorted)
  local lower = sorted[(#sorted + 1) // 2]
  local upper = sorted[#sorted // 2 + 1]
  return (lower + upper) / 2
end

return M
