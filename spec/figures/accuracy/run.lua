-- `make bench-accuracy`: measures how often each tool is right about changes of known size. It takes about
-- two and a half hours. Run it with nothing else running.
local backfills = require "spec.figures.accuracy.backfills"
local bisections = require "spec.figures.accuracy.bisections"
local checkouts = require "spec.figures.accuracy.checkouts"
local compiled = require "spec.figures.accuracy.compiled"
local core = require "luaperf.core"
local edits = require "spec.figures.accuracy.edits"
local gates = require "spec.figures.accuracy.gates"
local histories = require "spec.figures.accuracy.histories"
local jobs = require "spec.figures.accuracy.jobs"
local lifetimes = require "spec.figures.accuracy.lifetimes"
local measure_cases = require "luaperf.measure.cases"
local programs = require "luaperf.agent.programs"
local selection = require "spec.figures.selection"
local statistics = require "luaperf.results.statistics"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local temporary = require "luaperf.util.temporary"
local tools = require "spec.figures.accuracy.tools"
local workloads = require "spec.figures.accuracy.workloads"

local SCALE = tonumber(os.getenv("SCALE") or "") or 1

-- `compare` takes about this long besides its `--time`, to start and to write its results.
local OUTSIDE_TIME_SECONDS = 0.13

-- Returns the arguments of workloads.make as Lua source.
local function side(workload, units, ...)
  return table.concat({ ("%q"):format(workload), units, ... }, ", ")
end

-- Returns a trial in which a tool compares 100 units of work with `units`. The other arguments describe a
-- spike, as for workloads.make. Without `seconds`, the whole command may take 4 s if the workload allocates, and
-- otherwise 1.7 s.
local function versus(tool, units, seconds, ...)
  local spike = { ... }
  return function(workload)
    local whole_seconds = workloads.allocates[workload] and 4 or 1.7
    local budget = seconds or whole_seconds - (tool == "compare" and OUTSIDE_TIME_SECONDS or 0)
    return tools[tool](side(workload, 100), side(workload, units, table.unpack(spike)), budget)
  end
end

-- Returns a trial in which `compare` is given identical code in directories with these names.
local function identical(base_name, head_name)
  return function(workload)
    return tools.compare(side(workload, 100), side(workload, 100), 1, { base_name, head_name })
  end
end

-- Head does the same work, and keeps 150 more strings alive. Without the ballast of measure/team.lua, that shifts the
-- time of a workload that allocates by up to a few percent.
local function larger_heap(workload)
  return tools.compare(side(workload, 100), side(workload, 100, "nil", "nil", 150), 1)
end

-- Returns a trial in which a gate judges `units` of work against 100.
local function gate(units, seconds, threshold)
  return function(workload)
    return tools.gate(side(workload, 100), side(workload, units), seconds, threshold)
  end
end

-- Returns a trial in which `diff` judges a stored run against an unchanged one that was made before it.
local function stored(units)
  return function(workload, trial)
    local base_file = (trial - 1) .. ".json"
    local head_file = trial .. ".json"
    local previous_head_is_unchanged = trial > 1 and units == 100
    if not previous_head_is_unchanged then
      tools.store(side(workload, 100), base_file)
    end
    tools.store(side(workload, units), head_file)
    return tools.diff(base_file, head_file)
  end
end

local function scaled(trials)
  return math.ceil(trials * SCALE)
end

-- Confines the trials to one CPU, and starts an endless loop there. Returns the loop's process.
local function start_busy_loop()
  local cpu = tostring(core.current_cpu())
  tools.prefix = { "taskset", "-c", cpu }
  return assert(core.spawn({ "taskset", "-c", cpu, support.lua, "-e", "while true do end" }, {}))
end

-- Calls a function in a state: "idle", or "loaded" on a CPU that a busy loop shares. The state is its last argument.
local function in_state(state, fn, argument)
  local _ <close> = state == "loaded" and start_busy_loop()
  fn(argument, state)
  tools.prefix = {}
end

local OTHER_COMMAND = (checkouts.OTHER or "") .. "/lua/bin/luaperf"
local GOOGLE = os.getenv("PEER") or ""
local LUAJIT = programs.find("luajit") or ""
local LUA_5_1 = programs.find("lua5.1") or ""
local LUA_5_3 = programs.find("lua5.3") or ""
local HYPERFINE = programs.find("hyperfine") or ""

local ONE_PERCENT_FOUND = "found in 9 of 10, in 1.7 s, or in 4 s if the workload allocates"
local SELDOM_DIFFERENT = "called different in at most 1 of 100"
local OTHER_TOOL = "none, because it is another tool"

-- `target` says in words what the results should be.
-- `trials` has two numbers of trials for each workload: on an idle CPU, and on one that a busy loop shares.
-- `needs` is the path of a program without which the experiment is skipped. With `is_runtime`, it is measured on
-- that program. An experiment with `whole` runs and prints its own trials.
-- stylua: ignore
local EXPERIMENTS = {
  { name = "compare, +1%, 1.7 s or 4 s", target = ONE_PERCENT_FOUND,
    trials = { 10, 5 }, run = versus("compare", 101) },
  { name = "compare, +5%, 1 s", target = "found, and the whole command takes at most 1.15 s",
    trials = { 10, 5 }, run = versus("compare", 105, 1) },
  { name = "compare, +10% in every 200th call, 4 s", target = "found, at its true size",
    trials = { 3, 1 }, run = versus("compare", 100, 4, 200, 2000) },
  { name = "compare, identical, 1 s, names of one length", target = SELDOM_DIFFERENT,
    trials = { 22, 12 }, run = identical("base", "head") },
  { name = "compare, identical, 1 s, head's name longer", target = SELDOM_DIFFERENT,
    trials = { 22, 12 }, run = identical("a", "same") },
  { name = "compare, identical, 1 s, base's name far longer", target = SELDOM_DIFFERENT,
    trials = { 22, 12 }, run = identical(("a"):rep(60), "b") },
  { name = "compare, head keeps more strings, 1 s", target = SELDOM_DIFFERENT,
    trials = { 10, 0 }, run = larger_heap },
  -- At a threshold of 0, a case can hardly be cleared. So the gate judges it as many times as it may, and
  -- fails on any confident slowdown.
  { name = "gate at 0%, identical, 0.3 s", target = "slower in at most 1 of 100",
    trials = { 15, 10 }, run = gate(100, 0.3, "0%") },
  { name = "gate at 2%, +5%, 0.3 s", target = "never cleared",
    trials = { 5, 5 }, run = gate(105, 0.3, "2%") },
  { name = "diff, identical", target = "called different in at most 1 of 20",
    trials = { 8, 2 }, run = stored(100) },
  { name = "diff, +25%", target = "found in 9 of 10",
    trials = { 4, 1 }, run = stored(125) },
  { name = "Google Benchmark, identical, 1.7 s or 4 s", target = OTHER_TOOL,
    trials = { 4, 1 }, run = versus("google", 100), needs = GOOGLE },
  { name = "Google Benchmark, +1%, 1.7 s or 4 s", target = OTHER_TOOL,
    trials = { 3, 0 }, run = versus("google", 101), needs = GOOGLE },
  { name = "hyperfine, identical, 1.7 s or 4 s", target = OTHER_TOOL,
    trials = { 4, 1 }, run = versus("hyperfine", 100), needs = HYPERFINE },
  { name = "hyperfine, +1%, 1.7 s or 4 s", target = OTHER_TOOL,
    trials = { 3, 0 }, run = versus("hyperfine", 101), needs = HYPERFINE },
  { name = "gate, unlike calls, idle", target = "the right status for each change",
    whole = function() in_state("idle", lifetimes.run, scaled(20)) end },
  { name = "gate, unlike calls, loaded", target = "the right status for each change",
    whole = function() in_state("loaded", lifetimes.run, scaled(20)) end },
  { name = "gate, harmless edits, idle", target = "no status other than 0",
    whole = function() in_state("idle", edits.run, scaled(13)) end },
  { name = "gate, harmless edits, loaded", target = "no status other than 0",
    whole = function() in_state("loaded", edits.run, scaled(13)) end },
  { name = "against another checkout", target = "no worse than the other checkout",
    whole = function() checkouts.run(scaled(10)) end, needs = OTHER_COMMAND },
  { name = "gate at 5%, 50 cases, one +10%",
    target = "just the slower case is named in 19 of 20, in 18 s on two cores",
    whole = function() gates.run(scaled(20)) end },
  { name = "jobs, one against two", target = "two jobs are no worse than one",
    whole = function() jobs.run(scaled(20)) end },
  { name = "Lua 5.1, +1%, 1.7 s or 4 s", target = ONE_PERCENT_FOUND,
    trials = { 10, 0 }, run = versus("compare", 101), needs = LUA_5_1, is_runtime = true },
  { name = "Lua 5.1, identical, 1 s", target = SELDOM_DIFFERENT,
    trials = { 34, 0 }, run = identical("a", "same"), needs = LUA_5_1, is_runtime = true },
  { name = "Lua 5.3, +1%, 1.7 s or 4 s", target = ONE_PERCENT_FOUND,
    trials = { 10, 0 }, run = versus("compare", 101), needs = LUA_5_3, is_runtime = true },
  { name = "Lua 5.3, identical, 1 s", target = SELDOM_DIFFERENT,
    trials = { 34, 0 }, run = identical("a", "same"), needs = LUA_5_3, is_runtime = true },
  { name = "LuaJIT, known work", target = "within 20% for 15 ns, 5% for 2 µs, and 3% for 200 µs",
    whole = function() compiled.known_work(scaled(9)) end, needs = LUAJIT },
  { name = "LuaJIT, harmless edits, 1 s", target = SELDOM_DIFFERENT,
    whole = function() compiled.compare(scaled(80), 1, 1, 1) end, needs = LUAJIT },
  { name = "LuaJIT, +5%, 3 s", target = "found in 9 of 10",
    whole = function() compiled.compare(scaled(10), 20, 21, 2.8) end, needs = LUAJIT },
  { name = "LuaJIT, +2%, 15 s", target = "found in 9 of 10",
    whole = function() compiled.compare(scaled(5), 50, 51, 14.5) end, needs = LUAJIT },
  { name = "LuaJIT, gate on harmless edits", target = "no status other than 0",
    whole = function() compiled.gate(scaled(20)) end, needs = LUAJIT },
  { name = "LuaJIT and 5.4, gate at 5%, 50 cases", target = "just the slower case is named, in 45 s",
    whole = function() gates.run(scaled(5), support.lua, LUAJIT) end, needs = LUAJIT },
  { name = "backfill, steps of 2% and 10% in 24 commits",
    target = "both steps at the right commit in 9 of 10, in at most 3 s for a commit",
    whole = function() backfills.run("steps", scaled(10)) end },
  { name = "backfill, 24 flat commits", target = "a wrong mark in at most 1 of 20",
    whole = function() backfills.run("flat", scaled(10)) end },
  { name = "simulated histories", target = "the steps are found, and flat histories are not marked",
    whole = function() histories.run(scaled(500)) end },
  { name = "bisect, a step of 5% in 64 commits", target = "all are right, in at most 24 s",
    whole = function() bisections.run("one step", scaled(20)) end },
  { name = "bisect, steps of 3, 5 and 10% and a reverted one of 20% in 64 commits",
    target = "right in 9 of 10, in at most 90 s",
    whole = function() bisections.run("three steps and a revert", scaled(10)) end },
  { name = "bisect, six steps of an exact count in 80 commits", target = "all are right, in at most 30 s",
    whole = function() bisections.run("six steps of a count", scaled(5)) end },
}

-- Prints a line that sums up the results of some trials, if there are any.
local function report(label, results)
  if #results == 0 then
    return
  end
  local tally = { slower = 0, faster = 0, undecided = 0 }
  local ratios = {}
  local seconds = 0
  for i, result in ipairs(results) do
    tally[result.verdict] = (tally[result.verdict] or 0) + 1
    ratios[i] = result.ratio
    seconds = seconds + result.seconds
  end
  local verdicts = ("%3d slower, %3d faster, %3d undecided"):format(
    tally.slower,
    tally.faster,
    tally.undecided
  )
  local mean_percent = 100 * (statistics.mean(ratios) - 1)
  local line = "  %-20s %3d trials: %s; mean %+6.2f%%; %.2f s each"
  print(line:format(label, #results, verdicts, mean_percent, seconds / #results))
  io.stdout:flush()
end

-- Returns the verdict, the ratio and the duration of each of `count` trials.
local function run_trials(experiment, workload, count)
  local results = {}
  for trial = 1, count do
    local started_ns = core.now()
    local judged = experiment.run(workload, trial)
    local seconds = (core.now() - started_ns) / 1e9
    results[trial] = { verdict = judged.verdict, ratio = judged.ratio, seconds = seconds }
  end
  return results
end

local function run_experiment(experiment)
  local all = {}
  local function run_workloads(trials, state)
    for _, workload in ipairs(experiment.is_runtime and workloads.portable_names or workloads.names) do
      local results = run_trials(experiment, workload, scaled(trials))
      report(workload .. ", " .. state, results)
      tables.append(all, results)
    end
  end
  tools.flags = experiment.is_runtime and tools.on_runtimes(experiment.needs) or {}
  in_state("idle", run_workloads, experiment.trials[1])
  in_state("loaded", run_workloads, experiment.trials[2])
  report("all", all)
end

local selected = selection.by_name(EXPERIMENTS, arg, "experiment")
local scratch <close> = temporary.directory()
tools.directory = scratch.path
print(measure_cases.new_run({}).meta.cpu)
for _, experiment in ipairs(selected) do
  if experiment.needs and not core.is_executable(experiment.needs) then
    print(experiment.name .. ": skipped, because it is not installed")
  else
    print(experiment.name)
    local run = experiment.whole or run_experiment
    run(experiment)
    print("  target: " .. experiment.target)
  end
end
