-- Tests of `compare` against real git repositories. Verdicts rest on exact counts, which no noise moves.
local core = require "luaperf.core"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local GIT = support.GIT
local COMMIT = "git add -A && " .. GIT .. "commit -qm change"
local GATE = " --fail-over 2% --metric lua.instructions "

local shell = support.output

-- Returns a module whose function "work" loops a number of times.
local function library(turns, more)
  return ("return { work = function() for _ = 1, %d do end end, %s }"):format(turns, more or "")
end

-- Returns a spec with a benchmark for each name. Its letters name the function that it calls.
local function spec(...)
  local lines = { "local lib = require 'lib'; return {" }
  for _, name in ipairs({ ... }) do
    table.insert(lines, ("{ name = %q, run = function() lib.%s() end },"):format(name, name:match("%a+")))
  end
  return table.concat(lines, "\n") .. "}"
end

local function repository(...)
  support.write("repo/lua/lib.lua", library(1000))
  support.write("repo/bench/spec.lua", spec("work", ...))
  support.write("tmp/.keep", "")
  shell("cd repo && git init -qb main && " .. COMMIT)
end

-- Returns the shell line of a comparison whose checkouts go into tmp/.
local function line(arguments, directory)
  return ("export TMPDIR=$PWD/tmp; cd %s; exec %s compare %s %s"):format(
    directory or "repo",
    support.command,
    support.QUICK,
    arguments
  )
end

-- Runs a comparison. The result also has that of lua.instructions, as `counted`.
local function compare(arguments, directory)
  local result = support.decoded(support.shell(line("--format json " .. arguments, directory)))
  for _, comparison in ipairs(result.run.comparisons) do
    if comparison.metric == "lua.instructions" then
      result.counted = comparison
    end
  end
  return result
end

local function assert_no_checkout()
  lu.assertEquals(core.list_directory(support.path("tmp")), { ".keep" })
end

function T.a_revision_is_measured_against_the_working_tree_which_stays_as_it_is()
  repository()
  support.write("repo/lua/lib.lua", library(1050))
  shell("cd repo && git add -A")
  support.write("repo/lua/lib.lua", library(1100))
  local state = "find repo -printf '%p %s %T@\\n' | sort"
  local before = shell(state)
  local result = compare("--base main")
  lu.assertEquals(shell(state), before)
  assert_no_checkout()
  lu.assertEquals(
    { result.status, result.counted.verdict, result.counted.exact, result.run.meta.warnings },
    { 0, "slower", true, {} }
  )
  lu.assertAlmostEquals(result.counted.ratio, 1.099, 0.001)
  local row = result.entries["work@base"].results[1]
  lu.assertEquals({ row.side, row.pair, result.run.meta.head.dirty }, { "base", 1, true })
  lu.assertEquals(result.run.meta.base.commit .. "\n", shell("git -C repo rev-parse main"))
end

function T.LONG_the_gate_trips_on_a_confident_change_over_its_threshold()
  repository()
  for turns, status in pairs({ [1100] = 3, [1010] = 0, [1000] = 0, [500] = 0 }) do
    support.write("repo/lua/lib.lua", library(turns))
    local result = compare("--base main" .. GATE)
    lu.assertEquals({ result.status, result.run.gate.passed }, { status, status == 0 }, turns)
  end
  lu.assertEquals(compare("--base main --fail-over 2% --metric absent").status, 1)
end

function T.LONG_added_removed_and_failed_cases_are_listed_and_only_the_first_passes()
  repository("work2")
  support.write("repo/lua/lib.lua", library(1000, "fresh = os.clock"))
  support.write("repo/bench/spec.lua", spec("work", "work2", "fresh"))
  local result = compare("--base main" .. GATE)
  lu.assertEquals({ result.status, result.run.added, result.run.removed }, { 0, { "fresh" }, {} })
  support.write("repo/bench/spec.lua", spec("work"))
  result = compare("--base main" .. GATE)
  lu.assertEquals({ result.status, result.run.removed }, { 1, { "work2" } })
  lu.assertEquals(
    { compare("--base main").status, compare("--base main --filter work$" .. GATE).status },
    { 0, 0 }
  )
  support.write("repo/lua/lib.lua", "return { work = error }")
  result = compare("--base main --filter work$" .. GATE)
  lu.assertEquals({ result.status, result.run.gate.problems[1] }, { 1, "work failed on head" })
  support.write("repo/lua/lib.lua", library(1000, "fresh = os.clock"))
  support.write("repo/bench/spec.lua", spec("fresh"))
  result = compare("--base main")
  lu.assertEquals({ result.status, result.stderr:match("nothing to compare") }, { 1, "nothing to compare" })
end

function T.each_side_is_built_once_and_loads_its_own_c_module()
  support.write("old/m.c", versions.c_module(100))
  support.write("new/m.c", versions.c_module(300))
  support.write(
    "spec.lua",
    "return { { name = 'c', run = os.clock, metrics = function() return { size = require('m') } end } }"
  )
  support.write("tmp/.keep", "")
  local build = support.quote("echo built; mkdir out; " .. versions.compile("m.c", "out/m.so"))
  local result = compare(
    "--base old --head new --path out --build " .. build .. " --fail-over 5% --metric size spec.lua",
    "."
  )
  lu.assertEquals({
    result.status,
    result.entries["c@base"].summary.size.value,
    result.entries["c@head"].summary.size.value,
  }, { 3, 100, 300 })
  lu.assertEquals({ select(2, result.stderr:gsub("built\n", "")), result.run.meta.warnings }, { 2, {} })
end

function T.a_failed_build_is_reported_and_cleaned_up()
  repository()
  local result = support.shell(line("--base main --build 'mkdir -m 500 locked; echo why; exit 4'"))
  lu.assertEquals(
    { result.status, result.stderr },
    { 1, "why\nluaperf: the build of main exited with status 4\n" }
  )
  assert_no_checkout()
end

function T.two_revisions_work_from_a_subdirectory_of_a_shallow_clone_with_a_submodule()
  support.write("inner/turns.lua", "return 1000")
  support.write(
    "origin/part/lua/lib.lua",
    "local n = require 'vendor.turns'; return { work = function() for _ = 1, n do end end }"
  )
  support.write("origin/part/bench/spec.lua", spec("work"))
  support.write("tmp/.keep", "")
  shell("cd inner && git init -q && " .. COMMIT)
  shell(
    ('cd origin && git init -q && %s --allow-empty && %s submodule -q add "$PWD/../inner" part/vendor && %s'):format(
      COMMIT,
      GIT,
      COMMIT
    )
  )
  shell(("cd origin/part && sed -i 's/1, n/1, 2 * n/' lua/lib.lua && %s"):format(COMMIT))
  shell(GIT .. 'clone -q --depth 2 --recurse-submodules "file://$PWD/origin" repo && rm -r repo/part/bench')
  support.assert_between(compare("--base HEAD~1 --head HEAD", "repo/part").counted.ratio, 1.98, 2)
end

function T.inside_a_git_hook_the_index_is_left_alone()
  repository()
  support.write("repo/staged", "")
  shell("cd repo && git add staged")
  local before = support.read("repo/.git/index")
  shell("export GIT_DIR=$PWD/repo/.git GIT_INDEX_FILE=$PWD/repo/.git/index; " .. line("--base main"))
  lu.assertEquals(support.read("repo/.git/index"), before)
end

function T.measuring_the_same_code_twice_is_said_loudly()
  repository()
  support.write("repo/bench/helper.lua", "return { run = os.clock }")
  support.write("repo/bench/spec.lua", "return { { name = 'work', run = require('helper').run } }")
  lu.assertStrContains(compare("--base main").stderr, "NEITHER SIDE LOADED A MODULE FROM ITS OWN TREE")
  support.write("repo/extra/lib.lua", library(5))
  support.write(
    "repo/bench/spec.lua",
    ("package.path = %q;"):format(support.path("repo/extra/?.lua")) .. spec("work")
  )
  lu.assertStrContains(
    compare("--base main").stderr,
    "main DID NOT RUN ITS OWN 'lib', but " .. support.path("repo/extra")
  )
end

function T.LONG_an_installed_copy_of_an_unbuilt_module_is_never_taken_for_the_version()
  repository()
  support.write("repo/lua/lib.lua", "return require 'lib.core'")
  shell("cd repo && " .. COMMIT)
  support.write("installed/lib/core.lua", library(5))
  local start = ("export %s; "):format(
    support.search_first(support.LUA_PATH, support.path("installed/?.lua"))
  )
  local result = support.shell(start .. line("--base main" .. GATE))
  lu.assertStrContains(result.stderr, "DID NOT RUN ITS OWN 'lib.core'")
  local run = support.shell(
    start .. "cd repo; " .. support.command .. " run --rev main --store ../store" .. support.QUICK
  )
  lu.assertEquals({ result.status, run.status, shell("find store -name result.json") }, { 1, 1, "" })
  lu.assertEquals(support.shell(line("--base main --path " .. support.path("installed") .. GATE)).status, 0)
  support.assert_refused(
    support.shell(line("--base main")),
    "module 'lib.core' not found; if it must be built, add --build"
  )
end

function T.ctrl_c_removes_the_checkout()
  repository()
  local job = support.start(line("--base main --build 'touch $TMPDIR/../building; sleep 100'"))
  support.eventually("the build", function()
    return support.read("building")
  end)
  job.process:signal(2)
  lu.assertEquals(job.finish().status, 130)
  assert_no_checkout()
end

function T.bad_usage_is_refused()
  repository()
  support.write("repo/main/.keep", "")
  for arguments, words in pairs({
    [""] = "missing option '--base'",
    ["--base nothing"] = "'nothing' is neither a directory nor a revision",
    ["--base=--help"] = "is neither",
    ["--base main"] = "both a directory and a revision",
    ["--base HEAD --fail-over 2"] = "must be a percentage",
    ["--base HEAD --metric cycles"] = "add --fail-over",
    ["--base HEAD absent.lua"] = "absent.lua: No such file",
  }) do
    support.assert_refused(support.shell(line(arguments)), words)
  end
  assert_no_checkout()
end

function T.LONG_perf_compare_gives_the_gate_and_prints_as_a_table()
  support.write("a/lib.lua", library(1000))
  support.write("b/lib.lua", library(2000))
  local options = {
    base = support.path("a"),
    head = support.path("b"),
    time = 0.01,
    warmup = 0.001,
    fail_over = 0.5,
    metric = "lua.instructions",
  }
  local run = assert(perf.compare(support.write("specs/s.lua", spec("work")), options))
  lu.assertEquals(run.gate.regressions, { "work" })
  lu.assertStrMatches(tostring(run), ".*lua.instructions +1,0%d%d +2,0%d%d +%+99%% +exact +more.*FAILED.*")
end

function T.LONG_phases_and_commands_are_compared_too()
  repository()
  support.write("repo/size.json", '{"results":[{"code_size":100}]}')
  support.write(
    "repo/bench/spec.lua",
    [[return {
    { name = "p", phases = { { name = "a", run = os.clock }, { name = "b", run = require("lib").work } } },
    { name = "c", shell = "cp size.json out.json", result_file = "out.json", allow_no_modules = true } }]]
  )
  shell("cd repo && " .. COMMIT)
  support.write("repo/lua/lib.lua", library(2000))
  support.write("repo/size.json", '{"results":[{"code_size":90}]}')
  local result = compare("--base main" .. GATE)
  local ratios = {}
  for _, comparison in ipairs(result.run.comparisons) do
    if comparison.metric == "code_size" then
      ratios[comparison.benchmark_name] = comparison.ratio
    end
  end
  lu.assertEquals(
    { result.status, result.run.gate.regressions, ratios, result.run.meta.warnings },
    { 3, { "p/b" }, { c = 0.9 }, {} }
  )
end

return T
