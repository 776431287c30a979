--- Starting another Lua interpreter that has this process's luaperf.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local subprocess = require "luaperf.util.subprocess"

local M = {}

--- This program, if it is a plain interpreter; a host that embeds Lua cannot stand in for one.
---@return string?
local function interpreter()
  local own = core.real_path("/proc/self/exe")
  return os.getenv("LUAPERF_LUA")
    or own and own:find("/lua[%d.-]*$") and own
    or subprocess.find_program("lua5.4")
    or subprocess.find_program("lua54")
    or subprocess.find_program("lua")
end

--- The directory in which `require` finds one of luaperf's own modules.
---@param name string
---@param templates string
---@return string
local function root_of(name, templates)
  local found = package.searchpath(name, templates)
  return fs.absolute(found and found:match("^(.*)/luaperf/") or ".")
end

local commands = {}

--- The command that starts an interpreter with this process's luaperf and search paths, and calls `main` of one of
--- its modules.
---@param module string
---@param call? string Another call than `main()`, as Lua code.
---@return string[]
function M.command(module, call)
  local key = module .. (call or "") .. package.path .. package.cpath
  if not commands[key] then
    local lua, so = root_of(module, package.path), root_of("luaperf.core", package.cpath)
    local boot = ("package.path, package.cpath = %q, %q; require(%q).adopt(%q, %q); require(%q).%s"):format(
      lua .. "/?.lua;" .. lua .. "/?/init.lua",
      so .. "/?.so",
      "luaperf.util.boot",
      package.path,
      package.cpath,
      module,
      call or "main()"
    )
    commands[key] = { interpreter() or "lua5.4", "-e", boot }
  end
  return commands[key]
end

return M
