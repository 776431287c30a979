--- What the `luaperf` command may do to its own process, and another program that loaded the library may not.
local lua_version = require "luaperf.util.lua_version"

local M = {}

--- The command passes this as the option `owns_process`, which no other value satisfies.
M.OWNS_PROCESS = function() end

--- The command sets this to true when it starts. It changes only the speed of reading.
M.may_tune_collector = false

--- True once a large file was read. The command then exits without freeing its heap, which would be slow.
M.large_heap = false

--- Tunes the collector for reading a large file. Most of that data stays alive, so generational
--- collection would only waste time on it. The collector of another program is left alone.
function M.expect_large_heap()
  if M.may_tune_collector then
    M.large_heap = true
    lua_version.collect_incrementally(250, 400)
  end
end

return M
