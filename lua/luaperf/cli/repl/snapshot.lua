--- Copies a benchmark, with the prompt's variables that it uses, so that fresh processes can measure it.
--- agent/snapshot.lua reads the copy, and describes its format.
---
--- Tables and Lua functions are copied whole, with their metatables and upvalues. A global is copied if some
--- function in the copy has its name. What belongs to C is looked up in its module, if a module has it.
local format = require "luaperf.agent.snapshot"
local lua_version = require "luaperf.util.lua_version"
local text = require "luaperf.util.text"

local M = {}

--- Every worker has to read the snapshot, so one that is larger than this would leave no time for measuring.
M.MAX_VALUES = 2000000
M.MAX_BYTES = 64 << 20

--- Lua keeps one copy of each string of up to this length. Longer ones may be equal and yet distinct.
local LONGEST_INTERNED = 40

local TAGS = format.TAGS

--- The error that is raised for a value that cannot be copied.
local Refusal = {}

---@class luaperf.Copier
---@field exports table<any, luaperf.Export>
---@field waiting luaperf.Addition[] The additions that nothing has needed yet.
---@field wanted luaperf.Addition[] Those that are needed, and are not copied yet.
---@field numbers table<any, integer> The number of each object.
---@field string_numbers table<string, integer> The number of each long string, by its address.
---@field count integer The number of objects.
---@field unfilled (table|function)[] The objects whose contents are not copied yet.
---@field upvalues table<lightuserdata, { owner: function, index: integer }> Where each upvalue was first met.
---@field records string[]
---@field steps string[]
---@field bytes integer
---@field variable string The variable that is being copied, for messages.
---@field reloaded table<string, true> The modules that a worker loads anew.
local Copier = {}
Copier.__index = Copier

---@param words string
function Copier:refuse(words)
  error(setmetatable({ reason = self.variable .. " " .. words }, Refusal))
end

--- Adds an encoded value to the records or to the steps.
---@param list string[]
---@param encoded string
function Copier:append(list, encoded)
  list[#list + 1] = encoded
  self.bytes = self.bytes + #encoded
  if self.bytes > M.MAX_BYTES or #self.records + #self.steps > M.MAX_VALUES then
    self:refuse("is too large to copy")
  end
end

--- Encodes a value that is not an object. With a `kind` of "object", it encodes the number of one.
---@param value string|number|boolean|nil
---@param kind string?
---@return string
local function encode(value, kind)
  if value == nil or type(value) == "boolean" then
    return string.char(TAGS[tostring(value)])
  end
  kind = kind or math.type(value) or "string"
  return string.pack("B" .. format.FORMATS[kind], TAGS[kind], value)
end

--- Adds the record that makes an object, and returns the object's number.
---@param ... string?
---@return integer
function Copier:add_record(...)
  for i = 1, select("#", ...) do
    self:append(self.records, encode((select(i, ...))))
  end
  self.count = self.count + 1
  return self.count
end

--- In bytecode, a constant follows its length plus one. Lua 5.4 sets this bit in the last byte of that number.
local LAST_BYTE_BIT = lua_version.NUMBER == "5.4" and 0x80 or 0

--- Returns whether bytecode has a string among its constants.
---@param bytecode string
---@param name string
---@return boolean
local function has_constant(bytecode, name)
  return bytecode:find(string.char(LAST_BYTE_BIT | (#name + 1) & 0x7f) .. name, 1, true) ~= nil
end

--- Marks the additions that a function may use. One that names _G may use any global.
---@param fn function
function Copier:want_what_is_named_in(fn)
  local bytecode = string.dump(fn, true)
  local may_use_any_global = has_constant(bytecode, "_G")
  local still_waiting = {}
  for _, addition in ipairs(self.waiting) do
    local is_used = has_constant(bytecode, addition.key) or (may_use_any_global and addition.holder == _G)
    table.insert(is_used and self.wanted or still_waiting, addition)
  end
  self.waiting = still_waiting
end

--- Adds the record of an object that was not met before, and returns its number.
---@param value any
---@return integer
function Copier:add_object(value)
  local export = self.exports[value]
  local kind = type(value)
  if export then
    if export.may_have_settings then
      self.reloaded[export.module] = true
    end
    return self:add_record("export", export.module, export.key)
  elseif kind == "thread" then
    self:refuse("has a coroutine, which cannot be copied")
  elseif kind == "userdata" then
    self:refuse("has a userdata, which cannot be copied")
  elseif kind == "function" and debug.getinfo(value, "S").what == "C" then
    self:refuse("has a C function that is in no module, which cannot be copied")
  end
  table.insert(self.unfilled, value)
  if kind == "table" then
    return self:add_record("table")
  end
  self:want_what_is_named_in(value)
  return self:add_record("bytecode", string.dump(value))
end

--- Adds a value to the current step.
---@param value any
function Copier:put(value)
  local kind = type(value)
  local number
  if kind == "string" and #value > LONGEST_INTERNED then
    local address = ("%p"):format(value)
    number = self.string_numbers[address] or self:add_record("string", value)
    self.string_numbers[address] = number
  elseif kind ~= "string" and kind ~= "number" and kind ~= "boolean" and kind ~= "nil" then
    number = self.numbers[value] or self:add_object(value)
    self.numbers[value] = number
  end
  self:append(self.steps, number and encode(number, "object") or encode(value))
end

---@param ... any The name of a step, and its arguments.
function Copier:add_step(...)
  for i = 1, select("#", ...) do
    self:put((select(i, ...)))
  end
end

---@param original table
function Copier:fill_table(original)
  self:add_step("fields", original)
  for key, value in next, original do
    self:put(key)
    self:put(value)
  end
  self:put(nil)
  local meta = debug.getmetatable(original)
  if meta and rawget(meta, "__gc") then
    -- Each copy would be finalised too, and might release what the original still needs.
    self:refuse("has a table with a finalizer, which must not be copied")
  elseif meta then
    self:add_step("metatable", original, meta)
  end
end

---@param original function
function Copier:fill_function(original)
  for index = 1, debug.getinfo(original, "u").nups do
    local id = debug.upvalueid(original, index)
    local first = self.upvalues[id]
    if first then
      self:add_step("shared_upvalue", original, index, first.owner, first.index)
    else
      self.upvalues[id] = { owner = original, index = index }
      self:add_step("upvalue", original, index, (select(2, debug.getupvalue(original, index))))
    end
  end
end

--- Copies the contents of every object that was met so far, and of those that they lead to.
function Copier:fill_all()
  while #self.unfilled > 0 do
    local original = table.remove(self.unfilled)
    if type(original) == "table" then
      self:fill_table(original)
    else
      self:fill_function(original)
    end
  end
end

--- Adds the step that sets one field of a table, and copies all that the value leads to.
---@param holder table
---@param key any
---@param value any
function Copier:set_field(holder, key, value)
  self:add_step("fields", holder, key, value, nil)
  self:fill_all()
end

--- Returns the whole snapshot. Its first object is a luaperf.SnapshotRoot.
---@param benchmark luaperf.Benchmark
---@return string
function Copier:copy(benchmark)
  if debug.getmetatable(_G) then
    self.variable = "_G"
    self:refuse("has a metatable, so any variable may be in use")
  end
  local root = {}
  self:set_field(root, "benchmark", benchmark)
  local inputs = {}
  while #self.wanted > 0 do
    local addition = table.remove(self.wanted, 1)
    self.variable = "'" .. addition.name .. "'"
    self:set_field(addition.holder, addition.key, addition.value)
    if addition.holder == _G and addition.value ~= nil then
      table.insert(inputs, addition.value)
    end
  end
  local left_out = {}
  for _, addition in ipairs(self.waiting) do
    if addition.holder == _G then
      left_out[addition.key] = true
    end
  end
  self:set_field(root, "inputs", inputs)
  self:set_field(root, "left_out", left_out)
  return encode(self.count) .. table.concat(self.records) .. table.concat(self.steps) .. encode(nil)
end

---@class luaperf.Snapshot
---@field data string
---@field reloaded string[] The modules that a worker loads anew. What they keep in C is not in the copy.

--- Returns a copy of a benchmark, or nil and the reason why it cannot be copied.
---@param benchmark luaperf.Benchmark
---@param environment luaperf.Environment
---@return luaperf.Snapshot?
---@return string? reason
function M.take(benchmark, environment)
  local copier = setmetatable({
    exports = environment:exports(),
    waiting = {},
    wanted = {},
    numbers = {},
    string_numbers = {},
    count = 0,
    unfilled = {},
    upvalues = {},
    records = {},
    steps = {},
    bytes = 0,
    variable = "the expression",
    reloaded = {},
  }, Copier)
  for _, addition in ipairs(environment:additions()) do
    table.insert(addition.on_demand and copier.waiting or copier.wanted, addition)
  end
  local copied, result = pcall(copier.copy, copier, benchmark)
  if copied then
    return { data = result, reloaded = text.keys(copier.reloaded) }
  elseif getmetatable(result) ~= Refusal then
    error(result, 0)
  end
  local refusal = result --[[@as { reason: string }]]
  return nil, refusal.reason
end

return M
