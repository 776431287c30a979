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

function T.rivals_get_a_verdict_from_forks_and_use_the_prompts_variables()
  local result = repl([[
function make(n) local list = {} for i = 1, n do list[i] = {} end return list end
few, many = 1, 50000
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

function T.forks_see_what_was_changed_in_libraries_and_modules()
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

-- Returns a list of what the entries printed after "result", which are numbers.
local function results_of(entries)
  local result = repl(entries)
  lu.assertEquals(result.stderr, "")
  local numbers = {}
  for word in assert(result.stdout:match("result\t([^\n]*)"), result.stdout):gmatch("%S+") do
    table.insert(numbers, tonumber(word) or word)
  end
  return numbers
end

function T.a_weak_table_keeps_what_an_unnamed_variable_holds()
  local counts = results_of([[
held, weak = {}, setmetatable({}, { __mode = "k" })
for i = 1, 1000 do held[i] = {} weak[ held[i] ] = i end
:bench QUICK --events lua.allocations for _ in pairs(weak) do local _ = {} end
print("result", _.benchmarks[1].summary["lua.allocations"].value)
]])
  -- Lua's own stack may grow again after a collection, which adds a few allocations to all the calls.
  support.assert_between(counts[1], 1000, 1002)
end

function T.userdata_coroutines_changed_c_modules_and_computed_names_get_an_interval()
  local result = repl([[
file, words, name = io.tmpfile(), ("a "):gmatch("a"), "file"
count = coroutine.wrap(function() for i = 1, math.huge do coroutine.yield(i) end end)
json = require "cjson" json.encode_number_precision(2)
:bench QUICK words() assert(count() > 0 and io.type(_ENV[name]) == "file" and json.encode(1.234) == "1.2")
print("after", count(), words())
]])
  lu.assertEquals(result.stderr, "")
  lu.assertStrContains(result.stdout, "99% intervals")
  lu.assertStrContains(result.stdout, "after\t1\ta")
end

function T.the_copying_of_pages_is_not_charged_to_the_expression()
  support.needs("page-faults")
  -- Each call writes to a page that no earlier call has written to.
  local faults = results_of([[
list, at = {}, 1 for i = 1, 1 << 19 do list[i] = i end
spin = require("probe").spin
:bench QUICK --events page-faults at = (at + 256) % (1 << 19) list[at] = 0 spin(20000)
print("result", _.benchmarks[1].summary["page-faults"].value)
]])
  support.assert_between(faults[1], 0, 0.1)
end

function T.a_fork_runs_no_finalizer_and_writes_no_buffer_of_the_prompt()
  local result = repl([[
log = io.open("log", "w") log:write("buffered ")
function note(word) return function() log:write(word):flush() end end
kept = setmetatable({}, { __gc = note("kept") })
coroutine.wrap(function() local _ <close> = setmetatable({}, { __close = note("closed") }) coroutine.yield() end)()
collectgarbage() setmetatable({}, { __gc = note("dropped ") })
:bench QUICK 1
:bench QUICK os.exit(0, true)
:bench QUICK error("failed")
]])
  lu.assertStrContains(result.stderr, "repl:1: called os.exit(0)")
  lu.assertEquals(support.read("log"), "buffered dropped kept")
end

function T.a_fork_leaves_the_prompts_input_and_its_place_in_a_file_alone()
  support.write("lines", ("x"):rep(9999) .. "\nsecond\n")
  local read = results_of([[
file = io.open("lines") file:read(1)
:bench QUICK assert(io.read() == nil) file:read("a")
print("result", #file:read("l"), file:read("l"))
]])
  lu.assertEquals(read, { 9998, "second" })
end

function T.a_prompt_with_threads_is_refused_and_luaperfs_own_do_not_stay()
  local result = repl([[
:profile --time 10ms 1
:bench QUICK 1
probe = require "probe" probe.open_mailbox("box") probe.start_helper("thread")
:bench QUICK 2
]])
  lu.assertEquals(select(2, result.stdout:gsub("99%% intervals", "")), 1)
  lu.assertStrContains(result.stderr, "this prompt has other threads")
end

function T.heap_shows_who_holds_the_prompts_data()
  local result = repl("lines = {} for i = 1, 5000 do lines[i] = ('x'):rep(1000) .. i end\n:heap\n")
  lu.assertStrMatches(result.stdout, ".*held by\n[^\n]* 5,000  lines%[%*%]\n.*")
end

function T.a_fork_that_crashes_leaves_the_prompt_running()
  local result = repl(":bench QUICK require('probe').raise(9)\n6 * 7\n")
  lu.assertStrContains(result.stderr, "repl:1: the process died of SIGKILL")
  lu.assertEquals(result.stdout, "42\n")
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

function T.flags_are_those_of_the_commands_and_a_minus_is_still_code()
  local result = repl([[
x = 2
:stat -e lua.allocations -e lua.bytes { {} }
print("counted", _["lua.allocations"], _["lua.bytes"] > 0, _["task-clock"])
:stat -e lua.allocations -x
:bench QUICK -e lua.bytes -o "my run.json" -o run.csv {}
]])
  lu.assertStrContains(result.stdout, "counted\t3\ttrue\tnil\n")
  lu.assertEquals(result.stderr, "luaperf: wrote my run.json, run.csv\n")
  lu.assertStrContains(support.read("my run.json"), '"lua.bytes"')
end

function T.a_profile_and_the_heap_answer_questions()
  local result = repl([[
function inner() local list = {} for i = 1, 1e5 do list[i] = {} end return list end
function outer() return { inner() } end
:profile --mode heap --callers inner -o profile.folded outer()
kept = { list = inner() }
:heap --callers kept.list
]])
  lu.assertStrMatches(result.stdout, ".*called by[^\n]*\n[^\n]* outer .*held by\n[^\n]* kept\n.*")
  lu.assertStrMatches(support.read("profile.folded"), ".*outer[^\n]*;inner.*")
end

function T.flags_and_their_values_are_completed()
  local function matches(line)
    local commands = require "luaperf.cli.repl.commands"
    return require("luaperf.cli.repl.complete").matches(line, line:match("%S*$"), commands, { value = 1 })
  end
  lu.assertEquals(matches(":heap --cal"), { "--callers" })
  lu.assertEquals(matches(":profile --mode al"), { "alloc" })
  lu.assertEquals(matches(":stat -e lua.by"), { "lua.bytes" })
  lu.assertEquals(matches(":profile --mode alloc val"), { "value" })
end

function T.mistakes_are_named_and_measure_nothing()
  local mistakes = {
    [":compare 1, 2"] = "the form is :compare A vs B",
    [":stat 1 vs 2"] = "the form is :stat EXPR",
    [":bench --time 1s"] = "the form is :bench EXPR",
    [":bench --time"] = "--time needs a value",
    [":bench --time soon 1"] = "--time must be",
    [":stat --time 1 1"] = "unknown flag --time",
    [":stat -e"] = "-e needs a value",
    [":heap 1"] = "the form is :heap",
    [":profile --mode retained 1"] = "use :heap",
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
