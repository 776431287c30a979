-- Runs a gate over many quick cases of which one is slower, and scores it.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local temporary = require "luaperf.util.temporary"

local M = {}

local CASES = 50

-- The cases take the workloads in turn. The module `slower` gives the number of the one that does 10% more.
local SPEC = [[
local workloads = require "spec.figures.accuracy.workloads"
local slower = require "slower"
return { { name = "work", params = { case = { %s } },
  setup = function(params)
    local name = workloads.names[params.case %% #workloads.names + 1]
    return workloads.make(name, params.case == slower and 110 or 100)
  end,
  run = function(work) return work() end } }]]

-- Returns the gate, and the seconds that the whole command took.
local function run_gate(slower)
  local scratch <close> = temporary.directory()
  local numbers = {}
  for number = 1, CASES do
    numbers[number] = number
  end
  for name, contents in pairs({
    ["spec.lua"] = SPEC:format(table.concat(numbers, ", ")),
    ["base/slower.lua"] = "return 0",
    ["head/slower.lua"] = "return " .. slower,
  }) do
    local path = scratch.path .. "/" .. name
    assert(fs.make_directories(fs.directory_of(path)))
    assert(core.replace_file(path, contents))
  end
  local line = " compare --base base --head head spec.lua --fail-over 5% -o out.json 2>/dev/null; true"
  local started_ns = core.now()
  assert(subprocess.capture({ "sh", "-c", support.command .. line }, scratch.path))
  local seconds = (core.now() - started_ns) / 1e9
  return cjson.decode(fs.read(scratch.path .. "/out.json")).gate, seconds
end

-- Runs `count` gates, and prints how they score.
function M.run(count)
  local draw = random.new()
  local right = 0
  local undecided = 0
  local seconds = {}
  for trial = 1, count do
    local slower = 1 + math.floor(draw() * CASES)
    local gate
    gate, seconds[trial] = run_gate(slower)
    undecided = undecided + #gate.undecided
    if table.concat(gate.regressions, " ") == "work/case=" .. slower then
      right = right + 1
    end
  end
  local slowest = math.max(table.unpack(seconds))
  local line =
    "  %d gates: %d named just the slower case; %d cases undecided; %.1f s each (the slowest: %.1f s)"
  print(line:format(count, right, undecided, quantile.median(seconds), slowest))
end

return M
