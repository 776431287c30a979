-- Tests spec files, by listing them and by measuring them in real processes.
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local support = require "spec.support"

local T = {}

local ENOENT = 2
local QUICK = { time = 0.01, warmup = 0.001 }

-- Returns the result of `luaperf run --list` on a spec with this source.
local function list(source, arguments)
  support.write("spec.lua", source)
  return support.luaperf("run --list spec.lua " .. (arguments or ""))
end

function T.every_field_is_used_and_only_run_is_counted()
  support.needs("page-faults")
  local result = support.run_spec([[
    local probe = require "probe"
    local function log(word) local f = io.open("log", "a"); f:write(word, " "); f:close() end
    local function noise() probe.touch(30); return { ("x"):rep(999) } end
    return { {
      name = "all", params = { pages = { 20 } }, processes = 5, samples = 2,
      setup = function(params) log("setup"); noise(); return { pages = params.pages } end,
      prepare = function(state) noise(); return state.pages end,
      run = function(pages) probe.touch(pages); return pages end,
      check = function(result, state) noise(); return result == state.pages end,
      metrics = function(result) return { code_size = result * 2, share = 0.1 } end,
      units = { code_size = "bytes" },
      teardown = function(state) log("teardown" .. state.pages) end,
    } }]])
  local entry = result.entries["all/pages=20"]
  lu.assertEquals({ result.status, entry.params, #entry.results }, { 0, { pages = 20 }, 10 })
  support.assert_between(entry.summary["page-faults"].value, 20, probe.sanitized and 30 or 20.5)
  lu.assertEquals({ entry.summary["lua.bytes"].value, entry.summary["lua.instructions"].value }, { 0, 4 })
  lu.assertEquals(entry.summary.code_size, { value = 40, low = 40, high = 40, unit = "bytes", exact = true })
  lu.assertEquals(entry.summary.share.value, 0.1)
  -- Each process becomes one "+", and there must be at least six.
  local processes = support.read("log"):gsub("setup teardown20 ", "+")
  lu.assertStrMatches(processes, "%+%+%+%+%+%++")
  lu.assertEquals(
    { result.run.format, result.run.meta.lua },
    { require("luaperf.core").FORMAT_VERSION, _VERSION }
  )
  lu.assertNotNil(result.run.meta.gc)
end

function T.vm_counts_of_a_run_match_an_independent_hook_and_allocator()
  local body = "function() local t = { 1, 2, 3 }; for i = 1, 50 do t[1] = { i } end end"
  local fn = load("return " .. body)()
  local count = 0
  local thread = coroutine.create(fn)
  debug.sethook(thread, function()
    count = count + 1
  end, "", 1)
  coroutine.resume(thread)
  collectgarbage()
  fn()
  local blocks, bytes = probe.allocations(fn)
  local summary = support.run_spec("return { { name = 'b', run = " .. body .. " } }").entries.b.summary
  lu.assertEquals({ summary["lua.instructions"].value, summary["lua.instructions"].exact }, { count, true })
  lu.assertAlmostEquals(summary["lua.allocations"].value, blocks, 0.1)
  lu.assertAlmostEquals(summary["lua.bytes"].value, bytes, 5)
end

function T.rivals_never_share_a_process_and_are_set_against_the_baseline()
  local result = support.run_spec(
    [[
    local owner
    local function target(name, turns)
      return function() owner = owner or name; assert(owner == name); for _ = 1, turns do end end
    end
    return { { name = "r", baseline = "z", targets = { a = { run = target("a", 3000) }, z = target("z", 1000) } } }]]
  )
  lu.assertEquals({ result.status, result.run.benchmarks[1].target }, { 0, "z" })
  local by_metric = {}
  for _, comparison in ipairs(result.run.comparisons) do
    lu.assertEquals({ comparison.benchmark_name, comparison.target, comparison.baseline }, { "r", "a", "z" })
    by_metric[comparison.metric] = comparison
  end
  lu.assertTrue(by_metric.runtime.low <= by_metric.runtime.ratio)
  lu.assertEquals(by_metric["lua.instructions"].verdict, "slower")
  support.assert_between(by_metric["lua.instructions"].ratio, 2.9, 3)
end

function T.a_count_that_differs_between_processes_is_not_called_exact()
  local result = support.run_spec([[
    local turns = require("luaperf.core").pid() % 1000
    return { { name = "b", run = function() for _ = 1, turns do end end } }]])
  local estimate = result.entries.b.summary["lua.instructions"]
  lu.assertTrue(estimate.high > estimate.low)
  lu.assertEvalToFalse(estimate.exact)
end

function T.a_prepare_that_allocates_like_run_earns_a_warning()
  local result = support.run_spec(
    [[
    local function make() local t = {}; for i = 1, 99 do t[i] = {} end end
    return { { name = "loud", prepare = make, run = make }, { name = "quiet", prepare = os.clock, run = make } }]]
  )
  lu.assertStrContains(table.concat(result.entries.loud.warnings), "prepare allocates")
  lu.assertNotStrContains(table.concat(result.entries.quiet.warnings), "prepare allocates")
end

function T.code_with_threads_keeps_all_its_cpus()
  local result = support.run_spec(
    [[
    local probe = require "probe"
    local function cpus() return { cpus = probe.allowed_cpus() } end
    return { { name = "threads", run = function() probe.touch_in_thread(200) end, metrics = cpus },
             { name = "plain", run = function() probe.touch(200) end, metrics = cpus } }]],
    support.QUICK .. "--samples 1"
  )
  lu.assertEquals(result.entries.threads.summary.cpus.value, probe.allowed_cpus())
  lu.assertEquals(result.entries.plain.summary.cpus.value, 1)
end

function T.a_flag_overrides_the_benchmark()
  local source = "return { { name = 'b', run = os.clock, processes = 3, samples = 1, events = 'lua.bytes' } }"
  local entry = support.run_spec(source, support.QUICK .. "--processes 2 -e lua.allocations").entries.b
  lu.assertEquals(
    { #entry.results, entry.summary["lua.bytes"], entry.summary["lua.allocations"].value },
    { 2, nil, 0 }
  )
end

function T.a_grid_names_its_cases_and_filters_choose_among_them()
  local source = [[return { { name = "s", params = { n = { 100, 1e4 }, by = { "a-b", true } }, run = print },
    { name = "t", targets = { x = print, y = print } } }]]
  lu.assertEquals(
    list(source).stdout,
    "s/by=a-b/n=100\ns/by=a-b/n=10000\ns/by=true/n=100\ns/by=true/n=10000\nt  (x, y)\n"
  )
  lu.assertEquals(
    list(source, "--filter a-b/n=10000 --filter 'true.*100$'").stdout,
    "s/by=a-b/n=10000\ns/by=true/n=100\n"
  )
  lu.assertEquals(list(source, "--target y").stdout, "t  (y)\n")
  support.assert_refused(list(source, "--filter '[nothing'"), "the filter '[nothing' matches no benchmark")
  support.assert_refused(list(source, "--target z"), "no benchmark has the target 'z'")
end

function T.a_faulty_spec_is_refused_with_its_place_and_cause()
  local words_by_source = {
    [""] = "spec.lua:1: the spec returns nothing",
    ["return {}"] = "returns no benchmarks",
    ["return 5"] = "must return a list of benchmarks, not 5",
    ["return { name = 'a', run = print }"] = "even a single one",
    ["return { 5 }"] = "benchmark number 1 must be a table",
    ["\nreturn {{"] = "spec.lua:2:",
    ["\n\nrequire 'absent'"] = "spec.lua:3: module 'absent' not found",
    ["os.exit(0)"] = "spec.lua:1: called os.exit(0)",
    ["return { { run = print } }"] = "'name' must be",
    ["return { default = {}, { name = 'a', run = print } }"] = "with no other key than 'defaults'",
    ["return { defaults = { tiem = 1 }, { name = 'a', run = print } }"] = "'defaults': unknown key 'tiem'",
    ["return { { name = 'a', run = print, fail_over = '2%' } }"] = "such as 0.02 for 2%",
    ["return { { name = 'a', run = print, better = { x = 'more' } } }"] = "better.x must be one of higher, lower",
    ["return { { name = 'a' } }"] = "needs one of 'run', 'targets'",
    ["return {\n{ name = 'a', run = print, stup = print } }"] = "spec.lua:2: benchmark 'a': unknown key 'stup'",
    ["return { { name = 'a', run = print, tiem = 1 } }"] = "(did you mean 'time'?)",
    ["return { { name = 'a', run = print, time = '2s' } }"] = "'time' must be a number of seconds",
    ["return { { name = 'a', targets = { x = 1 } } }"] = "target 'x' must be a function",
    ["return { { name = 'a', targets = { x = print }, baseline = 'y' } }"] = "baseline 'y' is not one of its targets",
    ["return { { name = 'a', run = print, params = { n = 5 } } }"] = "params.n must be a list",
    ["return { { name = 'a', run = print, params = { n = { {} } } } }"] = "build anything else in setup",
    ["return { { name = 'a', run = print }, { name = 'a', run = print } }"] = "duplicate benchmark name 'a'",
    ["return { { name = 'a', run = print, params = { n = { 1, 1 } } } }"] = "duplicate name 'a/n=1'",
    ["T = { ('x'):rep(999):byte(1, -1) } return { { name = 'a', run = print, params = { a = T, b = T } } }"] = "10000 cases",
  }
  for source, words in pairs(words_by_source) do
    support.assert_refused(list(source), words)
  end
  support.write("spec.lua", "return { { name = 'a', run = print, events = 'cycels' } }")
  support.assert_refused(support.luaperf("run spec.lua"), "spec.lua:1: benchmark 'a': unknown event 'cycels'")
end

function T.a_spec_finds_modules_beside_itself_and_in_the_current_directory()
  for _, directory in ipairs({ "bench", "é; b?" }) do
    support.write(directory .. "/beside.lua", "return { 1, 2 }")
    support.write(directory .. "/late.lua", "return { answer = 42 }")
    support.write("here.lua", "return true")
    support.write(
      directory .. "/spec.lua",
      "\xef\xbb\xbflocal b, h = require 'beside', require 'here'\r\nreturn { { name = 'a', run = function()\r\n"
        .. "assert(b[2] == 2 and h and require('late').answer == 42) end } }\r\n"
    )
    -- The directory "bench" is the default, so it needs no argument.
    local given = directory == "bench" and "" or support.quote(directory)
    local result = support.decoded(support.luaperf("run --format json" .. support.QUICK .. given))
    lu.assertEquals({ result.status, #result.run.benchmarks }, { 0, 1 }, result.stderr)
  end
end

function T.missing_specs_are_refused()
  support.assert_refused(support.luaperf("run"), "bench: No such file", "name a spec file")
  support.assert_refused(support.luaperf("run nope.lua"), "nope.lua: No such file")
  support.assert_refused(support.luaperf("run ."), "no spec file")
end

function T.perf_run_returns_the_run_and_feeds_an_emitter()
  local path = support.write("spec.lua", "return { { name = 'a', run = function() return {} end } }")
  local scores = {}
  local emitter = {}
  function emitter:emit(name, value, metric, unit)
    lu.assertIs(self, emitter)
    scores[name .. " " .. metric] = { value, unit }
  end
  local run = assert(perf.run(path, { time = 0.01, warmup = 0.001, emitter = emitter }))
  lu.assertEquals(scores["a RunTime"], { run.benchmarks[1].summary.runtime.value / 1000, "us" })
  lu.assertEquals(scores["a LuaAllocations"], { 1, "" })
  lu.assertStrContains(tostring(run), "allocs")
  lu.assertErrorMsgContains("unknown key 'tiem' (did you mean 'time'?)", perf.run, path, { tiem = 1 })
  local _, _, errno = perf.run(path, { output = support.path("none/out.json") })
  lu.assertEquals(errno, ENOENT)
end

function T.perf_bench_measures_in_this_process_with_one_setup()
  local calls = { setup = 0, teardown = 0 }
  local function tally(step)
    return function()
      calls[step] = calls[step] + 1
    end
  end
  local run =
    perf.bench({ setup = tally("setup"), run = function() end, teardown = tally("teardown") }, QUICK)
  lu.assertEquals(calls, { setup = 1, teardown = 1 })
  lu.assertEquals(run.benchmarks[1].summary["lua.instructions"], { value = 1, unit = "count" })
  lu.assertNil(run.benchmarks[1].summary.runtime.low)
  local failed = perf.bench({ run = error, teardown = tally("teardown") }, QUICK)
  lu.assertNotNil(failed.benchmarks[1].error)
  lu.assertEquals(calls.teardown, 2)
  lu.assertStrContains(tostring(perf.bench(os.clock, QUICK)), "~ is not exact")
end

-- In generational mode, a minor collection is due when the heap has grown to 1.2 times its size. A collector
-- that has fallen out of that mode waits until the heap has doubled.
function T.a_growing_setup_does_not_put_the_first_collection_off()
  local result = support.run_spec(
    [[local first, peak
    return { { name = "heap", params = { tables = { 500, 1000, 2000, 4000, 8000, 16000 } },
      setup = function(params)
        collectgarbage("generational")
        local kept = {}
        for i = 1, params.tables do kept[i] = {} end
        return kept
      end,
      run = function()
        if not first then
          first, peak = collectgarbage("count"), 0
          for _ = 1, 50000 do local _ = {}; peak = math.max(peak, collectgarbage("count")) end
        end
      end,
      check = function() return peak < 1.5 * first, peak / first end } }]],
    " --processes 2 --samples 1 --warmup 0 --time 1ms -e page-faults"
  )
  lu.assertEquals(result.status, 0, result.stderr)
end

return T
