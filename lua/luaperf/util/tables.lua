--- Builds, copies and tests lists, sets and maps.
local M = {}

--- Turns an option that takes one string or several into a list. Nil gives an empty list.
---@param value string|string[]|nil
---@return string[]
function M.as_list(value)
  if type(value) == "table" then
    return value
  end
  return { value }
end

--- Returns a table that has each item of the list as a key.
---@generic T
---@param list T[]
---@return table<T, true>
function M.set(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

--- Adds items to the end of a list, in place.
---@generic T
---@param list T[]
---@param items T[]
function M.append(list, items)
  table.move(items, 1, #items, #list + 1, list)
end

--- Returns a new list with the items of all the given lists.
---@param ... any[]
---@return any[]
function M.join(...)
  local joined = {}
  for _, list in ipairs({ ... }) do
    M.append(joined, list)
  end
  return joined
end

--- Returns a new list with the items that pass a test.
---@generic T
---@param list T[]
---@param passes fun(item: T): any
---@return T[]
function M.filter(list, passes)
  local kept = {}
  for _, item in ipairs(list) do
    if passes(item) then
      table.insert(kept, item)
    end
  end
  return kept
end

--- Returns the items of a list that are also in another, in the order of the first.
---@generic T
---@param list T[]
---@param other T[]
---@return T[]
function M.common(list, other)
  local is_in_other = M.set(other)
  return M.filter(list, function(item)
    return is_in_other[item]
  end)
end

--- Returns one field of each item of a list. An item that lacks it is left out.
---@param list table[]
---@param key string|integer
---@return any[]
function M.column(list, key)
  local values = {}
  for _, item in ipairs(list) do
    values[#values + 1] = item[key]
  end
  return values
end

--- Groups the items of a list by a key. Both the groups and their items keep the order of the list.
---@generic T, K
---@param list T[]
---@param key_of fun(item: T): K? An item without a key is left out.
---@return T[][] groups
---@return table<K, T[]> by_key The same groups.
function M.group(list, key_of)
  local groups = {}
  local by_key = {}
  for _, item in ipairs(list) do
    local key = key_of(item)
    if by_key[key] then
      table.insert(by_key[key], item)
    elseif key then
      by_key[key] = { item }
      table.insert(groups, by_key[key])
    end
  end
  return groups, by_key
end

--- Returns a new list with the item of the highest score first. Items that tie keep their order.
---@generic T
---@param list T[]
---@param score_of fun(item: T): number
---@return T[]
function M.ranked(list, score_of)
  local places = {}
  local scores = {}
  for i, item in ipairs(list) do
    places[i] = i
    scores[i] = score_of(item)
  end
  table.sort(places, function(a, b)
    return scores[a] > scores[b] or (scores[a] == scores[b] and a < b)
  end)
  local ranked = {}
  for i, place in ipairs(places) do
    ranked[i] = list[place]
  end
  return ranked
end

--- Returns the index of the first item of a sorted list that is not before some point, by a binary search.
---@generic T
---@param sorted T[]
---@param is_before fun(item: T): boolean
---@return integer
function M.lower_bound(sorted, is_before)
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

--- Returns the items of a list without those that are repeated.
---@generic T
---@param list T[]
---@return T[]
function M.distinct(list)
  local distinct = {}
  local seen = {}
  for _, item in ipairs(list) do
    if not seen[item] then
      seen[item] = true
      table.insert(distinct, item)
    end
  end
  return distinct
end

--- Returns a deep copy. The value must have no cycle.
---@generic T
---@param value T
---@return T
function M.copy(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = M.copy(item)
  end
  return copy
end

--- Returns a new table with the fields of all the given tables. A later table's field wins.
---@param ... table
---@return table
function M.merge(...)
  local merged = {}
  for _, source in ipairs({ ... }) do
    for key, value in pairs(source) do
      merged[key] = value
    end
  end
  return merged
end

return M
