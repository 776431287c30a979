--- Asks git about commits and the history, and explains why a revision cannot be found.
--- The user's repository is only read.
---
--- A shallow clone has only the newest part of the history. The first parents of a commit are its ancestors
--- without the commits that were merged in.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

--- git exits with this status when it cannot work at all, as opposed to finding nothing.
local FATAL_STATUS = 128

--- No git command of luaperf's gets these variables.
local UNSET_VARIABLES = {
  -- A hook gets these. They would point every command at the hook's repository and index, in whatever
  -- directory it runs, and make that directory the top of the working tree.
  "GIT_DIR",
  "GIT_WORK_TREE",
  "GIT_INDEX_FILE",
  "GIT_COMMON_DIR",
  "GIT_OBJECT_DIRECTORY",
  -- These change what the arguments of a command mean.
  "GIT_CONFIG",
  "GIT_LITERAL_PATHSPECS",
  -- This would leave LFS pointers in place of files.
  "GIT_LFS_SKIP_SMUDGE",
}

---@class luaperf.Repository
---@field directory string Where git runs.
---@field flags string[] What else git needs in order to find the repository.

--- Runs git in a repository, without hooks and without UNSET_VARIABLES.
---@param repository luaperf.Repository
---@param ... string
---@return string? output Nil unless git succeeded.
---@return string? message
---@return integer? status
function M.run_in(repository, ...)
  local argv = {}
  for _, variable in ipairs(UNSET_VARIABLES) do
    if os.getenv(variable) then
      tables.append(argv, { "env", "-u", variable })
    end
  end
  -- Without --no-optional-locks, git would refresh the user's index.
  tables.append(argv, { "git", "--no-optional-locks", "-c", "core.hooksPath=/dev/null" })
  return subprocess.capture(tables.join(argv, repository.flags, { ... }), repository.directory)
end

--- Returns the repository that holds a directory. GIT_DIR counts only for a working tree that has no `.git`.
---@param directory string
---@return luaperf.Repository
function M.repository(directory)
  local repository = { directory = directory, flags = {} }
  if not os.getenv("GIT_DIR") or M.run_in(repository, "rev-parse", "--git-dir") then
    return repository
  end
  local places = subprocess.capture({ "git", "rev-parse", "--absolute-git-dir", "--show-toplevel" })
  local git_directory, top = (places or ""):match("^([^\n]+)\n([^\n]+)$")
  local real_directory = core.real_path(directory)
  if top and real_directory and (real_directory .. "/"):sub(1, #top + 1) == top .. "/" then
    repository.flags = { "--git-dir=" .. git_directory, "--work-tree=" .. top }
  end
  return repository
end

--- Runs git in the current directory.
---@param ... string
---@return string? output Nil unless git succeeded.
---@return string? message
---@return integer? status
function M.run(...)
  return M.run_in(M.repository("."), ...)
end

--- Returns the commit that a revision names, or nil if there is none.
---@param name string
---@return string? commit
function M.resolve(name)
  if name:find("^%-") then
    return nil
  end
  return (M.run("rev-parse", "--verify", "--quiet", name .. "^{commit}"))
end

---@return boolean
local function is_shallow()
  return M.run("rev-parse", "--is-shallow-repository") == "true"
end

--- Returns git's own words if it cannot use the repository here, as when another user owns it.
---@return string?
function M.refusal()
  local _, message, status = M.run("rev-parse", "--git-dir")
  return status == FATAL_STATUS and message or nil
end

--- Returns the end of a message about a missing commit. It is empty unless the clone is shallow.
---@return string
local function shallow_advice()
  if not is_shallow() then
    return ""
  end
  local remote = "origin"
  if not M.run("remote", "get-url", remote) then
    remote = (M.run("remote") or ""):match("[^\n]+") or remote
  end
  -- A shallow clone usually follows one branch only, so the others are asked for too.
  local refspec = ("+refs/heads/*:refs/remotes/%s/*"):format(remote)
  local advice = ". This clone is shallow, so it lacks part of the history. Fetch the rest with:\n"
    .. "  git fetch --unshallow %s %s"
  return advice:format(subprocess.quoted(remote), subprocess.quoted(refspec))
end

--- Returns the end of a message that says that a name is not a revision: the cause, if one is known.
---@param name string
---@return string
function M.why_unknown(name)
  local refusal = M.refusal()
  if refusal then
    return ". git says:\n" .. refusal
  elseif M.resolve("origin/" .. name) and not name:find("^HEAD") then
    return (" (did you mean 'origin/%s'?)"):format(name)
  end
  return shallow_advice()
end

--- Returns the commit that a revision names, and raises if there is none.
---@param name string
---@param role string The option that gave the name, for the message.
---@return string commit
function M.commit_of(name, role)
  local commit = M.resolve(name)
  if commit then
    return commit
  elseif not programs.find("git") then
    error(("%s: '%s' needs git, which is not installed"):format(role, name), 0)
  end
  error(("%s: '%s' is not a revision of a git repository here%s"):format(role, name, M.why_unknown(name)), 0)
end

--- Returns the last commit that two revisions share, and raises if there is none.
---@param first string
---@param second string
---@param role string The option that gave the names, for the message.
---@return string commit
function M.merge_base(first, second, role)
  local commit = M.run("merge-base", M.commit_of(first, role), M.commit_of(second, role))
  if not commit then
    error(("%s: '%s' and '%s' have no commit in common%s"):format(role, first, second, shallow_advice()), 0)
  end
  return commit
end

--- Returns how many commits `base` has that `head` lacks. It is 0 where git cannot be sure.
---@param base string
---@param head string
---@return integer
function M.commits_ahead(base, head)
  -- Where head's history is cut off, base may be among the ancestors that the clone lacks.
  if is_shallow() and M.run("rev-list", "--max-parents=0", base .. ".." .. head) ~= "" then
    return 0
  end
  local count = M.run("rev-list", "--count", head .. ".." .. base)
  return math.tointeger(tonumber(count or "0")) or 0
end

---@class luaperf.GitState
---@field top string? The top directory of the repository.
---@field commit string? The commit that is checked out.
---@field dirty boolean? Tracked files differ from that commit.

--- Returns the state of the repository that holds a directory. It is empty outside a repository.
---@param directory string
---@return luaperf.GitState
function M.state(directory)
  local repository = M.repository(directory)
  local commit = M.run_in(repository, "rev-parse", "--verify", "--quiet", "HEAD")
  if not commit then
    return {}
  end
  return {
    top = M.run_in(repository, "rev-parse", "--show-toplevel"),
    commit = commit,
    dirty = M.run_in(repository, "status", "--porcelain", "--untracked-files=no") ~= "",
  }
end

--- Returns the fields of a luaperf.Meta that depend on the commit alone, or nil without a commit.
--- `committed` is in seconds since 1970, and `depth` counts the commit and its first parents.
---@param commit string?
---@return table?
function M.facts(commit)
  if not commit then
    return nil
  end
  local log = M.run("log", "-1", "--no-show-signature", "--format=%ct %s", commit)
  local time, subject = (log or ""):match("^(%d+) (.*)")
  if not time then
    return { commit = commit }
  end
  local facts = { commit = commit, subject = subject, committed = tonumber(time) }
  if not is_shallow() then
    facts.depth = tonumber(M.run("rev-list", "--count", "--first-parent", commit) or "")
  end
  return facts
end

--- Returns the web address of the repository at a remote's URL, without any user name, password or token.
--- Returns nil for a URL that names no host, such as a path.
---@param url string
---@return string?
function M.web_address(url)
  local scheme, authority, path = url:match("^([a-z+]+)://([^/]*)/([^?#]*)")
  if not scheme then
    -- This is ssh's short form, as in git@example.org:team/project.git.
    authority, path = url:match("^([^/:]+):/?([^?#]*)")
  end
  if not authority or scheme == "file" then
    return nil
  end
  local host = authority:match("[^@]*$")
  if scheme ~= "http" and scheme ~= "https" then
    -- The port of another protocol is not that of the web pages.
    scheme = "https"
    host = host:match("^[^:]*")
  end
  path = path:gsub("/+$", ""):gsub("%.git$", "")
  -- A host without a dot is usually an alias in the user's ssh settings. A path with other characters may
  -- hold the rest of a password that has a slash in it.
  if not host:find("^[A-Za-z0-9-]+%.[A-Za-z0-9.-]+:?%d*$") or not path:find("^[A-Za-z0-9._~%%+/-]+$") then
    return nil
  end
  return ("%s://%s/%s"):format(scheme, host, path)
end

--- Returns the web address of the remote "origin", or else of the first remote, if that has one.
---@return string?
function M.remote()
  local urls = M.run("config", "--get-regexp", [[^remote\..*\.url$]]) or ""
  local url = ("\n" .. urls):match("\nremote%.origin%.url ([^\n]+)") or urls:match("^%S+ ([^\n]+)")
  return url and M.web_address(url)
end

--- Returns the commits from `to` back to `from` along the first parents, with both ends.
---@param from string
---@param to string
---@return string[] commits
---@return table<string, string> subjects By commit.
function M.range(from, to)
  local oldest = M.commit_of(from, "from")
  local newest = M.commit_of(to, "to")
  -- "A^@" stands for the parents of A, so the log ends at `oldest` if it comes to it at all.
  local arguments = { "--first-parent", "--no-show-signature", "-z", "--format=%H %s" }
  tables.append(arguments, { newest, "--not", oldest .. "^@", "--" })
  local log = errors.must(M.run("log", table.unpack(arguments)))
  local commits = {}
  local subjects = {}
  for commit, subject in log:gmatch("(%x+) ([^\0]*)") do
    table.insert(commits, commit)
    subjects[commit] = subject
    if commit == oldest then
      return commits, subjects
    end
  end
  local message = "'%s' is not among the first parents of '%s'; --from is the older%s"
  error(message:format(from, to, shallow_advice()), 0)
end

return M
