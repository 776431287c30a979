-- The fit of a class of growth, on made-up times.
local complexity = require "luaperf.results.complexity"
local diff = require "luaperf.results.diff"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local report = require "luaperf.report.complexity"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local T = {}

local SIZES = { 16, 128, 1024, 8192, 65536 }

local function power(exponent, logarithms)
  return function(n)
    return 50 * n ^ exponent * math.log(n, 2) ^ (logarithms or 0)
  end
end

local CURVES = {
  ["O(1)"] = power(0),
  ["O(log n)"] = power(0, 1),
  ["O(n)"] = power(1),
  ["O(n log n)"] = power(1, 1),
  ["O(n^2)"] = power(2),
  ["O(n^3)"] = power(3),
}

-- Returns an entry for each size. `speeds` says how slow the machine was at each, which the reference shows.
local function entries_of(curve, given)
  given = given or {}
  local entries = {}
  for i, n in ipairs(given.sizes or SIZES) do
    local speed = given.speeds and given.speeds[i] or 1
    local rows = {}
    for process = 1, 6 do
      local noise = 1 + 0.01 * math.sin(process * (given.side == "head" and 2 or 1))
      local runtime = curve(n) * (given.sleeps and 1 or speed) * noise
      rows[process] = {
        run = given.run or "r",
        process = process,
        iterations = 9,
        runtime = runtime,
        reference = 6e3 * speed,
      }
    end
    entries[i] = {
      benchmark_name = "sort/n=" .. n,
      target = "default",
      side = given.side,
      params = { n = n },
      complexity = { benchmark_name = "sort", param = "n" },
      results = rows,
    }
    summary.summarize(entries[i], { runtime = "ns" })
  end
  return entries
end

local function fit(curve, given)
  return complexity.of(entries_of(curve, given))[1]
end

-- Returns head's complexity in a comparison, and the sentence about it.
local function compare(base, head, given)
  local list = complexity.of(
    tables.join(
      entries_of(base, tables.merge(given or {}, { side = "base" })),
      entries_of(head, tables.merge(given or {}, { side = "head" }))
    )
  )
  return list[2], report.lines({ complexity = list })[1]
end

function T.each_class_is_named_with_its_exponent_and_curve()
  for class, curve in pairs(CURVES) do
    local found = fit(curve)
    lu.assertEquals({ found.benchmark_name, found.param, found.fit }, { "sort", "n", class })
    lu.assertAlmostEquals(found.points[3].fitted / curve(1024), 1, 0.02)
  end
  lu.assertAlmostEquals(fit(power(2)).exponent, 2, 1e-9)
  lu.assertEquals(report.describe(fit(power(0))), "O(1), exponent 0.00")
end

function T.LONG_a_machine_that_drifts_never_gives_the_wrong_class()
  local uniform = random.new(11)
  for class, curve in pairs(CURVES) do
    local named = 0
    for trial = 1, 20 do
      local speeds = {}
      for i in ipairs(SIZES) do
        -- The first trials drift one way, which looks most like growth.
        speeds[i] = trial <= 2 and 1.2 ^ i or 1 + uniform()
      end
      local found = fit(curve, { speeds = speeds, sleeps = trial % 2 == 0 })
      lu.assertTrue(found.fit == class or found.fit == "unsure", found.fit .. " for " .. class)
      lu.assertTrue(tables.set(found.candidates)[class], class)
      named = named + (found.fit == class and 1 or 0)
    end
    lu.assertTrue(named >= 15, class)
  end
end

function T.a_fixed_cost_does_not_hide_the_class()
  local found = fit(function(n)
    return 20000 + power(2)(n)
  end)
  lu.assertEquals(found.fit, "O(n^2)")
end

function T.it_is_unsure_where_the_data_cannot_tell()
  for reason, found in pairs({
    ["it takes 3 sizes, and has 2"] = fit(power(1), { sizes = { 10, 10000 } }),
    ["it takes 3 sizes, and has 1"] = fit(power(1), { sizes = { 1 } }),
    ["the sizes are too close"] = fit(power(1), { sizes = { 100, 200, 300 } }),
    ["several classes"] = fit(power(1), { sizes = { 1e5, 3e5, 1e6 } }),
    ["no class fits"] = fit(power(1.5)),
  }) do
    lu.assertEquals(found.fit, "unsure")
    lu.assertNil(found.points[1].fitted)
    lu.assertStrContains(report.describe(found), reason)
  end
end

function T.a_size_that_failed_has_no_point()
  local entries = entries_of(power(1))
  entries[2] = tables.merge(entries[2], { results = {}, error = "boom" })
  entries[2].summary = nil
  lu.assertEquals(#complexity.of(entries)[1].points, 4)
end

function T.a_comparison_says_when_the_class_changed()
  local worse, words = compare(power(1), power(2))
  lu.assertEquals({ worse.verdict, worse.no_worse }, { "slower", false })
  lu.assertEquals(
    words,
    "sort over n: the growth got worse, from O(n), exponent 1.00, to O(n^2), exponent 2.00"
  )
  lu.assertEquals(compare(power(2), power(1)).verdict, "faster")
  lu.assertEquals(compare(power(1), power(1.5)).verdict, "slower")
  lu.assertEquals(compare(power(1), power(2), { sizes = { 100, 200, 300 } }).verdict, "unsure")
end

function T.a_constant_factor_is_the_same_growth_even_where_the_class_is_unsure()
  local function thrice(n)
    return 3 * power(1)(n)
  end
  local found = compare(power(1), thrice, { sizes = { 1e5, 3e5, 1e6 } })
  lu.assertEquals({ found.fit, found.verdict, found.no_worse }, { "unsure", "same", true })
end

function T.a_gate_on_stored_runs_passes_only_if_the_growth_is_surely_no_worse()
  local function gate(head, sizes)
    local function run_of(curve, id)
      return { format = 1, meta = {}, benchmarks = entries_of(curve, { sizes = sizes, run = id }) }
    end
    local options = { fail_over = { complexity = 0 } }
    return diff.runs(run_of(power(1), "a"), run_of(head, "b"), { "a", "b" }, options).gate
  end
  lu.assertTrue(gate(power(1)).passed)
  lu.assertEquals(gate(power(2)).regressions, { "sort" })
  local unsure = gate(power(1), { 10, 100 })
  lu.assertEquals({ unsure.passed, unsure.unjudged }, { false, { "sort" } })
end

return T
