--- Checks a commit out into a new directory with the real contents of every file. The files are those that `git
--- worktree add` would write, and the user's repository is only read. It runs in the tool.
---
--- A real worktree would write to the user's repository, so a checkout has a mirror of it. A mirror borrows the user's
--- objects, which works for any commit of a shallow repository, and has a copy of all else that worktrees share: the
--- settings, the refs and SHARED_FILES. What git, Git LFS or a build writes there goes with the checkout.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local git = require "luaperf.versions.git"
local paths = require "luaperf.util.paths"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local SHARED_FILES = { "info/attributes", "info/exclude", "info/grafts", "shallow" }

local SHA1_DIGITS = 40
local SHA1_FORMAT = "[core]\nrepositoryformatversion = 0\n"
local SHA256_FORMAT = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"

--- The settings of these sections are not copied. The first says how the user's repository is stored, the next
--- two name files whose settings are copied one by one, and the last would run the user's hooks.
local OWN_SECTIONS = tables.set({ "extensions", "include", "includeif", "hook" })

--- These settings are not copied either, because they describe the user's directories.
local OWN_KEYS =
  tables.set({ "core.repositoryformatversion", "core.bare", "core.worktree", "core.hookspath" })

--- Every file is checked out, and git leaves no process running in the background.
local OVERRIDES = [[
[core]
sparseCheckout = false
fsmonitor = false
[maintenance]
auto = false
[gc]
auto = 0
[lfs]
storage = lfs
]]

--- The user may have installed the LFS filter with --skip-smudge, or not at all.
local WITH_LFS = '[filter "lfs"]\nprocess = git-lfs filter-process\nrequired = true\n'

--- Without git-lfs the checkout leaves pointers, which are then reported by name.
local WITHOUT_LFS = '[filter "lfs"]\nprocess =\nsmudge =\nclean =\nrequired = false\n'

--- Git stores a short pointer in place of a file that Git LFS keeps. A filter replaces it during a checkout.
local LFS_POINTER_START = "version https://git-lfs.github.com/spec/"
local LFS_POINTER_MAX_BYTES = 1024

--- The values of each setting by its key, in the order in which git reads them. True stands for a key
--- with no value.
---@alias luaperf.GitSettings table<string, (string|true)[]>

--- Returns the absolute form of a path that `git rev-parse` gives.
---@param repository luaperf.Repository
---@param ... string Its arguments.
---@return string
local function git_path(repository, ...)
  local path = errors.must(git.run_in(repository, "rev-parse", ...))
  return paths.resolve(path, repository.directory)
end

--- Returns all the settings that hold in a repository, from whichever file they come.
---@param repository luaperf.Repository
---@return luaperf.GitSettings
local function settings_of(repository)
  local settings = {}
  for setting in errors.must(git.run_in(repository, "config", "--list", "--null")):gmatch("[^\0]+") do
    local key = setting:match("^[^\n]*")
    settings[key] = settings[key] or {}
    table.insert(settings[key], setting:match("\n(.*)") or true)
  end
  return settings
end

--- Returns the value of a setting that wins, if it is a string that is not empty.
---@param settings luaperf.GitSettings
---@param key string
---@return string?
local function string_setting(settings, key)
  local values = settings[key] or {}
  local value = values[#values]
  return type(value) == "string" and value ~= "" and value or nil
end

---@param key string
---@return boolean
local function is_copied(key)
  -- An older git names the remote of a partial clone in this extension.
  if key == "extensions.partialclone" then
    return true
  end
  return not OWN_KEYS[key] and not OWN_SECTIONS[key:match("^[^.]*")]
end

--- Returns a value as a quoted string of a git config file.
---@param value string
---@return string
local function config_quoted(value)
  local escaped = value:gsub('[\\"]', "\\%0"):gsub("\n", "\\n")
  return '"' .. escaped .. '"'
end

--- Returns one setting as the text of a config file.
---@param key string
---@param value string|true
---@return string
local function config_text(key, value)
  local section, subsection = key:match("^([^.]+)%.(.*)%.[^.]+$")
  local header = section and section .. " " .. config_quoted(subsection) or key:match("^[^.]+")
  local assignment = value == true and "" or " = " .. config_quoted(value --[[@as string]])
  return ("[%s]\n%s%s\n"):format(header, key:match("[^.]+$"), assignment)
end

--- Returns the text that a config file needs to turn one repository's settings into another's. The values
--- that both start with, such as the user's global ones, are not repeated: a header would be sent twice.
--- Settings are not passed as arguments, because they may hold a token and other users can read arguments.
---@param present luaperf.GitSettings
---@param wanted luaperf.GitSettings
---@return string
local function config_difference(present, wanted)
  local parts = {}
  for _, key in ipairs(text.keys(wanted)) do
    local values = wanted[key]
    local present_values = present[key] or {}
    if is_copied(key) and core.json(values) ~= core.json(present_values) then
      local first = 1
      while first < #values and values[first] == present_values[first] do
        first = first + 1
      end
      for i = first, #values do
        table.insert(parts, config_text(key, values[i]))
      end
    end
  end
  return table.concat(parts)
end

--- Returns the flags with which git runs each of the user's filters as it would in a worktree: the filter finds
--- what it keeps in the user's .git, such as a key. One that fails stops git, which would otherwise write
--- the file unfiltered. Git LFS is left in the mirror, because it writes to the repository that it is given.
---@param settings luaperf.GitSettings
---@param common string The .git directory that all the user's worktrees share.
---@return string[]
local function filter_flags(settings, common)
  local export = ("export GIT_COMMON_DIR=%s; "):format(subprocess.quoted(common))
  -- In a smudge command, git replaces %f with the file's name and %% with %.
  local prefixes = { process = export, smudge = export:gsub("%%", "%%%%") }
  local flags = {}
  for _, key in ipairs(text.keys(settings)) do
    local name, kind = key:match("^filter%.(.+)%.(%a+)$")
    local command = prefixes[kind] and name ~= "lfs" and string_setting(settings, key)
    if command then
      tables.append(flags, { "-c", ("%s=%s%s"):format(key, prefixes[kind], command) })
      tables.append(flags, { "-c", ("filter.%s.required=true"):format(name) })
    end
  end
  return flags
end

--- Lets Git LFS read the user's storage. It looks for a directory named lfs beside each alternate directory of
--- objects, so one is made up for it.
---@param storage string
---@param git_directory string The mirror's.
---@return string alternate
local function lend_lfs_storage(storage, git_directory)
  local lender = git_directory .. "/borrowed"
  errors.must(fs.make_directories(lender .. "/objects"))
  errors.must(core.make_link(storage, lender .. "/lfs"))
  return lender .. "/objects"
end

--- Makes a mirror whose HEAD is a commit, and which has no files yet.
---@param source luaperf.Repository
---@param commit string Its length tells which hash function the source uses.
---@param destination string
---@return luaperf.Repository
local function make_mirror(source, commit, destination)
  local git_directory = destination .. "/.git"
  local function write(name, contents)
    local path = git_directory .. "/" .. name
    errors.must(fs.make_directories(fs.directory_of(path)))
    errors.must(core.replace_file(path, contents))
  end
  local settings = settings_of(source)
  local common = git_path(source, "--git-common-dir")

  -- `git init` would take its formats from the user's defaults, and not from the source.
  local format = #commit > SHA1_DIGITS and SHA256_FORMAT or SHA1_FORMAT
  errors.must(fs.make_directories(git_directory .. "/refs"))
  write("config", format)
  write("HEAD", commit .. "\n")

  local alternates = { git_path(source, "--git-path", "objects") }
  local lfs_storage = string_setting(settings, "lfs.storage")
  if lfs_storage then
    table.insert(alternates, lend_lfs_storage(paths.resolve(lfs_storage, common), git_directory))
  end
  write("objects/info/alternates", table.concat(alternates, "\n") .. "\n")

  local refs = errors.must(git.run_in(source, "for-each-ref", "--format=%(objectname) %(refname)"))
  if refs ~= "" then
    write("packed-refs", refs .. "\n")
  end
  for _, name in ipairs(SHARED_FILES) do
    local contents = fs.read(common .. "/" .. name)
    if contents then
      write(name, contents)
    end
  end

  local copied = config_difference(settings_of({ directory = destination, flags = {} }), settings)
  local lfs_filter = programs.find("git-lfs") and WITH_LFS or WITHOUT_LFS
  write("config", format .. copied .. OVERRIDES .. lfs_filter)
  return { directory = destination, flags = filter_flags(settings, common) }
end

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
  local kept = git_path(source, "--git-path", "modules/" .. submodule.name)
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

--- Checks a commit out, and then each of its submodules in the same way.
---@param source luaperf.Repository
---@param commit string
---@param destination string An empty directory.
---@return string? problem Why some file cannot be had.
function M.create(source, commit, destination)
  local problem = write_files(make_mirror(source, commit, destination), commit)
  if problem then
    return problem
  end
  for _, submodule in ipairs(wanted_submodules(source, destination)) do
    local copy
    copy, problem = find_copy(source, submodule)
    if copy then
      problem = M.create(copy, submodule.commit, destination .. "/" .. submodule.path)
    end
    if problem then
      return problem
    end
  end
  return nil
end

return M
