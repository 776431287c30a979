-- Which commits a comparison is of, and what it says about them.
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local SPEC = versions.spec("require 'work'")

-- The branch "topic" leaves main at a size of 40. Later main goes down to 20, and topic up to 41.
local function diverged(directory)
  versions.commit(directory, { ["work.lua"] = "return 40", ["bench/s.lua"] = SPEC })
  versions.git(directory, "branch topic")
  versions.commit(directory, { ["work.lua"] = "return 20" })
  versions.git(directory, "checkout -q topic")
  versions.commit(directory, { ["work.lua"] = "return 41" })
end

function T.LONG_three_dots_mean_the_merge_base()
  diverged("repo")
  for _, base in ipairs({ "main...", "main...topic", "...main" }) do
    lu.assertEquals(versions.outcome("repo", "compare --base " .. base), { 40, 41 }, base)
  end
  versions.git("repo", "checkout -q main")
  lu.assertEquals(versions.outcome("repo", "compare --base main... --head topic"), { 40, 41 })
  support.assert_refused(
    versions.luaperf("repo", "compare --base main...absent"),
    "'absent' is not a revision"
  )
  versions.git("repo", "checkout -q --orphan unrelated")
  versions.git("repo", "commit -qm unrelated")
  support.assert_refused(versions.luaperf("repo", "compare --base main..."), "no commit in common")
end

function T.only_a_base_with_commits_that_head_lacks_earns_a_warning()
  diverged("repo")
  local result = versions.measure("repo", "compare --base main --fail-over 200% --metric size")
  lu.assertEquals({ result.status, result.codes }, { 0, { "base_is_ahead" } })
  lu.assertStrMatches(result.words, "main has 1 commit that head lacks.*%-%-base main%.%.%.HEAD")
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1"), { 40, 41 })
end

function T.an_ancestor_beyond_the_end_of_a_shallow_history_earns_no_warning()
  versions.commit("origin", { ["work.lua"] = "return 20", ["bench/s.lua"] = SPEC })
  versions.git("origin", "checkout -qb topic")
  versions.commit("origin", { ["work.lua"] = "return 30" })
  versions.commit("origin", { ["work.lua"] = "return 60" })
  versions.git(".", 'clone -q --depth 1 --no-single-branch "file://$PWD/origin" repo')
  lu.assertEquals(versions.outcome("repo", "compare --base origin/main"), { 20, 60 })
  support.assert_refused(versions.luaperf("repo", "compare --base origin/main..."), "This clone is shallow")
  support.assert_refused(versions.luaperf("repo", "compare --base main"), "did you mean 'origin/main'?")
end

function T.a_shallow_clone_is_named_with_a_fetch_that_works()
  diverged("origin")
  versions.git(".", 'clone -q --depth 1 "file://$PWD/origin" repo')
  local result
  for _, arguments in ipairs({ "run --rev HEAD~1", "compare --base origin/main...", "compare --base HEAD~1" }) do
    result = versions.luaperf("repo", arguments)
    support.assert_refused(result, "This clone is shallow")
  end
  support.output("cd repo && " .. result.stderr:match("\n  (git fetch [^\n]*)"))
  lu.assertEquals(versions.outcome("repo", "compare --base origin/main..."), { 40, 41 })
end

function T.gits_own_reason_is_passed_on()
  diverged("repo")
  local other_owner = "GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_TEST_ASSUME_DIFFERENT_OWNER=1"
  for _, arguments in ipairs({ "compare --base main", "run --rev main", "run --store ../store" }) do
    support.assert_refused(versions.luaperf("repo", arguments, other_owner), "safe.directory")
  end
end

function T.specs_of_base_that_do_not_load_earn_a_warning_and_fail_a_gate()
  versions.commit("repo", { ["work.lua"] = "return 20", ["bench/s.lua"] = "error 'broken then'" })
  versions.commit("repo", { ["bench/s.lua"] = SPEC })
  local result = versions.measure("repo", "compare --base HEAD~1")
  lu.assertEquals(result.codes, { "base_not_listed" })
  lu.assertStrContains(result.words, "bench/s.lua:1: broken then")
  lu.assertEquals(versions.luaperf("repo", "compare --base HEAD~1 --fail-over 10000%").status, 1)
end

function T.a_removed_case_is_found_when_the_specs_are_named_by_an_absolute_path()
  local other = SPEC:gsub('"work"', '"other"')
  versions.commit("repo", { ["work.lua"] = "return 20", ["bench/s.lua"] = SPEC, ["bench/t.lua"] = other })
  versions.git("repo", "rm -q bench/t.lua")
  lu.assertEquals(
    versions.measure("repo", "compare --base HEAD " .. support.path("repo/bench")).run.removed,
    { "other" }
  )
end

function T.built_trees_run_the_specs_of_a_third_and_outlive_the_comparison()
  versions.commit("repo", { ["work.lua"] = "return 20" })
  versions.commit("repo", { ["work.lua"] = "return 30" })
  versions.commit("repo", { ["work.lua"] = "return 40", ["bench/s.lua"] = SPEC })
  support.write(
    "repo/script.lua",
    [[local schedule = require "luaperf.measure.schedule"
    local measure = require "luaperf.measure"
    local sides_of = require "luaperf.versions.sides"
    local trees = require "luaperf.versions.trees"
    local base <close> = trees.revision("HEAD~2", "base")
    local head <close> = trees.revision("HEAD~1", "head")
    local third <close> = trees.revision("HEAD", "specs")
    for _, tree in ipairs({ base, head, third }) do
      tree:check_out()
    end
    local options = { processes = 1, samples = 1, warmup = 0, time = 0.001, events = "page-faults" }
    for _, spec_tree in ipairs({ third, trees.current() }) do
      local sides = sides_of.new(base, head, options, spec_tree)
      local cases = assert(sides_of.new(base, spec_tree, options):list({})).cases
      schedule.each_case(cases, options, nil, function(job, case)
        local contenders = sides:contenders(case, "default")
        local groups, loaded = measure.case(job, contenders)
        local _, doubts = sides:inspect(contenders, loaded, job.settings)
        print(("%d %d %d"):format(groups[1][1].summary.size.value, groups[1][2].summary.size.value, #doubts))
      end)
    end]]
  )
  lu.assertEquals(
    support.output("cd repo && " .. support.quote(support.lua) .. " script.lua"),
    "20 30 0\n20 30 0\n"
  )
end

return T
