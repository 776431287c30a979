local import = require "luaperf.results.import"
local imported = require "spec.support.imported"
local lu = require "luaunit"

local T = {}

---@param entry luaperf.Entry
---@return table<string, boolean>
local function known_directions(entry)
  local known = {}
  for metric in pairs(entry.summary) do
    known[metric] = import.has_direction(entry, metric)
  end
  return known
end

function T.a_direction_is_known_if_the_tool_defines_the_metric_or_the_file_states_it()
  local run = imported.merged({
    "Unit score better=higher\nBenchmarkA 1 5 ns/op 8 B/op 1 allocs/op 9 MB/s 3 score 2 hits/op 4 errors/s\n",
  })
  lu.assertEquals(known_directions(run.benchmarks[1]), {
    runtime = true,
    B = true,
    allocs = true,
    ["MB/s"] = true,
    score = true,
    hits = false,
    ["errors/s"] = false,
  })
end

return T
