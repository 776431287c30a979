-- Gates edits of the workloads that change no cost, and counts the statuses other than 0.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local support = require "spec.support"
local tools = require "spec.figures.accuracy.tools"
local workloads = require "spec.figures.accuracy.workloads"

local M = {}

local THRESHOLDS = { "2%", "5%" }

local MAKE = "local body = M[name](units)\n"

-- Each returns the source of the workloads with an edit. The last makes each call run a few more instructions.
local EDITS = {
  function(source, trial)
    return ("-- A comment.\n"):rep(trial) .. source
  end,
  function(source)
    return (source:gsub("%f[%w]sum%f[%W]", "running_total"):gsub("%f[%w]last%f[%W]", "newest"))
  end,
  function(source, trial)
    local unused = ("function M.unused() return { %s } end\n"):format(("'text', "):rep(10 * trial))
    return (source:gsub("\nreturn M\n$", "\n" .. unused .. "return M\n"))
  end,
  function(source)
    local at = assert(select(2, source:find(MAKE, 1, true)))
    return source:sub(1, at)
      .. "local inner = body\nbody = function() return inner() end\n"
      .. source:sub(at + 1)
  end,
}

-- Runs `count` trials of each workload at each threshold, with the edits in turn.
function M.run(count, state)
  local source = fs.read(support.root .. "/spec/figures/accuracy/workloads.lua")
  for _, threshold in ipairs(THRESHOLDS) do
    local failed = 0
    local trials = 0
    local started_ns = core.now()
    for trial = 1, count do
      for place, workload in ipairs(workloads.names) do
        tools.write_files({
          ["base/workload.lua"] = source,
          ["head/workload.lua"] = EDITS[(trial + place) % #EDITS + 1](source, trial),
          ["spec.lua"] = ("return { { name = 'case', run = require('workload').make(%q, 100) } }"):format(
            workload
          ),
        })
        trials = trials + 1
        if tools.status("--no-profile", "--fail-over=" .. threshold) ~= 0 then
          failed = failed + 1
          print(("    %s:\n%s"):format(workload, fs.read(tools.directory .. "/compare.log")))
        end
      end
    end
    local seconds = (core.now() - started_ns) / 1e9 / trials
    print(
      ("  at %s, %-6s %3d trials: %d with a status other than 0; %.1f s each"):format(
        threshold,
        state,
        trials,
        failed,
        seconds
      )
    )
    io.stdout:flush()
  end
end

return M
