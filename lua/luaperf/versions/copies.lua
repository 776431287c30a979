--- Copies a tree in order to replace some of its files, so that the tree itself is never changed. It runs in the tool.
---
--- A copy has the tree's whole path below a temporary directory: /home/me/old becomes
--- /tmp/luaperf-x/home/me/old. Links to their neighbours fill the directories on the way, so a relative path
--- that leaves the tree leads to the same place as before.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.util.paths"
local subprocess = require "luaperf.util.subprocess"
local temporary = require "luaperf.util.temporary"

local M = {}

---@class luaperf.TreeCopy
---@field temporary luaperf.TemporaryDirectory
---@field root string The real path of the directory that was copied.
---@field is_closed boolean?
---@field is_rebuilt boolean? The build ran again in the copy.
---@field removed table<string, true> The files of the tree that were removed for that build.
local Copy = {}
Copy.__index = Copy

function Copy:close()
  self.is_closed = true
  self.temporary:close()
end

--- Returns where the copy has a file of the tree.
---@param path string
---@return string
function Copy:path_of(path)
  return self.temporary.path .. path
end

--- Returns the file of the tree that a real path in the copy stands for. Any other path stays as it is.
---@param path string
---@return string
function Copy:original_of(path)
  return paths.contains(self.temporary.path, path) and path:sub(#self.temporary.path + 1) or path
end

--- Copies files with their times, which a build goes by. Raises if that fails.
---@param ... string The files, and then where they go.
local function copy_files(...)
  local copied, message = subprocess.capture({ "cp", "-RPp", "--", ... })
  if not copied then
    errors.fail(
      "cannot copy a version, to give it the other's workload or to build it for another Lua: %s",
      message
    )
  end
end

--- Links each entry of a directory into the copy, unless the copy has it.
---@param directory string
function Copy:link_missing(directory)
  for _, name in ipairs(core.list_directory(directory) or {}) do
    local path = paths.join(directory, name)
    if not core.file_status(self:path_of(path)) then
      errors.must(core.make_link(path, self:path_of(path)))
    end
  end
end

--- Copies the files of the tree. Its repository, and a directory that holds the copy itself, are only linked.
function Copy:fill()
  local root = self.root
  errors.must(fs.make_directories(self:path_of(root)))
  local arguments = {}
  for _, name in ipairs(errors.must(core.list_directory(root))) do
    local path = paths.join(root, name)
    if name ~= ".git" and not paths.contains(path, self.temporary.path) then
      table.insert(arguments, path)
    end
  end
  if #arguments > 0 then
    table.insert(arguments, self:path_of(root))
    copy_files(table.unpack(arguments))
  end
  self:link_missing(root)
end

--- Links the neighbours of the tree, and those of each directory above it.
function Copy:link_surroundings()
  local directory = self.root
  while directory ~= "/" do
    directory = fs.directory_of(directory)
    self:link_missing(directory)
  end
end

--- Makes a directory of the copy a real one that can be written to. A link there would lead a write into
--- the user's own files.
---@param directory string As the tree has it.
function Copy:claim(directory)
  if directory ~= self.root then
    self:claim(fs.directory_of(directory))
  end
  local path = self:path_of(directory)
  local status = core.file_status(path)
  if status and status.kind ~= "directory" then
    errors.must(os.remove(path))
  end
  errors.must(core.make_directory(path))
  if errors.must(core.file_permissions(path)) & tonumber("200", 8) == 0 then
    errors.must(subprocess.capture({ "chmod", "u+w", path }))
  end
end

--- Replaces a file of the copy, or removes it. Raises if that fails.
---@param path string As the tree has it. It must lie below the root.
---@param replacement string? The file or link to put there.
function Copy:replace(path, replacement)
  assert(path ~= self.root and paths.contains(self.root, path))
  self:claim(fs.directory_of(path))
  local destination = self:path_of(path)
  core.remove_tree(destination)
  if core.file_status(destination) then
    -- It could not be removed, and this tells why.
    errors.must(os.remove(destination))
  end
  if replacement then
    copy_files(replacement, destination)
  end
end

--- Returns an empty copy. Close it to remove it.
---@param root string
---@return luaperf.TreeCopy
function M.new(root)
  return setmetatable({ temporary = temporary.directory(), root = root, removed = {} }, Copy)
end

return M
