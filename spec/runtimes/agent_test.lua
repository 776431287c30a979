-- Tests that everything in a spec works on every runtime.
local core = require "luaperf.core"
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

function T.a_spec_with_every_part_is_measured(runtime)
  local spec = [[
    local function note(word) local log = assert(io.open("log", "a")) log:write(word, " ") log:close() end
    return {
      { name = "sum", params = { n = { 3, 2.5 } }, throughput = function(params) return { items = params.n } end,
        setup = function(params) return { n = params.n } end,
        prepare = function(state) return { state.n, state.n } end,
        run = function(pair) return pair[1] + pair[2] end,
        check = function(sum, state) return sum == 2 * state.n end,
        metrics = function(sum) return { sum = sum } end,
        teardown = function() note("down") end },
      { name = "steps", phases = {
          { name = "make", run = function() return { 1, 2 } end },
          { name = "read", run = function(pair) return pair[2] end } },
        check = function(second) return second == 2 end },
      { name = "command", command = { "sh", "-c", "echo $0", 7 }, check = function(run) return run.output == "7\n" end },
    }]]
  local result = runtimes.run(runtime.program, spec)
  lu.assertEquals(result.status, 0, result.stderr)
  local entries = result.entries
  lu.assertStrMatches(result.run.meta.lua, runtime.name)
  lu.assertStrMatches(result.run.meta.lua_release, "%d+%.%d+.*")
  lu.assertEquals(entries.command.lua, result.run.meta.lua)
  lu.assertEquals({ entries["sum/n=3"].summary.sum.value, entries["sum/n=2.5"].summary.sum.value }, { 6, 5 })
  lu.assertAlmostEquals(entries["sum/n=3"].summary["lua.bytes"].value, 0, 1)
  support.assert_between(entries["steps/make"].summary["lua.bytes"].value, 48, 120)
  lu.assertAlmostEquals(entries["steps/read"].summary["lua.bytes"].value, 0, 1)
  lu.assertTrue(entries.command.summary["peak-memory"].value > 0)
  lu.assertStrContains(support.read("log"), "down down down ")
end

function T.counts_are_right_or_absent_with_the_reason(runtime)
  local spec = [[
    local kept = {}
    return { { name = "a", run = function()
      kept[#kept + 1] = {}
      return coroutine.wrap(function() for _ = 1, 1000 do end end)()
    end } }]]
  local flags =
    "--time 50ms --warmup 5ms -e lua.instructions,lua.allocations,lua.retained,lua.peak,page-faults"
  local entry = runtimes.run(runtime.program, spec, flags).entries.a
  lu.assertNil(entry.error)
  if runtime.compiles then
    lu.assertNil(entry.summary["lua.instructions"])
    lu.assertStrContains(entry.missing["lua.instructions"], "LuaJIT compiles the code")
  else
    support.assert_between(entry.summary["lua.instructions"].value, 1005, 1030)
  end
  support.assert_between(entry.summary["lua.allocations"].value, 4, 12)
  support.assert_between(entry.summary["lua.retained"].value, 24, 140)
  support.assert_between(entry.summary["lua.peak"].value, 300, 1e6)
end

function T.percentiles_show_a_rare_slow_call(runtime)
  local spec = [[
    local calls = 0
    return { { name = "a", setup = function() return ("x"):rep(20000) end, run = function(text)
      calls = calls + 1
      for _ = 1, calls % 20 == 0 and 50 or 0 do text:find("%d") end
      return text:find("%d")
    end } }]]
  local summary = runtimes.run(
    runtime.program,
    spec,
    "--time 400ms --processes 2 --percentiles -e page-faults"
  ).entries.a.summary
  lu.assertTrue(summary.p99.value > 10 * summary.p50.value)
end

function T.a_failure_has_its_place_in_the_spec(runtime)
  local spec = [[return {
    { name = "raises", run = function()
      local broken = nil; return broken.field end },
    { name = "exits", run = function()
      os.exit(3) end },
    { name = "wrong", run = os.clock, check = function() return nil, "no good" end },
    { name = "lacks", setup = function()
      require "absent" end, run = os.clock },
    { name = "fine", run = os.clock },
  }]]
  local result = runtimes.run(runtime.program, spec)
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.entries.raises.error, "spec.lua:3: attempt to index")
  lu.assertStrContains(result.entries.exits.error, "spec.lua:5: called os.exit(3)")
  lu.assertStrContains(result.entries.wrong.error, "spec.lua:6: check failed: no good")
  lu.assertStrContains(
    result.entries.lacks.error,
    "spec.lua:8: module 'absent' not found; if it must be built"
  )
  lu.assertNil(result.entries.fine.error)
end

function T.an_endless_loop_times_out_and_leaves_nothing_behind(runtime)
  support.write(
    "spec.lua",
    [[return { { name = "a", run = function()
    local forever = true
    coroutine.wrap(function() while forever do end end)()
  end } }]]
  )
  local line = "mkdir tmp && TMPDIR=$PWD/tmp %s run spec.lua --format json --timeout 1s --lua %s"
  local result = support.decoded(support.shell(line:format(support.command, runtime.program)))
  -- A compiled loop cannot be interrupted, so the function's own line stands for it.
  lu.assertStrContains(
    result.entries.a.error,
    ("spec.lua:%d: timed out after 1"):format(runtime.compiles and 1 or 3)
  )
  lu.assertEquals(core.list_directory(support.path("tmp")), {})
end

function T.a_stopped_collector_stays_stopped(runtime)
  local spec = [[return { { name = "a", setup = function() collectgarbage("stop") end, run = os.clock } }]]
  lu.assertEquals(runtimes.run(runtime.program, spec).run.meta.gc, "stopped")
end

function T.the_tools_search_paths_do_not_reach_it(runtime)
  local version = runtime.compiles and "5.1" or runtime.program:sub(4)
  support.write("for_tool/m.lua", "return 1")
  support.write("rocks/5.4/m.lua", "return 2")
  support.write(("rocks/%s/m.lua"):format(version), "return 3")
  support.write("project/spec.lua", versions.spec("require 'm'"))
  local environment = ("LUA_PATH='%s/?.lua;%s/?.lua' LUA_INIT='init = 1'"):format(
    support.path("for_tool"),
    support.path("rocks/5.4")
  )
  lu.assertEquals(versions.outcome("project", "run spec.lua --lua " .. runtime.program, environment), { 3 })
end

function T.each_side_of_a_gate_runs_its_own_code(runtime)
  local spec = versions.spec("require 'm'")
  versions.commit("repo", { ["m.lua"] = "return 10", ["bench/spec.lua"] = spec })
  support.write("repo/m.lua", "return 20")
  local result =
    versions.measure("repo", "compare --base HEAD --fail-over 1% --metric size --lua " .. runtime.program)
  lu.assertEquals({ result.status, result.codes }, { 3, {} }, result.stderr)
  lu.assertStrMatches(result.run.gate.regressions[1], "work %[" .. runtime.name .. "%]")
  lu.assertEquals(result.run.comparisons[#result.run.comparisons].lua, result.run.meta.lua)
end

function T.a_module_that_is_built_in_is_not_taken_for_the_projects(runtime)
  local name = runtime.compiles and "bit" or "table"
  versions.commit(
    "repo",
    { [name .. ".lua"] = "return 10", ["bench/spec.lua"] = versions.spec(("require %q and 1"):format(name)) }
  )
  support.write(("repo/%s.lua"):format(name), "return 20")
  local result =
    versions.measure("repo", "compare --base HEAD --fail-over 1% --metric size --lua " .. runtime.program)
  lu.assertEquals({ result.status, result.codes }, { 1, { "no_own_module" } })
end

function T.a_spec_may_be_named_after_the_module_that_it_measures(runtime)
  support.write("src/slug.lua", "return { size = 7 }")
  support.write(
    "bench/slug.lua",
    [[local slug = require "slug"
      assert(slug == require "slug")
      return { { name = "a", run = function() return slug.size end, metrics = function(size) return { size = size } end } }]]
  )
  local line = "run --time 20ms --warmup 5ms --format json --lua " .. runtime.program
  lu.assertEquals(support.decoded(support.luaperf(line)).entries.a.summary.size.value, 7)
end

function T.stat_counts_a_script(runtime)
  support.write(
    "s.lua",
    "local kept = {} for i = 1, 1000 do kept[i] = {} end io.write(#arg, arg[1], tostring(arg[-2])) os.exit(#kept / 200)"
  )
  local result = support.luaperf(("stat --lua %s --format json s.lua one"):format(runtime.program))
  lu.assertEquals({ result.status, result.stderr }, { 5, "1onenil" })
  support.assert_between(require("cjson").decode(result.stdout).counts["lua.allocations"], 1000, 1100)
end

return runtimes.for_each(T)
