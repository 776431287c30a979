--- Reads files, makes directories, and takes paths apart.
local core = require "luaperf.core"

local M = {}

local EFBIG = 27
local DEFAULT_LIMIT = 64 << 20

--- Reads a whole file.
---@param path string
---@param limit? integer A file with more bytes is refused. The default is 64 MiB.
---@return string? contents
---@return string? message
---@return integer? errno
function M.read(path, limit)
  limit = limit or DEFAULT_LIMIT
  local bytes, message, errno = core.read_file(path, limit)
  if errno == EFBIG then
    message = ("%s: larger than the limit of %d MiB"):format(path, limit >> 20)
  end
  if not bytes then
    return nil, message, errno
  end
  return bytes
end

--- Returns the first line of a file, or nil if it cannot be read. This suits /proc and /sys.
---@param path string
---@return string?
function M.line(path)
  local contents = M.read(path)
  return contents and contents:match("[^\n]*")
end

--- Returns the directory that a path is in. For a bare name, that is ".".
---@param path string
---@return string
function M.directory_of(path)
  local directory = path:match("^(.+)/[^/]*$")
  if directory then
    return directory
  end
  return path:find("^/") and "/" or "."
end

--- Returns a path that does not depend on the current directory. The file need not exist.
---@param path string
---@return string
function M.absolute(path)
  if path:find("^/") then
    return path
  end
  local current = core.real_path(".") or "."
  return current .. "/" .. path:gsub("^%./", "")
end

--- Makes a directory, and any missing directories above it.
---@param path string
---@return boolean?, string?, integer?
function M.make_directories(path)
  local parent = M.directory_of(path)
  if not core.file_kind(parent) then
    M.make_directories(parent)
  end
  return core.make_directory(path)
end

return M
