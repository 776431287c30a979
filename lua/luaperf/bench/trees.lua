--- The two versions that `compare` measures: directories, or git revisions in a temporary place.
--- The user's tree, index and repository are only read.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local machine = require "luaperf.bench.machine"
local system = require "luaperf.util.system"

local M = {}

---@class luaperf.Tree
---@field label string As the user named it.
---@field directory string Absolute; where its processes run.
---@field commit string?
---@field dirty boolean?
---@field temporary string?
local Tree = {}
Tree.__index = Tree

function Tree:close()
  if self.temporary then
    -- A build may leave directories read-only. In a group of its own, a second Ctrl-C cannot stop this.
    local argv = { "sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', self.temporary }
    local process <close> = core.spawn(argv, { stdin = false, own_group = true })
    repeat
    until not process or process:wait()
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
local function git(directory, ...)
  local argv = {}
  for word in OWN_GIT:gmatch("[^ ]+") do
    argv[#argv + 1] = word
  end
  return system.capture(table.move({ ... }, 1, select("#", ...), #argv + 1, argv), directory)
end

--- Makes a repository that borrows the objects of another. Unlike a clone, that works for any commit
--- of a shallow one. Submodules come from the user's own copies, so nothing is fetched.
---@param source string The top of the user's repository.
---@param commit string
---@param destination string
local function check_out(source, commit, destination)
  check.must(
    git(
      source,
      "init",
      "--quiet",
      "--template=",
      #commit > 40 and "--object-format=sha256" or "--quiet",
      destination
    )
  )
  for file, target in pairs({ objects = "/.git/objects/info/alternates", shallow = "/.git/shallow" }) do
    local path = check.must(git(source, "rev-parse", "--git-path", file))
    path = path:find("^/") and path or source .. "/" .. path
    local contents = file == "objects" and path .. "\n" or system.read(path)
    if contents then
      check.must(core.replace_file(destination .. target, contents))
    end
  end
  check.must(git(destination, "checkout", "--quiet", "--detach", commit))
  local modules = core.file_kind(destination .. "/.gitmodules") and git(destination, "ls-tree", "-rz", commit)
    or ""
  for inner, path in ("\0" .. modules):gmatch("\000160000 commit (%x+)\t([^\0]+)") do
    if core.file_kind(source .. "/" .. path .. "/.git") then
      check_out(source .. "/" .. path, inner, destination .. "/" .. path)
    end
  end
end

---@param name string
---@return string? commit
local function resolve(name)
  return not name:find("^%-")
      and system.capture({ "git", "rev-parse", "--verify", "--quiet", name .. "^{commit}" })
    or nil
end

--- Use it in a `<close>` variable, and then call fill.
---@param name string? A directory or a revision; by default, the current directory as it is.
---@param role string For messages.
---@return luaperf.Tree
function M.new(name, role)
  local directory = core.file_kind(name or ".") == "directory" and core.real_path(name or ".")
  local commit = name and resolve(name)
  if directory and commit then
    check.fail("%s: '%s' is both a directory and a revision; write ./%s or %s~0", role, name, name, name)
  elseif not (directory or commit) and not system.find_program("git") then
    check.fail("%s: '%s' is not a directory, and a revision needs git, which is not installed", role, name)
  elseif not (directory or commit) then
    check.fail("%s: '%s' is neither a directory nor a revision of a git repository here", role, name)
  end
  local tree = setmetatable({ label = name or "working tree", directory = directory, commit = commit }, Tree)
  if directory then
    tree.commit, tree.dirty = machine.commit(directory)
  end
  return tree
end

--- Checks a revision out. It runs in the same subdirectory of its repository as the user does.
function Tree:fill()
  if self.directory then
    return
  end
  local top = check.must(system.capture({ "git", "rev-parse", "--show-toplevel" }))
  local prefix = check.must(system.capture({ "git", "rev-parse", "--show-prefix" }))
  self.temporary = system.absolute(check.must(system.capture({ "mktemp", "-d", "-t", "luaperf-XXXXXX" })))
  check_out(top, self.commit, self.temporary)
  self.directory = core.real_path(self.temporary .. "/" .. prefix)
    or check.fail("the revision '%s' has no directory %s", self.label, prefix)
end

--- What the command prints goes to standard error.
---@param command string For the shell.
---@return boolean? built
---@return string? message
function Tree:build(command)
  local options = { stdin = false, stdout = 2, own_group = true, directory = self.directory }
  local process <close> = check.must(core.spawn({ "sh", "-c", command }, options))
  local how, code = system.wait(process)
  if how ~= "exit" or code ~= 0 then
    return nil, ("the build of %s %s"):format(self.label, system.ending(how, code))
  end
  return true
end

--- Whether a file, given by its real path, is in this tree.
---@param path string
---@return boolean
function Tree:holds(path)
  local root = self.temporary and core.real_path(self.temporary) or self.directory
  return path:sub(1, #root + 1) == root .. "/"
end

return M
