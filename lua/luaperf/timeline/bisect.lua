--- A binary search in a sorted list.

--- Returns the index of the first item of a sorted list that is not before some point.
---@generic T
---@param sorted T[]
---@param is_before fun(item: T): boolean
---@return integer
return function(sorted, is_before)
  local low = 1
  local high = #sorted + 1
  while low < high do
    local middle = (low + high) // 2
    if is_before(sorted[middle]) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end
