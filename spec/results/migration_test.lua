local cjson = require "cjson"
local core = require "luaperf.core"
local imported = require "spec.support.imported"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

-- Returns the name under which `diff` sees a saved entry.
local function name_of(name, params, id, processes)
  local rows = {}
  for process = 1, processes do
    rows[process] = { run = id, process = process, iterations = 1, runtime = 5 }
  end
  local entry = { benchmark_name = name, params = params, results = rows }
  return imported.run(core.json({ format = 1, benchmarks = { entry } })).benchmarks[1].benchmark_name
end

function T.a_case_that_an_earlier_version_imported_gets_todays_name()
  lu.assertEquals(name_of("A", { pkg = "m/a", procs = "8" }, "file-1", 1), "m/a/A-8")
  lu.assertEquals(name_of("m/a/A", { pkg = "m/a", procs = "8" }, "file-1", 1), "m/a/A-8")
  lu.assertEquals(name_of("A-2", { pkg = "m/a" }, "file-1", 1), "m/a/A-2")
  lu.assertEquals(name_of("A", { procs = "1" }, "file-1", 1), "A")
  lu.assertEquals(name_of("sort", { n = "10" }, "file-1", 2), "sort/n=10")
  lu.assertEquals(
    name_of("make -j4/cache=on/procs=4", { cache = "on", procs = "4" }, "file-1", 2),
    "make -j4/cache=on"
  )
end

function T.todays_names_and_luaperfs_own_stay()
  lu.assertEquals(name_of("m/a/A-8", { pkg = "m/a" }, "file-1", 1), "m/a/A-8")
  lu.assertEquals(name_of("sort/n=10#2", { n = "10" }, "file-1", 2), "sort/n=10#2")
  lu.assertEquals(name_of("load/pkg=x", { pkg = "x" }, "9f2c41d07a11", 1), "load/pkg=x")
end

function T.an_input_that_was_used_up_has_no_first_call_to_gate()
  local entry = imported.run(core.json({
    format = 1,
    benchmarks = {
      {
        benchmark_name = "a",
        results = { { runtime = 5 } },
        warnings = { "run emptied a table" },
        warning_codes = { { code = "input_used_up", values = { change = "emptied" } } },
      },
    },
  })).benchmarks[1]
  lu.assertEquals(entry.warnings, { "run emptied a table" })
  lu.assertStrContains(entry.missing["first-call"], "measure it again")
end

local function rows(id, count, figures)
  local list = {}
  for process = 1, count do
    list[process] = tables.merge({ run = id, process = process, iterations = 1, runtime = 5 }, figures)
  end
  return list
end

-- Writes a run file of format 1, and returns its path.
local function old_file(entries, fields)
  return support.write(
    "old.json",
    core.json(tables.merge({ format = 1, benchmarks = entries }, fields or {}))
  )
end

-- Writes a comparison of format 1 in which `metric` of the one case doubled.
local function old_comparison(case, metric, gate, meta)
  local entries = {
    tables.merge(case, { side = "base", results = rows("file-1", 1, { [metric] = 1 }) }),
    tables.merge(case, { side = "head", results = rows("file-2", 1, { [metric] = 2 }) }),
  }
  local comparison = {
    benchmark_name = case.benchmark_name,
    metric = metric,
    ratio = 2,
    low = 1.5,
    high = 3,
    verdict = "slower",
  }
  local sides = { base = { label = "a" }, head = { label = "b" } }
  return old_file(
    entries,
    { meta = tables.merge(sides, meta or {}), comparisons = { comparison }, gate = gate }
  )
end

function T.a_renamed_case_keeps_its_comparison_and_its_finding()
  local case = { benchmark_name = "A", params = { pkg = "m", procs = "8" } }
  local run = perf.merge(old_comparison(case, "allocs", { metric = "allocs", fail_over = 0.05 }))
  lu.assertEquals({ run.comparisons[1].benchmark_name, run.comparisons[1].low }, { "m/A-8", 1.5 })
  lu.assertEquals(run.gate.regressions, { "m/A-8" })
end

function T.a_case_keeps_its_old_name_if_the_file_has_the_new_one_too()
  local path = old_file({
    { benchmark_name = "A", params = { pkg = "m", procs = "8" }, results = rows("file-1", 1, {}) },
    { benchmark_name = "m/A-8", params = { pkg = "m" }, results = rows("file-2", 1, {}) },
  })
  local entries = perf.merge(path).benchmarks
  lu.assertEquals({ entries[1].benchmark_name, entries[2].benchmark_name }, { "A", "m/A-8" })
end

function T.a_gate_of_lists_gets_its_findings()
  local function outcome(metric, gate)
    local path = old_comparison({ benchmark_name = "a" }, metric, tables.merge({ metric = metric }, gate))
    local finding = perf.merge(path).gate.findings[1]
    return finding.outcome .. (finding.unconfirmed and ", unconfirmed" or "")
  end
  lu.assertEquals(outcome("size", { fail_over = 0.05 }), "regression")
  lu.assertEquals(outcome("size", { fail_over = 0.05, unconfirmed = { "a" } }), "undecided, unconfirmed")
  lu.assertEquals(outcome("size", { fail_over = 1.5 }), "undecided")
  lu.assertEquals(outcome("size", { fail_over = 2 }), "cleared")
  lu.assertEquals(outcome("bytes_per_second", { fail_over = 0.05 }), "cleared")
  lu.assertErrorMsgContains("old.json: gate.fail_over must be", outcome, "size", { fail_over = "5%" })
end

function T.a_stored_gate_keeps_its_outcome_though_it_would_be_another_today()
  local finding = {
    outcome = "undecided",
    name = "a",
    metric = "score",
    fail_over = 1.2,
    worse_by = 1,
    worse_by_at_most = 2,
  }
  local gate = perf.merge(old_comparison({ benchmark_name = "a" }, "score", { findings = { finding } })).gate
  lu.assertEquals({ gate.passed, gate.findings }, { true, { finding } })
end

function T.a_warning_whose_code_is_gone_shows_its_stored_words()
  local entry = {
    benchmark_name = "a",
    results = rows("9f2c", 1, {}),
    warnings = { "what it said then" },
    warning_codes = { { code = "since_deleted", values = { calls = 3 } } },
  }
  lu.assertStrContains(support.luaperf("merge " .. old_file({ entry })).stdout, "what it said then")
end

function T.a_warning_of_few_processes_that_has_no_code_goes_once_there_are_enough()
  local words = { "measured in only 3 processes, so it is uncertain; raise --time" }
  local function entry(processes)
    return { benchmark_name = "a", results = rows("9f2c", processes, {}), warnings = words }
  end
  lu.assertEquals(perf.merge(old_file({ entry(3) })).benchmarks[1].warnings, words)
  lu.assertEquals(perf.merge(old_file({ entry(6) })).benchmarks[1].warnings, {})
end

function T.a_warning_of_the_wrong_code_still_keeps_a_gate_from_passing()
  local words = "main DID NOT RUN ITS OWN 'lib', but /usr/lib/lib.so"
  for _, codes in ipairs({ {}, { { code = "since_deleted", values = {} } } }) do
    local entry = { benchmark_name = "a", results = rows("9f2c", 5, { size = 1 }) }
    local path = old_file({ entry }, { meta = { warnings = { words }, warning_codes = codes } })
    support.write("new.json", core.json(perf.merge(path)))
    for _, name in ipairs({ path, support.path("new.json") }) do
      local gate = perf.diff(name, name, { fail_over = { size = 0 } }).gate
      lu.assertFalse(gate.passed)
      lu.assertStrContains(gate.problems[1], "may be of the wrong code")
    end
  end
end

function T.a_direction_that_was_guessed_is_unknown_and_one_that_was_stated_stays()
  local figures = { Throughput = 1, misses_per_second = 1, bytes_per_second = 1, ["ops/s"] = 1, score = 1 }
  local better =
    { misses_per_second = "higher", bytes_per_second = "higher", ["ops/s"] = "higher", score = "higher" }
  local entries = perf.merge(old_file({
    {
      benchmark_name = "imported",
      results = rows("file-1", 1, figures),
      better = better,
      summary = { ["ops/s"] = { value = 1, unit = "ops/s" } },
    },
    { benchmark_name = "own", results = rows("9f2c", 1, figures) },
  })).benchmarks
  lu.assertEquals(
    entries[1].better,
    { Throughput = "unknown", misses_per_second = "unknown", ["ops/s"] = "higher", score = "higher" }
  )
  lu.assertNil(entries[2].better)
end

-- Returns each case's peak of memory, or "absent" if a reason is given for its absence.
local function peaks_in(path)
  local peaks = {}
  for i, entry in ipairs(perf.merge(path).benchmarks) do
    local estimate = entry.summary["peak-memory"]
    peaks[i] = estimate and estimate.value or (entry.missing["peak-memory"] and "absent")
  end
  return peaks
end

local function command(name, id, peak)
  local stored = { ["peak-memory"] = { value = peak, unit = "bytes" } }
  return { benchmark_name = name, results = rows(id, 2, { ["peak-memory"] = peak }), summary = stored }
end

function T.a_peak_that_hyperfine_carried_over_is_withheld()
  local path =
    old_file({ command("a", "file-1", 3), command("b", "file-1", 100), command("c", "file-1", 100) })
  lu.assertEquals(peaks_in(path), { 3, 100, "absent" })
  lu.assertEquals(peaks_in(old_file({ command("a", "9f2c", 100), command("b", "9f2c", 100) })), { 100, 100 })
end

function T.equal_peaks_are_all_withheld_where_pooling_has_lost_their_order()
  local path =
    old_file({ command("a", "file-1", 100), command("b", "file-1", 100), command("c", "file-2", 100) })
  lu.assertEquals(peaks_in(path), { "absent", "absent", 100 })
end

function T.a_pooled_case_loses_only_the_peaks_that_were_carried_over()
  local pooled = command("b", "file-1", 100)
  tables.append(pooled.results, rows("file-2", 2, { ["peak-memory"] = 3 }))
  lu.assertEquals(peaks_in(old_file({ command("a", "file-1", 100), pooled })), { "absent", 3 })
end

function T.what_was_migrated_is_written_in_todays_format()
  local stored = cjson.decode(core.json(perf.merge(old_file({ command("a", "file-1", 3) }))))
  lu.assertEquals(stored.format, core.FORMAT_VERSION)
end

return T
