--- Compiles a user's Lua file, whichever encoding their editor saved it in. Both the agent and the tool use it.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"

local M = {}

local MAX_MIB = 64
local EFBIG = 27

--- The mode heap puts this before a script, to tell when the main chunk returns. It goes on the first line, so that no
--- line moves. A hook on returns would tell that too, but would slow every call.
M.CLOSE_AT_END = "local _ <close> = debug.getregistry()['luaperf.main_chunk']; "

--- Empties a first line that starts with "#", which the interpreter skips.
---@param text string
---@return string
function M.without_shebang(text)
  return (text:gsub("^#[^\n]*", ""))
end

--- Compiles a file.
---@param path string
---@param label? string The name that messages use for the file.
---@return function? chunk
---@return string source The file's text, or the message if there is no chunk.
function M.load(path, label)
  local bytes, refusal, errno = core.read_file(path, MAX_MIB * 1024 * 1024)
  if errno == EFBIG then
    return nil, ("%s: larger than the limit of %d MiB"):format(path, MAX_MIB)
  elseif not bytes then
    return nil, tostring(refusal)
  end
  local source, problem = core.file_text(bytes)
  if not source then
    return nil, ("%s: %s"):format(label or path, problem)
  end
  local chunk, message = dialect.load(M.without_shebang(source), "@" .. (label or path), "t")
  return chunk, message or source
end

return M
