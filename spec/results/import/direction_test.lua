local cjson = require "cjson"
local formats = require "luaperf.report.formats"
local imported = require "spec.support.imported"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

---@param entry luaperf.Entry
---@return table<string, boolean>
local function known_directions(entry)
  local known = {}
  for metric in pairs(entry.summary) do
    known[metric] = (entry.better or {})[metric] ~= "unknown"
  end
  return known
end

function T.a_direction_is_known_if_the_tool_defines_the_metric_or_the_file_states_it()
  local run = imported.merged({
    "Unit score better=higher\nBenchmarkA 1 5 ns/op 8 B/op 1 allocs/op 9 MB/s 3 score 2 hits/op 4 errors/s\n",
  })
  lu.assertEquals(known_directions(run.benchmarks[1]), {
    runtime = true,
    B = true,
    allocs = true,
    ["MB/s"] = true,
    score = true,
    hits = false,
    ["errors/s"] = false,
  })
end

function T.r8s_own_sizes_are_known_and_its_other_fields_are_not()
  local run = imported.run('{"results":[{"runtime":1,"code_size":1,"dex_code_size":1,"batch_size":1}]}')
  lu.assertEquals(
    known_directions(run.benchmarks[1]),
    { runtime = true, code_size = true, dex_code_size = true, batch_size = false }
  )
end

-- Returns a file of Google Benchmark whose counters all have one value.
local function google(value)
  local reports = {}
  for i = 1, 6 do
    reports[i] =
      { name = "a", real_time = 100 + i, Throughput = value, items_per_second = value, ["MB/s"] = value }
  end
  return cjson.encode({ context = {}, benchmarks = reports })
end

local function diff(flags)
  support.write("base", google(300))
  support.write("head", google(100))
  return support.luaperf("diff base head " .. flags)
end

function T.a_change_in_an_unknown_direction_is_only_higher_or_lower()
  local fall = imported.judged(google(300), google(100), "Throughput")
  lu.assertEquals({ fall.verdict, fall.better }, { "lower", "unknown" })
  lu.assertEquals(imported.judged(google(100), google(300), "Throughput").verdict, "higher")
  lu.assertEquals(imported.judged(google(300), google(100), "items_per_second").verdict, "slower")
  lu.assertEquals(imported.judged(google(300), google(100), "MB/s").verdict, "slower")
end

function T.a_gate_on_an_unknown_direction_does_not_pass_and_names_the_remedy()
  local result = diff("--fail-over Throughput=5%")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stderr, "--better Throughput=higher")
  lu.assertStrMatches(result.stdout, ".*Throughput[^\n]*%-67%%[^\n]* lower\n.*")
  lu.assertEquals(diff("--fail-over items_per_second=5%").status, 3)
end

-- Returns the status of a gate on a field of a command's result file, which falls by two thirds.
local function command_status(fields, flags)
  for side, value in pairs({ old = 300, new = 100 }) do
    support.output("mkdir -p " .. side .. "/bench")
    local script = [[echo '{"results":[{"Throughput":%d}]}' >"$1"]]
    support.write(side .. "/tool", "#!/bin/sh\n" .. script:format(value) .. "\n")
    support.output("chmod +x " .. side .. "/tool")
    local out = support.path("out.json")
    local spec = "return { { name = 'a', command = { './tool', %q }, result_file = %q, %s } }"
    support.write(side .. "/bench/a.lua", spec:format(out, out, fields))
  end
  local line = "compare --base old --head new --time 20ms --processes 5 --fail-over Throughput=5% "
  return support.luaperf(line .. flags).status
end

function T.LONG_a_field_of_a_commands_result_file_needs_a_direction_too()
  lu.assertEquals(command_status("", ""), 1)
  lu.assertEquals(command_status("", "--better Throughput=higher"), 3)
  lu.assertEquals(command_status("better = { Throughput = 'lower' }", ""), 0)
  support.write(".luaperf.lua", "return { better = { Throughput = 'higher' } }")
  lu.assertEquals(command_status("", ""), 3)
  lu.assertEquals(command_status("better = { Throughput = 'lower' }", ""), 0)
end

function T.a_saved_comparison_keeps_that_verdict()
  diff("-o saved.json")
  lu.assertEquals(perf.merge(support.path("saved.json")).comparisons[3].verdict, "lower")
end

function T.the_flag_the_option_and_the_projects_file_state_a_direction()
  lu.assertEquals(diff("--fail-over Throughput=5% --better Throughput=higher").status, 3)
  lu.assertEquals(diff("--fail-over Throughput=5% --better Throughput=lower").status, 0)
  local options = { fail_over = { Throughput = 0.05 }, better = { Throughput = "higher" } }
  lu.assertEquals(perf.diff(support.path("base"), support.path("head"), options).gate.regressions, { "a" })
  support.write(".luaperf.lua", "return { better = { Throughput = 'higher', elsewhere = 'lower' } }")
  lu.assertEquals(diff("--fail-over Throughput=5%").status, 3)
  lu.assertEquals(diff("--fail-over Throughput=5% --better MB/s=higher").status, 3)
  lu.assertEquals(diff("--fail-over Throughput=5% --better Throughput=lower").status, 0)
end

function T.a_faulty_or_misspelt_direction_is_refused()
  support.assert_refused(diff("--better Throughput"), "--better must be NAME=higher")
  support.assert_refused(diff("--better Throughput=unknown"), "--better must be NAME=higher")
  support.assert_refused(diff("--better runtime=higher"), "no higher runtime")
  lu.assertErrorMsgContains("'better' must be", perf.diff, "base", "head", { better = { "higher" } })
  local result = diff("--fail-over runtime=50% --better Thruput=higher")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stdout, "'better' names 'Thruput', which no case has")
end

function T.one_file_is_enough_to_state_a_direction()
  local base = "Unit score better=higher\n" .. ("BenchmarkA 1 300 score\n"):rep(6)
  support.write("base", base)
  support.write("head", ("BenchmarkA 1 100 score\n"):rep(6))
  lu.assertEquals(support.luaperf("diff base head --fail-over score=5%").status, 3)
end

function T.a_history_calls_a_shift_worse_only_once_its_direction_is_stated()
  for version, score in ipairs({ 300, 300, 300, 100, 100, 100 }) do
    for process = 1, 5 do
      support.write("go.txt", ("BenchmarkA %d %d score\n"):format(version * 10 + process, score))
      assert(perf.merge(support.path("go.txt"), { store = support.path("store"), label = "v" .. version }))
    end
  end
  local function history(flags)
    return support.luaperf("report --store store --format table " .. flags).stdout
  end
  lu.assertStrMatches(history(""), ".*%-67%% +lower.*")
  lu.assertStrMatches(history("--better score=higher"), ".*%-67%% +worse.*")
  support.write(".luaperf.lua", "return { better = { score = 'lower' } }")
  lu.assertStrMatches(history(""), ".*%-67%% +better.*")
end

function T.other_formats_state_no_direction_that_is_unknown()
  local run = imported.run("Unit misses/op better=lower\nBenchmarkA 1 5 ns/op 3 hits/op 4 misses/op\n")
  local again = imported.run(formats.render(run, "go"))
  lu.assertEquals(again.benchmarks[1].better, { hits = "unknown", misses = "lower" })
  lu.assertStrContains(formats.render(run, "github"), "misses")
  lu.assertNotStrContains(formats.render(run, "github"), "hits")
end

return T
