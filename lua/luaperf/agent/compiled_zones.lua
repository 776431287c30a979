--- Gives LuaJIT recording calls that stay inside compiled code. The module is false where those cannot be had, or
--- would be the slower ones: on PUC Lua, without the FFI, and with the compiler off.
---
--- A call of an ordinary C function cuts a compiled trace in two, even if that function does nothing. Tables that the
--- compiler had removed must then be made. So these calls test a flag in Lua, and reach csrc/agent/trace/compiled.c through
--- the FFI. They make the ordinary call only for what needs Lua's API, such as a table of arguments.
local dialect = require "luaperf.agent.dialect"
local tracing = require "luaperf.agent.tracing"

local jit = dialect.jit
if not (jit and jit.status()) then
  return false
end
local has_ffi, ffi = pcall(require, "ffi")
local addresses = has_ffi and tracing.addresses()
if not addresses then
  return false
end

-- Unlike the rest of the agent, this file is compiled into the program's traces.
jit.on(true, true)

-- The program may replace these globals.
local getmetatable, type = getmetatable, type

--- These results are those of compiled.c.
local NO_ZONE = -1
local NEEDS_LUA = -2

---@param name string
---@param parameters string Those after the state and the tracer.
---@return function
local function c_function(name, parameters)
  return ffi.cast(("int (*)(void *, void *%s)"):format(parameters), addresses[name])
end

local TEXT = ", const char *, size_t"
local c_enter = c_function("enter", TEXT .. TEXT)
local c_leave = c_function("leave", "")
local c_instant = c_function("instant", TEXT .. TEXT)
local c_counter = c_function("counter", TEXT .. TEXT .. ", double")
local c_open_call = c_function("open_call", TEXT)
local c_close_call = c_function("close_call", ", int, bool")
local c_is_enabled = ffi.cast("int (*)(void *)", addresses.is_enabled)

local state = ffi.cast("void *", addresses.state)
local TRACER_METATABLE = debug.getregistry()["luaperf.Tracer"]

--- The compiler would read the flag only once for a whole loop, and so miss a change that another thread makes. It
--- reads it again after a store that may have changed it. It cannot tell that a store to `copy` does not.
local flag = { active = ffi.cast("uint8_t *", addresses.active), copy = ffi.new("uint8_t[1]") }

--- Returns whether the installed tracer is enabled.
---@return boolean
local function is_active()
  local active = flag.active[0]
  flag.copy[0] = active
  return active ~= 0
end

---@param value any
---@return boolean
local function is_tracer(value)
  return getmetatable(value) == TRACER_METATABLE
end

--- Returns whether the FFI can take a name and a category.
---@param name any
---@param category any
---@return boolean
local function is_plain(name, category)
  return type(name) == "string" and (category == nil or type(category) == "string")
end

--- By recording call, a function that tries to make it through the FFI, and returns whether it did. Its first
--- argument is a tracer, or nil for the installed one.
---@type table<string, fun(tracer: luaperf.Tracer?, a: any, b: any, c: any): boolean>
local attempts = {}

function attempts.enter(tracer, name, category, args)
  return args == nil
    and is_plain(name, category)
    and c_enter(state, tracer, name, #name, category, category and #category or 0) ~= NEEDS_LUA
end

function attempts.leave(tracer)
  return c_leave(state, tracer) ~= NEEDS_LUA
end

function attempts.instant(tracer, name, category, args)
  return args == nil
    and is_plain(name, category)
    and c_instant(state, tracer, name, #name, category, category and #category or 0) ~= NEEDS_LUA
end

function attempts.counter(tracer, name, value, category)
  return type(value) == "number"
    and is_plain(name, category)
    and c_counter(state, tracer, name, #name, category, category and #category or 0, value) ~= NEEDS_LUA
end

function attempts.async_begin()
  return false
end

attempts.async_end = attempts.async_begin

--- This is the source of a recording call and of its method. Each call has its own copy, so that the compiler can take
--- its upvalues for constants.
---
--- The ordinary call blames its caller for a bad argument, so it is a tail call then. Any other tail call of a C function
--- would abort traces, until the compiler gave up on this function and all its callers.
local RECORDING_CALL = [[
  local is_active, c_is_enabled, is_tracer, is_valid, attempt, ordinary, ordinary_method = ...
  local function call(a, b, c, d)
    if is_active() and not attempt(nil, a, b, c) then
      if not is_valid(a, b, c, d) then
        return ordinary(a, b, c, d)
      end
      ordinary(a, b, c, d)
    end
  end
  local function method(tracer, a, b, c, d)
    if not is_tracer(tracer) then
      return ordinary_method(tracer)
    elseif not attempt(tracer, a, b, c) and c_is_enabled(tracer) ~= 0 then
      if not is_valid(a, b, c, d) then
        return ordinary_method(tracer, a, b, c, d)
      end
      ordinary_method(tracer, a, b, c, d)
    end
  end
  return call, method]]

---@param value any
---@return boolean
local function is_text(value)
  return type(value) == "string" or type(value) == "number"
end

--- Returns whether two arguments are an optional category and an optional table.
---@param first any
---@param second any
---@return boolean
local function are_extras(first, second)
  local has_category = first == nil or is_text(first)
  return type(first) == "table" or has_category and (second == nil or type(second) == "table")
end

local function are_event_arguments(name, category, args)
  return is_text(name) and are_extras(category, args)
end

local function are_span_arguments(name, id, category, args)
  return is_text(name) and is_text(id) and are_extras(category, args)
end

--- By recording call, a function that returns whether the ordinary call would take some arguments.
---@type table<string, function>
local validators = {
  enter = are_event_arguments,
  instant = are_event_arguments,
  async_begin = are_span_arguments,
  async_end = are_span_arguments,
  counter = function(name, value, category, args)
    return type(value) == "number" and are_event_arguments(name, category, args)
  end,
  leave = function()
    return true
  end,
}

--- It has the recording calls, and stands in for luaperf.Tracing where zone_wrappers.lua uses that.
---@class luaperf.CompiledZones
---@field methods table<string, function>
---@field [string] function
local M = { methods = {} }

for name, attempt in pairs(attempts) do
  local make = assert(dialect.load(RECORDING_CALL, "=luaperf"))
  M[name], M.methods[name] =
    make(is_active, c_is_enabled, is_tracer, validators[name], attempt, tracing[name], tracing.methods[name])
end

local open_call, close_caught_call = tracing.open_call, tracing.close_caught_call

---@param tracer luaperf.Tracer?
---@param name string
---@return integer? depth
function M.open_call(tracer, name)
  if tracer == nil and not is_active() then
    return nil
  end
  local depth = NEEDS_LUA
  if type(name) == "string" and (tracer == nil or is_tracer(tracer)) then
    depth = c_open_call(state, tracer, name, #name)
  end
  if depth == NEEDS_LUA then
    return (open_call(tracer, name))
  end
  return depth ~= NO_ZONE and depth or nil
end

---@param tracer luaperf.Tracer?
---@param depth integer
---@param succeeded boolean
function M.close_caught_call(tracer, depth, succeeded)
  if c_close_call(state, tracer, depth, succeeded) == NEEDS_LUA then
    close_caught_call(tracer, depth, succeeded)
  end
end

return M
