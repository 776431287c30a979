--- Answers questions about a profile: which functions a name means, what is left when it is narrowed to those, who calls
--- them, and which lines are the hottest. Pure. It runs in the tool.
local check = require "luaperf.agent.check"
local number = require "luaperf.util.number"
local profiles = require "luaperf.profile"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local tally = require "luaperf.profile.tally"
local warnings = require "luaperf.util.warnings"

local M = {}

--- What a function cost together with another.
---@class luaperf.Neighbour
---@field place integer
---@field value number

--- Returns the lines that have a cost of their own, the costliest first.
---@param data luaperf.ProfileData
---@return luaperf.ProfileLine[]
function M.hottest_lines(data)
  local with_cost = tables.filter(data.lines, function(row)
    return row.self > 0
  end)
  return tables.ranked(with_cost, function(row)
    return row.self
  end)
end

---@param words string
---@param part string
---@return boolean
local function has_part(words, part)
  return spelling.lower(words):find(spelling.lower(part), 1, true) ~= nil
end

--- Returns whether a word such as "json.lua:120" is a line in a function. It may leave out the directories.
---@param fn luaperf.ProfileFunction
---@param word string
---@return boolean
local function has_place(fn, word)
  local file, digits = word:match("^(.+):(%d+)$")
  local line = tonumber(digits or "")
  if not line or fn.kind ~= "lua" or ("/" .. fn.source):sub(-#file - 1) ~= "/" .. file then
    return false
  end
  return profiles.holds_line(fn, line --[[@as integer]])
end

--- Returns the places of the functions that pass a test.
---@param data luaperf.ProfileData
---@param passes fun(fn: luaperf.ProfileFunction): boolean
---@return integer[]
local function places_where(data, passes)
  local places = {}
  for i, fn in ipairs(data.functions) do
    places[#places + 1] = passes(fn) and i - 1 or nil
  end
  return places
end

--- Returns those of some functions around one line that start last, and so are not around the others.
---@param data luaperf.ProfileData
---@param places integer[]
---@return integer[]
local function innermost(data, places)
  local last_start = 0
  for _, place in ipairs(places) do
    last_start = math.max(last_start, data.functions[place + 1].line)
  end
  return tables.filter(places, function(place)
    return data.functions[place + 1].line == last_start
  end)
end

--- Returns the functions that a name means, the greatest total first. The name is a whole name, or else a line in a
--- function, or else a part of a name or of a source.
---@param data luaperf.ProfileData
---@param name string
---@return integer[] places
function M.find(data, name)
  local places = places_where(data, function(fn)
    return fn.name == name or fn.path == name
  end)
  if #places == 0 then
    local around = places_where(data, function(fn)
      return has_place(fn, name)
    end)
    places = innermost(data, around)
  end
  if #places == 0 then
    places = places_where(data, function(fn)
      return has_part(fn.name, name) or has_part(fn.source, name)
    end)
  end
  return tables.ranked(places, function(place)
    return data.functions[place + 1].total
  end)
end

--- Returns the stacks that hold one of some functions, and a set of the functions that are in some other stack.
---@param data luaperf.ProfileData
---@param is_wanted table<integer, true>
---@return luaperf.ProfileStack[]
---@return table<integer, true> is_outside
local function split_stacks(data, is_wanted)
  local inside = {}
  local is_outside = {}
  for _, stack in ipairs(data.stacks) do
    local holds_one = false
    for _, place in ipairs(stack.frames) do
      holds_one = holds_one or is_wanted[place] == true
    end
    inside[#inside + 1] = holds_one and stack or nil
    for _, place in ipairs(holds_one and {} or stack.frames) do
      is_outside[place] = true
    end
  end
  return inside, is_outside
end

--- Returns a profile with only the stacks that hold a function which a name means.
---
--- A profile does not tell which stack a line's cost, or a function's interpreted time, came from. So those are kept
--- only for a function that is in no other stack.
---@param data luaperf.ProfileData
---@param name string
---@return luaperf.ProfileData
function M.focused(data, name)
  local stacks, is_outside = split_stacks(data, tables.set(M.find(data, name)))
  local sums = tally.new()
  local ids = {}
  for _, stack in ipairs(stacks) do
    local frames = {}
    for i, place in ipairs(stack.frames) do
      ids[place] = ids[place] or sums:id(data.functions[place + 1])
      frames[i] = ids[place]
    end
    sums:add_stack(frames, stack.value, stack.samples)
  end
  for place, id in pairs(ids) do
    if not is_outside[place] and data.functions[place + 1].interpreted then
      sums:add_states(id, data.functions[place + 1])
    end
  end
  local has_lost_lines = false
  for _, row in ipairs(data.lines) do
    local place = row["function"]
    has_lost_lines = has_lost_lines or (ids[place] ~= nil and is_outside[place] == true)
    if ids[place] and not is_outside[place] then
      sums:add_profile_line(row, ids, 1)
    end
  end

  local focused = tables.merge(data, (sums:finish()))
  focused.focus = (data.focus and data.focus .. ", then " or "") .. check.show(name)
  focused.jit = nil
  focused.growth = nil
  local left_out = tables.join(
    { has_lost_lines and "the lines of functions that also ran in other stacks" or nil },
    { data.jit and data.jit[1] and "what stopped the compiler" },
    { data.growth and "the growth" }
  )
  local notice = warnings.new(left_out[1] and "focused_without" or "focused", {
    name = check.show(name),
    share = number.percent(data.total > 0 and focused.total / data.total or 1),
    left_out = left_out[1] and table.concat(left_out, ", and "),
  })
  focused.warnings = tables.join({ warnings.text(notice) }, data.warnings)
  return focused
end

---@param values table<integer, number> By place.
---@return luaperf.Neighbour[] The costliest first.
local function as_neighbours(values)
  local neighbours = {}
  for place, value in pairs(values) do
    table.insert(neighbours, { place = place, value = value })
  end
  table.sort(neighbours, function(a, b)
    return a.value > b.value or (a.value == b.value and a.place < b.place)
  end)
  return neighbours
end

--- Returns who calls a function, and what it calls. Each has the value of the stacks with such a call, so in a
--- recursion one stack can count for several of them.
---@param data luaperf.ProfileData
---@param place integer
---@return luaperf.Neighbour[] callers
---@return luaperf.Neighbour[] callees
function M.neighbours(data, place)
  local function on_side(step)
    local values = {}
    local last_stacks = {}
    for _, stack in ipairs(data.stacks) do
      for depth, frame in ipairs(stack.frames) do
        local other = frame == place and stack.frames[depth + step]
        if other and last_stacks[other] ~= stack then
          last_stacks[other] = stack
          values[other] = (values[other] or 0) + stack.value
        end
      end
    end
    return as_neighbours(values)
  end
  return on_side(-1), on_side(1)
end

return M
