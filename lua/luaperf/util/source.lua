--- Loads a user's Lua file, however their editor saved it.
local M = {}

---@param path string
---@param label? string The name that messages use for the file.
---@return function? chunk
---@return string source Or the message.
function M.load(path, label)
  local bytes, problem = require("luaperf.util.system").read(path)
  if not bytes then
    return nil, tostring(problem)
  end
  local source = require("luaperf.util.text").from_file(bytes)
  local chunk, message = load(source:gsub("^#[^\n]*", ""), "@" .. (label or path), "t")
  return chunk, message or source
end

return M
