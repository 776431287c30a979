-- Throughput, percentiles, lua.peak, the collector's mode and complexity, in real processes.
local cjson = require "cjson"
local formats = require "luaperf.report.formats"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

local QUICK = support.QUICK .. "-e page-faults "

local function luaperf(arguments)
  local result = support.luaperf(arguments)
  lu.assertEquals(result.status, 0, result.stderr)
  return result
end

-- Compares two directories whose module `lib` returns one value.
local function compare(base, head, spec, arguments)
  support.write("old/lib.lua", "return " .. base)
  support.write("new/lib.lua", "return " .. head)
  support.write("specs/spec.lua", "local lib = require 'lib'\nlocal probe = require 'probe'\n" .. spec)
  local command = "compare --base old --head new specs/spec.lua --format json"
  return support.decoded(support.luaperf(command .. QUICK .. arguments))
end

local function assert_amount(entry, metric, amount)
  lu.assertAlmostEquals(entry.summary[metric].value * entry.summary.runtime.value / 1e9, amount, 1e-6)
end

function T.throughput_is_given_for_functions_phases_and_commands()
  local result = support.run_spec(
    [[local function work() require("probe").spin(50000) end
    return {
      { name = "fixed", run = work, throughput = { bytes = 4096, items = 3 } },
      { name = "steps", params = { n = { 7 } }, setup = function() return "abcde" end,
        phases = { { name = "a", run = work }, { name = "b", run = work } },
        throughput = function(params, state) return { items = params.n, bytes = #state } end },
      { name = "program", command = { "true" }, throughput = { items = 2 } } }]],
    QUICK
  )
  assert_amount(result.entries.fixed, "bytes/s", 4096)
  assert_amount(result.entries.fixed, "items/s", 3)
  assert_amount(result.entries["steps/n=7/a"], "bytes/s", 5)
  assert_amount(result.entries["steps/n=7/b"], "items/s", 7)
  assert_amount(result.entries.program, "items/s", 2)
  lu.assertNil(result.entries.program.summary["bytes/s"])
end

function T.a_throughput_that_is_unsteady_or_faulty_is_not_shown()
  local result = support.run_spec(
    [[local function work() require("probe").spin(50000) end
    local function growing()
      local file <close> = io.open("turns", "a+")
      file:write(".")
      return { items = file:seek("end") }
    end
    return {
      { name = "unsteady", run = work, throughput = growing },
      { name = "faulty", run = work,
        throughput = function() return { bytes = 0 / 0 } end } }]],
    QUICK
  )
  lu.assertNil(result.entries.unsteady.summary["items/s"])
  lu.assertStrContains(result.entries.unsteady.missing["items/s"], "give each the same input")
  lu.assertStrMatches(
    result.entries.faulty.error,
    "spec.lua:10: what 'throughput' returns: 'bytes' must be.*"
  )
end

function T.mistakes_in_the_new_fields_are_named()
  for fields, words in pairs({
    ["run = print, throughput = 5"] = "'throughput' must be a table",
    ["run = print, throughput = {}"] = "with 'bytes' or 'items'",
    ["run = print, throughput = { byte = 5 }"] = "'bytes'",
    ["run = print, throughput = { bytes = -1 }"] = "a number from 0",
    ["run = print, percentiles = { 95 }"] = "'percentiles' must be a boolean",
    ["run = print, gc = 'gen'"] = "generational",
    ["targets = { a = { shell = 'true', gc = 'incremental' } }"] = "'gc' is for Lua code",
    ["run = print, params = { size = { 1 } }, complexity = 'sise'"] = "'size'",
    ["run = print, params = { n = { 'a' } }, complexity = 'n'"] = "a number of 1 or more",
  }) do
    support.write("spec.lua", "return { { name = 'a', " .. fields .. " } }")
    support.assert_refused(support.luaperf("run spec.lua"), words)
  end
  support.assert_refused(support.luaperf("run spec.lua --gc off"), "--gc must be")
end

-- One call in 20 takes `pause` ns, and the others take 20 µs.
local PAUSING = [[
local calls = 0
local function pausing(pause)
  return function()
    calls = calls + 1
    require("probe").spin(calls % 20 == 0 and pause or 20000)
  end
end
]]

-- No --time is given, so that the calls of p99 are made even if a stall has raised the estimate of their cost.
function T.LONG_percentiles_find_a_known_pause_in_the_phase_that_has_it()
  local flags = "--warmup 1ms -e page-faults --percentiles --processes 2"
  local result = support.run_spec(PAUSING .. [[return {
      { name = "plain", run = pausing(2e6), prepare = function() require("probe").spin(200000) end },
      { name = "steps", phases = { { name = "even", run = function() require("probe").spin(20000) end },
        { name = "uneven", run = pausing(2e6) } } },
      { name = "program", command = { "true" } } }]], flags)
  for _, name in ipairs({ "plain", "steps/uneven" }) do
    local figures = result.entries[name].summary
    support.assert_between(figures.p50.value, 15e3, 150e3, name)
    lu.assertTrue(figures.p99.value > 1.5e6 and figures.max.value > 1.5e6, name)
  end
  support.assert_between(result.entries["steps/even"].summary.p90.value, 15e3, 1e6)
  lu.assertTrue(result.entries.program.summary.p50.value > 50e3)
end

function T.a_metric_of_the_benchmarks_own_keeps_its_name()
  local source = [[return { { name = "a", run = function() require("probe").spin(20000) end, %s
    metrics = function() return { p50 = 7, ["bytes/s"] = 8, max = 9, ["lua.peak"] = 10, complexity = 11 } end } }]]
  local asked = "percentiles = true, throughput = { bytes = 5 }, events = 'lua.peak',"
  for _, fields in ipairs({ "", asked }) do
    local entry = support.run_spec(source:format(fields)).entries.a
    for name, value in pairs({ p50 = 7, ["bytes/s"] = 8, max = 9, ["lua.peak"] = 10, complexity = 11 }) do
      lu.assertEquals({ entry.summary[name].value, entry.summary[name].unit }, { value, "count" })
    end
    lu.assertEquals(entry.notes.p50 ~= nil and entry.summary.p90 ~= nil, fields == asked)
  end
end

function T.LONG_the_peak_is_that_of_the_highest_call_whatever_earlier_calls_left()
  local result = support.run_spec(
    [[local half = ("x"):rep(50000)
    local calls = 0
    local function list() local kept = {} for i = 1, 8 do kept[i] = half .. half end return kept end
    return {
      { name = "kept", run = list, prepare = function() return half:rep(9) end },
      { name = "dropped", run = function() for _ = 1, 8 do local _ = half .. half; _ = nil collectgarbage() end end },
      { name = "seldom", run = function() calls = calls + 1 return calls % 4 == 0 and half .. half end },
      { name = "none", run = function() return 1 end },
      { name = "steps", phases = { { name = "a", run = list }, { name = "b", run = rawlen } } },
      { name = "program", command = { "true" } } }]],
    support.QUICK .. "-e lua.peak"
  )
  for name, bytes in pairs({ kept = 8e5, dropped = 1e5, seldom = 1e5, ["steps/a"] = 8e5 }) do
    support.assert_between(result.entries[name].summary["lua.peak"].value, 0.9 * bytes, bytes + 2000, name)
  end
  lu.assertEquals(
    result.entries.none.summary["lua.peak"],
    { value = 0, low = 0, high = 0, unit = "bytes", exact = true }
  )
  lu.assertEquals(result.entries["steps/b"].summary["lua.peak"].value, 0)
  lu.assertStrContains(result.entries.program.missing["lua.peak"], "no Lua VM")
end

local function collector_mode()
  local mode = collectgarbage("incremental")
  collectgarbage(mode)
  return mode
end

function T.a_targets_collector_wins_over_the_flag_and_that_over_the_spec()
  local source = [[local function is_generational()
      return { generational = collectgarbage("incremental") == "generational" and 1 or 0 }
    end
    return { defaults = { gc = "incremental" },
      { name = "a", metrics = is_generational, targets = { plain = os.clock,
        inc = { run = os.clock, gc = "incremental" }, gen = { run = os.clock, gc = "generational" } } } }]]
  for flag, plain in pairs({ [""] = 0, ["--gc generational"] = 1 }) do
    local result = support.run_spec(source, QUICK .. flag)
    for target, expected in pairs({ plain = plain, inc = 0, gen = 1 }) do
      local entry = result.entries["a/" .. target]
      lu.assertEquals(entry.summary.generational.value, expected)
      lu.assertEquals(entry.gc or result.run.meta.gc, expected == 1 and "generational" or "incremental")
    end
  end
end

function T.code_that_overrides_the_collectors_mode_earns_a_warning()
  local source =
    [[return { { name = "a", run = os.clock, setup = function() collectgarbage("incremental") end } }]]
  local result = support.run_spec(source, QUICK .. "--gc generational")
  lu.assertStrContains(result.stderr, "'gc' is generational, but the code left the collector incremental")
end

function T.in_this_process_the_collectors_mode_is_given_back()
  local before = collector_mode()
  local other = before == "incremental" and "generational" or "incremental"
  local seen
  local run = perf.bench({
    run = function()
      return ("x"):rep(5000)
    end,
    setup = function()
      seen = collector_mode()
    end,
    throughput = { bytes = 5000 },
  }, { time = 0.01, warmup = 0, gc = other, percentiles = true, events = "lua.peak" })
  lu.assertEquals({ seen, run.meta.gc, collector_mode() }, { other, other, before })
  local entry = run.benchmarks[1]
  lu.assertTrue(entry.summary.max.value > 0 and entry.summary["lua.peak"].value >= 5000)
  local rivals = { a = { run = os.clock, gc = "incremental" }, b = { run = os.clock, gc = "generational" } }
  lu.assertErrorMsgContains("use perf.run", perf.bench, { targets = rivals })
end

-- On a busy machine, the quick time holds too few calls for a verdict on time.
local ENOUGH_CALLS = " --processes 10 --samples 6"

function T.LONG_a_gate_trips_on_throughput_a_percentile_and_the_peak()
  local result = compare(
    1,
    10,
    [[local half = ("x"):rep(5000 * lib)
    return { { name = "a", percentiles = true, throughput = { items = 1 },
      run = function() probe.spin(30000 * lib) return half .. half end } }]],
    "--fail-over items/s=20% --fail-over p50=20% --fail-over lua.peak=20%" .. ENOUGH_CALLS
  )
  local outcomes = {}
  for _, finding in ipairs(result.run.gate.findings) do
    outcomes[finding.metric] = finding.outcome
  end
  lu.assertEquals(outcomes, { ["items/s"] = "regression", p50 = "regression", ["lua.peak"] = "regression" })
  lu.assertEquals(result.status, 3)
end

function T.a_gate_on_a_figure_that_was_not_taken_does_not_pass()
  local spec = "return { { name = 'a', run = function() probe.spin(lib) end } }"
  for flags, words in pairs({
    ["--percentiles"] = "a has no p99 on head; too few calls",
    [""] = "add --percentiles",
  }) do
    local result = compare(3e6, 3e6, spec, "--fail-over p99=10% " .. flags)
    lu.assertEquals({ result.status, result.run.gate.passed }, { 1, false })
    lu.assertStrContains(result.stderr, words)
  end
end

function T.LONG_compare_says_when_the_class_got_worse_and_a_gate_can_fail_on_it()
  local spec = [[return { { name = "a", params = { n = { 1, 8, 64 } }, complexity = "n",
    run = function(params) probe.spin(math.tointeger(lib(params.n))) end } }]]
  local result = compare(
    "function() return 20000 end",
    "function(n) return 20000 * n end",
    spec,
    "--fail-over complexity=0%" .. ENOUGH_CALLS
  )
  local head = result.run.complexity[2]
  lu.assertEquals({ result.status, head.side, head.verdict }, { 3, "head", "slower" })
  lu.assertStrContains(result.stderr, "regression: a: its time grows faster with n than it did")
  for _, format in ipairs({ "table", "markdown", "go", "lines" }) do
    support.write("compared.json", result.stdout)
    local shown = formats.render(perf.merge(support.path("compared.json")), format)
    lu.assertStrContains(shown, "the growth got worse", false, format)
  end
end

function T.the_figures_survive_shards_a_store_and_a_history()
  support.write(
    "spec.lua",
    [[return { { name = "a", params = { n = { 1, 8, 64 } }, complexity = "n", percentiles = true, gc = "incremental",
      throughput = function(params) return { items = params.n } end, events = "lua.peak", processes = 2,
      run = function(params) require("probe").spin(10000 * params.n) return {} end } }]]
  )
  for shard = 1, 2 do
    luaperf(
      ("run spec.lua --shard %d/2 -o %d.json --store store --label v1"):format(shard, shard) .. support.QUICK
    )
  end
  local merged = support.decoded(luaperf("merge 1.json 2.json --format json"))
  local growth = merged.run.complexity[1]
  lu.assertEquals({ #merged.run.complexity, #growth.points, merged.run.meta.gc }, { 1, 3, "incremental" })
  -- A stall can double a point of so short a run. These bounds still tell linear from constant and quadratic.
  support.assert_between(growth.exponent, 0.5, 1.5, "exponent")
  assert_amount(merged.entries["a/n=8"], "items/s", 8)

  local stored = support.decoded(luaperf("merge $(find store -path '*/runs/*') --format json"))
  lu.assertEquals(stored.run.complexity, merged.run.complexity)
  local found = {}
  for _, series in ipairs(perf.report(nil, { store = support.path("store") }).series) do
    if series.benchmark_name == "a/n=8" then
      found[series.metric] = series.commits.value[1]
    end
  end
  for _, metric in ipairs({ "items/s", "p50", "p90", "max", "lua.peak" }) do
    lu.assertAlmostEquals(found[metric] / merged.entries["a/n=8"].summary[metric].value, 1, 1e-5, metric)
  end
end

local FIXTURE = support.root .. "/spec/fixtures/format-1/figures.json"

function T.a_stored_file_opens_with_the_same_figures()
  local stored = cjson.decode(require("luaperf.util.fs").read(FIXTURE))
  local run = perf.merge(FIXTURE)
  for i, entry in ipairs(stored.benchmarks) do
    for metric, estimate in pairs(entry.summary) do
      lu.assertAlmostEquals(run.benchmarks[i].summary[metric].value, estimate.value, estimate.value * 1e-9)
    end
    lu.assertEquals({ run.benchmarks[i].gc, run.benchmarks[i].missing }, { entry.gc, entry.missing })
  end
  lu.assertAlmostEquals(run.complexity[1].exponent, stored.complexity[1].exponent, 1e-9)
end

function T.every_format_has_the_figures()
  local run = perf.merge(FIXTURE)
  local own_words = {
    table = { "B/s", "p99", "lua.peak" },
    markdown = { "B/s", "p99", "lua.peak" },
    github = { "ns/byte", "(p99)", "(lua.peak)" },
    lines = { "(BytesS)", "(P99)", "(LuaPeak)" },
  }
  for _, format in ipairs(formats.NAMES) do
    local shown = formats.render(run, format)
    for _, words in ipairs(own_words[format] or { "bytes/s", "p99", "lua.peak" }) do
      lu.assertStrContains(shown, words, false, format)
    end
    for _, words in ipairs({ "exponent", "too short for the clock", "incremental", "generational" }) do
      lu.assertStrContains(shown:gsub("%s+", " "), words, false, format)
    end
  end
end

function T.the_figures_read_back_from_go_and_github()
  local run = perf.merge(FIXTURE)
  local entry = run.benchmarks[1]
  local imported = perf.merge(support.write("go.txt", formats.render(run, "go"))).benchmarks[1]
  lu.assertAlmostEquals(imported.summary["bytes/s"].value / entry.summary["bytes/s"].value, 1, 0.05)
  lu.assertAlmostEquals(imported.summary.p99.value, entry.summary.p99.value, 1e-6)
  local item = cjson.decode(formats.render(run, "github"))[2]
  lu.assertEquals(item.unit, "ns/byte")
  lu.assertAlmostEquals(item.value * entry.summary["bytes/s"].value, 1e9, 1)
end

return T
