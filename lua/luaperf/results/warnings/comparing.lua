--- The words of the warnings about a comparison as a whole.

---@type luaperf.Wordings
local M = {}

function M.interrupted_file(values)
  return values.file .. " was interrupted, and may lack cases"
end

function M.changes_not_bisected()
  return "the working tree has uncommitted changes, and only commits were measured"
end

function M.lua_releases_differ(values)
  local words = "base ran on Lua %s and head on Lua %s, so a change may be due to that"
  return words:format(values.base, values.head)
end

return M
