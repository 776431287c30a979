-- Reads other tools' results from strings, for the tests of the importers.
local core = require "luaperf.core"
local diff = require "luaperf.results.diff"
local load = require "luaperf.results.load"
local merge = require "luaperf.results.merge"
local support = require "spec.support"

local M = {}

-- Returns the run that pools some files' contents.
function M.merged(texts)
  local all = {}
  for i, bytes in ipairs(texts) do
    all[i] = load.bytes(bytes, core.digest(bytes):sub(-4) .. ".json")
  end
  return merge.runs(all)
end

-- Returns the run of one file's contents, as `diff` would read it.
function M.run(bytes)
  return load.summarized(load.file(support.write("results", bytes)))
end

-- Returns, by name, each case's error or else its time.
function M.outcomes(bytes)
  local outcomes = {}
  for _, entry in ipairs(M.run(bytes).benchmarks) do
    outcomes[entry.benchmark_name] = entry.error or entry.summary.runtime.value
  end
  return outcomes
end

-- Returns the first comparison of a metric between two files' contents, and the run's warnings as one text.
function M.judged(base, head, metric, options)
  local run = diff.runs(M.run(base), M.run(head), { "a", "b" }, options or {})
  local warnings = table.concat(run.meta.warnings or {}, "\n")
  for _, comparison in ipairs(run.comparisons) do
    if comparison.metric == metric then
      return comparison, warnings
    end
  end
  return nil, warnings
end

-- Returns the exit status of a gate between two files' contents.
function M.gate_status(base, head)
  support.write("base", base)
  support.write("head", head)
  return support.luaperf("diff base head --fail-over 5%").status
end

return M
