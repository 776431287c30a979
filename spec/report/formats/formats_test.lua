-- Tests each --format, and emitters, on a made-up run. UPDATE_GOLDEN=1 rewrites the golden files.
local cjson = require "cjson"
local core = require "luaperf.core"
local diff = require "luaperf.results.diff"
local formats = require "luaperf.report.formats"
local fs = require "luaperf.util.fs"
local lines = require "luaperf.report.formats.lines"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Returns an estimate whose interval reaches this share of the value to each side.
local function estimate(value, share, unit)
  return { value = value, low = value * (1 - share), high = value * (1 + share), unit = unit or "count" }
end

local function exact_count(value)
  return { value = value, low = value, high = value, unit = "count", exact = true }
end

-- Returns a run with two rivals, of which one has a warning, and with a case that failed.
local function sample_run(name)
  local function entry(target, runtime_ns, instructions)
    return {
      benchmark_name = name or "decode",
      target = target,
      params = {},
      results = {
        { run = "r", process = 1, round = 1, iterations = 512, runtime = runtime_ns, cycles = core.null },
      },
      summary = {
        runtime = estimate(runtime_ns, 0.012, "ns"),
        cycles = estimate(runtime_ns * 3, 0.02),
        instructions = estimate(runtime_ns * 5.55, 0.001),
        ["page-faults"] = estimate(0.0004, 0.9),
        ["lua.instructions"] = exact_count(instructions),
      },
      missing = { ["cache-misses"] = "no such counter; try another CPU" },
      warnings = target == "dkjson" and { "something is off; do this" } or {},
    }
  end
  return {
    format = 1,
    meta = { lua = "Lua 5.4" },
    benchmarks = {
      entry("cjson", 8123.4, 3),
      entry("dkjson", 96668.0, 53272),
      { benchmark_name = "日本語", target = "default", results = {}, error = "spec.lua:12: boom" },
    },
    comparisons = {
      {
        benchmark_name = name or "decode",
        target = "dkjson",
        baseline = "cjson",
        metric = "runtime",
        ratio = 11.9,
        low = 11.3,
        high = 12.6,
        verdict = "slower",
      },
    },
  }
end

local function assert_golden(format, run, name)
  local path = ("spec/report/formats/golden/%s.%s"):format(name or "run", format)
  local rendered = formats.render(run or sample_run(), format)
  if os.getenv("UPDATE_GOLDEN") then
    assert(core.replace_file(path, rendered))
  end
  lu.assertEquals(rendered, (fs.read(path)))
end

function T.each_format_matches_its_golden_file()
  for _, format in ipairs(formats.NAMES) do
    assert_golden(format)
  end
end

function T.a_comparison_matches_its_golden_files()
  local base = sample_run()
  local head = sample_run()
  head.benchmarks[2].summary.runtime = estimate(150000, 0.012, "ns")
  head.benchmarks[2].summary["lua.instructions"] = exact_count(54000)
  base.benchmarks[1].target = "old"
  head.benchmarks[1].target = "new"
  for _, run in ipairs({ base, head }) do
    run.benchmarks[2].results = {}
  end
  local run = diff.runs(base, head, { "base.json", "head.json" }, { fail_over = 0.02 })
  assert_golden("table", run, "diff")
  assert_golden("markdown", run, "diff")
end

function T.github_leaves_out_rare_events_and_what_is_better_when_higher()
  local run = sample_run()
  run.benchmarks[1].summary["context-switches"] = estimate(0.00005, 0.9)
  run.benchmarks[1].summary.score = estimate(7, 0.01)
  run.benchmarks[1].better = { score = "higher" }
  local names = {}
  for i, item in ipairs(cjson.decode(formats.render(run, "github"))) do
    names[i] = item.name
  end
  lu.assertEquals({ table.unpack(names, 1, 5) }, {
    "decode/cjson",
    "decode/cjson (cycles)",
    "decode/cjson (instructions)",
    "decode/cjson (lua.instructions)",
    "decode/dkjson",
  })
end

function T.every_format_names_a_case_that_failed()
  for _, format in ipairs(formats.NAMES) do
    lu.assertStrContains(formats.render(sample_run(), format), "日本語", false, format)
  end
end

function T.no_format_follows_the_locale()
  support.comma_locale()
  T.each_format_matches_its_golden_file()
end

function T.the_run_file_reads_back()
  local run = sample_run()
  lu.assertEquals(cjson.decode(formats.render(run, "json")), run)
end

function T.the_table_fits_100_columns_whatever_the_names()
  for _, name in ipairs({ ("長"):rep(15), ("長"):rep(200), ("x"):rep(30), "a\27[31m\nb\xff" }) do
    local run = sample_run(name)
    for i = 1, 12 do
      run.benchmarks[1].summary["metric number " .. i] = estimate(i, 0.1)
    end
    run.benchmarks[2].target = name
    run.comparisons[1].target = name
    for line in formats.render(run, "table"):gmatch("[^\n]+") do
      lu.assertTrue(core.width(line) <= 100, line)
      lu.assertNotNil(utf8.len(line), line)
      lu.assertNil(line:find("%c"), line)
    end
  end
end

function T.names_stay_text_in_markdown_and_csv()
  local run = sample_run("=a|b\n<img> [x](y) @z")
  lu.assertStrContains(formats.render(run, "markdown"), "| =a\\|b \\<img\\> \\[x\\](y) \\@&#8288;z/cjson |")
  lu.assertStrContains(formats.render(run, "csv"), '"\'=a|b\n<img> [x](y) @z",cjson')
end

function T.an_emitter_is_called_as_a_method_whatever_its_parameters_are_named()
  local emitter = { seen = {} }
  function emitter.emit(this, name, _, metric)
    if metric == "RunTime" then
      table.insert(this.seen, name)
    end
  end
  lines.emit(sample_run(), emitter)
  lu.assertEquals(emitter.seen, { "decode/cjson", "decode/dkjson" })
end

return T
