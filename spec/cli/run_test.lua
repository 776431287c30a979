local cjson = require "cjson"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local function run(arguments)
  support.write("spec.lua", "return { { name = 'a', run = function() return {} end } }")
  return support.luaperf("run spec.lua" .. support.QUICK .. arguments)
end

function T.results_go_to_stdout_and_progress_to_stderr_without_escapes()
  local result = run("--time 1s --processes 2 --samples 1")
  lu.assertEquals(result.status, 0)
  -- If the machine stalls in one of these two short samples, the time on the CPU gets a column too.
  lu.assertStrMatches(result.stdout, "benchmark +time +bytes +allocs[^\n]*\na .*%d .*s .*")
  lu.assertStrMatches(result.stderr, ".*\n%d+ s left: a\n.*")
  lu.assertNil((result.stdout .. result.stderr):find("[\27\r]"))
end

function T.a_short_run_prints_no_progress()
  lu.assertNotStrContains(run("").stderr, "left:")
end

function T.an_error_is_said_once_where_both_streams_go_to_one_log()
  support.write("spec.lua", "return { { name = 'a', run = function() error('boom') end } }")
  local line = support.command .. " run spec.lua" .. support.QUICK
  for _, shape in ipairs({ "%s 2>&1", "%s --format markdown 2>&1", "{ { %s | cat >&3; } 2>&1 | cat; } 3>&1" }) do
    local _, times = support.shell(shape:format(line)).stdout:gsub("boom", "")
    lu.assertEquals(times, 1, shape)
  end
  for _, shape in ipairs({ "%s 2>&1 >table.txt | cat", "%s 2>&1 >/dev/null | cat" }) do
    lu.assertStrContains(support.shell(shape:format(line)).stdout, "boom", false, shape)
  end
end

local SECOND_CASE_WAITS = [[return { { name = "done", run = os.clock },
  { name = "waits", run = function() io.open("reached", "w"):close() repeat until os.rename("go", "go") end } }]]

local function hang_up_in_the_second_case(prefix)
  support.write("spec.lua", SECOND_CASE_WAITS)
  local line = "exec %s %s run spec.lua -o run.json --store store --label v1 %s"
  local job = support.start(line:format(prefix, support.command, support.QUICK))
  support.eventually("the second case", function()
    return support.read("reached")
  end)
  job.process:signal(1)
  job.process:signal(1)
  return job
end

function T.a_closed_terminal_keeps_the_cases_that_had_finished()
  lu.assertEquals(hang_up_in_the_second_case("env --default-signal=HUP").finish().status, 129)
  local stored = cjson.decode(support.read("run.json"))
  lu.assertEquals({ #stored.benchmarks, stored.meta.interrupted }, { 1, true })
  lu.assertNotNil(support.read("store/done/default/v1/result.json"))
end

function T.under_nohup_a_closed_terminal_stops_nothing()
  local job = hang_up_in_the_second_case("nohup")
  support.write("go", "")
  lu.assertEquals(job.finish().status, 0)
end

function T.no_command_destroys_a_file_that_it_reads()
  run("-o a.json")
  support.write("go.json", "BenchmarkA 1 5 ns/op\n")
  support.write("lib.lua", "return 1")
  support.output("ln -s a.json link.json")
  local before = support.output("cat *")
  for _, arguments in ipairs({
    "run spec.lua -o spec.lua",
    "run spec.lua -o lib.lua",
    "compare --base . spec.lua -o ./spec.lua",
    "diff a.json a.json -o link.json",
    "diff - go.json -o a.json <a.json",
    "report a.json -o a.json",
    "merge a.json --format csv -o a.json",
    "merge go.json -o go.json",
  }) do
    support.assert_refused(support.luaperf(arguments), "would destroy")
  end
  lu.assertEquals(support.output("cat *"), before)
end

function T.merge_may_add_runs_up_in_one_of_its_run_files()
  run("--processes 2 --samples 1 -o a.json")
  run("--processes 3 --samples 1 -o b.json")
  lu.assertEquals(support.luaperf("merge a.json b.json -o a.json").status, 0)
  lu.assertEquals(#cjson.decode(support.read("a.json")).benchmarks[1].results, 5)
end

function T.the_extension_chooses_the_format_unless_a_flag_does()
  for arguments, start in pairs({
    ["-o out.json"] = "{",
    ["-o out.CSV"] = "benchmark_name,",
    ["-o out.md"] = "| benchmark",
    ["-o out.txt"] = "benchmark ",
    ["--format lines -o lines.json"] = "a(",
  }) do
    lu.assertEquals(run(arguments).stdout, "")
    lu.assertEquals(support.read(arguments:match("%S+$")):sub(1, #start), start)
  end
end

function T.a_terminal_gets_colour_and_a_bar_unless_no_color_is_set()
  support.needs_program("script")
  run("")
  local line = " script -qec "
    .. support.quote(support.command .. " run spec.lua" .. support.QUICK)
    .. " /dev/null"
  local shown = support.shell("NO_COLOR= TERM=xterm" .. line).stdout
  lu.assertStrContains(shown, "\27[1mbenchmark")
  lu.assertStrContains(shown, "░")
  lu.assertNil(support.shell("NO_COLOR=1 TERM=xterm" .. line).stdout:find("\27%[%d+m"))
end

function T.bad_usage_is_refused_before_measuring()
  for arguments, words in pairs({
    ["--timeout soon"] = "--timeout must be a number of seconds",
    ["--timeout 0"] = "--timeout must be",
    ["--processes 1.5"] = "--processes must be a whole number",
    ["--format xml"] = "--format must be one of table, json",
    ["-e cycels"] = "unknown event 'cycels' (did you mean 'cycles'?)",
    ["--filtre x"] = "unknown option '--filtre'",
    ["-o none/out.json"] = "cannot write none/out.json: No such file",
  }) do
    local result = run(arguments)
    support.assert_refused(result, words)
    lu.assertNotStrContains(result.stderr, "left:")
  end
  support.assert_refused(support.luaperf("rnu"), "unknown command 'rnu'")
  support.assert_refused(support.luaperf(""), "Usage:")
end

function T.results_that_cannot_be_written_are_still_shown()
  local result = run("-o /dev/full")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stderr, "cannot write /dev/full: No space left on device")
  lu.assertStrContains(result.stderr, "lua.allocations")
end

function T.help_and_version_succeed()
  lu.assertStrContains(support.luaperf("run --help").stdout, "--warmup TIME")
  lu.assertEquals(
    support.luaperf("--version"),
    { status = 0, stdout = require("luaperf")._VERSION .. "\n", stderr = "" }
  )
end

return T
