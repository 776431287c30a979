--- Files, directories and paths.
local core = require "luaperf.core"

local M = {}

local EFBIG = 27

---@param path string
---@param limit? integer Refuse a file with more bytes; 64 MiB.
---@return string? contents
---@return string? message
---@return integer? errno
function M.read(path, limit)
  limit = limit or (1 << 26)
  local bytes, message, errno = core.read_file(path, limit)
  if errno == EFBIG then
    message = ("%s: larger than the limit of %d MiB"):format(path, limit >> 20)
  end
  if not bytes then
    return nil, message, errno
  end
  return bytes
end

--- The first line of a file, as in /proc and /sys.
---@param path string
---@return string?
function M.line(path)
  local contents = M.read(path)
  return contents and contents:match("[^\n]*")
end

---@param path string
---@return string
function M.directory_of(path)
  return path:match("^(.+)/[^/]*$") or path:match("^/") or "."
end

---@param path string
---@return string
function M.absolute(path)
  return path:find("^/") and path or (core.real_path(".") or ".") .. "/" .. path:gsub("^%./", "")
end

--- With those above it.
---@param path string
---@return boolean?, string?, integer?
function M.make_directories(path)
  if not core.file_kind(M.directory_of(path)) then
    M.make_directories(M.directory_of(path))
  end
  return core.make_directory(path)
end

return M
