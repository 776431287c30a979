-- A project's settings in .luaperf.lua.
local lu = require "luaunit"
local perf = require "luaperf"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

local SPEC = [[local lib = require "lib"
return { { name = "a", run = os.clock, metrics = function() return { size = lib + require "built" } end } }]]

local SETTINGS = [[return {
  specs = { "perf" }, path = { "out" }, build = "mkdir -p out; echo 'return 0' >out/built.lua",
  processes = 5, samples = 1, warmup = 0, time = 0.001, events = "page-faults",
  fail_over = { size = 0.1 }, %s
}]]

local function create(more_settings)
  support.write("repo/.luaperf.lua", SETTINGS:format(more_settings or ""))
  support.write("repo/perf/spec.lua", SPEC)
  support.write("repo/deep/er/.keep", "")
  support.write("repo/.gitignore", "/out/\n")
  project.create("error('the default directory is not used')")
  return project.commit("return 100")
end

local function luaperf(directory, arguments)
  return support.shell(("%senv -C %s %s %s"):format(project.PREFIX, directory, support.command, arguments))
end

function T.LONG_compare_needs_no_other_flag_from_anywhere_in_the_project()
  create()
  for _, directory in ipairs({ ".", "deep/er" }) do
    for size, status in pairs({ [105] = 0, [120] = 3 }) do
      support.write("repo/lib.lua", "return " .. size)
      local result = luaperf(directory, "compare --base main")
      lu.assertEquals(result.status, status, result.stderr)
    end
  end
  lu.assertEquals(luaperf(".", "compare --base main --fail-over size=30%").status, 0)
end

function T.LONG_paths_in_the_file_are_relative_to_it_and_those_in_flags_to_the_user()
  local commit = create("store = '../store', base = 'main'")
  local result = luaperf("deep/er", "run ../../perf/spec.lua --path ../../out -o run.json")
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertStrContains(result.stderr, "using ../../.luaperf.lua")
  lu.assertEquals(project.json("repo/deep/er/run.json").benchmarks[1].summary.size.value, 100)
  lu.assertEquals(project.cells("store"), "a/default/" .. commit .. "\n")
  lu.assertEquals(luaperf("deep", "run --store here").status, 0)
  lu.assertEquals(project.cells("repo/deep/here"), project.cells("store"))
  lu.assertEquals(luaperf("deep", "backfill --from HEAD").stdout, "1 of 1 commits are in the store.\n")
  lu.assertStrContains(luaperf("deep", "report --format json").stdout, commit)
  lu.assertEquals(luaperf("deep", "compare").status, 0)
  lu.assertStrContains(luaperf("deep/er", "diff run.json run.json").stdout, "PASSED: 1 case stayed within")
end

function T.a_case_that_the_settings_no_longer_choose_was_removed()
  create()
  support.write("repo/perf/more.lua", (SPEC:gsub('"a"', '"b"')))
  project.commit("return 100")
  support.output("cd repo && git mv perf timing && rm timing/more.lua && sed -i s/perf/timing/ .luaperf.lua")
  local result = support.decoded(luaperf(".", "compare --base main --format json"))
  lu.assertEquals({ result.status, result.run.removed }, { 1, { "b" } })
end

function T.a_relative_search_path_is_relative_to_the_user()
  create()
  support.write("repo/deep/modules/extra.lua", "return os.clock")
  support.write("repo/perf/spec.lua", "return { { name = 'a', run = require 'extra' } }")
  lu.assertEquals(
    luaperf("deep " .. support.search_first(support.LUA_PATH, "../modules/?.lua;modules/?.lua"), "run").status,
    0
  )
end

function T.a_threshold_that_looks_like_a_percentage_earns_a_warning()
  support.write(".luaperf.lua", "return { fail_over = 5 }")
  lu.assertStrContains(support.luaperf("diff a b").stderr, "the threshold 5 means 500%; write 0.05 for 5%")
end

function T.a_flag_wins_over_the_benchmark_and_that_over_the_file()
  create()
  support.write(
    "repo/perf/spec.lua",
    "return { { name = 'project', run = os.clock }, { name = 'own', run = os.clock, samples = 2 } }"
  )
  for arguments, rows in pairs({ [""] = { 5, 10 }, ["--samples 3"] = { 15, 15 } }) do
    local entries = support.decoded(luaperf(".", "run --format json " .. arguments)).entries
    lu.assertEquals({ #entries.project.results, #entries.own.results }, rows)
  end
end

function T.the_file_is_ignored_on_request_above_the_repository_and_by_the_library()
  create()
  support.assert_refused(luaperf(".", "run --no-config"), "the default directory is not used")
  support.output("mv repo/.luaperf.lua . && mkdir plain")
  support.assert_refused(luaperf(".", "run"), "the default directory is not used")
  support.assert_refused(luaperf("../plain", "run"), "bench: No such file")
  lu.assertStrContains(support.script("require('luaperf').run()").stderr, "bench: No such file")
  lu.assertErrorMsgContains("only the luaperf command sets it", perf.run, "x", { project = {} })
end

function T.a_faulty_file_is_refused_with_its_name_and_cause()
  for source, words in pairs({
    [""] = "must return a table",
    ["return {"] = ".luaperf.lua:1:",
    ["return { tiem = 1 }"] = "unknown key 'tiem' (did you mean 'time'?)",
    ["return { fail_over = '2%' }"] = "such as 0.02 for 2%",
    ["return { build = make }"] = "'make' is not defined",
    ["os.execute('touch ran')"] = "'os' is not defined",
    [string.dump(load("return {}"))] = ".luaperf.lua: ",
  }) do
    support.write(".luaperf.lua", source)
    support.assert_refused(support.luaperf("run"), ".luaperf.lua", words)
  end
  lu.assertNil(support.read("ran"))
end

return T
