-- The shell lines of the manual's GitHub Actions job, run as they are on a pull request from a fork.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local GIT = support.GIT

local function job_of_the_manual()
  return (fs.read(support.root .. "/docs/guides/gate.md"):match("```yaml\n(.-)```"))
end

local function commit_library(directory, source)
  support.write(directory .. "/lib.lua", source)
  support.output(("cd %s && git add -A && %s commit -qm change"):format(directory, GIT))
end

local function library(turns)
  return ("return function() for _ = 1, %d do end end"):format(turns)
end

-- GitHub checks out the pull request merged into its base, with no local branch. Main has moved on since.
local function check_out_pull_request(source)
  support.output("rm -rf upstream fork work && git init -qb main upstream")
  support.write("upstream/bench/spec.lua", "return { { name = 'work', run = require 'lib' } }")
  support.write(
    "upstream/.luaperf.lua",
    "return { time = 0.01, warmup = 0.001, fail_over = { ['lua.instructions'] = 0.02 } }"
  )
  commit_library("upstream", library(1000))
  support.output("git clone -q upstream fork")
  commit_library("fork", source)
  support.output("git clone -q upstream work && cd work && git checkout -q --detach && git branch -qD main")
  support.output(("cd work && git fetch -q ../fork && %s merge -q --no-ff -m merge FETCH_HEAD"):format(GIT))
  commit_library("upstream", library(10))
  support.output(
    "cd work && git fetch -q && mkdir vendor && ln -s " .. support.quote(support.root) .. " vendor/luaperf"
  )
end

local ENVIRONMENT = [[
unset LUA_PATH LUA_CPATH LUA_PATH_5_4 LUA_CPATH_5_4 MAKEFLAGS BUILD LUA LUA_INCDIR CC CFLAGS MORE_SOURCES
export GITHUB_BASE_REF=main RUNNER_TEMP=$(mktemp -d -p "$PWD") GITHUB_STEP_SUMMARY=$PWD/summary.md
: >summary.md
cd work
status=0
]]

-- Runs each step as the runner does. After a failure, only a step with `if: always()` runs.
local function run_job()
  local script = { ENVIRONMENT }
  for step in job_of_the_manual():gsub("\n      %- ", "\0"):gmatch("\0([^\0]+)") do
    local folded = step:match("run: >%-\n(.*)")
    local line = folded and folded:gsub("\n", " ")
      or step:match("run: |\n(.*)")
      or step:match("run: ([^\n]+)")
    if line then
      local condition = step:find("if: always()", 1, true) and "true" or "[ $status = 0 ]"
      table.insert(
        script,
        ("if %s; then bash -ec %s || status=$?; fi"):format(condition, support.quote(line))
      )
    end
  end
  lu.assertEquals(#script, 4)
  -- The job builds luaperf, which takes a minute on a busy machine.
  local result = support.start(table.concat(script, "\n") .. "\nexit $status").finish(5 * support.JOB_LIMIT_S)
  return result.status, support.read("summary.md"), result.stderr
end

function T.LONG_the_job_writes_its_outcome_to_the_step_summary_with_a_token_that_only_reads()
  lu.skipIf(require("probe").sanitized, "the job builds and runs luaperf by itself, without sanitizers")
  lu.assertNil(job_of_the_manual():find("write"))
  for _, case in ipairs({
    { source = library(100), status = 0, words = "PASSED" },
    { source = library(5000), status = 3, words = "FAILED: 1 case got worse" },
    { source = "error('broken')", status = 1, words = "broken" },
  }) do
    check_out_pull_request(case.source)
    local status, summary, log = run_job()
    lu.assertEquals(status, case.status, log)
    lu.assertStrContains(summary, case.words)
  end
end

return T
