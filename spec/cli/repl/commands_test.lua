-- Tests the REPL's commands, with entries that come through a pipe.
local code = require "luaperf.cli.repl.code"
local lu = require "luaunit"
local show = require "luaperf.cli.repl.show"
local support = require "spec.support"

local T = {}

local QUICK = " --time 10ms --warmup 0 --processes 5 --samples 2 "

-- Runs entries. In them, "QUICK" stands for flags that make a measurement short.
local function repl(entries)
  support.write("entries", (entries:gsub(" QUICK ", QUICK)))
  local result = support.shell("mkdir -p tmp; TMPDIR=$PWD/tmp " .. support.command .. " repl <entries")
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertEquals(support.output("ls tmp"), "")
  return result
end

local function joined(text)
  return (text:gsub("%s+", " "))
end

function T.rivals_get_a_verdict_from_fresh_processes_and_use_the_prompts_variables()
  local result = repl([[
function make(n) local list = {} for i = 1, n do list[i] = {} end return list end
few, many = 1, 1000
r = :compare QUICK --processes 12 make(few) vs make(many)
print("verdict", r.verdict, r.ratio > 10, r.time == r.benchmarks[1].summary.runtime.value, r == _)
]])
  lu.assertStrMatches(result.stdout, "benchmark .*  make%(few%) .*baseline.*  make%(many%) .*slower.*")
  lu.assertStrContains(result.stdout, "verdict\tslower\ttrue\ttrue\ttrue")
end

function T.the_first_expression_is_the_baseline_and_the_others_keep_their_order()
  local result = repl(":compare QUICK 3 vs 2 vs 1 vs 2\n")
  lu.assertStrMatches(result.stdout, ".*\n  3 [^\n]*baseline[^\n]*\n  2 [^\n]*\n  1 [^\n]*\n  2 #4 .*")
end

function T.fresh_processes_see_what_was_changed_in_libraries_and_modules()
  support.write("shop.lua", "local M = {} function M.price() return 1 end return M")
  local result = repl([[
function string.twice(s) return s .. s end
require("shop").price = function() return 2 end
getmetatable("").__mod = string.format
calls = 0
:bench QUICK calls = calls + 1 assert(("a"):twice() == "aa" and require("shop").price() == 2 and "%d" % 1 == "1")
print("calls", calls)
]])
  lu.assertEquals(result.stderr, "")
  lu.assertStrContains(result.stdout, "99% intervals")
  lu.assertStrContains(result.stdout, "calls\t0")
end

function T.what_cannot_be_copied_is_measured_here_without_a_verdict_and_named()
  local cases = {
    ["{ io.tmpfile() }"] = "'x' has a userdata",
    ["coroutine.create(print)"] = "'x' has a coroutine",
    ["('a'):gmatch('.')"] = "'x' has a C function",
    ["setmetatable({}, { __gc = type })"] = "'x' has a table with a finalizer",
    ["('x'):rep(1 << 13):rep(1 << 13)"] = "'x' is too large",
  }
  for value, reason in pairs(cases) do
    local result = repl("x = " .. value .. "\n:compare QUICK type(x) vs ('y'):rep(1e4)\n_.verdict\n")
    lu.assertStrContains(joined(result.stdout), "no interval and no verdict: " .. reason)
    lu.assertStrMatches(result.stdout, ".*\nunsure\n")
  end
end

function T.a_variable_that_is_not_used_need_not_be_copyable()
  local result = repl("file = io.tmpfile()\n:bench QUICK {}\n")
  lu.assertStrContains(result.stdout, "99% intervals")
end

function T.a_variable_that_is_found_only_at_run_time_is_an_error_and_not_nil()
  local result = repl("hidden, name = {}, 'hidden'\n:bench QUICK _ENV[name]\n")
  lu.assertEquals(result.stdout, "")
  lu.assertStrContains(result.stderr, "luaperf: repl:1: 'hidden' was not copied from the prompt")
end

function T.a_module_in_c_is_loaded_anew_and_that_is_said()
  local result = repl("json = require 'cjson'\n:bench QUICK assert(json.encode({ json.null }) == '[null]')\n")
  lu.assertEquals(result.stderr, "")
  lu.assertStrContains(result.stdout, "warning: each process loaded cjson anew")
end

function T.what_a_fresh_module_lacks_is_measured_here()
  local result = repl("json = require 'cjson' json.log = io.tmpfile()\n:bench QUICK json.log:flush()\n")
  lu.assertStrContains(joined(result.stdout), "no verdict: cjson.log is not there when cjson is loaded anew")
end

function T.an_expression_that_uses_up_a_variable_is_warned_of()
  local result =
    repl("list = {} for i = 1, 20000 do list[i] = -i end\n:bench QUICK while table.remove(list) do end\n")
  lu.assertStrContains(result.stdout, "the first call took")
end

function T.a_rival_that_fails_is_named_without_luaperfs_own_files()
  local result = repl(":compare QUICK {} vs nothing()\n")
  lu.assertStrContains(result.stdout, "error: rivals/nothing(): repl:1: attempt to call a nil value")
end

function T.counts_are_values_and_only_a_measurement_replaces_the_last_one()
  local result = repl(':stat --events=lua.allocations { {} }\n1 + 1\n:events\n_["lua.allocations"] * 14\n')
  lu.assertStrMatches(result.stdout, "lua.allocations  3\n2\n.*\n42\n")
end

function T.a_missing_pmu_is_explained_only_for_an_event_that_was_named()
  local has_pmu = require("luaperf").stat(os.clock, "cycles"):missing().cycles
    ~= require("luaperf.counters.reasons").NO_PMU
  lu.skipIf(has_pmu, "this machine does not lack a PMU")
  local unnamed = repl(":stat 1\n").stdout
  lu.assertStrMatches(unnamed, ".*\nNo hardware counters.\n")
  lu.assertNotStrContains(unnamed, "this machine has no")
  lu.assertStrContains(repl(":stat --events cycles 1\n").stdout, "not counted: cycles: this machine has no")
end

function T.mistakes_are_named_and_measure_nothing()
  local mistakes = {
    [":compare 1, 2"] = "the form is :compare A vs B",
    [":stat 1 vs 2"] = "the form is :stat EXPR",
    [":bench --time 1s"] = "the form is :bench EXPR",
    [":bench --time"] = "--time needs a value",
    [":bench --time soon 1"] = "--time must be",
    [":stat --time 1 1"] = "unknown flag --time",
    [":time 1"] = "did you mean 'bench'",
    [":bench 1 +* 2"] = "repl:1:",
    ["help"] = "as in :help",
    ["local x = 1"] = "a local is gone after this entry",
  }
  for entry, message in pairs(mistakes) do
    local result = repl(entry .. "\n")
    lu.assertEquals(result.stdout, "", entry)
    lu.assertStrContains(result.stderr, message)
  end
end

function T.vs_divides_only_whole_expressions()
  local function names(text)
    local list = {}
    for i, expression in ipairs(assert(code.rivals(text))) do
      list[i] = expression.name
    end
    return list
  end
  lu.assertEquals(names("f(' vs ') vs g( vs )"), { "f(' vs ')", "g( vs )" })
  lu.assertEquals(names("1 + vs vs\nfor _ = 1, 2 do end"), { "1 + vs", "for _ = 1, 2 do end" })
  lu.assertEquals(names("x.vs -- a comment"), { "x.vs -- a comment" })
  lu.assertTrue(code.is_incomplete(select(2, code.rivals("f(1) vs"))))
end

function T.a_table_is_shown_in_order_and_within_bounds()
  local cycle = { 1, "a\nb", z = { y = { 1 } }, [10] = true, [9] = false }
  cycle.z.back = cycle
  lu.assertEquals(
    show.value(cycle),
    '{ 1, "a\\nb", [9] = false, [10] = true, z = { back = {...}, y = {...} } }'
  )
  local long = {}
  for i = 1, 1000 do
    long[i] = i
  end
  lu.assertStrMatches(show.value(long), "{\n  1, 2, [^\n]*\n[^\n]*\n?[^\n]* ... 950 more,\n}")
end

return T
