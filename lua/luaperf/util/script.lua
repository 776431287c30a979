--- Runs a user's script as the standalone interpreter would, in a Lua state that has nothing of luaperf's.
local core = require "luaperf.core"
local interpreter = require "luaperf.util.interpreter"
local source = require "luaperf.util.source"

local M = {}

--- Compiles a script. As for the interpreter, it may be precompiled, and "-" means standard input.
---@param path string
---@return function? chunk
---@return string? message
function M.load(path)
  if path == "-" then
    return loadfile()
  end
  local chunk, message = source.load(path)
  if not chunk and message:find("attempt to load a binary chunk", 1, true) then
    return loadfile(path)
  end
  return chunk, message
end

--- Returns the name under which this process's interpreter was started.
---@return string
function M.interpreter_name()
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  return arg[first]
end

---@class luaperf.ScriptOptions
---@field argv string[] The script's path and its arguments.
---@field interpreter string This becomes arg[-1], and starts the message of an error.
--- Lua code that runs first in the script's state. It may require luaperf's modules, and may return a
--- luaperf.ScriptObserver.
---@field prepare string
---@field record_calls boolean? Whether each call becomes a zone.

--- Runs a script and closes its state. An error is printed to standard error.
---@param chunk function What `load` returned.
---@param options luaperf.ScriptOptions
---@return boolean finished
---@return boolean interrupted Whether Ctrl-C was pressed while it ran.
function M.run(chunk, options)
  return core.run_script({
    setup = interpreter.script_setup(options.prepare),
    chunk = string.dump(chunk),
    argv = options.argv,
    interpreter = options.interpreter,
    record_calls = options.record_calls,
  })
end

return M
