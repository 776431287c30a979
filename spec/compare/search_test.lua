-- Tests the search and its account on histories whose true costs are known.
local lu = require "luaunit"
local outcome = require "luaperf.compare.bisect.outcome"
local random = require "luaperf.util.random"
local search = require "luaperf.compare.bisect.search"
local statistics = require "luaperf.results.statistics"

local T = {}

local SENSITIVITY = { threshold = 0, resolution = 0.02 }

local function normal(draw)
  return math.sqrt(-2 * math.log(1 - draw())) * math.cos(2 * math.pi * draw())
end

-- Returns a reading of two costs whose ratio has a standard error of `noise`. Without noise, it is exact.
local function reading_of(base, head, noise, draw, risk)
  local ratio = base == head and 1 or head / base
  if not noise then
    local change = { base = base, head = head, ratio = ratio, low = ratio, high = ratio, exact = true }
    return { change = change, is_sure = ratio ~= 1, is_confirmed = true }
  end
  ratio = ratio * math.exp(noise * normal(draw))
  local margin = math.exp(noise * statistics.t_critical(500))
  return {
    change = { base = base, head = base * ratio, ratio = ratio, low = ratio / margin, high = ratio * margin },
    is_sure = math.abs(math.log(ratio)) > noise * statistics.t_critical(500, risk or 0.002),
  }
end

-- Searches a history, and returns its account and the number of comparisons. A commit's name is its place.
-- `cost(place)` is nil for a broken commit. `how` may have `noise` with `draw`, `reverts` and `files` by place,
-- a `sensitivity`, and `mislead(nth, reading, risk)`, which may return another reading.
local function bisect(last, cost, how)
  how = how or {}
  local line = {}
  for place = 0, last do
    local reverted = (how.reverts or {})[place]
    line[place] = { commit = tostring(place), subject = "", reverts = reverted and tostring(reverted) }
  end
  local comparisons = 0
  local oracle = {}
  function oracle.compare(earlier, later, risk)
    comparisons = comparisons + 1
    local base = cost(tonumber(earlier.commit))
    local head = cost(tonumber(later.commit))
    local reading = base and head and reading_of(base, head, how.noise, how.draw, risk) or {}
    return how.mislead and how.mislead(comparisons, reading, risk) or reading
  end
  function oracle.branches()
    return {}
  end
  local whole = reading_of(cost(0), cost(last), how.noise, how.draw).change
  local pieces = search.run(line, whole, how.sensitivity or SENSITIVITY, oracle)
  local function changed_files(_, later)
    return { [(how.files or {})[tonumber(later)] or "lib.lua"] = true }
  end
  return outcome.account(line, whole, pieces, changed_files, not how.noise), comparisons
end

local function places(changes)
  local found = {}
  for i, change in ipairs(changes) do
    found[i] = tonumber(change.commit)
  end
  return found
end

local function bounds(range)
  return { tonumber(range.since), tonumber(range.suspects[#range.suspects].commit), range.reason }
end

-- Returns the cost of a history that starts at 100, and to which each of some places adds an amount.
local function adding(amounts)
  return function(place)
    local cost = 100
    for at, amount in pairs(amounts) do
      cost = cost + (place >= at and amount or 0)
    end
    return cost
  end
end

function T.a_step_anywhere_is_found_in_a_logarithmic_number_of_comparisons()
  for last = 1, 70 do
    for guilty = 1, last do
      local account, comparisons = bisect(last, adding({ [guilty] = 5 }))
      lu.assertEquals({ places(account.changes), account.commit }, { { guilty }, tostring(guilty) })
      lu.assertTrue(comparisons <= math.ceil(math.log(last, 2)) + 1)
    end
  end
end

function T.every_step_of_an_exact_count_is_named_and_ranked_and_they_add_up()
  local draw = random.new(1)
  for _ = 1, 200 do
    local guilty = table.move(random.order(80, draw), 1, 6, 1, {})
    local amounts = {}
    for rank, place in ipairs(guilty) do
      amounts[place] = (7 - rank) / 16
    end
    local account, comparisons = bisect(80, adding(amounts))
    lu.assertEquals({ places(account.changes), account.ranges, account.unexplained }, { guilty, {}, nil })
    lu.assertTrue(comparisons <= 36)
  end
end

function T.noisy_steps_are_ranked_and_a_reverted_one_is_not_blamed()
  local draw = random.new(2)
  local right = 0
  for _ = 1, 300 do
    local large, medium, small, first, second = table.unpack(random.order(64, draw))
    local reverted = math.min(first, second)
    local amounts =
      { [large] = 10, [medium] = 5, [small] = 3, [reverted] = 20, [math.max(first, second)] = -20 }
    local account, comparisons = bisect(64, adding(amounts), { noise = 0.002, draw = draw })
    local blamed = places(account.changes)
    lu.assertNotTableContains(blamed, reverted)
    lu.assertTrue(comparisons <= 45)
    right = right + (table.concat(blamed, " ") == table.concat({ large, medium, small }, " ") and 1 or 0)
  end
  lu.assertTrue(right >= 295, right)
end

function T.a_step_that_was_undone_is_listed_and_not_blamed()
  for _, case in ipairs({
    { { [3] = 300, [7] = -300, [9] = 100 }, blamed = { 9 }, undone = { 3 } },
    -- The revert is matched by its size, and not by its place.
    { { [2] = 20, [4] = 10, [7] = -20 }, blamed = { 4 }, undone = { 2 } },
    -- One commit takes back two, or more than one.
    { { [2] = 20, [4] = 10, [7] = -30, [9] = 5 }, blamed = { 9 }, undone = { 2, 4 } },
    { { [3] = 300, [7] = -350, [9] = 100 }, blamed = { 9 }, undone = { 3 } },
    -- An exact count that falls by nearly as much has met another change.
    { { [2] = 20, [4] = 50, [7] = -19 }, blamed = { 4, 2 }, undone = {} },
    -- What is left of the step is all of the change.
    { { [3] = 300, [7] = -290 }, blamed = { 3 }, undone = {} },
  }) do
    local account = bisect(10, adding(case[1]))
    lu.assertEquals({ places(account.changes), places(account.undone) }, { case.blamed, case.undone })
    lu.assertNil(account.unexplained)
    for _, change in ipairs(account.undone) do
      lu.assertEquals(change.undone_by.commit, "7")
    end
  end
end

function T.a_gain_in_other_files_does_not_undo_a_step()
  local account = bisect(10, adding({ [2] = 10, [4] = -30, [9] = 50 }), { files = { [4] = "other.lua" } })
  lu.assertEquals(
    { places(account.changes), places(account.opposite), account.undone },
    { { 9, 2 }, { 4 }, {} }
  )
end

function T.of_two_equal_steps_the_one_in_the_files_of_the_revert_is_undone()
  local account = bisect(10, adding({ [2] = 10, [4] = 10, [9] = -10 }), { files = { [4] = "other.lua" } })
  lu.assertEquals({ places(account.changes), places(account.undone) }, { { 4 }, { 2 } })
end

function T.a_revert_that_says_so_is_found_although_another_step_hides_it()
  local account = bisect(10, adding({ [3] = 50, [7] = 50, [9] = -50 }), { reverts = { [9] = 3 } })
  lu.assertEquals({ places(account.changes), places(account.undone) }, { { 7 }, { 3 } })
end

function T.a_count_that_starts_at_zero_or_passes_through_it_is_accounted_for()
  local account = bisect(10, function(place)
    return ({ [0] = 0, 0, 8, 8, 8, 8, 0, 0, 2, 3, 3 })[place]
  end)
  lu.assertEquals(
    { places(account.changes), places(account.undone), account.unexplained },
    { { 8, 9 }, { 2 } }
  )
end

function T.a_speed_up_is_accounted_for_in_the_same_way()
  local account = bisect(16, adding({ [2] = 4, [5] = -10, [11] = -30 }))
  lu.assertEquals({ places(account.changes), places(account.opposite) }, { { 11, 5 }, { 2 } })
end

function T.steps_below_the_threshold_are_left_unexplained()
  local sensitivity = { threshold = 0.05, resolution = 0.02 }
  local account = bisect(16, adding({ [2] = 2, [11] = 30 }), { sensitivity = sensitivity })
  lu.assertEquals(places(account.changes), { 11 })
  lu.assertAlmostEquals(account.unexplained.ratio, 1.02, 1e-9)
end

function T.one_wrong_probe_never_gets_an_innocent_commit_blamed()
  local draw = random.new(3)
  for guilty = 1, 64 do
    for wrong = 1, 6 do
      local function mislead(nth, reading, risk)
        if nth == wrong and not risk then
          return reading_of(100, reading.is_sure and 100 or 105, 0.0001, draw)
        end
      end
      local account = bisect(64, adding({ [guilty] = 5 }), { noise = 0.0001, draw = draw, mislead = mislead })
      lu.assertEquals(places(account.changes), { guilty })
    end
  end
end

function T.all_confirmations_together_take_no_more_than_one_risk()
  local spent = 0
  local function add_risk(_, _, risk)
    spent = spent + (risk or 0)
  end
  local account = bisect(60, function(place)
    return 1.1 ^ place
  end, { noise = 0.001, draw = random.new(4), mislead = add_risk })
  lu.assertEquals(#account.changes, 60)
  lu.assertTrue(spent > 0 and spent < statistics.RISK)
end

function T.broken_commits_widen_the_answer_only_where_they_hide_the_step()
  local draw = random.new(7)
  for _ = 1, 300 do
    local guilty = 1 + math.floor(draw() * 64)
    local is_broken = {}
    for place = 1, 63 do
      is_broken[place] = draw() < 0.3
    end
    local before = guilty - 1
    while is_broken[before] do
      before = before - 1
    end
    local after = guilty
    while is_broken[after] do
      after = after + 1
    end
    local account = bisect(64, function(place)
      return not is_broken[place] and adding({ [guilty] = 5 })(place) or nil
    end)
    lu.assertEquals(bounds(account), { before, after, after - before > 1 and "skipped" or nil })
  end
end

function T.a_long_broken_stretch_is_not_tried_commit_by_commit()
  local account, comparisons = bisect(1000, function(place)
    local is_broken = place > 200 and place < 900
    return not is_broken and adding({ [500] = 5, [950] = 1 })(place) or nil
  end)
  lu.assertEquals(
    { bounds(account.ranges[1]), places(account.changes) },
    { { 200, 900, "skipped" }, { 950 } }
  )
  lu.assertTrue(account.range_is_largest)
  lu.assertTrue(comparisons < 50)
end

function T.probes_that_stay_unsure_end_the_search_with_a_range()
  local account, comparisons = bisect(64, adding({ [20] = 5 }), {
    mislead = function()
      return { change = { base = 100, head = 100, ratio = 1, low = 0.9, high = 1.1 } }
    end,
  })
  lu.assertEquals({ account.outcome, bounds(account), comparisons }, { "range", { 0, 64, "unsure" }, 2 })
end

function T.a_creep_gives_one_range_and_no_single_commit()
  local account = bisect(64, function(place)
    return 100 + math.min(place, 32) / 5 + (place >= 50 and 10 or 0)
  end, { noise = 0.0005, draw = random.new(5) })
  lu.assertEquals({ places(account.changes), #account.ranges }, { { 50 }, 1 })
  lu.assertEquals(bounds(account.ranges[1]), { 0, 32, "spread" })
end

function T.an_interrupt_leaves_the_ranges_that_were_still_open()
  local account = bisect(64, adding({ [3] = 5, [40] = 10 }), {
    mislead = function(nth)
      return nth > 2 and { interrupted = true } or nil
    end,
  })
  lu.assertEquals(account.changes, {})
  lu.assertEquals(bounds(account.ranges[1]), { 32, 64, "interrupted" })
  lu.assertEquals(bounds(account.ranges[2]), { 0, 16, "interrupted" })
end

return T
