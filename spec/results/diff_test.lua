-- diff, on seeded runs from a simulated machine.
local core = require "luaperf.core"
local diff = require "luaperf.results.diff"
local lu = require "luaunit"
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

-- The machine's speed differs by tens of percent between runs, and wanders within one.
local function simulated(uniform, cost_ns, follows)
  local rows, level = {}, 0.2 * simulation.normal(uniform)
  local own = 1 + 0.01 * simulation.normal(uniform)
  for process = 1, 32 do
    level = level + 0.03 * simulation.normal(uniform)
    rows[process] = { run = "r", process = process, iterations = 10 }
    rows[process].runtime = cost_ns
      * own
      * math.exp(follows * level)
      * (1 + 0.02 * simulation.normal(uniform))
    rows[process].reference = 5000 * math.exp(level) * (1 + 0.02 * simulation.normal(uniform))
  end
  return run_of(rows)
end

local function flat(values, metric, meta)
  local rows = {}
  for i, value in ipairs(values) do
    rows[i] = { run = "r", process = i, iterations = 1, runtime = 100, [metric or "runtime"] = value }
  end
  return run_of(rows, { runtime = "ns", [metric or "runtime"] = metric and "count" or "ns" }, meta)
end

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
  for _, follows in ipairs({ 0, 0.5, 1.2 }) do
    local false_alarms, found = 0, 0
    for _ = 1, 100 do
      local same = judge(simulated(uniform, 100, follows), simulated(uniform, 100, follows))
      false_alarms = false_alarms + (same.verdict == "unsure" and 0 or 1)
      found = found
        + (
          judge(simulated(uniform, 100, follows), simulated(uniform, 125, follows)).verdict == "slower"
            and 1
          or 0
        )
    end
    support.assert_between(false_alarms, 0, 2, follows)
    support.assert_between(found, 85, 100, follows)
  end
end

function T.ties_zeros_and_single_samples_are_judged_honestly()
  local tie, run = judge(flat(five(100)), flat(five(100)))
  lu.assertEquals({ tie.ratio, tie.verdict }, { 1, "unsure" })
  lu.assertStrContains(run.meta.warnings[1], "does not record the machine's speed")
  lu.assertEquals(
    { judge(flat(five(100)), flat(five(105))).verdict, judge(flat(five(100)), flat(five(200))).verdict },
    { "unsure", "slower" }
  )
  lu.assertEquals(
    { judge(flat({ 100 }), flat({ 900 })).verdict, judge(flat({ 100 }), flat({ 900 })).low },
    { "unsure" }
  )
  lu.assertEquals(judge(flat(five(0), "x"), flat(five(0), "x"), "x").verdict, "same")
  local from_zero = judge(flat(five(0), "x"), flat({ 9, 10, 11, 10, 10 }, "x"), "x")
  lu.assertEquals({ from_zero.ratio, from_zero.verdict }, { math.huge, "slower" })
  lu.assertEquals(judge(flat({ 9, 10, 11, 10, 10 }, "x"), flat(five(0), "x"), "x").verdict, "faster")
  lu.assertEquals(judge(flat(five(0)), flat(five(0))).verdict, "unsure")
end

function T.another_cpu_lua_or_collector_gets_no_timing_verdict_but_exact_counts_decide()
  for key, words in pairs({ cpu = "CPU (a, and b)", lua = "Lua version", gc = "collector mode" }) do
    local base, head = flat(five(100), nil, { [key] = "a" }), flat(five(300), nil, { [key] = "b" })
    local judged, run = judge(base, head, nil, { fail_over = 0.02 })
    lu.assertEquals(
      { judged.verdict, judged.low, run.gate.passed, run.gate.regressions },
      { "unsure", nil, false, {} }
    )
    lu.assertStrContains(table.concat(run.meta.warnings), words)
    lu.assertEquals(judge(base, head, nil, { force = true }).verdict, "slower")
    lu.assertEquals(
      judge(flat(five(1000), "x", base.meta), flat(five(1001), "x", head.meta), "x").verdict,
      "slower"
    )
  end
end

function T.a_gate_does_not_pass_over_a_case_without_an_interval_or_an_interrupted_file()
  local base, head = flat(five(100)), flat(five(100))
  for _, run in ipairs({ base, head }) do
    local lone = flat({ 100 }).benchmarks[1]
    lone.benchmark_name = "lone"
    table.insert(run.benchmarks, lone)
  end
  local gate = diff.runs(base, head, { "a", "b" }, { fail_over = 0.5 }).gate
  lu.assertEquals({ gate.passed, gate.judged, gate.unjudged }, { false, 1, { "lone" } })
  base = flat(five(100), nil, { interrupted = true })
  gate = diff.runs(base, flat(five(100)), { "a", "b" }, { fail_over = 0.5 }).gate
  lu.assertEquals({ gate.passed, gate.problems }, { false, { "a was interrupted" } })
end

function T.a_fall_in_a_rate_is_the_regression()
  for name, rate in pairs({ slow = 100, quick = 200 }) do
    support.write(name .. ".txt", ("BenchmarkCopy 1000 500 ns/op %d MB/s\n"):format(rate):rep(6))
  end
  local gate = " --metric MB/s --fail-over 5%"
  local fall = support.luaperf("diff quick.txt slow.txt" .. gate)
  lu.assertEquals({ fall.status, support.luaperf("diff slow.txt quick.txt" .. gate).status }, { 3, 0 })
  lu.assertStrMatches(fall.stdout, ".*MB/s +[^\n]*%-50%%[^\n]*worse\n.*MB/s is 50%% worse.*")
end

function T.real_run_files_are_judged_in_every_format_and_encoding()
  for name, turns in pairs({ base = 1000, head = 1200 }) do
    support.write(
      "spec.lua",
      ([[return { { name = "é😀", run = function() for _ = 1, %d do end end },
      { name = %q, run = os.clock } }]]):format(turns, name)
    )
    support.luaperf("run spec.lua -o " .. name .. ".json" .. support.QUICK)
  end
  local clean = support.luaperf("diff base.json head.json --format json")
  local run = support.decoded(clean).run
  lu.assertEquals({ clean.status, run.added, run.removed }, { 0, { "head" }, { "base" } })
  lu.assertNotNil(run.comparisons[1].drift)
  for _, format in ipairs(require("luaperf.report.formats").NAMES) do
    local result =
      support.luaperf("diff base.json head.json --fail-over 5% --metric lua.instructions --format " .. format)
    lu.assertEquals({ result.status, result.stdout:match("é😀") }, { 3, "é😀" }, result.stderr)
  end
  lu.assertEquals(support.luaperf("diff base.json base.json --fail-over 0").status, 0)
  lu.assertEquals(support.luaperf("diff base.json head.json --fail-over 500%").status, 1)
  local original = support.read("head.json")
  support.shell("iconv -f UTF-8 -t UTF-16 head.json >wide")
  for _, variant in ipairs({
    "\xef\xbb\xbf" .. original:gsub("\n", "\r\n"),
    "[1/2] 1 s left\n" .. original .. "luaperf: x\n",
    support.read("wide"),
  }) do
    support.write("head.json", variant)
    lu.assertEquals(support.luaperf("diff base.json head.json --format json").stdout, clean.stdout)
  end
end

function T.a_faulty_run_file_is_refused_by_name_and_cause()
  local entry = '{"format":1,"benchmarks":[%s]}'
  for contents, words in pairs({
    [""] = "the file is empty",
    ['{"format":1,"bench'] = "not valid JSON",
    [("["):rep(1000)] = "not valid JSON",
    ["[]"] = "not a luaperf run file",
    ['{"format":2}'] = "upgrade luaperf",
    ['{"format":1}'] = "benchmarks must be a list",
    [entry:format("{}")] = "benchmarks[1].benchmark_name must be a string",
    [entry:format('{"benchmark_name":"a"}')] = "neither a result nor an error",
    [entry:format('{"benchmark_name":"a","results":[{"runtime":"x"}]}')] = "results[1].runtime cannot be 'x'",
    [entry:format('{"benchmark_name":"a","results":[{"runtime":1,"iterations":0}]}')] = "iterations must be a whole number",
    [entry:format('{"benchmark_name":"a","error":""},{"benchmark_name":"a","error":""}')] = "has 'a' twice",
  }) do
    support.write("bad.json", contents)
    support.assert_refused(support.luaperf("diff bad.json bad.json"), "bad.json: ", words)
  end
  support.assert_refused(support.luaperf("diff absent.json x"), "absent.json: No such file")
  support.shell("truncate -s 2G huge.json")
  support.assert_refused(support.luaperf("diff huge.json x"), "huge.json: larger than the limit")
end

function T.a_run_file_with_any_value_replaced_is_judged_or_refused_in_words()
  local uniform, perf = random.new(13), require "luaperf"
  local sound = simulated(uniform, 100, 1)
  sound.benchmarks[1].results = { table.unpack(sound.benchmarks[1].results, 1, 3) }
  local original, values =
    core.json(sound), { "null", "0", "-1", "1e308", '"x"', "[]", "{}", "true", "[1]", "0.5" }
  local path, good = support.path("m.json"), support.write("good.json", original)
  for at, after in original:gmatch(":()[^,{%[}]+()") do
    for _, value in ipairs(values) do
      support.write("m.json", original:sub(1, at - 1) .. value .. original:sub(after))
      local finished, result = pcall(function()
        return tostring(perf.diff(good, path, { fail_over = 0 })) .. tostring(perf.diff(path, good))
      end)
      lu.assertTrue(finished or result:sub(1, #path) == path and not result:find("%.lua:%d"), result)
    end
  end
end

return T
