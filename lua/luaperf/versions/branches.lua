--- Works out which branch a commit belongs to, and where that branch left the main one.
--- A store files a run by these facts, and orders its commits by what is seen here of the main branch.
---
--- A tip is the newest commit of a branch. Its first parents are the commits that were the tip before it.
local core = require "luaperf.core"
local git = require "luaperf.versions.git"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local LOCAL_PREFIX = "refs/heads/"
local REMOTE_PREFIX = "refs/remotes/origin/"

--- A sighting lists at most this many commits. Beyond them, the history is as unknown as a shallow clone's.
local MAX_COMMITS = 100000

--- Only this many of a branch's earlier tips are looked at.
local MAX_EARLIER_TIPS = 1000

---@class luaperf.MainBranch
---@field name string? Nil if no branch can be taken for the main one.
---@field tips string[] Its newest commit here and on the remote, as far as they exist.

--- Returns the newest commit of a branch here and on the remote "origin", as far as they exist.
---@param name string
---@return string[]
local function tips_of(name)
  local tips = {}
  for _, prefix in ipairs({ LOCAL_PREFIX, REMOTE_PREFIX }) do
    local tip = git.resolve(prefix .. name)
    if tip then
      table.insert(tips, tip)
    end
  end
  return tips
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

--- Returns whether a commit is one of the tips or among their first parents. A commit that was merged
--- in is neither, because it never was the tip.
---@param commit string
---@param tips string[]
---@return boolean
local function is_first_parent(commit, tips)
  for _, tip in ipairs(tips) do
    if tip == commit then
      return true
    end
    local later = git.run("rev-list", "--first-parent", "--parents", tip, "^" .. commit) or ""
    local parent_of_oldest = later:match("[^\n]*$"):match("^%x+ (%x+)")
    if parent_of_oldest == commit then
      return true
    end
  end
  return false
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
  elseif is_first_parent(commit, main.tips) then
    return nil
  end

  if not branch and current and is_first_parent(commit, { git.resolve("HEAD") }) then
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

--- Returns the parents that a commit itself names. At the edge of a shallow clone, git lists none.
---@param commit string
---@return string[]?
local function stated_parents(commit)
  local object = git.run("cat-file", "commit", commit)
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
local function graph_of(tips, excluded)
  local arguments = { "rev-list", "--ignore-missing", "--parents", "--max-count=" .. MAX_COMMITS }
  local output = git.run(table.unpack(tables.join(arguments, tips, { "--not" }, excluded, { "--" })))
  local graph = {}
  for commit, parents in (output or ""):gmatch("(%x+)([^\n]*)") do
    graph[commit] = parents ~= "" and hashes_in(parents) or stated_parents(commit)
  end
  return graph
end

--- Returns what this clone knows of one tip of the main branch. The reflog has the earlier tips.
---@param tip string
---@param ref string? The ref that points to it.
---@param covered string[] Commits whose ancestors need not be listed.
---@return luaperf.Sighting
local function sighting_of(tip, ref, covered)
  local reflog = ref and git.run("rev-list", "--walk-reflogs", "--max-count=" .. MAX_EARLIER_TIPS, ref, "--")
  local earlier_tips = {}
  for _, commit in ipairs(hashes_in(reflog)) do
    if commit ~= tip or earlier_tips[1] then
      table.insert(earlier_tips, commit)
    end
  end
  -- A shallow clone cannot tell an earlier tip that was dropped from one that lies beyond its edge.
  local is_shallow = git.run("rev-parse", "--is-shallow-repository") == "true"
  local dropped = earlier_tips[1] and not is_shallow and graph_of(earlier_tips, { tip }) or {}
  return {
    tip = tip,
    committed = tonumber(git.run("log", "-1", "--no-show-signature", "--format=%ct", tip, "--") or ""),
    parents = tables.merge(graph_of({ tip }, covered), dropped),
    dropped = text.keys(dropped),
    restored = tables.set(earlier_tips)[tip],
    shallow = is_shallow or nil,
  }
end

--- Returns what this clone knows of the main branch: on the remote, and here if that has other commits.
---@param commit string It stands for the tip in a clone that has no main branch.
---@param covered string[]
---@return luaperf.Sighting[]
local function sightings_of_main(commit, covered)
  local name = M.main().name
  local pushed = name and git.resolve(REMOTE_PREFIX .. name)
  local own = name and git.resolve(LOCAL_PREFIX .. name)
  if not pushed then
    return { sighting_of(own or commit, own and LOCAL_PREFIX .. name, covered) }
  end
  local sightings = { sighting_of(pushed, REMOTE_PREFIX .. name, covered) }
  if own and not git.run("merge-base", "--is-ancestor", own, pushed) then
    local sighting = sighting_of(own, LOCAL_PREFIX .. name, tables.join(covered, { pushed }))
    table.insert(sightings, tables.merge(sighting, { unpushed = true }))
  end
  return sightings
end

--- Tells a store what the repository here knows of the main branch, if a run of that branch was made from it.
--- Raises if the store cannot be written.
---@param store luaperf.Store
---@param meta luaperf.Meta The run's. It must have been through filing.apply.
function M.record(store, meta)
  local commit = meta.commit
  if commit and not meta.branch and not meta.try and git.resolve(commit) == commit then
    store:add_sightings(function(covered)
      return sightings_of_main(commit, covered)
    end)
  end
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
    parents = stated_parents(commit),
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
