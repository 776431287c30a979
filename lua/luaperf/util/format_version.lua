--- The version of the files that luaperf stores. It is defined in csrc/base/format_version.h.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"

local M = {}

--- The version that this luaperf writes. It reads this one and all earlier ones.
M.CURRENT = core.FORMAT_VERSION

--- Raises if a file was written by a later luaperf, in a format that this one does not know.
---@param version number
function M.check(version)
  if version > M.CURRENT then
    local shown = check.show(math.tointeger(version) or version)
    errors.fail("its format is %s, and this luaperf reads up to %d; upgrade luaperf", shown, M.CURRENT)
  end
end

return M
