--- Makes the functions that call another function inside a zone.
--- These wrappers are written in Lua, because Lua allows only about 200 nested calls through C.
---
--- When no zone can be recorded, because there is no tracer or zones are at their greatest depth, a wrapper
--- makes a tail call. So wrappers add a bounded number of calls to the stack, however deep the recursion is.
local compiled_zones = require "luaperf.agent.compiled_zones"
local dialect = require "luaperf.agent.dialect"
local tracing = require "luaperf.agent.tracing"

local M = {}

--- How a wrapper ends its zone depends on the Lua.
---@class luaperf.WrapperStyle
---@field helpers table<string, function> The locals that its code needs, besides `error`.
---@field prelude string? Code that defines more of them.
--- The code that calls $CALLEE(...) in a zone with the name `name`. $TRACER is a tracer, or nil for the installed one.
--- $SELF is that tracer or nothing, and $ZONE is the call of `zone` for it.
---@field body string

---@type luaperf.WrapperStyle
local WITH_CLOSE = {
  helpers = { can_record = tracing.can_record, zone = tracing.zone, method_zone = tracing.methods.zone },
  body = [[
    if not can_record($SELF) then
      return $CALLEE(...)
    end
    local _ <close> = $ZONE
    return $CALLEE(...)]],
}

--- An error skips close_call. csrc/agent/trace/wrapped.c says what happens then.
---@type luaperf.WrapperStyle
local WITHOUT_CLOSE = {
  helpers = { open_call = tracing.open_call, close_call = tracing.close_call },
  body = [[
    local depth = open_call($TRACER, name)
    if not depth then
      return $CALLEE(...)
    end
    return close_call($TRACER, depth, $CALLEE(...))]],
}

--- Compiled code has no frames by which a failed call could be found later. But LuaJIT's pcall is compiled, lets its
--- function yield, and does not limit recursion.
---
--- Three limits of the compiler shape the code:
--- - It gives up on a function that is hot and returns straight to pcall. So pcall calls `invoke`.
--- - It cannot return from a function with `...` to pcall either. So `invoke` ends with a tail call of a built-in.
--- - It allows 15 tail calls in a trace. So up to three results are passed on without a second one.
---@type luaperf.WrapperStyle
local CATCHING = {
  helpers = {
    open_call = (compiled_zones or tracing).open_call,
    close_caught_call = (compiled_zones or tracing).close_caught_call,
    pcall = pcall,
    select = select,
    unpack = rawget(_G, "unpack"),
  },
  prelude = [[
    local function counted(...)
      local count = select("#", ...)
      if count > 3 then
        return count, { ... }
      end
      return count, ...
    end
    local function invoke(fn, ...)
      return select(1, counted($CALLEE(...)))
    end]],
  body = [[
    local depth = open_call($TRACER, name)
    if not depth then
      return $CALLEE(...)
    end
    local succeeded, count_or_error, a, b, c = pcall(invoke, fn, ...)
    close_caught_call($TRACER, depth, succeeded)
    if not succeeded then
      error(count_or_error, 0)
    end
    local count = count_or_error
    if count == 0 then
      return
    elseif count == 1 then
      return a
    elseif count == 2 then
      return a, b
    elseif count == 3 then
      return a, b, c
    end
    return unpack(a, 1, count)]],
}

local style = WITHOUT_CLOSE
if dialect.jit then
  style = CATCHING
elseif not tracing.close_call then
  style = WITH_CLOSE
end

--- CALL, METHOD and FIELD are the source of the wrappers. They are text so that `make` can load them.
local CALL = [[
  return function(name, fn, ...)
    if fn == nil then
      error("bad argument #2 to 'call' (function expected)", 2)
    end
    $BODY
  end]]

local METHOD = CALL:gsub("%(name,", "(tracer, name,")

local FIELD = [[
  return function(...)
    $BODY
  end]]

--- Loads code without its line numbers where this Lua can, so that an error that blames its caller does not blame
--- a wrapper. LuaJIT gains nothing by that.
---@param code string
---@return function
local function load_stripped(code)
  if dialect.jit then
    return assert(dialect.load(code, "=luaperf"))
  end
  local stripped = string.dump(assert(dialect.load(code, "=?")), true)
  return assert(dialect.load(stripped))
end

--- Returns a wrapper. Each has its own code, so that LuaJIT can compile it for its one function. In FIELD, `fn` is nil.
---@param source string
---@param callee string The code for the function that is called.
---@param name string? This and the next are for FIELD.
---@param original table?
---@return function
local function make(source, callee, name, original)
  local lines = { "local helpers, error, name, original, fn = ..." }
  for helper in pairs(style.helpers) do
    table.insert(lines, ("local %s = helpers.%s"):format(helper, helper))
  end
  local words = {
    CALLEE = callee,
    TRACER = source == METHOD and "tracer" or "nil",
    SELF = source == METHOD and "tracer" or "",
    ZONE = source == METHOD and "method_zone(tracer, name)" or "zone(name)",
  }
  table.insert(lines, ((style.prelude or ""):gsub("%$(%u+)", words)))
  table.insert(lines, (source:gsub("%$(%u+)", { BODY = style.body:gsub("%$(%u+)", words) })))
  return load_stripped(table.concat(lines, "\n"))(style.helpers, error, name, original)
end

--- Returns the function trace.call.
---@return function
function M.call()
  return make(CALL, "fn")
end

--- Returns the method tracer:call.
---@return function
function M.call_method()
  return make(METHOD, "fn")
end

--- Returns a replacement for the function that a module has under `key`. The original is called as a field with its
--- own key, because tracebacks and the messages about a bad argument take a function's name from the call.
---@param name string The name of its zones.
---@param key string
---@param fn function
---@return function
function M.for_field(name, key, fn)
  return make(FIELD, ("original[%q]"):format(key), name, { [key] = fn })
end

return M
