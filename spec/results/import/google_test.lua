local cjson = require "cjson"
local imported = require "spec.support.imported"
local lu = require "luaunit"
local tables = require "luaperf.util.tables"

local T = {}

local function report(name, time, fields)
  local usual = { name = name, run_name = name, run_type = "iteration", iterations = 10, real_time = time }
  return tables.merge(usual, fields or {})
end

local function file(reports, context)
  return cjson.encode({ context = context or { host_name = "h" }, benchmarks = reports })
end

local function five_repetitions(time, context)
  local reports = {}
  for i = 1, 5 do
    reports[i] = report("a", time + i)
  end
  return file(reports, context)
end

function T.repetitions_are_the_samples()
  local run = imported.merged({
    [[{"context":{"host_name":"h"},"benchmarks":[
    {"name":"BM_a/8","run_name":"BM_a/8","run_type":"iteration","threads":1,"iterations":100,"real_time":2,"cpu_time":1,"time_unit":"us","hits":3,"bad":NaN},
    {"name":"BM_a/8","run_name":"BM_a/8","run_type":"iteration","threads":1,"iterations":300,"real_time":4,"cpu_time":1,"time_unit":"us","hits":3,"bad":Infinity},
    {"name":"BM_a/8_mean","run_name":"BM_a/8","run_type":"aggregate","aggregate_name":"mean","iterations":2,"real_time":3,"time_unit":"us"},
    {"name":"BM_b_cv","run_name":"BM_b","run_type":"aggregate","aggregate_name":"cv","iterations":2,"real_time":0.07,"time_unit":"ms"},
    {"name":"BM_b_mean","run_name":"BM_b","run_type":"aggregate","aggregate_name":"mean","iterations":2,"real_time":5,"time_unit":"ms"},
    {"name":"BM_a_BigO","run_name":"BM_a","run_type":"aggregate","big_o":"N"},
    {"name":"BM_a_RMS","run_name":"BM_a","run_type":"aggregate","rms":0.04},
    {"name":"BM_c","run_type":"iteration","error_occurred":true,"error_message":"no disk","real_time":0}]}]],
  })
  local a, b, c = table.unpack(run.benchmarks)
  lu.assertEquals(a.summary, {
    runtime = { value = 3500, unit = "ns" },
    ["task-clock"] = { value = 1000, unit = "ns" },
    hits = { value = 3, unit = "count" },
  })
  lu.assertEquals(
    a.warnings,
    { "values of bad that are not finite numbers are left out; the first is in benchmarks[1]" }
  )
  lu.assertEquals({ #run.benchmarks, b.summary.runtime.value, c.error }, { 3, 5e6, "it failed: no disk" })
end

function T.what_failed_was_skipped_or_cannot_be_read_is_a_failed_case()
  local contents = file({
    report("flaky", 5),
    report("flaky", 0, { error_occurred = true, error_message = "no disk", iterations = 0 }),
    report("gpu", 0, { skipped = true, skip_message = "no GPU", iterations = 0 }),
    report("text", "5"),
    report("unit", 5, { time_unit = "min" }),
    report("idle", 5, { iterations = 0 }),
    report("median", 5, { run_type = "aggregate", aggregate_name = "median" }),
    { real_time = 5 },
    report("fine", 5),
  })
  lu.assertEquals(imported.outcomes(contents), {
    flaky = "it failed: no disk",
    gpu = "it was skipped: no GPU",
    text = "its result cannot be read: benchmarks[4].real_time cannot be '5'",
    unit = "its result cannot be read: benchmarks[5].time_unit cannot be 'min'",
    idle = "its result cannot be read: benchmarks[6].iterations cannot be 0.0",
    median = "it has neither repetitions nor a mean (benchmarks[7])",
    ["benchmarks[8]"] = "its result cannot be read: benchmarks[8].name is missing",
    fine = 5,
  })
end

function T.two_benchmarks_of_one_name_are_kept_apart()
  local first = { family_index = 0, per_family_instance_index = 0 }
  local second = { family_index = 1, per_family_instance_index = 0 }
  local contents = file({ report("a", 10, first), report("a", 90, second), report("a", 12, first) })
  lu.assertEquals(imported.outcomes(contents), { a = 11, ["a#2"] = 90 })
end

function T.a_counter_never_takes_the_place_of_a_field()
  local counters = { runtime = 1, round = 2, reference = 3 }
  local entry = imported.run(file({ report("a", 9, counters) })).benchmarks[1]
  local row = entry.results[1]
  lu.assertEquals({ row.runtime, row["own-runtime"], row["own-round"], row["own-reference"] }, { 9, 1, 2, 3 })
end

function T.times_are_compared_unless_the_file_shows_another_cpu()
  local caches =
    { { type = "Data", level = 1, size = 32768 }, { type = "Unified", level = 2, size = 524288 } }
  local machine = { host_name = "ci-1", num_cpus = 4, mhz_per_cpu = 2445, caches = caches }
  local base = five_repetitions(100, machine)
  lu.assertEquals(imported.run(base).meta.cpu, "4 CPUs, L1d 32 KiB, L2 512 KiB")
  for _, case in ipairs({
    { change = { host_name = "ci-2" }, verdict = "slower", words = "different hosts (ci-1, and ci-2)" },
    { change = { host_name = "ci-2", mhz_per_cpu = 3240 }, verdict = "slower", words = "at 3240 MHz" },
    { change = { mhz_per_cpu = 800 }, verdict = "slower", words = "at 800 MHz" },
    {
      change = { host_name = "ci-2", mhz_per_cpu = 4000 },
      verdict = "unsure",
      words = "differ in CPU clock",
    },
    { change = { num_cpus = 8 }, verdict = "unsure", words = "differ in CPU (4 CPUs" },
    { change = { caches = { caches[1] } }, verdict = "unsure", words = "differ in CPU (4 CPUs" },
  }) do
    local head = five_repetitions(300, tables.merge(machine, case.change))
    local comparison, warnings = imported.judged(base, head, "runtime")
    lu.assertEquals(comparison.verdict, case.verdict, case.words)
    lu.assertStrContains(warnings, case.words)
  end
end

return T
