-- The gate of `compare`, in real processes. Outcomes rest on exact counts, or on differences that no noise hides.
local cjson = require "cjson"
local formats = require "luaperf.report.formats"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Each version is a directory whose module `lib` returns one value.
local function write_versions(base, head, spec)
  support.write("old/lib.lua", "return " .. base)
  support.write("new/lib.lua", "return " .. head)
  support.write("specs/spec.lua", "local lib = require 'lib'\n" .. spec)
end

local COMPARE = "compare --base old --head new specs/spec.lua" .. support.QUICK

local function compare(arguments)
  return support.decoded(support.luaperf(COMPARE .. "--format json " .. (arguments or "")))
end

local SLOW_AND_QUICK = [[
local core = require "luaperf.core"
return {
  { name = "quick", run = os.clock, fail_over = 100 },
  { name = "slow", run = function() core.sleep_until(core.now() + lib * 1000000) end, fail_over = 0.05 },
}]]

function T.a_case_that_is_slower_than_its_time_gets_enough_processes_to_be_judged()
  write_versions(2, 150, SLOW_AND_QUICK)
  local result = compare("-e page-faults")
  lu.assertEquals({ result.status, result.run.gate.regressions }, { 3, { "slow" } }, result.stderr)
  lu.assertEquals(#result.entries["slow@head"].results, 5)
  lu.assertEquals(result.entries["slow@head"].warnings, {})
end

function T.a_case_that_cannot_get_an_interval_fails_with_the_remedy()
  write_versions(2, 40, SLOW_AND_QUICK)
  for arguments, remedy in pairs({ ["--max-time 50ms"] = "--max-time", ["--processes 2"] = "--processes" }) do
    local result = compare("-e page-faults --filter slow " .. arguments)
    lu.assertEquals({ result.status, result.run.gate.unjudged }, { 1, { "slow" } })
    lu.assertStrContains(result.stderr, "not judged: slow has no interval for runtime; raise " .. remedy)
  end
end

-- The processes of a side go round `lib` sizes from 100 to 106. So the sides scatter, and are alike on average.
local SCATTERED = [[
return { { name = "scattered", run = os.clock, processes = 6, samples = 1, events = "page-faults",
  metrics = function()
    local file <close> = io.open("turns", "a+")
    file:write(".")
    return { size = 100 + 6 * (file:seek("end") % lib) / (lib - 1) }
  end } }]]

function T.an_open_case_is_measured_on_and_then_called_undecided()
  write_versions(2, 3, SCATTERED)
  local result = compare("--fail-over size=1% --time 1s")
  lu.assertEquals({ result.status, result.run.gate.undecided }, { 0, { "scattered" } })
  lu.assertEquals(#result.entries["scattered@head"].results, 24)
  lu.assertStrMatches(
    result.stderr,
    ".*UNDECIDED: no regression was found, but 1 case could be up to [%d.]+%% worse.*"
  )
  result = compare("--fail-over size=1% --strict --time 1s --max-time 1s")
  lu.assertEquals({ result.status, #result.entries["scattered@head"].results }, { 1, 6 })
end

function T.an_open_case_that_could_hide_a_large_regression_does_not_pass()
  write_versions(2, 3, (SCATTERED:gsub("100 %+ 6", "100 + 100")))
  local result = compare("--fail-over size=1% --max-time 1ms")
  lu.assertEquals({ result.status, result.run.gate.undecided }, { 1, { "scattered" } })
  lu.assertStrContains(result.stderr, "FAILED: no regression is sure, but 1 case could be up to")
  lu.assertStrContains(result.stderr, "the threshold is 1.0%; raise --max-time")
  support.write("wide.json", result.stdout)
  lu.assertEquals(support.luaperf("merge wide.json").status, 1)
end

local ALLOCATING = [[return { { name = "a", run = function() for _ = 1, lib do local _ = {} end end } }]]

function T.LONG_every_metric_and_threshold_on_the_command_line_counts()
  write_versions(10, 11, ALLOCATING)
  for arguments, status in pairs({
    ["--fail-over 5% --metric lua.allocations --metric page-faults"] = 3,
    ["--fail-over lua.allocations=5% --fail-over 10000%"] = 3,
    ["--fail-over lua.allocations=20% --fail-over 5% --metric lua.bytes"] = 3,
    ["--fail-over lua.allocations=5% -e page-faults"] = 3,
    ["--fail-over lua.allocations=20%"] = 0,
    ["--fail-over lua.allocations=20% --fail-over lua.byte=0%"] = 1,
  }) do
    lu.assertEquals(compare(arguments).status, status, arguments)
  end
end

function T.LONG_a_gated_count_is_taken_however_long_it_takes_and_is_not_asked_of_a_command()
  write_versions(
    10,
    11,
    [[local core = require "luaperf.core"
    return { { name = "slow", run = function() for _ = 1, lib do end core.sleep_until(core.now() + 21000000) end },
      { name = "command", command = { "true" }, allow_no_modules = true, events = "page-faults",
        metrics = function() return { size = 1 } end } }]]
  )
  local gate = compare("--fail-over lua.instructions=1% --fail-over size=1%").run.gate
  lu.assertEquals({ gate.regressions, gate.problems }, { { "slow" }, {} })
end

function T.a_spec_that_does_not_load_fails_a_gate_and_is_bad_input_without_one()
  write_versions(1, 2, "return {{")
  support.write("report.md", "PASSED")
  local result = support.luaperf(COMPARE .. "--fail-over 2% -o report.md")
  lu.assertEquals({ result.status, result.stderr:match("spec.lua:2:") }, { 1, "spec.lua:2:" })
  lu.assertStrMatches(support.read("report.md"), ".*FAILED.*a spec could not be loaded.*spec.lua:2:.*")
  result = support.luaperf(COMPARE .. "--fail-over 2% --build false -o report.md")
  lu.assertEquals(
    { result.status, support.read("report.md"):match("could not be built") },
    { 1, "could not be built" }
  )
  support.assert_refused(support.luaperf(COMPARE), "spec.lua:2:")
end

function T.a_value_that_is_dropped_is_named()
  write_versions(10, 11, ALLOCATING)
  local result = compare("--time 5ms --fail-over lua.bytes=1% --fail-over lua.bytes=50%")
  lu.assertEquals(result.status, 0)
  lu.assertStrContains(result.stderr, "--time was given more than once; only its last value is used")
  lu.assertStrContains(result.stderr, "--fail-over lua.bytes was given more than once")
  for _, flag in ipairs({ "--strict", "--max-time 1s", "--fail-over x=1% --metric y" }) do
    support.assert_refused(support.luaperf(COMPARE .. flag), "add --fail-over")
  end
end

local function scoring(fields)
  local spec =
    "return { { name = 'a', run = os.clock, metrics = function() return { score = lib } end, %s } }"
  return spec:format(fields)
end

function T.LONG_a_metric_that_is_better_when_higher_is_gated_that_way()
  local gated = "fail_over = { score = 0.1 }, "
  for _, case in ipairs({
    { head = 50, fields = "better = { score = 'higher' }", status = 3 },
    { head = 200, fields = "better = { score = 'higher' }", status = 0 },
    { head = 50, fields = "units = { score = 'items/s' }", status = 3 },
    { head = 200, fields = "units = { score = 'items/s' }, better = { score = 'lower' }", status = 3 },
    { head = 50, fields = "better = { scroe = 'higher' }", status = 1 },
  }) do
    write_versions(100, case.head, scoring(gated .. case.fields))
    lu.assertEquals(compare("-e page-faults").status, case.status, case.fields)
  end
end

function T.LONG_a_benchmark_wins_over_its_files_defaults_and_may_be_left_ungated()
  write_versions(
    100,
    120,
    [[local function metrics() return { size = lib } end
    return {
      defaults = { fail_over = { size = 0.1 }, events = "page-faults", processes = 5, samples = 2 },
      { name = "plain", run = os.clock, metrics = metrics },
      { name = "loose", run = os.clock, metrics = metrics, fail_over = { size = 0.5 }, samples = 1 },
      { name = "shown", run = os.clock, metrics = metrics, fail_over = false },
    }]]
  )
  local result = compare()
  lu.assertEquals({ result.status, result.run.gate.regressions }, { 3, { "plain" } })
  lu.assertEquals({ #result.entries["plain@head"].results, #result.entries["loose@head"].results }, { 10, 5 })
  lu.assertStrContains(result.stderr, "not gated: shown has no threshold")
  lu.assertEquals(compare("--fail-over size=15%").run.gate.regressions, { "plain", "loose", "shown" })
end

function T.a_gated_case_that_has_none_of_its_metrics_does_not_pass()
  write_versions(
    1,
    1,
    [[return { { name = "sized", run = os.clock, metrics = function() return { size = lib } end },
      { name = "other", run = os.clock } }]]
  )
  local result = compare("--fail-over size=1%")
  lu.assertEquals({ result.status, result.run.gate.unjudged }, { 1, { "other" } })
  result = compare("--fail-over size=1% --fail-over lua.instructions=1%")
  lu.assertEquals(result.status, 0)
end

function T.LONG_merge_and_report_keep_the_outcome_in_every_format()
  write_versions(
    10,
    20,
    [[return { { name = "grows", run = function() for _ = 1, lib do end end },
      { name = "breaks", run = function() assert(lib == 10) end } }]]
  )
  support.write(
    "old/specs/spec.lua",
    "return { { name = 'grows', run = print }, { name = 'breaks', run = print }, { name = 'gone', run = print } }"
  )
  lu.assertEquals(support.luaperf(COMPARE .. "--fail-over lua.instructions=5% -o both.json").status, 3)
  local stored = cjson.decode(support.read("both.json"))
  local merged = support.decoded(support.luaperf("merge both.json both.json --format json"))
  lu.assertEquals({ merged.status, merged.run.gate, merged.run.removed }, { 3, stored.gate, { "gone" } })
  local commands = { "report both.json --format html" }
  for _, format in ipairs(formats.NAMES) do
    table.insert(commands, "merge both.json --format " .. format)
  end
  for _, command in ipairs(commands) do
    local printed = support.luaperf(command).stdout
    local outcome = command:find("json$") and '"passed": false' or "FAILED: 1 case got worse"
    for _, words in ipairs({ outcome, "breaks failed on head", "gone was removed" }) do
      lu.assertStrContains(printed, words, false, command)
    end
  end
end

function T.a_count_of_the_lua_vm_is_asked_only_of_lua_code()
  local gate = " --fail-over 10000% --fail-over lua.bytes=0%"
  support.write("go.txt", ("BenchmarkA 1 5 ns/op\n"):rep(6))
  lu.assertEquals(support.luaperf("diff go.txt go.txt" .. gate).status, 0)
  write_versions(1, 1, ALLOCATING)
  support.luaperf(COMPARE .. "-e page-faults -o uncounted.json")
  local result = support.luaperf("diff uncounted.json uncounted.json" .. gate)
  lu.assertEquals({ result.status, result.stdout:match("a has no lua.bytes") }, { 1, "a has no lua.bytes" })
end

function T.a_stored_result_of_the_wrong_code_passes_no_later_gate()
  write_versions(1, 2, "")
  support.write("specs/spec.lua", "return { { name = 'a', run = os.clock } }")
  support.luaperf(COMPARE .. "-o doubtful.json")
  local result = support.luaperf("diff doubtful.json doubtful.json --fail-over lua.bytes=0%")
  lu.assertEquals(
    { result.status, result.stdout:match("may be of the wrong code") },
    { 1, "may be of the wrong code" }
  )
end

function T.a_strict_gate_that_passed_does_not_make_another_strict()
  write_versions(2, 3, SCATTERED)
  lu.assertEquals(support.luaperf(COMPARE .. "--fail-over size=5% --max-time 1ms -o open.json").status, 0)
  lu.assertEquals(support.luaperf(COMPARE .. "--fail-over size=10000% --strict -o strict.json").status, 0)
  lu.assertEquals(support.luaperf("merge open.json strict.json").status, 0)
end

function T.merged_comparisons_pass_only_if_each_did()
  write_versions(100, 120, scoring("events = 'page-faults'"))
  for name, gate in pairs({ loose = "--fail-over score=50%", tight = "--fail-over score=5%", none = "" }) do
    support.luaperf(("%s%s -o %s.json"):format(COMPARE, gate, name))
  end
  for files, status in pairs({
    ["loose.json"] = 0,
    ["none.json"] = 0,
    ["loose.json tight.json"] = 3,
    ["tight.json loose.json"] = 3,
    ["loose.json none.json"] = 1,
  }) do
    lu.assertEquals(support.luaperf("merge " .. files).status, status, files)
  end
  support.write("damaged.json", (support.read("tight.json"):gsub('"regression"', "7")))
  support.assert_refused(
    support.luaperf("merge damaged.json"),
    "damaged.json: gate.findings[1].outcome must be"
  )
end

function T.a_gate_that_was_stored_in_format_1_is_kept()
  local path = support.quote(support.root .. "/spec/fixtures/format-1/gate.json")
  local result = support.luaperf("merge " .. path)
  lu.assertEquals(result.status, 3)
  lu.assertStrContains(result.stdout, "regression: grows: size is 20% worse; the threshold is 5.0%")
  lu.assertStrContains(result.stdout, "not judged: other has no interval for size")
end

function T.ctrl_c_while_measuring_on_keeps_the_results_and_does_not_pass()
  write_versions(2, 3, SCATTERED)
  local line = "exec %s %s --fail-over size=0%% --time 1s --max-time 1000000s --format json"
  local job = support.start(line:format(support.command, COMPARE))
  support.eventually("the second round", function()
    return #(support.read("new/turns") or "") > 20
  end)
  job.process:signal(2)
  local result = support.decoded(job.finish())
  lu.assertEquals({ result.status, result.run.gate.passed, #result.run.benchmarks }, { 130, false, 2 })
end

return T
