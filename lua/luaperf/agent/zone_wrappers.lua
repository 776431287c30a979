--- Makes the functions that call another function inside a zone.
--- These wrappers are written in Lua, because Lua allows only about 200 nested calls through C.
---
--- When no zone can be recorded, because there is no tracer or zones are at their greatest depth, a wrapper
--- makes a tail call. So wrappers add a bounded number of calls to the stack, however deep the recursion is.
local tracing = require "luaperf.agent.tracing"

local M = {}

--- CALL, METHOD and FIELD are the source of the wrappers. They are text so that run_stripped can load them.
local CALL = [[
  local can_record, zone, error = ...
  return function(name, fn, ...)
    if fn == nil then
      error("bad argument #2 to 'call' (function expected)", 2)
    elseif not can_record() then
      return fn(...)
    end
    local _ <close> = zone(name)
    return fn(...)
  end]]

local METHOD = [[
  local can_record, zone, error = ...
  return function(tracer, name, fn, ...)
    if fn == nil then
      error("bad argument #2 to 'call' (function expected)", 2)
    elseif not can_record(tracer) then
      return fn(...)
    end
    local _ <close> = zone(tracer, name)
    return fn(...)
  end]]

-- The original is called as a field with its own key, because tracebacks and the messages about a bad
-- argument take a function's name from the call.
local FIELD = [[
  local can_record, zone, name, original = ...
  return function(...)
    if not can_record() then
      return original[%q](...)
    end
    local _ <close> = zone(name)
    return original[%q](...)
  end]]

--- Runs code without its line numbers, so that an error that blames its caller does not blame a wrapper.
---@param code string
---@param ... any
---@return function wrapper
local function run_stripped(code, ...)
  local stripped = string.dump(assert(load(code)), true)
  return assert(load(stripped))(...)
end

--- Returns the function trace.call.
---@return function
function M.call()
  return run_stripped(CALL, tracing.can_record, tracing.zone, error)
end

--- Returns the method tracer:call.
---@return function
function M.call_method()
  return run_stripped(METHOD, tracing.can_record, tracing.methods.zone, error)
end

--- Returns a replacement for the function that a module has under `key`.
---@param name string The name of its zones.
---@param key string
---@param fn function
---@return function
function M.for_field(name, key, fn)
  return run_stripped(FIELD:format(key, key), tracing.can_record, tracing.zone, name, { [key] = fn })
end

return M
