-- Runs a gate over many quick cases of which one is slower, and scores it.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local tables = require "luaperf.util.tables"
local tools = require "spec.figures.accuracy.tools"

local M = {}

local CASES = 50

-- The cases take the workloads in turn. The module `slower` gives the number of the one that does 10% more.
local SPEC = [[
local workloads = require "spec.figures.accuracy.workloads"
local slower = require "slower"
return { { name = "work", params = { case = { %s } },
  setup = function(params)
    local names = workloads.%s
    local name = names[params.case %% #names + 1]
    return workloads.make(name, params.case == slower and 110 or 100)
  end,
  run = function(work) return work() end } }]]

-- Gates the cases, of which a random one is slower. Returns whether the gate named just that one, how many cases it
-- left undecided, and the seconds that the whole command took. Any further arguments are the programs of runtimes.
function M.trial(draw, ...)
  local runtimes = { ... }
  local slower = 1 + math.floor(draw() * CASES)
  local numbers = {}
  for number = 1, CASES do
    numbers[number] = number
  end
  tools.write_files({
    ["spec.lua"] = SPEC:format(table.concat(numbers, ", "), runtimes[1] and "portable_names" or "names"),
    ["base/slower.lua"] = "return 0",
    ["head/slower.lua"] = "return " .. slower,
  })
  local started_ns = core.now()
  tools.status("--fail-over=5%", table.unpack(runtimes[1] and tools.on_runtimes(...) or {}))
  local seconds = (core.now() - started_ns) / 1e9
  local gate = cjson.decode(fs.read(tools.directory .. "/compare.json")).gate
  local right = tables.filter(gate.regressions, function(name)
    return name:match("^%S+") == "work/case=" .. slower
  end)
  return #right == #gate.regressions and #right == math.max(#runtimes, 1), #gate.undecided, seconds
end

-- Runs `count` gates, and prints how they score.
function M.run(count, ...)
  local draw = random.new()
  local right = 0
  local undecided = 0
  local seconds = {}
  for trial = 1, count do
    local is_right, open
    is_right, open, seconds[trial] = M.trial(draw, ...)
    undecided = undecided + open
    right = right + (is_right and 1 or 0)
  end
  local slowest = math.max(table.unpack(seconds))
  local line =
    "  %d gates: %d named just the slower case; %d cases undecided; %.1f s each (the slowest: %.1f s)"
  print(line:format(count, right, undecided, quantile.median(seconds), slowest))
end

return M
