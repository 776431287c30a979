-- Sets the verdicts of cases that are measured at once against those of cases that are measured one after another.
local cjson = require "cjson"
local fs = require "luaperf.util.fs"
local quantile = require "luaperf.util.quantile"
local tables = require "luaperf.util.tables"
local tools = require "spec.figures.accuracy.tools"

local M = {}

-- Each workload is there twice: unchanged, and with the units of the module `units`.
local SPEC = [[
local workloads = require "spec.figures.accuracy.workloads"
return { { name = "work", params = { workload = workloads.names, changed = { false, true } },
  setup = function(params) return workloads.make(params.workload, params.changed and require "units" or 100) end,
  run = function(work) return work() end } }]]

local function count_of(comparisons, ...)
  local verdicts = tables.set({ ... })
  return #tables.filter(comparisons, function(comparison)
    return verdicts[comparison.verdict]
  end)
end

-- Runs `count` comparisons with each number of jobs in turn.
function M.run(count)
  tools.write_files({
    ["spec.lua"] = SPEC,
    ["base/units.lua"] = "return 100",
    ["head/units.lua"] = "return 101",
  })
  local found = { { same = {}, changed = {}, margins = {} }, { same = {}, changed = {}, margins = {} } }
  for _ = 1, count do
    for jobs, own in ipairs(found) do
      tools.status("--time=1", "--jobs=" .. jobs)
      for _, comparison in ipairs(cjson.decode(fs.read(tools.directory .. "/compare.json")).comparisons) do
        if comparison.metric == "runtime" then
          table.insert(comparison.benchmark_name:find("changed=true") and own.changed or own.same, comparison)
          table.insert(own.margins, (comparison.high - comparison.low) / 2)
        end
      end
    end
  end
  for jobs, own in ipairs(found) do
    local line =
      "  --jobs %d: identical code called different in %d of %d; +1%% found in %d of %d; median interval ± %.2f%%"
    local false_alarms = count_of(own.same, "slower", "faster")
    print(
      line:format(
        jobs,
        false_alarms,
        #own.same,
        count_of(own.changed, "slower"),
        #own.changed,
        100 * quantile.median(own.margins)
      )
    )
  end
end

return M
