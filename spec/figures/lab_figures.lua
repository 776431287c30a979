-- Commands, merging, and a store's page.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local history = require "spec.support.history"
local output = require "luaperf.api.output"
local perf = require "luaperf"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local shifts = require "luaperf.results.shifts"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local temporary = require "luaperf.util.temporary"

-- Both time the same program, so the lower figure has less added to it.
local function command_figure()
  if not subprocess.find_program("hyperfine") then
    return nil, "hyperfine is not installed"
  end
  local scratch <close>, ratios, ours, theirs = temporary.directory(), {}, {}, {}
  local spec, export = scratch.path .. "/spec.lua", scratch.path .. "/h.json"
  assert(core.replace_file(spec, 'return { { name = "true", command = { "/bin/true" } } }'))
  for turn = 1, 30 do
    ours[turn] =
      perf.run(spec, { time = 0.1, warmup = 0.002, processes = 2, samples = 100 }).benchmarks[1].summary.runtime.value
    assert(subprocess.capture({
      "hyperfine",
      "-N",
      "--warmup",
      "3",
      "--runs",
      "200",
      "--export-json",
      export,
      "/bin/true",
    }))
    theirs[turn] = perf.merge(export).benchmarks[1].summary.runtime.value
    ratios[turn] = ours[turn] / theirs[turn]
  end
  local ratio = quantile.median(ratios)
  return ratio <= 1,
    ("%.2f× (%.0f µs and %.0f µs)"):format(
      ratio,
      quantile.median(ours) / 1e3,
      quantile.median(theirs) / 1e3
    )
end

-- Ten runs of ten benchmarks, with rows like those of a default run.
local function write_runs(directory, rows)
  local paths, draw = {}, random.new(1)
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
    assert(output.put(require("luaperf.results.save").document(run), { output = paths[file] }))
  end
  return paths
end

local function lua(...)
  local argv = { support.lua, ... }
  return function()
    assert(subprocess.capture(argv))
  end
end

local function merge_figure()
  local scratch <close> = temporary.directory()
  local decode = scratch.path .. "/decode.lua"
  assert(
    core.replace_file(
      decode,
      'for i, path in ipairs(arg) do _G[i] = require("cjson").decode(io.open(path):read("a")) end'
    )
  )
  local many, few = write_runs(scratch.path, 1000000), write_runs(scratch.path, 100000)
  local function merging(paths)
    return lua("lua/bin/luaperf", "merge", "-o", "/dev/null", "--format", "json", table.unpack(paths))
  end
  local ratio, ours_ns, theirs_ns = harness.interleave(merging(many), lua(decode, table.unpack(many)), 5)
  local growth = harness.interleave(merging(many), merging(few), 3)
  return ratio <= 3 and growth < 13,
    ("%.1f× (%.1f s and %.1f s); %.1f× a tenth of the rows"):format(
      ratio,
      ours_ns / 1e9,
      theirs_ns / 1e9,
      growth
    )
end

-- Fills a store, and returns what makes its page.
local function page_maker(directory, commits)
  local store <close>, names = require("luaperf.results.store").open(directory), {}
  -- Syncing 150,000 files one by one would take far longer than all else here.
  function store.backend.put(files)
    for _, file in ipairs(files) do
      local path = directory .. "/" .. file[1]
      assert(fs.make_directories(fs.directory_of(path)))
      assert(io.open(path, "w")):write(file[2]):close()
    end
  end
  for i = 1, 50 do
    names[i] = "case " .. i
  end
  for number = 1, commits do
    store:add(history.run(number, names, function(name)
      return #name == 6 and number > 60 and 1100 or 1000
    end))
  end
  assert(subprocess.capture({ "sync", "--file-system", directory }))
  return lua("lua/bin/luaperf", "report", "--store", directory, "-o", directory .. ".html")
end

local function page_figure()
  local scratch <close> = temporary.directory()
  local growth, whole_ns = harness.interleave(
    page_maker(scratch.path .. "/whole", 1000),
    page_maker(scratch.path .. "/tenth", 100),
    5
  )
  return whole_ns < 10e9 and growth < 13,
    ("%.1f s; %.1f× a tenth of the commits"):format(whole_ns / 1e9, growth)
end

local function shift_figure()
  local placed, found, marked, trials = 0, 0, 0, 1000
  for seed = 1, trials do
    local draw, flat, stepped, margins = random.new(seed), {}, {}, {}
    local step = 20 + math.floor(draw() * 160)
    for i = 1, 200 do
      flat[i], margins[i] = 1000 * (1 + 0.03 * history.normal(draw)), 0
      stepped[i] = flat[i] * (i >= step and 1.1 or 1)
    end
    local list = shifts.find(stepped, margins, false)
    found, marked =
      found + (#list == 1 and 1 or 0), marked + (shifts.find(flat, margins, false)[1] and 1 or 0)
    placed = placed + (#list == 1 and math.abs(list[1].at - step) <= 1 and 1 or 0)
  end
  local words = "of %d histories of 200 commits, found in %d and placed in %d; %d flat ones marked"
  return placed >= 0.95 * trials and marked <= trials / 200, words:format(trials, found, placed, marked)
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
    target = "placed within one commit; flat series unmarked",
    measure = shift_figure,
  },
}
