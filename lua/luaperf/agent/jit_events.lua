--- Tells listeners of the events of LuaJIT's compiler. Only LuaJIT can load this module.
---
--- LuaJIT keeps one handler for these events. So while there are listeners, a handler of the program's own, such as
--- that of jit.v, is called from ours, and jit.attach is a function that keeps it so.
local dialect = require "luaperf.agent.dialect"

local jit = dialect.jit --[[@as table]]
local registry = debug.getregistry()

--- A program may load its modules again. Two copies of this one would take each other for the program's handler.
local REGISTRY_KEY = "luaperf.jit_events"
if registry[REGISTRY_KEY] then
  return registry[REGISTRY_KEY]
end

jit.off(true, true)

-- The measured code may replace these globals.
local error, pairs, pcall = error, pairs, pcall
local attach = jit.attach

local M = {}

--- It gets the arguments of a handler of jit.attach: the event, the trace's number, a function and a position in it,
--- and then the parent trace and its exit for "start", or the reason and its detail for "abort".
---@alias luaperf.JitListener fun(event: "start"|"stop"|"abort"|"flush", ...: any)

---@type luaperf.JitListener[]
local listeners = {}

---@type function?
local program_handler

--- The key under which the registry's table of handlers has that of trace events.
local event_key

---@param ... any
local function dispatch(...)
  local current = listeners
  for i = 1, #current do
    current[i](...)
  end
  if program_handler then
    program_handler(...)
  end
end

--- Attaches our handler for the first time, and finds the key by it.
local function find_event_key()
  local earlier = {}
  for key, handler in pairs(registry._VMEVENTS or {}) do
    earlier[key] = handler
  end
  attach(dispatch, "trace")
  for key, handler in pairs(registry._VMEVENTS) do
    if handler == dispatch then
      event_key = key
      program_handler = earlier[key]
    end
  end
end

--- Puts our handler in front of the program's.
local function take_over()
  if not event_key then
    find_event_key()
  elseif registry._VMEVENTS[event_key] ~= dispatch then
    program_handler = registry._VMEVENTS[event_key]
    attach(dispatch, "trace")
  end
end

--- Leaves the handlers as they would be without ours.
local function step_aside()
  take_over()
  attach(dispatch)
  if program_handler then
    attach(program_handler, "trace")
    program_handler = nil
  end
end

--- Stands in for jit.attach, so that the program can attach and detach its handler while ours is there.
---@param ... any
local function attach_behind(...)
  step_aside()
  local succeeded, message = pcall(attach, ...)
  if #listeners > 0 then
    take_over()
  end
  if not succeeded then
    error(message, 2)
  end
end

--- Adds a listener, unless it is there. Either way it then gets the events, even if the program has replaced our
--- handler through a copy of jit.attach that it made earlier. A listener must not raise.
---@param listener luaperf.JitListener
function M.listen(listener)
  take_over()
  for i = 1, #listeners do
    if listeners[i] == listener then
      return
    end
  end
  listeners[#listeners + 1] = listener
  if jit.attach == attach then
    jit.attach = attach_behind
  end
end

--- Removes a listener, if it is there.
---@param listener luaperf.JitListener
function M.forget(listener)
  local others = {}
  for i = 1, #listeners do
    if listeners[i] ~= listener then
      others[#others + 1] = listeners[i]
    end
  end
  listeners = others
  if #listeners == 0 then
    step_aside()
    if jit.attach == attach_behind then
      jit.attach = attach
    end
  end
end

registry[REGISTRY_KEY] = M
return M
