--- Works out which branch a commit belongs to, and where that branch left the main one. A store files a run by these
--- facts. It runs in the tool.
local core = require "luaperf.core"
local git = require "luaperf.versions.git"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.MainBranch
---@field name string? Nil if no branch can be taken for the main one.
---@field tips string[] Its newest commit here and on the remote "origin", as far as they exist.

---@param name string
---@return string[]
local function tips_of(name)
  return tables.join({ git.resolve("refs/heads/" .. name) }, { git.resolve("refs/remotes/origin/" .. name) })
end

--- Returns the main branch that the setting luaperf.main names, or else the remote's default branch.
---@return string?
local function configured_main()
  local name = git.run("config", "--get", "luaperf.main")
  if name then
    return name
  end
  local default = git.run("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
  return default and default:match("^refs/remotes/origin/(.*)")
end

--- Returns the branch of a repository that has just one, and no remote. With a remote, a CI job may
--- have fetched only the branch that it tests.
---@return string?
local function only_branch()
  if git.run("remote") ~= "" then
    return nil
  end
  local refs = git.run("for-each-ref", "--count=2", "--format=%(refname)", "refs/heads")
  return refs and refs:match("^refs/heads/([^\n]+)$")
end

--- Returns the configured main branch, or else main, master or the only branch.
---@return luaperf.MainBranch
function M.main()
  local configured = configured_main()
  if configured then
    return { name = configured, tips = tips_of(configured) }
  end
  for _, name in ipairs({ "main", "master", only_branch() }) do
    local tips = tips_of(name)
    if #tips > 0 then
      return { name = name, tips = tips }
    end
  end
  return { tips = {} }
end

--- Returns the branch that a revision names, here or on a remote, or nil if it names none.
---@param revision string?
---@return string?
function M.named(revision)
  -- "HEAD" and "origin/HEAD" only point to a branch, and are not the name of one.
  if not revision or revision:find("%f[^/\0]HEAD$") then
    return nil
  elseif git.run("show-ref", "--verify", "--quiet", "refs/heads/" .. revision) then
    return revision
  elseif git.run("show-ref", "--verify", "--quiet", "refs/remotes/" .. revision) then
    return revision:match("/(.*)")
  end
  return nil
end

--- Returns the branch that a CI service says it is testing.
---@return string?
local function branch_in_ci()
  for _, variable in ipairs({ "GITHUB_HEAD_REF", "CI_COMMIT_REF_NAME" }) do
    local name = os.getenv(variable)
    if name and name ~= "" then
      return name
    end
  end
  return nil
end

--- Returns the branch of a commit, or nil for the main branch.
---@param commit string
---@param revision string? As the user named it; nil for the working tree.
---@param main luaperf.MainBranch
---@return string?
local function branch_of(commit, revision, main)
  local current = (git.run("symbolic-ref", "--quiet", "HEAD") or ""):match("^refs/heads/(.*)")
  local branch = current
  if revision then
    branch = M.named(revision)
  end
  if branch and branch ~= main.name then
    return branch
  elseif git.is_first_parent(commit, main.tips) then
    return nil
  end

  if not branch and current and git.is_first_parent(commit, { git.resolve("HEAD") }) then
    branch = current
  end
  branch = branch or branch_in_ci() or "detached"
  local main_name = main.name or os.getenv("CI_DEFAULT_BRANCH") or "main"
  if branch ~= main_name then
    return branch
  elseif #main.tips > 0 then
    -- The commit is not on this repository's main branch, so it is on a fork's branch of that name.
    return branch .. " (unmerged)"
  end
  return nil
end

--- Returns the fields of a luaperf.Meta that place a tree's commit in the history. Besides those of
--- git.facts, `parents` are the commit's, `changes` is a digest of the uncommitted changes, `fork` is where the
--- commit left the main branch, and `remote` is the repository's web address.
---@param tree luaperf.Tree It must not be built yet, because a build may change tracked files.
---@param revision string? As the user named it; nil for the working tree.
---@return table
function M.describe(tree, revision)
  local commit = tree.commit
  if not commit then
    return {}
  end
  local main = M.main()
  local place = {
    dirty = tree.dirty == true,
    branch = branch_of(commit, revision, main),
    parents = git.stated_parents(commit),
    remote = git.remote(),
  }
  if tree.dirty then
    local patch = git.run("diff-index", "--patch", "--binary", "HEAD") or ""
    place.changes = core.digest(patch):sub(1, 8)
  end
  if #main.tips > 0 then
    local fork = git.run("merge-base", commit, table.unpack(main.tips))
    if fork ~= commit then
      place.fork = fork
    end
  end
  return tables.merge(git.facts(commit) or {}, place)
end

return M
