-- `make bench-accuracy`: how often each tool is right about changes of known size. It takes about
-- half an hour, and wants the machine to itself.
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local selection = require "spec.figures.selection"
local statistics = require "luaperf.results.statistics"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local tools = require "spec.figures.accuracy.tools"
local workloads = require "spec.figures.accuracy.workloads"

local SCALE = tonumber(os.getenv("SCALE") or "") or 1

local function side(workload, units, ...)
  return table.concat({ ("%q"):format(workload), units, ... }, ", ")
end

local function versus(tool, units, seconds, ...)
  local spike = { ... }
  return function(workload)
    local budget = seconds or workloads.allocates[workload] and 6 or 3
    return tools[tool](side(workload, 100), side(workload, units, table.unpack(spike)), budget)
  end
end

local function gate(units, seconds, threshold)
  return function(workload)
    return tools.gate(side(workload, 100), side(workload, units), seconds, threshold)
  end
end

-- Each stored run is judged against the unchanged one that was made before it.
local function stored(units)
  return function(workload, trial)
    if trial == 1 or units ~= 100 then
      tools.store(side(workload, 100), (trial - 1) .. ".json")
    end
    tools.store(side(workload, units), trial .. ".json")
    return tools.diff((trial - 1) .. ".json", trial .. ".json")
  end
end

local GOOGLE, HYPERFINE = os.getenv("PEER") or "", subprocess.find_program("hyperfine") or ""

-- The trials are for each workload: idle, and with a busy neighbour.
-- stylua: ignore
local EXPERIMENTS = {
  { name = "compare, +1%, 3 s or 6 s", trials = { 10, 5 }, run = versus("compare", 101) },
  { name = "compare, +5%, 1 s", trials = { 10, 5 }, run = versus("compare", 105, 1) },
  { name = "compare, +10% in every 200th call, 4 s", trials = { 3, 1 }, run = versus("compare", 100, 4, 200, 2000) },
  { name = "compare, identical, 1 s", trials = { 50, 50 }, run = versus("compare", 100, 1) },
  -- At a threshold of 0, a case can hardly be cleared. So it gets every look, and any confident slowdown trips the gate.
  { name = "gate at 0%, identical, 0.3 s", trials = { 38, 37 }, run = gate(100, 0.3, "0%") },
  { name = "gate at 2%, +5%, 0.3 s", trials = { 5, 5 }, run = gate(105, 0.3, "2%") },
  { name = "diff, identical", trials = { 8, 2 }, run = stored(100) },
  { name = "diff, +25%", trials = { 4, 1 }, run = stored(125) },
  { name = "Google Benchmark, identical, 3 s", trials = { 4, 1 }, run = versus("google", 100, 3), needs = GOOGLE },
  { name = "Google Benchmark, +1%, 3 s", trials = { 3, 0 }, run = versus("google", 101, 3), needs = GOOGLE },
  { name = "hyperfine, identical, 3 s", trials = { 4, 1 }, run = versus("hyperfine", 100, 3), needs = HYPERFINE },
  { name = "hyperfine, +1%, 3 s", trials = { 3, 0 }, run = versus("hyperfine", 101, 3), needs = HYPERFINE },
}

-- Confines the trials to one CPU, and puts an endless loop there.
local function start_neighbour()
  tools.prefix = { "taskset", "-c", tostring(core.current_cpu()) }
  return assert(core.spawn({ "taskset", "-c", tools.prefix[3], support.lua, "-e", "while true do end" }, {}))
end

local function report(label, results)
  local tally, ratios, seconds = { slower = 0, faster = 0, undecided = 0 }, {}, 0
  for i, result in ipairs(results) do
    tally[result.verdict], ratios[i], seconds =
      (tally[result.verdict] or 0) + 1, result.ratio, seconds + result.seconds
  end
  if results[1] then
    local line = "  %-20s %3d trials: %3d slower, %3d faster, %3d undecided; mean %+6.2f%%; %.1f s each"
    print(
      line:format(
        label,
        #results,
        tally.slower,
        tally.faster,
        tally.undecided,
        100 * (statistics.mean(ratios) - 1),
        seconds / #results
      )
    )
    io.stdout:flush()
  end
end

local function conduct(experiment)
  local all = {}
  for state, label in ipairs({ "idle", "loaded" }) do
    tools.prefix = {}
    local _ <close> = state == 2 and start_neighbour()
    for _, workload in ipairs(workloads.names) do
      local results = {}
      for trial = 1, math.ceil(experiment.trials[state] * SCALE) do
        local started_ns = core.now()
        results[trial] = experiment.run(workload, trial)
        results[trial].seconds, all[#all + 1] = (core.now() - started_ns) / 1e9, results[trial]
      end
      report(workload .. ", " .. label, results)
    end
  end
  report("all", all)
end

local selected = selection.by_name(EXPERIMENTS, arg, "experiment")
tools.directory = assert(subprocess.capture({ "mktemp", "-d" }))
local _ <close> = cleanup.on_close(function()
  os.execute("rm -rf " .. support.quote(tools.directory))
end)
print(require("luaperf.bench.machine").describe().cpu)
for _, experiment in ipairs(selected) do
  if experiment.needs and not core.is_executable(experiment.needs) then
    print(experiment.name .. ": skipped, because it is not installed")
  else
    print(experiment.name)
    conduct(experiment)
  end
end
