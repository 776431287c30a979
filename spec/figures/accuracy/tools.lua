-- One trial with each tool. A side is the arguments of workloads.make, as Lua source.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local quantile = require "luaperf.util.quantile"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"

local M = {}

M.directory = nil -- scratch space
M.prefix = {} -- put before every command

local function run(...)
  local argv = require("luaperf.util.tables").join(M.prefix, { ... })
  return assert(subprocess.capture(argv, M.directory))
end

local function luaperf(...)
  return run(support.lua, support.root .. "/lua/bin/luaperf", ...)
end

local function body(side)
  return ("require('spec.figures.accuracy.workloads').make(%s)"):format(side)
end

local function write(name, contents)
  assert(core.replace_file(M.directory .. "/" .. name, contents))
end

local function time_row(json)
  for _, comparison in ipairs(cjson.decode(json).comparisons) do
    if comparison.metric == "runtime" then
      return comparison
    end
  end
end

local function write_versions(base, head)
  run("mkdir", "-p", "base", "head")
  write("base/workload.lua", "return " .. body(base))
  write("head/workload.lua", "return " .. body(head))
  write("spec.lua", "return { { name = 'workload', run = require('workload') } }")
end

local function compare(...)
  os.remove(M.directory .. "/compare.json")
  luaperf("compare", "--base=base", "--head=head", "--output=compare.json", "spec.lua", ...)
end

function M.compare(base, head, seconds)
  write_versions(base, head)
  compare("--time=" .. seconds)
  return time_row(fs.read(M.directory .. "/compare.json"))
end

-- The verdict is "slower" only if the gate tripped. Its exit status is then not 0, so it is not asserted.
function M.gate(base, head, seconds, threshold)
  write_versions(base, head)
  pcall(compare, "--time=" .. seconds, "--fail-over=" .. threshold)
  local json = assert(fs.read(M.directory .. "/compare.json"))
  local outcome = cjson.decode(json).gate.findings[1].outcome
  assert(outcome ~= "unjudged", json)
  return { verdict = outcome == "regression" and "slower" or outcome, ratio = time_row(json).ratio }
end

function M.store(side, file)
  write("spec.lua", ("return { { name = 'workload', run = %s } }"):format(body(side)))
  luaperf("run", "spec.lua", "-o", file)
end

function M.diff(base_file, head_file)
  return time_row(luaperf("diff", base_file, head_file, "--format=json"))
end

-- The U test that both peers' documents point to, at luaperf's 1%.
local function u_test(base, head)
  local wins = 0
  for _, a in ipairs(base) do
    for _, b in ipairs(head) do
      wins = wins + (b > a and 1 or b == a and 0.5 or 0)
    end
  end
  local z = (wins - #base * #head / 2) / math.sqrt(#base * #head * (#base + #head + 1) / 12)
  local verdict = z > 2.576 and "slower" or z < -2.576 and "faster" or "unsure"
  return { verdict = verdict, ratio = quantile.median(head) / quantile.median(base) }
end

local REPETITIONS = 12

function M.google(base, head, seconds)
  local times = {}
  for i, side in ipairs({ base, head }) do
    local each = "--benchmark_min_time=" .. seconds / 2 / REPETITIONS / 1.4
    local json = run(
      os.getenv("PEER"),
      "--benchmark_format=json",
      "--benchmark_repetitions=" .. REPETITIONS,
      each,
      "return " .. body(side)
    )
    times[i] = {}
    for _, row in ipairs(cjson.decode(json).benchmarks) do
      times[i][#times[i] + 1] = row.run_type == "iteration" and row.cpu_time or nil
    end
  end
  return u_test(times[1], times[2])
end

function M.hyperfine(base, head, seconds)
  local calls = math.floor(seconds / 2 / REPETITIONS / 110e-6)
  for name, side in pairs({ base = base, head = head }) do
    write(name .. ".lua", ("local run = %s; for _ = 1, %d do run() end"):format(body(side), calls))
  end
  local lua = support.quote(support.lua)
  run(
    "hyperfine",
    "-N",
    "--runs=" .. REPETITIONS,
    "--export-json=times.json",
    lua .. " base.lua",
    lua .. " head.lua"
  )
  local results = cjson.decode(fs.read(M.directory .. "/times.json")).results
  return u_test(results[1].times, results[2].times)
end

return M
