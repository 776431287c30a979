--- Knows whether this process is the `luaperf` command, or another program that loaded the library.
--- Only the command may change settings of its process.
local lua_version = require "luaperf.util.lua_version"

local M = {}

--- The command sets this to true when it starts.
M.own_process = false

--- True once a large file was read. The command then exits without freeing its heap, which would be slow.
M.large_heap = false

--- Tunes the collector for reading a large file. Most of that data stays alive, so generational
--- collection would only waste time on it. The collector of another program is left alone.
function M.expect_large_heap()
  if M.own_process then
    M.large_heap = true
    lua_version.collect_incrementally(250, 400)
  end
end

return M
