-- Tests how an interval is written.
local figures = require "luaperf.report.figures"
local github = require "luaperf.report.formats.github"
local lu = require "luaunit"

local T = {}

function T.an_interval_that_would_reach_across_zero_is_written_with_its_ends()
  for expected, estimate in pairs({
    ["(0 to 2.99)"] = { value = 0.778, low = 0, high = 2.99, unit = "count" },
    ["(0 to 400 ms)"] = { value = 158e6, low = -84e6, high = 400e6, unit = "ns" },
    ["(-3.00 to 1.00)"] = { value = -1, low = -3, high = 1, unit = "count" },
    ["±50%"] = { value = 2, low = 1, high = 3, unit = "count" },
    ["±25%"] = { value = -4, low = -5, high = -3, unit = "count" },
  }) do
    lu.assertEquals(figures.margin(estimate), expected)
  end
end

function T.the_github_format_writes_it_with_its_ends_too()
  local runtime = { value = 100, low = 0, high = 350, unit = "ns" }
  local entry = { benchmark_name = "a", target = "default", results = {}, summary = { runtime = runtime } }
  lu.assertStrContains(github.render({ meta = {}, benchmarks = { entry }, comparisons = {} }), '"0 to 350"')
end

return T
