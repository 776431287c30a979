--- Loads a user's Lua file, whichever encoding their editor saved it in.
--- Every worker loads this module, so other modules are required only when they are needed.
local M = {}

local MAX_BYTES = 1 << 26

--- Compiles a file. A first line that starts with "#" is skipped, as the interpreter skips it.
---@param path string
---@param label? string The name that messages use for the file.
---@return function? chunk
---@return string source The file's text, or the message if there is no chunk.
function M.load(path, label)
  local source = require("luaperf.core").read_file(path, MAX_BYTES)
  if not source then
    -- fs.read has the better message.
    local _, message = require("luaperf.util.fs").read(path)
    return nil, tostring(message)
  end
  local may_have_byte_order_mark = source:find("^[\xef-\xff]")
  if may_have_byte_order_mark then
    source = require("luaperf.util.encoding").to_utf8(source)
  end
  local code = source:gsub("^#[^\n]*", "")
  local chunk, message = load(code, "@" .. (label or path), "t")
  return chunk, message or source
end

return M
