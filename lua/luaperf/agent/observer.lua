--- Profiles the script of `luaperf profile`. This runs in the script's own Lua state, before the script does.
local M = {}

--- Lua's registry has the table of globals at this index. A chunk takes it from there when it is loaded.
local GLOBALS_INDEX = 2

--- Level 1 is the observer's `start`, and level 2 is the C function that then calls the script.
local START_OPTIONS = { below = 2 }

--- Loads a module with a copy of the globals and the standard libraries, so that it still works after the
--- script has replaced or removed some of them.
---@param name string
---@return table
local function require_with_own_globals(name)
  local globals = {}
  for key, value in pairs(_G) do
    globals[key] = value
    if type(value) == "table" and value ~= _G and value ~= package then
      globals[key] = require("luaperf.util.tables").merge(value)
    end
  end
  local registry = debug.getregistry()
  registry[GLOBALS_INDEX] = globals
  local module = require(name)
  registry[GLOBALS_INDEX] = _G
  return module
end

--- Returns the observer of a script. Its report is a luaperf.ProfileRecording.
---@param mode luaperf.ProfileMode?
---@param rate integer?
---@return luaperf.ScriptObserver
function M.new(mode, rate)
  local recorder, message =
    require_with_own_globals("luaperf.agent.profiler").new({ mode = mode, rate = rate })
  if not recorder then
    error("cannot profile: " .. tostring(message), 0)
  end
  local function start()
    local started, refusal = recorder:start(START_OPTIONS)
    return started, refusal
  end
  return { counters = recorder, start = start, stop = recorder.stop, report = recorder.finish }
end

return M
