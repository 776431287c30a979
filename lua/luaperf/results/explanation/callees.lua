--- Finds the C function that has most of the change in a function's own cost, and the native functions inside it that
--- still have most of it. Pure. It runs in the tool.
local processes = require "luaperf.profile.processes"
local text = require "luaperf.util.text"

local M = {}

--- A callee is named if it has more than this share of the function's change.
local CALLEE_SHARE = 0.5

--- A native function is named only if its change is also this many standard errors of sampling.
local NOISE_ERRORS = 3

--- A node in the tree of a function's own cost. Its callees are C functions, and theirs are native ones.
---@class luaperf.CalleeCost
---@field value number With that of its callees.
---@field self number
---@field variance number What sampling gives the value.
---@field callees table<string, luaperf.CalleeCost> By name.

---@return luaperf.CalleeCost
local function new_node()
  return { value = 0, self = 0, variance = 0, callees = {} }
end

--- Returns the names of a stack's innermost C function and of the native ones after it, unless it ends in neither.
---@param profile luaperf.ProfileData
---@param frames integer[]
---@return string[]
local function callee_names(profile, frames)
  local names = {}
  for depth = #frames, 1, -1 do
    local fn = profile.functions[frames[depth] + 1]
    table.insert(names, 1, fn.name)
    if fn.kind ~= "native" then
      return fn.kind == "c" and names or {}
    end
  end
  return {}
end

---@param profile luaperf.ProfileData
---@param place integer? Nil if the profile lacks the function.
---@return luaperf.CalleeCost
local function tree_of(profile, place)
  local root = new_node()
  for _, stack in ipairs(profile.stacks) do
    if processes.owner_of(stack.frames, profile) == place then
      local node = root
      root.value = root.value + stack.value
      for _, name in ipairs(callee_names(profile, stack.frames)) do
        node.callees[name] = node.callees[name] or new_node()
        node = node.callees[name]
        node.value = node.value + stack.value
        node.variance = node.variance + stack.value ^ 2 / math.max(stack.samples, 1)
      end
      node.self = node.self + stack.value
    end
  end
  return root
end

--- Returns how much cheaper the parts of a node have become. A function that only the costlier version has may have
--- taken that over, by being renamed or no longer inlined.
---@param cheaper luaperf.CalleeCost
---@param costlier luaperf.CalleeCost
---@return number
local function moved_cost(cheaper, costlier)
  local moved = math.max(cheaper.self - costlier.self, 0)
  for name, callee in pairs(cheaper.callees) do
    moved = moved + math.max(callee.value - (costlier.callees[name] or new_node()).value, 0)
  end
  return moved
end

--- Returns the name of a node's callee whose cost rose most, if it rose by enough.
---@param cheaper luaperf.CalleeCost The node in the version in which the function costs less.
---@param costlier luaperf.CalleeCost
---@param least number
---@param is_native boolean Whether its callees are native functions.
---@return string?
local function main_callee(cheaper, costlier, least, is_native)
  local found
  local most = least
  for _, name in ipairs(text.keys(costlier.callees)) do
    local before = cheaper.callees[name] or new_node()
    local after = costlier.callees[name]
    local rise = after.value - before.value
    if is_native and not cheaper.callees[name] then
      rise = rise - moved_cost(cheaper, costlier)
    end
    local noise = is_native and NOISE_ERRORS * math.sqrt(before.variance + after.variance) or 0
    if rise > math.max(most, noise) then
      found = name
      most = rise
    end
  end
  return found
end

--- Returns what has most of the change in a function's own cost. Both profiles are sums over the same calls.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param match luaperf.FunctionMatch
---@return string? c_function
---@return string[]? natives The outermost first. It is nil, and not empty, if none is named.
function M.of_change(base, head, match)
  local cheaper = tree_of(base, match.base)
  local costlier = tree_of(head, match.head)
  if cheaper.value > costlier.value then
    cheaper, costlier = costlier, cheaper
  end
  local least = CALLEE_SHARE * (costlier.value - cheaper.value)
  local names = {}
  local name = least > 0 and main_callee(cheaper, costlier, least, false)
  while name do
    table.insert(names, name)
    cheaper = cheaper.callees[name] or new_node()
    costlier = costlier.callees[name]
    name = main_callee(cheaper, costlier, least, true)
  end
  local fn = match.head and head.functions[match.head + 1] or base.functions[match.base + 1]
  -- A benchmark's `run` may be a C function itself.
  if fn.kind == "c" and #names == 1 then
    return nil, nil
  end
  local c_function = table.remove(names, 1)
  return c_function, names[1] and names or nil
end

return M
