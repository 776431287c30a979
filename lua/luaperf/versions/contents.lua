--- Tells what a file holds: the digest of its bytes, and whether they are code. It runs in the tool.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

--- The extensions of Lua and the languages that are compiled to it, and of those that are compiled to machine code.
M.LUA_SOURCES = tables.set({ "lua", "tl", "fnl", "moon" })
M.NATIVE_SOURCES = tables.set({ "c", "cc", "cpp", "cxx", "go", "rs", "zig" })

local OTHER_CODE = tables.set({ "luac", "h", "hpp", "sh", "py", "pl", "rb", "js", "mjs" })

--- A file is read in pieces of this size. Every stored digest depends on it.
local PIECE_BYTES = 1 << 20

--- The digest of each file that was read, by its stamp.
---@type table<string, string>
local digests = {}

--- Returns the part of a file's name after its last dot, or "" if it has none.
---@param path string
---@return string
function M.extension(path)
  return path:match("^.*%.(%w+)$") or ""
end

--- Returns a text that changes whenever a file is edited or replaced, even if the edit is undone.
---@param path string
---@return string? stamp Nil if there is no such file.
function M.stamp(path)
  local status = core.file_status(path)
  return status and ("%s %d %d"):format(status.identity, status.size, status.changed_ns)
end

---@param path string
---@return string?
local function read_digest(path)
  local file <close> = core.file_kind(path) == "file" and io.open(path, "rb") or nil
  if not file then
    return nil
  end
  local pieces = {}
  for piece in file:lines(PIECE_BYTES) do
    table.insert(pieces, core.digest(piece))
  end
  return core.digest(table.concat(pieces))
end

--- Returns the digest of a file's bytes, or nil if it cannot be read. It follows links.
---@param path string
---@return string?
function M.digest(path)
  local stamp = M.stamp(core.real_path(path) or path)
  if stamp and not digests[stamp] then
    digests[stamp] = read_digest(path)
  end
  return digests[stamp]
end

--- Returns the first bytes of a regular file, which tell its format.
---@param path string
---@return string
local function magic_of(path)
  local file <close> = core.file_kind(path) == "file" and io.open(path, "rb") or nil
  return file and file:read(8) or ""
end

--- Returns whether a file is machine code: a program, a library, an object file or an archive of those.
---@param path string
---@return boolean
function M.is_native(path)
  local magic = magic_of(path)
  return magic:find("^\127ELF") ~= nil or magic == "!<arch>\n"
end

--- Returns whether a file is a program, a script, or the source of one. Any other file is data.
---@param path string
---@return boolean
function M.is_code(path)
  local extension = M.extension(path)
  if OTHER_CODE[extension] or M.LUA_SOURCES[extension] or M.NATIVE_SOURCES[extension] then
    return true
  elseif extension == "" and core.is_executable(path) then
    return true
  end
  local magic = magic_of(path)
  return magic:find("^#!") ~= nil or magic:find("^\27Lua") ~= nil or M.is_native(path)
end

return M
