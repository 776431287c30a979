-- Sets this luaperf against another built checkout of it, which AGAINST names. The two take turns.
local core = require "luaperf.core"
local gates = require "spec.figures.accuracy.gates"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local support = require "spec.support"
local tools = require "spec.figures.accuracy.tools"
local workloads = require "spec.figures.accuracy.workloads"

local M = {}

M.OTHER = os.getenv("AGAINST")

-- Runs a trial `count` times with each checkout, and prints how often it was right and how long it took.
local function in_turns(name, count, trial)
  local roots = { support.root, M.OTHER }
  local right = { 0, 0 }
  local seconds = { {}, {} }
  for nth = 1, count do
    for turn = 1, 2 do
      local i = (nth + turn) % 2 + 1
      tools.checkout = roots[i]
      local started_ns = core.now()
      right[i] = right[i] + (trial(nth) and 1 or 0)
      seconds[i][nth] = (core.now() - started_ns) / 1e9
    end
  end
  tools.checkout = nil
  local line = "  %-28s of %d trials, this one was right in %d, in %.2f s; the other in %d, in %.2f s"
  print(
    line:format(name, count, right[1], quantile.median(seconds[1]), right[2], quantile.median(seconds[2]))
  )
  io.stdout:flush()
end

-- `count` is the number of trials of +1% for each workload. The gate gets under a third as many.
function M.run(count)
  for _, workload in ipairs(workloads.names) do
    in_turns("+1%, " .. workload, count, function()
      local seconds = workloads.allocates[workload] and 3.87 or 1.57
      return tools.compare(("%q, 100"):format(workload), ("%q, 101"):format(workload), seconds).verdict
        == "slower"
    end)
  end
  in_turns("a gate over 50 cases", math.ceil(0.3 * count), function(nth)
    return (gates.trial(random.new(nth)))
  end)
end

return M
