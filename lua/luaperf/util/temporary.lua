--- Makes temporary directories, and removes them.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"

local M = {}

--- A temporary directory. It works as a `<close>` variable.
---@class luaperf.TemporaryDirectory
---@field path string
---@field close fun() Removes the directory and all that is in it.

--- The id of the process that made each directory, by its path. A fork of the tool must leave its parent's alone.
---@type table<string, integer>
local makers = {}

---@param path string
local function remove(path)
  if makers[path] == core.pid() then
    makers[path] = nil
    core.remove_tree(path)
  end
end

--- Removes every directory that this process has made and not closed.
function M.remove_all()
  for path in pairs(makers) do
    remove(path)
  end
end

--- Makes a directory that only this user can read. Raises if that fails.
---@return luaperf.TemporaryDirectory
function M.directory()
  local parent = (os.getenv("TMPDIR") or ""):match(".+") or "/tmp"
  local made, message = core.make_temporary_directory(parent .. "/luaperf-XXXXXX")
  if not made then
    errors.fail("cannot make a temporary directory: %s; TMPDIR may name another place", message)
  end
  local directory = {
    path = core.real_path(made --[[@as string]]),
  }
  makers[directory.path] = core.pid()
  function directory.close()
    remove(directory.path)
  end
  return setmetatable(directory, { __close = directory.close })
end

return M
