-- Benchmarks that have phases.
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

function T.each_phase_gets_the_last_result_and_has_its_own_figures()
  local source = [[local probe = require "probe"
    local function parse(n) probe.spin(300000) return n + 1 end
    local function emit(n) for _ = 1, 100 do end return { n } end
    local phases = { { name = "parse", run = parse }, { name = "emit", run = emit } }
    return { { name = "compile", params = { n = { 1 } }, prepare = function(state) return state.n end,
      check = function(result) return result[1] == 2 end, metrics = function() return { size = 4 } end,
      targets = { a = { phases = phases }, b = { phases = phases }, broken = { phases = { { name = "parse", run = error } } } } } }]]
  local result = support.run_spec(source, "--filter n=1/emit" .. support.QUICK)
  local parse = result.entries["compile/n=1/parse/a"].summary
  local emit = result.entries["compile/n=1/emit/b"].summary
  lu.assertTrue(parse.runtime.value > 200000 and emit.runtime.value < parse.runtime.value / 3)
  lu.assertEquals(
    { parse["lua.allocations"].value, emit["lua.allocations"].value, parse.size, emit.size.value },
    { 0, 2, nil, 4 }
  )
  support.assert_between(emit["lua.instructions"].value, 100, 115)
  lu.assertNotNil(result.entries["compile/n=1/parse/broken"].error)
  lu.assertEquals(
    { #result.run.benchmarks, result.run.comparisons[#result.run.comparisons].benchmark_name },
    { 5, "compile/n=1/emit" }
  )
  lu.assertEquals(
    support.luaperf("run spec.lua --list --target a").stdout,
    "compile/n=1/parse  (a)\ncompile/n=1/emit  (a)\n"
  )
end

function T.commands_and_phases_can_be_measured_in_this_process()
  local quick = { time = 0.01, warmup = 0 }
  lu.assertTrue(perf.bench({ command = { "true" } }, quick).benchmarks[1].summary["peak-memory"].value > 0)
  local phases = perf.bench(
    { phases = { { name = "a", run = os.clock }, { name = "b", run = tostring } } },
    quick
  ).benchmarks
  lu.assertEquals({ phases[1].summary["lua.bytes"].value, phases[2].benchmark_name }, { 0, "benchmark/b" })
end

return T
