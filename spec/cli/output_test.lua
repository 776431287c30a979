-- Tests where the commands write, what they say of it, and how wide their tables are.
local cjson = require "cjson"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local LONG_PATH = ("a_rather_long_directory/"):rep(5) .. "work.lua"

-- Blocks of this size are all sampled, so the shares are exact.
local WORK = [[
local function make(megabytes)
  local block = ("x"):rep(megabytes << 20) -- This comment makes the line longer than a pipe has room for, beside a path.
  return block
end
local function work()
  make(3)
  make(1)
end
work()
]]

local SPEC = 'return { { name = "empty", run = function() end } }'

local PROFILE = "profile work.lua --mode alloc --sources all "

local function in_terminal(columns, arguments)
  support.needs_program("script")
  local line = ("stty cols %d; NO_COLOR=1 %s %s"):format(columns, support.command, arguments)
  return (support.output("SHELL=/bin/sh script -qec " .. support.quote(line) .. " /dev/null"):gsub("\r", ""))
end

local function widest_line(text)
  local widest = 0
  for line in text:gmatch("[^\n]+") do
    widest = math.max(widest, utf8.len(line))
  end
  return widest
end

function T.a_profile_goes_to_each_file_and_its_table_is_still_shown()
  support.write("work.lua", WORK)
  local result = support.luaperf(PROFILE .. "-o p.json -o p.html -o p.pb.gz")
  lu.assertEquals({ result.status, result.stdout }, { 0, "" })
  lu.assertStrMatches(result.stderr, ".* string%.rep .*\nluaperf: wrote p.json, p.html, p.pb.gz\n")
  lu.assertEquals(cjson.decode(support.read("p.json")).kind, "profile")
  lu.assertStrContains(support.read("p.html"), "<html")
  lu.assertStrContains(support.output("gzip -dc p.pb.gz"), "alloc_space")
end

function T.a_run_and_a_trace_go_to_each_file()
  support.write("spec.lua", SPEC)
  local result = support.luaperf("run spec.lua " .. support.QUICK .. " -o r.json -o r.md -o -")
  lu.assertStrMatches(result.stdout, "benchmark .*\nempty .*")
  lu.assertStrContains(result.stderr, "luaperf: wrote r.json, r.md\n")
  lu.assertEquals(cjson.decode(support.read("r.json")).benchmarks[1].benchmark_name, "empty")
  lu.assertStrContains(support.read("r.md"), "| empty |")

  support.write("zones.lua", 'require("luaperf.trace").call("frame", os.clock)')
  lu.assertStrMatches(
    support.luaperf("trace zones.lua -o t.json -o t.despiker").stderr,
    ".*/t.json;.*/t.despiker;.*"
  )
  for _, file in ipairs({ "t.json", "t.despiker" }) do
    lu.assertStrMatches(support.luaperf("frames " .. file).stdout, ".*\nframe +1 .*")
  end
end

function T.every_output_is_checked_before_any_work()
  support.write("spec.lua", SPEC)
  support.assert_refused(support.luaperf("run spec.lua -o r.json -o gone/r.md"), "cannot write gone/r.md")
  support.assert_refused(support.luaperf("run spec.lua -o r.json -o spec.lua"), "would destroy")
  support.assert_refused(
    support.luaperf("run spec.lua -o r.json -o r.md --format csv"),
    "goes with one output"
  )
  support.assert_refused(support.luaperf("profile spec.lua -o r.json -o p.svg"), "cannot be written as .svg")
  lu.assertNil(support.read("r.json"))
end

function T.a_pipe_gets_a_page_only_if_that_is_asked_for()
  local report = "report " .. support.quote(support.root .. "/spec/fixtures/format-1/run.json")
  lu.assertStrMatches(support.luaperf(report).stdout, "benchmark .*")
  lu.assertStrMatches(support.luaperf(report .. " -o -").stdout, "benchmark .*")
  support.luaperf(report .. " -o r.txt")
  lu.assertStrMatches(support.read("r.txt"), "benchmark .*")
  lu.assertStrContains(support.luaperf(report .. " --format html").stdout, "<html")
  lu.assertNotStrContains(support.luaperf(report .. " --verbose").stdout, "--verbose shows more")
  support.assert_refused(support.luaperf(report .. " --focus x"), "--focus is only for profiles")
end

function T.each_call_of_a_function_has_its_own_part_of_the_cost()
  support.write("work.lua", WORK)
  local shown = support.luaperf(PROFILE .. "--source work").stderr
  support.assert_between(tonumber(shown:match("([%d.]+)%% +6 +make%(3%)")), 70, 80)
  support.assert_between(tonumber(shown:match("([%d.]+)%% +7 +make%(1%)")), 20, 30)
end

function T.a_name_that_means_nothing_loses_no_profile()
  support.write("work.lua", WORK)
  local result = support.luaperf(PROFILE .. "--focus mkae -o p.json")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stderr, "(did you mean 'make'?); this is the whole profile")
  lu.assertStrContains(support.luaperf("report p.json --callers make").stdout, "called by")
  lu.assertStrContains(
    support.luaperf("report p.json --focus make --format folded").stdout,
    "work;make;string.rep "
  )
  support.assert_refused(support.luaperf("profile p.json --callers make"), "luaperf report p.json")
  support.assert_refused(support.luaperf("report p.json --focus mkae"), "did you mean 'make'?")
  support.assert_refused(support.luaperf("report p.json --callers make -o p.html"), "only for the table")
end

function T.a_heap_answers_the_same_questions()
  support.write(
    "keep.lua",
    'cache = { rows = {} } for i = 1, 200 do cache.rows[i] = { ("x"):rep(5000) .. i } end'
  )
  support.output(support.command .. " profile keep.lua --mode retained -o h.json")
  local function shown(flags)
    return support.output(support.command .. " report h.json " .. flags)
  end
  lu.assertNotStrContains(shown("--focus cache"), "index of strings")
  lu.assertStrMatches(
    shown("--callers cache.rows"),
    ".*held by\n[^\n]* cache\n.* holds\n[^\n]* cache%.rows%[%*%]\n.*"
  )
  lu.assertStrMatches(shown("--sort self"), ".* path\n[^\n]* 200  cache%.rows%[%*%]%[%*%]\n.*")
  support.assert_refused(support.luaperf("report h.json --source cache"), "no source")
end

function T.a_path_with_its_line_is_never_cut()
  support.write(LONG_PATH, WORK)
  support.output(support.command .. " profile " .. LONG_PATH .. " --mode alloc -o p.json -o p.txt")
  for _, shown in ipairs({
    support.read("p.txt"),
    support.luaperf("report p.json").stdout,
    support.luaperf("report p.json --sort total --callers string.rep --source string.rep").stdout,
    in_terminal(60, "report p.json"),
  }) do
    lu.assertStrContains(shown, " " .. LONG_PATH .. ":1\n")
    lu.assertStrContains(shown, " " .. LONG_PATH .. ":2 ")
  end
end

function T.a_table_has_the_width_of_its_terminal()
  support.write("work.lua", WORK)
  support.output(support.command .. " " .. PROFILE .. "-o p.json")
  lu.assertStrContains(in_terminal(200, "report p.json"), "beside a path.")
  lu.assertEquals(widest_line(in_terminal(80, "report p.json")), 80)
  lu.assertEquals(widest_line(support.luaperf("report p.json --sources all").stdout), 100)
end

return T
