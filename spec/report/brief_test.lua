-- Tests what the table and Markdown show when they are not verbose.
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local formats = require "luaperf.report.formats"
local lu = require "luaunit"
local reasons = require "luaperf.counters.reasons"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

local function estimate(value, unit)
  return { value = value, low = value * 0.99, high = value * 1.01, unit = unit }
end

local function exact(value, unit)
  return { value = value, low = value, high = value, unit = unit or "count", exact = true }
end

-- Returns an entry with the default events, from a machine without a PMU.
local function entry(name, fields, figures)
  local summary = tables.merge({
    runtime = estimate(1000, "ns"),
    ["task-clock"] = estimate(1000, "ns"),
    ["page-faults"] = exact(0),
    ["context-switches"] = exact(0),
    ["lua.bytes"] = exact(64, "bytes"),
    ["lua.allocations"] = exact(1),
    ["lua.instructions"] = exact(10),
  }, figures or {})
  local missing = {}
  for event in events.KERNEL_DEFAULTS:gmatch("[^,]+") do
    if not summary[event] then
      missing[event] = reasons.NO_PMU
    end
  end
  local usual =
    { benchmark_name = name, target = "default", results = {}, summary = summary, missing = missing }
  return tables.merge(usual, fields or {})
end

local function plain_run(...)
  return { format = 1, meta = {}, benchmarks = { ... }, comparisons = {} }
end

-- Adds a case to a comparison. `judged` has the ratio and the verdict of each metric.
local function add_case(run, name, judged, figures)
  table.insert(run.benchmarks, entry(name, { side = "base" }, figures))
  table.insert(run.benchmarks, entry(name, { side = "head" }, figures))
  for metric, judgement in pairs(judged) do
    local ratio, verdict = table.unpack(judgement)
    local comparison = { benchmark_name = name, target = "default", metric = metric, verdict = verdict }
    local interval = { ratio = ratio, low = ratio - 0.02, high = ratio + 0.02 }
    table.insert(run.comparisons, tables.merge(comparison, interval, judgement.fields or {}))
  end
end

local function comparison()
  return tables.merge(plain_run(), { meta = { base = { label = "old" }, head = { label = "new" } } })
end

local function assert_both_contain(run, words)
  for _, format in ipairs({ "table", "markdown" }) do
    lu.assertStrContains((formats.render(run, format):gsub("%s+", " ")), words)
  end
end

function T.two_rivals_fit_in_8_lines_of_100_columns_and_verbose_shows_all()
  local line = "run " .. support.quote(support.root .. "/examples/hello.lua") .. support.QUICK
  -- A measurement this short may earn warnings, which come last.
  local brief = support.luaperf(line .. "--processes 5").stdout:gsub("\nwarning:.*", "\n")
  lu.assertStrContains(brief, "baseline")
  local _, lines = brief:gsub("\n", "")
  lu.assertTrue(lines <= 8, brief)
  for row in brief:gmatch("[^\n]+") do
    lu.assertTrue(core.width(row) <= 100, row)
  end
  lu.assertNotStrContains(brief, "lua.collections ")
  lu.assertStrContains(support.luaperf(line .. "--verbose").stdout, "lua.allocations")
end

function T.the_option_verbose_decides_how_a_run_prints()
  local function printed(verbose)
    return tostring(require("luaperf").bench(os.clock, { time = 0.01, warmup = 0, verbose = verbose }))
  end
  lu.assertNotStrContains(printed(false), "lua.allocations")
  lu.assertStrContains(printed(true), "lua.allocations")
end

function T.a_missing_event_takes_a_few_words_unless_it_was_named()
  local run = plain_run(entry("a"))
  assert_both_contain(run, "No hardware counters.")
  lu.assertNotStrContains(formats.render(run, "table"), "PMU")
  lu.assertStrContains(formats.render(run, "table", false, true), "PMU")
  run.benchmarks[1].missing["lua.collections"] = "none came"
  assert_both_contain(run, "Not counted: hardware events, lua.collections.")
  run.benchmarks[1].named = { cycles = true }
  assert_both_contain(run, "cycles: " .. reasons.NO_PMU)
end

function T.a_count_has_a_column_if_it_was_named_or_tells_rivals_apart()
  local run =
    plain_run(entry("a", { target = "x" }), entry("a", { target = "y" }, { ["page-faults"] = exact(9) }))
  lu.assertNotStrContains(formats.render(run, "table"), "page-faults")
  local judged = { benchmark_name = "a", target = "y", metric = "page-faults" }
  run.comparisons[1] = tables.merge(judged, { ratio = math.huge, exact = true, verdict = "slower" })
  assert_both_contain(run, "page-faults")
  run.benchmarks[1].named = { ["context-switches"] = true }
  assert_both_contain(run, "context-switches")
end

function T.the_worst_change_comes_first_and_the_unchanged_cases_share_a_line()
  local run = comparison()
  add_case(run, "still", { runtime = { 1, "unsure" } })
  add_case(run, "better", { runtime = { 0.5, "faster" } })
  add_case(run, "bad", { runtime = { 1.1, "slower" } })
  add_case(run, "quiet", { runtime = { 1.01, "unsure" } })
  add_case(run, "worst", { runtime = { 1.5, "slower" } })
  for _, format in ipairs({ "table", "markdown" }) do
    lu.assertStrMatches(
      formats.render(run, format),
      ".*worst [^\n]*\n|? ?bad [^\n]*\n|? ?better [^\n]*\n\nNo change found in still, quiet: time within %-2.0%% to %+3.0%%%.\n.*"
    )
  end
end

function T.a_case_without_an_interval_is_never_called_unchanged()
  local run = comparison()
  add_case(run, "doubted", { runtime = { 3, "unsure" } })
  run.comparisons[1].low = nil
  run.comparisons[1].high = nil
  assert_both_contain(run, "3.00×")
  lu.assertNotStrContains(formats.render(run, "table"), "No change")
end

function T.a_count_that_changed_is_shown_although_the_time_did_not()
  local run = comparison()
  local judged =
    { runtime = { 1, "unsure" }, ["lua.allocations"] = { 2, "slower", fields = { exact = true } } }
  add_case(run, "a", judged)
  assert_both_contain(run, "lua.allocations")
end

function T.the_warning_of_an_unchanged_case_stays()
  local run = comparison()
  add_case(run, "a", { runtime = { 1, "unsure" } })
  run.benchmarks[2].warnings = { "it is doubtful" }
  assert_both_contain(run, "a (head): it is doubtful")
end

function T.another_tools_results_have_no_lua_columns()
  support.write("old.txt", ("BenchmarkTotal-2 1000 100 ns/op 16 B/op\n"):rep(6))
  support.write("new.txt", ("BenchmarkTotal-2 1000 300 ns/op 32 B/op\n"):rep(6))
  for _, flags in ipairs({ "", "--verbose", "--format markdown" }) do
    local shown = support.luaperf("diff old.txt new.txt " .. flags).stdout
    lu.assertStrContains(shown, "3.00×")
    lu.assertNotStrContains(shown, "lua.")
  end
end

return T
