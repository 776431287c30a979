-- Measures the timing of commands, the merging of runs, the making of a store's page, and how well shifts
-- in a history are found.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local history = require "spec.support.history"
local output = require "luaperf.report.output"
local perf = require "luaperf"
local programs = require "luaperf.agent.programs"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local save = require "luaperf.results.save"
local shifts = require "luaperf.history.shifts"
local stores = require "luaperf.history.store"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local temporary = require "luaperf.util.temporary"

local function first_runtime_ns(run)
  return run.benchmarks[1].summary.runtime.value
end

-- Both tools time the same program, so the one that reports the lower time adds less overhead.
local function command_figure()
  if not programs.find("hyperfine") then
    return nil, "hyperfine is not installed"
  end
  local scratch <close> = temporary.directory()
  local spec = scratch.path .. "/spec.lua"
  local export = scratch.path .. "/h.json"
  assert(core.replace_file(spec, 'return { { name = "true", command = { "/bin/true" } } }'))
  local hyperfine =
    { "hyperfine", "-N", "--warmup", "3", "--runs", "200", "--export-json", export, "/bin/true" }
  local ours = {}
  local theirs = {}
  local ratios = {}
  for turn = 1, 30 do
    ours[turn] =
      first_runtime_ns(perf.run(spec, { time = 0.1, warmup = 0.002, processes = 2, samples = 100 }))
    assert(subprocess.capture(hyperfine))
    theirs[turn] = first_runtime_ns(perf.merge(export))
    ratios[turn] = ours[turn] / theirs[turn]
  end
  local ratio = quantile.median(ratios)
  local words = "%.2f× (%.0f µs and %.0f µs)"
  return ratio <= 1, words:format(ratio, quantile.median(ours) / 1e3, quantile.median(theirs) / 1e3)
end

-- Writes ten runs of ten benchmarks each, and returns their paths. Together they have `rows` rows, which
-- are like those of a default run.
local function write_runs(directory, rows)
  local paths = {}
  local draw = random.new(1)
  for file = 1, 10 do
    local run = { format = 1, meta = {}, benchmarks = {}, comparisons = {} }
    for case = 1, 10 do
      local results = {}
      for i = 1, rows // 100 do
        results[i] = {
          run = ("%012x"):format(file),
          process = i // 50 + 1,
          round = i % 50 + 1,
          iterations = 487,
          runtime = 8000 + draw() * 400,
          preempted = 0,
          reference = 6000 + math.floor(draw() * 1600) / 16,
          ["task-clock"] = 8000 + draw() * 400,
          ["page-faults"] = 0,
          ["context-switches"] = 0,
        }
      end
      run.benchmarks[case] = { benchmark_name = "case " .. case, target = "default", results = results }
    end
    paths[file] = ("%s/%d-%d.json"):format(directory, rows, file)
    assert(output.put(save.document(run), { output = paths[file] }))
  end
  return paths
end

-- Returns a function that runs Lua with these arguments.
local function lua_runner(...)
  local argv = { support.lua, ... }
  return function()
    assert(subprocess.capture(argv))
  end
end

local function merge_figure()
  local scratch <close> = temporary.directory()
  local decode = scratch.path .. "/decode.lua"
  local source = 'for i, path in ipairs(arg) do _G[i] = require("cjson").decode(io.open(path):read("a")) end'
  assert(core.replace_file(decode, source))
  local many = write_runs(scratch.path, 1000000)
  local few = write_runs(scratch.path, 100000)
  local function merging(paths)
    return lua_runner("lua/bin/luaperf", "merge", "-o", "/dev/null", "--format", "json", table.unpack(paths))
  end
  local ratio, ours_ns, theirs_ns =
    harness.interleave(merging(many), lua_runner(decode, table.unpack(many)), 5)
  local growth = harness.interleave(merging(many), merging(few), 3)
  local met = ratio <= 3 and growth < 13
  local words = "%.1f× (%.1f s and %.1f s); %.1f× a tenth of the rows"
  return met, words:format(ratio, ours_ns / 1e9, theirs_ns / 1e9, growth)
end

-- Returns a benchmark's time at a commit. Cases 1 to 9 become 10% slower after commit 60.
local function level_ns(name, commit_number)
  local has_one_digit = name:find("^case %d$")
  if has_one_digit and commit_number > 60 then
    return 1100
  end
  return 1000
end

-- Fills a store, and returns a function that makes its page.
local function page_maker(directory, commits)
  local store <close> = stores.open(directory)
  -- The real backend syncs each file. For 150,000 files, that would take far longer than all else here.
  function store.backend.put(files)
    for _, file in ipairs(files) do
      local name, contents = table.unpack(file)
      local path = directory .. "/" .. name
      assert(fs.make_directories(fs.directory_of(path)))
      assert(io.open(path, "w")):write(contents):close()
    end
  end
  local names = {}
  for i = 1, 50 do
    names[i] = "case " .. i
  end
  for number = 1, commits do
    store:add(history.run(number, names, level_ns))
  end
  assert(subprocess.capture({ "sync", "--file-system", directory }))
  return lua_runner("lua/bin/luaperf", "report", "--store", directory, "-o", directory .. ".html")
end

local function page_figure()
  local scratch <close> = temporary.directory()
  local whole = page_maker(scratch.path .. "/whole", 1000)
  local tenth = page_maker(scratch.path .. "/tenth", 100)
  local growth, whole_ns = harness.interleave(whole, tenth, 5)
  local met = whole_ns < 10e9 and growth < 13
  return met, ("%.1f s; %.1f× a tenth of the commits"):format(whole_ns / 1e9, growth)
end

-- Returns a history of 200 commits with 3% of noise, in two forms: `flat`, and `stepped`, which is 10%
-- higher from the commit `step` on. The `margins` are all 0.
local function random_history(seed)
  local draw = random.new(seed)
  local series = { step = 20 + math.floor(draw() * 160), flat = {}, stepped = {}, margins = {} }
  for i = 1, 200 do
    series.flat[i] = 1000 * (1 + 0.03 * history.normal(draw))
    series.stepped[i] = series.flat[i] * (i >= series.step and 1.1 or 1)
    series.margins[i] = 0
  end
  return series
end

local function shift_figure()
  local trials = 1000
  local found = 0
  local placed = 0
  local as_creep = 0
  local marked = 0
  for seed = 1, trials do
    local series = random_history(seed)
    local in_stepped, creeps = shifts.find(series.stepped, series.margins, false)
    if #in_stepped == 1 then
      found = found + 1
      if math.abs(in_stepped[1].at - series.step) <= 1 then
        placed = placed + 1
      end
    elseif #creeps == 1 and creeps[1].since <= series.step and series.step <= creeps[1].at then
      as_creep = as_creep + 1
    end
    if #shifts.find(series.flat, series.margins, false) > 0 then
      marked = marked + 1
    end
  end
  local met = placed >= 0.95 * trials and marked <= trials / 200
  local words =
    "of %d histories of 200 commits, found in %d and placed in %d; taken for a creep in %d; %d flat ones marked"
  return met, words:format(trials, found, placed, as_creep, marked)
end

return {
  {
    name = "lab: the time of /bin/true, against hyperfine -N",
    target = "at most 1×",
    measure = command_figure,
  },
  {
    name = "lab: merging a million rows, against cjson.decode",
    target = "at most 3×; linear",
    measure = merge_figure,
  },
  {
    name = "lab: a page of 1,000 commits by 50 benchmarks",
    target = "under 10 s; linear",
    measure = page_figure,
  },
  {
    name = "lab: a 10% step in 3% of noise",
    target = "placed within one commit in 95%; at most 0.5% of flat series marked",
    measure = shift_figure,
  },
}
