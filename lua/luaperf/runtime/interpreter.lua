--- Builds the commands that start a runtime with this process's agent in it, and with that runtime's search paths.
local boot = require "luaperf.agent.boot"
local core = require "luaperf.core"
local kinds = require "luaperf.runtime.kinds"
local lua_version = require "luaperf.util.lua_version"
local programs = require "luaperf.agent.programs"
local tables = require "luaperf.util.tables"

local M = {}

--- Returns the interpreter of the default runtime. That is this program if it is a plain interpreter, because a
--- host that embeds Lua does not take an interpreter's arguments.
---@return string
function M.default_program()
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

--- Returns whether a runtime's program is a relative path, so that each version of a project runs its own. Only
--- LUAPERF_LUA can name such a one.
---@param runtime luaperf.Runtime
---@return boolean
function M.depends_on_directory(runtime)
  return runtime.program:find("^[^/]+/") ~= nil
end

--- Returns whether a runtime is an interpreter of the tool's own version. It then has the tool's search paths too.
---@param runtime luaperf.Runtime
---@return boolean
local function is_like_tool(runtime)
  return runtime.version == lua_version.NUMBER and runtime.kind == "plain"
end

--- Returns the path that a runtime has in place of one that is for a version of Lua, such as
--- ~/.luarocks/share/lua/5.4. Returns nil if the path names no version.
---@param path string
---@param runtime luaperf.Runtime
---@return string?
function M.counterpart(path, runtime)
  local replaced, count = path:gsub("/5%.[1-5]%f[/\0]", "/" .. runtime.version)
  return count > 0 and replaced or nil
end

--- Returns the value that LUA_PATH or LUA_CPATH gets for a runtime of another version, or false for none. The tool's
--- value may lead to modules that only its own Lua can load.
---@param name string
---@param runtime luaperf.Runtime
---@return string|false
local function path_variable(name, runtime)
  local own = os.getenv(name .. "_" .. runtime.version:gsub("%.", "_"))
  if own then
    return own
  end
  local templates = {}
  for template in (os.getenv(name) or ""):gmatch("[^;]+") do
    templates[#templates + 1] = M.counterpart(template, runtime)
  end
  -- Two semicolons stand for the runtime's default path.
  return #templates > 0 and table.concat(tables.distinct(templates), ";") .. ";;"
end

--- Returns the directory under which `require` finds a module, or nil if it does not.
---@param module string
---@param templates string Either package.path or package.cpath.
---@return string?
local function root_of(module, templates)
  local file = package.searchpath(module, templates)
  local root = file and (file:match("^(.*)/" .. module:match("^%w+") .. "[/.]") or ".")
  return root and core.real_path(root)
end

--- Returns the directories of luaperf's own modules.
---@return string lua_root
---@return string c_root
local function own_roots()
  local paths = debug.getregistry()[boot.OWN_PATHS] or package
  return root_of("luaperf.agent.boot", paths.path) or ".", root_of("luaperf.agent.core", paths.cpath) or "."
end

--- Returns the path of one of luaperf's files in Lua.
---@param name string Such as "agent/boot.lua".
---@return string
function M.own_file(name)
  return own_roots() .. "/luaperf/" .. name
end

--- Returns the value of LUAPERF_TOOL, with which another Lua finds the tool. It has the tool's interpreter, the directory of
--- luaperf's modules in Lua, that of those in C, and those of the libraries that it needs.
---@return string
function M.tool_location()
  local libraries = tables.join(
    { root_of("cjson", package.cpath) },
    { root_of("argparse", package.path) },
    { root_of("socket", package.path) },
    { root_of("socket.core", package.cpath) }
  )
  return table.concat(tables.join({ M.default_program(), own_roots() }, libraries), ";")
end

--- Returns the value of a LUA_PATH with which any Lua can require luaperf.
---@param earlier string|false|nil The value so far.
---@return string
function M.path_with_luaperf(earlier)
  local template = own_roots() .. "/luaperf/entry/?.lua;"
  -- Two semicolons stand for the default path.
  earlier = earlier or ";"
  return earlier:sub(1, #template) == template and earlier or template .. earlier
end

--- Returns the environment of a runtime's process, as core.spawn takes it.
---@param runtime luaperf.Runtime
---@param variables table<string, string|false>? Those of its kind. False removes one.
---@return string[]? environment Nil if it is this process's.
function M.environment(runtime, variables)
  if is_like_tool(runtime) then
    return nil
  end
  local path = path_variable("LUA_PATH", runtime)
  local changes = tables.merge(variables or {}, {
    -- A host may make more Lua states, as LÖVE does for its threads.
    LUA_PATH = runtime.kind ~= "plain" and M.path_with_luaperf(path) or path,
    LUA_CPATH = path_variable("LUA_CPATH", runtime),
    LUA_INIT = false,
    LUAPERF_TOOL = M.tool_location(),
  })
  local environment = tables.filter(core.environment(), function(assignment)
    return changes[assignment:match("^[^=]*")] == nil
  end)
  for name, value in pairs(changes) do
    environment[#environment + 1] = value and name .. "=" .. value or nil
  end
  return environment
end

--- Returns a statement that sets the search paths to lead to this process's luaperf alone, as it is built for a runtime.
---@param runtime luaperf.Runtime
---@return string
local function set_own_paths(runtime)
  local lua_root, c_root = own_roots()
  if runtime.version ~= lua_version.NUMBER then
    c_root = c_root .. "/luaperf/abi/" .. runtime.version
  end
  local luaperf_path = lua_root .. "/?.lua;" .. lua_root .. "/?/init.lua"
  return ("package.path, package.cpath = %q, %q"):format(luaperf_path, c_root .. "/?.so")
end

--- Returns the Lua code that gives a runtime luaperf, and calls a function of one of its modules.
---@param runtime luaperf.Runtime
---@param module string
---@param call string As Lua code.
---@return string
function M.boot_code(runtime, module, call)
  local paths = is_like_tool(runtime) and ("%q, %q"):format(package.path, package.cpath)
    or "package.path, package.cpath"
  local statements = {
    "local path, cpath = " .. paths,
    set_own_paths(runtime),
    ("require(%q).adopt(path, cpath)"):format("luaperf.agent.boot"),
    ("require(%q).%s"):format(module, call),
  }
  return table.concat(statements, "; ")
end

--- The code is cached, because making it searches the file system.
---@type table<string, string>
local codes = {}

--- Returns how a worker of a runtime is started.
---@param runtime luaperf.Runtime
---@param scratch string? The worker's own directory, if the runtime is a host.
---@return luaperf.Launch
function M.worker_launch(runtime, scratch)
  local key = runtime.kind .. runtime.version .. package.path .. package.cpath
  local kind = kinds.get(runtime.kind)
  local needs = kind.is_host and ("{ before_order = function() %s end }"):format(kind.before_order or "")
    or ""
  codes[key] = codes[key] or M.boot_code(runtime, "luaperf.agent.greeting", ("main(%s)"):format(needs))
  return kind.launch(runtime.program, codes[key], scratch)
end

--- Returns the interpreter for a script. If it is this one, it has the name under which this one was started,
--- because the script sees that name.
---@param runtime luaperf.Runtime
---@return string
function M.script_interpreter(runtime)
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  local name = arg[first]
  local path = name:find("/") and name or programs.find(name)
  return path and core.real_path(path) == runtime.program and name or runtime.program
end

--- Returns the Lua code that runs before a script. The agent sets itself up and hides, and the script then has the
--- runtime's own search paths.
---@param runtime luaperf.Runtime
---@param descriptor integer That of the arena.
---@param module string A module that is loaded ahead, so that loading it is not recorded as the script's work.
---@return string
function M.script_code(runtime, descriptor, module)
  local statements = {
    "local path, cpath = package.path, package.cpath",
    set_own_paths(runtime),
    ("require(%q).adopt(package.path, package.cpath)"):format("luaperf.agent.boot"),
    ("require(%q)"):format(module),
    ("local watch = require(%q).prepare(%d, %d)"):format("luaperf.agent.script", descriptor, core.pid()),
    ("require(%q).hide(path, cpath, %q)"):format("luaperf.agent.boot", package.cpath),
    "return watch()",
  }
  return table.concat(statements, "; ")
end

return M
