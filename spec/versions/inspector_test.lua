-- The digests of an entry, and what keeps a result from being taken for its commit's.
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local SPEC = versions.spec("require 'work' * require '_helper' * io.open('bench/input.txt'):read 'n'")

local function repository(spec)
  versions.commit("repo", {
    ["work.lua"] = "return io.open('table.txt'):read 'n'",
    ["table.txt"] = "2",
    ["bench/_helper.lua"] = "return 1",
    ["bench/input.txt"] = "10",
    ["bench/s.lua"] = spec or SPEC,
  })
end

local function digests(directory, arguments)
  return assert(versions.measure(directory, "run " .. (arguments or "")).entries.work.digests)
end

local function stored()
  return (support.output("find store -name result.json | cut -d/ -f2 | sort"):gsub("\n", " "))
end

function T.LONG_each_digest_changes_with_the_files_of_its_kind_that_were_read_and_with_no_others()
  repository()
  local before = digests("repo")
  lu.assertStrMatches(before.workload .. before.code, ("%x"):rep(32))
  for file, expected in pairs({
    ["bench/s.lua"] = { true, false },
    ["bench/_helper.lua"] = { true, false },
    ["bench/input.txt"] = { true, false },
    ["work.lua"] = { false, true },
    ["table.txt"] = { false, true },
    ["bench/unread.txt"] = { false, false },
    ["unread.lua"] = { false, false },
  }) do
    support.output("echo >>repo/" .. file)
    local after = digests("repo")
    lu.assertEquals({ after.workload ~= before.workload, after.code ~= before.code }, expected, file)
    before = after
  end
end

function T.LONG_digests_are_equal_in_every_checkout_and_after_every_build()
  repository(versions.spec("require 'm' * require '_helper'"))
  versions.commit("repo", { ["m.c"] = versions.c_module(20) })
  versions.git(".", "clone -q repo clone")
  local build = "--build " .. support.quote(versions.compile("-g m.c", "m.so"))
  local first = digests("repo", build)
  lu.assertEquals(
    { digests("clone", build), digests("repo", "--rev HEAD " .. build), digests("repo") },
    { first, first, first }
  )
  versions.commit("repo", { ["m.c"] = versions.c_module(60) })
  lu.assertNotEquals(digests("repo", build).code, first.code)
end

function T.the_sides_of_a_comparison_have_one_workload_and_each_the_code_of_its_commit()
  repository()
  local old = digests("repo")
  versions.commit("repo", { ["table.txt"] = "6", ["bench/input.txt"] = "5" })
  local new = digests("repo")
  local entries = versions.measure("repo", "compare --base HEAD~1").entries
  lu.assertEquals(entries["work@base"].digests, { workload = new.workload, code = old.code })
  lu.assertEquals(entries["work@head"].digests, new)
end

function T.the_path_that_a_build_writes_into_a_module_is_no_part_of_the_digest()
  repository(versions.spec("require 'work' * require 'config'"))
  local build = "--build " .. support.quote('echo "return 1, [[$(pwd -P)]]" >config.lua')
  lu.assertEquals(digests("repo", "--rev HEAD " .. build), digests("repo", build))
end

function T.a_module_that_every_process_writes_for_itself_is_no_edit()
  repository(
    versions.spec("io.open('made.lua', 'w'):write('return 1'):close() and require 'made' * require 'work'")
  )
  support.write("repo/made.lua", "")
  lu.assertEquals(versions.outcome("repo", "run --store ../store"), { 2 })
end

function T.inputs_that_are_taken_in_turn_all_count_and_what_a_benchmark_writes_does_not()
  repository([[local turn = 0
    return { { name = "work", run = function()
      turn = turn % 3 + 1
      io.open("bench/" .. turn):close()
      io.open("scratch.tmp", "w"):write(os.clock()):close()
      os.rename("scratch.tmp", "scratch.lua")
      io.open("scratch.lua"):close()
    end } }]])
  versions.commit("repo", { ["bench/1"] = "", ["bench/2"] = "", ["bench/3"] = "" })
  local first = digests("repo", "--store ../store")
  lu.assertEquals(digests("repo", "--store ../store"), first)
  support.write("repo/bench/3", "other")
  lu.assertNotEquals(digests("repo").workload, first.workload)
end

function T.an_input_that_the_benchmark_makes_once_is_no_edit()
  repository([[return { { name = "work", run = os.clock, setup = function()
    local _ = io.open("bench/made.txt") or io.open("bench/made.txt", "w"):write(require "work"):close()
  end } }]])
  lu.assertEquals(digests("repo", "--store ../store"), digests("repo"))
end

-- Runs luaperf on the cases a, b and c, which all read `file`. While the first process of b is set up, the
-- shell line `edit` runs in the repository, as it would if the user ran it then.
local function edited_during(arguments, file, edit)
  local source = [[local function case(name) return { name = name, run = os.clock,
      metrics = function() return { size = require "work" * io.open("bench/input.txt"):read "n" } end,
      setup = function()
        if name == "b" and os.remove(%q) then
          io.open(%q, "w"):close()
          repeat until io.open(%q)
        end
      end } end
    return { case "a", case "b", case "c" }]]
  repository(source:format(support.write("first", ""), support.path("waiting"), support.path("done")))
  versions.commit("repo", {})
  local line = "until test -e waiting; do sleep 0.02; done; (cd repo; F=%s; %s); touch done"
  local editor = support.start(line:format(file, edit))
  local result = versions.measure("repo", arguments)
  editor.finish(10)
  return result
end

function T.an_edit_during_a_run_keeps_the_later_cases_out_of_the_store()
  local result = edited_during("run --store ../store", "work.lua", "echo 'return 18' >$F")
  lu.assertStrContains(result.entries.c.error, "work.lua CHANGED WHILE working tree WAS MEASURED")
  lu.assertEquals({ result.status, stored() }, { 1, "a " })
end

function T.an_edit_that_is_undone_is_noticed_too()
  local edit = "cp -p $F ../kept; echo 9 >$F; cp -p ../kept $F"
  local result = edited_during("run --store ../store", "table.txt", edit)
  lu.assertEquals({ result.status, stored(), versions.git("repo", "status --porcelain") }, { 1, "a ", "" })
end

function T.an_edit_during_a_comparison_keeps_the_gate_from_passing()
  local gate = "compare --base HEAD~1 --fail-over 5% --metric size"
  local result = edited_during(gate, "bench/input.txt", "echo 1 >$F")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.words, "bench/input.txt CHANGED WHILE working tree WAS MEASURED")
end

function T.an_edit_of_a_file_that_no_case_reads_does_no_harm()
  local result = edited_during("run --store ../store", "README", "echo news >$F")
  lu.assertEquals({ result.status, stored() }, { 0, "a b c " })
end

function T.LONG_code_that_git_status_passes_over_is_not_filed_under_the_commit()
  repository()
  local function refusal(arguments)
    return versions.measure("repo", "run --store ../store " .. (arguments or "")).entries.work.error
  end
  lu.assertStrContains(
    refusal("--build 'echo 3 >table.txt'"),
    "READ table.txt, WHICH IS NOT AS ITS COMMIT HAS IT"
  )
  versions.git("repo", "update-index --assume-unchanged table.txt")
  lu.assertStrContains(refusal(), "READ table.txt")
  support.write("repo/table.txt", "2")
  support.write("repo/new/work.lua", "return 1")
  lu.assertStrContains(refusal("--path new"), "READ new/work.lua")
  lu.assertEquals(stored(), "")
  lu.assertTrue(versions.measure("repo", "run --path new").run.meta.dirty)
  lu.assertNil(refusal())
end

function T.the_working_tree_may_run_an_installed_copy_only_if_that_is_up_to_date()
  versions.commit(
    "repo",
    { ["lib/work.lua"] = "return 60", ["bench/s.lua"] = versions.spec("require 'work'") }
  )
  support.write("installed/work.lua", "return 20")
  local environment = versions.on_lua_path("installed")
  lu.assertStrContains(
    versions.outcome("repo", "run --store ../store", environment)[1],
    "DID NOT RUN ITS OWN 'work'"
  )
  support.write("installed/work.lua", "return 60")
  local entry = versions.measure("repo", "run --store ../store", environment).entries.work
  lu.assertEquals(entry.digests, digests("repo", "--path lib"))
end

function T.a_case_whose_files_cannot_be_recorded_is_not_passed_unless_that_is_allowed()
  local is_traced = "not io.open('/proc/self/status'):read('a'):find('TracerPid:%s*0')"
  repository(versions.spec(("require 'work' * (%s and error('no tracing', 0) or 1)"):format(is_traced)))
  local gate = "compare --base HEAD --fail-over 5% --metric size"
  local result = versions.measure("repo", gate)
  lu.assertEquals({ result.status, result.codes[1] }, { 1, "not_recorded" })
  lu.assertStrContains(result.words, "no tracing")
  lu.assertEquals(versions.measure("repo", gate .. " --allow-no-modules").status, 0)
  lu.assertNil(versions.measure("repo", "run").entries.work.digests)
end

function T.LONG_the_variables_of_a_git_hook_reach_neither_a_checkouts_build_nor_its_workers()
  local count = "git rev-list --count HEAD"
  local spec = versions.spec(("require 'work' + io.popen(%q):read 'n'"):format(count))
  versions.commit("repo", { ["bench/s.lua"] = spec })
  versions.commit("repo", {})
  versions.git("repo", "worktree add -q ../linked")
  local hook =
    'GIT_DIR="$PWD/../repo/.git/worktrees/linked" GIT_INDEX_FILE="$PWD/../repo/.git/worktrees/linked/index"'
  local build = " --build " .. support.quote(('echo "return 10 * $(%s)" >work.lua'):format(count))
  lu.assertEquals(versions.outcome("linked", "compare --base HEAD~1" .. build, hook), { 11, 22 })
  lu.assertEquals(versions.outcome("linked", "run --rev HEAD~1" .. build, hook), { 11 })
end

return T
