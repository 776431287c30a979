--- Picks the holders that matter from profiles of the mode `retained`: those of one heap, or those that grew from one
--- to another. Pure. It runs in the tool.
---
--- Memory is held where objects pile up. A path with a few objects that only leads there is passed over.
local retained = require "luaperf.profile.retained"
local tables = require "luaperf.util.tables"

local M = {}

--- This many objects are a pile.
local MANY = 16

--- A path only leads to another if that has this share of its bytes.
local LEADING_SHARE = 0.75

--- A row has the paths inside it that have this share of its bytes, to this depth.
local INNER_SHARE = 0.2
local INNER_DEPTH = 2

--- No code of the program's frees these, so they have no place among the holders.
local APART = tables.set({ retained.OWN, retained.UNREACHED })

--- The objects of one stack. In a tree of changes, each figure is a change.
---@class luaperf.HolderNode
---@field fn luaperf.ProfileFunction
---@field self number
---@field count number Its own objects.
---@field total number
---@field objects number
---@field children luaperf.HolderNode[]
---@field parent luaperf.HolderNode

--- A holder that matters. In a list of changes, the two figures are changes.
---@class luaperf.Holder
---@field name string
---@field via string[]? The paths that lead to the function at its start, the nearest first.
---@field shared_with string[]?
---@field bytes number What would be freed with it.
---@field objects number
---@field inside luaperf.Holder[]? The largest of the paths that it holds.

--- The bytes and the objects of each path itself, in some profiles together.
---@class luaperf.PathSums
---@field by_key table<string, { bytes: number, objects: number }>
---@field ignores_lines boolean? The profiles are of different versions, in which a function may have moved.

--- Returns a key that is the same for a path in any profile, whether it is shared there or not.
---@param fn luaperf.ProfileFunction
---@param ignores_lines boolean?
---@return string
local function key_of(fn, ignores_lines)
  local key = table.concat(tables.join({ fn.path or fn.name }, { fn.class }, fn.via or {}), "\0")
  return ignores_lines and key:gsub(":%d+", "") or key
end

---@param terms { [1]: number, [2]: luaperf.ProfileData }[] Each profile is multiplied by its factor.
---@param ignores_lines boolean?
---@return luaperf.PathSums
function M.sums(terms, ignores_lines)
  local sums = {}
  for _, term in ipairs(terms) do
    local factor, data = table.unpack(term)
    for _, stack in ipairs(data.stacks) do
      local key = key_of(data.functions[stack.frames[#stack.frames] + 1], ignores_lines)
      sums[key] = sums[key] or { bytes = 0, objects = 0 }
      sums[key].bytes = sums[key].bytes + factor * stack.value
      sums[key].objects = sums[key].objects + factor * stack.samples
    end
  end
  return { by_key = sums, ignores_lines = ignores_lines }
end

--- Returns the tree of a profile's stacks. With `changes`, each path's change is shared among its stacks by their bytes.
---@param data luaperf.ProfileData
---@param changes luaperf.PathSums?
---@return luaperf.HolderNode
local function tree_of(data, changes)
  local own = changes and M.sums({ { 1, data } }, changes.ignores_lines).by_key
  local root = { self = 0, count = 0, total = 0, objects = 0, children = {}, by_place = {} }
  for _, stack in ipairs(data.stacks) do
    local fn = data.functions[stack.frames[#stack.frames] + 1]
    local bytes, objects = stack.value, stack.samples
    if changes and own then
      local key = key_of(fn, changes.ignores_lines)
      local share = own[key].bytes > 0 and stack.value / own[key].bytes or 0
      bytes, objects = share * changes.by_key[key].bytes, share * changes.by_key[key].objects
    end
    local node = root
    for _, place in ipairs(APART[fn.name] and {} or stack.frames) do
      if not node.by_place[place] then
        local child = { self = 0, count = 0, total = 0, objects = 0, children = {}, by_place = {} }
        child.fn = data.functions[place + 1]
        child.parent = node
        node.by_place[place] = child
        table.insert(node.children, child)
      end
      node = node.by_place[place]
      node.total = node.total + bytes
      node.objects = node.objects + objects
    end
    node.self = bytes
    node.count = objects
  end
  return root
end

---@param holders luaperf.Holder[]
---@return luaperf.Holder[]
local function largest_first(holders)
  return tables.ranked(holders, function(holder)
    return holder.bytes
  end)
end

--- Returns who else holds a node's objects. If its path goes through that of a sibling, several objects of the sibling
--- hold each, and so none of them does alone.
---@param node luaperf.HolderNode
---@return string[]?
local function sharers_of(node)
  local path = node.fn.path or ""
  for _, sibling in ipairs(node.fn.shared_with and {} or node.parent.children) do
    local start = sibling.fn.path
    if start and path:sub(1, #start) == start and path:find("^[.[<]", #start + 1) then
      return { "another " .. start }
    end
  end
  return node.fn.shared_with
end

---@param node luaperf.HolderNode
---@param depth integer How many levels of inner paths it gets.
---@return luaperf.Holder
local function holder_of(node, depth)
  local inside = {}
  for _, child in ipairs(depth > 0 and node.children or {}) do
    if child.total >= INNER_SHARE * node.total and not APART[child.fn.name] then
      table.insert(inside, holder_of(child, depth - 1))
    end
  end
  local fn = node.fn
  local holder = {
    name = fn.name,
    via = fn.via,
    shared_with = sharers_of(node),
    bytes = node.total,
    objects = node.objects,
  }
  holder.inside = inside[1] and largest_first(inside)
  return holder
end

--- Returns whether a node is a pile, or a table that has most of its bytes in itself, its keys and its values together.
---@param node luaperf.HolderNode
---@param scale number What the tree's counts were multiplied by.
---@return boolean
local function matters(node, scale)
  local direct = node.self
  local largest = 0
  for _, child in ipairs(node.children) do
    local is_entry = child.fn.path == node.fn.path .. "[*]" or child.fn.path == node.fn.path .. "<key>"
    direct = direct + (is_entry and child.count >= MANY * scale and child.total or 0)
    largest = math.max(largest, child.total)
  end
  return node.count >= MANY * scale or (largest < LEADING_SHARE * node.total and direct >= node.total / 2)
end

--- Returns the holders that matter in a profile, the largest first. None is a part of another.
---@param data luaperf.ProfileData
---@param changes luaperf.PathSums? If it is given, they are the holders that grew.
---@param scale number? What the changes were multiplied by.
---@return luaperf.Holder[]
---@return luaperf.Holder[] apart The rows that are no path, as far as they are no part of a holder.
function M.leading(data, changes, scale)
  local holders = {}
  local of_lua = {}
  local nodes = tree_of(data, changes).children
  for _, node in ipairs(nodes) do
    local name = node.fn.name
    if APART[name] then
      tables.append(nodes, node.children)
    elseif not node.fn.path and not of_lua[name] then
      of_lua[name] = { name = name, bytes = node.total, objects = node.objects }
    elseif not node.fn.path then
      of_lua[name].bytes = of_lua[name].bytes + node.total
      of_lua[name].objects = of_lua[name].objects + node.objects
    elseif node.total > 0 and matters(node, scale or 1) then
      table.insert(holders, holder_of(node, INNER_DEPTH))
    else
      local itself = { name = name .. " itself", bytes = node.self, objects = node.count }
      table.insert(holders, tables.merge(holder_of(node, 0), itself))
      tables.append(nodes, node.children)
    end
  end
  local sums = changes or M.sums({ { 1, data } })
  local apart = {}
  for _, name in ipairs({ retained.CODE, retained.STRING_TABLE, retained.OWN, retained.UNREACHED }) do
    local row = APART[name] and sums.by_key[name] or of_lua[name]
    apart[#apart + 1] = row and row.bytes ~= 0 and tables.merge(row, { name = name }) or nil
  end
  local with_bytes = tables.filter(holders, function(holder)
    return holder.bytes > 0
  end)
  return largest_first(with_bytes), apart
end

--- How a heap changed.
---@class luaperf.HeapGrowth
---@field change number That of the whole heap.
---@field holders luaperf.Holder[] Those that grew, the most first.
---@field apart luaperf.Holder[] The changes of the rows that are no path.
---@field seconds number? How long it took, if that is known.

--- A list of changes has at most this many holders.
local MAX_GROWN = 100

---@param holders luaperf.Holder[]
---@return luaperf.Holder[]
local function rounded(holders)
  for _, holder in ipairs(holders) do
    holder.bytes = math.floor(holder.bytes + 0.5)
    holder.objects = math.floor(holder.objects + 0.5)
    rounded(holder.inside or {})
  end
  return holders
end

---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@return luaperf.HeapGrowth
function M.growth(base, head)
  local changes = M.sums({ { 1, head }, { -1, base } })
  local holders, apart = M.leading(head, changes)
  holders = table.move(holders, 1, MAX_GROWN, 1, {})
  return { change = head.total - base.total, holders = rounded(holders), apart = rounded(apart) }
end

return M
