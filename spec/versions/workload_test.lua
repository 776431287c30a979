-- Both sides use head's workload, and each its own code. The code triples its factor from 2 to 6, while the
-- input shrinks from 50 to 10. So the right sizes are 20 and 60, and base's own input would give it 100.
local core = require "luaperf.core"
local lu = require "luaunit"
local search_paths = require "luaperf.versions.search_path"
local support = require "spec.support"
local trees = require "luaperf.versions.trees"
local versions = require "spec.support.versions"
local workloads = require "luaperf.versions.workload"

local T = {}

local RIGHT = { 20, 60 }

local function two_commits(input_file, spec_file, expression, more_files)
  local spec = versions.spec("require 'work' * " .. expression)
  versions.commit("repo", more_files or { README = "" })
  versions.commit("repo", { ["work.lua"] = "return 2", [input_file] = "50", [spec_file] = spec })
  versions.commit("repo", { ["work.lua"] = "return 6", [input_file] = "10" })
end

local function compare(arguments)
  return versions.outcome("repo", "compare --base HEAD~1 " .. (arguments or ""))
end

local READ = "io.open('bench/input.txt'):read 'n'"

function T.LONG_base_gets_heads_input_however_the_spec_reaches_it()
  two_commits("bench/input.txt", "bench/s.lua", READ)
  for _, expression in ipairs({
    READ,
    "io.lines('./bench/../bench/input.txt', 'n')()",
    "io.popen('cd bench && cat *.txt'):read 'n'",
    "io.open(os.getenv 'PWD' .. '/bench/input.txt'):read 'n'",
    "io.open(debug.getinfo(1, 'S').source:match '@(.*/)' .. 'input.txt'):read 'n'",
    ("io.open(%q):read 'n'"):format(support.path("repo/bench/input.txt")),
  }) do
    support.write("repo/bench/s.lua", versions.spec("require 'work' * " .. expression))
    lu.assertEquals(compare(), RIGHT, expression)
  end
end

function T.LONG_a_c_module_and_a_command_get_heads_input_too()
  local module = [[#include <lua.h>
    #include <stdio.h>
    int luaopen_m(lua_State *L) {
      int n = 0;
      lua_pushinteger(L, fscanf(fopen("bench/input.txt", "r"), "%d", &n) * n);
      return 1;
    }]]
  local tool = "print(require 'work' * io.open(...):read 'n')"
  two_commits("bench/input.txt", "bench/s.lua", "require 'm'", { ["m.c"] = module, ["tool.lua"] = tool })
  local build = "--build " .. support.quote(versions.compile("m.c", "m.so"))
  lu.assertEquals(compare(build), RIGHT)
  local spec = [[return { { name = "c", command = { %q, "tool.lua", "bench/input.txt" },
    metrics = function(result) return { size = tonumber(result.output) } end } }]]
  support.write("repo/bench/s.lua", spec:format(support.lua))
  lu.assertEquals(compare(build), RIGHT)
end

function T.a_changed_input_alone_changes_nothing()
  two_commits("bench/input.txt", "bench/s.lua", READ)
  versions.commit("repo", { ["bench/input.txt"] = "30" })
  local result = versions.measure("repo", "compare --base HEAD~1 --fail-over 5% --metric size")
  lu.assertEquals({ result.status, result.entries["work@base"].summary.size.value }, { 0, 180 })
end

function T.helpers_are_heads_by_any_name_and_a_file_that_head_removed_is_gone()
  local count = "io.popen('ls bench/inputs | wc -l'):read 'n'"
  local spec = versions.spec("require 'work' * require 'bench.a' * dofile 'bench/_b.lua' * " .. count)
  versions.commit("repo", {
    ["work.lua"] = "return 2",
    ["bench/a.lua"] = "return 7",
    ["bench/_b.lua"] = "return 7",
    ["bench/inputs/one"] = "",
    ["bench/inputs/two/deep"] = "",
    ["bench/micro/s.lua"] = spec,
  })
  support.output("rm -r repo/bench/inputs/two")
  versions.commit(
    "repo",
    { ["work.lua"] = "return 6", ["bench/a.lua"] = "return 5", ["bench/_b.lua"] = "return 2" }
  )
  lu.assertEquals(compare("bench/micro"), RIGHT)
end

function T.an_input_that_git_ignores_or_that_a_link_leads_to_is_workload()
  support.output("mkdir -p repo/bench && ln -s ../data/real.txt repo/bench/input.txt")
  two_commits("data/real.txt", "bench/s.lua", READ, { [".gitignore"] = "big.txt" })
  lu.assertEquals(compare(), RIGHT)
  support.write("repo/bench/big.txt", "10")
  support.write("repo/bench/s.lua", versions.spec("require 'work' * io.open('bench/big.txt'):read 'n'"))
  lu.assertEquals(compare(), RIGHT)
end

function T.a_fixture_of_the_tests_that_a_spec_names_is_workload()
  two_commits("test/fixtures/input.txt", "bench/s.lua", "io.open('test/fixtures/input.txt'):read 'n'")
  lu.assertEquals(compare(), RIGHT)
end

function T.a_plain_directory_gets_the_workload_without_being_changed()
  support.write("shared.txt", "1")
  support.write("elsewhere/input.txt", "50")
  local spec = versions.spec("require 'work' * io.open('../shared.txt'):read 'n' * " .. READ)
  for name, files in pairs({ old = { "2", "50" }, linked = { "2" }, new = { "6", "10" } }) do
    support.write(name .. "/work.lua", "return " .. files[1])
    if files[2] then
      support.write(name .. "/bench/input.txt", files[2])
      support.write(name .. "/bench/s.lua", spec)
    end
  end
  support.output('ln -s "$PWD/elsewhere" linked/bench && chmod a-w old/bench && mkdir tmp')
  local before = versions.snapshot("old linked elsewhere new")
  for _, base in ipairs({ "old", "linked" }) do
    lu.assertEquals(versions.outcome("new", "compare --base ../" .. base, "TMPDIR=$PWD/../tmp"), RIGHT, base)
  end
  lu.assertEquals({ versions.snapshot("old linked elsewhere new"), support.output("ls tmp") }, { before, "" })
  support.output("chmod u+w old/bench")
end

function T.LONG_any_directory_of_benchmarks_becomes_exactly_heads()
  local uniform = require("luaperf.util.random").new(7)
  local function pick(list)
    return list[1 + math.floor(uniform() * #list)]
  end
  local function fill(directory, depth)
    for _, name in ipairs({ "a", "-b c", "d*" }) do
      local path = directory .. "/" .. name
      local kind = pick({ "none", "file", "file", "link", depth < 2 and "directory" or "none" })
      if kind == "file" then
        assert(core.replace_file(path, pick({ "", "1", "2" })))
      elseif kind == "link" then
        assert(core.make_link(pick({ "nowhere", support.path("outside") }), path))
      elseif kind == "directory" then
        assert(core.make_directory(path))
        assert(core.replace_file(path .. "/kept", ""))
        fill(path, depth + 1)
      end
    end
  end
  support.write("outside/a", "the user's")
  for round = 1, 12 do
    local both = {}
    for i, name in ipairs({ "old" .. round, "new" .. round }) do
      fill(support.write(name .. "/bench/s.lua", name):match("^(.*)/"), 0)
      both[i] = trees.named(support.path(name), "base")
    end
    local base <close> = both[1]
    local before = versions.snapshot("outside old" .. round)
    local workload = workloads.of(both[2].directory .. "/bench/s.lua", search_paths.new(nil, both))
    support.output(
      ("diff -r --no-dereference %s/bench new%d/bench >&2"):format(workload:place_in(base).directory, round)
    )
    lu.assertEquals(versions.snapshot("outside old" .. round), before)
  end
end

function T.a_spec_names_its_input_in_any_kind_of_string_and_any_encoding()
  support.write("a.txt", "")
  for code, expected in pairs({
    ["x = 'a.txt'"] = true,
    ['x = "it\\"s" .. "/a.txt"'] = true,
    ["x = [==[ ]] cat <a.txt ]==]"] = true,
    ["x = y[1] - 1 .. 'a.txt'"] = true,
    ["\xff\xfe" .. ("x = 'a.txt'"):gsub(".", "%0\0")] = true,
    ["-- 'a.txt'\nx = 'a.txt2'"] = false,
    ["--[[\n'a.txt' ]] x = a.txt"] = false,
    ["x = 'unfinished \\"] = false,
  }) do
    local tree = trees.named(support.path(), "base")
    support.write("s.lua", code)
    local workload = workloads.of(tree.directory .. "/s.lua", search_paths.new(nil, { tree }))
    lu.assertEquals(workload:has(tree.directory .. "/a.txt"), expected, code)
  end
end

function T.an_absolute_path_to_another_input_than_heads_is_refused()
  local expression = ("io.open(%q):read 'n'"):format(support.path("repo/bench/input.txt"))
  two_commits("bench/input.txt", "bench/s.lua", expression)
  support.write("repo/bench/input.txt", "1")
  lu.assertEquals(compare("--head HEAD"), { 2, 6, "other_workload", "other_workload" })
end

function T.a_spec_beside_the_code_takes_along_the_data_that_it_names()
  two_commits("data/input.txt", "s.lua", "io.open('data/input.txt'):read 'n'")
  lu.assertEquals(compare("s.lua"), RIGHT)
  support.write("repo/lib/s.lua", versions.spec("require 'work' * io.popen('cat lib/input.txt'):read 'n'"))
  support.write("repo/lib/input.txt", "10")
  lu.assertEquals(compare("lib/s.lua"), RIGHT)
end

function T.beside_a_spec_the_code_and_its_own_data_stay_each_versions()
  local spec = "-- It reads table.txt.\n"
    .. versions.spec("dofile 'a.lua' * load(io.open('b.lua'):read 'a')()")
  versions.commit("repo", {
    ["a.lua"] = "return 1 * io.open('table.txt'):read 'n'",
    ["b.lua"] = "return 2",
    ["table.txt"] = "10",
    ["s.lua"] = spec,
  })
  versions.commit(
    "repo",
    { ["a.lua"] = "return io.open('table.txt'):read 'n'", ["b.lua"] = "return 3", ["table.txt"] = "20" }
  )
  lu.assertEquals(compare("s.lua"), RIGHT)
end

function T.a_changed_file_that_may_be_workload_or_code_is_refused()
  versions.commit("repo", {
    ["work.lua"] = "return 2, 'both.txt'",
    ["input1.txt"] = "50",
    ["both.txt"] = "50",
    ["sample.lua"] = "--",
  })
  versions.commit("repo", { ["input1.txt"] = "10", ["both.txt"] = "10", ["sample.lua"] = "" })
  for _, file in ipairs({ "'input' .. 1 .. '.txt'", "'both.txt'", "'sample.lua'" }) do
    support.write("repo/s.lua", versions.spec(("require 'work' + #io.open(%s):read 'a'"):format(file)))
    local result = versions.measure("repo", "compare --base HEAD~1 s.lua --fail-over 500% --metric size")
    lu.assertEquals({ result.status, result.codes }, { 1, { "unclear_file", "unclear_file" } }, file)
  end
end

function T.with_allow_no_modules_the_data_beside_a_spec_is_what_is_compared()
  versions.commit(
    "repo",
    { size = "20", ["s.lua"] = versions.spec("io.open('size'):read 'n'", "allow_no_modules = true") }
  )
  versions.commit("repo", { size = "60" })
  lu.assertEquals(compare("s.lua"), RIGHT)
end

function T.a_package_that_is_named_like_a_directory_of_benchmarks_stays_code()
  local expression = "require 'perf.core' * require 'helper' * io.open('lua/perf/input.txt'):read 'n'"
  for _, values in ipairs({ { 2, 3, 50 }, { 6, 1, 10 } }) do
    versions.commit("repo", {
      ["lua/perf/core.lua"] = "return " .. values[1],
      ["lua/perf/helper.lua"] = "return " .. values[2],
      ["lua/perf/input.txt"] = tostring(values[3]),
      ["lua/perf/s.lua"] = versions.spec(expression),
    })
  end
  lu.assertEquals(compare("lua/perf/s.lua"), RIGHT)
end

function T.what_a_build_makes_among_the_benchmarks_is_built_from_own_code_and_heads_workload()
  local build = "--build " .. support.quote("cat factor.txt bench/driver.txt > bench/_bundle.lua")
  versions.commit("repo", {
    [".gitignore"] = "_bundle.lua",
    ["factor.txt"] = "return 2",
    ["bench/driver.txt"] = " * 50",
    ["bench/s.lua"] = versions.spec("require '_bundle'"),
  })
  versions.commit("repo", { ["factor.txt"] = "return 6", ["bench/driver.txt"] = " * 10" })
  lu.assertEquals(compare(build), RIGHT)
end

function T.a_revision_that_borrows_a_spec_gets_its_input()
  versions.commit("repo", { ["work.lua"] = "return 2" })
  versions.commit(
    "repo",
    { ["bench/input.txt"] = "10", ["bench/s.lua"] = versions.spec("require 'work' * " .. READ) }
  )
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD~1"), { 20 })
end

function T.LONG_an_anchor_runs_the_workload_of_the_measured_version_and_keeps_its_own()
  two_commits("bench/input.txt", "bench/s.lua", READ)
  -- Only a time gets a ratio.
  support.write("repo/bench/s.lua", versions.spec("require 'work' * " .. READ, "units = { size = 'ns' }"))
  local entry = versions.measure("repo", "run --anchor HEAD~1").entries.work
  lu.assertAlmostEquals(entry.anchors[1].ratios.size.ratio, 3, 1e-4)
  lu.assertEquals(entry.anchors[1].workload, entry.digests.workload)

  support.output(
    ("cd repo && %s backfill --from HEAD~1 --store ../store --time 1ms --warmup 0"):format(support.command)
  )
  local old = versions.git("repo", "rev-parse HEAD~1"):gsub("\n", "")
  local stored = require("cjson").decode(support.read("store/work/default/" .. old .. "/result.json"))
  lu.assertEquals(stored.results[1].size, 100)
end

function T.a_bisection_does_not_blame_the_commit_that_only_changed_the_input()
  two_commits("bench/input.txt", "bench/s.lua", READ)
  local slow = versions.git("repo", "rev-parse HEAD"):gsub("\n", "")
  versions.commit("repo", { ["bench/input.txt"] = "900" })
  versions.commit("repo", {})
  local result = versions.luaperf("repo", "bisect --base HEAD~3 --metric size")
  lu.assertEquals(require("cjson").decode(result.stdout).commit, slow, result.stderr)
end

function T.a_reload_runs_the_helpers_again_but_not_the_code()
  for _, file in ipairs({ "work", "bench/a", "bench/b", "bench/lib/c" }) do
    support.write(file .. ".lua", "return {}")
  end
  local result = support.script([[
    local spec = require "luaperf.agent.spec"
    spec.search_first({ "bench/lib", ".", "bench", of_spec = { bench = true }, helpers = "bench" })
    local names = { "work", "a", "bench.b", "c" }
    for _, name in ipairs(names) do require(name) end
    spec.forget_workload()
    for _, name in ipairs(names) do io.write(package.loaded[name] and name .. " " or "") end]])
  lu.assertEquals(result.stdout, "work c ", result.stderr)
end

return T
