local history = require "spec.support.history"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local shifts = require "luaperf.results.shifts"
local support = require "spec.support"

local T = {}

local function places(count, seed, level, noise)
  local draw, values, margins, found = random.new(seed), {}, {}, {}
  for i = 1, count do
    values[i], margins[i] = level(i) * (1 + (noise or 0.03) * history.normal(draw)), 0
  end
  for i, shift in ipairs(shifts.find(values, margins, false)) do
    found[i] = shift.at
  end
  return found
end

function T.a_step_is_placed_within_a_commit_and_a_flat_series_is_not_marked()
  local placed, marked = 0, 0
  for seed = 1, 100 do
    local count = ({ 40, 100, 300 })[seed % 3 + 1]
    local step = count // 4 + seed % (count // 2)
    local found = places(count, seed, function(i)
      return i < step and 100 or 110
    end)
    placed = placed + (#found == 1 and math.abs(found[1] - step) <= 1 and 1 or 0)
    marked = marked + #places(count, seed, function()
      return 100
    end)
  end
  lu.assertTrue(placed >= 94, placed)
  lu.assertEquals(marked, 0)
end

function T.a_short_plateau_is_two_shifts_and_a_lone_spike_is_none()
  lu.assertEquals(
    places(500, 1, function(i)
      return i >= 200 and i < 206 and 150 or (i == 1 or i == 50 or i == 500) and 400 or 100
    end),
    { 200, 206 }
  )
end

function T.outliers_close_together_are_no_level_and_a_steady_count_needs_few_points()
  local draw, marked = random.new(5), 0
  for seed = 1, 100 do
    local found = places(200, seed, function()
      return draw() < 0.02 and 150 or 100
    end)
    marked = marked + (found[1] and 1 or 0)
  end
  support.assert_between(marked, 0, 4)
  lu.assertEquals(
    places(12, 1, function(i)
      return i < 7 and 3 or 300
    end, 0),
    { 7 }
  )
end

function T.few_points_need_a_large_step()
  for count = 0, 3 do
    lu.assertEquals(places(count, 1, math.exp), {})
  end
  lu.assertEquals(
    places(8, 1, function(i)
      return i < 5 and 100 or 300
    end),
    { 5 }
  )
end

function T.a_doubling_shows_in_eight_commits_and_short_flat_series_stay_unmarked()
  local zeroes, marked = { 0, 0, 0, 0, 0, 0, 0, 0 }, 0
  lu.assertEquals(shifts.find({ 1933, 2057, 1908, 1986, 1960, 3989, 3804, 3911 }, zeroes, false)[1].at, 6)
  for seed = 1, 3000 do
    marked = marked + #places(4 + seed % 20, seed, function()
      return 100
    end)
  end
  support.assert_between(marked, 0, 6)
end

function T.each_change_of_an_exact_count_is_a_shift()
  lu.assertEquals(
    shifts.find({ 5000, 5000, 5001 }, { 0, 0, 0 }, true),
    { { at = 3, before = 5000, after = 5001 } }
  )
end

function T.zeroes_and_negative_values_are_fine()
  for _, low in ipairs({ 0, -50 }) do
    lu.assertEquals(
      places(40, 1, function(i)
        return i < 20 and low or 7
      end, 0),
      { 20 }
    )
  end
end

return T
