local formats = require "luaperf.report.formats"
local imported = require "spec.support.imported"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

function T.gaps_are_filled_from_the_first_row_of_their_own_file()
  local sparse = [[{"benchmark_name":"App","warmup":[{"runtime":9}],
    "results":[{"runtime":%d,"code_size":%d},{"runtime":30},{}]}]]
  local run = imported.merged({ sparse:format(10, 100), sparse:format(20, 200), sparse:format(10, 100) })
  local entry = run.benchmarks[1]
  local size = entry.summary.code_size
  lu.assertEquals({ #entry.results, size.value, size.unit }, { 6, 150, "bytes" })
  lu.assertEquals({ entry.summary.runtime.value, entry.warnings }, { 20, {} })
end

function T.a_gap_after_what_may_be_another_runs_first_row_earns_a_warning()
  local joined = [[{"benchmark_name":"App",
    "results":[{"runtime":1,"code_size":5},{"runtime":2,"code_size":6},{"runtime":3}]}]]
  local entry = imported.merged({ joined }).benchmarks[1]
  lu.assertStrContains(entry.warnings[1], "if this file joins runs, some rows' code_size")
end

function T.a_null_is_left_out_with_a_warning()
  local entry =
    imported.run('{"benchmark_name":"App","results":[{"runtime":4},{"runtime":null}]}').benchmarks[1]
  lu.assertEquals(entry.summary.runtime.value, 4)
  lu.assertStrContains(entry.warnings[1], "are left out; the first is in results[2]")
end

function T.sizes_without_a_time_are_shown_in_every_format()
  local sizes = imported.merged({ '{"benchmark_name":"App","results":[{"code_size":5},{}]}' })
  for _, format in ipairs(formats.NAMES) do
    lu.assertStrContains(formats.render(sizes, format), "5")
  end
end

function T.the_path_gives_the_target_and_the_commit()
  local paths = {}
  for i, directory in ipairs({ "B/d8/abcdef1", "B/r8/abcdef1", "B/r8/abcdef2" }) do
    local contents = ('{"benchmark_name":"B","results":[{"runtime":%d}]}'):format(i)
    paths[i] = support.write(directory .. "/result.json", contents)
  end
  lu.assertEquals(perf.merge({ paths[1], paths[2] }).benchmarks[2].target, "r8")
  lu.assertErrorMsgContains("differ in commit", perf.merge, paths)
end

function T.a_row_that_cannot_be_read_is_named_by_its_place()
  for row, words in pairs({
    ['{"runtime":"x"}'] = "results[2].runtime cannot be 'x'",
    ["7"] = "results[2] must",
  }) do
    local contents = ('{"benchmark_name":"B","results":[{"runtime":1},%s]}'):format(row)
    lu.assertErrorMsgContains(words, imported.run, contents)
  end
end

return T
