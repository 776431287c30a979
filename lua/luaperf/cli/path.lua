--- Defines `luaperf path`, which prints the shell commands after which any Lua can require luaperf.
local errors = require "luaperf.util.errors"
local interpreter = require "luaperf.runtime.interpreter"
local output = require "luaperf.report.output"
local runtimes = require "luaperf.runtime"
local statuses = require "luaperf.cli.statuses"
local subprocess = require "luaperf.util.subprocess"

local M = {}

--- If one of these is set, its version of Lua reads it in place of LUA_PATH.
local VERSIONED = { "LUA_PATH_5_2", "LUA_PATH_5_3", "LUA_PATH_5_4", "LUA_PATH_5_5" }

---@param command table
function M.configure(command)
  command
    :option("--lua", "Check first that luaperf works in this Lua, such as luajit or nvim.")
    :argname("PROGRAM")
  command:epilog('Use it as: eval "$(luaperf path)". The same settings serve every Lua.')
end

---@param name string
---@param value string
---@return string
local function export(name, value)
  return ("export %s=%s\n"):format(name, subprocess.quoted(value))
end

---@param args table
---@return integer status
function M.main(args)
  runtimes.all(args.lua)
  local lines = {
    export("LUAPERF_TOOL", interpreter.tool_location()),
    export("LUA_PATH", interpreter.path_with_luaperf(os.getenv("LUA_PATH"))),
  }
  for _, name in ipairs(VERSIONED) do
    if os.getenv(name) then
      table.insert(lines, export(name, interpreter.path_with_luaperf(os.getenv(name))))
    end
  end
  errors.must(output.print(table.concat(lines)))
  return statuses.FINE
end

return M
