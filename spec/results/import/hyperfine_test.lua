local cjson = require "cjson"
local imported = require "spec.support.imported"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local function result(command, seconds, parameters, exit_codes)
  return {
    command = command,
    times = { seconds, seconds, seconds },
    parameters = parameters,
    exit_codes = exit_codes,
  }
end

local function file(...)
  return cjson.encode({ results = { ... } })
end

function T.its_own_file_gives_its_own_mean()
  support.needs_program("hyperfine")
  support.output("hyperfine -N --runs 5 -L s 0.001,0.002 'sleep {s}' --export-json h.json")
  local theirs = cjson.decode(support.read("h.json")).results[2]
  local ours = imported.merged({ support.read("h.json") }).benchmarks[2]
  lu.assertEquals({ ours.benchmark_name, ours.params, #ours.results }, { "sleep 0.002", { s = "0.002" }, 5 })
  lu.assertAlmostEquals(ours.summary.runtime.value, theirs.mean * 1e9, 1)
  lu.assertAlmostEquals(ours.summary["task-clock"].value, (theirs.user + theirs.system) * 1e9, 1)
  lu.assertNotNil(ours.summary.runtime.high)
end

function T.its_own_file_shows_a_failed_command_even_among_its_other_output()
  support.needs_program("hyperfine")
  local printed = support.output("hyperfine -N -i --runs 2 false --export-json h.json 2>&1; cat h.json")
  lu.assertEquals(imported.outcomes(printed), { ["false"] = "the command failed in every run" })
end

function T.results_of_one_command_are_kept_apart()
  local contents = file(result("c", 0.01), result("c", 0.09), result("c#2", 0.05), result("c", 0.07))
  lu.assertEquals(imported.outcomes(contents), { c = 1e7, ["c#3"] = 9e7, ["c#2"] = 5e7, ["c#4"] = 7e7 })
  lu.assertStrContains(imported.run(contents).benchmarks[2].warnings[1], "only their order tells them apart")
end

function T.a_name_has_the_parameters_that_its_command_does_not_show_whatever_else_is_there()
  for name, one in pairs({
    ["make -j4"] = result("make -j4", 1, { n = "4" }),
    ["make -j48/n=4"] = result("make -j48", 1, { n = "4" }),
    ["sort/n=10"] = result("sort", 1, { n = "10" }),
    ["gcc -O2/cache=g"] = result("gcc -O2", 1, { level = "2", cache = "g" }),
  }) do
    lu.assertEquals(imported.outcomes(file(one)), { [name] = 1e9 })
    lu.assertEquals(imported.outcomes(file(result(one.command, 2, { other = "z" }), one))[name], 1e9)
  end
end

function T.cases_that_differ_in_a_parameter_are_not_compared()
  local small = file(result("sort", 0.01, { n = "10" }))
  local large = file(result("sort", 1, { n = "1000" }))
  lu.assertNil((imported.judged(small, large, "runtime")))
  lu.assertEquals(imported.gate_status(small, large), 1)

  -- The command happens to show both values, so the names cannot tell these apart.
  small = file(result("seq 10 1000", 0.01, { n = "10" }))
  large = file(result("seq 10 1000", 1, { n = "1000" }))
  local comparison, warnings = imported.judged(small, large, "runtime")
  lu.assertEquals({ comparison.verdict, comparison.low }, { "unsure", nil })
  lu.assertStrContains(warnings, "different parameters, n ('10', and '1000'), so it gets no verdict")
end

function T.a_command_that_failed_in_any_run_is_a_failed_case()
  local flaky = result("c", 1, { t = "x" }, { 0, 1, 0 })
  local broken = result("c", 1, { t = "y" }, { 1, cjson.null, 137 })
  lu.assertEquals(imported.outcomes(file(flaky, broken)), {
    ["c/t=x"] = "the command failed in 1 of 3 runs",
    ["c/t=y"] = "the command failed in every run",
  })
  lu.assertEquals(imported.gate_status(file(result("c", 1, { t = "x" })), file(flaky)), 1)
end

function T.a_result_that_cannot_be_read_is_named_by_its_place_and_spoils_no_other()
  local contents = [[{"results":[{"times":[1]},{"command":"a","times":[1,"x"]},{"command":"b","times":[]},
    {"command":"c"},{"command":"d","mean":2},{"command":"e","mean":2,"parameters":{"n":[]}},
    {"command":"f","times":[1],"exit_codes":["0"]}]}]]
  lu.assertEquals(imported.outcomes(contents), {
    ["results[1]"] = "its result cannot be read: results[1].command is missing",
    a = "its result cannot be read: results[2].times[2] cannot be 'x'",
    b = "its result cannot be read: results[3].times[1] is missing",
    c = "its result cannot be read: results[4].mean is missing",
    d = 2e9,
    e = "its result cannot be read: results[6].parameters must be an object of strings",
    f = "its result cannot be read: results[7].exit_codes[1] cannot be '0'",
  })
end

-- Returns a file in which each command, named by its place, has six runs that all show one peak of memory.
local function with_peaks(...)
  local results = {}
  for i, peak in ipairs({ ... }) do
    local peaks = { peak, peak, peak, peak, peak, peak }
    results[i] = { command = "c" .. i, times = { 1, 1, 1, 1, 1, 1.01 }, memory_usage_byte = peaks }
  end
  return cjson.encode({ results = results })
end

local function peaks_of(contents)
  local peaks = {}
  for i, entry in ipairs(imported.run(contents).benchmarks) do
    local estimate = entry.summary["peak-memory"]
    peaks[i] = estimate and estimate.value or entry.missing["peak-memory"]:match("^[^,]*")
  end
  return peaks
end

function T.a_peak_of_memory_is_kept_only_where_it_is_the_commands_own()
  local inherited = "hyperfine gives the peak of all its commands so far"
  lu.assertEquals(peaks_of(with_peaks(3e6, 3e6, 102e6, 102e6)), { 3e6, inherited, 102e6, inherited })
  -- A figure can fall only where the results of two uses of hyperfine were joined.
  lu.assertEquals(peaks_of(with_peaks(102e6, 3e6, 3e6)), { 102e6, 3e6, inherited })
  lu.assertEquals(peaks_of(with_peaks(0)), { "hyperfine gave 0" })
end

function T.a_command_that_failed_still_passes_its_peak_on()
  local entry = imported.run([[{"results":[
    {"command":"a","times":[1,1],"exit_codes":[0,1],"memory_usage_byte":[5,9]},
    {"command":"b","times":[1,1],"exit_codes":[0,0],"memory_usage_byte":[9,10]}]}]]).benchmarks[2]
  lu.assertNil(entry.summary["peak-memory"])
end

local function memory_gate(base, head)
  support.write("base", base)
  support.write("head", head)
  return support.luaperf("diff base head --fail-over peak-memory=5%")
end

function T.a_gate_does_not_pass_over_a_peak_that_an_earlier_command_hides()
  local hidden = memory_gate(with_peaks(102e6, 102e6), with_peaks(102e6, 102e6))
  lu.assertEquals(hidden.status, 1)
  lu.assertStrContains(hidden.stderr, "run hyperfine once for each command")
  lu.assertEquals(memory_gate(with_peaks(3e6), with_peaks(60e6)).status, 3)
  lu.assertEquals(memory_gate(with_peaks(102e6), with_peaks(102e6)).status, 0)
end

function T.a_peak_is_not_exact_just_because_it_is_the_largest_so_far()
  local comparison = imported.judged(with_peaks(2846720), with_peaks(3198976), "peak-memory")
  lu.assertEquals({ comparison.verdict, comparison.exact }, { "unsure" })
end

return T
