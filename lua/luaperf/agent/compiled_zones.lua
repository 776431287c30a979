--- Gives LuaJIT recording calls that stay inside compiled code. The module is false where those cannot be had, or
--- would be the slower ones: on PUC Lua, without the FFI, and with the compiler off.
---
--- A call of an ordinary C function cuts a compiled trace in two, even if that function does nothing. Tables that the
--- compiler had removed must then be made. So these calls test a flag in Lua, and reach csrc/agent/trace/compiled.c through
--- the FFI. They make the ordinary call only for what needs Lua's API, such as a table of arguments.
---
--- Each call has two layers. The outer one has the branches, and takes `...`, because the compiler starts no trace in
--- such a function. A trace that started at one of its branches could grow into the caller's loop, which would then not
--- be compiled as a loop. The inner one, a thunk, only uses the FFI, and always with the same types. It gets a trace of
--- its own if the caller is interpreted, which makes the FFI several times faster there.
local dialect = require "luaperf.agent.dialect"
local tracing = require "luaperf.agent.tracing"

local jit = dialect.jit
if not (jit and jit.status()) then
  return false
end
local has_ffi, ffi = pcall(require, "ffi")
local has_bit, bit = pcall(require, "bit")
local addresses = has_ffi and has_bit and tracing.addresses()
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

local state = ffi.cast("void *", addresses.state)
local active = ffi.cast("uint8_t *", addresses.active)
local c_is_enabled = ffi.cast("int (*)(void *)", addresses.is_enabled)
local TRACER_METATABLE = debug.getregistry()["luaperf.Tracer"]

local lshift = bit.lshift
local zero = 0

--- Returns 0 unless the installed tracer is enabled. The compiler would read a fixed address only once for a whole loop,
--- and so miss a change that another thread makes. It cannot tell that the index here stays 0.
---@return integer
local function read_active()
  zero = lshift(zero, 1)
  return active[zero]
end

--- Returns 0 unless a tracer is enabled.
---@param tracer luaperf.Tracer
---@return integer
local function read_enabled(tracer)
  return (c_is_enabled(tracer))
end

local TEXT = ", const char *, size_t"

--- By function of compiled.c, the types of its parameters after the state and the tracer, and its thunk's arguments for them.
local SIGNATURES = {
  enter = { TEXT .. TEXT, ", a, #a, b, #b" },
  leave = { "", "" },
  instant = { TEXT .. TEXT, ", a, #a, b, #b" },
  counter = { TEXT .. TEXT .. ", double", ", a, #a, b, #b, c" },
  open_call = { TEXT, ", a, #a" },
  close_call = { ", int, int", ", a, b" },
}

local THUNK = "local call, state = ... return function(tracer, a, b, c) return (call(state, tracer%s)) end"

---@class luaperf.Thunks
---@field installed fun(tracer: nil, a: any, b: any, c: any): integer
---@field own fun(tracer: luaperf.Tracer, a: any, b: any, c: any): integer

--- Returns the thunks of a function of compiled.c. Each has its own code, and so its own trace.
---@param name string
---@return luaperf.Thunks
local function thunks_of(name)
  local types, arguments = SIGNATURES[name][1], SIGNATURES[name][2]
  local call = ffi.cast(("int (*)(void *, void *%s)"):format(types), addresses[name])
  local function new_thunk()
    return assert(dialect.load(THUNK:format(arguments), "=luaperf"))(call, state)
  end
  return { installed = new_thunk(), own = new_thunk() }
end

--- The source of a recording call and of its method. $DONE tries to make it through the FFI, and is true if that worked.
local OUTER = [[
  local read_active, read_enabled, TRACER_METATABLE, NEEDS_LUA, getmetatable, type, thunks, ordinary, ordinary_method = ...
  local installed, own = thunks.installed, thunks.own
  local function call(a, b, c, ...)
    if read_active() ~= 0 then
      local thunk, tracer = installed, nil
      if not ($DONE) then
        return ordinary(a, b, c, ...)
      end
    end
  end
  local function method(tracer, a, b, c, ...)
    local thunk = own
    if getmetatable(tracer) ~= TRACER_METATABLE or read_enabled(tracer) ~= 0 and not ($DONE) then
      return ordinary_method(tracer, a, b, c, ...)
    end
  end
  return call, method]]

--- The arguments `a`, `b` and `c` are a name, a category and a table.
local EVENT_DONE = [[
  type(a) == "string" and (b == nil or type(b) == "string") and c == nil and thunk(tracer, a, b or "") ~= NEEDS_LUA]]

--- The arguments are a name, a value and a category.
local COUNTER_DONE = [[
  type(a) == "string" and type(b) == "number" and (c == nil or type(c) == "string")
    and thunk(tracer, a, c or "", b) ~= NEEDS_LUA]]

local DONE = {
  enter = EVENT_DONE,
  leave = "thunk(tracer) ~= NEEDS_LUA",
  instant = EVENT_DONE,
  counter = COUNTER_DONE,
  async_begin = "false",
  async_end = "false",
}

--- It stands in for luaperf.Tracing, with the recording calls and the two that zone_wrappers.lua needs.
---@class luaperf.CompiledZones
---@field methods table<string, function>
---@field [string] function
local M = { methods = {} }

for name, done in pairs(DONE) do
  local make = assert(dialect.load((OUTER:gsub("%$DONE", done)), "=luaperf"))
  M[name], M.methods[name] = make(
    read_active,
    read_enabled,
    TRACER_METATABLE,
    NEEDS_LUA,
    getmetatable,
    type,
    SIGNATURES[name] and thunks_of(name) or {},
    tracing[name],
    tracing.methods[name]
  )
end

local open_call = thunks_of("open_call")
local close_call = thunks_of("close_call")

---@param tracer luaperf.Tracer?
---@param name string
---@param ... any They are not used; see the top of this file.
---@return integer? depth
function M.open_call(tracer, name, ...) -- luacheck: ignore 212
  if tracer == nil and read_active() == 0 then
    return nil
  end
  local depth = NEEDS_LUA
  if type(name) == "string" and (tracer == nil or getmetatable(tracer) == TRACER_METATABLE) then
    local thunk = tracer and open_call.own or open_call.installed
    depth = thunk(tracer, name)
  end
  if depth == NEEDS_LUA then
    return tracing.open_call(tracer, name)
  end
  return depth ~= NO_ZONE and depth or nil
end

---@param tracer luaperf.Tracer?
---@param depth integer
---@param succeeded boolean
---@param ... any They are not used; see the top of this file.
function M.close_caught_call(tracer, depth, succeeded, ...) -- luacheck: ignore 212
  local thunk = tracer and close_call.own or close_call.installed
  if thunk(tracer, depth, succeeded and 1 or 0) == NEEDS_LUA then
    tracing.close_caught_call(tracer, depth, succeeded)
  end
end

return M
