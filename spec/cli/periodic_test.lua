-- Tests `luaperf periodic`: its columns, formats, FIFOs and flags.
local cjson = require "cjson"
local columns = require "luaperf.counters.columns"
local core = require "luaperf.core"
local formats = require "luaperf.report.samples"
local lu = require "luaunit"
local perf = require "luaperf"
local sparklines = require "luaperf.report.sparklines"
local support = require "spec.support"

local T = {}

local EVENTS = { { name = "a" }, { name = "page-faults" }, { name = "msr/tsc/" } }

local function periodic(arguments)
  support.needs("page-faults")
  return support.luaperf("periodic " .. arguments)
end

-- Returns the flag that counts this process.
local function this_process()
  return " -p " .. core.pid() .. " "
end

-- Returns the plain lines for two periods in which the events count 6, 3 and 0.
local function printed(letters, expressions)
  local all = columns.all(EVENTS, letters, expressions or {})
  local lines = {}
  for period = 1, 2 do
    local values = {}
    for i, column in ipairs(all) do
      values[i] = column.value({ a = 6, ["page-faults"] = 3, ["msr/tsc/"] = 0 }, 0.5)
    end
    lines[period] = formats.plain(all)({ values = values })
  end
  return table.concat(lines)
end

function T.math_operations_follow_their_letters()
  for letters, expected in pairs({
    td = { 2, 2 },
    aaa = { 9, 9 },
    ss = { -9, -9 },
    tm = { 18, 18 },
    tz = { 0, 0 },
    ["in"] = { 0, 0 },
    itn = { 3, 3 },
    tT = { 6, 12 },
    taiT = { 9, 18 },
    taizin = { 0, 0 },
    tiiini = { 6, 6 },
  }) do
    lu.assertEquals(printed(letters), ("%f\n%f\n"):format(table.unpack(expected)), letters)
  end
  lu.assertEquals(
    { printed("tid"), printed("iid"), printed("sid") },
    { "inf\ninf\n", "nan\nnan\n", "-inf\n-inf\n" }
  )
  lu.assertEquals(printed("ntd"), " 6 3 0\n 6 3 0\n")
  for _, letters in ipairs({ "tx", "tD", "tdia", "tdiTT", "tdiiT", "t d" }) do
    lu.assertErrorMsgContains("-m '" .. letters .. "'", printed, letters)
  end
end

function T.expressions_take_event_names_as_they_are()
  local expressions = { "x=a/page-faults", "y = (page_faults-a+msr/tsc/)/seconds", "z=math.max(a,7)" }
  lu.assertEquals(printed(nil, expressions):match("[^\n]*"), " 6 3 0 2.000000 -6.000000 7.000000")
  for definition, words in pairs({
    ["x"] = "NAME=EXPRESSION",
    ["x=page_fault"] = "did you mean 'page-faults'?",
    ["x=os.exit()"] = "'os' is not one of the events",
    ["x=a+"] = "unexpected symbol",
    ["x='text'"] = "must give a number",
    ["a=1"] = "is taken",
  }) do
    lu.assertErrorMsgContains(words, printed, nil, { definition })
  end
end

function T.a_mask_may_have_any_length()
  local function with_mask(mask)
    return periodic("-e faults -s 1 -i 1 -v -c " .. mask .. this_process()).stderr
  end
  lu.assertStrContains(with_mask("5"), "on CPUs 0,2\n")
  lu.assertStrContains(with_mask("-1"), "on all CPUs\n")
  lu.assertStrContains(with_mask("1267650600246676145570412756995"), "on CPUs 0,1,64,100\n")
  lu.assertStrContains(with_mask("0x3"), "--cpumask must be -1 or a decimal mask above 0")
end

function T.a_line_is_a_space_and_an_integer_for_each_event()
  for _, cpus in ipairs({ "", "-c -1", "--cpumask -1", "-c 255", "-c 1 -a", "-dc -1" }) do
    local result = periodic("-e task-clock -e faults,minor-faults -s 1 -i 2" .. this_process() .. cpus)
    lu.assertStrMatches(result.stdout, " %d+ %d+ %d+\n %d+ %d+ %d+\n")
    lu.assertEquals(result.status, 0)
  end
  lu.assertStrContains(periodic("-e faults -s 1 -i 1 -v -a -c 1" .. this_process()).stderr, "on CPUs 0")
  lu.assertStrContains(periodic("-e faults -s 1 -i 1 -v -c 1 -a" .. this_process()).stderr, "on all CPUs")
end

function T.with_no_pid_it_counts_the_system_or_suggests_what_works()
  local result = periodic("-e cpu-clock -s 20 -i 1")
  local counters <close> = perf.counters("cpu-clock", { cpus = "all" })
  if counters then
    lu.assertTrue(tonumber(result.stdout) >= 20e6)
  else
    lu.assertEquals(result.status, 1)
    lu.assertStrContains(result.stderr, "Try -p PID, or -- COMMAND")
  end
end

function T.an_event_that_cannot_be_counted_is_fatal_only_in_the_plain_format()
  local arguments = "-e faults,lua.bytes -s 1 -i 1" .. this_process()
  local plain = periodic(arguments)
  lu.assertEquals({ plain.status, plain.stdout }, { 1, "" })
  lu.assertStrContains(plain.stderr, "cannot count lua.bytes")
  local csv = periodic(arguments .. "--format csv")
  lu.assertStrMatches(csv.stdout, "timestamp,elapsed_ns,faults,lua.bytes\r\n[%d.]+,%d+,%d+,\r\n")
  lu.assertStrContains(csv.stderr, "not counted: lua.bytes")
  local record =
    cjson.decode(periodic(arguments .. "--format jsonl --expr x=lua.bytes --expr y=faults*0").stdout)
  lu.assertEquals({ record["lua.bytes"], record.x, record.y }, { cjson.null, cjson.null, 0 })
  lu.assertTrue(math.abs(record.timestamp - os.time()) < 600 and record.elapsed_ns >= 1e6)
end

function T.a_command_is_counted_to_its_end_and_gives_the_status()
  local command = (" -- %s -e %s"):format(
    support.lua,
    support.quote("require('probe').touch(50000); print('own') os.exit(7)")
  )
  local result = periodic("-e page-faults -d -s 5" .. command)
  local total = 0
  for count in result.stdout:gmatch(" (%d+)\n") do
    total = total + count
  end
  support.assert_faults(total, 50000, 2000)
  lu.assertEquals({ result.status, result.stderr:match("own\n$") }, { 7, "own\n" })
  lu.assertEquals(periodic("-e page-faults -s 1 -i 1 -- sleep 1000").status, 0)
end

local function start_with_fifos(arguments)
  support.needs("page-faults")
  local job =
    support.start(("exec %s periodic -e page-faults -r in -w out %s"):format(support.command, arguments))
  support.eventually("the FIFOs", function()
    return core.file_kind(support.path("in")) == "fifo"
  end)
  return job
end

-- Sends what a shell command prints to the FIFO of requests, and returns the answer.
local function ask(request)
  return support.shell(request .. " >in; head -n 1 out").stdout
end

function T.clients_come_and_go_on_the_fifos()
  local target =
    support.start_on_cue("print('ready'); io.read(); probe.touch(4000); print('done'); io.read()")
  local job = start_with_fifos("-d -p " .. target.pid)
  lu.assertEquals(support.shell("stat -c %a in out").stdout, "600\n600\n")
  lu.assertEquals(ask("echo PID"), " " .. job.process:pid() .. "\n")
  target.cue()
  support.eventually("the target", function()
    return target.stdout():find("done")
  end)
  support.assert_faults(tonumber(ask("echo anything")), 4000, 50)
  lu.assertEquals({ ask("printf EXITS"), ask("echo P") }, { " 0\n", " 0\n" })
  support.shell("echo EXIT >in")
  lu.assertEquals(
    { job.finish().status, core.file_kind(support.path("in")), (core.file_kind(support.path("out"))) },
    { 0 }
  )
end

function T.a_full_fifo_drops_whole_lines_and_never_blocks()
  local job = start_with_fifos(this_process())
  support.shell("(yes go | head -n 30000; echo EXIT) >in")
  local result = job.finish()
  lu.assertEquals(result.status, 0)
  lu.assertStrContains(result.stderr, "lines were dropped")
end

function T.signals_remove_the_fifos_and_exit_0()
  for _, signal in ipairs({ 2, 3, 15 }) do
    local job = start_with_fifos(this_process())
    job.process:signal(signal)
    lu.assertEquals(
      { job.finish().status, core.file_kind(support.path("in")), (core.file_kind(support.path("out"))) },
      { 0 }
    )
  end
end

function T.a_file_that_is_not_a_fifo_is_left_alone()
  support.write("precious", "data")
  support.assert_refused(
    periodic("-e faults -w out -r precious" .. this_process()),
    "precious: exists, and is not a FIFO"
  )
  lu.assertEquals({ support.read("precious"), (core.file_kind(support.path("out"))) }, { "data" })
end

function T.a_closed_pipe_ends_it()
  support.needs("page-faults")
  lu.assertStrMatches(
    support.shell(support.command .. " periodic -e faults -s 1" .. this_process() .. "| head -n 1").stdout,
    " %d+\n"
  )
end

function T.bad_usage_is_refused()
  for arguments, words in pairs({
    ["-s 0"] = "--sleep must be",
    ["-i x"] = "--increment must be",
    ["-c 0"] = "--cpumask must be",
    ["-e faults -m tq"] = "each letter",
    ["-e fualts"] = "did you mean",
    ["--plot"] = "terminal",
    ["-r x -w x"] = "different",
    ["-p 1 -- true"] = "no -p",
    ["-e faults -- absent-program"] = "absent-program: No such file",
  }) do
    support.assert_refused(periodic(arguments), words)
  end
end

function T.the_plot_draws_sparklines()
  lu.assertEquals({ sparklines.line({ 9, 0, 7, false, 3.5, 1 }, 5) }, { "▁█ ▅▂", 7 })
  support.needs_program("script")
  support.needs("page-faults")
  local line = support.command .. " periodic --plot -e task-clock -s 5 -i 3 -- sh -c 'while :; do :; done'"
  local shown = support.shell("NO_COLOR=1 script -qec " .. support.quote(line) .. " /dev/null").stdout
  lu.assertStrMatches(shown, "task%-clock .*\27%[1Atask%-clock .*█.* max .*")
end

return T
