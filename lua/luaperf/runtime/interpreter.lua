--- Builds the commands that start another Lua interpreter with this process's luaperf.
local boot = require "luaperf.agent.boot"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lua_version = require "luaperf.util.lua_version"
local programs = require "luaperf.agent.programs"

local M = {}

--- Returns the interpreter to start. That is this program if it is a plain interpreter, because a
--- host that embeds Lua does not take an interpreter's arguments.
---@return string
local function find_interpreter()
  local chosen = os.getenv("LUAPERF_LUA")
  if chosen then
    return chosen
  end
  local this_program = core.real_path("/proc/self/exe")
  if this_program and this_program:find("/lua[%d.-]*$") then
    return this_program
  end
  local usual_name = "lua" .. lua_version.NUMBER
  for _, name in ipairs({ usual_name, (usual_name:gsub("%.", "")), "lua" }) do
    local path = programs.find(name)
    if path then
      return path
    end
  end
  return usual_name
end

--- Returns the directory under which `require` finds one of luaperf's own modules.
---@param module string
---@param templates string Either package.path or package.cpath.
---@return string
local function root_of(module, templates)
  local file = package.searchpath(module, templates)
  local root = file and file:match("^(.*)/luaperf/")
  return fs.absolute(root or ".")
end

--- Returns a statement that sets the search paths to lead to this process's luaperf alone.
---@param module string One of luaperf's modules.
---@return string
local function set_own_paths(module)
  local paths = debug.getregistry()[boot.OWN_PATHS] or package
  local lua_root = root_of(module, paths.path)
  local luaperf_path = lua_root .. "/?.lua;" .. lua_root .. "/?/init.lua"
  local luaperf_cpath = root_of("luaperf.agent.core", paths.cpath) .. "/?.so"
  return ("package.path, package.cpath = %q, %q"):format(luaperf_path, luaperf_cpath)
end

--- Returns the Lua code that the new interpreter runs first.
---@param module string
---@param call string
---@return string
local function boot_code(module, call)
  local statements = {
    set_own_paths(module),
    ("require(%q).adopt(%q, %q)"):format("luaperf.agent.boot", package.path, package.cpath),
    ("require(%q).%s"):format(module, call),
  }
  return table.concat(statements, "; ")
end

--- Returns the interpreter for a script. If it is this one, it has the name under which this one was started,
--- because the script sees that name.
---@return string
local function script_interpreter()
  local found = find_interpreter()
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  local name = arg[first]
  local path = name:find("/") and name or programs.find(name)
  return path and core.real_path(path) == found and name or found
end

--- Returns the command that starts an interpreter for a script, up to the script's name. The agent sets itself up
--- and hides, and the script then has the interpreter's own search paths.
---@param descriptor integer That of the arena.
---@param module string A module that is loaded ahead, so that loading it is not recorded as the script's work.
---@return string[]
function M.script_command(descriptor, module)
  local statements = {
    "local path, cpath = package.path, package.cpath",
    set_own_paths("luaperf.agent.boot"),
    ("require(%q)"):format(module),
    ("local watch = require(%q).prepare(%d)"):format("luaperf.agent.script", descriptor),
    ("require(%q).hide(path, cpath, %q)"):format("luaperf.agent.boot", package.cpath),
    "watch()",
  }
  return { script_interpreter(), "-e", table.concat(statements, "; ") }
end

--- Returns whether LUAPERF_LUA is a relative path, so that each version of a project runs its own interpreter.
---@return boolean
function M.depends_on_directory()
  return (os.getenv("LUAPERF_LUA") or ""):find("^[^/]+/") ~= nil
end

--- Commands are cached, because making one searches the file system.
---@type table<string, string[]>
local commands = {}

--- Returns the command that starts an interpreter with this process's luaperf and search paths, and
--- calls a function of one of luaperf's modules. The caller must not change the list.
---@param module string
---@param call? string The call, as Lua code. The default is "main()".
---@return string[]
function M.command(module, call)
  call = call or "main()"
  local key = module .. call .. package.path .. package.cpath
  if not commands[key] then
    commands[key] = { find_interpreter(), "-e", boot_code(module, call) }
  end
  return commands[key]
end

return M
