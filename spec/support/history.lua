-- Made-up results with known levels, for the tests and figures of stores.
local core = require "luaperf.core"
local filing = require "luaperf.results.store.filing"
local random = require "luaperf.util.random"
local summary = require "luaperf.results.summary"

local M = {}

function M.normal(draw)
  return math.sqrt(-2 * math.log(1 - draw())) * math.cos(2 * math.pi * draw())
end

function M.commit(number)
  return (core.digest("a" .. number * 7919):reverse():rep(3)):sub(1, 40)
end

-- Five processes around `level`, with the counts of a default run.
function M.entry(name, id, level, draw, size)
  local entry = { benchmark_name = name, target = "default", results = {}, counts = {} }
  for process = 1, 5 do
    local runtime = level * (1 + 0.02 * M.normal(draw))
    entry.results[process] = {
      run = id,
      process = process,
      round = 1,
      iterations = 100,
      runtime = runtime,
      ["task-clock"] = runtime * 1.01,
      ["page-faults"] = 0,
      ["context-switches"] = draw() / 1000,
    }
    entry.counts[process] =
      { run = id, process = process, iterations = 9, ["lua.instructions"] = size or 500, ["lua.bytes"] = 64 }
  end
  local units =
    { runtime = "ns", ["task-clock"] = "ns", ["page-faults"] = "count", ["context-switches"] = "count" }
  units["lua.instructions"], units["lua.bytes"] = "count", "bytes"
  summary.summarize(entry, units)
  return entry
end

-- A run of commit `number`, with 3% of noise. `levels` gives each benchmark's time, and maybe its instructions.
function M.run(number, names, levels, more)
  local draw, commit = random.new(number), M.commit(number)
  local meta = { commit = commit, subject = "Change number " .. number, depth = number, cpu = "Model CPU" }
  meta.committed = 1760000000 + number * 7200
  for key, value in pairs(more or {}) do
    meta[key] = value
  end
  filing.apply(meta, {})
  local run = { format = 1, meta = meta, benchmarks = {}, comparisons = {} }
  for i, name in ipairs(names) do
    local level, size = levels(name, number)
    run.benchmarks[i] = M.entry(name, commit:sub(1, 12), level * (1 + 0.03 * M.normal(draw)), draw, size)
  end
  return run
end

return M
