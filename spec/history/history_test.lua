-- Tests what a history is drawn from, and what it marks, on made-up results from a machine that drifts.
local histories = require "luaperf.history"
local history = require "spec.support.history"
local lu = require "luaunit"
local perf = require "luaperf"
local random = require "luaperf.util.random"
local simulation = require "spec.support.simulation"
local stores = require "luaperf.history.store"
local summary = require "luaperf.results.summary"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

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

function T.a_step_is_not_taken_for_the_machines_speed_in_a_case_that_does_not_follow_it()
  for seed = 1, 30 do
    local draw = random.new(seed)
    local step = 1.5 + 20 * draw() ^ 2
    local path = support.path("store" .. seed)
    local store <close> = stores.open(path)
    for number = 1, 8 do
      local run = history.run(number, {})
      local entry = history.entry("wait", ("%012d"):format(number), number > 4 and 1e5 * step or 1e5, draw)
      -- The machine has two speeds, as when the other thread of its core is idle or busy.
      local slowness = number % 2 == seed % 2 and 1.9 or 1
      for _, row in ipairs(entry.results) do
        row.reference = 2e4 * slowness * (1 + 0.02 * history.normal(draw))
      end
      run.benchmarks[1] = entry
      store:add(run)
    end
    local of_time = tables.filter(perf.report(nil, { store = path }).shifts, function(shift)
      return shift.metric == "runtime"
    end)
    lu.assertEquals(numbers_of(of_time), { 5 }, "seed " .. seed)
    support.assert_between(of_time[1].ratio / step, 0.95, 1.05)
  end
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

function T.a_small_step_shows_among_anchored_points_that_follow_rougher_ones()
  local data = reported(30, 8, function(number)
    return number >= 25 and 1.025 or 1, number > 20 and "anchor" or "reference"
  end)
  lu.assertEquals({ numbers_of(data.shifts), data.shifts[1].basis, data.creeps }, { { 25 }, "anchor", {} })
end

function T.a_disturbed_point_beside_one_without_an_anchor_is_no_shift()
  local data = reported(16, 9, function(number)
    return number == 8 and 1.3 or 1, number == 9 and "reference" or "anchor"
  end)
  lu.assertEquals({ data.shifts, data.creeps }, { {}, {} })
end

-- Returns the history of 12 commits. `describe(number)` returns a table with a commit's `code`, which is what
-- that costs and its digest; its `workload` and that one's `cost`; and its `basis`. The anchor runs the commit's
-- workload, or its own specs if that has no digest.
local function with_workloads(describe)
  local path = support.path("store")
  support.output("rm -rf store")
  local store <close> = stores.open(path)
  local draw = random.new(1)
  for number = 1, 12 do
    local commit = describe(number)
    local run = drifting_run(number, commit.code * commit.cost, commit.basis, draw)
    local entry = run.benchmarks[1]
    entry.digests = commit.workload and { workload = commit.workload, code = tostring(commit.code) }
    local anchor = entry.anchors and entry.anchors[1]
    if anchor and commit.workload then
      anchor.workload = commit.workload
      for field, value in pairs(anchor.ratios.runtime) do
        anchor.ratios.runtime[field] = value / commit.cost
      end
    elseif anchor then
      anchor.spec = tostring(commit.cost)
    end
    store:add(run)
  end
  return perf.report(nil, { store = path })
end

-- Describes a history whose seventh commit has another workload of some cost, and code of some cost.
local function changed_at_seven(basis, cost, code)
  return function(number)
    if number < 7 then
      return { basis = basis, workload = "aa", cost = 1, code = 1 }
    end
    return { basis = basis, workload = "bb", cost = cost, code = code }
  end
end

function T.a_larger_workload_is_named_and_is_no_regression()
  for _, basis in ipairs({ "anchor", "reference", "raw" }) do
    local data = with_workloads(changed_at_seven(basis, 4, 1))
    local shift = data.workload_shifts[1]
    lu.assertEquals(
      { data.shifts, numbers_of(data.workload_shifts), shift.same_code },
      { {}, { 7 }, true },
      basis
    )
    lu.assertEquals(data.series[1].changes, {
      {
        kind = "workload",
        at = 6,
        from = "aa",
        to = "bb",
        words = "the workload changed at " .. data.commits[7].name,
      },
    })
    local values = data.series[1].commits.value
    support.assert_between(values[12] / values[1], 2, 8)
    local printed = support.output(support.command .. " report --format markdown --store store")
    lu.assertStrContains(printed, "the workload changed, and no code of the project did")
    lu.assertNotStrContains(printed, "slower")
  end
end

function T.an_anchor_that_ran_both_workloads_tells_the_codes_part()
  for _, cost in ipairs({ 1, 4 }) do
    local data = with_workloads(changed_at_seven("anchor", cost, 1.05))
    lu.assertEquals({ numbers_of(data.shifts), data.shifts[1].other_spec }, { { 7 }, true })
    support.assert_between(data.shifts[1].ratio, 1.04, 1.06)
    lu.assertEquals(#data.workload_shifts, cost == 4 and 1 or 0)
  end
end

function T.without_an_anchor_a_change_of_both_is_shown_with_the_way_to_judge_it()
  local data = with_workloads(changed_at_seven("reference", 1, 2))
  lu.assertEquals({ data.shifts, numbers_of(data.workload_shifts) }, { {}, { 7 } })
  lu.assertStrContains(
    support.output(support.command .. " report --format markdown --store store"),
    ("--base %s --head %s"):format(history.commit(6):sub(1, 10), history.commit(7):sub(1, 10))
  )
end

function T.edits_of_other_benchmarks_in_the_spec_leave_a_series_whole()
  for _, basis in ipairs({ "anchor", "reference" }) do
    local data = with_workloads(function(number)
      return { basis = basis, workload = "a" .. number // 3, cost = 1, code = number >= 8 and 1.5 or 1 }
    end)
    lu.assertEquals({ numbers_of(data.shifts), data.workload_shifts }, { { 8 }, {} }, basis)
  end
end

function T.a_result_without_a_digest_is_no_change_but_hides_none()
  local data = with_workloads(function(number)
    return {
      basis = "reference",
      workload = number >= 7 and "aa" or nil,
      cost = 1,
      code = number >= 7 and 2 or 1,
    }
  end)
  lu.assertEquals({ numbers_of(data.shifts), data.series[1].changes }, { { 7 }, {} })
  data = with_workloads(function(number)
    local workload = (number <= 4 and "aa") or (number >= 9 and "bb") or nil
    return { basis = "reference", workload = workload, cost = number >= 7 and 2 or 1, code = 1 }
  end)
  lu.assertEquals({ data.shifts, numbers_of(data.workload_shifts) }, { {}, { 7 } })
end

function T.ratios_to_an_anchors_own_specs_continue_without_a_false_shift()
  local data = with_workloads(function(number)
    return {
      basis = "anchor",
      workload = number >= 9 and "aa" or nil,
      cost = number >= 5 and 3 or 1,
      code = 1,
    }
  end)
  lu.assertEquals({ data.shifts, numbers_of(data.workload_shifts) }, { {}, { 5 } })
end

function T.a_cell_pools_its_newest_workload_and_keeps_the_others()
  local store <close> = stores.open(support.path("store"))
  local function add(number, workload)
    local meta = { commit = "c", date = "200" .. number }
    local run = history.run(number, { "a" }, simulation.constant(number * 1e5), meta)
    run.benchmarks[1].digests = workload and { workload = workload }
    local warnings = store:add(run)
    return #warnings, perf.report(nil, { store = support.path("store") }).series[1].commits.value[1] / 1e5
  end
  add(1, nil)
  lu.assertAlmostEquals({ add(2, "aa") }, { 0, 1.5 }, 0.2)
  lu.assertAlmostEquals({ add(6, "bb") }, { 2, 6 }, 0.5)
  lu.assertAlmostEquals({ add(9, "aa") }, { 1, 4 }, 0.5)
  lu.assertEquals(#store.backend.list()["a/default/c"].runs, 4)
  lu.assertEquals(#store:runs({ "a/default/c" })["a/default/c"], 3)
end

function T.a_shift_of_a_metric_with_no_known_direction_is_neither_worse_nor_better()
  local store <close> = stores.open(support.path("store"))
  for number = 1, 2 do
    local run = history.run(number, { "a" }, function()
      return 1e5, 100 * number
    end)
    run.benchmarks[1].better = { ["lua.instructions"] = "unknown" }
    store:add(run)
  end
  local shift = perf.report(nil, { store = support.path("store") }).shifts[1]
  lu.assertEquals({ shift.ratio, shift.worse }, { 2 })
  lu.assertStrContains(support.output(support.command .. " report --format markdown --store store"), "higher")
end

function T.each_change_of_a_count_that_never_varied_is_a_shift_although_it_is_not_called_exact()
  local collected = histories.new()
  for number, value in ipairs({ 5000, 5000, 5001 }) do
    local estimates = { ["lua.instructions"] = { value = value, low = value, high = value, unit = "count" } }
    collected:add(
      { version = "v" .. number },
      { benchmark_name = "a", target = "b", run = {}, summary = estimates }
    )
  end
  lu.assertEquals(numbers_of(collected:finish({}).shifts), { 3 })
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
  local shown = assert(perf.report(nil, { store = store })).shifts[1].shown
  lu.assertEquals({ shown.change, shown.verdict, shown.doubts }, { "+20%", "slower", {} })
end

return T
