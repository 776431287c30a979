-- Scores the search for shifts on simulated histories, whose points have different bases.
local histories = require "luaperf.history"
local history = require "spec.support.history"
local random = require "luaperf.util.random"

local M = {}

local FIRST_ANCHOR = history.commit(-1)
local SECOND_ANCHOR = history.commit(-2)

-- The standard deviations of a ratio to an anchor, and of a time that the reference has corrected.
local RATIO_NOISE = 0.003
local REFERENCE_NOISE = 0.025

-- Returns a function that gives `early` for the commits before `from`, and `late` for the others.
local function switch(early, from, late)
  return function(number)
    return number < from and early or late
  end
end

local function always(basis)
  return switch(basis, 0, basis)
end

local function mostly_anchored(_, draw)
  return draw() < 0.2 and "reference" or "anchor"
end

-- `basis(number, draw)` says how a commit was measured. "linked" and "unlinked" have the second anchor, with and
-- without a bridge to the first. `steps` has the factor of each planted step, by commit. `slope` is how far the
-- code follows the machine's speed, and `on_cpu` is the share of its time for which it runs; both are 1 by default.
-- The commit `disturbed` reads 30% too high.
local SCENARIOS = {
  {
    name = "anchored, 2% and 10%",
    commits = 24,
    basis = always("anchor"),
    steps = { [8] = 1.02, [17] = 1.1 },
  },
  { name = "a fifth unanchored, 2%", commits = 40, basis = mostly_anchored, steps = { [20] = 1.02 } },
  {
    name = "a fifth unanchored, a disturbed run, 5%",
    commits = 40,
    basis = mostly_anchored,
    steps = { [20] = 1.05 },
    disturbed = 10,
  },
  {
    name = "anchored late, 2% there",
    commits = 60,
    basis = switch("reference", 45, "anchor"),
    steps = { [53] = 1.02 },
  },
  {
    name = "anchored late, 20% before",
    commits = 60,
    basis = switch("reference", 45, "anchor"),
    steps = { [20] = 1.2 },
  },
  {
    name = "anchored late, 20% at once",
    commits = 60,
    basis = switch("reference", 45, "anchor"),
    steps = { [45] = 1.2 },
  },
  {
    name = "anchored last, 30% there",
    commits = 60,
    basis = switch("reference", 58, "anchor"),
    steps = { [60] = 1.3 },
  },
  {
    name = "raw, then anchored, 3%",
    commits = 40,
    basis = switch("raw", 25, "anchor"),
    steps = { [33] = 1.03 },
  },
  {
    name = "a linked anchor, 5% there",
    commits = 40,
    basis = switch("anchor", 20, "linked"),
    steps = { [20] = 1.05 },
  },
  {
    name = "an unlinked anchor, 2% later",
    commits = 40,
    basis = switch("anchor", 20, "unlinked"),
    steps = { [30] = 1.02 },
  },
  {
    name = "an unlinked anchor, 25% there",
    commits = 40,
    basis = switch("anchor", 20, "unlinked"),
    steps = { [20] = 1.25 },
  },
  { name = "reference, 15%", commits = 24, basis = always("reference"), steps = { [12] = 1.15 } },
  {
    name = "reference, 3× and 15%",
    commits = 24,
    basis = always("reference"),
    steps = { [7] = 3, [16] = 1.15 },
  },
  { name = "reference, 2× in 6 commits", commits = 6, basis = always("reference"), steps = { [4] = 2 } },
  {
    name = "reference, slope 0.5, 15%",
    commits = 24,
    basis = always("reference"),
    steps = { [12] = 1.15 },
    slope = 0.5,
  },
  {
    name = "reference, a sleep, 15%",
    commits = 24,
    basis = always("reference"),
    steps = { [12] = 1.15 },
    slope = 0,
    on_cpu = 0,
  },
  { name = "raw, 2×", commits = 24, basis = always("raw"), steps = { [12] = 2 } },
}

local function estimate(value, margin)
  return { value = value, low = value * (1 - margin), high = value * (1 + margin), unit = "ns" }
end

local function anchor(commit, level, draw)
  local ratio = level * (1 + RATIO_NOISE * history.normal(draw))
  local ratios = { runtime = { ratio = ratio, low = ratio * 0.992, high = ratio * 1.008 } }
  return { commit = commit, run = "simulated", ratios = ratios }
end

-- Returns the history of one trial, on a machine that is up to 60% slower than usual.
local function simulate(scenario, steps, seed)
  local draw = random.new(seed)
  local collected = histories.new()
  local true_level = 1
  local has_bridge = false
  for number = 1, scenario.commits do
    true_level = true_level * (steps[number] or 1)
    local level = true_level * (number == scenario.disturbed and 1.3 or 1)
    local basis = scenario.basis(number, draw)
    local slowness = 1 + 0.6 * draw()
    local time = 1e5 * level * slowness ^ (scenario.slope or 1) * (1 + REFERENCE_NOISE * history.normal(draw))
    local anchors = {}
    if basis == "anchor" then
      anchors = { anchor(FIRST_ANCHOR, level, draw) }
    elseif basis == "linked" or basis == "unlinked" then
      anchors = { anchor(SECOND_ANCHOR, level / 1.5, draw) }
    end
    if basis == "linked" and not has_bridge then
      anchors[2] = anchor(FIRST_ANCHOR, level, draw)
      anchors[2].bridge = true
      has_bridge = true
    end
    local commit = history.commit(number)
    collected:add({ version = commit }, {
      benchmark_name = "simulated",
      target = "default",
      run = { commit = commit, depth = number },
      summary = {
        runtime = estimate(time, 0.05),
        ["task-clock"] = estimate(time * (scenario.on_cpu or 1), 0.05),
      },
      reference = basis ~= "raw" and 2e4 * slowness * (1 + 0.01 * history.normal(draw)) or nil,
      anchors = anchors,
    })
  end
  return collected:finish({})
end

-- Returns whether every step is marked, and whether any other mark is made. A mark is right if it is at the step,
-- or if it names a range of commits that has the step.
local function score(data, steps)
  local unmatched = #data.shifts + #data.creeps
  local has_all = true
  for number in pairs(steps) do
    local is_marked = false
    for _, shift in ipairs(data.shifts) do
      is_marked = is_marked
        or ((shift.earliest or shift.at) < number and number <= (shift.latest or shift.at) + 1)
    end
    has_all = has_all and is_marked
    unmatched = unmatched - (is_marked and 1 or 0)
  end
  return has_all, unmatched > 0
end

-- Prints how `count` histories of each scenario score, with their steps and without.
function M.run(count)
  for _, scenario in ipairs(SCENARIOS) do
    local found = 0
    local wrong = 0
    local marked = 0
    for seed = 1, count do
      local has_all, has_other = score(simulate(scenario, scenario.steps, seed), scenario.steps)
      local _, is_marked = score(simulate(scenario, {}, seed), {})
      found = found + (has_all and 1 or 0)
      wrong = wrong + (has_other and 1 or 0)
      marked = marked + (is_marked and 1 or 0)
    end
    local line = "  %4d found, %3d with a wrong mark, %3d flat ones marked, of %d: %s"
    print(line:format(found, wrong, marked, count, scenario.name))
  end
end

return M
