-- Reading files of results: where the bytes come from, what is around the JSON, and what a run file may hold.
local imported = require "spec.support.imported"
local input = require "luaperf.results.input"
local load = require "luaperf.results.load"
local lu = require "luaunit"
local support = require "spec.support"
local warnings = require "luaperf.util.warnings"

local T = {}

local GO = "BenchmarkA 10 5 ns/op\n"
local HYPERFINE = '{\n  "results": [\n    {"command": "awk \'{\'", "mean": 2}\n  ]\n}\n'

function T.standard_input_and_gzip_give_what_the_plain_file_gives()
  support.needs_program("gzip")
  support.write("plain", GO)
  support.output("gzip <plain >packed")
  local expected = support.luaperf("merge plain --format json")
  lu.assertEquals(expected.status, 0)
  for _, line in ipairs({
    "@ packed",
    "@ - <plain",
    "cat plain | @ -",
    "cat packed | @ -",
    "@ plain - packed <plain",
  }) do
    lu.assertEquals(support.shell(line:gsub("@", support.command .. " merge --format json")), expected, line)
  end
  lu.assertEquals(support.luaperf("diff packed - <plain").status, 0)
end

function T.faults_of_standard_input_and_gzip_are_named()
  support.needs_program("gzip")
  support.write("plain", GO)
  support.output("gzip <plain >packed; head -c 25 packed >cut")
  support.assert_refused(support.luaperf("diff - - <plain"), "standard input ('-') can be read only once")
  support.assert_refused(support.luaperf("merge - </dev/null"), "standard input: the file is empty")
  support.assert_refused(support.luaperf("merge cut"), "cut, unpacked: the gzip data is cut short")
  local packed = support.read("packed")
  support.write("corrupt", packed:sub(1, -9) .. "1234" .. packed:sub(-4))
  support.assert_refused(support.luaperf("merge corrupt"), "the gzip data is corrupt (incorrect data check)")
  support.write("followed", packed .. "more")
  support.assert_refused(support.luaperf("merge followed"), "followed, unpacked: the gzip data is corrupt")
end

function T.gzip_data_may_have_several_members_and_padding()
  support.needs_program("gzip")
  support.output("{ seq 50000 | gzip; gzip </dev/null; echo last | gzip; head -c 99 /dev/zero; } >packed")
  lu.assertEquals(input.read(support.path("packed"), 1 << 20), support.output("seq 50000; echo last"))
end

function T.the_limit_holds_for_what_is_unpacked()
  support.needs_program("gzip")
  support.output("head -c 1048576 /dev/zero | gzip >fits; head -c 9000000 /dev/zero | gzip >large")
  lu.assertEquals(#input.read(support.path("fits"), 1 << 20), 1 << 20)
  lu.assertErrorMsgContains(
    "large, unpacked: larger than the limit of 1 MiB",
    input.read,
    support.path("large"),
    1 << 20
  )
end

function T.the_limit_holds_for_standard_input()
  support.write("read.lua", 'require("luaperf.results.input").read("-", 1 << 20)')
  local result = support.shell("head -c 1048577 /dev/zero | " .. support.quote(support.lua) .. " read.lua")
  lu.assertStrContains(result.stderr, "standard input: larger than the limit of 1 MiB")
end

function T.json_is_found_among_any_log()
  -- The padding moves the end of the results across the end of the first piece that is decoded.
  for padding = 440, 480, 4 do
    local results = HYPERFINE:gsub('"mean"', (" "):rep(padding) .. '"x": true, "mean"')
    for _, log in ipairs({
      "[INFO] x\n",
      '{"level":"info","msg":"starting"}\n',
      '{\n"results": [1, 2]\n}\n',
      '{"cut off\n',
      '"cut off }\n',
      "Benchmark 1: true\n",
    }) do
      for _, text in ipairs({ log .. results, results .. log, log .. log .. results .. log }) do
        lu.assertEquals(load.bytes(text, "a").run.benchmarks[1].benchmark_name, "awk '{'", text)
      end
    end
  end
end

function T.results_are_never_passed_over_for_others_in_the_same_file()
  for text, words in pairs({
    [HYPERFINE .. HYPERFINE] = "a second set of results starts on line 6",
    [HYPERFINE .. HYPERFINE:sub(1, 30)] = "not valid JSON",
    [HYPERFINE .. GO] = "both as JSON and as Go benchmark text",
    [HYPERFINE:gsub("  ]", "noise\n  ]") .. GO] = "on line 4)",
  }) do
    lu.assertErrorMsgContains(words, load.bytes, text, "a")
  end
end

local function with_entry(fields)
  return ('{"format":1,"benchmarks":[{"benchmark_name":"a","results":[{"runtime":1}],%s}]}'):format(fields)
end

local function with_run(fields)
  return ('{"format":1,"benchmarks":[],%s}'):format(fields)
end

local function with_comparison(fields)
  return with_run(
    ('"comparisons":[{"benchmark_name":"a","metric":"m","verdict":"slower",%s}]'):format(fields)
  )
end

function T.an_entrys_directions_thresholds_and_warning_codes_are_kept()
  local function entry_with(fields)
    return imported.run(with_entry(fields)).benchmarks[1]
  end
  lu.assertEquals(entry_with('"better":{"x":"higher"}').better, { x = "higher" })
  lu.assertIs(entry_with('"fail_over":false').fail_over, false)
  lu.assertEquals(entry_with('"fail_over":0.2').fail_over, 0.2)
  lu.assertEquals(entry_with('"fail_over":{"runtime":0,"x":false}').fail_over, { runtime = 0, x = false })
  local warned = entry_with('"warnings":["w"],"warning_codes":[{"code":"name_repeated","values":{"name":3}}]')
  lu.assertStrContains(warnings.text(warnings.of(warned)[1]), "also named '3'")
end

function T.a_warning_that_lacks_a_value_shows_its_stored_words()
  local run =
    imported.run(with_entry('"warnings":["w"],"warning_codes":[{"code":"name_repeated","values":{}}]'))
  lu.assertEquals(warnings.texts(warnings.of(run.benchmarks[1])), { "w" })
end

function T.a_damaged_profile_or_explanation_is_left_out_and_the_measurements_stay()
  local run = imported.run(with_entry('"profile":{"mode":"time"}'))
  lu.assertNil(run.benchmarks[1].profile)
  lu.assertNotNil(run.benchmarks[1].summary.runtime)
  lu.assertStrContains(run.meta.warnings[1], "left out: benchmarks[1].profile.mode must be one of")
  run = imported.run(with_run('"explanations":[{"functions":[{"name":1}]}]'))
  lu.assertNil(run.explanations)
  lu.assertStrContains(run.meta.warnings[1], "left out: explanations[1].functions[1].name must be a string")
end

function T.a_stored_comparison_reads_null_as_infinite_and_the_gate_is_left_alone()
  local function bounds(fields)
    local comparison = imported.run(with_comparison(fields)).comparisons[1]
    return { comparison.ratio, comparison.low, comparison.high }
  end
  lu.assertEquals(bounds('"ratio":2,"low":1.5,"high":null'), { 2, 1.5, math.huge })
  lu.assertEquals(bounds('"ratio":null,"low":null,"high":null'), { math.huge, math.huge, math.huge })
  lu.assertEquals(bounds('"ratio":null'), { math.huge })
  lu.assertEquals(bounds('"ratio":2,"low":null,"high":null'), { 2 })
  lu.assertEquals(imported.run(with_run('"gate":{"passed":"?"}')).gate, { passed = "?" })
end

function T.a_damaged_comparison_is_named_and_gives_no_verdict()
  for fields, words in pairs({
    ['"ratio":"2"'] = "comparisons[1].ratio must be a finite number",
    ['"low":1'] = "comparisons[1].ratio must be a finite number",
    ['"ratio":2,"low":"x","high":3'] = "comparisons[1].low must be a finite number",
    ['"ratio":2,"verdict":"worse"'] = "comparisons[1].verdict must be one of",
  }) do
    local run = imported.run(with_comparison(fields))
    lu.assertEquals(run.comparisons, {})
    lu.assertStrContains(run.meta.warnings[1], words)
  end
end

function T.a_faulty_field_is_named_by_its_place()
  for text, words in pairs({
    [with_entry('"better":{"x":"more"}')] = "benchmarks[1].better.x must be one of higher, lower",
    [with_entry('"better":"higher"')] = "benchmarks[1].better must be an object",
    [with_entry('"digests":"ab"')] = "benchmarks[1].digests must be an object",
    [with_entry('"digests":{"workload":1}')] = "benchmarks[1].digests.workload must be a string",
    [with_entry('"lifetime_calls":1.5')] = "benchmarks[1].lifetime_calls must be",
    [with_entry('"fail_over":true')] = "benchmarks[1].fail_over must be false, a number",
    [with_entry('"fail_over":-1')] = "benchmarks[1].fail_over must be false, a number",
    [with_entry('"fail_over":{"x":"5%"}')] = "benchmarks[1].fail_over.x must be false or a number",
    [with_run('"added":[1]')] = "run.added[1] must be a string",
    [with_run('"removed":"a"')] = "run.removed must be a list, not",
  }) do
    lu.assertErrorMsgContains(words, load.bytes, text, "a")
  end
end

-- Returns the Lua instructions and the kilobytes that reading a text takes. Unlike a time, these repeat.
local function cost_of(text)
  local thousands = 0
  local reader = coroutine.create(function()
    load.summarized(load.bytes(text, "a"))
  end)
  debug.sethook(reader, function()
    thousands = thousands + 1
  end, "", 1000)
  collectgarbage("stop")
  local before = collectgarbage("count")
  local succeeded, message = coroutine.resume(reader)
  local kilobytes = collectgarbage("count") - before
  collectgarbage("restart")
  lu.assertTrue(succeeded, message)
  return thousands, kilobytes
end

function T.LONG_ten_times_the_cases_cost_about_ten_times_as_much()
  for _, form in ipairs({
    { '{"context":{},"benchmarks":[@]}', '{"name":"a#","iterations":1,"real_time":1,"n":2}', "," },
    { '{"results":[@]}', '{"command":"same","times":[1,2]}', "," },
    { '{"benchmark_name":"a","results":[@]}', '{"runtime":#}', "," },
    { "@", 'pkg: p#\nBenchmarkA#\nBenchmarkA#-8 1 2 ns/op\n{"log":#}\n{"cut #', "\n" },
  }) do
    local whole, item, separator = table.unpack(form)
    local function text_of(count)
      local items = {}
      for i = 1, count do
        items[i] = item:gsub("#", i)
      end
      return (whole:gsub("@", table.concat(items, separator)))
    end
    local small_instructions, small_kilobytes = cost_of(text_of(300))
    local large_instructions, large_kilobytes = cost_of(text_of(3000))
    support.assert_between(large_instructions / small_instructions, 5, 13, item)
    support.assert_between(large_kilobytes / small_kilobytes, 5, 16, item)
  end
end

return T
