-- A checkout has the real contents of every file, or the command stops and gives the cause.
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local COMPARE = "compare --base HEAD~1"

-- Hides the filter that a system-wide `git lfs install` configures.
local NO_LFS_FILTER = "GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null"

local function clone(flags, environment)
  support.output(('%s %sclone -q %s "file://$PWD/origin" repo'):format(environment or "", support.GIT, flags))
end

local function partial_clone(filter)
  versions.commit(
    "origin",
    { ["lua/work.lua"] = "return 20", ["bench/s.lua"] = versions.spec("require 'work'") }
  )
  versions.commit("origin", { ["lua/work.lua"] = "return 60" })
  versions.git("origin", "config uploadpack.allowFilter true")
  clone("--filter=" .. filter)
end

local function assert_complete_and_untouched(environment)
  local before = versions.snapshot("repo")
  lu.assertEquals(versions.outcome("repo", COMPARE, environment), { 20, 60 })
  lu.assertEquals(versions.snapshot("repo"), before)
end

function T.a_clone_without_blobs_gets_them_from_its_remote()
  partial_clone("blob:none")
  assert_complete_and_untouched()
end

function T.a_clone_without_trees_gets_them_from_its_remote()
  partial_clone("tree:0")
  assert_complete_and_untouched()
end

function T.a_partial_clone_whose_remote_is_gone_stops_with_the_cause()
  partial_clone("blob:none")
  support.output("mv origin gone")
  support.assert_refused(versions.luaperf("repo", COMPARE), "cannot check out 'HEAD~1'", "promisor remote")
end

function T.a_damaged_repository_stops_with_the_file_that_cannot_be_read()
  versions.commit("repo", { ["work.lua"] = "return 20", ["bench/s.lua"] = versions.spec("require 'work'") })
  local blob = versions.git("repo", "rev-parse HEAD:work.lua")
  versions.commit("repo", { ["work.lua"] = "return 60" })
  support.output(("rm -f repo/.git/objects/%s/%s"):format(blob:sub(1, 2), blob:sub(3, -2)))
  support.assert_refused(versions.luaperf("repo", COMPARE), "cannot check out 'HEAD~1'", "work.lua")
end

local function lfs_origin()
  support.needs_program("git-lfs")
  support.output("git init -qb main origin && cd origin && git lfs install --local && git lfs track data")
  versions.commit("origin", {
    data = ("x"):rep(20),
    ["work.lua"] = "return #io.open('data'):read('a')",
    ["bench/s.lua"] = versions.spec("require 'work'"),
  })
  versions.commit("origin", { data = ("x"):rep(60) })
end

function T.a_file_in_lfs_has_its_contents_however_the_filter_is_set_up()
  lfs_origin()
  support.output("mv origin repo")
  assert_complete_and_untouched(NO_LFS_FILTER)
  assert_complete_and_untouched("GIT_LFS_SKIP_SMUDGE=1")
end

local function lfs_clone()
  lfs_origin()
  clone("", NO_LFS_FILTER)
  versions.git("repo", "lfs install --local --skip-smudge")
end

function T.an_old_file_in_lfs_is_downloaded_or_named()
  lfs_clone()
  versions.git("repo", "lfs pull")
  lu.assertEquals(versions.outcome("repo", COMPARE), { 20, 60 })
  support.output("mv origin gone")
  support.assert_refused(versions.luaperf("repo", COMPARE), "cannot check out 'HEAD~1'", "data")
end

function T.a_pointer_in_the_working_tree_is_refused_unless_it_is_left_out_on_purpose()
  lfs_clone()
  support.assert_refused(versions.luaperf("repo", COMPARE), "data is only a Git LFS pointer", "git lfs pull")
  versions.git("repo", "config lfs.fetchexclude data")
  lu.assertEquals(versions.luaperf("repo", COMPARE).status, 0)
end

function T.without_git_lfs_the_file_is_named()
  lfs_origin()
  support.output(
    "mkdir bin && for name in git env sh mktemp chmod rm; do ln -s $(command -v $name) bin; done"
  )
  local result = versions.luaperf("origin", "run --rev HEAD~1", "PATH=" .. support.path("bin"))
  support.assert_refused(result, "data is kept in Git LFS, and git-lfs is not installed")
end

local function origin_with_submodule()
  versions.commit("inner", { ["work.lua"] = "return 20" })
  versions.commit("origin", { ["bench/s.lua"] = versions.spec("require 'vendor.work'") })
  versions.git("origin", 'submodule -q add "file://$PWD/../inner" vendor')
  versions.commit("origin", {})
end

function T.a_submodule_that_was_never_fetched_stops_it_unless_the_working_tree_lacks_it_too()
  origin_with_submodule()
  versions.commit("origin", { ["one.lua"] = "return 1", ["bench/s.lua"] = versions.spec("require 'one'") })
  clone("")
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD"), { 1 })
  versions.git("repo", "rm -q vendor")
  support.assert_refused(versions.luaperf("repo", "run --rev HEAD"), "submodule vendor", "submodule update")
  versions.git("repo", "config submodule.vendor.update none")
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD"), { 1 })
end

function T.a_submodule_that_was_removed_since_is_still_found()
  origin_with_submodule()
  versions.git("origin", "rm -q vendor")
  versions.commit("origin", {})
  lu.assertEquals(versions.outcome("origin", "run --rev HEAD~1"), { 20 })
end

function T.a_submodule_that_lacks_the_old_commit_gets_a_fetch_that_works()
  origin_with_submodule()
  versions.commit("inner", { ["work.lua"] = "return 60" })
  versions.git("origin/vendor", "pull -q")
  versions.commit("origin", {})
  clone("--recurse-submodules --shallow-submodules")
  local result = versions.luaperf("repo", COMPARE)
  support.assert_refused(result, "submodule vendor lacks a commit")
  support.output(result.stderr:match("\n  (git [^\n]*)"))
  lu.assertEquals(versions.outcome("repo", COMPARE), { 20, 60 })
end

return T
