-- Finding the shifts in a series.
local history = require "spec.support.history"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local shifts = require "luaperf.history.shifts"
local support = require "spec.support"

local T = {}

-- Returns a level that is `before` up to the point `at`, and `after` from there on.
local function step_at(at, before, after)
  return function(i)
    return i < at and before or after
  end
end

local function flat()
  return 100
end

-- Returns where shifts are found in `count` points around `level(i)`. The noise is 3% unless it is given.
local function places(count, seed, level, noise)
  local draw = random.new(seed)
  local values = {}
  local margins = {}
  for i = 1, count do
    values[i] = level(i) * (1 + (noise or 0.03) * history.normal(draw))
    margins[i] = 0
  end
  local found = {}
  for i, shift in ipairs(shifts.find(values, margins, false)) do
    found[i] = shift.at
  end
  return found
end

function T.a_step_is_placed_within_a_commit_and_a_flat_series_is_not_marked()
  local counts = { 40, 100, 300 }
  local placed = 0
  local marked = 0
  for seed = 1, 100 do
    local count = counts[seed % 3 + 1]
    local step = count // 4 + seed % (count // 2)
    local found = places(count, seed, step_at(step, 100, 110))
    if #found == 1 and math.abs(found[1] - step) <= 1 then
      placed = placed + 1
    end
    marked = marked + #places(count, seed, flat)
  end
  lu.assertTrue(placed >= 94, placed)
  lu.assertEquals(marked, 0)
end

function T.a_short_plateau_is_two_shifts_and_a_lone_spike_is_none()
  local function level(i)
    if i >= 200 and i < 206 then
      return 150
    elseif i == 1 or i == 50 or i == 500 then
      return 400
    end
    return 100
  end
  lu.assertEquals(places(500, 1, level), { 200, 206 })
end

function T.outliers_close_together_are_no_level_and_a_steady_count_needs_few_points()
  local draw = random.new(5)
  local marked = 0
  for seed = 1, 100 do
    local found = places(200, seed, function()
      return draw() < 0.02 and 150 or 100
    end)
    if #found > 0 then
      marked = marked + 1
    end
  end
  support.assert_between(marked, 0, 4)
  lu.assertEquals(places(12, 1, step_at(7, 3, 300), 0), { 7 })
end

function T.few_points_need_a_large_step()
  for count = 0, 3 do
    lu.assertEquals(places(count, 1, math.exp), {})
  end
  lu.assertEquals(places(8, 1, step_at(5, 100, 300)), { 5 })
end

function T.a_doubling_shows_in_eight_commits_and_short_flat_series_stay_unmarked()
  local zeroes = { 0, 0, 0, 0, 0, 0, 0, 0 }
  lu.assertEquals(shifts.find({ 1933, 2057, 1908, 1986, 1960, 3989, 3804, 3911 }, zeroes, false)[1].at, 6)
  local marked = 0
  for seed = 1, 3000 do
    marked = marked + #places(4 + seed % 20, seed, flat)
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
    lu.assertEquals(places(40, 1, step_at(20, low, 7), 0), { 20 })
  end
end

return T
