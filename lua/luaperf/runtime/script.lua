--- Runs a user's script as the standalone interpreter would, in a Lua state that has nothing of luaperf's.
local core = require "luaperf.core"
local interpreter = require "luaperf.runtime.interpreter"
local source = require "luaperf.agent.source"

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

--- The main chunk closes this variable while its other locals still have their values. It is put on the first
--- line, so that no line moves. csrc/agent/trace/script_locals.h has the other half.
local KEEP_LOCALS = "local luaperf_keep_locals <close> = debug.getregistry()['luaperf.keep_locals']; "

--- Compiles a script for the option `keep_locals`. Returns nil if it is not a file of text, or has no room for
--- another local variable.
---@param path string
---@return function? chunk
function M.load_keeping_locals(path)
  if path == "-" or core.file_kind(path) ~= "file" then
    return nil
  end
  local is_text, code = source.load(path)
  return is_text and (load(KEEP_LOCALS .. code:gsub("^#[^\n]*", ""), "@" .. path, "t")) or nil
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
---@field label_call luaperf.CallLabeler? If it is given, each call becomes a zone with the label that it returns.
--- If it is given, it gets what the observer's `report` returns, or nil and the error that it raised. That is so
--- however the script ends, also by a signal. If it returns false, a script that succeeded counts as failed.
---@field receive (fun(...): boolean)?
---@field divert_stdout boolean? Whether standard output goes to standard error, except during `receive`.
---@field keep_locals boolean? Whether what the main chunk's locals hold at its end stays reachable.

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
    label_call = options.label_call,
    receive = options.receive,
    divert_stdout = options.divert_stdout,
    keep_locals = options.keep_locals,
  })
end

return M
