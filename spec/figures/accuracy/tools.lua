-- Runs one trial with each tool. A trial compares two sides, `base` and `head`, and returns a table with a
-- `verdict` and a `ratio`. A side is given as the arguments of workloads.make, in Lua source.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local quantile = require "luaperf.util.quantile"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local M = {}

-- The caller sets this to the scratch directory in which the commands run.
M.directory = nil
-- These words are put before every command.
M.prefix = {}

-- These flags are given to every `compare`.
M.flags = {}

-- Returns the flags with which the workloads are measured on some runtimes.
function M.on_runtimes(...)
  local flags = { "--path=" .. support.root }
  for _, program in ipairs({ ... }) do
    table.insert(flags, "--lua=" .. program)
  end
  return flags
end

local function run(...)
  local argv = tables.join(M.prefix, { ... })
  return assert(subprocess.capture(argv, M.directory))
end

-- The caller may set this to another built checkout of luaperf, whose command is then run.
M.checkout = nil

-- Returns the words that start luaperf's command.
function M.command()
  local root = M.checkout or support.root
  local first_path = ("%s=%s/lua/?.lua;%s/lua/?/init.lua;%s"):format(
    support.LUA_PATH,
    root,
    root,
    package.path
  )
  local first_cpath = ("%s=%s/build/?.so;%s"):format(support.LUA_CPATH, root, package.cpath)
  local environment = M.checkout and { "env", first_path, first_cpath } or {}
  return tables.join(environment, { support.lua, root .. "/lua/bin/luaperf" })
end

local function luaperf(...)
  return run(table.unpack(tables.join(M.command(), { ... })))
end

-- Returns a Lua expression whose value is a side's function.
local function body(side)
  return ("require('spec.figures.accuracy.workloads').make(%s)"):format(side)
end

local function write(name, contents)
  assert(core.replace_file(M.directory .. "/" .. name, contents))
end

-- Writes files by their paths in the scratch directory.
function M.write_files(files)
  for name, contents in pairs(files) do
    assert(fs.make_directories(fs.directory_of(M.directory .. "/" .. name)))
    write(name, contents)
  end
end

-- Compares the directories base and head on spec.lua, and returns the exit status. The run is in compare.json.
function M.status(...)
  local arguments = { "compare", "--base=base", "--head=head", "--output=compare.json", "spec.lua", ... }
  local line = tables.join({ "sh", "-c", '"$@" >compare.log 2>&1; echo $?', "sh" }, M.command(), arguments)
  return math.tointeger(tonumber(run(table.unpack(line))))
end

-- Returns the comparison of times in the JSON of a run.
local function time_row(json)
  for _, comparison in ipairs(cjson.decode(json).comparisons) do
    if comparison.metric == "runtime" then
      return comparison
    end
  end
end

local USUAL_NAMES = { "base", "head" }

-- `names` are those of the two versions' directories.
local function write_versions(base, head, names)
  for i, side in ipairs({ base, head }) do
    assert(fs.make_directories(M.directory .. "/" .. names[i]))
    write(names[i] .. "/workload.lua", "return " .. body(side))
  end
  write("spec.lua", "return { { name = 'workload', run = require('workload') } }")
end

local function compare(names, ...)
  local flags = tables.join(M.flags, { ... })
  os.remove(M.directory .. "/compare.json")
  luaperf(
    "compare",
    "--base=" .. names[1],
    "--head=" .. names[2],
    "--output=compare.json",
    "spec.lua",
    table.unpack(flags)
  )
end

function M.compare(base, head, seconds, names)
  names = names or USUAL_NAMES
  write_versions(base, head, names)
  compare(names, "--time=" .. seconds)
  return time_row(fs.read(M.directory .. "/compare.json"))
end

-- The verdict is "slower" only if the gate found a regression. The command's exit status is then not 0, so
-- its failure is ignored.
function M.gate(base, head, seconds, threshold)
  write_versions(base, head, USUAL_NAMES)
  pcall(compare, USUAL_NAMES, "--no-profile", "--time=" .. seconds, "--fail-over=" .. threshold)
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

-- A z-score beyond this is significant at 1%, which is the level that luaperf uses.
local CRITICAL_Z = 2.576

-- Judges two lists of times by the Mann-Whitney U test, which the manuals of both other tools point to.
local function u_test(base, head)
  local u = 0
  for _, base_time in ipairs(base) do
    for _, head_time in ipairs(head) do
      if head_time > base_time then
        u = u + 1
      elseif head_time == base_time then
        u = u + 0.5
      end
    end
  end
  local z = (u - #base * #head / 2) / math.sqrt(#base * #head * (#base + #head + 1) / 12)
  local verdict = "unsure"
  if z > CRITICAL_Z then
    verdict = "slower"
  elseif z < -CRITICAL_Z then
    verdict = "faster"
  end
  return { verdict = verdict, ratio = quantile.median(head) / quantile.median(base) }
end

local REPETITIONS = 12

-- Returns the CPU time of each repetition that Google Benchmark makes of one side.
local function google_times(side, seconds)
  local json = run(
    os.getenv("PEER"),
    "--benchmark_format=json",
    "--benchmark_repetitions=" .. REPETITIONS,
    -- Google Benchmark aims at 1.4 times its minimum time.
    "--benchmark_min_time=" .. seconds / REPETITIONS / 1.4,
    "return " .. body(side)
  )
  local times = {}
  for _, row in ipairs(cjson.decode(json).benchmarks) do
    if row.run_type == "iteration" then
      table.insert(times, row.cpu_time)
    end
  end
  return times
end

function M.google(base, head, seconds)
  local base_times = google_times(base, seconds / 2)
  local head_times = google_times(head, seconds / 2)
  return u_test(base_times, head_times)
end

local SECONDS_PER_CALL = 110e-6

function M.hyperfine(base, head, seconds)
  local calls = math.floor(seconds / 2 / REPETITIONS / SECONDS_PER_CALL)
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
