--- A tree is the files of one version to measure: a directory as it is, or a temporary checkout of a
--- git revision. The user's working tree, index and repository are only read.
local checkout = require "luaperf.bench.versions.checkout"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local git = require "luaperf.bench.versions.git"
local paths = require "luaperf.bench.versions.paths"
local subprocess = require "luaperf.util.subprocess"
local temporary = require "luaperf.util.temporary"

local M = {}

---@class luaperf.Tree
---@field label string As the user named it.
---@field is_revision boolean It has no directory and no top until it is checked out.
---@field directory string The real path of the directory in which its processes run.
---@field top string? The real path of the top of its repository, if it is in one.
---@field commit string?
---@field dirty boolean? Tracked files differ from the commit.
---@field temporary luaperf.TemporaryDirectory? Holds the checkout.
local Tree = {}
Tree.__index = Tree

--- Removes the checkout, if there is one.
function Tree:close()
  if self.temporary then
    self.temporary:close()
    self.temporary = nil
  end
end
Tree.__close = Tree.close

--- Returns the tree of a directory as it is, with the state of its repository if it is in one.
---@param path string
---@param label string
---@return luaperf.Tree
local function of_directory(path, label)
  local directory = errors.must(core.real_path(path))
  local state = git.state(directory)
  return setmetatable({
    label = label,
    is_revision = false,
    directory = directory,
    top = state.top,
    commit = state.commit,
    dirty = state.dirty,
  }, Tree)
end

--- Returns the current directory as it is.
---@return luaperf.Tree
function M.current()
  return of_directory(".", "working tree")
end

--- Returns a revision, and raises if there is none. "A...B" is the last commit that A and B share.
--- Keep the result in a `<close>` variable, and then call check_out.
---@param name string
---@param role string The option that gave the name, for messages.
---@param head? string The revision that an empty side of "..." stands for; by default, HEAD.
---@return luaperf.Tree
function M.revision(name, role, head)
  local first, second = name:match("^(.-)%.%.%.(.*)$")
  local commit
  if first and not git.resolve(name) then
    head = head or "HEAD"
    commit = git.merge_base(first ~= "" and first or head, second ~= "" and second or head, role)
  else
    commit = git.commit_of(name, role)
  end
  return setmetatable({ label = name, is_revision = true, commit = commit }, Tree)
end

--- Returns the tree of the directory or the revision with this name. Raises unless the name is exactly one of
--- the two.
---@param name string
---@param role string The option that gave the name, for messages.
---@param head? string As for M.revision.
---@return luaperf.Tree
function M.named(name, role, head)
  local is_directory = core.file_kind(name) == "directory"
  local is_revision = git.resolve(name) ~= nil
  if is_directory and is_revision then
    errors.fail("%s: '%s' is both a directory and a revision; write ./%s or %s~0", role, name, name, name)
  elseif is_directory then
    return of_directory(name, name)
  elseif not subprocess.find_program("git") then
    errors.fail("%s: '%s' is not a directory, and a revision needs git, which is not installed", role, name)
  elseif not is_revision and not name:find("...", 1, true) then
    local message = "%s: '%s' is neither a directory nor a revision of a git repository here%s"
    errors.fail(message, role, name, git.why_unknown(name))
  end
  return M.revision(name, role, head)
end

--- Checks a revision out, and does nothing for a directory. The revision's processes run in the same
--- subdirectory of the repository as the user does.
function Tree:check_out()
  if self.directory then
    return
  end
  local top = errors.must(git.run("rev-parse", "--show-toplevel"))
  local prefix = errors.must(git.run("rev-parse", "--show-prefix"))
  -- An earlier attempt may have been interrupted.
  self:close()
  self.temporary = temporary.directory()
  self.top = self.temporary.path
  checkout.create(top, self.commit, self.top, self.label)
  self.directory = paths.resolve(prefix, self.top)
  if not core.file_kind(self.directory) then
    -- The user may be in a directory of specs that is newer than the revision.
    errors.must(fs.make_directories(self.directory))
  end
end

--- Raises if a directory has an LFS pointer in place of a file. A checkout has the real contents, so
--- the two would not be measured on the same data.
function Tree:check_lfs_contents()
  if self.is_revision or not self.top then
    return
  end
  local pointer = checkout.find_lfs_pointer(self.top)
  if pointer then
    local message = "%s: %s is only a Git LFS pointer; get its contents with `git lfs pull`, "
      .. "or name it in git's lfs.fetchexclude if no benchmark reads it"
    errors.fail(message, self.label, pointer)
  end
end

--- Runs the command that builds the tree. What it prints goes to standard error, which is descriptor 2.
---@param command string A line for the shell.
---@return boolean? built
---@return string? message
function Tree:build(command)
  local options = { stdin = false, stdout = 2, own_group = true, directory = self.directory }
  local process <close> = errors.must(core.spawn({ "sh", "-c", command }, options))
  local how, code = subprocess.wait(process)
  if how ~= "exit" or code ~= 0 then
    return nil, ("the build of %s %s"):format(self.label, subprocess.ending(how, code))
  end
  return true
end

--- Returns whether two trees are known to have the same files. Both must be checked out.
---@param other luaperf.Tree
---@return boolean
function Tree:is_same_as(other)
  if self.directory == other.directory then
    return true
  elseif not (self.top and other.top) or self.dirty or other.dirty then
    return false
  end
  -- Two directories of one repository have the same commit, and different files.
  local same_place = paths.relative(self.top, self.directory) == paths.relative(other.top, other.directory)
  return same_place and self.commit == other.commit
end

return M
