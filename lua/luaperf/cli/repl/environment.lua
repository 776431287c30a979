--- Tells apart what every Lua process has and what was made at the prompt.
---
--- A standard table is the globals, package.loaded, a standard library, or the metatable of strings. A fresh
--- process has its own of each. An export is a value that such a process can find by a module's name and a key.
local format = require "luaperf.agent.snapshot"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local LIBRARIES = { "_G", "coroutine", "debug", "io", "math", "os", "package", "string", "table", "utf8" }

---@class luaperf.Export
---@field module string
---@field key string? It is nil for the module itself.
---@field may_have_settings boolean? The module may keep something that was set at the prompt.

--- A field of a standard table that a fresh process lacks, or has with another value.
---@class luaperf.Addition
---@field holder table
---@field key any
---@field value any
---@field name string It is for messages.
---@field on_demand boolean It is needed only by code that has its key as a name or a string.

---@class luaperf.Environment
---@field originals { name: string, holder: table, fields: table }[] The standard tables at the start.
---@field standard table<any, luaperf.Export>
local Environment = {}
Environment.__index = Environment

---@param value any
---@return boolean
local function has_identity(value)
  local kind = type(value)
  return kind == "table" or kind == "function" or kind == "userdata"
end

--- Returns a table's keys that are strings, in order. It runs no metamethod.
---@param holder table
---@return string[]
local function string_keys(holder)
  local keys = {}
  for key in next, holder do
    if type(key) == "string" then
      table.insert(keys, key)
    end
  end
  return text.sort(keys)
end

---@param name any
---@return boolean
local function is_own_module(name)
  return type(name) == "string" and name:find("^luaperf%f[.\0]") ~= nil
end

--- Of luaperf's own modules, only those of the tracer keep anything that changes what a call costs.
---@param name string
---@return boolean
local function may_have_settings(name)
  return not is_own_module(name) or name == "luaperf.trace" or name == "luaperf.core"
end

--- Records the standard tables. Call this before the first entry is run.
---@return luaperf.Environment
function M.record()
  local self = setmetatable({ originals = {}, standard = {} }, Environment)
  local holders = { [format.STRING_METATABLE] = getmetatable("") }
  for _, name in ipairs(LIBRARIES) do
    holders[name] = package.loaded[name]
  end
  for name, holder in pairs(holders) do
    self.standard[holder] = { module = name }
  end
  for _, name in ipairs(text.keys(holders)) do
    local holder = holders[name]
    local fields = {}
    for _, key in ipairs(string_keys(holder)) do
      -- A worker has an `arg` of its own, or none.
      if holder ~= _G or key ~= "arg" then
        fields[key] = holder[key]
      end
      if has_identity(fields[key]) and not self.standard[fields[key]] then
        self.standard[fields[key]] = { module = name, key = key }
      end
    end
    -- A worker is given the search paths in any case.
    if holder ~= package then
      table.insert(self.originals, { name = name, holder = holder, fields = fields })
    end
  end
  return self
end

--- Returns what the standard tables have gained, lost or changed since the start.
---@return luaperf.Addition[]
function Environment:additions()
  local additions = {}
  for _, original in ipairs(self.originals) do
    local holder = original.holder
    local keys = tables.set(tables.join(string_keys(holder), string_keys(original.fields)))
    for _, key in ipairs(text.keys(keys)) do
      local value = rawget(holder, key)
      if not rawequal(value, original.fields[key]) then
        local name = holder == _G and key or original.name .. "." .. key
        local addition = { holder = holder, key = key, value = value, name = name, on_demand = holder == _G }
        table.insert(additions, addition)
      end
    end
  end
  for _, name in ipairs(string_keys(package.loaded)) do
    local value = package.loaded[name]
    if not self.standard[value] and not is_own_module(name) then
      table.insert(
        additions,
        { holder = package.loaded, key = name, value = value, name = name, on_demand = true }
      )
    end
  end
  return additions
end

--- Returns whether a value belongs to C, and so cannot be copied.
---@param value any
---@return boolean
local function is_native(value)
  return type(value) == "userdata" or (type(value) == "function" and debug.getinfo(value, "S").what == "C")
end

--- Returns the values that a fresh process looks up instead of getting a copy: those of the standard libraries,
--- luaperf's modules, and the C functions and userdata of any module.
---@return table<any, luaperf.Export>
function Environment:exports()
  local exports = tables.merge(self.standard)
  for _, name in ipairs(string_keys(package.loaded)) do
    local module = package.loaded[name]
    if not exports[module] and has_identity(module) and (is_own_module(name) or is_native(module)) then
      exports[module] = { module = name, may_have_settings = may_have_settings(name) }
    end
    if type(module) == "table" and not self.standard[module] then
      for _, key in ipairs(string_keys(module)) do
        local value = rawget(module, key)
        if is_native(value) and not exports[value] then
          exports[value] = { module = name, key = key, may_have_settings = may_have_settings(name) }
        end
      end
    end
  end
  return exports
end

return M
