-- What goes wrong in measured code stays in its case.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local SIGINT = 2
local SIGKILL = 9

-- The start of each spec. It is joined into one line, so that the tests know the numbers of their own lines.
-- `mark(name)` returns a function that writes the process's id to the file `name`.
local PRELUDE = ([[
  local probe, pid = require "probe", require("luaperf.core").pid()
  local function mark(name)
    return function() io.open(name .. ".tmp", "w"):write(pid):close(); os.rename(name .. ".tmp", name) end
  end]]):gsub("\n", " ") .. "\n"

function T.each_failure_has_its_file_and_line_and_the_rest_still_run()
  local cases = {
    { "run = function() error('boom') end", "boom" },
    { "run = function() local t = nil; return t.x end", "attempt to index" },
    { "run = function() error({ message = 'a table' }) end", "a table" },
    { "run = function() require('cjson').decode('{') end", "Expected" },
    { "run = function() local function f() return 1 + f() end f() end", "stack overflow" },
    { "run = function() coroutine.yield() end", "yield" },
    { "run = function() probe.raise(11) end", "the process died of SIGSEGV" },
    { "run = function() probe.exit(0) end", "the process exited with status 0" },
    { "run = function() pcall(os.exit, 0) end", "called os.exit(0)" },
    { "run = os.clock, setup = function() error('in setup') end", "in setup" },
    { "run = os.clock, prepare = function() error('in prepare') end", "in prepare" },
    { "run = os.clock, check = function() return false end", "check returned false" },
    { "run = os.clock, check = function() return false, 'why' end", "check failed: why" },
    { "run = os.clock, check = function() assert(false, 'in check') end", "in check" },
    { "run = os.clock, metrics = function() return { runtime = 1 } end", "cannot be the name" },
    { "run = os.clock, metrics = function() return { x = true } end", "must be a number" },
    { "run = os.clock, teardown = function() error('in teardown') end", "in teardown" },
  }
  local lines = { PRELUDE .. "return {" }
  for i, case in ipairs(cases) do
    table.insert(lines, ("{ name = 'case%d', %s },"):format(i, case[1]))
  end
  local result = support.run_spec(table.concat(lines, "\n") .. "{ name = 'fine', run = os.clock } }")
  for i, case in ipairs(cases) do
    local entry = result.entries["case" .. i]
    lu.assertStrMatches(entry.error, ("spec%%.lua:%d: .*"):format(i + 2))
    lu.assertStrContains(entry.error, case[2])
    lu.assertEquals(entry.results, {})
  end
  lu.assertTrue(result.status == 1 and result.entries.fine.summary.runtime.value > 0)
  lu.assertStrContains(result.stderr, "error: case1: spec.lua:3: boom")
  lu.assertNotStrContains(result.stderr, "traceback")
end

function T.a_long_path_is_not_shortened()
  local name = ("directory/"):rep(9) .. "spec.lua"
  support.write(name, "return { { name = 'a',\nrun = function() error('boom') end } }")
  lu.assertEquals(
    support.decoded(support.luaperf("run --format json " .. name)).entries.a.error,
    name .. ":2: boom"
  )
end

function T.teardown_runs_after_an_error_an_exit_and_a_timeout()
  local result = support.run_spec(PRELUDE .. [[return {
    { name = "a", run = error, teardown = mark("a") },
    { name = "b", run = os.clock, setup = error, teardown = mark("b") },
    { name = "c", run = function() os.exit(3) end, teardown = mark("c") },
    { name = "d", timeout = 0.3, teardown = mark("d"), run = function()
      while true do end
    end },
    { name = "e", timeout = 0.3, run = function()
      while true do pcall(probe.spin, 1e11) end
    end } }]])
  for _, name in ipairs({ "a", "b", "c", "d" }) do
    lu.assertNotNil(support.read(name), name)
  end
  lu.assertStrContains(result.entries.d.error, "spec.lua:7: timed out after 300 ms")
  lu.assertStrContains(result.entries.e.error, "spec.lua:9: timed out after 300 ms")
end

-- Lets a body time out, and checks that its case says where and is torn down.
local function assert_torn_down_after_timeout(body)
  local result = support.run_spec(
    PRELUDE
      .. ([[local function spin() while true do end end
    return { { name = "a", timeout = 0.2, teardown = mark("torn"), run = function() %s end } }]]):format(
        body
      )
  )
  lu.assertStrMatches(result.entries.a.error, "spec%.lua:[23]: timed out after 200 ms.*")
  lu.assertNotNil(support.read("torn"))
end

function T.teardown_runs_after_a_timeout_in_nested_coroutines()
  assert_torn_down_after_timeout("coroutine.resume(coroutine.create(function() coroutine.wrap(spin)() end))")
end

function T.a_timeout_in_a_wrapped_coroutine_lets_the_code_clean_up()
  assert_torn_down_after_timeout(
    "local _ <close> = setmetatable({}, { __close = mark('closed') }); coroutine.wrap(spin)()"
  )
  lu.assertNotNil(support.read("closed"))
end

function T.teardown_runs_after_a_timeout_that_the_code_catches()
  assert_torn_down_after_timeout(
    "while true do pcall(coroutine.wrap(function() while true do xpcall(spin, tostring) end end)) end"
  )
end

function T.printing_and_reading_do_not_disturb_the_protocol()
  support.write(
    "spec.lua",
    [[print("loading") return { { name = "a", run = function() assert(io.read("a") == "") end,
      teardown = function() io.write("partial"); os.execute("echo child") end } }]]
  )
  local result = support.decoded(
    support.shell("echo input | " .. support.command .. " run spec.lua --format json" .. support.QUICK)
  )
  lu.assertEquals(result.status, 0)
  for _, words in ipairs({ "loading", "partial", "child" }) do
    lu.assertStrContains(result.stderr, words)
  end
end

-- Starts a run whose second case never ends, and returns once that case has started a child of its own.
-- `body` is Lua code that calls the function `spin`.
local function start_endless(body)
  support.write("spec.lua", PRELUDE .. ([[return { { name = "done", run = os.clock },
    { name = "endless", teardown = mark("torn"), run = function()
      local function spin() mark("worker")(); while true do end end
      os.execute("sleep 100 & echo $! >grandchild"); %s
    end }, { name = "never", run = os.clock } }]]):format(body or "spin()"))
  support.write("tmp/.keep", "")
  local job = support.start(
    "TMPDIR=$PWD/tmp exec " .. support.command .. " run spec.lua -o tmp/out.json" .. support.QUICK
  )
  support.eventually("the worker", function()
    return support.read("worker")
  end)
  return job
end

local function assert_all_gone()
  support.eventually("the end of every process", function()
    return not support.alive(tonumber(support.read("worker")))
      and not support.alive(tonumber(support.read("grandchild")))
  end)
end

function T.ctrl_c_keeps_the_finished_cases_and_leaves_nothing_behind()
  local job = start_endless()
  job.process:signal(SIGINT)
  lu.assertEquals(job.finish().status, 130)
  local run = support.decoded({ stdout = support.read("tmp/out.json"), stderr = "" }).run
  lu.assertEquals(
    { #run.benchmarks, run.benchmarks[1].benchmark_name, run.meta.interrupted },
    { 1, "done", true }
  )
  lu.assertItemsEquals(core.list_directory(support.path("tmp")), { ".keep", "out.json" })
  lu.assertNotNil(support.read("torn"))
  assert_all_gone()
end

function T.ctrl_c_tears_down_a_coroutine_that_catches_errors()
  local job = start_endless("coroutine.wrap(function() while true do pcall(spin) end end)()")
  job.process:signal(SIGINT)
  lu.assertEquals(job.finish().status, 130)
  lu.assertNotNil(support.read("torn"))
  assert_all_gone()
end

function T.workers_die_with_a_killed_coordinator()
  local job = start_endless()
  job.process:signal(SIGKILL)
  lu.assertEquals(job.finish().status, -SIGKILL)
  assert_all_gone()
end

function T.rivals_die_with_a_killed_coordinator()
  support.write("spec.lua", PRELUDE .. [[return { { name = "rivals", targets = {
    a = os.clock, b = os.clock, stuck = function() mark("stuck")(); while true do end end } } }]])
  for _ = 1, 3 do
    os.remove(support.path("stuck"))
    local job = support.start("exec " .. support.command .. " run spec.lua" .. support.QUICK)
    local stuck = support.eventually("the worker", function()
      return tonumber(support.read("stuck"))
    end)
    job.process:signal(SIGKILL)
    job.finish()
    support.eventually("its end", function()
      return not support.alive(stuck)
    end)
  end
end

function T.a_missing_interpreter_is_named()
  support.write("spec.lua", "return { { name = 'a', run = os.clock } }")
  local result = support.shell("LUAPERF_LUA=absent-lua " .. support.command .. " run spec.lua")
  support.assert_refused(result, "cannot start a worker: absent-lua")
end

return T
