-- Tests `luaperf bisect` on real git repositories. The library's size is an exact metric, so no test depends on
-- the machine's noise, except for one whose slowdown is tenfold.
local cjson = require "cjson"
local lu = require "luaunit"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

local SIZE_SPEC = [[return { { name = "pack", run = os.clock,
  metrics = function() return { size = require "lib" } end, units = { size = "bytes" } } }]]

local QUICK = " --processes 5 --samples 1 --warmup 0 --time 1ms -e page-faults "

-- Makes a repository in which the library returns 1 at first, and then each of `libraries`. Returns the commits.
local function history(libraries)
  local commits = { [0] = project.create(SIZE_SPEC) }
  for i, library in ipairs(libraries) do
    commits[i] = project.commit(library, "Change " .. i)
  end
  return commits
end

-- Returns the command's result, with its decoded JSON as `bisection`.
local function bisect(base, arguments)
  local line = "bisect --metric size --format json --base " .. base .. QUICK .. (arguments or "")
  local result = project.luaperf(line)
  lu.assertStrMatches(result.stdout, "{.*", nil, nil, result.stderr)
  result.bisection = cjson.decode(result.stdout)
  return result
end

local function subjects(list)
  local found = {}
  for i, item in ipairs(list) do
    found[i] = item.subject
  end
  return found
end

function T.LONG_it_names_the_first_worse_commit_and_leaves_the_tree_and_gits_bisection_alone()
  local commits =
    history({ "return 1", "return 1", "return 1", "return 1", "return 3", "return 3", "return 3" })
  project.git("bisect start")
  support.write("repo/lib.lua", "return 99")
  local function state()
    return { project.git("status --short"), project.git("bisect log"), project.git("worktree list") }
  end
  local before = state()
  local result = bisect(commits[0])
  local found = result.bisection
  lu.assertEquals(
    { result.status, found.outcome, found.commit, found.subject, found.since, found.ratio, found.commits },
    { 0, "found", commits[5], "Change 5", commits[4], 3, 7 }
  )
  lu.assertEquals(found.steps[#found.steps].against, commits[4])
  lu.assertStrContains(result.stderr, "uncommitted")
  lu.assertEquals({ state(), support.read("repo/lib.lua") }, { before, "return 99" })
end

function T.ends_that_do_not_differ_blame_no_commit()
  local commits = history({ "return 5", "return 1" })
  local result = bisect(commits[0])
  local found = result.bisection
  lu.assertEquals({ result.status, found.outcome, found.commit, found.steps }, { 1, "none", nil, {} })
end

function T.LONG_it_ranks_the_steps_that_still_count_and_does_not_blame_one_that_was_undone()
  local libraries = {}
  for i, size in ipairs({ 100, 110, 440, 440, 440, 440, 110, 110, 220, 220 }) do
    libraries[i] = "return " .. size
  end
  local commits = history(libraries)
  local result = bisect(commits[1])
  local found = result.bisection
  lu.assertEquals({ result.status, found.commit, found.ratio }, { 0, commits[9], 2 })
  lu.assertEquals(subjects(found.changes), { "Change 9", "Change 2" })
  local second = found.changes[2]
  lu.assertEquals({ second.commit, second.ratio, second.low, second.high }, { commits[2], 1.1, 1.1, 1.1 })
  lu.assertEquals(
    { subjects(found.undone), found.undone[1].undone_by.commit },
    { { "Change 3" }, commits[7] }
  )
  lu.assertNil(found.unexplained)
  lu.assertStrContains(result.stderr, "2 commits made it worse, most of all " .. commits[9]:sub(1, 10))
  lu.assertStrContains(result.stderr, "undone: " .. commits[3]:sub(1, 10))
end

function T.gits_own_revert_is_found_behind_a_step_of_the_same_size()
  project.create(SIZE_SPEC)
  support.write("repo/a.lua", "return 0")
  support.write("repo/b.lua", "return 0")
  local library = "return 100 + require 'a' + require 'b'"
  local base = project.commit(library)
  support.write("repo/a.lua", "return 50")
  local reverted = project.commit(library, "Grow a")
  project.commit(library, "Nothing")
  support.write("repo/b.lua", "return 50")
  project.commit(library, "Grow b")
  project.git("revert --no-edit " .. reverted)
  local found = bisect(base).bisection
  lu.assertEquals({ subjects(found.changes), subjects(found.undone) }, { { "Grow b" }, { "Grow a" } })
end

function T.faster_searches_for_a_speed_up()
  local commits = history({ "return 100", "return 80", "return 80", "return 20", "return 20" })
  local result = bisect(commits[1], "--faster")
  local found = result.bisection
  lu.assertEquals({ result.status, subjects(found.changes) }, { 0, { "Change 4", "Change 2" } })
  lu.assertEquals({ found.ratio, found.ends.base, found.ends.head, found.ends.ratio }, { 0.25, 100, 20, 0.2 })
  lu.assertEquals(bisect(commits[0], "--faster").bisection.outcome, "none")
end

function T.LONG_an_exact_count_has_no_change_too_small_unless_a_threshold_says_so()
  local commits = history({ "return 1000", "return 1001", "return 1001", "return 1100" })
  lu.assertEquals(bisect(commits[1], "--head HEAD~1").bisection.commit, commits[2])
  local found = bisect(commits[1], "--fail-over 2%").bisection
  lu.assertEquals(subjects(found.changes), { "Change 4" })
  lu.assertAlmostEquals(found.unexplained.ratio, 1.001, 1e-9)
end

function T.LONG_an_allocation_too_rare_for_a_brief_comparison_is_still_found()
  local library = [[
local calls = 0
return function()
  calls = calls + 1
  for _ = 1, 2000 do end
  return {}, calls %% 1500 == 0 and ("x"):rep(%d)
end]]
  project.create("return { { name = 'rare', run = require 'lib' } }")
  local base = project.commit(library:format(0))
  project.commit(library:format(0), "Before")
  project.commit(library:format(300000), "Rare")
  local result =
    project.luaperf("bisect --metric lua.bytes --time 1s --no-profile --format json --base " .. base)
  lu.assertEquals(subjects(cjson.decode(result.stdout).changes), { "Rare" }, result.stderr)
end

function T.it_steps_round_a_commit_that_does_not_build_and_builds_each_commit_once()
  local commits =
    history({ "return 1", "return 1", "return 1 -- breaks", "return 1", "return 2", "return 2" })
  local build = ("git rev-parse HEAD >>%s; ! grep -q breaks lib.lua"):format(support.path("builds"))
  local found = bisect(commits[0], "--build " .. support.quote(build)).bisection
  lu.assertEquals({ found.commit, found.steps[1].commit }, { commits[5], commits[3] })
  lu.assertEquals(found.steps[1].outcome, "skipped")
  lu.assertStrContains(found.steps[1].reason, "exited with status 1")
  lu.assertEquals(support.output("sort builds | uniq -d"), "")
end

function T.an_interrupt_reports_what_was_found_so_far()
  local commits = history({ "return 2", "return 2", "return 2 -- stop", "return 6" })
  local pid_file = support.path("pid")
  local build = ("! grep -q stop lib.lua || kill -INT $(cat %s)"):format(pid_file)
  local line = "echo $$ >%s; %s%s bisect --metric size --format json --base %s%s--build %s"
  local result = support.shell(
    line:format(pid_file, project.PREFIX, support.command, commits[0], QUICK, support.quote(build))
  )
  local found = cjson.decode(result.stdout)
  lu.assertEquals(
    { result.status, found.meta.interrupted, subjects(found.changes) },
    { 130, true, { "Change 1" } }
  )
  local range = found.ranges[1]
  lu.assertEquals({ range.reason, subjects(range.suspects) }, { "interrupted", { "Change 3", "Change 4" } })
end

function T.broken_commits_next_to_the_change_give_a_range()
  local commits = history({ "return 1", "return 1 +", "return 2", "return 2" })
  local result = bisect(commits[0])
  local found = result.bisection
  lu.assertEquals(
    { result.status, found.outcome, found.commit, found.since, subjects(found.suspects) },
    { 1, "range", nil, commits[1], { "Change 2", "Change 3" } }
  )
  lu.assertStrContains(found.steps[1].reason, "lib.lua:1: unexpected symbol")
  lu.assertNotStrContains(found.steps[1].reason, "luaperf/agent")
end

function T.LONG_it_follows_a_merge_into_the_branch_that_brought_the_change()
  local commits = history({ "return 1" })
  project.git("checkout -qb side")
  project.commit("return 1 -- tidy", "Tidy")
  local guilty = project.commit("return 2", "Grow")
  project.commit("return 2 -- tidy", "Tidy again")
  project.git("checkout -q main")
  project.git("commit -q --allow-empty -m Meanwhile")
  project.git("merge -q --no-ff -m Merged side")
  local found = bisect(commits[0]).bisection
  lu.assertEquals({ found.commit, found.merged_by.subject }, { guilty, "Merged" })
end

function T.LONG_a_slowdown_in_time_comes_with_its_function_and_line()
  local library = "local function work()\n  for _ = 1, %d do end\nend\nreturn work"
  local first = project.create("return { { name = 'loop', run = require 'lib' } }")
  project.commit(library:format(2000))
  project.commit(library:format(2000))
  local guilty = project.commit(library:format(20000), "Loop <b>longer</b>")
  local result = project.luaperf("bisect --base HEAD~2 --time 100ms")
  lu.assertEquals(result.status, 0, result.stdout)
  lu.assertStrContains(result.stdout, "first slower commit is " .. guilty:sub(1, 10) .. " Loop <b>longer</b>")
  lu.assertStrContains(result.stdout, "lib.lua:2:")
  lu.assertNotStrContains(result.stdout, first:sub(1, 7))
end

function T.mistakes_are_refused_before_anything_is_measured()
  history({ "return 2" })
  project.git("checkout -qb side HEAD~1")
  project.commit("return 3")
  for arguments, words in pairs({
    [""] = "missing option '--base'",
    ["--base HEAD"] = "the same commit",
    ["--base HEAD --head HEAD~1"] = "base must come before head",
    ["--base main"] = "write --base main...HEAD",
    ["--base nowhere"] = "nowhere",
    ["--base HEAD~1 -o page.html"] = "has no page",
  }) do
    support.assert_refused(project.luaperf("bisect " .. arguments), words)
  end
end

return T
