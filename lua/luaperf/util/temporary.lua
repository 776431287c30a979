--- Makes temporary directories, and removes them.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"

local M = {}

--- A temporary directory. It works as a `<close>` variable.
---@class luaperf.TemporaryDirectory
---@field path string
---@field close fun() Removes the directory and all that is in it.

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
  function directory.close()
    core.remove_tree(directory.path)
  end
  return setmetatable(directory, { __close = directory.close })
end

return M
