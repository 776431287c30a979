--- Checks out, builds and removes the files of one version: a directory as it is, or a temporary checkout of a git
--- revision. The user's working tree, index and repository are only read. It runs in the tool.
local checkout = require "luaperf.versions.checkout"
local contents = require "luaperf.versions.contents"
local copies = require "luaperf.versions.copies"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local git = require "luaperf.versions.git"
local paths = require "luaperf.util.paths"
local programs = require "luaperf.agent.programs"
local runtimes = require "luaperf.runtime"
local settings = require "luaperf.suite.settings"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local temporary = require "luaperf.util.temporary"

local M = {}

--- With these variables git points a hook at the user's repository. They would make git in any other tree
--- work on that one too.
local REPOSITORY_VARIABLES = {
  "GIT_ALTERNATE_OBJECT_DIRECTORIES",
  "GIT_COMMON_DIR",
  "GIT_CONFIG",
  "GIT_DIR",
  "GIT_GRAFT_FILE",
  "GIT_IMPLICIT_WORK_TREE",
  "GIT_INDEX_FILE",
  "GIT_NAMESPACE",
  "GIT_OBJECT_DIRECTORY",
  "GIT_PREFIX",
  "GIT_QUARANTINE_PATH",
  "GIT_SHALLOW_FILE",
  "GIT_WORK_TREE",
}

---@class luaperf.Tree
---@field label string As the user named it.
---@field is_revision boolean It has no directory and no top until it is checked out.
---@field directory string The real path of the directory in which its processes run.
---@field top string? The real path of the top of its repository, if it is in one.
---@field commit string?
---@field dirty boolean? Tracked files differ from the commit.
---@field temporary luaperf.TemporaryDirectory? Holds the checkout.
---@field copies table<string, { copy: luaperf.TreeCopy, purpose: any }>? By what was changed in them.
---@field build_command string? What built it.
---@field build_runtime luaperf.Runtime? What it was built for.
---@field build_failure string?
---@field built_ns { first: integer, last: integer }? The times that the files have which the build wrote.
local Tree = {}
Tree.__index = Tree

--- Removes the checkout and the copies, if there are any.
function Tree:close()
  for key, kept in pairs(self.copies or {}) do
    self.copies[key] = nil
    kept.copy:close()
  end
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
  elseif not programs.find("git") then
    errors.fail("%s: '%s' is not a directory, and a revision needs git, which is not installed", role, name)
  elseif not is_revision and not name:find("...", 1, true) then
    local message = "%s: '%s' is neither a directory nor a revision of a git repository here%s"
    errors.fail(message, role, name, git.why_unknown(name))
  end
  return M.revision(name, role, head)
end

--- Checks a revision out, and does nothing for a directory. The revision's processes run in the same
--- subdirectory of the repository as the user does. Raises if its files cannot be had.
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
  local problem = checkout.create(git.repository(top), self.commit, self.top)
  if problem then
    errors.fail("cannot check out '%s': %s", self.label, problem)
  end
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

--- Returns whether this is the directory in which the user is.
---@return boolean
function Tree:is_current()
  return self.directory == core.real_path(".")
end

--- Returns the variables of the environment that no process in this tree may have.
---@return string[]
function Tree:withheld_variables()
  local withheld = {}
  for _, name in ipairs(self:is_current() and {} or REPOSITORY_VARIABLES) do
    if os.getenv(name) then
      table.insert(withheld, name)
    end
  end
  return withheld
end

--- Runs git at the top of the tree's repository. Its arguments name files as they are, with no patterns.
---@param ... string
---@return string? output Nil unless git succeeded.
function Tree:git(...)
  return (git.run_in(git.repository(assert(self.top)), "--literal-pathspecs", ...))
end

--- Returns the place that a file of this tree has in another.
---@param path string
---@param other luaperf.Tree
---@return string
function Tree:counterpart(path, other)
  return paths.join(other.directory, paths.relative(self.directory, path))
end

--- Runs a build in the tree or in a copy of it. What it prints goes to standard error, which is descriptor 2.
---@param command string A line for the shell.
---@param directory string
---@param runtime luaperf.Runtime The build is told of it.
---@return boolean? built
---@return string? message
function Tree:run_build(command, directory, runtime)
  local options = { stdin = false, stdout = 2, own_group = true, directory = directory }
  local argv = { "env" }
  for _, name in ipairs(self:withheld_variables()) do
    tables.append(argv, { "-u", name })
  end
  tables.append(argv, {
    "LUAPERF_LUA=" .. runtime.program,
    "LUAPERF_LUA_VERSION=" .. runtime.version,
    "LUAPERF_LUA_NAME=" .. runtime.name,
  })
  local process <close> = errors.must(core.spawn(tables.join(argv, { "sh", "-c", command }), options))
  local how, code = subprocess.wait(process)
  if how ~= "exit" or code ~= 0 then
    local purpose = runtime.is_default and "" or " for " .. runtime.name
    return nil, ("the build of %s%s %s"):format(self.label, purpose, programs.ending(how, code))
  end
  return true
end

--- Returns a time that is later than that of every file so far, and no later than that of any to come. It waits
--- until the clock of the files has caught up, unless the system's clock is set back meanwhile.
---@return integer
local function next_file_time()
  local now_ns = core.unix_now()
  while core.file_time() < now_ns and core.unix_now() >= now_ns do
    core.sleep_until(core.now() + core.tick_period())
  end
  return now_ns
end

--- Checks the tree out and builds it. A second call only repeats the outcome of the first. Raises if its files
--- cannot be had.
---@param options luaperf.RunOptions Without its `build`, there is nothing to build.
---@param runtime luaperf.Runtime? What to build for. By default, it is one of those that the options name.
---@return string? failure Why the build failed.
function Tree:prepare(options, runtime)
  self:check_out()
  if options.build and not self.build_command then
    local first_ns = next_file_time()
    self.build_runtime = runtime or runtimes.first_built(settings.given({}, options).lua)
    self.build_failure = select(2, self:run_build(options.build, self.directory, self.build_runtime))
    self.build_command = options.build
    self.built_ns = { first = first_ns, last = next_file_time() }
  end
  return self.build_failure
end

--- Returns whether the build wrote a file.
---@param path string
---@return boolean
function Tree:has_built(path)
  local status = self.built_ns and core.file_status(path)
  if not status then
    return false
  end
  return status.changed_ns >= self.built_ns.first and status.changed_ns < self.built_ns.last
end

--- Returns whether the tree was built, but for another runtime than this.
---@param runtime luaperf.Runtime
---@return boolean
function Tree:needs_other_build(runtime)
  return self.build_runtime ~= nil and self.build_runtime.name ~= runtime.name
end

--- Removes from a copy what was built for another runtime, which a build would take to be up to date. That is all that
--- the tree's build wrote, and any older machine code that is neither tracked nor installed.
---@param copy luaperf.TreeCopy
---@param directory string As the tree has it.
---@param is_tracked table<string, true>
function Tree:remove_products(copy, directory, is_tracked)
  for _, name in ipairs(core.list_directory(copy:path_of(directory)) or {}) do
    local path = paths.join(directory, name)
    local kind = name ~= ".git" and (core.file_status(copy:path_of(path)) or {}).kind
    local is_machine_code = kind == "file" and contents.is_native(path) and not paths.below_installed(path)
    if kind == "directory" then
      self:remove_products(copy, path, is_tracked)
      -- This fails unless the directory is empty now.
      local _ = self:has_built(path) and os.remove(copy:path_of(path))
    elseif kind and not is_tracked[path] and (is_machine_code or self:has_built(path)) then
      copy:replace(path, nil)
      copy.removed[path] = true
    end
  end
end

--- Builds a copy of the tree afresh, for another runtime than the tree's. Raises if the build fails.
---@param copy luaperf.TreeCopy
---@param runtime luaperf.Runtime
function Tree:build_copy(copy, runtime)
  local is_tracked = {}
  for name in (self.top and self:git("ls-files", "-z", "--recurse-submodules") or ""):gmatch("[^\0]+") do
    is_tracked[paths.join(assert(self.top), name)] = true
  end
  self:remove_products(copy, copy.root, is_tracked)
  copy.is_rebuilt = true
  errors.must(self:run_build(assert(self.build_command), copy:path_of(self.directory), runtime))
end

--- Returns a copy of the tree that is built for a runtime, or nil if the tree itself serves. The copy lasts until the
--- tree is closed. Raises if it cannot be made.
---@param root string The directory to copy. It holds the tree's own.
---@param runtime luaperf.Runtime
---@return luaperf.TreeCopy?
function Tree:copy_for(root, runtime)
  if not self:needs_other_build(runtime) then
    return nil
  end
  return self:copy(root, runtime.name, nil, function(copy)
    self:build_copy(copy, runtime)
  end)
end

--- Returns a copy of the tree with some changes. It lasts until the tree is closed, or until a copy with other
--- changes is made for another purpose. Raises if it cannot be made.
---@param root string The directory to copy. It holds the tree's own.
---@param key string Stands for the changes.
---@param purpose any A copy without one replaces no other, and is not replaced.
---@param change fun(copy: luaperf.TreeCopy) Makes the changes in a new copy.
---@return luaperf.TreeCopy
function Tree:copy(root, key, purpose, change)
  self.copies = self.copies or {}
  if not self.copies[key] then
    for other_key, kept in pairs(self.copies) do
      if purpose and kept.purpose and kept.purpose ~= purpose then
        self.copies[other_key] = nil
        kept.copy:close()
      end
    end
    local copy = copies.new(root)
    -- Until it is complete it is kept under another key, so that it is removed with the tree but never used.
    self.copies[copy.temporary.path] = { copy = copy, purpose = purpose }
    copy:fill()
    if not self.is_revision then
      copy:link_surroundings()
    end
    change(copy)
    self.copies[copy.temporary.path] = nil
    self.copies[key] = { copy = copy }
  end
  self.copies[key].purpose = purpose
  return self.copies[key].copy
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
