--- Checks a commit out into a new directory with the real contents of every file, or raises with the cause.
--- The files are those that `git worktree add` would write, and the user's repository is only read.
---
--- Git LFS keeps large files outside the repository. A pointer is the short text that git stores in place of
--- such a file, and the smudge filter replaces it with the real contents during a checkout.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local git = require "luaperf.versions.git"
local mirrors = require "luaperf.versions.mirror"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"

local M = {}

local LFS_POINTER_START = "version https://git-lfs.github.com/spec/"
local LFS_POINTER_MAX_BYTES = 1024

--- Returns a file that is an LFS pointer in place of its contents, or nil if there is none.
--- The files that the user left out on purpose, with lfs.fetchexclude, do not count.
---@param top string The top directory of a repository.
---@return string? file Relative to the top.
function M.find_lfs_pointer(top)
  local repository = git.repository(top)
  local pathspecs = { ":(attr:filter=lfs)" }
  for pattern in (git.run_in(repository, "config", "--get", "lfs.fetchexclude") or ""):gmatch("[^,]+") do
    table.insert(pathspecs, ":(exclude)" .. pattern:match("^%s*/?(.-)%s*$"))
  end
  local listing = git.run_in(repository, "ls-files", "-z", "--", table.unpack(pathspecs))
  for file in (listing or ""):gmatch("[^\0]+") do
    local contents = fs.read(top .. "/" .. file, LFS_POINTER_MAX_BYTES)
    if contents and contents:sub(1, #LFS_POINTER_START) == LFS_POINTER_START then
      return file
    end
  end
  return nil
end

--- Writes the files of a mirror's HEAD.
---@param mirror luaperf.Repository
---@param commit string That HEAD.
---@return string? problem Why some file lacks its real contents.
local function write_files(mirror, commit)
  -- `git worktree add` runs this command too.
  local written, message = git.run_in(mirror, "reset", "--hard", "--quiet", "--no-recurse-submodules")
  if not written then
    return "git says:\n" .. message
  end
  local pointer = M.find_lfs_pointer(mirror.directory)
  if not pointer then
    return nil
  elseif not programs.find("git-lfs") then
    return ("%s is kept in Git LFS, and git-lfs is not installed"):format(pointer)
  end
  return ("%s is kept in Git LFS, and its contents were not downloaded; try: git lfs fetch origin %s"):format(
    pointer,
    commit
  )
end

---@class luaperf.Submodule
---@field name string
---@field path string Relative to the repository that has it.
---@field commit string

--- Returns the submodules of a checkout, except those whose `update` setting is "none".
---@param source luaperf.Repository
---@param destination string
---@return luaperf.Submodule[]
local function wanted_submodules(source, destination)
  if not core.file_kind(destination .. "/.gitmodules") then
    return {}
  end
  local repository = git.repository(destination)
  local function declared(...)
    return git.run_in(repository, "config", "--file", ".gitmodules", ...)
  end
  local submodules = {}
  local listing = declared("--null", "--get-regexp", [[^submodule\..*\.path$]]) or ""
  for name, path in listing:gmatch("submodule%.([^\n]*)%.path\n([^\0]*)") do
    local key = ("submodule.%s.update"):format(name)
    local update = git.run_in(source, "config", "--get", key) or declared("--get", key)
    -- 160000 is the file mode with which git lists a submodule.
    local commit = (git.run_in(repository, "ls-tree", "HEAD", "--", path) or ""):match("^160000 commit (%x+)")
    if commit and update ~= "none" then
      table.insert(submodules, { name = name, path = path, commit = commit })
    end
  end
  return submodules
end

--- Returns the user's own copy of a submodule, so that nothing is cloned. Returns nothing for one that
--- the user's tree has but never initialised: every version then does without it, as the working tree does.
---@param source luaperf.Repository
---@param submodule luaperf.Submodule
---@return luaperf.Repository? copy
---@return string? problem
local function find_copy(source, submodule)
  local directory = source.directory .. "/" .. submodule.path
  -- git keeps the repository of a submodule that was moved or removed since.
  local kept = mirrors.git_path(source, "modules/" .. submodule.name)
  local copy
  if core.file_kind(directory .. "/.git") then
    copy = git.repository(directory)
  elseif core.file_kind(kept .. "/HEAD") then
    copy = { directory = kept, flags = { "--git-dir=.", "--work-tree=." } }
  elseif core.file_kind(directory) == "directory" then
    return nil
  else
    local problem = "your repository has no copy of its submodule %s. Get it with `git submodule update "
      .. "--init --recursive` at a commit that has it, or leave it out with `git config %s none`"
    return nil, problem:format(submodule.path, subprocess.quoted("submodule." .. submodule.name .. ".update"))
  end
  if not git.run_in(copy, "cat-file", "-e", submodule.commit) then
    local problem =
      "your copy of its submodule %s lacks a commit. Fetch it with:\n  git -C %s fetch origin %s"
    return nil, problem:format(submodule.path, subprocess.quoted(copy.directory), submodule.commit)
  end
  return copy
end

--- Checks a commit out, and then each of its submodules in the same way. Returns the first problem, if any.
---@param source luaperf.Repository
---@param commit string
---@param destination string
---@return string? problem
local function check_out(source, commit, destination)
  local problem = write_files(mirrors.create(source, commit, destination), commit)
  if problem then
    return problem
  end
  for _, submodule in ipairs(wanted_submodules(source, destination)) do
    local copy
    copy, problem = find_copy(source, submodule)
    if copy then
      problem = check_out(copy, submodule.commit, destination .. "/" .. submodule.path)
    end
    if problem then
      return problem
    end
  end
  return nil
end

--- Checks a commit out, with its submodules. Raises if some file cannot be had.
---@param top string The top directory of the user's repository.
---@param commit string
---@param destination string An empty directory.
---@param label string The user's name for the commit, for the message.
function M.create(top, commit, destination, label)
  local problem = check_out(git.repository(top), commit, destination)
  if problem then
    errors.fail("cannot check out '%s': %s", label, problem)
  end
end

return M
