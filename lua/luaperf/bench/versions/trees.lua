--- A version to measure: a directory, or a git revision in a temporary place.
--- The user's tree, index and repository are only read.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local git = require "luaperf.bench.versions.git"
local temporary = require "luaperf.util.temporary"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.Tree
---@field label string As the user named it.
---@field directory string Absolute; where its processes run.
---@field commit string?
---@field dirty boolean?
---@field temporary luaperf.Scratch?
local Tree = {}
Tree.__index = Tree

function Tree:close()
  if self.temporary then
    self.temporary:close()
    self.temporary = nil
  end
end
Tree.__close = Tree.close

--- Inside a git hook, these variables would point the new repository at the user's own index.
local OWN_GIT = "env -u GIT_DIR -u GIT_WORK_TREE -u GIT_INDEX_FILE -u GIT_COMMON_DIR -u GIT_OBJECT_DIRECTORY git"
  .. " -c core.hooksPath=/dev/null"

---@param directory string
---@param ... string
---@return string? output
---@return string? message
local function own_git(directory, ...)
  local argv = {}
  for word in OWN_GIT:gmatch("[^ ]+") do
    argv[#argv + 1] = word
  end
  return subprocess.capture(table.move({ ... }, 1, select("#", ...), #argv + 1, argv), directory)
end

--- Makes a repository that borrows the objects of another. Unlike a clone, that works for any commit
--- of a shallow one. Submodules come from the user's own copies, so nothing is fetched.
---@param source string The top of the user's repository.
---@param commit string
---@param destination string
local function check_out(source, commit, destination)
  errors.must(
    own_git(
      source,
      "init",
      "--quiet",
      "--template=",
      #commit > 40 and "--object-format=sha256" or "--quiet",
      destination
    )
  )
  for file, target in pairs({ objects = "/.git/objects/info/alternates", shallow = "/.git/shallow" }) do
    local path = errors.must(own_git(source, "rev-parse", "--git-path", file))
    path = path:find("^/") and path or source .. "/" .. path
    local contents = file == "objects" and path .. "\n" or fs.read(path)
    if contents then
      errors.must(core.replace_file(destination .. target, contents))
    end
  end
  errors.must(own_git(destination, "checkout", "--quiet", "--detach", commit))
  local modules = core.file_kind(destination .. "/.gitmodules")
      and own_git(destination, "ls-tree", "-rz", commit)
    or ""
  for inner, path in ("\0" .. modules):gmatch("\000160000 commit (%x+)\t([^\0]+)") do
    if core.file_kind(source .. "/" .. path .. "/.git") then
      check_out(source .. "/" .. path, inner, destination .. "/" .. path)
    end
  end
end

--- Use it in a `<close>` variable, and then call fill.
---@param name string? A directory or a revision; by default, the current directory as it is.
---@param role string For messages.
---@param revision? boolean The name is not a directory's.
---@return luaperf.Tree
function M.new(name, role, revision)
  local directory = not (revision and name)
      and core.file_kind(name or ".") == "directory"
      and core.real_path(name or ".")
    or nil
  local commit = name and (revision and git.commit_of(name, role) or git.resolve(name))
  if directory and commit then
    errors.fail("%s: '%s' is both a directory and a revision; write ./%s or %s~0", role, name, name, name)
  elseif not (directory or commit) and not subprocess.find_program("git") then
    errors.fail("%s: '%s' is not a directory, and a revision needs git, which is not installed", role, name)
  elseif not (directory or commit) then
    errors.fail("%s: '%s' is neither a directory nor a revision of a git repository here", role, name)
  end
  local tree = setmetatable({ label = name or "working tree", directory = directory, commit = commit }, Tree)
  if directory then
    tree.commit, tree.dirty = git.state(directory)
  end
  return tree
end

--- Checks a revision out. It runs in the same subdirectory of its repository as the user does.
function Tree:fill()
  if self.directory then
    return
  end
  local top = errors.must(subprocess.capture({ "git", "rev-parse", "--show-toplevel" }))
  local prefix = errors.must(subprocess.capture({ "git", "rev-parse", "--show-prefix" }))
  self.temporary = temporary.directory()
  check_out(top, self.commit, self.temporary.path)
  self.directory = core.real_path(self.temporary.path .. "/" .. prefix)
    or errors.fail("the revision '%s' has no directory %s", self.label, prefix)
end

--- What the command prints goes to standard error.
---@param command string For the shell.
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

--- Whether a file, given by its real path, is in this tree.
---@param path string
---@return boolean
function Tree:holds(path)
  local root = self.temporary and self.temporary.path or self.directory
  return path:sub(1, #root + 1) == root .. "/"
end

--- Whether a case's spec lies among this tree's modules, which another tree must not borrow.
---@param case luaperf.Case
---@param modules string[]
---@return boolean
function Tree:shares(case, modules)
  for _, directory in ipairs(modules) do
    if core.real_path(self.directory .. "/" .. directory) == fs.directory_of(case.path) then
      return true
    end
  end
  return false
end

--- Where in a tree `require` looks.
---@param more? string|string[]
---@return string[]
function M.modules(more)
  return tables.join(tables.as_list(more), require("luaperf.worker.spec").PROJECT_DIRECTORIES)
end

return M
