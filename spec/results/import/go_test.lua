-- Go's benchmark text, read and written. The failures are laid out as Go 1.26 prints them.
local formats = require "luaperf.report.formats"
local history = require "spec.support.history"
local imported = require "spec.support.imported"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local support = require "spec.support"

local T = {}

local TWO_PACKAGES = [[
goos: linux
cpu: Model CPU
pkg: example/a
BenchmarkSort
BenchmarkSort/size=100-8   	   20000	     %d ns/op	      96 B/op	       3 allocs/op	12.5 MB/s
BenchmarkSort/size=100-8   	   20000	     %d ns/op	      96 B/op	       3 allocs/op	12.5 MB/s
BenchmarkSort/size=100-8   	   20000	     %d ns/op	      96 B/op	       3 allocs/op	12.5 MB/s
BenchmarkSame-8 1 5 ns/op
pkg: example/b
BenchmarkSame-8 1 7 ns/op
PASS
ok  	example/b	1.2s]]

local SIX_ROWS = ("BenchmarkA\t10\t100 ns/op\n"):rep(6)

function T.text_is_read_and_judged()
  local entries = imported.merged({ TWO_PACKAGES:format(100, 101, 102) }).benchmarks
  local summary = entries[1].summary
  lu.assertEquals(
    { #entries, entries[1].benchmark_name, entries[3].benchmark_name },
    { 3, "example/a/Sort/size=100-8", "example/b/Same-8" }
  )
  lu.assertEquals(
    { summary.runtime.value, summary.B, summary["MB/s"].value },
    { 101, { value = 96, unit = "bytes" }, 12.5 }
  )
  support.write("old.txt", TWO_PACKAGES:format(100, 101, 102))
  support.write("new.txt", TWO_PACKAGES:format(200, 201, 202))
  local result = support.decoded(support.luaperf("diff old.txt new.txt --format json --fail-over 5%"))
  lu.assertEquals({ result.status, result.run.gate.regressions }, { 3, { "example/a/Sort/size=100-8" } })
end

function T.a_name_does_not_depend_on_what_else_is_in_the_file()
  local alone = "pkg: a\nBenchmarkA-8 1 5 ns/op\n"
  for _, other in ipairs({
    "",
    "pkg: b\nBenchmarkA-8 1 9 ns/op\n",
    "pkg: a\nBenchmarkA 1 9 ns/op\nBenchmarkA-2 1 9 ns/op\n",
  }) do
    lu.assertEquals(imported.outcomes(alone .. other)["a/A-8"], 5)
    lu.assertEquals(imported.outcomes(other .. alone)["a/A-8"], 5)
  end
  lu.assertEquals(imported.outcomes("BenchmarkSub/size-100 1 5 ns/op\nBenchmark-2 1 6 ns/op"), {
    ["Sub/size-100"] = 5,
    ["Benchmark-2"] = 6,
  })
end

function T.different_benchmarks_are_never_averaged()
  lu.assertEquals(#imported.merged({ "BenchmarkA-2 1 8 ns/op", "BenchmarkA-16 1 1 ns/op" }).benchmarks, 2)
  lu.assertEquals(
    #imported.merged({ "pkg: a\nBenchmarkA 1 8 ns/op", "pkg: b\nBenchmarkA 1 1 ns/op" }).benchmarks,
    2
  )
  local changing = "KEY: a\nBenchmarkA 1 8 ns/op\nKEY: b\nBenchmarkA 1 1 ns/op"
  for _, key in ipairs({ "commit", "cpu", "goos", "goarch" }) do
    lu.assertErrorMsgContains(
      "its " .. key .. " changes from a to b",
      imported.run,
      (changing:gsub("KEY", key))
    )
  end
  local entry = imported.run((changing:gsub("KEY", "toolchain"))).benchmarks[1]
  lu.assertStrContains(entry.warnings[1], "the setting 'toolchain' changes between them")
end

function T.each_way_to_fail_gives_a_failed_case()
  local text = [[
--- FAIL: BenchmarkFirst
    a_test.go:5: no disk
pkg: m/a
BenchmarkA-2           	      10	       149.8 ns/op
BenchmarkLate-2        	      10	       149.8 ns/op
BenchmarkLate-2        	--- FAIL: BenchmarkLate-2
    a_test.go:6: late
BenchmarkSkipLate-2    	       0	               NaN ns/op
--- BENCH: BenchmarkSkipLate-2
    a_test.go:8: no gpu
FAIL
exit status 1
FAIL	m/a	0.020s
pkg: m/b
BenchmarkA-2       	      10	        35.30 ns/op
BenchmarkPanic-2   	panic: boom

goroutine 11 [running]:
exit status 2
FAIL	m/b	0.011s
# m/c [m/c.test]
FAIL	m/c [build failed]
--- FAIL: TestX (0.00s)
FAIL
FAIL	m/d	0.004s
panic: early
FAIL	m/e	0.009s
ok  	m/f	0.008s
FAIL
]]
  lu.assertEquals(imported.outcomes(text), {
    ["m/a/First"] = "it failed (line 1): a_test.go:5: no disk",
    ["m/a/A-2"] = 149.8,
    ["m/a/Late-2"] = "it failed (line 6): a_test.go:6: late",
    ["m/a/SkipLate-2"] = "it was skipped, or stopped before it was measured (line 8)",
    ["m/b/A-2"] = 35.3,
    ["m/b/Panic-2"] = "the result on line 16 cannot be read: BenchmarkPanic-2 panic: boom",
    ["m/b"] = "the package failed (line 20): FAIL m/b 0.011s",
    ["m/c"] = "the package failed (line 22): FAIL m/c [build failed]",
    ["m/d"] = "the package failed (line 23): --- FAIL: TestX (0.00s)",
    ["m/e"] = "the package failed (line 26): panic: early",
  })
end

function T.with_v_a_name_needs_a_result_unless_it_only_runs_others()
  local text = [[
=== RUN   TestS
--- SKIP: TestS (0.00s)
BenchmarkSub
BenchmarkSub/n=10
BenchmarkSub/n=10-2    	      10	        43 ns/op
BenchmarkSub/skip
    a_test.go:13: no gpu
--- SKIP: BenchmarkSub/skip
BenchmarkKilled
]]
  lu.assertEquals(imported.outcomes(text), {
    ["Sub/n=10-2"] = 43,
    ["Sub/skip"] = "it was skipped (line 8): a_test.go:13: no gpu",
    Killed = "it has no result (line 9)",
  })
end

function T.no_gate_passes_over_a_failure_on_either_side()
  lu.assertEquals(imported.gate_status(SIX_ROWS, SIX_ROWS), 0)
  for _, line in ipairs({
    "--- FAIL: BenchmarkB",
    "--- SKIP: BenchmarkB",
    "BenchmarkB\t",
    "BenchmarkA 10 1,5 ns/op",
    "panic: boom",
    "FAIL",
  }) do
    lu.assertEquals(imported.gate_status(SIX_ROWS, SIX_ROWS .. line), 1, line)
  end
  lu.assertEquals(imported.gate_status(SIX_ROWS .. "--- FAIL: BenchmarkA", SIX_ROWS), 1)
end

function T.a_result_that_cannot_be_read_is_named_with_its_line()
  for _, line in ipairs({
    "BenchmarkA 10 abc ns/op",
    "BenchmarkA 10 5",
    "BenchmarkA 10 5 ns/op 3",
    "BenchmarkA 1,000 5 ns/op",
    "BenchmarkA 10 0x10 ns/op",
    "BenchmarkA 10 -5 ns/op",
    "BenchmarkA 10 NaN ns/op",
    "BenchmarkA 10 5 ns/op 6 ns/op",
    "BenchmarkA 99999999999999999999 5 ns/op",
    "BenchmarkA\tnoise",
    "xBenchmarkA\tx  10\t5 ns/op",
    "12:00:01 BenchmarkA 10 5 ns/op",
  }) do
    local outcomes = imported.outcomes(SIX_ROWS .. line .. "\nBenchmarkB 1 2 ns/op")
    lu.assertStrContains(outcomes.A, "the result on line 7 cannot be read", false, line)
    lu.assertEquals(outcomes.B, 2)
  end
  lu.assertStrContains(imported.outcomes(SIX_ROWS .. "\t10\t5 ns/op")["line 7"], "cannot be read")
end

function T.a_log_before_between_and_after_the_results_changes_nothing()
  for _, log in ipairs({
    "[INFO] x",
    '{"level":"info","msg":"BenchmarkA 10 5 ns/op"}',
    '{\n  "level": "info",\n  "results": [1, 2]\n}',
    '{"cut off',
    "Benchmarking 3 things",
    "Benchmark results:",
    "BenchmarkA: warming up",
    "BenchmarkA is ready",
    "Unit tests passed",
    "ok then",
    "FAIL to connect, trying again",
    "3 4 files/dir",
    "# gate: --- FAIL: BenchmarkA 10 5 ns/op",
  }) do
    local text =
      table.concat({ log, "pkg: p", "BenchmarkA 1 4 ns/op", log, "BenchmarkA 1 6 ns/op", log }, "\n")
    lu.assertEquals(imported.outcomes(text), { ["p/A"] = 5 }, log)
  end
end

function T.what_a_benchmark_prints_between_its_name_and_its_figures_is_passed_over()
  local text =
    "noise\nBenchmarkA-2 \tnoise 5\nmore noise\n      10\t      2090 ns/op\n\27[32mBenchmarkB\27[0m 1 2 ns/op"
  lu.assertEquals(imported.outcomes(text), { ["A-2"] = 2090, B = 2 })
end

function T.every_figure_of_a_line_keeps_a_metric_of_its_own()
  local entry =
    imported.run("BenchmarkA 9 5 ns/op 1 round 2 runtime/op 3 hits/op 4 hits NaN x/op").benchmarks[1]
  local values = {}
  for metric, estimate in pairs(entry.summary) do
    values[metric] = estimate.value
  end
  lu.assertEquals(
    values,
    { runtime = 5, ["own-round"] = 1, ["own-runtime"] = 2, hits = 3, ["hits (hits)"] = 4 }
  )
  lu.assertEquals(
    entry.warnings,
    { "values of x that are not finite numbers are left out; the first is in line 1" }
  )
end

function T.unit_lines_give_the_direction_wherever_they_stand()
  local run = imported.run([[
Unit score better=higher
BenchmarkA 1 5 ns/op 3 score 4 MB/s 5 hits/op
Unit B/s better=lower
Unit score better=lower
Unit hits/op better=more
]])
  lu.assertEquals(run.benchmarks[1].better, { score = "higher", ["MB/s"] = "lower", hits = "unknown" })
  lu.assertStrContains(run.meta.warnings[1], "line 4 has an unknown value, or contradicts an earlier line")
  lu.assertStrContains(run.meta.warnings[2], "line 5")
end

local function rows(count, figures)
  return ("BenchmarkA 10 " .. figures .. "\n"):rep(count)
end

function T.a_count_that_never_varies_decides_as_it_is()
  local base = "cpu: x\n" .. rows(6, "100 ns/op 50 allocs/op 200 MB/s")
  local head = rows(6, "104 ns/op 52 allocs/op 192 MB/s")
  for _, cpu in ipairs({ "cpu: x\n", "cpu: y\n" }) do
    local more = imported.judged(base, cpu .. head, "allocs")
    lu.assertEquals({ more.verdict, more.low, more.high, more.exact }, { "slower", 1.04, 1.04, true })
  end
  lu.assertEquals(imported.judged(base, base, "allocs").verdict, "same")
  local estimate = imported.run(base).benchmarks[1].summary.allocs
  lu.assertEquals(estimate, { value = 50, low = 50, high = 50, unit = "count", exact = true })
  -- A time or a rate that happens to repeat is still a measurement.
  lu.assertEquals(imported.judged(base, head, "runtime").verdict, "unsure")
  lu.assertEquals(imported.judged(base, rows(6, "110 ns/op 182 MB/s"), "MB/s").verdict, "unsure")
  lu.assertEquals(
    imported.judged(rows(2, "50 allocs/op"), rows(2, "52 allocs/op"), "allocs").verdict,
    "unsure"
  )
end

function T.a_count_that_never_varies_also_decides_after_files_were_merged()
  local function pooled(count)
    local files = {}
    for i = 1, 3 do
      files[i] = rows(2, ("%d ns/op %d allocs/op"):format(100 + i, count))
    end
    return formats.render(imported.merged(files), "json")
  end
  lu.assertEquals(imported.judged(pooled(50), pooled(52), "allocs").verdict, "slower")
end

function T.one_row_decides_if_the_file_says_that_it_is_exact()
  local header = "Unit size-B/op assume=exact better=lower\n"
  local base = header .. rows(1, "1000 size-B/op")
  local head = header .. rows(1, "1001 size-B/op")
  lu.assertEquals(imported.judged(base, head, "size").verdict, "slower")
  local comparison, warnings = imported.judged(base, head .. rows(1, "1003 size-B/op"), "size")
  lu.assertEquals(comparison.verdict, "unsure")
  lu.assertStrContains(warnings, "a file says that size is exact, but it varies in A")
end

local function own_run(names)
  local run = { format = 1, meta = { commit = "abc", cpu = "X" }, benchmarks = {}, comparisons = {} }
  for i, name in ipairs(names) do
    run.benchmarks[i] = history.entry(name, "a", 1000, random.new(i))
  end
  return run
end

function T.what_is_written_keeps_to_the_grammar_and_reads_back()
  local run = own_run({ "two words\n\u{a0}-8", "two_words\\x0a_-8" })
  local text = formats.render(run, "go")
  for line in text:gmatch("[^\n]+") do
    local figures = line:match("^Benchmark%u[!-~]*%-1\t%d+(\t.*)$")
    local is_result = figures ~= nil and figures:gsub("\t[%d.e-]+ [!-~]+/op", "") == ""
    local is_setting = line:find("^%l+: ") ~= nil
    local is_unit = line:find("^Unit %S+ assume=exact$") ~= nil
    lu.assertTrue(is_result or is_setting or is_unit, line)
  end
  local back = imported.merged({ text }).benchmarks
  lu.assertEquals(
    { #back, #back[1].results, back[1].summary["lua.bytes"] },
    { 2, 5, { value = 64, unit = "bytes" } }
  )
  lu.assertAlmostEquals(back[1].summary.runtime.value, run.benchmarks[1].summary.runtime.value, 1e-6)
end

function T.directions_failures_and_packages_are_written_and_read_back()
  local run = imported.run([[
Unit score better=higher
Unit drops/s better=lower
pkg: m/a
BenchmarkA-8 9 8 ns/op 5 MB/s 6 drops/s 7 score
--- FAIL: BenchmarkB
]])
  local text = formats.render(run, "go")
  lu.assertEquals(
    text,
    [[
goos: linux
Unit MB/s better=higher
Unit drops/s better=lower
Unit score better=higher
pkg: m/a
BenchmarkA-8	9	8 ns/op	5 MB/s	6 drops/s	7 score
--- FAIL: BenchmarkB-1
    it failed (line 5)
]]
  )
  lu.assertEquals(
    imported.outcomes(text),
    { ["m/a/A-8"] = 8, ["m/a/B"] = "it failed (line 7): it failed (line 5)" }
  )
end

function T.a_case_that_format_1_stored_under_its_old_name_pairs_in_diff_and_pools_in_merge()
  local stored = support.quote(support.root .. "/spec/fixtures/format-1/imported-go.json")
  support.write("go.txt", "pkg: shop\nBenchmarkTotal-8 100 60 ns/op\n")
  local run = support.decoded(support.luaperf("diff --format json " .. stored .. " go.txt")).run
  lu.assertEquals({ run.added, run.removed, run.comparisons[1].ratio }, { {}, {}, 1.2 })
  local entries = support.decoded(support.luaperf("merge --format json go.txt " .. stored)).run.benchmarks
  lu.assertEquals({ #entries, entries[1].benchmark_name, #entries[1].results }, { 1, "shop/Total-8", 2 })
end

return T
