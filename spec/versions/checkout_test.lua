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

-- Returns a shell line that lists the mode, the target and the bytes of each file below the current directory.
local function listing_to(name)
  local files = "find . -mindepth 1 -name .git -prune -o -print | LC_ALL=C sort | while read -r name; do "
    .. 'stat -c \'%N %A\' "$name"; test ! -f "$name" || od -c "$name"; done >'
  return files .. support.quote(support.path(name))
end

-- Asserts that luaperf checks HEAD~1 out byte for byte as `git worktree add` does, and changes nothing in "repo".
-- Returns the listing.
local function assert_as_git_does(environment)
  local before = versions.snapshot("repo")
  local arguments = "run --rev HEAD~1 --build " .. support.quote(listing_to("ours"))
  local result = versions.luaperf("repo", arguments, environment)
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertEquals(versions.snapshot("repo"), before)
  support.output(("cd repo && %s git worktree add -q --detach ../gits HEAD~1"):format(environment))
  support.output("cd gits && " .. listing_to("theirs"))
  versions.git("repo", "worktree remove --force ../gits")
  lu.assertEquals(support.read("ours"), support.read("theirs"))
  return support.read("ours")
end

-- Makes "repo" with two commits. The first has a text file, a script and a symbolic link.
local function plain_repository(init_flags)
  support.output("git init -qb main " .. (init_flags or "") .. " repo")
  support.output("cd repo && ln -s data.txt link && echo true >script && chmod +x script")
  versions.commit("repo", { ["data.txt"] = "one $Id$\ntwo\n", ["bench/s.lua"] = versions.spec("1") })
  versions.commit("repo", { ["data.txt"] = "three\n" })
end

function T.LONG_either_hash_function_works_whatever_new_repositories_get()
  for format, default in pairs({ sha1 = "sha256", sha256 = "sha1" }) do
    plain_repository("--object-format=" .. format)
    support.write("global", "[init]\ndefaultObjectFormat = " .. default .. "\ndefaultRefFormat = reftable\n")
    assert_as_git_does("GIT_DEFAULT_HASH=" .. default)
    assert_as_git_does("GIT_CONFIG_GLOBAL=" .. support.path("global"))
    support.output("rm -rf repo")
  end
end

-- Each of these shell lines changes what git checks out of plain_repository.
local CUSTOMISATIONS = {
  autocrlf = "git config core.autocrlf true",
  key_without_value = "printf '[core]\\nautocrlf\\n' >>.git/config",
  eol = "git config core.eol crlf && echo '*.txt text' >.git/info/attributes",
  symlinks = "git config core.symlinks false",
  ident = "echo '*.txt ident' >../attributes && git config core.attributesFile \"$PWD/../attributes\"",
  encoding = "echo '*.txt working-tree-encoding=UTF-16LE' >.git/info/attributes",
  filter = "git config filter.up.smudge 'tr a-z A-Z' && echo '*.txt filter=up' >.git/info/attributes",
  filter_with_a_key = "echo key >.git/key && echo '*.txt filter=k' >.git/info/attributes && "
    .. [[git config filter.k.smudge 'cat - "$(git rev-parse --git-common-dir)/key"; echo %f']],
  filter_that_asks_git = "git tag v1 HEAD~1 && echo '*.txt filter=v' >.git/info/attributes && "
    .. "git config filter.v.smudge 'cat; git describe --tags'",
  relative_include = "git config -f .git/more core.autocrlf true && git config include.path more",
  conditional_include = "git config -f ../more core.autocrlf true && "
    .. 'git config -f ../global "includeIf.gitdir:$(pwd -P)/.path" more',
  worktree_config = "git config extensions.worktreeConfig true && git config --worktree core.autocrlf true",
  replaced_blob = "git replace HEAD~1:data.txt $(echo other | git hash-object -w --stdin)",
  replaced_commit = "git replace HEAD~1 $(" .. support.GIT .. "commit-tree -m other HEAD^{tree})",
  graft = 'echo "$(git rev-parse HEAD~1) $('
    .. support.GIT
    .. "commit-tree -m root HEAD^{tree})\" >.git/info/grafts && echo '*.txt filter=n' >.git/info/attributes && "
    .. "git config filter.n.smudge 'cat; git rev-list --count HEAD'",
}

function T.LONG_every_way_to_customise_a_checkout_gives_what_git_gives()
  local environment = "GIT_CONFIG_GLOBAL=" .. support.path("global")
  plain_repository("--template=")
  support.output("mkdir repo/.git/info && touch global && cp -a repo plain")
  local plain = assert_as_git_does(environment)
  for name, line in pairs(CUSTOMISATIONS) do
    support.output("rm -rf repo global && touch global && cp -a plain repo && cd repo && " .. line)
    lu.assertNotEquals(assert_as_git_does(environment), plain, name)
  end
end

function T.a_setting_of_the_repository_wins_over_a_global_one_and_none_is_doubled()
  plain_repository()
  support.write("global", "[core]\nautocrlf = true\n[http]\nextraHeader = a\n")
  versions.git("repo", "config core.autocrlf false")
  versions.git("repo", "config http.extraHeader b")
  local environment = "GIT_CONFIG_GLOBAL=" .. support.path("global")
  lu.assertNotStrContains(assert_as_git_does(environment), "\\r")
  local build = "git config --get-all http.extraHeader >" .. support.path("headers")
  versions.luaperf("repo", "run --rev HEAD --build " .. support.quote(build), environment)
  lu.assertEquals(support.read("headers"), "a\nb\n")
end

function T.a_filter_works_in_a_repository_whose_path_has_special_characters()
  plain_repository()
  support.output("cd repo && " .. CUSTOMISATIONS.filter_with_a_key)
  local directory = support.quote("it's 100%f $x")
  support.output("mv repo " .. directory)
  versions.luaperf(directory, "run --rev HEAD~1 --build " .. support.quote("cp data.txt " .. support.path()))
  lu.assertEquals(support.read("data.txt"), "one $Id$\ntwo\nkey\ndata.txt\n")
end

function T.a_filter_that_fails_stops_it_although_git_would_go_on()
  plain_repository()
  support.write("repo/.git/info/attributes", "*.txt filter=broken")
  versions.git("repo", "config filter.broken.smudge 'exit 1'")
  support.assert_refused(
    versions.luaperf("repo", "run --rev HEAD~1"),
    "cannot check out",
    "data.txt",
    "broken"
  )
end

function T.a_sparse_working_tree_still_gives_whole_checkouts()
  versions.commit(
    "repo",
    { ["lua/work.lua"] = "return 20", ["bench/s.lua"] = versions.spec("require 'work'") }
  )
  versions.git("repo", "sparse-checkout set --sparse-index bench")
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD"), { 20 })
end

function T.a_build_that_uses_git_changes_nothing_of_the_users_and_runs_no_hook()
  plain_repository()
  support.write("repo/.git/hooks/post-index-change", "#!/bin/sh\ntouch " .. support.path("repo/hooked"))
  support.output("chmod +x repo/.git/hooks/post-index-change")
  support.output("cd repo && git config core.splitIndex true")
  local before = versions.snapshot("repo")
  local build =
    "git diff --quiet HEAD && git tag built && git config a.b c && git branch -D main && git gc -q"
  local result = versions.luaperf("repo", "run --rev HEAD~1 --build " .. support.quote(build .. " >&2"))
  lu.assertEquals({ result.status, versions.snapshot("repo") }, { 0, before }, result.stderr)
end

local function two_versions_below(directory)
  versions.commit(directory, {
    ["sub/lua/work.lua"] = "return 20",
    ["sub/bench/s.lua"] = versions.spec("require 'work'"),
  })
  versions.commit(directory, { ["sub/lua/work.lua"] = "return 60" })
end

function T.a_hook_of_a_linked_worktree_may_run_it_in_a_subdirectory()
  two_versions_below("repo")
  versions.git("repo", "worktree add -q --detach ../linked")
  local hook = "#!/bin/sh\ncd sub && %s %s --processes 5 --samples 1 --time 1ms -o %s\n"
  support.write(
    "repo/.git/hooks/post-commit",
    hook:format(support.command, "compare --base HEAD~2", support.path("out.json"))
  )
  support.output("chmod +x repo/.git/hooks/post-commit")
  versions.git("linked", "commit -q --allow-empty -m empty")
  local result = support.decoded({ stdout = assert(support.read("out.json")), stderr = "" })
  lu.assertEquals(result.entries["work@base"].summary.size.value, 20)
  lu.assertEquals(result.entries["work@head"].summary.size.value, 60)
  lu.assertEquals(result.run.meta.head.commit .. "\n", versions.git("linked", "rev-parse HEAD"))
  lu.assertEvalToFalse(result.run.meta.head.dirty)
end

function T.a_working_tree_that_only_variables_tie_to_its_repository_can_be_compared()
  two_versions_below("repo")
  support.output("mv repo/.git apart")
  lu.assertEquals(versions.outcome("repo/sub", COMPARE, "GIT_DIR=../../apart GIT_WORK_TREE=.."), { 20, 60 })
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

function T.LONG_a_file_in_lfs_has_its_contents_however_the_filter_is_set_up()
  lfs_origin()
  support.output("mv origin repo")
  assert_complete_and_untouched(NO_LFS_FILTER)
  assert_complete_and_untouched("GIT_LFS_SKIP_SMUDGE=1")
end

function T.lfs_contents_come_from_the_storage_that_the_repository_names()
  lfs_origin()
  support.output("mv origin repo && mv repo/.git/lfs repo/.git/large")
  versions.git("repo", "config lfs.storage large")
  -- git runs the filter on a file that is as new as the index, and the filter writes to the storage.
  support.output("cd repo && touch -d '1 minute ago' data && git status")
  assert_complete_and_untouched()
end

local function lfs_clone()
  lfs_origin()
  clone("", NO_LFS_FILTER)
  versions.git("repo", "lfs install --local --skip-smudge")
end

function T.LONG_an_old_file_in_lfs_is_downloaded_or_named()
  lfs_clone()
  versions.git("repo", "lfs pull")
  lu.assertEquals(versions.outcome("repo", COMPARE), { 20, 60 })
  support.output("mv origin gone")
  support.assert_refused(versions.luaperf("repo", COMPARE), "cannot check out 'HEAD~1'", "data")
end

function T.LONG_a_pointer_in_the_working_tree_is_refused_unless_it_is_left_out_on_purpose()
  lfs_clone()
  support.assert_refused(versions.luaperf("repo", COMPARE), "data is only a Git LFS pointer", "git lfs pull")
  versions.git("repo", "config lfs.fetchexclude data")
  lu.assertEquals(versions.luaperf("repo", COMPARE).status, 0)
end

function T.without_git_lfs_the_file_is_named()
  lfs_origin()
  support.output("mkdir bin && for name in git env sh; do ln -s $(command -v $name) bin; done")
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

function T.a_submodule_is_checked_out_with_its_own_settings()
  origin_with_submodule()
  support.write("origin/.git/modules/vendor/info/attributes", "work.lua filter=triple")
  versions.git("origin/vendor", "config filter.triple.smudge 'sed s/20/60/'")
  lu.assertEquals(versions.outcome("origin", "run --rev HEAD"), { 60 })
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
