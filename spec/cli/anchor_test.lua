-- Tests `run --anchor` and the anchors of a backfill, on real git repositories.
local lu = require "luaunit"
local perf = require "luaperf"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

local QUICK = " --processes 5 --samples 1 --warmup 0 --time 1ms -e page-faults "

-- The case reports its library's number as a time. Such a time has no noise, so its ratio is known.
local CASE = [[{ name = %q, run = os.clock, units = { wait = "ns" },
  metrics = function() return { wait = require "lib" * (1 + math.random() / 1e6) } end }]]

local function spec_of(...)
  local cases = {}
  for i, name in ipairs({ ... }) do
    cases[i] = CASE:format(name)
  end
  return "return { " .. table.concat(cases, ", ") .. " }"
end

local function succeed(arguments)
  local result = project.luaperf(arguments .. QUICK)
  lu.assertEquals(result.status, 0, result.stderr)
  return result
end

-- Returns the stored series of a case's metric `wait`.
local function series_of(name)
  for _, series in ipairs(perf.report(nil, { store = support.path("store") }).series) do
    if series.benchmark_name == name and series.metric == "wait" then
      return series
    end
  end
end

local function assert_levels(series, levels)
  lu.assertEquals(#series.commits.value, #levels)
  for i, level in ipairs(levels) do
    lu.assertAlmostEquals(series.commits.value[i] / series.commits.value[1], level / levels[1], 1e-4)
    lu.assertEquals(series.commits.basis[i], "anchor")
  end
end

function T.a_run_stores_its_ratio_to_the_anchor_and_no_entry_of_the_anchor()
  -- A call that sleeps is charged for all its time, so other work cannot leave the ratio without an interval.
  local nap = "function() require('probe').nap(5e6) end"
  local anchor = project.create((spec_of("a"):gsub("os%.clock", nap)))
  project.commit("return 3")
  local run = support.decoded(succeed("run --anchor HEAD~1 --format json")).run
  local stored = run.benchmarks[1].anchors[1]
  lu.assertEquals({ #run.benchmarks, stored.commit }, { 1, anchor })
  lu.assertAlmostEquals(stored.ratios.wait.ratio, 3, 1e-4)
  lu.assertTrue(stored.ratios.runtime.low < stored.ratios.runtime.high)
  lu.assertStrMatches(
    succeed("run --anchor HEAD~1").stdout,
    ".*anchor: a .* against " .. anchor:sub(1, 10) .. ".*"
  )
  support.assert_refused(project.luaperf("run --anchor nowhere"), "nowhere")
end

function T.a_time_that_is_too_uncertain_for_a_ratio_is_named_although_another_metric_has_one()
  -- Every fifth process of the anchor is far slower than the others.
  local erratic = [[(function()
    local pause_ns = 0
    if require "lib" ~= 3 then
      local file <close> = assert(io.open(%q, "a"))
      file:write("x")
      pause_ns = file:seek("end") %% 5 == 0 and 20e6 or 0
    end
    return function() require("probe").spin(pause_ns) end
  end)()]]
  local run_source = erratic:format(support.path("starts"))
  project.create((spec_of("a"):gsub("os%.clock", { ["os.clock"] = run_source })))
  project.commit("return 3")
  local run = support.decoded(succeed("run --anchor HEAD~1 --format json")).run
  local ratios = run.benchmarks[1].anchors[1].ratios
  lu.assertEquals({ ratios.runtime, ratios.wait ~= nil }, { nil, true })
  lu.assertStrContains(table.concat(run.meta.warnings), "for a ratio to the anchor")
end

function T.no_process_of_the_working_tree_runs_the_anchors_code()
  project.create(spec_of("a"))
  support.write("repo/lib.lua", "return 3")
  local result = project.luaperf("run --anchor HEAD --format json --processes 20 --samples 1 --time 1ms")
  local rows = support.decoded(result).entries.a.results
  lu.assertEquals(#rows, 20)
  for _, row in ipairs(rows) do
    lu.assertAlmostEquals(row.wait, 3, 1e-4)
  end
end

function T.LONG_a_backfill_builds_its_anchor_once_and_resumes()
  local first = project.create(spec_of("a"))
  project.commit("return 1")
  project.commit("return 2")
  local build = " --build " .. support.quote("git rev-parse HEAD >>" .. support.path("builds"))
  succeed("backfill --store ../store --from " .. first .. build)
  lu.assertEquals(support.output("sort builds | uniq -d; wc -l <builds"), "3\n")
  project.commit("return 4")
  local resumed = succeed("backfill --store ../store --from " .. first)
  lu.assertEquals(select(2, resumed.stderr:gsub("there already", "")), 3)
  assert_levels(series_of("a"), { 1, 1, 2, 4 })
end

function T.LONG_a_case_that_the_anchor_lacks_takes_a_commit_that_has_it()
  local first = project.create(spec_of("a"))
  support.write("repo/bench/spec.lua", spec_of("a", "b"))
  project.commit("return 2")
  project.commit("return 2")
  project.commit("return 6")
  local result = succeed("backfill --store ../store --from " .. first)
  lu.assertStrMatches(
    result.stderr,
    ".*the anchor of b is %x+, because " .. first:sub(1, 10) .. " cannot serve.*"
  )
  assert_levels(series_of("b"), { 2, 2, 6 })
  lu.assertEquals(series_of("b").changes, {})
end

function T.LONG_a_new_anchor_is_joined_to_the_old_one_by_a_measured_ratio()
  local first = project.create(spec_of("a"))
  project.commit("return 2")
  succeed("backfill --store ../store --from " .. first)
  local second = project.commit("return 4")
  project.commit("return 12")
  succeed("run --store ../store --anchor " .. second)
  local series = series_of("a")
  assert_levels(series, { 1, 2, 12 })
  local words = series.changes[1].words
  lu.assertEquals(series.changes, { { kind = "anchor", at = 2, from = first, to = second, words = words } })
  lu.assertStrContains(words, ("from %s to %s"):format(first:sub(1, 10), second:sub(1, 10)))
end

function T.without_an_anchor_a_backfill_stores_no_ratio()
  project.create(spec_of("a"))
  project.commit("return 2")
  succeed("backfill --store ../store --from HEAD~1 --no-anchor")
  lu.assertEquals(series_of("a").commits.basis, { "reference", "reference" })
end

function T.a_case_that_cannot_run_twice_at_once_is_measured_alone_and_says_so()
  local lock = support.path("lock")
  project.create(([[return { { name = "a", run = os.clock,
    setup = function() assert(os.execute("mkdir %s 2>/dev/null"), "the port is taken") end,
    teardown = function() os.remove(%q) end } }]]):format(lock, lock))
  project.commit("return 2")
  local result = support.decoded(succeed("run --anchor HEAD~1 --format json"))
  lu.assertNil(result.entries.a.anchors)
  lu.assertStrMatches(table.concat(result.run.meta.warnings), ".*no anchor for a.*the port is taken.*")
end

return T
