--- Finds the lines to look at for a function whose own cost changed: one of its own, and a call that leads to it. Pure.
--- It runs in the tool.
---
--- Only the stacks of the function's own cost count. A calling line's total also has whatever else the line leads to.
local alignment = require "luaperf.profile.alignment"
local difference = require "luaperf.profile.difference"
local tables = require "luaperf.util.tables"

local M = {}

--- A call is named if more than this share of the function's growth comes through it.
local CALL_SHARE = 0.5

--- The part of a function's own cost that was sampled at a line.
---@class luaperf.LineCost
---@field value number
---@field variance number What sampling gives the value.

---@type luaperf.LineCost
local NO_COST = { value = 0, variance = 0 }

---@param place integer That of the line's function.
---@param line integer
---@return integer
local function key_of(place, line)
  return place << 32 | line
end

--- Returns some lines of a stack by their keys, each with the number of calls from it to the innermost Lua function.
---@alias luaperf.LinesOfStack fun(stack: luaperf.OwnedStack, profile: luaperf.ProfileData): table<integer, integer>

---@type luaperf.LinesOfStack
local function running_line(stack)
  return { [key_of(stack.owner, stack.line or 0)] = 0 }
end

---@type luaperf.LinesOfStack
local function calling_lines(stack, profile)
  local places = tables.filter(stack.frames, function(place)
    return profile.functions[place + 1].kind == "lua"
  end)
  local distances = {}
  for depth = 1, #places - 1 do
    distances[key_of(places[depth], stack.call_lines[depth] or 0)] = #places - depth
  end
  return distances
end

---@param side luaperf.ProfiledProcesses
---@param place integer? Nil if the profile lacks the function.
---@return luaperf.OwnedStack[]
local function stacks_of(side, place)
  return tables.filter(side.stacks, function(stack)
    return stack.owner == place
  end)
end

--- Returns a function that gives the part of a function's own cost that a line has.
---@param side luaperf.ProfiledProcesses
---@param place integer?
---@param lines_of luaperf.LinesOfStack
---@return fun(row: luaperf.ProfileLine?): luaperf.LineCost
local function costs_by_line(side, place, lines_of)
  local costs = {}
  for _, stack in ipairs(stacks_of(side, place)) do
    for key in pairs(lines_of(stack, side.profile)) do
      local cost = costs[key] or NO_COST
      costs[key] = {
        value = cost.value + stack.value,
        variance = cost.variance + difference.variance(stack, side.profile),
      }
    end
  end
  -- The total time is read from a clock, so only a line's share of it is a matter of chance.
  for _, cost in pairs(side.profile.unit == "ns" and costs or {}) do
    cost.variance = cost.variance * math.max(1 - cost.value / math.max(side.profile.total, 1), 0)
  end
  return function(row)
    return row and costs[key_of(row["function"], row.line)] or NO_COST
  end
end

--- Returns by how much a cost rose, or 0 if sampling alone could have made that.
---@param before luaperf.LineCost
---@param after luaperf.LineCost
---@return number
local function sure_rise(before, after)
  local rise = after.value - before.value
  return rise > difference.NOISE_ERRORS * math.sqrt(before.variance + after.variance) and rise or 0
end

--- Returns the line whose cost surely rose most. Of a function that got cheaper, it returns the one that costs most. The
--- line is head's, unless only base has a cost in the function. The collector has none, since the line that sets it
--- off did not cause its work.
---@param base luaperf.ProfiledProcesses
---@param head luaperf.ProfiledProcesses
---@param change luaperf.CostChange
---@param lines luaperf.LineMatch[]
---@return luaperf.ProfileLine?
function M.hottest(base, head, change, lines)
  local in_base = costs_by_line(base, change.match.base, running_line)
  local in_head = costs_by_line(head, change.match.head, running_line)
  local hottest
  local most = 0
  for _, line in ipairs(lines) do
    local row = line.head
    local score = in_head(row).value
    if change.head == 0 then
      row = line.base
      score = in_base(row).value
    elseif change.change > 0 then
      score = line.is_unknown and 0 or sure_rise(in_base(line.base), in_head(row))
    end
    if score > most then
      hottest = row
      most = score
    end
  end
  return hottest
end

--- Returns the part of a function's own cost on base that came through calls which head no longer has. A new call may
--- only have taken that over.
---@param base luaperf.ProfiledProcesses
---@param place integer?
---@param lines luaperf.LineMatch[]
---@return luaperf.LineCost
local function cost_of_removed_calls(base, place, lines)
  local is_removed = {}
  for _, line in ipairs(lines) do
    if line.base and not line.head_line then
      is_removed[key_of(line.base["function"], line.base.line)] = true
    end
  end
  local cost = tables.merge(NO_COST)
  for _, stack in ipairs(stacks_of(base, place)) do
    for key in pairs(calling_lines(stack, base.profile)) do
      if is_removed[key] then
        cost.value = cost.value + stack.value
        cost.variance = cost.variance + difference.variance(stack, base.profile)
        break
      end
    end
  end
  return cost
end

--- Returns whether base is known to have the text of a function of head, whether or not it has a cost there.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param match luaperf.FunctionMatch
---@return boolean
local function is_unchanged(base, head, match)
  local fn = head.functions[match.head + 1]
  local base_text = base.sources[(match.base and base.functions[match.base + 1] or fn).source]
  local head_text = head.sources[fn.source]
  if not (base_text and head_text) then
    return false
  end
  local lines = alignment.lines(head_text)
  local last_line = fn.line == 0 and #lines or math.min(fn.last_line, #lines)
  local code = table.concat(lines, "\n", math.max(fn.line, 1), last_line)
  return table.concat(alignment.lines(base_text), "\n"):find(code, 1, true) ~= nil
end

---@param side luaperf.ProfiledProcesses
---@param place integer?
---@return number
local function own_cost(side, place)
  local sum = 0
  for _, stack in ipairs(stacks_of(side, place)) do
    sum = sum + stack.value
  end
  return sum
end

--- Returns some calls that lead to a function, the nearest first. The stack that has most of them gives the order.
---@param calls luaperf.LineMatch[] Head has each.
---@param head luaperf.ProfiledProcesses
---@param place integer?
---@return luaperf.LineMatch[]
local function nearest_first(calls, head, place)
  local function key_of_call(line)
    return key_of(line.head["function"], line.head.line)
  end
  local order = {}
  local most = 0
  for _, stack in ipairs(stacks_of(head, place)) do
    local distances = calling_lines(stack, head.profile)
    local count = #tables.filter(calls, function(line)
      return distances[key_of_call(line)] ~= nil
    end)
    if count > most then
      order = distances
      most = count
    end
  end
  return tables.ranked(calls, function(line)
    return -(order[key_of_call(line)] or math.huge)
  end)
end

--- Returns the line of head through whose call most of a Lua function's growth comes. That is the nearest such line
--- that is new or edited. Without one it is the nearest of all, if the function itself is unchanged.
---@param base luaperf.ProfiledProcesses
---@param head luaperf.ProfiledProcesses
---@param match luaperf.FunctionMatch That of a Lua function that has become costlier.
---@param lines luaperf.LineMatch[]
---@return luaperf.ProfileLine?
function M.reached_from(base, head, match, lines)
  local least = CALL_SHARE * math.max(own_cost(head, match.head) - own_cost(base, match.base), 0)
  local in_base = costs_by_line(base, match.base, calling_lines)
  local in_head = costs_by_line(head, match.head, calling_lines)
  local removed = cost_of_removed_calls(base, match.base, lines)
  local calls = tables.filter(lines, function(line)
    local before = line.base_line and in_base(line.base) or removed
    return not line.is_unknown and sure_rise(before, in_head(line.head)) > least
  end)
  calls = nearest_first(calls, head, match.head)
  for _, line in ipairs(calls) do
    if line.is_edited then
      return line.head
    end
  end
  if not is_unchanged(base.profile, head.profile, match) then
    return nil
  end
  for _, line in ipairs(calls) do
    if line.match ~= match then
      return line.head
    end
  end
  return nil
end

return M
