--- Asks git about commits and their ancestry, and explains why a revision cannot be found. The user's repository is
--- only read. It runs in the tool.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local paths = require "luaperf.util.paths"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

--- A graph lists at most this many commits. Beyond them, the history is as unknown as a shallow clone's.
local MAX_COMMITS = 100000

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
  if top and real_directory and paths.contains(top, real_directory) then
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

--- Returns the hashes in some output of git.
---@param output string?
---@return string[]
local function hashes_in(output)
  local hashes = {}
  for hash in (output or ""):gmatch("%x+") do
    table.insert(hashes, hash)
  end
  return hashes
end

--- Returns the commits that `git rev-list` lists, or none if it fails.
---@param ... string
---@return string[]
function M.commits(...)
  return hashes_in(M.run("rev-list", ...))
end

--- Returns whether the clone has only the newest part of the history.
---@return boolean
function M.is_shallow()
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
  if not M.is_shallow() then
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
  if M.is_shallow() and M.run("rev-list", "--max-parents=0", base .. ".." .. head) ~= "" then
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
  if not M.is_shallow() then
    facts.depth = tonumber(M.run("rev-list", "--count", "--first-parent", commit) or "")
  end
  return facts
end

--- Returns the web address of the repository at a remote's URL, without any user name, password or token.
--- Returns nil for a URL that names no host, such as a path.
---@param url string
---@return string?
local function web_address(url)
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
  return url and web_address(url)
end

--- Returns whether a commit is one of the tips or among their first parents. A commit that was merged
--- in is neither, because it never was the tip.
---@param commit string
---@param tips string[]
---@return boolean
function M.is_first_parent(commit, tips)
  for _, tip in ipairs(tips) do
    if tip == commit then
      return true
    end
    local later = M.run("rev-list", "--first-parent", "--parents", tip, "^" .. commit) or ""
    local parent_of_oldest = later:match("[^\n]*$"):match("^%x+ (%x+)")
    if parent_of_oldest == commit then
      return true
    end
  end
  return false
end

--- Returns the parents that a commit itself names. At the edge of a shallow clone, git lists none.
---@param commit string
---@return string[]?
function M.stated_parents(commit)
  local object = M.run("cat-file", "commit", commit)
  if not object then
    return nil
  end
  local parents = {}
  for parent in (object:match("^(.-\n)author ") or ""):gmatch("parent (%x+)") do
    table.insert(parents, parent)
  end
  return parents
end

--- Returns the parents of the commits that some tips have and others lack.
---@param tips string[]
---@param excluded string[] The clone need not have them.
---@return table<string, string[]>
function M.graph(tips, excluded)
  local arguments = { "rev-list", "--ignore-missing", "--parents", "--max-count=" .. MAX_COMMITS }
  local output = M.run(table.unpack(tables.join(arguments, tips, { "--not" }, excluded, { "--" })))
  local graph = {}
  for commit, parents in (output or ""):gmatch("(%x+)([^\n]*)") do
    graph[commit] = parents ~= "" and hashes_in(parents) or M.stated_parents(commit)
  end
  return graph
end

---@class luaperf.LineCommit
---@field commit string
---@field subject string
---@field parents string[]
---@field reverts string? The commit that its message names in the words of `git revert`.

--- Commits of which each is a parent of the next. The first has the place 0.
---@alias luaperf.Line table<integer, luaperf.LineCommit>

--- Returns the commits that `git log` lists with some arguments, by their hashes.
---@param ... string
---@return table<string, luaperf.LineCommit>
local function logged(...)
  local log = errors.must(M.run("log", "--no-show-signature", "--format=%H %P%x09%s%n%b%x00", ...))
  local commits = {}
  for commit, parent_list, subject, body in log:gmatch("(%x+) ([^\t\n]*)\t([^\n]*)\n([^\0]*)\0") do
    local reverts = body:match("This reverts commit (%x+)")
    commits[commit] =
      { commit = commit, subject = subject, parents = hashes_in(parent_list), reverts = reverts }
  end
  return commits
end

--- Returns the line from `oldest` to `newest`, or nil if the one is not an ancestor of the other. At a merge,
--- it follows the first parent that leads to `oldest`.
---@param oldest string A commit's hash.
---@param newest string The same or another commit's hash.
---@return luaperf.Line?
function M.line(oldest, newest)
  local on_the_way = logged("--ancestry-path", oldest .. ".." .. newest, "--")
  on_the_way[oldest] = logged("-1", oldest, "--")[oldest]
  if not on_the_way[newest] then
    return nil
  end
  local backwards = { on_the_way[newest] }
  while backwards[#backwards].commit ~= oldest do
    for _, parent in ipairs(backwards[#backwards].parents) do
      if on_the_way[parent] then
        table.insert(backwards, on_the_way[parent])
        break
      end
    end
  end
  local line = {}
  for i, commit in ipairs(backwards) do
    line[#backwards - i] = commit
  end
  return line
end

--- Returns a line for each branch that a commit merges into one of its parents. Each starts at the last commit
--- that the branch shares with that parent. A branch that shares none has no line.
---@param merge luaperf.LineCommit
---@param into string The parent's hash.
---@return luaperf.Line[]
function M.merged_lines(merge, into)
  local lines = {}
  for _, parent in ipairs(merge.parents) do
    local fork = parent ~= into and M.run("merge-base", into, parent)
    local line = fork and M.line(fork, parent)
    if line and #line > 0 then
      table.insert(lines, line)
    end
  end
  return lines
end

--- Returns the set of the files that differ between two commits.
---@param earlier string A commit's hash.
---@param later string Another commit's hash.
---@return table<string, true>
function M.changed_files(earlier, later)
  local files = {}
  for file in errors.must(M.run("diff-tree", "-r", "-z", "--name-only", earlier, later)):gmatch("[^\0]+") do
    files[file] = true
  end
  return files
end

--- Returns the line from one revision to a later one, and raises unless it has only first parents.
---@param from string
---@param to string
---@return luaperf.Line
function M.first_parent_line(from, to)
  local oldest = M.commit_of(from, "from")
  local newest = M.commit_of(to, "to")
  if not M.is_first_parent(oldest, { newest }) then
    errors.fail(
      "'%s' is not among the first parents of '%s'; --from is the older%s",
      from,
      to,
      shallow_advice()
    )
  end
  return assert(M.line(oldest, newest))
end

return M
