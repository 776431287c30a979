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

--- Puts the items of a list that have the same key in one group.
---@generic T
---@param list T[]
---@param key_of fun(item: T): any
---@return table<any, T[]> by_key
---@return T[][] groups The same groups, in the order of their first items.
function M.group(list, key_of)
  local by_key = {}
  local groups = {}
  for _, item in ipairs(list) do
    local key = key_of(item)
    local group = by_key[key]
    if not group then
      group = {}
      by_key[key] = group
      table.insert(groups, group)
    end
    group[#group + 1] = item
  end
  return by_key, groups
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
