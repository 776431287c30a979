-- Bisects real repositories with known steps, and scores the answers.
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

-- The work of a benchmark that makes as many tables as it has units, so that its lua.bytes are exact.
local TABLES = [[
-- Version %d.
return function()
  for _ = 1, %d do
    local _ = {}
  end
end
]]

-- Returns some different numbers of commits after the first, in random order.
local function draw_commits(draw, commits, count)
  local order = random.order(commits, draw)
  local numbers = {}
  for i = 1, count do
    numbers[i] = order[i] + 1
  end
  return numbers
end

-- A history has `commits` after its first, and `blamed` are the numbers of those that must be named, in that order.
-- `units(number)` is the work at a commit.
local HISTORIES = {}

HISTORIES["one step"] = function(draw)
  local guilty = draw_commits(draw, 64, 1)
  local function units(number)
    return number >= guilty[1] and 105 or 100
  end
  return { commits = 64, blamed = guilty, units = units }
end

HISTORIES["three steps and a revert"] = function(draw)
  local large, medium, small, first, second = table.unpack(draw_commits(draw, 64, 5))
  local function units(number)
    local is_in_force = number >= math.min(first, second) and number < math.max(first, second)
    local factor = (number >= large and 1.1 or 1)
      * (number >= medium and 1.05 or 1)
      * (number >= small and 1.03 or 1)
    return math.floor(100 * factor * (is_in_force and 1.2 or 1) + 0.5)
  end
  return { commits = 64, blamed = { large, medium, small }, units = units }
end

HISTORIES["six steps of a count"] = function(draw)
  local guilty = draw_commits(draw, 80, 6)
  local function units(number)
    local sum = 1000
    for rank, commit in ipairs(guilty) do
      sum = sum + (number >= commit and 3 * (7 - rank) or 0)
    end
    return sum
  end
  return { commits = 80, blamed = guilty, units = units, metric = "lua.bytes" }
end

-- Bisects a history. Returns the bisection and its seconds.
local function bisect(history, workload)
  local scratch <close> = temporary.directory()
  backfills.make_repository(scratch.path, history.commits + 1, function(number)
    local files = backfills.files(number, workload, history.units(number))
    if history.metric then
      files["workload.lua"] = TABLES:format(number, history.units(number))
    end
    return files, "Change " .. number
  end)
  local line = "%s bisect --base HEAD~%d --metric %s -o out.json 2>/dev/null; true"
  line = line:format(support.command, history.commits, history.metric or "runtime")
  local started_ns = core.now()
  assert(subprocess.capture({ "sh", "-c", line }, scratch.path))
  return cjson.decode(fs.read(scratch.path .. "/out.json")), (core.now() - started_ns) / 1e9
end

-- Runs `count` bisections of one of the histories, with the workloads in turn, and prints how they score. An answer
-- is right if it names the guilty commits in the order of their sizes, and no other.
function M.run(name, count)
  local draw = random.new()
  local right = 0
  local seconds = {}
  local comparisons = {}
  for trial = 1, count do
    local workload = workloads.names[trial % #workloads.names + 1]
    local history = HISTORIES[name](draw)
    local bisection
    bisection, seconds[trial] = bisect(history, workload)
    comparisons[trial] = #bisection.steps
    local named = {}
    for i, change in ipairs(bisection.changes) do
      named[i] = change.subject:match("%d+")
    end
    local answer = table.concat(named, " ")
    local truth = table.concat(history.blamed, " ")
    if answer == truth then
      right = right + 1
    else
      print(("    %s: named '%s' in place of '%s'"):format(history.metric or workload, answer, truth))
    end
  end
  local slowest = math.max(table.unpack(seconds))
  local line = "  %d bisections: %d were right; %.0f comparisons and %.1f s each (the slowest: %.1f s)"
  print(line:format(count, right, quantile.median(comparisons), quantile.median(seconds), slowest))
end

return M
