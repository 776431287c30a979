--- Lists the kinds of runtime. Each is the file of its name in this folder.
local core = require "luaperf.core"
local programs = require "luaperf.agent.programs"
local tables = require "luaperf.util.tables"

local M = {}

--- How a runtime is started.
---@class luaperf.Launch
---@field argv string[]
---@field files table<string, string>? By name, the texts of files to write into the scratch directory first.
---@field variables table<string, string|false>? These are set in its environment. False removes one.
---@field directory string? The names of its chunks may start from here.

---@class luaperf.RuntimeKind
---@field programs string[] The usual names of its programs.
---@field is_host boolean? It embeds Lua. Each of its workers is a fresh process, and has a scratch directory of its own.
---@field recognize fun(answer: string): { name: string, release: string, version: string }? It is given what a program
--- prints for --version or -v, as one line.
---@field launch fun(program: string, code: string, scratch: string?): luaperf.Launch The code serves as a worker, and
--- then ends the process.
--- It starts a host as its user would, with some arguments. The code runs first, and returns. It raises if it cannot.
---@field launch_own (fun(program: string, code: string, scratch: string, arguments: string[]): luaperf.Launch)?
---@field is_script (fun(path: string): boolean)? Tells a script from an argument for `launch_own`.
---@field before_order string? Lua code that a worker runs before each order.

--- Tarantool and others mention the Lua that they embed, so the interpreters come last.
M.NAMES = { "nvim", "nginx", "love", "tarantool", "plain" }

---@param name string
---@return luaperf.RuntimeKind
function M.get(name)
  return (require("luaperf.runtime." .. name))
end

--- Writes the files of a launch.
---@param launch luaperf.Launch
---@param scratch string?
---@return boolean? written
---@return string? message
function M.write_files(launch, scratch)
  for name, text in pairs(launch.files or {}) do
    local is_written, message = core.replace_file(scratch .. "/" .. name, text)
    if not is_written then
      return nil, message
    end
  end
  return true
end

--- Returns the usual names of the programs of every kind, with the interpreters first.
---@return string[]
function M.usual_programs()
  local names = {}
  for i = #M.NAMES, 1, -1 do
    tables.append(names, M.get(M.NAMES[i]).programs)
  end
  return names
end

--- Returns the path of a program on PATH. Debian has servers in /usr/sbin, which only root has there.
---@param name string
---@return string?
function M.find_program(name)
  local of_servers = "/usr/sbin/" .. name
  return programs.find(name) or (name == "nginx" and core.is_executable(of_servers) and of_servers) or nil
end

return M
