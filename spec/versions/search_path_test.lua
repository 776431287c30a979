-- Where `require` looks in each version. The old version of the module is 20, and the new one is 60.
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local SPEC = versions.spec("require 'work'")

local function two_commits(module_file, spec_file)
  versions.commit("repo", { [module_file] = "return 20" })
  versions.commit("repo", { [module_file] = "return 60", [spec_file] = SPEC })
end

local function assert_each_runs_its_own(directory, arguments, environment)
  local compared = versions.outcome(directory, "compare --base HEAD~1 " .. arguments, environment)
  lu.assertEquals(compared, { 20, 60 }, arguments)
  lu.assertEquals(
    versions.outcome(directory, "run --rev HEAD~1 " .. arguments, environment),
    { 20 },
    arguments
  )
end

function T.LONG_a_new_spec_beside_the_modules_measures_those_of_the_revision()
  two_commits("lib/work.lua", "lib/work_bench.lua")
  assert_each_runs_its_own("repo", "lib/work_bench.lua")
  assert_each_runs_its_own("repo/lib", "work_bench.lua")
  assert_each_runs_its_own("repo", support.path("repo/lib/work_bench.lua"))
  lu.assertEquals(versions.outcome("repo", "run lib/work_bench.lua"), { 60 })
end

function T.a_backfill_files_each_commits_own_code()
  two_commits("lib/work.lua", "lib/work_bench.lua")
  local line =
    "cd repo && %s backfill --from HEAD~1 --store ../store --time 1ms --warmup 0 lib/work_bench.lua"
  support.output(line:format(support.command))
  local old = versions.git("repo", "rev-parse HEAD~1"):gsub("\n", "")
  local stored = require("cjson").decode(support.read("store/work/default/" .. old .. "/result.json"))
  lu.assertEquals(stored.results[1].size, 20)
end

function T.a_module_beside_the_spec_that_the_revision_lacks_is_not_borrowed()
  versions.commit("repo", { ["lib/other.lua"] = "return 1" })
  versions.commit("repo", { ["lib/work.lua"] = "return 60", ["lib/work_bench.lua"] = SPEC })
  support.assert_refused(versions.luaperf("repo", "run --rev HEAD~1 lib/work_bench.lua"), "'work' not found")
end

function T.LONG_every_way_to_name_a_directory_of_the_working_tree_means_each_trees_own()
  two_commits("lib/work.lua", "bench/s.lua")
  support.output('ln -s repo/lib link && ln -s "$PWD/repo/lib" repo/untracked')
  for _, path in ipairs({ support.path("repo/lib"), "../repo/lib", "../link", "untracked", "bench/../lib" }) do
    assert_each_runs_its_own("repo", "--path " .. path)
  end
  assert_each_runs_its_own("repo", "", versions.on_lua_path("repo/lib"))
  assert_each_runs_its_own("repo", "", versions.on_lua_path("link"))
end

function T.a_tracked_link_is_followed_in_each_tree()
  support.output("mkdir repo && ln -s v1 repo/current")
  versions.commit(
    "repo",
    { ["v1/work.lua"] = "return 20", ["v2/work.lua"] = "return 60", ["bench/s.lua"] = SPEC }
  )
  support.output("ln -sfn v2 repo/current")
  versions.commit("repo", {})
  assert_each_runs_its_own("repo", "--path current")
end

function T.a_subdirectory_reaches_the_modules_above_it()
  two_commits("src/work.lua", "bench/s.lua")
  assert_each_runs_its_own("repo/bench", "--path ../src s.lua")
  local same =
    versions.measure("repo/bench", "compare --base HEAD --path ../src s.lua --fail-over 20% --metric size")
  lu.assertEquals({ same.status, same.codes }, { 0, { "same_version" } })
end

function T.directories_outside_git_keep_their_own_modules_too()
  for name, size in pairs({ old = 20, new = 60 }) do
    support.write(name .. "/lib/work.lua", "return " .. size)
    support.write(name .. "/bench/s.lua", SPEC)
  end
  local absolute = "compare --base old --head new --path " .. support.path("new/lib")
  lu.assertEquals(versions.outcome(".", absolute), { 20, 60 })
  lu.assertEquals(
    versions.outcome("new/bench", "compare --base ../../old/bench --path ../lib s.lua"),
    { 20, 60 }
  )
end

function T.a_checkout_inside_the_project_is_not_taken_for_the_project()
  two_commits("lua/work.lua", "bench/s.lua")
  support.write("repo/tmp/.keep", "")
  assert_each_runs_its_own("repo", "", "TMPDIR=$PWD/tmp")
end

function T.a_path_that_leaves_the_repository_is_shared()
  two_commits("lua/work.lua", "bench/s.lua")
  support.write("shared/factor.lua", "return 1")
  support.write("outside.lua", versions.spec("require 'work' * require 'factor'"))
  assert_each_runs_its_own("repo", "--path ../shared ../outside.lua")
end

function T.LONG_rocks_that_are_installed_inside_the_project_are_shared()
  two_commits("lua/work.lua", "bench/s.lua")
  support.write("repo/bench/s.lua", versions.spec("require 'work' * require 'factor'"))
  for _, rocks in ipairs({ "lua_modules/share/lua/5.4", "lua_modules/lib64/lua/5.4" }) do
    support.write("repo/" .. rocks .. "/factor.lua", "return 1")
    assert_each_runs_its_own("repo", "", versions.on_lua_path("repo/" .. rocks))
    assert_each_runs_its_own("repo", "--path " .. rocks)
  end
end

function T.both_sides_use_heads_helpers_unless_their_directory_is_named()
  local spec = versions.spec("require 'work' + require 'helper'")
  versions.commit(
    "repo",
    { ["work.lua"] = "return 20", ["bench/helper.lua"] = "return 1", ["bench/s.lua"] = spec }
  )
  versions.commit("repo", { ["work.lua"] = "return 60", ["bench/helper.lua"] = "return 2" })
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1 bench/s.lua"), { 22, 62 })
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1 --path bench bench/s.lua"), { 21, 62 })
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD~1 bench/s.lua"), { 21 })
end

function T.a_spec_that_is_named_after_a_dependency_finds_no_copy_of_itself()
  support.write("installed/factor.lua", "return 1")
  versions.commit("repo", {
    ["lib/work.lua"] = "return 20",
    ["lib/factor.lua"] = versions.spec("require 'work' * require 'factor'"),
  })
  versions.commit("repo", { ["lib/work.lua"] = "return 60" })
  assert_each_runs_its_own("repo", "lib/factor.lua", versions.on_lua_path("installed"))
end

return T
