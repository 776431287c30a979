--- What git knows of a commit and its place in the history. The repository is only read.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

---@param ... string
---@return string? output
---@return string? message
local function git(...)
  -- Without this flag, git would refresh the user's index.
  return subprocess.capture({ "git", "--no-optional-locks", ... })
end

---@param name string
---@return string? commit
function M.resolve(name)
  return not name:find("^%-") and git("rev-parse", "--verify", "--quiet", name .. "^{commit}") or nil
end

--- Raises if there is none.
---@param name string
---@param role string For the message.
---@return string commit
function M.commit_of(name, role)
  local why = subprocess.find_program("git") and "is not a revision of a git repository here"
    or "needs git, which is not installed"
  return M.resolve(name) or error(("%s: '%s' %s"):format(role, name, why), 0)
end

---@param directory string
---@return string? commit
---@return boolean? dirty Tracked files differ from it.
function M.state(directory)
  local commit = git("-C", directory, "rev-parse", "--verify", "--quiet", "HEAD")
  return commit, commit and git("-C", directory, "status", "--porcelain", "--untracked-files=no") ~= ""
end

--- The main branch is the one in luaperf.main, or the remote's default, or main or master, or the only one.
---@return string? name
---@return string[] tips
function M.main_branch()
  local remote = git("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
  local named = git("config", "--get", "luaperf.main") or remote and remote:match("^refs/remotes/origin/(.*)")
  -- With a remote, a CI job may have fetched just the branch that it tests.
  local only = git("remote") == "" and git("for-each-ref", "--count=2", "--format=%(refname)", "refs/heads")
  for _, name in
    ipairs(named and { named } or { "main", "master", only and only:match("^refs/heads/([^\n]+)$") or nil })
  do
    local tips = tables.join(
      { M.resolve("refs/heads/" .. name) },
      { M.resolve("refs/remotes/origin/" .. name) }
    )
    if tips[1] or named then
      return name, tips
    end
  end
  return nil, {}
end

--- The branch that a revision names, here or on a remote.
---@param name string?
---@return string?
function M.branch_named(name)
  local function exists(prefix)
    return name and not name:find("%f[^/\0]HEAD$") and git("show-ref", "--verify", "--quiet", prefix .. name)
  end
  return exists("refs/heads/") and name or name and exists("refs/remotes/") and name:match("/(.*)") or nil
end

--- Whether a commit is a tip or one of its first parents. One that was merged in is not: it never was the tip.
---@param commit string
---@param tips string[]
---@return boolean
local function is_on_line(commit, tips)
  for _, tip in ipairs(tips) do
    local later = tip == commit and ""
      or git("rev-list", "--first-parent", "--parents", tip, "^" .. commit)
      or ""
    if tip == commit or later:match("[^\n]*$"):match("^%x+ (%x+)") == commit then
      return true
    end
  end
  return false
end

--- Nil for the main one.
---@param commit string
---@param revision string? As the user named it; nil for the working tree.
---@param main string?
---@param tips string[]
---@return string?
local function branch_of(commit, revision, main, tips)
  local current = (git("symbolic-ref", "--quiet", "HEAD") or ""):match("^refs/heads/(.*)")
  local branch = not revision and current or M.branch_named(revision)
  if branch and branch ~= main or is_on_line(commit, tips) then
    return branch ~= main and branch or nil
  end
  branch = branch
    or current and is_on_line(commit, { M.resolve("HEAD") }) and current
    or (os.getenv("GITHUB_HEAD_REF") or ""):match(".+")
    or (os.getenv("CI_COMMIT_REF_NAME") or ""):match(".+")
    or "detached"
  local called_main = branch == (main or os.getenv("CI_DEFAULT_BRANCH") or "main")
  -- A fork's main branch is not ours.
  return not called_main and branch or tips[1] and branch .. " (unmerged)" or nil
end

--- The fields of a luaperf.Meta that are the commit's own.
---@param commit string?
---@return table?
function M.facts(commit)
  local log = commit and git("log", "-1", "--no-show-signature", "--format=%ct %s", commit)
  local time, subject = (log or ""):match("^(%d+) (.*)")
  local whole = time and git("rev-parse", "--is-shallow-repository") == "false"
  return commit
    and {
      commit = commit,
      subject = subject,
      committed = time and tonumber(time),
      depth = whole and tonumber(git("rev-list", "--count", "--first-parent", commit) or "") or nil,
    }
end

--- The fields of a luaperf.Meta that place a tree's commit.
---@param tree luaperf.Tree Before it is built.
---@param revision string?
---@return table
function M.describe(tree, revision)
  local commit = tree.commit
  if not commit then
    return {}
  end
  local main, tips = M.main_branch()
  local fork = tips[1] and git("merge-base", commit, table.unpack(tips))
  return tables.merge(M.facts(commit) or {}, {
    dirty = tree.dirty == true,
    changes = tree.dirty and core.digest(git("diff-index", "--patch", "--binary", "HEAD") or ""):sub(1, 8)
      or nil,
    branch = branch_of(commit, revision, main, tips),
    fork = fork ~= commit and fork or nil,
  })
end

--- The first-parent line from one commit to another, with both; the newest first.
---@param from string
---@param to string
---@return string[]
function M.range(from, to)
  local oldest, commits = M.commit_of(from, "from"), {}
  for commit in errors.must(git("rev-list", "--first-parent", M.commit_of(to, "to"))):gmatch("%x+") do
    commits[#commits + 1] = commit
    if commit == oldest then
      return commits
    end
  end
  error(("'%s' is not among the first parents of '%s'; --from is the older"):format(from, to), 0)
end

return M
