--- What git knows of a commit and its place in the history. The repository is only read.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local system = require "luaperf.util.system"

local M = {}

---@param ... string
---@return string? output
---@return string? message
local function git(...)
  -- Without this flag, git would refresh the user's index.
  return system.capture({ "git", "--no-optional-locks", ... })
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
  local why = system.find_program("git") and "is not a revision of a git repository here"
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

--- The main branch is the remote's default, or else main or master, or else the only one.
---@return string? name
---@return string[] tips
local function main_branch()
  local remote = git("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
  local only = git("for-each-ref", "--count=2", "--format=%(refname:short)", "refs/heads")
  for _, name in
    ipairs(
      check.join(
        { remote and remote:match("/(.*)") },
        { "main", "master" },
        { only and only:match("^[^\n]+$") }
      )
    )
  do
    local tips = check.join(
      { M.resolve("refs/heads/" .. name) },
      { M.resolve("refs/remotes/origin/" .. name) }
    )
    -- A CI job may have fetched just the branch that it tests.
    if
      tips[1]
      and (name ~= only or name == "main" or name == "master" or not git("remote"):find(".") or remote)
    then
      return name, tips
    end
  end
  return nil, {}
end

--- The name, if it is a branch's.
---@param name string?
---@return string?
function M.branch_named(name)
  return name and M.resolve("refs/heads/" .. name) and name
end

--- Nil for the main one. A commit that is not checked out on a branch is on the main one if that has it.
---@param commit string
---@param revision string? As the user named it; nil for the working tree.
---@param fork string?
---@param main string?
---@return string?
local function branch_of(commit, revision, fork, main)
  local current = git("symbolic-ref", "--quiet", "--short", "HEAD")
  local branch = not revision and current or M.branch_named(revision)
  if not branch and fork ~= commit then
    branch = current and git("merge-base", "--is-ancestor", commit, "HEAD") and current
      or (os.getenv("GITHUB_HEAD_REF") or ""):match(".+")
      or (os.getenv("CI_COMMIT_REF_NAME") or ""):match(".+")
      or "detached"
  end
  return branch ~= main and branch or nil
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
  local main, tips = main_branch()
  local fork = tips[1] and git("merge-base", commit, table.unpack(tips))
  return check.merge(M.facts(commit) or {}, {
    dirty = tree.dirty == true,
    changes = tree.dirty and core.digest(git("diff-index", "--patch", "--binary", "HEAD") or ""):sub(1, 8)
      or nil,
    branch = branch_of(commit, revision, fork, main),
    fork = fork ~= commit and fork or nil,
  })
end

--- The first-parent line from one commit to another, with both; the newest first.
---@param from string
---@param to string
---@return string[]
function M.range(from, to)
  local oldest, commits = M.commit_of(from, "from"), {}
  for commit in check.must(git("rev-list", "--first-parent", M.commit_of(to, "to"))):gmatch("%x+") do
    commits[#commits + 1] = commit
    if commit == oldest then
      return commits
    end
  end
  error(("'%s' is not among the first parents of '%s'; --from is the older"):format(from, to), 0)
end

return M
