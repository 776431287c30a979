-- Trials of how often an explanation is right, on real libraries. `make bench` and `make bench-accuracy` use them.
local comparing = require "luaperf.compare"
local core = require "luaperf.core"
local explain = require "luaperf.compare.explaining"
local planting = require "spec.figures.accuracy.planting"
local random = require "luaperf.util.random"
local schedule = require "luaperf.measure.schedule"
local temporary = require "luaperf.util.temporary"
local trees = require "luaperf.versions.trees"
local verdict = require "luaperf.results.verdict"
local versions = require "luaperf.versions.sides"

local M = {}

M.LIBRARIES = planting.LIBRARIES

-- The slowdown that is planted. It is a little over 5%, because it cannot be sized exactly.
local SHARE = 0.055

-- Measures two versions as `compare` does, and calls `use` with the experiment while they exist.
local function with_experiment(base_files, head_files, seconds, use)
  local scratch <close> = temporary.directory()
  planting.write(scratch.path .. "/base", base_files)
  planting.write(scratch.path .. "/head", head_files)
  planting.write(scratch.path, { ["spec.lua"] = "return { { name = 'work', run = require('workload') } }" })
  local options = { base = scratch.path .. "/base", head = scratch.path .. "/head", time = seconds }
  options.events = "lua.bytes"
  local base <close> = trees.named(options.base, "base")
  local head <close> = trees.named(options.head, "head")
  local sides = versions.new(base, head, options)
  local listing = assert(sides:list({ scratch.path .. "/spec.lua" }))
  local _, results = schedule.each_case(listing.cases, options, nil, function(job, case)
    return comparing.measure_case(sides, job, case, options, comparing.risk_of_each(listing.cases, options))
  end)
  local experiment = results[1][1]
  local pair = experiment.pairs[1]
  assert(not pair.base.error and not pair.head.error, pair.base.error or pair.head.error)
  return use(experiment)
end

-- Plants a slowdown. The trial is right if `compare --profile` would name that function first.
function M.planted(files, uniform)
  local slowed, fn = planting.plant(files, SHARE, uniform)
  local head, new_lines = planting.move_lines(slowed, uniform)
  return with_experiment(files, head, nil, function(experiment)
    local started_ns = core.now()
    local explanation = explain.experiment(experiment, {}, true)[1]
    local trial = { seconds = (core.now() - started_ns) / 1e9 }
    local first = explanation and explanation.metric == "runtime" and explanation.functions[1] or {}
    local line = new_lines[fn.path][fn.line]
    trial.slowdown = verdict.judge(experiment.pairs[1].base, experiment.pairs[1].head, "runtime").ratio - 1
    trial.right = first.source == fn.path and first.line == line
    trial.right_line = trial.right and first.hottest_line == line + 1
    trial.words = ("%s:%d was slowed by %.1f%%, and %s"):format(
      fn.path,
      fn.line,
      100 * trial.slowdown,
      explanation and (explanation.error or (first.name or "nothing") .. " was named")
        or "the timing missed it"
    )
    return trial
  end)
end

-- Only moves lines. The trial is right if no function is named. The sides are profiled whatever the timing says,
-- which is harder than what `compare` does.
function M.identical(files, uniform)
  return with_experiment(files, planting.move_lines(files, uniform), 0.3, function(experiment)
    local started_ns = core.now()
    local explanation = explain.metric(experiment.plan, experiment.pairs[1], "runtime").explanation
    local first = explanation.functions[1]
    return {
      seconds = (core.now() - started_ns) / 1e9,
      right = not first and not explanation.error,
      words = explanation.error or (first and first.name .. " was blamed"),
    }
  end)
end

-- Runs `count` trials, with the libraries in turn. Returns how many were `right`, the `longest` time that the
-- explaining took in seconds, and all that in `words`. Returns nil and the reason if a library is missing.
function M.run(trial_of, libraries, count)
  local uniform = random.new()
  local tally = { right = 0, right_lines = 0, longest = 0 }
  local slowdowns = {}
  local misses = {}
  for i = 1, count do
    local library = libraries[(i - 1) % #libraries + 1]
    local files = planting.files(library)
    if not files then
      return nil, library.name .. " is not installed"
    end
    local trial = trial_of(files, uniform)
    tally.longest = math.max(tally.longest, trial.seconds)
    tally.right = tally.right + (trial.right and 1 or 0)
    tally.right_lines = tally.right_lines + (trial.right_line and 1 or 0)
    if trial.slowdown then
      table.insert(slowdowns, 100 * trial.slowdown)
    end
    if not trial.right then
      table.insert(misses, "; " .. trial.words)
    end
  end
  table.sort(slowdowns)
  local words = ("right in %d of %d, in at most %.1f s"):format(tally.right, count, tally.longest)
  if #slowdowns > 0 then
    local more = "%s; the line too in %d; slowdowns of %.1f%% to %.1f%%"
    words = more:format(words, tally.right_lines, slowdowns[1], slowdowns[#slowdowns])
  end
  tally.words = words .. table.concat(misses)
  return tally
end

return M
