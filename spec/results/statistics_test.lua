-- Estimates, their intervals, and the verdicts that follow from them.
local lu = require "luaunit"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local support = require "spec.support"
local verdict = require "luaperf.results.verdict"

local T = {}

-- Returns a summarised entry with a process for each value of the metric x.
local function entry_of(values, iterations)
  local entry = { results = {} }
  for i, value in ipairs(values) do
    entry.results[i] = { run = "r", process = i, iterations = iterations and iterations[i] or 1, x = value }
  end
  summary.summarize(entry, { x = "count" })
  return entry
end

function T.critical_values_match_the_published_table()
  for df, expected in pairs({
    [1] = 63.657,
    [2] = 9.925,
    [4] = 4.604,
    [7] = 3.499,
    [30] = 2.750,
    [120] = 2.617,
  }) do
    lu.assertAlmostEquals(statistics.t_critical(df), expected, 0.001)
  end
  lu.assertAlmostEquals(statistics.t_critical(10, 0.05), 2.228, 0.001)
end

function T.the_estimate_is_total_cost_over_total_calls()
  lu.assertEquals(entry_of({ 10, 1000 }, { 99, 1 }).summary.x.value, 19.9)
end

function T.a_count_is_exact_only_when_five_processes_agree()
  lu.assertEquals(
    entry_of({ 4, 4, 4, 4, 4 }).summary.x,
    { value = 4, low = 4, high = 4, unit = "count", exact = true }
  )
  lu.assertEquals(entry_of({ 4, 4, 4, 4 }).summary.x, { value = 4, unit = "count" })
  local varied = entry_of({ 4, 4, 4, 4, 5 }).summary.x
  lu.assertTrue(varied.low < 4 and varied.high > 4.2 and not varied.exact)
end

function T.many_rows_of_one_process_give_no_interval()
  local entry = entry_of({ 1, 2, 3, 4, 5, 6 })
  for _, row in ipairs(entry.results) do
    row.process = 1
  end
  summary.summarize(entry, { x = "count" })
  lu.assertEquals(entry.summary.x, { value = 3.5, unit = "count" })
end

function T.intervals_of_a_mean_cover_the_truth_99_times_in_100()
  local uniform = random.new(6)
  for _, size in ipairs({ 3, 8, 40 }) do
    local misses = 0
    for _ = 1, 1000 do
      local values = {}
      for i = 1, size do
        values[i] = 100 + 5 * simulation.normal(uniform)
      end
      local estimate = entry_of(values).summary.x
      if estimate.low > 100 or estimate.high < 100 then
        misses = misses + 1
      end
    end
    support.assert_between(misses, 1, 20, size)
  end
end

function T.intervals_of_a_ratio_cover_the_truth_under_drift_and_outliers()
  local uniform = random.new(7)
  local function time_with_outliers()
    local time = 100 + 3 * simulation.normal(uniform)
    return uniform() < 0.02 and time + 60 or time
  end
  for _, ratio in ipairs({ 1, 1.01, 12 }) do
    local misses = 0
    for _ = 1, 1000 do
      local base = {}
      local head = {}
      for i = 1, 30 do
        local speed = uniform() < 0.3 and 2 or 1
        base[i] = speed * time_with_outliers()
        head[i] = speed * time_with_outliers() * ratio
      end
      local judged = verdict.paired(base, head)
      if judged.low > ratio or judged.high < ratio then
        misses = misses + 1
      end
    end
    support.assert_between(misses, 1, 20, ratio)
  end
end

function T.verdicts_follow_the_interval()
  lu.assertEquals({
    verdict.name(1.001, 2),
    verdict.name(0.5, 0.999),
    verdict.name(0.99, 1.01),
    verdict.name(0.98, 1.01),
    verdict.name(),
  }, { "slower", "faster", "same", "unsure", "unsure" })
end

function T.zeros_ties_and_too_few_pairs_are_judged_honestly()
  local zeros = { 0, 0, 0, 0, 0 }
  local ones = { 1, 1, 1, 1, 1 }
  lu.assertEquals(verdict.paired(zeros, zeros), { ratio = 1, low = 1, high = 1, verdict = "same" })
  lu.assertEquals(
    { verdict.paired(zeros, ones).ratio, verdict.paired(zeros, ones).verdict },
    { math.huge, "slower" }
  )
  lu.assertEquals(verdict.paired(ones, zeros).verdict, "faster")
  lu.assertEquals(verdict.paired(zeros, { 9, 10, 11, 10, 9 }).verdict, "slower")
  lu.assertEquals(verdict.paired(zeros, { 0, 0, 1, 0, 0 }).verdict, "unsure")
  lu.assertEquals(verdict.paired({ 1 }, { 50 }), { ratio = 50, verdict = "unsure" })
  lu.assertEquals(verdict.paired({ 1, 1, 1 }, { 2, 2, 2 }).verdict, "unsure")
  lu.assertEquals(verdict.paired({ -1, -1, -1, -1, -1 }, { -2, -2, -2, -2, -2 }).verdict, "unsure")
end

return T
