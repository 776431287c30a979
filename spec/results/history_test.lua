-- Tests what a history is drawn from, and what it marks, on made-up results from a machine that drifts.
local history = require "spec.support.history"
local lu = require "luaunit"
local perf = require "luaperf"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local stores = require "luaperf.results.store"
local summary = require "luaperf.results.summary"
local support = require "spec.support"

local T = {}

-- Returns the run of one commit. Its code takes `level` times as long as the anchor's, and the machine is up to
-- twice as slow as usual. `basis` is the best that the run has: "anchor", "reference" or "raw".
local function drifting_run(number, level, basis, draw, meta)
  local slowness = 1 + draw()
  local run = history.run(number, {}, nil, meta)
  local entry = history.entry("decode", ("%012d"):format(number), 1e5 * level * slowness, draw)
  for _, row in ipairs(basis ~= "raw" and entry.results or {}) do
    row.reference = 2e4 * slowness * (1 + 0.02 * history.normal(draw))
  end
  summary.summarize(entry, { runtime = "ns" })
  if basis == "anchor" then
    local ratio = level * (1 + 0.003 * history.normal(draw))
    local ratios = { runtime = { ratio = ratio, low = ratio * 0.992, high = ratio * 1.008 } }
    entry.anchors = { { commit = history.commit(1), run = entry.results[1].run, ratios = ratios } }
  end
  run.benchmarks[1] = entry
  return run
end

-- Stores a history, and returns the store's path. `describe(number)` returns a commit's level, its basis, and
-- more of its meta.
local function stored(commits, seed, describe)
  local path = support.path("store" .. seed)
  local store <close> = stores.open(path)
  local draw = random.new(seed)
  for number = 1, commits do
    local level, basis, meta = describe(number)
    store:add(drifting_run(number, level, basis, draw, meta))
  end
  return path
end

local function reported(...)
  return perf.report(nil, { store = stored(...) })
end

local function numbers_of(shifts)
  local numbers = {}
  for i, shift in ipairs(shifts) do
    numbers[i] = shift.at + 1
  end
  return numbers
end

function T.anchored_points_show_a_step_of_two_percent_in_a_short_history()
  local data = reported(12, 1, function(number)
    return (number >= 5 and 1.025 or 1) * (number >= 9 and 1.1 or 1), "anchor"
  end)
  lu.assertEquals({ numbers_of(data.shifts), data.shifts[1].basis, data.creeps }, { { 9, 5 }, "anchor", {} })
  support.assert_between(data.shifts[1].ratio, 1.09, 1.11)
end

function T.the_newest_commit_alone_is_a_shift_that_is_unconfirmed()
  local data = reported(6, 2, function(number)
    return number == 6 and 1.05 or 1, "anchor"
  end)
  lu.assertEquals({ numbers_of(data.shifts), data.shifts[1].unconfirmed }, { { 6 }, true })
end

function T.a_slow_creep_is_reported_and_blames_no_single_commit()
  local data = reported(30, 3, function(number)
    return 1.004 ^ number, "anchor"
  end)
  lu.assertEquals({ data.shifts, #data.creeps, data.creeps[1].worse }, { {}, 1, true })
  support.assert_between(data.creeps[1].ratio, 1.09, 1.14)
end

function T.the_reference_reveals_a_step_that_the_drift_hides()
  local function describe(basis)
    return function(number)
      return number >= 13 and 0.8 or 1, basis
    end
  end
  local corrected = reported(24, 4, describe("reference"))
  lu.assertEquals({ numbers_of(corrected.shifts), corrected.shifts[1].basis }, { { 13 }, "reference" })
  support.assert_between(corrected.shifts[1].ratio, 0.77, 0.83)
  lu.assertEquals(reported(24, 5, describe("raw")).shifts, {})
end

function T.flat_histories_stay_unmarked_whatever_their_points_are_drawn_from()
  for seed = 1, 12 do
    local data = reported(16, seed, function(number)
      local bases = { "anchor", "reference", "raw", number > 8 and "anchor" or "reference" }
      return 1, bases[seed % #bases + 1]
    end)
    lu.assertEquals({ data.shifts, data.creeps }, { {}, {} }, "seed " .. seed)
  end
end

function T.ratios_from_two_machines_share_a_line_which_says_where_the_cpu_changed()
  local data = reported(10, 6, function(number)
    return 1, "anchor", { cpu = number > 6 and "New CPU" or "Old CPU" }
  end)
  local change = data.series[1].changes[1]
  lu.assertEquals({ data.shifts, change.kind, change.at }, { {}, "cpu", 6 })
  lu.assertStrContains(change.to, "New CPU")
end

function T.the_table_says_where_the_cpu_changed_and_which_cases_have_stopped()
  local path = support.path("store")
  local store <close> = stores.open(path)
  for number = 1, 4 do
    local names = number <= 2 and { "kept", "dropped" } or { "kept" }
    store:add(
      history.run(number, names, simulation.constant(1e5), { cpu = number > 3 and "New CPU" or "Old CPU" })
    )
  end
  local printed = support.output(support.command .. " report --format markdown --store " .. path)
  lu.assertStrContains(
    printed,
    "the CPU changed at " .. history.commit(4):sub(1, 10) .. ", from Old CPU to New CPU (kept)"
  )
  lu.assertStrMatches(printed, ".*" .. history.commit(2):sub(1, 10) .. "[^\n]*%(dropped%).*")
end

function T.a_history_prints_as_a_table_and_as_markdown()
  local store = stored(8, 7, function(number)
    return number >= 5 and 1.2 or 1, "anchor", { subject = "Change | number " .. number }
  end)
  local commit = history.commit(5)
  local printed = support.luaperf("report --format table --store " .. store).stdout
  lu.assertStrMatches(
    printed,
    ".*" .. commit:sub(1, 10) .. " Change | number 5\n +decode +runtime .*%+20%% +slower.*"
  )
  lu.assertStrContains(printed, "▁▁▁▁████")
  local markdown = support.luaperf("report --format markdown --store " .. store).stdout
  lu.assertStrContains(markdown, "| " .. commit:sub(1, 10) .. " | Change \\| number 5 |")
end

return T
