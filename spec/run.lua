-- Runs every *_test.lua below spec/. With arguments, only the tests whose name contains one of them.
--
-- A test whose name starts with LONG_ takes about a second or more. It runs only if an argument picks it, as in
-- `make test-long`. A whole directory, such as "cli/", does not.
--
-- JOBS=N splits the tests into N parts, and runs each part in a process of its own at the same time. Such a
-- process is started with the argument --part=K/N.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local temporary = require "luaperf.util.temporary"
local text = require "luaperf.util.text"

-- These directories run only when a variable is set, by `make test-hosts`, `test-runtimes`, `test-pmu` and `test-remote`.
local NEEDED_VARIABLES = {
  ["hosts/"] = "WITH_HOSTS",
  ["runtimes/"] = "WITH_HOSTS",
  ["pmu/"] = "EMULATED_PMU",
  ["remote/"] = "WITH_SERVERS",
}

-- A run ends with a line for each failure, so that the end of a long log says what failed.
local FAILURE_FORMAT = "FAILED %s: %s"
local FAILURE_PATTERN = "%f[^\n]FAILED [%w_/]+: [^\n]*\n"
local FAILURE_WIDTH = 600
local SUMMARY_FORMAT = "%d passed, %d failed, %d skipped"
local SUMMARY_PATTERN = "(%d+) passed, (%d+) failed, (%d+) skipped\n$"

local function is_wanted(name, words)
  local is_long = name:find(": LONG_", 1, true)
  for _, word in ipairs(words) do
    if name:find(word, 1, true) and not (is_long and word:find("/$")) then
      return true
    end
  end
  return #words == 0 and not is_long
end

-- The stem is a path below spec/ without "_test.lua", such as "results/merge".
local function add_file(tests, stem, words)
  local suite = require("spec." .. stem:gsub("/", ".") .. "_test")
  for _, name in ipairs(text.keys(suite)) do
    local full_name = stem .. ": " .. name
    if is_wanted(full_name, words) then
      table.insert(tests, { full_name, support.isolated(suite[name]) })
    end
  end
end

local function add_directory(tests, directory, words)
  local variable = NEEDED_VARIABLES[directory]
  if variable and not os.getenv(variable) then
    return
  end
  for _, name in ipairs(text.sort(core.list_directory("spec/" .. directory))) do
    local path = directory .. name
    local stem = path:match("^(.*)_test%.lua$")
    if stem then
      add_file(tests, stem, words)
    elseif core.file_kind("spec/" .. path) == "directory" then
      add_directory(tests, path .. "/", words)
    end
  end
end

-- Runs one part of the tests in this process. Returns how many passed, failed and were skipped.
local function run_part(words, part, parts)
  local all = {}
  add_directory(all, "", words)
  local tests = {}
  for i = part, #all, parts do
    table.insert(tests, all[i])
  end
  local runner = lu.LuaUnit.new()
  runner:setOutputType("text")
  runner:runSuiteByInstances(tests, os.getenv("VERBOSE") and "--verbose" or nil)
  local result = runner.result
  for _, test in ipairs(result.skippedTests) do
    print(("skipped %s: %s"):format(test.testName, test.msg:gsub("^.-:%d+: ", "")))
  end
  for _, test in ipairs(result.allTests) do
    if test:isFailure() or test:isError() then
      print(FAILURE_FORMAT:format(test.testName, test.msg:gsub("%s+", " "):sub(1, FAILURE_WIDTH)))
    end
  end
  return result.successCount, result.notSuccessCount, result.skippedCount
end

-- Runs each part in a process of its own, and prints their outputs in turn. Returns the sums of their counts.
local function run_parts(words, parts)
  local logs <close> = temporary.directory()
  local processes = {}
  for part = 1, parts do
    local log = ("%s/%d"):format(logs.path, part)
    local command = { support.lua, "spec/run.lua", ("--part=%d/%d"):format(part, parts), table.unpack(words) }
    local argv = { "sh", "-c", 'exec "$@" >"$0" 2>&1', log, table.unpack(command) }
    processes[part] = assert(core.spawn(argv, { stdin = false }))
  end
  local sums = { 0, 0, 0 }
  local failures = {}
  local function hold_back(line)
    table.insert(failures, line)
    return ""
  end
  for part, process in ipairs(processes) do
    local how, code = subprocess.wait(process)
    local output = assert(fs.read(("%s/%d"):format(logs.path, part)))
    local counts = { output:match(SUMMARY_PATTERN) }
    io.write((output:gsub(SUMMARY_PATTERN, ""):gsub(FAILURE_PATTERN, hold_back)))
    -- A sanitizer can still fail a process after its last test.
    local reported_failure = #counts > 0 and tonumber(counts[2]) > 0
    local ended_well = #counts > 0 and how == "exit" and code == 0
    if not reported_failure and not ended_well then
      hold_back(("part %d of the tests %s\n"):format(part, programs.ending(how, code)))
      counts = { 0, 1, 0 }
    end
    for i, count in ipairs(counts) do
      sums[i] = sums[i] + tonumber(count)
    end
  end
  io.write(table.concat(failures))
  return table.unpack(sums)
end

local part, parts = (arg[1] or ""):match("^%-%-part=(%d+)/(%d+)$")
local jobs = tonumber(os.getenv("JOBS") or "") or 1
local passed, failed, skipped
if part then
  -- luaunit reads `arg` too, and refuses a flag that it does not know.
  table.remove(arg, 1)
  passed, failed, skipped = run_part(arg, tonumber(part), tonumber(parts))
elseif jobs > 1 then
  passed, failed, skipped = run_parts(arg, jobs)
else
  passed, failed, skipped = run_part(arg, 1, 1)
end
print(SUMMARY_FORMAT:format(passed, failed, skipped))
-- One part may be empty, but a run that tested nothing does not pass.
os.exit(failed == 0 and (passed > 0 or part ~= nil), true)
