--- Temporary directories.
local core = require "luaperf.core"
local subprocess = require "luaperf.util.subprocess"

local M = {}

---@class luaperf.Scratch
---@field path string
---@field close fun()

--- A private temporary directory, which goes when it is closed.
---@return luaperf.Scratch
function M.directory()
  local made, message = subprocess.capture({ "mktemp", "-d", "-t", "luaperf-XXXXXX" })
  local directory = { path = core.real_path(made or error(message, 0)) }
  function directory.close()
    -- A build may leave directories read-only. In a group of its own, a second Ctrl-C cannot stop this.
    local argv = { "sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', directory.path }
    local process <close> = core.spawn(argv, { stdin = false, own_group = true })
    repeat
    until not process or process:wait()
  end
  return setmetatable(directory, { __close = directory.close })
end

return M
