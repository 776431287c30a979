-- Pooling runs, and comparisons of versions.
local cjson = require "cjson"
local core = require "luaperf.core"
local formats = require "luaperf.report.formats"
local history = require "spec.support.history"
local load = require "luaperf.results.load"
local lu = require "luaunit"
local merge = require "luaperf.results.merge"
local perf = require "luaperf"
local random = require "luaperf.util.random"
local samples = require "spec.support.sample_profiles"
local summary = require "luaperf.results.summary"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local T = {}

-- Returns a run file with an entry for each name, whose times lie around `level`.
local function file(id, names, level, meta)
  local run = { format = 1, meta = meta or { commit = "abc", cpu = "X" }, benchmarks = {}, comparisons = {} }
  for i, name in ipairs(names) do
    run.benchmarks[i] = history.entry(name, id, level, random.new(i + level))
  end
  return formats.render(run, "json")
end

-- Returns the pooled run of some files' contents.
local function merged(texts, force)
  local all = {}
  for i, bytes in ipairs(texts) do
    all[i] = load.bytes(bytes, core.digest(bytes):sub(-4) .. ".json")
  end
  return merge.runs(all, force)
end

function T.rows_are_joined_with_their_processes_distinct()
  local run = merged({ file("a", { "x", "n=100" }, 1000), file("b", { "x", "n=20" }, 2000) })
  local entry = run.benchmarks[3]
  lu.assertEquals(
    { run.benchmarks[1].benchmark_name, entry.benchmark_name, #entry.results },
    { "n=20", "x", 10 }
  )
  lu.assertEquals({ #summary.series(entry, "runtime").ids, entry.total_iterations }, { 10, 1000 })
  lu.assertAlmostEquals(entry.summary.runtime.value, 1500, 40)
  lu.assertTrue(entry.summary.runtime.low < 1100 and entry.summary["lua.instructions"].exact)
end

function T.a_pooled_count_is_exact_only_if_it_was_counted_over_the_longest_life()
  local function is_exact(lifetime_calls)
    local run = cjson.decode(file("b", { "x" }, 1000))
    run.benchmarks[1].lifetime_calls = lifetime_calls
    local entry = merged({ file("a", { "x" }, 1000), core.json(run) }).benchmarks[1]
    return entry.summary["lua.instructions"].exact == true
  end
  lu.assertEquals({ is_exact(1), is_exact(1000000) }, { true, false })
end

function T.order_repeats_and_merging_in_steps_change_nothing()
  for seed = 1, 25 do
    local draw = random.new(seed)
    local texts = {}
    for i = 1, 4 do
      local names = { table.unpack({ "a", "b", "c" }, 1 + math.floor(draw() * 3)) }
      local meta = { commit = "abc", date = "2026-01-0" .. i }
      if draw() < 0.5 then
        meta.kernel = "6"
      end
      texts[i] = file("run" .. i, names, 100 * i, meta)
    end
    texts[2] = texts[2]:gsub('"page%-faults": 0,', '"other": 1,')
    local expected = formats.render(merged(texts), "json")
    -- Six places for four files put two of them in twice.
    local shuffled = {}
    for i, place in ipairs(random.order(6, draw)) do
      shuffled[i] = texts[(place - 1) % 4 + 1]
    end
    lu.assertEquals(formats.render(merged(shuffled), "json"), expected)
    local part = formats.render(merged({ shuffled[1], shuffled[2] }), "json")
    lu.assertItemsEquals(
      cjson.decode(formats.render(merged(tables.join({ part }, texts)), "json")).benchmarks,
      cjson.decode(expected).benchmarks
    )
  end
end

function T.different_commits_machines_and_units_are_refused_by_name()
  local first = file("a", { "x" }, 100)
  for other, words in pairs({
    [file("b", { "x" }, 100, { commit = "def" })] = "commit %(abc in %w+.json, def in %w+.json%)",
    [file("b", { "x" }, 100, { commit = "abc", dirty = true })] = "commit %(abc in .*, abc with changes",
    [file("b", { "y" }, 100, { cpu = "Y" })] = "machine %(X in .*, Y in ",
    [file("b", { "x" }, 100):gsub('"bytes"', '"words"')] = "the unit of lua.bytes of x %(bytes in .*, words in ",
  }) do
    lu.assertErrorMsgMatches("the runs differ in " .. words .. ".*force.*", merged, { first, other })
    lu.assertStrContains(merged({ first, other }, true).meta.warnings[1], "pooled though they differ in")
  end
  local forced = merged({ first, (file("b", { "x" }, 100):gsub('"bytes"', '"words"')) }, true).benchmarks[1]
  lu.assertEquals(
    { forced.summary["lua.bytes (words)"].unit, forced.counts[1]["lua.bytes (words)"] },
    { "words", core.null }
  )
  lu.assertNil(merged({ first, file("b", { "x" }, 100, { commit = "abc", dirty = true }) }, true).meta.commit)
end

function T.rivals_are_judged_again_and_a_failure_is_kept_in_words()
  support.write(
    "spec.lua",
    [[return { { name = "x", baseline = "z", targets = { z = os.clock, a = function() for _ = 1, 500 do end end } },
    { name = "y", run = function() assert(not os.getenv("FAIL"), "asked to") end } }]]
  )
  support.shell(
    ("%s run spec.lua -o a.json %s; FAIL=1 %s run spec.lua -o b.json %s"):format(
      support.command,
      support.QUICK,
      support.command,
      support.QUICK
    )
  )
  local result = support.decoded(support.luaperf("merge b.json a.json a.json --format json"))
  local comparison = result.run.comparisons[1]
  lu.assertEquals(
    { result.status, comparison.target, comparison.baseline, comparison.metric },
    { 0, "a", "z", "runtime" }
  )
  lu.assertStrContains(
    table.concat(result.entries.y.warnings),
    "it failed in another of the runs: spec.lua:2: asked to"
  )
  lu.assertEquals(#perf.merge(support.path("a.json")).benchmarks, 3)
end

-- Returns a run file after `edit` has changed its run.
local function edited(bytes, edit)
  local run = load.bytes(bytes, "input").run
  edit(run)
  return formats.render(run, "json")
end

function T.hosts_with_the_same_cpu_are_pooled_with_a_warning()
  local first = file("a", { "x" }, 100, { cpu = "X", host = "ci-1" })
  local run = merged({ first, file("b", { "x" }, 100, { cpu = "X", host = "ci-2" }) })
  lu.assertEquals({ #run.benchmarks[1].results, run.meta.cpu, run.meta.host }, { 10, "X" })
  lu.assertEquals(run.meta.warning_codes, { warnings.new("pooled_hosts", { hosts = "ci-1, ci-2" }) })
  lu.assertStrContains(run.meta.warnings[1], "different hosts (ci-1, ci-2)")
  lu.assertNil(merged({ first, file("b", { "x" }, 100, { cpu = "X", host = "ci-1" }) }).meta.warnings)

  local without_cpu = file("b", { "x" }, 100, { host = "ci-2" })
  lu.assertErrorMsgContains("differ in host (ci-1 in", merged, { first, without_cpu })
  local other_cpu = file("b", { "x" }, 100, { cpu = "Y", host = "ci-2" })
  lu.assertErrorMsgContains("machine (X in", merged, { first, other_cpu })
end

function T.directions_and_thresholds_are_kept_from_the_latest_run_that_has_them()
  local older = edited(file("a", { "x", "y" }, 100, { date = "2026-01-01" }), function(run)
    run.benchmarks[1].better = { score = "higher" }
    run.benchmarks[1].fail_over = 0.2
    run.benchmarks[2].fail_over = { runtime = 0.1 }
  end)
  local newer = edited(file("b", { "x", "y" }, 100, { date = "2026-01-02" }), function(run)
    run.benchmarks[1].better = { hits = "higher" }
    run.benchmarks[1].fail_over = false
  end)
  local x, y = table.unpack(merged({ newer, older }).benchmarks)
  lu.assertEquals({ x.better, x.fail_over }, { { score = "higher", hits = "higher" }, false })
  lu.assertEquals(y.fail_over, { runtime = 0.1 })
  lu.assertNil(y.better)
end

-- Returns a run file with the one entry "x", which has some more fields.
local function file_with(id, fields, meta)
  return edited(file(id, { "x" }, 100, meta), function(run)
    run.benchmarks[1] = tables.merge(run.benchmarks[1], fields)
  end)
end

function T.different_workloads_are_never_pooled_not_even_by_force_or_in_steps()
  local first = file_with("a", { digests = { workload = "aa", code = "cc" } })
  local second = file_with("b", { digests = { workload = "bb", code = "cc" } })
  local with_an_old_file = formats.render(merged({ first, file("old", { "x" }, 100) }), "json")
  local words = "the runs differ in the workload of x %(aa in %w+.json, bb in %w+.json%).*different work.*"
  for _, force in ipairs({ false, true }) do
    lu.assertErrorMsgMatches(words, merged, { first, second }, force)
    lu.assertErrorMsgMatches(words, merged, { with_an_old_file, second }, force)
  end
end

function T.a_pool_keeps_its_digests_and_the_longest_lifetime()
  local digests = { workload = "aa", code = "cc" }
  local entry = merged({
    file_with("a", { digests = digests, lifetime_calls = 900 }),
    file_with("b", { digests = digests, lifetime_calls = 40 }),
    file("old", { "x" }, 100),
  }).benchmarks[1]
  lu.assertEquals({ #entry.results, entry.digests, entry.lifetime_calls }, { 15, digests, 900 })
end

function T.different_code_is_refused_under_one_commit_and_under_none()
  for _, meta in ipairs({ { commit = "abc" }, { cpu = "X" } }) do
    local texts = {
      file_with("a", { digests = { workload = "aa", code = "cc" } }, meta),
      file_with("b", { digests = { workload = "aa", code = "dd" } }, meta),
    }
    lu.assertErrorMsgMatches("the runs differ in the code of x %(cc in .*, dd in .*force.*", merged, texts)
    local forced = merged(texts, true)
    lu.assertEquals(forced.benchmarks[1].digests, { workload = "aa" })
    lu.assertStrContains(forced.meta.warnings[1], "differ in the code of x")
  end
end

function T.different_commits_are_named_without_the_code_of_each_case()
  local forced = merged({
    file_with("a", { digests = { workload = "aa", code = "cc" } }, { commit = "abc" }),
    file_with("b", { digests = { workload = "aa", code = "dd" } }, { commit = "def" }),
  }, true)
  lu.assertEquals(#forced.meta.warnings, 1)
  lu.assertStrContains(forced.meta.warnings[1], "differ in commit")
end

-- Returns a profile of 4,000 calls with the given recordings.
local function profile_of(recordings)
  local profile = samples.fractional()
  profile.recordings = recordings
  return profile
end

function T.a_profile_file_counts_once_however_often_it_is_given()
  local function calls(arguments)
    return cjson.decode(support.output(("%s merge %s --format json"):format(support.command, arguments))).calls
  end
  -- These three have the same costs, so only their ids tell them apart.
  for _, name in ipairs({ "a", "b", "c" }) do
    support.write(name .. ".json", core.json(profile_of({ name })))
  end
  support.write("old.json", core.json(profile_of(nil)))
  support.output(("%s merge a.json b.json old.json -o abo.json"):format(support.command))
  support.output(("%s merge b.json c.json -o bc.json"):format(support.command))
  lu.assertEquals({ calls("a.json a.json"), calls("old.json old.json") }, { 4000, 4000 })
  lu.assertEquals(calls("a.json old.json abo.json abo.json"), 12000)
  lu.assertEquals(calls("abo.json bc.json c.json"), 16000)
  support.assert_refused(support.luaperf("merge abo.json bc.json"), "bc.json is a merge", "count twice")
  support.write("bad.json", core.json(profile_of({ 1 })))
  support.assert_refused(support.luaperf("merge a.json bad.json"), "recordings must be")
end

function T.the_profile_of_an_entry_counts_once_and_one_that_is_left_out_is_named()
  local function profiled(id)
    return file_with(id, { profile = profile_of(nil) })
  end
  local function pool(...)
    return formats.render(merged({ ... }), "json")
  end
  local function outcome(...)
    local entry = merged({ ... }).benchmarks[1]
    return { entry.profile.calls, entry.warning_codes and entry.warning_codes[1].code }
  end
  local a, b, c = profiled("a"), profiled("b"), profiled("c")
  local unprofiled = file("u", { "x" }, 100)
  lu.assertEquals(outcome(a, a), { 4000 })
  lu.assertEquals(outcome(a, pool(a, b), b), { 8000 })
  lu.assertEquals(outcome(pool(a, unprofiled), pool(unprofiled, c)), { 8000 })
  lu.assertEquals(outcome(pool(a, b), pool(b, c)), { 8000, "profiles_overlap" })
end

-- Returns a run file with one entry of three processes, which has the given fields for its warnings.
local function three_processes(id, warning_fields)
  return edited(file(id, { "x" }, 100), function(run)
    local entry = run.benchmarks[1]
    entry.results = { table.unpack(entry.results, 1, 3) }
    run.benchmarks[1] = tables.merge(entry, warning_fields)
  end)
end

function T.a_warning_of_few_processes_goes_once_there_are_enough()
  local few = warnings.new("few_processes", { processes = 3 })
  local fields = { warnings = { "worded in another way", "kept" }, warning_codes = { few } }
  local first = three_processes("a", fields)
  lu.assertItemsEquals(merged({ first }).benchmarks[1].warnings, { warnings.text(few), "kept" })
  lu.assertEquals(merged({ first, three_processes("b", fields) }).benchmarks[1].warnings, { "kept" })
end

function T.the_given_runs_are_not_changed()
  local other_unit_and_metric =
    file("b", { "x" }, 100):gsub('"bytes"', '"words"'):gsub("page%-faults", "other")
  local all = { load.bytes(file("a", { "x" }, 100), "a"), load.bytes(other_unit_and_metric, "b") }
  local before = core.json({ all[1].run, all[2].run })
  local entry = merge.runs(all, true).benchmarks[1]
  lu.assertEquals({ entry.results[1].other, entry.counts[6]["lua.bytes (words)"] }, { core.null, 64 })
  lu.assertEquals(core.json({ all[1].run, all[2].run }), before)
end

-- Returns what `luaperf diff` writes for two run files. Base has the case "old", and head has "new".
local function diff_file(id, shared_name)
  support.write("base.json", file(id .. "base", { "old", shared_name }, 100))
  local head = file(id .. "head", { shared_name, "new" }, 200)
  support.write("head.json", (head:gsub('"page%-faults": 0', '"page-faults": 2')))
  return support.luaperf("diff base.json head.json --format json").stdout
end

local function comparisons_by_metric(run)
  local by_metric = {}
  for _, comparison in ipairs(run.comparisons) do
    by_metric[comparison.metric] = comparison
  end
  return by_metric
end

function T.a_diff_keeps_its_comparisons_and_what_was_added_and_removed()
  local bytes = diff_file("a", "x")
  for _, texts in ipairs({ { bytes }, { bytes, bytes } }) do
    local run = merged(texts)
    lu.assertEquals({ run.added, run.removed }, { { "new" }, { "old" } })
    local by_metric = comparisons_by_metric(run)
    lu.assertEquals({ by_metric.runtime.verdict, by_metric["page-faults"].ratio }, { "slower", math.huge })
    lu.assertEquals(cjson.decode(formats.render(run, "json")).comparisons, cjson.decode(bytes).comparisons)
  end
end

function T.diffs_of_different_cases_keep_the_comparisons_of_each()
  local x = diff_file("a", "x")
  local y = diff_file("b", "y")
  local run = cjson.decode(formats.render(merged({ y, x }), "json"))
  lu.assertEquals(run.comparisons, tables.join(cjson.decode(x).comparisons, cjson.decode(y).comparisons))
  lu.assertEquals(run.meta.warnings, cjson.decode(x).meta.warnings)
end

function T.diffs_of_different_runs_of_a_case_judge_only_exact_counts_and_say_so()
  local run = merged({ diff_file("a", "x"), diff_file("b", "x") })
  local by_metric = comparisons_by_metric(run)
  lu.assertAlmostEquals(by_metric.runtime.ratio, 2, 0.1)
  lu.assertEquals({ by_metric.runtime.verdict, by_metric.runtime.low }, { "unsure" })
  lu.assertEquals(by_metric["lua.instructions"].verdict, "same")
  lu.assertStrContains(table.concat(run.meta.warnings), "merge the runs of each version")
end

function T.pooled_diffs_give_no_verdict_where_the_sides_have_different_workloads()
  local function with_workloads(id)
    return edited(diff_file(id, "x"), function(run)
      for _, entry in ipairs(run.benchmarks) do
        entry.digests = { workload = entry.side == "base" and "aa" or "bb", code = "cc" }
      end
    end)
  end
  local run = merged({ with_workloads("a"), with_workloads("b") })
  lu.assertEquals(comparisons_by_metric(run)["page-faults"].verdict, "unsure")
end

function T.a_damaged_comparison_gets_no_verdict()
  local run = merged({
    edited(diff_file("a", "x"), function(stored)
      stored.comparisons[1].low = "text"
      stored.comparisons[2].ratio = {}
      stored.comparisons[3].metric = false
    end),
  })
  local by_metric = comparisons_by_metric(run)
  lu.assertEquals({ by_metric.runtime, by_metric["task-clock"] }, {})
  lu.assertStrContains(table.concat(run.meta.warnings), "comparisons[1].low must be a finite number")
end

-- Returns a file as `compare` writes it, but with head before base. Head takes twice as long.
local function head_first_file(id)
  local meta = { base = { label = "main" }, head = { label = "working tree" } }
  local run = { format = 1, meta = meta, benchmarks = {}, comparisons = {} }
  for i, side in ipairs({ "head", "base" }) do
    local entry = history.entry("x", id, side == "head" and 200 or 100, random.new(i))
    entry.side = side
    for _, row in ipairs(entry.results) do
      row.side = side
    end
    run.benchmarks[i] = entry
  end
  return formats.render(run, "json")
end

function T.pooled_comparisons_set_head_against_base_whatever_the_order_of_entries()
  local run = merged({ head_first_file("a"), head_first_file("b") })
  lu.assertEquals({ run.benchmarks[1].side, run.benchmarks[2].side }, { "base", "head" })
  lu.assertEquals({ #run.benchmarks[1].results, run.comparisons[1].verdict }, { 10, "slower" })
  lu.assertAlmostEquals(run.comparisons[1].ratio, 2, 0.1)
  lu.assertNil(run.meta.warnings)
end

return T
