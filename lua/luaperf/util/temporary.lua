--- Makes temporary directories, and removes them.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local subprocess = require "luaperf.util.subprocess"

local M = {}

--- A temporary directory. It works as a `<close>` variable.
---@class luaperf.TemporaryDirectory
---@field path string
---@field close fun() Removes the directory and all that is in it.

---@param path string
local function remove_tree(path)
  -- A build may leave directories read-only.
  local argv = { "sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', path }
  -- In a process group of its own, the removal cannot be stopped by a second Ctrl-C.
  local process <close> = core.spawn(argv, { stdin = false, own_group = true })
  if not process then
    return
  end
  local ended
  while not ended do -- A signal cuts a wait short.
    ended = process:wait()
  end
end

--- Makes a directory that only this user can read. Raises if that fails.
---@return luaperf.TemporaryDirectory
function M.directory()
  local made = errors.must(subprocess.capture({ "mktemp", "-d", "-t", "luaperf-XXXXXX" }))
  local directory = { path = core.real_path(made) }
  function directory.close()
    remove_tree(directory.path)
  end
  return setmetatable(directory, { __close = directory.close })
end

return M
