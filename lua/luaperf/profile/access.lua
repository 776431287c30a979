--- Finds the class of a source file, which decides how much of its text an output may hold. It runs in the tool.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.util.paths"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

--- A public file is tracked by git in the measured project, or is an installed module that everyone may read.
--- A private file is one that other users may not read. Any other file is unshared.
---@alias luaperf.SourceClass "public"|"unshared"|"private"

M.CLASSES = { "public", "unshared", "private" }

local OTHERS_MAY_READ = 4
local OTHERS_MAY_ENTER = 1

--- Inside a git hook, these variables would name another repository than the one that git is run in.
-- stylua: ignore
local LIST_FILES = {
  "env", "-u", "GIT_DIR", "-u", "GIT_WORK_TREE", "-u", "GIT_INDEX_FILE", "-u", "GIT_COMMON_DIR",
  "git", "--no-optional-locks", "ls-files", "-z", "-v",
}

--- A file with a filter is left out, because the repository may hold only its cipher, as with git-crypt.
local UNFILTERED = ":(attr:!filter)"

--- git tags an ordinary tracked file with this. It gives another tag to one whose edits it was told to ignore,
--- which is how people keep a password in a tracked file.
local ORDINARY_TAG = "H"

---@class luaperf.SourceAccess
---@field private tops table<string, true> The top directories of the project's repositories.
---@field private around table<string, true> The project's directories, and all above them.
---@field private listings table<string, table<string, string>>
---@field private is_listed boolean? Whether git is asked no more.
local Access = {}
Access.__index = Access

--- Returns the directories that a path is in, the nearest first.
---@param path string A real path.
---@return string[]
local function directories_above(path)
  local directories = {}
  while path ~= "/" do
    path = fs.directory_of(path)
    table.insert(directories, path)
  end
  return directories
end

--- Returns the top directory of the nearest repository that a path is in.
---@param path string A real path.
---@return string?
local function top_above(path)
  for _, directory in ipairs(directories_above(path)) do
    if core.file_kind(directory .. "/.git") then
      return directory
    end
  end
  return nil
end

---@param directories string[] The measured project is the repository of each, or else the directory itself.
---@return luaperf.SourceAccess
function M.new(directories)
  local access = { tops = {}, around = {}, listings = {} }
  for _, directory in ipairs(directories) do
    local real = core.real_path(directory)
    if real then
      local top = top_above(real .. "/.")
      if top then
        access.tops[top] = true
      end
      access.around = tables.merge(access.around, tables.set(directories_above((top or real) .. "/.")))
    end
  end
  return setmetatable(access, Access)
end

--- Returns git's tag for each file that it lists, by the file's real path. It lists none if it fails.
---@private
---@param top string
---@param selection "--cached"|"--modified"
---@return table<string, string>
function Access:listing(top, selection)
  local key = selection .. top
  if self.is_listed then
    return self.listings[key] or {}
  elseif not self.listings[key] then
    -- It raises if the process has no descriptor left, or was interrupted. Neither may lose the profile.
    local ran, output =
      pcall(subprocess.capture, tables.join(LIST_FILES, { selection, "--", UNFILTERED }), top)
    local tags = {}
    for tag, path in (ran and output or ""):gmatch("(%a) ([^\0]+)") do
      tags[top:gsub("/$", "") .. "/" .. path] = tag
    end
    self.listings[key] = tags
  end
  return self.listings[key]
end

--- Asks git now which files the project tracks, and starts no process afterwards. The files of a submodule then count
--- as untracked, and one that others may not read as edited.
---@return luaperf.SourceAccess self
function Access:listed_now()
  for top in pairs(self.tops) do
    self:listing(top, "--cached")
  end
  self.is_listed = true
  return self
end

--- A repository inside the project counts only if the project tracks it, as a submodule.
---@private
---@param path string A real path.
---@return boolean
function Access:is_tracked(path)
  local top = top_above(path)
  if not top or not (self.tops[top] or self:is_tracked(top)) then
    return false
  end
  return self:listing(top, "--cached")[path] == ORDINARY_TAG
end

--- A directory that holds the whole project is not looked at. A home directory or a temporary one is often
--- closed to others, and that says nothing about one file in it.
---@private
---@param path string A real path.
---@return boolean
function Access:others_may_read(path)
  if (core.file_permissions(path) or 0) & OTHERS_MAY_READ == 0 then
    return false
  end
  for _, directory in ipairs(directories_above(path)) do
    if not self.around[directory] and (core.file_permissions(directory) or 0) & OTHERS_MAY_ENTER == 0 then
      return false
    end
  end
  return true
end

--- Returns the class of a file, or nil if there is no such file. A link has the class of what it leads to.
---@param path string
---@return luaperf.SourceClass?
function Access:class_of(path)
  local real = core.real_path(path)
  if not real or core.file_kind(real) ~= "file" then
    return nil
  elseif self:others_may_read(real) then
    return (paths.below_installed(fs.directory_of(real)) or self:is_tracked(real)) and "public" or "unshared"
  end
  -- git keeps no permissions, so every clone shows what it tracks. That does not hold for an edit.
  if
    not self.is_listed
    and self:is_tracked(real)
    and not self:listing(assert(top_above(real)), "--modified")[real]
  then
    return "public"
  end
  return "private"
end

--- Returns the class of a file under another root directory, as in a container. Nothing shows that such a file is public.
---@param root string Where that directory is for this process.
---@param real string The file's real path under it.
---@return luaperf.SourceClass
function M.class_under_root(root, real)
  local is_open = (core.file_permissions(root .. real) or 0) & OTHERS_MAY_READ ~= 0
  for _, directory in ipairs(directories_above(real)) do
    if directory ~= "/" and (core.file_permissions(root .. directory) or 0) & OTHERS_MAY_ENTER == 0 then
      is_open = false
    end
  end
  return is_open and "unshared" or "private"
end

--- Returns the project's tracked files whose paths end with a relative one.
---@param ending string
---@return string[]
function Access:tracked_ending_with(ending)
  local found = {}
  for top in pairs(self.tops) do
    for path in pairs(self:listing(top, "--cached")) do
      if path:sub(-#ending - 1) == "/" .. ending then
        table.insert(found, path)
      end
    end
  end
  return found
end

return M
