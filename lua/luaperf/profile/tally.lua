--- Adds up stacks and lines, and computes from them each function's self and total.
---
--- Until the tally is finished, a function is known by an id. Functions that agree in kind, name, source,
--- lines and build share one id. The finished tally is in an order that depends only on what was added.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.TalliedLine
---@field id integer That of its function.
---@field line integer
---@field self number
---@field total number?
---@field callees table<integer, number> By id.

---@class luaperf.ProfileTally
---@field private functions luaperf.ProfileFunction[] By id.
---@field private keys string[] By id.
---@field private ids table<string, integer> By key.
---@field private stacks table<string, luaperf.ProfileStack> Their frames are ids.
---@field private lines table<integer, luaperf.TalliedLine>
---@field private has_states boolean? Its functions have `interpreted` and `compiled`.
local Tally = {}
Tally.__index = Tally

---@class luaperf.FunctionIdentity
---@field name string
---@field kind luaperf.FunctionKind
---@field source string
---@field line integer
---@field last_line integer
---@field build string?
---@field path string?
---@field class string?
---@field via string[]?
---@field shared_with string[]?

---@return luaperf.ProfileTally
function M.new()
  return setmetatable({ functions = {}, keys = {}, ids = {}, stacks = {}, lines = {} }, Tally)
end

--- Returns the id of a function.
---@param identity luaperf.FunctionIdentity|luaperf.ProfileFunction
---@return integer
function Tally:id(identity)
  local lines = string.pack(">jj", identity.line, identity.last_line)
  local key = table.concat({ identity.source, lines, identity.kind, identity.name, identity.build }, "\0")
  key = identity.via and key .. "\0" .. table.concat(identity.via, "\0") or key
  if not self.ids[key] then
    table.insert(self.functions, {
      name = identity.name,
      kind = identity.kind,
      source = identity.source,
      line = identity.line,
      last_line = identity.last_line,
      build = identity.build,
      path = identity.path,
      class = identity.class,
      via = identity.via,
      shared_with = identity.shared_with,
      objects = identity.kind == "object" and 0 or nil,
      self = 0,
      total = 0,
    })
    table.insert(self.keys, key)
    self.ids[key] = #self.functions
  end
  return self.ids[key]
end

---@param ids integer[] The outermost first, and at least one. The tally keeps the list.
---@param value number
---@param samples integer
function Tally:add_stack(ids, value, samples)
  local key = table.concat(ids, " ")
  local stack = self.stacks[key] or { frames = ids, value = 0, samples = 0 }
  stack.value = stack.value + value
  stack.samples = stack.samples + samples
  self.stacks[key] = stack

  local innermost = self.functions[ids[#ids]]
  innermost.self = innermost.self + value
  -- A function that recurs is charged for the stack once.
  local charged = {}
  for _, id in ipairs(ids) do
    if not charged[id] then
      charged[id] = true
      local fn = self.functions[id]
      fn.total = fn.total + value
      fn.objects = fn.objects and fn.objects + samples
    end
  end
end

--- Tells how some of a function's self ran on LuaJIT. From then on, each function has both parts.
---@param id integer
---@param parts { interpreted: number?, compiled: number? }
function Tally:add_states(id, parts)
  local fn = self.functions[id]
  fn.interpreted = (fn.interpreted or 0) + (parts.interpreted or 0)
  fn.compiled = (fn.compiled or 0) + (parts.compiled or 0)
  self.has_states = true
end

---@private
---@param id integer
---@param line integer
---@return luaperf.TalliedLine
function Tally:line(id, line)
  local key = id << 32 | line
  self.lines[key] = self.lines[key] or { id = id, line = line, self = 0, callees = {} }
  return self.lines[key]
end

--- Charges a value to the total of a line of a Lua function.
---@param id integer
---@param line integer
---@param value number
function Tally:add_to_line_total(id, line, value)
  local row = self:line(id, line)
  row.total = (row.total or 0) + value
end

--- Charges a value to the self of such a line.
---@param id integer
---@param line integer
---@param value number
---@param callees table<integer, number> The parts of the value that went to other functions, by their ids.
function Tally:add_line(id, line, value, callees)
  local row = self:line(id, line)
  row.self = row.self + value
  for callee, part in pairs(callees) do
    row.callees[callee] = (row.callees[callee] or 0) + part
  end
end

--- Adds a line of a profile.
---@param row luaperf.ProfileLine
---@param ids table<integer, integer> By the places of that profile.
---@param weight number
function Tally:add_profile_line(row, ids, weight)
  local id = ids[row["function"]]
  local callees = {}
  for _, callee in ipairs(row.callees or {}) do
    callees[ids[callee["function"]]] = callee.value * weight
  end
  self:add_line(id, row.line, row.self * weight, callees)
  if row.total then
    self:add_to_line_total(id, row.line, row.total * weight)
  end
end

--- Returns the functions in their final order, and the place of each id.
---@private
---@return luaperf.ProfileFunction[] functions
---@return integer[] places
function Tally:placed_functions()
  local order = {}
  for id in ipairs(self.functions) do
    order[id] = id
    if self.has_states then
      self:add_states(id, {})
    end
  end
  table.sort(order, function(a, b)
    local first = self.functions[a]
    local second = self.functions[b]
    if first.self ~= second.self then
      return first.self > second.self
    elseif first.total ~= second.total then
      return first.total > second.total
    end
    return core.precedes(self.keys[a], self.keys[b])
  end)
  local functions = {}
  local places = {}
  for i, id in ipairs(order) do
    functions[i] = self.functions[id]
    places[id] = i - 1
  end
  return functions, places
end

---@param a luaperf.ProfileStack
---@param b luaperf.ProfileStack
---@return boolean
local function stack_precedes(a, b)
  if a.value ~= b.value then
    return a.value > b.value
  end
  for i = 1, math.min(#a.frames, #b.frames) do
    if a.frames[i] ~= b.frames[i] then
      return a.frames[i] < b.frames[i]
    end
  end
  return #a.frames < #b.frames
end

---@private
---@param places integer[]
---@return luaperf.ProfileStack[]
function Tally:placed_stacks(places)
  local stacks = {}
  for _, stack in pairs(self.stacks) do
    local frames = {}
    for i, id in ipairs(stack.frames) do
      frames[i] = places[id]
    end
    table.insert(stacks, { frames = frames, value = stack.value, samples = stack.samples })
  end
  table.sort(stacks, stack_precedes)
  return stacks
end

---@param values table<integer, number> By id.
---@param places integer[]
---@return luaperf.ProfileCallee[]?
local function placed_callees(values, places)
  if not next(values) then
    return nil
  end
  local callees = {}
  for id, value in pairs(values) do
    table.insert(callees, { ["function"] = places[id], value = value })
  end
  table.sort(callees, function(a, b)
    if a.value ~= b.value then
      return a.value > b.value
    end
    return a["function"] < b["function"]
  end)
  return callees
end

---@private
---@param places integer[]
---@return luaperf.ProfileLine[]
function Tally:placed_lines(places)
  local lines = {}
  for _, row in pairs(self.lines) do
    table.insert(lines, {
      source = self.functions[row.id].source,
      line = row.line,
      ["function"] = places[row.id],
      self = row.self,
      total = row.total,
      callees = placed_callees(row.callees, places),
    })
  end
  table.sort(lines, function(a, b)
    if a.self ~= b.self then
      return a.self > b.self
    elseif a["function"] ~= b["function"] then
      return a["function"] < b["function"]
    end
    return a.line < b.line
  end)
  return lines
end

--- Returns the fields of a profile that follow from its stacks and lines.
---@return { total: number, samples: integer, functions: table[], lines: table[], stacks: table[] }
---@return integer[] places The place of each id.
function Tally:finish()
  local functions, places = self:placed_functions()
  local stacks = self:placed_stacks(places)
  local total = 0
  local samples = 0
  for _, stack in ipairs(stacks) do
    total = total + stack.value
    samples = samples + stack.samples
  end
  local fields = {
    total = total,
    samples = samples,
    functions = functions,
    lines = self:placed_lines(places),
    stacks = stacks,
  }
  return fields, places
end

--- Returns some places with the costs of equal ones added up, the costliest first.
---@param places luaperf.JitPlace[]
---@return luaperf.JitPlace[]
function M.jit_places(places)
  local by_key = {}
  for _, place in ipairs(places) do
    local key = table.concat({ place.source, string.pack(">j", place.line), place.reason }, "\0")
    by_key[key] = tables.merge(place, { cost = place.cost + (by_key[key] and by_key[key].cost or 0) })
  end
  local sums = {}
  for i, key in ipairs(text.keys(by_key)) do
    sums[i] = by_key[key]
  end
  return tables.ranked(sums, function(place)
    return place.cost
  end)
end

return M
