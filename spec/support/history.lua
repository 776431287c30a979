-- Made-up results with known levels, for the tests and figures of stores.
local core = require "luaperf.core"
local filing = require "luaperf.results.filing"
local random = require "luaperf.util.random"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

local UNITS = {
  runtime = "ns",
  ["task-clock"] = "ns",
  ["page-faults"] = "count",
  ["context-switches"] = "count",
  ["lua.instructions"] = "count",
  ["lua.bytes"] = "bytes",
}

-- Returns a value of the standard normal distribution. `draw` returns uniform values from 0 to 1.
function M.normal(draw)
  return math.sqrt(-2 * math.log(1 - draw())) * math.cos(2 * math.pi * draw())
end

-- Returns a made-up hash for the commit with this number.
function M.commit(number)
  local digits = core.digest("a" .. number * 7919):reverse()
  return digits:rep(3):sub(1, 40)
end

-- Returns an entry of five processes whose times lie around `level`, with the counts of a default run.
function M.entry(name, run_id, level, draw, instructions)
  local entry = { benchmark_name = name, target = "default", results = {}, counts = {} }
  for process = 1, 5 do
    local runtime = level * (1 + 0.02 * M.normal(draw))
    entry.results[process] = {
      run = run_id,
      process = process,
      round = 1,
      iterations = 100,
      runtime = runtime,
      ["task-clock"] = runtime * 1.01,
      ["page-faults"] = 0,
      ["context-switches"] = draw() / 1000,
    }
    entry.counts[process] = {
      run = run_id,
      process = process,
      iterations = 9,
      ["lua.instructions"] = instructions or 500,
      ["lua.bytes"] = 64,
    }
  end
  summary.summarize(entry, UNITS)
  return entry
end

-- Returns a run of the commit with this number, with 3% of noise. `levels(name, number)` returns a
-- benchmark's time, and may also return its instructions. `more_meta` adds to the run's meta.
function M.run(number, names, levels, more_meta)
  local draw = random.new(number)
  local commit = M.commit(number)
  local meta = tables.merge({
    commit = commit,
    subject = "Change number " .. number,
    depth = number,
    committed = 1760000000 + number * 7200,
    cpu = "Model CPU",
  }, more_meta or {})
  filing.apply(meta, {})
  local run = { format = 1, meta = meta, benchmarks = {}, comparisons = {} }
  for i, name in ipairs(names) do
    local level, instructions = levels(name, number)
    local noisy_level = level * (1 + 0.03 * M.normal(draw))
    run.benchmarks[i] = M.entry(name, commit:sub(1, 12), noisy_level, draw, instructions)
  end
  return run
end

return M
