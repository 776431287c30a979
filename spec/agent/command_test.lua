-- Benchmarks that run a command.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local FEW = " --processes 2 --samples 3 --warmup 0 --time 1ms "

local function lua_command(code)
  return ("{ %q, '-e', %q }"):format(support.lua, "probe = require 'probe' " .. code)
end

function T.a_command_is_measured_with_its_children()
  local child = ('%s -e \'require("probe").work(20e6) require("probe").touch(8000)\'; :'):format(support.lua)
  local result = support.run_spec(
    ([[return {
    { name = "sleep", params = { s = { 0.03 } }, command = function(params) return { "sleep", params.s } end },
    { name = "child", shell = %q } }]]):format(child),
    FEW
  )
  local sleep = result.entries["sleep/s=0.03"]
  local busy = result.entries.child.summary
  lu.assertEquals(
    { result.status, #sleep.results, sleep.results[6].process, sleep.results[6].round },
    { 0, 6, 2, 3 }
  )
  lu.assertEquals({ sleep.total_iterations, busy["peak-memory"].unit, busy["lua.bytes"] }, { 6, "bytes" })
  lu.assertTrue(sleep.summary.runtime.value >= 30e6 and sleep.summary["task-clock"].value < 15e6)
  lu.assertTrue(busy["task-clock"].value >= 19e6 and busy["page-faults"].value >= 8000)
  lu.assertTrue(busy["peak-memory"].value >= 8000 * 4096)
end

-- On one CPU, a parent and its child run one right after the other, and the kernel then swaps their counters.
function T.every_run_of_a_command_is_counted()
  local entry = support.run_spec(
    [[local core = require "luaperf.core"
    return { { name = "true", command = { "true" },
      setup = function() core.pin(core.current_cpu()) end,
      prepare = function() os.execute("true") end } }]],
    " --processes 2 --samples 20 --warmup 0 "
  ).entries["true"]
  lu.assertEquals(#entry.results, 40)
  for _, row in ipairs(entry.results) do
    support.assert_between(row["page-faults"], 10, 500)
  end
end

function T.a_commands_peak_memory_is_its_own_or_says_that_it_is_not()
  lu.skipIf(require("probe").sanitized, "a sanitizer's memory hides that of the command")
  local entries = support.run_spec(
    ([[return {
    { name = "small", command = { "true" } },
    { name = "large", command = %s },
    { name = "hidden", command = { "true" }, setup = function() return ("x"):rep(3e7) end } }]]):format(
      lua_command("probe.touch(2000)")
    ),
    FEW
  ).entries
  support.assert_between(entries.small.summary["peak-memory"].value, 1e5, 2.5e6)
  support.assert_between(entries.large.summary["peak-memory"].value, 2000 * 4096, 2000 * 4096 + 5e6)
  lu.assertNil(entries.large.notes["peak-memory"])
  lu.assertStrContains(entries.hidden.notes["peak-memory"], "at most that")
end

function T.arguments_reach_no_shell_and_targets_may_be_of_any_kind()
  local result = support.run_spec(
    [[return { { name = "mixed", baseline = "fn",
    prepare = function() io.open("prepared", "a"):write("x"):close() end,
    check = function(result) return result == nil or result.output == "$(touch no) *\n" end,
    targets = { fn = function() end, echo = { command = { "echo", "$(touch no) *" } } } } }]],
    "--time 10ms --warmup 0 -e page-faults,lua.bytes"
  )
  lu.assertEquals(
    { result.status, support.read("no"), result.run.comparisons[1].target },
    { 0, nil, "echo" },
    result.stderr
  )
  lu.assertTrue(#support.read("prepared") > result.entries["mixed/echo"].total_iterations)
  lu.assertStrContains(result.entries["mixed/echo"].missing["lua.bytes"], "no Lua VM")
end

function T.a_command_that_fails_shows_its_last_output_and_stops_nothing_else()
  local result = support.run_spec(
    [[return {
    { name = "exit", shell = "seq 100000; echo last words >&2; exit 3" },
    { name = "signal", shell = "kill -9 $$" },
    { name = "absent", command = { "absent-program" } },
    { name = "hangs", shell = "sleep 100 & echo $! >pid; wait", timeout = 0.3 },
    { name = "silent", command = { "true" }, result_file = "stale.json", setup = function() io.open("stale.json", "w"):close() end },
    { name = "daemon", shell = "sleep 100 &" } }]],
    FEW
  )
  for name, words in pairs({
    exit = "sh exited with status 3; its last output:\n99982\n",
    signal = "died of SIGKILL",
    absent = "absent-program is not on PATH",
    hangs = "timed out",
    silent = "did not write its result_file",
  }) do
    lu.assertStrContains(result.entries[name].error, words)
  end
  lu.assertStrMatches(result.entries.exit.error, "spec.lua:%d+: .*100000\nlast words")
  lu.assertEquals({ result.status, #result.entries.daemon.results }, { 1, 6 })
  support.eventually("the hung command's child to end", function()
    return not support.alive(tonumber(support.read("pid")))
  end)
end

function T.what_a_command_leaves_running_is_ended_before_the_next_run_and_said()
  support.needs_program("setsid")
  support.write("daemon.sh", "sleep 20 & echo $! >pid; wait")
  local result = support.run_spec(
    [[return {
    { name = "redirect", shell = "sleep 20 & true &> /dev/null" },
    { name = "waits", shell = "sleep 0.001 & wait" },
    { name = "daemon", shell = "rm -f pid; setsid sh daemon.sh & until test -s pid; do :; done",
      setup = function() os.execute("sleep 20 >/dev/null 2>&1 & echo $! >server") end,
      prepare = function()
        assert(os.execute("kill -0 $(cat server)"), "the server was ended")
        assert(not os.execute("kill -0 $(cat pid) 2>/dev/null"), "the last run goes on")
      end,
      teardown = function() os.execute("kill $(cat server)") end } }]],
    FEW
  )
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertStrContains(table.concat(result.entries.redirect.warnings), "write `>FILE 2>&1`")
  lu.assertStrContains(table.concat(result.entries.daemon.warnings), "end the command with `wait`")
  lu.assertNotStrContains(table.concat(result.entries.waits.warnings), "left processes")
end

function T.a_timeout_ends_what_the_command_started_in_another_session()
  support.needs_program("setsid")
  local result = support.run_spec(
    [[return { { name = "hangs", shell = "setsid sleep 20 & echo $! >pid; wait", timeout = 0.3 } }]],
    FEW
  )
  lu.assertStrContains(result.entries.hangs.error, "timed out")
  lu.assertFalse(support.alive(tonumber(support.read("pid"))))
end

function T.a_command_hands_back_metrics_in_sparse_rows()
  support.write(
    "made.json",
    '{"benchmark_name":"x","results":[{"runtime":10,"code_size":700,"warnings":2},{"runtime":30}]}'
  )
  local source =
    'return { { name = "a", command = { "cp", "made.json", "out.json" }, result_file = "out.json", units = { warnings = "lines" } } }'
  local summary =
    support.run_spec(source, "--processes 5 --samples 1 --warmup 0 --time 1ms").entries.a.summary
  lu.assertEquals(summary.code_size, { value = 700, low = 700, high = 700, unit = "bytes", exact = true })
  lu.assertEquals({ summary["own-runtime"].value, summary.warnings.unit }, { 20, "lines" })
  lu.assertTrue(summary.runtime.value > 1000)
end

function T.a_metric_that_is_not_finite_is_absent_with_the_reason_and_the_rest_is_kept()
  support.write("made.json", '{"results":[{"good":1,"nan":NaN,"huge":1e999,"once":2},{"once":null}]}')
  local result = support.run_spec(
    [[return {
    { name = "file", command = { "cp", "made.json", "out.json" }, result_file = "out.json" },
    { name = "function", run = os.clock, metrics = function()
        local is_late = io.open("second") ~= nil
        io.open(io.open("first") and "second" or "first", "w"):close()
        return { good = 1, nan = 0 / 0, huge = -math.huge, once = is_late and 0 / 0 or 2 }
      end } }]],
    FEW
  )
  lu.assertEquals(result.status, 0, result.stderr)
  for _, entry in pairs(result.entries) do
    lu.assertTrue(entry.summary.runtime.value > 0 and entry.summary.good.value == 1)
    for _, name in ipairs({ "nan", "huge", "once" }) do
      lu.assertStrContains(entry.missing[name], "not a finite number")
      lu.assertEquals({ entry.summary[name], entry.results[1][name] }, {})
    end
  end
end

function T.a_faulty_result_file_fails_its_case_with_the_specs_line()
  support.write("two.txt", "BenchmarkA 1 5 ns/op\nBenchmarkB 1 6 ns/op\n")
  local result = support.run_spec(
    [[return {
    { name = "broken", shell = "echo '{' >out.json", result_file = "out.json" },
    { name = "two", shell = "cp two.txt out.txt", result_file = "out.txt" },
    { name = "fine", command = { "true" } } }]],
    FEW
  )
  lu.assertStrContains(result.entries.broken.error, "spec.lua:2: out.json: not valid JSON")
  lu.assertEquals(result.entries.two.error, "spec.lua:3: out.txt must hold the results of one benchmark")
  lu.assertEquals({ result.status, #result.entries.fine.results }, { 1, 6 })
end

return T
