-- Tests `diff`, on seeded runs from a simulated machine and on real run files.
local core = require "luaperf.core"
local diff = require "luaperf.results.diff"
local formats = require "luaperf.report.formats"
local lu = require "luaunit"
local perf = require "luaperf"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local summary = require "luaperf.results.summary"
local support = require "spec.support"

local T = {}

local function run_of(rows, units, meta)
  local entry = { benchmark_name = "b", target = "default", results = rows }
  summary.summarize(entry, units or { runtime = "ns" })
  return { format = 1, meta = meta or {}, benchmarks = { entry } }
end

-- Returns a run from a machine whose speed differs by tens of percent between runs, and wanders within one.
-- `sensitivity` is how strongly the benchmark follows that speed: 0 is not at all, and 1 is like the reference.
local function simulated(uniform, cost_ns, sensitivity)
  local function noise(deviation)
    return deviation * simulation.normal(uniform)
  end
  local log_slowness = noise(0.2)
  local run_cost_ns = cost_ns * (1 + noise(0.01))
  local rows = {}
  for process = 1, 32 do
    log_slowness = log_slowness + noise(0.03)
    local runtime = run_cost_ns * math.exp(sensitivity * log_slowness) * (1 + noise(0.02))
    local reference = 5000 * math.exp(log_slowness) * (1 + noise(0.02))
    rows[process] =
      { run = "r", process = process, iterations = 10, runtime = runtime, reference = reference }
  end
  return run_of(rows)
end

-- Returns a run with one process for each value. The values are times, or else counts of `metric`.
local function run_with(values, metric, meta)
  local rows = {}
  for i, value in ipairs(values) do
    rows[i] = { run = "r", process = i, iterations = 1, runtime = 100 }
    rows[i][metric or "runtime"] = value
  end
  local units = { runtime = "ns" }
  if metric then
    units[metric] = "count"
  end
  return run_of(rows, units, meta)
end

-- Returns the comparison of one metric, by default the time, and the whole run that diff makes.
local function judge(base, head, metric, options)
  local run = diff.runs(base, head, { "a", "b" }, options or {})
  for _, comparison in ipairs(run.comparisons) do
    if comparison.metric == (metric or "runtime") then
      return comparison, run
    end
  end
end

local function five(value)
  return { value, value, value, value, value }
end

function T.drift_is_not_taken_for_a_change_and_hides_none()
  local uniform = random.new(10)
  for _, sensitivity in ipairs({ 0, 0.5, 1.2 }) do
    local function verdict_for(head_ns)
      local base = simulated(uniform, 100, sensitivity)
      local head = simulated(uniform, head_ns, sensitivity)
      return judge(base, head).verdict
    end
    local false_alarms = 0
    local found = 0
    for _ = 1, 100 do
      if verdict_for(100) ~= "unsure" then
        false_alarms = false_alarms + 1
      end
      if verdict_for(125) == "slower" then
        found = found + 1
      end
    end
    support.assert_between(false_alarms, 0, 2, sensitivity)
    support.assert_between(found, 85, 100, sensitivity)
  end
end

function T.ties_zeros_and_single_samples_are_judged_honestly()
  local tie, run = judge(run_with(five(100)), run_with(five(100)))
  lu.assertEquals({ tie.ratio, tie.verdict }, { 1, "unsure" })
  lu.assertStrContains(run.meta.warnings[1], "does not record the machine's speed")
  lu.assertEquals(judge(run_with(five(100)), run_with(five(105))).verdict, "unsure")
  lu.assertEquals(judge(run_with(five(100)), run_with(five(200))).verdict, "slower")
  local single = judge(run_with({ 100 }), run_with({ 900 }))
  lu.assertEquals(single.verdict, "unsure")
  lu.assertNil(single.low)
  lu.assertEquals(judge(run_with(five(0), "x"), run_with(five(0), "x"), "x").verdict, "same")
  local from_zero = judge(run_with(five(0), "x"), run_with({ 9, 10, 11, 10, 10 }, "x"), "x")
  lu.assertEquals({ from_zero.ratio, from_zero.verdict }, { math.huge, "slower" })
  lu.assertEquals(judge(run_with({ 9, 10, 11, 10, 10 }, "x"), run_with(five(0), "x"), "x").verdict, "faster")
  lu.assertEquals(judge(run_with(five(0)), run_with(five(0))).verdict, "unsure")
end

function T.another_cpu_lua_or_collector_gets_no_timing_verdict_but_exact_counts_decide()
  for key, words in pairs({ cpu = "CPU (a, and b)", lua = "Lua version", gc = "collector mode" }) do
    local base = run_with(five(100), nil, { [key] = "a" })
    local head = run_with(five(300), nil, { [key] = "b" })
    local judged, run = judge(base, head, nil, { fail_over = 0.02 })
    lu.assertEquals(
      { judged.verdict, judged.low, run.gate.passed, run.gate.regressions },
      { "unsure", nil, false, {} }
    )
    lu.assertStrContains(table.concat(run.meta.warnings), words)
    lu.assertEquals(judge(base, head, nil, { force = true }).verdict, "slower")
    local base_counts = run_with(five(1000), "x", base.meta)
    local head_counts = run_with(five(1001), "x", head.meta)
    lu.assertEquals(judge(base_counts, head_counts, "x").verdict, "slower")
  end
end

function T.a_gate_does_not_pass_over_a_case_without_an_interval_or_an_interrupted_file()
  local base = run_with(five(100))
  local head = run_with(five(100))
  for _, run in ipairs({ base, head }) do
    local lone = run_with({ 100 }).benchmarks[1]
    lone.benchmark_name = "lone"
    table.insert(run.benchmarks, lone)
  end
  local gate = diff.runs(base, head, { "a", "b" }, { fail_over = 0.5 }).gate
  lu.assertEquals({ gate.passed, gate.judged, gate.unjudged }, { false, 1, { "lone" } })
  base = run_with(five(100), nil, { interrupted = true })
  gate = diff.runs(base, run_with(five(100)), { "a", "b" }, { fail_over = 0.5 }).gate
  lu.assertEquals({ gate.passed, gate.problems }, { false, { "a was interrupted" } })
end

function T.a_fall_in_a_rate_is_the_regression()
  for name, rate in pairs({ slow = 100, quick = 200 }) do
    support.write(name .. ".txt", ("BenchmarkCopy 1000 500 ns/op %d MB/s\n"):format(rate):rep(6))
  end
  local gate = " --metric MB/s --fail-over 5%"
  local fall = support.luaperf("diff quick.txt slow.txt" .. gate)
  local rise = support.luaperf("diff slow.txt quick.txt" .. gate)
  lu.assertEquals({ fall.status, rise.status }, { 3, 0 })
  lu.assertStrMatches(fall.stdout, ".*MB/s +[^\n]*%-50%%[^\n]*worse\n.*MB/s is 50%% worse.*")
end

function T.LONG_real_run_files_are_judged_in_every_format_and_encoding()
  local spec = [[return { { name = "é😀", run = function() for _ = 1, %d do end end },
      { name = %q, run = os.clock } }]]
  for name, turns in pairs({ base = 1000, head = 1200 }) do
    support.write("spec.lua", spec:format(turns, name))
    support.luaperf("run spec.lua -o " .. name .. ".json" .. support.QUICK)
  end
  local clean = support.luaperf("diff base.json head.json --format json")
  local run = support.decoded(clean).run
  lu.assertEquals({ clean.status, run.added, run.removed }, { 0, { "head" }, { "base" } })
  lu.assertNotNil(run.comparisons[1].drift)
  for _, format in ipairs(formats.NAMES) do
    local result =
      support.luaperf("diff base.json head.json --fail-over 5% --metric lua.instructions --format " .. format)
    lu.assertEquals({ result.status, result.stdout:match("é😀") }, { 3, "é😀" }, result.stderr)
  end
  lu.assertEquals(support.luaperf("diff base.json base.json --fail-over lua.instructions=0%").status, 0)
  lu.assertEquals(support.luaperf("diff base.json head.json --fail-over 500%").status, 1)
  local original = support.read("head.json")
  support.shell("iconv -f UTF-8 -t UTF-16 head.json >wide")
  local with_bom_and_crlf = "\xef\xbb\xbf" .. original:gsub("\n", "\r\n")
  local among_other_output = "[1/2] 1 s left\n" .. original .. "luaperf: x\n"
  local utf16 = support.read("wide")
  for _, variant in ipairs({ with_bom_and_crlf, among_other_output, utf16 }) do
    support.write("head.json", variant)
    lu.assertEquals(support.luaperf("diff base.json head.json --format json").stdout, clean.stdout)
  end
end

function T.runs_of_different_workloads_get_no_verdict_and_pass_no_gate()
  support.write("bench/spec.lua", "return { { name = 'a', run = require('work')(require 'input') } }")
  for name, sizes in pairs({ base = { 10, 50 }, head = { 30, 10 } }) do
    support.write(
      "work.lua",
      ("return function(n) return function() for _ = 1, n * %d do end end end"):format(sizes[1])
    )
    support.write("bench/input.lua", "return " .. sizes[2])
    support.luaperf("run bench/spec.lua -o " .. name .. ".json" .. support.QUICK)
  end
  local line = "diff base.json head.json --fail-over lua.instructions=0%"
  local result = support.luaperf(line)
  lu.assertEquals(
    { result.status, result.stdout:match("a helper or a data file differs") },
    { 1, "a helper or a data file differs" }
  )
  lu.assertEquals(support.luaperf(line .. " --force").status, 0)
end

function T.a_faulty_run_file_is_refused_by_name_and_cause()
  local entry = '{"format":1,"benchmarks":[%s]}'
  local words_by_contents = {
    [""] = "the file is empty",
    ['{"format":1,"bench'] = "not valid JSON",
    [("["):rep(1000)] = "not valid JSON",
    ["[]"] = "not a luaperf run file",
    ['{"format":99}'] = "upgrade luaperf",
    ['{"format":1}'] = "benchmarks must be a list",
    [entry:format("{}")] = "benchmarks[1].benchmark_name must be a string",
    [entry:format('{"benchmark_name":"a"}')] = "neither a result nor an error",
    [entry:format('{"benchmark_name":"a","results":[{"runtime":"x"}]}')] = "results[1].runtime cannot be 'x'",
    [entry:format('{"benchmark_name":"a","results":[{"runtime":1,"iterations":0}]}')] = "iterations must be a whole number",
    [entry:format('{"benchmark_name":"a","error":""},{"benchmark_name":"a","error":""}')] = "has 'a' twice",
  }
  for contents, words in pairs(words_by_contents) do
    support.write("bad.json", contents)
    support.assert_refused(support.luaperf("diff bad.json bad.json"), "bad.json: ", words)
  end
  support.assert_refused(support.luaperf("diff absent.json x"), "absent.json: No such file")
  support.shell("truncate -s 2G huge.json")
  support.assert_refused(support.luaperf("diff huge.json x"), "huge.json: larger than the limit")
end

function T.a_run_file_with_any_value_replaced_is_judged_or_refused_in_words()
  local valid = simulated(random.new(13), 100, 1)
  valid.benchmarks[1].results = { table.unpack(valid.benchmarks[1].results, 1, 3) }
  local original = core.json(valid)
  local replacements = { "null", "0", "-1", "1e308", '"x"', "[]", "{}", "true", "[1]", "0.5" }
  local path = support.path("m.json")
  local good = support.write("good.json", original)
  local counts = { judged = 0, refused = 0 }
  for value_start, after_value in original:gmatch(":()[^,{%[}]+()") do
    for _, replacement in ipairs(replacements) do
      support.write("m.json", original:sub(1, value_start - 1) .. replacement .. original:sub(after_value))
      local finished, message = pcall(function()
        return tostring(perf.diff(good, path, { fail_over = 0 })) .. tostring(perf.diff(path, good))
      end)
      local outcome = finished and "judged" or "refused"
      counts[outcome] = counts[outcome] + 1
      if not finished then
        -- A refusal starts with the file's name. A place in Lua source would mean a crash.
        lu.assertEquals(message:sub(1, #path), path, message)
        lu.assertNil(message:find("%.lua:%d"), message)
      end
    end
  end
  lu.assertTrue(counts.judged > 50 and counts.refused > 50, core.json(counts))
end

return T
