-- Bisects real repositories with one known step, and scores the answers.
local backfills = require "spec.figures.accuracy.backfills"
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local temporary = require "luaperf.util.temporary"
local workloads = require "spec.figures.accuracy.workloads"

local M = {}

local COMMITS = 64

-- Bisects a history in which the work grows by 5% at one commit. Returns the bisection and its seconds.
local function bisect(workload, guilty)
  local scratch <close> = temporary.directory()
  backfills.make_repository(scratch.path, COMMITS + 1, function(number)
    return backfills.files(number, workload, number >= guilty and 105 or 100), "Change " .. number
  end)
  local line = ("%s bisect --base HEAD~%d -o out.json 2>/dev/null; true"):format(support.command, COMMITS)
  local started_ns = core.now()
  assert(subprocess.capture({ "sh", "-c", line }, scratch.path))
  return cjson.decode(fs.read(scratch.path .. "/out.json")), (core.now() - started_ns) / 1e9
end

-- Runs `count` bisections, with the workloads in turn, and prints how they score.
function M.run(count)
  local draw = random.new()
  local right = 0
  local seconds = {}
  for trial = 1, count do
    local workload = workloads.names[trial % #workloads.names + 1]
    local guilty = 2 + math.floor(draw() * COMMITS)
    local bisection
    bisection, seconds[trial] = bisect(workload, guilty)
    if bisection.subject == "Change " .. guilty then
      right = right + 1
    else
      print(("    %s, Change %d: %s %s"):format(workload, guilty, bisection.outcome, bisection.subject or ""))
    end
  end
  local slowest = math.max(table.unpack(seconds))
  local line = "  %d bisections: %d found the right commit; %.1f s each (the slowest: %.1f s)"
  print(line:format(count, right, quantile.median(seconds), slowest))
end

return M
