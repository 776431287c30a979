local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local function run(arguments)
  support.write("spec.lua", "return { { name = 'a', run = function() return {} end } }")
  return support.luaperf("run spec.lua" .. support.QUICK .. arguments)
end

function T.results_go_to_stdout_and_progress_to_stderr_without_escapes()
  local result = run("")
  lu.assertEquals(result.status, 0)
  lu.assertStrMatches(result.stdout, "benchmark +time\na .*%d .*s .*")
  lu.assertStrMatches(result.stderr, "%[1/1%] 1 s left: a\n.*")
  lu.assertNil((result.stdout .. result.stderr):find("[\27\r]"))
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
