--- Loads a user's Lua file, however their editor saved it. Every worker does, so it needs little else.
local M = {}

---@param path string
---@param label? string The name that messages use for the file.
---@return function? chunk
---@return string source Or the message.
function M.load(path, label)
  local source = require("luaperf.core").read_file(path, 1 << 26)
  if not source then
    return nil, tostring(select(2, require("luaperf.util.fs").read(path)))
  elseif source:find("^[\xef-\xff]") then
    source = require("luaperf.util.text").from_file(source)
  end
  local chunk, message = load(source:gsub("^#[^\n]*", ""), "@" .. (label or path), "t")
  return chunk, message or source
end

return M
