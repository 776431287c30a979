-- Fills a store with 60 commits of two rivals, for the tests of the table of shifts.
-- Usage: shifts.lua STORE METRIC
-- From the 30th commit on, `decode/pure` is slower, by so little that the noise hides the commit. It alone has the
-- metric METRIC, which grows in every other commit.
local history = require "spec.support.history"
local stores = require "luaperf.history.store"
local summary = require "luaperf.results.summary"

local url, metric = ...
local store <close> = stores.open(url)

local function levels(name, number)
  return name == "pure" and number >= 30 and 1.07e6 or 1e6
end

for number = 1, 60 do
  local subject = ("Change number %d, with %s"):format(number, ("a subject that goes on and on, "):rep(8))
  local run = history.run(number, { "native", "pure" }, levels, { subject = subject })
  for _, entry in ipairs(run.benchmarks) do
    entry.target = entry.benchmark_name
    entry.benchmark_name = "decode"
  end
  local pure = run.benchmarks[2]
  for _, row in ipairs(pure.counts) do
    row[metric] = 1000 + 10 * (number // 2)
  end
  local units = { [metric] = "count" }
  for name, estimate in pairs(pure.summary) do
    units[name] = estimate.unit
  end
  summary.summarize(pure, units)
  store:add(run)
end
