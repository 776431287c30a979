-- A throughput is derived from the time, in summaries, verdicts and merging.
local diff = require "luaperf.results.diff"
local lu = require "luaunit"
local pooling = require "luaperf.results.merge.entries"
local summary = require "luaperf.results.summary"
local verdict = require "luaperf.results.verdict"

local T = {}

-- Returns an entry with a process for each time.
local function entry_of(bytes, times_ns, run)
  local entry = { benchmark_name = "copy", target = "default", results = {}, total_iterations = #times_ns }
  entry.throughput = { ["bytes/s"] = bytes }
  for process, runtime in ipairs(times_ns) do
    entry.results[process] = { run = run or "r", process = process, iterations = 1, runtime = runtime }
  end
  summary.summarize(entry, { runtime = "ns" })
  return entry
end

local STEADY = { 1000, 1010, 990, 1005, 995 }
local TWICE = { 2000, 2010, 1990, 2020, 1980 }

function T.it_is_the_total_amount_over_the_total_time()
  -- The mean of the two rates would be 667 MB/s.
  lu.assertEquals(entry_of(1000, { 1000, 3000 }).summary["bytes/s"], { value = 500e6, unit = "bytes/s" })
  local figures = entry_of(1000, STEADY).summary
  lu.assertAlmostEquals(figures["bytes/s"].low * figures.runtime.high, 1e12, 1)
  lu.assertAlmostEquals(figures["bytes/s"].high * figures.runtime.low, 1e12, 1)
  lu.assertNil(entry_of(1000, { 0, 0 }).summary["bytes/s"])
end

function T.its_verdict_follows_both_the_time_and_the_amount()
  local base = entry_of(1000, STEADY)
  local slower = verdict.judge(base, entry_of(1000, TWICE), "bytes/s")
  lu.assertEquals({ slower.verdict, slower.better, slower.ratio }, { "slower", "higher", 0.5 })
  local faster = verdict.judge(base, entry_of(4000, TWICE), "bytes/s")
  lu.assertEquals({ faster.verdict, faster.ratio }, { "faster", 2 })
  lu.assertEquals(verdict.judge(base, entry_of(0, TWICE), "bytes/s").verdict, "slower")
end

function T.stored_runs_are_gated_on_it()
  local function run_of(entry)
    return { format = 1, meta = {}, benchmarks = { entry } }
  end
  local options = { fail_over = { ["bytes/s"] = 0.1 } }
  local run =
    diff.runs(run_of(entry_of(1000, STEADY)), run_of(entry_of(1000, TWICE, "s")), { "a", "b" }, options)
  lu.assertEquals({ run.gate.regressions, run.gate.findings[1].worse_by }, { { "copy" }, 0.5 })
end

function T.pooling_adds_up_the_amounts_and_the_times()
  local parts = {}
  for i, entry in ipairs({ entry_of(1000, STEADY), entry_of(5000, TWICE, "s") }) do
    parts[i] =
      { entry = entry, units = { runtime = "ns", ["bytes/s"] = "bytes/s" }, loaded = { run = { meta = {} } } }
  end
  lu.assertAlmostEquals(pooling.pool(parts, {}).summary["bytes/s"].value, 2e9, 1)
end

return T
