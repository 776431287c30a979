-- Tests the order of a bisection's steps, on histories whose true costs are known.
local lu = require "luaunit"
local random = require "luaperf.util.random"
local search = require "luaperf.bench.bisect.search"

local T = {}

-- Searches a history. `cost(place)` is a commit's cost, or nil if it is broken, and a cost that is 2 more is
-- slower. `mislead(place, outcome)` may change an outcome. Returns the bounds and the number of steps.
local function find(last, cost, mislead)
  local steps = 0
  local oracle = {}
  function oracle.classify(place)
    steps = steps + 1
    lu.assertTrue(place > 0 and place < last)
    if not cost(place) then
      return "skipped"
    end
    local outcome = cost(place) - cost(0) >= 2 and "slower" or "not slower"
    return mislead and mislead(place, outcome) or outcome
  end
  function oracle.confirm(before, after)
    steps = steps + 1
    return cost(before) ~= nil and cost(after) ~= nil and cost(after) - cost(before) >= 2
  end
  local before, after = search.find(last, oracle)
  return { before, after }, steps
end

local function step_at(guilty)
  return function(place)
    return place >= guilty and 105 or 100
  end
end

function T.a_step_anywhere_is_found_in_a_logarithmic_number_of_steps()
  for last = 1, 70 do
    for guilty = 1, last do
      local bounds, steps = find(last, step_at(guilty))
      lu.assertEquals(bounds, { guilty - 1, guilty })
      lu.assertTrue(steps <= math.ceil(math.log(last, 2)) + 1)
    end
  end
end

function T.one_wrong_step_is_corrected()
  for guilty = 1, 64 do
    for wrong_step = 1, 6 do
      local calls = 0
      local bounds = find(64, step_at(guilty), function(_, outcome)
        calls = calls + 1
        if calls == wrong_step then
          return outcome == "slower" and "not slower" or "slower"
        end
      end)
      lu.assertEquals(bounds, { guilty - 1, guilty })
    end
  end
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
    local bounds = find(64, function(place)
      return not is_broken[place] and step_at(guilty)(place) or nil
    end)
    lu.assertEquals(bounds, { before, after })
  end
end

function T.a_long_broken_stretch_is_not_tried_commit_by_commit()
  local bounds, steps = find(1000, function(place)
    local is_broken = place > 200 and place < 900
    return not is_broken and step_at(500)(place) or nil
  end)
  lu.assertEquals(bounds, { 200, 900 })
  lu.assertTrue(steps < 40)
end

function T.steps_that_stay_unsure_end_the_search_with_a_range()
  local bounds, steps = find(64, step_at(20), function()
    return "unsure"
  end)
  lu.assertEquals({ bounds, steps }, { { 0, 64 }, 3 })
end

function T.a_creep_gives_a_range_and_no_single_commit()
  local bounds = find(64, function(place)
    return 100 + place / 8
  end)
  -- The cost has risen by 2 at place 16. The bounds move apart from there until it does so between them.
  lu.assertEquals(bounds, { 0, 31 })
end

return T
