--- The words of the warnings about a comparison as a whole.

---@type luaperf.Wordings
local M = {}

function M.interrupted_file(values)
  return values.file .. " was interrupted, and may lack cases"
end

function M.changes_not_bisected()
  return "the working tree has uncommitted changes, and only commits were measured"
end

function M.workloads_differ(values)
  local words =
    "the spec, a helper or a data file differs between the two runs, so a change may not be the code's"
  return words
    .. (values.forced and "" or "; such cases get no verdict. Use `luaperf compare`, or add --force")
end

function M.lua_releases_differ(values)
  local words = "base ran on Lua %s and head on Lua %s, so a change may be due to that"
  return words:format(values.base, values.head)
end

return M
