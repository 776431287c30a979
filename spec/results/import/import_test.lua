local cjson = require "cjson"
local core = require "luaperf.core"
local history = require "spec.support.history"
local load = require "luaperf.results.load"
local lu = require "luaunit"
local merge = require "luaperf.results.merge"
local output = require "luaperf.api.output"
local perf = require "luaperf"
local random = require "luaperf.util.random"
local support = require "spec.support"

local T = {}

local function file(id, names, level, meta)
  local run = { format = 1, meta = meta or { commit = "abc", cpu = "X" }, benchmarks = {}, comparisons = {} }
  for i, name in ipairs(names) do
    run.benchmarks[i] = history.entry(name, id, level, random.new(i + level))
  end
  return output.render(run, "json")
end

local function merged(texts, force)
  local all = {}
  for i, bytes in ipairs(texts) do
    all[i] = load.bytes(bytes, core.digest(bytes):sub(-4) .. ".json")
  end
  return merge.runs(all, force)
end

local function only(bytes)
  return merged({ bytes }).benchmarks
end

function T.r8s_gaps_are_filled_from_the_first_row_of_their_own_file()
  local sparse =
    '{"benchmark_name":"App","warmup":[{"runtime":9}],"results":[{"runtime":%d,"code_size":%d},{"runtime":30},{}]}'
  local entry =
    merged({ sparse:format(10, 100), sparse:format(20, 200), sparse:format(10, 100) }).benchmarks[1]
  lu.assertEquals(
    { #entry.results, entry.summary.code_size.value, entry.summary.code_size.unit },
    { 6, 150, "bytes" }
  )
  lu.assertEquals({ entry.summary.runtime.value, entry.warnings }, { 20, {} })
  local joined = only(
    '{"benchmark_name":"App","results":[{"runtime":1,"code_size":5},{"runtime":2,"code_size":6},{"runtime":3}]}'
  )
  lu.assertStrContains(joined[1].warnings[1], "if this file joins runs, some rows' code_size")
  local sizes = merged({ '{"benchmark_name":"App","results":[{"code_size":5},{}]}' })
  for _, format in ipairs(output.FORMATS) do
    lu.assertStrContains(output.render(sizes, format), "5")
  end
end

function T.google_benchmarks_repetitions_are_the_samples()
  local run = merged({
    [[{"context":{"host_name":"h"},"benchmarks":[
    {"name":"BM_a/8","run_name":"BM_a/8","run_type":"iteration","threads":1,"iterations":100,"real_time":2,"cpu_time":1,"time_unit":"us","hits":3,"bad":NaN},
    {"name":"BM_a/8","run_name":"BM_a/8","run_type":"iteration","threads":1,"iterations":300,"real_time":4,"cpu_time":1,"time_unit":"us","hits":3,"bad":Infinity},
    {"name":"BM_a/8_mean","run_name":"BM_a/8","run_type":"aggregate","aggregate_name":"mean","iterations":2,"real_time":3,"time_unit":"us"},
    {"name":"BM_b_cv","run_name":"BM_b","run_type":"aggregate","aggregate_name":"cv","iterations":2,"real_time":0.07,"time_unit":"ms"},
    {"name":"BM_b_mean","run_name":"BM_b","run_type":"aggregate","aggregate_name":"mean","iterations":2,"real_time":5,"time_unit":"ms"},
    {"name":"BM_a_BigO","run_name":"BM_a","run_type":"aggregate","big_o":"N"},
    {"name":"BM_c","run_type":"iteration","error_occurred":true,"error_message":"no disk","real_time":0}]}]],
  })
  local a, b = table.unpack(run.benchmarks)
  lu.assertEquals(a.summary, {
    runtime = { value = 3500, unit = "ns" },
    ["task-clock"] = { value = 1000, unit = "ns" },
    hits = { value = 3, unit = "count" },
  })
  lu.assertEquals(
    { #run.benchmarks, b.summary.runtime.value, run.meta.warnings },
    { 2, 5e6, { "BM_c is left out: no disk" } }
  )
end

function T.hyperfines_own_file_gives_its_own_mean()
  support.needs_program("hyperfine")
  support.output("hyperfine -N --runs 5 -L s 0.001,0.002 'sleep {s}' --export-json h.json")
  local theirs, ours = cjson.decode(support.read("h.json")).results[2], only(support.read("h.json"))[2]
  lu.assertEquals({ ours.benchmark_name, ours.params, #ours.results }, { "sleep 0.002", { s = "0.002" }, 5 })
  lu.assertAlmostEquals(ours.summary.runtime.value, theirs.mean * 1e9, 1)
  lu.assertAlmostEquals(ours.summary["task-clock"].value, (theirs.user + theirs.system) * 1e9, 1)
  lu.assertNotNil(ours.summary.runtime.high)
end

local GO = [[
goos: linux
cpu: Model CPU
pkg: example/a
BenchmarkSort
BenchmarkSort/size=100-8   	   20000	     %d ns/op	      96 B/op	       3 allocs/op	12.5 MB/s
BenchmarkSort/size=100-8   	   20000	     %d ns/op	      96 B/op	       3 allocs/op	12.5 MB/s
BenchmarkSort/size=100-8   	   20000	     %d ns/op	      96 B/op	       3 allocs/op	12.5 MB/s
BenchmarkSame-8 1 5 ns/op
pkg: example/b
BenchmarkSame-8 1 7 ns/op
PASS
ok  	example/b	1.2s]]

function T.go_text_is_read_and_judged()
  local entries = only(GO:format(100, 101, 102))
  lu.assertEquals(
    { entries[1].benchmark_name, entries[3].benchmark_name },
    { "Sort/size=100", "example/b/Same" }
  )
  lu.assertEquals(
    { entries[1].summary.runtime.value, entries[1].summary.B, entries[1].summary["MB/s"].value },
    { 101, { value = 96, unit = "bytes" }, 12.5 }
  )
  support.write("old.txt", GO:format(100, 101, 102))
  support.write("new.txt", GO:format(200, 201, 202))
  local result = support.decoded(support.luaperf("diff old.txt new.txt --format json --fail-over 5%"))
  lu.assertEquals({ result.status, result.run.gate.regressions }, { 3, { "Sort/size=100" } })
end

function T.other_tools_different_benchmarks_are_never_averaged()
  for words, texts in pairs({
    ['"procs":"16"'] = { "BenchmarkA-2 1 8 ns/op", "BenchmarkA-16 1 1 ns/op" },
    ['"pkg":"b"'] = { "pkg: a\nBenchmarkA 1 8 ns/op", "pkg: b\nBenchmarkA 1 1 ns/op" },
    ["its commit changes from a to b"] = {
      "commit: a\nBenchmarkA 1 8 ns/op\ncommit: b\nBenchmarkA 1 1 ns/op",
    },
  }) do
    lu.assertErrorMsgContains(words, merged, texts)
  end
  local result = '{"command":"c","times":[1,2],"exit_codes":[%s],"parameters":{"t":"%s"}}'
  local entries =
    only(('{"results":[%s,%s]}'):format(result:format("0,1", "x"), result:format("1,null", "y")))
  lu.assertEquals(
    { entries[1].benchmark_name, #entries[1].results, entries[2].error },
    { "c/t=x", 1, "the command failed in every run" }
  )
  local paths = {}
  for i, cell in ipairs({ "B/d8/abcdef1", "B/r8/abcdef1", "B/r8/abcdef2" }) do
    paths[i] =
      support.write(cell .. "/result.json", '{"benchmark_name":"B","results":[{"runtime":' .. i .. "}]}")
  end
  lu.assertEquals(perf.merge({ paths[1], paths[2] }).benchmarks[2].target, "r8")
  lu.assertErrorMsgContains("differ in commit", perf.merge, paths)
  lu.assertStrContains(
    output.render(merged({ "BenchmarkA 9 8 ns/op 5 MB/s" }), "go"),
    "\t9\t8 ns/op\t5 MB/s\n"
  )
end

function T.what_is_written_for_go_keeps_to_its_grammar_and_reads_back()
  local run = merged({ file("a", { "two words\n\u{a0}-8", "two_words\\x0a_-8" }, 1000) })
  local text = output.render(run, "go")
  for line in text:gmatch("[^\n]+") do
    local rest = line:match("^Benchmark%u[!-~]*%-1\t%d+(\t.*)$")
    lu.assertTrue(
      rest and rest:gsub("\t[%d.e-]+ [!-~]+/op", "") == ""
        or line:find("^%l+: ") ~= nil
        or line:find("^Unit %S+ assume=exact$") ~= nil,
      line
    )
  end
  local back = only(text)
  lu.assertEquals(
    { #back, #back[1].results, back[1].summary["lua.bytes"] },
    { 2, 5, { value = 64, unit = "bytes" } }
  )
  lu.assertAlmostEquals(back[1].summary.runtime.value, run.benchmarks[1].summary.runtime.value, 1e-6)
end

return T
