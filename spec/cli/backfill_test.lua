-- Tests of `backfill` against a real git repository and a store in a directory.
local lu = require "luaunit"
local perf = require "luaperf"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

function T.the_order_is_coarse_to_fine_along_the_first_parents()
  local commits = { project.create() }
  for i = 2, 9 do
    commits[i] = project.commit("return " .. i)
  end
  project.git("checkout -qb side HEAD~3")
  project.git("commit -q --allow-empty -m aside")
  project.git("checkout -q main")
  project.git("merge -q --no-ff -m merged side")
  commits[10] = project.git("rev-parse HEAD")
  local expected = {}
  for i, age in ipairs({ 5, 2, 8, 0, 6, 3, 9, 1, 7, 4 }) do
    local place = 10 - age
    local subject = age == 0 and "merged" or "return " .. place
    expected[i] = commits[place] .. " " .. subject .. "\n"
  end
  lu.assertEquals(
    project.luaperf("backfill --list --store ../store --from " .. commits[1]).stdout,
    table.concat(expected)
  )
  support.assert_refused(
    project.luaperf("backfill --store ../store --from side"),
    "not among the first parents"
  )
  support.assert_refused(project.luaperf("backfill --from HEAD"), "missing option '--store'")
end

function T.listing_more_commits_takes_no_more_calls_of_git()
  project.create()
  for i = 2, 12 do
    project.commit("return " .. i)
  end
  local function git_calls(from)
    local trace = support.path("trace" .. from)
    local line = "env GIT_TRACE=%s %s backfill --list --from %s"
    support.output(project.PREFIX .. line:format(trace, support.command, from))
    return select(2, support.read("trace" .. from):gsub("built%-in: git", ""))
  end
  support.assert_between(git_calls("HEAD~11"), 1, git_calls("HEAD~1"))
end

function T.LONG_it_goes_on_past_failures_and_resumes()
  local commits = { project.create() }
  for i, library in ipairs({ "return 1 -- breaks", "return 1 -- hangs", "return 7", "return 7 -- again" }) do
    commits[i + 1] = project.commit(library)
  end
  local build = "echo >>%s; ! grep -q breaks lib.lua && if grep -q hangs lib.lua; then sleep 100; fi"
  local line = "backfill --filter ^a --store ../store --from " .. commits[1] .. project.QUICK
  local result = project.luaperf(
    line .. " --timeout 1500ms --build " .. support.quote(build:format(support.path("builds")))
  )
  lu.assertEquals(
    { result.status, result.stdout },
    { 1, "3 of 5 commits are in the store; 2 failed, and are tried again next time.\n" },
    result.stderr
  )
  lu.assertStrContains(result.stderr, "return 1 -- hangs: FAILED: timed out after 1.50 s")
  lu.assertStrMatches(result.stderr, ".*breaks: FAILED: the build of %x+ exited with status 1.*")
  result = project.luaperf(line .. " --build " .. support.quote("echo >>" .. support.path("builds")))
  lu.assertEquals({ result.status, #support.read("builds"), project.git("status --short") }, { 0, 8, "" })
  local data = perf.report(nil, { store = support.path("store") })
  local sizes = data.series[#data.series]
  lu.assertEquals({ sizes.metric, sizes.commits.value }, { "size", { 1, 1, 1, 7, 7 } })
  lu.assertEquals(
    { data.shifts[1].version, data.shifts[1].ratio, data.commits[4].subject },
    { commits[4], 7, "return 7" }
  )
end

-- Backfills the last commit, and returns its progress lines.
local function backfill(flags)
  local line = "backfill --store ../store --from HEAD --processes 5 --samples 1 --warmup 0 --time 1ms "
  local result = project.luaperf(line .. flags)
  lu.assertEquals(result.status, 0, result.stderr)
  return result.stderr
end

local function measures(flags)
  return backfill(flags):find(": %d+ measured") ~= nil
end

local function stored_meta(commit)
  return project.json("store/a/default/" .. commit .. "/meta")
end

local SPINNING =
  [[return { { name = "a", run = function() require("probe").spin(2e5 * require "lib") end } }]]

function T.LONG_it_adds_each_figure_that_the_stored_runs_lack_once()
  local commit = project.create(SPINNING)
  lu.assertTrue(measures("--no-anchor -e page-faults"))
  for _, flags in ipairs({ "-e lua.bytes", "-e lua.peak", "-e page-faults --percentiles", "" }) do
    lu.assertEquals(
      { measures("--no-anchor " .. flags), measures("--no-anchor " .. flags) },
      { true, false },
      flags
    )
  end
  local summary = stored_meta(commit).summary
  for _, metric in ipairs({ "page-faults", "lua.bytes", "lua.peak", "p50", "lua.allocations" }) do
    lu.assertNotNil(summary[metric], metric)
  end
  lu.assertFalse(measures("--no-anchor -e lua.peak,page-faults,lua.bytes --time 2ms"))
end

function T.LONG_it_adds_a_profile_of_each_mode_once()
  project.create(SPINNING)
  measures("--no-anchor")
  for _, flags in ipairs({ "--no-anchor --profile=cpu", "--no-anchor --profile=wall" }) do
    lu.assertEquals({ measures(flags), measures(flags .. " --time 2ms") }, { true, false }, flags)
  end
end

function T.a_run_in_another_mode_of_the_collector_is_added_once_and_is_not_pooled()
  project.create(SPINNING)
  measures("--no-anchor --gc generational")
  lu.assertStrContains(backfill("--no-anchor --gc incremental"), "not pooled")
  lu.assertFalse(measures("--no-anchor --gc incremental --time 2ms"))
end

function T.a_figure_of_a_workload_that_was_replaced_is_missing()
  local commit = project.create()
  support.write("outside/s.lua", SPINNING)
  measures("../outside/s.lua --no-anchor -e lua.peak")
  -- Runs are ordered by their dates, which are in whole seconds.
  support.output([[sed -i 's/"date": "[0-9]*/"date": "2001/' store/a/default/*/runs/*]])
  support.write("outside/s.lua", SPINNING .. " -- edited")
  measures("../outside/s.lua --no-anchor -e page-faults")
  lu.assertTrue(measures("../outside/s.lua --no-anchor -e lua.peak"))
  lu.assertNotNil(stored_meta(commit).summary["lua.peak"])
end

function T.LONG_it_adds_a_named_anchor_once_and_the_default_one_only_where_there_is_none()
  local first = project.create(SPINNING)
  local second = project.commit("return 2")
  local function anchors()
    local found = {}
    for _, anchor in ipairs(stored_meta(second).anchors) do
      found[anchor.commit] = true
    end
    return found
  end
  -- With this many processes, a disturbed one does not leave the ratio without an interval.
  local steady = " -e page-faults --processes 20 --samples 3 "
  measures("--no-anchor" .. steady)
  lu.assertEquals({ measures(steady), measures(steady), anchors() }, { true, false, { [second] = true } })
  local named = "--anchor " .. first .. steady
  lu.assertEquals({ measures(named), measures(named), anchors()[first] }, { true, false, true })
  lu.assertEquals({ measures(steady .. "--time 2ms"), measures("--no-anchor" .. steady) }, { false, false })
end

function T.what_cannot_be_had_is_tried_again_only_with_other_settings()
  project.create([[return { { name = "a", run = function() end } }]])
  -- The call is too short for any percentile.
  lu.assertEquals({ measures("--percentiles"), measures("--percentiles") }, { true, false })
  lu.assertTrue(measures("--percentiles --time 2ms"))
end

function T.what_this_machine_or_a_command_can_never_give_is_not_missing()
  project.create([[return { { name = "a", command = { "true" }, allow_no_modules = true } }]])
  measures("--no-anchor -e page-faults")
  -- A context switch happens only in the kernel, so no machine counts it in user mode.
  local said = backfill("--no-anchor -e page-faults,context-switches:u,lua.bytes --profile")
  lu.assertStrContains(said, ": 1 there already; context-switches:u cannot be counted here: it happens only")
end

function T.the_projects_timeout_does_not_limit_a_commit()
  project.create()
  support.write("repo/.luaperf.lua", "return { timeout = 2 }")
  local result =
    project.luaperf("backfill --filter ^a --store ../store --from HEAD --build 'sleep 2.1'" .. project.QUICK)
  lu.assertEquals(
    { result.status, result.stdout },
    { 0, "1 of 1 commits are in the store.\n" },
    result.stderr
  )
end

function T.an_interrupt_ends_it_and_keeps_what_was_measured()
  local first = project.create(
    ([[return { { name = "a", run = os.clock },
    { name = "b", run = function() io.open(%q, "w"):close() while true do end end } }]]):format(
      support.path("reached")
    )
  )
  support.write("tmp/.keep", "")
  local line = "env TMPDIR=%s %s backfill --store ../store --from HEAD %s"
  local job =
    support.start(project.PREFIX .. line:format(support.path("tmp"), support.command, project.QUICK))
  support.eventually("the second case", function()
    return support.read("reached")
  end)
  job.process:signal(2)
  lu.assertEquals(
    { job.finish().status, project.cells("store"), support.output("ls tmp") },
    { 130, "a/default/" .. first .. "\n", "" }
  )
end

return T
