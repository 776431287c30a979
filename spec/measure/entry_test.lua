-- The entries of measurements that failed.
local entries = require "luaperf.measure.entry"
local lu = require "luaunit"
local tables = require "luaperf.util.tables"

local T = {}

function T.an_entry_that_is_made_a_failure_keeps_what_pairs_and_gates_it()
  local kept = {
    benchmark_name = "sort/n=1",
    target = "quick",
    side = "head",
    baseline = "merge",
    params = { n = 1 },
    better = { score = "higher" },
    fail_over = false,
  }
  local measured = tables.merge(kept, { results = { { runtime = 5 } }, summary = {}, warnings = { "old" } })
  lu.assertEquals(entries.as_failed(measured, "void"), tables.merge(kept, { results = {}, error = "void" }))
end

return T
