--- Checks a commit out into a new directory with the real contents of every file, or raises with the cause.
---
--- The new repository borrows the objects of the user's. Unlike a clone, that works for any commit of
--- a shallow repository. What a partial clone or Git LFS has not downloaded yet goes into the new
--- repository, so the user's is only read.
---
--- Git LFS keeps large files outside the repository. A pointer is the short text that git stores in place of
--- such a file, and the smudge filter replaces it with the real contents during a checkout.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.bench.versions.paths"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

--- Inside a git hook, the first five would point the new repository at the user's own index.
--- The last would leave LFS pointers in place of files.
local UNSET_VARIABLES = {
  "GIT_DIR",
  "GIT_WORK_TREE",
  "GIT_INDEX_FILE",
  "GIT_COMMON_DIR",
  "GIT_OBJECT_DIRECTORY",
  "GIT_LFS_SKIP_SMUDGE",
}

--- Matches the settings that say how to reach a remote, and how to turn a stored file into a real one.
local INHERITED_SETTINGS =
  [[^(remote|url|http|credential|protocol|lfs|filter)\.|^core\.(sshcommand|askpass)$]]

--- The user may have installed the LFS filter with --skip-smudge, or not at all.
local WITH_LFS = '[filter "lfs"]\nprocess = git-lfs filter-process\nrequired = true\n'

--- Without git-lfs the checkout leaves pointers, which are then reported by name.
local WITHOUT_LFS = '[filter "lfs"]\nprocess =\nsmudge =\nclean =\nrequired = false\n'

local LFS_POINTER_START = "version https://git-lfs.github.com/spec/"
local LFS_POINTER_MAX_BYTES = 1024

local SHA1_DIGITS = 40

---@class luaperf.Repository
---@field directory string Where git runs.
---@field flags string[] What else git needs in order to find the repository.

---@param directory string
---@return luaperf.Repository
local function repository_at(directory)
  return { directory = directory, flags = {} }
end

--- Runs git in a repository, without hooks and without UNSET_VARIABLES. Returns its output, or nil and a
--- message.
---@param repository luaperf.Repository
---@param ... string
---@return string? output
---@return string? message
local function git(repository, ...)
  local argv = { "env" }
  for _, variable in ipairs(UNSET_VARIABLES) do
    tables.append(argv, { "-u", variable })
  end
  tables.append(argv, { "git", "--no-optional-locks", "-c", "core.hooksPath=/dev/null" })
  return subprocess.capture(tables.join(argv, repository.flags, { ... }), repository.directory)
end

--- Returns the absolute path of a file in a repository's .git directory.
---@param repository luaperf.Repository
---@param name string
---@return string
local function git_path(repository, name)
  return paths.resolve(errors.must(git(repository, "rev-parse", "--git-path", name)), repository.directory)
end

--- Returns a value as a quoted string of a git config file.
---@param value string
---@return string
local function config_quoted(value)
  local escaped = value:gsub('[\\"]', "\\%0"):gsub("\n", "\\n")
  return '"' .. escaped .. '"'
end

--- Returns the settings that the new repository takes over, as the text of a config file. They are
--- not passed as arguments, because they may hold a token and other users can read arguments.
---@param source luaperf.Repository
---@return string
local function inherited_config(source)
  local listing = git(source, "config", "--local", "--includes", "--null", "--get-regexp", INHERITED_SETTINGS)
  local parts = {}
  for setting in (listing or ""):gmatch("[^\0]+") do
    local key = setting:match("^[^\n]*")
    local value = setting:match("\n(.*)") or "true"
    local section, subsection = key:match("^([^.]+)%.(.*)%.[^.]+$")
    local header = section and section .. " " .. config_quoted(subsection) or key:match("^[^.]+")
    table.insert(parts, ("[%s]\n%s = %s\n"):format(header, key:match("[^.]+$"), config_quoted(value)))
  end
  table.insert(parts, subprocess.find_program("git-lfs") and WITH_LFS or WITHOUT_LFS)
  return table.concat(parts)
end

--- Makes an empty repository that can read every object of the source.
---@param source luaperf.Repository
---@param commit string Its length tells which hash function the source uses.
---@param destination string
local function create_repository(source, commit, destination)
  local arguments = { "init", "--quiet", "--template=" }
  if #commit > SHA1_DIGITS then
    table.insert(arguments, "--object-format=sha256")
  end
  errors.must(git(repository_at(destination), table.unpack(arguments)))

  local git_directory = destination .. "/.git/"
  local config = errors.must(fs.read(git_directory .. "config"))
  local files = {
    ["config"] = config .. inherited_config(source),
    ["objects/info/alternates"] = git_path(source, "objects") .. "\n",
    ["shallow"] = fs.read(git_path(source, "shallow")),
  }
  for name, contents in pairs(files) do
    errors.must(core.replace_file(git_directory .. name, contents))
  end
end

--- Returns a file that is an LFS pointer in place of its contents, or nil if there is none.
--- The files that the user left out on purpose, with lfs.fetchexclude, do not count.
---@param top string The top directory of a repository.
---@return string? file Relative to the top.
function M.find_lfs_pointer(top)
  local repository = repository_at(top)
  local pathspecs = { ":(attr:filter=lfs)" }
  for pattern in (git(repository, "config", "--get", "lfs.fetchexclude") or ""):gmatch("[^,]+") do
    table.insert(pathspecs, ":(exclude)" .. pattern:match("^%s*/?(.-)%s*$"))
  end
  local listing = git(repository, "ls-files", "-z", "--", table.unpack(pathspecs))
  for file in (listing or ""):gmatch("[^\0]+") do
    local contents = fs.read(top .. "/" .. file, LFS_POINTER_MAX_BYTES)
    if contents and contents:sub(1, #LFS_POINTER_START) == LFS_POINTER_START then
      return file
    end
  end
  return nil
end

--- Writes the files of a commit.
---@param commit string
---@param destination string
---@return string? problem Why some file lacks its real contents.
local function write_files(commit, destination)
  local repository = repository_at(destination)
  local written, message = git(repository, "checkout", "--quiet", "--detach", commit)
  if written and git(repository, "ls-files", "--deleted") ~= "" then
    -- `git checkout` succeeds even if it cannot read a file's contents. This command fails, and says why.
    written, message = git(repository, "checkout-index", "--all", "--force")
  end
  if not written then
    return "git says:\n" .. message
  end
  local pointer = M.find_lfs_pointer(destination)
  if not pointer then
    return nil
  elseif not subprocess.find_program("git-lfs") then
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
  local repository = repository_at(destination)
  local function declared(...)
    return git(repository, "config", "--file", ".gitmodules", ...)
  end
  local submodules = {}
  local listing = declared("--null", "--get-regexp", [[^submodule\..*\.path$]]) or ""
  for name, path in listing:gmatch("submodule%.([^\n]*)%.path\n([^\0]*)") do
    local key = ("submodule.%s.update"):format(name)
    local update = git(source, "config", "--get", key) or declared("--get", key)
    -- 160000 is the file mode with which git lists a submodule.
    local commit = (git(repository, "ls-tree", "HEAD", "--", path) or ""):match("^160000 commit (%x+)")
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
  local kept = git_path(source, "modules/" .. submodule.name)
  local copy
  if core.file_kind(directory .. "/.git") then
    copy = repository_at(directory)
  elseif core.file_kind(kept .. "/HEAD") then
    copy = { directory = kept, flags = { "--git-dir=.", "--work-tree=." } }
  elseif core.file_kind(directory) == "directory" then
    return nil
  else
    local problem = "your repository has no copy of its submodule %s. Get it with `git submodule update "
      .. "--init --recursive` at a commit that has it, or leave it out with `git config %s none`"
    return nil, problem:format(submodule.path, subprocess.quoted("submodule." .. submodule.name .. ".update"))
  end
  if not git(copy, "cat-file", "-e", submodule.commit) then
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
  create_repository(source, commit, destination)
  local problem = write_files(commit, destination)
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
  local problem = check_out(repository_at(top), commit, destination)
  if problem then
    errors.fail("cannot check out '%s': %s", label, problem)
  end
end

return M
